//! What a section holds besides entities and tickets. To the store, each is a key and a value.

use std::{collections::BTreeMap, ops::RangeInclusive};

use marchland_shared::model::{ChunkPos, Globals, Location, Recipient, SectionPos, Task, Tick, Value};
use minicbor::{Decode, Encode, bytes::ByteVec};

use super::Land;

pub type Notes = BTreeMap<Name, Note>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub enum Name {
    /// In the order that they run: by when they are due, and then as they came.
    #[n(0)]
    Timer(#[n(0)] Tick, #[n(1)] u64),
    #[n(1)]
    Job(#[n(0)] u64),
    #[n(2)]
    Local(#[n(0)] String),
    /// One piece of a chunk that was replaced whole.
    #[n(3)]
    Piece(#[n(0)] ChunkPos, #[n(1)] u8),
    #[n(4)]
    Tile(#[n(0)] ChunkPos, #[n(1)] u8),
    /// What the chunk's generation spawns has been spawned.
    #[n(5)]
    Populated(#[n(0)] ChunkPos),
    #[n(6)]
    Globals,
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum Note {
    #[n(0)]
    Timer(#[n(0)] Location, #[n(1)] Box<Task>),
    #[n(1)]
    Job(#[n(0)] Box<OffTick>),
    #[n(2)]
    Value(#[n(0)] Value),
    #[n(3)]
    Bytes(#[n(0)] ByteVec),
    #[n(4)]
    Globals(#[n(0)] Globals),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct OffTick {
    /// Milliseconds since 1970.
    #[n(0)]
    pub not_before: u64,
    #[n(1)]
    pub message: String,
    /// Who gets the result.
    #[n(2)]
    pub to: Recipient,
}

/// Finds a section's timers by their location and their task's name.
#[derive(Default)]
pub(super) struct TimerNames(BTreeMap<([u64; 3], String), Name>);

impl TimerNames {
    pub fn of(notes: &Notes) -> Self {
        Self(notes.iter().filter_map(|(name, note)| Some((Self::key_of(note)?, name.clone()))).collect())
    }

    fn key(at: &Location, task: &str) -> ([u64; 3], String) {
        // Adding zero makes -0 and 0 one place.
        (at.position().to_array().map(|coordinate| (coordinate + 0.0).to_bits()), task.into())
    }

    fn key_of(note: &Note) -> Option<([u64; 3], String)> {
        let Note::Timer(at, task) = note else { return None };
        (!task.name.is_empty()).then(|| Self::key(at, &task.name))
    }

    pub fn find(&self, at: &Location, task: &str) -> Option<Name> {
        self.0.get(&Self::key(at, task)).cloned()
    }
}

impl Land {
    pub fn note(&self, pos: SectionPos, name: &Name) -> Option<&Note> {
        self.plots.get(&pos)?.notes.get(name)
    }

    pub(super) fn notes(
        &self,
        pos: SectionPos,
        names: RangeInclusive<Name>,
    ) -> impl DoubleEndedIterator<Item = (&Name, &Note)> {
        self.plots.get(&pos).map(|plot| plot.notes.range(names)).into_iter().flatten()
    }

    /// Sets or removes a note, durably, and returns the old one.
    pub fn put_note(&mut self, pos: SectionPos, name: Name, note: Option<Note>) -> Option<Note> {
        self.noted(pos, name.clone());
        self.timed.insert(pos);
        let plot = self.plots.get_mut(&pos).expect("a note is only put on held land");
        let old = plot.notes.remove(&name);
        old.iter().filter_map(TimerNames::key_of).for_each(|key| drop(plot.timer_names.0.remove(&key)));
        if let Some(note) = note {
            plot.timer_names.0.extend(TimerNames::key_of(&note).map(|key| (key, name.clone())));
            plot.notes.insert(name, note);
        }
        old
    }
}
