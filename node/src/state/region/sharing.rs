//! Lending all of a region's entities to other threads, to read.

use std::sync::Arc;

use super::RegionState;
use crate::state::entities::Entities;

impl RegionState {
    /// The region has no entities until [`Self::unshare_entities`].
    pub fn share_entities(&mut self) -> Arc<Entities> {
        let none = Entities::new(self.entities.tiling());
        Arc::new(std::mem::replace(&mut self.entities, none))
    }

    /// Call once every clone has been dropped.
    pub fn unshare_entities(&mut self, shared: Arc<Entities>) {
        self.entities = Arc::into_inner(shared).expect("no other thread reads the entities any more");
    }
}
