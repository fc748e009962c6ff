//! Which chunks a client has, and which it is sent next.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use marchland_proto::play::TileUpdate;
use marchland_shared::{
    model::{ChunkPos, ChunkRect},
    rate_limit::RateLimit,
};
use rustc_hash::FxHashMap;

use super::{picture::Picture, pictured::Eye};
use crate::line::PlayerState;

/// Whole chunks are added to a frame until they take this many bytes.
const FRAME_BYTES: usize = 256 << 10;

/// What a client is told of one chunk's terrain.
#[derive(Default)]
pub struct TerrainChange {
    pub stamp: u64,
    /// The chunk has come into view.
    pub fresh: bool,
    pub json: Option<Arc<str>>,
    pub tiles: Vec<TileUpdate>,
}

pub type TerrainChanges = BTreeMap<ChunkPos, TerrainChange>;

pub struct ClientTerrain {
    /// The chunks that the client has, with their stamps.
    known: FxHashMap<ChunkPos, u64>,
    /// Those that have changed in a way that the client can only be sent whole.
    outdated: BTreeSet<ChunkPos>,
    /// The chunks in view that the client lacks, the nearest last.
    lacking: Vec<ChunkPos>,
    /// The view that `lacking` is for.
    rect: Option<ChunkRect>,
    /// As in [`PlayerState`], but kept until the last of the view has been sent.
    pace: Option<(u32, u32)>,
    sends: RateLimit,
}

impl ClientTerrain {
    /// The limit on the rate starts empty, so that connecting again gains nothing.
    pub fn new(known: BTreeMap<ChunkPos, u64>, rate: u32, now: Instant) -> Self {
        let (known, sends) = (known.into_iter().collect(), RateLimit::empty(rate, rate.div_ceil(4), now));
        Self { known, outdated: BTreeSet::new(), lacking: Vec::new(), rect: None, pace: None, sends }
    }

    /// Call when the client has dropped all of its chunks.
    pub fn forget(&mut self) {
        (self.known, self.outdated, self.lacking, self.rect) = Default::default();
    }

    pub fn rect(&self) -> Option<ChunkRect> {
        self.rect
    }

    pub fn has(&self, chunk: ChunkPos) -> bool {
        self.known.contains_key(&chunk)
    }

    /// Returns the chunks that have left the view, and what the client is to be sent of the others.
    pub fn update(
        &mut self,
        picture: &mut Picture,
        eye: &Eye,
        player: PlayerState,
        now: Instant,
    ) -> (Vec<ChunkPos>, TerrainChanges) {
        let all_sent = self.lacking.is_empty() && !eye.has_moved() && player.radius == player.view;
        self.pace = player.pace.or(self.pace.filter(|_| !all_sent));
        let withdrawn = if eye.has_moved() { self.move_view(picture, eye) } else { Vec::new() };
        let mut changes = TerrainChanges::new();
        if eye.is_current(picture.round()) {
            self.pass_on_edits(picture, eye, &mut changes);
        } else {
            self.outdated.extend(
                self.known.iter().filter(|(chunk, stamp)| picture.stamp(**chunk) != **stamp).map(|it| it.0),
            );
        }
        if eye.has_room {
            self.add_whole_chunks(picture, eye, &mut changes, now);
        }
        (withdrawn, changes)
    }

    fn move_view(&mut self, picture: &mut Picture, eye: &Eye) -> Vec<ChunkPos> {
        let before = self.rect.replace(eye.rect);
        let mut withdrawn: Vec<_> = match before {
            Some(before) => before.without(self.rect).flat_map(ChunkRect::chunks).collect(),
            None => self.known.keys().copied().filter(|chunk| !eye.rect.contains(*chunk)).collect(),
        };
        withdrawn.retain(|chunk| self.known.remove(chunk).is_some());
        self.outdated.retain(|chunk| eye.rect.contains(*chunk));
        self.lacking.retain(|chunk| eye.rect.contains(*chunk));
        self.lacking.extend(
            eye.rect.without(before).flat_map(ChunkRect::chunks).filter(|it| !self.known.contains_key(it)),
        );
        self.lacking.sort_by_key(|chunk| std::cmp::Reverse(chunk.distance(eye.middle)));
        // Asking now has them there when their turns come.
        self.lacking.iter().rev().for_each(|chunk| drop(picture.terrain(*chunk)));
        withdrawn
    }

    fn pass_on_edits(&mut self, picture: &Picture, eye: &Eye, changes: &mut TerrainChanges) {
        for (before, edit) in picture.news_near(eye.rect).flat_map(|news| &news.edits) {
            let Some(stamp) = self.known.get_mut(&edit.chunk) else { continue };
            if *stamp == *before && !edit.tiles.is_empty() {
                let change = changes.entry(edit.chunk).or_default();
                (*stamp, change.stamp) = (edit.stamp, edit.stamp);
                change.tiles.extend(
                    edit.tiles
                        .iter()
                        .map(|(column, json)| TileUpdate { index: (*column).into(), json: json.clone() }),
                );
            } else if *stamp != edit.stamp {
                self.outdated.insert(edit.chunk);
            }
        }
    }

    fn add_whole_chunks(
        &mut self,
        picture: &mut Picture,
        eye: &Eye,
        changes: &mut TerrainChanges,
        now: Instant,
    ) {
        let mut bytes = 0;
        self.outdated.retain(|&chunk| {
            let Some((stamp, json)) = picture.terrain(chunk).filter(|_| bytes < FRAME_BYTES) else {
                return true;
            };
            if self.known.insert(chunk, stamp) != Some(stamp) {
                bytes += json.len();
                changes.insert(chunk, TerrainChange { stamp, json: Some(json), ..TerrainChange::default() });
            }
            false
        });
        let (near, mut quota) = self.pace.unwrap_or((u32::MAX, 0));
        for at in (0..self.lacking.len()).rev() {
            let chunk = self.lacking[at];
            let Some((stamp, json)) = picture.terrain(chunk) else { continue };
            let is_paced = chunk.distance(eye.middle) > near;
            if bytes >= FRAME_BYTES || (is_paced && quota == 0) || !self.sends.take(1, now) {
                break;
            }
            (quota, bytes) = (quota - u32::from(is_paced), bytes + json.len());
            self.known.insert(self.lacking.remove(at), stamp);
            changes.insert(chunk, TerrainChange { stamp, fresh: true, json: Some(json), tiles: Vec::new() });
        }
    }
}
