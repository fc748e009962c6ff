//! One entity of a picture, and what each player may see of it.
//!
//! Every version of the protocol asks [`Pictured::access`] before it sends anything of an entity.

use std::collections::{BTreeMap, BTreeSet};

use glam::DVec3;
use marchland_shared::model::{ChunkPos, ChunkRect, ClassSight, EntityId, Value};

use crate::line::{Details, Links, Pose, Sighting};

/// One player's look at a picture, in one round.
pub struct Eye {
    pub player: EntityId,
    /// The character's slot, position and chunk.
    pub slot: u32,
    pub position: DVec3,
    pub middle: ChunkPos,
    /// The chunks in view.
    pub rect: ChunkRect,
    /// Those of the last look.
    pub last_rect: Option<ChunkRect>,
    /// The round of the last look, if that was at this picture.
    pub since: Option<u64>,
    /// Whether the client can take what is large.
    pub has_room: bool,
}

impl Eye {
    pub fn has_moved(&self) -> bool {
        self.last_rect != Some(self.rect)
    }
    /// Whether this round's news is all that the player has missed.
    pub fn is_current(&self, round: u64) -> bool {
        self.since == Some(round - 1)
    }
}

/// What a player who sees an entity is shown, beyond its pose and its public attributes.
#[derive(Clone, Copy, PartialEq)]
pub struct Access {
    pub private: bool,
    pub vehicle: Option<EntityId>,
}

pub struct Attribute {
    pub value: Value,
    pub is_private: bool,
    changed_in: u64,
    /// If a map has changed only by keys in that round: the round of its change before, and those keys.
    by_keys: Option<(u64, BTreeSet<String>)>,
}

impl Attribute {
    /// The keys that have changed after a round, if that is known and the attribute is a map.
    pub fn keys_since(&self, round: u64) -> Option<(&BTreeSet<String>, &BTreeMap<String, Value>)> {
        let (Some((before, keys)), Value::Map(map)) = (&self.by_keys, &self.value) else { return None };
        (*before <= round).then_some((keys, map))
    }

    fn set(&mut self, value: &Value, round: u64) {
        let earlier = match self.changed_in == round {
            true => self.by_keys.take(),
            false => Some((self.changed_in, BTreeSet::new())),
        };
        self.by_keys = match (earlier, &self.value, value) {
            (Some((before, mut keys)), Value::Map(old), Value::Map(new)) => {
                let differs = |key: &&String| old.get(*key) != new.get(*key);
                keys.extend(old.keys().chain(new.keys()).filter(differs).cloned());
                Some((before, keys))
            }
            _ => None,
        };
        (self.value, self.changed_in) = (value.clone(), round);
    }
}

pub struct Pictured {
    pub id: EntityId,
    pub class: String,
    pub player_name: String,
    pub sight: ClassSight,
    pose: Pose,
    chunk: ChunkPos,
    links: Links,
    attributes: BTreeMap<String, Attribute>,
    /// The rounds in which it came into the picture, came into its chunk, last had an attribute change, and last
    /// changed in any way.
    pub arrived_in: u64,
    pub placed_in: u64,
    pub attributes_changed_in: u64,
    pub changed_in: u64,
    /// The ticks at which its pose was last set, and at which it last moved or turned.
    posed_at: u64,
    moved_at: u64,
    /// The checkpoint that holds its last soft change.
    pub checkpoint: u32,
}

impl Pictured {
    pub fn new(
        Sighting { id, class, player_name, sight, pose, checkpoint, details }: Sighting,
        round: u64,
        tick: u64,
    ) -> Self {
        let Details { public, private, links, .. } = details;
        let named = [(public, false), (private, true)].into_iter().flat_map(|(values, is_private)| {
            values.into_iter().map(move |(name, value)| {
                (name, Attribute { value, is_private, changed_in: round, by_keys: None })
            })
        });
        Self {
            id,
            class,
            player_name,
            sight,
            pose,
            chunk: ChunkPos::of(pose.position()),
            links: links.unwrap_or_default(),
            attributes: named.collect(),
            arrived_in: round,
            placed_in: round,
            attributes_changed_in: round,
            changed_in: round,
            posed_at: tick,
            moved_at: 0,
            checkpoint,
        }
    }

