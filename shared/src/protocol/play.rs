//! What a gateway asks of the cluster for a player.
//!
//! It acts only on what [`Find`] shows, which is committed. So a region that is about to be rewound,
//! or that no longer owns the character, can never end a stay.

use minicbor::{Decode, Encode};

use super::{Call, Method};
use crate::model::{
    Address, Ban, ChunkPos, ConnectionId, EntityId, EntityRecord, Fingerprint, Generations, LineId, Owner,
    Section, StoreIndex, WorldName,
};

#[derive(Clone, Debug, Encode, Decode)]
pub struct Find {
    #[n(0)]
    pub ids: Vec<EntityId>,
    #[n(1)]
    pub with_attributes: bool,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Located {
    #[n(0)]
    pub record: EntityRecord,
    /// `None` while it is in transit.
    #[n(1)]
    pub section: Option<Section>,
    /// 0.1.0 does not say.
    #[n(2)]
    pub read_at: Option<StoreIndex>,
    /// The ban of its account, if one is in force.
    #[n(3)]
    pub ban: Option<Ban>,
}

impl Call for Find {
    const METHOD: Method = Method::Find;
    /// The characters that exist, of those that were asked for.
    type Reply = Vec<Located>;
}

/// Asks which ids an account's characters have now, and whether it is banned. From cluster version 2.
#[derive(Clone, Debug, Encode, Decode)]
pub struct FindGenerations(#[n(0)] pub String);

impl Call for FindGenerations {
    const METHOD: Method = Method::Generations;
    type Reply = (Generations, Option<Ban>);
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct PlayerCall {
    #[n(0)]
    pub entity: EntityId,
    #[n(1)]
    pub holder: ConnectionId,
    #[n(2)]
    pub step: Step,
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum Step {
    /// Void unless the character's count of logins is this.
    #[n(0)]
    Enter(#[n(0)] u64, #[n(1)] Entry),
    #[n(1)]
    Attach(#[n(0)] Box<Attach>),
    #[n(2)]
    Leave,
    /// The connection has ended, and the stay goes on. From cluster version 2.
    #[n(3)]
    Disconnect,
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Entry {
    #[n(0)]
    pub secret: Fingerprint,
    /// Whether this carries on the stay that has this secret, instead of beginning a new one.
    #[n(1)]
    pub resumes: bool,
    #[n(2)]
    pub view: Option<u32>,
}

/// Opens a line on which a region tells a node what its players there can see. Before cluster version 2, a node asks
/// only its own regions.
#[derive(Clone, Debug, Encode, Decode)]
pub struct OpenFeed {
    #[n(0)]
    pub node: Address,
    #[n(1)]
    pub line: LineId,
}

/// Opens a line for one player's frames and inputs. Before cluster version 2, a gateway asks this of the region's node,
/// which makes the frames.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Attach {
    #[n(0)]
    pub gateway: Address,
    #[n(1)]
    pub line: LineId,
    #[n(2)]
    pub seen: Seen,
}

/// What a client has been sent, so that its next region need not send it again.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Seen {
    #[n(0)]
    pub world: Option<WorldName>,
    /// The chunks that the client has, each with the stamp of its edits.
    #[n(1)]
    pub chunks: std::collections::BTreeMap<ChunkPos, u64>,
    #[n(2)]
    pub beat: u64,
    #[n(3)]
    pub last_input: u64,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Attached {
    /// The far end of the line.
    #[n(0)]
    pub line: LineId,
    #[n(1)]
    pub owner: Owner,
    /// Some of what was seen has been undone, so all of it is sent again.
    #[n(2)]
    pub rewound: bool,
}
