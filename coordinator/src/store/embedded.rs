//! The store that coordinators carry themselves: rows behind a raft group.

use async_trait::async_trait;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use marchland_shared::{
    model::{
        Aside, EntityId, Handoff, HandoffId, Letter, Mailbox, RequestId, Section, SectionSize, StoreIndex,
        TicketId,
    },
    protocol::{
        Fault,
        store::{Command, Commit, HeldTicket, Load, Outstanding, Page, Receipt, Rejection, Reply, Verdict},
    },
    wire,
};

use super::{
    Found, Listed, Query, ScanPage, Store, Stored, aside, census, commit,
    counters::Counters,
    full_scan, letters, mailboxes,
    read::Reader,
    restore,
    rows::{self, LetterRow, TicketRow},
};
use crate::{
    disk::{ReadExt, Result, Rows, Txn, scan},
    raft::{Group, Machine},
};

/// Outcomes forgotten by one entry, so that it holds up no commit for long.
const FORGET_AT_ONCE: usize = 2048;

/// The store as a raft state machine. It has no fields, because all of its state is in its rows.
pub struct Embedded;

impl Embedded {
    pub fn is_restoring(rows: &dyn Rows) -> Result<bool> {
        restore::is_under_way(rows)
    }
    /// Whether any outcome from up to `through` is left.
    pub fn has_outcomes(rows: &dyn Rows, through: StoreIndex) -> Result<bool> {
        Ok(expired(rows, through).next().transpose()?.is_some())
    }
}

fn expired(rows: &dyn Rows, through: StoreIndex) -> impl Iterator<Item = Result<crate::disk::Row>> {
    let end = rows::expiry(StoreIndex(through.0.saturating_add(1)), &[]);
    scan(rows, &[rows::EXPIRY], None)
        .take_while(move |row| row.as_ref().map_or(true, |(key, _)| **key < *end))
}

fn forget(rows: &dyn Rows, txn: &mut Txn, through: StoreIndex) -> Result<Reply> {
    let mut forgotten = 0;
    for row in expired(rows, through) {
        let (key, value) = row?;
        for request in wire::decode::<Vec<RequestId>>(&value)? {
            txn.remove(rows::outcome(request));
            forgotten += 1;
        }
        txn.remove(key);
        if forgotten >= FORGET_AT_ONCE {
            break;
        }
    }
    Ok(Reply::Done)
}

/// Applies a commit, and answers its inquiry.
fn commit_and_answer(
    rows: &dyn Rows,
    txn: &mut Txn,
    index: StoreIndex,
    mut one: Commit,
) -> Result<Result<Receipt, Rejection>> {
    let (mut receipt, asked) = match (one.inquiry.take(), commit::commit(txn, index, one)?) {
        (Some(asked), Ok(receipt)) => (receipt, asked),
        (_, answer) => return Ok(answer),
    };
    let (mut answer, indexed) = (Outstanding::default(), Counters::complete(txn)?.is_some());
    for route in asked.routes {
        answer.routes.extend((!indexed || mailboxes::is_due(txn, route)?).then_some(route));
    }
    for handoff in asked.handoffs {
        answer.handoffs.extend(txn.has(&rows::handoff(handoff))?.then_some(handoff));
    }
    for verdict in &receipt.verdicts {
        let Verdict::Taken(arrivals) = verdict else { continue };
        for arrival in arrivals {
            // The letters that a traveller has sent were committed with its departure, in an earlier entry.
            answer.routes.extend(mailboxes::routes_of(rows, arrival)?);
        }
    }
    receipt.outstanding = Some(answer);
    Ok(Ok(receipt))
}

impl Machine for Embedded {
    type Command = Command;
    type Reply = Reply;

    fn restore(&mut self, _: &dyn Rows) -> Result<()> {
        Ok(())
    }

    fn apply(&mut self, index: u64, command: Command, rows: &dyn Rows, txn: &mut Txn) -> Result<Reply> {
        match command {
            Command::Open(sections) if !sections.is_empty() && restore::is_under_way(rows)? => {
                Ok(Reply::Closed)
            }
            Command::Open(sections) => commit::open(txn, &sections),
            Command::Stage(part) => commit::stage(txn, &part),
            Command::Commit(commits) => {
                let receipts =
                    commits.into_iter().map(|one| commit_and_answer(rows, txn, StoreIndex(index), one));
                receipts.collect::<Result<_>>().map(Reply::of_answers)
            }
            Command::Bounce(entity, size) => letters::bounce(rows, txn, entity, size),
            Command::Upgrade(version, size) => census::step(rows, txn, version, size),
            Command::Dispose(request, letter, how) => {
                aside::dispose(txn, StoreIndex(index), request, letter, how)
            }
            Command::Forget(through) => forget(rows, txn, through),
            Command::Restore(part) => restore::apply(rows, txn, StoreIndex(index), part),
        }
    }
}

