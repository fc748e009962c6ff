//! One player who is attached: what the client has, and what it is owed.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use marchland_shared::{
    model::{ChunkPos, ChunkRect, EntityId, limits},
    rate_limit::RateLimit,
};

use super::{Pacing, updates::snapshot};
use crate::{
    game::Rules,
    line::{EncodedChunk, Frame, FrameBody, FrameHead, Line, Signal, WINDOW},
    state::{EntityKey, RegionState},
};

/// An empty frame shows the gateway that the region runs.
const HEARTBEAT: Duration = Duration::from_millis(500);
const SILENCE: Duration = Duration::from_secs(3);
/// The most bytes of whole chunks in one frame. None are sent while half of the window is unacknowledged.
const CHUNK_BYTES: usize = 256 << 10;
/// The largest ring of a view.
const RING: u32 = 256;

pub struct Subscriber {
    pub entity: EntityId,
    line: Line,
    acked: u64,
    heard: Instant,
    /// Inputs and changes of view, in order.
    pub requests: VecDeque<Signal>,
    /// The chunks that the client has, with their stamps.
    pub known: BTreeMap<ChunkPos, u64>,
    /// Those that it has missed an update of. However many it missed, it is owed one snapshot.
    stale: BTreeSet<ChunkPos>,
    /// The chunks that the client lacks, the nearest last.
    wanted: Vec<ChunkPos>,
    /// The middle and the radius that `wanted` is for.
    view: Option<(ChunkPos, u32)>,
    /// While the view grows: the radius that is sent at once, and how many chunks beyond it are sent each tick.
    pace: Option<(u32, u32)>,
    /// The bits of the player's own attributes that have changed.
    private: u64,
    loads: RateLimit,
    sends: RateLimit,
    /// The body of this tick's frame, unless the window is full.
    body: Option<FrameBody>,
    last: Option<(FrameHead, Instant)>,
}

impl Subscriber {
    /// The rate limits start empty, so that attaching again gains nothing.
    pub fn new(
        entity: EntityId,
        line: Line,
        known: BTreeMap<ChunkPos, u64>,
        pacing: Pacing,
        now: Instant,
    ) -> Self {
        let (acked, requests, wanted, view, pace, body, last) = Default::default();
        let loads = RateLimit::empty(pacing.chunk_load_rate, RING.max(pacing.chunk_load_rate / 4), now);
        let sends = RateLimit::empty(pacing.chunk_send_rate, pacing.chunk_send_rate.div_ceil(4), now);
        let stale = known.keys().copied().collect();
        Self {
            entity,
            line,
            acked,
            heard: now,
            requests,
            known,
            stale,
            wanted,
            view,
            pace,
            private: u64::MAX,
            loads,
            sends,
            body,
            last,
        }
    }

    /// False if the line is dead.
    pub fn listen(&mut self, now: Instant) -> bool {
        while let Some(signal) = self.line.try_receive() {
            match signal {
                Signal::Ack(frames) => (self.acked, self.heard) = (frames, now),
                Signal::Input(..) | Signal::View(_) if self.requests.len() < 2 * limits::PENDING_INPUTS => {
                    self.requests.push_back(signal)
                }
                _ => return false,
            }
        }
        now - self.heard < SILENCE
    }

    fn unacked(&self) -> u64 {
        self.line.sent.saturating_sub(self.acked)
    }

