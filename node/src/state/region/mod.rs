//! [`RegionState`]: the parts of a region together, and the only code that can change them.
//!
//! Its fields are private to this folder, and it never lends a part mutably. So a change that skips the journal
//! does not compile. This file reads. The others write:
//!
//! - [`write_entities`], [`write_sections`] and [`write_terrain`] hold every change that is stored or seen.
//! - [`undo`] takes those changes back to a savepoint.
//! - [`commit`] turns the journal into a commit, and [`transfer`] takes sections in and gives them up.
//! - [`loading`] decides which terrain is in memory, which is never stored.
//! - [`fork`] lends part of the region to another thread, which defers its [`shared_writes`].

mod commit;
#[cfg(test)]
mod describe;
mod fork;
mod loading;
mod shared_writes;
mod sharing;
mod transfer;
mod undo;
mod write_entities;
mod write_sections;
mod write_terrain;

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    ops::{Index, RangeInclusive},
};

use marchland_shared::{
    model::{
        ChunkPos, EntityId, Globals, Location, Section, SectionPos, SectionSize, Tick, World, WorldName,
    },
    wire::Shared,
};

use self::{fork::Fork, undo::UndoLog};
pub use self::{
    fork::{Footprint, ForkResult, TurnFor, WaitForTurn},
    loading::{Edits, TerrainOrder},
    transfer::SectionTransfer,
    undo::{Savepoint, TerrainEdit},
    write_entities::{AttrsDraft, Save},
};
use super::{
    chunks::Chunks,
    entities::{Entities, EntityKey},
    entity::Entity,
    freezable::Freezable,
    journal::Journal,
    notes::{Note, NoteKey, terrain_notes},
    outbox::Outbox,
    sections::Sections,
    terrains::{Terrain, Terrains},
    tiling::Tiling,
};

/// The columns of each chunk that have been edited. `None` stands for the whole chunk.
pub type EditedColumns = BTreeMap<ChunkPos, BTreeSet<Option<u8>>>;

pub struct RegionState {
    world: World,
    size: SectionSize,
    entities: Entities,
    terrains: Terrains,
    sections: Freezable<Sections>,
    chunks: Freezable<Chunks>,
    /// The section whose notes hold each of the region's own values.
    local_homes: BTreeMap<&'static str, SectionPos>,
    /// In the global region these are its own values. In any other they are the last that it published.
    globals: Shared<Globals>,
    globals_changed: bool,
    outbox: Outbox,
    /// What has been edited since players were last sent a frame.
    unshown_terrain: EditedColumns,
    journal: Journal,
    undo: UndoLog,
    /// Whether a hook has looked for neighbours since the last tick began.
    searched: Cell<bool>,
    /// `None` in the region itself.
    fork: Option<Box<Fork>>,
}

impl Index<EntityKey> for RegionState {
    type Output = Entity;

    #[inline(always)]
    fn index(&self, key: EntityKey) -> &Entity {
        &self.entities[key]
    }
}

impl RegionState {
    /// `reach` is the game's, in blocks.
    pub fn new(world: World, size: SectionSize, reach: u32, has_terrain: bool) -> Self {
        Self {
            world,
            size,
            entities: Entities::new(Tiling::new(reach)),
            terrains: Terrains::new(Tiling::new(reach)),
            sections: Freezable::default(),
            chunks: Freezable::new(Chunks::new(size, has_terrain.then(|| reach.div_ceil(16)))),
            local_homes: BTreeMap::new(),
            globals: Shared::default(),
            globals_changed: false,
            outbox: Outbox::default(),
            unshown_terrain: EditedColumns::new(),
            journal: Journal::default(),
            undo: UndoLog::default(),
            searched: Cell::new(false),
            fork: None,
        }
    }

    /// The region's world, with its border where it is now.
    #[inline]
    pub fn world(&self) -> &World {
        &self.world
    }

    #[inline]
    pub fn size(&self) -> SectionSize {
        self.size
    }

    #[inline]
    pub fn entities(&self) -> &Entities {
        &self.entities
    }

    pub fn sections(&self) -> &Sections {
        &self.sections
    }

    #[inline]
    pub fn chunks(&self) -> &Chunks {
        &self.chunks
    }

    #[inline]
    pub fn terrain(&self, chunk: ChunkPos) -> Option<&Terrain> {
        self.terrains.get(chunk)
    }

    pub fn globals(&self) -> &Globals {
        &self.globals
    }

    pub(super) fn local_homes(&self) -> &BTreeMap<&'static str, SectionPos> {
        &self.local_homes
    }

    #[inline]
    pub(super) fn searched(&self) -> &Cell<bool> {
        &self.searched
    }

    pub fn outbox(&self) -> &Outbox {
        &self.outbox
    }

    #[inline]
    pub fn get(&self, key: EntityKey) -> Option<&Entity> {
        self.entities.get(key)
    }

    #[inline]
    pub fn key(&self, id: EntityId) -> Option<EntityKey> {
        self.entities.key(id)
    }

    #[inline]
    pub fn location(&self, key: EntityKey) -> Location {
        self.world.name.at(self[key].position)
    }

    /// The section that an entity is in.
    pub fn home(&self, key: EntityKey) -> SectionPos {
        self.size.of_chunk(self[key].chunk)
    }

    /// Whether a ticket has an entity's chunk tick, now or once the terrain is there.
    pub fn is_live(&self, key: EntityKey) -> bool {
        self.chunks.is_awake(self[key].chunk)
    }

    pub fn is_global(&self) -> bool {
        self.world.name == Section::GLOBAL.world
    }

    /// Whether it is a region of things.
    pub fn has_things(&self) -> bool {
        self.world.name == WorldName::THINGS
    }

    pub fn section(&self, pos: SectionPos) -> Section {
        Section { world: self.world.name, pos }
    }

    pub fn owns(&self, pos: SectionPos) -> bool {
        self.sections.get(pos).is_some()
    }

    /// Whether a location is in one of this region's sections, and inside the border.
    pub fn contains(&self, location: &Location) -> bool {
        let section = self.size.of_location(location);
        section.world == self.world.name && self.owns(section.pos) && self.world.contains(location)
    }

    pub fn clock(&self, pos: SectionPos) -> Tick {
        self.sections.clock(pos)
    }

    pub fn note(&self, pos: SectionPos, key: &NoteKey) -> Option<&Note> {
        self.sections.get(pos)?.notes.get(key)
    }

    pub(super) fn notes(
        &self,
        pos: SectionPos,
        keys: RangeInclusive<NoteKey>,
    ) -> impl DoubleEndedIterator<Item = (&NoteKey, &Note)> {
        self.sections.get(pos).map(|section| section.notes.range(keys)).into_iter().flatten()
    }

    /// The notes that hold a chunk's edits: the pieces of a whole replacement, and then single tiles.
    pub(super) fn terrain_notes(&self, chunk: ChunkPos) -> impl Iterator<Item = (&NoteKey, &Note)> {
        let section =
            self.sections.get(self.size.of_chunk(chunk)).filter(|section| section.notes.count() > 0);
        section.into_iter().flat_map(move |section| terrain_notes(section.notes.as_map(), chunk))
    }
}
