//! Ordering the terrain that tickets need, and keeping the edits that are made to it.

use marchland_shared::{
    model::{ChunkPos, ChunkRect, Level, Location, SectionPos, WorldName, digest},
    wire,
};

use super::{
    Land, Name, Note,
    grid::{Ground, Terrain},
};

/// So that no row is larger than an entity may be.
const PIECE_BYTES: usize = 1 << 20;
/// How long a hold lasts after it was last asked for.
const HOLD_TICKS: u32 = 100;

/// A chunk's stored edits, as JSON.
#[derive(Debug, Default)]
pub struct Edits {
    /// Empty unless it was replaced whole.
    pub whole: Vec<u8>,
    pub tiles: Vec<(u8, Vec<u8>)>,
}

#[derive(Debug)]
pub struct Order {
    pub number: u64,
    pub world: WorldName,
    pub chunk: ChunkPos,
    pub awaited: u32,
    pub distance: u32,
    pub edits: Edits,
}

impl Land {
    /// What to order, and the numbers of the orders that are no longer needed.
    pub fn settle_terrain(&mut self) -> (Vec<Order>, Vec<u64>) {
        let (mut orders, mut cancelled) = (Vec::new(), Vec::new());
        for chunk in std::mem::take(&mut self.grid.unsettled) {
            let (held, number) = (self.holds(self.size.of_chunk(chunk)), self.last_order + 1);
            let order = self.grid.edit(chunk, |cell| match (&cell.ground, held && cell.needed > 0) {
                (Ground::Absent, true) => {
                    cell.ground = Ground::Ordered(number);
                    Some((cell.needed, cell.distance))
                }
                (_, true) => None,
                (_, false) => {
                    if let Ground::Ordered(number) = std::mem::take(&mut cell.ground) {
                        cancelled.push(number);
                    }
                    None
                }
            });
            if let Some((awaited, distance)) = order {
                self.last_order = number;
                orders.push(Order {
                    number,
                    world: self.world.name,
                    chunk,
                    awaited,
                    distance,
                    edits: self.edits(chunk),
                });
            }
        }
        (orders, cancelled)
    }

    /// False if the order is no longer awaited.
    pub fn receive_terrain(&mut self, chunk: ChunkPos, order: u64, terrain: Terrain) -> bool {
        let held = self.holds(self.size.of_chunk(chunk));
        self.grid.edit(chunk, |cell| {
            let awaited = held && matches!(cell.ground, Ground::Ordered(number) if number == order);
            awaited.then(|| cell.ground = Ground::Ready(terrain)).is_some()
        })
    }

    fn chunks_of(&self, pos: SectionPos) -> impl Iterator<Item = ChunkPos> + use<> {
        self.grid.has_terrain().then(|| self.size.rect(pos).chunks()).into_iter().flatten()
    }

    pub(super) fn lay_terrain(&mut self, pos: SectionPos, terrain: Vec<(ChunkPos, Terrain)>) {
        terrain
            .into_iter()
            .for_each(|(chunk, terrain)| self.grid.edit(chunk, |cell| cell.ground = Ground::Ready(terrain)));
        self.grid.unsettled.extend(self.chunks_of(pos));
    }

    pub(super) fn lift_terrain(&mut self, pos: SectionPos) -> Vec<(ChunkPos, Terrain)> {
        let chunks = self.chunks_of(pos);
        let lift = |chunk| match self.grid.edit(chunk, |cell| std::mem::take(&mut cell.ground)) {
            Ground::Ready(terrain) => Some((chunk, terrain)),
            _ => None,
        };
        chunks.filter_map(lift).collect()
    }

    fn edit_notes(&self, chunk: ChunkPos) -> impl Iterator<Item = (&Name, &Note)> {
        let pos = self.size.of_chunk(chunk);
        let pieces = self.notes(pos, Name::Piece(chunk, 0)..=Name::Piece(chunk, u8::MAX));
        pieces.chain(self.notes(pos, Name::Tile(chunk, 0)..=Name::Tile(chunk, u8::MAX)))
    }

    fn edits(&self, chunk: ChunkPos) -> Edits {
        let mut edits = Edits::default();
        for note in self.edit_notes(chunk) {
            match note {
                (Name::Tile(_, column), Note::Bytes(tile)) => edits.tiles.push((*column, tile.to_vec())),
                (_, Note::Bytes(piece)) => edits.whole.extend(piece.iter()),
                _ => {}
            }
        }
        edits
    }

    /// The same in every region for the same edits, and 0 for none.
    pub fn stamp(&self, chunk: ChunkPos) -> u64 {
        if self.edit_notes(chunk).next().is_none() {
            return 0;
        }
        let [a, b, c, d, e, f, g, h, ..] = digest(&wire::encode(&self.edit_notes(chunk).collect::<Vec<_>>()));
        u64::from_be_bytes([a, b, c, d, e, f, g, h])
    }

    pub fn tile_json(&self, chunk: ChunkPos, column: u8) -> Option<String> {
        let Note::Bytes(json) = self.note(self.size.of_chunk(chunk), &Name::Tile(chunk, column))? else {
            return None;
        };
        String::from_utf8(json.to_vec()).ok()
    }

    /// Whether it is held, with its terrain if the game has any.
    pub fn is_loaded(&self, chunk: ChunkPos) -> bool {
        self.holds(self.size.of_chunk(chunk))
            && (!self.grid.has_terrain() || self.grid.terrain(chunk).is_some())
    }

    /// Whether all that is held of these chunks is loaded. The rest may be another region's, and never come.
    pub fn is_preloaded(&self, rect: ChunkRect) -> bool {
        rect.chunks().all(|chunk| self.is_loaded(chunk) || !self.holds(self.size.of_chunk(chunk)))
    }

    pub fn save_tile(&mut self, chunk: ChunkPos, column: u8, json: Vec<u8>) {
        self.edited.entry(chunk).or_default().insert(Some(column));
        self.put_note(self.size.of_chunk(chunk), Name::Tile(chunk, column), Some(Note::Bytes(json.into())));
    }

    pub fn save_chunk(&mut self, chunk: ChunkPos, json: &[u8]) {
        self.edited.entry(chunk).or_default().insert(None);
        let pos = self.size.of_chunk(chunk);
        for name in self.edit_notes(chunk).map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.put_note(pos, name, None);
        }
        for (number, piece) in (0..).zip(json.chunks(PIECE_BYTES)) {
            self.put_note(pos, Name::Piece(chunk, number), Some(Note::Bytes(piece.to_vec().into())));
        }
    }

    /// Whether everything within `reach` of a location is held, with its terrain.
    pub fn is_loaded_around(&self, at: &Location, reach: f64) -> bool {
        let rect = ChunkRect::reaching(at.position(), reach);
        self.size.covering(rect).all(|pos| self.holds(pos))
            && (!self.grid.has_terrain() || rect.chunks().all(|chunk| self.grid.terrain(chunk).is_some()))
    }

    /// Loads chunks for a while, for work that waits. It is not stored: whoever waits asks again.
    pub fn hold(&mut self, rect: ChunkRect) {
        if self.holds.insert((rect.min, rect.max), HOLD_TICKS).is_none() {
            self.grid.cover(rect, Level::Loaded);
        }
    }

    pub(super) fn age_holds(&mut self) {
        self.holds.values_mut().for_each(|left| *left -= 1);
        for ((min, max), _) in self.holds.extract_if(.., |_, left| *left == 0) {
            self.grid.uncover(ChunkRect { min, max }, Level::Loaded);
        }
    }
}
