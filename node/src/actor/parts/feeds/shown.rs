//! Each entity as the feeds were last told of it, and how a tick has changed that.

use std::cell::OnceCell;

use glam::DVec3;
use marchland_shared::{
    model::{Audience, ChunkPos, Visibility},
    wire::Shared,
};

use crate::{
    line::{Details, Links, Pose, Sighting},
    state::{Entities, Entity, EntityKey, RegionState, Slot},
};

/// How many slots a page has.
const PAGE: usize = 256;

struct Shown {
    key: EntityKey,
    has_class: bool,
    chunk: ChunkPos,
    pose: Pose,
    links: Links,
    /// The checkpoint that holds its last soft change.
    checkpoint: u32,
}

#[derive(Default, derive_more::From)]
pub struct ShownEntities(Vec<ShownPage>);

/// A run of slots, which one thread can bring up to date.
#[derive(Default)]
pub struct ShownPage {
    first_slot: usize,
    /// An offline character is not among them.
    by_slot: Vec<Option<Shown>>,
    /// What the last update has found.
    differences: Vec<Difference>,
    /// The entities whose attributes it found marked as changed.
    marked: Vec<EntityKey>,
}

/// An entity that a feed may have to hear of.
pub struct Difference {
    pub slot: Slot,
    /// The entity that was in the slot is gone, whether or not another has come.
    pub replaced: bool,
    pub steered: Option<Pose>,
    /// The bits of the attributes that have changed.
    attributes: u64,
    relinked: bool,
    details: OnceCell<Option<Shared<Details>>>,
}

fn links_of(entities: &Entities, entity: &Entity) -> Links {
    let vehicle = entity.vehicle().and_then(|id| entities.key(id));
    Links {
        vehicle: entity.vehicle(),
        visibility: entity.visibility().cloned(),
        vehicle_visibility: vehicle.and_then(|key| entities[key].visibility()).cloned(),
    }
}

fn are_same(a: &Links, b: &Links) -> bool {
    let is_same = |a: &Option<Shared<Visibility>>, b: &Option<Shared<Visibility>>| match (a, b) {
        (Some(a), Some(b)) => a.is(b),
        _ => a.is_none() && b.is_none(),
    };
    a.vehicle == b.vehicle
        && is_same(&a.visibility, &b.visibility)
        && is_same(&a.vehicle_visibility, &b.vehicle_visibility)
}

/// `links` are given if they are new, and then any player may be new to the private attributes.
fn details(entity: &Entity, attributes: u64, links: Option<&Links>) -> Details {
    let shares =
        entity.avatar().is_some() || entity.visibility().is_some_and(|it| it.private != Audience::NOBODY);
    let private = if !shares {
        0
    } else if links.is_some() {
        u64::MAX
    } else {
        attributes
    };
    Details {
        public: entity.attrs.shown(&entity.class, attributes, false),
        private: entity.attrs.shown(&entity.class, private, true),
        links: links.cloned(),
        is_soft: attributes & entity.class.volatile != 0,
    }
}

