//! A client's copy of the world around its player.

use std::collections::BTreeMap;

use glam::DVec3;
use marchland_proto::{
    play::{ChunkUpdate, EntityChange, EntityUpdate, Frame, KeptChunks, TileUpdate, Update},
    v1,
};
use serde::de::DeserializeOwned;

use super::{
    handles::Handles,
    sighted::{Sighted, id},
};
use crate::{
    model::{Attributes, ChunkPos, EntityId, Location, Value, WorldName, limits},
    public,
};

/// The chunks and entities within a player's view.
#[derive(Debug, Default)]
pub struct Surroundings {
    location: Option<Location>,
    view_distance: u32,
    tick: u64,
    private: Attributes,
    chunks: BTreeMap<ChunkPos, Chunk>,
    /// In version 3. In version 2 the chunks hold the entities.
    handles: Handles,
    /// The chunks that a resume has named, and their world, until the first update after it.
    kept: Option<(WorldName, BTreeMap<ChunkPos, Chunk>)>,
}

#[derive(Debug, Default)]
struct Chunk {
    terrain: String,
    /// The tiles that have changed since the terrain was sent.
    tiles: BTreeMap<u32, String>,
    /// Known in version 3.
    stamp: Option<u64>,
    entities: BTreeMap<EntityId, Sighted>,
}

impl Surroundings {
    /// Where the player is, once a frame has said.
    pub fn location(&self) -> Option<Location> {
        self.location
    }

    /// How far to render, in chunks.
    pub fn view_distance(&self) -> u32 {
        self.view_distance
    }

    /// The tick that the last frame was of, as the player's region counts them. The count jumps when the player changes
    /// region. It is 0 if the server speaks only version 2 of the protocol.
    pub fn tick(&self) -> u64 {
        self.tick
    }

    /// One of the player's own private attributes.
    pub fn private(&self, name: &str) -> Option<&Value> {
        self.private.get(name)
    }

    /// The x and z of each chunk that has arrived.
    pub fn chunks(&self) -> impl ExactSizeIterator<Item = (i32, i32)> {
        self.chunks.keys().map(|chunk| (chunk.x, chunk.z))
    }

    /// A chunk's terrain, if it has arrived and is a `T`.
    pub fn terrain<T: DeserializeOwned>(&self, (x, z): (i32, i32)) -> Option<T> {
        let chunk = self.chunks.get(&ChunkPos { x, z })?;
        let mut terrain: serde_json::Value = serde_json::from_str(&chunk.terrain).ok()?;
        for (index, tile) in &chunk.tiles {
            *terrain.get_mut(*index as usize)? = serde_json::from_str(tile).ok()?;
        }
        serde_json::from_value(terrain).ok()
    }

    /// Everything in view, the player too.
    pub fn entities(&self) -> impl Iterator<Item = &Sighted> {
        self.chunks.values().flat_map(|chunk| chunk.entities.values()).chain(self.handles.entities())
    }

    /// The world, and as many of the chunks as a resume may name.
    pub(super) fn to_keep(&self) -> (String, Vec<KeptChunks>) {
        let shown = self.location.map(|at| (WorldName::of(&at), &self.chunks));
        let Some((world, chunks)) = shown.or(self.kept.as_ref().map(|(world, chunks)| (*world, chunks)))
        else {
            return Default::default();
        };
        let mut runs = Vec::<KeptChunks>::new();
        for (&ChunkPos { x, z }, stamp) in chunks.iter().filter_map(|(pos, chunk)| Some((pos, chunk.stamp?)))
        {
            match runs.last_mut() {
                Some(run)
                    if (run.x, run.z.saturating_add_unsigned(run.count), run.stamp) == (x, z, stamp) =>
                {
                    run.count += 1
                }
                _ => runs.push(KeptChunks { x, z, count: 1, stamp }),
            }
        }
        runs.truncate(limits::KEPT_RUNS);
        (world.to_string(), runs)
    }

    /// Empties it for a new connection. The chunks that [`Self::to_keep`] names come back with the next update.
    pub(super) fn rejoin(&mut self) {
        let ((world, runs), old) = (self.to_keep(), std::mem::take(self));
        let mut chunks = old.kept.map_or(old.chunks, |(_, chunks)| chunks);
        let named: u32 = runs.iter().map(|run| run.count).sum();
        chunks.retain(|_, chunk| chunk.stamp.is_some());
        self.kept = Some((WorldName::new(&world), chunks.into_iter().take(named as usize).collect()));
    }

