//! The thread that takes in every feed's batches, and has the viewers make frames.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use futures::{
    FutureExt, StreamExt,
    stream::{self, AbortHandle, BoxStream, SelectAll},
};
use marchland_shared::{
    atlas::Atlas,
    env::Env,
    mirror::Mirror,
    model::{ClusterVersion, Owner, Section},
    protocol::{
        node::Answer,
        play::{Attached, OpenFeed},
    },
    router::Router,
};
use rustc_hash::FxHashMap;
use tokio::sync::{mpsc, oneshot};

use super::{
    Visit,
    subscription::Subscription,
    viewer::{End, Viewer},
};
use crate::{
    actor::Pacing,
    line::{Inlet, Line, LineRouter, Seat, Signal},
};

/// How often feeds are acknowledged, idle viewers show that they are there, and deadlines are checked.
const PULSE: Duration = Duration::from_millis(250);
/// Inputs go to a region no more often than this, so that a crowd's share one call.
const ASK_EVERY: Duration = Duration::from_millis(10);
/// How long a region has to answer a feed, through a move or a load.
const OPEN_LIMIT: Duration = Duration::from_secs(2);
/// The longest that frames are made for at a stretch. However large a crowd, pulses must go on: lines that fell silent
/// would be cut, and all of their clients sent everything again.
const SHOW_LIMIT: Duration = Duration::from_millis(400);
/// The most that is taken in between two rounds of frames.
const AT_ONCE: usize = 65_536;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FeedId(u64);

pub enum Errand {
    Visit(Box<Visit>, oneshot::Sender<Attached>),
    /// A region has answered a feed, or none has in time.
    Opened(FeedId, Option<(Line, Owner)>),
}

#[derive(Clone, Copy)]
enum Source {
    Feed(FeedId),
    Gateway(Seat),
}

pub struct Worker {
    env: Env,
    mirror: Arc<Mirror>,
    lines: Arc<LineRouter>,
    router: Arc<Router>,
    pacing: Pacing,
    errands: mpsc::Sender<Errand>,
    overloaded: Arc<AtomicBool>,
    subscriptions: BTreeMap<FeedId, Subscription>,
    /// The feed that each viewer is on. It is never iterated, and an entry may outlast its viewer by a pulse.
    seats: FxHashMap<Seat, FeedId>,
    /// The subscriptions that have had a batch since their last round, and those that have something to ask.
    to_show: VecDeque<FeedId>,
    to_ask: Vec<FeedId>,
    signals: SelectAll<BoxStream<'static, (Source, Signal)>>,
    last_number: u64,
}

impl Worker {
    pub fn new(
        env: Env,
        mirror: Arc<Mirror>,
        lines: Arc<LineRouter>,
        router: Router,
        pacing: Pacing,
        errands: mpsc::Sender<Errand>,
        overloaded: Arc<AtomicBool>,
    ) -> Self {
        let (router, (subscriptions, seats, to_show, to_ask, signals)) = (router.into(), Default::default());
        Self {
            env,
            mirror,
            lines,
            router,
            pacing,
            errands,
            overloaded,
            subscriptions,
            seats,
            to_show,
            to_ask,
            signals,
            last_number: 0,
        }
    }

