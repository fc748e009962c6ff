//! Checking a backup without a cluster: it is restored into scratch files by the store's own rules, and audited.

use marchland_proto::v1;
use marchland_shared::{
    model::{BackupId, ClusterVersion, Reason, Refusal, SectionSize, StoreIndex},
    protocol::store::{Command, Reply, Restore},
};

use super::{Content, Tally};
use crate::{
    disk::{self, DiskError, Kv, Txn},
    store::{self, ScanCursor},
};

const CACHE_BYTES: u64 = 64 << 20;

pub struct TrialRestore {
    rows: Box<dyn Kv>,
    size: SectionSize,
    index: StoreIndex,
}

fn no_room(error: DiskError) -> Refusal {
    Reason::CannotRestore
        .because(format!("{error}; it is tried in the temporary directory, which TMPDIR names"))
}

impl TrialRestore {
    pub fn new() -> Result<Self, Refusal> {
        let rows = disk::scratch(&std::env::temp_dir(), CACHE_BYTES).map_err(no_room)?;
        Ok(Self { rows, size: SectionSize::default(), index: StoreIndex(0) })
    }

    /// Takes the parts in order.
    pub fn add(&mut self, part: &v1::BackupPart) -> Result<(), Refusal> {
        let records = match Content::unpack(part)? {
            Content::Header(_, _, Some(version), _) if version > ClusterVersion::NEWEST => {
                return Err(
                    Reason::CannotRestore.because("it is newer than this version of Marchland; upgrade it")
                );
            }
            Content::Header(size, ..) => {
                self.size = size;
                // The store then counts creations, which shows an entity that the backup has twice.
                self.apply(Command::Upgrade(ClusterVersion::NEWEST, size)).map(|()| Vec::new())?
            }
            Content::Records(records) => records,
        };
        let backup = BackupId::from_bytes([0; 16]);
        self.apply(Command::Restore(Restore { backup, number: part.number, last: part.last, records }))
    }

    /// `totals` are the whole-number attributes to add up.
    pub fn audit(self, totals: Vec<String>) -> Result<v1::AuditReport, Refusal> {
        let (mut tally, mut cursor) = (Tally::of(totals), Some(ScanCursor::default()));
        while let Some(from) = cursor {
            let page;
            (page, cursor) = store::full_scan_page(&*self.rows, self.size, &from).map_err(no_room)?;
            tally.add(page);
        }
        tally.finish()
    }

    fn apply(&mut self, command: Command) -> Result<(), Refusal> {
        self.index.0 += 1;
        let mut txn = Txn::new(&*self.rows);
        match store::apply(self.index, command, &*self.rows, &mut txn).map_err(no_room)? {
            Reply::Refused(refusal) => Err(refusal),
            _ => {
                let writes = txn.finish();
                self.rows.write(writes).map_err(no_room)
            }
        }
    }
}