    /// Begins this tick's frame, and returns the chunks that it withdraws.
    pub fn begin(&mut self, state: &mut RegionState, key: EntityKey, now: Instant) -> &[ChunkPos] {
        self.private |= state[key].attrs.unshown;
        if self.unacked() >= WINDOW {
            return &[];
        }
        let (mut body, middle) = (FrameBody::default(), state[key].chunk());
        let radius = state.with_stay(key, |stay, view| {
            let walked = self.last.is_some_and(|(head, _)| head.arrivals == stay.arrivals);
            if let Some((from, _)) = self.view.filter(|(from, _)| walked && *from != middle) {
                // On credit, so that a step while the view is still growing withdraws nothing.
                stay.sight.follow(from, middle, |chunks| self.loads.borrow(chunks, now));
            }
            stay.sight.load(|chunks| self.loads.take(chunks, now));
            let all_sent = self.wanted.is_empty() && self.view.is_some_and(|(_, radius)| radius == view);
            self.pace = stay.sight.pace(view).or(self.pace.filter(|_| !all_sent));
            body.words = std::mem::take(&mut stay.unsent).into();
            stay.sight.loaded()
        });
        let (entity, radius) = (&state[key], radius.unwrap_or_default());
        body.private = entity.attrs.shown(&entity.class, std::mem::take(&mut self.private), true);

        if self.view.replace((middle, radius)) != Some((middle, radius)) {
            body.withdrawn = self
                .known
                .extract_if(.., |chunk, _| chunk.distance(middle) > radius)
                .map(|it| it.0)
                .collect();
            self.stale.retain(|chunk| chunk.distance(middle) <= radius);
            self.wanted = ChunkRect::around(middle, radius)
                .chunks()
                .filter(|chunk| !self.known.contains_key(chunk))
                .collect();
            self.wanted.sort_by_key(|chunk| std::cmp::Reverse(chunk.distance(middle)));
        }
        &self.body.insert(body).withdrawn
    }

    pub fn pass_on(&mut self, chunk: ChunkPos, piece: &EncodedChunk, stamp: Option<u64>) {
        let Some(body) = self.body.as_mut().filter(|_| !self.stale.contains(&chunk)) else {
            self.stale.insert(chunk);
            return;
        };
        body.pieces.push(piece.clone());
        if let Some(stamp) = stamp {
            self.known.insert(chunk, stamp);
            body.stamps.push((chunk, stamp));
        }
    }

    /// Adds the snapshots that it is owed, and returns the chunks that are new to it.
    pub fn catch_up(
        &mut self,
        state: &RegionState,
        rules: &Rules,
        fresh: &mut BTreeMap<ChunkPos, (EncodedChunk, u64)>,
        now: Instant,
    ) -> Vec<ChunkPos> {
        let (mut bytes, mut added, busy) = (0, Vec::new(), self.unacked() >= WINDOW / 2);
        let (Some(body), Some((middle, _)), false) = (&mut self.body, self.view, busy) else { return added };
        self.stale.retain(|&chunk| {
            if bytes >= CHUNK_BYTES || !state.is_loaded(chunk) {
                return true;
            }
            let stamp = state.stamp(chunk);
            let edited = self.known.insert(chunk, stamp) != Some(stamp);
            body.stamps.extend(edited.then_some((chunk, stamp)));
            bytes +=
                body.pieces.push_mut(snapshot(state, rules, chunk, false, edited).into()).protobuf().len();
            false
        });
        let (near, mut quota) = self.pace.unwrap_or((u32::MAX, 0));
        for at in (0..self.wanted.len()).rev() {
            let chunk = self.wanted[at];
            if !state.is_loaded(chunk) {
                continue;
            }
            let paced = chunk.distance(middle) > near;
            if bytes >= CHUNK_BYTES || (paced && quota == 0) || !self.sends.take(1, now) {
                break;
            }
            quota -= u32::from(paced);
            let whole = || (snapshot(state, rules, chunk, true, true).into(), state.stamp(chunk));
            let (piece, stamp) = fresh.entry(chunk).or_insert_with(whole).clone();
            bytes += body.pieces.push_mut(piece).protobuf().len();
            body.stamps.push((chunk, stamp));
            self.known.insert(chunk, stamp);
            added.push(self.wanted.remove(at));
        }

        added
    }

    pub fn send(&mut self, state: &mut RegionState, key: EntityKey, now: Instant) {
        let (Some(body), location) = (self.body.take(), state.location(key)) else { return };
        state.with_stay(key, |stay, view| {
            let head = FrameHead { location, view, last_input: stay.last_input, arrivals: stay.arrivals };
            let shows = self.last.is_none_or(|(last, _)| last != head)
                || body.changes_the_view()
                || !body.words.is_empty();
            if shows || self.last.is_some_and(|(_, at)| now - at >= HEARTBEAT) {
                (self.last, stay.unattended, stay.continuity) = (Some((head, now)), 0, None);
                stay.beat = stay.beat.saturating_add(shows.into());
                self.line.send(Signal::Frame(Frame { beat: stay.beat, head, body }.into()));
            }
        });
    }
}
