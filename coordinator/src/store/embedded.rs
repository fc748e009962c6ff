//! The store that coordinators carry themselves: rows behind a raft group.
//!
//! In a cluster whose world is in a database, the group holds only that database's [`Marks`]. The first command in its
//! log decides which it is, so no mistake in a coordinator's flags can give a cluster two worlds.

use std::ops::Bound;

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use marchland_shared::{
    model::{Reason, SectionSize, StoreIndex},
    protocol::{
        Fault,
        store::{Command, Marks, Reply},
    },
};
use tokio::sync::watch;

use super::{
    accounts,
    full_scan::{self, ScanCursor, ScanPage},
    restore, rows, rules,
};
use crate::{
    disk::{ReadExt, Result, Rows, Txn},
    raft::{Group, Machine},
};

#[derive(Default)]
pub struct Embedded {
    /// A copy of the row, if the world is in a database.
    marks: watch::Sender<Option<Marks>>,
}

impl Embedded {
    pub fn marks(&self) -> watch::Receiver<Option<Marks>> {
        self.marks.subscribe()
    }

    pub fn is_in_a_database(rows: &dyn Rows) -> Result<bool> {
        rows.has(&[rows::MARKS])
    }

    /// Whether the rows are a whole world, and not half a restore or a database's marks.
    pub(super) fn is_whole(&self, rows: &dyn Rows) -> Result<bool> {
        Ok(self.marks.borrow().is_none() && !restore::is_under_way(rows)?)
    }

    fn mark(&self, later: &Marks, rows: &dyn Rows, txn: &mut Txn) -> Result<Reply> {
        let mut marks = self.marks.borrow().clone();
        if marks.is_none() && rows.scan(Bound::Unbounded).next().is_some() {
            return Ok(Reply::Refused(Reason::Refused.because("the world is in the embedded store")));
        }
        marks.get_or_insert_default().raise(later);
        txn.put([rows::MARKS], &marks);
        self.marks.send_replace(marks);
        Ok(Reply::Done)
    }
}

impl Machine for Embedded {
    type Command = Command;
    type Reply = Reply;

    fn restore(&mut self, rows: &dyn Rows) -> Result<()> {
        self.marks.send_replace(rows.get(&[rows::MARKS])?);
        Ok(())
    }

    fn is_filling(rows: &dyn Rows) -> Result<bool> {
        restore::is_under_way(rows)
    }

    fn scrub_through(rows: &dyn Rows) -> Result<u64> {
        Ok(accounts::scrub_through(rows)?.0)
    }

    fn apply(&mut self, index: u64, command: Command, rows: &dyn Rows, txn: &mut Txn) -> Result<Reply> {
        match command {
            Command::Mark(marks) => self.mark(&marks, rows, txn),
            _ if self.marks.borrow().is_some() => Ok(Reply::Closed),
            command => rules::apply(StoreIndex(index), command, rows, txn),
        }
    }
}

impl Group<Embedded> {
    pub(super) async fn full_scan(
        &self,
        size: SectionSize,
    ) -> Result<BoxStream<'static, Result<ScanPage, Fault>>, Fault> {
        let cut = self.cut().await?;
        let is_closed =
            |rows: &dyn Rows| Ok(restore::is_under_way(rows)? || Embedded::is_in_a_database(rows)?);
        if self.read_at(&cut, is_closed).await? {
            return Err(Fault::Restoring);
        }
        let pages = stream::try_unfold(
            (self.clone(), cut, Some(ScanCursor::default())),
            move |(group, cut, cursor)| async move {
                let Some(cursor) = cursor else { return Ok(None) };
                let (page, cursor) =
                    group.read_at(&cut, move |rows| full_scan::page(rows, size, &cursor)).await?;
                Ok(Some((page, (group, cut, cursor))))
            },
        );
        Ok(pages.boxed())
    }
}
