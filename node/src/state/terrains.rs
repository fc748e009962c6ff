//! The terrain that is loaded, kept by tile so that a fork can take its window's.

use std::any::Any;

use marchland_shared::model::ChunkPos;
use rustc_hash::FxHashMap;

use super::tiling::{Corner, TilePos, Tiling};

/// A game's `Chunk`.
pub type Terrain = Box<dyn Any + Send + Sync>;

struct Tile {
    loaded: u32,
    chunks: Box<[Option<Terrain>]>,
}

pub struct Terrains {
    tiling: Tiling,
    /// Its order affects nothing.
    tiles: FxHashMap<TilePos, Tile>,
}

impl Terrains {
    pub(super) fn new(tiling: Tiling) -> Self {
        Self { tiling, tiles: FxHashMap::default() }
    }

    #[inline]
    pub fn get(&self, chunk: ChunkPos) -> Option<&Terrain> {
        self.tiles.get(&self.tiling.tile(chunk))?.chunks[self.tiling.place(chunk)].as_ref()
    }

    pub(super) fn get_mut(&mut self, chunk: ChunkPos) -> Option<&mut Terrain> {
        self.tiles.get_mut(&self.tiling.tile(chunk))?.chunks[self.tiling.place(chunk)].as_mut()
    }

    pub(super) fn insert(&mut self, chunk: ChunkPos, terrain: Terrain) {
        let blank =
            || Tile { loaded: 0, chunks: (0..self.tiling.chunks_in_a_tile()).map(|_| None).collect() };
        let tile = self.tiles.entry(self.tiling.tile(chunk)).or_insert_with(blank);
        tile.loaded += u32::from(tile.chunks[self.tiling.place(chunk)].replace(terrain).is_none());
    }

    pub(super) fn remove(&mut self, chunk: ChunkPos) -> Option<Terrain> {
        let pos = self.tiling.tile(chunk);
        let tile = self.tiles.get_mut(&pos)?;
        let terrain = tile.chunks[self.tiling.place(chunk)].take()?;
        tile.loaded -= 1;
        if tile.loaded == 0 {
            self.tiles.remove(&pos);
        }
        Some(terrain)
    }

    /// Takes out the terrain of these corners' windows.
    pub(super) fn lend(&mut self, corners: &[Corner]) -> Self {
        let mut lent = Self::new(self.tiling);
        if !self.tiles.is_empty() {
            lent.tiles.reserve(4 * corners.len());
            let tiles = corners.iter().flat_map(|corner| corner.tiles());
            lent.tiles.extend(tiles.filter_map(|pos| self.tiles.remove_entry(&pos)));
        }
        lent
    }

    pub(super) fn take_back(&mut self, lent: Self) {
        self.tiles.extend(lent.tiles);
    }
}
