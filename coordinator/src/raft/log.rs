//! The raft log as raft-rs reads it: the disk, behind a cache of the latest entries.

use std::{cell::RefCell, collections::VecDeque, sync::Arc};

use marchland_shared::{
    model::{CoordinatorId, DiskId},
    wire,
};
use minicbor::{Decode, Encode};
use raft::{
    GetEntriesContext, RaftState, Storage, StorageError,
    eraftpb::{Entry, HardState, Snapshot},
};

use super::{Halt, Members, Options, founding::Founders};
use crate::disk::{Disk, DiskError, Result};

const CACHE_BYTES: usize = 8 << 20;

/// Everything about a snapshot except its rows.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Manifest {
    #[n(0)]
    pub index: u64,
    #[n(1)]
    pub term: u64,
    #[n(2)]
    pub members: Members,
    #[n(3)]
    pub pieces: u32,
    #[n(4)]
    pub bytes: u64,
}

/// What a log starts from: its snapshot, and who it belongs to.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Base {
    #[n(0)]
    pub id: CoordinatorId,
    #[n(1)]
    pub disk: DiskId,
    #[n(2)]
    pub snapshot: Manifest,
    /// The index and term of the last entry that was dropped from the log. The index is at most the snapshot's.
    #[n(3)]
    pub dropped: (u64, u64),
    /// The founders' disks. Set once the other founders have confirmed that this disk is one of them.
    #[n(4)]
    pub founders: Option<Founders>,
}

pub struct Log {
    disk: Arc<dyn Disk>,
    pub base: Base,
    hard_state: HardState,
    last_index: u64,
    cache: VecDeque<Entry>,
    cached_bytes: usize,
    /// raft-rs panics on a failed read. So the failure is kept here for the driver, and raft is told to try again
    /// later.
    failure: RefCell<Option<DiskError>>,
}

pub fn weight(entry: &Entry) -> usize {
    128 + entry.data.len()
}

impl Log {
    pub fn open(options: &Options) -> Result<Self, Halt> {
        let (disk, mut saved) = (options.disk.clone(), options.disk.saved()?);
        let base: Base = if let Some(bytes) = &saved.base {
            wire::decode(bytes).map_err(DiskError::from)?
        } else {
            // Founders start from an empty snapshot at index 1. A member that joins later is then sent a snapshot,
            // which names the members.
            let index = u64::from(options.founding);
            let members =
                if options.founding { Members::founding(&options.addresses) } else { Members::default() };
            let snapshot = Manifest { index, term: index, members, ..Manifest::default() };
            let base = Base {
                id: options.id,
                disk: options.new_disk,
                snapshot,
                dropped: (index, index),
                founders: None,
            };
            saved.hard_state = HardState { term: index, commit: index, ..HardState::default() };
            disk.rebase(wire::encode(&base), &saved.hard_state, None)?;
            base
        };
        if base.id != options.id {
            return Err(Halt::OtherId(base.id));
        }
        let last_index = saved.last_index.unwrap_or(base.dropped.0);
        if !(base.snapshot.index..=last_index).contains(&saved.hard_state.commit) {
            return Err(
                DiskError("the log is damaged: entries that were committed are missing".into()).into()
            );
        }
        let (cache, failure) = (VecDeque::new(), RefCell::default());
        Ok(Self { disk, base, hard_state: saved.hard_state, last_index, cache, cached_bytes: 0, failure })
    }

    /// Whether this is a founder's log that the other founders have yet to confirm, and that has no vote or entry.
    pub fn is_unfounded(&self) -> bool {
        self.base.founders.is_none() && (self.last_index, self.hard_state.term) == (1, 1)
    }

    pub fn found(&mut self, founders: Founders) -> Result<()> {
        self.base.founders = Some(founders);
        self.disk.rebase(wire::encode(&self.base), &self.hard_state, None)
    }

    /// Saves that the entries up to `index` are committed, which otherwise waits for the next append.
    pub fn commit(&mut self, index: u64) -> Result<()> {
        if index <= self.hard_state.commit {
            return Ok(());
        }
        self.append(Vec::new(), HardState { commit: index, ..self.hard_state.clone() })
    }

