//! Entities in version 3 of the protocol, where a client holds each under a small number.
//!
//! A round costs a client what has happened near it, not what it sees. Everything in view is looked at only after a round
//! that the client has missed, now and then to correct rounding, and after a step if some class is seen only nearby.

use marchland_proto::play::{EntityChange, MapChange, TerrainUpdate, Update};
use marchland_shared::public;
use prost::Message;
use rustc_hash::FxHashMap;
use slab::Slab;

use super::{
    motion::{Budget, Correction, Reckoned},
    picture::Picture,
    pictured::{Access, Eye, Pictured},
    terrain::TerrainChanges,
};
use crate::line::FrameBody;

/// Entities that come into view are added to an update until they take this many bytes. The rest come later.
const ARRIVAL_BYTES: usize = 256 << 10;
/// A velocity is rounded, so a client's entity slowly strays. Each is checked at least once in this many ticks.
const CHECK_EVERY: u64 = 160;

/// An entity that the client has.
struct Known {
    handle: u32,
    /// The round in which it came into the picture, which tells it from the next entity in its slot.
    arrived_in: u64,
    access: Access,
    /// The round of the attributes that the client has.
    shown_in: u64,
    motion: Reckoned,
    /// The tick since which the client has had it wrong, if it is among the entities that wait for a correction.
    wrong_since: Option<u64>,
}

pub struct ByHandle {
    /// By slot.
    known: FxHashMap<u32, Known>,
    handles: Slab<()>,
    /// The slots of the entities that wait for a correction. Some may no longer be known.
    wrong: Vec<u32>,
    /// How many entities the client moves by itself. While it has any, each tick has an update.
    moving: usize,
    budget: Budget,
    /// The tick of the last update.
    sent_at: u64,
    /// The tick at which everything in view is next looked at.
    next_check: u64,
}

/// An update in the making.
#[derive(Default)]
struct Draft {
    update: Update,
    arrival_bytes: usize,
    /// The checkpoint that holds the soft changes that it shows.
    checkpoint: u32,
}

impl ByHandle {
    /// `rate` is the budget for motion, in bytes a second.
    pub fn new(rate: u32) -> Self {
        let (known, handles, wrong) = Default::default();
        Self { known, handles, wrong, moving: 0, budget: Budget::new(rate), sent_at: 0, next_check: 0 }
    }

    /// Gives a frame its update, if the client needs one or `is_needed`. Returns the checkpoint that holds the soft
    /// changes in it.
    pub fn fill(
        &mut self,
        body: &mut FrameBody,
        chunks: TerrainChanges,
        is_needed: bool,
        picture: &Picture,
        eye: &Eye,
    ) -> u32 {
        let (tick, was_moving, mut draft) = (picture.tick(), self.moving > 0, Draft::default());
        if eye.since.is_none() {
            *self = Self { sent_at: tick, ..Self::new(self.budget.rate()) };
            draft.update.clear_entities = true;
        }
        self.consider(eye.slot, picture, eye, &mut draft);
        if (eye.has_moved() && picture.has_short_ranges())
            || !eye.is_current(picture.round())
            || tick >= self.next_check
        {
            // By the character's slot, so that clients take turns.
            self.next_check = tick + CHECK_EVERY - (tick + u64::from(eye.slot)) % CHECK_EVERY;
            let mut unseen: Vec<_> = self
                .known
                .keys()
                .copied()
                .filter(|slot| !picture.entity(*slot).is_some_and(|it| eye.rect.contains(it.chunk())))
                .collect();
            unseen.sort_unstable();
            let in_view = picture.cells_in(eye.rect).flat_map(|(_, cell)| &cell.entities);
            unseen.iter().chain(in_view).for_each(|slot| self.consider(*slot, picture, eye, &mut draft));
        } else {
            changes(picture, eye).for_each(|slot| self.consider(slot, picture, eye, &mut draft));
        }
        self.correct(picture, eye, &mut draft);

        let Draft { mut update, checkpoint, .. } = draft;
        let has_entities =
            !(update.gone.is_empty() && update.entities.is_empty() && update.motion.is_empty());
        // An update that only says that time has passed is the first to go for a client that lags.
        if is_needed
            || (was_moving && eye.has_room)
            || has_entities
            || !chunks.is_empty()
            || !body.withdrawn.is_empty()
        {
            let elapsed = tick.saturating_sub(std::mem::replace(&mut self.sent_at, tick));
            (update.tick, update.elapsed) = (tick, u32::try_from(elapsed).unwrap_or(u32::MAX));
            update.withdrawn = body.withdrawn.iter().copied().map(public::chunk).collect();
            update.chunks.extend(chunks.into_iter().map(|(chunk, change)| TerrainUpdate {
                chunk: Some(public::chunk(chunk)),
                fresh: change.fresh,
                terrain_json: change.json.as_deref().unwrap_or_default().into(),
                tiles: change.tiles,
                stamp: change.stamp,
            }));
            body.update = Some(update.into());
        }
        if was_moving { picture.saved_by().checkpoints } else { checkpoint }
    }

