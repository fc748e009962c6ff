//! A value for each chunk, kept in square pages so that a rectangle of chunks takes few look-ups.

use marchland_shared::model::{ChunkPos, ChunkRect};
use rustc_hash::FxHashMap;

const SIDE: i32 = 8;

/// A square of 8 x 8 chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PagePos(i32, i32);

impl PagePos {
    #[inline]
    pub fn of(chunk: ChunkPos) -> Self {
        Self(chunk.x.div_euclid(SIDE), chunk.z.div_euclid(SIDE))
    }

    /// The pages that a rectangle reaches into.
    pub fn covering(rect: ChunkRect) -> impl Iterator<Item = Self> {
        let (min, max) = (Self::of(rect.min), Self::of(rect.max));
        (min.0..max.0 + 1).flat_map(move |x| (min.1..max.1 + 1).map(move |z| Self(x, z)))
    }

    pub fn rect(self) -> ChunkRect {
        ChunkRect { min: self.chunk(0), max: self.chunk(63) }
    }

    fn chunk(self, place: usize) -> ChunkPos {
        ChunkPos { x: self.0 * SIDE + place as i32 / SIDE, z: self.1 * SIDE + place as i32 % SIDE }
    }

    /// A bit for each of the page's chunks that is in a rectangle.
    fn mask(self, rect: ChunkRect) -> u64 {
        let Some(ChunkRect { min, max }) = self.rect().overlap(rect) else { return 0 };
        let column = (u64::MAX >> (63 - (max.z - min.z))) << min.z.rem_euclid(SIDE);
        (min.x..max.x + 1).fold(0, |mask, x| mask | column << (x.rem_euclid(SIDE) * SIDE))
    }
}

#[inline]
fn place(chunk: ChunkPos) -> usize {
    (chunk.x.rem_euclid(SIDE) * SIDE + chunk.z.rem_euclid(SIDE)) as usize
}

fn places(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        place
    })
}

/// What a [`ChunkGrid`] holds for a chunk. The default is blank.
pub trait GridCell: Default {
    /// A page is freed once all of its cells are blank.
    fn is_blank(&self) -> bool;
}

impl GridCell for u32 {
    fn is_blank(&self) -> bool {
        *self == 0
    }
}

struct Page<T> {
    /// A bit for each cell that is not blank.
    used: u64,
    cells: [T; 64],
}

#[derive(Default)]
pub struct ChunkGrid<T> {
    pages: FxHashMap<PagePos, Box<Page<T>>>,
}

impl<T: GridCell> ChunkGrid<T> {
    /// `None` means that the cell is blank. One that is returned may be blank too.
    #[inline]
    pub fn get(&self, chunk: ChunkPos) -> Option<&T> {
        Some(&self.pages.get(&PagePos::of(chunk))?.cells[place(chunk)])
    }

    pub fn edit<R>(&mut self, chunk: ChunkPos, change: impl FnOnce(&mut T) -> R) -> R {
        self.edit_page(PagePos::of(chunk), |page| page.edit(place(chunk), change))
    }

    pub fn edit_rect(&mut self, rect: ChunkRect, mut change: impl FnMut(ChunkPos, &mut T)) {
        for pos in PagePos::covering(rect) {
            self.edit_page(pos, |page| {
                places(pos.mask(rect))
                    .for_each(|place| page.edit(place, |cell| change(pos.chunk(place), cell)))
            });
        }
    }

    /// [`Self::edit_rect`] for only the cells that are not blank.
    pub fn edit_used(&mut self, rect: ChunkRect, mut change: impl FnMut(ChunkPos, &mut T)) {
        for pos in PagePos::covering(rect) {
            if self.pages.contains_key(&pos) {
                self.edit_page(pos, |page| {
                    let used = places(pos.mask(rect) & page.used);
                    used.for_each(|place| page.edit(place, |cell| change(pos.chunk(place), cell)))
                });
            }
        }
    }

    fn edit_page<R>(&mut self, pos: PagePos, change: impl FnOnce(&mut Page<T>) -> R) -> R {
        let blank = || Box::new(Page { used: 0, cells: std::array::from_fn(|_| T::default()) });
        let page = self.pages.entry(pos).or_insert_with(blank);
        let result = change(page);
        if page.used == 0 {
            self.pages.remove(&pos);
        }
        result
    }

    /// The cells of a rectangle that are not blank.
    pub fn used_in(&self, rect: ChunkRect) -> impl Iterator<Item = (ChunkPos, &T)> {
        let pages = PagePos::covering(rect).filter_map(|pos| Some((pos, self.pages.get(&pos)?)));
        pages.flat_map(move |(pos, page)| {
            places(pos.mask(rect) & page.used).map(move |place| (pos.chunk(place), &page.cells[place]))
        })
    }

    /// The pages that have a cell in use, in no particular order.
    pub fn pages(&self) -> impl Iterator<Item = PagePos> {
        self.pages.keys().copied()
    }
}

impl<T: GridCell> Page<T> {
    #[inline]
    fn edit<R>(&mut self, place: usize, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.cells[place]);
        self.used = self.used & !(1 << place) | u64::from(!self.cells[place].is_blank()) << place;
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rectangle_reaches_each_of_its_chunks_once_and_blank_pages_are_freed() {
        let mut grid = ChunkGrid::<u32>::default();
        let everywhere = ChunkRect::around(ChunkPos { x: 0, z: 0 }, 40);
        for rect in [0, 3, 8, 17].map(|radius| ChunkRect::around(ChunkPos { x: -3, z: 7 }, radius)) {
            grid.edit_rect(rect, |_, count| *count += 1);
            let mut used: Vec<_> = grid.used_in(everywhere).map(|(chunk, count)| (chunk, *count)).collect();
            used.sort();
            assert_eq!(used, rect.chunks().map(|chunk| (chunk, 1)).collect::<Vec<_>>());
            grid.edit_used(everywhere, |_, count| *count -= 1);
            assert_eq!(grid.pages().count(), 0);
        }
    }
}
