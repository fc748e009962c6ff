//! One tick.

use marchland_shared::model::{EntityId, StoreIndex};

use super::{Actor, BEAT, Now, State, TICK};
use crate::{
    game::{Hook, Subject},
    land::Key,
};

/// How often an entity that is suspended is reported.
const REPORT_TICKS: u64 = 20;
/// The longest that a region waits for its terrain before its first tick.
const WARM_UP: std::time::Duration = std::time::Duration::from_secs(1);

impl Actor {
    /// Call when it is [due](Self::due). Without `leased`, time passes and the world stands still.
    /// Returns whether it ticked.
    pub fn tick(&mut self, now: Now, leased: bool) -> bool {
        // Otherwise its clocks would run, after each move, while its entities could not.
        // And a runner can get to a new actor before the mail that brings its sections.
        let land = &self.scene.land;
        self.warming.take_if(|since| {
            land.sections().len() > 0 && (now.instant - *since >= WARM_UP || !land.grid.awaits_terrain())
        });
        // Missed ticks are skipped.
        let step = if self.warming.is_some() { BEAT } else { TICK };
        let missed = now.instant.saturating_duration_since(self.due).as_nanos() / step.as_nanos();
        self.due += step * (u32::try_from(missed).unwrap_or(u32::MAX - 1) + 1);
        if self.warming.is_some()
            || self.state != State::Ready
            || !leased
            || self.frozen
            || self.is_too_far_ahead(now.instant)
        {
            return false;
        }
        // What was sent between ticks counts its delay from before this one.
        self.scene.wall_clock = now.wall_clock;
        self.empty_outbox(now);
        self.state = State::Ticking;
        self.scene.tick += 1;
        self.scene.land.advance_clocks();
        self.wary = self.wary.saturating_sub(1);
        self.run_timers(now);
        if self.is_global() {
            self.tick_globals(now);
        }
        self.take_inputs(now);
        let lineup = self.scene.land.line_up();
        lineup.iter().for_each(|key| self.tick_entity(*key, now));
        self.scene.land.lineup = lineup;
        self.start_jobs(now);
        self.empty_outbox(now);
        self.audience.show(&mut self.scene, now.instant);
        self.state = State::Ready;
        true
    }

    fn tick_entity(&mut self, key: Key, now: Now) {
        let Some(id) = self.scene.land.get(key).filter(|entity| !entity.is_pinned()).map(|entity| entity.id)
        else {
            return;
        };
        if self.scene.land[key].is_offline()
            || (self.scene.land[key].stay().is_some() && !self.goes_on_playing(key, now))
        {
            return;
        }

        let ticking = self.scene.land.is_ticking(key);
        if !ticking && self.scene.land.is_live(key) {
            // Its terrain is on the way.
            return;
        }
        // An entity that hooks have only just made would be made anew after a crash, and so could not be blamed.
        if self.wary > 0 && self.scene.land[key].since == StoreIndex(0) {
            return;
        }
        if self.scene.land[key].extras.is_some() && !self.run_tasks(key, now) {
            return;
        }
        if !ticking || self.scene.land.sits_out(key) || !self.knows(Subject::Entity(key)) {
            if self.scene.tick.is_multiple_of(REPORT_TICKS) && self.scene.land[key].is_suspended() {
                self.report_suspended(key, now);
            }
            return;
        }
        let position = self.scene.land[key].position();
        match self.run(Subject::Entity(key), None, Hook::Tick, now) {
            Err(error) => self.fail(id, &error, now),
            // One that was teleported has moved enough.
            Ok(_) if self.is_here(key, id) && self.scene.land[key].position() == position => {
                self.scene.land.step(key, TICK.as_secs_f64())
            }
            Ok(_) => {}
        }
    }

    /// Whether a key still stands for an entity that is in the world.
    pub(super) fn is_here(&self, key: Key, id: EntityId) -> bool {
        self.scene.land.get(key).is_some_and(|entity| entity.id == id && !entity.is_offline())
    }
}
