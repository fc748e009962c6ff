//! What a hook runs on, and what it leaves for its actor to do.

use std::{collections::VecDeque, sync::Arc};

use marchland_shared::{
    model::{Globals, Letter, Location, Recipient, Section, SectionPos, random_uuid},
    wire::Shared,
};
use rand::Rng;
use rand_pcg::Pcg64;

use super::Rules;
use crate::land::{Key, Land};

/// All of a region that game logic works on.
pub(crate) struct Scene {
    pub land: Land,
    pub rules: Arc<Rules>,
    pub random: Pcg64,
    pub tick: u64,
    pub wall_clock: u64,
    /// The global region's own, and in any other the last that it published.
    pub globals: Shared<Globals>,
    pub globals_changed: bool,
    /// What hooks have sent. It waits for the end of the tick, so no hook runs inside another.
    pub outbox: VecDeque<Letter>,
    pub outbox_bytes: usize,
    /// The `arrived` hook that has just run was the default one.
    pub unheeded: bool,
    /// What a search last found, which is likely to be asked about next.
    pub found: std::cell::Cell<Option<Key>>,
}

impl Scene {
    pub fn new(land: Land, rules: Arc<Rules>, seed: u128, tick: u64) -> Self {
        let ((globals, outbox), random) = (Default::default(), Pcg64::new(seed, seed >> 64));
        Self {
            land,
            rules,
            random,
            tick,
            wall_clock: 0,
            globals,
            globals_changed: false,
            outbox,
            outbox_bytes: 0,
            unheeded: false,
            found: None.into(),
        }
    }

    pub fn uuid(&mut self) -> [u8; 16] {
        random_uuid(self.random.random())
    }

    pub fn recipient(&self, subject: Subject) -> Recipient {
        match subject {
            Subject::Entity(key) => self.land[key].id.into(),
            Subject::Place(at) => at.into(),
            Subject::Global => Recipient::Global,
        }
    }

    pub fn home(&self, subject: Subject) -> SectionPos {
        match subject {
            Subject::Entity(key) => self.land.home(key),
            Subject::Place(at) => self.land.size.of_location(&at).pos,
            Subject::Global => Section::GLOBAL.pos,
        }
    }
}

/// What a hook runs for. It is always on its region's land.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Subject {
    Entity(Key),
    Place(Location),
    Global,
}

/// One run of a hook.
pub(crate) struct Call {
    pub subject: Subject,
    pub sender: Option<Recipient>,
    pub fate: Fate,
    pub reply: Option<String>,
}

/// What becomes of an entity once its hook has returned.
#[derive(Debug)]
pub(crate) enum Fate {
    Stay,
    /// It is in the midst of a teleport already, and cannot be given another fate.
    Sealed,
    Teleport(Location),
    Portal(Location),
    Despawn,
    Kick(String),
}
