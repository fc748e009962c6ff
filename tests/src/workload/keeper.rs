//! A caller with entities that nobody else touches, so that it knows each of them exactly.
//!
//! Every write raises an entity's version by one. So a write that is lost, undone or applied twice
//! shows in the next answer about that entity.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use marchland::Value;
use marchland_proto::v1::{self, value::Kind};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use super::Mix;
use crate::{
    api::Api,
    requests::{self, essence},
};

const FLOCK: usize = 5;
/// How many past calls are kept, to be sent again as a slow network would.
const ECHOES: usize = 8;

#[derive(Clone, Debug)]
enum Write {
    Spawn(v1::SpawnEntityRequest),
    Update(v1::UpdateEntityRequest),
    /// A debit of more than there was, which must be refused however often it is sent.
    Overdraft(v1::UpdateEntityRequest),
    Teleport(v1::TeleportEntityRequest),
    Delete(v1::DeleteEntityRequest),
}

pub struct Keeper {
    api: Api,
    mix: Mix,
    flock: BTreeMap<String, v1::Entity>,
    past: Vec<Write>,
}

impl Keeper {
    pub fn new(api: Api, mix: Mix) -> Self {
        Self { api, mix, flock: BTreeMap::new(), past: Vec::new() }
    }

    /// Returns what must exist.
    pub async fn run(mut self, over: &CancellationToken) -> Result<BTreeMap<String, v1::Entity>> {
        let can_add = self.api.status().await?.upgrade.is_some_and(|it| it.cluster_version >= 2);
        while !over.is_cancelled() {
            let ids: Vec<_> = self.flock.keys().cloned().collect();
            match (self.api.pick(&ids), self.api.number(0..20)) {
                (None, _) => self.spawn(None).await?,
                (Some(id), 0..2) if ids.len() < FLOCK => self.spawn(Some(id)).await?,
                (_, 2) if ids.len() < FLOCK => self.spawn(None).await?,
                (Some(id), 3) => self.delete(id).await?,
                (Some(id), 4..7) => self.expect(id, Some(self.api.entity(id).await?)).context("a read")?,
                (_, 7..9) => self.echo().await?,
                (Some(id), 9..11) if can_add => self.add(id).await?,
                (Some(id), 9..13) => self.update(id).await?,
                (Some(id), _) => self.teleport(id).await?,
            }
            self.api.pause(self.mix.rest).await;
        }
        Ok(self.flock)
    }

    fn somewhere(&self) -> v1::Location {
        let coordinate =
            |sections: i32| self.api.number(-sections * self.mix.section..sections * self.mix.section);
        let world = if self.api.number(0..8) == 0 { "nether" } else { "overworld" };
        v1::Location { world: world.into(), ..requests::at(coordinate(14), coordinate(6)) }
    }

    async fn send(&self, write: Write) -> Result<Option<v1::Entity>, Status> {
        Ok(match write {
            Write::Spawn(request) => self.api.spawn_entity(request).await?.entity,
            Write::Update(request) => self.api.update_entity(request).await?.entity,
            Write::Overdraft(request) => match self.api.update_entity(request).await {
                Err(status) if status.code() == Code::FailedPrecondition => None,
                other => return Err(Status::internal(format!("an overdraft got {other:?}"))),
            },
            Write::Teleport(request) => self.api.teleport_entity(request).await?.entity,
            Write::Delete(request) => self.api.delete_entity(request).await.map(|_| None)?,
        })
    }

    /// Now and then sends two copies at once, to two coordinators.
    async fn write(&mut self, id: &str, write: Write) -> Result<()> {
        let copies = (0..1 + usize::from(self.api.number(0..4) == 0)).map(|_| self.send(write.clone()));
        for answer in futures::future::join_all(copies).await {
            answer
                .map_err(Into::into)
                .and_then(|entity| self.expect(id, entity))
                .with_context(|| format!("{write:?}"))?;
        }
        self.remember(write);
        Ok(())
    }

    fn remember(&mut self, write: Write) {
        self.past.insert(0, write);
        self.past.truncate(ECHOES);
    }

    fn expect(&self, id: &str, entity: Option<v1::Entity>) -> Result<()> {
        let (found, expected) = (entity.map(essence), self.flock.get(id));
        ensure!(found.as_ref() == expected, "expected {expected:?}, and got {found:?}");
        Ok(())
    }

    async fn echo(&self) -> Result<()> {
        if let Some(write) = self.api.pick(&self.past) {
            self.send(write.clone()).await.with_context(|| format!("a repeat of {write:?}"))?;
        }
        Ok(())
    }

