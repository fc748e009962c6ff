//! Passenger trees: a vehicle and everything that rides it. A tree is in one place, and moves and leaves as one.

use marchland_shared::model::{EntityId, HandoffId, Task};

use crate::state::{EntityKey, RegionState, Save};

impl RegionState {
    /// An entity and everything that rides it, each after its vehicle.
    pub fn tree(&self, root: EntityKey) -> Vec<EntityKey> {
        let (mut tree, mut next) = (vec![root], 0);
        while let Some(&key) = tree.get(next) {
            tree.extend(self[key].riders.iter().filter_map(|rider| self.key(*rider)));
            next += 1;
        }
        tree
    }

    pub fn root(&self, key: EntityKey) -> EntityKey {
        let vehicle = |key: &EntityKey| self.key(self[*key].vehicle?);
        std::iter::successors(Some(key), vehicle).last().unwrap_or(key)
    }

    /// Adds entities that have just come to their vehicles' lists of riders.
    pub(in crate::state) fn seat_arrivals(&mut self, keys: &[EntityKey]) {
        for &key in keys {
            if let Some(vehicle) = self[key].vehicle.and_then(|id| self.key(id)) {
                let rider = self[key].id;
                self.edit_riders(vehicle, |riders| riders.push(rider));
            }
        }
        for &key in keys {
            // After a crash, the saved positions of a rider and its vehicle can be of different ages.
            let position = self[self.root(key)].position;
            if position != self[key].position {
                self.set_position(key, position);
            }
        }
    }

    /// Pins or frees the whole tree that an entity is in.
    pub fn pin(&mut self, member: EntityKey, pinned: bool) {
        self.tree(self.root(member)).into_iter().for_each(|key| self.set_pinned(key, pinned));
    }

    /// Takes an entity off its vehicle, if it has one.
    pub fn dismount(&mut self, key: EntityKey, how: Save) {
        let (rider, Some(vehicle)) = (self[key].id, self[key].vehicle) else { return };
        self.set_vehicle(key, None, how);
        if let Some(vehicle) = self.key(vehicle) {
            self.edit_riders(vehicle, |riders| riders.retain(|other| *other != rider));
            // The store's answer will free the tree that the entity has left, and would not find it there.
            self.pin(key, false);
        }
    }

    pub fn mount(&mut self, rider: EntityKey, vehicle: EntityKey) {
        self.dismount(rider, Save::Incidentally);
        let (id, position, pinned) = (self[rider].id, self[vehicle].position, self[vehicle].pinned);
        self.edit_riders(vehicle, |riders| riders.push(id));
        self.set_vehicle(rider, Some(self[vehicle].id), Save::AsNewVersion);
        for key in self.tree(rider) {
            self.set_position(key, position);
            self.set_pinned(key, pinned);
        }
        self.check_room(rider);
    }

    /// For a fork: takes a tree off its vehicle, and out of every hook's sight until it is [put down](Self::put_down).
    pub fn lift(&mut self, root: EntityKey, stays_in_region: bool) {
        self.dismount(root, Save::Incidentally);
        self.tree(root).into_iter().for_each(|key| self.lift_one(key, stays_in_region));
    }

    pub fn put_down(&mut self, root: EntityKey) {
        self.tree(root).into_iter().for_each(|key| self.put_down_one(key));
    }

    /// Deletes an entity, and returns its tasks. Its riders dismount.
    pub fn remove(&mut self, key: EntityKey) -> Vec<Task> {
        self.remove_rows(key);
        self.dismount(key, Save::Incidentally);
        let entity = self.delete(key);
        for rider in entity.riders {
            self.key(rider).into_iter().for_each(|rider| self.set_vehicle(rider, None, Save::AsNewVersion));
        }
        entity.extras.map(|extras| extras.tasks).unwrap_or_default()
    }

    /// Moves a tree out of the region and into a handoff. Returns its ids, the root first, and its size in bytes.
    pub fn send_off(&mut self, root: EntityKey, handoff: HandoffId) -> (Vec<EntityId>, usize) {
        self.dismount(root, Save::Incidentally);
        let (mut ids, mut size) = (Vec::new(), 0);
        for key in self.tree(root) {
            let entity = self.depart(key, handoff);
            size += entity.attrs.size() + entity.extras.as_ref().map_or(0, |extras| extras.whole_size());
            ids.push(entity.id);
        }
        (ids, size)
    }
}
