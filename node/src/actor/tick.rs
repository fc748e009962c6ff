//! One tick.

use std::collections::BTreeMap;

use marchland_shared::model::ClusterVersion;

use super::{Actor, Crew, Now, Phase, parts::Stage};

impl Actor {
    /// Call when the actor is [due](Self::due). Without `leased`, time passes and the world stands still.
    /// Returns whether it ticked.
    pub fn tick(&mut self, now: Now, leased: bool, crew: &dyn Crew) -> bool {
        self.wake(now.instant);
        // Seating a viewer changes its stay, which an actor that has stopped could not commit.
        let leased = leased && !matches!(self.phase, Phase::Stopped(_));
        let ticked = self.tick_if_able(now, leased, crew);
        if let Some(parts) = self.parks_after_tick.take() {
            self.begin_parking(parts, now);
        }
        ticked
    }

    fn tick_if_able(&mut self, now: Now, leased: bool, crew: &dyn Crew) -> bool {
        // A node without its lease goes silent, so that gateways look for their players' characters again.
        if leased {
            self.profiled(Stage::Inputs, |Self { scene, triage, commits, feeds, .. }| {
                let progress = triage.allows(ClusterVersion::SECOND).then(|| commits.saved_by(&scene.state));
                feeds.listen(&mut scene.state, progress, now.instant);
            });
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
        self.profiled(Stage::Letters, |this| this.empty_outbox(now));
        self.scene.tick += 1;
        self.triage.tick();
        self.profiled(Stage::Timers, |this| {
            this.scene.state.advance_clocks(1);
            this.driver(now).run_timers();
            if this.scene.state.is_global() {
                this.tick_globals(now);
            }
        });
        self.tiles.begin_tick(now.instant);
        let asking = self.profiled(Stage::Inputs, |this| this.feeds.asking());
        // No fork can write a row.
        let has_passes =
            self.tiles.are_used_for(self.scene.state.entities()) && !self.scene.state.has_things();
        let undone = if has_passes && self.tiles.are_used_for_inputs(asking.len()) {
            self.take_inputs_in_passes(&asking, now, crew)
        } else {
            BTreeMap::new()
        };
        self.profiled(Stage::Inputs, |this| this.take_inputs(&asking, undone, now));
        if has_passes {
            self.tick_in_passes(now, crew);
        } else {
            self.profiled(Stage::Entities, |this| this.tick_one_by_one(now));
        }
        self.profiled(Stage::Letters, |this| {
            this.start_jobs(now);
            this.empty_outbox(now);
            this.scene.state.keep_things_with_tasks_loaded();
        });
        let saved_by = self.commits.saved_by(&self.scene.state);
        if self.tiles.shares_feeds(self.scene.state.entities()) {
            self.find_changes_in_a_pass(saved_by.checkpoints, now, crew);
            self.encode_terrain_in_a_pass(now, crew);
        } else {
            self.profiled(Stage::Changes, |Self { scene, feeds, .. }| {
                feeds.find_changes(scene.state.entities(), saved_by.checkpoints)
            });
        }
        self.profiled(Stage::Feeds, |Self { scene, feeds, hooks, .. }| {
            feeds.send(&mut scene.state, hooks.rules(), scene.tick, saved_by, now.instant);
        });
        self.profiler.iter_mut().for_each(|profiler| profiler.count_tick());
        true
    }

    fn tick_one_by_one(&mut self, now: Now) {
        let mut order = std::mem::take(&mut self.tick_order);
        self.scene.state.update_tick_order(&mut order);
        let mut driver = self.driver(now);
        for (at, &slot) in order.iter().enumerate() {
            // Memory then fetches the next entity while this one ticks.
            order.get(at + 1).into_iter().for_each(|next| driver.scene.state.entities().warm_one(*next));
            if let Some(key) = driver.scene.state.entities().key_at(slot) {
                driver.tick_entity(key);
            }
        }
        self.tick_order = order;
    }
}
