//! A region's entities in memory, found by key, by id or by chunk.
//!
//! While a region ticks in passes they are kept in [`tile`]s, so that a fork can be [lent](lending) a [`window`] of four.
//! The [`index`] then says where each is, and a fork finds only those of the window that it has open. Otherwise they are kept
//! by slot, which is quicker, and the tiles hold only the chunks' lists.

mod index;
mod keys;
mod lending;
mod tile;
mod window;

use std::{collections::BTreeMap, hint::black_box, ops, sync::Arc};

use glam::DVec3;
use marchland_shared::model::{ChunkPos, EntityId};

use self::{
    index::{Address, Index},
    tile::{Resident, Tile, Tiles},
};
pub use self::{
    keys::{EntityKey, Slot},
    tile::Occupant,
    window::Window,
};
use super::{
    chunks::Chunks,
    entity::Entity,
    freezable::Freezable,
    tiling::{Corner, TilePos, Tiling},
};

/// This many entities in one core are a crowd.
const CROWD: u32 = 8;

pub struct Entities {
    tiling: Tiling,
    index: Freezable<Index>,
    /// Empty while `are_in_tiles`.
    by_slot: Vec<Option<Resident>>,
    are_in_tiles: bool,
    /// Empty in a fork.
    tiles: Tiles,
    /// What a fork has in place of `tiles`.
    window: Option<Box<Window>>,
    /// How many entities are listed in each core that has any, for each parity. Empty in a fork.
    populations: [BTreeMap<Corner, u32>; 4],
    /// The sum of those that are at least [`CROWD`].
    in_crowds: usize,
    /// Counts the rounds of passes.
    round: u32,
    last_generation: u32,
}

/// Reading.
impl Entities {
    pub(super) fn new(tiling: Tiling) -> Self {
        let (index, by_slot, tiles, populations) = Default::default();
        Self {
            tiling,
            index,
            by_slot,
            are_in_tiles: false,
            tiles,
            window: None,
            populations,
            in_crowds: 0,
            round: 0,
            last_generation: 0,
        }
    }

    #[inline]
    pub fn tiling(&self) -> Tiling {
        self.tiling
    }

    /// How many the region has.
    pub fn count(&self) -> usize {
        self.index.len()
    }

    /// How many of those are players' characters, online or not.
    pub fn characters(&self) -> usize {
        self.index.characters()
    }

    /// How many are listed in cores that have a crowd.
    pub fn in_crowds(&self) -> usize {
        self.in_crowds
    }

    #[inline(always)]
    fn address(&self, slot: Slot) -> Option<Address> {
        self.index.address(slot).or_else(|| self.window.as_ref()?.spawned.address(slot))
    }

    /// Whoever is at a slot's address. In a fork that may be another entity, so callers check.
    #[inline(always)]
    fn at(&self, slot: Slot) -> Option<&Resident> {
        match self.by_slot.get(slot.index()) {
            Some(resident) => resident.as_ref(),
            None => self.in_a_tile(slot),
        }
    }

    #[inline(never)]
    fn in_a_tile(&self, slot: Slot) -> Option<&Resident> {
        let address = self.address(slot)?;
        let tile = match &self.window {
            None => self.tiles.get(address.tile)?,
            Some(window) => &window.tiles[usize::from(address.parity & 3)],
        };
        tile.residents.get(address.place as usize)
    }

    #[inline(always)]
    fn resident(&self, key: EntityKey) -> Option<&Resident> {
        self.at(key.slot).filter(|resident| resident.key == key)
    }

    #[inline(always)]
    pub fn get(&self, key: EntityKey) -> Option<&Entity> {
        self.resident(key).map(|resident| &resident.entity)
    }

    #[inline]
    pub fn key(&self, id: EntityId) -> Option<EntityKey> {
        self.key_at(self.index.slot(id).or_else(|| self.window.as_ref()?.spawned.slot(id))?)
    }

