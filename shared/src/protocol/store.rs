//! What the store's log holds, and how nodes load what they have opened.

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode, bytes::ByteVec};

use super::{Call, Method};
use crate::{
    model::{
        Aside, Attributes, BackupId, Ban, ClusterVersion, CoordinatorId, Direction, EntityId, EntityRecord,
        Event, EventOffset, EventPage, Facing, Fingerprint, Generations, Handoff, HandoffId, Instance,
        Letter, Location, Mailbox, PackedMotion, Recipient, Refusal, Request, RequestId, Route, Section,
        SectionSize, Sequence, StoreIndex, Task, Tick, Ticket, TicketId, Token, WorldName,
        limits::PART_BYTES,
    },
    trace::Trace,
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
    /// Closes the instance, if it is empty and this is still its [`Instance::changed`].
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

/// All of a region's durable changes since its last commit.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Commit {
    #[n(0)]
    pub sequence: Sequence,
    /// Every section that it adds to, takes from or changes.
    #[n(1)]
    pub sections: Vec<Touched>,
    /// How many staged parts come before `changes`.
    #[n(2)]
    pub parts: u32,
    #[n(3)]
    pub changes: Vec<Change>,
    /// Applied after the changes.
    #[n(4)]
    pub offers: Vec<Offer>,
    /// How many entities the commit creates and deletes. The store counts this from cluster version 2.
    #[n(5)]
    pub turnover: Option<Turnover>,
    /// The routes and handoffs that the receipt is to report on. Needs cluster version 2.
    #[n(6)]
    pub inquiry: Option<Outstanding>,
}

/// How many entities have been created and deleted. A commit's leaves out its offers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct Turnover {
    #[n(0)]
    pub created: u64,
    #[n(1)]
    pub deleted: u64,
}

