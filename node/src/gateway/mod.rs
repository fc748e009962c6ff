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

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::{StreamExt, stream::BoxStream};
use marchland_proto::play::{self, CloseReason, Closed, play_response::Kind as Say};
use marchland_shared::{metrics::Gauge, player::Responses};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    characters::CharacterLocator,
    client::{Client, closed, hung_up},
    throttle::Throttle,
};
pub use self::{client::Incoming, outgoing::Outgoing};
use crate::process::Process;

/// How many messages may wait for a client's connection: eight, and one place that is kept for `Closed`.
const QUEUE: usize = 8 + 1;
const LOGIN_LIMIT: Duration = Duration::from_secs(30);
const KEEP_ALIVE: Duration = Duration::from_secs(1);

pub struct Gateway {
    process: Arc<Process>,
    name: String,
    characters: CharacterLocator,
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
            (CharacterLocator::new(process.clone()), Arc::new(Semaphore::new(max_players as usize)));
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

    /// Serves one client. What it returns ends after `Closed`, and `incoming` is dropped by then.
    pub fn connect(self: &Arc<Self>, from: IpAddr, incoming: Incoming) -> BoxStream<'static, Outgoing> {
        let (env, (out, mut queue)) = (self.process.env.clone(), mpsc::channel(QUEUE));
        let close_permit = out.clone().try_reserve_owned().expect("the queue is new");
        let (gateway, client) = (self.clone(), Client::new(env.clone(), incoming, out));
        let permit = self.connection_permits.clone().try_acquire_owned().ok();
        let full = permit.is_none().then(|| closed(CloseReason::Unavailable, "this node is full"));
        env.spawn(async move {
            let served = async {
                if let Some(full) = full {
                    full
                } else {
                    gateway.serve(client, from).await.unwrap_or_else(|why| why)
                }
            };
            let why = gateway.stop.run_until_cancelled(Box::pin(served)).await;
            let why = why.unwrap_or_else(|| closed(CloseReason::Redirect, "this node is stopping"));
            if why.reason() != CloseReason::Unspecified {
                close_permit.send(Say::Closed(why).into());
            }
        });
        // The permit lasts as long as the queue, so the memory of slow clients is under the cap too.
        let held = (permit, self.connections.token());
        let (mut last_sent, mut timer) = (env.now(), env.sleep(KEEP_ALIVE));
        // Setting a timer anew for each frame is costly, so it is only looked at when it runs out.
        let next = move |context: &mut Context| loop {
            let _held = &held;
            let outgoing = match queue.poll_recv(context) {
                Poll::Ready(outgoing) => outgoing,
                Poll::Pending => {
                    ready!(timer.as_mut().poll(context));
                    let is_due = env.now() - last_sent >= KEEP_ALIVE;
                    timer = env.sleep_until(if is_due { env.now() } else { last_sent } + KEEP_ALIVE);
                    if !is_due {
                        continue;
                    }
                    Some(Say::KeepAlive(play::KeepAlive {}).into())
                }
            };
            last_sent = env.now();
            return Poll::Ready(outgoing);
        };
        futures::stream::poll_fn(next).boxed()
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

    async fn serve(&self, mut client: Client, from: IpAddr) -> Result<Closed, Closed> {
        let busy =
            || closed(CloseReason::Unavailable, "too many connections from this address have yet to join");
        let (place, out) = (self.throttle.lock().enter_lobby(from).ok_or_else(busy)?, client.out.clone());
        let admitted = tokio::select! {
            biased;
            () = out.closed() => return Err(hung_up()),
            admitted = self.process.env.timeout(LOGIN_LIMIT, Box::pin(self.admit(&mut client, from))) => admitted,
        };
        drop(place);
        let (held, seen) = admitted
            .ok_or_else(|| closed(CloseReason::LoginTimedOut, "no character was chosen within 30 s"))??;
        let _counted = Counted::new(&self.process.metrics.players);
        self.relay(&mut client, held, seen).await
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