    /// The key of the entity that is in a slot now, if any.
    #[inline]
    pub fn key_at(&self, slot: Slot) -> Option<EntityKey> {
        self.at(slot).map(|resident| resident.key).filter(|key| key.slot == slot)
    }

    /// Whether an entity is in its chunk's list, and so can be found and touched.
    #[inline]
    pub fn is_listed(&self, key: EntityKey) -> bool {
        self.resident(key).is_some_and(|resident| resident.listed_at.is_some())
    }

    /// Every slot that has been used, whether or not it holds an entity now.
    pub fn slots(&self) -> impl ExactSizeIterator<Item = Slot> + use<> {
        (0..self.index.slots_used()).map(Slot)
    }

    /// Those of [`Self::slots`] that have these indexes.
    pub fn slots_in(
        &self,
        indexes: ops::Range<usize>,
    ) -> impl ExactSizeIterator<Item = Slot> + Clone + use<> {
        (indexes.start as u32..self.index.slots_used().min(indexes.end as u32)).map(Slot)
    }

    /// In the order that they are in memory.
    pub fn iter(&self) -> impl Iterator<Item = (EntityKey, &Entity)> {
        let in_tiles = self.tiles.iter().flat_map(|tile| &tile.residents).map(|(_, it)| it);
        self.by_slot.iter().flatten().chain(in_tiles).map(|it| (it.key, &it.entity))
    }

    /// Reads every entity and every list in the order that they are stored, so that they are in the processor's cache.
    pub(in crate::state) fn warm(&self) {
        self.slots().for_each(|slot| self.warm_one(slot));
        self.tiles.iter().for_each(Tile::warm);
    }

    /// Reads the parts of an entity that every tick needs.
    #[inline]
    pub fn warm_one(&self, slot: Slot) {
        if let Some(Resident { key, entity, .. }) = self.at(slot) {
            let (class, place) = (Arc::as_ptr(&entity.class), entity.position.x + entity.velocity.z);
            black_box((
                key.slot.0,
                entity.id.as_bytes()[0],
                class,
                place,
                entity.attrs.unshown,
                entity.pinned,
            ));
        }
    }

    #[inline]
    pub fn occupants(&self, chunk: ChunkPos) -> &[Occupant] {
        let pos = self.tiling.tile(chunk);
        let tile = match &self.window {
            None => self.tiles.find(pos).map(|(_, tile)| tile),
            Some(window) => window.tile(pos),
        };
        tile.map_or(&[], |tile| tile.occupants(self.tiling.place(chunk)))
    }
}

/// Writing.
impl Entities {
    #[inline(always)]
    fn at_mut(&mut self, slot: Slot) -> Option<&mut Resident> {
        if slot.index() < self.by_slot.len() {
            self.by_slot[slot.index()].as_mut()
        } else {
            self.in_a_tile_mut(slot)
        }
    }

    #[inline(never)]
    fn in_a_tile_mut(&mut self, slot: Slot) -> Option<&mut Resident> {
        let address = self.address(slot)?;
        self.home_mut(address).residents.get_mut(address.place as usize)
    }

    #[inline(always)]
    fn home_mut(&mut self, address: Address) -> &mut Tile {
        match &mut self.window {
            None => self.tiles.get_mut(address.tile),
            Some(window) => &mut window.tiles[usize::from(address.parity & 3)],
        }
    }

    #[inline(always)]
    fn resident_mut(&mut self, key: EntityKey) -> &mut Resident {
        self.at_mut(key.slot).filter(|resident| resident.key == key).expect(STALE_KEY)
    }

    #[inline]
    fn tile_mut(&mut self, pos: TilePos) -> &mut Tile {
        match &mut self.window {
            None => {
                let number = self.tiles.number(pos).unwrap_or_else(|| self.tiles.add(pos));
                self.tiles.get_mut(number)
            }
            Some(window) => window.tile_mut(pos),
        }
    }

