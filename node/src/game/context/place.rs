//! The world within reach of an entity or a location.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use glam::DVec3;
use marchland_shared::{
    model::{
        ChunkPos, ChunkRect, EntityId, Level, Location, StoreIndex, Tick, Ticket, TicketId, limits,
        size_of_entry,
    },
    protocol::store::HeldTicket,
};

use super::{Cx, scope::Spatial};
use crate::{
    game::{AttrType, Edit, Error, Game, Local, Result, Spawn, Subject, View},
    land::{Entity, Key, Saved},
};

mod sealed {
    use super::*;

    pub enum Claim {
        Entity(EntityId),
        Area(Location, Location),
    }

    pub trait Ownable {
        #[doc(hidden)]
        fn claim(self) -> Claim;
    }

    impl Ownable for EntityId {
        fn claim(self) -> Claim {
            Claim::Entity(self)
        }
    }

    impl Ownable for Location {
        fn claim(self) -> Claim {
            Claim::Area(self, self)
        }
    }

    impl Ownable for (Location, Location) {
        fn claim(self) -> Claim {
            Claim::Area(self.0, self.1)
        }
    }
}

/// What [`Cx::owns`] can be asked about: an [`EntityId`], a [`Location`], or two corners of an area.
pub trait Ownable: sealed::Ownable {}

impl<T: sealed::Ownable> Ownable for T {}

/// The surroundings.
impl<G: Game, S: Spatial> Cx<'_, G, S> {
    /// Where the entity or the place is.
    pub fn location(&self) -> Location {
        match self.call.subject {
            Subject::Entity(key) => self.scene.land.location(key),
            Subject::Place(at) => at,
            Subject::Global => unreachable!("the global region's scope is not spatial"),
        }
    }

    pub(super) fn reach(&self) -> f64 {
        self.scene.rules.manifest.reach.into()
    }

    pub(in crate::game) fn check_reach(&self, at: &Location) -> Result {
        let near = at.position().distance(self.location().position()) <= self.reach();
        if near && self.scene.land.contains(at) {
            Ok(())
        } else {
            Err(Error::refuse(format!("{at} is out of reach")))
        }
    }

    pub(super) fn within_reach(&self, id: EntityId) -> Result<Key> {
        let (land, here) = (&self.scene.land, self.location().position());
        let found = self.scene.found.get().filter(|key| land.get(*key).is_some_and(|entity| entity.id == id));
        let near = |entity: &Entity| {
            !entity.is_offline() && entity.position().distance_squared(here) <= self.reach().powi(2)
        };
        let key = found.or_else(|| land.key(id)).filter(|key| near(&land[*key]));
        key.ok_or_else(|| Error::refuse(format!("entity {id} is not within reach")))
    }

    /// Whether this region holds it now, within reach or not.
    pub fn owns(&self, what: impl Ownable) -> bool {
        let land = &self.scene.land;
        match what.claim() {
            sealed::Claim::Entity(id) => land.key(id).is_some_and(|key| !land[key].is_offline()),
            sealed::Claim::Area(a, b) => {
                let (min, max) = (a.position().min(b.position()), a.position().max(b.position()));
                let rect = ChunkRect { min: ChunkPos::of(min), max: ChunkPos::of(max) };
                land.contains(&a) && land.contains(&b) && land.size.covering(rect).all(|pos| land.holds(pos))
            }
        }
    }

    fn search(&self, radius: f64) -> (DVec3, f64, Option<Key>) {
        let me = if let Subject::Entity(me) = self.call.subject { Some(me) } else { None };
        (self.location().position(), radius.min(self.reach()), me)
    }

    /// The other entities of a class within `radius` blocks, or within reach if that is less.
    pub fn nearby(&self, class: &str, radius: f64) -> Vec<EntityId> {
        let (land, mut ids, (here, radius, me)) = (&self.scene.land, Vec::new(), self.search(radius));
        land.around(here, radius, |key, distance| {
            if distance <= radius * radius && Some(key) != me && land[key].class.declared.is(class) {
                ids.push(land[key].id);
            }
        });
        ids
    }

    /// The closest of [`nearby`](Self::nearby).
    pub fn nearest(&self, class: &str, radius: f64) -> Option<EntityId> {
        let (land, (here, radius, me)) = (&self.scene.land, self.search(radius));
        let is_wanted = |key: Key| land[key].class.declared.is(class);
        // Most often the closest of all is of the class, and then no other entity has to be read.
        let nearest = match land.closest(here, radius, me, |_| true) {
            Some(key) if !is_wanted(key) => land.closest(here, radius, me, is_wanted),
            nearest => nearest,
        };
        self.scene.found.set(nearest);
        nearest.map(|key| land[key].id)
    }

    /// Reads an entity within reach.
    pub fn entity(&self, id: EntityId) -> Result<View<'_>> {
        let key = self.within_reach(id)?;
        Ok(View::present(&self.scene.land[key], self.scene.land.location(key)))
    }

    /// Changes an entity within reach. If `change` fails, nothing has changed.
    pub fn edit<T>(&mut self, id: EntityId, change: impl FnOnce(&mut Edit) -> Result<T>) -> Result<T> {
        let (key, land) = (self.within_reach(id)?, &mut self.scene.land);
        let mut edit = Edit::begin(land, key);
        let result = catch_unwind(AssertUnwindSafe(|| change(&mut edit)));
        edit.end(land, key, &result);
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Creates an entity within reach.
    pub fn spawn(&mut self, spawn: Spawn) -> Result<EntityId> {
        let id = EntityId::from_bytes(self.scene.uuid());
        let record = self.scene.rules.create(id, spawn).map_err(Error::from_refusal)?;
        self.check_reach(&record.location)?;
        self.scene.land.spawn(Entity::new(&self.scene.rules.classes, record, StoreIndex(0), Saved::Whole));
        Ok(id)
    }

    /// Makes a ticket that keeps the chunks within `radius` of here, at most 32, loaded for this many ticks.
    pub fn load_chunks(&mut self, radius: u32, level: Level, ticks: u32) -> Result {
        if radius > limits::LOAD_RADIUS || ticks == 0 {
            return Err(Error::refuse(
                "a ticket has a radius of at most 32 chunks, and lasts at least a tick",
            ));
        }
        let (id, home) = (
            TicketId(EntityId::from_bytes(self.scene.uuid()).to_string()),
            self.scene.home(self.call.subject),
        );
        let (rect, land) =
            (ChunkRect::around(ChunkPos::of(self.location().position()), radius), &mut self.scene.land);
        let ticket = Ticket { id, world: land.world.name, rect, ttl_ticks: ticks.into(), level };
        let expires = Some(Tick(land.clock(home).0 + u64::from(ticks)));
        land.create_ticket(HeldTicket { ticket, home: land.section(home), expires });
        Ok(())
    }

    /// This region's own value. Zero, false or empty until it is set.
    pub fn local<T: AttrType>(&self, key: Local<T>) -> T {
        T::read(self.scene.land.local(key.name))
    }

    /// Fails unless the game [declares](crate::game::Schema::local) it, or if it is over 1 MiB.
    pub fn set_local<T: AttrType>(&mut self, key: Local<T>, value: T) -> Result {
        let value = value.into();
        if !self.scene.rules.locals.contains_key(key.name)
            || size_of_entry(key.name, &value) > limits::ENTITY_BYTES
        {
            return Err(Error::refuse(format!(
                "the local {:?} is not declared, or would be over 1 MiB",
                key.name
            )));
        }
        self.scene.land.set_local(key.name, value, self.scene.home(self.call.subject));
        Ok(())
    }
}
