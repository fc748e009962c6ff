//! The hook that an actor is in, where the watchdog can see it and where it outlasts a panic.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use marchland_shared::model::EntityId;
use parking_lot::Mutex;

use super::{Act, Culprit};

#[derive(Default)]
pub struct Spotlight {
    /// The id of the entity that ticks, or 0. There are too many ticks to take a lock for each.
    ticking: [AtomicU64; 2],
    other: Mutex<Option<Act>>,
}

impl Spotlight {
    #[inline]
    pub fn show_tick(&self, entity: Option<EntityId>) {
        let id = entity.map_or(0, |id| u128::from_le_bytes(*id.as_bytes()));
        self.ticking[0].store(id as u64, Relaxed);
        self.ticking[1].store((id >> 64) as u64, Relaxed);
    }

    pub fn show(&self, act: Option<Act>) {
        *self.other.lock() = act;
    }

    /// While the actor runs, a tick's id may be torn. It is believed only once it has stood still.
    pub fn shown(&self) -> Option<Act> {
        let id = u128::from(self.ticking[0].load(Relaxed)) | u128::from(self.ticking[1].load(Relaxed)) << 64;
        let ticking = (id != 0).then(|| EntityId::from_bytes(id.to_le_bytes()));
        let tick =
            |id| Act { culprit: Culprit::Entity(id), hook: "tick", whom: id.into(), kind: String::new() };
        ticking.map(tick).or_else(|| self.other.lock().clone())
    }
}
