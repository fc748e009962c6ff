//! The means to test whole clusters.
//!
//! One [`workload`] calls the public API and checks the guarantees. It runs against a [`sim`]ulated
//! cluster, where a seed decides everything, and against one of real [`process`]es.

pub mod api;
pub mod bench;
pub mod ground;
pub mod market;
pub mod players;
pub mod process;
pub mod requests;
pub mod sim;
pub mod workload;
