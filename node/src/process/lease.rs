//! Getting a lease, keeping it, and following the directory.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use marchland_shared::{
    atlas::{Cluster, NodeState},
    model::NodeId,
    protocol::{
        Fault,
        directory::{Command, FOLLOW_WAIT, Follow, LEASE, Registration, Reply},
        store,
    },
};

use super::{error::Error, incarnation::Incarnation, services::Process};

const REGISTER_LIMIT: Duration = Duration::from_millis(800);
const REGISTER_EVERY: Duration = Duration::from_millis(100);
/// A node that has renewed for this long while it could not reach the store gives its regions up.
const WITHOUT_STORE: Duration = Duration::from_secs(5);
const COMPLAIN_AFTER: Duration = Duration::from_secs(2);

pub struct Granted {
    pub id: NodeId,
    pub cluster: Cluster,
    pub until: Instant,
    pub timing: Timing,
}

/// Why an incarnation is over.
pub enum LeaseEnd {
    Expired,
    /// The lease is still held, and should be given up.
    NoStore,
    Foreign,
}

/// The times that follow from the length of the cluster's lease.
#[derive(Clone, Copy)]
pub struct Timing(Duration);

impl Timing {
    fn of(lease: Option<Duration>) -> Self {
        Self(lease.unwrap_or(LEASE))
    }

    /// A long lease is renewed as often as the default one, so that it can be shortened at any time.
    fn renew_every(self) -> Duration {
        self.0.min(LEASE) / 6
    }

    /// It leaves time to ask the other coordinators, once the first has been silent for [`Self::renew_every`].
    fn call_limit(self) -> Duration {
        (self.0 * 4 / 15).max(Duration::from_millis(400))
    }

    /// Counted from before the request was sent, since the directory cannot have started its count earlier. A twelfth
    /// is taken off, for a clock that runs slow.
    fn end(self, sent: Instant) -> Instant {
        sent + self.0 * 11 / 12
    }

    /// Our own earlier life holds the name for one lease. Whoever holds it this long is another node.
    fn name_patience(self) -> Duration {
        self.0.max(LEASE) * 4
    }
}

/// Waits for as long as it takes: coordinators may be starting at the same time.
pub async fn register(process: &Process, registration: Registration) -> Result<Granted, Error> {
    let Process { env, coordinators, .. } = process;
    let (name, command) = (registration.name.clone(), Command::Register(registration.into()));
    let (began, mut backoff, mut complained, mut taken_since) = (env.now(), env.backoff(), false, None);
    loop {
        let sent = env.now();
        // A node that cannot reach the store would be given regions that it cannot load.
        let reply = match coordinators.call(&store::Command::Open(Vec::new()), REGISTER_LIMIT).await {
            Ok(_) => coordinators.call(&command, REGISTER_LIMIT).await,
            Err(fault) => Err(fault),
        };
        match reply {
            Ok(Reply::Registered(id, cluster, lease)) => {
                let timing = Timing::of(lease);
                return Ok(Granted { id, cluster, until: timing.end(sent), timing });
            }
            Ok(Reply::Refused(refusal)) => return Err(Error::Refused(refusal)),
            Ok(Reply::NameTaken(address, lease))
                if sent - *taken_since.get_or_insert(sent) > Timing::of(lease).name_patience() =>
            {
                return Err(Error::NameTaken(name, address));
            }
            Ok(_) => env.sleep(REGISTER_EVERY).await,
            Err(Fault::ForeignCluster) => return Err(Error::Foreign),
            Err(fault) => {
                taken_since = None;
                if env.now() - began > COMPLAIN_AFTER && !std::mem::replace(&mut complained, true) {
                    tracing::warn!(
                        "cannot reach a coordinator at {coordinators} (--coordinators): {fault}; still trying"
                    );
                }
                backoff.pause().await;
            }
        }
    }
}

/// When the lease runs out by our own clock, the runners pause and this goes on trying. Only the
/// directory's word ends it.
pub async fn renew(node: &Incarnation, mut timing: Timing) -> LeaseEnd {
    let Process { env, coordinators, mirror, .. } = &*node.process;
    let (mut backoff, mut without_store, mut paused) = (env.backoff(), Duration::ZERO, false);
    loop {
        let sent = env.now();
        match coordinators.call_any(&Command::Renew(node.id), timing.renew_every(), timing.call_limit()).await
        {
            Ok(Reply::Expired) => return LeaseEnd::Expired,
            Err(Fault::ForeignCluster) => return LeaseEnd::Foreign,
            Ok(reply) => {
                if let Reply::Renewed(lease) = reply {
                    timing = Timing(lease);
                }
                node.runners.extend_lease(timing.end(sent));
                if std::mem::take(&mut paused) {
                    tracing::info!("the lease is renewed, and regions tick again");
                }
                without_store = if node.store.is_cut_off() {
                    without_store + timing.renew_every()
                } else {
                    Duration::ZERO
                };
                let another = || {
                    mirror
                        .read()
                        .roster
                        .nodes
                        .iter()
                        .any(|(id, it)| *id != node.id && it.state == NodeState::Active)
                };
                if without_store >= WITHOUT_STORE && another() {
                    return LeaseEnd::NoStore;
                }
                backoff = env.backoff();
                env.sleep_until(sent + timing.renew_every()).await;
            }
            Err(fault) => {
                if !node.runners.is_leased() && !std::mem::replace(&mut paused, true) {
                    tracing::warn!("cannot renew the lease at {coordinators}: {fault}; regions are paused");
                }
                backoff.pause().await;
            }
        }
    }
}

/// Keeps the mirror up to date, for as long as the process runs.
pub async fn follow(process: Arc<Process>) {
    let (mut backoff, mut limit) = (process.env.backoff(), FOLLOW_WAIT * 2);
    loop {
        let after = process.mirror.read().index;
        match process.coordinators.call(&Follow(after), limit).await {
            Ok(update) => {
                process.mirror.update(update);
                (backoff, limit) = (process.env.backoff(), FOLLOW_WAIT * 2);
            }
            // The snapshot of a large world takes a while.
            Err(Fault::TimedOut) => limit = (limit * 2).min(FOLLOW_WAIT * 30),
            Err(_) => backoff.pause().await,
        }
    }
}
