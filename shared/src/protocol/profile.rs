//! Where a region's time goes.

use std::{ops::AddAssign, time::Duration};

use minicbor::{Decode, Encode};

use crate::model::ChunkRect;

/// Has a region time itself for this long, and then answer. From cluster version 2.
#[derive(Clone, Debug, Encode, Decode)]
pub struct TakeProfile(#[n(0)] pub Duration);

/// Each list has the longest time first.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Profile {
    #[n(0)]
    pub duration: Duration,
    #[n(1)]
    pub ticks: u32,
    /// The CPU time of all threads.
    #[n(2)]
    pub work: Duration,
    /// The CPU time outside passes, and that of each pass's longest job.
    #[n(3)]
    pub span: Duration,
    /// Of all passes.
    #[n(4)]
    pub jobs: u64,
    /// By hook and class.
    #[n(5)]
    pub hooks: Vec<((String, String), Tally)>,
    /// The runtime's own time.
    #[n(6)]
    pub phases: Vec<(String, Duration)>,
    /// The hooks of the hottest squares.
    #[n(7)]
    pub tiles: Vec<(ChunkRect, Tally)>,
    /// What kept work on one thread, by cause and class, with how long jobs waited.
    #[n(8)]
    pub serial: Vec<((String, String), Tally)>,
}

#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Tally {
    #[n(0)]
    pub count: u64,
    #[n(1)]
    pub time: Duration,
}

impl Tally {
    pub fn once(time: Duration) -> Self {
        Self { count: 1, time }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        (self.count, self.time) = (self.count + other.count, self.time + other.time);
    }
}
