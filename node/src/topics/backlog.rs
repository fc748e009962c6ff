//! What has lately been published, anywhere, in the order that it reached this node.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use marchland_shared::{
    model::{Channel, Mailbox, Payload, Publication, StoreIndex},
    protocol::{Call, Method},
    wire::Shared,
};
use minicbor::{Decode, Encode};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

/// Longer than a client may read nothing, take to resume, or a node try to send.
const KEPT_FOR: Duration = Duration::from_secs(30);
const KEPT_BYTES: usize = 64 << 20;
/// A node that has sent nothing for this long is forgotten. No copy of a call comes so late.
const ORIGINS_KEPT_FOR: Duration = Duration::from_secs(120);

/// One run of one node's process.
pub type Origin = u64;
/// A publication's place in a backlog.
pub type Position = u64;
/// For each node, the number of the last of its publications that has been dealt with.
pub type Numbers = BTreeMap<Origin, u64>;

/// Some of one node's publications, with consecutive numbers.
#[derive(Debug, Encode, Decode)]
pub struct Broadcast {
    #[n(0)]
    pub origin: Origin,
    /// From 1.
    #[n(1)]
    pub first: u64,
    #[n(2)]
    pub publications: Vec<Shared<Publication>>,
}

impl Call for Broadcast {
    const METHOD: Method = Method::Broadcast;
    type Reply = ();
}

pub struct Entry {
    pub publication: Shared<Publication>,
    pub origin: Origin,
    pub number: u64,
    came: Instant,
}

#[derive(Default)]
struct ChannelLog {
    positions: VecDeque<Position>,
    listeners: BTreeSet<usize>,
}

#[derive(Default)]
pub struct Backlog(Mutex<State>);

#[derive(Default)]
pub struct State {
    entries: VecDeque<Entry>,
    first: Position,
    bytes: usize,
    channels: BTreeMap<Channel, ChannelLog>,
    listeners: slab::Slab<Arc<Notify>>,
    /// The last number from each node, and when it came.
    origins: BTreeMap<Origin, (u64, Instant)>,
    /// The index and the position of each sender's last entry.
    senders: BTreeMap<Mailbox, (StoreIndex, Position)>,
}

impl Backlog {
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub fn receive(&self, Broadcast { origin, first, publications }: Broadcast, now: Instant) {
        let mut state = self.lock();
        for (publication, number) in publications.into_iter().zip(first..) {
            let last = state.origins.entry(origin).or_insert((0, now));
            if number > last.0 {
                *last = (number, now);
                state.push(Entry { publication, origin, number, came: now });
            }
        }
        state.trim(now);
    }
}

impl State {
    fn push(&mut self, entry: Entry) {
        let (position, Publication { channel, from, index, payload }) = (self.end(), &*entry.publication);
        // Subscriptions have versions of their own.
        if let Payload::Notice(_) = payload {
            if self.senders.get(from).is_some_and(|(later, _)| later > index) {
                return;
            }
            self.senders.insert(*from, (*index, position));
        }
        let log = self.channels.entry(channel.clone()).or_default();
        log.positions.push_back(position);
        log.listeners.iter().for_each(|listener| self.listeners[*listener].notify_one());
        self.bytes += entry.publication.size();
        self.entries.push_back(entry);
    }

    fn trim(&mut self, now: Instant) {
        while let Some(entry) =
            self.entries.pop_front_if(|it| now - it.came > KEPT_FOR || self.bytes > KEPT_BYTES)
        {
            let Publication { channel, from, .. } = &*entry.publication;
            self.edit_channel(channel, |log| _ = log.positions.pop_front());
            if self.senders.get(from).is_some_and(|(_, last)| *last == self.first) {
                self.senders.remove(from);
            }
            (self.first, self.bytes) = (self.first + 1, self.bytes - entry.publication.size());
        }
        self.origins.retain(|_, (_, came)| now - *came < ORIGINS_KEPT_FOR);
    }

    fn edit_channel(&mut self, channel: &Channel, change: impl FnOnce(&mut ChannelLog)) {
        let log = self.channels.entry(channel.clone()).or_default();
        change(log);
        if log.positions.is_empty() && log.listeners.is_empty() {
            self.channels.remove(channel);
        }
    }

    /// The position that the next entry will have.
    pub fn end(&self) -> Position {
        self.first + self.entries.len() as u64
    }

    /// A channel's first entry from a position on.
    pub fn next(&self, channel: &Channel, from: Position) -> Option<(Position, &Entry)> {
        let positions = &self.channels.get(channel)?.positions;
        let position = *positions.get(positions.partition_point(|position| *position < from))?;
        Some((position, &self.entries[(position - self.first) as usize]))
    }

    /// All of a channel's entries.
    pub fn entries_of(&self, channel: &Channel) -> impl Iterator<Item = &Entry> {
        let positions = self.channels.get(channel).into_iter().flat_map(|log| &log.positions);
        positions.map(|position| &self.entries[(position - self.first) as usize])
    }

    /// The numbers of one who has dealt with every entry before a position.
    pub fn numbers(&self, position: Position) -> Numbers {
        let mut numbers: Numbers = self.origins.iter().map(|(origin, (last, _))| (*origin, *last)).collect();
        let later = self.entries.iter().skip(position.saturating_sub(self.first) as usize);
        numbers.extend(later.rev().map(|entry| (entry.origin, entry.number - 1)));
        numbers
    }

    pub fn add_listener(&mut self, waker: Arc<Notify>) -> usize {
        self.listeners.insert(waker)
    }

    /// Call once it listens to no channel.
    pub fn remove_listener(&mut self, listener: usize) {
        self.listeners.remove(listener);
    }

    pub fn set_listening(&mut self, listener: usize, channel: &Channel, listens: bool) {
        self.edit_channel(channel, |log| {
            _ = if listens { log.listeners.insert(listener) } else { log.listeners.remove(&listener) }
        });
    }
}
