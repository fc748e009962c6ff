//! The entities of one tile, and all of a region's tiles.

use std::{
    hint::black_box,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use glam::DVec3;
use rustc_hash::FxHashMap;
use slab::Slab;

use super::keys::{EntityKey, Slot};
use crate::state::{entity::Entity, tiling::TilePos};

/// An entity in its chunk's list. This has a copy of its position, so that a search for neighbours reads nothing else.
#[derive(Clone, Copy, Debug)]
pub struct Occupant {
    pub slot: Slot,
    pub position: DVec3,
}

pub(super) struct Resident {
    pub key: EntityKey,
    /// Its place in its chunk's list. `None` for an offline character, and for a traveller that a fork has lifted out.
    pub listed_at: Option<u32>,
    /// The last round of passes in which it has ticked, or must not.
    pub ticked_in: u32,
    /// Its chunk's epoch when that was last found to tick. This saves a look-up on each tick.
    pub ticking_as_of: u64,
    pub entity: Entity,
}

#[derive(Default)]
pub(super) struct Tile {
    pub pos: TilePos,
    /// The entities that are in the tile, unless they are kept by slot. During a pass, those that were when it began, and those spawned there.
    pub residents: Slab<Resident>,
    /// For each chunk, or empty until there has been an occupant.
    lists: Vec<Vec<Occupant>>,
    occupants: u32,
}

impl Tile {
    pub fn new(pos: TilePos) -> Self {
        Self { pos, ..Self::default() }
    }

    pub fn is_blank(&self) -> bool {
        self.residents.is_empty() && self.occupants == 0
    }

    #[inline]
    pub fn occupants(&self, chunk: usize) -> &[Occupant] {
        self.lists.get(chunk).map_or(&[], |list| list)
    }

    #[inline]
    pub fn occupant_mut(&mut self, chunk: usize, place: u32) -> &mut Occupant {
        &mut self.lists[chunk][place as usize]
    }

    /// Reads each line of memory that the lists take.
    pub fn warm(&self) {
        self.lists.iter().flat_map(|list| list.iter().step_by(2)).for_each(|it| _ = black_box(it.slot));
    }

    /// Adds to the end of a chunk's list, or at a `place` whose occupant then goes to the end. Returns the last place.
    pub fn enter(&mut self, chunk: usize, chunks: usize, occupant: Occupant, place: Option<u32>) -> u32 {
        self.lists.resize_with(chunks, Vec::new);
        let (last, list) = (self.lists[chunk].len(), &mut self.lists[chunk]);
        // Most lists stay short, so they grow in small steps.
        list.reserve_exact(if last == list.capacity() { last / 4 + 1 } else { 0 });
        list.push(occupant);
        list.swap(place.map_or(last, |place| place as usize), last);
        self.occupants += 1;
        last as u32
    }

    /// The last of the list takes the place.
    pub fn leave(&mut self, chunk: usize, place: u32) {
        self.lists[chunk].swap_remove(place as usize);
        self.occupants -= 1;
    }
}

/// The tiles that have entities, each with a number that it keeps for as long.
#[derive(Default)]
pub(super) struct Tiles {
    all: Slab<Tile>,
    /// It is never iterated, so its order affects nothing.
    numbers: FxHashMap<TilePos, u32>,
    /// The numbers that were last looked up, by [`TilePos::among_neighbours`]. A search finds its tiles here, with no hashing.
    recent: [AtomicU32; 16],
}

impl Tiles {
    #[inline]
    pub fn number(&self, pos: TilePos) -> Option<u32> {
        self.find(pos).map(|(number, _)| number)
    }

    #[inline(always)]
    pub fn find(&self, pos: TilePos) -> Option<(u32, &Tile)> {
        let recent = self.recent[pos.among_neighbours()].load(Relaxed);
        match self.get(recent) {
            Some(tile) if tile.pos == pos => Some((recent, tile)),
            _ => self.look_up(pos),
        }
    }

    #[inline(never)]
    fn look_up(&self, pos: TilePos) -> Option<(u32, &Tile)> {
        let number = *self.numbers.get(&pos)?;
        self.recent[pos.among_neighbours()].store(number, Relaxed);
        Some((number, self.get(number)?))
    }

    /// The number of a tile, which is added if it is not there.
    pub fn add(&mut self, pos: TilePos) -> u32 {
        *self.numbers.entry(pos).or_insert_with(|| self.all.insert(Tile::new(pos)) as u32)
    }

    #[inline]
    pub fn get(&self, number: u32) -> Option<&Tile> {
        self.all.get(number as usize)
    }

    /// For the number of a tile that is known to be there.
    #[inline]
    pub fn get_mut(&mut self, number: u32) -> &mut Tile {
        &mut self.all[number as usize]
    }

    pub fn free_if_blank(&mut self, number: u32) {
        if self.get(number).is_some_and(Tile::is_blank) {
            self.numbers.remove(&self.all.remove(number as usize).pos);
        }
    }

    pub fn take_residents(&mut self) -> Vec<Resident> {
        let taken = self.all.iter_mut().flat_map(|(_, tile)| std::mem::take(&mut tile.residents));
        let residents = taken.map(|(_, resident)| resident).collect();
        self.all.retain(|_, tile| !tile.is_blank());
        self.numbers.retain(|_, number| self.all.contains(*number as usize));
        residents
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tile> {
        self.all.iter().map(|(_, tile)| tile)
    }
}
