//! Making one stage of one chunk.

use std::{marker::PhantomData, ops::Range, sync::Arc};

use marchland_shared::model::{ChunkPos, Location, WorldName, digest};
use rand::RngCore;
use rand_pcg::Pcg64;

use super::{BlockPos, ErrorKind, Game, Result, Spawn};
use crate::state::{Edits, Terrain};

/// A chunk after some stage, with all that its stages have spawned.
pub(crate) struct GeneratedChunk {
    pub terrain: Terrain,
    pub spawns: Vec<Spawn>,
}

pub(crate) struct Stage {
    pub seed: u64,
    pub world: WorldName,
    pub chunk: ChunkPos,
    pub number: u8,
    /// The stage before, of the chunk and its neighbours, in the order of `ChunkRect::chunks`.
    pub earlier: Vec<Arc<GeneratedChunk>>,
    /// To be applied afterwards.
    pub edits: Edits,
}

impl Stage {
    /// Its randomness, and what the earlier stages have spawned.
    fn begin(&self) -> (Pcg64, Vec<Spawn>) {
        // Stored edits lie on top of what this gives, so it must never change.
        let ChunkPos { x, z } = self.chunk;
        let seed =
            digest(format!("{} {} {x} {z} {}", self.seed, self.world.declared(), self.number).as_bytes());
        let spawns = self.earlier.get(4).map(|own| own.spawns.clone()).unwrap_or_default();
        (Pcg64::new(u128::from_le_bytes(seed), 0), spawns)
    }
}

/// What [`Game::generate`] works with.
pub struct Generate<'a, G> {
    stage: &'a Stage,
    random: Pcg64,
    spawns: Vec<Spawn>,
    game: PhantomData<G>,
}

pub(super) fn run<G: Game>(game: &G, stage: &Stage) -> Result<GeneratedChunk> {
    let (random, spawns) = stage.begin();
    let mut cx = Generate { stage, random, spawns, game: PhantomData };
    let mut chunk = game.generate(&mut cx);
    if !stage.edits.whole.is_empty() || !stage.edits.tiles.is_empty() {
        chunk = edited(chunk, &stage.edits).map_err(|error| {
            ErrorKind::Json.because(format!("the stored edits of chunk {} do not fit: {error}", stage.chunk))
        })?;
    }
    Ok(GeneratedChunk { terrain: Box::new(chunk), spawns: cx.spawns })
}

/// In JSON, `Tiles` is a list, whatever its tiles are.
fn edited<C: serde::Serialize + serde::de::DeserializeOwned>(
    chunk: C,
    edits: &Edits,
) -> serde_json::Result<C> {
    if edits.tiles.is_empty() {
        return serde_json::from_slice(&edits.whole);
    }
    let base = if edits.whole.is_empty() { &serde_json::to_vec(&chunk)? } else { &edits.whole };
    let mut tiles: Vec<&serde_json::value::RawValue> = serde_json::from_slice(base)?;
    for (column, tile) in &edits.tiles {
        *tiles.get_mut(usize::from(*column)).ok_or_else(|| serde::de::Error::custom("too few tiles"))? =
            serde_json::from_slice(tile)?;
    }
    serde_json::from_slice(&serde_json::to_vec(&tiles)?)
}

impl<'a, G: Game> Generate<'a, G> {
    /// Which of the game's [stages](super::Schema::generation) this is, from 0.
    pub fn stage(&self) -> u8 {
        self.stage.number
    }

    /// The chunk's block with the lowest x and z, at y = 0.
    pub fn corner(&self) -> BlockPos {
        BlockPos::new(self.stage.chunk.x.saturating_mul(16), 0, self.stage.chunk.z.saturating_mul(16))
    }

    /// The middle of the chunk, at y = 0. Choose terrain by its [`declared_world`](Location::declared_world), so that instances match.
    pub fn center(&self) -> Location {
        let corner = self.corner();
        self.stage.world.at([f64::from(corner.x) + 8.0, 0.0, f64::from(corner.z) + 8.0].into())
    }

    /// The chunk that holds a block, as the stage before left it. `None` in the first stage, and beyond
    /// this chunk's eight neighbours.
    pub fn earlier(&self, at: BlockPos) -> Option<&'a G::Chunk> {
        let place = |block: i32, own: i32| {
            usize::try_from(block.div_euclid(16) - own + 1).ok().filter(|place| *place < 3)
        };
        let index = place(at.x, self.stage.chunk.x)? * 3 + place(at.z, self.stage.chunk.z)?;
        self.stage.earlier.get(index)?.terrain.downcast_ref()
    }

    /// Creates an entity in this chunk, the first time that the chunk is ever loaded.
    pub fn spawn(&mut self, spawn: Spawn) {
        self.spawns.push(spawn);
    }

    /// True with this probability.
    pub fn chance(&mut self, probability: f64) -> bool {
        self.random(0.0..1.0) < probability
    }

    /// A number from the range. It follows from the seed, the chunk and the stage alone.
    pub fn random(&mut self, range: Range<f64>) -> f64 {
        range.start + (self.random.next_u64() >> 11) as f64 / (1u64 << 53) as f64 * (range.end - range.start)
    }
}
