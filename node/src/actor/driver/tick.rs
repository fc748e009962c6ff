//! One entity's tick.

use marchland_shared::model::{ClusterVersion, EntityId, StoreIndex};

use super::{Driver, Errand};
use crate::{
    actor::parts::TICK,
    game::{Random, Subject},
    state::EntityKey,
};

/// How often a suspended entity is listed again as held back.
const LIST_EVERY_TICKS: u64 = 20;
/// A gateway that crashes tells of no disconnection, so one is assumed after this long. A failover takes less.
const DISCONNECTED_TICKS: u32 = 100;
/// How long a character stays in the world with no gateway, for its client to resume.
const UNATTENDED_TICKS: u32 = 300;

impl Driver<'_> {
    #[inline]
    pub fn tick_entity(&mut self, key: EntityKey) {
        let entity = &self.scene.state[key];
        if !entity.is_pinned() && !entity.is_offline() && (entity.stay().is_none() || self.tick_stay(key)) {
            self.run_tasks_and_tick(key);
        }
    }

    /// Goes on with a tick that a job could not finish.
    pub(super) fn resume_tick(&mut self, id: EntityId) {
        if let Some(key) = self.scene.state.key(id).filter(|key| self.is_in_the_world(*key)) {
            self.run_tasks_and_tick(key);
        }
    }

    /// Call each tick for a character that is online. Returns false if it has had no gateway for too long.
    fn tick_stay(&mut self, key: EntityKey) -> bool {
        let unattended = self.scene.state.with_stay(key, |stay, view| {
            stay.sight.tick(view);
            stay.unattended += 1;
            stay.unattended
        });
        if unattended > Some(UNATTENDED_TICKS) {
            self.log_out(key, None);
        } else if unattended == Some(DISCONNECTED_TICKS) && self.triage.allows(ClusterVersion::SECOND) {
            self.run_errand(Errand::Disconnect(self.scene.state[key].id));
        }
        self.is_in_the_world(key)
    }

    fn run_tasks_and_tick(&mut self, key: EntityKey) {
        let entity = &self.scene.state[key];
        let (id, is_uncommitted, has_extras) =
            (entity.id, entity.since == StoreIndex(0), entity.extras.is_some());
        let ticking = self.scene.state.is_ticking(key);
        let awaits_terrain = !ticking && self.scene.state.is_live(key);
        // After a restart, hooks would spawn such an entity again under a new id, so it could not be blamed.
        if awaits_terrain || (is_uncommitted && self.triage.is_wary()) || (has_extras && !self.run_tasks(key))
        {
            return;
        }
        if !ticking || self.scene.state.skips_tick(key) || !self.knows(Subject::Entity(key)) {
            let entity = &self.scene.state[key];
            if self.scene.tick.is_multiple_of(LIST_EVERY_TICKS) && entity.is_suspended() {
                self.triage.list_suspended(id, entity.failure().unwrap_or_default(), self.now.instant);
            }
            return;
        }
        let entity = &self.scene.state[key];
        if !entity.class.ticks {
            return self.step(key);
        }
        let (position, random) = (entity.position(), self.scene.copy_random());
        let (result, entities) = (self.run_tick(key, id), self.scene.state.entities());
        // An entity that its hook has moved does not also step.
        let has_stayed = entities.is_listed(key) && entities[key].position() == position;
        match result {
            _ if self.scene.state.take_strayed() => self.repeat_after_the_pass(id, random),
            Err(failure) => self.fail(key, id, failure),
            Ok(()) if has_stayed => self.step(key),
            Ok(()) => {}
        }
    }

    #[inline]
    pub(super) fn step(&mut self, key: EntityKey) {
        if !self.scene.state.step(key, TICK.as_secs_f64(), self.scene.declared.walls.as_ref()) {
            self.run_errand(Errand::Step(self.scene.state[key].id));
        }
    }

    /// `random` is as it was before the hook. With other numbers, what a hook does by chance would be done less often.
    #[cold]
    pub(super) fn repeat_after_the_pass(&mut self, id: EntityId, random: Random) {
        self.renew_random();
        self.run_errand(Errand::RepeatHook(id, random));
    }

    /// Call when a hook has been undone. It may draw more the second time, and must not get the ids that this job goes on to make.
    pub(super) fn renew_random(&mut self) {
        let fresh = self.scene.fork_random();
        self.scene.replace_random(fresh);
    }

    /// Whether an entity is still in this region, and is not an offline character.
    pub(super) fn is_in_the_world(&self, key: EntityKey) -> bool {
        self.scene.state.get(key).is_some_and(|entity| !entity.is_offline())
    }
}
