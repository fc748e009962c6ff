//! Whether a region ticks in passes of tiles, and whether other threads help with those.

use std::time::{Duration, Instant};

use crate::state::Entities;

/// A region with this many entities is large.
const LARGE: usize = 1024;
/// The inputs of fewer players than this are not worth passes of their own.
const MANY_PLAYERS: usize = 64;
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

    /// Whether hooks run in passes. Those change their order, so this goes by a count and never by a time.
    ///
    /// Characters count only in crowds. Others are offline or far apart, and a window for each would cost more than its hooks.
    pub fn are_used_for(&self, entities: &Entities) -> bool {
        self.is_worth_it((entities.count() - entities.characters()).max(entities.in_crowds()) >= LARGE)
    }

    /// Whether a region whose ticks run in passes does the same for the inputs of this many players.
    pub fn are_used_for_inputs(&self, players: usize) -> bool {
        players > 0 && self.is_worth_it(players >= MANY_PLAYERS)
    }

    /// Whether jobs prepare what gateways are sent. Those need no windows, and change no order.
    pub fn shares_feeds(&self, entities: &Entities) -> bool {
        self.is_worth_it(entities.count() >= LARGE)
    }

    fn is_worth_it(&self, is_large: bool) -> bool {
        match self.mode {
            TileMode::On => is_large,
            TileMode::Off => false,
            TileMode::Always => true,
        }
    }

    /// Call in each tick, before any pass.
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
