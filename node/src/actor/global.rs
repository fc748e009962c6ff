//! The global region's values: changed in that region, and read in every other once committed.

use marchland_shared::{
    model::{Globals, Section},
    wire::Shared,
};

use super::{Actor, Now, Terms};
use crate::{
    game::{Hook, Subject},
    land::{Name, Note},
    poison::Culprit,
};

const HOME: Section = Section::GLOBAL;
/// The time is committed and published this often.
const PUBLISH_TICKS: u64 = 20;
/// How long `global_tick` is left out after it has panicked or hung.
const REST_TICKS: u32 = 1200;

impl Actor {
    pub(super) fn is_global(&self) -> bool {
        self.scene.land.world.name == HOME.world
    }

    /// Call before each turn, with the latest that has been published.
    pub fn observe(&mut self, globals: Shared<Globals>, terms: Terms) {
        self.terms = terms;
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
        if self.outside.suspects.charge(Culprit::GlobalTick).is_some() {
            self.global_rest = REST_TICKS;
        }
        if !std::mem::replace(&mut self.scene.globals.make_mut().started, true) {
            self.run_unheard(Subject::Global, None, Hook::Start, now);
        }
    }

    pub(super) fn tick_globals(&mut self, now: Now) {
        self.scene.globals_changed |= self.scene.land.clock(HOME.pos).0.is_multiple_of(PUBLISH_TICKS);
        match self.global_rest {
            0 => self.run_unheard(Subject::Global, None, Hook::Tick, now),
            1 => self.outside.suspects.acquit(Culprit::GlobalTick),
            _ => {}
        }
        self.global_rest = self.global_rest.saturating_sub(1);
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
