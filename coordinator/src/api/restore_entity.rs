//! `RestoreEntity`.

use marchland_proto::v1;
use marchland_shared::{
    model::{Avatar, CHARACTERS, EntityId, EntityRecord, Extras, Reason, Refusal},
    protocol::node::Operation,
};
use tracing::Span;

use super::{Api, entities::about, parse, present, write::Step};
use crate::{
    backup::Content,
    store::{Found, Query},
};

/// The entities in one part of a backup, each with its account and its name if it is a character.
pub fn entities_in_backup(
    part: &v1::BackupPart,
) -> Result<impl Iterator<Item = (v1::Entity, Option<(String, String)>)> + use<>, Refusal> {
    Ok(Content::unpack(part)?.into_entities().map(|record| {
        let player = record.avatar().map(|avatar| (avatar.account.clone(), avatar.name.clone()));
        (present::entity(record, v1::EntityState::Dormant, None), player)
    }))
}

impl Api {
    pub(super) async fn put_back(
        &self,
        call: v1::RestoreEntityRequest,
    ) -> Result<v1::RestoreEntityResponse, Refusal> {
        let request = parse::request(&self.services.env, &call.request_id, "RestoreEntity", &call)?;
        let id: EntityId = parse::uuid("id", &call.id)?;
        let saved =
            Content::unpack(&parse::required("part", call.part)?)?.into_entities().find(|it| it.id == id);
        let saved = saved.ok_or_else(|| {
            Reason::EntityNotFound.because(format!("this part of the backup has no entity {id}"))
        })?;
        if let Some(thing) = saved.thing() {
            let why = format!(
                "{thing} is a thing, whose rows cannot be put back; restore the backup into a new cluster to read them"
            );
            return Err(Reason::CannotRestore.because(why));
        }
        self.require_second_version("an entity can be put back").await?;
        let (manifest, size) = (self.manifest().await?, self.cluster().await?.section_size);
        let class = manifest.class(&saved.class)?;
        let id = match saved.avatar() {
            Some(avatar) => self.id_for(avatar).await?,
            None => id,
        };
        let plan = |found: &Found| match &found.entity {
            None if saved.game_version > manifest.version => Err(Reason::CannotRestore
                .because("the backup is of a later version of the game than any that has run here")),
            None => {
                manifest.check_location(&saved.location)?;
                Ok(Step::Send(size.of_location(&saved.location), Operation::Spawn(recreated(&saved, id))))
            }
            Some(stored) if name_of(&stored.record) != name_of(&saved) => {
                Err(Reason::Interrupted.because("its account has just made another character; try again"))
            }
            // Only an entity that is created is migrated.
            Some(stored)
                if (&stored.record.class, stored.record.game_version)
                    != (&saved.class, saved.game_version) =>
            {
                let why = format!(
                    "entity {id} has another class or version of the game by now; delete it, and then put it back"
                );
                Err(Reason::CannotRestore.because(why))
            }
            Some(stored) => {
                let (remove, patch) = (class.attributes.keys().cloned().collect(), saved.attributes.clone());
                let update = Operation::Update {
                    id,
                    remove,
                    patch,
                    expected_version: None,
                    facing: None,
                    additions: Vec::new(),
                };
                Ok(Step::at(stored, update))
            }
        };
        let written = self.write(request, about(id), &Span::none(), plan).await?;
        Ok(v1::RestoreEntityResponse { entity: self.result(written).await })
    }

    /// The id of its account's character of that name, or else a free one. A deleted character's is never given again.
    async fn id_for(&self, Avatar { account, name, .. }: &Avatar) -> Result<EntityId, Refusal> {
        let characters = self.characters_of(account).await?;
        if let Some(namesake) = characters.iter().find(|it| it.name == *name) {
            return Ok(namesake.id);
        }
        let generations = self.look_up(&Query::of_account(account)).await?.generations.unwrap_or_default();
        let free = generations.ids(account).find(|id| characters.iter().all(|it| it.id != *id));
        free.ok_or_else(|| {
            Reason::CannotRestore.because(format!("its account has {CHARACTERS} other characters by now"))
        })
    }
}

fn name_of(record: &EntityRecord) -> Option<&str> {
    Some(&record.avatar()?.name)
}

/// It has no tasks, since those have run or been retired, and a character is offline.
fn recreated(saved: &EntityRecord, id: EntityId) -> EntityRecord {
    let extras = saved.extras.as_ref().map(|extras| {
        let avatar = extras
            .avatar
            .as_ref()
            .map(|it| Avatar { stay: None, secret: None, kicked: None, ..Avatar::clone(it) }.into());
        Extras { avatar, visibility: extras.visibility.clone(), ..Extras::default() }.into()
    });
    let velocity = if saved.avatar().is_some() { [0.0; 3] } else { saved.velocity };
    EntityRecord { id, extras, velocity, vehicle: None, ..saved.clone() }
}
