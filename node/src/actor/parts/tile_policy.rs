//! Whether a region ticks in passes of tiles, and whether other threads help with those.

use std::time::{Duration, Instant};

use crate::state::Entities;

/// A region with this many entities is large. Characters are not counted: most are offline or far apart, and a window
/// for each would cost more than their hooks do.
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
    is_helped: bool,
}

impl TilePolicy {
    pub fn new(mode: TileMode, last_crash: Option<Instant>) -> Self {
        Self { mode, last_crash, work: Duration::ZERO, is_helped: false }
    }

    /// Passes change the order of ticks, so this goes by a count and never by a time.
    pub fn are_used_for(&self, entities: &Entities) -> bool {
        match self.mode {
            TileMode::On => entities.count() - entities.characters() >= LARGE,
            TileMode::Off => false,
            TileMode::Always => true,
        }
    }

    /// Call in each tick that has passes, before the first.
    ///
    /// An actor's first tick has no helpers, since the region may have come from a node where it hung.
    pub fn begin_tick(&mut self, now: Instant) {
        let is_worth_sharing = std::mem::take(&mut self.work) >= WORTH_SHARING;
        self.is_helped = is_worth_sharing && self.last_crash.is_none_or(|at| now - at >= ALONE_AFTER_CRASH);
    }

    pub fn is_helped(&self) -> bool {
        self.is_helped
    }

    pub fn add_work(&mut self, took: Duration) {
        self.work += took;
    }
}
