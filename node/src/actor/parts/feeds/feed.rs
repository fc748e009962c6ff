//! One node's feed: which chunks it covers, which entities it has been sent, and its next batch.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use marchland_shared::model::{ChunkPos, ChunkRect, EntityId, Progress, limits::PART_BYTES};
use rustc_hash::FxHashMap;

use super::shown::ShownEntities;
use crate::{
    game::Rules,
    line::{Ask, Batch, ChunkEdit, ChunkTerrain, Line, News, Seat, Signal},
    state::{ChunkGrid, EditedColumns, RegionState, Slot},
};

/// A node acknowledges twice a second.
const SILENCE: Duration = Duration::from_secs(3);
/// A node that is this many batches behind is given up on. It then starts again from what there is.
const UNACKNOWLEDGED: u64 = 100;
/// Entities that are new to the node, and terrain, wait while it is this many batches behind.
const BUSY: u64 = 30;
/// How many chunks a player sees at view distance 2.
const SMALL_VIEW_CHUNKS: usize = 25;
/// How many chunks are encoded ahead of one batch, at most.
const ENCODED_AHEAD: usize = 4096;

pub struct Feed {
    line: Line,
    acknowledged: u64,
    heard: Instant,
    characters: BTreeMap<Seat, EntityId>,
    /// How many of the node's players see each chunk.
    coverage: ChunkGrid<u32>,
    /// The views that have moved since the last batch, in order: from which chunks, and to which.
    moved_views: Vec<(Option<ChunkRect>, Option<ChunkRect>)>,
    /// By slot: whether the node has the entity.
    has: Vec<bool>,
    /// Entities that the node may lack, or may no longer need.
    unchecked: Vec<Slot>,
    /// The chunks whose terrain the node waits for, oldest first.
    wanted: Vec<ChunkPos>,
    /// The JSON of some of those, for this tick only.
    encoded: FxHashMap<ChunkPos, String>,
    next: Batch,
}

impl Feed {
    pub fn new(line: Line, now: Instant) -> Self {
        let (characters, coverage, moved_views, has, unchecked, wanted, encoded, next) = Default::default();
        Self {
            line,
            acknowledged: 0,
            heard: now,
            characters,
            coverage,
            moved_views,
            has,
            unchecked,
            wanted,
            encoded,
            next,
        }
    }

    /// What the node has asked since the last call, or `None` if the feed is dead.
    pub fn listen(&mut self, now: Instant) -> Option<Vec<Ask>> {
        let mut all = Vec::new();
        while let Some(signal) = self.line.inlet.try_receive() {
            match signal {
                Signal::Ack(count) => (self.acknowledged, self.heard) = (count, now),
                Signal::Asks(asks) => all.extend(asks),
                _ => return None,
            }
        }
        (now - self.heard < SILENCE && self.behind() < UNACKNOWLEDGED).then_some(all)
    }

    fn behind(&self) -> u64 {
        self.line.outlet.sent().saturating_sub(self.acknowledged)
    }

    pub fn character(&self, seat: Seat) -> Option<EntityId> {
        self.characters.get(&seat).copied()
    }

    pub fn characters(&self) -> impl Iterator<Item = EntityId> {
        self.characters.values().copied()
    }

    pub fn seat(&mut self, seat: Seat, character: EntityId) {
        self.characters.insert(seat, character);
    }

    /// `view` is what the seat's player saw.
    pub fn unseat(&mut self, seat: Seat, view: Option<ChunkRect>, why: News) {
        self.characters.remove(&seat);
        self.move_view(view, None);
        self.tell(seat, why);
    }

    pub fn tell(&mut self, seat: Seat, news: News) {
        self.next.news.push((seat, news));
    }

    pub fn move_view(&mut self, from: Option<ChunkRect>, to: Option<ChunkRect>) {
        self.moved_views.extend((from != to).then_some((from, to)));
    }

    pub fn want(&mut self, chunks: Vec<ChunkPos>) {
        self.wanted.extend(chunks);
    }

    fn covers(&self, chunk: ChunkPos) -> bool {
        self.coverage.get(chunk).is_some_and(|players| *players > 0)
    }

    fn has_room(&self) -> bool {
        self.next.bytes < PART_BYTES && self.behind() < BUSY
    }

    /// Counts the strips of chunks that views have gained and lost.
    pub fn apply_coverage(&mut self, state: &RegionState) {
        let moved = std::mem::take(&mut self.moved_views);
        // When a whole crowd sits down, it costs less to check every entity than to look into every chunk.
        let new_views = moved.iter().filter(|(from, _)| from.is_none()).count();
        let checks_all = new_views * SMALL_VIEW_CHUNKS > state.entities().slots().len();
        if checks_all {
            self.unchecked.extend(state.entities().slots());
        }
        for (from, to) in moved {
            for strip in to.into_iter().flat_map(|to| to.without(from)) {
                let newly = state.edited_chunks(strip).filter(|chunk| !self.covers(*chunk));
                let edits: Vec<_> = newly
                    .map(|chunk| ChunkEdit { chunk, stamp: state.stamp(chunk), tiles: Vec::new() })
                    .collect();
                self.next.edits.extend(edits);
                self.count(state, strip, 1, checks_all);
            }
            from.into_iter()
                .flat_map(|from| from.without(to))
                .for_each(|strip| self.count(state, strip, -1, checks_all));
        }
    }

