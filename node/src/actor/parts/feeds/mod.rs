//! The nodes that have players in a region, and the batch that each is sent every tick.
//!
//! A tick costs what has changed, times the number of those nodes, and a few steps for each player. Frames, snapshots
//! and slow clients cost the region nothing: [`crate::views`] sees to them.

mod feed;
mod shown;
mod watcher;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use marchland_shared::model::{ChunkPos, EntityId, Progress, SoftArrival};
use slab::Slab;

pub use self::watcher::{Request, Requests};
use self::{
    feed::Feed,
    shown::{ShownEntities, ShownPage},
    watcher::Watcher,
};
use crate::{
    game::Rules,
    line::{Ask, Line, News, Seat, Seating},
    state::{Entities, RegionState},
};

/// How often a region that does not tick shows that it is there.
const PAUSED_HEARTBEAT: Duration = Duration::from_millis(500);

/// How fast the players in a node's regions, and at its gateway, are given the world.
#[derive(Clone, Copy, Debug)]
pub struct Pacing {
    pub arrival: SoftArrival,
    /// Chunks a second for each player, as is the next. 0 is no limit.
    pub chunk_load_rate: u32,
    pub chunk_send_rate: u32,
    /// Bytes of motion a second for each client of protocol 3. 0 is no limit.
    pub client_rate: u32,
}

impl Pacing {
    pub const DEFAULT: Self = Self {
        arrival: SoftArrival { view_distance: 2, restore_ticks: 200 },
        chunk_load_rate: 500,
        chunk_send_rate: 250,
        client_rate: 64_000,
    };
}

pub struct Feeds {
    pacing: Pacing,
    feeds: Slab<Feed>,
    watchers: BTreeMap<EntityId, Watcher>,
    shown: ShownEntities,
    withheld: VecDeque<BTreeSet<EntityId>>,
    last_sent: Option<Instant>,
}

impl Feeds {
    pub fn new(pacing: Pacing) -> Self {
        let (feeds, watchers, shown, withheld) = Default::default();
        Self { pacing, feeds, watchers, shown, withheld, last_sent: None }
    }

    /// How many characters have a viewer.
    pub fn players(&self) -> usize {
        self.watchers.len()
    }

    pub fn is_empty(&self) -> bool {
        self.feeds.is_empty()
    }

    /// Whether some character is online, and a tick would show its player nothing.
    pub fn awaits_viewers(&self, state: &RegionState) -> bool {
        !self.withheld.is_empty()
            || state
                .entities()
                .iter()
                .any(|(_, it)| it.stay().is_some() && !self.watchers.contains_key(&it.id))
    }

    pub fn arrival(&self) -> SoftArrival {
        self.pacing.arrival
    }

    pub fn open(&mut self, line: Line, now: Instant) {
        self.feeds.insert(Feed::new(line, now));
    }

    /// Tells these characters' viewers nothing for now, so that they make no frames.
    pub fn withhold(&mut self, characters: BTreeSet<EntityId>) {
        self.withheld.push_back(characters);
    }

    /// Ends the oldest [`Self::withhold`].
    pub fn stop_withholding(&mut self) {
        self.withheld.pop_front();
    }

    /// Sends a character's viewer away, if it has one.
    pub fn dismiss(&mut self, entity: EntityId) {
        if let Some(watcher) = self.watchers.remove(&entity) {
            self.feeds[watcher.feed].unseat(watcher.seat, watcher.rect(), News::Gone);
        }
    }

    /// Takes in what has come. `progress` is the actor's, or `None` before cluster version 2.
    pub fn listen(&mut self, state: &mut RegionState, progress: Option<Progress>, now: Instant) {
        for index in self.feeds.iter().map(|(index, _)| index).collect::<Vec<_>>() {
            let Some(asks) = self.feeds[index].listen(now) else {
                self.feeds.remove(index).characters().for_each(|entity| drop(self.watchers.remove(&entity)));
                continue;
            };
            for ask in asks {
                match ask {
                    Ask::Sit(seat, seating) => self.seat(index, seat, seating, state, progress, now),
                    Ask::Leave(seat) => {
                        self.feeds[index].character(seat).into_iter().for_each(|it| self.dismiss(it))
                    }
                    Ask::Input(seat, number, json) => self.queue(index, seat, Request::Input(number, json)),
                    Ask::View(seat, view) => self.queue(index, seat, Request::View(view)),
                    Ask::Heard(seat) => self.watcher(index, seat).into_iter().for_each(Watcher::heard),
                    Ask::Terrain(chunks) => self.feeds[index].want(chunks),
                }
            }
        }
    }

