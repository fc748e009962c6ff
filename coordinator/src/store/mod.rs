//! The store: what is in the world.
//!
//! Each section has a *fence*, the highest token that has opened it. A commit names the token of
//! every section that it touches, and is refused whole unless each equals the fence. That alone
//! keeps a former owner from writing, whatever any clock says.
//!
//! An entity has one row, and its home (a section or a handoff) is a field of that row. So no
//! sequence of commands can leave it in two places.

mod aside;
mod batcher;
mod census;
mod characters;
mod commit;
mod counters;
mod embedded;
mod full_scan;
mod letters;
mod mailboxes;
mod offers;
mod read;
mod restore;
mod rows;
#[cfg(test)]
mod tests;

use async_trait::async_trait;
use futures::stream::BoxStream;
use marchland_shared::{
    model::{
        Aside, EntityId, EntityRecord, Generations, Handoff, HandoffId, Letter, Mailbox, RequestId, Section,
        SectionSize, StoreIndex, TicketId,
    },
    protocol::{
        Fault,
        store::{Command, HeldTicket, Load, Outcome, Page, Reply},
    },
};

pub use self::{
    batcher::ReadBatcher,
    counters::Counters,
    embedded::Embedded,
    full_scan::{ScanCursor, ScanPage, page as full_scan_page},
};

/// All that the rest of Marchland needs of a store. Every read is linearizable.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    async fn execute(&self, command: &Command) -> Result<Reply, Fault>;
    async fn load(&self, load: Load) -> Result<Option<Page>, Fault>;
    /// Answers queries in order. If the answers are large, only the first few queries are answered.
    async fn look_up(&self, queries: Vec<Query>) -> Result<Vec<Found>, Fault>;
    /// Lists entities. With `within`, it lists only those that are in these sections or in transit.
    async fn entities(
        &self,
        within: Option<Vec<Section>>,
        after: Option<EntityId>,
        limit: usize,
    ) -> Result<Listed<Stored>, Fault>;
    async fn tickets(&self, after: Option<TicketId>, limit: usize) -> Result<Listed<HeldTicket>, Fault>;
    async fn handoffs(&self, after: Option<HandoffId>, limit: usize) -> Result<Listed<Handoff>, Fault>;
    async fn letters(
        &self,
        after: Option<(Mailbox, u64)>,
        limit: usize,
    ) -> Result<Listed<(Mailbox, u64, Letter)>, Fault>;

    async fn set_aside(&self, after: Option<RequestId>, limit: usize) -> Result<Listed<Aside>, Fault>;

    /// Lists the mailboxes that have letters to deliver.
    async fn mailboxes(&self, after: Option<Mailbox>, limit: usize) -> Result<Listed<Mailbox>, Fault>;
    /// Cold sections that hold a ticket or a job, as only a restore leaves them.
    async fn sections_to_wake(&self, limit: usize) -> Result<Listed<Section>, Fault>;
    /// Reads the whole store as it is now, however long the pages take.
    async fn full_scan(
        &self,
        size: SectionSize,
    ) -> Result<BoxStream<'static, Result<ScanPage, Fault>>, Fault>;
}

/// Things to read at one index.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub request: Option<RequestId>,
    pub entity: Option<EntityId>,
    /// A vehicle, or the target of a teleport.
    pub other: Option<EntityId>,
    pub ticket: Option<TicketId>,
    pub mailbox: Option<Mailbox>,
    pub room_in: Option<Mailbox>,
    pub account: Option<String>,
}

#[derive(Debug)]
pub struct Found {
    pub index: StoreIndex,
    pub outcome: Option<Outcome>,
    pub entity: Option<Stored>,
    pub other: Option<Stored>,
    pub ticket: Option<HeldTicket>,
    /// The mailbox's oldest letters, with their numbers.
    pub letters: Vec<(u64, Letter)>,
    /// Whether the mailbox that the query's `room_in` names is full.
    pub is_full: bool,
    pub generations: Option<Generations>,
}

impl Found {
    /// Roughly how many bytes of memory the answer takes.
    pub fn size(&self) -> usize {
        let entities = self.entity.iter().chain(&self.other).map(|it| it.record.size());
        let reply = self.outcome.iter().flat_map(|it| &it.reply).map(|(Ok(text) | Err(text))| text.len());
        entities.chain(reply).chain(self.letters.iter().map(|(_, letter)| letter.size())).sum()
    }
}

/// An entity as last committed.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub record: EntityRecord,
    pub place: Whereabouts,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Whereabouts {
    Section(Section),
    InTransit(Box<Handoff>),
}

/// Items in order of id: up to the limit that was asked for, and fewer if they are large.
#[derive(Debug)]
pub struct Listed<T> {
    pub items: Vec<T>,
    pub more: bool,
}
