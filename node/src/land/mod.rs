//! The sections that one region holds, and everything in them.
//!
//! Every durable change goes through here and is noted in the journal, so a commit always holds
//! all of them. Nothing here does I/O or reads a clock.

mod attrs;
mod avatars;
mod entity;
mod grid;
mod journal;
mod locals;
mod motion;
mod notes;
mod plots;
mod search;
mod tasks;
mod terrain;
mod tracking;
mod trees;

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    hash::BuildHasher,
};

use hashbrown::HashTable;

use marchland_shared::model::{
    ChunkPos, EntityId, Extras, Level, Location, Refusal, Section, SectionPos, SectionSize, Value, World,
};
use rustc_hash::FxBuildHasher;
use slab::Slab;

pub use self::{
    attrs::{Attrs, Path},
    entity::{Entity, Saved},
    grid::Terrain,
    notes::{Name, Note, Notes, OffTick},
    plots::{Held, Parcel},
    terrain::{Edits, Order},
};
use self::{grid::Grid, journal::Journal, plots::Plot};

const ASIDE_TICKS: u32 = 200;

/// An entity's place in its region's memory. Valid until the entity leaves the region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(u32);

impl Key {
    fn at(self) -> usize {
        self.0 as usize
    }
}

pub struct Land {
    pub world: World,
    pub size: SectionSize,
    plots: BTreeMap<SectionPos, Plot>,
    entities: Slab<Entity>,
    /// Each entity's again, by key, so that a search for neighbours reads little memory.
    positions: Vec<glam::DVec3>,
    /// By their entities' ids. Never iterated, so its order shows nowhere.
    keys: HashTable<Key>,
    /// The order of the last tick, as [`Self::line_up`] gave it.
    pub lineup: Vec<Key>,
    /// Since the last tick began.
    searched: Cell<bool>,
    pub grid: Grid,
    journal: Journal,
    /// The section that holds each of the region's own values.
    locals: BTreeMap<&'static str, SectionPos>,
    /// The corners of each, and the ticks that it has left.
    holds: BTreeMap<(ChunkPos, ChunkPos), u32>,
    last_order: u64,
    ticks: u64,
    /// Every section that has a note or a ticket that expires. A tick looks at no other.
    timed: BTreeSet<SectionPos>,
    /// The columns that have been edited since players were last shown them. `None` is a whole chunk.
    pub edited: BTreeMap<ChunkPos, BTreeSet<Option<u8>>>,
}

impl std::ops::Index<Key> for Land {
    type Output = Entity;

    #[inline]
    fn index(&self, key: Key) -> &Entity {
        &self.entities[key.at()]
    }
}