    fn count(&mut self, state: &RegionState, strip: ChunkRect, by: i32, checks_all: bool) {
        self.coverage.edit_rect(strip, |chunk, players| {
            let before = std::mem::replace(players, players.saturating_add_signed(by));
            if !checks_all && (before == 0 || *players == 0) {
                self.unchecked.extend(state.entities().occupants(chunk).iter().map(|occupant| occupant.slot));
            }
        });
    }

    pub fn add_entities(&mut self, state: &RegionState, shown: &ShownEntities) {
        self.has.resize(state.entities().slots().len(), false);
        let is_covered = |this: &Self, slot| shown.chunk(slot).is_some_and(|chunk| this.covers(chunk));
        for difference in shown.differences() {
            let (slot, covered) = (difference.slot, is_covered(self, difference.slot));
            let number = slot.index() as u32;
            if self.has[slot.index()] && covered && !difference.replaced {
                self.next.steered.extend(difference.steered.map(|pose| (number, pose)));
                if let Some(details) = shown.details(state, difference) {
                    self.next.bytes += details.size();
                    self.next.changed.push((number, details.clone()));
                }
                continue;
            }
            self.next.left.extend(std::mem::take(&mut self.has[slot.index()]).then_some(number));
            self.unchecked.extend(covered.then_some(slot));
        }
        // Changes cannot wait, so they do not count against arrivals, or a busy region would never send any.
        let changes = std::mem::take(&mut self.next.bytes);
        for slot in std::mem::take(&mut self.unchecked) {
            match (self.has[slot.index()], is_covered(self, slot)) {
                (true, false) => {
                    self.has[slot.index()] = false;
                    self.next.left.push(slot.index() as u32);
                }
                (false, true) if !self.has_room() => self.unchecked.push(slot),
                (false, true) => {
                    let Some(sighting) = shown.sighting(state, slot) else { continue };
                    self.has[slot.index()] = true;
                    self.next.bytes += 128 + sighting.details.size();
                    self.next.arrived.push((slot.index() as u32, sighting));
                }
                _ => {}
            }
        }
        self.unchecked.sort_unstable_by_key(|slot| slot.index());
        self.unchecked.dedup();
        self.next.incomplete = !self.unchecked.is_empty();
        self.next.bytes += changes;
    }

    pub fn due_terrain(&self, state: &RegionState) -> Vec<ChunkPos> {
        let is_due = |chunk: &ChunkPos| state.terrain(*chunk).is_some() && self.covers(*chunk);
        let most = if self.behind() < BUSY { ENCODED_AHEAD } else { 0 };
        self.wanted.iter().copied().filter(is_due).take(most).collect()
    }

    pub fn offer_terrain(&mut self, encoded: Vec<(ChunkPos, String)>) {
        self.encoded.extend(encoded);
    }

    pub fn add_terrain(&mut self, state: &RegionState, rules: &Rules, edited: &EditedColumns) {
        for (&chunk, columns) in edited {
            if self.covers(chunk) {
                let tile = |column: &Option<u8>| Some(((*column)?, state.tile_json(chunk, (*column)?)?));
                let tiles: Vec<_> = columns.iter().map(tile).collect::<Option<_>>().unwrap_or_default();
                self.next.bytes += tiles.iter().map(|(_, json)| json.len()).sum::<usize>();
                self.next.edits.push(ChunkEdit { chunk, stamp: state.stamp(chunk), tiles });
            }
        }
        let (others, mut encoded) = (std::mem::take(&mut self.next.bytes), std::mem::take(&mut self.encoded));
        for chunk in std::mem::take(&mut self.wanted) {
            if !self.covers(chunk) {
                self.next.terrain.push((chunk, None));
            } else if self.has_room() && state.is_loaded(chunk) {
                let encode = || state.terrain(chunk).map(|it| rules.logic.terrain_json(it));
                let json = encoded.remove(&chunk).or_else(encode).unwrap_or_default();
                self.next.bytes += 32 + json.len();
                self.next.terrain.push((chunk, Some(ChunkTerrain { stamp: state.stamp(chunk), json })));
            } else {
                self.wanted.push(chunk);
            }
        }
        self.next.bytes += others;
    }

    pub fn send(&mut self, tick: u64, saved_by: Progress) {
        let batch = Batch { tick, saved_by, ..std::mem::take(&mut self.next) };
        self.line.outlet.send(Signal::Batch(batch.into()));
    }

    pub fn send_heartbeat(&mut self) {
        self.line.outlet.send(Signal::Ack(self.line.inlet.received()));
    }
}
