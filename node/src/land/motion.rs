//! Entities moving within a region's land.

use glam::DVec3;
use marchland_shared::model::{ChunkPos, Extras, Location};

use super::{Key, Land};

impl Land {
    #[inline]
    pub fn set_velocity(&mut self, key: Key, velocity: DVec3) {
        let entity = &mut self.entities[key.at()];
        if std::mem::replace(&mut entity.velocity, velocity) != velocity {
            entity.moved();
        }
    }

    /// Moves a tree by its root's velocity. It stops at the border, and at the edge of what is
    /// held: a region never grows in mid-tick.
    pub fn step(&mut self, key: Key, seconds: f64) {
        let entity = &self[key];
        if entity.velocity == DVec3::ZERO || entity.vehicle.is_some() {
            return;
        }
        // One that a border has passed over stays where it is, and may come back in.
        let border = entity.position.abs().max(DVec3::splat(self.world.border));
        let to = (entity.position + entity.velocity * seconds).clamp(-border, border);
        let chunk = ChunkPos::of(to);
        if chunk != entity.chunk && !self.holds(self.size.of_chunk(chunk)) {
            return;
        }
        if entity.riders.is_empty() {
            self.shift(key, to);
        } else {
            self.tree(key).into_iter().for_each(|member| self.shift(member, to));
        }
    }

    /// Teleports a tree within the region. However short the way, this is durable.
    pub fn jump(&mut self, root: Key, to: DVec3) {
        self.dismount(root);
        let from = self.location(root);
        for key in self.tree(root) {
            self.shift(key, to);
            self.change(key);
            self.extras(key).arrived_from = Some(from);
        }
    }

    /// Where it has been teleported from, if the game has yet to be told. Forgetting that is a soft change.
    pub fn take_arrival(&mut self, key: Key) -> Option<Location> {
        let entity = &mut self.entities[key.at()];
        let from = entity.extras.as_mut()?.arrived_from.take()?;
        // A tick passes quickly over one that has none.
        entity.extras.take_if(|extras| **extras == Extras::default());
        entity.outdated();
        Some(from)
    }

    /// Plain motion is soft, but crossing a section's edge is durable: the two sections may part.
    pub(super) fn shift(&mut self, key: Key, to: DVec3) {
        let (entity, chunk) = (&mut self.entities[key.at()], ChunkPos::of(to));
        (entity.position, self.positions[key.at()]) = (to, to);
        entity.moved();
        if chunk == entity.chunk {
            return;
        }
        let from = self.home(key);
        self.leave_chunk(key);
        self.entities[key.at()].chunk = chunk;
        self.enter_chunk(key);
        if self.home(key) != from {
            self.leave_section(key, from);
            self.enter_section(key);
            let clocks = (self.clock(from), self.clock(self.home(key)));
            self.entities[key.at()].rebase(clocks.0, clocks.1);
            self.touch(from);
            self.rewrite(key);
        }
    }
}
