//! `backup verify` and `backup inspect`, which call no cluster.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use marchland_coordinator::{Inventory, TrialRestore, entities_in_backup};
use marchland_proto::v1;
use marchland_shared::model::EntityId;
use serde_json::json;

use super::{
    archive::Archive,
    entities::details,
    letters::printable,
    session::{Session, columns, table, time},
};

/// Restores a backup into temporary files, and audits those.
pub fn try_restore(path: &Path, totals: Vec<String>) -> Result<v1::AuditReport> {
    let tried = || {
        let mut trial = TrialRestore::new()?;
        Archive::open(path)?.for_each_part("verifying", |part| Ok(trial.add(&part)?))?;
        anyhow::Ok(trial.audit(totals)?)
    };
    tried().map_err(|error| anyhow!("{} cannot be restored: {error}", path.display()))
}

impl Session {
    pub(super) fn verify(&self, path: &Path, totals: Vec<String>) -> Result<()> {
        self.print_audit(&try_restore(path, totals)?)
    }

    pub(super) fn inspect(&self, path: &Path, id: Option<EntityId>, account: Option<String>) -> Result<()> {
        let (id, mut inventory, mut found) = (id.map(|id| id.to_string()), Inventory::default(), Vec::new());
        let searches = id.is_some() || account.is_some();
        let is_wanted = |(entity, player): &(v1::Entity, Option<(String, String)>)| {
            id.as_ref() == Some(&entity.id)
                || player.as_ref().is_some_and(|(its, _)| Some(its) == account.as_ref())
        };
        let take = |part| {
            match searches {
                true => found.extend(entities_in_backup(&part)?.filter(is_wanted)),
                false => inventory.add(&part)?,
            }
            Ok(())
        };
        Archive::open(path)
            .and_then(|archive| archive.for_each_part("reading", take))
            .map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
        if !searches {
            return self.print(&inventory, describe);
        }
        ensure!(!found.is_empty(), "{} has no such entity or account", path.display());
        let as_json = |(entity, player): &(v1::Entity, Option<(String, String)>)| {
            let (account, name) = player.clone().unzip();
            json!({ "entity": entity, "account": account, "name": name })
        };
        self.print(&json!({ "entities": found.iter().map(as_json).collect::<Vec<_>>() }), |_| {
            let show = |(entity, player): (_, Option<(String, String)>)| {
                let player = player.into_iter().flat_map(|(account, name)| {
                    [["account".into(), printable(&account)], ["character".into(), printable(&name)]]
                });
                columns(player.chain(details(&Some(entity))))
            };
            found.into_iter().map(show).collect::<Vec<_>>().join("\n\n")
        })
    }
}

fn describe(it: &Inventory) -> String {
    let game = it
        .game
        .as_ref()
        .zip(it.game_version)
        .map(|(name, version)| format!("{}, version {version}", printable(name)));
    let facts = [
        ("backup", printable(&it.backup_id)),
        ("made", it.made_unix_millis.map_or("not recorded".into(), time)),
        ("game", game.unwrap_or("not recorded".into())),
        ("cluster version", it.cluster_version.to_string()),
        ("section size", it.section_size.to_string()),
    ];
    let counts = it.counts.iter().map(|(kind, count)| [kind.replace('_', " "), count.to_string()]);
    let classes = it.classes.iter().map(|(class, count)| [printable(class), count.to_string()]);
    format!(
        "{}\n\n{}",
        columns(facts.into_iter().map(|(name, value)| [name.into(), value]).chain(counts)),
        table(["CLASS", "ENTITIES"], classes)
    )
}
