//! Reading a group's state from one member's disk, with no quorum.

use marchland_shared::wire;

use super::{Machine, driver::Label, log::Base, snapshots, state::State};
use crate::disk::{Disk, DiskError, Kv, Result};

const READ_BYTES: usize = 8 << 20;

pub struct Replayed {
    pub rows: Box<dyn Kv>,
    /// How many of the entries were not known here to be committed.
    pub unconfirmed: u64,
}

/// Applies the whole log, past the saved commit index too. An entry there may well have been acknowledged, and any
/// prefix of a log gives a state that the machine could have been in.
pub fn replay<M: Machine>(disk: &dyn Disk, machine: M) -> Result<Replayed> {
    let saved = disk.saved()?;
    let base: Base = wire::decode(&saved.base.ok_or_else(|| DiskError("it holds no log".into()))?)?;
    let mut state = State::new(machine, &base.snapshot, snapshots::load(disk, &base.snapshot)?)?;
    let last = saved.last_index.unwrap_or(state.index);
    while state.index < last {
        let entries = disk.entries(state.index + 1..last + 1, READ_BYTES)?;
        if entries.first().is_none_or(|entry| entry.index != state.index + 1) {
            return Err(DiskError(format!("entry {} of the log is missing", state.index + 1)));
        }
        for entry in entries {
            state.index = entry.index;
            if !entry.context.is_empty() && wire::decode::<Label>(&entry.context)?.change.is_none() {
                state.apply(&entry.data)?;
            }
        }
    }
    Ok(Replayed { rows: state.rows, unconfirmed: last.saturating_sub(saved.hard_state.commit) })
}
