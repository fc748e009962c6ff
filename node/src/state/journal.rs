//! The durable changes that are in no commit yet.

use std::collections::BTreeSet;

use marchland_shared::{
    model::{EntityId, Publication, SectionPos},
    protocol::store::{Change, Turnover},
};

use super::notes::NoteKey;

/// A set that can forget its latest additions.
#[derive(Debug)]
struct GrowingSet<T> {
    sorted: BTreeSet<T>,
    in_order_added: Vec<T>,
}

impl<T> Default for GrowingSet<T> {
    fn default() -> Self {
        Self { sorted: BTreeSet::new(), in_order_added: Vec::new() }
    }
}

impl<T: Clone + Ord> GrowingSet<T> {
    fn add(&mut self, item: T) {
        if self.sorted.insert(item.clone()) {
            self.in_order_added.push(item);
        }
    }

    fn truncate(&mut self, length: usize) {
        self.in_order_added.drain(length..).for_each(|item| _ = self.sorted.remove(&item));
    }
}

/// Entities and notes are only named here. A commit writes them as they are by then, however often they changed.
#[derive(Debug, Default)]
pub struct Journal {
    entities: Vec<EntityId>,
    notes: GrowingSet<(SectionPos, NoteKey)>,
    /// Every other kind of change, in order.
    changes: Vec<Change>,
    /// The place among those of the first event.
    first_event: Option<usize>,
    /// No commit holds these, but they wait for the one that holds their causes.
    publications: Vec<Publication>,
    /// The commit names these, and so is refused if one of them is no longer this region's.
    sections: GrowingSet<SectionPos>,
    writes: u64,
    turnover: Turnover,
}

/// All that a journal held, for a commit.
pub struct Entries {
    pub entities: Vec<EntityId>,
    pub notes: BTreeSet<(SectionPos, NoteKey)>,
    pub changes: Vec<Change>,
    pub publications: Vec<Publication>,
    pub sections: BTreeSet<SectionPos>,
    pub turnover: Turnover,
}

/// How far a journal had got at some moment.
pub struct JournalMark {
    lengths: [usize; 5],
    writes: u64,
    turnover: Turnover,
}

impl Journal {
    pub fn is_empty(&self) -> bool {
        self.sections.sorted.is_empty()
    }

    pub fn is_awaited(&self) -> bool {
        self.first_event.is_some() || !self.publications.is_empty()
    }

    /// How many durable writes there have been since the last commit was built.
    pub fn writes(&self) -> u64 {
        self.writes
    }

    pub fn touch(&mut self, section: SectionPos) {
        self.sections.add(section);
        self.writes += 1;
    }

    pub fn add_entity(&mut self, id: EntityId) {
        self.entities.push(id);
    }

    pub fn add_note(&mut self, section: SectionPos, key: NoteKey) {
        self.touch(section);
        self.notes.add((section, key));
    }

    pub fn add_change(&mut self, section: SectionPos, change: Change) {
        self.touch(section);
        self.first_event =
            self.first_event.or(matches!(change, Change::Emit(_)).then_some(self.changes.len()));
        self.changes.push(change);
    }

    pub fn add_publication(&mut self, section: SectionPos, publication: Publication) {
        self.touch(section);
        self.publications.push(publication);
    }

    pub fn count_creation(&mut self) {
        self.turnover.created += 1;
    }

    pub fn count_deletion(&mut self) {
        self.turnover.deleted += 1;
    }

    /// Adds what a fork has journaled.
    pub fn append(&mut self, later: Self) {
        self.entities.extend(later.entities);
        later.notes.in_order_added.into_iter().for_each(|note| self.notes.add(note));
        self.first_event = self.first_event.or(later.first_event.map(|place| self.changes.len() + place));
        self.changes.extend(later.changes);
        self.publications.extend(later.publications);
        later.sections.in_order_added.into_iter().for_each(|section| self.sections.add(section));
        self.writes += later.writes;
        self.turnover.created += later.turnover.created;
        self.turnover.deleted += later.turnover.deleted;
    }

    pub fn take(&mut self) -> Entries {
        let Self { entities, notes, changes, publications, sections, turnover, .. } = std::mem::take(self);
        Entries { entities, notes: notes.sorted, changes, publications, sections: sections.sorted, turnover }
    }

    #[inline]
    pub fn mark(&self) -> JournalMark {
        let (notes, sections) = (self.notes.in_order_added.len(), self.sections.in_order_added.len());
        let lengths = [self.entities.len(), notes, self.changes.len(), self.publications.len(), sections];
        JournalMark { lengths, writes: self.writes, turnover: self.turnover }
    }

    /// Forgets everything that was added after the mark.
    pub fn rewind(&mut self, JournalMark { lengths, writes, turnover }: JournalMark) {
        let [entities, notes, changes, publications, sections] = lengths;
        self.entities.truncate(entities);
        self.notes.truncate(notes);
        self.changes.truncate(changes);
        self.publications.truncate(publications);
        self.first_event.take_if(|place| *place >= changes);
        self.sections.truncate(sections);
        (self.writes, self.turnover) = (writes, turnover);
    }
}
