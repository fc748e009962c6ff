//! A network that drops, doubles, delays and partitions.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures::StreamExt;
use marchland_proto::play::PlayRequest;
use marchland_shared::{
    env::Env,
    net::{Address, CallRequest, CallResponse, Endpoint, Network, SendRequest},
    player::{Dial, Responses},
    protocol::{Fault, Method},
};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tonic::{Status, service::Routes};
use tower::{ServiceExt, service_fn};

use crate::api::Transport;
use marchland_shared::simulation::Machine;

/// A process, as the network reaches it.
#[derive(Clone)]
pub struct Listener {
    pub machine: Machine,
    pub endpoint: Arc<dyn Endpoint>,
    pub routes: Option<Routes>,
    pub gateway: Option<Arc<marchland_node::Gateway>>,
}

/// What a rule is shown of a message. Raft's messages and the public API's have no method.
#[derive(Clone, Copy)]
pub struct Packet {
    pub from: &'static str,
    pub to: &'static str,
    pub method: Option<Method>,
    pub is_reply: bool,
}

#[derive(Clone, Copy)]
pub enum Fate {
    Pass,
    Drop,
    /// The connection is refused at once.
    Refuse,
    Delay(Duration),
    /// It arrives on time, and again after this long.
    Double(Duration),
}

type Rule = Arc<dyn Fn(Packet) -> Fate + Send + Sync>;

pub struct Net {
    env: Env,
    listeners: Mutex<BTreeMap<&'static str, Option<Listener>>>,
    rules: Mutex<Vec<Rule>>,
    /// When each link's last message arrives, since a connection keeps its order.
    busy_until: Mutex<BTreeMap<(&'static str, &'static str), Instant>>,
    /// Ends each node's tethers when it is cancelled.
    resets: Mutex<BTreeMap<&'static str, CancellationToken>>,
}

/// A rule for the network, which ends when this is dropped.
#[must_use]
pub struct Imposed(Arc<Net>, Rule);

impl Drop for Imposed {
    fn drop(&mut self) {
        self.0.rules.lock().retain(|rule| !Arc::ptr_eq(rule, &self.1));
    }
}

pub const CLIENT: &str = "client";

impl Net {
    pub fn new(env: Env) -> Arc<Self> {
        Arc::new(Self {
            env,
            listeners: Mutex::default(),
            rules: Mutex::default(),
            busy_until: Mutex::default(),
            resets: Mutex::default(),
        })
    }

    pub fn listen(&self, name: &'static str, listener: Option<Listener>) {
        let _old = self.listeners.lock().insert(name, listener);
    }

    /// Lets go of the processes, which hold the network in turn.
    pub fn close(&self) {
        let _all = std::mem::take(&mut *self.listeners.lock());
    }

    /// The first rule that does not pass a message decides its fate.
    pub fn impose(self: &Arc<Self>, rule: impl Fn(Packet) -> Fate + Send + Sync + 'static) -> Imposed {
        let rule: Rule = Arc::new(rule);
        self.rules.lock().push(rule.clone());
        Imposed(self.clone(), rule)
    }

    pub fn cut(self: &Arc<Self>, lost: impl Fn(Packet) -> bool + Send + Sync + 'static) -> Imposed {
        self.impose(move |packet| if lost(packet) { Fate::Drop } else { Fate::Pass })
    }

    /// Breaks the connections that carry a node's tethers, at both ends.
    pub fn reset(&self, node: &str) {
        self.resets.lock().remove(node).iter().for_each(CancellationToken::cancel);
    }

    fn fate(&self, packet: Packet) -> Fate {
        let rules = self.rules.lock().clone();
        rules.iter().map(|rule| rule(packet)).find(|fate| !matches!(fate, Fate::Pass)).unwrap_or(Fate::Pass)
    }

    /// When each copy of a message arrives.
    fn arrivals(&self, packet: Packet, fate: Fate) -> Vec<Instant> {
        let soonest = self.env.now() + Duration::from_micros(100 + (self.env.random() % 900) as u64);
        let mut links = self.busy_until.lock();
        let link = links.entry((packet.from, packet.to)).or_insert(soonest);
        *link = soonest.max(*link + Duration::from_nanos(1));
        let on_time = *link;
        match fate {
            Fate::Pass => vec![on_time],
            Fate::Drop | Fate::Refuse => Vec::new(),
            Fate::Delay(by) => vec![on_time + by],
            Fate::Double(after) => vec![on_time, on_time + after],
        }
    }

    fn at(&self, arrival: Instant, then: impl FnOnce() + Send + 'static) {
        let sleep = self.env.sleep_until(arrival);
        self.env.spawn(async move {
            sleep.await;
            then();
        });
    }

    fn listener(&self, name: &str) -> Option<Listener> {
        self.listeners.lock().get(name)?.clone().filter(|listener| !listener.machine.is_dead())
    }

