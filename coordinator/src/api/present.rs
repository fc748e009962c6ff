//! From the model to the messages that callers get.

use marchland_proto::v1;
use marchland_shared::{
    atlas::{Cause, Grants, Region, RegionEdit, Roster},
    model::{
        Addressee, Ban, Character, ChunkPos, EntityRecord, Facing, Handoff, Kind, Level, Location, Manifest,
        Owner, Recipient, SectionPos, Ticket, WorldName,
    },
    protocol::{Description, node::Placed},
    public::{self, attributes, value},
    trace::Trace,
};

pub fn section(pos: SectionPos) -> v1::SectionPos {
    v1::SectionPos { x: pos.x, z: pos.z }
}

fn location(at: &Location) -> Option<v1::Location> {
    Some(public::location(at))
}

pub fn region(region: &Region, with_sections: bool) -> v1::Region {
    let listed = (with_sections && !region.is_global()).then_some(&region.sections);
    let sections = |active: bool| {
        listed
            .into_iter()
            .flat_map(Grants::iter)
            .filter(|(_, grant)| grant.active == active)
            .map(|(pos, _)| section(pos))
            .collect()
    };
    let state = match (&region.node, region.moving) {
        _ if region.quarantined => v1::RegionState::Quarantined,
        (None, _) => v1::RegionState::WaitingForNode,
        (Some(_), Some(_)) => v1::RegionState::Moving,
        (Some(_), None) => v1::RegionState::Running,
    };
    v1::Region {
        id: region.id.0,
        kind: match region.world {
            _ if region.is_global() => v1::RegionKind::Global,
            WorldName::THINGS => v1::RegionKind::Thing,
            _ => v1::RegionKind::Spatial,
        }
        .into(),
        world: if region.is_global() { String::new() } else { region.world.to_string() },
        node: region.owner().node,
        node_address: region.node.as_ref().map(|node| node.address.to_string()).unwrap_or_default(),
        epoch: region.epoch.0,
        state: state.into(),
        active_sections: sections(true),
        other_sections: sections(false),
    }
}

pub fn region_edit(edit: &RegionEdit) -> v1::RegionEdit {
    let sections = |active: Option<bool>| {
        let changes = edit.sections.iter().filter(|_| !edit.region.is_global());
        changes
            .filter(|(_, grant)| grant.map(|it| it.active) == active)
            .map(|(pos, _)| section(*pos))
            .collect()
    };
    v1::RegionEdit {
        region: Some(region(&edit.region, false)),
        now_active: sections(Some(true)),
        now_other: sections(Some(false)),
        lost: sections(None),
    }
}

pub fn cause(cause: Cause) -> v1::ChangeCause {
    match cause {
        Cause::Activate => v1::ChangeCause::Activate,
        Cause::Deactivate => v1::ChangeCause::Deactivate,
        Cause::Release => v1::ChangeCause::Release,
        Cause::Merge => v1::ChangeCause::Merge,
        Cause::Split => v1::ChangeCause::Split,
        Cause::Move => v1::ChangeCause::Move,
        Cause::Failover => v1::ChangeCause::Failover,
        Cause::Quarantine => v1::ChangeCause::Quarantine,
        Cause::Restart => v1::ChangeCause::Restart,
    }
}

pub fn entity(record: EntityRecord, state: v1::EntityState, owner: Option<Owner>) -> v1::Entity {
    let [x, y, z] = record.velocity;
    let state = if record.is_offline() && state != v1::EntityState::InTransit {
        v1::EntityState::Offline
    } else {
        state
    };
    v1::Entity {
        thing_name: record.thing().map(|thing| thing.name().into()).unwrap_or_default(),
        id: record.id.to_string(),
        class_name: record.class,
        location: location(&record.location),
        velocity: Some(v1::Velocity { x, y, z }),
        attributes: attributes(record.attributes),
        version: record.version,
        vehicle_id: record.vehicle.map(|id| id.to_string()).unwrap_or_default(),
        load_radius: record.load_radius,
        state: state.into(),
        region_id: owner.as_ref().map_or(0, |owner| owner.region.0),
        node: owner.map(|owner| owner.node).unwrap_or_default(),
        failure: String::new(),
        facing: record.facing.and_then(Facing::unless_default).map(public::facing),
    }
}

