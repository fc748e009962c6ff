//! How the rest of a coordinator uses the store, whichever it is.

use futures::stream::BoxStream;
use marchland_shared::{
    model::{
        Aside, Ban, Character, EntityId, EventOffset, Fingerprint, Handoff, HandoffId, Instance, Letter,
        Mailbox, Refusal, RequestId, Section, SectionSize, StoreIndex, TicketId, Who, WorldName,
    },
    protocol::{
        Fault,
        store::{Command, EventRetention, HeldTicket, Load, Page, Reply},
    },
};

use super::{
    Found, Listed, Query, Stored,
    counters::Counters,
    embedded::Embedded,
    events::{self, EventLog, EventsRead},
    external::External,
    full_scan::ScanPage,
    instances,
    read::Reader,
    restore,
    rows::{self, LetterRow, TicketRow},
    rules,
};
use crate::{
    disk::{self, Key, Rows},
    raft::Group,
};

/// Every read is linearizable, unless it says otherwise.
#[derive(Clone)]
pub enum Store {
    Embedded(Group<Embedded>),
    External(External),
}

impl Store {
    pub async fn execute(&self, command: &Command) -> Result<Reply, Fault> {
        let reply = match self {
            Self::Embedded(group) => group.propose(command).await?,
            Self::External(external) => external.execute(command.clone()).await?,
        };
        Some(reply).filter(|reply| *reply != Reply::Closed).ok_or(Fault::Restoring)
    }

    /// Reads the whole store as it is now, however long the pages take.
    pub async fn full_scan(
        &self,
        size: SectionSize,
    ) -> Result<BoxStream<'static, Result<ScanPage, Fault>>, Fault> {
        match self {
            Self::Embedded(group) => group.full_scan(size).await,
            Self::External(external) => external.full_scan(size).await,
        }
    }

    /// A read that never sees half a restore. `needs` names rows that it asks for one after another, which a database
    /// had better fetch together.
    async fn read<T: Send + 'static>(
        &self,
        needs: impl Iterator<Item = Key> + Send,
        read: impl Fn(&mut Reader, StoreIndex) -> disk::Result<T> + Send + Sync + 'static,
    ) -> Result<T, Fault> {
        let if_whole = move |is_whole: bool, rows: &dyn Rows, index| {
            is_whole.then(|| read(&mut Reader::new(rows), index)).transpose()
        };
        let found = match self {
            Self::Embedded(group) => {
                group
                    .read(move |view| {
                        if_whole(view.machine.is_whole(view.rows)?, view.rows, StoreIndex(view.index))
                    })
                    .await
            }
            Self::External(external) => {
                let read = |rows: &dyn Rows, index| if_whole(!restore::is_under_way(rows)?, rows, index);
                external.read(needs.collect(), read).await
            }
        };
        found?.ok_or(Fault::Restoring)
    }

    async fn list<R: marchland_shared::wire::Wire, T: Send + 'static>(
        &self,
        kind: u8,
        after: Option<Key>,
        limit: usize,
        item: fn(R) -> T,
    ) -> Result<Listed<T>, Fault> {
        self.read(std::iter::empty(), move |reader, _| {
            reader.list(kind, after.clone(), limit, |_, row| Ok(Some(item(row))))
        })
        .await
    }

    pub async fn load(&self, load: Load) -> Result<Option<Page>, Fault> {
        let fences =
            load.sections.clone().into_iter().map(|(section, _)| rows::section(rows::FENCE, section));
        self.read(fences, move |reader, index| Ok(reader.load(&load)?.map(|page| Page { index, ..page })))
            .await
    }

    /// Answers queries in order. If the answers are large, only the first few queries are answered.
    pub async fn look_up(&self, queries: Vec<Query>) -> Result<Vec<Found>, Fault> {
        self.read(std::iter::empty(), move |reader, index| reader.look_up_some(index, &queries)).await
    }

    /// Lists entities. With `within`, it lists only those that are in these sections or in transit.
    pub async fn entities(
        &self,
        within: Option<Vec<Section>>,
        after: Option<EntityId>,
        limit: usize,
    ) -> Result<Listed<Stored>, Fault> {
        self.read(std::iter::empty(), move |reader, _| match &within {
            Some(sections) => reader.entities_in(sections, after, limit),
            None => reader.list(rows::ENTITY, after.map(rows::entity), limit, Reader::stored),
        })
        .await
    }

    pub async fn characters(
        &self,
        who: Who,
        after: Option<EntityId>,
        limit: usize,
    ) -> Result<Listed<Character>, Fault> {
        self.read(std::iter::empty(), move |reader, _| reader.characters(&who, after, limit)).await
    }

    pub async fn online(&self, after: Option<EntityId>, limit: usize) -> Result<Listed<Character>, Fault> {
        self.read(std::iter::empty(), move |reader, _| reader.online(after, limit)).await
    }

    /// Those that have ended too.
    pub async fn bans(&self, after: Option<Fingerprint>, limit: usize) -> Result<Listed<Ban>, Fault> {
        self.list(rows::BAN, after.map(rows::ban), limit, |row| row).await
    }

    pub async fn instances(&self, after: Option<WorldName>, limit: usize) -> Result<Listed<Instance>, Fault> {
        self.list(rows::INSTANCE, after.map(|world| rows::world(rows::INSTANCE, world)), limit, |row| row)
            .await
    }

    /// Whether a world is an instance that is closed, deleted or was never made.
    pub async fn is_gone(&self, world: WorldName) -> Result<bool, Fault> {
        self.read(std::iter::empty(), move |reader, _| instances::is_gone(reader.rows, world)).await
    }

    pub async fn tickets(&self, after: Option<TicketId>, limit: usize) -> Result<Listed<HeldTicket>, Fault> {
        self.list(rows::TICKET, after.as_ref().map(rows::ticket), limit, |row: TicketRow| row.held).await
    }

    pub async fn handoffs(&self, after: Option<HandoffId>, limit: usize) -> Result<Listed<Handoff>, Fault> {
        self.list(rows::HANDOFF, after.map(rows::handoff), limit, |row| row).await
    }

    pub async fn letters(
        &self,
        after: Option<(Mailbox, u64)>,
        limit: usize,
    ) -> Result<Listed<(Mailbox, u64, Letter)>, Fault> {
        let after = after.map(|(mailbox, number)| rows::letter(mailbox, number));
        self.list(rows::LETTER, after, limit, |row: LetterRow| (row.mailbox, row.number, row.letter)).await
    }

    pub async fn set_aside(&self, after: Option<RequestId>, limit: usize) -> Result<Listed<Aside>, Fault> {
        self.list(rows::ASIDE, after.map(rows::aside), limit, |row| row).await
    }

    /// Lists the mailboxes that have letters to deliver.
    pub async fn mailboxes(&self, after: Option<Mailbox>, limit: usize) -> Result<Listed<Mailbox>, Fault> {
        self.read(std::iter::empty(), move |reader, _| reader.due_mailboxes(after, limit)).await
    }

    /// Cold sections that hold a ticket or a job, as only a restore leaves them.
    pub async fn sections_to_wake(&self, limit: usize) -> Result<Listed<Section>, Fault> {
        self.list(rows::WAKE, None, limit, |row| row).await
    }

    /// The next events, or with no offset the oldest that are kept.
    pub async fn events(&self, after: Option<EventOffset>) -> Result<Result<EventsRead, Refusal>, Fault> {
        self.read(std::iter::empty(), move |reader, _| events::read(reader.rows, after)).await
    }

    pub async fn last_event(&self) -> Result<EventOffset, Fault> {
        self.read(std::iter::empty(), |reader, _| Ok(EventLog::read(reader.rows)?.last)).await
    }
}

