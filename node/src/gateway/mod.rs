//! A node as players meet it. Any node is a gateway for any player, and needs no lease for that.
//!
//! It keeps nothing that matters: a stay is part of its character, so a client can resume anywhere.

mod characters;
mod client;
mod lobby;
mod names;
mod outgoing;
mod relay;
mod session;
mod split;
mod throttle;
mod writer;

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::Duration,
};

use futures::{SinkExt, StreamExt, stream::BoxStream};
use marchland_proto::play::{self, CloseReason, Closed, play_response::Kind as Say};
use marchland_shared::{metrics::Gauge, model::ClusterVersion, player::Responses, protocol::play::Step};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::{
    sync::{CancellationToken, PollSender},
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use self::{
    characters::CharacterLocator,
    client::{Client, closed, hung_up},
    throttle::Throttle,
    writer::Writer,
};
pub use self::{
    client::Incoming,
    outgoing::Outgoing,
    writer::{HungUp, Outbound},
};
use crate::{process::Process, topics::Listener};

/// How many messages may wait for a client that takes them as a stream: eight, and a place for `Closed`.
const QUEUE: usize = 8 + 1;
const LOGIN_LIMIT: Duration = Duration::from_secs(30);
/// How long a client has to take its last messages. One that was too slow, and then wakes, is so told why it was dropped.
const CLOSE_LIMIT: Duration = Duration::from_secs(30);

/// One connection's place at a gateway. It is kept for as long as messages wait for the client, so that the memory of
/// slow clients is under the cap too.
struct Place {
    /// `None` if the gateway is full.
    permit: Option<OwnedSemaphorePermit>,
    _token: TaskTrackerToken,
}

pub struct Gateway {
    process: Arc<Process>,
    name: String,
    characters: Arc<CharacterLocator>,
    throttle: Mutex<Throttle>,
    connection_permits: Arc<Semaphore>,
    stop: CancellationToken,
    connections: TaskTracker,
}

impl Gateway {
    pub(crate) fn new(
        process: Arc<Process>,
        name: String,
        max_players: u32,
        stop: CancellationToken,
    ) -> Self {
        let (characters, connection_permits) =
            (CharacterLocator::new(process.clone()).into(), Arc::new(Semaphore::new(max_players as usize)));
        Self {
            process,
            name,
            characters,
            throttle: Mutex::new(Throttle::new()),
            connection_permits,
            stop,
            connections: TaskTracker::new(),
        }
    }

    /// Serves one client on the caller's task, so that a frame passes no queue on its way to the connection. Once
    /// `Closed` has been flushed, it returns the connection for the caller to close, unless that has failed. `incoming`
    /// is dropped before then.
    pub async fn serve(&self, from: IpAddr, incoming: Incoming, outbound: Outbound) -> Option<Outbound> {
        let (env, place) = (&self.process.env, self.take_place());
        let writer = Writer::new(env.clone(), outbound);
        let last = self.converse(&place, from, incoming, &writer, std::future::pending()).await;
        env.timeout(CLOSE_LIMIT, writer.finish(last)).await;
        writer.into_connection()
    }

    /// Serves one client on a task of its own. What it returns ends after `Closed`, and `incoming` is dropped by then.
    pub fn connect(self: &Arc<Self>, from: IpAddr, incoming: Incoming) -> BoxStream<'static, Outgoing> {
        let (place, (sender, mut queue)) = (Arc::new(self.take_place()), mpsc::channel(QUEUE));
        let (gateway, its_place) = (self.clone(), place.clone());
        let place_of_last = sender.clone().try_reserve_owned().expect("the queue is new");
        let outbound = Box::pin(PollSender::new(sender.clone()).sink_map_err(|_| HungUp));
        let writer = Writer::new(self.process.env.clone(), outbound);
        self.process.env.spawn(async move {
            if let Some(last) = gateway.converse(&its_place, from, incoming, &writer, sender.closed()).await {
                place_of_last.send(last.into());
            }
        });
        futures::stream::poll_fn(move |context| {
            let _kept = &place;
            queue.poll_recv(context)
        })
        .boxed()
    }

    fn take_place(&self) -> Place {
        let permit = self.connection_permits.clone().try_acquire_owned().ok();
        Place { permit, _token: self.connections.token() }
    }

    /// Returns the `Closed` that the client is to be sent, if it is still there.
    /// `abandoned` ends if the connection is known to have ended, though nothing was written to it.
    async fn converse(
        &self,
        place: &Place,
        from: IpAddr,
        incoming: Incoming,
        writer: &Writer,
        abandoned: impl Future<Output = ()> + Send,
    ) -> Option<Say> {
        let mut client = Client::new(self.process.env.clone(), incoming, writer);
        let mut why = tokio::select! {
            biased;
            () = self.stop.cancelled() => closed(CloseReason::Redirect, "this node is stopping"),
            why = self.admit_and_relay(place, &mut client, from, abandoned) => why.unwrap_or_else(|why| why),
        };
        if matches!(why.reason(), CloseReason::Redirect | CloseReason::Unavailable | CloseReason::TooSlow) {
            why.bookmark = client.listener.iter().flat_map(Listener::bookmark).collect();
        }
        (why.reason() != CloseReason::Unspecified).then_some(Say::Closed(why))
    }

    /// Serves a client in this process, as from loopback.
    pub fn pipe(self: &Arc<Self>, mut requests: mpsc::Receiver<play::PlayRequest>) -> Responses {
        let incoming = futures::stream::poll_fn(move |context| requests.poll_recv(context)).map(Ok);
        let read = |outgoing: Outgoing| {
            play::PlayResponse::decode(&*outgoing.encode_to_vec()).map_err(|error| error.to_string())
        };
        self.connect(Ipv4Addr::LOCALHOST.into(), incoming.boxed())
            .flat_map(|it| futures::stream::iter(it.as_protobuf()))
            .map(read)
            .boxed()
    }

    async fn admit_and_relay(
        &self,
        place: &Place,
        client: &mut Client<'_>,
        from: IpAddr,
        abandoned: impl Future<Output = ()>,
    ) -> Result<Closed, Closed> {
        place.permit.as_ref().ok_or_else(|| closed(CloseReason::Unavailable, "this node is full"))?;
        let busy =
            || closed(CloseReason::Unavailable, "too many connections from this address have yet to join");
        let in_lobby = self.throttle.lock().enter_lobby(from).ok_or_else(busy)?;
        let writer = client.out;
        let admitted = tokio::select! {
            biased;
            () = abandoned => return Err(hung_up()),
            admitted = self.process.env.timeout(LOGIN_LIMIT, Box::pin(self.admit(client, from))) => admitted,
            Err(HungUp) = writer.maintain() => return Err(hung_up()),
        };
        drop(in_lobby);
        let (held, seen) = admitted
            .ok_or_else(|| closed(CloseReason::LoginTimedOut, "no character was chosen within 30 s"))??;
        let _counted = Counted::new(&self.process.metrics.players);
        let why = tokio::select! {
            biased;
            why = self.relay(client, held, seen) => why,
            // The relay learns of a failure at its next write. A logout that is under way must go on without the client.
            Ok(never) = writer.maintain() => match never {},
        };
        if why.is_err() && self.process.mirror.read().roster.version() >= ClusterVersion::SECOND {
            let characters = self.characters.clone();
            self.process.env.spawn(async move { drop(characters.end_with(held, Step::Disconnect).await) });
        }
        why
    }

    /// Once the node is stopping, returns when every client has been handed its redirection.
    pub(crate) async fn emptied(&self) {
        self.connections.close();
        self.connections.wait().await;
    }
}

struct Counted<'a>(&'a Gauge);

impl<'a> Counted<'a> {
    fn new(gauge: &'a Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}
