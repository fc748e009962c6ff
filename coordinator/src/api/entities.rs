//! The calls on one entity.
//!
//! The owner has the last word on each. What the store already shows to be wrong is refused here
//! first, so that a refused call does not even activate land.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use marchland_proto::v1::{self, teleport_entity_request::Target};
use marchland_shared::{
    model::{End, EntityId, EntityRecord, Facing, Location, Reason, Refusal, Thing, digest},
    protocol::node::{Answer, LiveState, Observe, Operation},
    public,
    trace::Trace,
};
use tracing::Span;

use super::{
    Api,
    budget::Charge,
    parse, present,
    write::{Step, Written},
};
use crate::store::{Found, Query, Stored, Whereabouts};

/// How long a read waits for an entity's owner to add its live motion. That is not worth waiting out a failover for.
const OBSERVE_LIMIT: Duration = Duration::from_millis(500);

pub(super) fn about(id: EntityId) -> Query {
    Query { entity: Some(id), ..Query::default() }
}

fn existing(entity: &Option<Stored>, id: EntityId) -> Result<&Stored, Refusal> {
    entity.as_ref().ok_or_else(|| Refusal::no_entity(id))
}

impl Api {
    pub(super) async fn spawn(
        &self,
        call: v1::SpawnEntityRequest,
    ) -> Result<v1::SpawnEntityResponse, Refusal> {
        let request = parse::request(&self.services.env, &call.request_id, "SpawnEntity", &call)?;
        let given = parse::optional_uuid("id", &call.id)?;
        if given.is_some_and(Thing::may_have_id) {
            return Err(Reason::Malformed.because("that is a thing's id, and only a message makes a thing"));
        }
        let id = given.unwrap_or_else(|| EntityId::from_bytes(digest(request.id.as_bytes())));
        let vehicle = parse::optional_uuid("vehicle_id", &call.vehicle_id)?;
        let (manifest, size) = (self.manifest().await?, self.cluster().await?.section_size);
        let location =
            parse::required("location", call.location.or_else(|| vehicle.map(|_| v1::Location::default())))?;
        let (location, attributes) =
            (parse::location(&manifest, &location)?, parse::attributes(call.attributes)?);
        manifest.class(&call.class_name)?.check_visible(attributes.keys())?;
        let record = EntityRecord {
            vehicle,
            facing: self.facing(call.facing)?.and_then(Facing::unless_default),
            ..manifest.create(id, &call.class_name, location, attributes, call.load_radius)?
        };

        let plan = |found: &Found| match vehicle {
            _ if found.entity.is_some() => {
                Err(Reason::AlreadyExists.because(format!("entity {id} already exists")))
            }
            Some(vehicle) => {
                let vehicle = existing(&found.other, vehicle)?;
                vehicle.record.check_place().map(|()| Step::at(vehicle, Operation::Spawn(record.clone())))
            }
            None => Ok(Step::Send(size.of_location(&location), Operation::Spawn(record.clone()))),
        };
        let written = self.write(request, Query { other: vehicle, ..about(id) }, &Span::none(), plan).await?;
        Ok(v1::SpawnEntityResponse { entity: self.result(written).await })
    }

    fn facing(&self, given: Option<v1::Facing>) -> Result<Option<Facing>, Refusal> {
        if given.is_some() {
            self.check_second_version("a facing can be stored only after `marchland upgrade finalize`")?;
        }
        given.map(|given| public::read_facing(given).checked()).transpose()
    }

    pub(super) async fn entity(
        &self,
        call: v1::GetEntityRequest,
    ) -> Result<(v1::GetEntityResponse, Charge), Refusal> {
        let id = parse::uuid("id", &call.id)?;
        let found = self.services.groups.retry(|| self.services.reads.ask(about(id))).await?;
        let charge = self.budget.charge(found.size())?;
        let stored = found.entity.ok_or_else(|| Refusal::no_entity(id))?;
        self.catch_up().await?;
        Ok((v1::GetEntityResponse { entity: Some(self.current(stored).await) }, charge))
    }

