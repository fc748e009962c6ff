//! Sleeping through the ticks in which nothing would happen.
//!
//! Such a tick only advances clocks, so a region that wakes advances them all at once, and no game can tell.

use std::time::{Duration, Instant};

use super::Actor;

/// A minute. It bounds how long a sleeper goes without looking at its surroundings.
const LONGEST_SLEEP: u32 = 1200;

impl Actor {
    /// Call after a tick and its [poll](Self::poll). The actor is then not [due](Self::due) until it has something
    /// to do, or something for a checkpoint to store. Any event wakes it.
    pub fn sleep_if_idle(&mut self) {
        let is_unneeded = self.feeds.is_empty()
            && self.deferred.is_empty()
            && self.profiler.is_none()
            && self.shedding.is_empty()
            && self.claims.is_settled()
            && !self.triage.is_wary();
        if is_unneeded && let Some(checkpoint) = self.commits.idle_until() {
            let (state, reach) = (&self.scene.state, self.scene.declared.manifest.reach);
            let (idle, until_checkpoint) =
                (state.idle_ticks(LONGEST_SLEEP, reach.into()), self.clock.ticks_before(checkpoint));
            let is_cut_short =
                idle > until_checkpoint && (self.commits.awaits_checkpoint() || state.awaits_checkpoint());
            self.clock.sleep(if is_cut_short { until_checkpoint } else { idle });
        }
    }

    pub(super) fn wake(&mut self, now: Instant) {
        let slept = self.clock.wake(now);
        if slept.len() > 0 {
            self.scene.tick += slept.len() as u64;
            self.scene.state.advance_clocks(slept.len() as u32);
            // They count as ticks that took no time: a region that sleeps is not behind.
            for due in slept {
                self.meter.record(due, Duration::ZERO, Some(Duration::ZERO));
                self.commits.take_checkpoint_if_due(due);
            }
        }
    }
}