/// Upkeep. These reads may lag, and may see half a restore.
impl Store {
    /// Whether this coordinator sweeps. With a database all do, since any of them may be cut off from it.
    pub fn is_swept_here(&self) -> bool {
        match self {
            Self::Embedded(group) => group.status().leads,
            Self::External(_) => true,
        }
    }

    /// [`Self::execute`], if this coordinator sweeps.
    pub async fn tend(&self, command: &Command) -> Result<Reply, Fault> {
        match self {
            Self::Embedded(group) => group.decide(command).await,
            Self::External(external) => external.execute(command.clone()).await,
        }
    }

    async fn peek<T: Send + 'static>(
        &self,
        read: impl Fn(&dyn Rows, StoreIndex) -> disk::Result<T> + Send + Sync + 'static,
    ) -> Result<T, Fault> {
        match self {
            Self::Embedded(group) => group.peek(move |view| read(view.rows, StoreIndex(view.index))).await,
            Self::External(external) => external.read(Vec::new(), read).await,
        }
    }

    pub async fn index(&self) -> Result<StoreIndex, Fault> {
        self.peek(|_, index| Ok(index)).await
    }

    /// `None` until the census is over.
    pub async fn counters(&self) -> Result<Option<Counters>, Fault> {
        self.peek(|rows, _| Counters::complete(rows)).await
    }

    pub async fn has_outcomes(&self, through: StoreIndex) -> Result<bool, Fault> {
        self.peek(move |rows, _| rules::has_outcomes(rows, through)).await
    }

    pub async fn has_expired_events(&self, retention: EventRetention) -> Result<bool, Fault> {
        self.peek(move |rows, _| Ok(!restore::is_under_way(rows)? && events::has_expired(rows, retention)?))
            .await
    }

    /// Why the database last failed, unless it has answered since.
    pub fn trouble(&self) -> Option<String> {
        match self {
            Self::Embedded(_) => None,
            Self::External(external) => external.trouble(),
        }
    }
}
