//! What a hook runs on, and what it leaves for its actor to do.

use std::{cell::Cell, sync::Arc};

use marchland_shared::model::{
    EntityId, EntityRecord, Location, Reason, Recipient, Refusal, Section, SectionPos, Visibility,
    random_uuid,
};
use rand::Rng;
use rand_pcg::Pcg64;

use super::{declared::Declared, spawn::Spawn};
use crate::state::{EntityKey, RegionState};

/// Everything that a region's hooks can reach.
pub(crate) struct Scene {
    pub state: RegionState,
    pub declared: Arc<Declared>,
    pub tick: u64,
    /// Milliseconds since 1970.
    pub wall_clock: u64,
    /// Whether the cluster's version can store who sees an entity.
    pub stores_visibility: bool,
    pub(super) random: Pcg64,
    /// The entity that a search last found. A hook is likely to ask about it next, and this saves a look-up by id.
    pub(super) last_found: Cell<Option<EntityKey>>,
}

impl Scene {
    pub fn new(state: RegionState, declared: Arc<Declared>, seed: u128, tick: u64) -> Self {
        Self {
            state,
            declared,
            tick,
            wall_clock: 0,
            stores_visibility: false,
            random: Pcg64::new(seed, seed >> 64),
            last_found: None.into(),
        }
    }

    pub fn uuid(&mut self) -> [u8; 16] {
        random_uuid(self.random.random())
    }

    /// The record of a new entity, if the game and the cluster allow it.
    pub fn create(&mut self, spawn: Spawn) -> Result<EntityRecord, Refusal> {
        self.check_visibility(&spawn.visibility)?;
        let id = EntityId::from_bytes(self.uuid());
        self.declared.create(id, spawn)
    }

    pub(super) fn check_visibility(&self, visibility: &Visibility) -> Result<(), Refusal> {
        if !self.stores_visibility && *visibility != Visibility::default() {
            return Err(Reason::UpgradeIncomplete
                .because("an audience can be set only after `marchland upgrade finalize`"));
        }
        visibility.check()
    }

    pub fn recipient(&self, subject: Subject) -> Recipient {
        match subject {
            Subject::Entity(key) => self.state[key].id.into(),
            Subject::Place(at) => at.into(),
            Subject::Global => Recipient::Global,
        }
    }

    /// The section that a subject is in.
    pub fn home(&self, subject: Subject) -> SectionPos {
        match subject {
            Subject::Entity(key) => self.state.home(key),
            Subject::Place(at) => self.state.size().of_location(&at).pos,
            Subject::Global => Section::GLOBAL.pos,
        }
    }
}

/// What a hook runs for. It is always in the hook's own region.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Subject {
    Entity(EntityKey),
    Place(Location),
    Global,
}

/// One run of a hook.
pub(crate) struct Invocation {
    pub subject: Subject,
    pub sender: Option<Recipient>,
    /// The entity is in the middle of a teleport or a logout, so the hook cannot move, mount, kick or delete it.
    pub mid_transition: bool,
    pub after: AfterHook,
    pub reply: Option<String>,
}

impl Invocation {
    #[inline]
    pub fn new(subject: Subject, sender: Option<Recipient>, mid_transition: bool) -> Self {
        Self { subject, sender, mid_transition, after: AfterHook::Nothing, reply: None }
    }
}

/// What the actor does with a hook's entity once the hook has returned.
#[derive(Clone, Debug)]
pub(crate) enum AfterHook {
    Nothing,
    /// Commit it, so that the game is not told of the same arrival again after a crash.
    Save,
    Teleport(Location),
    Portal(Location),
    Despawn,
    /// With the reason.
    Kick(String),
}
