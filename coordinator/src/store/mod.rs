//! The store: what is in the world.
//!
//! Each section has a *fence*, the highest token that has opened it. A commit names the token of
//! every section that it touches, and is refused whole unless each equals the fence. That alone
//! keeps a former owner from writing, whatever any clock says.
//!
//! An entity has one row, and its home (a section or a handoff) is a field of that row. So no
//! sequence of commands can leave it in two places.
//!
//! The [`rules`] are written once. They run on rows that are [`embedded`] in each coordinator, or on those of an
//! [`external`] database.

mod accounts;
mod aside;
mod batcher;
mod census;
mod characters;
mod choice;
mod commit;
mod counters;
mod embedded;
mod events;
mod external;
mod full_scan;
mod handle;
mod instance_deletion;
mod instances;
mod letters;
mod mailboxes;
mod offers;
mod read;
mod requests;
mod restore;
mod rows;
mod rules;
#[cfg(test)]
mod tests;

use marchland_shared::{
    model::{
        Ban, EntityId, EntityRecord, Generations, Handoff, Letter, Mailbox, RequestId, Section, StoreIndex,
        TicketId,
    },
    protocol::store::{HeldTicket, Outcome},
};

pub use self::{
    batcher::ReadBatcher,
    choice::{Choice, WrongStore},
    counters::Counters,
    embedded::Embedded,
    external::{
        Engine, EngineError, External, Mishap, ModelDatabase, Postgres, PostgresOptions, PostgresUrl, Scan,
    },
    full_scan::{ScanCursor, ScanPage, page as full_scan_page},
    handle::Store,
    restore::is_under_way as is_restoring,
    rules::apply,
};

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
    /// Also reads the ban of the account whose character `entity` is.
    pub owners_ban: bool,
}

impl Query {
    /// Reads an account's generations and its ban.
    pub fn of_account(account: &str) -> Self {
        Self { account: Some(account.into()), ..Self::default() }
    }
}

#[derive(Debug, PartialEq)]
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
    /// It may have ended.
    pub ban: Option<Ban>,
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
#[derive(Debug, PartialEq)]
pub struct Listed<T> {
    pub items: Vec<T>,
    pub more: bool,
}
