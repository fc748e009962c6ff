//! Timing hooks for a profile: by hook and class, and by where they run.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use marchland_shared::{env::Env, model::ChunkPos, protocol::profile::Tally};

use crate::{
    game::{Scene, Subject},
    state::{Corner, Entity, TurnFor},
};

/// What has kept some of a tick on one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum Serial {
    #[display("a job waited for its turn to read a local")]
    Local,
    #[display("a job waited for its turn to ask `owns` about a far entity")]
    FarEntity,
    #[display("a job waited for its turn to `propagate` into a chunk that did not tick")]
    Ticket,
    #[display("a job waited for its turn to use more than its share of a limit")]
    Limit,
    #[display("a far teleport ended after the pass")]
    FarTeleport,
    #[display("a step of over two reaches was taken after the pass")]
    LongStep,
    #[display("an entity that a task or a vehicle had moved ticked after the pass")]
    Moved,
    #[display("a hook that chained mounts or moves was undone, and ran after the pass")]
    ChainOfMounts,
}

/// The name of a class. It is empty for the hooks of a location or of the global region.
type Class = Arc<str>;

pub struct HookTimer {
    clock: Env,
    /// The class of the last hook, which is mostly that of the next.
    class: Class,
    pub by_hook: BTreeMap<(&'static str, Class), Tally>,
    pub by_core: BTreeMap<Corner, Tally>,
    /// With how long jobs have waited.
    pub serial: BTreeMap<(Serial, Class), Tally>,
    elapsed: Duration,
}

pub struct Began(Instant, Option<Corner>);

impl HookTimer {
    pub fn new(clock: Env) -> Self {
        let (class, by_hook, by_core, serial, elapsed) = Default::default();
        Self { clock, class, by_hook, by_core, serial, elapsed }
    }

    pub(super) fn fork(&self) -> Self {
        Self::new(self.clock.clone())
    }

    pub(super) fn join(&mut self, fork: Self) {
        fork.by_hook.into_iter().for_each(|(key, tally)| *self.by_hook.entry(key).or_default() += tally);
        fork.by_core.into_iter().for_each(|(key, tally)| *self.by_core.entry(key).or_default() += tally);
        fork.serial.into_iter().for_each(|(key, tally)| *self.serial.entry(key).or_default() += tally);
    }

    /// The time in hooks on this thread, with their waits, since this was last called.
    pub fn take_elapsed(&mut self) -> Duration {
        std::mem::take(&mut self.elapsed)
    }

    #[cold]
    pub(super) fn begin(&mut self, scene: &Scene, subject: Subject) -> Began {
        let (class, chunk) = match subject {
            Subject::Entity(key) => (&*scene.state[key].class.declared.name, Some(scene.state[key].chunk())),
            Subject::Place(at) => ("", Some(ChunkPos::of(at.position()))),
            Subject::Global => ("", None),
        };
        if *self.class != *class {
            self.class = class.into();
        }
        Began(self.clock.now(), chunk.map(|chunk| scene.state.entities().tiling().corner(chunk)))
    }

    #[cold]
    pub(super) fn end(&mut self, hook: &'static str, Began(began, corner): Began, scene: &Scene) {
        let mut took = self.clock.now() - began;
        self.elapsed += took;
        if let Some((cause, waited)) = scene.state.take_wait() {
            let cause = match cause {
                TurnFor::Local => Serial::Local,
                TurnFor::FarEntity => Serial::FarEntity,
                TurnFor::Ticket => Serial::Ticket,
                TurnFor::Limit => Serial::Limit,
            };
            *self.serial.entry((cause, self.class.clone())).or_default() += Tally::once(waited);
            took = took.saturating_sub(waited);
        }
        *self.by_hook.entry((hook, self.class.clone())).or_default() += Tally::once(took);
        corner.into_iter().for_each(|corner| *self.by_core.entry(corner).or_default() += Tally::once(took));
    }

    pub fn count_serial(&mut self, cause: Serial, entity: &Entity) {
        let class = entity.class.declared.name.as_str().into();
        *self.serial.entry((cause, class)).or_default() += Tally::once(Duration::ZERO);
    }
}
