//! What a section holds besides entities and tickets. To the store, each is a key and a value.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Bound, RangeInclusive},
};

use marchland_shared::{
    model::{ChunkPos, Globals, Location, Progress, Recipient, Task, Tick, Value, digest},
    wire,
};
use minicbor::{Decode, Encode, bytes::ByteVec};

use super::rows::{self, Row, Span};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub enum NoteKey {
    /// A location's task. These sort in the order that they run: by when they are due, and then by arrival.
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
    /// Records that the entities of this chunk's generation have been spawned.
    #[n(5)]
    Populated(#[n(0)] ChunkPos),
    #[n(6)]
    Globals,
    /// How far the actor that wrote this had committed. From cluster version 2.
    #[n(7)]
    Progress,
    /// A [row](rows) of a thing's table, by its name. From cluster version 2.
    #[n(8)]
    Row(#[n(0)] ByteVec),
}

impl NoteKey {
    /// The chunk whose terrain the note changes, if it is such a note.
    pub(super) fn edited_chunk(&self) -> Option<ChunkPos> {
        if let Self::Piece(chunk, _) | Self::Tile(chunk, _) = self { Some(*chunk) } else { None }
    }
    pub(super) const TIMERS: RangeInclusive<Self> =
        Self::Timer(Tick(0), 0)..=Self::Timer(Tick(u64::MAX), u64::MAX);
    pub(super) const JOBS: RangeInclusive<Self> = Self::Job(0)..=Self::Job(u64::MAX);
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum Note {
    #[n(0)]
    Timer(#[n(0)] Location, #[n(1)] Box<Task>),
    #[n(1)]
    Job(#[n(0)] Box<Job>),
    #[n(2)]
    Value(#[n(0)] Value),
    #[n(3)]
    Bytes(#[n(0)] ByteVec),
    #[n(4)]
    Globals(#[n(0)] Globals),
    #[n(5)]
    Progress(#[n(0)] Progress),
    #[n(6)]
    Row(#[n(0)] Row),
}

#[derive(Clone, Debug, Encode, Decode)]
/// Work for [`Game::job`](crate::game::Game::job) that has yet to give its result.
pub struct Job {
    /// Milliseconds since 1970.
    #[n(0)]
    pub not_before: u64,
    #[n(1)]
    pub message: String,
    /// Who gets the result.
    #[n(2)]
    pub to: Recipient,
}

/// The notes that hold a chunk's edits: the pieces of a whole replacement, and then single tiles.
pub(super) fn terrain_notes(
    notes: &BTreeMap<NoteKey, Note>,
    chunk: ChunkPos,
) -> impl Iterator<Item = (&NoteKey, &Note)> {
    let pieces = notes.range(NoteKey::Piece(chunk, 0)..=NoteKey::Piece(chunk, u8::MAX));
    pieces.chain(notes.range(NoteKey::Tile(chunk, 0)..=NoteKey::Tile(chunk, u8::MAX)))
}

/// A digest of a chunk's [`terrain_notes`], which is the same in every region. It is 0 if there are none.
pub(super) fn stamp<'a>(edits: impl Iterator<Item = (&'a NoteKey, &'a Note)>) -> u64 {
    let edits: Vec<_> = edits.collect();
    if edits.is_empty() {
        return 0;
    }
    let [a, b, c, d, e, f, g, h, ..] = digest(&wire::encode(&edits));
    u64::from_be_bytes([a, b, c, d, e, f, g, h])
}

#[cfg(test)]
thread_local! {
    /// How many notes this thread has gone through, for tests of what an operation costs.
    pub(super) static NOTES_READ: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// One section's notes.
pub struct Notes {
    by_key: BTreeMap<NoteKey, Note>,
    /// Finds a timer by its location and its task's name.
    named_timers: BTreeMap<TimerName, NoteKey>,
    /// `None` until there has been a row.
    tables: Option<Box<Tables>>,
}

/// What follows from a section's rows.
#[derive(Default)]
struct Tables {
    entries: BTreeSet<Box<[u8]>>,
    /// By each table's prefix.
    counts: BTreeMap<Vec<u8>, usize>,
    rows: usize,
    bytes: usize,
}

impl Tables {
    /// Counts a row in, or out.
    fn count(&mut self, name: &[u8], row: &Row, by: isize) {
        let prefix = &name[..name.len() - rows::split_name(name).map_or(0, |(.., key)| key.len())];
        let count = self.counts.entry(prefix.into()).or_default();
        (*count, self.rows) = (count.saturating_add_signed(by), self.rows.saturating_add_signed(by));
        self.bytes = self.bytes.saturating_add_signed(by * row.json.len().cast_signed());
        for entry in &row.entries {
            _ = if by > 0 { self.entries.insert(entry.clone()) } else { self.entries.remove(entry) };
        }
    }
}

type TimerName = ([u64; 3], String);

fn timer_name(at: &Location, task: &str) -> TimerName {
    // Adding zero makes -0 and 0 one place.
    (at.position().to_array().map(|coordinate| (coordinate + 0.0).to_bits()), task.into())
}

fn name_of(note: &Note) -> Option<TimerName> {
    let Note::Timer(at, task) = note else { return None };
    (!task.name.is_empty()).then(|| timer_name(at, &task.name))
}

impl Notes {
    pub(super) fn new(by_key: BTreeMap<NoteKey, Note>) -> Self {
        let named_timers =
            by_key.iter().filter_map(|(key, note)| Some((name_of(note)?, key.clone()))).collect();
        let mut tables = None::<Box<Tables>>;
        for note in by_key.range(NoteKey::Row(Vec::new().into())..) {
            if let (NoteKey::Row(name), Note::Row(row)) = note {
                tables.get_or_insert_default().count(name, row, 1);
            }
        }
        Self { by_key, named_timers, tables }
    }

    pub(super) fn into_map(self) -> BTreeMap<NoteKey, Note> {
        self.by_key
    }

    pub(super) fn as_map(&self) -> &BTreeMap<NoteKey, Note> {
        &self.by_key
    }

    /// How many there are, but for rows.
    pub fn count(&self) -> usize {
        self.by_key.len() - self.row_totals().0
    }

    /// How many rows there are, and the bytes of their JSON.
    pub fn row_totals(&self) -> (usize, usize) {
        self.tables.as_ref().map_or((0, 0), |tables| (tables.rows, tables.bytes))
    }

    /// How many rows the table with this prefix has.
    pub fn row_count(&self, prefix: &[u8]) -> usize {
        self.tables.as_ref().and_then(|tables| tables.counts.get(prefix)).copied().unwrap_or_default()
    }

    pub fn row(&self, name: Vec<u8>) -> Option<&Row> {
        if let Note::Row(row) = self.get(&NoteKey::Row(name.into()))? { Some(row) } else { None }
    }

    /// The rows whose names are in a span, each with its name.
    pub fn rows(&self, span: Span) -> impl DoubleEndedIterator<Item = (&[u8], &Row)> {
        let notes = self.by_key.range(NoteKey::Row(span.start.into())..NoteKey::Row(span.end.into()));
        notes.filter_map(|note| {
            if let (NoteKey::Row(name), Note::Row(row)) = note { Some((&name[..], row)) } else { None }
        })
    }

    /// The rows that have an entry of an index in a span, each with that entry. `prefix` is their table's.
    pub fn indexed_rows(
        &self,
        prefix: Vec<u8>,
        span: Span,
    ) -> impl DoubleEndedIterator<Item = (&[u8], &Row)> {
        let bounds = (Bound::Included(&span.start[..]), Bound::Excluded(&span.end[..]));
        let entries = self.tables.as_ref().map(|tables| tables.entries.range::<[u8], _>(bounds));
        let with_row = move |entry| Some((entry, self.row([&prefix, rows::key_in(entry)].concat())?));
        entries.into_iter().flatten().map(|entry| &entry[..]).filter_map(with_row)
    }

    pub fn get(&self, key: &NoteKey) -> Option<&Note> {
        self.by_key.get(key)
    }

    pub fn range(&self, keys: RangeInclusive<NoteKey>) -> impl DoubleEndedIterator<Item = (&NoteKey, &Note)> {
        let notes = self.by_key.range(keys);
        #[cfg(test)]
        let notes = notes.inspect(|_| NOTES_READ.set(NOTES_READ.get() + 1));
        notes
    }

    pub fn find_timer(&self, at: &Location, task: &str) -> Option<NoteKey> {
        self.named_timers.get(&timer_name(at, task)).cloned()
    }

    /// Sets or removes a note, and returns the old one.
    pub(super) fn put(&mut self, key: NoteKey, note: Option<Note>) -> Option<Note> {
        let old = self.by_key.remove(&key);
        old.iter().filter_map(name_of).for_each(|name| drop(self.named_timers.remove(&name)));
        for (note, by) in [(&old, -1), (&note, 1)] {
            if let (NoteKey::Row(name), Some(Note::Row(row))) = (&key, note) {
                self.tables.get_or_insert_default().count(name, row, by);
            }
        }
        if let Some(note) = note {
            self.named_timers.extend(name_of(&note).map(|name| (name, key.clone())));
            self.by_key.insert(key, note);
        }
        old
    }
}
