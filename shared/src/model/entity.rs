//! Entities, tickets and handoffs, as they are sent and stored.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};

use super::{
    Avatar, ChunkRect, EntityId, Facing, HandoffId, Location, Motion, Owner, Reason, Refusal, RequestId,
    Section, SectionSize, Task, Thing, TicketId, Value, Visibility, WorldName, limits, value,
};
use crate::{
    trace::{PastSpan, Trace},
    wire::Shared,
};

pub type Attributes = BTreeMap<String, Value>;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct EntityRecord {
    #[n(0)]
    pub id: EntityId,
    #[n(1)]
    pub class: String,
    /// A rider's is always its vehicle's, so a passenger tree lives in one section.
    #[n(2)]
    pub location: Location,
    #[n(3)]
    pub velocity: [f64; 3],
    #[n(4)]
    pub attributes: Attributes,
    #[n(5)]
    pub version: u64,
    #[n(6)]
    pub vehicle: Option<EntityId>,
    #[n(7)]
    pub load_radius: u32,
    /// The version of the game that last wrote the entity.
    #[cbor(n(8), default)]
    pub game_version: u32,
    #[n(9)]
    pub extras: Option<Box<Extras>>,
    /// `None` is the default. From cluster version 2.
    #[n(10)]
    pub facing: Option<Facing>,
}

/// What travels with an entity, but most have none of.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Extras {
    /// The entity's tasks, in the order that they run.
    #[n(0)]
    pub tasks: Vec<Task>,
    #[n(1)]
    pub tracked: BTreeMap<EntityId, LastKnown>,
    /// Where the entity has been teleported from, if the game has yet to be told.
    #[n(2)]
    pub arrived_from: Option<Location>,
    #[n(3)]
    pub avatar: Option<Box<Avatar>>,
    /// `None` is the default.
    #[n(4)]
    pub visibility: Option<Shared<Visibility>>,
    /// Its class and its name, if it is a thing. From cluster version 2.
    #[n(5)]
    pub thing: Option<Box<Thing>>,
}

impl Extras {
    /// The bytes of the tasks and the tracked entities, which share one limit.
    pub fn size(&self) -> usize {
        let tracked =
            self.tracked.values().map(|it| limits::ENTITY_OVERHEAD + value::size_of_map(&it.attributes));
        self.tasks.iter().map(Task::size).chain(tracked).sum()
    }

    pub fn whole_size(&self) -> usize {
        self.size()
            + self.avatar.as_ref().map_or(0, |avatar| avatar.size())
            + self.visibility.as_ref().map_or(0, |visibility| visibility.size())
    }
}

/// An entity's public state, as another last saw it.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct LastKnown {
    #[n(0)]
    pub class: String,
    #[n(1)]
    pub location: Location,
    #[n(2)]
    pub attributes: Attributes,
}

impl EntityRecord {
    pub fn avatar(&self) -> Option<&Avatar> {
        self.extras.as_ref()?.avatar.as_deref()
    }

    pub fn thing(&self) -> Option<&Thing> {
        self.extras.as_ref()?.thing.as_deref()
    }

    /// Refuses what only an entity with a place can do.
    pub fn check_place(&self) -> Result<(), Refusal> {
        self.thing().map_or(Ok(()), |thing| Err(Refusal::no_place(thing)))
    }

    pub fn is_offline(&self) -> bool {
        self.avatar().is_some_and(|avatar| avatar.stay.is_none())
    }

    /// Whether the entity keeps its own chunk loaded.
    pub fn has_ticket(&self) -> bool {
        let is_a_thing_with_tasks =
            self.extras.as_ref().is_some_and(|it| it.thing.is_some() && !it.tasks.is_empty());
        self.avatar().map_or(self.load_radius > 0 || is_a_thing_with_tasks, |avatar| avatar.stay.is_some())
    }

    pub fn motion(&self) -> Motion {
        Motion { position: self.location.position().into(), velocity: self.velocity }
    }

    pub fn set_motion(&mut self, motion: Motion) {
        self.location = WorldName::of(&self.location).at(motion.position());
        self.velocity = motion.velocity;
    }

    /// An upper bound on its encoded bytes.
    pub fn size(&self) -> usize {
        self.own_size() + self.extras.as_ref().map_or(0, |extras| extras.whole_size())
    }

    fn own_size(&self) -> usize {
        limits::ENTITY_OVERHEAD + value::size_of_map(&self.attributes)
    }

    pub fn check_size(&self) -> Result<(), Refusal> {
        limits::check_entity_size(self.own_size())
    }

