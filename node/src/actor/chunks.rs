//! Taking in generated chunks.

use marchland_shared::model::{ChunkPos, EntityId, StoreIndex, WorldName};

use super::{Actor, Now, Report};
use crate::{
    game::{Draft, Error, Result},
    land::{Entity, Name, Note, Saved},
};

impl Actor {
    pub(super) fn take_chunk(&mut self, chunk: ChunkPos, order: u64, draft: Result<Draft>, now: Now) {
        let (world, pos) = (self.scene.land.world.name, self.scene.land.size.of_chunk(chunk));
        let whom = world.at([f64::from(chunk.x) * 16.0, 0.0, f64::from(chunk.z) * 16.0].into()).into();
        let Draft { terrain, spawns } = match draft {
            Ok(draft) => draft,
            // Going on without the chunk would hide the failure, and its edits with it.
            Err(error) => {
                self.complain(whom, &error, now);
                return self.end(Report::Lost { crashed: true });
            }
        };
        let land = &mut self.scene.land;
        if !land.receive_terrain(chunk, order, terrain)
            || spawns.is_empty()
            || land.note(pos, &Name::Populated(chunk)).is_some()
        {
            return;
        }
        // In the same commit as the entities, so they are spawned once.
        land.put_note(pos, Name::Populated(chunk), Some(Note::Value(true.into())));
        for spawn in spawns {
            let at = spawn.location;
            let inside = WorldName::of(&at) == world && ChunkPos::of(at.position()) == chunk;
            match self.rules.create(EntityId::from_bytes(self.scene.uuid()), spawn) {
                Ok(record) if inside => self.scene.land.spawn(Entity::new(
                    &self.rules.classes,
                    record,
                    StoreIndex(0),
                    Saved::Whole,
                )),
                Ok(_) => self.complain(
                    whom,
                    &Error::refuse(format!("generation cannot spawn at {at}, outside its chunk")),
                    now,
                ),
                // Chunks reach past the border, and entities do not.
                Err(_) if inside && !self.declared.contains(&at) => {}
                Err(refusal) => self.complain(whom, &Error::from_refusal(refusal), now),
            }
        }
    }
}
