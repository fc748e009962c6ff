//! What an entity's logic can see and do.

use std::{marker::PhantomData, ops::Range, sync::Arc};

use glam::DVec3;
use marchland_shared::model::{EntityId, Location, StoreIndex, Value, random_uuid};
use rand::Rng;
use rand_pcg::Pcg64;

use super::{Edit, Error, Field, Game, Number, Result, Rules, Spawn, attr::sealed::AttrType as _, edit::sum};
use crate::land::{Entity, Key, Land, Path, Saved};

/// All of a region that game logic works on.
pub(crate) struct Scene {
    pub land: Land,
    pub rules: Arc<Rules>,
    pub random: Pcg64,
    pub tick: u64,
}

/// What becomes of an entity once its hook has returned.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Fate {
    #[default]
    Stay,
    Teleport(Location),
    Despawn,
}

/// The entity that a hook runs for, and the world within the game's reach of it.
pub struct EntityCx<'a, G> {
    scene: &'a mut Scene,
    key: Key,
    fate: Fate,
    game: PhantomData<G>,
}

impl<'a, G: Game> EntityCx<'a, G> {
    pub(super) fn new(scene: &'a mut Scene, key: Key) -> Self {
        Self { scene, key, fate: Fate::Stay, game: PhantomData }
    }

    pub(super) fn fate(&self) -> Fate {
        self.fate
    }

    fn entity(&self) -> &Entity {
        &self.scene.land[self.key]
    }

    /// Its id.
    pub fn id(&self) -> EntityId {
        self.entity().id
    }

    /// Whether it is of this class, or of one that extends it.
    pub fn is(&self, class: &str) -> bool {
        self.entity().class.declared.is(class)
    }

    /// Where it is.
    pub fn location(&self) -> Location {
        self.scene.land.location(self.key)
    }

    /// The entity that it rides, if any.
    pub fn vehicle(&self) -> Option<EntityId> {
        self.entity().vehicle()
    }

    /// In blocks a second.
    pub fn velocity(&self) -> DVec3 {
        self.entity().velocity
    }

    /// From now on it moves by this many blocks a second, with its riders. It stops at the border,
    /// and waits at the edge of land that its region does not own. A rider stays on its vehicle.
    pub fn set_velocity(&mut self, velocity: DVec3) -> Result {
        if !velocity.is_finite() {
            return Err(Error::refuse(format!("the velocity {velocity} is not finite")));
        }
        self.scene.land.set_velocity(self.key, velocity);
        Ok(())
    }

    /// An attribute, or one key of a map. Zero, false or empty if the entity has no such thing.
    pub fn get<F: Field>(&self, field: F) -> F::Type {
        let entity = self.entity();
        F::Type::read(entity.attrs.get(&entity.class, field.path()))
    }

    /// Fails if its class has no such attribute, or the entity would grow past 1 MiB.
    pub fn set<F: Field>(&mut self, field: F, value: F::Type) -> Result {
        self.replace(field.path(), Some(value.into()))
    }

    /// Adds to a number. Fails if it would overflow.
    pub fn add<F: Field<Type: Number>>(&mut self, field: F, amount: F::Type) -> Result {
        self.set(field, sum(field, self.get(field), amount)?)
    }

    /// Removes one key of a map, or resets an attribute to its default.
    pub fn clear(&mut self, field: impl Field) -> Result {
        self.replace(field.path(), None)
    }

    fn replace(&mut self, path: Path, value: Option<Value>) -> Result {
        self.scene.land.set(self.key, path, value).map_err(Error::from_refusal)
    }

    fn reach(&self) -> f64 {
        self.scene.rules.manifest.reach.into()
    }

    fn others(&self, class: &str, radius: f64) -> impl Iterator<Item = &Entity> {
        let land = &self.scene.land;
        let keys = land.near(self.entity().position(), radius.min(self.reach()));
        keys.filter(|key| *key != self.key)
            .map(|key| &land[key])
            .filter(move |other| other.class.declared.is(class))
    }

    /// The other entities of a class within `radius` blocks, or within reach if that is less.
    pub fn nearby(&self, class: &str, radius: f64) -> impl Iterator<Item = EntityId> {
        self.others(class, radius).map(|other| other.id)
    }

    /// The closest of [`nearby`](Self::nearby).
    pub fn nearest(&self, class: &str, radius: f64) -> Option<EntityId> {
        let distance = |other: &Entity| other.position().distance_squared(self.entity().position());
        self.others(class, radius).min_by(|a, b| distance(a).total_cmp(&distance(b))).map(|other| other.id)
    }

    fn within_reach(&self, position: DVec3) -> bool {
        position.distance(self.entity().position()) <= self.reach()
    }

    /// Changes this entity and another within reach, all or nothing: if `change` fails, neither
    /// has changed. A crash, too, undoes both changes or neither.
    pub fn together<T>(
        &mut self,
        other: EntityId,
        change: impl FnOnce(&mut Edit, &mut Edit) -> Result<T>,
    ) -> Result<T> {
        let land = &self.scene.land;
        let key = land.key(other).filter(|key| *key != self.key && self.within_reach(land[*key].position()));
        let key =
            key.ok_or_else(|| Error::refuse(format!("entity {other} is not another entity within reach")))?;
        let land = &mut self.scene.land;
        let (mut mine, mut theirs) = (Edit::begin(land, self.key), Edit::begin(land, key));
        let result = change(&mut mine, &mut theirs);
        mine.end(land, self.key, result.is_ok());
        theirs.end(land, key, result.is_ok());
        result
    }

    /// Creates an entity within reach.
    pub fn spawn(&mut self, spawn: Spawn) -> Result<EntityId> {
        let id = EntityId::from_bytes(random_uuid(self.scene.random.random()));
        let record = self.scene.rules.create(id, spawn).map_err(Error::from_refusal)?;
        if !self.within_reach(record.location.position()) || !self.scene.land.contains(&record.location) {
            return Err(Error::refuse(format!("{} is out of reach", record.location)));
        }
        self.scene.land.spawn(Entity::new(&self.scene.rules.classes, record, StoreIndex(0), Saved::Whole));
        Ok(id)
    }

    /// Deletes it when the hook returns. Its riders dismount.
    pub fn despawn(&mut self) {
        self.fate = Fate::Despawn;
    }

    /// Teleports it, with its riders, when the hook returns: to anywhere in any world, loaded or
    /// not. Fails if it is a rider itself.
    pub fn teleport(&mut self, to: Location) -> Result {
        self.scene.rules.manifest.check_location(&to).map_err(Error::from_refusal)?;
        if let Some(vehicle) = self.vehicle() {
            return Err(Error::refuse(format!("it rides {vehicle}, and goes where that goes")));
        }
        self.fate = Fate::Teleport(to);
        Ok(())
    }

    /// True once in this many ticks. Entities take turns, so that their work is spread out.
    pub fn every(&self, ticks: u32) -> bool {
        let [.., a, b, c, d] = *self.id().as_bytes();
        (self.scene.tick + u64::from(u32::from_be_bytes([a, b, c, d]))).is_multiple_of(ticks.into())
    }

    /// True with this probability.
    pub fn chance(&mut self, probability: f64) -> bool {
        self.random(0.0..1.0) < probability
    }

    /// A number from the range, each as likely as any other.
    pub fn random(&mut self, range: Range<f64>) -> f64 {
        range.start + self.scene.random.random::<f64>() * (range.end - range.start)
    }
}
