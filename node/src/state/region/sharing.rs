//! Lending all of a region's entities to other threads, to read.

use std::{ops::Deref, sync::Arc};

use super::RegionState;
use crate::state::entities::Entities;

#[derive(Clone)]
pub struct SharedEntities(Arc<Entities>);

impl Deref for SharedEntities {
    type Target = Entities;

    fn deref(&self) -> &Entities {
        &self.0
    }
}

impl RegionState {
    /// The region has no entities until [`Self::unshare_entities`].
    pub fn share_entities(&mut self) -> SharedEntities {
        let none = Entities::new(self.entities.tiling());
        SharedEntities(std::mem::replace(&mut self.entities, none).into())
    }

    /// Call once every clone has been dropped.
    pub fn unshare_entities(&mut self, shared: SharedEntities) {
        self.entities = Arc::into_inner(shared.0).expect("no other thread reads the entities any more");
    }
}
