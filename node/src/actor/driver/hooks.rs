//! Running a hook, and then doing what it has asked for: a teleport, a despawn or a kick.

use marchland_shared::model::{Content, Disconnection, EntityId, Location, Recipient};

use super::{Driver, Errand};
use crate::{
    actor::parts::{Failure, brief},
    game::{AfterHook, Hook, Invocation, Result, Subject},
    poison::Culprit,
    state::{Attrs, ClassLayout, EntityKey, Save},
};

impl Driver<'_> {
    /// Whether this node's version of the game has the subject's class and world.
    #[inline]
    pub(super) fn knows(&self, subject: Subject) -> bool {
        self.hooks.knows(&self.scene.state, subject)
    }

    /// Returns the hook's reply. Afterwards the hook's entity may be gone.
    pub fn run(
        &mut self,
        subject: Subject,
        sender: Option<Recipient>,
        hook: Hook,
    ) -> Result<Option<String>, Failure> {
        let mut invocation = Invocation::new(subject, sender, hook.is_mid_transition());
        let result = self.hooks.run(self.scene, &mut invocation, hook);
        if let Subject::Entity(key) = subject {
            self.finish_hook(key, invocation.after);
        }
        result.map(|()| invocation.reply)
    }

    /// [`Self::run`] for an entity's tick.
    #[inline]
    pub(super) fn run_tick(&mut self, key: EntityKey, id: EntityId) -> Result<(), Failure> {
        let mut invocation = Invocation::new(Subject::Entity(key), None, false);
        let result = self.hooks.tick(self.scene, &mut invocation, id);
        if !matches!(invocation.after, AfterHook::Nothing) {
            self.finish_hook(key, invocation.after);
        }
        result
    }

    fn finish_hook(&mut self, key: EntityKey, after: AfterHook) {
        match after {
            AfterHook::Nothing => {}
            AfterHook::Save => self.scene.state.save(key, Save::Durably),
            AfterHook::Teleport(to) => self.teleport(key, to, false),
            AfterHook::Portal(to) => self.teleport(key, to, true),
            AfterHook::Despawn => self.despawn(key),
            AfterHook::Kick(why) => self.log_out(key, Some(why)),
        }
    }

    /// Runs a hook whose error no caller waits for. If the hook panics, this returns the reason to set aside for.
    pub fn run_and_log(&mut self, subject: Subject, sender: Option<Recipient>, hook: Hook) -> Option<String> {
        let whom = self.scene.recipient(subject);
        match self.run(subject, sender, hook).err()? {
            Failure::Returned(error) => self.run_errand(Errand::LogError(whom, error)),
            Failure::Panicked(reason) => return Some(reason),
        }
        None
    }

    /// Sets aside an entity whose own hook has failed. A player could do nothing then, and so is kicked.
    pub fn fail(&mut self, key: EntityKey, id: EntityId, failure: Failure) {
        if self.is_in_a_job() && self.is_in_the_world(key) && !self.scene.state.entities().is_listed(key) {
            return self.run_errand(Errand::Fail(id, failure));
        }
        let is_player = self.scene.state.get(key).map(|entity| entity.avatar().is_some());
        match (&failure, is_player) {
            (_, None) => {}
            // A panic's text is not for players to read.
            (Failure::Panicked(_), Some(true)) => self.log_out(key, Some("the game's logic panicked".into())),
            (Failure::Panicked(reason), Some(false)) => self.scene.state.suspend(key, reason.clone()),
            (Failure::Returned(error), Some(true)) => {
                self.log_out(key, Some(format!("the game's logic failed: {error}")))
            }
            (Failure::Returned(error), Some(false)) => {
                self.scene.state.set_aside(key, brief(error.to_string()))
            }
        }
        if let Failure::Returned(error) = failure {
            self.run_errand(Errand::LogError(id.into(), error));
        }
    }

    pub fn despawn(&mut self, key: EntityKey) {
        let (id, at) = (self.scene.state[key].id, self.scene.state.location(key));
        self.run_errand(Errand::Dismiss(id));
        for task in self.scene.state.remove(key) {
            self.scene.send(at.into(), task.from, Content::Retired(id, task.message));
        }
    }

    pub fn log_out(&mut self, key: EntityKey, kicked: Option<String>) {
        if self.scene.state[key].stay().is_some() {
            self.scene.state.take_offline(key, kicked.map(brief));
            self.run_errand(Errand::Dismiss(self.scene.state[key].id));
            self.run_errand(Errand::HurryCommit);
            self.run_and_log(Subject::Entity(key), None, Hook::Left);
        }
    }

    /// Tells the game that a character's client is gone, unless it has been told.
    pub fn disconnect(&mut self, key: EntityKey, how: Disconnection) {
        let id = self.scene.state[key].id;
        if self.scene.state.with_stay(key, |stay, _| {
            let before = stay.disconnected;
            stay.disconnected = before.max(Some(how));
            before.is_none()
        }) == Some(true)
            && let Some(reason) = self.run_and_log(Subject::Entity(key), None, Hook::Disconnected)
        {
            self.fail(key, id, Failure::Panicked(reason));
        }
    }

    /// Runs `migrate` and `arrived`, as needed, for entities that have just come into the region.
    pub fn run_arrival_hooks(&mut self, ids: &[EntityId]) {
        let keys = ids.iter().filter_map(|id| self.scene.state.key(*id));
        let keys: Vec<_> = keys.filter(|key| self.knows(Subject::Entity(*key))).collect();
        keys.iter().for_each(|key| self.migrate(*key));
        for key in keys {
            self.suspend_if_suspected(key);
            if self.knows(Subject::Entity(key))
                && !self.scene.state[key].is_suspended()
                && let Some(from) = self.scene.state.take_arrival(key)
            {
                self.soften_arrival(key, from);
                if let Some(reason) = self.run_and_log(Subject::Entity(key), None, Hook::Arrived(from)) {
                    if self.scene.state[key].avatar().is_none() {
                        // The hook runs again when an operator retries the entity.
                        self.scene.state.put_back_arrival(key, from);
                    }
                    self.fail(key, self.scene.state[key].id, Failure::Panicked(reason));
                }
            }
        }
    }

    /// An entity whose migration fails loses its class, so that no hook takes its old attributes for new ones.
    fn migrate(&mut self, key: EntityKey) {
        let (state, version) = (&mut self.scene.state, self.scene.declared.manifest.version);
        if state[key].game_version >= version {
            return;
        }
        let blamed = self.triage.blamed_for(Culprit::Entity(state[key].id));
        match blamed.map_or_else(|| self.hooks.migrate(&state[key]), Err) {
            Ok(migrated) => {
                let attrs = Attrs::new(&state[key].class, migrated);
                state.replace_attributes(key, attrs, version, Save::Durably);
            }
            Err(reason) => {
                state.set_class(key, ClassLayout::unknown(&state[key].class.declared.name).into());
                if state[key].stay().is_some() {
                    state.take_offline(key, Some("the game could not upgrade this character".into()));
                }
                state.suspend(key, reason);
            }
        }
    }

    /// Stops an entity that has been blamed for a restart of its region. A player is kicked instead.
    fn suspend_if_suspected(&mut self, key: EntityKey) {
        let culprit = Culprit::Entity(self.scene.state[key].id);
        let Some(reason) = self.triage.blamed_for(culprit) else { return };
        if self.scene.state[key].avatar().is_some() {
            self.scene.state.take_offline(key, Some(reason));
            self.run_errand(Errand::AcquitOnceCommitted(culprit));
        } else {
            self.scene.state.suspend(key, reason);
        }
    }

    /// Starts a player's view small after a teleport. A player who is back at the start was turned away, and
    /// keeps the whole view.
    fn soften_arrival(&mut self, key: EntityKey, from: Location) {
        let (arrival, failed) = (self.arrival, self.scene.state.location(key) == from);
        self.scene.state.with_stay(key, |stay, view| {
            if failed {
                stay.sight.raise(view, view);
            } else {
                stay.sight.arrive(view, arrival);
                stay.arrivals = stay.arrivals.wrapping_add(1);
            }
        });
    }
}
