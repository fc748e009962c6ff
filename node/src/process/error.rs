//! Why a node's process ends, other than by being asked to.

use marchland_shared::{model::Refusal, net::Address};

/// A hung thread cannot be ended, and may spin. After this many, only a new process will do.
pub const HUNG_RUNNERS: u32 = 5;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the cluster refuses this node's game: {0}")]
    Refused(Refusal),
    #[error("the node at {1} is already named {0:?}; choose another --name")]
    NameTaken(String, Address),
    #[error("the coordinators now belong to another cluster than the one that this node joined")]
    Foreign,
    #[error("the drain did not finish, so this node's regions restart from their last commits")]
    DrainFailed,
    #[error("{HUNG_RUNNERS} of the game's hooks never returned, so this node has drained; restart it")]
    Hung,
}