    /// Whether an entity's chunk ticks. A yes is remembered for as long as the chunk's epoch lasts.
    #[inline]
    pub(super) fn is_ticking(&mut self, key: EntityKey, chunks: &Chunks) -> bool {
        let resident = self.resident_mut(key);
        let epoch = chunks.epoch(resident.entity.chunk);
        if resident.ticking_as_of != epoch && chunks.is_ticking(resident.entity.chunk) {
            resident.ticking_as_of = epoch;
        }
        resident.ticking_as_of == epoch
    }

    /// Moves an entity within its chunk.
    #[inline(always)]
    pub(super) fn set_position(&mut self, key: EntityKey, to: DVec3) {
        let (tiling, resident) = (self.tiling, self.resident_mut(key));
        resident.entity.position = to;
        if let (Some(listed_at), chunk) = (resident.listed_at, resident.entity.chunk) {
            self.tile_mut(tiling.tile(chunk)).occupant_mut(tiling.place(chunk), listed_at).position = to;
        }
    }

    /// Moves an entity to another chunk, and returns the place that it had in the list of the last.
    /// With that `place`, moving it back leaves both lists as they were.
    pub(super) fn change_chunk(&mut self, key: EntityKey, to: DVec3, place: Option<u32>) -> Option<u32> {
        let (from, chunk, left) = (self[key].chunk, ChunkPos::of(to), self.leave_list(key));
        let resident = self.resident_mut(key);
        (resident.entity.position, resident.entity.chunk, resident.ticking_as_of) = (to, chunk, 0);
        if left.is_some() {
            self.enter_list(key, place);
            if self.tiling.corner(from) != self.tiling.corner(chunk) {
                self.recount(self.tiling.corner(from), -1);
                self.recount(self.tiling.corner(chunk), 1);
            }
        }
        if self.tiling.tile(from) != self.tiling.tile(chunk) {
            self.reindex(self[key].id, !self[key].is_offline());
        }
        left
    }

    /// Adds an entity to its chunk's list, or takes it out.
    pub(super) fn set_listed(&mut self, key: EntityKey, listed: bool) {
        if listed != self.is_listed(key) {
            if listed {
                self.enter_list(key, None);
            } else {
                self.leave_list(key);
            }
            self.recount(self.tiling.corner(self[key].chunk), if listed { 1 } else { -1 });
            self.reindex(self[key].id, !self[key].is_offline());
        }
    }

    fn enter_list(&mut self, key: EntityKey, place: Option<u32>) {
        let (tiling, Entity { position, chunk, .. }) = (self.tiling, &self[key]);
        let (occupant, chunk) = (Occupant { slot: key.slot, position: *position }, *chunk);
        let tile = self.tile_mut(tiling.tile(chunk));
        let last = tile.enter(tiling.place(chunk), tiling.chunks_in_a_tile(), occupant, place);
        self.note_place(chunk, last);
        place.into_iter().for_each(|place| self.note_place(chunk, place));
    }

    fn leave_list(&mut self, key: EntityKey) -> Option<u32> {
        let (tiling, resident) = (self.tiling, self.resident_mut(key));
        let (place, chunk) = (resident.listed_at.take()?, resident.entity.chunk);
        self.tile_mut(tiling.tile(chunk)).leave(tiling.place(chunk), place);
        self.note_place(chunk, place);
        Some(place)
    }

    /// Tells whoever has a place in a chunk's list, if anyone has.
    fn note_place(&mut self, chunk: ChunkPos, listed_at: u32) {
        if let Some(occupant) = self.occupants(chunk).get(listed_at as usize) {
            self.at_mut(occupant.slot).expect(STALE_KEY).listed_at = Some(listed_at);
        }
    }

