//! The players who watch a region, and the frames that they are sent.
//!
//! A tick costs what has changed and who watches that, not what is in view. Nothing here waits: a
//! player whose gateway has not taken its frames gets none, and is owed a snapshot instead.

mod picture;
mod watcher;

use std::{collections::BTreeMap, time::Instant};

use marchland_shared::model::{ChunkPos, EntityId, SoftArrival};
use rustc_hash::FxHashMap;
use slab::Slab;

use self::{picture::Picture, watcher::Watcher};
use crate::{
    game::Scene,
    line::{Line, Piece, Signal},
};

/// How fast the players in a node's regions are given the world.
#[derive(Clone, Copy, Debug)]
pub struct Pacing {
    pub arrival: SoftArrival,
    /// A second, for each player. 0 is no limit.
    pub chunk_load_rate: u32,
    pub chunk_send_rate: u32,
}

impl Pacing {
    pub const DEFAULT: Self = Self {
        arrival: SoftArrival { view_distance: 2, restore_ticks: 200 },
        chunk_load_rate: 500,
        chunk_send_rate: 250,
    };
}

pub struct Audience {
    pub pacing: Pacing,
    watchers: Slab<Watcher>,
    seats: BTreeMap<EntityId, usize>,
    chunks: Watched,
    picture: Picture,
}

/// The seats of those who have each chunk. Never iterated.
#[derive(Default)]
struct Watched(FxHashMap<ChunkPos, Vec<usize>>);

impl Watched {
    fn add(&mut self, seat: usize, chunks: impl IntoIterator<Item = ChunkPos>) {
        chunks.into_iter().for_each(|chunk| self.0.entry(chunk).or_default().push(seat));
    }

    fn remove<'a>(&mut self, seat: usize, chunks: impl IntoIterator<Item = &'a ChunkPos>) {
        for chunk in chunks {
            let Some(seats) = self.0.get_mut(chunk) else { continue };
            seats.retain(|other| *other != seat);
            seats.is_empty().then(|| self.0.remove(chunk));
        }
    }
}

impl Audience {
    pub fn new(pacing: Pacing) -> Self {
        let (watchers, seats, chunks, picture) = Default::default();
        Self { pacing, watchers, seats, chunks, picture }
    }

    pub fn admit(&mut self, entity: EntityId, line: Line, known: BTreeMap<ChunkPos, u64>, now: Instant) {
        self.dismiss(entity);
        let seat = self.watchers.insert(Watcher::new(entity, line, known, self.pacing, now));
        self.chunks.add(seat, self.watchers[seat].known.keys().copied());
        self.seats.insert(entity, seat);
    }

    /// Cuts its line, if it has one.
    pub fn dismiss(&mut self, entity: EntityId) {
        if let Some(seat) = self.seats.remove(&entity) {
            self.chunks.remove(seat, self.watchers.remove(seat).known.keys());
        }
    }

    /// Takes in what has come, and returns those who have asked for something.
    pub fn listen(&mut self, now: Instant) -> Vec<EntityId> {
        let (mut asking, mut gone) = (Vec::new(), Vec::new());
        for (_, watcher) in &mut self.watchers {
            if !watcher.listen(now) {
                gone.push(watcher.entity);
            } else if !watcher.requests.is_empty() {
                asking.push(watcher.entity);
            }
        }
        gone.into_iter().for_each(|entity| self.dismiss(entity));
        asking
    }

    pub fn next_request(&mut self, entity: EntityId) -> Option<Signal> {
        self.watchers[*self.seats.get(&entity)?].requests.pop_front()
    }

    /// Call at the end of a tick.
    pub fn show(&mut self, scene: &mut Scene, now: Instant) {
        if self.watchers.is_empty() {
            self.picture = Picture::default();
            return scene.land.edited.clear();
        }
        let present = |(seat, watcher): (usize, &Watcher)| Some((seat, scene.land.key(watcher.entity)?));
        let present: Vec<_> = self.watchers.iter().filter_map(present).collect();
        for &(seat, key) in &present {
            self.chunks.remove(seat, self.watchers[seat].begin(&mut scene.land, key, now));
        }
        for (chunk, update) in self.picture.retake(scene, |chunk| self.chunks.0.contains_key(&chunk)) {
            let edited = !update.tiles.is_empty() || !update.terrain_json.is_empty();
            let (stamp, piece) = (edited.then(|| scene.land.stamp(chunk)), Piece::from(update));
            self.chunks.0[&chunk].iter().for_each(|seat| self.watchers[*seat].pass_on(chunk, &piece, stamp));
        }
        let mut fresh = BTreeMap::new();
        for (seat, key) in present {
            self.chunks.add(seat, self.watchers[seat].catch_up(scene, &mut fresh, now));
            self.watchers[seat].send(&mut scene.land, key, now);
        }
    }
}
