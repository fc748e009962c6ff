//! The entity that a hook runs for.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use glam::DVec3;
use marchland_shared::model::{EntityId, Facing, Location, Refusal, Value, limits};

use super::EntityCx;
use crate::{
    game::{
        AfterHook, AttrType, Edit, ErrorKind, Field, Game, MapAttr, MapView, Number, Result, Subject, View,
        attr::sealed::AttrType as _, edit::sum, error_of,
    },
    state::{Entity, EntityKey, Path, Save},
};

/// The entity itself.
impl<G: Game> EntityCx<'_, G> {
    #[inline]
    pub(super) fn key(&self) -> EntityKey {
        match self.call.subject {
            Subject::Entity(key) => key,
            _ => unreachable!("an entity's hook runs for an entity"),
        }
    }

    #[inline]
    pub(super) fn this(&self) -> &Entity {
        &self.scene.state[self.key()]
    }

    /// A game with no `arrived` hook may be told of an arrival twice, which spares the store a write.
    pub(in crate::game) fn leave_arrival_unsaved(&mut self) {
        if let AfterHook::Save = self.call.after {
            self.call.after = AfterHook::Nothing;
        }
    }

    /// Its id.
    #[inline]
    pub fn id(&self) -> EntityId {
        self.this().id
    }

    /// Whether it is of this class, or of one that extends it.
    #[inline]
    pub fn is(&self, class: &str) -> bool {
        self.this().class.is(class)
    }

    /// In blocks a second.
    #[inline]
    pub fn velocity(&self) -> DVec3 {
        self.this().velocity
    }

    /// From now on it moves by this many blocks a second, with its riders. It stops at the border, slides along
    /// [solid tiles](crate::game::Schema::solid), and waits at the edge of land that its region does not own. A rider stays on its vehicle.
    #[inline]
    pub fn set_velocity(&mut self, velocity: DVec3) -> Result {
        if !velocity.is_finite() {
            return Err(ErrorKind::InvalidArgument.because(format!("the velocity {velocity} is not finite")));
        }
        self.scene.state.set_velocity(self.key(), velocity);
        Ok(())
    }

    /// Puts it at a location within reach, with its riders, in place of this tick's step. That is plain motion, and no
    /// teleport. Solid tiles do not stop it, so [cast a ray](Self::cast_ray) first where they should. A rider cannot move.
    pub fn move_to(&mut self, to: Location) -> Result {
        self.check_not_in_transition()?;
        if let Some(vehicle) = self.vehicle() {
            return Err(
                ErrorKind::InvalidArgument.because(format!("it rides {vehicle}, and must dismount first"))
            );
        }
        self.check_destination(&to).and_then(|()| self.check_reach(&to))?;
        self.scene.state.move_tree(self.key(), to.position());
        Ok(())
    }

    /// Which way it looks.
    pub fn facing(&self) -> Facing {
        self.this().facing
    }

    /// Turns it. Like its position, this is saved every 5 s. It has no effect on how the entity moves.
    pub fn set_facing(&mut self, facing: Facing) -> Result {
        self.scene.state.set_facing(self.key(), facing.checked().map_err(error_of)?);
        Ok(())
    }

    /// An attribute, or one key of a map. Zero, false or empty if the entity has no such thing.
    pub fn get<F: Field>(&self, field: F) -> F::Type {
        let entity = self.this();
        F::Type::read(entity.attrs.get(&entity.class, field.path()))
    }

    /// A whole map, to count or to go through. It is empty if the entity has no such map.
    pub fn map<T: AttrType>(&self, map: MapAttr<T>) -> MapView<'_, T> {
        let entity = self.this();
        MapView::of(entity.attrs.get(&entity.class, map.whole()))
    }

    /// Fails if its class has no such attribute, or the entity would grow past 1 MiB.
    pub fn set<F: Field>(&mut self, field: F, value: F::Type) -> Result {
        self.replace(field.path(), Some(value.write()?))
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
        self.scene.state.set_attribute(self.key(), path, value).map_err(error_of)
    }

    fn other(&self, id: EntityId) -> Result<EntityKey> {
        let key = self.reachable(id)?;
        if key == self.key() {
            Err(ErrorKind::InvalidArgument.because(format!("entity {id} is the entity itself")))
        } else {
            Ok(key)
        }
    }

    /// Changes this entity and another within reach, all or nothing: if `change` fails, neither
    /// has changed. A crash, too, undoes both changes or neither.
    pub fn together<T>(
        &mut self,
        other: EntityId,
        change: impl FnOnce(&mut Edit, &mut Edit) -> Result<T>,
    ) -> Result<T> {
        let (me, other, state) = (self.key(), self.other(other)?, &mut self.scene.state);
        let (mut mine, mut theirs) = (Edit::begin(state, me), Edit::begin(state, other));
        let result = catch_unwind(AssertUnwindSafe(|| change(&mut mine, &mut theirs)));
        mine.end(state, &result);
        theirs.end(state, &result);
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// The entity that it rides, if any.
    pub fn vehicle(&self) -> Option<EntityId> {
        self.this().vehicle()
    }

    /// Gets onto an entity within reach, with its own riders. A tree holds at most 256 entities.
    pub fn mount(&mut self, vehicle: EntityId) -> Result {
        self.check_not_in_transition()?;
        let (me, vehicle, state) = (self.key(), self.other(vehicle)?, &mut self.scene.state);
        let (mine, theirs) = (state.tree(me), state.tree(state.root(vehicle)));
        if mine.contains(&vehicle) {
            return Err(ErrorKind::InvalidArgument.because("it cannot mount one of its own riders"));
        }
        // A pinned tree is about to get a rider that is not in it yet.
        let coming = usize::from(state[vehicle].is_pinned());
        if !theirs.contains(&me) && mine.len() + theirs.len() + coming > limits::TREE_ENTITIES {
            return Err(ErrorKind::OverLimit
                .because(format!("a passenger tree holds at most {} entities", limits::TREE_ENTITIES)));
        }
        state.mount(me, vehicle);
        Ok(())
    }

    /// Gets off its vehicle, if it has one.
    pub fn dismount(&mut self) -> Result {
        self.check_not_in_transition()?;
        self.scene.state.dismount(self.key(), Save::AsNewVersion);
        Ok(())
    }

    fn check_not_in_transition(&self) -> Result {
        match self.call.mid_transition {
            true => Err(ErrorKind::InTransition
                .because("it is departing or arriving; send it a message to do this afterwards")),
            false => Ok(()),
        }
    }

    fn check_destination(&self, to: &Location) -> Result {
        self.this()
            .thing()
            .map_or_else(|| self.scene.check_location(to), |it| Err(error_of(Refusal::no_place(it))))
    }

    pub(super) fn set_after_hook(&mut self, after: AfterHook) -> Result {
        self.check_not_in_transition().map(|()| self.call.after = after)
    }

    /// Deletes it when the hook returns. Its riders dismount, its rows go, and its tasks are [retired](Game::retired).
    /// A thing with over 10,000 rows must first remove some.
    pub fn despawn(&mut self) -> Result {
        self.scene.state.check_deletable(self.key()).map_err(error_of)?;
        self.set_after_hook(AfterHook::Despawn)
    }

    /// Teleports it when the hook returns, with its tasks and its riders, to anywhere in any world,
    /// loaded or not. A rider leaves its vehicle behind.
    pub fn teleport(&mut self, to: Location) -> Result {
        self.check_destination(&to).and_then(|()| self.set_after_hook(AfterHook::Teleport(to)))
    }

    /// Like [`teleport`](Self::teleport), but to the exit that [`Game::find_exit`] finds near `to`, or
    /// that [`Game::build_exit`] builds. With no exit after about 6 s, it is back where it was.
    pub fn portal(&mut self, to: Location) -> Result {
        self.check_destination(&to).and_then(|()| self.set_after_hook(AfterHook::Portal(to)))
    }

    /// Keeps a reference to an entity within reach, which [`last_known`](Self::last_known) can follow
    /// wherever either of them goes.
    pub fn track(&mut self, other: EntityId) -> Result {
        let (me, other) = (self.key(), self.other(other)?);
        self.scene.state.track(me, other).map_err(error_of)
    }

    /// Drops such a reference.
    pub fn untrack(&mut self, other: EntityId) {
        self.scene.state.untrack(self.key(), other);
    }

    /// The public state of a tracked entity, without waiting: as it is now if it is within reach, and
    /// otherwise as it was when last seen. To act on it where it is now, [`send`](Self::send) it a message.
    pub fn last_known(&mut self, other: EntityId) -> Option<View<'_>> {
        let me = self.key();
        self.this().extras.as_ref()?.tracked.get(&other)?;
        if let Ok(near) = self.other(other) {
            // If it has grown too large to remember, the older sight stands.
            let _ = self.scene.state.remember(me, near);
        }
        let last_seen = self.scene.state[me].extras.as_ref()?.tracked.get(&other)?;
        Some(View::remembered(other, last_seen, self.scene.declared.manifest.classes.get(&last_seen.class)))
    }
}
