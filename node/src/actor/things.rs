//! Making a thing for its first message, and reading its tables for the API.

use std::ops::Bound;

use itertools::Either;
use marchland_shared::{
    model::{ChunkPos, Reason, Recipient, Refusal, SectionPos, limits::ByteBudget},
    protocol::node::{Answer, ReadRows, RowPage},
};

use super::{Actor, Caller, Now};
use crate::{
    game::Subject,
    state::{
        Entity, EntityKey, Saved,
        rows::{self, Span},
    },
};

impl Actor {
    /// Whether this node's version of the game has the recipient's class, if that is a thing.
    pub(super) fn knows_thing(&self, to: Recipient) -> bool {
        !matches!(to, Recipient::Thing(thing) if self.scene.declared.class_of(&thing).is_err())
    }

    /// Call before a recipient is given something. If it is a thing that does not exist, whose `subject` is then only its
    /// place, this makes it and returns its key.
    pub(super) fn make_if_absent(&mut self, to: Recipient, subject: Subject) -> Option<EntityKey> {
        let (Recipient::Thing(thing), Subject::Place(_)) = (to, subject) else { return None };
        let record = self.scene.declared.create_thing(thing).ok()?;
        // An earlier thing of this name may have taken requests that are still being repeated.
        let entity = Entity::new(&self.scene.declared.classes, record, self.since(subject), Saved::Whole);
        self.scene.state.spawn(entity);
        self.scene.state.key(thing.id())
    }

    /// Call when the message that made a thing has failed. Otherwise each mistyped name would be stored for good.
    pub(super) fn unmake_if_blank(&mut self, made: Option<EntityKey>, now: Now) {
        let state = &self.scene.state;
        if let Some(key) = made.filter(|key| state.get(*key).is_some() && state.is_blank_thing(*key)) {
            self.driver(now).despawn(key);
        }
    }

    /// Answers once a commit has shown that the rows last, and are still this region's.
    pub(super) fn read_rows(&mut self, section: SectionPos, read: ReadRows, caller: Caller) {
        match self.page_of(section, &read) {
            Ok(page) => {
                self.scene.state.keep_thing_loaded(ChunkPos::of(read.thing.location().position()));
                self.scene.state.touch(section);
                self.answer_after_commit(caller, Answer::Rows(page));
            }
            Err(refusal) => caller.refuse(refusal),
        }
    }

    fn page_of(&self, section: SectionPos, read: &ReadRows) -> Result<RowPage, Refusal> {
        let (declared, state, id) = (&self.scene.declared, &self.scene.state, read.thing.id());
        let (table, index) = (&read.table, read.index.as_deref());
        declared.check_table(declared.class_of(&read.thing)?, table, index)?;
        let [low, high] =
            read.bounds.each_ref().map(|json| match json.as_deref().map(serde_json::from_str) {
                None => Ok(Bound::Unbounded),
                Some(Ok(key)) => Ok(Bound::Included(rows::key_bytes(&key))),
                Some(Err(error)) => {
                    Err(Reason::Malformed.because(format!("from_json or to_json is not JSON: {error}")))
                }
            });
        let mut span = Span::new(&rows::prefix(id, table, index), low?, high?);
        if let Some(last) = &read.after {
            span = span.after(last, read.descending);
        }
        let rows = state.rows(section, id, table, index.is_some(), span);
        let rows = if read.descending { Either::Left(rows.rev()) } else { Either::Right(rows) };
        let (mut page, mut room, mut last) = (RowPage::default(), ByteBudget::default(), None);
        for (position, row) in rows {
            if page.rows.len() == read.most || !room.take(row.json.len()) {
                page.next = last.map(|last: &[u8]| last.to_vec().into());
                break;
            }
            page.rows.push(row.json.clone());
            last = Some(position);
        }
        Ok(RowPage { total: state.row_count(section, id, table) as u64, ..page })
    }
}
