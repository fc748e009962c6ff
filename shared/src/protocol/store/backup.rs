//! What a backup holds.

use minicbor::{Decode, Encode, bytes::ByteVec};

use super::commit::{HeldTicket, Home, Outcome};
use crate::model::{
    Aside, BackupId, Ban, EntityRecord, EventOffset, EventPage, Fingerprint, Generations, Handoff, Instance,
    Letter, Mailbox, Section, Tick,
};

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
