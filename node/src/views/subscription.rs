//! One feed from one region, with the picture that it keeps up to date and the viewers that look at it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use marchland_shared::{
    atlas::Roster,
    model::{NodeId, Owner, RegionId, SectionSize},
};

use super::{
    by_chunk::SharedUpdates,
    picture::Picture,
    turns::Turns,
    viewer::{End, Viewer},
};
use crate::line::{Ask, Batch, News, Seat, Signal};

/// A region says something twice a second, even while it does not tick.
const SILENCE: Duration = Duration::from_secs(3);
const PAUSED_AFTER: Duration = Duration::from_millis(1500);
/// How often the picture forgets the terrain that nobody sees any more.
const SWEEP_EVERY: Duration = Duration::from_secs(5);

/// Viewers that are to be put on another feed.
type Following = Vec<(Seat, Box<Viewer>)>;

pub struct Subscription {
    owner: Owner,
    /// `None` until the region has answered.
    feed: Option<(End, Option<NodeId>)>,
    received: u64,
    heard: Instant,
    /// When the last batch came.
    ticked: Instant,
    asks: Vec<Ask>,
    picture: Picture,
    /// Whether a batch has come since the last round of frames.
    has_news: bool,
    swept: Instant,
    viewers: BTreeMap<Seat, Box<Viewer>>,
    turns: Turns,
}

impl Subscription {
    pub fn new(region: RegionId, now: Instant) -> Self {
        let (owner, (asks, viewers)) = (Owner { region, node: String::new() }, Default::default());
        Self {
            owner,
            feed: None,
            received: 0,
            heard: now,
            ticked: now,
            asks,
            picture: Picture::new(),
            has_news: false,
            swept: now,
            viewers,
            turns: Turns::default(),
        }
    }

    pub fn opened(&mut self, end: End, owner: Owner, node: Option<NodeId>, now: Instant) {
        (self.feed, self.owner, self.heard) = (Some((end, node)), owner, now);
    }

    /// Whether this is, or will be, a feed from a region on this node.
    pub fn is_for(&self, region: RegionId, node: Option<NodeId>) -> bool {
        self.owner.region == region && self.feed.as_ref().is_none_or(|(_, its)| *its == node)
    }

    pub fn has(&self, seat: Seat) -> bool {
        self.viewers.contains_key(&seat)
    }

    pub fn seat(&mut self, seat: Seat, mut viewer: Box<Viewer>, now: Instant) {
        if viewer.sends_every_step() {
            self.picture.note_drift();
        }
        viewer.sit_down(seat, &mut self.asks, now);
        self.viewers.insert(seat, viewer);
    }

    /// Returns whether there is something new to ask of the region.
    pub fn take_from_gateway(&mut self, seat: Seat, signal: Signal, now: Instant) -> bool {
        let asked = self.asks.len();
        if self
            .viewers
            .get_mut(&seat)
            .is_some_and(|viewer| !viewer.take_signal(seat, signal, &mut self.asks, now))
        {
            self.viewers.remove(&seat);
            self.asks.push(Ask::Leave(seat));
        }
        self.asks.len() > asked
    }

    pub fn heard(&mut self, now: Instant) {
        self.heard = now;
    }

    pub fn take_heartbeat(&mut self, now: Instant) {
        (self.received, self.heard) = (self.received + 1, now);
    }

    /// Returns the viewers whose characters have gone to other regions with their sections.
    pub fn take_batch(&mut self, mut batch: Batch, size: SectionSize, now: Instant) -> Following {
        self.take_heartbeat(now);
        let (mut following, tick) = (Vec::new(), batch.tick);
        // First, while the picture still has the characters that have gone.
        for (seat, news) in std::mem::take(&mut batch.news) {
            let Some(viewer) = self.viewers.get_mut(&seat) else { continue };
            match news {
                News::Seated { rewound, location, count, state } => viewer.seated(
                    self.owner.clone(),
                    rewound,
                    location,
                    count.map(|count| count.wrapping_sub(tick)),
                    state,
                ),
                News::State(state) => viewer.set_state(state),
                News::Messages(messages) => viewer.tell(messages, tick, batch.saved_by, now),
                News::Moved if viewer.stand_up(&self.picture, size) => {
                    following.extend(self.viewers.remove_entry(&seat))
                }
                News::Moved | News::Gone => drop(self.viewers.remove(&seat)),
            }
        }
        self.picture.apply(batch);
        (self.has_news, self.ticked) = (true, now);
        following
    }

    pub fn has_news(&self) -> bool {
        self.has_news
    }

    /// Has viewers send frames of what has changed, for as long as `has_time`. The others catch up in a later round.
    /// Returns whether there is something to ask of the region.
    pub fn show(&mut self, now: Instant, has_time: impl Fn() -> bool) -> bool {
        if std::mem::take(&mut self.has_news) {
            let mut shared = SharedUpdates::default();
            self.turns.round(&mut self.viewers, |seat, viewer| {
                viewer.show(seat, &mut self.picture, &mut shared, &mut self.asks, now);
                has_time()
            });
            let wanted = self.picture.end_round();
            self.asks.extend((!wanted.is_empty()).then_some(Ask::Terrain(wanted)));
        }
        !self.asks.is_empty()
    }

    pub fn ask(&mut self) {
        if let Some((end, _)) = self.feed.as_mut().filter(|_| !self.asks.is_empty()) {
            end.send(Signal::Asks(std::mem::take(&mut self.asks)));
        }
    }

    /// Call a few times a second. Returns false if the feed is dead, or no longer needed.
    pub fn pulse(&mut self, roster: &Roster, now: Instant) -> bool {
        let is_paused = now - self.ticked >= PAUSED_AFTER;
        let gone = self.viewers.extract_if(.., |_, viewer| !viewer.pulse(is_paused, now));
        self.asks.extend(gone.map(|(seat, _)| Ask::Leave(seat)));
        self.ask();
        if now - self.swept >= SWEEP_EVERY {
            self.swept = now;
            let views =
                self.viewers.values().map(|viewer| viewer.views(&self.picture)).collect::<Option<Vec<_>>>();
            views.into_iter().for_each(|views| self.picture.keep_only(views.into_iter().flatten().flatten()));
        }
        let Some((end, _)) = &mut self.feed else { return true };
        end.send(Signal::Ack(self.received));
        !self.has_lost_its_node(roster) && now - self.heard < SILENCE && !self.viewers.is_empty()
    }

    pub fn has_lost_its_node(&self, roster: &Roster) -> bool {
        self.feed.as_ref().is_some_and(|(_, node)| node.is_none_or(|node| roster.state(node).is_none()))
    }

    /// Shows what has come so far, and returns the viewers that go on elsewhere. The others' lines are cut.
    pub fn close(mut self, size: SectionSize, now: Instant, has_time: impl Fn() -> bool) -> Following {
        self.show(now, has_time);
        let Self { viewers, picture, .. } = self;
        viewers
            .into_iter()
            .filter_map(|(seat, mut it)| it.stand_up(&picture, size).then_some((seat, it)))
            .collect()
    }
}
