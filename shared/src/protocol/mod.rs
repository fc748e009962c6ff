//! The calls between a cluster's processes. Each is safe to drop, repeat or deliver late.

pub mod directory;
pub mod node;
pub mod play;
pub mod profile;
pub mod store;

use minicbor::{Decode, Encode};

pub use marchland_proto::peer::{Group, Method};

use crate::{
    model::{BootId, ClusterVersion},
    wire::Wire,
};

/// A request, and the type of its reply.
pub trait Call: Wire {
    const METHOD: Method;
    type Reply: Wire;
}

/// Asks any process what it runs. The first release answers [`Fault::NotUnderstood`].
#[derive(Clone, Debug, Encode, Decode)]
pub struct Describe;

impl Call for Describe {
    const METHOD: Method = Method::Describe;
    type Reply = Description;
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Description {
    /// Marchland's own version number.
    #[n(0)]
    pub release: String,
    #[n(1)]
    pub speaks: ClusterVersion,
    /// A node's version of the game.
    #[n(2)]
    pub game: Option<u32>,
    /// A node's latest registration.
    #[n(3)]
    pub boot: Option<BootId>,
    /// The last entry that a coordinator has applied, of the directory's log and of the store's.
    #[n(4)]
    pub applied: Option<[u64; 2]>,
    /// How many cores tick a node's regions.
    #[n(5)]
    pub runners: Option<u32>,
    /// A coordinator has been told to stop.
    #[cbor(n(6), default)]
    pub is_retiring: bool,
}

impl Description {
    pub fn of_this_coordinator() -> Self {
        Self {
            release: env!("CARGO_PKG_VERSION").into(),
            speaks: ClusterVersion::NEWEST,
            game: None,
            boot: None,
            applied: None,
            runners: None,
            is_retiring: false,
        }
    }

    pub fn of_this_node(game: u32, boot: BootId, runners: u32) -> Self {
        Self { game: Some(game), boot: Some(boot), runners: Some(runners), ..Self::of_this_coordinator() }
    }

    pub fn of_the_first_release() -> Self {
        Self {
            release: "0.1.0".into(),
            speaks: ClusterVersion::FIRST,
            game: None,
            boot: None,
            applied: None,
            runners: None,
            is_retiring: false,
        }
    }
}

/// Why a call got no reply. It may still have taken effect.
#[derive(Clone, Debug, PartialEq, thiserror::Error, Encode, Decode)]
pub enum Fault {
    #[error("{0}")]
    #[n(0)]
    Unreachable(#[n(0)] String),
    #[error("no answer in time")]
    #[n(1)]
    TimedOut,
    #[error("the coordinators have no quorum")]
    #[n(2)]
    NoLeader,
    #[error("too much is waiting")]
    #[n(3)]
    Busy,
    #[error("it belongs to another cluster")]
    #[n(4)]
    ForeignCluster,
    #[error("it does not understand the call: {0}")]
    #[n(5)]
    NotUnderstood(#[n(0)] String),
    #[error("a backup is being restored")]
    #[n(6)]
    Restoring,
    /// Only a cluster whose world is in a database gives this, and the first release is in none.
    #[error("the coordinator cannot use the database: {0}")]
    #[n(7)]
    StoreDown(#[n(0)] String),
}

/// The raft group whose leader answers a method best.
pub fn group_of(method: Method) -> Option<Group> {
    match method {
        Method::Directory | Method::Follow | Method::Tether | Method::IsTethered => Some(Group::Directory),
        Method::Store | Method::Load => Some(Group::Store),
        Method::Write | Method::Place | Method::Observe | Method::Deliver | Method::Measure => None,
        Method::Find
        | Method::Generations
        | Method::Attend
        | Method::OpenFeed
        | Method::Relay
        | Method::Profile
        | Method::Broadcast
        | Method::ReadRows
        | Method::StandDown
        | Method::Survey => None,
        Method::Describe | Method::Piece | Method::Join | Method::PrepareMove | Method::Unspecified => None,
    }
}