    /// Compares what the client has under a slot with what it should have. Doing that twice does no harm.
    fn consider(&mut self, slot: u32, picture: &Picture, eye: &Eye, draft: &mut Draft) {
        let seen = picture.entity(slot).and_then(|entity| Some((entity, entity.access(eye)?)));
        let (round, tick) = (picture.round(), picture.tick());
        match (self.known.get_mut(&slot), seen) {
            (Some(known), Some((entity, access)))
                if (known.arrived_in, known.access.private) == (entity.arrived_in, access.private) =>
            {
                if entity.attributes_changed_in > known.shown_in || access != known.access {
                    let vehicle = (access != known.access)
                        .then(|| access.vehicle.map(|id| id.to_string()).unwrap_or_default());
                    let change = EntityChange {
                        handle: known.handle,
                        vehicle_id: vehicle,
                        ..attributes(entity, access, known.shown_in)
                    };
                    if change != (EntityChange { handle: known.handle, ..Default::default() }) {
                        draft.checkpoint = draft.checkpoint.max(entity.checkpoint);
                        draft.update.entities.push(change);
                    }
                    (known.access, known.shown_in) = (access, round);
                }
                if known.wrong_since.is_none() && !known.motion.is_right(entity, tick) {
                    known.wrong_since = Some(tick);
                    self.wrong.push(slot);
                }
            }
            (_, seen) => {
                if let Some(known) = self.known.remove(&slot) {
                    self.handles.remove(known.handle as usize);
                    self.moving -= usize::from(known.motion.is_moving());
                    draft.update.gone.push(known.handle);
                }
                match seen {
                    Some(_)
                        if slot != eye.slot && (!eye.has_room || draft.arrival_bytes >= ARRIVAL_BYTES) =>
                    {
                        self.next_check = 0
                    }
                    Some((entity, access)) => self.introduce(slot, entity, access, picture, draft),
                    None => {}
                }
            }
        }
    }

    fn introduce(
        &mut self,
        slot: u32,
        entity: &Pictured,
        access: Access,
        picture: &Picture,
        draft: &mut Draft,
    ) {
        let (handle, motion) = (self.handles.insert(()) as u32, Reckoned::exactly(entity, picture.tick()));
        let change = EntityChange {
            handle,
            id: entity.id.to_string(),
            class_name: entity.class.clone(),
            player_name: entity.player_name.clone(),
            vehicle_id: access.vehicle.map(|id| id.to_string()),
            pose: Some(motion.pose()),
            ..attributes(entity, access, 0)
        };
        draft.arrival_bytes += change.encoded_len();
        draft.checkpoint = draft.checkpoint.max(entity.checkpoint);
        draft.update.entities.push(change);
        self.moving += usize::from(motion.is_moving());
        let (arrived_in, shown_in) = (entity.arrived_in, picture.round());
        self.known.insert(slot, Known { handle, arrived_in, access, shown_in, motion, wrong_since: None });
    }

    /// Sends the corrections that the budget allows. The others go on waiting.
    fn correct(&mut self, picture: &Picture, eye: &Eye, draft: &mut Draft) {
        let (tick, mut due) = (picture.tick(), Vec::new());
        self.wrong.sort_unstable();
        self.wrong.dedup();
        self.wrong.retain(|&slot| {
            let (Some(known), Some(entity)) = (self.known.get_mut(&slot), picture.entity(slot)) else {
                return false;
            };
            let Some(since) = known.wrong_since.filter(|_| !known.motion.is_right(entity, tick)) else {
                known.wrong_since = None;
                return false;
            };
            let is_own = slot == eye.slot;
            if is_own || known.motion.age(tick) >= entity.sight.every.unwrap_or(0).into() {
                let distance = entity.pose().position().distance(eye.position) as f32;
                let correction = Correction::of(&known.motion, known.handle, entity, tick, is_own);
                due.extend(correction.map(|correction| (slot, correction, distance, tick - since)));
            }
            true
        });
        for (slot, correction) in self.budget.choose(due, eye.slot, tick) {
            let (Some(known), Some(entity)) = (self.known.get_mut(&slot), picture.entity(slot)) else {
                continue;
            };
            self.moving -= usize::from(known.motion.is_moving());
            (known.motion, known.wrong_since) = (correction.send(&mut draft.update), Some(tick));
            self.moving += usize::from(known.motion.is_moving());
            draft.checkpoint = draft.checkpoint.max(entity.checkpoint);
        }
    }
}

/// The slots of the entities that this round may have changed for a player who saw the last.
fn changes<'a>(picture: &'a Picture, eye: &'a Eye) -> impl Iterator<Item = u32> + 'a {
    let (now, last) = (eye.rect, eye.last_rect.filter(|_| eye.has_moved()));
    let strips =
        last.into_iter().flat_map(move |last| last.without(Some(now)).chain(now.without(Some(last))));
    let in_strips = strips.flat_map(|strip| picture.cells_in(strip)).flat_map(|(_, cell)| &cell.entities);
    let news = [Some(now), last].into_iter().flatten().flat_map(|rect| picture.news_near(rect));
    let slots = news.flat_map(move |news| {
        let crosses_edge =
            move |(_, from, to): &&(u32, _, _)| last.unwrap_or(now).contains(*from) != now.contains(*to);
        news.slots.iter().chain(news.crossings.iter().filter(crosses_edge).map(|(slot, ..)| slot))
    });
    slots.chain(in_strips).copied()
}

/// The attributes that have changed after a round, and that the player may see. Maps go by key where they can.
fn attributes(entity: &Pictured, access: Access, since: u64) -> EntityChange {
    let mut change = EntityChange::default();
    for (name, attribute) in entity.attributes_since(since, access.private) {
        let Some((keys, map)) = attribute.keys_since(since) else {
            let whole =
                if attribute.is_private { &mut change.private_attributes } else { &mut change.attributes };
            whole.insert(name.clone(), public::value(attribute.value.clone()));
            continue;
        };
        change.maps.push(MapChange {
            name: name.clone(),
            private: attribute.is_private,
            entries: keys
                .iter()
                .filter_map(|key| Some((key.clone(), public::value(map.get(key)?.clone()))))
                .collect(),
            removed: keys.iter().filter(|key| !map.contains_key(*key)).cloned().collect(),
        });
    }
    change
}
