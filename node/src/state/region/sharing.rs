//! Lending all of a region's entities, or its terrain, to other threads, to read.

use std::sync::Arc;

use super::RegionState;
use crate::state::{entities::Entities, terrains::Terrains};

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

    /// The region has no terrain until [`Self::unshare_terrains`].
    pub fn share_terrains(&mut self) -> Arc<Terrains> {
        Arc::new(std::mem::replace(&mut self.terrains, Terrains::new(self.entities.tiling())))
    }

    /// Call once every clone has been dropped.
    pub fn unshare_terrains(&mut self, shared: Arc<Terrains>) {
        self.terrains = Arc::into_inner(shared).expect("no other thread reads the terrain any more");
    }
}
