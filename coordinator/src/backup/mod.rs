//! Backups: the parts that one is made of, and making one from a stopped coordinator's disk.

mod format;
mod salvage;

pub use self::{
    format::{Content, Packer},
    salvage::Salvage,
};
