//! What a region is asked to do.

use std::{collections::BTreeMap, time::Duration};

use minicbor::{Decode, Encode, bytes::ByteVec};

use super::{
    Call, Method,
    play::{Attached, OpenFeed, PlayerCall},
    profile::{Profile, TakeProfile},
};
use crate::{
    model::{
        Addition, Attributes, BootId, Direction, DirectoryIndex, EntityId, EntityRecord, Facing, Handoff,
        Letter, Location, Mailbox, Motion, MoveId, Owner, Recipient, Refusal, RegionId, Request, RequestId,
        Section, StoreIndex, Thing, Ticket, TicketId, Token,
    },
    trace::Trace,
};

/// A call for whichever region owns a section.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Routed<T> {
    #[n(0)]
    pub section: Section,
    /// How far the sender's atlas was, so that a node that lags waits instead of refusing.
    #[n(1)]
    pub seen: DirectoryIndex,
    #[n(2)]
    pub trace: Option<Trace>,
    #[n(3)]
    pub work: T,
}

/// A caller's write.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Write {
    #[n(0)]
    pub request: Request,
    /// The store had no outcome for the request at this index. The owner vouches for the rest.
    #[n(1)]
    pub checked_at: StoreIndex,
    #[n(2)]
    pub operation: Operation,
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum Operation {
    #[n(0)]
    Spawn(#[n(0)] EntityRecord),
    #[n(1)]
    Update {
        #[n(0)]
        id: EntityId,
        #[n(1)]
        remove: Vec<String>,
        #[n(2)]
        patch: Attributes,
        #[n(3)]
        expected_version: Option<u64>,
        /// From cluster version 2.
        #[n(4)]
        facing: Option<Facing>,
        /// From cluster version 2.
        #[cbor(n(5), default)]
        additions: Vec<Addition>,
    },
    #[n(2)]
    Delete(#[n(0)] EntityId),
    #[n(3)]
    Teleport {
        #[n(0)]
        id: EntityId,
        #[n(1)]
        to: Location,
        #[n(2)]
        dismount: bool,
    },
    #[n(4)]
    CreateTicket(#[n(0)] Ticket),
    #[n(5)]
    DeleteTicket(#[n(0)] TicketId),
    #[n(6)]
    Send(#[n(0)] Recipient, #[n(1)] String),
    /// For the global region: a topic, its key or nothing, and JSON. From cluster version 2.
    #[n(7)]
    Publish(#[n(0)] String, #[n(1)] Option<String>, #[n(2)] String),
    /// Logs a character out, with the reason for its player. From cluster version 2.
    #[n(8)]
    Kick(#[n(0)] EntityId, #[n(1)] String),
}

/// The second phase of a handoff.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Place(#[n(0)] pub Handoff, #[n(1)] pub Direction);

/// Asks about entities without changing anything. An answer also shows that the region runs.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Observe(#[n(0)] pub Vec<EntityId>);

#[derive(Clone, Debug, Encode, Decode)]
pub enum Answer {
    /// The call's effect is committed.
    #[n(0)]
    Done(#[n(0)] Option<Box<Placed>>),
    #[n(1)]
    Refused(#[n(0)] Refusal),
    /// It was done before, by another copy of the call, or the id is in use. The store knows which.
    #[n(2)]
    Declined,
    /// The outcome is unknown, or the sender's knowledge was old: look again, and repeat.
    #[n(3)]
    Again,
    #[n(4)]
    Seen(#[n(0)] Vec<LiveState>),
    /// A message was handled, and that is committed.
    #[n(5)]
    Replied(#[n(0)] Result<String, String>),
    #[n(6)]
    Measured(#[n(0)] Box<Workload>),
    #[n(7)]
    Attached(#[n(0)] Box<Attached>),
    #[n(8)]
    Profiled(#[n(0)] Box<Profile>),
    #[n(9)]
    Rows(#[n(0)] RowPage),
}

/// An entity as a write left it.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Placed {
    #[n(0)]
    pub record: EntityRecord,
    #[n(1)]
    pub live: bool,
    #[n(2)]
    pub owner: Owner,
    /// Where a teleport took it from.
    #[n(3)]
    pub source: Option<Owner>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct LiveState {
    #[n(0)]
    pub id: EntityId,
    #[n(1)]
    pub version: u64,
    #[n(2)]
    pub motion: Motion,
    #[n(3)]
    pub live: bool,
    /// Why it has been set aside, if it has.
    #[n(4)]
    pub failure: Option<String>,
    #[n(5)]
    pub facing: Option<Facing>,
}

impl Call for Routed<Write> {
    const METHOD: Method = Method::Write;
    type Reply = Answer;
}

impl Call for Routed<Place> {
    const METHOD: Method = Method::Place;
    type Reply = Answer;
}

impl Call for Routed<Observe> {
    const METHOD: Method = Method::Observe;
    type Reply = Answer;
}

impl Call for Routed<OpenFeed> {
    const METHOD: Method = Method::OpenFeed;
    type Reply = Answer;
}

impl Call for Routed<PlayerCall> {
    const METHOD: Method = Method::Attend;
    type Reply = Answer;
}

/// The oldest letters of a mailbox, with their numbers.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Deliver {
    /// A store index at which all of these letters were still waiting.
    #[n(0)]
    pub checked_at: StoreIndex,
    #[n(1)]
    pub mailbox: Mailbox,
    #[n(2)]
    pub letters: Vec<(u64, Letter)>,
}

impl Call for Routed<Deliver> {
    const METHOD: Method = Method::Deliver;
    type Reply = Answer;
}

/// Asks for a page of a thing's table. From cluster version 2.
#[derive(Clone, Debug, Encode, Decode)]
pub struct ReadRows {
    #[n(0)]
    pub thing: Thing,
    #[n(1)]
    pub table: String,
    #[n(2)]
    pub index: Option<String>,
    /// The lowest and the highest key, as JSON.
    #[n(3)]
    pub bounds: [Option<String>; 2],
    #[n(4)]
    pub descending: bool,
    #[n(5)]
    pub most: usize,
    /// The `next` of the page before.
    #[n(6)]
    pub after: Option<ByteVec>,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct RowPage {
    #[n(0)]
    pub rows: Vec<String>,
    #[n(1)]
    pub next: Option<ByteVec>,
    /// How many rows the table has.
    #[n(2)]
    pub total: u64,
}

impl Call for Routed<ReadRows> {
    const METHOD: Method = Method::ReadRows;
    type Reply = Answer;
}

/// Asks a region for its [`Workload`].
#[derive(Clone, Debug, Encode, Decode)]
pub struct Measure;

impl Call for Routed<Measure> {
    const METHOD: Method = Method::Measure;
    type Reply = Answer;
}

impl Call for Routed<TakeProfile> {
    const METHOD: Method = Method::Profile;
    type Reply = Answer;
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Workload {
    /// The last 15 s.
    #[n(0)]
    pub recent: Window,
    #[n(1)]
    pub minute: Window,
    #[n(2)]
    pub center: Option<Location>,
    #[n(3)]
    pub chunks: u64,
    #[n(4)]
    pub entities: u64,
    #[n(5)]
    pub set_aside: u64,
    #[cbor(n(6), default)]
    pub players: u64,
}

#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Window {
    #[n(0)]
    pub span: Duration,
    #[n(1)]
    pub ticks: u32,
    #[n(2)]
    pub ticking: Duration,
    #[n(3)]
    pub longest: Duration,
    /// Ticks and mail.
    #[n(4)]
    pub busy: Duration,
    /// What helpers have added to that.
    #[cbor(n(5), default)]
    pub help: Duration,
}

/// Has the target of a move generate a region's terrain, while the source ticks on. From cluster version 2.
#[derive(Clone, Debug, Encode, Decode)]
pub struct PrepareMove {
    #[n(0)]
    pub region: RegionId,
    #[n(1)]
    pub id: MoveId,
    /// What the source has open, with which the target can read the store.
    #[n(2)]
    pub sections: Vec<(Section, Token)>,
}

impl Call for PrepareMove {
    const METHOD: Method = Method::PrepareMove;
    type Reply = ();
}

/// Has a node drain as if it were stopping, and join again once no coordinator is.
#[derive(Clone, Debug, Encode, Decode)]
pub struct StandDown;

impl Call for StandDown {
    const METHOD: Method = Method::StandDown;
    type Reply = ();
}

/// Asks a node about itself.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct GetNodeReport {
    #[n(0)]
    pub teleports: bool,
    /// Asks for all those whose entity id or trace id begins with this, instead of the latest. The first release ignores it.
    #[n(1)]
    pub id_prefix: Option<String>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct NodeReport {
    #[n(0)]
    pub runners: u32,
    /// The time that each region's actor has taken since it started, on all threads.
    #[n(1)]
    pub busy: BTreeMap<RegionId, Duration>,
    /// The latest that it began, oldest first.
    #[n(2)]
    pub teleports: Vec<RecentTeleport>,
    #[cbor(n(3), default)]
    pub held: Vec<Held>,
    /// Its latest registration. The first release does not say.
    #[n(4)]
    pub boot: Option<BootId>,
}

/// Something that a region is holding back.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Held {
    /// A letter's or an entity's own id, or a digest of a task or job.
    #[n(0)]
    pub id: RequestId,
    #[n(1)]
    pub what: HeldKind,
    #[n(2)]
    pub whom: Recipient,
    /// The kind of its message.
    #[n(3)]
    pub kind: String,
    #[n(4)]
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
#[cbor(index_only)]
pub enum HeldKind {
    #[n(0)]
    Letter,
    #[n(1)]
    Task,
    #[n(2)]
    Job,
    #[n(3)]
    Entity,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct RecentTeleport {
    #[n(0)]
    pub entity: EntityId,
    #[n(1)]
    pub origin: Location,
    #[n(2)]
    pub destination: Location,
    #[n(3)]
    pub trace: Option<Trace>,
    #[n(4)]
    pub began_at: u64,
}

impl RecentTeleport {
    pub fn has_id_prefix(&self, prefix: &str) -> bool {
        self.entity.to_string().starts_with(prefix) || Trace::id(self.trace.as_ref()).starts_with(prefix)
    }
}

impl Call for GetNodeReport {
    const METHOD: Method = Method::Survey;
    type Reply = NodeReport;
}