    pub(super) async fn update(
        &self,
        call: v1::UpdateEntityRequest,
    ) -> Result<v1::UpdateEntityResponse, Refusal> {
        let request = parse::request(&self.services.env, &call.request_id, "UpdateEntity", &call)?;
        let (id, patch) = (parse::uuid("id", &call.id)?, parse::attributes(call.attributes)?);
        let (remove, expected_version) =
            (call.remove_paths, Some(call.expected_version).filter(|version| *version > 0));
        let (manifest, facing) = (self.manifest().await?, self.facing(call.facing)?);
        let additions = parse::additions(call.additions)?;
        if !additions.is_empty() {
            self.check_second_version("additions can be made only after `marchland upgrade finalize`")?;
        }

        let plan = |found: &Found| {
            let stored = existing(&found.entity, id)?;
            let class = manifest.class(&stored.record.class)?;
            class
                .check_visible(patch.keys().chain(&remove).chain(additions.iter().map(|it| &it.attribute)))?;
            // Only the owner can judge a sum, since the stored number may be behind.
            additions.iter().try_for_each(|addition| addition.check(class))?;
            class.updated(stored.record.clone(), &remove, patch.clone())?;
            stored.record.check_version(expected_version)?;
            Ok(Step::at(
                stored,
                Operation::Update {
                    id,
                    remove: remove.clone(),
                    patch: patch.clone(),
                    expected_version,
                    facing,
                    additions: additions.clone(),
                },
            ))
        };
        let written = self.write(request, about(id), &Span::none(), plan).await?;
        Ok(v1::UpdateEntityResponse { entity: self.result(written).await })
    }

    pub(super) async fn delete(
        &self,
        call: v1::DeleteEntityRequest,
    ) -> Result<v1::DeleteEntityResponse, Refusal> {
        let request = parse::request(&self.services.env, &call.request_id, "DeleteEntity", &call)?;
        let id = parse::uuid("id", &call.id)?;
        let plan = |found: &Found| Ok(Step::at(existing(&found.entity, id)?, Operation::Delete(id)));
        self.write(request, about(id), &Span::none(), plan).await.map(|_| v1::DeleteEntityResponse {})
    }

    pub(super) async fn teleport(
        &self,
        call: v1::TeleportEntityRequest,
        span: &Span,
    ) -> Result<v1::TeleportEntityResponse, Refusal> {
        let request = parse::request(&self.services.env, &call.request_id, "TeleportEntity", &call)?;
        let (id, dismount) = (parse::uuid::<EntityId>("id", &call.id)?, call.dismount);
        span.record("marchland.entity", tracing::field::display(id));
        let size = self.cluster().await?.section_size;
        // A target that has gone is no error yet: this may be the repeat of a call that worked.
        let to = match parse::required("destination or to_entity_id", call.target)? {
            Target::Destination(at) => Ok(parse::location(&*self.manifest().await?, &at)?),
            Target::ToEntityId(target) => self.locate(parse::uuid("to_entity_id", &target)?).await?,
        };

        let plan = |found: &Found| {
            let stored = existing(&found.entity, id)?;
            stored.record.check_free(dismount)?;
            let to = to.clone()?;
            self.check_quarantine(size.of_location(&to))?;
            Ok(Step::at(stored, Operation::Teleport { id, to, dismount }))
        };
        let written = self.write(request, about(id), span, plan).await?;
        let trace = match &written {
            Written::Before(outcome, _) if outcome.returned => {
                let why = format!(
                    "the destination was quarantined or deleted on the way, and entity {id} is back where it was"
                );
                return Err(Reason::Quarantined.because(why));
            }
            Written::Before(outcome, _) => outcome.trace.clone(),
            Written::Replied(_) => None,
            Written::Now(placed) => {
                if let Some(placed) = placed {
                    placed.source.iter().for_each(|source| source.record_as(End::Source, span));
                    placed.owner.record_as(End::Destination, span);
                }
                Trace::of(span)
            }
        };
        Ok(v1::TeleportEntityResponse {
            entity: self.result(written).await,
            trace_id: Trace::id(trace.as_ref()),
        })
    }

