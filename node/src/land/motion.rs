//! Entities moving within a region's land.

use std::hint::select_unpredictable;

use glam::DVec3;
use marchland_shared::model::{ChunkPos, ChunkRect};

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

    /// Plain motion is soft, but crossing a section's edge is durable: the two sections may part.
    pub(super) fn shift(&mut self, key: Key, to: DVec3) {
        let (entity, chunk) = (&mut self.entities[key.at()], ChunkPos::of(to));
        (entity.position, self.positions[key.at()]) = (to, to);
        entity.moved();
        if chunk == entity.chunk {
            return;
        }
        let from = self.home(key);
        self.unindex(key);
        self.entities[key.at()].chunk = chunk;
        self.index(key);
        if self.home(key) != from {
            let clocks = (self.clock(from), self.clock(self.home(key)));
            self.entities[key.at()].rebase(clocks.0, clocks.1);
            self.touch(from);
            self.rewrite(key);
        }
    }

    /// The closest entity within `radius` blocks of a point that is `wanted`.
    #[inline]
    pub fn closest(&self, center: DVec3, radius: f64, wanted: impl Fn(Key) -> bool) -> Option<Key> {
        let (mut best, mut least) = (None, (radius * radius).next_up());
        // No branch predictor can tell which is closer.
        self.around(center, radius, |key, distance| {
            (best, least) =
                select_unpredictable((distance < least) & wanted(key), (Some(key), distance), (best, least));
        });
        best
    }

    /// Shows each entity that may be within `radius` blocks of a point, with the square of its distance.
    #[inline]
    pub fn around(&self, center: DVec3, radius: f64, mut see: impl FnMut(Key, f64)) {
        let ChunkRect { min, max } = ChunkRect::reaching(center, radius);
        for x in min.x..=max.x {
            for z in min.z..=max.z {
                for &key in self.grid.entities(ChunkPos { x, z }) {
                    see(key, self.positions[key.at()].distance_squared(center));
                }
            }
        }
    }
}
