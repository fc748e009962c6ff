//! Parts of the public API that more than one kind of process writes or reads.

use std::collections::BTreeMap;

use glam::DVec3;
use marchland_proto::v1::{self, value::Kind};
use sha2::{Digest, Sha256};

use crate::model::{Attributes, ChunkPos, Facing, Location, Thing, Value};

pub fn location(at: &Location) -> v1::Location {
    v1::Location { world: at.world().into(), x: at.x, y: at.y, z: at.z }
}

pub fn thing(thing: &Thing) -> v1::Thing {
    v1::Thing { class_name: thing.class().into(), name: thing.name().into() }
}

pub fn facing(Facing { yaw, pitch, .. }: Facing) -> v1::Facing {
    v1::Facing { yaw, pitch }
}

pub fn read_facing(v1::Facing { yaw, pitch }: v1::Facing) -> Facing {
    Facing::new(yaw, pitch)
}

/// `None` for an entity that stands still.
pub fn velocity(velocity: DVec3) -> Option<v1::Velocity> {
    (velocity != DVec3::ZERO).then_some(v1::Velocity { x: velocity.x, y: velocity.y, z: velocity.z })
}

pub fn read_velocity(velocity: Option<v1::Velocity>) -> DVec3 {
    velocity.map_or(DVec3::ZERO, |it| DVec3::new(it.x, it.y, it.z))
}

pub fn attributes(map: Attributes) -> BTreeMap<String, v1::Value> {
    map.into_iter().map(|(key, inner)| (key, value(inner))).collect()
}

pub fn value(from: Value) -> v1::Value {
    let kind = match from {
        Value::Bool(it) => Kind::BoolValue(it),
        Value::Int(it) => Kind::IntValue(it),
        Value::Float(it) => Kind::FloatValue(it),
        Value::Text(it) => Kind::TextValue(it),
        Value::Bytes(it) => Kind::BytesValue(it),
        Value::List(list) => Kind::ListValue(v1::ListValue { values: list.into_iter().map(value).collect() }),
        Value::Map(map) => Kind::MapValue(v1::MapValue { entries: attributes(map) }),
    };
    v1::Value { kind: Some(kind) }
}

pub fn read_attributes(map: BTreeMap<String, v1::Value>) -> impl Iterator<Item = (String, Value)> {
    map.into_iter().filter_map(|(key, inner)| Some((key, read_value(inner)?)))
}

/// `None` for a kind that a later version has added.
fn read_value(from: v1::Value) -> Option<Value> {
    Some(match from.kind? {
        Kind::BoolValue(it) => Value::Bool(it),
        Kind::IntValue(it) => Value::Int(it),
        Kind::FloatValue(it) => Value::Float(it),
        Kind::TextValue(it) => Value::Text(it),
        Kind::BytesValue(it) => Value::Bytes(it),
        Kind::ListValue(list) => Value::List(list.values.into_iter().filter_map(read_value).collect()),
        Kind::MapValue(map) => Value::Map(read_attributes(map.entries).collect()),
    })
}

pub fn chunk(ChunkPos { x, z }: ChunkPos) -> v1::ChunkPos {
    v1::ChunkPos { x, z }
}

/// What a part's `sha256` must be.
pub fn checksum(part: &v1::BackupPart) -> Vec<u8> {
    let fields = [part.backup_id.as_bytes(), &part.number.to_be_bytes(), &[part.last.into()], &part.data];
    fields.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize().to_vec()
}
