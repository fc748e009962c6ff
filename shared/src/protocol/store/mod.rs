//! What the store's log holds.

mod backup;
mod commit;
mod load;
mod notes;

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode, bytes::ByteVec};

pub use self::{
    backup::{Record, Restore},
    commit::{
        Change, Commit, HeldTicket, Home, Offer, Outcome, Outstanding, Part, Receipt, Touched, Turnover,
        Verdict,
    },
    load::{Item, Load, Page},
    notes::{AwaitedJob, AwaitedNote, is_job, row_owner},
};
use crate::{
    model::{
        Ban, ClusterVersion, CoordinatorId, EntityId, Fingerprint, Mailbox, Refusal, Request, RequestId,
        Section, SectionSize, StoreIndex, Tick, Token, WorldName, limits::PART_BYTES,
    },
    protocol::{Call, Method},
};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Command {
    /// Raises the fences of all these sections, or of none.
    #[n(0)]
    Open(#[n(0)] Vec<(Section, Token)>),
    /// Commits of several regions. Each applies whole or not at all, whatever the others do.
    #[n(1)]
    Commit(#[n(0)] Vec<Commit>),
    /// Holds one part of a very large commit until its last entry.
    #[n(2)]
    Stage(#[n(0)] Part),
    /// Forgets the outcomes of requests up to an index.
    #[n(3)]
    Forget(#[n(0)] StoreIndex),
    #[n(4)]
    Restore(#[n(0)] Restore),
    /// Returns the letters for an entity to their senders, if it does not exist.
    #[n(5)]
    Bounce(#[n(0)] EntityId, #[n(1)] SectionSize),
    /// Begins to keep what a finalized version keeps, or takes the next step in counting what is there already.
    #[n(6)]
    Upgrade(#[n(0)] ClusterVersion, #[n(1)] SectionSize),
    /// Retries or drops a letter for an operator. Needs cluster version 2.
    #[n(7)]
    Dispose(#[n(0)] Request, #[n(1)] LetterId, #[n(2)] Disposal),
    /// Forgets some of the oldest events. Needs cluster version 2.
    #[n(8)]
    ForgetEvents(#[n(0)] EventRetention),
    /// Tells the embedded store that the world is in a database, which holds these writes. Needs cluster version 2.
    #[n(9)]
    Mark(#[n(0)] Marks),
    /// One step in deleting an instance. Needs cluster version 2.
    #[n(10)]
    DeleteInstance(#[n(0)] WorldName, #[n(1)] Deletion),
    /// Sets or lifts the ban of the account with this [key](Ban::key_of). Needs cluster version 2.
    #[n(11)]
    Ban(#[n(0)] Request, #[n(1)] Fingerprint, #[n(2)] Option<Ban>),
    /// One step in erasing an account. Needs cluster version 2.
    #[n(12)]
    Erase(#[n(0)] Erasure),
    /// Records that a request of several writes has made them all. Needs cluster version 2.
    #[n(13)]
    Finish(#[n(0)] Request),
}

impl Command {
    /// Roughly how many bytes it writes, with those of its staged parts.
    pub fn size(&self) -> usize {
        match self {
            Self::Commit(commits) => {
                commits.iter().map(|it| it.size() + it.parts as usize * PART_BYTES).sum()
            }
            Self::Open(sections) => 256 * sections.len(),
            Self::Stage(_)
            | Self::Restore(_)
            | Self::Bounce(..)
            | Self::DeleteInstance(..)
            | Self::Erase(_)
            | Self::Forget(_)
            | Self::ForgetEvents(_) => PART_BYTES / 2,
            Self::Upgrade(..) | Self::Dispose(..) | Self::Ban(..) | Self::Finish(_) | Self::Mark(_) => 256,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub enum Deletion {
    /// Closes the instance, if it is empty and this is still its [`changed`](crate::model::Instance::changed).
    #[n(0)]
    Close(#[n(0)] StoreIndex),
    /// Deletes some of one that is closed. With the time, in milliseconds since 1970.
    #[n(1)]
    Sweep(#[n(0)] u64),
}

/// What is left to erase of an account whose characters have been deleted.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Erasure {
    #[n(0)]
    pub request: Request,
    /// The [key](Ban::key_of) of its ban.
    #[n(1)]
    pub account: Fingerprint,
    #[n(2)]
    pub characters: BTreeSet<EntityId>,
    /// What the step before replied.
    #[n(3)]
    pub after: Option<ByteVec>,
}

/// Which events to keep.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct EventRetention {
    /// Milliseconds since 1970.
    #[n(0)]
    pub since: u64,
    #[n(1)]
    pub bytes: u64,
}

/// The index of each coordinator's last write to a database. One index would not do: after writes are lost, another
/// coordinator's would soon reach it again.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(transparent)]
pub struct Marks(#[n(0)] BTreeMap<CoordinatorId, StoreIndex>);

impl Marks {
    /// Of the last write of all.
    pub fn index(&self) -> StoreIndex {
        self.0.values().max().copied().unwrap_or_default()
    }

    pub fn set(&mut self, writer: CoordinatorId, index: StoreIndex) {
        self.0.insert(writer, index);
    }

    pub fn covers(&self, earlier: &Self) -> bool {
        earlier.0.iter().all(|(writer, index)| self.0.get(writer) >= Some(index))
    }

    pub fn raise(&mut self, other: &Self) {
        for (writer, index) in &other.0 {
            let own = self.0.entry(*writer).or_default();
            *own = *index.max(own);
        }
    }
}

/// Where the store keeps a letter.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub enum LetterId {
    #[n(0)]
    Aside(#[n(0)] RequestId),
    #[n(1)]
    Waiting(#[n(0)] Mailbox, #[n(1)] u64),
}

/// What an operator does with a letter.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
#[cbor(index_only)]
pub enum Disposal {
    #[n(0)]
    Retry,
    #[n(1)]
    Drop,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Reply {
    #[n(0)]
    Done,
    /// A token is not the section's latest.
    #[n(1)]
    Fenced,
    /// The clock of each section that was opened.
    #[n(2)]
    Opened(#[n(0)] Vec<Tick>),
    /// A receipt for each commit, or `None` if it was refused. The second field gives the place and the cause of each
    /// that was invalid instead of fenced; release 0.1.0 neither sends nor reads it.
    #[n(3)]
    Committed(#[n(0)] Vec<Option<Receipt>>, #[n(1)] Option<BTreeMap<usize, String>>),
    /// Nothing can be opened while a backup is being restored.
    #[n(4)]
    Closed,
    #[n(5)]
    Refused(#[n(0)] Refusal),
    /// The mailboxes that the returned letters went to.
    #[n(6)]
    Bounced(#[n(0)] Vec<Mailbox>),
    /// The instance does not exist, or is being deleted.
    #[n(7)]
    NoInstance,
    /// An erasure has come as far as this key.
    #[n(8)]
    Unfinished(#[n(0)] ByteVec),
}

/// Why the store has refused a commit. Nothing of it has applied.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error("a later owner has opened one of its sections")]
    Fenced,
    /// No correct node sends such a commit.
    #[error("it is invalid, which is a bug in Marchland: {0}")]
    Invalid(String),
}

impl Reply {
    /// The reply to [`Command::Commit`].
    pub fn of_answers(answers: Vec<Result<Receipt, Rejection>>) -> Self {
        let why = |(place, answer): (usize, &Result<_, _>)| match answer {
            Err(Rejection::Invalid(why)) => Some((place, why.clone())),
            _ => None,
        };
        let invalid: BTreeMap<_, _> = answers.iter().enumerate().filter_map(why).collect();
        Self::Committed(
            answers.into_iter().map(Result::ok).collect(),
            (!invalid.is_empty()).then_some(invalid),
        )
    }

    /// One answer for each of the `count` commits that this is the reply to.
    pub fn into_answers(self, count: usize) -> Vec<Result<Receipt, Rejection>> {
        let (mut receipts, mut invalid) = match self {
            Self::Committed(receipts, invalid) => (receipts.into_iter(), invalid.unwrap_or_default()),
            _ => Default::default(),
        };
        let mut rejection = |place| invalid.remove(&place).map_or(Rejection::Fenced, Rejection::Invalid);
        (0..count).map(|place| receipts.next().flatten().ok_or_else(|| rejection(place))).collect()
    }
}

impl Call for Command {
    const METHOD: Method = Method::Store;
    type Reply = Reply;
}
