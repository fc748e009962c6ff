//! Entities and their teleports.

use anyhow::Result;
use marchland_proto::v1::{self, send_message_request::To, teleport_entity_request::Target};

use super::{
    letters::printable,
    session::{Session, columns, pages, table, words},
    values,
};
use crate::cli::{Addressee, EntitiesArgs, Point, SendArgs, SpawnArgs, TeleportArgs, UpdateArgs};

impl Session {
    pub async fn spawn(&self, args: SpawnArgs) -> Result<()> {
        let class = self.class(&args.class).await?;
        let request = v1::SpawnEntityRequest {
            attributes: values::assign(&class, &args.set)?,
            class_name: args.class,
            location: Some(self.location(args.at)),
            load_radius: args.load_radius,
            vehicle_id: args.vehicle.unwrap_or_default(),
            ..Default::default()
        };
        let spawned = self.write(async |client, request_id| {
            client.spawn_entity(v1::SpawnEntityRequest { request_id, ..request }).await
        });
        self.print(&spawned.await?, |spawned| columns(details(&spawned.entity)))
    }

    /// A class that the game lacks has no attributes here, and is refused by the coordinator.
    async fn class(&self, name: &str) -> Result<v1::ClassSchema> {
        let manifest = self.client.get_schema(v1::GetSchemaRequest {}).await?.manifest.unwrap_or_default();
        Ok(manifest.classes.into_iter().find(|class| class.name == name).unwrap_or_default())
    }

    pub async fn entities(&self, EntitiesArgs { class, near, limit }: EntitiesArgs) -> Result<()> {
        let near = near
            .and_then(|it| <[f64; 4]>::try_from(it).ok())
            .map(|[x, y, z, radius]| v1::Near { location: Some(self.location(Point { x, y, z })), radius });
        let request = v1::ListEntitiesRequest {
            world: self.world.clone(),
            class_name: class.unwrap_or_default(),
            near,
            ..Default::default()
        };
        let list = pages(limit.get(), async |page_token| {
            let page =
                self.client.list_entities(v1::ListEntitiesRequest { page_token, ..request.clone() }).await?;
            Ok((page.entities, page.next_page_token))
        });
        let row = |it: &v1::Entity| {
            let location = if it.thing_name.is_empty() {
                place(&it.location)
            } else {
                format!("the thing \"{}\"", printable(&it.thing_name))
            };
            [it.id.clone(), it.class_name.clone(), words(it.state().as_str_name()), location, it.node.clone()]
        };
        self.print_list(
            "entities",
            &list.await?,
            "No entity matches.",
            ["ID", "CLASS", "STATE", "LOCATION", "NODE"],
            row,
        )
    }

    pub async fn update(
        &self,
        UpdateArgs { id, set, remove, add, expected_version }: UpdateArgs,
    ) -> Result<()> {
        let entity =
            self.client.get_entity(v1::GetEntityRequest { id: id.clone() }).await?.entity.unwrap_or_default();
        let class = self.class(&entity.class_name).await?;
        let request = v1::UpdateEntityRequest {
            id,
            attributes: values::assign(&class, &set)?,
            remove_paths: remove,
            additions: add
                .iter()
                .map(|(path, amount)| values::addition(&class, path, amount))
                .collect::<Result<_>>()?,
            expected_version: expected_version.unwrap_or(0),
            ..Default::default()
        };
        let updated = self.write(async |client, request_id| {
            client.update_entity(v1::UpdateEntityRequest { request_id, ..request }).await
        });
        self.print(&updated.await?, |updated| columns(details(&updated.entity)))
    }

    pub async fn delete(&self, id: String) -> Result<()> {
        let done = format!("Deleted entity {id}.");
        let deleted = self.write(async |client, request_id| {
            client.delete_entity(v1::DeleteEntityRequest { id, request_id }).await
        });
        self.print(&deleted.await?, |_| done)
    }

