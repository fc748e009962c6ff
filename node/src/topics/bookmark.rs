//! What a client has heard, in a form that holds at any gateway, whatever that one has missed.

use std::collections::BTreeMap;

use itertools::Itertools;
use marchland_shared::model::{Mailbox, Publication, StoreIndex};
use minicbor::{Decode, Encode};

use super::backlog::{Entry, Numbers};

/// How many senders a bookmark names. The client gives it back within one request.
pub const NAMED_SENDERS: usize = 128;

#[derive(Default, Encode, Decode)]
pub struct Bookmark {
    #[n(0)]
    numbers: Numbers,
    /// The client may have heard anything up to this index, or its sender's later word, in a way that the rest does not show.
    #[n(1)]
    began: StoreIndex,
    #[n(2)]
    senders: Senders,
}

impl Bookmark {
    /// For a client that brings none, with the store's index from just before it joins.
    pub fn beginning_after(index: StoreIndex) -> Self {
        Self { began: index, ..Self::default() }
    }

    pub fn covers(&self, entry: &Entry) -> bool {
        entry.publication.index <= self.began || self.numbers.get(&entry.origin) >= Some(&entry.number)
    }

    /// Notes that the client hears a publication, unless it has heard a later one of the same sender.
    pub fn hear_in_order(&mut self, publication: &Publication) -> bool {
        self.senders.advance(publication.from, publication.index)
    }

    /// The bookmark for the next gateway, once the client has also dealt with `numbers` at this one.
    pub fn advanced_to(&self, mut numbers: Numbers) -> Self {
        for (origin, number) in &self.numbers {
            numbers.entry(*origin).and_modify(|own| *own = *number.max(own)).or_insert(*number);
        }
        let mut senders = self.senders.clone();
        senders.keep_latest();
        // The rest of a forgotten sender's commit is still in order.
        let overtaken = StoreIndex(senders.forgotten.0.saturating_sub(1));
        Self { numbers, began: self.began.max(overtaken), senders }
    }
}

/// The index of the last word that a client has heard from each sender.
#[derive(Clone, Default, Encode, Decode)]
struct Senders {
    #[n(0)]
    last: BTreeMap<Mailbox, StoreIndex>,
    /// The highest among those that there was no room for.
    #[n(1)]
    forgotten: StoreIndex,
}

impl Senders {
    fn advance(&mut self, sender: Mailbox, index: StoreIndex) -> bool {
        if self.last.len() >= 2 * NAMED_SENDERS {
            self.keep_latest();
        }
        let last = self.last.entry(sender).or_insert(index);
        *last = index.max(*last);
        *last == index
    }

    fn keep_latest(&mut self) {
        let excess = self.last.len().saturating_sub(NAMED_SENDERS);
        for (index, sender) in self.last.iter().map(|(sender, index)| (*index, *sender)).k_smallest(excess) {
            self.last.remove(&sender);
            self.forgotten = self.forgotten.max(index);
        }
    }
}
