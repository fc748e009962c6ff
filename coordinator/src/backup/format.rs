//! What the parts of a backup hold.

use marchland_proto::v1;
use marchland_shared::{
    atlas::Roster,
    model::{BackupId, ClusterVersion, EntityRecord, Manifest, Reason, Refusal, SectionSize},
    protocol::store::Record,
    public,
    wire::{self, Shared},
};
use minicbor::{Decode, Encode};

/// A part's `data`.
#[derive(Encode, Decode)]
pub enum Content {
    /// Part 0: what the directory knew that the world cannot do without, and when the backup was made, in milliseconds
    /// since 1970.
    #[n(0)]
    Header(
        #[n(0)] SectionSize,
        #[n(1)] Option<Shared<Manifest>>,
        #[n(2)] Option<ClusterVersion>,
        #[n(3)] Option<u64>,
    ),
    #[n(1)]
    Records(#[n(0)] Vec<Record>),
}

impl Content {
    pub fn header(size: SectionSize, roster: &Roster, made_at: Option<u64>) -> Self {
        Self::Header(size, roster.manifest.clone(), roster.version, made_at)
    }

    pub fn unpack(part: &v1::BackupPart) -> Result<Self, Refusal> {
        let malformed = |why: &dyn std::fmt::Display| {
            Reason::Malformed.because(format!("part {} of the backup: {why}", part.number))
        };
        if part.sha256 != public::checksum(part) {
            return Err(malformed(&"its checksum does not match"));
        }
        match (wire::decode(&part.data).map_err(|error| malformed(&error))?, part.number) {
            (content @ Self::Header(..), 0) | (content @ Self::Records(_), 1..) => Ok(content),
            _ => Err(malformed(&"it is out of order")),
        }
    }

    pub fn into_entities(self) -> impl Iterator<Item = EntityRecord> {
        let records = if let Self::Records(records) = self { records } else { Vec::new() };
        records
            .into_iter()
            .filter_map(|record| if let Record::Entity(_, entity) = record { Some(entity) } else { None })
    }
}

/// Numbers and seals the parts of one backup.
pub struct Packer {
    id: BackupId,
    next: u32,
}

impl Packer {
    pub fn new(id: BackupId) -> Self {
        Self { id, next: 0 }
    }

    pub fn pack(&mut self, content: &Content, last: bool) -> v1::BackupPart {
        let (backup_id, number, data) = (self.id.to_string(), self.next, wire::encode(content));
        self.next += 1;
        let part = v1::BackupPart { backup_id, number, last, data, sha256: Vec::new() };
        v1::BackupPart { sha256: public::checksum(&part), ..part }
    }
}
