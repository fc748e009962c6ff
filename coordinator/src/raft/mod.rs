//! One raft group around any [`Machine`]. The directory and the store each run one.
//!
//! A driver owns the raft node, the machine and its rows, on a thread of its own. It takes all the
//! input that is waiting, so one sync of the log covers many proposals and one round of heartbeats
//! confirms many reads. Reads run on that thread too, between entries, and so see one index.
//!
//! Any member takes proposals and reads; raft forwards them to the leader. Whatever is waiting when
//! the leader changes fails with [`Fault::NoLeader`], and its caller, whose commands are all safe
//! to repeat, tries again.
//!
//! Left out: joint consensus (members change one at a time) and lease reads (they trust clocks).

mod cuts;
mod driver;
mod founding;
mod handle;
mod link;
mod log;
mod members;
mod reads;
mod replay;
mod snapshots;
mod state;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use marchland_shared::{
    env::Env,
    model::{CoordinatorId, DiskId},
    net::{Address, Peers},
    protocol,
    wire::Wire,
};

pub use self::{
    cuts::Cut,
    driver::start,
    handle::{Group, Status},
    members::{MemberChange, Members},
    replay::replay,
    snapshots::FetchPiece,
};
use crate::disk::{self, Disk, DiskError, Rows, Txn};

/// Raft's unit of time.
pub const TICK: Duration = Duration::from_millis(50);

/// A deterministic state machine.
pub trait Machine: Send + 'static {
    type Command: Wire;
    type Reply: Send + 'static;

    /// Whether followers can wait for the next heartbeat to hear that a command is committed, which saves messages.
    fn is_quiet(_: &Self::Command) -> bool {
        false
    }

    /// Replaces the machine's state with what these rows hold.
    fn restore(&mut self, rows: &dyn Rows) -> disk::Result<()>;

    /// `rows` is the state before the entry, for scans. All writes go to `txn`.
    fn apply(
        &mut self,
        index: u64,
        command: Self::Command,
        rows: &dyn Rows,
        txn: &mut Txn,
    ) -> disk::Result<Self::Reply>;

    /// Whether the rows are growing so fast that a snapshot would at once be out of date.
    fn is_filling(_: &dyn Rows) -> disk::Result<bool> {
        Ok(false)
    }

    /// The index up to which no value that was removed or replaced may stay in any file.
    fn scrub_through(_: &dyn Rows) -> disk::Result<u64> {
        Ok(0)
    }

    /// Writes the rows that `apply` has put off. This runs before each cut, and so before each snapshot.
    fn flush(&mut self, _: &mut Txn) {}
}

/// What a read sees.
pub struct View<'a, M> {
    pub machine: &'a M,
    pub rows: &'a dyn Rows,
    pub index: u64,
}

#[derive(Clone)]
pub struct Options {
    pub env: Env,
    pub peers: Peers,
    pub group: protocol::Group,
    pub id: CoordinatorId,
    pub address: Address,
    pub disk: Arc<dyn Disk>,
    /// The identity that a blank disk is given.
    pub new_disk: DiskId,
    /// Where members are until they say otherwise. These override the addresses in the log, which can change only
    /// once members reach each other.
    pub addresses: BTreeMap<CoordinatorId, Address>,
    /// Whether a blank disk starts a new group of `addresses`, instead of waiting for a snapshot.
    pub founding: bool,
    /// The log is compacted once it holds this many bytes, and more than the snapshot.
    pub compact_after: u64,
}

/// Why a group has stopped for good.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Halt {
    #[error("the disk has failed: {0}; mend it, or replace this coordinator with --join and a new --id")]
    Disk(#[from] DiskError),
    #[error("the data directory belongs to coordinator {0}; pass --id {0}, or another --data")]
    OtherId(CoordinatorId),
    #[error(
        "coordinator {0} has lost data that it had confirmed, so it must not vote again: run `marchland members \
         remove {0}`, and start it with --join, a new --id and an empty --data. If most disks are lost, run \
         `marchland backup --from-data` on one that is whole"
    )]
    LostData(CoordinatorId),
    #[error(
        "coordinator {0} was removed from the cluster; to return, use --join, a new --id and an empty --data"
    )]
    Removed(CoordinatorId),
    #[error("the data directory belongs to another cluster than its peers do; check --data and --peers")]
    Foreign,
}

/// Whether no coordinator has ever started on a disk.
pub fn is_blank(disk: &dyn Disk) -> disk::Result<bool> {
    Ok(disk.saved()?.base.is_none())
}
