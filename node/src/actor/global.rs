//! The global region's values: changed in that region, and read in every other once committed.

use marchland_shared::{
    model::{Globals, Section},
    wire::Shared,
};

use super::{Actor, Now};
use crate::{
    game::{Hook, Subject},
    land::{Name, Note},
};

const HOME: Section = Section::GLOBAL;
/// The time is committed and published this often.
const PUBLISH_TICKS: u64 = 20;

impl Actor {
    fn is_global(&self) -> bool {
        self.scene.land.world.name == HOME.world
    }

    /// Call before each turn, with the latest that has been published.
    pub fn observe(&mut self, globals: Shared<Globals>) {
        if !self.is_global() {
            self.scene.land.world = globals.narrow(self.declared);
            self.scene.globals = globals;
        }
    }

    pub(super) fn load_globals(&mut self, now: Now) {
        if !self.is_global() {
            return;
        }
        if let Some(Note::Globals(stored)) = self.scene.land.note(HOME.pos, &Name::Globals) {
            self.scene.globals = Shared::new(stored.clone());
        }
        self.scene.globals_changed = true;
        if !std::mem::replace(&mut self.scene.globals.make_mut().started, true) {
            self.run_unheard(Subject::Global, None, Hook::Start, now);
        }
    }

    pub(super) fn tick_globals(&mut self, now: Now) {
        self.scene.globals_changed |= self.scene.land.clock(HOME.pos).0.is_multiple_of(PUBLISH_TICKS);
        self.run_unheard(Subject::Global, None, Hook::Tick, now);
    }

    /// Puts them in the next commit, whose receipt publishes them.
    pub(super) fn save_globals(&mut self) {
        if std::mem::take(&mut self.scene.globals_changed) {
            self.scene.globals.make_mut().time = self.scene.land.clock(HOME.pos);
            self.scene.land.put_note(
                HOME.pos,
                Name::Globals,
                Some(Note::Globals(Globals::clone(&self.scene.globals))),
            );
            (self.next.globals, self.next.urgent) = (Some(self.scene.globals.clone()), true);
        }
    }
}
