//! Finding the entities near a point, and ticking in an order that makes that fast.

use std::hint::{black_box, select_unpredictable};

use glam::DVec3;
use marchland_shared::model::{ChunkPos, ChunkRect};

use super::{Key, Land};

/// Few entities change chunk in this many ticks.
const SORT_EVERY: u64 = 16;

impl Land {
    /// Every key, as for [`Self::keys`], in the order to tick them. Hand it back to [`Self::lineup`] afterwards.
    ///
    /// A search mostly waits for memory. So where entities search, neighbours tick one after another, and
    /// all are first read in the order that they are stored, which is several times faster.
    pub fn line_up(&mut self) -> Vec<Key> {
        let mut lineup = std::mem::take(&mut self.lineup);
        lineup.extend(self.keys().skip(lineup.len()));
        if self.searched.take() {
            for (key, entity) in &self.entities {
                black_box((entity.id, entity.position.x, entity.pinned, self.positions[key].x));
                black_box(self.grid.entities(entity.chunk).first().copied());
            }
            if self.ticks.is_multiple_of(SORT_EVERY) {
                lineup.sort_by_key(|key| self.get(*key).map(|entity| entity.chunk));
            }
        }
        lineup
    }

    /// The closest entity within `radius` blocks of a point that is `wanted`, but for one.
    #[inline]
    pub fn closest(
        &self,
        center: DVec3,
        radius: f64,
        but: Option<Key>,
        wanted: impl Fn(Key) -> bool,
    ) -> Option<Key> {
        let (but, beyond) = (but.unwrap_or(Key(u32::MAX)), (radius * radius).next_up().to_bits());
        let (mut best, mut least) = (but, beyond);
        // No predictor can tell which is closer. A square's bits order as it does, and integers need no branch.
        self.around(center, radius, |key, distance| {
            let distance = select_unpredictable(key != but && wanted(key), distance.to_bits(), beyond);
            (best, least) = (select_unpredictable(distance < least, key, best), least.min(distance));
        });
        (least < beyond).then_some(best)
    }

    /// Shows each entity that may be within `radius` blocks of a point, with the square of its distance.
    #[inline]
    pub fn around(&self, center: DVec3, radius: f64, mut see: impl FnMut(Key, f64)) {
        self.searched.set(true);
        let ChunkRect { min, max } = ChunkRect::reaching(center, radius);
        for x in min.x..max.x + 1 {
            for z in min.z..max.z + 1 {
                for &key in self.grid.entities(ChunkPos { x, z }) {
                    see(key, self.positions[key.at()].distance_squared(center));
                }
            }
        }
    }
}
