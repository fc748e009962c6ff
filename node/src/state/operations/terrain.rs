//! Questions about terrain: what is loaded, and how it has been edited.

use marchland_shared::model::{ChunkPos, ChunkRect, Location, SectionPos};

use crate::state::{Note, NoteKey, RegionState, notes::stamp};

impl RegionState {
    /// A digest of a chunk's edits, which is the same in every region. It is 0 if there are none.
    pub fn stamp(&self, chunk: ChunkPos) -> u64 {
        stamp(self.terrain_notes(chunk))
    }

    /// Whether an entity would tick but for terrain that has yet to load.
    pub fn awaits_terrain(&self) -> bool {
        let (chunks, Some(spread)) = (self.chunks(), self.chunks().spread()) else { return false };
        let awaits = |chunk| {
            chunks.is_awake(chunk)
                && !chunks.is_ticking(chunk)
                && !self.is_preloaded(ChunkRect::around(chunk, spread))
        };
        self.entities().iter().any(|(_, entity)| awaits(entity.chunk))
    }

    /// The chunks of a rectangle that have been edited.
    pub fn edited_chunks(&self, rect: ChunkRect) -> impl Iterator<Item = ChunkPos> {
        let has_notes = |pos: &SectionPos| self.sections().get(*pos).is_some_and(|it| it.notes.count() > 0);
        let parts = self
            .size()
            .covering(rect)
            .filter(has_notes)
            .filter_map(move |pos| self.size().rect(pos).overlap(rect));
        parts.flat_map(ChunkRect::chunks).filter(|chunk| self.terrain_notes(*chunk).next().is_some())
    }

    /// The tile that an edit has put in a column, if one has.
    pub fn tile_json(&self, chunk: ChunkPos, column: u8) -> Option<String> {
        let Note::Bytes(json) = self.note(self.size().of_chunk(chunk), &NoteKey::Tile(chunk, column))? else {
            return None;
        };
        String::from_utf8(json.to_vec()).ok()
    }

    /// Whether the region owns a chunk, and has its terrain if the game has any.
    pub fn is_loaded(&self, chunk: ChunkPos) -> bool {
        self.owns(self.size().of_chunk(chunk))
            && (!self.chunks().has_terrain() || self.chunks().is_ready(chunk))
    }

    /// Whether each of these chunks that the region owns is loaded. The rest may be another region's, and never come.
    pub fn is_preloaded(&self, rect: ChunkRect) -> bool {
        rect.chunks().all(|chunk| self.is_loaded(chunk) || !self.owns(self.size().of_chunk(chunk)))
    }

    /// Returns whether the chunks within `radius` of a location are loaded, and starts to load them if not.
    pub fn preload(&mut self, to: &Location, radius: Option<u32>) -> bool {
        let rect = radius.map(|radius| ChunkRect::around(ChunkPos::of(to.position()), radius));
        rect.filter(|rect| !self.is_preloaded(*rect)).map(|rect| self.keep_loaded(rect)).is_none()
    }

    /// Whether the region owns everything within `reach` of a location, and has its terrain.
    pub fn is_loaded_around(&self, at: &Location, reach: f64) -> bool {
        let rect = ChunkRect::reaching(at.position(), reach);
        self.size().covering(rect).all(|pos| self.owns(pos))
            && (!self.chunks().has_terrain() || rect.chunks().all(|chunk| self.chunks().is_ready(chunk)))
    }
}