    pub fn check(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    pub fn append(&mut self, entries: Vec<Entry>, hard_state: HardState) -> Result<()> {
        self.disk.append(&entries, &hard_state)?;
        self.hard_state = hard_state;
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return Ok(()) };
        self.last_index = last.index;
        while let Some(replaced) = self.cache.pop_back_if(|entry| entry.index >= first.index) {
            self.cached_bytes -= weight(&replaced);
        }
        self.cached_bytes += entries.iter().map(weight).sum::<usize>();
        self.cache.extend(entries);
        while self.cached_bytes > CACHE_BYTES
            && let Some(oldest) = self.cache.pop_front()
        {
            self.cached_bytes -= weight(&oldest);
        }
        Ok(())
    }

    /// Adopts a snapshot that this member has written, and drops the entries up to `through`.
    pub fn compact(&mut self, snapshot: Manifest, through: u64) -> Result<()> {
        let term =
            self.term(through).map_err(|error| DiskError(format!("cannot compact the log: {error}")))?;
        self.rebase(snapshot, (through, term), Some(through + 1))
    }

    /// Adopts the leader's snapshot in place of every entry.
    pub fn reset(&mut self, snapshot: Manifest, hard_state: HardState) -> Result<()> {
        (self.last_index, self.cached_bytes) = (snapshot.index, 0);
        self.cache.clear();
        self.hard_state = HardState { commit: snapshot.index, ..hard_state };
        let dropped = (snapshot.index, snapshot.term);
        self.rebase(snapshot, dropped, None)
    }

    fn rebase(&mut self, snapshot: Manifest, dropped: (u64, u64), keep_from: Option<u64>) -> Result<()> {
        self.hard_state.commit = self.hard_state.commit.max(snapshot.index);
        (self.base.snapshot, self.base.dropped) = (snapshot, dropped);
        self.disk.rebase(wire::encode(&self.base), &self.hard_state, keep_from)
    }

    /// Where an entry is in the cache.
    fn cached(&self, index: u64) -> Option<usize> {
        index.checked_sub(self.cache.front()?.index).map(|offset| offset as usize)
    }

    fn read(&self, low: u64, high: u64, max_bytes: usize) -> raft::Result<Vec<Entry>> {
        match self.disk.entries(low..high, max_bytes) {
            Ok(entries) if entries.first().is_some_and(|entry| entry.index == low) => Ok(entries),
            read => {
                self.failure.replace(Some(
                    read.err().unwrap_or_else(|| DiskError(format!("entry {low} is missing"))),
                ));
                Err(StorageError::LogTemporarilyUnavailable.into())
            }
        }
    }
}

impl Storage for Log {
    fn initial_state(&self) -> raft::Result<RaftState> {
        Ok(RaftState::new(self.hard_state.clone(), self.base.snapshot.members.conf_state()))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        if low <= self.base.dropped.0 {
            return Err(StorageError::Compacted.into());
        }
        let mut room = max.into().map_or(usize::MAX, |max| max as usize);
        let Some(start) = self.cached(low) else { return self.read(low, high, room) };
        let fits = |entry: &&Entry| {
            let had_room = room > 0 || entry.index == low;
            room = room.saturating_sub(entry.data.len());
            had_room && entry.index < high
        };
        Ok(self.cache.range(start..).take_while(fits).cloned().collect())
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        match self.base.dropped {
            (dropped, term) if index == dropped => Ok(term),
            (dropped, _) if index < dropped => Err(StorageError::Compacted.into()),
            _ if index > self.last_index => Err(StorageError::Unavailable.into()),
            _ => match self.cached(index) {
                Some(at) => Ok(self.cache[at].term),
                None => Ok(self.read(index, index + 1, 0).map_err(|_| StorageError::Unavailable)?[0].term),
            },
        }
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.base.dropped.0 + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last_index)
    }

    /// Gives only the snapshot's manifest. The receiver fetches the pieces before it passes the message to raft.
    fn snapshot(&self, at_least: u64, to: u64) -> raft::Result<Snapshot> {
        let manifest = &self.base.snapshot;
        if manifest.index < at_least || !manifest.members.current.contains_key(&CoordinatorId(to)) {
            return Err(StorageError::SnapshotTemporarilyUnavailable.into());
        }
        let mut snapshot = Snapshot { data: wire::encode(manifest).into(), ..Snapshot::default() };
        let metadata = snapshot.mut_metadata();
        (metadata.index, metadata.term) = (manifest.index, manifest.term);
        metadata.set_conf_state(manifest.members.conf_state());
        Ok(snapshot)
    }
}