    /// Where an entity is, or where it is travelling to. The inner error says that it does not exist.
    async fn locate(&self, id: EntityId) -> Result<Result<Location, Refusal>, Refusal> {
        Ok(match self.look_up(&about(id)).await?.entity {
            None => Err(Refusal::no_entity(id)),
            Some(Stored { place: Whereabouts::InTransit(handoff), .. }) => Ok(handoff.destination),
            Some(mut stored) => {
                self.refresh(&mut stored).await;
                stored.record.check_place().map(|()| stored.record.location)
            }
        })
    }

    pub(super) async fn result(&self, written: Written) -> Option<v1::Entity> {
        match written {
            Written::Now(placed) => placed.map(|placed| self.without_hidden(present::placed(*placed))),
            Written::Replied(_) => None,
            Written::Before(_, Some(stored)) => Some(self.current(*stored).await),
            Written::Before(outcome, None) => {
                Some(present::entity(outcome.entity?, v1::EntityState::Unspecified, None))
            }
        }
    }

    /// Removes the attributes that only the game may see.
    fn without_hidden(&self, mut entity: v1::Entity) -> v1::Entity {
        let manifest = self.services.mirror.read().roster.manifest.clone();
        if let Some(class) = manifest.as_ref().and_then(|manifest| manifest.classes.get(&entity.class_name)) {
            entity.attributes.retain(|name, _| !class.is_hidden(name));
        }
        entity
    }

    async fn current(&self, mut stored: Stored) -> v1::Entity {
        let live_state = self.refresh(&mut stored).await;
        self.describe(stored, live_state)
    }

    /// Takes the entity's motion from its owner, if nothing else about it has changed there.
    async fn refresh(&self, stored: &mut Stored) -> Option<LiveState> {
        let live_state = self.observe([&*stored]).await.remove(&stored.record.id)?;
        if live_state.version == stored.record.version {
            stored.record.set_motion(live_state.motion);
            stored.record.facing = live_state.facing;
        }
        Some(live_state)
    }

    /// Asks each owner once about those of `entities` that may be live.
    pub(super) async fn observe(
        &self,
        entities: impl IntoIterator<Item = &Stored>,
    ) -> BTreeMap<EntityId, LiveState> {
        let mut by_region = BTreeMap::new();
        for Stored { record, place } in entities {
            if let Whereabouts::Section(section) = *place
                && let Some(region) = self.services.mirror.read().owner(section)
            {
                by_region.entry(region.id).or_insert((section, Vec::new())).1.push(record.id);
            }
        }
        let ask = |(section, ids)| {
            self.services
                .env
                .timeout(OBSERVE_LIMIT, self.services.router.send_if_owned(section, None, Observe(ids)))
        };
        let answers = join_all(by_region.into_values().map(ask).collect::<Vec<_>>()).await;
        let live_states = answers
            .into_iter()
            .flat_map(|answer| if let Some(Answer::Seen(seen)) = answer { seen } else { Vec::new() });
        live_states.map(|live_state| (live_state.id, live_state)).collect()
    }

    /// With no word from its owner, an entity counts as live if its section is active on a node.
    pub(super) fn describe(&self, stored: Stored, live_state: Option<LiveState>) -> v1::Entity {
        let Whereabouts::Section(section) = stored.place else {
            return self.without_hidden(present::entity(stored.record, v1::EntityState::InTransit, None));
        };
        let region = self.services.mirror.read().owner(section).cloned();
        let active = || {
            region.as_ref().is_some_and(|region| {
                region.node.is_some() && !region.quarantined && region.is_active(section.pos)
            })
        };
        let state = present::liveness(live_state.as_ref().map_or_else(active, |live_state| live_state.live));
        let entity = present::entity(stored.record, state, region.map(|region| region.owner()));
        self.without_hidden(v1::Entity {
            failure: live_state.and_then(|it| it.failure).unwrap_or_default(),
            ..entity
        })
    }
}
