//! Terrain within reach.

use marchland_shared::model::{ChunkPos, Content, Task, Tick, limits};
use serde::{Serialize, de::DeserializeOwned};

use super::{Cx, scope::Spatial};
use crate::game::{
    BlockPos, ErrorKind, Game, Result, Tiles,
    json::{encode, lasting_json},
};
use crate::state::{Terrain, TerrainEdit};

/// Terrain. Reach is measured along the ground here.
impl<G: Game, S: Spatial> Cx<'_, G, S> {
    fn chunk_of(&self, at: BlockPos) -> Result<ChunkPos> {
        let here = self.location();
        let there = at.center(here.world()).position().with_y(here.y);
        match self.is_within_reach(there) {
            true => Ok(ChunkPos::of(there)),
            false => Err(ErrorKind::OutOfReach.because(format!("block {at} is out of reach"))),
        }
    }

    /// The chunk that holds a block. Fails if that is out of reach, or not loaded yet.
    pub fn chunk(&self, at: BlockPos) -> Result<&G::Chunk> {
        let terrain = self.scene.state.terrain(self.chunk_of(at)?).and_then(|terrain| terrain.downcast_ref());
        terrain.ok_or_else(|| ErrorKind::NotLoaded.because(format!("the chunk of block {at} is not loaded")))
    }

    fn erased(chunk: G::Chunk) -> Terrain {
        Box::new(chunk)
    }

    /// Replaces the chunk that holds a block, and stores all of it: at most 4,095 KiB as JSON.
    pub fn set_chunk(&mut self, at: BlockPos, chunk: G::Chunk) -> Result {
        let (pos, bytes) = (self.chunk(at).and(self.chunk_of(at))?, lasting_json(&chunk)?.into_bytes());
        if bytes.len() > limits::CHUNK_BYTES {
            return Err(ErrorKind::OverLimit
                .because(format!("the chunk takes {} bytes, and the limit is 4,095 KiB", bytes.len())));
        }
        self.scene.state.edit_terrain(pos, TerrainEdit::Whole(Self::erased(chunk)), bytes);
        Ok(())
    }

    /// Passes an update on to a block within reach: [`Game::message_at`] runs there on the next tick.
    /// If that block's chunk is not ticking in this region, nothing is sent and this returns false, so a
    /// chain of updates ends at the region's edge instead of loading the whole world.
    pub fn propagate(&mut self, to: BlockPos, message: G::Message) -> Result<bool> {
        let (chunk, state) = (self.chunk_of(to)?, &self.scene.state);
        let there = to.center(state.world().name.as_str());
        if !state.is_chunk_ticking(chunk) || !state.contains(&there) {
            return Ok(false);
        }
        let task = Task {
            name: String::new(),
            due: Tick(1),
            period: 0,
            message: encode(&message)?,
            from: self.recipient(),
        };
        self.post(there.into(), Content::Schedule(task.into())).map(|()| true)
    }
}

/// Terrain that is made of [`Tiles`].
impl<G: Game<Chunk = Tiles<T>>, S: Spatial, T: PartialEq + Serialize + DeserializeOwned + 'static>
    Cx<'_, G, S>
{
    /// The tile of a block's column. Fails if that is out of reach, or not loaded yet.
    pub fn tile(&self, at: BlockPos) -> Result<&T> {
        Ok(&self.chunk(at)?[at])
    }

    /// Sets a tile, and says whether that changed it. Only the tile is stored: at most 16 KiB as JSON.
    pub fn replace_tile(&mut self, at: BlockPos, tile: T) -> Result<bool> {
        if *self.tile(at)? == tile {
            return Ok(false);
        }
        let (pos, bytes) = (self.chunk_of(at)?, lasting_json(&tile)?.into_bytes());
        if bytes.len() > limits::TILE_BYTES {
            return Err(ErrorKind::OverLimit
                .because(format!("the tile takes {} bytes, and the limit is 16 KiB", bytes.len())));
        }
        let edit = TerrainEdit::Tile(at.column(), Self::erased(Tiles::one(tile)), Tiles::<T>::swap_column);
        self.scene.state.edit_terrain(pos, edit, bytes);
        Ok(true)
    }
}