pub fn liveness(live: bool) -> v1::EntityState {
    if live { v1::EntityState::Live } else { v1::EntityState::Dormant }
}

pub fn placed(placed: Placed) -> v1::Entity {
    entity(placed.record, liveness(placed.live), Some(placed.owner))
}

pub fn ticket(ticket: &Ticket) -> v1::Ticket {
    let chunk = |chunk: ChunkPos| Some(public::chunk(chunk));
    v1::Ticket {
        id: ticket.id.to_string(),
        world: ticket.world.to_string(),
        min: chunk(ticket.rect.min),
        max: chunk(ticket.rect.max),
        ttl_ticks: ticket.ttl_ticks,
        level: if ticket.level == Level::Loaded { v1::TicketLevel::Loaded } else { v1::TicketLevel::Ticking }
            .into(),
    }
}

pub fn handoff(handoff: &Handoff, wall_clock: u64) -> v1::Handoff {
    v1::Handoff {
        id: handoff.id.to_string(),
        entity_ids: handoff.entities.iter().map(ToString::to_string).collect(),
        origin: location(&handoff.origin),
        destination: location(&handoff.destination),
        trace_id: Trace::id(handoff.trace.as_ref()),
        age_seconds: wall_clock.saturating_sub(handoff.began_at) as f64 / 1000.0,
    }
}

fn value_type(kind: Kind) -> v1::ValueType {
    match kind {
        Kind::Bool => v1::ValueType::Bool,
        Kind::Int => v1::ValueType::Int,
        Kind::Float => v1::ValueType::Float,
        Kind::Text => v1::ValueType::Text,
        Kind::Bytes => v1::ValueType::Bytes,
        Kind::List => v1::ValueType::List,
        Kind::Map => v1::ValueType::Map,
    }
}

pub fn manifest(manifest: &Manifest) -> v1::Manifest {
    let worlds = manifest
        .worlds
        .iter()
        .map(|world| v1::WorldSchema { name: world.name.to_string(), border: world.border });
    let classes = manifest.classes.values().map(|class| {
        let attributes =
            class.attributes.iter().filter(|(_, attribute)| !attribute.hidden).map(|(name, attribute)| {
                v1::AttributeSchema {
                    name: name.clone(),
                    r#type: value_type(Kind::of(&attribute.default)).into(),
                    entry_type: attribute.entries.map(value_type).unwrap_or_default().into(),
                    default_value: Some(value(attribute.default.clone())),
                    private: attribute.private,
                    volatile: attribute.volatile,
                }
            });
        let parent = class.ancestors.first().cloned().unwrap_or_default();
        v1::ClassSchema { name: class.name.clone(), parent, attributes: attributes.collect() }
    });
    v1::Manifest {
        name: manifest.name.clone(),
        version: manifest.version,
        default_world: manifest.default_world.to_string(),
        worlds: worlds.collect(),
        classes: classes.collect(),
    }
}

pub fn build(process: &Description) -> v1::Build {
    v1::Build {
        release: process.release.clone(),
        cluster_version: process.speaks.0,
        game_version: process.game,
    }
}

pub fn upgrade(roster: &Roster) -> v1::Upgrade {
    v1::Upgrade {
        cluster_version: roster.version().0,
        game_versions: roster.games().map(|game| game.version).collect(),
        waiting_features: roster.version().lacks().map(Into::into).collect(),
    }
}

pub fn recipient(whom: Recipient) -> v1::Recipient {
    use v1::recipient::Kind;
    let kind = match whom.into() {
        Addressee::Entity(id) => Kind::EntityId(id.to_string()),
        Addressee::Location(at) => Kind::Location(public::location(&at)),
        Addressee::Global => Kind::Global(true),
        Addressee::Thing(thing) => Kind::Thing(public::thing(&thing)),
    };
    v1::Recipient { kind: Some(kind) }
}

pub fn character(it: Character) -> v1::Character {
    v1::Character {
        id: it.id.to_string(),
        account: it.account,
        name: it.name,
        online: it.is_online,
        location: location(&it.location),
    }
}

pub fn ban(Ban { account, until, reason }: Ban) -> v1::Ban {
    v1::Ban { account, until_unix_millis: until.map(u64::cast_signed), reason }
}
