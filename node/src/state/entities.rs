//! A region's entities in memory, found by key or by id.

use std::{
    hash::BuildHasher,
    ops::{Index, IndexMut},
};

use glam::DVec3;
use hashbrown::HashTable;
use marchland_shared::model::EntityId;
use rustc_hash::FxBuildHasher;
use slab::Slab;

use super::entity::Entity;

/// A place in a region's memory for one entity. It is used again once that entity has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(u32);

impl Slot {
    /// A slot that no entity ever has.
    pub(super) const NONE: Self = Self(u32::MAX);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Names one entity for as long as it stays in this region. It never names the next entity in the same slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntityKey {
    slot: Slot,
    generation: u32,
}

impl EntityKey {
    #[inline]
    pub fn slot(self) -> Slot {
        self.slot
    }
}

#[derive(Default)]
pub struct Entities {
    /// Each entity, with the generation of its key.
    slab: Slab<(u32, Entity)>,
    /// A copy of each entity's position, by slot, so that a search for neighbours reads little memory.
    positions: Vec<DVec3>,
    /// Finds a slot by its entity's id. It is never iterated, so its order affects nothing.
    by_id: HashTable<Slot>,
    last_generation: u32,
}

impl Entities {
    #[inline]
    pub fn get(&self, key: EntityKey) -> Option<&Entity> {
        let (generation, entity) = self.slab.get(key.slot.index())?;
        (*generation == key.generation).then_some(entity)
    }

    #[inline]
    pub fn key(&self, id: EntityId) -> Option<EntityKey> {
        self.key_at(*self.by_id.find(hash(id), |slot| self[*slot].id == id)?)
    }

    /// The key of the entity that is in a slot now, if any.
    #[inline]
    pub fn key_at(&self, slot: Slot) -> Option<EntityKey> {
        self.slab.get(slot.index()).map(|(generation, _)| EntityKey { slot, generation: *generation })
    }

    /// Every slot that has been used, whether or not it holds an entity now.
    pub fn slots(&self) -> impl ExactSizeIterator<Item = Slot> + use<> {
        (0..self.positions.len() as u32).map(Slot)
    }

    pub fn iter(&self) -> impl Iterator<Item = (EntityKey, &Entity)> {
        self.slab.iter().map(|(index, (generation, entity))| {
            (EntityKey { slot: Slot(index as u32), generation: *generation }, entity)
        })
    }

    #[inline]
    pub fn position(&self, slot: Slot) -> DVec3 {
        self.positions[slot.index()]
    }

    #[inline]
    pub(super) fn set_position(&mut self, key: EntityKey, to: DVec3) {
        (self[key].position, self.positions[key.slot.index()]) = (to, to);
    }

    pub(super) fn insert(&mut self, entity: Entity) -> EntityKey {
        let (id, slot) = (entity.id, Slot(self.slab.vacant_key() as u32));
        assert!(self.key(id).is_none(), "entity {id} is here twice");
        self.positions.resize(self.positions.len().max(slot.index() + 1), entity.position);
        self.positions[slot.index()] = entity.position;
        self.last_generation = self.last_generation.wrapping_add(1);
        self.slab.insert((self.last_generation, entity));
        self.by_id.insert_unique(hash(id), slot, |slot| hash(self.slab[slot.index()].1.id));
        EntityKey { slot, generation: self.last_generation }
    }

    pub(super) fn remove(&mut self, key: EntityKey) -> Entity {
        let indexed = self.by_id.find_entry(hash(self[key].id), |slot| *slot == key.slot);
        indexed.expect("every entity is indexed").remove();
        self.slab.remove(key.slot.index()).1
    }
}

const STALE_KEY: &str = "a key was used after its entity had left";

impl Index<EntityKey> for Entities {
    type Output = Entity;

    #[inline]
    fn index(&self, key: EntityKey) -> &Entity {
        self.get(key).expect(STALE_KEY)
    }
}

impl IndexMut<EntityKey> for Entities {
    #[inline]
    fn index_mut(&mut self, key: EntityKey) -> &mut Entity {
        let found =
            self.slab.get_mut(key.slot.index()).filter(|(generation, _)| *generation == key.generation);
        &mut found.expect(STALE_KEY).1
    }
}

/// For a slot that is known to be in use, such as one in a chunk's list.
impl Index<Slot> for Entities {
    type Output = Entity;

    #[inline]
    fn index(&self, slot: Slot) -> &Entity {
        &self.slab[slot.index()].1
    }
}

#[inline]
fn hash(id: EntityId) -> u64 {
    FxBuildHasher.hash_one(id)
}
