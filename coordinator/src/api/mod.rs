//! The public gRPC API, package `marchland.v1`.

mod backup;
mod budget;
mod call;
mod cluster;
mod entities;
mod letter_ids;
mod letters;
mod lists;
mod loads;
mod messages;
mod ownership;
mod parse;
mod present;
mod routes;
mod tickets;
mod watch;
mod world;
mod write;

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::parts::Parts;

#[derive(Clone)]
pub struct Api {
    parts: Arc<Parts>,
    admitted: Arc<Semaphore>,
    running: Arc<Semaphore>,
    watchers: Arc<Semaphore>,
    surveys: Arc<Semaphore>,
    budget: Arc<budget::Budget>,
}

impl Api {
    /// Calls in progress. One more is refused at once.
    const ADMITTED: usize = 16_384;
    /// Calls that are worked on at a time. The rest wait, so that a burst delays no heartbeat or renewal.
    const RUNNING: usize = 1024;
    const WATCHERS: usize = 1024;
    /// Each holds the old values of what changes while it runs.
    const SURVEYS: usize = 4;

    pub(crate) fn new(parts: Arc<Parts>) -> Self {
        let slots = |count| Arc::new(Semaphore::new(count));
        Self {
            parts,
            admitted: slots(Self::ADMITTED),
            running: slots(Self::RUNNING),
            watchers: slots(Self::WATCHERS),
            surveys: slots(Self::SURVEYS),
            budget: Arc::new(budget::Budget::new()),
        }
    }
}
