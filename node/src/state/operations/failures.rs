//! Entities that do not tick because a hook of theirs has failed. This is not stored.

use crate::state::{EntityKey, RegionState, entity::SetAside};

/// How long an entity stands still after its tick has returned an error.
const TICKS_AFTER_ERROR: u32 = 200;

impl RegionState {
    /// Stops an entity for 10 s, unless it is suspended already.
    pub fn set_aside(&mut self, key: EntityKey, reason: String) {
        if !self[key].is_suspended() {
            self.put_set_aside(key, Some(SetAside { reason, ticks_left: Some(TICKS_AFTER_ERROR) }.into()));
        }
    }

    /// Stops an entity until [`Self::reinstate`].
    pub fn suspend(&mut self, key: EntityKey, reason: String) {
        self.put_set_aside(key, Some(SetAside { reason, ticks_left: None }.into()));
    }

    /// Returns false if the entity was not suspended.
    pub fn reinstate(&mut self, key: EntityKey) -> bool {
        self[key].is_suspended().then(|| self.put_set_aside(key, None)).is_some()
    }

    /// Whether an entity must skip this tick. Call once a tick, since this counts its time down.
    #[inline]
    pub fn skips_tick(&mut self, key: EntityKey) -> bool {
        let Some(aside) = &self[key].set_aside else { return false };
        let Some(ticks) = aside.ticks_left else { return true };
        let shorter =
            ticks.checked_sub(1).map(|left| SetAside { ticks_left: Some(left), ..*aside.clone() }.into());
        self.put_set_aside(key, shorter);
        ticks > 0
    }
}
