//! A Marchland coordinator. Internal to Marchland: games depend on `marchland`.
//!
//! It hosts two `raft` groups, so that a burst of saves never delays a lease: the `directory` says who owns
//! what, and the `store` holds what is there, unless a database does. Both keep their logs on the `disk`. Callers reach them through the
//! `api`, and nodes and other coordinators through `peer`. In the background, `mail` delivers letters and each
//! group's `leader` runs timers and sweeps. `cluster` changes members and versions, and `liveness` notices who has
//! gone. No game code runs here.

mod api;
mod backup;
mod cluster;
mod directory;
pub mod disk;
mod leader;
mod liveness;
mod mail;
mod metrics;
mod peer;
mod raft;
mod store;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::FutureExt;
use marchland_shared::{
    env::Env,
    mirror::Mirror,
    model::{ClusterVersion, CoordinatorId, DiskId, SectionSize, random_uuid},
    net::{Address, Endpoint, Network, Peers},
    protocol,
    router::Router,
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::{
    api::Services,
    cluster::{ClaimQueue, Groups, Membership, Processes, Upgrader},
    directory::Replica,
    disk::Disk,
    leader::{balance, instances, store_upkeep, sweeps, timers},
    liveness::{DeathCheck, Leases, Tethers},
    mail::{Dispatcher, Notifier},
    metrics::Metrics,
    peer::PeerService,
    store::{Choice, Embedded, External, Found, Query, ReadBatcher, Store},
};
pub use self::{
    api::{Api, Subject, entities_in_backup},
    backup::{Inventory, Salvage, TrialRestore},
    cluster::JoinError,
    leader::store_upkeep::Retention,
    raft::Halt,
    store::{Engine, EngineError, Mishap, ModelDatabase, Postgres, PostgresOptions, PostgresUrl, WrongStore},
};

pub struct Options {
    pub id: CoordinatorId,
    /// Where others reach this coordinator.
    pub address: Address,
    pub start: Start,
    /// The section size of a new cluster. An existing cluster must have this size already.
    pub section_size: Option<SectionSize>,
    /// A log is compacted once it holds this many bytes, and more than its snapshot.
    pub compact_after: u64,
    /// Whether this coordinator moves regions to even out the load while it leads.
    pub rebalance: bool,
    /// The cluster's lease while this coordinator leads.
    pub lease: Duration,
    pub directory_disk: Arc<dyn Disk>,
    pub store_disk: Arc<dyn Disk>,
    /// Where the world is kept, if not on `store_disk`.
    pub database: Option<Arc<dyn Engine>>,
    pub event_retention: Retention,
}

impl Options {
    pub const COMPACT_AFTER: u64 = 8 << 20;
}

/// What a coordinator with no data does. One that has data goes on from there.
pub enum Start {
    /// Founds a cluster with these coordinators, this one among them.
    Found(BTreeMap<CoordinatorId, Address>),
    /// Asks the coordinators at these addresses to add this one to their cluster.
    Join(Vec<Address>),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Halt(#[from] Halt),
    #[error(transparent)]
    Join(#[from] JoinError),
    #[error(transparent)]
    Store(#[from] WrongStore),
    #[error("this cluster was created with --section-size {0}, which cannot change")]
    SectionSize(SectionSize),
}

pub struct Coordinator {
    groups: Groups,
    services: Arc<Services>,
    peer_service: Arc<PeerService>,
    section_size: Option<SectionSize>,
    wrong_store: watch::Receiver<Option<WrongStore>>,
}

impl Coordinator {
    /// Rebuilds its state from disk, which blocks. It then runs until the scope of `env` ends.
    pub async fn start(env: Env, network: Arc<dyn Network>, options: Options) -> Result<Self, Error> {
        let peers = Peers::new(env.clone(), network);
        let (embedded, metrics) = (Embedded::default(), Arc::new(Metrics::default()));
        let marks = embedded.marks();
        let groups = start_groups(&env, &peers, &options, embedded).await?;
        let Groups { directory, claims, mirror, store: group, .. } = groups.clone();
        let store = match options.database {
            Some(engine) => Store::External(External::start(&env, options.id, engine)),
            None => Store::Embedded(group.clone()),
        };
        let (found_wrong, wrong_store) = watch::channel(None);
        let choice = Choice { env: env.clone(), mirror: mirror.clone(), group, marks };
        env.spawn(choice.uphold(store.clone()).map(move |wrong| drop(found_wrong.send(Some(wrong)))));
        let [look_ups, reads, mail_look_ups] = std::array::from_fn(|_| batch_look_ups(&env, store.clone()));
        let group = directory.clone();
        let catch_ups = ReadBatcher::start(&env, move |each| {
            let group = group.clone();
            async move { group.catch_up().await.map(|()| each) }
        });
        let router =
            Arc::new(Router::new(env.clone(), peers.clone(), mirror.clone(), Arc::new(claims.clone())));
        let (processes, (notifier, notified)) =
            (Processes::new(groups.clone(), peers.clone()), Notifier::channel());
        let (membership, stopping) =
            (Membership::new(groups.clone(), processes.clone()), CancellationToken::new());

        let dispatcher = Dispatcher {
            env: env.clone(),
            mirror: mirror.clone(),
            router: router.clone(),
            store: store.clone(),
            look_ups: mail_look_ups.clone(),
            notifier: notifier.clone(),
        };
        env.spawn(dispatcher.run(notified));
        env.spawn(sweeps::find_due_mailboxes(env.clone(), store.clone(), notifier.clone()));
        if options.rebalance {
            env.spawn(balance::run(groups.clone(), processes.clone(), metrics.rebalanced.clone()));
        }
        let size = options.section_size.unwrap_or_default();
        let leases = Leases { groups: groups.clone(), expiries: metrics.expiries.clone() };
        env.spawn(timers::run(groups.clone(), leases.clone(), size, options.lease));
        let (tethers, broken) = Tethers::new();
        let tethers = Arc::new(tethers);
        let death_check = DeathCheck {
            groups: groups.clone(),
            peers: peers.clone(),
            processes: processes.clone(),
            tethers: tethers.clone(),
            leases,
        };
        env.spawn(death_check.run(broken));
        env.spawn(liveness::coordinators::watch(env.clone(), processes.clone(), metrics.clone()));
        let oldest_handoff = metrics.oldest_handoff.clone();
        env.spawn(sweeps::finish_handoffs(
            env.clone(),
            store.clone(),
            mirror.clone(),
            router.clone(),
            oldest_handoff,
        ));
        env.spawn(instances::delete_empty(env.clone(), store.clone(), claims.clone()));
        env.spawn(sweeps::wake_sections(env.clone(), store.clone(), claims));
        env.spawn(store_upkeep::forget_outcomes(env.clone(), store.clone()));
        env.spawn(store_upkeep::forget_events(env.clone(), store.clone(), options.event_retention));
        env.spawn(store_upkeep::keep_counters(env.clone(), store.clone(), mirror.clone(), metrics.clone()));

        let peer_service = Arc::new(PeerService {
            groups: groups.clone(),
            peers,
            store: store.clone(),
            look_ups: mail_look_ups,
            membership: membership.clone(),
            mail: notifier,
            tethers,
            metrics: metrics.clone(),
            disk: options.store_disk,
            stopping: stopping.clone(),
        });
        let services = Arc::new(Services {
            groups: groups.clone(),
            upgrader: Upgrader::new(groups.clone(), processes.clone(), store.clone()),
            env,
            mirror,
            router,
            store,
            look_ups,
            reads,
            catch_ups,
            processes,
            membership,
            metrics,
            stopping,
        });
        Ok(Self { groups, services, peer_service, section_size: options.section_size, wrong_store })
    }

    pub fn endpoint(&self) -> Arc<dyn Endpoint> {
        self.peer_service.clone()
    }

    pub fn api(&self) -> Api {
        Api::new(self.services.clone())
    }

    /// Ends only if the coordinator cannot go on.
    pub async fn failed(&self) -> Error {
        let mismatch = self.groups.mirror.wait_for_roster(|roster| {
            roster
                .cluster
                .map(|cluster| cluster.section_size)
                .filter(|size| self.section_size.is_some_and(|ours| ours != *size))
        });
        let mut wrong_store = self.wrong_store.clone();
        let wrong_store = async { wrong_store.wait_for(Option::is_some).await.ok()?.clone() };
        tokio::select! {
            biased;
            Some(wrong) = wrong_store => wrong.into(),
            halt = self.services.membership.halted() => halt.into(),
            size = mismatch => Error::SectionSize(size),
        }
    }

    /// Returns once the cluster's version is past `version`.
    pub async fn upgraded(&self, version: ClusterVersion) -> ClusterVersion {
        self.groups.mirror.wait_for_roster(|roster| Some(roster.version()).filter(|now| *now > version)).await
    }

    /// Gets ready to exit, and then takes no more calls.
    pub async fn retire(&self) {
        cluster::retire(&self.groups, &self.services.processes).await;
        self.services.stopping.cancel();
    }
}

/// A coordinator that is to join a cluster, and has no data yet, first asks to be added.
async fn start_groups(
    env: &Env,
    peers: &Peers,
    options: &Options,
    embedded: Embedded,
) -> Result<Groups, Error> {
    let blank = [&options.directory_disk, &options.store_disk].map(|disk| raft::is_blank(&**disk));
    let blank = blank.into_iter().collect::<Result<Vec<_>, _>>().map_err(Halt::from)?.contains(&true);
    let (addresses, founding) = match &options.start {
        Start::Found(addresses) => (addresses.clone(), true),
        Start::Join(seeds) => {
            if blank {
                cluster::join(env, peers, seeds, options.id, &options.address).await?;
            }
            (BTreeMap::new(), false)
        }
    };
    let directory = raft::Options {
        env: env.clone(),
        peers: peers.clone(),
        group: protocol::Group::Directory,
        id: options.id,
        address: options.address.clone(),
        disk: options.directory_disk.clone(),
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
    let group = directory.clone();
    let propose = move |command| {
        let group = group.clone();
        async move { group.propose(&command).await }.boxed()
    };
    let (claims, store) = (ClaimQueue::new(env.clone(), Arc::new(propose)), raft::start(store, embedded)?);
    Ok(Groups {
        env: env.clone(),
        id: options.id,
        directory,
        claims,
        mirror,
        store,
        retiring: CancellationToken::new(),
    })
}

fn batch_look_ups(env: &Env, store: Store) -> ReadBatcher<Query, Found> {
    ReadBatcher::start(env, move |queries| {
        let store = store.clone();
        async move { store.look_up(queries).await }
    })
}
