//! Where each entity is kept, by its slot and by its id.

use marchland_shared::model::EntityId;
use rustc_hash::FxHashMap;
use slab::Slab;

use super::keys::Slot;

#[derive(Clone, Copy)]
pub(super) struct Address {
    /// The tile's number in the region, and its parity, by which a window finds it.
    pub tile: u32,
    pub parity: u8,
    /// Among the tile's residents.
    pub place: u32,
    /// False for a character that is offline.
    pub is_in_the_world: bool,
    pub is_character: bool,
}

#[derive(Default)]
pub(super) struct Index {
    first_slot: u32,
    addresses: Slab<Address>,
    /// It is never iterated, so its order affects nothing.
    by_id: FxHashMap<EntityId, Slot>,
    slots_used: u32,
    characters: usize,
}

impl Index {
    /// For what a fork spawns. Its slots are none of a region's.
    pub fn provisional() -> Self {
        Self { first_slot: 1 << 31, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.addresses.len()
    }

    pub fn characters(&self) -> usize {
        self.characters
    }

    /// How many slots have ever been in use.
    pub fn slots_used(&self) -> u32 {
        self.slots_used
    }

    #[inline]
    pub fn slot(&self, id: EntityId) -> Option<Slot> {
        self.by_id.get(&id).copied()
    }

    #[inline]
    pub fn address(&self, slot: Slot) -> Option<Address> {
        self.addresses.get(slot.0.wrapping_sub(self.first_slot) as usize).copied()
    }

    pub fn find(&self, id: EntityId) -> Option<(Slot, Address)> {
        self.slot(id).and_then(|slot| Some((slot, self.address(slot)?)))
    }

    pub fn insert(&mut self, id: EntityId, address: Address) -> Slot {
        let number = self.addresses.insert(address) as u32;
        self.slots_used = self.slots_used.max(number + 1);
        self.characters += usize::from(address.is_character);
        let slot = Slot(self.first_slot + number);
        assert!(self.by_id.insert(id, slot).is_none(), "entity {id} is here twice");
        slot
    }

    pub fn set(&mut self, slot: Slot, address: Address) {
        self.addresses[(slot.0 - self.first_slot) as usize] = address;
    }

    pub fn remove(&mut self, id: EntityId) {
        if let Some(slot) = self.by_id.remove(&id) {
            let address = self.addresses.remove((slot.0 - self.first_slot) as usize);
            self.characters -= usize::from(address.is_character);
        }
    }
}
