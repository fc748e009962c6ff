//! One connection's place in its node's backlog. It holds no queue, so a slow client costs no memory.

use std::{collections::BTreeMap, sync::Arc};

use marchland_proto::play::Notice;
use marchland_shared::{
    model::{Channel, EntityId, Payload, StoreIndex, Subscriptions, limits},
    wire,
};
use tokio::sync::Notify;

use super::{
    backlog::{Backlog, Position, State},
    bookmark::Bookmark,
};

struct Cursor {
    next: Position,
    /// Of the commit that subscribed. What was committed earlier is not for this player.
    since: StoreIndex,
}

pub struct Listener {
    backlog: Arc<Backlog>,
    player: EntityId,
    id: usize,
    woken: Arc<Notify>,
    cursors: BTreeMap<Channel, Cursor>,
    /// Of the subscriptions that the cursors are for.
    version: u64,
    /// Where a new cursor starts. A publication may come before the word of a subscription that was committed first.
    floor: Position,
    /// What the client has dealt with at other gateways, and whom it has heard since.
    heard: Bookmark,
    has_brought_bookmark: bool,
    /// Of the entry that was taken last.
    last: Option<Position>,
    /// Whether that has yet to be written to the connection.
    is_unwritten: bool,
}

impl Listener {
    /// Hears what comes from now on, or with a client's bookmark what has come after that. Make it before the character's
    /// subscriptions are read, so that no change is missed.
    pub fn new(backlog: Arc<Backlog>, player: EntityId, bookmark: &[u8]) -> Self {
        let (woken, bookmark) = (Arc::<Notify>::default(), wire::decode::<Bookmark>(bookmark).ok());
        let mut state = backlog.lock();
        let (id, floor) =
            (state.add_listener(woken.clone()), if bookmark.is_some() { 0 } else { state.end() });
        state.set_listening(id, &Channel::Player(player), true);
        drop(state);
        let cursors = [(Channel::Player(player), Cursor { next: floor, since: StoreIndex(0) })].into();
        Self {
            backlog,
            player,
            id,
            woken,
            cursors,
            version: 0,
            floor,
            has_brought_bookmark: bookmark.is_some(),
            heard: bookmark.unwrap_or_default(),
            last: None,
            is_unwritten: false,
        }
    }

    /// Takes the subscriptions that the store has, and its index from before the character entered.
    pub fn begin(&mut self, subscriptions: &Subscriptions, index: StoreIndex) {
        if !self.has_brought_bookmark {
            self.heard = Bookmark::beginning_after(index);
        }
        let backlog = self.backlog.clone();
        let mut state = backlog.lock();
        self.follow(&mut state, subscriptions, StoreIndex(0));
        // A bookmark may reach back to before a subscription began.
        for entry in state.entries_of(&Channel::Player(self.player)) {
            if let Payload::Subscriptions(then, Some(added)) = &entry.publication.payload
                && then.version <= self.version
                && let Some(cursor) = self.cursors.get_mut(&Channel::Topic(added.clone()))
            {
                cursor.since = cursor.since.max(entry.publication.index);
            }
        }
        self.woken.notify_one();
    }

    fn follow(
        &mut self,
        state: &mut State,
        Subscriptions { version, topics }: &Subscriptions,
        since: StoreIndex,
    ) {
        if *version <= self.version {
            return;
        }
        self.version = *version;
        let has_ended =
            |channel: &Channel, _: &mut Cursor| matches!(channel, Channel::Topic(it) if !topics.contains(it));
        for (channel, cursor) in self.cursors.extract_if(.., has_ended) {
            state.set_listening(self.id, &channel, false);
            // If it subscribes again, it hears nothing twice.
            self.floor = self.floor.max(cursor.next);
        }
        for channel in topics.iter().cloned().map(Channel::Topic) {
            state.set_listening(self.id, &channel, true);
            self.cursors.entry(channel).or_insert(Cursor { next: self.floor, since });
        }
    }

