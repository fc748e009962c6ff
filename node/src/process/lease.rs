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

const RENEW_EVERY: Duration = Duration::from_millis(500);
const CALL_LIMIT: Duration = Duration::from_millis(800);
/// Taken off our count of the lease, for a clock that runs slow.
const MARGIN: Duration = Duration::from_millis(250);
/// A node that has renewed this often while it could not reach the store gives its regions up.
const RENEWALS_WITHOUT_STORE: u32 = 10;
/// Our own earlier life holds the name for one lease. Whoever holds it longer is another node.
const NAME_PATIENCE: Duration = Duration::from_secs(12);
const COMPLAIN_AFTER: Duration = Duration::from_secs(2);

pub struct Granted {
    pub id: NodeId,
    pub cluster: Cluster,
    pub until: Instant,
}

/// Why an incarnation is over.
pub enum LeaseEnd {
    Expired,
    /// The lease is still held, and should be given up.
    NoStore,
    Foreign,
}

/// Counted from before the request was sent, since the directory cannot have started its count earlier.
fn end_of_lease(sent: Instant) -> Instant {
    sent + LEASE - MARGIN
}

/// Waits for as long as it takes: coordinators may be starting at the same time.
pub async fn register(process: &Process, registration: Registration) -> Result<Granted, Error> {
    let Process { env, coordinators, .. } = process;
    let (name, command) = (registration.name.clone(), Command::Register(registration.into()));
    let (began, mut backoff, mut complained, mut taken_since) = (env.now(), env.backoff(), false, None);
    loop {
        let sent = env.now();
        // A node that cannot reach the store would be given regions that it cannot load.
        let reply = match coordinators.call(&store::Command::Open(Vec::new()), CALL_LIMIT).await {
            Ok(_) => coordinators.call(&command, CALL_LIMIT).await,
            Err(fault) => Err(fault),
        };
        match reply {
            Ok(Reply::Registered(id, cluster)) => {
                return Ok(Granted { id, cluster, until: end_of_lease(sent) });
            }
            Ok(Reply::Refused(refusal)) => return Err(Error::Refused(refusal)),
            Ok(Reply::NameTaken(address)) if sent - *taken_since.get_or_insert(sent) > NAME_PATIENCE => {
                return Err(Error::NameTaken(name, address));
            }
            Ok(_) => env.sleep(RENEW_EVERY / 5).await,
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
pub async fn renew(node: &Incarnation) -> LeaseEnd {
    let Process { env, coordinators, mirror, .. } = &*node.process;
    let (mut backoff, mut without_store, mut paused) = (env.backoff(), 0, false);
    loop {
        let sent = env.now();
        match coordinators.call(&Command::Renew(node.id), CALL_LIMIT).await {
            Ok(Reply::Expired) => return LeaseEnd::Expired,
            Err(Fault::ForeignCluster) => return LeaseEnd::Foreign,
            Ok(_) => {
                node.runners.extend_lease(end_of_lease(sent));
                if std::mem::take(&mut paused) {
                    tracing::info!("the lease is renewed, and regions tick again");
                }
                without_store = if node.store.is_cut_off() { without_store + 1 } else { 0 };
                let another = || {
                    mirror
                        .read()
                        .roster
                        .nodes
                        .iter()
                        .any(|(id, it)| *id != node.id && it.state == NodeState::Active)
                };
                if without_store >= RENEWALS_WITHOUT_STORE && another() {
                    return LeaseEnd::NoStore;
                }
                backoff = env.backoff();
                env.sleep_until(sent + RENEW_EVERY).await;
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
