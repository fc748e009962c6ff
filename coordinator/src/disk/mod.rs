//! What a raft group keeps: a log and a snapshot, which are durable, and applied state, which is not.
//!
//! sled's `flush` does not survive a power cut, and a torn sled opens without complaint. So nothing
//! rests on it: a coordinator rebuilds its applied state from the snapshot and the log at each start.

mod buffered;
mod data_dir;
mod files;
mod memory;
mod pages;
mod spilled;
mod txn;

use std::{
    fmt::Display,
    ops::{Bound, Range},
    path::Path,
};

use marchland_shared::wire::DecodeError;
use raft::eraftpb::{Entry, HardState};

pub use self::{
    data_dir::{DataDir, OpenError},
    memory::{MemoryDisk, MemoryKv},
    txn::{Key, Overlaid, Overlay, Read, ReadExt, Txn, Write, Writes},
};

/// The disk has failed or holds something wrong. The coordinator stops.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct DiskError(pub String);

impl From<DecodeError> for DiskError {
    fn from(error: DecodeError) -> Self {
        Self(error.to_string())
    }
}

pub type Result<T, E = DiskError> = std::result::Result<T, E>;

/// Names the file that an error is about.
fn at<E: Display>(path: &Path) -> impl Fn(E) -> DiskError {
    move |error| DiskError(format!("{}: {error}", path.display()))
}

/// The room on a file system, in bytes. A figure is 0 if it is unknown.
#[derive(Default)]
pub struct Space {
    pub available: u64,
    pub size: u64,
}

pub type Row = (Vec<u8>, Vec<u8>);

/// Rows in order of key.
pub trait Rows: Read {
    fn scan(&self, from: Bound<&[u8]>) -> RowIter<'_> {
        self.scan_within(&[], from)
    }

    /// [`Self::scan`], up to the first key that does not start with `prefix`.
    fn scan_within<'a>(&'a self, prefix: &'a [u8], from: Bound<&[u8]>) -> RowIter<'a>;
}

pub type RowIter<'a> = Box<dyn Iterator<Item = Result<Row>> + 'a>;

fn within<'a>(prefix: &'a [u8], rows: impl Iterator<Item = Result<Row>> + 'a) -> RowIter<'a> {
    Box::new(rows.take_while(|row| row.as_ref().map_or(true, |(key, _)| key.starts_with(prefix))))
}

/// The rows whose keys start with `prefix` and come after `after`.
pub fn scan<'a>(
    rows: &'a dyn Rows,
    prefix: &'a [u8],
    after: Option<&[u8]>,
) -> impl Iterator<Item = Result<Row>> + use<'a> {
    rows.scan_within(prefix, after.map_or(Bound::Included(prefix), Bound::Excluded))
}

/// Applied state: an ordered map that need not fit in memory, and need not outlive the process.
pub trait Kv: Rows + Send + Sync {
    fn write(&mut self, writes: Writes) -> Result<()>;

    /// Begins to rid its files, if it has any, of the values that have been removed or replaced so far.
    fn begin_scrub(&mut self) -> Result<()> {
        Ok(())
    }

    /// Does a few milliseconds of that work, and returns whether it is done.
    fn scrub_some(&mut self) -> Result<bool> {
        Ok(true)
    }
}

/// Creates an empty map in a new folder within `parent`, which is deleted with the map.
pub fn scratch(parent: &Path, cache_bytes: u64) -> Result<Box<dyn Kv>> {
    let recent = cache_bytes / 8;
    Ok(Box::new(buffered::Buffered::new(
        spilled::Spilled::create(parent, cache_bytes - recent)?,
        recent as usize,
    )))
}

/// What was last saved in a log.
#[derive(Default)]
pub struct Saved {
    pub hard_state: HardState,
    pub base: Option<Vec<u8>>,
    /// The index of the log's last entry, or `None` if the log is empty.
    pub last_index: Option<u64>,
}

/// One group's share of a disk. Each write is atomic, and durable when it returns.
pub trait Disk: Send + Sync {
    fn saved(&self) -> Result<Saved>;
    /// Replaces whatever was at or after the first of `entries`.
    fn append(&self, entries: &[Entry], hard_state: &HardState) -> Result<()>;
    /// Returns at least one entry, and stops at about `max_bytes`.
    fn entries(&self, range: Range<u64>, max_bytes: usize) -> Result<Vec<Entry>>;
    /// Saves the description of a snapshot, and drops the log's entries before `keep_from`. With `None` it drops them
    /// all.
    fn rebase(&self, base: Vec<u8>, hard_state: &HardState, keep_from: Option<u64>) -> Result<()>;

    fn put_piece(&self, snapshot: u64, number: u32, bytes: &[u8]) -> Result<()>;
    fn piece(&self, snapshot: u64, number: u32) -> Result<Option<Vec<u8>>>;
    /// Frees other snapshots and dropped entries. This can be slow.
    fn tidy(&self, keep_snapshot: u64) -> Result<()>;

    /// [`Self::tidy`], which leaves not one byte of a dropped entry.
    fn scrub(&self, keep_snapshot: u64) -> Result<()> {
        self.tidy(keep_snapshot)
    }

    /// Creates an empty map for applied state.
    fn scratch(&self) -> Result<Box<dyn Kv>>;

    fn space(&self) -> Space {
        Space::default()
    }
}
