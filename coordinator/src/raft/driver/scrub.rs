//! Ridding a member's files of what its machine has removed, when the machine asks for that.
//!
//! It takes a snapshot from after the removal, drops the log up to there, has the disk free the old files, and then
//! rewrites the applied state. Nothing of this is stored, so a member that restarts goes through it again.

use super::Driver;
use crate::{
    disk,
    raft::{Halt, Machine, snapshots::Finished},
};

/// How long a scrub waits, so that followers have the entries that it drops, and need no snapshot.
const DELAY_TICKS: u64 = 100;
/// The least time from one scrub to the next, since each writes the whole state.
const REST_TICKS: u64 = 1200;

#[derive(Default)]
pub struct Scrub {
    /// The index that the last scrub went up to.
    done: u64,
    rests_until: u64,
    stage: Stage,
}

#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    Idle,
    Waiting {
        through: u64,
        until: u64,
    },
    Files {
        through: u64,
    },
    Rows {
        through: u64,
    },
}

impl Scrub {
    pub fn needs_snapshot_after(&self, index: u64) -> bool {
        matches!(self.stage, Stage::Files { through } if index < through)
    }
}

impl<M: Machine> Driver<M> {
    pub(super) fn tend_scrub(&mut self) -> disk::Result<()> {
        let now = self.link.ticks();
        match self.scrub.stage {
            Stage::Idle if now >= self.scrub.rests_until => {
                let through = M::scrub_through(&*self.state.rows)?;
                if through > self.scrub.done {
                    self.scrub.stage = Stage::Waiting { through, until: now + DELAY_TICKS };
                }
            }
            Stage::Waiting { through, until } if now >= until => self.scrub.stage = Stage::Files { through },
            Stage::Files { through }
                if !self.upkeep.busy && self.raft.store().base.snapshot.index >= through =>
            {
                let (base, disk) = (self.raft.store().base.clone(), self.handle.disk.clone());
                let keep = base.snapshot.index;
                if base.dropped.0 < through {
                    self.raft.mut_store().compact(base.snapshot, through)?;
                }
                self.begin(async move { disk.scrub(keep).map(|()| Finished::Scrubbed(through)) });
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn files_are_scrubbed(&mut self, through: u64) -> Result<(), Halt> {
        self.scrub.stage = Stage::Rows { through };
        Ok(self.state.rows.begin_scrub()?)
    }

    /// Call each tick.
    pub(super) fn scrub_rows(&mut self) -> disk::Result<()> {
        if let Stage::Rows { through } = self.scrub.stage
            && self.state.rows.scrub_some()?
        {
            self.scrub =
                Scrub { done: through, rests_until: self.link.ticks() + REST_TICKS, stage: Stage::Idle };
            tracing::info!(through, "the data directory is rid of what was erased");
        }
        Ok(())
    }
}
