//! What the parts of a backup hold.

use marchland_proto::v1;
use marchland_shared::{
    atlas::Roster,
    model::{BackupId, ClusterVersion, Manifest, SectionSize},
    protocol::store::Record,
    public,
    wire::{self, Shared},
};
use minicbor::{Decode, Encode};

/// A part's `data`.
#[derive(Encode, Decode)]
pub enum Content {
    /// Part 0: what the directory knew that the world cannot do without.
    #[n(0)]
    Header(#[n(0)] SectionSize, #[n(1)] Option<Shared<Manifest>>, #[n(2)] Option<ClusterVersion>),
    #[n(1)]
    Records(#[n(0)] Vec<Record>),
}

impl Content {
    pub fn header(size: SectionSize, roster: &Roster) -> Self {
        Self::Header(size, roster.manifest.clone(), roster.version)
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
