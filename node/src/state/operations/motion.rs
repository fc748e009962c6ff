//! Entities moving within their region.

use glam::DVec3;
use marchland_shared::model::{ChunkPos, Extras, Location};

use crate::state::{EntityKey, RegionState, Save, Walls, walls::slide};

impl RegionState {
    /// Moves a tree by its root's velocity. It stops at the border, at walls, and at the edge of the region's sections,
    /// because a region never grows in the middle of a tick. Returns false if the step would leave a fork's window, and
    /// so has not been taken.
    #[inline]
    pub fn step(&mut self, key: EntityKey, seconds: f64, walls: Option<&Walls>) -> bool {
        let entity = &self[key];
        if entity.velocity == DVec3::ZERO || entity.vehicle.is_some() {
            return true;
        }
        // An entity that a shrinking border has left outside stays where it is, and may come back in.
        let border = entity.position.abs().max(DVec3::splat(self.world().border));
        let mut to = entity.position + entity.velocity * seconds;
        if let Some((walls, body)) = walls.zip(entity.class.body) {
            let step = (entity.velocity * seconds).clamp_length_max(walls.longest_step);
            // Terrain that has yet to load may be a wall.
            to = slide(entity.position, step, body, |block| self.is_solid(walls, block).unwrap_or(true));
            if to == entity.position {
                return true;
            }
        }
        let to = to.clamp(-border, border);
        let chunk = ChunkPos::of(to);
        if chunk != entity.chunk {
            if !self.owns(self.size().of_chunk(chunk)) {
                return true;
            } else if !self.entities().has_room(chunk, 0) {
                return false;
            }
        }
        if chunk == entity.chunk && entity.riders.is_empty() {
            self.move_within_chunk(key, to);
        } else if entity.riders.is_empty() {
            self.set_position(key, to);
        } else {
            self.tree(key).into_iter().for_each(|member| self.set_position(member, to));
        }
        true
    }

    /// Whether the tile with this x and z is solid. `None` if its chunk is not loaded.
    pub fn is_solid(&self, walls: &Walls, block @ [x, z]: [i32; 2]) -> Option<bool> {
        Some((walls.is_solid)(self.terrain(ChunkPos { x: x >> 4, z: z >> 4 })?, block))
    }

    /// Moves a tree to a position within reach of it. This is plain motion.
    pub fn move_tree(&mut self, root: EntityKey, to: DVec3) {
        self.tree(root).into_iter().for_each(|member| self.set_position(member, to));
        self.check_room(root);
    }

    /// Teleports a tree within the region. However short the way, this is durable.
    pub fn jump(&mut self, root: EntityKey, to: DVec3) {
        self.dismount(root, Save::Incidentally);
        let from = self.location(root);
        for key in self.tree(root) {
            self.set_position(key, to);
            self.edit_extras(key, Save::AsNewVersion, |extras| {
                extras.get_or_insert_default().arrived_from = Some(from)
            });
        }
    }

    /// Where an entity has been teleported from, if the game has yet to be told. Forgetting that is a soft change.
    pub fn take_arrival(&mut self, key: EntityKey) -> Option<Location> {
        let from = self[key].extras.as_ref()?.arrived_from?;
        self.edit_extras(key, Save::AtCheckpoint, |extras| {
            extras.get_or_insert_default().arrived_from = None;
            // A tick is quicker for an entity that has no extras.
            extras.take_if(|extras| **extras == Extras::default());
        });
        Some(from)
    }

    /// Undoes [`Self::take_arrival`].
    pub fn put_back_arrival(&mut self, key: EntityKey, from: Location) {
        self.edit_extras(key, Save::AtCheckpoint, |extras| {
            extras.get_or_insert_default().arrived_from = Some(from)
        });
    }
}
