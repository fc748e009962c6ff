//! A disk whose power can fail in the middle of a write.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use marchland_coordinator::disk::{Disk, DiskError, Kv, MemoryDisk, Result, Saved};
use marchland_shared::env::Host;
use raft::eraftpb::{Entry, HardState};

use marchland_shared::simulation::Machine;

/// One life's use of a disk that outlasts it.
pub struct Mounted {
    pub disk: Arc<MemoryDisk>,
    pub machine: Machine,
    /// The power fails during the next write, which may or may not have been synced.
    pub doomed: Arc<AtomicBool>,
}

impl Mounted {
    fn write(&self, write: impl FnOnce() -> Result<()>) -> Result<()> {
        let cut = self.doomed.swap(false, Ordering::Relaxed);
        if !self.machine.is_dead() && (!cut || self.machine.random().is_multiple_of(2)) {
            write()?;
        }
        if cut {
            self.machine.crash();
        }
        if self.machine.is_dead() { Err(DiskError("the power is off".into())) } else { Ok(()) }
    }
}

impl Disk for Mounted {
    fn saved(&self) -> Result<Saved> {
        self.disk.saved()
    }

    fn append(&self, entries: &[Entry], hard_state: &HardState) -> Result<()> {
        self.write(|| self.disk.append(entries, hard_state))
    }

    fn entries(&self, range: Range<u64>, max_bytes: usize) -> Result<Vec<Entry>> {
        self.disk.entries(range, max_bytes)
    }

    fn rebase(&self, base: Vec<u8>, hard_state: &HardState, keep_from: Option<u64>) -> Result<()> {
        self.write(|| self.disk.rebase(base, hard_state, keep_from))
    }

    fn put_piece(&self, snapshot: u64, number: u32, bytes: &[u8]) -> Result<()> {
        self.write(|| self.disk.put_piece(snapshot, number, bytes))
    }

    fn piece(&self, snapshot: u64, number: u32) -> Result<Option<Vec<u8>>> {
        self.disk.piece(snapshot, number)
    }

    fn tidy(&self, keep_snapshot: u64) -> Result<()> {
        self.write(|| self.disk.tidy(keep_snapshot))
    }

    fn scratch(&self) -> Result<Box<dyn Kv>> {
        self.disk.scratch()
    }
}
