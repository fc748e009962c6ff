//! Backups: the parts that one is made of, checking one, and making one from a stopped coordinator's disk.

mod format;
mod inventory;
mod salvage;
mod tally;
mod trial;

pub use self::{
    format::{Content, Packer},
    inventory::Inventory,
    salvage::Salvage,
    tally::Tally,
    trial::TrialRestore,
};
