//! The tasks that a group's leader runs in the background. Each is safe if two coordinators both think that they lead.

pub mod balance;
pub mod instances;
pub mod store_upkeep;
pub mod sweeps;
pub mod timers;
