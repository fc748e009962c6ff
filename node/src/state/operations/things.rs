//! Things, and the rows of their tables.

use std::ops::Bound::Unbounded;

use itertools::Either;
use marchland_shared::model::{ChunkPos, ChunkRect, EntityId, Reason, Refusal, SectionPos, limits};

use crate::state::{
    EntityKey, Note, NoteKey, RegionState,
    rows::{self, Row, Span},
};

/// A thing stays loaded for a tick more for each so many rows, since it takes the longer to load again. That is 17
/// minutes for a million.
const ROWS_FOR_A_TICK: usize = 50;

impl RegionState {
    /// Call when a thing is used, so that it does not go cold before it is used again.
    pub fn keep_thing_loaded(&mut self, chunk: ChunkPos) {
        let rows = self.sections().get(self.size().of_chunk(chunk)).map_or(0, |it| it.notes.row_totals().0);
        self.keep_loaded_longer(ChunkRect::around(chunk, 0), (rows / ROWS_FOR_A_TICK) as u32);
    }

    /// Time stands still in a cold section, so a thing that has tasks never goes cold. Call in each tick.
    pub fn keep_things_with_tasks_loaded(&mut self) {
        if self.has_things() {
            let busy = self.entities().iter().filter(|(_, it)| !it.tasks().is_empty());
            busy.map(|(_, it)| it.chunk)
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|it| self.keep_thing_loaded(it));
        }
    }

    /// The rows of a table in a span of its names, or of an index's entries. Each comes with its name or its entry.
    pub fn rows(
        &self,
        pos: SectionPos,
        thing: EntityId,
        table: &str,
        is_by_index: bool,
        span: Span,
    ) -> impl DoubleEndedIterator<Item = (&[u8], &Row)> + use<'_> {
        let rows = self.sections().get(pos).map(|section| match is_by_index {
            true => Either::Left(section.notes.indexed_rows(rows::prefix(thing, table, None), span)),
            false => Either::Right(section.notes.rows(span)),
        });
        rows.into_iter().flatten()
    }

    pub fn row_count(&self, pos: SectionPos, thing: EntityId, table: &str) -> usize {
        self.sections()
            .get(pos)
            .map_or(0, |section| section.notes.row_count(&rows::prefix(thing, table, None)))
    }

    pub fn row(&self, pos: SectionPos, name: Vec<u8>) -> Option<&Row> {
        self.sections().get(pos)?.notes.row(name)
    }

    pub fn put_row(&mut self, pos: SectionPos, name: Vec<u8>, row: Row) -> Result<(), Refusal> {
        let (rows, bytes) = self.sections().get(pos).map_or((0, 0), |section| section.notes.row_totals());
        let old = self.row(pos, name.clone()).map(|old| old.json.len());
        if (old.is_none() && rows >= limits::THING_ROWS)
            || bytes - old.unwrap_or_default() + row.json.len() > limits::THING_ROW_BYTES
        {
            return Err(Reason::OverLimit.because("a thing's tables hold at most 4,194,304 rows and 1 GiB"));
        } else if !self.take_room(name.len() + row.json.len()) {
            return Err(Reason::OverLimit.because("this thing has written and sent 64 MiB in one tick"));
        }
        self.put_note(pos, NoteKey::Row(name.into()), Some(Note::Row(row)));
        Ok(())
    }

    pub fn remove_row(&mut self, pos: SectionPos, name: Vec<u8>) {
        self.put_note(pos, NoteKey::Row(name.into()), None);
    }

    /// The names of a thing's rows, in all of its tables.
    fn row_names(&self, key: EntityKey) -> impl Iterator<Item = &[u8]> {
        let all = Span::new(self[key].id.as_bytes(), Unbounded, Unbounded);
        self.rows(self.home(key), self[key].id, "", false, all).map(|(name, _)| name)
    }

    /// Whether nothing has changed since a thing was made, and it has sent itself nothing.
    pub fn is_blank_thing(&self, key: EntityKey) -> bool {
        self[key].version == 1
            && self[key].tasks().is_empty()
            && self.row_names(key).next().is_none()
            && !self.outbox().has_letter_for(self[key].id)
    }

    pub fn check_deletable(&self, key: EntityKey) -> Result<(), Refusal> {
        match self.has_things() && self.row_names(key).nth(limits::DELETED_ROWS).is_some() {
            true => Err(Reason::OverLimit
                .because("a thing with over 10,000 rows cannot be deleted until the game has removed some")),
            false => Ok(()),
        }
    }

    pub(super) fn remove_rows(&mut self, key: EntityKey) {
        if self.has_things() {
            let names: Vec<_> = self.row_names(key).map(Vec::from).collect();
            names.into_iter().for_each(|name| self.remove_row(self.home(key), name));
        }
    }
}
