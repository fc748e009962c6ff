//! Edits to terrain. The chunk changes in memory, and a note stores the edit for whenever it is next generated.

use marchland_shared::model::ChunkPos;

use super::{
    EditedColumns, RegionState,
    shared_writes::SharedWrite,
    undo::{TerrainEdit, Undo},
};
use crate::state::notes::{Note, NoteKey};

/// A whole chunk is stored in pieces of this size, so that no row is larger than an entity may be.
const PIECE_BYTES: usize = 1 << 20;

impl RegionState {
    /// Edits a chunk that is loaded. `json` is the new tile, or the new chunk.
    pub fn edit_terrain(&mut self, chunk: ChunkPos, mut edit: TerrainEdit, json: Vec<u8>) {
        self.write_shared(SharedWrite::StoreEdit(chunk, edit.column(), json));
        self.guarded(|this| {
            edit.swap_with(this.terrains.get_mut(chunk).expect("only loaded terrain is edited"))
        });
        let was_shown = self.unshown_terrain.entry(chunk).or_default().insert(edit.column());
        self.undo.keep(|| Undo::Terrain(chunk, edit, was_shown));
    }

    pub(super) fn store_edit(&mut self, chunk: ChunkPos, column: Option<u8>, json: Vec<u8>) {
        let (pos, note) = (self.size.of_chunk(chunk), |bytes: Vec<u8>| Some(Note::Bytes(bytes.into())));
        if let Some(column) = column {
            self.put_note(pos, NoteKey::Tile(chunk, column), note(json));
        } else {
            for key in self.terrain_notes(chunk).map(|(key, _)| key.clone()).collect::<Vec<_>>() {
                self.put_note(pos, key, None);
            }
            for (number, piece) in (0..).zip(json.chunks(PIECE_BYTES)) {
                self.put_note(pos, NoteKey::Piece(chunk, number), note(piece.to_vec()));
            }
        }
    }

    /// Returns what has been edited since players were last sent a frame, and clears that mark.
    pub fn take_unshown_terrain(&mut self) -> EditedColumns {
        std::mem::take(&mut self.unshown_terrain)
    }
}
