//! This coordinator's place in the cluster: its two raft groups, the other processes, and changing either.

mod groups;
mod membership;
mod processes;
mod upgrade;

pub use self::{
    groups::{Groups, PATIENCE},
    membership::{Join, JoinError, Membership, join},
    processes::Processes,
    upgrade::Upgrader,
};