impl Group<Embedded> {
    /// A linearizable read, which never sees half a restore.
    async fn read_unless_restoring<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Reader, StoreIndex) -> Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        let read = self.read(|view| {
            let whole = !restore::is_under_way(view.rows)?;
            whole.then(|| read(&mut Reader::new(view.rows), StoreIndex(view.index))).transpose()
        });
        read.await?.ok_or(Fault::Restoring)
    }
}

#[async_trait]
impl Store for Group<Embedded> {
    async fn execute(&self, command: &Command) -> Result<Reply, Fault> {
        Some(self.propose(command).await?).filter(|reply| *reply != Reply::Closed).ok_or(Fault::Restoring)
    }

    async fn load(&self, load: Load) -> Result<Option<Page>, Fault> {
        self.read_unless_restoring(move |reader, index| {
            Ok(reader.load(&load)?.map(|page| Page { index, ..page }))
        })
        .await
    }

    async fn look_up(&self, queries: Vec<Query>) -> Result<Vec<Found>, Fault> {
        self.read_unless_restoring(move |reader, index| reader.look_up_some(index, &queries)).await
    }

    async fn entities(
        &self,
        within: Option<Vec<Section>>,
        after: Option<EntityId>,
        limit: usize,
    ) -> Result<Listed<Stored>, Fault> {
        self.read_unless_restoring(move |reader, _| match within {
            Some(sections) => reader.entities_in(&sections, after, limit),
            None => reader.list(rows::ENTITY, after.map(rows::entity), limit, Reader::stored),
        })
        .await
    }

    async fn tickets(&self, after: Option<TicketId>, limit: usize) -> Result<Listed<HeldTicket>, Fault> {
        let after = after.as_ref().map(rows::ticket);
        self.read_unless_restoring(move |reader, _| {
            reader.list(rows::TICKET, after, limit, |_, row: TicketRow| Ok(row.held))
        })
        .await
    }

    async fn handoffs(&self, after: Option<HandoffId>, limit: usize) -> Result<Listed<Handoff>, Fault> {
        self.read_unless_restoring(move |reader, _| {
            reader.list(rows::HANDOFF, after.map(rows::handoff), limit, |_, row| Ok(row))
        })
        .await
    }

    async fn mailboxes(&self, after: Option<Mailbox>, limit: usize) -> Result<Listed<Mailbox>, Fault> {
        self.read_unless_restoring(move |reader, _| due(reader, after, limit)).await
    }

    async fn letters(
        &self,
        after: Option<(Mailbox, u64)>,
        limit: usize,
    ) -> Result<Listed<(Mailbox, u64, Letter)>, Fault> {
        let after = after.map(|(mailbox, number)| rows::letter(mailbox, number));
        self.read_unless_restoring(move |reader, _| {
            reader.list(rows::LETTER, after, limit, |_, row: LetterRow| {
                Ok((row.mailbox, row.number, row.letter))
            })
        })
        .await
    }

    async fn set_aside(&self, after: Option<RequestId>, limit: usize) -> Result<Listed<Aside>, Fault> {
        self.read_unless_restoring(move |reader, _| {
            reader.list(rows::ASIDE, after.map(rows::aside), limit, |_, row| Ok(row))
        })
        .await
    }

    async fn sections_to_wake(&self, limit: usize) -> Result<Listed<Section>, Fault> {
        self.read_unless_restoring(move |reader, _| reader.list(rows::WAKE, None, limit, |_, row| Ok(row)))
            .await
    }

    async fn full_scan(
        &self,
        size: SectionSize,
    ) -> Result<BoxStream<'static, Result<ScanPage, Fault>>, Fault> {
        let cut = self.cut().await?;
        if self.read_at(&cut, |rows| restore::is_under_way(rows)).await? {
            return Err(Fault::Restoring);
        }
        let pages = stream::try_unfold(
            (self.clone(), cut, Some(super::ScanCursor::default())),
            move |(group, cut, after)| async move {
                let Some(after) = after else { return Ok(None) };
                let (page, after) =
                    group.read_at(&cut, move |rows| full_scan::page(rows, size, &after)).await?;
                Ok(Some((page, (group, cut, after))))
            },
        );
        Ok(pages.boxed())
    }
}

/// The mailboxes that a sweep has to look at.
pub(super) fn due(
    reader: &mut Reader,
    after: Option<Mailbox>,
    limit: usize,
) -> crate::disk::Result<Listed<Mailbox>> {
    match Counters::complete(reader.rows)? {
        Some(_) => {
            reader.list(rows::DUE, after.map(|it| rows::mailbox(rows::DUE, it)), limit, |_, row| Ok(row))
        }
        None => letters::waiting(reader.rows, after, limit),
    }
}
