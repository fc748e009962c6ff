//! The second phase of the handoffs that began on this node.
//!
//! Giving up is always safe: the record is durable, and the coordinators' sweeper finishes it.

use std::{sync::Arc, time::Duration};

use marchland_shared::{
    env::Env,
    model::{Direction, End},
    protocol::node::Answer,
    router::Router,
    trace::Trace,
};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::tethers::Tethers;
use crate::actor::Departure;

const IN_FLIGHT: u32 = 16_384;
/// Longer than a failover of the destination.
const PATIENCE: Duration = Duration::from_secs(8);

pub struct HandoffDriver {
    env: Env,
    router: Arc<Router>,
    tethers: Arc<Tethers>,
    slots: Arc<Semaphore>,
    recalled: CancellationToken,
}

impl HandoffDriver {
    pub fn new(env: Env, router: Arc<Router>, tethers: Arc<Tethers>) -> Self {
        Self {
            env,
            router,
            tethers,
            slots: Arc::new(Semaphore::new(IN_FLIGHT as usize)),
            recalled: CancellationToken::new(),
        }
    }

    pub fn deliver(&self, departure: Box<Departure>) {
        let Ok(slot) = self.slots.clone().try_acquire_owned() else { return };
        let (env, router, recalled) = (self.env.clone(), self.router.clone(), self.recalled.clone());
        let tethers = self.tethers.clone();
        self.env.spawn(async move {
            let Departure { handoff, reply, span } = *departure;
            let place = async {
                tokio::select! {
                    biased;
                    placed = router.place(&handoff, Direction::Onward) => placed,
                    () = recalled.cancelled(), if handoff.portal => router.place(&handoff, Direction::Back).await,
                }
            };
            let placed = env.timeout(PATIENCE, place).await.flatten();
if reply.as_ref().is_some_and(|reply| reply.is_closed()) && tethers.broke_since(handoff.began_at) {
    handoff.replace_root_span("its coordinator was lost".into());
}
if let Some(placed) = placed {
                placed.owner.record_as(End::Destination, &span);
                tracing::debug!(trace_id = Trace::id(handoff.trace.as_ref()), entity = %placed.record.id, to = placed.owner.node, "teleported");
                reply.map(|reply| reply.send(Answer::Done(Some(placed))));
            }
            drop((span, slot));
        });
    }

    /// Sends those in portals back to their entrances.
    pub fn recall(&self) {
        self.recalled.cancel();
    }

    /// Returns when no handoff is in this node's hands.
    pub async fn idle(&self) {
        let mut backoff = self.env.backoff();
        while self.slots.available_permits() < IN_FLIGHT as usize {
            backoff.pause().await;
        }
    }
}
