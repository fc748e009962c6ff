//! Listing what the store holds. Pages go by id, so whatever exists throughout a listing appears
//! in it exactly once, however it moves.

use std::fmt::Display;

use marchland_proto::v1;
use marchland_shared::{
    model::{
        Ban, Character, ChunkRect, Fingerprint, Handoff, Instance, Location, Manifest, Reason, Refusal,
        Section, SectionSize, TicketId, Who, WorldName,
        limits::{BORDER, PART_BYTES},
    },
    protocol::{Fault, store::HeldTicket},
    public,
};

use super::{Api, budget::Charge, parse, present};
use crate::store::{Listed, Stored};

/// Rows in one read of the store.
const SCAN: usize = 500;
/// The most reads of the store for one page. A filter that matches little then gives short pages instead of slow
/// ones.
const SCANS: usize = 200;
/// A sphere over more sections is found by reading every entity.
const NEAR_SECTIONS: usize = 1024;

/// What the store can list.
trait Item {
    type Id: Clone + Display;
    const LIST: &'static str;

    fn id(&self) -> Self::Id;

    fn size(&self) -> usize;
}

impl Item for Stored {
    type Id = marchland_shared::model::EntityId;
    const LIST: &'static str = "entities";

    fn id(&self) -> Self::Id {
        self.record.id
    }

    fn size(&self) -> usize {
        self.record.size()
    }
}

impl Item for HeldTicket {
    type Id = TicketId;
    const LIST: &'static str = "tickets";

    fn id(&self) -> TicketId {
        self.ticket.id.clone()
    }

    fn size(&self) -> usize {
        256
    }
}

impl Item for Handoff {
    type Id = marchland_shared::model::HandoffId;
    const LIST: &'static str = "handoffs";

    fn id(&self) -> Self::Id {
        self.id
    }

    fn size(&self) -> usize {
        256 + 40 * self.entities.len()
    }
}

impl Item for Character {
    type Id = marchland_shared::model::EntityId;
    const LIST: &'static str = "characters";

    fn id(&self) -> Self::Id {
        self.id
    }

    fn size(&self) -> usize {
        512
    }
}

impl Item for Ban {
    type Id = Fingerprint;
    const LIST: &'static str = "bans";

    fn id(&self) -> Fingerprint {
        Ban::key_of(&self.account)
    }

    fn size(&self) -> usize {
        512
    }
}

impl Item for Instance {
    type Id = WorldName;
    const LIST: &'static str = "instances";

    fn id(&self) -> WorldName {
        self.world
    }

    fn size(&self) -> usize {
        256
    }
}

fn is_in(world: Option<WorldName>, location: &Location) -> bool {
    world.is_none_or(|world| world == WorldName::of(location))
}

fn sphere(manifest: &Manifest, mut near: v1::Near, world: &str) -> Result<(Location, f64), Refusal> {
    let center = parse::required("near.location", near.location.as_mut())?;
    if center.world.is_empty() {
        center.world = world.into();
    }
    match near.radius {
        radius if !radius.is_finite() => {
            Err(Reason::NotFinite.because(format!("near.radius is {radius}, which is not finite")))
        }
        radius if radius < 0.0 => {
            Err(Reason::Malformed.because(format!("near.radius is {radius}, and cannot be negative")))
        }
        radius => Ok((parse::location(manifest, center)?, radius)),
    }
}

fn sections_under((center, radius): (Location, f64), size: SectionSize) -> Option<Vec<Section>> {
    let covered = size.covering(ChunkRect::reaching(center.position(), radius.min(BORDER)));
    let sections: Vec<_> =
        covered.take(NEAR_SECTIONS + 1).map(|pos| Section { world: WorldName::of(&center), pos }).collect();
    (sections.len() <= NEAR_SECTIONS).then_some(sections)
}

impl Api {
    pub(super) async fn entities(
        &self,
        call: v1::ListEntitiesRequest,
    ) -> Result<(v1::ListEntitiesResponse, Charge), Refusal> {
        let manifest = self.manifest().await?;
        let world = parse::world_filter(&manifest, &call.world)?;
        let class = (!call.class_name.is_empty()).then(|| manifest.class(&call.class_name)).transpose()?;
        let near = call.near.map(|near| sphere(&manifest, near, &call.world)).transpose()?;
        let wanted = |Stored { record, .. }: &Stored| {
            let within = |(center, radius): (Location, f64)| {
                center.world() == record.location.world()
                    && center.position().distance(record.location.position()) <= radius
            };
            is_in(world, &record.location)
                && class.is_none_or(|class| {
                    manifest.classes.get(&record.class).is_some_and(|its| its.is(&class.name))
                })
                && near.is_none_or(within)
        };
        let after = parse::page_token(Stored::LIST, &call.page_token)?;
        let size = self.cluster().await?.section_size;
        let within = near.and_then(|sphere| sections_under(sphere, size));
        let scan = |after| self.services.store.entities(within.clone(), after, SCAN);
        let (page, next_page_token) = self.page(call.page_size, after, scan, wanted).await?;
        let charge = self.budget.charge(page.iter().map(Item::size).sum())?;
        let live_states = self.observe(&page).await;
        let describe = |stored: Stored| {
            let live_state = live_states.get(&stored.record.id).cloned();
            self.describe(stored, live_state)
        };
        Ok((
            v1::ListEntitiesResponse { entities: page.into_iter().map(describe).collect(), next_page_token },
            charge,
        ))
    }

