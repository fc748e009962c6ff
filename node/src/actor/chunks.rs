//! Ordering terrain, and taking it in once it is generated.

use marchland_shared::model::{ChunkPos, StoreIndex, WorldName};

use super::{Actor, Effect, Loss, Now, Report};
use crate::{
    game::{ErrorKind, GeneratedChunk, Result, error_of},
    state::{Entity, Note, NoteKey, Saved},
};

impl Actor {
    pub(super) fn order_terrain(&mut self) {
        let (orders, cancelled) = self.scene.state.review_terrain();
        if !orders.is_empty() || !cancelled.is_empty() {
            self.effects.push(Effect::Generate(orders, cancelled));
        }
    }

    pub(super) fn take_chunk(
        &mut self,
        chunk: ChunkPos,
        order: u64,
        draft: Result<GeneratedChunk>,
        now: Now,
    ) {
        let (world, pos) = (self.scene.state.world().name, self.scene.state.size().of_chunk(chunk));
        if !self.scene.state.awaits(chunk, order) {
            return;
        }
        let whom = world.at([f64::from(chunk.x) * 16.0, 0.0, f64::from(chunk.z) * 16.0].into()).into();
        let GeneratedChunk { terrain, spawns } = match draft {
            Ok(draft) => draft,
            // Going on without the chunk would hide the failure, and its edits with it.
            Err(error) => {
                self.hooks.log_error(whom, &error, now.instant);
                return self.end(Report::Lost(Loss::Crashed));
            }
        };
        let state = &mut self.scene.state;
        state.receive_terrain(chunk, terrain);
        if spawns.is_empty() || state.note(pos, &NoteKey::Populated(chunk)).is_some() {
            return;
        }
        // This note commits with the entities, so they are spawned only once.
        state.put_note(pos, NoteKey::Populated(chunk), Some(Note::Value(true.into())));
        for spawn in spawns {
            let at = spawn.location;
            let inside = WorldName::of(&at) == world && ChunkPos::of(at.position()) == chunk;
            match self.scene.create(spawn) {
                Ok(record) if inside => self.scene.state.spawn(Entity::new(
                    &self.scene.declared.classes,
                    record,
                    StoreIndex(0),
                    Saved::Whole,
                )),
                Ok(_) => self.hooks.log_error(
                    whom,
                    &ErrorKind::OutOfReach
                        .because(format!("generation cannot spawn at {at}, outside its chunk")),
                    now.instant,
                ),
                // Chunks reach past the border, and entities do not.
                Err(_) if inside && !self.declared_world.contains(&at) => {}
                Err(refusal) => self.hooks.log_error(whom, &error_of(refusal), now.instant),
            }
        }
    }
}