    /// A process's metrics, or nothing while it is down.
    pub fn metrics(&self, name: &str) -> String {
        self.listener(name).map(|listener| listener.endpoint.metrics()).unwrap_or_default()
    }

    fn name(&self, address: &Address) -> &'static str {
        self.listeners.lock().get_key_value(address.host()).map_or("nowhere", |(name, _)| name)
    }

    /// Runs a handler at the far end for each copy of a request, and gives the first reply.
    /// `None` if the connection is refused or reset. A loss may also be silent.
    async fn exchange<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        self: &Arc<Self>,
        packet: Packet,
        handlers: impl Iterator<Item = impl FnOnce(Listener) -> F + Send + 'static>,
    ) -> Option<T> {
        let (replies, mut replied) = mpsc::channel(1);
        let (fate, is_tether) = (self.fate(packet), packet.method == Some(Method::Tether));
        let reset = if is_tether {
            self.resets.lock().entry(packet.from).or_default().clone()
        } else {
            CancellationToken::new()
        };
        for (arrival, handler) in self.arrivals(packet, fate).into_iter().zip(handlers) {
            let (net, replies, cancellable) =
                (self.clone(), replies.clone(), is_tether || self.env.random().is_multiple_of(2));
            let reset = reset.clone();
            self.at(arrival, move || {
                let Some(listener) = net.listener(packet.to) else { return drop(replies.try_send(None)) };
                let machine = listener.machine.clone();
                machine.env().spawn(async move {
                    // That a caller has hung up is news that must cross the network too.
                    let hung_up = async {
                        replies.closed().await;
                        if is_tether && matches!(net.fate(packet), Fate::Drop) {
                            std::future::pending::<()>().await;
                        }
                    };
                    let reply = tokio::select! {
                        biased;
                        reply = handler(listener) => reply,
                        () = hung_up, if cancellable => return,
                        () = reset.cancelled() => return drop(replies.try_send(None)),
                    };
                    let back = Packet { from: packet.to, to: packet.from, is_reply: true, ..packet };
                    if let Some(&arrival) =
                        net.arrivals(back, net.fate(back)).first().filter(|_| !machine.is_dead())
                    {
                        net.at(arrival, move || drop(replies.try_send(Some(reply))));
                    }
                });
            });
        }
        let _silent =
            (self.env.random().is_multiple_of(2) && !matches!(fate, Fate::Refuse)).then_some(replies);
        replied.recv().await.flatten()
    }

    /// A caller's connection to a coordinator.
    pub fn transport(self: &Arc<Self>, to: &'static str) -> Transport {
        let net = self.clone();
        Transport::new(service_fn(move |request| {
            let net = net.clone();
            async move {
                let handler = |listener: Listener| listener.routes.unwrap_or_default().oneshot(request);
                let packet = Packet { from: CLIENT, to, method: None, is_reply: false };
                match net.exchange(packet, std::iter::once(handler)).await {
                    Some(Ok(response)) => Ok(response),
                    _ => Err(Status::unavailable("the connection was lost")),
                }
            }
        }))
    }
}

/// A player's connection ends with its node.
impl Dial for Net {
    fn dial(&self, to: &Address, requests: mpsc::Receiver<PlayRequest>) -> Responses {
        match self.listener(self.name(to)).and_then(|listener| listener.gateway) {
            Some(gateway) => gateway.pipe(requests),
            None => futures::stream::empty().boxed(),
        }
    }
}

/// One process's way out.
pub struct Socket {
    pub net: Arc<Net>,
    pub name: &'static str,
    pub machine: Machine,
}

#[async_trait]
impl Network for Socket {
    async fn call(&self, to: &Address, request: CallRequest) -> Result<CallResponse, Fault> {
        let packet = Packet {
            from: self.name,
            to: self.net.name(to),
            method: Some(request.method()),
            is_reply: false,
        };
        let handler = move |listener: Listener| async move { listener.endpoint.answer(request).await };
        let handlers = std::iter::repeat_n(handler, if self.machine.is_dead() { 0 } else { 2 });
        self.net
            .exchange(packet, handlers)
            .await
            .ok_or_else(|| Fault::Unreachable("the connection was lost".into()))
    }

    fn send(&self, to: &Address, message: SendRequest) {
        let packet = Packet { from: self.name, to: self.net.name(to), method: None, is_reply: false };
        for arrival in
            self.net.arrivals(packet, self.net.fate(packet)).into_iter().filter(|_| !self.machine.is_dead())
        {
            let (net, message) = (self.net.clone(), message.clone());
            self.net.at(arrival, move || {
                net.listener(packet.to).into_iter().for_each(|it| it.endpoint.receive(message.clone()))
            });
        }
    }
}