    pub(super) async fn tickets(
        &self,
        call: v1::ListTicketsRequest,
    ) -> Result<v1::ListTicketsResponse, Refusal> {
        let world = self.world_filter(&call.world).await?;
        let after = parse::page_token(HeldTicket::LIST, &call.page_token)?.map(TicketId);
        let wanted = |held: &HeldTicket| world.is_none_or(|world| world == held.ticket.world);
        let (page, next_page_token) = self
            .page(call.page_size, after, |after| self.services.store.tickets(after, SCAN), wanted)
            .await?;
        Ok(v1::ListTicketsResponse {
            tickets: page.iter().map(|held| present::ticket(&held.ticket)).collect(),
            next_page_token,
        })
    }

    pub(super) async fn handoffs(
        &self,
        call: v1::ListHandoffsRequest,
    ) -> Result<v1::ListHandoffsResponse, Refusal> {
        let world = self.world_filter(&call.world).await?;
        let after = parse::page_token(Handoff::LIST, &call.page_token)?;
        let wanted = |handoff: &Handoff| is_in(world, &handoff.origin) || is_in(world, &handoff.destination);
        let (page, next_page_token) = self
            .page(call.page_size, after, |after| self.services.store.handoffs(after, SCAN), wanted)
            .await?;
        let now = self.services.env.wall_clock();
        Ok(v1::ListHandoffsResponse {
            handoffs: page.iter().map(|it| present::handoff(it, now)).collect(),
            next_page_token,
        })
    }

    pub(super) async fn characters(
        &self,
        call: v1::ListCharactersRequest,
    ) -> Result<v1::ListCharactersResponse, Refusal> {
        use v1::list_characters_request::Who as Asked;
        let who = match parse::required("id, account or name", call.who)? {
            Asked::Id(id) => Who::Id(parse::uuid("id", &id)?),
            Asked::Account(account) => Who::Account(account),
            Asked::Name(name) => {
                self.require_second_version("names are indexed").await.map(|()| Who::Name(name))?
            }
        };
        let after = parse::page_token(Character::LIST, &call.page_token)?;
        let scan = |after| self.services.store.characters(who.clone(), after, SCAN);
        let (page, next_page_token) = self.page(call.page_size, after, scan, |_| true).await?;
        Ok(v1::ListCharactersResponse {
            characters: page.into_iter().map(present::character).collect(),
            next_page_token,
        })
    }

    pub(super) async fn online(
        &self,
        call: v1::ListOnlineRequest,
    ) -> Result<v1::ListOnlineResponse, Refusal> {
        self.require_second_version("those who are online can be listed").await?;
        let after = parse::page_token(Character::LIST, &call.page_token)?;
        let scan = |after| self.services.store.online(after, SCAN);
        let (page, next_page_token) = self.page(call.page_size, after, scan, |_| true).await?;
        Ok(v1::ListOnlineResponse {
            characters: page.into_iter().map(present::character).collect(),
            next_page_token,
        })
    }

    pub(super) async fn bans(&self, call: v1::ListBansRequest) -> Result<v1::ListBansResponse, Refusal> {
        let (after, now) = (parse::page_token(Ban::LIST, &call.page_token)?, self.services.env.wall_clock());
        let scan = |after| self.services.store.bans(after, SCAN);
        let (page, next_page_token) = self.page(call.page_size, after, scan, |ban| ban.holds_at(now)).await?;
        Ok(v1::ListBansResponse { bans: page.into_iter().map(present::ban).collect(), next_page_token })
    }

    pub(super) async fn instances(
        &self,
        call: v1::ListInstancesRequest,
    ) -> Result<v1::ListInstancesResponse, Refusal> {
        let after =
            parse::page_token::<String>(Instance::LIST, &call.page_token)?.map(|it| WorldName::new(&it));
        let scan = |after| self.services.store.instances(after, SCAN);
        let (page, next_page_token) = self.page(call.page_size, after, scan, |_| true).await?;
        let present = |it: Instance| v1::Instance {
            world: it.world.to_string(),
            players: it.players() as u32,
            exit: Some(public::location(&it.exit)),
        };
        Ok(v1::ListInstancesResponse { instances: page.into_iter().map(present).collect(), next_page_token })
    }

    async fn world_filter(&self, name: &str) -> Result<Option<WorldName>, Refusal> {
        if name.is_empty() { Ok(None) } else { parse::world_filter(&*self.manifest().await?, name) }
    }

    /// A page, and the token of the next.
    async fn page<T: Item, F: Future<Output = Result<Listed<T>, Fault>>>(
        &self,
        page_size: i32,
        mut after: Option<T::Id>,
        scan: impl Fn(Option<T::Id>) -> F,
        wanted: impl Fn(&T) -> bool,
    ) -> Result<(Vec<T>, String), Refusal> {
        let (size, mut page, mut bytes) = (parse::page_size(page_size)?, Vec::new(), 0);
        let _turn = self.budget.begin_list(&self.services.env).await?;
        'scans: for _ in 0..SCANS {
            let Listed { items, more } =
                self.services.groups.retry(|| self.budget.scan(scan(after.clone()))).await?;
            for item in items {
                let id = item.id();
                if wanted(&item) {
                    if page.len() == size || bytes >= PART_BYTES {
                        break 'scans;
                    }
                    bytes += item.size();
                    page.push(item);
                }
                after = Some(id);
            }
            if !more {
                return Ok((page, String::new()));
            }
        }
        Ok((page, after.map(|id| format!("{}:{id}", T::LIST)).unwrap_or_default()))
    }
}
