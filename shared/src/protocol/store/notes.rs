//! The little that the store knows of a node's notes.

use minicbor::{Decode, bytes::ByteVec};

use crate::model::{EntityId, Location, Recipient, Task};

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
