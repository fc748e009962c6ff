//! What a region and a node with players in it say to each other on a feed.
//!
//! A feed *covers* the chunks that its players see. Entities are named by their slots in the region.

use glam::DVec3;
use marchland_shared::{
    model::{
        Attributes, ChunkPos, ClassSight, ConnectionId, EntityId, Facing, Location, PlayerMessage, Progress,
        Visibility, size_of_map,
    },
    wire::Shared,
};
use minicbor::{Decode, Encode};

/// Stands for one viewer on its node's feeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct Seat(#[n(0)] pub u64);

/// What a node asks of a region.
#[derive(Debug, Encode, Decode)]
pub enum Ask {
    #[n(0)]
    Sit(#[n(0)] Seat, #[n(1)] Seating),
    #[n(1)]
    Leave(#[n(0)] Seat),
    #[n(2)]
    Input(#[n(0)] Seat, #[n(1)] u64, #[n(2)] String),
    #[n(3)]
    View(#[n(0)] Seat, #[n(1)] u32),
    /// The viewer has passed on all of the news that it has been sent, and its client keeps up.
    #[n(4)]
    Heard(#[n(0)] Seat),
    /// Each of these is answered once, when it has loaded or is no longer covered.
    #[n(5)]
    Terrain(#[n(0)] Vec<ChunkPos>),
}

/// Which character a viewer is for, and what its client has seen.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Seating {
    #[n(0)]
    pub entity: EntityId,
    #[n(1)]
    pub holder: ConnectionId,
    #[n(2)]
    pub beat: u64,
    #[n(3)]
    pub last_input: u64,
}

/// What one tick has changed in the chunks that a feed covers. The fields apply in this order.
#[derive(Debug, Default, Encode, Decode)]
pub struct Batch {
    #[n(0)]
    pub tick: u64,
    /// The commit that holds every durable change so far, and the checkpoint that will hold this tick's motion.
    #[n(1)]
    pub saved_by: Progress,
    /// Some entities in covered chunks have had to wait for a later batch.
    #[n(2)]
    pub incomplete: bool,
    #[n(3)]
    pub left: Vec<u32>,
    #[n(4)]
    pub arrived: Vec<(u32, Sighting)>,
    /// Only those that have not gone on as [`Pose::next`] says.
    #[n(5)]
    pub steered: Vec<(u32, Pose)>,
    #[n(6)]
    pub changed: Vec<(u32, Shared<Details>)>,
    #[n(7)]
    pub edits: Vec<ChunkEdit>,
    /// `None` for a chunk that is no longer covered.
    #[n(8)]
    pub terrain: Vec<(ChunkPos, Option<ChunkTerrain>)>,
    #[n(9)]
    pub news: Vec<(Seat, News)>,
    /// Roughly its size.
    #[cbor(skip)]
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Pose {
    #[n(0)]
    pub position: [f64; 3],
    #[n(1)]
    pub velocity: [f64; 3],
    #[n(2)]
    pub facing: Facing,
    /// Whether the entity is expected to move by its velocity. One at a border is not, nor one that does not tick.
    #[n(3)]
    pub drifts: bool,
}

impl Pose {
    pub fn position(&self) -> DVec3 {
        self.position.into()
    }

    pub fn velocity(&self) -> DVec3 {
        self.velocity.into()
    }

    /// The pose a tick later, if nothing steers the entity. Both ends of a feed get the same bits from this.
    #[inline]
    pub fn next(self) -> Self {
        match self.drifts {
            true => Self { position: (self.position() + self.velocity() * 0.05).into(), ..self },
            false => self,
        }
    }
}

/// An entity that has come into a covered chunk.
#[derive(Debug, Encode, Decode)]
pub struct Sighting {
    #[n(0)]
    pub id: EntityId,
    #[n(1)]
    pub class: String,
    #[n(2)]
    pub player_name: String,
    #[n(3)]
    pub sight: ClassSight,
    #[n(4)]
    pub pose: Pose,
    /// The checkpoint that holds its last soft change.
    #[n(5)]
    pub checkpoint: u32,
    #[n(6)]
    pub details: Details,
}

/// What has changed of an entity, beside its pose. Hidden attributes are never among these.
#[derive(Debug, Encode, Decode)]
pub struct Details {
    #[n(0)]
    pub public: Attributes,
    /// Only for an entity whose private attributes some player may see.
    #[n(1)]
    pub private: Attributes,
    #[n(2)]
    pub links: Option<Links>,
    /// Whether a volatile attribute is among them.
    #[n(3)]
    pub is_soft: bool,
}

impl Details {
    pub fn size(&self) -> usize {
        let audiences =
            self.links.iter().flat_map(|links| [&links.visibility, &links.vehicle_visibility]).flatten();
        64 + size_of_map(&self.public)
            + size_of_map(&self.private)
            + audiences.map(|it| it.size()).sum::<usize>()
    }
}

/// What an entity rides, and who may see the two.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Links {
    #[n(0)]
    pub vehicle: Option<EntityId>,
    #[n(1)]
    pub visibility: Option<Shared<Visibility>>,
    #[n(2)]
    pub vehicle_visibility: Option<Shared<Visibility>>,
}

/// A chunk has been edited, or has come to be covered and was edited before.
#[derive(Debug, Encode, Decode)]
pub struct ChunkEdit {
    #[n(0)]
    pub chunk: ChunkPos,
    #[n(1)]
    pub stamp: u64,
    /// The tiles that have changed since the last batch, by column. If there are none, anything may have changed.
    #[n(2)]
    pub tiles: Vec<(u8, String)>,
}

#[derive(Debug, Encode, Decode)]
pub struct ChunkTerrain {
    #[n(0)]
    pub stamp: u64,
    #[n(1)]
    pub json: String,
}

/// Something for one viewer.
#[derive(Debug, Encode, Decode)]
pub enum News {
    #[n(0)]
    Seated {
        /// A crash has undone something that the client has seen.
        #[n(0)]
        rewound: bool,
        #[n(1)]
        location: Location,
        /// Before cluster version 2 a beat counts ticks. This is the count at this batch.
        #[n(2)]
        count: Option<u64>,
        #[n(3)]
        state: PlayerState,
    },
    #[n(1)]
    State(#[n(0)] PlayerState),
    #[n(2)]
    Messages(#[n(0)] Vec<PlayerMessage>),
    /// The character's section has gone to another region.
    #[n(3)]
    Moved,
    /// The character has left or is not here, or another connection holds it. The store knows which.
    #[n(4)]
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct PlayerState {
    #[n(0)]
    pub slot: u32,
    /// The player's setting, in chunks.
    #[n(1)]
    pub view: u32,
    /// How far it sees now.
    #[n(2)]
    pub radius: u32,
    /// While the view grows: the radius that is sent at once, and how many chunks beyond it are sent each tick.
    #[n(3)]
    pub pace: Option<(u32, u32)>,
    #[n(4)]
    pub last_input: u64,
    #[n(5)]
    pub arrivals: u32,
}
