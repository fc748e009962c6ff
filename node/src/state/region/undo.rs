//! Savepoints, and taking writes back to one.
//!
//! While a savepoint is open, each write keeps the value that it replaced. Rolling back puts those values back in
//! reverse order, and cuts the journal, the outbox and a fork's deferred writes to the lengths that they had.

use glam::DVec3;
use marchland_shared::{
    model::{
        ChunkPos, EntityId, Extras, Facing, Globals, SectionPos, TicketId, Value, limits, size_of_entry,
    },
    wire::Shared,
};
use thin_vec::ThinVec;

use super::RegionState;
use crate::state::{
    attrs::{Attrs, Path},
    class::ClassLayout,
    entities::EntityKey,
    entity::{Entity, Saved, SetAside},
    journal::JournalMark,
    names::AttrName,
    notes::{Note, NoteKey},
    outbox::OutboxMark,
    sections::LoadedTicket,
    terrains::Terrain,
};

/// Past this many bytes of replaced values the log is dropped, so that a hook in an endless loop cannot fill memory.
const LIMIT_BYTES: usize = 64 << 20;

/// What one write replaced.
pub(super) enum Undo {
    /// With the entity's version.
    Saved(EntityKey, Saved, u64),
    Attribute(EntityKey, OldAttribute),
    /// With the version of the game that had written them.
    Attributes(EntityKey, Box<Attrs>, u32),
    Velocity(EntityKey, DVec3),
    Facing(EntityKey, Facing),
    /// With the entity's place in its chunk's list, if it left that chunk.
    Position(EntityKey, DVec3, Option<u32>),
    Vehicle(EntityKey, Option<EntityId>),
    Riders(EntityKey, ThinVec<EntityId>),
    Pinned(EntityKey, bool),
    SetAside(EntityKey, Option<Box<SetAside>>),
    Extras(EntityKey, Option<Box<Extras>>),
    Spawn(EntityKey),
    Note(SectionPos, Box<(NoteKey, Option<Note>)>),
    LocalHome(&'static str, Option<SectionPos>),
    /// What a fork had set one of the region's own values to.
    ForkLocal(&'static str, Option<Box<(Value, SectionPos)>>),
    Ticket(SectionPos, Box<(TicketId, Option<LoadedTicket>)>),
    /// With whether they had changed since the last commit.
    Globals(Shared<Globals>, bool),
    /// With whether players had been shown the part that was edited.
    Terrain(ChunkPos, TerrainEdit, bool),
}

impl Undo {
    /// Roughly how much memory it keeps in use.
    #[inline(always)]
    fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Attribute(_, old) => old.value.as_ref().map_or(0, |value| size_of_entry("", value)),
                Self::Extras(_, Some(extras)) => extras.whole_size(),
                Self::Note(_, old) => match &old.1 {
                    Some(Note::Value(value)) => size_of_entry("", value),
                    Some(Note::Bytes(bytes)) => bytes.len(),
                    Some(Note::Row(row)) => row.json.len(),
                    _ => 0,
                },
                Self::ForkLocal(_, Some(old)) => size_of_entry("", &old.0),
                Self::Riders(_, riders) => size_of_val(&riders[..]),
                Self::Globals(..) => limits::GLOBALS_BYTES / 16,
                _ => 0,
            }
    }
}

pub(super) struct OldAttribute {
    name: AttrName,
    key: Option<Box<str>>,
    value: Option<Value>,
    unshown: u64,
}

impl OldAttribute {
    pub fn new(path: Path, value: Option<Value>, unshown: u64) -> Self {
        Self { name: path.name, key: path.key.map(Into::into), value, unshown }
    }

    pub fn restore(self, attrs: &mut Attrs, class: &ClassLayout) {
        attrs.put(class, Path { name: self.name, key: self.key.as_deref() }, self.value);
        attrs.unshown = self.unshown;
    }
}

/// New terrain for a chunk or for one of its columns. Swapping it in leaves the old terrain here, so swapping
/// again undoes the edit.
pub enum TerrainEdit {
    Whole(Terrain),
    /// The function swaps the tile in this column of a chunk, its first argument, with the tile in its second.
    Tile(u8, Terrain, fn(&mut Terrain, &mut Terrain, u8)),
}

impl TerrainEdit {
    pub(super) fn column(&self) -> Option<u8> {
        if let Self::Tile(column, ..) = self { Some(*column) } else { None }
    }

    pub(super) fn swap_with(&mut self, chunk: &mut Terrain) {
        match self {
            Self::Whole(terrain) => std::mem::swap(chunk, terrain),
            Self::Tile(column, tile, swap) => swap(chunk, tile, *column),
        }
    }
}

#[derive(Default)]
pub(super) struct UndoLog {
    entries: Vec<Undo>,
    bytes: usize,
    open_savepoints: u32,
    /// The entity whose extras were last copied, if no savepoint has been opened or closed since.
    extras_kept: Option<EntityKey>,
    /// Set during a write of several steps. If it is still set after a panic, the panic was the runtime's own.
    mid_write: bool,
}

impl UndoLog {
    #[inline(always)]
    pub fn keep(&mut self, undo: impl FnOnce() -> Undo) {
        if self.open_savepoints > 0 && self.bytes <= LIMIT_BYTES {
            // Unlike `push`, this builds the entry in place. Copying it took a twentieth of a plain tick.
            self.entries.extend(std::iter::once_with(undo));
            self.bytes += self.entries.last().map_or(0, Undo::bytes);
            if self.bytes > LIMIT_BYTES {
                self.entries = Vec::new();
            }
        }
    }

