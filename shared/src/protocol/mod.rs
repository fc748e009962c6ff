//! The calls between a cluster's processes. Each is safe to drop, repeat or deliver late.

pub mod directory;
pub mod node;
pub mod play;
pub mod store;

use minicbor::{Decode, Encode};

pub use marchland_proto::peer::{Group, Method};

use crate::wire::Wire;

/// A request, and the type of its reply.
pub trait Call: Wire {
    const METHOD: Method;
    type Reply: Wire;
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
}

/// The raft group whose leader answers a method best.
pub fn group_of(method: Method) -> Option<Group> {
    match method {
        Method::Directory | Method::Follow => Some(Group::Directory),
        Method::Store | Method::Load => Some(Group::Store),
        Method::Write | Method::Place | Method::Observe | Method::Deliver | Method::Measure => None,
        Method::Find | Method::Attend | Method::Relay | Method::Survey => None,
        Method::Piece | Method::Join | Method::Unspecified => None,
    }
}