    async fn spawn(&mut self, vehicle: Option<&String>) -> Result<()> {
        let mut attributes = requests::attribute("name", self.api.id());
        attributes.extend(requests::attribute("gold", 0));
        let items = (0..3).map(|slot| (format!("slot {slot}"), Value::Text(self.api.id())));
        attributes.extend(requests::attribute("inventory", items.collect::<BTreeMap<_, _>>()));
        let entity = v1::Entity {
            id: self.api.id(),
            class_name: if vehicle.is_some() { "marker" } else { "cart" }.into(),
            location: vehicle.map_or_else(|| Some(self.somewhere()), |id| self.flock[id].location.clone()),
            velocity: Some(v1::Velocity::default()),
            attributes,
            version: 1,
            vehicle_id: vehicle.cloned().unwrap_or_default(),
            load_radius: u32::from(self.api.number(0..4) == 0),
            facing: None,
            ..Default::default()
        };
        self.flock.insert(entity.id.clone(), entity.clone());
        let v1::Entity { id, class_name, location, attributes, load_radius, vehicle_id, .. } = entity;
        let request_id = self.api.id();
        let request = v1::SpawnEntityRequest {
            id: id.clone(),
            class_name,
            location,
            attributes,
            load_radius,
            vehicle_id,
            request_id,
            facing: None,
        };
        self.write(&id, Write::Spawn(request)).await
    }

    async fn update(&mut self, id: &str) -> Result<()> {
        let request = v1::UpdateEntityRequest {
            request_id: self.api.id(),
            ..requests::update(id, "name", self.api.id())
        };
        self.change(id).attributes.extend(request.attributes.clone());
        self.write(id, Write::Update(request)).await
    }

    /// Adds to coins in the inventory, since the gold is the traders' to count.
    async fn add(&mut self, id: &str) -> Result<()> {
        let amount = i64::from(self.api.number(-3..6));
        let request = v1::UpdateEntityRequest {
            request_id: self.api.id(),
            ..requests::add(id, [requests::addition(&["inventory", "coins"], amount, Some(0))])
        };
        let mut inventory = self.flock[id].attributes["inventory"].clone();
        let Some(Kind::MapValue(items)) = &mut inventory.kind else { bail!("{inventory:?} is no map") };
        let coins = items.entries.entry("coins".into()).or_default();
        let sum = amount + if let Some(Kind::IntValue(had)) = coins.kind { had } else { 0 };
        if sum < 0 {
            self.send(Write::Overdraft(request.clone())).await?;
            self.remember(Write::Overdraft(request));
            return Ok(());
        }
        coins.kind = Some(Kind::IntValue(sum));
        self.change(id).attributes.insert("inventory".into(), inventory);
        self.write(id, Write::Update(request)).await
    }

    async fn teleport(&mut self, id: &str) -> Result<()> {
        let (to, rides) = (self.somewhere(), !self.flock[id].vehicle_id.is_empty());
        let dismount = rides && self.api.number(0..3) == 0;
        if rides && !dismount && self.api.number(0..2) == 0 {
            return Ok(());
        }
        let request = v1::TeleportEntityRequest {
            request_id: self.api.id(),
            dismount,
            ..requests::teleport(id, to.clone())
        };
        if rides && !dismount {
            let refusal = self.send(Write::Teleport(request)).await.err().map(|status| status.code());
            ensure!(refusal == Some(Code::FailedPrecondition), "a rider's teleport got {refusal:?}");
            // A refusal is not recorded, so a late copy of the call would take effect once the rider had got off.
            return self.delete(id).await;
        }
        self.flock.entry(id.into()).and_modify(|entity| entity.vehicle_id.clear());
        let mut tree = vec![id.to_owned()];
        while let Some(member) = tree.pop() {
            self.change(&member).location = Some(to.clone());
            tree.extend(self.riders(&member));
        }
        self.write(id, Write::Teleport(request)).await
    }

    async fn delete(&mut self, id: &str) -> Result<()> {
        self.flock.remove(id);
        self.riders(id).iter().for_each(|rider| self.change(rider).vehicle_id.clear());
        self.write(id, Write::Delete(v1::DeleteEntityRequest { id: id.into(), request_id: self.api.id() }))
            .await
    }

    fn riders(&self, vehicle: &str) -> Vec<String> {
        self.flock.values().filter(|it| it.vehicle_id == vehicle).map(|it| it.id.clone()).collect()
    }

    fn change(&mut self, id: &str) -> &mut v1::Entity {
        let entity = self.flock.get_mut(id).expect("it is in the flock");
        entity.version += 1;
        entity
    }
}
