//! What connects a node's regions to the rest of the cluster.
//!
//! A node holds a [`lease`], and everything that it does under one lease is an [`incarnation`]. Calls from other
//! processes come in at the [`rpc_router`]. Loads and commits go out through the [`store_client`], and teleports
//! through the [`handoff_driver`]. To stop without losing anything is to [`drain`]. A region that is about to move
//! here has its terrain made ready in [`move_copies`]. Its [`tethers`] tell the coordinators when the process has died.

pub mod drain;
mod error;
mod handoff_driver;
mod incarnation;
pub mod lease;
mod move_copies;
mod rpc_router;
mod services;
pub mod skipped_ticks;
mod store_client;
mod tethers;

pub use self::{
    error::{Error, HUNG_RUNNERS},
    incarnation::Incarnation,
    rpc_router::RpcRouter,
    services::{Directory, Process},
};
