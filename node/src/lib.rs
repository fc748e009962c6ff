//! A Marchland node. Internal to Marchland: games depend on `marchland`.
//!
//! From the inside out:
//!
//! - `state` is what one region holds, and [`game`] is what a game's hooks see of it.
//! - An `actor` ticks and commits one region. `poison` remembers which hook hung it or crashed it.
//! - The `supervisor` decides which actors there are, from what the directory says this node owns.
//! - A `runner` is a thread that runs actors, with helpers for large ones. `workers` are the threads for generation and jobs.
//! - `process` connects all of that to the coordinators and to other nodes.
//! - `topics` carries what regions publish to every gateway.
//! - A player connects to a `gateway`. Its frames come from `views`, which hears from the character's actor on a `line`.

mod actor;
pub mod game;
mod gateway;
mod line;
mod metrics;
mod poison;
mod process;
mod runner;
mod state;
mod supervisor;
mod topics;
mod views;
mod workers;

use std::{num::NonZeroUsize, sync::Arc};

use marchland_shared::{
    atlas::NodeState,
    env::Env,
    mirror::Mirror,
    model::{ClusterVersion, Section, WorldName},
    net::{Address, Coordinators, Endpoint, Network, Peers},
    protocol::{
        directory::Registration,
        node::{Observe, Routed},
    },
    router::Router,
    trace::Trace,
};
use tokio_util::sync::CancellationToken;
use tracing::info_span;

pub use self::{
    actor::{Pacing, TileMode},
    gateway::{Gateway, HungUp, Incoming, Outbound, Outgoing},
    process::Error,
};
use self::{
    game::Rules,
    line::LineRouter,
    process::{
        Directory, HUNG_RUNNERS, Incarnation, Process, RpcRouter,
        drain::{self, DRAIN_LIMIT},
        lease::{self, LeaseEnd},
        skipped_ticks,
    },
};

/// A client that has not read its redirection by then finds the connection gone, and resumes all the same.
const REDIRECT_LIMIT: std::time::Duration = std::time::Duration::from_secs(1);

pub struct Options {
    pub name: String,
    /// Where others reach this node.
    pub address: Address,
    /// Not empty.
    pub coordinators: Vec<Address>,
    pub runners: NonZeroUsize,
    pub tiles: TileMode,
    pub rules: Arc<Rules>,
    pub play: Play,
}

pub struct Play {
    /// Where players reach this node, if they can.
    pub address: Option<Address>,
    pub max_players: u32,
    pub pacing: Pacing,
}

impl Play {
    pub const DEFAULT: Self = Self { address: None, max_players: 10_000, pacing: Pacing::DEFAULT };
}

pub struct Node {
    process: Arc<Process>,
    rpc_router: Arc<RpcRouter>,
    gateway: Arc<Gateway>,
    name: String,
    play: Option<Address>,
    stop: CancellationToken,
}

impl Node {
    pub fn new(env: Env, network: Arc<dyn Network>, options: Options) -> Self {
        let peers = Peers::new(env.clone(), network);
        let coordinators = Arc::new(Coordinators::new(env.clone(), peers.clone(), options.coordinators));
        let Options { name, address, rules, runners, tiles, play, .. } = options;
        let (lines, mirror) =
            (Arc::new(LineRouter::new(env.clone(), peers.clone(), address)), Arc::<Mirror>::default());
        let router = Router::new(
            env.clone(),
            peers.clone(),
            mirror.clone(),
            Arc::new(Directory(coordinators.clone())),
        );
        let backlog = Arc::<topics::Backlog>::default();
        let broadcaster = topics::Broadcaster::new(
            env.clone(),
            peers.clone(),
            mirror.clone(),
            lines.address.clone(),
            backlog.clone(),
        );
        let process = Arc::new(Process {
            backlog,
            broadcaster,
            views: views::Views::start(&env, mirror.clone(), lines.clone(), router, play.pacing),
            lines,
            runners: runners.get(),
            context: actor::NodeContext::new(play.pacing, tiles, env.clone()),
            jobs: workers::JobThreads::new(),
            mirror,
            metrics: Arc::default(),
            env,
            rules,
            peers,
            coordinators,
        });
        let (rpc_router, stop) = (Arc::new(RpcRouter::new(process.clone())), CancellationToken::new());
        let gateway = Arc::new(Gateway::new(process.clone(), name.clone(), play.max_players, stop.clone()));
        Self { process, rpc_router, gateway, name, play: play.address, stop }
    }

    pub fn gateway(&self) -> Arc<Gateway> {
        self.gateway.clone()
    }

    pub fn endpoint(&self) -> Arc<dyn Endpoint> {
        self.rpc_router.clone()
    }

