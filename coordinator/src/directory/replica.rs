//! The directory as a raft machine: it keeps its rows, and this process's mirror, up to date.

use std::{collections::BTreeSet, ops::Bound, sync::Arc};

use marchland_shared::{
    atlas::{Change, Roster},
    mirror::{Mirror, Update},
    model::{DirectoryIndex, RegionId},
    net::Peers,
    protocol::directory::{Command, Reply},
    wire,
};

use super::{Directory, is_routine};
use crate::{
    disk::{ReadExt, Result, Rows, Txn},
    raft::Machine,
};

const BOOKKEEPING: &[u8] = b"b";
const GLOBALS: &[u8] = b"g";
const LEASES: &[u8] = b"l";
const POSITION: &[u8] = b"p";
const ROSTER: &[u8] = b"r";
/// Followed by a region's id. Sorts after the other rows.
const REGION: &[u8] = b"s";

fn region_key(id: RegionId) -> Vec<u8> {
    [REGION, &id.0.to_be_bytes()].concat()
}

pub struct Replica {
    pub directory: Directory,
    mirror: Arc<Mirror>,
    peers: Option<Peers>,
    /// The regions whose rows are out of date. A row holds a whole region, so it is written only for a snapshot.
    unsaved: BTreeSet<RegionId>,
}

impl Replica {
    pub fn new(mirror: Arc<Mirror>, peers: Peers) -> Self {
        Self { directory: Directory::default(), mirror, peers: Some(peers), unsaved: BTreeSet::new() }
    }

    /// A replica that belongs to no running coordinator.
    pub fn detached() -> Self {
        Self {
            directory: Directory::default(),
            mirror: Arc::default(),
            peers: None,
            unsaved: BTreeSet::new(),
        }
    }

    pub fn roster(rows: &dyn Rows) -> Result<Roster> {
        Ok(rows.get(ROSTER)?.unwrap_or_default())
    }

    /// Has everything that this process sends from now on carry the cluster's id.
    fn join_cluster(&self) {
        if let (Some(cluster), Some(peers)) = (self.directory.atlas.roster.cluster, &self.peers) {
            peers.join(cluster.id);
            self.directory.atlas.roster.version.into_iter().for_each(|version| peers.upgrade(version));
        }
    }

    fn save(&mut self, change: &Change, txn: &mut Txn) {
        txn.put(POSITION, &(change.index, change.revision));
        self.unsaved.extend(change.regions());
        change.roster.iter().for_each(|roster| txn.put(ROSTER, roster));
        change.published.iter().for_each(|published| txn.put(GLOBALS, published));
    }
}

impl Machine for Replica {
    type Command = Command;
    type Reply = Reply;

    fn is_quiet(command: &Command) -> bool {
        is_routine(command)
    }

    fn restore(&mut self, rows: &dyn Rows) -> Result<()> {
        let (bookkeeping, leases) =
            (rows.get(BOOKKEEPING)?.unwrap_or_default(), rows.get(LEASES)?.unwrap_or_default());
        let mut directory = Directory { bookkeeping, leases, ..Directory::default() };
        (directory.atlas.index, directory.atlas.revision) = rows.get(POSITION)?.unwrap_or_default();
        directory.atlas.roster = Self::roster(rows)?;
        directory.atlas.published = rows.get(GLOBALS)?.unwrap_or_default();
        for row in rows.scan(Bound::Included(REGION)) {
            directory.list(wire::decode(&row?.1)?);
        }
        self.mirror.update(Update::Snapshot(directory.atlas.snapshot()));
        (self.directory, self.unsaved) = (directory, BTreeSet::new());
        self.join_cluster();
        Ok(())
    }

    fn apply(&mut self, index: u64, command: Command, _: &dyn Rows, txn: &mut Txn) -> Result<Reply> {
        let (reply, change) = self.directory.apply(DirectoryIndex(index), command);
        if let Some(change) = change {
            self.save(&change, txn);
            self.join_cluster();
            self.mirror.publish(change);
        }
        Ok(reply)
    }

    fn flush(&mut self, txn: &mut Txn) {
        txn.put(LEASES, &self.directory.leases);
        txn.put(BOOKKEEPING, &self.directory.bookkeeping);
        for id in std::mem::take(&mut self.unsaved) {
            match self.directory.atlas.regions().get(&id) {
                Some(region) => txn.put(region_key(id), region),
                None => txn.remove(region_key(id)),
            }
        }
    }
}
