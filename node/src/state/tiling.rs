//! How a region's land is cut up, so that several threads can tick it.
//!
//! A *tile* is a square at least four reaches wide. The four tiles around a [`Corner`] are its *window*, and the square of
//! one tile's size in the middle of them is its *core*. Every chunk is in one core, and at least two reaches inside
//! that core's window. Corners of the same parity have windows that do not overlap.

use marchland_shared::model::{ChunkPos, ChunkRect};

/// The side of a tile, as a power of two chunks.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    shift: u32,
    /// The game's reach, in whole chunks.
    reach: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TilePos(i32, i32);

/// Where four tiles meet. It has the coordinates of the tile to its south-east.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Corner(i32, i32);

#[inline]
fn parity(x: i32, z: i32) -> u8 {
    ((x & 1) << 1 | z & 1) as u8
}

impl TilePos {
    /// From 0 to 3. It differs for each tile of a window.
    #[inline]
    pub(super) fn parity(self) -> u8 {
        parity(self.0, self.1)
    }

    /// From 0 to 15. It differs for each of any four by four tiles.
    #[inline]
    pub(super) fn among_neighbours(self) -> usize {
        ((self.0 & 3) << 2 | self.1 & 3) as usize
    }
}

impl Corner {
    /// From 0 to 3: the pass that it belongs to.
    pub fn parity(self) -> usize {
        parity(self.0, self.1).into()
    }

    /// The tiles of its window, in the order of their parities.
    pub(super) fn tiles(self) -> [TilePos; 4] {
        let with_parity = |at: i32, parity: i32| at - ((at ^ parity) & 1);
        [0, 1, 2, 3].map(|parity| TilePos(with_parity(self.0, parity >> 1), with_parity(self.1, parity)))
    }
}

impl Tiling {
    /// `reach` is the game's, in blocks.
    pub fn new(reach: u32) -> Self {
        let reach = reach.div_ceil(16).max(1);
        Self { shift: (4 * reach).next_power_of_two().ilog2(), reach }
    }

    #[inline]
    fn side(self) -> i32 {
        1 << self.shift
    }

    pub(super) fn chunks_in_a_tile(self) -> usize {
        1 << (2 * self.shift)
    }

    #[inline]
    pub(super) fn tile(self, chunk: ChunkPos) -> TilePos {
        TilePos(chunk.x >> self.shift, chunk.z >> self.shift)
    }

    /// Numbers the chunks of a tile from 0.
    #[inline]
    pub(super) fn place(self, chunk: ChunkPos) -> usize {
        let mask = self.side() - 1;
        ((chunk.x & mask) << self.shift | chunk.z & mask) as usize
    }

    /// The corner whose core holds a chunk.
    #[inline]
    pub fn corner(self, chunk: ChunkPos) -> Corner {
        let half = self.side() / 2;
        Corner((chunk.x + half) >> self.shift, (chunk.z + half) >> self.shift)
    }

    #[inline]
    fn around(self, Corner(x, z): Corner, by: i32) -> ChunkRect {
        let (x, z) = (x << self.shift, z << self.shift);
        ChunkRect { min: ChunkPos { x: x - by, z: z - by }, max: ChunkPos { x: x + by - 1, z: z + by - 1 } }
    }

    #[inline]
    pub fn core(self, corner: Corner) -> ChunkRect {
        self.around(corner, self.side() / 2)
    }

    /// The chunks from which `reaches` reaches stay within a corner's window.
    #[inline]
    pub(super) fn inside(self, corner: Corner, reaches: u32) -> ChunkRect {
        self.around(corner, self.side() - (reaches * self.reach).cast_signed())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn two_reaches_from_a_chunk_stay_in_its_window_which_no_other_of_that_parity_overlaps(
            reach in 0..200u32,
            (x, z) in (-500..500, -500..500),
        ) {
            let (tiling, chunk) = (Tiling::new(reach), ChunkPos { x, z });
            let corner = tiling.corner(chunk);
            assert!(tiling.core(corner).contains(chunk) && tiling.inside(corner, 2).contains(chunk));
            for near in ChunkRect::around(chunk, 2 * reach.div_ceil(16)).chunks() {
                let tile = tiling.tile(near);
                assert_eq!(corner.tiles()[usize::from(tile.parity())], tile);
            }
            for other in [Corner(corner.0 + 2, corner.1), Corner(corner.0, corner.1 - 2)] {
                assert_eq!(other.parity(), corner.parity());
                assert!(other.tiles().iter().all(|tile| !corner.tiles().contains(tile)));
            }
        }
    }
}
