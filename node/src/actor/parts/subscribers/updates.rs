//! Chunks and entities in the form that players are sent.

use std::collections::BTreeMap;

use glam::DVec3;
use marchland_proto::{
    play::{ChunkUpdate, EntityUpdate, TileUpdate},
    v1,
};
use marchland_shared::{
    model::{ChunkPos, EntityId},
    public,
};

use crate::{
    game::Rules,
    state::{Entity, RegionState},
};

/// What every watcher of an entity's chunk has been shown of it, beside its attributes.
#[derive(Clone, Copy, PartialEq)]
struct Shown {
    id: EntityId,
    chunk: ChunkPos,
    position: DVec3,
    velocity: DVec3,
    vehicle: Option<EntityId>,
}

/// Each entity as of the last frame, by its key.
#[derive(Default)]
pub struct ShownEntities(Vec<Option<Shown>>);

fn blank(chunk: ChunkPos) -> ChunkUpdate {
    ChunkUpdate { chunk: Some(public::chunk(chunk)), ..Default::default() }
}

fn changed(entity: &Entity, slots: u64) -> EntityUpdate {
    let DVec3 { x, y, z } = entity.position();
    let velocity = Some(entity.velocity).filter(|velocity| *velocity != DVec3::ZERO);
    EntityUpdate {
        id: entity.id.to_string(),
        x,
        y,
        z,
        velocity: velocity.map(|DVec3 { x, y, z }| v1::Velocity { x, y, z }),
        vehicle_id: entity.vehicle().map(|id| id.to_string()).unwrap_or_default(),
        attributes: public::attributes(entity.attrs.shown(&entity.class, slots, false)),
        ..Default::default()
    }
}

fn whole(entity: &Entity) -> EntityUpdate {
    let player_name = entity.avatar().map(|avatar| avatar.name.clone()).unwrap_or_default();
    EntityUpdate { class_name: entity.class.declared.name.clone(), player_name, ..changed(entity, u64::MAX) }
}

fn terrain(state: &RegionState, rules: &Rules, chunk: ChunkPos) -> String {
    state.chunks().terrain(chunk).map(|terrain| rules.logic.terrain_json(terrain)).unwrap_or_default()
}

/// A chunk's entities as they are now, and its terrain if that is wanted.
pub fn snapshot(
    state: &RegionState,
    rules: &Rules,
    chunk: ChunkPos,
    fresh: bool,
    with_terrain: bool,
) -> ChunkUpdate {
    ChunkUpdate {
        fresh,
        terrain_json: if with_terrain { terrain(state, rules, chunk) } else { String::new() },
        clear_entities: !fresh,
        entities: state.chunks().entities(chunk).iter().map(|slot| whole(&state.entities()[*slot])).collect(),
        ..blank(chunk)
    }
}

impl ShownEntities {
    /// Brings it up to date, and returns what has changed in the chunks that are watched.
    pub fn diff(
        &mut self,
        state: &mut RegionState,
        rules: &Rules,
        watched: impl Fn(ChunkPos) -> bool,
    ) -> BTreeMap<ChunkPos, ChunkUpdate> {
        let (mut updates, all) = (BTreeMap::new(), state.entities().slots());
        self.0.resize(all.len(), None);
        for (slot, shown) in all.zip(&mut self.0) {
            let key = state.entities().key_at(slot);
            let slots = key.map_or(0, |key| state.take_unshown_attributes(key));
            let entity = key.map(|key| &state[key]).filter(|entity| !entity.is_offline());
            let slots = entity.map_or(0, |entity| slots & entity.class.public);
            let now = entity.map(|it| Shown {
                id: it.id,
                chunk: it.chunk(),
                position: it.position(),
                velocity: it.velocity,
                vehicle: it.vehicle(),
            });
            let before = std::mem::replace(shown, now);
            if before == now && slots == 0 {
                continue;
            }
            let stays = before.map(|it| (it.id, it.chunk)) == now.map(|it| (it.id, it.chunk));
            if let Some(Shown { id, chunk, .. }) = before.filter(|before| !stays && watched(before.chunk)) {
                updates.entry(chunk).or_insert_with(|| blank(chunk)).left.push(id.to_string());
            }
            if let Some(entity) = entity.filter(|entity| watched(entity.chunk())) {
                let update = updates.entry(entity.chunk()).or_insert_with(|| blank(entity.chunk()));
                update.entities.push(if stays { changed(entity, slots) } else { whole(entity) });
            }
        }
        for (chunk, columns) in state.take_unshown_terrain().into_iter().filter(|(chunk, _)| watched(*chunk))
        {
            let update = updates.entry(chunk).or_insert_with(|| blank(chunk));
            if columns.contains(&None) {
                update.terrain_json = terrain(state, rules, chunk);
            } else {
                let tile = |column: u8| {
                    Some(TileUpdate { index: column.into(), json: state.tile_json(chunk, column)? })
                };
                update.tiles = columns.into_iter().flatten().filter_map(tile).collect();
            }
        }
        updates
    }
}
