//! One tick.

use std::time::Duration;

use super::{Actor, Now, State, TICK};
use crate::{
    game::{Error, Fate},
    land::Key,
};

/// An error in game logic tends to repeat 20 times a second.
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);

impl Actor {
    /// Call when it is [due](Self::due). Without `leased`, time passes and the world stands still.
    pub fn tick(&mut self, now: Now, leased: bool) {
        // Missed ticks are skipped.
        let missed = now.instant.saturating_duration_since(self.due).as_nanos() / TICK.as_nanos();
        self.due += TICK * (u32::try_from(missed).unwrap_or(u32::MAX - 1) + 1);
        if self.state != State::Ready || !leased || self.is_too_far_ahead(now.instant) {
            return;
        }
        self.state = State::Ticking;
        self.scene.tick += 1;
        self.scene.land.advance_clocks();
        let rules = self.scene.rules.clone();
        for key in self.scene.land.keys() {
            if !self.scene.land.is_live(key) || self.scene.land[key].is_pinned() {
                continue;
            }
            let (result, fate) = rules.tick(&mut self.scene, key);
            if let Err(error) = result {
                self.complain(key, &error, now);
            }
            match fate {
                Fate::Stay => self.scene.land.step(key, TICK.as_secs_f64()),
                Fate::Teleport(to) => self.teleport(key, to, now),
                Fate::Despawn => self.scene.land.remove(key),
            }
        }
        self.state = State::Ready;
    }

    fn complain(&mut self, key: Key, error: &Error, now: Now) {
        if self.last_complaint.is_none_or(|last| now.instant - last >= COMPLAIN_EVERY) {
            self.last_complaint = Some(now.instant);
            let (entity, error) = (&self.scene.land[key], error.to_string());
            tracing::warn!(entity = %entity.id, class = entity.class.declared.name, error, "an entity's tick failed");
        }
    }
}