    /// The next notice. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Notice {
        loop {
            // This runs each time that the connection's task wakes, so it takes no lock unless there is something new.
            self.woken.notified().await;
            if let Some(notice) = self.take() {
                self.woken.notify_one();
                return notice;
            }
        }
    }

    fn take(&mut self) -> Option<Notice> {
        let backlog = self.backlog.clone();
        let mut state = backlog.lock();
        loop {
            let waiting =
                self.cursors.iter_mut().filter_map(|(channel, it)| Some((state.next(channel, it.next)?, it)));
            let ((position, entry), cursor) = waiting.min_by_key(|((position, _), _)| *position)?;
            cursor.next = position + 1;
            let publication = entry.publication.clone();
            let is_past = publication.index < cursor.since || self.heard.covers(entry);
            match &publication.payload {
                // A bookmark comes from the client, so it must not hide the end of a subscription.
                Payload::Subscriptions(subscriptions, _) => {
                    self.follow(&mut state, subscriptions, publication.index)
                }
                Payload::Notice(_) if is_past || !self.heard.hear_in_order(&publication) => {}
                Payload::Notice(json) => {
                    self.is_unwritten = Some(position) > self.last;
                    self.last = self.last.max(Some(position));
                    let topic = if let Channel::Topic(topic) = &publication.channel {
                        topic.clone()
                    } else {
                        String::new()
                    };
                    return Some(Notice { json: json.clone(), topic });
                }
            }
        }
    }

    /// Call when the last notice has been handed to the connection.
    pub fn written(&mut self) {
        self.is_unwritten = false;
    }

    /// With this, another gateway goes on from here. Call it only after [`Self::begin`].
    pub fn bookmark(&self) -> Vec<u8> {
        let state = self.backlog.lock();
        let waiting =
            self.cursors.iter().filter_map(|(channel, cursor)| Some(state.next(channel, cursor.next)?.0));
        let position = match self.last {
            Some(last) if self.is_unwritten => last,
            last => waiting.min().unwrap_or(state.end()).max(last.map_or(0, |last| last + 1)),
        };
        let bookmark = wire::encode(&self.heard.advanced_to(state.numbers(position)));
        // One that did not fit in the client's request would end its stay.
        if bookmark.len() > limits::REQUEST_BYTES / 2 { Vec::new() } else { bookmark }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut state = self.backlog.lock();
        self.cursors.keys().for_each(|channel| state.set_listening(self.id, channel, false));
        state.remove_listener(self.id);
    }
}

#[cfg(test)]
#[expect(clippy::disallowed_methods, reason = "any instant will do as a start")]
mod tests {
    use std::time::Instant;

    use marchland_shared::{
        model::{Mailbox, Publication},
        wire::Shared,
    };

    use super::*;
    use crate::topics::{Broadcast, bookmark::NAMED_SENDERS};

    const START: StoreIndex = StoreIndex(0);
    const ADA: EntityId = EntityId::from_bytes([1; 16]);

    /// Each of `sent` is a node, the number that it gives the publication, a sender, and the index of its commit.
    fn receive(backlog: &Backlog, channel: Channel, payload: Option<Payload>, sent: &[(u64, u64, u8, u64)]) {
        for &(origin, first, sender, index) in sent {
            let payload = payload.clone().unwrap_or(Payload::Notice(index.to_string()));
            let from = Mailbox::Entity(EntityId::from_bytes([sender; 16]));
            let publications = vec![Shared::new(Publication {
                channel: channel.clone(),
                from,
                payload,
                index: StoreIndex(index),
            })];
            backlog.receive(Broadcast { origin, first, publications }, Instant::now());
        }
    }

    fn publish(backlog: &Backlog, sent: &[(u64, u64, u8, u64)]) {
        receive(backlog, Channel::Topic("chat".into()), None, sent);
    }

    fn chat() -> Subscriptions {
        Subscriptions { version: 1, topics: ["chat".into()].into() }
    }

    fn subscribed() -> Option<Payload> {
        Some(Payload::Subscriptions(chat(), Some("chat".into())))
    }

    fn heard(listener: &mut Listener) -> Vec<String> {
        std::iter::from_fn(|| listener.take().inspect(|_| listener.written())).map(|it| it.json).collect()
    }

    #[test]
    fn copies_and_what_a_senders_later_word_has_overtaken_are_dropped() {
        let backlog = Arc::<Backlog>::default();
        let mut listener = Listener::new(backlog.clone(), ADA, &[]);
        listener.begin(&chat(), START);
        publish(&backlog, &[(1, 1, 7, 10), (1, 1, 7, 10), (2, 1, 7, 30), (1, 2, 7, 20), (1, 3, 8, 21)]);
        assert_eq!(heard(&mut listener), ["10", "30", "21"]);
    }

    #[test]
    fn a_subscription_holds_from_its_commit_however_late_its_word_comes() {
        let backlog = Arc::<Backlog>::default();
        let mut listener = Listener::new(backlog.clone(), ADA, &[]);
        publish(&backlog, &[(1, 1, 7, 10), (1, 2, 7, 30)]);
        receive(&backlog, Channel::Player(ADA), subscribed(), &[(2, 1, 1, 20)]);
        assert_eq!(heard(&mut listener), ["30"]);
    }

    #[test]
    fn no_bookmark_gives_what_came_before_a_subscription_or_after_it() {
        let backlog = Arc::<Backlog>::default();
        publish(&backlog, &[(1, 1, 7, 10), (1, 2, 7, 30)]);
        receive(&backlog, Channel::Player(ADA), subscribed(), &[(2, 1, 1, 20)]);
        let mut listener = Listener::new(
            backlog.clone(),
            ADA,
            &wire::encode(&Bookmark::default().advanced_to([(2, u64::MAX)].into())),
        );
        listener.begin(&chat(), START);
        let ended = Payload::Subscriptions(Subscriptions { version: 2, ..Default::default() }, None);
        // Its later word has overtaken this.
        receive(&backlog, Channel::Topic("other".into()), None, &[(3, 1, 1, 45)]);
        receive(&backlog, Channel::Player(ADA), Some(ended), &[(2, 2, 1, 40)]);
        publish(&backlog, &[(1, 3, 7, 50)]);
        assert_eq!(heard(&mut listener), ["30"]);
    }