    /// Extras are copied whole, so a run of writes to one entity's extras keeps only the first copy.
    pub fn keep_extras(&mut self, key: EntityKey, extras: &Option<Box<Extras>>) {
        if self.extras_kept.replace(key) != Some(key) {
            self.keep(|| Undo::Extras(key, extras.clone()));
        }
    }

    pub fn assert_closed(&self) {
        assert!(self.open_savepoints == 0, "a write that cannot be undone was made inside a savepoint");
    }
}

/// A moment that a region can go back to. Savepoints nest, and each ends in `release` or `roll_back`.
#[must_use]
pub struct Savepoint {
    entries: usize,
    journal: JournalMark,
    outbox: OutboxMark,
    deferred: usize,
}

/// The region's state is not to be trusted, and must be loaded again from its last commit.
#[derive(Debug)]
pub struct CannotUndo;

impl RegionState {
    #[inline]
    pub fn savepoint(&mut self) -> Savepoint {
        self.undo.open_savepoints += 1;
        self.undo.extras_kept = None;
        Savepoint {
            entries: self.undo.entries.len(),
            journal: self.journal.mark(),
            outbox: self.outbox.mark(),
            deferred: self.fork.as_ref().map_or(0, |fork| fork.mark()),
        }
    }

    /// Keeps the writes since a savepoint, unless an outer savepoint is rolled back.
    #[inline]
    pub fn release(&mut self, _savepoint: Savepoint) {
        self.close_savepoint();
    }

    /// Whether no savepoint is open and no write is half done. A game that catches a panic could leave either.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.undo.open_savepoints == 0 && !self.undo.mid_write
    }

    /// Undoes every write since a savepoint. Fails after a panic in the middle of a write, or past the log's limit.
    pub fn roll_back(&mut self, savepoint: Savepoint) -> Result<(), CannotUndo> {
        if self.undo.mid_write || self.undo.bytes > LIMIT_BYTES {
            return Err(CannotUndo);
        }
        for undo in self.undo.entries.split_off(savepoint.entries).into_iter().rev() {
            self.undo.bytes -= undo.bytes();
            self.guarded(|this| this.apply(undo));
        }
        self.fork.iter_mut().for_each(|fork| fork.rewind(savepoint.deferred));
        self.journal.rewind(savepoint.journal);
        self.outbox.rewind(savepoint.outbox);
        self.close_savepoint();
        Ok(())
    }

    #[inline]
    fn close_savepoint(&mut self) {
        let log = &mut self.undo;
        (log.open_savepoints, log.extras_kept) = (log.open_savepoints - 1, None);
        if log.open_savepoints == 0 {
            log.entries.clear();
            log.bytes = 0;
        }
    }

    /// Runs a write of several steps, which a panic would leave half done.
    pub(super) fn guarded<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.undo.mid_write, true);
        let result = write(self);
        self.undo.mid_write = before;
        result
    }

    fn apply(&mut self, undo: Undo) {
        match undo {
            Undo::Saved(key, saved, version) => {
                (self.entities[key].saved, self.entities[key].version) = (saved, version)
            }
            Undo::Attribute(key, old) => {
                let Entity { attrs, class, .. } = &mut self.entities[key];
                old.restore(attrs, class);
            }
            Undo::Attributes(key, attrs, game_version) => {
                (self.entities[key].attrs, self.entities[key].game_version) = (*attrs, game_version)
            }
            Undo::Velocity(key, velocity) => self.entities[key].velocity = velocity,
            Undo::Position(key, position, place) => drop(self.relocate(key, position, place)),
            Undo::Facing(key, facing) => self.entities[key].facing = facing,
            Undo::Vehicle(key, vehicle) => self.entities[key].vehicle = vehicle,
            Undo::Riders(key, riders) => self.entities[key].riders = riders,
            Undo::Pinned(key, pinned) => self.entities[key].pinned = pinned,
            Undo::SetAside(key, set_aside) => self.entities[key].set_aside = set_aside,
            Undo::Extras(key, old) => self.change_extras(key, |extras| *extras = old),
            Undo::Spawn(key) => drop(self.extract(key)),
            Undo::Note(pos, old) => drop(self.sections.put_note(pos, old.0, old.1)),
            Undo::LocalHome(name, home) => drop(self.swap_local_home(name, home)),
            Undo::ForkLocal(name, old) => {
                drop(self.fork.as_mut().map(|fork| fork.swap_local(name, old.map(|old| *old))))
            }
            Undo::Ticket(home, old) => drop(self.swap_ticket(home, old.0, old.1)),
            Undo::Globals(globals, changed) => (self.globals, self.globals_changed) = (globals, changed),
            Undo::Terrain(chunk, mut edit, was_shown) => {
                edit.swap_with(self.terrains.get_mut(chunk).expect("terrain is unloaded only between hooks"));
                if was_shown {
                    self.unshown_terrain.get_mut(&chunk).map(|columns| columns.remove(&edit.column()));
                    self.unshown_terrain.retain(|_, columns| !columns.is_empty());
                }
            }
        }
    }
}
