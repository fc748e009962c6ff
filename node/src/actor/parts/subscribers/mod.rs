//! The players who watch a region, and the frames that they are sent.
//!
//! A tick costs what has changed and who watches that, not what is in view. Nothing here waits: a
//! player whose gateway has not taken its frames gets none, and is owed a snapshot instead.

mod frames;
mod subscriber;
mod updates;

use std::{collections::BTreeMap, time::Instant};

use marchland_shared::model::{ChunkPos, EntityId, SoftArrival};
use rustc_hash::FxHashMap;
use slab::Slab;

use self::{subscriber::Subscriber, updates::ShownEntities};
use crate::line::{Line, Signal};

/// How fast the players in a node's regions are given the world.
#[derive(Clone, Copy, Debug)]
pub struct Pacing {
    pub arrival: SoftArrival,
    /// Chunks a second for each player, as is the next. 0 is no limit.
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

pub struct Subscribers {
    pacing: Pacing,
    subscribers: Slab<Subscriber>,
    indexes: BTreeMap<EntityId, usize>,
    chunks: Watched,
    shown: ShownEntities,
}

/// For each chunk, the indexes of the subscribers that have it. It is never iterated, so its order affects nothing.
#[derive(Default)]
struct Watched(FxHashMap<ChunkPos, Vec<usize>>);

impl Watched {
    fn add(&mut self, index: usize, chunks: impl IntoIterator<Item = ChunkPos>) {
        chunks.into_iter().for_each(|chunk| self.0.entry(chunk).or_default().push(index));
    }

    fn remove<'a>(&mut self, index: usize, chunks: impl IntoIterator<Item = &'a ChunkPos>) {
        for chunk in chunks {
            let Some(indexes) = self.0.get_mut(chunk) else { continue };
            indexes.retain(|other| *other != index);
            indexes.is_empty().then(|| self.0.remove(chunk));
        }
    }
}

impl Subscribers {
    pub fn new(pacing: Pacing) -> Self {
        let (subscribers, indexes, chunks, shown) = Default::default();
        Self { pacing, subscribers, indexes, chunks, shown }
    }

    pub fn is_empty(&self) -> bool {
        self.subscribers.is_empty()
    }

    pub fn arrival(&self) -> SoftArrival {
        self.pacing.arrival
    }

    /// Starts sending frames for a character. `known` has the chunks that its client holds, with their stamps.
    pub fn admit(&mut self, entity: EntityId, line: Line, known: BTreeMap<ChunkPos, u64>, now: Instant) {
        self.dismiss(entity);
        let index = self.subscribers.insert(Subscriber::new(entity, line, known, self.pacing, now));
        self.chunks.add(index, self.subscribers[index].known.keys().copied());
        self.indexes.insert(entity, index);
    }

    /// Cuts its line, if it has one.
    pub fn dismiss(&mut self, entity: EntityId) {
        if let Some(index) = self.indexes.remove(&entity) {
            self.chunks.remove(index, self.subscribers.remove(index).known.keys());
        }
    }

    /// Takes in what has come, and returns those who have asked for something.
    pub fn listen(&mut self, now: Instant) -> Vec<EntityId> {
        let (mut asking, mut gone) = (Vec::new(), Vec::new());
        for (_, subscriber) in &mut self.subscribers {
            if !subscriber.listen(now) {
                gone.push(subscriber.entity);
            } else if !subscriber.requests.is_empty() {
                asking.push(subscriber.entity);
            }
        }
        gone.into_iter().for_each(|entity| self.dismiss(entity));
        asking
    }

    pub fn next_request(&mut self, entity: EntityId) -> Option<Signal> {
        self.subscribers[*self.indexes.get(&entity)?].requests.pop_front()
    }
}