    pub async fn send(&self, SendArgs { to, message: json }: SendArgs) -> Result<()> {
        let to = Some(match to {
            Addressee::Entity(id) => To::EntityId(id),
            Addressee::Thing(class_name, name) => To::Thing(v1::Thing { class_name, name }),
            Addressee::Point(point) => To::Location(self.location(point)),
            Addressee::Global => To::Global(true),
        });
        let sent = self.write(async |client, request_id| {
            client.send_message(v1::SendMessageRequest { to, json, request_id }).await
        });
        self.print(&sent.await?, |sent| match &*sent.reply_json {
            "" => "Sent. There was no reply.".into(),
            reply => printable(reply),
        })
    }

    pub async fn entity(&self, id: String) -> Result<()> {
        self.print(&self.client.get_entity(v1::GetEntityRequest { id }).await?, |found| {
            columns(details(&found.entity))
        })
    }

    pub async fn teleport(&self, TeleportArgs { id, to, dismount }: TeleportArgs) -> Result<()> {
        let target = Some(Target::Destination(self.location(to)));
        let placed = self.write(async |client, request_id| {
            client.teleport_entity(v1::TeleportEntityRequest { id, target, dismount, request_id }).await
        });
        self.print(&placed.await?, |placed| {
            let whereabouts = details(&placed.entity).into_iter().take(WHEREABOUTS);
            columns(whereabouts.chain([["trace".into(), placed.trace_id.clone()]]))
        })
    }

    pub async fn handoffs(&self) -> Result<()> {
        let list = pages(usize::MAX, async |page_token| {
            let page = self
                .client
                .list_handoffs(v1::ListHandoffsRequest {
                    world: self.world.clone(),
                    page_token,
                    page_size: 0,
                })
                .await?;
            Ok((page.handoffs, page.next_page_token))
        });
        let all = v1::ListHandoffsResponse { handoffs: list.await?.items, next_page_token: String::new() };
        let row = |it: &v1::Handoff| {
            let (entity, riders) = (it.entity_ids.first().cloned(), it.entity_ids.len().saturating_sub(1));
            let (from, to, age) =
                (place(&it.origin), place(&it.destination), format!("{:.1} s", it.age_seconds));
            [entity.unwrap_or_default(), riders.to_string(), from, to, age, it.trace_id.clone()]
        };
        self.print(&all, |all| match &all.handoffs[..] {
            [] => "No teleport is under way.".into(),
            handoffs => table(["ENTITY", "RIDERS", "FROM", "TO", "AGE", "TRACE"], handoffs.iter().map(row)),
        })
    }
}

pub fn place(location: &Option<v1::Location>) -> String {
    location
        .as_ref()
        .map(|at| format!("{} ({:.1}, {:.1}, {:.1})", at.world, at.x, at.y, at.z))
        .unwrap_or_default()
}

/// The first rows of [`details`], which say what and where the entity is.
const WHEREABOUTS: usize = 4;

pub fn details(entity: &Option<v1::Entity>) -> Vec<[String; 2]> {
    let Some(entity) = entity else { return Vec::new() };
    let state = match (entity.state(), entity.region_id) {
        (v1::EntityState::Unspecified, _) => "since deleted".into(),
        (state, 0) => words(state.as_str_name()),
        (state, region) => {
            format!("{}, in region {region} on node {}", words(state.as_str_name()), entity.node)
        }
    };
    let mut rows = vec![
        ("id", entity.id.clone()),
        ("class", entity.class_name.clone()),
        ("location", place(&entity.location)),
        ("state", state),
        ("version", entity.version.to_string()),
    ];
    rows.extend((!entity.vehicle_id.is_empty()).then(|| ("rides", entity.vehicle_id.clone())));
    rows.extend((!entity.failure.is_empty()).then(|| ("set aside", format!("{:?}", entity.failure))));
    rows.extend((entity.load_radius > 0).then(|| ("load radius", entity.load_radius.to_string())));
    rows.extend(entity.attributes.iter().map(|(name, value)| (name.as_str(), values::show(value))));
    rows.into_iter().map(|(name, value)| [name.into(), value]).collect()
}