    pub fn pose(&self) -> &Pose {
        &self.pose
    }

    pub fn chunk(&self) -> ChunkPos {
        self.chunk
    }

    pub fn vehicle(&self) -> Option<EntityId> {
        self.links.vehicle
    }

    /// Whether it has neither moved nor turned in this tick, and is not expected to in the next.
    pub fn rests_at(&self, tick: u64) -> bool {
        !self.pose.drifts && self.moved_at < tick
    }

    /// Whether players who see its chunk may differ in what they see of it, beyond its own player's private attributes.
    pub fn is_restricted(&self) -> bool {
        self.links.visibility.is_some()
            || self.links.vehicle_visibility.is_some()
            || self.sight.within.is_some()
    }

    /// `None` if the player may not see the entity.
    #[inline]
    pub fn access(&self, eye: &Eye) -> Option<Access> {
        let Links { vehicle, visibility, vehicle_visibility } = &self.links;
        let is_own = self.id == eye.player;
        let is_near = eye.rect.contains(self.chunk)
            && self.sight.within.is_none_or(|within| self.chunk.distance(eye.middle) <= within);
        (is_own || (is_near && visibility.as_ref().is_none_or(|it| it.entity.includes(eye.player)))).then(
            || Access {
                private: is_own || visibility.as_ref().is_some_and(|it| it.private.includes(eye.player)),
                vehicle: vehicle.filter(|id| {
                    *id == eye.player
                        || vehicle_visibility.as_ref().is_none_or(|it| it.entity.includes(eye.player))
                }),
            },
        )
    }

    /// The attributes that have changed after a round. With round 0 that is all of them.
    pub fn attributes_since(
        &self,
        round: u64,
        with_private: bool,
    ) -> impl Iterator<Item = (&String, &Attribute)> {
        let all = (self.attributes_changed_in > round).then_some(&self.attributes).into_iter().flatten();
        all.filter(move |(_, it)| it.changed_in > round && (with_private || !it.is_private))
    }

    /// Where it has drifted to by this tick, unless it has been told of already or stays where it is.
    pub(super) fn drifted(&self, tick: u64) -> Option<Pose> {
        (self.pose.drifts && self.posed_at != tick).then(|| self.pose.next())
    }

    pub(super) fn set_pose(&mut self, pose: Pose, round: u64, tick: u64, checkpoint: u32) {
        if (pose.position, pose.facing) != (self.pose.position, self.pose.facing) {
            self.moved_at = tick;
        }
        (self.pose, self.chunk, self.posed_at) = (pose, ChunkPos::of(pose.position()), tick);
        (self.changed_in, self.checkpoint) = (round, checkpoint);
    }

    /// Notes that it is new to its chunk. Returns whether it had been where it was since before this round.
    pub(super) fn place_anew(&mut self, round: u64) -> bool {
        std::mem::replace(&mut self.placed_in, round) < round
    }

    pub(super) fn apply(&mut self, details: &Details, round: u64, checkpoint: u32) {
        for (values, is_private) in [(&details.public, false), (&details.private, true)] {
            for (name, value) in values {
                match self.attributes.get_mut(name) {
                    Some(old) if old.value == *value => continue,
                    Some(old) => old.set(value, round),
                    None => {
                        let new =
                            Attribute { value: value.clone(), is_private, changed_in: round, by_keys: None };
                        self.attributes.insert(name.clone(), new);
                    }
                }
                self.attributes_changed_in = round;
                // A player who may not see a private attribute must not learn even when it changes.
                if !is_private {
                    self.changed_in = round;
                }
            }
        }
        if let Some(links) = &details.links {
            (self.links, self.changed_in) = (links.clone(), round);
        }
        if details.is_soft {
            self.checkpoint = checkpoint;
        }
    }
}
