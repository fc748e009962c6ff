//! Blocks, and the simplest kind of terrain.

use std::ops::{Index, IndexMut};

use derive_more::Display;
use marchland_shared::model::Location;
use serde::{Deserialize, Serialize};

use crate::state::Terrain;

const SIDE: i32 = 16;
const COLUMNS: usize = 256;

/// One block of whichever world is at hand.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[display("({x}, {y}, {z})")]
#[non_exhaustive]
pub struct BlockPos {
    /// East.
    pub x: i32,
    /// Up.
    pub y: i32,
    /// South.
    pub z: i32,
}

impl BlockPos {
    /// The block with these coordinates.
    pub const fn new(x: i32, y: i32, z: i32) -> Self {
        Self { x, y, z }
    }

    /// The block that holds a location.
    pub fn of(location: Location) -> Self {
        Self::new(location.x.floor() as i32, location.y.floor() as i32, location.z.floor() as i32)
    }

    /// The block this far away.
    #[must_use]
    pub const fn offset(self, x: i32, y: i32, z: i32) -> Self {
        Self::new(self.x.saturating_add(x), self.y.saturating_add(y), self.z.saturating_add(z))
    }

    /// The middle of its floor, in a world.
    pub fn center(self, world: &str) -> Location {
        Location::new(world, f64::from(self.x) + 0.5, self.y.into(), f64::from(self.z) + 0.5)
    }

    pub(super) fn column(self) -> u8 {
        (self.z.rem_euclid(SIDE) * SIDE + self.x.rem_euclid(SIDE)) as u8
    }
}

/// A chunk with one value for each of its 16 x 16 columns. Any block of a column indexes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<T>")]
pub struct Tiles<T>(Vec<T>);

impl<T> Tiles<T> {
    /// Calls `tile` for each column, with x and z from 0 to 15 and y at 0.
    pub fn from_fn(tile: impl FnMut(BlockPos) -> T) -> Self {
        Self(
            (0..SIDE * SIDE).map(|column| BlockPos::new(column % SIDE, 0, column / SIDE)).map(tile).collect(),
        )
    }

    /// Every tile, a row of x at a time.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}

impl<T: 'static> Tiles<T> {
    /// Holds one tile. A chunk's type is known to be `Send`, and a tile's is not, so a tile is kept in this form.
    pub(super) fn one(tile: T) -> Self {
        Self(vec![tile])
    }

    /// Swaps a column of a chunk with what [`Self::one`] holds.
    pub(super) fn swap_column(chunk: &mut Terrain, one: &mut Terrain, column: u8) {
        if let Some((chunk, one)) = chunk.downcast_mut::<Self>().zip(one.downcast_mut::<Self>()) {
            std::mem::swap(&mut chunk.0[usize::from(column)], &mut one.0[0]);
        }
    }
}

impl<T: Default> Default for Tiles<T> {
    fn default() -> Self {
        Self::from_fn(|_| T::default())
    }
}

impl<T> TryFrom<Vec<T>> for Tiles<T> {
    type Error = super::Error;

    fn try_from(tiles: Vec<T>) -> super::Result<Self> {
        if tiles.len() == COLUMNS {
            Ok(Self(tiles))
        } else {
            Err(super::ErrorKind::InvalidArgument.because("a chunk has 256 tiles"))
        }
    }
}

impl<T> Index<BlockPos> for Tiles<T> {
    type Output = T;

    fn index(&self, at: BlockPos) -> &T {
        &self.0[usize::from(at.column())]
    }
}

impl<T> IndexMut<BlockPos> for Tiles<T> {
    fn index_mut(&mut self, at: BlockPos) -> &mut T {
        &mut self.0[usize::from(at.column())]
    }
}
