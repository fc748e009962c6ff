//! A Marchland node. Internal to Marchland: games depend on `marchland`.
//!
//! From the inside out: `land` is what a region holds, and [`game`] is what a game sees of it. An
//! `actor` ticks and commits one region, on a `runner`. The `supervisor` keeps the set of actors
//! true to the directory. All of that is pure, and an `incarnation` connects it to the `store`,
//! the `courier` and the `desk` for as long as one `lease` lasts. A player's `gateway` has a
//! `line` to the `audience` of whichever actor holds the character.

mod actor;
mod allowance;
mod audience;
mod class;
mod courier;
mod desk;
mod drain;
pub mod game;
mod gateway;
mod generation;
mod incarnation;
mod job_threads;
mod land;
mod lease;
mod line;
mod metrics;
mod poison;
mod runner;
mod store;
mod supervisor;

use std::{num::NonZeroUsize, sync::Arc};

use marchland_shared::{
    atlas::NodeState,
    env::Env,
    model::{BootId, ClusterVersion, Refusal, Section, random_uuid},
    net::{Address, Coordinators, Endpoint, Network, Peers},
    protocol::{directory::Registration, node::Routed},
    trace::Trace,
};
use tokio_util::sync::CancellationToken;
use tracing::info_span;

pub use self::{
    audience::Pacing,
    gateway::{Gateway, Incoming, Outgoing},
};
use self::{
    desk::Desk,
    drain::DRAIN_LIMIT,
    game::Rules,
    incarnation::{Incarnation, Process},
    lease::Lapse,
    line::Switchboard,
};

/// A hung thread cannot be ended, and may spin. After this many, only a new process will do.
const HUNG_RUNNERS: u32 = 5;
/// A client that has not read its redirection by then finds the connection gone, and resumes all the same.
const REDIRECT_LIMIT: std::time::Duration = std::time::Duration::from_secs(1);

pub struct Options {
    pub name: String,
    /// Where others reach this node.
    pub address: Address,
    /// Not empty.
    pub coordinators: Vec<Address>,
    pub runners: NonZeroUsize,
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

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the cluster refuses this node's game: {0}")]
    Refused(Refusal),
    #[error("the node at {1} is already named {0:?}; choose another --name")]
    NameTaken(String, Address),
    #[error("the coordinators now belong to another cluster than the one that this node joined")]
    Foreign,
    #[error("the drain did not finish, so this node's regions restart from their last commits")]
    DrainFailed,
    #[error("{HUNG_RUNNERS} of the game's hooks never returned, so this node has drained; restart it")]
    Hung,
}

pub struct Node {
    process: Arc<Process>,
    desk: Arc<Desk>,
    gateway: Arc<Gateway>,
    name: String,
    play: Option<Address>,
    stop: CancellationToken,
}

impl Node {
    pub fn new(env: Env, network: Arc<dyn Network>, options: Options) -> Self {
        let peers = Peers::new(env.clone(), network);
        let coordinators = Arc::new(Coordinators::new(env.clone(), peers.clone(), options.coordinators));
        let Options { name, address, rules, runners, play, .. } = options;
        let process = Arc::new(Process {
            switchboard: Switchboard::new(env.clone(), peers.clone(), address),
            runners: runners.get(),
            outside: actor::Outside::new(play.pacing),
            jobs: job_threads::JobThreads::new(),
            mirror: Arc::default(),
            metrics: Arc::default(),
            env,
            rules,
            peers,
            coordinators,
        });
        let (desk, stop) = (Arc::new(Desk::new(process.clone())), CancellationToken::new());
        let gateway = Arc::new(Gateway::new(process.clone(), name.clone(), play.max_players, stop.clone()));
        Self { process, desk, gateway, name, play: play.address, stop }
    }

    pub fn gateway(&self) -> Arc<Gateway> {
        self.gateway.clone()
    }

    pub fn endpoint(&self) -> Arc<dyn Endpoint> {
        self.desk.clone()
    }

    /// Runs a test's closure in the region that holds a section, if that is here, and has it commit.
    pub async fn visit(&self, section: Section, visit: game::Visit) {
        let call = Routed { section, seen: self.process.mirror.read().index, trace: None, work: visit };
        let _ = self.desk.take(call).await;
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
            }
            tracing::info!(name = self.name, incarnation = %granted.id, "joined the cluster");

            let (env, scope) = process.env.scope();
            let node = Incarnation::start(env, process.clone(), granted.id, granted.cluster, granted.until);
            self.desk.set(Some(node.clone()));
            let lapse = tokio::select! {
                biased;
                drained = self.serve(&node, &mut hung) => return drained,
                lapse = lease::renew(&node) => lapse,
            };
            self.desk.set(None);
            drop(scope);
            match lapse {
                Lapse::Foreign => return Err(Error::Foreign),
                Lapse::Expired if self.stop.is_cancelled() && !node.supervisor.lock().holds_land() => {
                    return Ok(());
                }
                Lapse::Expired => {
                    tracing::warn!("the lease has expired, and this node's regions have gone elsewhere")
                }
                Lapse::NoStore => {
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
            boot: BootId::from_bytes(random_uuid(self.process.env.random())),
            name: self.name.clone(),
            address: self.process.switchboard.address.clone(),
            play: self.play.clone(),
            manifest: self.process.rules.manifest.clone(),
            speaks: Some(ClusterVersion::NEWEST),
        }
    }

    /// Returns once the node has been asked to stop, and has drained.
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
            self.stop.run_until_cancelled(ordered).await;
            self.stop();
            let span = info_span!(parent: None, "node.drain", marchland.node = self.name);
            tracing::info!(trace_id = Trace::id(Trace::of(&span)), "draining");
            let redirected = node.env.timeout(REDIRECT_LIMIT, self.gateway.emptied());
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
