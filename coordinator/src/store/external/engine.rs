//! What the external store needs of a database: an ordered map of bytes, and a head beside it.

use std::time::Duration;

use async_trait::async_trait;

use crate::disk::{Key, Write};

/// A value over this size is left out of an answer, unless it is asked for whole. So an answer's size is bounded.
pub const SMALL_BYTES: usize = 4096;
/// The most rows that one answer gives for all of its ranges.
pub const RANGE_ROWS: usize = 8192;

#[async_trait]
pub trait Engine: Send + Sync + 'static {
    /// Begins a transaction, and returns it with the head and the first rows. The head is empty in a new database.
    ///
    /// The database must end the transaction itself if a statement, or a pause between two, lasts longer than `limit`.
    async fn begin(&self, access: Access, limit: Duration, first: &Wanted) -> Result<Begun, EngineError>;

    /// Closes the connections that are idle, since they may lead to a server that has gone.
    fn disconnect(&self) {}
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// Reads one snapshot.
    Read,
    /// Locks the head before it reads. Every writer does, so nothing that it reads can change, not even an absence.
    Write,
}

pub struct Begun {
    pub transaction: Box<dyn Transaction>,
    pub head: Vec<u8>,
    pub first: Answer,
}

/// Dropping one rolls it back.
#[async_trait]
pub trait Transaction: Send {
    async fn fetch(&mut self, wanted: &Wanted) -> Result<Answer, EngineError>;

    async fn write(&mut self, writes: &[Write]) -> Result<(), EngineError>;

    /// Ends a [write](Access::Write) with its last rows. Succeeds only once a failover cannot undo it.
    async fn commit(self: Box<Self>, head: Vec<u8>, writes: &[Write]) -> Result<(), EngineError>;

    /// Ends a [read](Access::Read). Succeeds only once a failover cannot undo what it has seen.
    async fn confirm(self: Box<Self>) -> Result<(), EngineError>;
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum EngineError {
    /// The transaction has had no effect, and may succeed if it is run again.
    #[error("transactions keep conflicting")]
    Conflict,
    /// A commit may have taken effect.
    #[error("{0}")]
    Unavailable(String),
    /// Nothing will succeed until an operator has changed something.
    #[error("{0}")]
    Refused(String),
}

#[derive(Debug, Default)]
pub struct Wanted {
    pub keys: Vec<Key>,
    /// Keys whose values are wanted whatever their size.
    pub whole: Vec<Key>,
    /// From a first key to one past the last.
    pub ranges: Vec<(Key, Key)>,
    pub rows_per_range: usize,
}

impl Wanted {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.whole.is_empty() && self.ranges.is_empty()
    }
}

#[derive(Debug, Default)]
pub struct Answer {
    /// The rows of [`Wanted::keys`] and [`Wanted::whole`] that exist.
    pub rows: Vec<(Key, Value)>,
    /// The first [`RANGE_ROWS`] rows of the ranges, in order, each with the number of its range from 0.
    pub in_ranges: Vec<(usize, Key, Value)>,
}

#[derive(Debug)]
pub enum Value {
    Whole(Vec<u8>),
    /// Only its length.
    Large(usize),
}
