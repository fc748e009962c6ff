//! One character that has a viewer: its player's requests, and how far it sees.

use std::{collections::VecDeque, time::Instant};

use marchland_shared::{
    model::{ChunkPos, ChunkRect, Disconnection, Progress, limits},
    rate_limit::RateLimit,
};

use super::{Pacing, feed::Feed};
use crate::{
    line::{News, PlayerState, Seat, Seating},
    state::{EntityKey, RegionState},
};

/// The largest ring of a view.
const RING: u32 = 256;
/// How many ticks' notices and refusals are sent to a viewer before it has said that its client keeps up.
const UNHEARD_TICKS: u32 = 8;

pub enum Request {
    Input(u64, String),
    View(u32),
}

pub type Requests = VecDeque<Request>;

pub struct Watcher {
    pub feed: usize,
    pub seat: Seat,
    requests: Requests,
    loads: RateLimit,
    rewound: bool,
    /// Whether the stay's beat counts ticks, as it does before cluster version 2.
    counts: bool,
    /// Whether the viewer has begun to send frames.
    is_watching: bool,
    unheard_ticks: u32,
    /// The character's chunk and its state, as the viewer was last told.
    last: Option<(ChunkPos, PlayerState)>,
}

impl Watcher {
    /// `None` unless the connection holds the character. The limit on loading starts empty, so that sitting down again
    /// gains nothing.
    pub fn new(
        feed: usize,
        seat: Seat,
        seating: Seating,
        state: &mut RegionState,
        progress: Option<Progress>,
        pacing: Pacing,
        now: Instant,
    ) -> Option<Self> {
        let key = state.key(seating.entity)?;
        state[key].avatar().filter(|avatar| avatar.is_held_by(seating.holder))?;
        let rewound = state.with_stay(key, |stay, _| {
            stay.last_input = stay.last_input.max(seating.last_input);
            stay.has_lost(seating.beat, progress.unwrap_or_default())
        })?;
        Some(Self {
            feed,
            seat,
            requests: VecDeque::new(),
            loads: RateLimit::empty(pacing.chunk_load_rate, RING.max(pacing.chunk_load_rate / 4), now),
            rewound,
            counts: progress.is_none(),
            is_watching: false,
            unheard_ticks: 0,
            last: None,
        })
    }

    /// The chunks that it has its feed cover.
    pub fn rect(&self) -> Option<ChunkRect> {
        self.last.map(|(middle, state)| ChunkRect::around(middle, state.radius))
    }

    /// Returns false if more are waiting than any gateway lets through.
    pub fn queue(&mut self, request: Request) -> bool {
        self.requests.push_back(request);
        self.requests.len() <= 2 * limits::PENDING_INPUTS
    }

    pub fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    pub fn swap_requests(&mut self, requests: Requests) -> Requests {
        std::mem::replace(&mut self.requests, requests)
    }

    pub fn heard(&mut self) {
        (self.is_watching, self.unheard_ticks) = (true, 0);
    }

    /// Moves the player's view on by a tick, and gives its feed whatever is new for the viewer.
    pub fn report(&mut self, state: &mut RegionState, key: EntityKey, feed: &mut Feed, now: Instant) {
        let (middle, before) = (state[key].chunk(), self.rect());
        let report = state.with_stay(key, |stay, view| {
            if let Some((from, _)) =
                self.last.filter(|(from, last)| *from != middle && last.arrivals == stay.arrivals)
            {
                // On credit, so that a step while the view is still growing withdraws nothing.
                stay.sight.follow(from, middle, |chunks| self.loads.borrow(chunks, now));
            }
            stay.sight.load(|chunks| self.loads.take(chunks, now));
            stay.beat += u64::from(self.counts);
            if self.is_watching {
                stay.continuity = None;
            }
            let keeps_up = self.unheard_ticks < UNHEARD_TICKS;
            if keeps_up {
                stay.unattended = 0;
                // A viewer may outlast its connection for a moment.
                stay.disconnected.take_if(|how| *how == Disconnection::Presumed);
            }
            let player = PlayerState {
                slot: key.slot().index() as u32,
                view,
                radius: stay.sight.loaded(),
                pace: stay.sight.pace(view),
                last_input: stay.last_input,
                arrivals: stay.arrivals,
            };
            (player, stay.beat, if keeps_up { std::mem::take(&mut stay.unsent) } else { VecDeque::new() })
        });
        let Some((player, beat, messages)) = report else { return };
        match self.last.replace((middle, player)) {
            None => {
                let (location, count) = (state.location(key), self.counts.then_some(beat));
                state.restate_subscriptions(key);
                feed.tell(self.seat, News::Seated { rewound: self.rewound, location, count, state: player });
            }
            Some((_, last)) if last != player => feed.tell(self.seat, News::State(player)),
            Some(_) => {}
        }
        if !messages.is_empty() {
            self.unheard_ticks += 1;
            feed.tell(self.seat, News::Messages(messages.into()));
        }
        feed.move_view(before, self.rect());
    }
}