    #[test]
    fn a_bookmark_from_a_gateway_that_missed_a_node_gives_nothing_twice_or_late() {
        let [young, old] = [(); 2].map(|()| Arc::<Backlog>::default());
        let mut listener = Listener::new(young.clone(), ADA, &[]);
        listener.begin(&chat(), StoreIndex(15));
        publish(&old, &[(1, 1, 6, 10), (1, 2, 7, 20), (1, 3, 8, 21), (2, 1, 7, 30)]);
        publish(&young, &[(2, 1, 7, 30)]);
        assert_eq!(heard(&mut listener), ["30"]);
        let mut listener = Listener::new(old, ADA, &listener.bookmark());
        listener.begin(&chat(), StoreIndex(40));
        assert_eq!(heard(&mut listener), ["21"]);
    }

    /// A client that is subscribed, at a gateway that has been sent `sent`.
    fn listening(bookmark: &[u8], sent: &[(u64, u64, u8, u64)]) -> Listener {
        let backlog = Arc::<Backlog>::default();
        let mut listener = Listener::new(backlog.clone(), ADA, bookmark);
        listener.begin(&chat(), START);
        publish(&backlog, sent);
        listener
    }

    #[test]
    fn a_senders_order_holds_at_gateways_that_never_got_its_later_word() {
        let mut first = listening(&[], &[(2, 1, 7, 30)]);
        assert_eq!(heard(&mut first), ["30"]);
        let mut second = listening(&first.bookmark(), &[(1, 1, 7, 20), (1, 2, 8, 21)]);
        assert_eq!(heard(&mut second), ["21"]);
        let mut third = listening(&second.bookmark(), &[(3, 1, 7, 25), (2, 2, 7, 40)]);
        assert_eq!(heard(&mut third), ["40"]);
    }

    #[test]
    fn a_senders_order_holds_when_a_bookmark_has_no_room_for_it() {
        const BASE: u64 = 1 << 60;
        let crowd: Vec<_> = (1..=u8::MAX).map(|it| (u64::MAX, it.into(), it, BASE + u64::from(it))).collect();
        let mut first = listening(&[], &crowd);
        assert_eq!(heard(&mut first).len(), crowd.len());
        let forgotten = BASE + (crowd.len() - NAMED_SENDERS) as u64;
        let mut second = listening(&first.bookmark(), &[(1, 1, 9, BASE), (1, 2, 0, forgotten)]);
        assert_eq!(heard(&mut second), [forgotten.to_string()]);
    }

    #[test]
    fn no_bookmark_is_given_that_would_not_fit_in_a_request() {
        let nodes: Vec<_> = (0..1000).map(|it| (u64::MAX - it, 1, 7, 10)).collect();
        let mut listener = listening(&[], &nodes);
        heard(&mut listener);
        assert!(listener.bookmark().is_empty());
    }

    #[test]
    fn a_late_subscription_brings_nothing_that_its_senders_later_word_has_overtaken() {
        let backlog = Arc::<Backlog>::default();
        let mut listener = Listener::new(backlog.clone(), ADA, &[]);
        publish(&backlog, &[(1, 1, 7, 30)]);
        receive(&backlog, Channel::Player(ADA), None, &[(1, 2, 7, 40)]);
        receive(&backlog, Channel::Player(ADA), subscribed(), &[(2, 1, 1, 20)]);
        assert_eq!(heard(&mut listener), ["40"]);
    }

    #[test]
    fn what_comes_late_from_before_a_connection_broke_is_not_heard_again() {
        let [lagging, next] = [(); 2].map(|()| Arc::<Backlog>::default());
        let mut listener = Listener::new(lagging.clone(), ADA, &[]);
        listener.begin(&chat(), StoreIndex(20));
        publish(&lagging, &[(1, 1, 7, 10)]);
        assert_eq!(heard(&mut listener), [""; 0]);
        publish(&next, &[(1, 1, 7, 10), (1, 2, 7, 20), (1, 3, 7, 30)]);
        let mut listener = Listener::new(next, ADA, &listener.bookmark());
        listener.begin(&chat(), StoreIndex(40));
        assert_eq!(heard(&mut listener), ["30"]);
    }

    #[test]
    fn a_bookmark_goes_on_at_a_gateway_that_got_things_in_another_order() {
        let [old, new] = [(); 2].map(|()| Arc::<Backlog>::default());
        let mut listener = Listener::new(old.clone(), ADA, &[]);
        listener.begin(&chat(), START);
        publish(&old, &[(1, 1, 7, 10), (2, 1, 8, 11), (1, 2, 7, 12)]);
        publish(&new, &[(2, 1, 8, 11), (3, 1, 9, 13), (1, 1, 7, 10), (1, 2, 7, 12)]);
        listener.take();
        listener.written();
        assert_eq!(listener.take().unwrap().json, "11", "it is taken, and never written");
        let mut listener = Listener::new(new, ADA, &listener.bookmark());
        listener.begin(&chat(), START);
        assert_eq!(heard(&mut listener), ["11", "13", "12"]);
    }
}
