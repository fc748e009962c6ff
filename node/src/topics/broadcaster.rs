//! Sending a node's publications to every node, once and in order.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use marchland_shared::{
    atlas::Roster,
    env::Env,
    mirror::Mirror,
    model::{Mailbox, Publication, limits::ByteBudget},
    net::{Address, Peers},
    wire::Shared,
};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    audience::Audience,
    backlog::{Backlog, Broadcast, Origin},
};

/// How long one publication is sent to a node that does not answer.
const PATIENCE: Duration = Duration::from_secs(10);
const ATTEMPT: Duration = Duration::from_secs(1);
const UNSENT_BYTES: usize = 64 << 20;
/// How long a teleport or a move waits for publications to arrive.
const FLUSH_LIMIT: Duration = Duration::from_millis(500);

/// The publications that some node lacks.
#[derive(Default)]
struct Unsent {
    publications: VecDeque<(Instant, Shared<Publication>)>,
    /// How many came before those.
    sent: u64,
    bytes: usize,
    /// How many each node has, of the nodes that a task is sending to.
    received: BTreeMap<Address, u64>,
}

impl Unsent {
    fn count(&self) -> u64 {
        self.sent + self.publications.len() as u64
    }

    fn trim(&mut self, now: Instant) {
        let least = self.received.values().min().copied().unwrap_or(u64::MAX);
        while let Some((_, publication)) = self.publications.pop_front_if(|(since, _)| {
            self.sent < least || now - *since > PATIENCE || self.bytes > UNSENT_BYTES
        }) {
            (self.sent, self.bytes) = (self.sent + 1, self.bytes - publication.size());
        }
    }
}

pub struct Broadcaster {
    env: Env,
    peers: Peers,
    mirror: Arc<Mirror>,
    address: Address,
    backlog: Arc<Backlog>,
    origin: Origin,
    audience: Mutex<Audience>,
    unsent: Mutex<Unsent>,
    /// A copy of [`Unsent::sent`].
    sent: watch::Sender<u64>,
}

impl Broadcaster {
    /// `address` and `backlog` are this node's own.
    pub fn new(
        env: Env,
        peers: Peers,
        mirror: Arc<Mirror>,
        address: Address,
        backlog: Arc<Backlog>,
    ) -> Arc<Self> {
        let (origin, (audience, unsent, sent)) = (env.random() as u64, Default::default());
        Arc::new(Self { env, peers, mirror, address, backlog, origin, audience, unsent, sent })
    }

    /// Runs until it is dropped, so that no node comes and goes unseen between two publications.
    pub async fn follow_roster(self: Arc<Self>) {
        self.mirror
            .wait_for_roster(|roster| {
                self.audience_in(roster);
                None
            })
            .await
    }

    fn audience_in(&self, roster: &Roster) -> Vec<Address> {
        let others =
            roster.nodes.values().map(|node| node.who.address.clone()).filter(|it| *it != self.address);
        let mut audience = self.audience.lock();
        audience.set_members(others.collect(), self.env.now());
        audience.nodes()
    }

    fn others(&self) -> Vec<Address> {
        self.audience_in(&self.mirror.read().roster)
    }

    pub fn publish(self: &Arc<Self>, publications: Vec<Publication>) {
        let (now, others, mut unsent) = (self.env.now(), self.others(), self.unsent.lock());
        let (publications, before): (Vec<_>, _) =
            (publications.into_iter().map(Shared::new).collect(), unsent.count());
        unsent.bytes += publications.iter().map(|it| it.size()).sum::<usize>();
        unsent.publications.extend(publications.iter().map(|it| (now, it.clone())));
        for node in others {
            unsent.received.entry(node.clone()).or_insert_with(|| {
                self.env.spawn(self.clone().send_all(node));
                before
            });
        }
        self.trim(&mut unsent);
        self.backlog.receive(Broadcast { origin: self.origin, first: before + 1, publications }, now);
    }

    fn trim(&self, unsent: &mut Unsent) {
        unsent.trim(self.env.now());
        self.sent.send_replace(unsent.sent);
    }

    /// Ends once a node has all that there is, or has left the audience.
    async fn send_all(self: Arc<Self>, node: Address) {
        let mut backoff = self.env.backoff();
        while let Some(broadcast) = self.next_for(&node) {
            if self.peers.call(&node, &broadcast, ATTEMPT).await.is_ok() {
                let last = broadcast.first + broadcast.publications.len() as u64 - 1;
                self.unsent.lock().received.insert(node.clone(), last);
            } else {
                self.audience.lock().note_silence(&node);
                backoff.pause().await;
            }
        }
    }

    fn next_for(&self, node: &Address) -> Option<Broadcast> {
        let (is_wanted, mut unsent) = (self.others().contains(node), self.unsent.lock());
        self.trim(&mut unsent);
        let received = unsent.received[node].max(unsent.sent);
        if !is_wanted || received == unsent.count() {
            unsent.received.remove(node);
            self.trim(&mut unsent);
            return None;
        }
        let lacking =
            unsent.publications.iter().skip((received - unsent.sent) as usize).map(|(_, it)| it.clone());
        let mut room = ByteBudget::default();
        let publications = lacking.take_while(|it| room.take(it.size())).collect();
        Some(Broadcast { origin: self.origin, first: received + 1, publications })
    }

    /// Runs `then` once every node has what these senders have published so far, or that has taken too long.
    pub fn after_flush(
        &self,
        env: &Env,
        is_sender: impl Fn(Mailbox) -> bool,
        then: impl FnOnce() + Send + 'static,
    ) {
        let unsent = self.unsent.lock();
        let last = unsent
            .publications
            .iter()
            .rposition(|(_, it)| is_sender(it.from))
            .map(|at| unsent.sent + at as u64);
        drop(unsent);
        let Some(last) = last else { return then() };
        let (mut sent, clock) = (self.sent.subscribe(), env.clone());
        env.spawn(async move {
            clock.timeout(FLUSH_LIMIT, async { sent.wait_for(|sent| *sent > last).await.is_ok() }).await;
            then();
        });
    }
}
