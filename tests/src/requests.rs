//! Short ways to write the API's messages.

use std::collections::BTreeMap;

use marchland::Value;
use marchland_proto::v1::{self, teleport_entity_request::Target, value::Kind};
use marchland_shared::public;

pub fn at(x: impl Into<f64>, z: impl Into<f64>) -> v1::Location {
    v1::Location { world: "overworld".into(), x: x.into(), y: 64.0, z: z.into() }
}

pub fn attribute(name: &str, value: impl Into<Value>) -> BTreeMap<String, v1::Value> {
    [(name.into(), public::value(value.into()))].into()
}

/// An attribute that must be a whole number.
pub fn int(entity: &v1::Entity, name: &str) -> i64 {
    match entity.attributes.get(name).and_then(|value| value.kind.as_ref()) {
        Some(Kind::IntValue(number)) => *number,
        other => panic!("{name} is {other:?}"),
    }
}

/// An attribute that must be text.
pub fn text<'a>(entity: &'a v1::Entity, name: &str) -> &'a str {
    match entity.attributes.get(name).and_then(|value| value.kind.as_ref()) {
        Some(Kind::TextValue(text)) => text,
        other => panic!("{name} is {other:?}"),
    }
}

/// Where generation does what the ground's fuse says.
pub fn minefield() -> v1::Location {
    v1::Location { world: "quarry".into(), ..at(16, 2.0 * crate::ground::MINEFIELD) }
}

pub fn spawn(class: &str, location: v1::Location) -> v1::SpawnEntityRequest {
    v1::SpawnEntityRequest { class_name: class.into(), location: Some(location), ..Default::default() }
}

pub fn rider(class: &str, vehicle: &str) -> v1::SpawnEntityRequest {
    v1::SpawnEntityRequest { class_name: class.into(), vehicle_id: vehicle.into(), ..Default::default() }
}

pub fn teleport(id: &str, to: v1::Location) -> v1::TeleportEntityRequest {
    v1::TeleportEntityRequest { id: id.into(), target: Some(Target::Destination(to)), ..Default::default() }
}

pub fn update(id: &str, name: &str, value: impl Into<Value>) -> v1::UpdateEntityRequest {
    v1::UpdateEntityRequest { id: id.into(), attributes: attribute(name, value), ..Default::default() }
}

pub fn add(id: &str, additions: impl IntoIterator<Item = v1::Addition>) -> v1::UpdateEntityRequest {
    v1::UpdateEntityRequest { id: id.into(), additions: Vec::from_iter(additions), ..Default::default() }
}

/// `path` is an attribute, and then keys.
pub fn addition<T: Into<Value>>(path: &[&str], amount: T, floor: Option<T>) -> v1::Addition {
    v1::Addition {
        attribute: path[0].into(),
        keys: path[1..].iter().map(|key| (*key).into()).collect(),
        amount: Some(public::value(amount.into())),
        floor: floor.map(|floor| public::value(floor.into())),
    }
}

pub fn chunk((x, z): (i32, i32)) -> Option<v1::ChunkPos> {
    Some(v1::ChunkPos { x, z })
}

pub fn ticket(min: (i32, i32), max: (i32, i32)) -> v1::CreateTicketRequest {
    v1::CreateTicketRequest { min: chunk(min), max: chunk(max), ..Default::default() }
}

pub fn owner(position: (i32, i32)) -> v1::GetOwnerRequest {
    v1::GetOwnerRequest { chunk: chunk(position), ..Default::default() }
}

/// An entity without what may change while nothing is done to it.
pub fn essence(entity: v1::Entity) -> v1::Entity {
    v1::Entity { state: 0, region_id: 0, node: String::new(), failure: String::new(), ..entity }
}

/// The stable reason of a refusal.
pub fn reason(status: &tonic::Status) -> String {
    tonic_types::StatusExt::get_details_error_info(status).map(|info| info.reason).unwrap_or_default()
}
