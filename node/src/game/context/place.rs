//! The world within reach of an entity or a location.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use glam::DVec3;
use marchland_shared::{
    model::{
        ChunkPos, ChunkRect, EntityId, EntityRecord, Level, Location, StoreIndex, Tick, Ticket, TicketId,
        limits, size_of_entry,
    },
    protocol::store::HeldTicket,
};

use super::{Cx, scope::Spatial};
use crate::{
    game::{AttrType, Edit, Error, ErrorKind, Game, Local, Result, Scene, Spawn, Subject, View, error_of},
    state::{Entity, EntityKey, Saved, Slot},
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
    #[inline]
    pub fn location(&self) -> Location {
        match self.call.subject {
            Subject::Entity(key) => self.scene.state.location(key),
            Subject::Place(at) => at,
            Subject::Global => unreachable!("the global region's scope is not spatial"),
        }
    }

    #[inline]
    pub(super) fn reach(&self) -> f64 {
        self.scene.declared.manifest.reach.into()
    }

    #[inline]
    pub(super) fn is_within_reach(&self, position: DVec3) -> bool {
        position.distance_squared(self.location().position()) <= self.reach().powi(2)
    }

    pub(in crate::game) fn check_reach(&self, at: &Location) -> Result {
        let (is_near, world) = (self.is_within_reach(at.position()), self.scene.state.world());
        let is_at_hand = || self.scene.state.entities().has_room(ChunkPos::of(at.position()), 0);
        if is_near && self.scene.state.contains(at) && is_at_hand() {
            return Ok(());
        }
        let is_outside = is_near && at.world() == world.name.as_str() && !world.contains(at);
        let kind = if is_outside { ErrorKind::OutsideBorder } else { ErrorKind::OutOfReach };
        Err(kind.because(format!("{at} is out of reach")))
    }

    #[inline]
    pub(super) fn reachable(&self, id: EntityId) -> Result<EntityKey> {
        let state = &self.scene.state;
        let found =
            self.scene.last_found.get().filter(|key| state.get(*key).is_some_and(|entity| entity.id == id));
        let listed = found.or_else(|| state.key(id)).filter(|key| state.entities().is_listed(*key));
        listed.filter(|key| self.is_within_reach(state[*key].position())).ok_or_else(|| self.unreachable(id))
    }

    #[cold]
    fn unreachable(&self, id: EntityId) -> Error {
        let kind =
            if self.scene.state.held_lately(id) { ErrorKind::OutOfReach } else { ErrorKind::NoSuchEntity };
        kind.because(format!("entity {id} is not within reach"))
    }

    /// Whether this region holds it now, within reach or not.
    pub fn owns(&self, what: impl Ownable) -> bool {
        let state = &self.scene.state;
        match what.claim() {
            sealed::Claim::Entity(id) => state.holds(id),
            sealed::Claim::Area(a, b) => {
                let (min, max) = (a.position().min(b.position()), a.position().max(b.position()));
                let rect = ChunkRect { min: ChunkPos::of(min), max: ChunkPos::of(max) };
                state.contains(&a)
                    && state.contains(&b)
                    && state.size().covering(rect).all(|pos| state.owns(pos))
            }
        }
    }

    #[inline]
    fn search(&self, radius: f64) -> (DVec3, f64, Option<EntityKey>) {
        let me = if let Subject::Entity(me) = self.call.subject { Some(me) } else { None };
        (self.location().position(), radius.min(self.reach()), me)
    }

    /// The other entities of a class within `radius` blocks, or within reach if that is less.
    pub fn nearby(&self, class: &str, radius: f64) -> Vec<EntityId> {
        let (state, mut ids, (here, radius, me)) = (&self.scene.state, Vec::new(), self.search(radius));
        state.for_each_near(here, radius, me, |entity| {
            ids.extend(entity.class.declared.is(class).then_some(entity.id))
        });
        ids.is_empty().then(|| self.scene.declared.names.check_class(class));
        ids
    }

    /// The closest of [`nearby`](Self::nearby).
    pub fn nearest(&self, class: &str, radius: f64) -> Option<EntityId> {
        let (state, (here, radius, me)) = (&self.scene.state, self.search(radius));
        let is_wanted = |slot: Slot| state.entities()[slot].class.declared.is(class);
        // Most often the closest of all is of the class, and then no other entity has to be read.
        let nearest = match state.closest(here, radius, me, |_| true) {
            Some(key) if !is_wanted(key.slot()) => state.closest(here, radius, me, is_wanted),
            nearest => nearest,
        };
        nearest.is_none().then(|| self.scene.declared.names.check_class(class));
        self.scene.last_found.set(nearest);
        nearest.map(|key| state[key].id)
    }

    /// Reads an entity within reach.
    #[inline]
    pub fn entity(&self, id: EntityId) -> Result<View<'_>> {
        let key = self.reachable(id)?;
        Ok(View::present(&self.scene.state[key], self.scene.state.location(key)))
    }

    /// Changes an entity within reach. If `change` fails, nothing has changed.
    pub fn edit<T>(&mut self, id: EntityId, change: impl FnOnce(&mut Edit) -> Result<T>) -> Result<T> {
        let (key, state) = (self.reachable(id)?, &mut self.scene.state);
        let mut edit = Edit::begin(state, key);
        let result = catch_unwind(AssertUnwindSafe(|| change(&mut edit)));
        edit.end(state, &result);
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Creates an entity within reach.
    pub fn spawn(&mut self, spawn: Spawn) -> Result<EntityId> {
        let record = self.scene.create(spawn).map_err(error_of)?;
        self.check_reach(&record.location)?;
        let id = record.id;
        self.scene.spawn(record);
        Ok(id)
    }

    /// Makes a ticket that keeps the chunks within `radius` of here, at most 32, loaded for this many ticks.
    pub fn load_chunks(&mut self, radius: u32, level: Level, ticks: u32) -> Result {
        if radius > limits::LOAD_RADIUS || ticks == 0 {
            let kind = if ticks == 0 { ErrorKind::InvalidArgument } else { ErrorKind::OverLimit };
            return Err(kind.because("a ticket has a radius of at most 32 chunks, and lasts at least a tick"));
        }
        let (id, home) = (
            TicketId(EntityId::from_bytes(self.scene.uuid()).to_string()),
            self.scene.home(self.call.subject),
        );
        let (rect, state) =
            (ChunkRect::around(ChunkPos::of(self.location().position()), radius), &mut self.scene.state);
        let ticket = Ticket { id, world: state.world().name, rect, ttl_ticks: ticks.into(), level };
        let expires = Some(Tick(state.clock(home).0 + u64::from(ticks)));
        state.create_ticket(HeldTicket { ticket, home: state.section(home), expires });
        Ok(())
    }

    /// This region's own value. Zero, false or empty until it is set.
    pub fn local<T: AttrType>(&self, key: Local<T>) -> T {
        if !self.scene.declared.locals.contains_key(key.name) {
            self.scene.declared.names.report("local", key.name);
        }
        T::read(self.scene.state.local(key.name))
    }

    /// Fails unless the game [declares](crate::game::Schema::local) it, or if it is over 1 MiB.
    pub fn set_local<T: AttrType>(&mut self, key: Local<T>, value: T) -> Result {
        let value = value.write()?;
        if !self.scene.declared.locals.contains_key(key.name) {
            return Err(ErrorKind::Undeclared.because(format!("the local {:?} is not declared", key.name)));
        } else if size_of_entry(key.name, &value) > limits::ENTITY_BYTES {
            return Err(ErrorKind::OverLimit.because(format!("the local {:?} would be over 1 MiB", key.name)));
        }
        self.scene.state.set_local(key.name, value, self.scene.home(self.call.subject));
        Ok(())
    }
}

impl Scene {
    fn spawn(&mut self, record: EntityRecord) {
        self.state.spawn(Entity::new(&self.declared.classes, record, StoreIndex(0), Saved::Whole));
    }
}
