//! Every change to an entity. Each says how it is saved, and leaves what undoes it.

use std::sync::Arc;

use glam::DVec3;
use marchland_shared::{
    model::{ChunkPos, ChunkRect, EntityId, Extras, Facing, HandoffId, Refusal, Tick, Value, Visibility},
    protocol::store::{Change, Home},
    wire::Shared,
};
use thin_vec::ThinVec;

use super::{
    RegionState,
    shared_writes::SharedWrite,
    undo::{OldAttribute, Undo},
};
use crate::state::{
    attrs::{Attrs, Path},
    class::ClassLayout,
    entities::EntityKey,
    entity::{Entity, Saved, SetAside},
};

/// When a change to an entity reaches the store.
#[derive(Clone, Copy, PartialEq)]
pub enum Save {
    /// Only if the entity is written for another reason. For what is never stored, or can bear to be lost.
    Incidentally,
    /// With its section's next checkpoint of motion.
    WithMotion,
    /// The next checkpoint writes the entity whole.
    AtCheckpoint,
    /// With the next commit.
    Durably,
    /// With the next commit, and callers see the entity's version rise.
    AsNewVersion,
}

/// An entity's attributes, taken out of the region so that a game can change two entities at once.
pub struct AttrsDraft {
    key: EntityKey,
    class: Arc<ClassLayout>,
    attrs: Attrs,
    replaced: Vec<OldAttribute>,
}

impl AttrsDraft {
    pub fn get(&self, path: Path) -> Option<&Value> {
        self.attrs.get(&self.class, path)
    }

    pub fn set(&mut self, path: Path, value: Option<Value>) -> Result<(), Refusal> {
        let (unshown, old) = (self.attrs.unshown, self.attrs.replace(&self.class, path, value)?);
        self.replaced.push(OldAttribute::new(path, old, unshown));
        Ok(())
    }
}

impl RegionState {
    /// Has an entity saved, as if it had changed.
    #[inline(always)]
    pub fn save(&mut self, key: EntityKey, how: Save) {
        let level = match how {
            Save::Incidentally => return,
            Save::WithMotion => Saved::Moved,
            Save::AtCheckpoint => Saved::Stale,
            Save::Durably | Save::AsNewVersion => Saved::Changed,
        };
        let entity = &mut self.entities[key];
        if level == Saved::Changed {
            self.journal.touch(self.size.of_chunk(entity.chunk));
            if entity.saved != Saved::Changed {
                self.journal.add_entity(entity.id);
            }
        }
        if level > entity.saved || how == Save::AsNewVersion {
            self.undo.keep(|| Undo::Saved(key, entity.saved, entity.version));
            entity.saved = level;
            entity.version += u64::from(how == Save::AsNewVersion);
        }
    }

    /// `change` returns what undoes it.
    #[inline]
    fn edit(&mut self, key: EntityKey, how: Save, change: impl FnOnce(&mut Entity) -> Undo) {
        let undo = change(&mut self.entities[key]);
        self.undo.keep(|| undo);
        self.save(key, how);
    }

    #[inline(always)]
    pub fn set_velocity(&mut self, key: EntityKey, velocity: DVec3) {
        let old = std::mem::replace(&mut self.entities[key].velocity, velocity);
        self.undo.keep(|| Undo::Velocity(key, old));
        if old != velocity {
            self.save(key, Save::WithMotion);
        }
    }

    pub fn set_facing(&mut self, key: EntityKey, facing: Facing) {
        if self[key].facing != facing {
            self.edit(key, Save::WithMotion, |entity| {
                Undo::Facing(key, std::mem::replace(&mut entity.facing, facing))
            });
        }
    }

    pub fn set_visibility(&mut self, key: EntityKey, visibility: Visibility) {
        let visibility = (visibility != Visibility::default()).then(|| Shared::new(visibility));
        if self[key].visibility() != visibility.as_ref() {
            self.edit_extras(key, Save::Durably, |extras| {
                extras.get_or_insert_default().visibility = visibility
            });
        }
    }

    pub(in crate::state) fn set_vehicle(&mut self, key: EntityKey, vehicle: Option<EntityId>, how: Save) {
        self.edit(key, how, |entity| Undo::Vehicle(key, std::mem::replace(&mut entity.vehicle, vehicle)));
    }

