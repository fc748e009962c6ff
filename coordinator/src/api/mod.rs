//! The public gRPC API, package `marchland.v1`.

mod backup;
mod budget;
mod call;
mod cluster;
mod entities;
mod events;
mod export;
mod letter_ids;
mod letters;
mod lists;
mod loads;
mod messages;
mod ownership;
mod parse;
mod players;
mod present;
mod profile;
mod restore_entity;
mod routes;
mod status;
mod subject;
mod things;
mod tickets;
mod watch;
mod world;
mod write;

use std::sync::Arc;

use marchland_shared::{env::Env, mirror::Mirror, router::Router};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use self::{restore_entity::entities_in_backup, subject::Subject};
use crate::{
    cluster::{Groups, Membership, Processes, Upgrader},
    metrics::Metrics,
    store::{Found, Query, ReadBatcher, Store},
};

/// What the API's calls use.
pub(crate) struct Services {
    pub env: Env,
    pub mirror: Arc<Mirror>,
    pub router: Arc<Router>,
    pub groups: Groups,
    pub store: Store,
    /// The store's reads on behalf of writes, of which there may be thousands at once.
    pub look_ups: ReadBatcher<Query, Found>,
    /// Callers' own reads. They have a batcher of their own, so that a flood of them holds up no write.
    pub reads: ReadBatcher<Query, Found>,
    /// Answers once the mirror holds everything that was acknowledged before the question.
    pub catch_ups: ReadBatcher<(), ()>,
    pub processes: Processes,
    pub membership: Membership,
    pub upgrader: Upgrader,
    pub metrics: Arc<Metrics>,
    pub stopping: CancellationToken,
}

#[derive(Clone)]
pub struct Api {
    services: Arc<Services>,
    admitted: Arc<Semaphore>,
    running: Arc<Semaphore>,
    watchers: Arc<Semaphore>,
    event_watchers: Arc<Semaphore>,
    last_event: events::LastEvent,
    full_scans: Arc<Semaphore>,
    budget: Arc<budget::Budget>,
}

impl Api {
    /// Calls in progress. One more is refused at once.
    const ADMITTED: usize = 16_384;
    /// Calls that are worked on at a time. The rest wait, so that a burst delays no heartbeat or renewal.
    const RUNNING: usize = 1024;
    const WATCHERS: usize = 1024;
    /// Each may hold a page of 2 MiB.
    const EVENT_WATCHERS: usize = 64;
    /// How many audits and backups may run at once. Each holds the old values of the rows that change while it runs.
    const FULL_SCANS: usize = 4;

    pub(crate) fn new(services: Arc<Services>) -> Self {
        let slots = |count| Arc::new(Semaphore::new(count));
        Self {
            last_event: events::LastEvent::start(&services.env, services.store.clone()),
            event_watchers: slots(Self::EVENT_WATCHERS),
            services,
            admitted: slots(Self::ADMITTED),
            running: slots(Self::RUNNING),
            watchers: slots(Self::WATCHERS),
            full_scans: slots(Self::FULL_SCANS),
            budget: Arc::new(budget::Budget::new()),
        }
    }
}
