//! A backup from one stopped coordinator's data, for when there will be no quorum again.

use marchland_proto::v1;
use marchland_shared::model::{BackupId, SectionSize};

use super::format::{Content, Packer};
use crate::{
    directory::Replica,
    disk::{Disk, DiskError, Kv, Result},
    raft,
    store::{Embedded, ScanCursor},
};

pub struct Salvage {
    rows: Box<dyn Kv>,
    size: SectionSize,
    packer: Packer,
    header: Option<Content>,
    /// Where the next part begins, unless the last has been given.
    after: Option<ScanCursor>,
    /// The entries at the end of the store's log that this coordinator did not know to be committed.
    pub unconfirmed: u64,
}

impl Salvage {
    pub fn open(directory: &dyn Disk, store: &dyn Disk, id: BackupId) -> Result<Self> {
        let roster = Replica::roster(&*raft::replay(directory, Replica::detached())?.rows)?;
        let cluster =
            roster.cluster.ok_or_else(|| DiskError("it has never been part of a cluster".into()))?;
        let replayed = raft::replay(store, Embedded)?;
        if Embedded::is_restoring(&*replayed.rows)? {
            return Err(DiskError("it holds only part of a backup that was being restored".into()));
        }
        Ok(Self {
            rows: replayed.rows,
            size: cluster.section_size,
            packer: Packer::new(id),
            header: Some(Content::header(cluster.section_size, &roster)),
            after: Some(ScanCursor::default()),
            unconfirmed: replayed.unconfirmed,
        })
    }

    pub fn next_part(&mut self) -> Result<Option<v1::BackupPart>> {
        if let Some(header) = self.header.take() {
            return Ok(Some(self.packer.pack(&header, false)));
        }
        let Some(after) = self.after.take() else { return Ok(None) };
        let (page, after) = crate::store::full_scan_page(&*self.rows, self.size, &after)?;
        self.after = after;
        Ok(Some(self.packer.pack(&Content::Records(page.records), self.after.is_none())))
    }
}
