//! Coordinators and nodes on simulated machines, each started again when it ends.

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Result, ensure};
use marchland_coordinator::{Coordinator, ModelDatabase, Retention, Start, disk::MemoryDisk};
use marchland_node::{Node, Pacing, Play, TileMode, game::Rules};
use marchland_shared::{
    env::Env,
    model::CoordinatorId,
    net::Address,
    player::{Join, PlayError, Player},
    protocol::directory::LEASE,
    simulation::{Executor, Machine},
};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{
    Tap,
    disk::Mounted,
    network::{Listener, Net, Socket},
    probe::{Eye, Probe},
};
use crate::{
    api::Api,
    ground::{First, Ground, Second},
};

pub const COORDINATORS: [&str; 6] = ["1", "2", "3", "4", "5", "6"];
pub const NODES: [&str; 4] = ["a", "b", "c", "d"];
/// The side of a section, in blocks. It is small, so that short walks merge and split regions.
pub const SECTION: i32 = 32;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub coordinators: usize,
    pub nodes: usize,
    /// Bytes of log between snapshots.
    pub compact_after: u64,
    pub rebalance: bool,
    /// Whether callers and nodes also know the coordinator after the founders, which may be added.
    pub newcomer: bool,
    pub pacing: Pacing,
    pub tiles: TileMode,
    /// Whether the world is in a model of a database.
    pub database: bool,
    pub event_retention: Retention,
    pub lease: Duration,
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            coordinators: 3,
            nodes: 3,
            compact_after: 64 << 10,
            rebalance: false,
            newcomer: false,
            pacing: Pacing::DEFAULT,
            tiles: TileMode::On,
            database: false,
            event_retention: Retention::DEFAULT,
            lease: LEASE,
        }
    }
}

pub struct Cluster {
    pub env: Env,
    pub api: Api,
    pub net: Arc<Net>,
    pub shape: Shape,
    pub database: Option<Arc<ModelDatabase>>,
    pub probe: Arc<Mutex<Probe>>,
    /// Each process that ended by itself with an error, and the error.
    pub failures: Mutex<Vec<(&'static str, String)>>,
    executor: Arc<Executor>,
    slots: Mutex<BTreeMap<&'static str, Slot>>,
}

#[derive(Clone, Default)]
struct Slot {
    machine: Option<Machine>,
    sigterm: CancellationToken,
    disks: [Arc<MemoryDisk>; 2],
    doomed: Arc<AtomicBool>,
    /// How long it stays down after this life.
    downtime: Duration,
    /// The version of the game that a node's next life runs, if not the first.
    game: u32,
    /// It is not started again.
    dismissed: bool,
}

fn address(name: &str) -> Address {
    format!("{name}:7400").parse().expect("a name is a host")
}

impl Cluster {
    pub fn start(executor: &Arc<Executor>, shape: Shape) -> Arc<Self> {
        let env = executor.machine("test").env();
        let net = Net::new(env.clone());
        let api = Api::new(
            env.clone(),
            COORDINATORS[..shape.coordinators + usize::from(shape.newcomer)]
                .iter()
                .map(|it| net.transport(it))
                .collect(),
        );
        let (probe, failures, slots) = Default::default();
        let database = shape.database.then(|| ModelDatabase::new(env.clone()));
        let cluster = Arc::new(Self {
            env,
            api,
            net,
            shape,
            database,
            probe,
            failures,
            executor: executor.clone(),
            slots,
        });
        cluster.processes().into_iter().for_each(|name| cluster.add(name));
        cluster
    }

    pub fn coordinators(&self) -> &'static [&'static str] {
        &COORDINATORS[..self.shape.coordinators]
    }