    pub fn check_version(&self, expected: Option<u64>) -> Result<(), Refusal> {
        match expected {
            Some(expected) if expected != self.version => Err(Reason::StaleVersion.because(format!(
                "expected_version is {expected}, and entity {} is at version {}",
                self.id, self.version
            ))),
            _ => Ok(()),
        }
    }

    /// Refuses the teleport of a thing, and of a rider unless it is to dismount.
    pub fn check_free(&self, dismount: bool) -> Result<(), Refusal> {
        self.check_place()?;
        match self.vehicle {
            Some(vehicle) if !dismount => Err(Reason::IsRider
                .because(format!("entity {} rides {vehicle}; teleport that, or set dismount", self.id))),
            _ => Ok(()),
        }
    }

    /// A copy that is small enough to keep with every request's outcome.
    pub fn without_attributes(&self) -> Self {
        Self { class: self.class.clone(), attributes: Attributes::new(), extras: None, ..*self }
    }
}

/// An explicit rectangle of loaded chunks.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Ticket {
    #[n(0)]
    pub id: TicketId,
    #[n(1)]
    pub world: WorldName,
    #[n(2)]
    pub rect: ChunkRect,
    /// 0 means until deleted.
    #[n(3)]
    pub ttl_ticks: u64,
    #[cbor(n(4), default)]
    pub level: Level,
}

/// What a ticket does for its chunks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
#[non_exhaustive]
pub enum Level {
    /// Their entities tick, and the chunks within the game's reach of them are loaded.
    #[default]
    #[n(0)]
    Ticking,
    /// The chunks' terrain can be read and changed, and their entities stay dormant.
    #[n(1)]
    Loaded,
}

impl Ticket {
    /// The section that stores it.
    pub fn home(&self, size: SectionSize) -> Section {
        Section { world: self.world, pos: size.of_chunk(self.rect.min) }
    }
}

/// A passenger tree on its way between regions. While this record exists, the tree is in no section.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Handoff {
    #[n(0)]
    pub id: HandoffId,
    /// The root first.
    #[n(1)]
    pub entities: Vec<EntityId>,
    #[n(2)]
    pub origin: Location,
    #[n(3)]
    pub destination: Location,
    /// The tree's bytes, so that the destination can bound a commit's reply.
    #[n(4)]
    pub size: usize,
    /// The `teleport` span, so that whoever finishes the handoff stays in its trace.
    #[n(5)]
    pub trace: Option<Trace>,
    #[n(6)]
    pub source: Owner,
    /// Milliseconds since 1970 by the source's clock. For display only.
    #[n(7)]
    pub began_at: u64,
    /// The call that began it, if the game did not.
    #[n(8)]
    pub request: Option<RequestId>,
    /// The destination is only where to look for an exit.
    #[cbor(n(9), default)]
    pub portal: bool,
    /// The tree has a player, so the chunks within this many of the destination are loaded first.
    #[n(10)]
    pub preload: Option<u32>,
}

/// Which of its ends a handoff is accepted at.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
#[cbor(index_only)]
pub enum Direction {
    #[n(0)]
    Onward,
    /// The destination cannot be had.
    #[n(1)]
    Back,
}

impl Handoff {
    /// Shows in the teleport's trace that its source was lost before it had arrived.
    pub fn trace_loss_of_source(&self) {
        let (node, began_at) = (&self.source.node, self.began_at);
        if let Some(trace) = &self.trace {
            trace.record_child(PastSpan {
                name: "failover",
                began_at,
                attributes: vec![("marchland.lost_node", node.clone())],
            });
        }
        // A caller's teleport has its root at a coordinator, and the game's at the source.
        if self.request.is_none() {
            self.replace_root_span(format!("node {node} was lost"));
        }
    }

    /// Gives the teleport's trace its root, once the process that had that span is known to have died.
    pub fn replace_root_span(&self, why: String) {
        let entity = self.entities.first().map(ToString::to_string).unwrap_or_default();
        let attributes = vec![
            ("marchland.entity", entity),
            ("marchland.source.node", self.source.node.clone()),
            ("marchland.interrupted", why),
        ];
        let root = PastSpan { name: "teleport", began_at: self.began_at, attributes };
        if let Some(trace) = &self.trace {
            trace.replace_root(root);
        }
    }

    pub fn end(&self, way: Direction) -> Location {
        match way {
            Direction::Onward => self.destination,
            Direction::Back => self.origin,
        }
    }
}
