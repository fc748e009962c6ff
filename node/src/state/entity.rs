//! An entity in memory.

use std::sync::Arc;

use glam::DVec3;
use marchland_shared::{
    model::{
        Avatar, ChunkPos, ChunkRect, EntityId, EntityRecord, Extras, Facing, Motion, Stay, StoreIndex, Task,
        Thing, Visibility, WorldName,
    },
    wire::Shared,
};

use super::{
    attrs::Attrs,
    class::{ClassLayout, Classes},
};

/// Once an entity is in a region, only that region's writes can change it: nothing else is lent a `&mut Entity`.
#[derive(Debug)]
pub struct Entity {
    pub id: EntityId,
    pub class: Arc<ClassLayout>,
    pub attrs: Attrs,
    pub velocity: DVec3,
    pub facing: Facing,
    pub version: u64,
    pub load_radius: u32,
    pub game_version: u32,
    pub extras: Option<Box<Extras>>,
    /// Every request that was applied to the entity before this region took it in is committed by this index.
    pub since: StoreIndex,
    pub(super) set_aside: Option<Box<SetAside>>,
    pub(super) position: DVec3,
    pub(super) chunk: ChunkPos,
    pub(super) vehicle: Option<EntityId>,
    pub(super) riders: thin_vec::ThinVec<EntityId>,
    pub(super) saved: Saved,
    /// Set while the store decides on a new rider for this entity's tree. The tree must not move or leave meanwhile.
    pub(super) pinned: bool,
}

/// Why an entity does not tick.
#[derive(Clone, Debug)]
pub(super) struct SetAside {
    pub reason: String,
    /// `None` after a panic or a hang: the entity then waits for an operator.
    pub ticks_left: Option<u32>,
}

/// How much of an entity the store has, or will have once the commit in flight applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Saved {
    /// The entity's own row has everything.
    Whole,
    /// Its motion is in its section's last checkpoint, and so must be in the next checkpoint too.
    Checkpointed,
    /// It has moved since it was last saved.
    Moved,
    /// It has a soft change that a checkpoint's packed motion cannot hold, so the next checkpoint writes its row.
    Stale,
    /// It has a durable change that is in no commit yet.
    Changed,
}

impl Entity {
    pub fn new(classes: &Classes, record: EntityRecord, since: StoreIndex, saved: Saved) -> Self {
        let (class, position) = (classes.get(&record.class), record.location.position());
        Self {
            id: record.id,
            attrs: Attrs::new(&class, record.attributes),
            class,
            velocity: record.velocity.into(),
            facing: record.facing.unwrap_or_default(),
            version: record.version,
            load_radius: record.load_radius,
            game_version: record.game_version,
            extras: record.extras,
            set_aside: None,
            since,
            position,
            chunk: ChunkPos::of(position),
            vehicle: record.vehicle,
            riders: Default::default(),
            saved,
            pinned: false,
        }
    }

    pub fn record(&self, world: WorldName) -> EntityRecord {
        EntityRecord {
            id: self.id,
            class: self.class.declared.name.clone(),
            location: world.at(self.position),
            velocity: self.velocity.into(),
            facing: self.facing.unless_default(),
            attributes: self.attrs.by_name(&self.class),
            version: self.version,
            vehicle: self.vehicle,
            load_radius: self.load_radius,
            game_version: self.game_version,
            extras: self.extras.clone().filter(|extras| **extras != Extras::default()),
        }
    }

    #[inline]
    pub fn position(&self) -> DVec3 {
        self.position
    }

    pub fn vehicle(&self) -> Option<EntityId> {
        self.vehicle
    }

    pub fn chunk(&self) -> ChunkPos {
        self.chunk
    }

    #[inline]
    pub fn avatar(&self) -> Option<&Avatar> {
        self.extras.as_ref()?.avatar.as_deref()
    }

    #[inline]
    pub fn thing(&self) -> Option<&Thing> {
        self.extras.as_ref()?.thing.as_deref()
    }

    pub fn stay(&self) -> Option<&Stay> {
        self.avatar()?.stay.as_ref()
    }

    /// An offline character is in its section but in no chunk's list, so nothing sees or touches it.
    #[inline]
    pub fn is_offline(&self) -> bool {
        self.avatar().is_some_and(|avatar| avatar.stay.is_none())
    }

    /// `None` is the default.
    #[inline]
    pub fn visibility(&self) -> Option<&Shared<Visibility>> {
        self.extras.as_ref()?.visibility.as_ref()
    }

    /// Whether it may have moved, or changed a volatile attribute, since the last checkpoint began.
    pub fn awaits_checkpoint(&self) -> bool {
        self.saved == Saved::Moved || (self.saved == Saved::Stale && self.velocity != DVec3::ZERO)
    }

    pub fn tasks(&self) -> &[Task] {
        self.extras.as_ref().map_or(&[], |extras| &extras.tasks)
    }

    pub fn failure(&self) -> Option<&str> {
        self.set_aside.as_ref().map(|aside| aside.reason.as_str())
    }

    /// Whether it is set aside with no end, since one of its hooks has panicked or hung.
    pub fn is_suspended(&self) -> bool {
        self.set_aside.as_ref().is_some_and(|aside| aside.ticks_left.is_none())
    }

    pub fn is_pinned(&self) -> bool {
        self.pinned
    }

    pub fn motion(&self) -> Motion {
        Motion { position: self.position.into(), velocity: self.velocity.into() }
    }

    /// The chunks that it keeps loaded.
    pub(super) fn ticket(&self) -> Option<ChunkRect> {
        let radius = match self.avatar() {
            Some(avatar) => avatar.stay.as_ref()?.sight.loaded().max(self.load_radius),
            None => self.load_radius,
        };
        (radius > 0).then(|| ChunkRect::around(self.chunk, radius))
    }
}