    fn seat(
        &mut self,
        feed: usize,
        seat: Seat,
        seating: Seating,
        state: &mut RegionState,
        progress: Option<Progress>,
        now: Instant,
    ) {
        let Some(watcher) = Watcher::new(feed, seat, seating, state, progress, self.pacing, now) else {
            return self.feeds[feed].tell(seat, News::Gone);
        };
        self.dismiss(seating.entity);
        self.feeds[feed].seat(seat, seating.entity);
        self.watchers.insert(seating.entity, watcher);
    }

    fn watcher(&mut self, feed: usize, seat: Seat) -> Option<&mut Watcher> {
        self.watchers.get_mut(&self.feeds[feed].character(seat)?)
    }

    fn queue(&mut self, feed: usize, seat: Seat, request: Request) {
        if self.watcher(feed, seat).is_some_and(|watcher| !watcher.queue(request)) {
            self.feeds[feed].character(seat).into_iter().for_each(|entity| self.dismiss(entity));
        }
    }

    /// The characters whose players have asked for something.
    pub fn asking(&self) -> Vec<EntityId> {
        self.watchers
            .iter()
            .filter(|(_, watcher)| watcher.has_requests())
            .map(|(entity, _)| *entity)
            .collect()
    }

    pub fn take_requests(&mut self, entity: EntityId) -> Requests {
        self.watchers.get_mut(&entity).map(|it| it.swap_requests(Requests::new())).unwrap_or_default()
    }

    /// Call in the same tick as [`Self::take_requests`], with those that are left.
    pub fn put_back_requests(&mut self, entity: EntityId, requests: Requests) {
        self.watchers.get_mut(&entity).map(|watcher| watcher.swap_requests(requests));
    }

    /// Call in place of a tick that the region has to skip, so that its players are not taken elsewhere.
    pub fn keep_open(&mut self, now: Instant) {
        if self.last_sent.is_none_or(|last| now - last >= PAUSED_HEARTBEAT) {
            self.last_sent = Some(now);
            self.feeds.iter_mut().for_each(|(_, feed)| feed.send_heartbeat());
        }
    }

    /// Call at the end of each tick, whose soft changes `checkpoint` will hold.
    pub fn find_changes(&mut self, entities: &Entities, checkpoint: u32) {
        let mut pages = self.take_pages(entities);
        pages.iter_mut().for_each(|page| page.update(entities, checkpoint));
        self.put_pages_back(pages);
    }

    /// For a caller that updates each page itself. There are none while there is no feed.
    pub fn take_pages(&mut self, entities: &Entities) -> Vec<ShownPage> {
        let shown = std::mem::take(&mut self.shown);
        if self.feeds.is_empty() { Vec::new() } else { shown.into_pages(entities) }
    }

    pub fn put_pages_back(&mut self, pages: Vec<ShownPage>) {
        self.shown = pages.into();
    }

    /// The chunks that may go into this tick's batches, in order, for each feed that has any.
    pub fn due_terrain(&self, state: &RegionState) -> Vec<(usize, Vec<ChunkPos>)> {
        let due = self.feeds.iter().map(|(index, feed)| (index, feed.due_terrain(state)));
        due.filter(|(_, chunks)| !chunks.is_empty()).collect()
    }

    /// Saves a feed from encoding these chunks. No terrain may change before [`Self::send`].
    pub fn offer_terrain(&mut self, feed: usize, encoded: Vec<(ChunkPos, String)>) {
        self.feeds[feed].offer_terrain(encoded);
    }

    /// Sends each feed its batch, once the changes have been found.
    pub fn send(
        &mut self,
        state: &mut RegionState,
        rules: &Rules,
        tick: u64,
        saved_by: Progress,
        now: Instant,
    ) {
        let edited = state.take_unshown_terrain();
        if self.feeds.is_empty() {
            return;
        }
        self.last_sent = Some(now);
        self.watchers.retain(|entity, watcher| {
            let (feed, key) = (&mut self.feeds[watcher.feed], state.key(*entity));
            match key.filter(|key| state[*key].stay().is_some()) {
                Some(_) if self.withheld.iter().any(|characters| characters.contains(entity)) => {}
                Some(key) => watcher.report(state, key, feed, now),
                None => feed.unseat(watcher.seat, watcher.rect(), key.map_or(News::Moved, |_| News::Gone)),
            }
            key.is_some_and(|key| state[key].stay().is_some())
        });
        self.shown.marked().for_each(|key| state.mark_shown(key));
        for (_, feed) in &mut self.feeds {
            feed.apply_coverage(state);
            feed.add_entities(state, &self.shown);
            feed.add_terrain(state, rules, &edited);
            feed.send(tick, saved_by);
        }
    }
}