    /// The store keeps only each rider's vehicle, from which the list of riders follows.
    pub(in crate::state) fn edit_riders(
        &mut self,
        key: EntityKey,
        change: impl FnOnce(&mut ThinVec<EntityId>),
    ) {
        self.edit(key, Save::Incidentally, |entity| {
            let old = entity.riders.clone();
            change(&mut entity.riders);
            Undo::Riders(key, old)
        });
    }

    pub(in crate::state) fn set_pinned(&mut self, key: EntityKey, pinned: bool) {
        self.edit(key, Save::Incidentally, |entity| {
            Undo::Pinned(key, std::mem::replace(&mut entity.pinned, pinned))
        });
    }

    pub(in crate::state) fn put_set_aside(&mut self, key: EntityKey, new: Option<Box<SetAside>>) {
        self.edit(key, Save::Incidentally, |entity| {
            Undo::SetAside(key, std::mem::replace(&mut entity.set_aside, new))
        });
    }

    /// Sets an attribute, or one key of a map. `None` resets the attribute, or removes the key.
    pub fn set_attribute(&mut self, key: EntityKey, path: Path, value: Option<Value>) -> Result<(), Refusal> {
        let Entity { attrs, class, .. } = &mut self.entities[key];
        let (unshown, old) = (attrs.unshown, attrs.replace(class, path, value)?);
        let how = if old.as_ref() == attrs.get(class, path) {
            attrs.unshown = unshown;
            Save::Incidentally
        } else if class.slot(path.name).is_some_and(|slot| class.slots[slot].1.volatile) {
            Save::WithMotion
        } else {
            Save::AsNewVersion
        };
        self.undo.keep(|| Undo::Attribute(key, OldAttribute::new(path, old, unshown)));
        self.save(key, how);
        Ok(())
    }

    /// Replaces all of an entity's attributes with those that this version of the game has written.
    pub fn replace_attributes(&mut self, key: EntityKey, attrs: Attrs, game_version: u32, how: Save) {
        self.edit(key, how, |entity| {
            let old = std::mem::replace(&mut entity.attrs, attrs);
            Undo::Attributes(key, old.into(), std::mem::replace(&mut entity.game_version, game_version))
        });
    }

    /// Lays an entity's attributes out for another layout of its class. No hook does this, so it is never undone.
    pub fn set_class(&mut self, key: EntityKey, class: Arc<ClassLayout>) {
        self.undo.assert_closed();
        let entity = &mut self.entities[key];
        (entity.attrs, entity.class) = (Attrs::new(&class, entity.attrs.by_name(&entity.class)), class);
        // The two layouts may not have the same volatile attributes, which a checkpoint holds apart from the row.
        self.save(key, Save::AtCheckpoint);
    }

    /// The entity has no attributes until the draft is given to [`Self::end_draft`].
    pub fn begin_draft(&mut self, key: EntityKey) -> AttrsDraft {
        let entity = &mut self.entities[key];
        AttrsDraft {
            key,
            class: entity.class.clone(),
            attrs: std::mem::take(&mut entity.attrs),
            replaced: Vec::new(),
        }
    }

    /// Gives an entity its attributes back, with the draft's changes or without them.
    pub fn end_draft(&mut self, AttrsDraft { key, class, mut attrs, replaced }: AttrsDraft, keep: bool) {
        if !keep {
            replaced.into_iter().rev().for_each(|old| old.restore(&mut attrs, &class));
        } else if !replaced.is_empty() {
            replaced.into_iter().for_each(|old| self.undo.keep(|| Undo::Attribute(key, old)));
            self.save(key, Save::AsNewVersion);
        }
        self.entities[key].attrs = attrs;
    }

    /// Clears the marks on the attributes that have changed since players were last shown the entity.
    pub fn mark_shown(&mut self, key: EntityKey) {
        self.entities[key].attrs.unshown = 0;
    }

    /// Changes an entity's tasks, what it tracks, or its player's state.
    pub(in crate::state) fn edit_extras<T>(
        &mut self,
        key: EntityKey,
        how: Save,
        change: impl FnOnce(&mut Option<Box<Extras>>) -> T,
    ) -> T {
        self.undo.keep_extras(key, &self.entities[key].extras);
        let result = self.guarded(|this| this.change_extras(key, change));
        self.save(key, how);
        result
    }

    /// A player's view is a ticket, and a character that has none is offline. So the chunks follow the extras.
    pub(super) fn change_extras<T>(
        &mut self,
        key: EntityKey,
        change: impl FnOnce(&mut Option<Box<Extras>>) -> T,
    ) -> T {
        let entity = &mut self.entities[key];
        let (before, result, after) = (entity.ticket(), change(&mut entity.extras), entity.ticket());
        if before != after {
            self.entities.set_listed(key, after.is_some());
            self.move_ticket(before, after);
        }
        result
    }

