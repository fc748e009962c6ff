//! Lending windows to forks, and marking who has ticked.

use marchland_shared::model::{ChunkPos, EntityId};

use super::{Entities, EntityKey, Window, index::Address};
use crate::state::tiling::Corner;

/// In a region.
impl Entities {
    /// The cores of one parity that have listed entities, each with how many.
    pub fn populations(&self, parity: usize) -> impl Iterator<Item = (Corner, u32)> {
        self.populations[parity].iter().map(|(corner, count)| (*corner, *count))
    }

    /// From now on, no entity that is here has ticked. One that comes later counts as having ticked.
    pub(in crate::state) fn begin_round(&mut self) {
        self.round = self.round.wrapping_add(1);
        if !std::mem::replace(&mut self.are_in_tiles, true) {
            for resident in std::mem::take(&mut self.by_slot).into_iter().flatten() {
                let (slot, pos) = (resident.key.slot, self.tiling.tile(resident.entity.chunk));
                let (tile, old) = (self.tiles.add(pos), self.address(slot).expect("every entity is indexed"));
                let place = self.tiles.get_mut(tile).residents.insert(resident) as u32;
                self.index.set(slot, Address { tile, parity: pos.parity(), place, ..old });
            }
        }
    }

    /// Keeps the entities by slot, until the next round.
    pub(in crate::state) fn take_out_of_tiles(&mut self) {
        if std::mem::take(&mut self.are_in_tiles) {
            self.by_slot.resize_with(self.slots().len(), || None);
            for resident in self.tiles.take_residents() {
                let slot = resident.key.slot;
                self.by_slot[slot.index()] = Some(resident);
            }
        }
    }

    /// Marks a listed entity as having ticked in this round. Returns false if it has already.
    #[inline]
    pub(in crate::state) fn mark_ticked(&mut self, key: EntityKey) -> bool {
        let (round, resident) = (self.round, self.resident_mut(key));
        resident.listed_at.is_some() && std::mem::replace(&mut resident.ticked_in, round) != round
    }

    /// The entities that have yet to tick in this round.
    pub fn unticked(&self) -> Vec<EntityKey> {
        let residents = self.tiles.iter().flat_map(|tile| &tile.residents);
        residents.filter(|(_, it)| it.ticked_in != self.round).map(|(_, it)| it.key).collect()
    }

    /// The entities of a fork, which has none until it [opens](Self::swap_window) a window.
    pub(in crate::state) fn fork(&self) -> Self {
        let (by_slot, tiles, populations) = Default::default();
        Self {
            index: self.index.freeze(),
            by_slot,
            tiles,
            window: Some(Box::default()),
            populations,
            ..*self
        }
    }

    pub(in crate::state) fn lend(&mut self, corner: Corner) -> Window {
        Window::take(&mut self.tiles, corner)
    }

    pub(in crate::state) fn take_back(&mut self, window: &mut Window) {
        let numbers = window.put_back(&mut self.tiles);
        window.recounted.iter().for_each(|(corner, by)| self.recount(*corner, *by));
        for (id, is_in_the_world) in window.presences() {
            if let Some((_, address)) = window.spawned.find(id) {
                let tile = numbers[usize::from(address.parity)].expect("a tile with a resident is kept");
                self.give_key(id, Address { tile, ..address });
            }
            self.reindex(id, is_in_the_world);
        }
    }

    /// Replaces the provisional key of an entity that a fork has spawned.
    fn give_key(&mut self, id: EntityId, address: Address) {
        let slot = self.index.insert(id, address);
        let (key, tiling) = (self.new_key(slot), self.tiling);
        let resident = &mut self.tiles.get_mut(address.tile).residents[address.place as usize];
        resident.key = key;
        if let (Some(place), chunk) = (resident.listed_at, resident.entity.chunk) {
            self.tile_mut(tiling.tile(chunk)).occupant_mut(tiling.place(chunk), place).slot = slot;
        }
    }
}

/// In a fork.
impl Entities {
    /// Opens a window. Swapping again closes it.
    pub(in crate::state) fn swap_window(&mut self, window: &mut Window) {
        std::mem::swap(self.window.as_deref_mut().expect("only a fork has a window"), window);
    }

    /// The listed entities in the core of the window that is open, chunk by chunk.
    pub fn in_core(&self) -> impl Iterator<Item = EntityKey> {
        let chunks = self.window.iter().flat_map(|window| self.tiling.core(window.corner).chunks());
        chunks.flat_map(|chunk| self.occupants(chunk)).filter_map(|occupant| self.key_at(occupant.slot))
    }

    /// Whether all within this many reaches of a chunk is at hand. In a region it always is.
    #[inline]
    pub fn has_room(&self, chunk: ChunkPos, reaches: u32) -> bool {
        self.window.as_ref().is_none_or(|window| self.tiling.inside(window.corner, reaches).contains(chunk))
    }

    /// Whether an entity is in the world, if that may have changed in the window that is open.
    pub(in crate::state) fn presence_in_window(&self, id: EntityId) -> Option<bool> {
        self.window.as_ref()?.reindexed.get(&id).copied()
    }

    /// Whether an entity was in the world when the pass began, or is now if this is no fork.
    pub(in crate::state) fn is_indexed_in_the_world(&self, id: EntityId) -> bool {
        self.index.find(id).is_some_and(|(_, address)| address.is_in_the_world)
    }
}
