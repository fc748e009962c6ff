//! For each chunk: which entities are in it, which tickets reach it, and its terrain.

use std::{any::Any, collections::BTreeMap};

use marchland_shared::model::{ChunkPos, ChunkRect, Level, SectionPos, SectionSize};
use rustc_hash::FxHashMap;

use super::Key;

/// A game's `Chunk`.
pub type Terrain = Box<dyn Any + Send + Sync>;

#[derive(Default)]
pub(super) enum Ground {
    #[default]
    Absent,
    /// With the number of the order, so that the answer to an older one is not taken for it.
    Ordered(u64),
    Ready(Terrain),
}

#[derive(Default)]
pub(super) struct Cell {
    entities: Vec<Key>,
    ticking: u32,
    /// Tickets of either level, and those that spread here from a neighbour.
    pub needed: u32,
    /// From the middle of the ticket that first needed it, in chunks.
    pub distance: u32,
    pub ground: Ground,
    /// The grid's `losses` when the terrain around it was last found to be all there.
    surrounded: std::cell::Cell<u64>,
}

pub struct Grid {
    size: SectionSize,
    /// How far a ticking ticket spreads as a loaded one, in chunks. `None` if the game has no terrain.
    spread: Option<u32>,
    /// Only ever counted or searched, so its order shows nowhere.
    cells: FxHashMap<ChunkPos, Cell>,
    /// How many tickets reach into each section. What they spread to is within the buffer.
    wanted: BTreeMap<SectionPos, u32>,
    wanted_changed: bool,
    /// Counts, from 1, the chunks that have lost their terrain.
    losses: u64,
    /// By key: its chunk was ticking, and none has stopped since. This spares a tick a look at each cell.
    known_to_tick: Vec<bool>,
    /// Chunks whose terrain may have to be ordered or dropped.
    pub(super) unsettled: Vec<ChunkPos>,
}

impl Grid {
    pub fn new(size: SectionSize, spread: Option<u32>) -> Self {
        let (cells, wanted, known_to_tick, unsettled) = Default::default();
        Self { size, spread, cells, wanted, wanted_changed: false, losses: 1, known_to_tick, unsettled }
    }

    pub fn has_terrain(&self) -> bool {
        self.spread.is_some()
    }

    pub(super) fn edit<T>(&mut self, chunk: ChunkPos, change: impl FnOnce(&mut Cell) -> T) -> T {
        let cell = self.cells.entry(chunk).or_default();
        let (was_ready, was_awake) = (matches!(cell.ground, Ground::Ready(_)), cell.ticking > 0);
        let result = change(cell);
        let lost = was_ready && !matches!(cell.ground, Ground::Ready(_));
        self.losses += u64::from(lost);
        if lost || (was_awake && cell.ticking == 0) {
            self.known_to_tick.clear();
        }
        if cell.needed == 0 && cell.entities.is_empty() && matches!(cell.ground, Ground::Absent) {
            self.cells.remove(&chunk);
        }
        result
    }

    pub fn enter(&mut self, chunk: ChunkPos, key: Key) {
        self.edit(chunk, |cell| cell.entities.push(key));
    }

    pub fn leave(&mut self, chunk: ChunkPos, key: Key) {
        self.known_to_tick.get_mut(key.at()).into_iter().for_each(|known| *known = false);
        self.edit(chunk, |cell| {
            cell.entities.iter().position(|other| *other == key).map(|at| cell.entities.swap_remove(at))
        });
    }

    #[inline]
    pub fn entities(&self, chunk: ChunkPos) -> &[Key] {
        self.cells.get(&chunk).map_or(&[], |cell| &cell.entities)
    }

    /// Whether a ticket would have it tick, once its terrain is there.
    pub fn is_awake(&self, chunk: ChunkPos) -> bool {
        self.cells.get(&chunk).is_some_and(|cell| cell.ticking > 0)
    }

    /// Whether it is awake, and the terrain of every chunk that its entities can reach is there.
    pub fn is_ticking(&self, chunk: ChunkPos) -> bool {
        let Some(cell) = self.cells.get(&chunk).filter(|cell| cell.ticking > 0) else { return false };
        let Some(spread) = self.spread.filter(|_| cell.surrounded.get() != self.losses) else { return true };
        let surrounded = ChunkRect::around(chunk, spread).chunks().all(|near| self.terrain(near).is_some());
        surrounded.then(|| cell.surrounded.set(self.losses)).is_some()
    }

    /// Likewise, for the entity with this key, which is in it.
    #[inline]
    pub fn ticks(&mut self, key: Key, chunk: ChunkPos) -> bool {
        if self.known_to_tick.len() <= key.at() {
            self.known_to_tick.resize(key.at() + 1, false);
        }
        if !self.known_to_tick[key.at()] {
            self.known_to_tick[key.at()] = self.is_ticking(chunk);
        }
        self.known_to_tick[key.at()]
    }

    pub fn terrain(&self, chunk: ChunkPos) -> Option<&Terrain> {
        if let Ground::Ready(terrain) = &self.cells.get(&chunk)?.ground { Some(terrain) } else { None }
    }

    pub fn terrain_mut(&mut self, chunk: ChunkPos) -> Option<&mut Terrain> {
        if let Ground::Ready(terrain) = &mut self.cells.get_mut(&chunk)?.ground {
            Some(terrain)
        } else {
            None
        }
    }

    pub fn awaits_terrain(&self) -> bool {
        !self.unsettled.is_empty()
            || self.cells.values().any(|cell| matches!(cell.ground, Ground::Ordered(_)))
    }

    pub fn loaded_chunks(&self) -> usize {
        self.cells.values().filter(|cell| cell.needed > 0).count()
    }

    pub fn cover(&mut self, rect: ChunkRect, level: Level) {
        self.count(rect, level, 1);
    }

    pub fn uncover(&mut self, rect: ChunkRect, level: Level) {
        self.count(rect, level, -1);
    }

    fn count(&mut self, rect: ChunkRect, level: Level, by: i32) {
        let (ticks, ChunkRect { min, max }) = (level == Level::Ticking, rect);
        let add = |count: &mut u32| *count = count.checked_add_signed(by).expect("a ticket is removed once");
        for chunk in rect.grown(self.spread.filter(|_| ticks).unwrap_or(0)).chunks() {
            let turned = self.edit(chunk, |cell| {
                if ticks && (min.x..=max.x).contains(&chunk.x) && (min.z..=max.z).contains(&chunk.z) {
                    add(&mut cell.ticking);
                }
                let first = cell.needed == 0;
                if first {
                    cell.distance =
                        chunk.x.abs_diff(min.x.midpoint(max.x)).max(chunk.z.abs_diff(min.z.midpoint(max.z)));
                }
                add(&mut cell.needed);
                first || cell.needed == 0
            });
            self.unsettled.extend((turned && self.spread.is_some()).then_some(chunk));
        }
        for section in self.size.covering(rect) {
            let tickets = self.wanted.entry(section).or_default();
            self.wanted_changed |= *tickets == 0;
            add(tickets);
            if *tickets == 0 {
                self.wanted.remove(&section);
                self.wanted_changed = true;
            }
        }
    }

    /// The sections that should be active.
    pub fn wanted(&self) -> &BTreeMap<SectionPos, u32> {
        &self.wanted
    }

    pub fn take_wanted_changed(&mut self) -> bool {
        std::mem::take(&mut self.wanted_changed)
    }
}
