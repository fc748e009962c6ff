//! Entities and their teleports.

use anyhow::Result;
use marchland_proto::v1::{self, teleport_entity_request::Target};

use super::{
    session::{Session, columns, table, words},
    values,
};
use crate::cli::{SpawnArgs, TeleportArgs};

impl Session {
    pub async fn spawn(&self, args: SpawnArgs) -> Result<()> {
        let manifest = self.client.get_schema(v1::GetSchemaRequest {}).await?.manifest.unwrap_or_default();
        let class = manifest.classes.into_iter().find(|class| class.name == args.class).unwrap_or_default();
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
        let mut request = v1::ListHandoffsRequest { world: self.world.clone(), ..Default::default() };
        let mut all = self.client.list_handoffs(request.clone()).await?;
        while !all.next_page_token.is_empty() {
            request.page_token = all.next_page_token;
            let page = self.client.list_handoffs(request.clone()).await?;
            all.handoffs.extend(page.handoffs);
            all.next_page_token = page.next_page_token;
        }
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

fn place(location: &Option<v1::Location>) -> String {
    location
        .as_ref()
        .map(|at| format!("{} ({:.1}, {:.1}, {:.1})", at.world, at.x, at.y, at.z))
        .unwrap_or_default()
}

/// The first rows of [`details`], which say what and where the entity is.
const WHEREABOUTS: usize = 4;

fn details(entity: &Option<v1::Entity>) -> Vec<[String; 2]> {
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