    pub async fn run(mut self, mut errands: mpsc::Receiver<Errand>) {
        let env = self.env.clone();
        let (mut last_pulse, mut last_asked, mut busy) = (env.now(), env.now(), Duration::ZERO);
        let mut roster = self.mirror.subscribe_to_roster();
        while !env.has_ended() {
            let due = if self.to_ask.is_empty() { last_pulse + PULSE } else { last_asked + ASK_EVERY };
            tokio::select! {
                biased;
                Some(errand) = errands.recv() => self.run_errand(errand),
                Ok(()) = roster.changed() => self.leave_lost_nodes(),
                Some((source, signal)) = self.signals.next() => self.take(source, signal),
                () = async { env.sleep_until(due).await }, if !self.subscriptions.is_empty() => {}
            }
            let began = env.now();
            std::iter::from_fn(|| errands.try_recv().ok())
                .take(AT_ONCE)
                .for_each(|errand| self.run_errand(errand));
            for _ in 0..AT_ONCE {
                let Some(Some((source, signal))) = self.signals.next().now_or_never() else { break };
                self.take(source, signal);
            }
            let has_time = time_to_show(&env);
            while has_time()
                && let Some(id) = self.to_show.pop_front()
            {
                if self.subscriptions.get_mut(&id).is_some_and(|it| it.show(env.now(), &has_time)) {
                    self.to_ask.push(id);
                }
            }
            let now = env.now();
            busy += now - began;
            if !self.to_ask.is_empty() && now - last_asked >= ASK_EVERY {
                last_asked = now;
                self.to_ask
                    .drain(..)
                    .for_each(|id| self.subscriptions.get_mut(&id).into_iter().for_each(Subscription::ask));
            }
            if now - last_pulse >= PULSE {
                let span = now - std::mem::replace(&mut last_pulse, now);
                self.pulse(span > PULSE * 8 && busy < span / 2, now);
                self.overloaded.store(std::mem::take(&mut busy) > span * 4 / 5, Ordering::Relaxed);
            }
            if self.subscriptions.is_empty() {
                // No pulse comes until the next viewer does, and logins wait for this flag.
                self.overloaded.store(false, Ordering::Relaxed);
            }
        }
    }

    fn number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// Has what comes on a line handed to [`Self::take`], for as long as the end that this returns is kept.
    fn listen(&mut self, source: Source, Line { outlet, mut inlet }: Line) -> End {
        let poll = move |context: &mut std::task::Context| {
            Inlet::poll_receive(&mut inlet, context).map(|it| Some((source, it)))
        };
        let (handle, registration) = AbortHandle::new_pair();
        self.signals.push(stream::Abortable::new(stream::poll_fn(poll), registration).boxed());
        End::new(outlet, handle)
    }

    fn run_errand(&mut self, errand: Errand) {
        let now = self.env.now();
        match errand {
            Errand::Visit(visit, reply) => {
                let (seat, mut line) = (Seat(self.number()), self.lines.open());
                self.lines.connect(&mut line, &visit.attach.gateway, visit.attach.line);
                let end = self.listen(Source::Gateway(seat), line);
                self.seat(seat, Viewer::new(*visit, end, reply, self.pacing, now).into());
            }
            Errand::Opened(id, Some((line, owner))) if self.subscriptions.contains_key(&id) => {
                let (end, node) = (
                    self.listen(Source::Feed(id), line),
                    self.mirror.read().roster.named(&owner.node).map(|it| it.who.id),
                );
                self.subscriptions
                    .entry(id)
                    .and_modify(|subscription| subscription.opened(end, owner, node, now));
                self.to_ask.push(id);
            }
            Errand::Opened(id, _) => drop(self.subscriptions.remove(&id)),
        }
    }

    /// Puts a viewer on a feed from the region that has its character's section. With no such region, its line is cut.
    fn seat(&mut self, seat: Seat, viewer: Box<Viewer>) {
        let (section, now) = (viewer.section(), self.env.now());
        let Some((region, node)) = self.mirror.read().owner(section).map(|it| (it.id, it.node_id())) else {
            return;
        };
        let found = self.subscriptions.iter().find(|(_, it)| it.is_for(region, node)).map(|(id, _)| *id);
        let id = found.unwrap_or_else(|| self.open(section));
        self.subscriptions
            .entry(id)
            .or_insert_with(|| Subscription::new(region, now))
            .seat(seat, viewer, now);
        self.seats.insert(seat, id);
        self.to_ask.push(id);
    }

    fn open(&mut self, section: Section) -> FeedId {
        let (id, env, errands) = (FeedId(self.number()), self.env.clone(), self.errands.clone());
        let (mirror, lines, router) = (self.mirror.clone(), self.lines.clone(), self.router.clone());
        self.env.spawn(async move {
            let opened = env.timeout(OPEN_LIMIT, open_feed(&env, &mirror, &lines, &router, section)).await;
            let _ = errands.send(Errand::Opened(id, opened.flatten())).await;
        });
        id
    }

