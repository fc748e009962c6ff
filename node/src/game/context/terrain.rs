//! Terrain within reach.

use marchland_shared::model::{ChunkPos, Content, Location, Task, Tick, limits};
use serde::{Serialize, de::DeserializeOwned};

use super::{Cx, scope::Spatial};
use crate::game::{
    BlockPos, ErrorKind, Game, Result, Tiles, error_of,
    json::{encode, lasting_json},
};
use crate::state::{Terrain, TerrainEdit, cast_ray};

/// Where a [ray](Cx::cast_ray) meets a solid tile.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hit {
    /// The tile's block, at the ray's height.
    pub block: BlockPos,
    /// The point on its side.
    pub location: Location,
}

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
        self.scene.state.world().check_chunk(pos).map_err(error_of)?;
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

    /// The first [solid](crate::game::Schema::solid) tile on the straight line from here to a location within reach, if
    /// there is one. The tile here does not count.
    pub fn cast_ray(&self, to: Location) -> Result<Option<Hit>> {
        let (here, state) = (self.location(), &self.scene.state);
        let Some(walls) = &self.scene.declared.walls else {
            return Err(ErrorKind::Undeclared.because("the game declares no solid tiles"));
        };
        if to.world() != here.world() || !self.is_within_reach(to.position().with_y(here.y)) {
            return Err(ErrorKind::OutOfReach.because(format!("{to} is out of reach")));
        }
        let not_loaded = || ErrorKind::NotLoaded.because(format!("a chunk on the way to {to} is not loaded"));
        let is_solid = |block| state.is_solid(walls, block).ok_or_else(not_loaded);
        Ok(cast_ray(here.position(), to.position(), is_solid)?.map(|([x, z], share)| {
            let location = here.offset((to.position() - here.position()) * share);
            Hit { block: BlockPos::new(x, BlockPos::of(location).y, z), location }
        }))
    }

    /// Sets a tile, and says whether that changed it. Only the tile is stored: at most 16 KiB as JSON.
    pub fn replace_tile(&mut self, at: BlockPos, tile: T) -> Result<bool> {
        let (is_same, border) = (*self.tile(at)? == tile, self.scene.state.world().border);
        if ![at.x, at.z].iter().all(|it| ((-border).floor()..=border).contains(&f64::from(*it))) {
            let why = format!("block {at} is outside the border, which is at {border} blocks");
            return Err(ErrorKind::OutsideBorder.because(why));
        } else if is_same {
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