impl Land {
    /// `spread` is as for a [`Grid`].
    pub fn new(world: World, size: SectionSize, spread: Option<u32>) -> Self {
        let (plots, entities, keys, journal, locals, holds) = Default::default();
        Self {
            world,
            size,
            plots,
            entities,
            positions: Vec::new(),
            lineup: Vec::new(),
            searched: Cell::new(false),
            keys,
            grid: Grid::new(size, spread),
            journal,
            locals,
            holds,
            last_order: 0,
            ticks: 0,
            timed: BTreeSet::new(),
            edited: BTreeMap::new(),
        }
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<&Entity> {
        self.entities.get(key.at())
    }

    #[inline]
    pub fn key(&self, id: EntityId) -> Option<Key> {
        self.keys.find(hash(id), |key| self[*key].id == id).copied()
    }

    /// Every key that is or might be in use. Check each with [`Self::get`].
    pub fn keys(&self) -> impl ExactSizeIterator<Item = Key> + use<> {
        (0..self.positions.len() as u32).map(Key)
    }

    /// Whether a ticket has its chunk tick, now or once the terrain is there.
    pub fn is_live(&self, key: Key) -> bool {
        self.grid.is_awake(self[key].chunk)
    }

    #[inline]
    pub fn is_ticking(&mut self, key: Key) -> bool {
        self.grid.ticks(key, self.entities[key.at()].chunk)
    }

    pub fn set_aside(&mut self, key: Key, why: String) {
        self.entities[key.at()].aside = Some((why, ASIDE_TICKS).into());
    }

    /// Sets it aside until it is reinstated.
    pub fn suspend(&mut self, key: Key, why: String) {
        self.entities[key.at()].aside = Some((why, u32::MAX).into());
    }

    /// False if it was not suspended.
    pub fn reinstate(&mut self, key: Key) -> bool {
        self[key].is_suspended().then(|| self.entities[key.at()].aside = None).is_some()
    }

    /// Whether it is set aside for this tick, which then counts.
    pub fn sits_out(&mut self, key: Key) -> bool {
        let aside = &mut self.entities[key.at()].aside;
        aside.take_if(|aside| aside.1 == 0);
        aside.as_mut().map(|aside| aside.1 -= 1).is_some()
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

    #[inline]
    pub fn location(&self, key: Key) -> Location {
        self.world.name.at(self[key].position)
    }

    /// For a durable change, which raises the entity's version.
    pub fn change(&mut self, key: Key) -> &mut Entity {
        let entity = self.rewritten(key);
        entity.version += 1;
        entity
    }

    /// For a durable change that callers cannot tell from the entity's version.
    pub fn rewritten(&mut self, key: Key) -> &mut Entity {
        self.rewrite(key);
        &mut self.entities[key.at()]
    }

    pub fn extras(&mut self, key: Key) -> &mut Extras {
        self.rewritten(key).extras.get_or_insert_default()
    }

    pub fn set(&mut self, key: Key, path: Path, value: Option<Value>) -> Result<(), Refusal> {
        let Entity { attrs, class, .. } = &mut self.entities[key.at()];
        let unshown = attrs.unshown;
        if attrs.replace(class, path, value)?.as_ref() == attrs.get(class, path) {
            attrs.unshown = unshown;
            return Ok(());
        }
        match class.slot(path.name).is_some_and(|slot| class.slots[slot].1.volatile) {
            true => self.entities[key.at()].moved(),
            false => _ = self.change(key),
        }
        Ok(())
    }

    /// For a change that may yet be undone. If it stands, call [`Self::change`].
    pub fn attrs_mut(&mut self, key: Key) -> &mut Attrs {
        &mut self.entities[key.at()].attrs
    }

    /// Takes in entities that are in the store already, with their whole trees.
    pub fn admit(&mut self, entities: Vec<Entity>) {
        let keys: Vec<_> = entities.into_iter().map(|entity| self.insert(entity)).collect();
        self.link(&keys);
    }

    /// Adds an entity that the store has yet to hear of.
    pub fn spawn(&mut self, entity: Entity) {
        let key = self.insert(entity);
        self.rewrite(key);
        self.journal.turnover.created += 1;
    }

    fn insert(&mut self, entity: Entity) -> Key {
        let id = entity.id;
        assert!(self.key(id).is_none(), "entity {id} is here twice");
        let key = Key(self.entities.vacant_key() as u32);
        self.positions.resize(self.positions.len().max(key.at() + 1), entity.position);
        self.positions[key.at()] = entity.position;
        self.entities.insert(entity);
        self.keys.insert_unique(hash(id), key, |key| hash(self.entities[key.at()].id));
        self.enter_section(key);
        self.enter_chunk(key);
        key
    }

    fn extract(&mut self, key: Key) -> Entity {
        self.leave_section(key, self.home(key));
        self.leave_chunk(key);
        let entity = self.entities.remove(key.at());
        self.keys.find_entry(hash(entity.id), |other| *other == key).expect("it has a key").remove();
        entity
    }

    fn enter_section(&mut self, key: Key) {
        let (home, id) = (self.home(key), self[key].id);
        self.plots.get_mut(&home).expect("an entity is only put on held land").members.insert(id, key);
    }

    fn leave_section(&mut self, key: Key, home: SectionPos) {
        self.plots.get_mut(&home).map(|plot| plot.members.remove(&self.entities[key.at()].id));
    }

    fn enter_chunk(&mut self, key: Key) {
        let entity = &self.entities[key.at()];
        if !entity.is_offline() {
            self.grid.enter(entity.chunk, key);
        }
        entity.ticket().into_iter().for_each(|rect| self.grid.cover(rect, Level::Ticking));
    }

    fn leave_chunk(&mut self, key: Key) {
        let entity = &self.entities[key.at()];
        self.grid.leave(entity.chunk, key);
        entity.ticket().into_iter().for_each(|rect| self.grid.uncover(rect, Level::Ticking));
    }
}

#[inline]
fn hash(id: EntityId) -> u64 {
    FxBuildHasher.hash_one(id)
}