    fn take(&mut self, source: Source, signal: Signal) {
        let now = self.env.now();
        let id = match source {
            Source::Feed(id) => Some(id),
            Source::Gateway(seat) => self.seats.get(&seat).copied(),
        };
        let Some((id, subscription)) = id.and_then(|id| Some((id, self.subscriptions.get_mut(&id)?))) else {
            return;
        };
        let size =
            || self.mirror.read().roster.cluster.map(|cluster| cluster.section_size).unwrap_or_default();
        match (source, signal) {
            (Source::Gateway(seat), signal) => {
                if subscription.take_from_gateway(seat, signal, now) {
                    self.to_ask.push(id);
                }
            }
            (_, Signal::Ack(_)) => subscription.take_heartbeat(now),
            (_, Signal::Batch(batch)) => {
                self.to_show.extend((!subscription.has_news()).then_some(id));
                for (seat, viewer) in subscription.take_batch(*batch, size(), now) {
                    self.seat(seat, viewer);
                }
            }
            _ => self.close(id),
        }
    }

    /// Ends a feed. Its viewers follow their characters, if they can.
    fn close(&mut self, id: FeedId) {
        let size = self.mirror.read().roster.cluster.map(|cluster| cluster.section_size).unwrap_or_default();
        let Some(subscription) = self.subscriptions.remove(&id) else { return };
        for (seat, viewer) in subscription.close(size, self.env.now(), time_to_show(&self.env)) {
            self.seat(seat, viewer);
        }
    }

    /// Ends the feeds from nodes that have lost their lease, so that their viewers need not wait for a pulse.
    fn leave_lost_nodes(&mut self) {
        let feeds =
            self.subscriptions.iter().filter(|(_, it)| it.has_lost_its_node(&self.mirror.read().roster));
        feeds.map(|(id, _)| *id).collect::<Vec<_>>().into_iter().for_each(|id| self.close(id));
    }

    /// `was_suspended` is whether this thread has just been stopped for a long time. It then takes nobody for silent.
    fn pulse(&mut self, was_suspended: bool, now: Instant) {
        let mut dead = Vec::new();
        for (id, subscription) in &mut self.subscriptions {
            if was_suspended {
                subscription.heard(now);
            }
            if !subscription.pulse(&self.mirror.read().roster, now) {
                dead.push(*id);
            }
        }
        dead.into_iter().for_each(|id| self.close(id));
        self.seats.retain(|seat, id| self.subscriptions.get(id).is_some_and(|it| it.has(*seat)));
    }
}

/// Returns a check of whether a stretch of making frames that begins now may go on.
fn time_to_show(env: &Env) -> impl Fn() -> bool + use<'_> {
    let until = env.now() + SHOW_LIMIT;
    move || env.now() < until
}

/// Asks whichever region has a section, until one answers. Before cluster version 2, that must be on this node.
async fn open_feed(
    env: &Env,
    mirror: &Mirror,
    lines: &LineRouter,
    router: &Router,
    section: Section,
) -> Option<(Line, Owner)> {
    let mut backoff = env.backoff();
    loop {
        let may_ask = {
            let atlas = mirror.read();
            let node = atlas.owner(section)?.node.as_ref();
            atlas.roster.version() >= ClusterVersion::SECOND
                || node.is_some_and(|node| node.address == lines.address)
        };
        let mut line = may_ask.then(|| lines.open())?;
        let call = OpenFeed { node: lines.address.clone(), line: line.outlet.id() };
        let node_of = |atlas: &Atlas| atlas.owner(section).and_then(|region| region.node_id());
        let asked = node_of(&mirror.read());
        let answer = tokio::select! {
            biased;
            answer = router.send_if_owned(section, None, call) => answer,
            // The source of a move would say so only once it has let go of the whole region.
            () = mirror.wait(|atlas| (node_of(atlas) != asked).then_some(())) => continue,
        };
        if let Answer::Attached(attached) = answer
            && let Some(node) = mirror.read().roster.named(&attached.owner.node)
        {
            lines.connect(&mut line, &node.who.address, attached.line);
            return Some((line, attached.owner));
        }
        backoff.pause().await;
    }
}