    fn move_ticket(&mut self, from: Option<ChunkRect>, to: Option<ChunkRect>) {
        if from != to {
            self.write_shared(SharedWrite::MoveTicket(from, to));
        }
    }

    /// Moves one entity. Plain motion is soft, but crossing a section's edge is durable, because the two sections
    /// may later be in different regions.
    pub(in crate::state) fn set_position(&mut self, key: EntityKey, to: DVec3) {
        if ChunkPos::of(to) == self[key].chunk {
            self.move_within_chunk(key, to);
        } else {
            self.move_to_another_chunk(key, to);
        }
    }

    /// [`Self::set_position`] for a caller that has checked the chunk.
    #[inline(always)]
    pub(in crate::state) fn move_within_chunk(&mut self, key: EntityKey, to: DVec3) {
        let position = self[key].position;
        self.entities.set_position(key, to);
        self.undo.keep(|| Undo::Position(key, position, None));
        self.save(key, Save::WithMotion);
    }

    fn move_to_another_chunk(&mut self, key: EntityKey, to: DVec3) {
        let Entity { position, chunk, .. } = self[key];
        let place = self.guarded(|this| this.relocate(key, to, None));
        self.undo.keep(|| Undo::Position(key, position, place));
        self.save(key, Save::WithMotion);
        let (from, home) = (self.size.of_chunk(chunk), self.home(key));
        if home != from {
            let clocks = (self.clock(from), self.clock(home));
            self.journal.touch(from);
            self.edit_extras(key, Save::Durably, |extras| rebase_tasks(extras, clocks.0, clocks.1));
        }
    }

    /// Moves an entity in every index. `place` and the result are as for `Entities::change_chunk`.
    pub(super) fn relocate(&mut self, key: EntityKey, to: DVec3, place: Option<u32>) -> Option<u32> {
        if ChunkPos::of(to) == self[key].chunk {
            self.entities.set_position(key, to);
            return None;
        }
        let (id, from, ticket) = (self[key].id, self.home(key), self[key].ticket());
        let left = self.entities.change_chunk(key, to, place);
        self.move_ticket(ticket, self[key].ticket());
        if self.home(key) != from {
            self.write_shared(SharedWrite::Leave(from, id));
            self.write_shared(SharedWrite::Enter(self.home(key), id));
        }
        left
    }

    /// Adds an entity that the store has yet to hear of.
    pub fn spawn(&mut self, entity: Entity) {
        let key = self.guarded(|this| this.insert(entity));
        self.undo.keep(|| Undo::Spawn(key));
        self.save(key, Save::Durably);
        self.journal.count_creation();
    }

    /// Deletes an entity. A hook's `despawn` waits until the hook has returned, so this is never undone.
    pub(in crate::state) fn delete(&mut self, key: EntityKey) -> Entity {
        self.undo.assert_closed();
        self.journal.add_change(self.home(key), Change::Remove(self[key].id));
        self.journal.count_deletion();
        self.extract(key)
    }

    /// Moves an entity into a handoff. A hook's `teleport` waits until the hook has returned, so this is never undone.
    pub(in crate::state) fn depart(&mut self, key: EntityKey, handoff: HandoffId) -> Entity {
        self.undo.assert_closed();
        let (home, mut entity) = (self.home(key), self.extract(key));
        entity.version += 1;
        rebase_tasks(&mut entity.extras, self.clock(home), Tick(0));
        self.journal.add_change(home, Change::Put(Home::Handoff(handoff), entity.record(self.world.name)));
        entity
    }

    pub(super) fn insert(&mut self, entity: Entity) -> EntityKey {
        let key = self.entities.insert(entity);
        self.write_shared(SharedWrite::Enter(self.home(key), self[key].id));
        self.move_ticket(None, self[key].ticket());
        key
    }

    pub(super) fn extract(&mut self, key: EntityKey) -> Entity {
        self.write_shared(SharedWrite::Leave(self.home(key), self[key].id));
        let entity = self.entities.remove(key);
        self.move_ticket(entity.ticket(), None);
        entity
    }
}

fn rebase_tasks(extras: &mut Option<Box<Extras>>, from: Tick, to: Tick) {
    extras.iter_mut().flat_map(|extras| &mut extras.tasks).for_each(|task| task.rebase(from, to));
}
