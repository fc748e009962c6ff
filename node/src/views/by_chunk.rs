//! Entities in versions 1 and 2 of the protocol, where a frame has an update for each chunk that has changed.
//!
//! What every player may see of a chunk's changes is encoded once in a round, and shared. A client that has missed an
//! update, or whose sight of a restricted entity has changed, is sent all of the chunk's entities again.

use std::collections::{BTreeMap, BTreeSet};

use marchland_proto::play::{ChunkUpdate, EntityUpdate};
use marchland_shared::{
    model::{ChunkPos, ChunkRect},
    public,
};
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    picture::Picture,
    pictured::{Access, Eye, Pictured},
    terrain::{ClientTerrain, TerrainChange, TerrainChanges},
};
use crate::line::{EncodedChunk, FrameBody};

/// Snapshots of chunks that the client already has are added to a frame until they take this many bytes.
const SNAPSHOT_BYTES: usize = 256 << 10;

/// What a round has changed in one chunk.
struct ChunkNews {
    /// For all who see the chunk, unless nothing that they all see has changed.
    common: Option<(ChunkUpdate, EncodedChunk)>,
    restricted: Vec<u32>,
    /// The checkpoint that holds the soft changes in `common`.
    checkpoint: u32,
}

/// The chunks that viewers have asked about in this round. It is never iterated, so its order affects nothing.
#[derive(Default)]
pub struct SharedUpdates(FxHashMap<ChunkPos, ChunkNews>);

impl SharedUpdates {
    fn of(&mut self, picture: &Picture, chunk: ChunkPos) -> &ChunkNews {
        self.0.entry(chunk).or_insert_with(|| {
            let (round, mut update, mut restricted, mut checkpoint) =
                (picture.round(), blank(chunk), Vec::new(), 0);
            let departed = picture.news_near(ChunkRect::around(chunk, 0)).flat_map(|news| &news.departed);
            update.left = departed.filter(|(from, _)| *from == chunk).map(|(_, id)| id.to_string()).collect();
            for (slot, entity) in picture.entities_in(chunk) {
                if entity.is_restricted() {
                    restricted.push(slot);
                } else if entity.changed_in == round {
                    let access = Access { private: false, vehicle: entity.vehicle() };
                    update.entities.push(describe(
                        entity,
                        access,
                        if entity.placed_in == round { 0 } else { round - 1 },
                    ));
                    checkpoint = checkpoint.max(entity.checkpoint);
                }
            }
            let is_empty = update.left.is_empty() && update.entities.is_empty();
            ChunkNews { common: (!is_empty).then(|| (update.clone(), update.into())), restricted, checkpoint }
        })
    }
}

fn blank(chunk: ChunkPos) -> ChunkUpdate {
    ChunkUpdate { chunk: Some(public::chunk(chunk)), ..Default::default() }
}

/// What has changed after a round. With round 0 the entity is new to its chunk.
fn describe(entity: &Pictured, access: Access, since: u64) -> EntityUpdate {
    let ([x, y, z], if_new) =
        (entity.pose().position, |text: &String| if since == 0 { text.clone() } else { String::new() });
    let attributes = entity.attributes_since(since, access.private);
    EntityUpdate {
        id: entity.id.to_string(),
        class_name: if_new(&entity.class),
        player_name: if_new(&entity.player_name),
        x,
        y,
        z,
        velocity: public::velocity(entity.pose().velocity()),
        vehicle_id: access.vehicle.map(|id| id.to_string()).unwrap_or_default(),
        attributes: attributes.map(|(name, it)| (name.clone(), public::value(it.value.clone()))).collect(),
    }
}

/// A character's own private attributes have a field of their own in these versions.
fn access(entity: &Pictured, eye: &Eye) -> Option<Access> {
    entity.access(eye).map(|access| Access { private: access.private && entity.id != eye.player, ..access })
}

/// The restricted entities that a player sees in one chunk: each one's slot, when it came there, and its access.
type Sights = Vec<(u32, u64, Access)>;

fn sights(picture: &Picture, news: &ChunkNews, eye: &Eye) -> Sights {
    let sight =
        |slot: &u32| picture.entity(*slot).and_then(|it| Some((*slot, it.placed_in, access(it, eye)?)));
    news.restricted.iter().filter_map(sight).collect()
}

/// One client's entities.
pub struct ByChunk {
    /// The chunks in which the client may have entities.
    populated: FxHashSet<ChunkPos>,
    /// The chunks whose entities the client is owed, however many updates it has missed.
    stale: BTreeSet<ChunkPos>,
    sights: BTreeMap<ChunkPos, Sights>,
}

impl ByChunk {
    /// `known` are the chunks that the client has already.
    pub fn new(known: impl Iterator<Item = ChunkPos>) -> Self {
        Self { populated: known.collect(), stale: BTreeSet::new(), sights: BTreeMap::new() }
    }

