//! When a region's next tick is due.

use std::time::{Duration, Instant};

pub const TICK: Duration = Duration::from_millis(50);
/// A node's ticks fall on multiples of this, so that one wake-up of a runner serves many small regions.
pub const TICK_GRID: Duration = Duration::from_millis(10);
/// The longest that a region waits for its terrain before its first tick.
const TERRAIN_WAIT: Duration = Duration::from_secs(1);
/// The longest that it waits for its players' viewers.
const VIEWER_WAIT: Duration = Duration::from_millis(120);

pub struct TickClock {
    due: Instant,
    /// When the actor started, until its first tick.
    warming_since: Option<Instant>,
    /// How many ticks the region sleeps through, the first of them at `due`.
    sleeps_for: u32,
    skipped: u64,
}

impl TickClock {
    pub fn new(due: Instant) -> Self {
        Self { due, warming_since: Some(due), sleeps_for: 0, skipped: 0 }
    }

    pub fn due(&self) -> Instant {
        self.due + TICK * self.sleeps_for
    }

    /// How many ticks are due before a time.
    pub fn ticks_before(&self, time: Instant) -> u32 {
        let ticks = time.saturating_duration_since(self.due).as_nanos().div_ceil(TICK.as_nanos());
        u32::try_from(ticks).unwrap_or(u32::MAX)
    }

    pub fn take_skipped(&mut self) -> u64 {
        std::mem::take(&mut self.skipped)
    }

    pub fn sleep(&mut self, ticks: u32) {
        self.sleeps_for = ticks;
    }

    /// Ends a sleep, and returns when each tick that it has passed over was due.
    pub fn wake(&mut self, now: Instant) -> impl ExactSizeIterator<Item = Instant> + use<> {
        let (first, slept) = (self.due, std::mem::take(&mut self.sleeps_for).min(self.ticks_before(now)));
        self.due += TICK * slept;
        (0..slept).map(move |tick| first + TICK * tick)
    }

    /// Moves on to the next tick, skipping any that were missed. Returns false while the region is warming up.
    ///
    /// A new actor waits for its sections, which a runner may not have handed it yet. It also waits a little for
    /// their terrain, or else after each move its clocks would run while its entities could not. And it waits for
    /// its players' viewers, which would otherwise just miss the first tick, and have no frame until the second.
    pub fn advance(
        &mut self,
        now: Instant,
        has_sections: bool,
        awaits_terrain: impl FnOnce() -> bool,
        awaits_viewers: impl FnOnce() -> bool,
    ) -> bool {
        let was_warm = self.warming_since.is_none();
        self.warming_since.take_if(|since| {
            let waited = now - *since;
            has_sections
                && (waited >= VIEWER_WAIT || !awaits_viewers())
                && (waited >= TERRAIN_WAIT || !awaits_terrain())
        });
        let step = if self.warming_since.is_some() { TICK_GRID } else { TICK };
        let missed = now.saturating_duration_since(self.due).as_nanos() / step.as_nanos();
        let missed = u32::try_from(missed).unwrap_or(u32::MAX - 1);
        self.due += step * (missed + 1);
        self.skipped += if was_warm { u64::from(missed) } else { 0 };
        self.warming_since.is_none()
    }
}
