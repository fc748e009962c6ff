//! Ordering the terrain that tickets need. What is loaded is never stored, so none of this is journaled.

use marchland_shared::model::{ChunkPos, ChunkRect, SectionPos, WorldName};

use super::{RegionState, shared_writes::SharedWrite};
use crate::state::{
    chunks::{Needed, Review},
    entities::EntityKey,
    notes::{Note, NoteKey},
    terrains::Terrain,
};

/// A chunk's stored edits, as JSON.
#[derive(Debug, Default)]
pub struct Edits {
    /// Empty unless the chunk was replaced whole.
    pub whole: Vec<u8>,
    /// Each with its column.
    pub tiles: Vec<(u8, Vec<u8>)>,
}

impl Edits {
    /// Reads the notes that hold one chunk's edits.
    pub(in crate::state) fn of<'a>(notes: impl Iterator<Item = (&'a NoteKey, &'a Note)>) -> Self {
        let mut edits = Self::default();
        for note in notes {
            match note {
                (NoteKey::Tile(_, column), Note::Bytes(tile)) => edits.tiles.push((*column, tile.to_vec())),
                (_, Note::Bytes(piece)) => edits.whole.extend(piece.iter()),
                _ => {}
            }
        }
        edits
    }
}

/// Asks for one chunk to be generated.
#[derive(Debug)]
pub struct TerrainOrder {
    pub number: u64,
    pub world: WorldName,
    pub chunk: ChunkPos,
    /// How many tickets need the chunk.
    pub awaited: u32,
    /// From the middle of the first such ticket, in chunks.
    pub distance: u32,
    pub edits: Edits,
}

impl RegionState {
    /// Returns the chunks to generate, and the numbers of the orders that are no longer needed.
    pub fn review_terrain(&mut self) -> (Vec<TerrainOrder>, Vec<u64>) {
        self.undo.assert_closed();
        let Review { needed, cancelled, unneeded } =
            self.chunks.review(|chunk| self.sections.get(self.size.of_chunk(chunk)).is_some());
        unneeded.into_iter().for_each(|chunk| drop(self.terrains.remove(chunk)));
        let order = |Needed { order: number, chunk, tickets: awaited, distance }| TerrainOrder {
            number,
            world: self.world.name,
            chunk,
            awaited,
            distance,
            edits: Edits::of(self.terrain_notes(chunk)),
        };
        (needed.into_iter().map(order).collect(), cancelled)
    }

    /// Whether an order for terrain has been neither answered nor cancelled.
    pub fn awaits(&self, chunk: ChunkPos, order: u64) -> bool {
        self.owns(self.size.of_chunk(chunk)) && self.chunks.awaits(chunk, order)
    }

    /// Call only with the answer to an order that the region [awaits](Self::awaits).
    pub fn receive_terrain(&mut self, chunk: ChunkPos, terrain: Terrain) {
        self.chunks.set_ready(chunk);
        self.terrains.insert(chunk, terrain);
    }

    /// Loads chunks for a few seconds, for work that waits for them. Whoever still waits after that asks again.
    pub fn keep_loaded(&mut self, rect: ChunkRect) {
        self.keep_loaded_longer(rect, 0);
    }

    pub(in crate::state) fn keep_loaded_longer(&mut self, rect: ChunkRect, ticks: u32) {
        self.write_shared(SharedWrite::KeepLoaded(rect, ticks));
    }

    /// Whether an entity's chunk ticks, with all the terrain that the entity can reach.
    #[inline]
    pub fn is_ticking(&mut self, key: EntityKey) -> bool {
        self.entities.is_ticking(key, &self.chunks) || self.is_ticking_for_fork(self[key].chunk)
    }

    /// The sections that tickets have begun or ceased to reach into since the last call.
    pub fn take_wanted_changes(&mut self) -> Vec<SectionPos> {
        self.chunks.take_wanted_changes()
    }
}
