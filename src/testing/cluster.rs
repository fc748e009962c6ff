//! A coordinator and two nodes on simulated machines, with a network that is instant and never fails.

use std::{collections::BTreeMap, num::NonZeroUsize, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::StreamExt;
use marchland_coordinator::{Api, Coordinator, Options, Retention, Start, disk::MemoryDisk};
use marchland_node::{Gateway, Node, Play, game::Rules};
use marchland_proto::play::PlayRequest;
use marchland_shared::{
    env::Env,
    model::CoordinatorId,
    net::{Address, CallRequest, CallResponse, Endpoint, Network, SendRequest},
    player::{Dial, Responses},
    protocol::{Fault, directory::LEASE},
    simulation::{Executor, Machine},
};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

pub const NODES: [&str; 2] = ["a", "b"];

type Listener = (Env, Arc<dyn Endpoint>);

/// The network between a test world's processes, and the gateway that its players use.
#[derive(Default)]
pub struct Wires(Mutex<BTreeMap<Address, Listener>>, Mutex<Option<Arc<Gateway>>>);

impl Dial for Wires {
    fn dial(&self, _: &Address, requests: mpsc::Receiver<PlayRequest>) -> Responses {
        self.1
            .lock()
            .as_ref()
            .map_or_else(|| futures::stream::empty().boxed(), |gateway| gateway.pipe(requests))
    }
}

#[async_trait]
impl Network for Wires {
    async fn call(&self, to: &Address, request: CallRequest) -> Result<CallResponse, Fault> {
        let (listener, (reply, answer)) = (self.0.lock().get(to).cloned(), oneshot::channel());
        let (env, endpoint) = listener.ok_or(Fault::TimedOut)?;
        env.spawn(async move { drop(reply.send(endpoint.answer(request).await)) });
        answer.await.map_err(|_| Fault::Unreachable("it has crashed".into()))
    }

    /// A single coordinator sends raft messages to nobody.
    fn send(&self, _: &Address, _: SendRequest) {}
}

fn address(name: &str) -> Address {
    format!("{name}:1").parse().expect("a name is a host")
}

pub struct Cluster {
    pub executor: Arc<Executor>,
    pub env: Env,
    pub api: Api,
    pub nodes: Vec<(Machine, Arc<Node>)>,
    pub wires: Arc<Wires>,
}

impl Cluster {
    pub fn new(seed: u64) -> Self {
        let (executor, wires) = (Executor::new(seed), Arc::<Wires>::default());
        let (env, id, address) =
            (executor.machine("coordinator").env(), CoordinatorId(1), address("coordinator"));
        let options = Options {
            id,
            address: address.clone(),
            start: Start::Found([(id, address.clone())].into()),
            section_size: None,
            compact_after: Options::COMPACT_AFTER,
            rebalance: false,
            lease: LEASE,
            directory_disk: Arc::<MemoryDisk>::default(),
            store_disk: Arc::<MemoryDisk>::default(),
            database: None,
            event_retention: Retention { age: Duration::MAX, bytes: u64::MAX },
        };
        let started = executor.run(Coordinator::start(env.clone(), wires.clone(), options));
        let coordinator = started.ok().and_then(Result::ok).expect("a coordinator starts on an empty disk");
        wires.0.lock().insert(address, (env.clone(), coordinator.endpoint()));
        Self { executor, env, api: coordinator.api(), nodes: Vec::new(), wires }
    }

    /// Starts the nodes. Each calls `refused` if it cannot run.
    pub fn start_nodes(&mut self, rules: &Arc<Rules>, refused: impl Fn(String) + Clone + Send + 'static) {
        let start = |name| {
            let (machine, refused) = (self.executor.machine(name), refused.clone());
            let options = marchland_node::Options {
                name: name.into(),
                address: address(name),
                coordinators: vec![address("coordinator")],
                runners: NonZeroUsize::MIN,
                tiles: marchland_node::TileMode::On,
                rules: rules.clone(),
                play: Play::DEFAULT,
            };
            let node = Arc::new(Node::new(machine.env(), self.wires.clone(), options));
            let _old = self.wires.0.lock().insert(address(name), (machine.env(), node.endpoint()));
            let (_old, running) = (self.wires.1.lock().replace(node.gateway()), node.clone());
            machine.env().spawn(async move {
                running.run().await.err().into_iter().for_each(|error| refused(error.to_string()))
            });
            (machine, node)
        };
        self.nodes = NODES.map(start).into();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.executor.halt();
        let _all = (std::mem::take(&mut *self.wires.0.lock()), self.wires.1.lock().take());
    }
}
