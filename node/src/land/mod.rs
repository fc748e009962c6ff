//! The sections that one region holds, and everything in them.
//!
//! Every durable change goes through here and is noted in the journal, so a commit always holds
//! all of them. Nothing here does I/O or reads a clock.

mod attrs;
mod entity;
mod grid;
mod journal;
mod motion;
mod plots;
mod trees;

use std::collections::BTreeMap;

use marchland_shared::model::{EntityId, Location, Refusal, Section, SectionPos, SectionSize, Value, World};
use rustc_hash::FxHashMap;
use slab::Slab;

pub use self::{
    attrs::{Attrs, Path},
    entity::{Entity, Saved},
    plots::{Held, Parcel},
};
use self::{grid::Grid, journal::Journal, plots::Plot};

/// An entity's place in its region's memory. Valid until the entity leaves the region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(usize);

pub struct Land {
    pub world: World,
    size: SectionSize,
    plots: BTreeMap<SectionPos, Plot>,
    entities: Slab<Entity>,
    /// Never iterated, so its order shows nowhere.
    keys: FxHashMap<EntityId, Key>,
    pub grid: Grid,
    journal: Journal,
}

impl std::ops::Index<Key> for Land {
    type Output = Entity;

    fn index(&self, key: Key) -> &Entity {
        &self.entities[key.0]
    }
}

impl Land {
    pub fn new(world: World, size: SectionSize) -> Self {
        let (entities, keys, journal) = Default::default();
        Self { world, size, plots: BTreeMap::new(), entities, keys, grid: Grid::new(size), journal }
    }

    pub fn key(&self, id: EntityId) -> Option<Key> {
        self.keys.get(&id).copied()
    }

    /// Every key that is or might be in use. Check each with [`Self::is_live`].
    pub fn keys(&self) -> impl Iterator<Item = Key> + use<> {
        (0..self.entities.capacity()).map(Key)
    }

    /// Whether there is such an entity, and its chunk is loaded.
    pub fn is_live(&self, key: Key) -> bool {
        self.entities
            .get(key.0)
            .is_some_and(|entity| entity.load_radius > 0 || self.grid.is_loaded(entity.chunk))
    }

    pub fn section(&self, pos: SectionPos) -> Section {
        Section { world: self.world.name, pos }
    }

    pub fn home(&self, key: Key) -> SectionPos {
        self.size.of_chunk(self[key].chunk)
    }

    pub fn holds(&self, pos: SectionPos) -> bool {
        self.plots.contains_key(&pos)
    }

    /// Whether a location is on this region's land.
    pub fn contains(&self, location: &Location) -> bool {
        let section = self.size.of_location(location);
        section.world == self.world.name && self.holds(section.pos) && self.world.contains(location)
    }

    pub fn location(&self, key: Key) -> Location {
        self.world.name.at(self[key].position)
    }

    /// For a durable change, which raises the entity's version.
    pub fn change(&mut self, key: Key) -> &mut Entity {
        self.note(key);
        let entity = &mut self.entities[key.0];
        entity.version += 1;
        entity
    }

    pub fn set(&mut self, key: Key, path: Path, value: Option<Value>) -> Result<(), Refusal> {
        let Entity { attrs, class, .. } = &mut self.entities[key.0];
        if attrs.replace(class, path, value)?.as_ref() != attrs.get(class, path) {
            self.change(key);
        }
        Ok(())
    }

    /// For a change that may yet be undone. If it stands, call [`Self::change`].
    pub fn attrs_mut(&mut self, key: Key) -> &mut Attrs {
        &mut self.entities[key.0].attrs
    }

    /// Takes in entities that are in the store already, with their whole trees.
    pub fn admit(&mut self, entities: Vec<Entity>) {
        let keys: Vec<_> = entities.into_iter().map(|entity| self.insert(entity)).collect();
        self.link(&keys);
    }

    /// Adds an entity that the store has yet to hear of.
    pub fn spawn(&mut self, entity: Entity) {
        let key = self.insert(entity);
        self.note(key);
    }

    fn insert(&mut self, entity: Entity) -> Key {
        let key = Key(self.entities.vacant_key());
        assert!(self.keys.insert(entity.id, key).is_none(), "entity {} is here twice", entity.id);
        self.entities.insert(entity);
        self.index(key);
        key
    }

    fn extract(&mut self, key: Key) -> Entity {
        self.unindex(key);
        let entity = self.entities.remove(key.0);
        self.keys.remove(&entity.id);
        entity
    }

    /// Lists an entity under its chunk and section.
    fn index(&mut self, key: Key) {
        let (home, entity) = (self.home(key), &self.entities[key.0]);
        self.plots.get_mut(&home).expect("an entity is only put on held land").members.insert(entity.id, key);
        self.grid.enter(entity.chunk, key);
        entity.ticket().into_iter().for_each(|rect| self.grid.cover(rect));
    }

    fn unindex(&mut self, key: Key) {
        let (home, entity) = (self.home(key), &self.entities[key.0]);
        self.plots.entry(home).and_modify(|plot| {
            plot.members.remove(&entity.id);
        });
        self.grid.leave(entity.chunk, key);
        entity.ticket().into_iter().for_each(|rect| self.grid.uncover(rect));
    }
}