    fn begin(
        &mut self,
        at: Option<v1::Location>,
        view_distance: u32,
        withdrawn: Vec<v1::ChunkPos>,
    ) -> Result<(), String> {
        let at = at.ok_or("a frame has no location")?;
        let at = Location::new(&at.world, at.x, at.y, at.z);
        let mut world = self.location.replace(at).map(|old| WorldName::of(&old));
        if let Some((its_world, chunks)) = self.kept.take() {
            (world, self.chunks) = (Some(its_world), chunks);
        }
        if world != Some(WorldName::of(&at)) {
            self.chunks.clear();
        }
        self.view_distance = view_distance;
        for v1::ChunkPos { x, z } in withdrawn {
            self.chunks.remove(&ChunkPos { x, z }).ok_or("a chunk is withdrawn that was never sent")?;
        }
        Ok(())
    }

    fn chunk(&mut self, pos: Option<v1::ChunkPos>, is_fresh: bool) -> Result<&mut Chunk, String> {
        let v1::ChunkPos { x, z } = pos.ok_or("an update names no chunk")?;
        let pos = ChunkPos { x, z };
        if is_fresh && self.chunks.insert(pos, Chunk::default()).is_some() {
            return Err(format!("chunk {pos} was sent twice"));
        }
        self.chunks.get_mut(&pos).ok_or_else(|| format!("chunk {pos} was never sent"))
    }

    /// For version 2. Fails if the frame does not follow from those before it.
    pub(super) fn apply_frame(&mut self, frame: Frame) -> Result<(), String> {
        self.kept = None;
        self.begin(frame.location, frame.view_distance, frame.withdrawn)?;
        self.private.extend(public::read_attributes(frame.private_attributes));
        frame.chunks.into_iter().try_for_each(|update| self.chunk(update.chunk, update.fresh)?.apply(update))
    }

    /// For version 3. `own` is the player's character.
    pub(super) fn apply_update(&mut self, mut update: Update, own: EntityId) -> Result<(), String> {
        self.begin(update.location.take(), update.view_distance, std::mem::take(&mut update.withdrawn))?;
        for terrain in std::mem::take(&mut update.chunks) {
            let chunk = self.chunk(terrain.chunk, terrain.fresh)?;
            chunk.stamp = Some(terrain.stamp);
            chunk.edit(terrain.terrain_json, terrain.tiles);
        }
        self.tick = update.tick;
        let is_private =
            |it: &EntityChange| !it.private_attributes.is_empty() || it.maps.iter().any(|map| map.private);
        let has_private = update.entities.iter().any(is_private);
        self.handles.apply(update)?;
        if let Some(own) = self.handles.entities().take_while(|_| has_private).find(|entity| entity.id == own)
        {
            self.private.clone_from(&own.private_attributes);
        }
        Ok(())
    }
}

impl Chunk {
    fn edit(&mut self, terrain: String, tiles: Vec<TileUpdate>) {
        if !terrain.is_empty() {
            (self.terrain, self.tiles) = (terrain, BTreeMap::new());
        }
        self.tiles.extend(tiles.into_iter().map(|tile| (tile.index, tile.json)));
    }

    fn apply(&mut self, update: ChunkUpdate) -> Result<(), String> {
        self.edit(update.terrain_json, update.tiles);
        if update.clear_entities {
            self.entities.clear();
        }
        for left in update.left {
            self.entities
                .remove(&id(&left)?)
                .ok_or_else(|| format!("entity {left} left, and had not come"))?;
        }
        update.entities.into_iter().try_for_each(|entity| self.see(entity))
    }

    fn see(&mut self, update: EntityUpdate) -> Result<(), String> {
        let (id, position) = (id(&update.id)?, DVec3::new(update.x, update.y, update.z));
        if !update.class_name.is_empty() {
            self.entities.insert(id, Sighted::new(id, update.class_name, update.player_name));
        }
        let entity =
            self.entities.get_mut(&id).ok_or_else(|| format!("entity {id} changed, and had not come"))?;
        entity.position = position;
        entity.velocity = public::read_velocity(update.velocity);
        entity.vehicle = update.vehicle_id.parse().ok();
        entity.attributes.extend(public::read_attributes(update.attributes));
        Ok(())
    }
}