    pub fn nodes(&self) -> &'static [&'static str] {
        &NODES[..self.shape.nodes]
    }

    pub fn processes(&self) -> Vec<&'static str> {
        [self.coordinators(), self.nodes()].concat()
    }

    /// A coordinator that is not one of the founders joins.
    pub fn add(self: &Arc<Self>, name: &'static str) {
        self.net.listen(name, None);
        self.slots.lock().insert(name, Slot::default());
        self.env.spawn(self.clone().supervise(name));
    }

    /// Logs in through these nodes, with commas between.
    pub async fn join(&self, nodes: &str, account: &str, view: u32) -> Result<Player, PlayError> {
        Self::login(nodes, account, view).enter_over(self.env.clone(), self.net.clone()).await
    }

    /// [`Self::join`] with a version of the protocol, and a tap on all that the client is sent.
    pub async fn join_tapped(
        &self,
        nodes: &str,
        account: &str,
        view: u32,
        protocol: u32,
        tap: &Tap,
    ) -> Result<Player, PlayError> {
        Self::login(nodes, account, view)
            .protocol(protocol)
            .enter_over(self.env.clone(), tap.on(self.net.clone()))
            .await
    }

    fn login(nodes: &str, account: &str, view: u32) -> Join {
        let gateways: Vec<_> = nodes.split(',').map(|name| address(name).to_string()).collect();
        Join::new(&gateways.join(","), account).view_distance(view)
    }

    /// The machine of a process's current run, or of its last.
    pub fn machine(&self, name: &str) -> Option<Machine> {
        self.slots.lock()[name].machine.clone()
    }

    fn slot(&self, name: &str, downtime: Duration) -> Slot {
        let mut slots = self.slots.lock();
        let slot = slots.get_mut(name).expect("a process");
        slot.downtime = downtime;
        slot.clone()
    }

    pub fn kill(&self, name: &str, downtime: Duration) {
        self.slot(name, downtime).machine.inspect(Machine::crash);
    }

    /// Kills a process so that nobody hears of it, as when its machine is switched off.
    pub fn unplug(&self, name: &'static str, downtime: Duration) {
        let (cut, back) =
            (self.net.cut(move |it| [it.from, it.to].contains(&name)), self.env.sleep(downtime));
        self.kill(name, downtime);
        self.env.spawn(async move {
            back.await;
            drop(cut);
        });
    }

    /// Cuts a coordinator's power at its next write.
    pub fn cut_power(&self, name: &str, downtime: Duration) {
        self.slot(name, downtime).doomed.store(true, Ordering::Relaxed);
    }

    /// Restarts a node with a version of the game, and returns once it has exited.
    pub async fn deploy(&self, node: &str, game: u32) {
        self.install(node, game);
        self.terminate(node, Duration::from_millis(200)).await;
    }

    /// Has a node run a version of the game from its next start.
    pub fn install(&self, node: &str, game: u32) {
        self.slots.lock().get_mut(node).expect("a process").game = game;
    }

    /// Has a coordinator stay down once it exits, and excuses that exit.
    pub fn dismiss(&self, name: &str) {
        self.slots.lock().get_mut(name).expect("a process").dismissed = true;
    }

    pub fn has_on_a_disk(&self, bytes: &[u8]) -> bool {
        self.slots.lock().values().flat_map(|slot| &slot.disks).any(|disk| disk.holds(bytes))
    }

    pub fn wipe(&self, name: &str) {
        self.kill(name, Duration::ZERO);
        self.slots.lock().get_mut(name).expect("a process").disks = Default::default();
    }

    /// SIGTERM. Returns once it has exited.
    pub async fn terminate(&self, name: &str, downtime: Duration) {
        let slot = self.slot(name, downtime);
        slot.sigterm.cancel();
        while slot.machine.as_ref().is_some_and(|machine| !machine.is_dead()) {
            self.env.sleep(Duration::from_millis(10)).await;
        }
    }

    /// The coordinators that lead the directory and the store.
    pub async fn leaders(&self) -> Result<[&'static str; 2]> {
        Ok(self.api.leaders().await?.map(|id| COORDINATORS[id - 1]))
    }

    /// Waits until every entity that has ever ticked has gone further than before.
    pub async fn all_tick(&self) -> Result<()> {
        let before = &self.probe.lock().counts.clone();
        self.api
            .eventually(|| async {
                let now = self.probe.lock().counts.clone();
                self.api.retry_entities().await?;
                let stuck: Vec<_> = before.iter().filter(|(id, count)| now[*id] <= **count).collect();
                ensure!(stuck.is_empty(), "these do not tick: {stuck:?}");
                Ok(())
            })
            .await
    }

    async fn supervise(self: Arc<Self>, name: &'static str) {
        loop {
            let (machine, (exit, exited)) = (self.executor.machine(name), oneshot::channel());
            let slot = Slot {
                machine: Some(machine.clone()),
                sigterm: CancellationToken::new(),
                ..self.slot(name, Duration::ZERO)
            };
            self.slots.lock().insert(name, slot.clone());
            let (cluster, socket) =
                (self.clone(), Socket { net: self.net.clone(), name, machine: machine.clone() });
            machine.env().spawn(async move {
                let _ = exit.send(match name.parse() {
                    Ok(id) => cluster.coordinator(CoordinatorId(id), socket, slot).await,
                    Err(_) => cluster.node(socket, slot).await,
                });
            });
            let mut downtime = Duration::from_millis(20);
            if let Ok(Err(error)) = exited.await {
                if self.slots.lock()[name].dismissed && error.to_string().contains("was removed") {
                    return machine.crash();
                }
                tracing::warn!("{name} failed: {error}");
                self.failures.lock().push((name, error.to_string()));
                downtime *= 50;
            }
            machine.crash();
            self.net.listen(name, None);
            let downtime = downtime.max(self.slots.lock()[name].downtime);
            self.env.sleep(downtime).await;
        }
    }

    async fn coordinator(&self, id: CoordinatorId, socket: Socket, slot: Slot) -> Result<()> {
        let (name, machine) = (socket.name, socket.machine.clone());
        let founders = self.coordinators().iter().map(|name| address(name));
        let start = match self.coordinators().contains(&name) {
            true => Start::Found((1..).map(CoordinatorId).zip(founders).collect()),
            false => Start::Join(founders.collect()),
        };
        let mount = |disk| Arc::new(Mounted { disk, machine: machine.clone(), doomed: slot.doomed.clone() });
        let [directory_disk, store_disk] = slot.disks.clone().map(mount);
        let options = marchland_coordinator::Options {
            id,
            address: address(name),
            start,
            section_size: (SECTION / 16).to_string().parse().ok(),
            compact_after: self.shape.compact_after,
            rebalance: self.shape.rebalance,
            lease: self.shape.lease,
            directory_disk,
            store_disk,
            database: self.database.as_ref().map(|database| database.connect(machine.env())),
            event_retention: self.shape.event_retention,
        };
        let coordinator = match Coordinator::start(machine.env(), Arc::new(socket), options).await {
            Err(_) if machine.is_dead() => return Ok(()),
            started => started?,
        };
        let (endpoint, routes) = (coordinator.endpoint(), Some(coordinator.api().routes()));
        self.net.listen(name, Some(Listener { machine, endpoint, routes, gateway: None }));
        let retired = async {
            slot.sigterm.cancelled().await;
            coordinator.retire().await;
        };
        tokio::select! {
            biased;
            error = coordinator.failed() => Err(error.into()),
            () = retired => Ok(()),
        }
    }

    async fn node(&self, socket: Socket, slot: Slot) -> Result<()> {
        let (name, machine) = (socket.name, socket.machine.clone());
        let eye = Eye::new(self.probe.clone(), name);
        let options = marchland_node::Options {
            name: name.into(),
            address: address(name),
            coordinators: COORDINATORS[..self.shape.coordinators + usize::from(self.shape.newcomer)]
                .iter()
                .map(|name| address(name))
                .collect(),
            runners: NonZeroUsize::MIN.saturating_add(1),
            tiles: self.shape.tiles,
            rules: Arc::new(match slot.game {
                2 => Rules::new(Ground::<_, Second>::new(eye))?,
                _ => Rules::new(Ground::<_, First>::new(eye))?,
            }),
            play: Play { address: Some(address(name)), pacing: self.shape.pacing, ..Play::DEFAULT },
        };
        let node = Node::new(machine.env(), Arc::new(socket), options);
        self.net.listen(
            name,
            Some(Listener {
                machine,
                endpoint: node.endpoint(),
                routes: None,
                gateway: Some(node.gateway()),
            }),
        );
        let stop = async {
            slot.sigterm.cancelled().await;
            node.stop();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            result = node.run() => Ok(result?),
            never = stop => never,
        }
    }
}
