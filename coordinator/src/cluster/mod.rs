//! This coordinator's place in the cluster: its two raft groups, the other processes, and changing either.

mod claim_queue;
mod groups;
mod membership;
mod processes;
mod retirement;
mod upgrade;

pub use self::{
    claim_queue::ClaimQueue,
    groups::{Groups, PATIENCE},
    membership::{Join, JoinError, Membership, join},
    processes::{Processes, lags},
    retirement::retire,
    upgrade::Upgrader,
};
