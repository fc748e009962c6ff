//! For each chunk, which entities are in it and how many tickets keep it loaded.

use std::collections::BTreeMap;

use marchland_shared::model::{ChunkPos, ChunkRect, SectionPos, SectionSize};
use rustc_hash::FxHashMap;

use super::Key;

#[derive(Default)]
struct Cell {
    entities: Vec<Key>,
    tickets: u32,
}

pub struct Grid {
    size: SectionSize,
    /// Never iterated, so its order shows nowhere.
    cells: FxHashMap<(i32, i32), Cell>,
    /// How many tickets reach into each section.
    wanted: BTreeMap<SectionPos, u32>,
    wanted_changed: bool,
}

impl Grid {
    pub fn new(size: SectionSize) -> Self {
        Self { size, cells: FxHashMap::default(), wanted: BTreeMap::new(), wanted_changed: false }
    }

    fn edit(&mut self, chunk: ChunkPos, change: impl FnOnce(&mut Cell)) {
        let cell = self.cells.entry((chunk.x, chunk.z)).or_default();
        change(cell);
        if cell.tickets == 0 && cell.entities.is_empty() {
            self.cells.remove(&(chunk.x, chunk.z));
        }
    }

    pub fn enter(&mut self, chunk: ChunkPos, key: Key) {
        self.edit(chunk, |cell| cell.entities.push(key));
    }

    pub fn leave(&mut self, chunk: ChunkPos, key: Key) {
        self.edit(chunk, |cell| {
            if let Some(at) = cell.entities.iter().position(|other| *other == key) {
                cell.entities.swap_remove(at);
            }
        });
    }

    pub fn entities(&self, chunk: ChunkPos) -> &[Key] {
        self.cells.get(&(chunk.x, chunk.z)).map_or(&[], |cell| &cell.entities)
    }

    pub fn is_loaded(&self, chunk: ChunkPos) -> bool {
        self.cells.get(&(chunk.x, chunk.z)).is_some_and(|cell| cell.tickets > 0)
    }

    pub fn cover(&mut self, rect: ChunkRect) {
        rect.chunks().for_each(|chunk| self.edit(chunk, |cell| cell.tickets += 1));
        for section in self.size.covering(rect) {
            let tickets = self.wanted.entry(section).or_default();
            self.wanted_changed |= *tickets == 0;
            *tickets += 1;
        }
    }

    pub fn uncover(&mut self, rect: ChunkRect) {
        rect.chunks().for_each(|chunk| self.edit(chunk, |cell| cell.tickets -= 1));
        for section in self.size.covering(rect) {
            if *self.wanted.entry(section).and_modify(|tickets| *tickets -= 1).or_default() == 0 {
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