impl ShownPage {
    /// Catches up with a tick, whose soft changes `checkpoint` will hold. Entities that have only gone on by their
    /// velocity, within their chunk, make no difference.
    pub fn update(&mut self, entities: &Entities, checkpoint: u32) {
        let Self { first_slot, by_slot, differences, marked } = self;
        let slots = entities.slots_in(*first_slot..*first_slot + PAGE);
        by_slot.resize_with(slots.len(), || None);
        differences.clear();
        marked.clear();
        // In tiles these are all over memory. A short loop waits for many at once.
        slots.clone().for_each(|slot| entities.warm_one(slot));
        for (slot, shown) in slots.zip(by_slot) {
            let found = entities.key_at(slot).map(|key| (key, &entities[key]));
            let attributes = found.map_or(0, |(_, entity)| entity.attrs.unshown);
            marked.extend(found.filter(|_| attributes != 0).map(|(key, _)| key));
            let blank = || Difference {
                slot,
                replaced: true,
                steered: None,
                attributes: 0,
                relinked: false,
                details: OnceCell::new(),
            };
            let Some((key, entity)) = found.filter(|(_, it)| !it.is_offline()) else {
                differences.extend(shown.take().map(|_| blank()));
                continue;
            };
            let (position, velocity, facing) =
                (entity.position().into(), entity.velocity.into(), entity.facing);
            let (chunk, links, has_velocity) =
                (entity.chunk(), links_of(entities, entity), entity.velocity != DVec3::ZERO);
            let Some(shown) = shown.as_mut().filter(|it| (it.key, it.has_class) == (key, entity.class.known))
            else {
                let pose = Pose { position, velocity, facing, drifts: has_velocity };
                let checkpoint = if entity.awaits_checkpoint() { checkpoint } else { 0 };
                *shown = Some(Shown { key, has_class: entity.class.known, chunk, pose, links, checkpoint });
                differences.push(blank());
                continue;
            };
            let pose =
                Pose { position, velocity, facing, drifts: has_velocity && position != shown.pose.position };
            if pose != shown.pose || attributes & entity.class.volatile != 0 {
                shown.checkpoint = checkpoint;
            }
            let (steered, relinked) =
                ((pose != shown.pose.next()).then_some(pose), !are_same(&links, &shown.links));
            if steered.is_some() || relinked || attributes != 0 || chunk != shown.chunk {
                differences.push(Difference { replaced: false, steered, attributes, relinked, ..blank() });
            }
            (shown.chunk, shown.pose, shown.links) = (chunk, pose, links);
        }
    }
}

impl ShownEntities {
    /// Enough for every slot.
    pub fn into_pages(self, entities: &Entities) -> Vec<ShownPage> {
        let Self(mut pages) = self;
        let lacking = (pages.len() * PAGE..entities.slots().len()).step_by(PAGE);
        pages.extend(lacking.map(|first_slot| ShownPage { first_slot, ..ShownPage::default() }));
        pages
    }

    pub fn differences(&self) -> impl Iterator<Item = &Difference> {
        self.0.iter().flat_map(|page| &page.differences)
    }

    pub fn marked(&self) -> impl Iterator<Item = EntityKey> {
        self.0.iter().flat_map(|page| page.marked.iter().copied())
    }

    fn get(&self, slot: Slot) -> Option<&Shown> {
        self.0.get(slot.index() / PAGE)?.by_slot.get(slot.index() % PAGE)?.as_ref()
    }

    /// The chunk of the entity in a slot, if players can see one there.
    pub fn chunk(&self, slot: Slot) -> Option<ChunkPos> {
        Some(self.get(slot)?.chunk)
    }

    pub fn sighting(&self, state: &RegionState, slot: Slot) -> Option<Sighting> {
        let shown = self.get(slot)?;
        let entity = &state[shown.key];
        Some(Sighting {
            id: entity.id,
            class: entity.class.declared.name.clone(),
            player_name: entity.avatar().map(|avatar| avatar.name.clone()).unwrap_or_default(),
            sight: entity.class.sight,
            pose: shown.pose,
            checkpoint: shown.checkpoint,
            details: Details { is_soft: false, ..details(entity, u64::MAX, Some(&shown.links)) },
        })
    }

    /// What has changed beside the pose, if players may see any of it. This is made once for all feeds.
    pub fn details<'a>(
        &self,
        state: &RegionState,
        difference: &'a Difference,
    ) -> Option<&'a Shared<Details>> {
        let make = || {
            let shown =
                self.get(difference.slot).filter(|_| difference.attributes != 0 || difference.relinked)?;
            let details = details(
                &state[shown.key],
                difference.attributes,
                difference.relinked.then_some(&shown.links),
            );
            (difference.relinked || !details.public.is_empty() || !details.private.is_empty())
                .then(|| Shared::new(details))
        };
        difference.details.get_or_init(make).as_ref()
    }
}
