//! One tick.

use marchland_shared::model::{ClusterVersion, StoreIndex};

use super::{Actor, Now, Phase, TICK};
use crate::{game::Subject, state::EntityKey};

/// How often a suspended entity is listed again as held back.
const LIST_EVERY_TICKS: u64 = 20;

impl Actor {
    /// Call when the actor is [due](Self::due). Without `leased`, time passes and the world stands still.
    /// Returns whether it ticked.
    pub fn tick(&mut self, now: Now, leased: bool) -> bool {
        self.wake(now.instant);
        // Seating a viewer changes its stay, which an actor that has stopped could not commit.
        let leased = leased && !matches!(self.phase, Phase::Stopped(_));
        let ticked = self.tick_if_able(now, leased);
        if let Some(parts) = self.parks_after_tick.take() {
            self.begin_parking(parts, now);
        }
        ticked
    }

    fn tick_if_able(&mut self, now: Now, leased: bool) -> bool {
        // A node without its lease goes silent, so that gateways look for their players' characters again.
        if leased {
            let state = &mut self.scene.state;
            let progress = self.triage.allows(ClusterVersion::SECOND).then(|| self.commits.saved_by(state));
            self.feeds.listen(state, progress, now.instant);
        }
        let (state, feeds) = (&self.scene.state, &self.feeds);
        let has_sections = state.sections().positions().len() > 0;
        let warm = self.clock.advance(
            now.instant,
            has_sections,
            || state.awaits_terrain(),
            || feeds.awaits_viewers(state),
        );
        if !leased {
            return false;
        }
        if !warm
            || self.phase != Phase::Running
            || self.quarantined
            || self.commits.is_too_far_ahead(now.instant)
        {
            self.feeds.keep_open(now.instant);
            return false;
        }
        self.scene.wall_clock = now.wall_clock;
        // A task that was sent between ticks counts its delay from before this tick.
        self.empty_outbox(now);
        self.scene.tick += 1;
        self.scene.state.advance_clocks(1);
        self.triage.tick();
        self.run_timers(now);
        if self.scene.state.is_global() {
            self.tick_globals(now);
        }
        self.take_inputs(now);
        self.scene.state.update_tick_order(&mut self.tick_order);
        for place in 0..self.tick_order.len() {
            if let Some(key) = self.scene.state.entities().key_at(self.tick_order[place]) {
                self.tick_entity(key, now);
            }
        }
        self.start_jobs(now);
        self.empty_outbox(now);
        let saved_by = self.commits.saved_by(&self.scene.state);
        self.feeds.send(&mut self.scene.state, self.hooks.rules(), self.scene.tick, saved_by, now.instant);
        true
    }

    fn tick_entity(&mut self, key: EntityKey, now: Now) {
        let entity = &self.scene.state[key];
        let (id, is_uncommitted, has_extras) =
            (entity.id, entity.since == StoreIndex(0), entity.extras.is_some());
        if entity.is_pinned() || entity.is_offline() || (entity.stay().is_some() && !self.tick_stay(key, now))
        {
            return;
        }
        let ticking = self.scene.state.is_ticking(key);
        let awaits_terrain = !ticking && self.scene.state.is_live(key);
        // After a restart, hooks would spawn such an entity again under a new id, so it could not be blamed.
        if awaits_terrain
            || (is_uncommitted && self.triage.is_wary())
            || (has_extras && !self.run_tasks(key, now))
        {
            return;
        }
        if !ticking || self.scene.state.skips_tick(key) || !self.knows(Subject::Entity(key)) {
            let entity = &self.scene.state[key];
            if self.scene.tick.is_multiple_of(LIST_EVERY_TICKS) && entity.is_suspended() {
                self.triage.list_suspended(id, entity.failure().unwrap_or_default(), now.instant);
            }
            return;
        }
        let entity = &self.scene.state[key];
        if !entity.class.ticks {
            return self.scene.state.step(key, TICK.as_secs_f64());
        }
        let position = entity.position();
        match self.run_tick(key, id, now) {
            Err(failure) => self.fail(key, id, failure, now),
            // An entity that its hook has teleported does not also step.
            Ok(()) if self.is_in_the_world(key) && self.scene.state[key].position() == position => {
                self.scene.state.step(key, TICK.as_secs_f64())
            }
            Ok(()) => {}
        }
    }

    /// Whether an entity is still in this region, and is not an offline character.
    #[inline]
    pub(super) fn is_in_the_world(&self, key: EntityKey) -> bool {
        self.scene.state.get(key).is_some_and(|entity| !entity.is_offline())
    }
}
