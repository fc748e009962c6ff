//! How nodes load what they have opened.

use minicbor::{Decode, Encode, bytes::ByteVec};

use super::commit::HeldTicket;
use crate::{
    model::{EntityRecord, Route, Section, StoreIndex, Token},
    protocol::{Call, Method},
};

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