    pub(super) fn insert(&mut self, entity: Entity) -> EntityKey {
        let (pos, is_in_the_world) = (self.tiling.tile(entity.chunk), !entity.is_offline());
        let place = self.tile_mut(pos).residents.vacant_key() as u32;
        let is_character = entity.avatar().is_some();
        let address = Address { tile: 0, parity: pos.parity(), place, is_in_the_world, is_character };
        let slot = match &mut self.window {
            None => self.index.insert(entity.id, Address { tile: self.tiles.add(pos), ..address }),
            Some(window) => window.spawned.insert(entity.id, address),
        };
        let key = self.new_key(slot);
        let resident = Resident { key, listed_at: None, ticked_in: self.round, ticking_as_of: 0, entity };
        if self.are_in_tiles {
            self.tile_mut(pos).residents.insert(resident);
        } else {
            self.by_slot.resize_with(self.slots().len(), || None);
            self.by_slot[slot.index()] = Some(resident);
        }
        self.set_listed(key, is_in_the_world);
        key
    }

    fn new_key(&mut self, slot: Slot) -> EntityKey {
        self.last_generation = self.last_generation.wrapping_add(1);
        EntityKey { slot, generation: self.last_generation }
    }

    pub(super) fn remove(&mut self, key: EntityKey) -> Entity {
        self.set_listed(key, false);
        let address = self.address(key.slot).expect(STALE_KEY);
        let by_slot = self.by_slot.get_mut(key.slot.index()).and_then(Option::take);
        let entity =
            by_slot.unwrap_or_else(|| self.home_mut(address).residents.remove(address.place as usize)).entity;
        self.window.iter_mut().for_each(|window| window.spawned.remove(entity.id));
        self.reindex(entity.id, false);
        entity
    }

    fn recount(&mut self, corner: Corner, by: i32) {
        if let Some(window) = &mut self.window {
            return window.recounted.push((corner, by));
        }
        let populations = &mut self.populations[corner.parity()];
        let population = populations.entry(corner).or_default();
        let crowd = |population: u32| if population >= CROWD { population as usize } else { 0 };
        self.in_crowds -= crowd(*population);
        *population = population.checked_add_signed(by).expect("an entity leaves a core once");
        self.in_crowds += crowd(*population);
        if *population == 0 {
            populations.remove(&corner);
        }
    }

    /// Brings an entity's address up to date, and moves it to the tile that it is in. A fork leaves that to its region.
    pub(super) fn reindex(&mut self, id: EntityId, is_in_the_world: bool) {
        if let Some(window) = &mut self.window {
            window.reindexed.insert(id, is_in_the_world);
            return;
        }
        let Some((slot, old)) = self.index.find(id) else { return };
        match self.key_at(slot).map(|key| self.tiling.tile(self[key].chunk)) {
            None => self.index.remove(id),
            Some(pos) => {
                let (tile, mut place) = (self.tiles.add(pos), old.place);
                if tile != old.tile && self.are_in_tiles {
                    let resident = self.tiles.get_mut(old.tile).residents.remove(place as usize);
                    place = self.tiles.get_mut(tile).residents.insert(resident) as u32;
                }
                self.index.set(slot, Address { tile, parity: pos.parity(), place, is_in_the_world, ..old });
            }
        }
        self.tiles.free_if_blank(old.tile);
    }
}

const STALE_KEY: &str = "a key was used after its entity had left";

impl ops::Index<EntityKey> for Entities {
    type Output = Entity;

    #[inline(always)]
    fn index(&self, key: EntityKey) -> &Entity {
        self.get(key).expect(STALE_KEY)
    }
}

impl ops::IndexMut<EntityKey> for Entities {
    #[inline(always)]
    fn index_mut(&mut self, key: EntityKey) -> &mut Entity {
        &mut self.resident_mut(key).entity
    }
}

/// For a slot that is known to be in use, such as one in a chunk's list.
impl ops::Index<Slot> for Entities {
    type Output = Entity;

    #[inline]
    fn index(&self, slot: Slot) -> &Entity {
        &self.at(slot).expect(STALE_KEY).entity
    }
}
