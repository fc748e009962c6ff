//! Whether a region ticks in passes of tiles, and whether other threads help with those.

use std::time::{Duration, Instant};

/// A region with this many entities is large.
const LARGE: usize = 1024;
/// Below this much work in a tick, waking helpers costs more than they save.
const WORTH_SHARING: Duration = Duration::from_millis(2);
/// How long a region has no helpers after a crash. A hook that hangs in every job then takes one thread, and not all.
const ALONE_AFTER_CRASH: Duration = Duration::from_secs(60);

/// Which of a node's regions tick in passes of tiles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TileMode {
    /// Large ones.
    #[default]
    On,
    Off,
    Always,
}

pub struct TilePolicy {
    mode: TileMode,
    last_crash: Option<Instant>,
    /// How long the jobs of this tick have taken.
    work: Duration,
}

impl TilePolicy {
    pub fn new(mode: TileMode, last_crash: Option<Instant>) -> Self {
        Self { mode, last_crash, work: Duration::ZERO }
    }

    /// Passes change the order of ticks, so this goes by a count and never by a time.
    pub fn are_used_for(&self, entities: usize) -> bool {
        match self.mode {
            TileMode::On => entities >= LARGE,
            TileMode::Off => false,
            TileMode::Always => true,
        }
    }

    /// Call once in each tick that has passes, before the first.
    ///
    /// An actor's first tick has none, since the region may have come from a node where it hung.
    pub fn wants_helpers(&mut self, now: Instant) -> bool {
        let is_worth_sharing = std::mem::take(&mut self.work) >= WORTH_SHARING;
        is_worth_sharing && self.last_crash.is_none_or(|at| now - at >= ALONE_AFTER_CRASH)
    }

    pub fn add_work(&mut self, took: Duration) {
        self.work += took;
    }
}
