//! A disk in memory, for tests and simulation.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    ops::{Bound, Range},
};

use parking_lot::Mutex;
use raft::eraftpb::{Entry, HardState};

use super::{Disk, Kv, Read, Result, RowIter, Rows, Saved, Writes};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemoryKv(BTreeMap<Vec<u8>, Vec<u8>>);

impl Read for MemoryKv {
    fn bytes(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
        Ok(self.0.get(key).map(Cow::from))
    }
}

impl Rows for MemoryKv {
    fn scan_within<'a>(&'a self, prefix: &'a [u8], from: Bound<&[u8]>) -> RowIter<'a> {
        let rows =
            self.0.range::<[u8], _>((from, Bound::Unbounded)).take_while(|(key, _)| key.starts_with(prefix));
        Box::new(rows.map(|(key, value)| Ok((key.clone(), value.clone()))))
    }
}

impl Kv for MemoryKv {
    fn write(&mut self, writes: Writes) -> Result<()> {
        for (key, value) in writes {
            match value {
                Some(value) => self.0.insert(key.into_vec(), value),
                None => self.0.remove(&*key),
            };
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct MemoryDisk(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    hard_state: HardState,
    base: Option<Vec<u8>>,
    entries: BTreeMap<u64, Entry>,
    pieces: BTreeMap<(u64, u32), Vec<u8>>,
}

impl MemoryDisk {
    /// Whether its log or a snapshot holds these bytes.
    pub fn holds(&self, bytes: &[u8]) -> bool {
        let disk = self.0.lock();
        let mut all =
            disk.entries.values().map(|entry| &entry.data[..]).chain(disk.pieces.values().map(Vec::as_slice));
        all.any(|data| data.windows(bytes.len()).any(|window| window == bytes))
    }
}

impl Disk for MemoryDisk {
    fn saved(&self) -> Result<Saved> {
        let disk = self.0.lock();
        let last_index = disk.entries.keys().next_back().copied();
        Ok(Saved { hard_state: disk.hard_state.clone(), base: disk.base.clone(), last_index })
    }

    fn append(&self, entries: &[Entry], hard_state: &HardState) -> Result<()> {
        let mut disk = self.0.lock();
        if let Some(first) = entries.first() {
            disk.entries.split_off(&first.index);
        }
        disk.entries.extend(entries.iter().map(|entry| (entry.index, entry.clone())));
        disk.hard_state = hard_state.clone();
        Ok(())
    }

    fn entries(&self, range: Range<u64>, max_bytes: usize) -> Result<Vec<Entry>> {
        let mut entries = self.0.lock().entries.range(range).map(|(_, entry)| entry.clone()).collect();
        raft::util::limit_size(&mut entries, Some(max_bytes as u64));
        Ok(entries)
    }

    fn rebase(&self, base: Vec<u8>, hard_state: &HardState, keep_from: Option<u64>) -> Result<()> {
        let mut disk = self.0.lock();
        disk.entries = disk.entries.split_off(&keep_from.unwrap_or(u64::MAX));
        (disk.base, disk.hard_state) = (Some(base), hard_state.clone());
        Ok(())
    }

    fn put_piece(&self, snapshot: u64, number: u32, bytes: &[u8]) -> Result<()> {
        self.0.lock().pieces.insert((snapshot, number), bytes.to_vec());
        Ok(())
    }

    fn piece(&self, snapshot: u64, number: u32) -> Result<Option<Vec<u8>>> {
        Ok(self.0.lock().pieces.get(&(snapshot, number)).cloned())
    }

    fn tidy(&self, keep_snapshot: u64) -> Result<()> {
        self.0.lock().pieces.retain(|(snapshot, _), _| *snapshot == keep_snapshot);
        Ok(())
    }

    fn scratch(&self) -> Result<Box<dyn Kv>> {
        Ok(Box::<MemoryKv>::default())
    }
}
