//! Noticing that other processes have gone, and saying so.
//!
//! A node that goes silent loses its lease when that runs out. One whose process has died need not be waited for: its
//! [`tethers`] close, and a [`death_check`] then ends its lease at once. Wrong evidence costs a rewind and no more,
//! since only the store's fences keep a former owner from writing.

pub mod coordinators;
mod death_check;
mod leases;
mod tethers;

pub use self::{
    death_check::DeathCheck,
    leases::{Evidence, Leases},
    tethers::{IsTethered, Tethers},
};
