//! A Marchland coordinator. Internal to Marchland: games depend on `marchland`.
//!
//! It hosts two raft groups, so that a burst of saves never delays a lease: the `directory` (who
//! owns what) and the `store` (what is there). Around them are the public `api`, the `peer` calls
//! of nodes and other coordinators, and the `duties` that fall to a leader. It runs no game code.

mod api;
mod backup;
mod balance;
mod directory;
pub mod disk;
mod duties;
mod gather;
mod membership;
mod metrics;
mod parts;
mod peer;
mod postman;
mod raft;
mod salvage;
mod store;
mod upgrade;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use marchland_shared::{
    atlas::NodeState,
    env::Env,
    mirror::Mirror,
    model::{ClusterVersion, CoordinatorId, DiskId, Refusal, SectionSize, random_uuid},
    net::{Address, Endpoint, Network, Peers},
    protocol::{self, Fault},
    router::Router,
};
use tokio_util::sync::CancellationToken;

pub use self::{api::Api, raft::Halt, salvage::Salvage};
use self::{
    directory::Replica,
    disk::Disk,
    gather::Gather,
    parts::Parts,
    store::{Embedded, Store},
};

/// Nodes that were signalled at the same moment as we were get this long to say that they drain.
const NOTICE: Duration = Duration::from_millis(200);
/// And this long to finish, as they cannot commit without us.
const DRAIN_LIMIT: Duration = Duration::from_secs(20);

pub struct Options {
    pub id: CoordinatorId,
    /// Where others reach this coordinator.
    pub address: Address,
    pub start: Start,
    /// For a new cluster. An existing one must agree.
    pub section_size: Option<SectionSize>,
    /// A log is compacted once it holds this many bytes, and more than its snapshot.
    pub compact_after: u64,
    /// Whether it evens out the load when it leads.
    pub rebalance: bool,
    pub directory_disk: Arc<dyn Disk>,
    pub store_disk: Arc<dyn Disk>,
}

impl Options {
    pub const COMPACT_AFTER: u64 = 8 << 20;
}

/// What a coordinator with no data does. One that has data goes on from there.
pub enum Start {
    /// Founds a cluster with these, which include itself.
    Found(BTreeMap<CoordinatorId, Address>),
    /// Asks these to let it into theirs.
    Join(Vec<Address>),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Halt(#[from] Halt),
    #[error("cannot join through {0}: {1}; check --join")]
    CannotJoin(Address, Fault),
    #[error("cannot join: {0}")]
    Refused(#[from] Refusal),
    #[error("this cluster was created with --section-size {0}, which cannot change")]
    SectionSize(SectionSize),
}

pub struct Coordinator {
    parts: Arc<Parts>,
    section_size: Option<SectionSize>,
}

impl Coordinator {
    /// Rebuilds its state from disk, which blocks. It then runs until the scope of `env` ends.
    pub async fn start(env: Env, network: Arc<dyn Network>, options: Options) -> Result<Self, Error> {
        let peers = Peers::new(env.clone(), network);
        let blank = [&options.directory_disk, &options.store_disk].map(|disk| raft::is_blank(&**disk));
        let blank = blank.into_iter().collect::<Result<Vec<_>, _>>().map_err(Halt::from)?.contains(&true);
        let (addresses, founding) = match options.start {
            Start::Found(addresses) => (addresses, true),
            Start::Join(seeds) => {
                if blank {
                    membership::join(&env, &peers, &seeds, options.id, &options.address).await?;
                }
                (BTreeMap::new(), false)
            }
        };
        let directory = raft::Options {
            env: env.clone(),
            peers: peers.clone(),
            group: protocol::Group::Directory,
            id: options.id,
            address: options.address,
            disk: options.directory_disk,
            new_disk: DiskId::from_bytes(random_uuid(env.random())),
            addresses,
            founding,
            compact_after: options.compact_after,
        };
        let store = raft::Options {
            group: protocol::Group::Store,
            disk: options.store_disk.clone(),
            ..directory.clone()
        };

        let mirror = Arc::new(Mirror::default());
        let directory = raft::start(directory, Replica::new(mirror.clone(), peers.clone()))?;
        let embedded = raft::start(store, Embedded)?;
        let (doorbell, rung) = tokio::sync::mpsc::channel(postman::ROUNDS);
        let store: Arc<dyn Store> = Arc::new(embedded.clone());
        let [look_ups, reads, mail] = std::array::from_fn(|_| {
            let rows = store.clone();
            Gather::start(&env, move |queries| {
                let rows = rows.clone();
                async move { rows.look_up(queries).await }
            })
        });
        let group = directory.clone();
        let catch_ups = Gather::start(&env, move |each| {
            let group = group.clone();
            async move { group.catch_up().await.map(|()| each) }
        });
        let parts = Arc::new(Parts {
            id: options.id,
            doorbell,
            metrics: Default::default(),
            disk: options.store_disk,
            router: Router::new(env.clone(), peers.clone(), mirror.clone(), Arc::new(directory.clone())),
            store,
            look_ups,
            reads,
            mail,
            catch_ups,
            stopping: CancellationToken::new(),
            env,
            peers,
            mirror,
            directory,
            embedded,
        });
        parts.env.spawn(postman::run(parts.clone(), rung));
        parts.env.spawn(postman::sweep(parts.clone()));
        if options.rebalance {
            parts.env.spawn(balance::run(parts.clone()));
        }
        duties::spawn(&parts, options.section_size.unwrap_or_default());
        Ok(Self { parts, section_size: options.section_size })
    }

    pub fn endpoint(&self) -> Arc<dyn Endpoint> {
        self.parts.clone()
    }

    pub fn api(&self) -> Api {
        Api::new(self.parts.clone())
    }

    /// Ends only if the coordinator cannot go on.
    pub async fn failed(&self) -> Error {
        let mismatch = self.parts.mirror.wait_for_roster(|roster| {
            roster
                .cluster
                .map(|cluster| cluster.section_size)
                .filter(|size| self.section_size.is_some_and(|ours| ours != *size))
        });
        tokio::select! {
            biased;
            halt = self.parts.halted() => halt.into(),
            size = mismatch => Error::SectionSize(size),
        }
    }

    /// Returns once the cluster's version is past `version`.
    pub async fn upgraded(&self, version: ClusterVersion) -> ClusterVersion {
        self.parts.mirror.wait_for_roster(|roster| Some(roster.version()).filter(|now| *now > version)).await
    }

    /// Gets ready to exit: lets draining nodes finish, hands over both leaderships, and takes no more calls.
    pub async fn retire(&self) {
        let Parts { env, mirror, directory, embedded, stopping, .. } = &*self.parts;
        if !mirror.read().roster.nodes.is_empty() && directory.status().leader.is_some() {
            env.sleep(NOTICE).await;
            let drained = mirror.wait_for_roster(|roster| (!roster.any(NodeState::Draining)).then_some(()));
            tokio::select! {
                biased;
                _ = env.timeout(DRAIN_LIMIT, drained) => {}
                () = directory.leaderless_for(Duration::from_secs(2)) => {}
            }
        }
        tokio::join!(directory.step_down(), embedded.step_down());
        stopping.cancel();
    }
}
