//! What a backup holds, in numbers.

use std::collections::BTreeMap;

use marchland_proto::v1;
use marchland_shared::{
    model::Refusal,
    protocol::store::{Record, row_owner},
};
use serde::Serialize;

use super::Content;

#[derive(Default, Serialize)]
pub struct Inventory {
    pub backup_id: String,
    /// 0.1.0 does not say, and nor does a backup from a data directory.
    pub made_unix_millis: Option<u64>,
    /// A backup from a database has no game.
    pub game: Option<String>,
    pub game_version: Option<u32>,
    pub cluster_version: u32,
    pub section_size: u32,
    /// How many entities each class has.
    pub classes: BTreeMap<String, u64>,
    /// How many there are of each kind of thing that is saved.
    pub counts: BTreeMap<&'static str, u64>,
}

impl Inventory {
    pub fn add(&mut self, part: &v1::BackupPart) -> Result<(), Refusal> {
        match Content::unpack(part)? {
            Content::Header(size, manifest, version, made_at) => {
                (self.backup_id, self.made_unix_millis) = (part.backup_id.clone(), made_at);
                (self.game, self.game_version) = manifest.map(|it| (it.name.clone(), it.version)).unzip();
                (self.cluster_version, self.section_size) =
                    (version.unwrap_or_default().0, size.chunks().into());
            }
            Content::Records(records) => records.into_iter().for_each(|record| self.count(record)),
        }
        Ok(())
    }

    fn count(&mut self, record: Record) {
        let kind = match record {
            Record::Entity(_, entity) => {
                if entity.avatar().is_some() {
                    *self.counts.entry("characters").or_default() += 1;
                }
                *self.classes.entry(entity.class).or_default() += 1;
                "entities"
            }
            Record::Ticket(_) => "tickets",
            Record::Handoff(_) => "handoffs",
            Record::Letter(..) => "letters_waiting",
            Record::Aside(_) => "letters_set_aside",
            Record::Instance(_) => "instances",
            Record::Ban(_) => "bans",
            Record::Note(_, name, _) if row_owner(&name).is_some() => "table_rows",
            Record::Note(..)
            | Record::Clock(..)
            | Record::Outcome(_)
            | Record::Generations(..)
            | Record::Events(_)
            | Record::LastEvent(_) => return,
        };
        *self.counts.entry(kind).or_default() += 1;
    }
}