    /// Adds the terrain and the entities to a frame. Returns the checkpoint that holds the soft changes among them.
    pub fn fill(
        &mut self,
        body: &mut FrameBody,
        mut changes: TerrainChanges,
        terrain: &ClientTerrain,
        picture: &Picture,
        shared: &mut SharedUpdates,
        eye: &Eye,
    ) -> u32 {
        let (round, own) = (picture.round(), picture.entity(eye.slot));
        let private = own.into_iter().flat_map(|own| own.attributes_since(eye.since.unwrap_or(0), true));
        body.private = private
            .filter(|(_, it)| it.is_private)
            .map(|(name, it)| (name.clone(), it.value.clone()))
            .collect();
        let mut checkpoint = own.map_or(0, |own| own.checkpoint);
        for chunk in &body.withdrawn {
            self.populated.remove(chunk);
            self.sights.remove(chunk);
        }
        self.note_missed(picture, eye);
        self.stale.retain(|chunk| terrain.has(*chunk));
        self.stale.extend(changes.iter().filter(|(_, change)| change.fresh).map(|(chunk, _)| chunk));

        // After a step, a class that is seen only nearby may have come into sight or left it anywhere.
        let looked_at: Vec<_> = match eye.has_moved() && picture.has_short_ranges() {
            true => picture
                .cells_in(eye.rect)
                .filter(|(_, cell)| cell.changed_in > 0)
                .map(|(chunk, _)| chunk)
                .collect(),
            false => picture.news_near(eye.rect).flat_map(|news| &news.chunks).copied().collect(),
        };
        for chunk in looked_at {
            if !terrain.has(chunk) || self.stale.contains(&chunk) {
                continue;
            }
            let news = shared.of(picture, chunk);
            let sights = sights(picture, news, eye);
            if sights != self.sights.get(&chunk).map_or(&[][..], Vec::as_slice) {
                self.stale.insert(chunk);
                continue;
            }
            let seen = sights.iter().filter_map(|(slot, _, access)| Some((picture.entity(*slot)?, *access)));
            let has_changed = |(it, access): &(&Pictured, Access)| {
                it.changed_in == round || it.attributes_since(round - 1, access.private).next().is_some()
            };
            let restricted: Vec<_> = seen.filter(has_changed).collect();
            if news.common.is_none() && restricted.is_empty() {
                continue;
            }
            self.populated.insert(chunk);
            checkpoint = restricted
                .iter()
                .map(|(it, _)| it.checkpoint)
                .fold(checkpoint.max(news.checkpoint), u32::max);
            body.pieces.push(match (&news.common, changes.remove(&chunk)) {
                (Some((_, encoded)), None) if restricted.is_empty() => encoded.clone(),
                (common, change) => {
                    let mut update =
                        common.as_ref().map_or_else(|| blank(chunk), |(update, _)| update.clone());
                    update
                        .entities
                        .extend(restricted.into_iter().map(|(it, access)| describe(it, access, round - 1)));
                    with_terrain(update, change.unwrap_or_default())
                }
            });
        }

        let mut bytes = 0;
        for chunk in std::mem::take(&mut self.stale) {
            let is_fresh = changes.get(&chunk).is_some_and(|change| change.fresh);
            if !is_fresh && (!eye.has_room || bytes >= SNAPSHOT_BYTES) {
                self.stale.insert(chunk);
                continue;
            }
            let (update, its_checkpoint) = self.snapshot(picture, shared, chunk, eye);
            (bytes, checkpoint) = (bytes + update.encoded_len(), checkpoint.max(its_checkpoint));
            let update = ChunkUpdate { clear_entities: !is_fresh, ..update };
            body.pieces.push(with_terrain(update, changes.remove(&chunk).unwrap_or_default()));
        }
        body.pieces.extend(changes.into_iter().map(|(chunk, change)| with_terrain(blank(chunk), change)));
        checkpoint
    }

    /// Marks the chunks that have changed in rounds that the client has had no frame of.
    fn note_missed(&mut self, picture: &Picture, eye: &Eye) {
        let cells = picture.cells_in(eye.rect);
        match eye.since {
            _ if eye.is_current(picture.round()) => {}
            Some(since) => {
                self.stale.extend(cells.filter(|(_, cell)| cell.changed_in > since).map(|(chunk, _)| chunk))
            }
            None => {
                // This round's update of a chunk that is now empty may name an entity that the client never had.
                let cells =
                    cells.filter(|(_, it)| !it.entities.is_empty() || it.changed_in == picture.round());
                self.stale.extend(cells.map(|(chunk, _)| chunk));
                self.stale.extend(self.populated.drain());
                self.sights.clear();
            }
        }
    }

    /// All that the player may see in a chunk, and the checkpoint that holds it.
    fn snapshot(
        &mut self,
        picture: &Picture,
        shared: &mut SharedUpdates,
        chunk: ChunkPos,
        eye: &Eye,
    ) -> (ChunkUpdate, u32) {
        let seen: Vec<_> =
            picture.entities_in(chunk).filter_map(|(_, it)| Some((it, access(it, eye)?))).collect();
        self.sights.remove(&chunk);
        if seen.iter().any(|(entity, _)| entity.is_restricted()) {
            self.sights.insert(chunk, sights(picture, shared.of(picture, chunk), eye));
        }
        _ = if seen.is_empty() { self.populated.remove(&chunk) } else { self.populated.insert(chunk) };
        let entities = seen.iter().map(|(entity, access)| describe(entity, *access, 0)).collect();
        (
            ChunkUpdate { entities, ..blank(chunk) },
            seen.iter().map(|(it, _)| it.checkpoint).max().unwrap_or(0),
        )
    }
}

fn with_terrain(
    update: ChunkUpdate,
    TerrainChange { fresh, json, tiles, .. }: TerrainChange,
) -> EncodedChunk {
    ChunkUpdate { fresh, terrain_json: json.as_deref().unwrap_or_default().into(), tiles, ..update }.into()
}
