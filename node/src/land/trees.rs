//! Passenger trees. A tree is in one place, and moves and leaves as one.

use marchland_shared::{
    model::{EntityId, HandoffId, Task, Tick},
    protocol::store::{Change, Home},
};

use super::{Key, Land};

impl Land {
    /// An entity and everything that rides it, each after its vehicle.
    pub fn tree(&self, root: Key) -> Vec<Key> {
        let (mut tree, mut next) = (vec![root], 0);
        while let Some(&key) = tree.get(next) {
            tree.extend(self[key].riders.iter().filter_map(|rider| self.key(*rider)));
            next += 1;
        }
        tree
    }

    pub fn root(&self, key: Key) -> Key {
        let vehicle = |key: &Key| self.key(self[*key].vehicle?);
        std::iter::successors(Some(key), vehicle).last().unwrap_or(key)
    }

    /// Seats new arrivals on their vehicles.
    pub(super) fn link(&mut self, keys: &[Key]) {
        for &key in keys {
            if let Some(vehicle) = self[key].vehicle.and_then(|id| self.key(id)) {
                let rider = self[key].id;
                self.entities[vehicle.at()].riders.push(rider);
            }
        }
        for &key in keys {
            // After a crash, the saved positions of a rider and its vehicle can be of different ages.
            let position = self[self.root(key)].position;
            if position != self[key].position {
                self.shift(key, position);
            }
        }
    }

    pub fn pin(&mut self, member: Key, pinned: bool) {
        for key in self.tree(self.root(member)) {
            self.entities[key.at()].pinned = pinned;
        }
    }

    /// Takes an entity off its vehicle, if it has one, as part of a change that the caller notes.
    pub fn dismount(&mut self, key: Key) {
        let rider = self[key].id;
        if let Some(vehicle) = self.entities[key.at()].vehicle.take().and_then(|id| self.key(id)) {
            self.entities[vehicle.at()].riders.retain(|other| *other != rider);
            // The verdict that would unpin it is for the tree that it has left.
            self.pin(key, false);
        }
    }

    pub fn mount(&mut self, rider: Key, vehicle: Key) {
        self.dismount(rider);
        let (id, seat, position, pinned) =
            (self[rider].id, self[vehicle].id, self[vehicle].position, self[vehicle].pinned);
        self.entities[vehicle.at()].riders.push(id);
        self.change(rider).vehicle = Some(seat);
        for key in self.tree(rider) {
            self.shift(key, position);
            self.entities[key.at()].pinned = pinned;
        }
    }

    /// Deletes an entity, and returns its tasks. Its riders dismount.
    pub fn remove(&mut self, key: Key) -> Vec<Task> {
        self.dismount(key);
        self.log(self.home(key), Change::Remove(self[key].id));
        self.journal.turnover.deleted += 1;
        let entity = self.extract(key);
        for rider in entity.riders {
            if let Some(rider) = self.key(rider) {
                self.change(rider).vehicle = None;
            }
        }
        entity.extras.map(|extras| extras.tasks).unwrap_or_default()
    }

    /// Moves a tree out of the region and into a handoff. Returns its ids, the root first, and its size.
    pub fn send_off(&mut self, root: Key, handoff: HandoffId) -> (Vec<EntityId>, usize) {
        self.dismount(root);
        let (home, mut ids, mut size) = (self.home(root), Vec::new(), 0);
        for key in self.tree(root) {
            let mut entity = self.extract(key);
            entity.version += 1;
            entity.rebase(self.clock(home), Tick(0));
            size += entity.attrs.size() + entity.extras.as_ref().map_or(0, |extras| extras.whole_size());
            ids.push(entity.id);
            self.log(home, Change::Put(Home::Handoff(handoff), entity.record(self.world.name)));
        }
        (ids, size)
    }
}
