//! Four tiles that a region has lent to a fork, and what has happened in them that the region must catch up with.

use std::collections::BTreeMap;

use marchland_shared::model::EntityId;

use super::{
    index::Index,
    tile::{Tile, Tiles},
};
use crate::state::tiling::{Corner, TilePos};

#[derive(Default)]
pub struct Window {
    pub(super) corner: Corner,
    /// By parity.
    pub(super) tiles: [Tile; 4],
    /// The number of each tile that the region had.
    numbers: [Option<u32>; 4],
    pub(super) spawned: Index,
    /// The entities that the region's index may be wrong about, each with whether it is in the world now.
    pub(super) reindexed: BTreeMap<EntityId, bool>,
    /// Each entity that has come into a core, or left one.
    pub(super) recounted: Vec<(Corner, i32)>,
}

impl Window {
    pub(super) fn take(from: &mut Tiles, corner: Corner) -> Self {
        let (positions, mut window) = (corner.tiles(), Self::default());
        (window.corner, window.spawned) = (corner, Index::provisional());
        window.numbers = positions.map(|pos| from.number(pos));
        for ((tile, pos), number) in window.tiles.iter_mut().zip(positions).zip(window.numbers) {
            tile.pos = pos;
            if let Some(number) = number {
                std::mem::swap(tile, from.get_mut(number));
            }
        }
        window
    }

    /// Returns the numbers that the tiles have now. Some may be blank.
    pub(super) fn put_back(&mut self, into: &mut Tiles) -> [Option<u32>; 4] {
        for (tile, number) in self.tiles.iter_mut().zip(&mut self.numbers) {
            *number = number.or_else(|| (!tile.is_blank()).then(|| into.add(tile.pos)));
            if let Some(number) = number {
                std::mem::swap(tile, into.get_mut(*number));
            }
        }
        self.numbers
    }

    #[inline]
    pub(super) fn tile(&self, pos: TilePos) -> Option<&Tile> {
        Some(&self.tiles[usize::from(pos.parity())]).filter(|tile| tile.pos == pos)
    }

    #[inline]
    pub(super) fn tile_mut(&mut self, pos: TilePos) -> &mut Tile {
        let tile = &mut self.tiles[usize::from(pos.parity())];
        assert!(tile.pos == pos, "a fork writes only within its window");
        tile
    }

    /// Each entity that may have come into the world or left it, and whether it is there now.
    pub(in crate::state) fn presences(&self) -> impl Iterator<Item = (EntityId, bool)> {
        self.reindexed.iter().map(|(id, is_there)| (*id, *is_there))
    }
}
