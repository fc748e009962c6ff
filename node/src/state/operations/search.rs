//! Finding the entities near a point, and ticking in an order that makes that fast.

use std::hint::select_unpredictable;

use glam::DVec3;
use marchland_shared::model::{ChunkPos, ChunkRect};

use crate::state::{Entity, EntityKey, RegionState, Slot};

/// Few entities change chunk in this many ticks, so the tick order stays good for as long.
const SORT_EVERY: u64 = 16;
/// A search that is no wider than this looks into four chunks at most.
const NARROW_RADIUS: f64 = 8.0;
/// More than rounding takes off any distance, in blocks.
const ROUNDING: f64 = 1e-3;

impl RegionState {
    /// Brings the order in which slots tick up to date. Call at the start of each tick that has no passes.
    ///
    /// A search mostly waits for memory. So where entities search, neighbours tick one after another, and
    /// all entities are first read in the order that they are stored, which is several times faster.
    pub fn update_tick_order(&mut self, order: &mut Vec<Slot>) {
        self.take_out_of_tiles();
        let entities = self.entities();
        order.extend(entities.slots().skip(order.len()));
        if self.searched().take() {
            entities.warm();
            if self.sections().ticks().is_multiple_of(SORT_EVERY) {
                order.sort_by_cached_key(|slot| entities.key_at(*slot).map(|key| entities[key].chunk));
            }
        }
    }

    /// The closest entity that is `wanted` within `radius` blocks of a point, other than `except`.
    #[inline]
    pub fn closest(
        &self,
        center: DVec3,
        radius: f64,
        except: Option<EntityKey>,
        wanted: impl Fn(Slot) -> bool,
    ) -> Option<EntityKey> {
        let (except, beyond) =
            (except.map_or(Slot::NONE, EntityKey::slot), (radius * radius).next_up().to_bits());
        let (mut best, mut least) = (Slot::NONE, beyond);
        let mut radius = radius;
        if radius > NARROW_RADIUS {
            // Whoever is in the same chunk rules out most of the others.
            let same_chunk = self.entities().occupants(ChunkPos::of(center)).iter();
            let distances = same_chunk
                .filter(|it| it.slot != except && wanted(it.slot))
                .map(|it| it.position.distance_squared(center));
            radius = radius.min(distances.fold(f64::INFINITY, f64::min).sqrt() + ROUNDING);
        }
        // The processor cannot predict which entity is closer, so this has no branch. It compares the bits of
        // squared distances, which sort as the numbers do.
        self.around(center, radius, |slot, distance| {
            let distance = select_unpredictable(slot != except && wanted(slot), distance.to_bits(), beyond);
            (best, least) = (select_unpredictable(distance < least, slot, best), least.min(distance));
        });
        self.entities().key_at(best)
    }

    /// Every entity within `radius` blocks of a point, other than `except`.
    pub fn for_each_near(
        &self,
        center: DVec3,
        radius: f64,
        except: Option<EntityKey>,
        mut visit: impl FnMut(&Entity),
    ) {
        self.around(center, radius, |slot, distance| {
            if distance <= radius * radius && Some(slot) != except.map(EntityKey::slot) {
                visit(&self.entities()[slot]);
            }
        });
    }

    /// Visits each entity in the chunks that a circle touches, with the square of its distance from the center.
    #[inline]
    fn around(&self, center: DVec3, radius: f64, mut visit: impl FnMut(Slot, f64)) {
        self.searched().set(true);
        let ChunkRect { min, max } = ChunkRect::reaching(center, radius);
        for x in min.x..max.x + 1 {
            for z in min.z..max.z + 1 {
                for occupant in self.entities().occupants(ChunkPos { x, z }) {
                    visit(occupant.slot, occupant.position.distance_squared(center));
                }
            }
        }
    }
}
