//! What is published to players. It is never stored.

use minicbor::{Decode, Encode};

use super::{EntityId, Mailbox, StoreIndex, Subscriptions};

/// Who hears a publication.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub enum Channel {
    /// A declared topic's name, and after a slash its key if it has one.
    #[n(0)]
    Topic(#[n(0)] String),
    #[n(1)]
    Player(#[n(0)] EntityId),
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Publication {
    #[n(0)]
    pub channel: Channel,
    /// The sender, whose publications keep their order.
    #[n(1)]
    pub from: Mailbox,
    #[n(2)]
    pub payload: Payload,
    /// Of the commit that holds its cause. 0 until that has applied.
    #[n(3)]
    pub index: StoreIndex,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Payload {
    /// JSON for the client.
    #[n(0)]
    Notice(#[n(0)] String),
    /// For a player's gateway. With the topic that has just been added, if one has.
    #[n(1)]
    Subscriptions(#[n(0)] Subscriptions, #[n(1)] Option<String>),
}

impl Publication {
    /// Roughly its bytes in memory.
    pub fn size(&self) -> usize {
        256 + match &self.payload {
            Payload::Notice(json) => json.len(),
            Payload::Subscriptions(subscriptions, _) => subscriptions.size(),
        }
    }
}
