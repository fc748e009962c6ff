//! Which topics a character has.

use std::collections::BTreeSet;

use minicbor::{Decode, Encode};

/// The topics that a character's player hears.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Subscriptions {
    /// Grows with each change.
    #[n(0)]
    pub version: u64,
    #[n(1)]
    pub topics: BTreeSet<String>,
}

impl Subscriptions {
    /// An upper bound on its encoded bytes.
    pub fn size(&self) -> usize {
        16 + self.topics.iter().map(|topic| 4 + topic.len()).sum::<usize>()
    }
}
