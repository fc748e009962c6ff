//! What a hook runs on, and what it leaves for its actor to do.

use std::{cell::Cell, sync::Arc};

use marchland_shared::model::{
    Channel, Content, EntityId, EntityRecord, Letter, Location, Mailbox, Payload, Publication, Reason,
    Recipient, Refusal, RequestId, Section, SectionPos, StoreIndex, Visibility, ordered_uuid, random_uuid,
};
use rand::Rng;
use rand_pcg::Pcg64;

use super::{declared::Declared, spawn::Spawn};
use crate::state::{EntityKey, RegionState};

pub(crate) type Random = Pcg64;

/// Everything that a region's hooks can reach.
pub(crate) struct Scene {
    pub state: RegionState,
    pub declared: Arc<Declared>,
    pub tick: u64,
    /// Milliseconds since 1970.
    pub wall_clock: u64,
    /// Whether the cluster's version can store events, and who sees an entity.
    pub is_finalized: bool,
    pub(super) random: Random,
    /// The entity that a search last found. A hook is likely to ask about it next, and this saves a look-up by id.
    pub(super) last_found: Cell<Option<EntityKey>>,
}

fn seeded(seed: u128) -> Random {
    Pcg64::new(seed, seed >> 64)
}

impl Scene {
    pub fn new(state: RegionState, declared: Arc<Declared>, seed: u128, tick: u64) -> Self {
        Self {
            state,
            declared,
            tick,
            wall_clock: 0,
            is_finalized: false,
            random: seeded(seed),
            last_found: None.into(),
        }
    }

    /// A scene for a fork of this one's state.
    pub fn fork(&mut self, state: RegionState) -> Self {
        let (declared, random) = (self.declared.clone(), self.fork_random());
        Self { state, declared, random, last_found: None.into(), ..*self }
    }

    /// A generator whose seed is drawn from the scene's. A seed made of the tick and the place would repeat ids
    /// after a rewind.
    pub fn fork_random(&mut self) -> Random {
        seeded(self.random.random())
    }

    #[inline]
    pub fn copy_random(&self) -> Random {
        self.random.clone()
    }

    pub fn replace_random(&mut self, random: Random) -> Random {
        std::mem::replace(&mut self.random, random)
    }

    /// Sends a letter of the runtime's own.
    pub fn send(&mut self, to: Recipient, from: Recipient, content: Content) {
        let id = RequestId::from_bytes(self.uuid());
        self.state.send(Letter { id, to, from, content });
    }

    /// Has players' gateways told something, once the next commit has applied.
    pub fn publish(&mut self, subject: Subject, channel: Channel, payload: Payload) -> Result<(), Refusal> {
        self.check_finalized("players can be told from afar")?;
        let from = Mailbox::of(self.recipient(subject), self.state.size());
        let publication = Publication { channel, from, payload, index: StoreIndex(0) };
        let too_much = || Reason::OverLimit.because("this region has sent 64 MiB in one tick");
        self.state.publish_within_limit(self.home(subject), publication).then_some(()).ok_or_else(too_much)
    }

    /// Whether the subject is a player who must be sent its notices before a hook may give it more.
    pub fn has_too_much_unsent(&self, subject: Subject) -> bool {
        matches!(subject, Subject::Entity(key) if self.state[key].stay().is_some_and(|stay| stay.has_too_much_unsent()))
    }

    pub fn uuid(&mut self) -> [u8; 16] {
        random_uuid(self.random.random())
    }

    /// The record of a new entity, if the game and the cluster allow it.
    pub fn create(&mut self, spawn: Spawn) -> Result<EntityRecord, Refusal> {
        self.check_visibility(&spawn.visibility)?;
        // With random ids, each new entity of a large world would cost the store a page of its own.
        let id = EntityId::from_bytes(ordered_uuid(self.wall_clock, self.random.random()));
        self.declared.create(id, spawn)
    }

    /// Refuses what only a cluster of version 2 can do.
    pub(super) fn check_finalized(&self, what: &str) -> Result<(), Refusal> {
        let why =
            || Reason::UpgradeIncomplete.because(format!("{what} only after `marchland upgrade finalize`"));
        self.is_finalized.then_some(()).ok_or_else(why)
    }

    pub(super) fn check_visibility(&self, visibility: &Visibility) -> Result<(), Refusal> {
        if *visibility != Visibility::default() {
            self.check_finalized("an audience can be set")?;
        }
        visibility.check()
    }

    pub fn recipient(&self, subject: Subject) -> Recipient {
        match subject {
            Subject::Entity(key) => {
                self.state[key].thing().map_or(self.state[key].id.into(), |it| (*it).into())
            }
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
