//! `restore`.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail};
use marchland_coordinator::entities_in_backup;
use marchland_proto::v1;
use marchland_shared::model::{EntityId, Reason};
use serde_json::json;

use super::{
    archive::Archive,
    connection::{Unknown, reason_of},
    entities::details,
    session::{Session, columns, table},
    values,
};
use crate::cli::RestoreArgs;

const MAY_DUPLICATE: &str = "Whatever the entity has given away, sold or dropped since the backup stays where it is, \
                             and so exists twice. Whatever it has gained since is lost.";

impl Session {
    pub async fn restore(&self, RestoreArgs { file, entity, yes }: RestoreArgs) -> Result<()> {
        let restored = match entity {
            Some(id) => self.put_back(&file, id, yes).await,
            None => self.restore_all(&file).await,
        };
        restored.map_err(|error| match error.is::<Unknown>() {
            true => error,
            false => {
                let message = format!("cannot restore {}: {error}", file.display());
                error.context(message)
            }
        })
    }

    /// Reads the backup twice, so that nothing is sent unless all of it is sound.
    async fn restore_all(&self, path: &Path) -> Result<()> {
        let archive = Archive::open(path)?;
        archive.for_each_part("checking", |_| Ok(()))?;
        let mut reader = archive.read("restoring")?;
        while let part @ Some(_) = reader.next_part()? {
            let sent =
                self.client.restore_backup(v1::RestoreBackupRequest { part, ..Default::default() }).await;
            sent.map_err(|error| match error.is::<Unknown>() {
                true => anyhow!(Unknown(format!("{error}; run the same restore again to finish it"))),
                false => error,
            })?;
        }
        drop(reader);
        self.print(&json!({ "file": path.to_string_lossy() }), |_| format!("Restored {}.", path.display()))
    }

    async fn put_back(&self, path: &Path, id: EntityId, is_confirmed: bool) -> Result<()> {
        let (id, mut found) = (id.to_string(), None);
        Archive::open(path)?.for_each_part("searching", |part| {
            if let Some((entity, _)) = entities_in_backup(&part)?.find(|(entity, _)| entity.id == id) {
                found = Some((part, entity));
            }
            Ok(())
        })?;
        let (part, saved) = found.with_context(|| format!("it has no entity {id}"))?;
        if !is_confirmed {
            self.preview(saved).await?;
            bail!("nothing has been changed. {MAY_DUPLICATE} To go ahead, add --yes");
        }
        let restored = self.write(async |client, request_id| {
            client.restore_entity(v1::RestoreEntityRequest { part: Some(part), id, request_id }).await
        });
        let entity = restored.await?.entity;
        self.print(&json!({ "entity": entity, "warning": MAY_DUPLICATE }), |_| {
            format!("{}\n\nPut back. {MAY_DUPLICATE}", columns(details(&entity)))
        })
    }

    /// Prints the attributes that would change, of those that the API shows.
    async fn preview(&self, saved: v1::Entity) -> Result<()> {
        let now = match self.client.get_entity(v1::GetEntityRequest { id: saved.id.clone() }).await {
            Err(error) if reason_of(&error) == Reason::EntityNotFound.name() => None,
            found => found?.entity,
        };
        let text = match now {
            _ if self.json => return Ok(()),
            None => {
                format!("It has been deleted. This would be created:\n\n{}", columns(details(&Some(saved))))
            }
            Some(now) => {
                let names: BTreeSet<_> = now
                    .attributes
                    .iter()
                    .filter(|(name, it)| saved.attributes.get(*name) != Some(it))
                    .map(|(name, _)| name)
                    .collect();
                let show =
                    |entity: &v1::Entity, name| entity.attributes.get(name).map_or("-".into(), values::show);
                let rows = names.iter().map(|&name| [name.clone(), show(&now, name), show(&saved, name)]);
                if names.is_empty() {
                    "The attributes that can be seen are as in the backup.".into()
                } else {
                    table(["ATTRIBUTE", "NOW", "IN THE BACKUP"], rows)
                }
            }
        };
        Ok(writeln!(io::stdout(), "{text}\n")?)
    }
}