/// A commit asks which of these are still under way once it has applied, and its receipt answers.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Outstanding {
    /// With letters to deliver. The answer adds those of the entities that arrive.
    #[n(0)]
    pub routes: Vec<Route>,
    #[n(1)]
    pub handoffs: Vec<HandoffId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Touched {
    #[n(0)]
    pub section: Section,
    #[n(1)]
    pub token: Token,
    #[n(2)]
    pub clock: Tick,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Part {
    #[n(0)]
    pub sequence: Sequence,
    /// The commit's first section.
    #[n(1)]
    pub section: Touched,
    #[n(2)]
    pub number: u32,
    #[n(3)]
    pub changes: Vec<Change>,
}

/// Where an entity is. It has exactly one, because this is a field of its only record.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub enum Home {
    #[n(0)]
    Section(#[n(0)] Section),
    #[n(1)]
    Handoff(#[n(0)] HandoffId),
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Change {
    #[n(0)]
    Put(#[n(0)] Home, #[n(1)] EntityRecord),
    #[n(1)]
    Remove(#[n(0)] EntityId),
    #[n(2)]
    Depart(#[n(0)] Handoff),
    /// Replaces the section's checkpoint: motion, volatile attributes, and from cluster version 2 the facings that are
    /// not the default.
    #[n(3)]
    Motion(
        #[n(0)] Section,
        #[n(1)] PackedMotion,
        #[cbor(n(2), default)] BTreeMap<EntityId, Attributes>,
        #[n(3)] Option<BTreeMap<EntityId, Facing>>,
    ),
    #[n(4)]
    RemoveTicket(#[n(0)] TicketId),
    #[n(5)]
    Outcome(#[n(0)] Outcome),
    /// Sets or removes a note: a key and a value in a section, which only nodes can read.
    #[n(6)]
    Note(#[n(0)] Section, #[n(1)] ByteVec, #[n(2)] Option<ByteVec>),
    #[n(7)]
    Post(#[n(0)] Mailbox, #[n(1)] Letter),
    /// The letter with this number has taken effect.
    #[n(8)]
    Delivered(#[n(0)] Mailbox, #[n(1)] u64),
    /// A ticket that the game made, under a random id.
    #[n(9)]
    PutTicket(#[n(0)] HeldTicket),
    /// Keeps a letter for an operator. Needs cluster version 2.
    #[n(10)]
    SetAside(#[n(0)] Aside),
    /// Needs cluster version 2.
    #[n(11)]
    Emit(#[n(0)] Event),
    /// Needs cluster version 2.
    #[n(12)]
    CreateInstance(#[n(0)] Box<Instance>),
}

impl Commit {
    /// Roughly its encoded bytes.
    pub fn size(&self) -> usize {
        let offer = |offer: &Offer| if let Offer::Entity(_, _, record) = offer { record.size() } else { 256 };
        self.changes.iter().map(Change::size).chain(self.offers.iter().map(offer)).sum()
    }

    /// Leaves out what a replica of the first release would drop, and so diverge over.
    pub fn keep_to_first_version(&mut self) {
        self.turnover = None;
        for change in &mut self.changes {
            match change {
                Change::Put(_, record) | Change::Outcome(Outcome { entity: Some(record), .. }) => {
                    record.facing = None
                }
                Change::Motion(.., facings) => *facings = None,
                _ => {}
            }
        }
    }
}

impl Change {
    /// Roughly its encoded bytes.
    pub fn size(&self) -> usize {
        match self {
            Self::Put(_, entity) => entity.size(),
            Self::Emit(event) => event.size(),
            Self::Motion(_, packed, volatile, facings) => {
                packed.size()
                    + 32 * facings.as_ref().map_or(0, BTreeMap::len)
                    + volatile.values().map(crate::model::size_of_map).sum::<usize>()
            }
            Self::Note(_, key, value) => 64 + key.len() + value.as_ref().map_or(0, |value| value.len()),
            Self::Post(_, letter) | Self::SetAside(Aside { letter, .. }) => letter.size(),
            Self::Outcome(Outcome { reply: Some(Ok(text) | Err(text)), .. }) => 256 + text.len(),
            Self::Outcome(Outcome { refusal: Some(refusal), .. }) => 256 + refusal.message.len(),
            Self::Depart(handoff) => 256 + 17 * handoff.entities.len(),
            Self::Remove(_)
            | Self::RemoveTicket(_)
            | Self::Outcome(_)
            | Self::Delivered(..)
            | Self::CreateInstance(_)
            | Self::PutTicket(_) => 256,
        }
    }
}

/// Something that only the store can decide. The region takes it in once the receipt says so.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Offer {
    /// Moves a handoff's entities into a section, if its record is still there. With a portal's exit.
    #[n(0)]
    Accept(#[n(0)] Section, #[n(1)] HandoffId, #[n(2)] Direction, #[n(3)] Option<Location>),
    /// Creates an entity, if its id is free and the request is new.
    #[n(1)]
    Entity(#[n(0)] Section, #[n(1)] Request, #[n(2)] EntityRecord),
    /// Creates a ticket, if its id is free and the request is new.
    #[n(2)]
    Ticket(#[n(0)] Request, #[n(1)] HeldTicket),
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Receipt {
    #[n(0)]
    pub index: StoreIndex,
    /// One verdict for each of the commit's offers.
    #[n(1)]
    pub verdicts: Vec<Verdict>,
    #[n(2)]
    pub outstanding: Option<Outstanding>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Verdict {
    /// The offer is taken. These entities are now the region's, the root first.
    #[n(0)]
    Taken(#[n(0)] Vec<EntityRecord>),
    /// The handoff was accepted before, the request was done before, or the id is in use.
    #[n(1)]
    Declined,
}

/// The proof that a request took effect, or was refused for good. It commits with the effect, and outlives the entity.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Outcome {
    #[n(0)]
    pub request: Request,
    /// Without its attributes. It answers a repeat once the entity is gone.
    #[n(1)]
    pub entity: Option<EntityRecord>,
    #[n(2)]
    pub handoff: Option<HandoffId>,
    #[n(3)]
    pub trace: Option<Trace>,
    /// The handoff ended at its origin.
    #[n(4)]
    pub returned: bool,
    /// What a message's handler replied, or why it refused.
    #[n(5)]
    pub reply: Option<Result<String, String>>,
    /// Why an update's additions were refused. From cluster version 2.
    #[n(6)]
    pub refusal: Option<Refusal>,
}

impl Outcome {
    pub fn of(request: Request, entity: Option<&EntityRecord>) -> Self {
        Self {
            request,
            entity: entity.map(EntityRecord::without_attributes),
            handoff: None,
            trace: None,
            returned: false,
            reply: None,
            refusal: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct HeldTicket {
    #[n(0)]
    pub ticket: Ticket,
    #[n(1)]
    pub home: Section,
    /// When the ticket ends, by the clock of its home section.
    #[n(2)]
    pub expires: Option<Tick>,
}

/// Reads the next page of what is in sections that the caller has opened.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Load {
    #[n(0)]
    pub sections: Vec<(Section, Token)>,
    /// Where the last page stopped, within the first section.
    #[n(1)]
    pub after: Option<ByteVec>,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Page {
    #[n(0)]
    pub items: Vec<(Section, StoreIndex, Item)>,
    /// How many of the sections are complete.
    #[n(1)]
    pub complete: usize,
    #[n(2)]
    pub after: Option<ByteVec>,
    /// When it was read.
    #[n(3)]
    pub index: StoreIndex,
    /// The routes from these sections and their entities that have letters to deliver.
    #[cbor(n(4), default)]
    pub routes: Vec<Route>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Item {
    /// `drifted` if its motion came from the section's checkpoint.
    #[n(0)]
    Entity {
        #[n(0)]
        record: EntityRecord,
        #[n(1)]
        drifted: bool,
    },
    #[n(1)]
    Ticket(#[n(0)] HeldTicket),
    #[n(2)]
    Note(#[n(0)] ByteVec, #[n(1)] ByteVec),
}

impl Call for Load {
    const METHOD: Method = Method::Load;
    /// `None` if a section has been opened by a later owner.
    type Reply = Option<Page>;
}

/// One thing in a backup. Unlike a row, it says nothing of the cluster that stored it.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Record {
    #[n(0)]
    Entity(#[n(0)] Home, #[n(1)] EntityRecord),
    #[n(1)]
    Ticket(#[n(0)] HeldTicket),
    #[n(2)]
    Handoff(#[n(0)] Handoff),
    #[n(3)]
    Clock(#[n(0)] Section, #[n(1)] Tick),
    #[n(4)]
    Outcome(#[n(0)] Outcome),
    #[n(5)]
    Note(#[n(0)] Section, #[n(1)] ByteVec, #[n(2)] ByteVec),
    #[n(6)]
    Letter(#[n(0)] Mailbox, #[n(1)] Letter),
    #[n(7)]
    Aside(#[n(0)] Aside),
    /// One account's generations, under the digest of the account's name.
    #[n(8)]
    Generations(#[n(0)] Fingerprint, #[n(1)] Generations),
    #[n(9)]
    Events(#[n(0)] EventPage),
    /// The offset of the last event, whether or not that is still kept.
    #[n(10)]
    LastEvent(#[n(0)] EventOffset),
    #[n(11)]
    Instance(#[n(0)] Instance),
    #[n(12)]
    Ban(#[n(0)] Ban),
}

/// One part of a backup.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Restore {
    #[n(0)]
    pub backup: BackupId,
    #[n(1)]
    pub number: u32,
    #[n(2)]
    pub last: bool,
    #[n(3)]
    pub records: Vec<Record>,
}

/// A note that someone waits for. This is the part of a node's notes that the deletion of an instance has to know.
#[derive(Decode)]
pub enum AwaitedNote {
    #[n(0)]
    Timer(#[n(0)] Location, #[n(1)] Box<Task>),
    #[n(1)]
    Job(#[n(0)] AwaitedJob),
}

#[derive(Decode)]
pub struct AwaitedJob {
    #[n(1)]
    pub message: String,
    #[n(2)]
    pub to: Recipient,
}

/// The thing whose table's row a note is, if it is one.
pub fn row_owner(key: &[u8]) -> Option<EntityId> {
    /// The part of a node's names for notes that an audit has to know.
    #[derive(Decode)]
    enum Name {
        #[n(8)]
        Row(#[n(0)] ByteVec),
    }

    let Name::Row(key) = crate::wire::decode(key).ok()?;
    key.first_chunk().copied().map(EntityId::from_bytes)
}

/// Whether a note's key is that of an off-tick job, which keeps its section loaded.
pub fn is_job(key: &[u8]) -> bool {
    /// The part of a node's names for notes that the store has to know.
    #[derive(Decode)]
    enum Name {
        #[n(1)]
        Job(#[n(0)] u64),
    }
    matches!(crate::wire::decode(key), Ok(Name::Job(_number)))
}
