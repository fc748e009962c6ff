//! The global region's values. That region changes them, and every other reads them once they are committed.

use marchland_shared::{
    model::{ClusterVersion, Globals, Section},
    wire::Shared,
};

use super::{Actor, Now, VersionRules};
use crate::{
    game::{Hook, Subject},
    poison::Culprit,
    state::{Note, NoteKey},
};

/// The time is committed and published this often.
const PUBLISH_TICKS: u64 = 20;
/// For how many ticks `start` or `global_tick` is left out after it has panicked, and after it has restarted its region.
const REST_AFTER_PANIC: u32 = 20;
const REST_AFTER_RESTART: u32 = 1200;

impl Actor {
    /// Call before each turn, with the latest that the directory has.
    pub fn observe(&mut self, globals: Shared<Globals>, versions: VersionRules) {
        self.triage.set_versions(versions);
        self.scene.is_finalized = self.triage.allows(ClusterVersion::SECOND);
        if !self.scene.state.is_global() {
            self.scene.state.follow_globals(globals, self.declared_world);
        }
    }

    pub(super) fn load_globals(&mut self, now: Now) {
        let state = &mut self.scene.state;
        if !state.is_global() {
            return;
        }
        if let Some(Note::Globals(stored)) = state.note(Section::GLOBAL.pos, &NoteKey::Globals).cloned() {
            state.edit_globals(|globals| *globals = stored);
        }
        if self.triage.blamed_for(Culprit::GlobalTick).is_some() {
            self.triage.rest_global_tick(REST_AFTER_RESTART);
        }
        // This also publishes them, in case the last actor ended before it could.
        if !self.scene.state.edit_globals(|globals| globals.started) && !self.triage.skips_global_tick() {
            self.start(now);
        }
    }

    /// A `start` that panics is undone, and runs again in place of a later `global_tick`.
    fn start(&mut self, now: Now) {
        match self.driver(now).run_and_log(Subject::Global, None, Hook::Start) {
            Some(_) => self.triage.rest_global_tick(REST_AFTER_PANIC),
            None => {
                self.scene.state.edit_globals(|globals| globals.started = true);
                self.retry_deferred = true;
            }
        }
    }

    pub(super) fn tick_globals(&mut self, now: Now) {
        let time = self.scene.state.clock(Section::GLOBAL.pos);
        if time.0.is_multiple_of(PUBLISH_TICKS) {
            self.scene.state.edit_globals(|globals| globals.time = time);
        }
        if self.triage.skips_global_tick() {
            return;
        }
        if !self.scene.state.globals().started {
            self.start(now);
        } else if self.driver(now).run_and_log(Subject::Global, None, Hook::GlobalTick).is_some() {
            self.triage.rest_global_tick(REST_AFTER_PANIC);
        }
    }

    /// Puts the globals in the next commit if they have changed. Its receipt publishes them.
    pub(super) fn save_globals(&mut self) {
        if let Some(globals) = self.scene.state.save_globals() {
            self.commits.publish_once_committed(globals);
        }
    }
}
