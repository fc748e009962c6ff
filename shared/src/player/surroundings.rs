//! A client's copy of the world around its player.

use std::collections::BTreeMap;

use glam::DVec3;
use marchland_proto::{
    play::{ChunkUpdate, EntityUpdate, Frame},
    v1,
};
use serde::de::DeserializeOwned;

use crate::{
    model::{Attributes, ChunkPos, EntityId, Location, Value},
    public,
};

/// The chunks and entities within a player's view.
#[derive(Debug, Default)]
pub struct Surroundings {
    location: Option<Location>,
    view_distance: u32,
    private: Attributes,
    chunks: BTreeMap<ChunkPos, Chunk>,
}

#[derive(Debug, Default)]
struct Chunk {
    terrain: String,
    /// The tiles that have changed since the terrain was sent.
    tiles: BTreeMap<u32, String>,
    entities: BTreeMap<EntityId, Sighted>,
}

/// An entity as a player sees it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sighted {
    /// The entity's id.
    pub id: EntityId,
    /// The name of the entity's class.
    pub class: String,
    /// The character's name, if it is a player.
    pub player_name: Option<String>,
    /// Where the entity is, in blocks.
    pub position: DVec3,
    /// How fast the entity moves, in blocks a second.
    pub velocity: DVec3,
    /// The entity that it rides.
    pub vehicle: Option<EntityId>,
    /// The public ones.
    pub attributes: BTreeMap<String, Value>,
}

fn id(text: &str) -> Result<EntityId, String> {
    text.parse().map_err(|_| format!("{text:?} is not an entity's id"))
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
        self.chunks.values().flat_map(|chunk| chunk.entities.values())
    }

    /// Fails if the frame does not follow from those before it.
    pub(super) fn apply(&mut self, frame: Frame) -> Result<(), String> {
        let at = frame.location.ok_or("a frame has no location")?;
        if self
            .location
            .replace(Location::new(&at.world, at.x, at.y, at.z))
            .is_none_or(|old| old.world() != at.world)
        {
            self.chunks.clear();
        }
        self.view_distance = frame.view_distance;
        self.private.extend(public::read_attributes(frame.private_attributes));
        for v1::ChunkPos { x, z } in frame.withdrawn {
            self.chunks.remove(&ChunkPos { x, z }).ok_or("a chunk is withdrawn that was never sent")?;
        }
        for update in frame.chunks {
            let v1::ChunkPos { x, z } = update.chunk.ok_or("an update names no chunk")?;
            let pos = ChunkPos { x, z };
            if update.fresh && self.chunks.insert(pos, Chunk::default()).is_some() {
                return Err(format!("chunk {pos} was sent twice"));
            }
            self.chunks.get_mut(&pos).ok_or_else(|| format!("chunk {pos} was never sent"))?.apply(update)?;
        }
        Ok(())
    }
}

impl Chunk {
    fn apply(&mut self, update: ChunkUpdate) -> Result<(), String> {
        if !update.terrain_json.is_empty() {
            (self.terrain, self.tiles) = (update.terrain_json, BTreeMap::new());
        }
        self.tiles.extend(update.tiles.into_iter().map(|tile| (tile.index, tile.json)));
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
            let (class, player_name) =
                (update.class_name, Some(update.player_name).filter(|name| !name.is_empty()));
            let (velocity, vehicle, attributes) = Default::default();
            self.entities
                .insert(id, Sighted { id, class, player_name, position, velocity, vehicle, attributes });
        }
        let entity =
            self.entities.get_mut(&id).ok_or_else(|| format!("entity {id} changed, and had not come"))?;
        entity.position = position;
        entity.velocity = update.velocity.map_or(DVec3::ZERO, |it| DVec3::new(it.x, it.y, it.z));
        entity.vehicle = update.vehicle_id.parse().ok();
        entity.attributes.extend(public::read_attributes(update.attributes));
        Ok(())
    }
}
