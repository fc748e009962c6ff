//! A backup without a cluster: from one stopped coordinator's data, or from a database.

use std::sync::Arc;

use marchland_proto::v1;
use marchland_shared::{
    env::Env,
    model::{BackupId, ClusterVersion, SectionSize},
};

use super::format::{Content, Packer};
use crate::{
    directory::Replica,
    disk::{Disk, DiskError, Kv, Result},
    raft,
    store::{self, Counters, Embedded, Engine, EngineError, External, Scan, ScanCursor},
};

const HALF_RESTORED: &str = "it holds only part of a backup that was being restored";

pub struct Salvage {
    source: Source,
    size: SectionSize,
    packer: Packer,
    header: Option<Content>,
    /// The entries at the end of the store's log that this coordinator did not know to be committed.
    pub unconfirmed: u64,
}

enum Source {
    /// With where the next part begins, unless the last has been given.
    Disk(Box<dyn Kv>, Option<ScanCursor>),
    Database(Scan),
}

fn unreadable(error: EngineError) -> DiskError {
    DiskError(error.to_string())
}

impl Salvage {
    pub fn open(directory: &dyn Disk, store: &dyn Disk, id: BackupId) -> Result<Self> {
        let roster = Replica::roster(&*raft::replay(directory, Replica::detached())?.rows)?;
        let cluster =
            roster.cluster.ok_or_else(|| DiskError("it has never been part of a cluster".into()))?;
        let replayed = raft::replay(store, Embedded::default())?;
        if Embedded::is_in_a_database(&*replayed.rows)? {
            return Err(DiskError("its cluster keeps the world in a database; use --from-store".into()));
        } else if store::is_restoring(&*replayed.rows)? {
            return Err(DiskError(HALF_RESTORED.into()));
        }
        Ok(Self {
            source: Source::Disk(replayed.rows, Some(ScanCursor::default())),
            size: cluster.section_size,
            packer: Packer::new(id),
            header: Some(Content::header(cluster.section_size, &roster, None)),
            unconfirmed: replayed.unconfirmed,
        })
    }

    /// The backup lacks the game's declaration, which only coordinators have.
    pub async fn of_database(env: &Env, engine: Arc<dyn Engine>, id: BackupId) -> Result<Self> {
        let mut scan = External::scan_any(env, engine).await.map_err(unreadable)?;
        let found = scan.read(|rows| Ok((Counters::read(rows)?, store::is_restoring(rows)?)));
        let Counters { section_size: size, version, .. } = match found.await.map_err(unreadable)? {
            (None, _) => return Err(DiskError("it holds no world".into())),
            (_, true) => return Err(DiskError(HALF_RESTORED.into())),
            (Some(counters), _) if counters.version > ClusterVersion::NEWEST => {
                return Err(DiskError(
                    "its world is newer than this version of Marchland; upgrade it".into(),
                ));
            }
            (Some(counters), _) => counters,
        };
        let (source, header) = (
            Source::Database(scan),
            Some(Content::Header(size, None, Some(version), Some(env.wall_clock()))),
        );
        Ok(Self { source, size, packer: Packer::new(id), header, unconfirmed: 0 })
    }

    pub async fn next_part(&mut self) -> Result<Option<v1::BackupPart>> {
        if let Some(header) = self.header.take() {
            return Ok(Some(self.packer.pack(&header, false)));
        }
        let page = match &mut self.source {
            Source::Database(scan) => scan.next_page(self.size).await.map_err(unreadable)?,
            Source::Disk(rows, cursor) => {
                let Some(from) = cursor.take() else { return Ok(None) };
                let page;
                (page, *cursor) = store::full_scan_page(&**rows, self.size, &from)?;
                Some(page)
            }
        };
        Ok(page.map(|page| self.packer.pack(&Content::Records(page.records), page.progress >= 1.0)))
    }
}