    /// Runs a test's closure in the region that holds a section, if that is here, and has it commit.
    pub async fn visit(&self, section: Section, visit: game::Visit) {
        if section.world == WorldName::THINGS {
            // No ticket can load a thing.
            self.process.router(self.process.env.clone()).send(section, None, Observe(Vec::new())).await;
        }
        let call = Routed { section, seen: self.process.mirror.read().index, trace: None, work: visit };
        let _ = self.rpc_router.take(call).await;
    }

    /// Has [`Self::run`] drain and return.
    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Joins the cluster, again after each expiry, until the node has drained.
    pub async fn run(&self) -> Result<(), Error> {
        let (process, mut hung) = (&self.process, 0);
        let ((following, _following), mut joined) = (process.env.scope(), false);
        loop {
            let Some(granted) =
                self.stop.run_until_cancelled(lease::register(process, self.registration())).await
            else {
                return Ok(());
            };
            let granted = granted?;
            process.peers.join(granted.cluster.id);
            if !std::mem::replace(&mut joined, true) {
                following.spawn(lease::follow(process.clone()));
                following.spawn(process.broadcaster.clone().follow_roster());
                following.spawn(skipped_ticks::report(process.env.clone(), process.metrics.clone()));
            }
            tracing::info!(name = self.name, incarnation = %granted.id, "joined the cluster");

            let (env, scope) = process.env.scope();
            let node = Incarnation::start(env, process.clone(), granted.id, granted.cluster, granted.until);
            self.rpc_router.begin_incarnation(node.clone());
            let lapse = tokio::select! {
                biased;
                drained = self.serve(&node, &mut hung) => match self.stop.is_cancelled() {
                    true => return drained,
                    false => LeaseEnd::Expired,
                },
                lapse = lease::renew(&node, granted.timing) => lapse,
            };
            self.rpc_router.end_incarnation();
            drop(scope);
            match lapse {
                LeaseEnd::Foreign => return Err(Error::Foreign),
                LeaseEnd::Expired if self.stop.is_cancelled() && !node.supervisor.lock().holds_land() => {
                    return Ok(());
                }
                LeaseEnd::Expired
                    if node.standing_down.is_cancelled() && !node.supervisor.lock().holds_land() =>
                {
                    tracing::info!("everything is saved; waiting for the coordinators to come back");
                    self.stop
                        .run_until_cancelled(
                            process.env.timeout(DRAIN_LIMIT, drain::outlast_retiring_coordinators(process)),
                        )
                        .await;
                    continue;
                }
                LeaseEnd::Expired => {
                    tracing::warn!("the lease has expired, and this node's regions have gone elsewhere")
                }
                LeaseEnd::NoStore => {
                    tracing::warn!("cannot reach the store, so this node gives up its regions");
                    drain::leave(&node).await;
                }
            }
            if self.stop.is_cancelled() {
                return Err(Error::DrainFailed);
            }
        }
    }

    fn registration(&self) -> Registration {
        Registration {
            boot: self.rpc_router.boot(),
            name: self.name.clone(),
            address: self.process.lines.address.clone(),
            play: self.play.clone(),
            manifest: self.process.rules.declared.manifest.clone(),
            speaks: Some(ClusterVersion::NEWEST),
        }
    }

    /// Returns once the node has been asked to stop or to stand down, and has drained.
    async fn serve(&self, node: &Incarnation, hung: &mut u32) -> Result<(), Error> {
        let watchdog = async {
            loop {
                tokio::select! {
                biased;
                () = node.runners.watch() => {}
                () = node.generator.watch() => {}
                }
                *hung += 1;
                if *hung >= HUNG_RUNNERS {
                    self.stop();
                }
            }
        };
        let drained = async {
            let ordered = self
                .process
                .mirror
                .wait_for_roster(|it| (it.state(node.id) == Some(NodeState::Draining)).then_some(()));
            tokio::select! {
                biased;
                _ = self.stop.run_until_cancelled(ordered) => self.stop(),
                () = node.standing_down.cancelled() => {}
            }
            let span = info_span!(parent: None, "node.drain", marchland.node = self.name);
            tracing::info!(trace_id = Trace::id(Trace::of(&span).as_ref()), "draining");
            let redirected = async {
                if self.stop.is_cancelled() {
                    node.env.timeout(REDIRECT_LIMIT, self.gateway.emptied()).await;
                }
            };
            tokio::join!(node.env.timeout(DRAIN_LIMIT, drain::drain(node)), redirected).0
        };
        tokio::select! {
            biased;
            drained = drained => drained.ok_or(Error::DrainFailed)?,
            () = watchdog => {}
        }
        if *hung >= HUNG_RUNNERS { Err(Error::Hung) } else { Ok(()) }
    }
}
