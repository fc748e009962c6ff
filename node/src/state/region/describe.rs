//! A region's whole state as text, for tests to compare.

use marchland_shared::model::ChunkPos;

use super::RegionState;
use crate::state::{NoteKey, Terrain};

impl RegionState {
    /// Leaves out only caches, and the generation that the next entity's key will have.
    pub fn describe(&self, terrain: impl Fn(&Terrain) -> String) -> Vec<String> {
        let Self { entities, sections, chunks, local_homes, globals, globals_changed, outbox, .. } = self;
        let mut lines = vec![
            format!("{local_homes:?} {globals:?} {globals_changed}"),
            format!("{outbox:?}"),
            format!("{:?}", self.journal),
            format!("{:?} {:?}", self.unshown_terrain, chunks.wanted()),
        ];
        for key in entities.slots().filter_map(|slot| entities.key_at(slot)) {
            lines.push(format!("{key:?} {:?} {:?}", entities.key(entities[key].id), entities[key]));
        }
        lines.extend((0..4).map(|parity| format!("{:?}", entities.populations(parity).collect::<Vec<_>>())));
        for (pos, section) in sections.positions().filter_map(|pos| Some((pos, sections.get(pos)?))) {
            let notes: Vec<_> =
                section.notes.range(NoteKey::TIMERS.start().clone()..=NoteKey::Globals).collect();
            lines.push(format!("{pos} {:?} {:?} {notes:?}", section.entities, section.tickets));
            let chunk = |pos: ChunkPos| {
                let (within, terrain) = (entities.occupants(pos), self.terrain(pos).map(&terrain));
                (chunks.is_awake(pos) || !within.is_empty() || terrain.is_some())
                    .then(|| format!("{pos} {} {within:?} {terrain:?}", chunks.is_awake(pos)))
            };
            lines.extend(self.size.rect(pos).chunks().filter_map(chunk));
        }
        lines
    }
}
