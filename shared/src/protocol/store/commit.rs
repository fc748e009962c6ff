//! What a region commits, and what it is answered.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode, bytes::ByteVec};

use crate::{
    model::{
        Aside, Attributes, Direction, EntityId, EntityRecord, Event, Facing, Handoff, HandoffId, Instance,
        Letter, Location, Mailbox, PackedMotion, Refusal, Request, Route, Section, Sequence, StoreIndex,
        Tick, Ticket, TicketId, Token,
    },
    trace::Trace,
};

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
