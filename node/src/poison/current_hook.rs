//! The hook that an actor is in, where the watchdog can see it and where it outlasts a panic.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use marchland_shared::model::EntityId;
use parking_lot::Mutex;

use super::{Culprit, HookRun};

#[derive(Default)]
pub struct CurrentHook {
    /// The id of the entity that ticks. There are too many ticks to take a lock for each.
    ticking: [AtomicU64; 2],
    is_ticking: AtomicBool,
    other: Mutex<Option<HookRun>>,
    steps: AtomicU64,
}

impl CurrentHook {
    #[inline]
    pub fn set_ticking(&self, entity: Option<EntityId>) {
        if let Some(id) = entity.map(|id| u128::from_le_bytes(*id.as_bytes())) {
            self.step();
            self.ticking[0].store(id as u64, Relaxed);
            self.ticking[1].store((id >> 64) as u64, Relaxed);
        }
        self.is_ticking.store(entity.is_some(), Relaxed);
    }

    pub fn set(&self, run: Option<HookRun>) {
        self.step();
        *self.other.lock() = run;
    }

    /// Only the actor's own thread writes the count, so this needs no atomic addition.
    #[inline]
    fn step(&self) {
        self.steps.store(self.steps() + 1, Relaxed);
    }

    /// A count that grows whenever a hook begins.
    #[inline]
    pub fn steps(&self) -> u64 {
        self.steps.load(Relaxed)
    }

    /// While the actor runs, a tick's id may be torn. It is believed only once it has stood still.
    pub fn get(&self) -> Option<HookRun> {
        let id = u128::from(self.ticking[0].load(Relaxed)) | u128::from(self.ticking[1].load(Relaxed)) << 64;
        let ticking = self.is_ticking.load(Relaxed).then(|| EntityId::from_bytes(id.to_le_bytes()));
        let tick =
            |id| HookRun { culprit: Culprit::Entity(id), hook: "tick", whom: id.into(), kind: String::new() };
        ticking.map(tick).or_else(|| self.other.lock().clone())
    }
}
