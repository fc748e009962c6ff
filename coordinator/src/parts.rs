//! What a coordinator's services and duties share.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use marchland_shared::{
    atlas::Node,
    env::Env,
    mirror::Mirror,
    model::{CoordinatorId, Reason, Refusal},
    net::Peers,
    protocol::{
        Fault,
        directory::Command,
        node::{Survey, Surveyed},
    },
    router::{Proposer, Router},
};
use tokio_util::sync::CancellationToken;

use crate::{
    directory::Replica,
    disk::Disk,
    gather::Gather,
    metrics::Metrics,
    raft::Group,
    store::{Embedded, Found, Query, Store},
};

/// An election is over well within this. After it, a caller is better off told.
pub const PATIENCE: Duration = Duration::from_secs(5);

pub struct Parts {
    pub env: Env,
    pub id: CoordinatorId,
    pub peers: Peers,
    pub mirror: Arc<Mirror>,
    pub router: Router,
    pub directory: Group<Replica>,
    pub store: Arc<dyn Store>,
    /// For callers' writes, of which there may be thousands at once.
    pub look_ups: Gather<Query, Found>,
    /// The same for their reads and for the postman, so that no flood of one holds up the others.
    pub reads: Gather<Query, Found>,
    pub mail: Gather<Query, Found>,
    /// Likewise. It answers once the mirror holds everything that was acknowledged before the question.
    pub catch_ups: Gather<(), ()>,
    /// The group behind `store`, for its members and upkeep.
    pub embedded: Group<Embedded>,
    pub stopping: CancellationToken,
    pub metrics: Metrics,
    pub disk: Arc<dyn Disk>,
    /// Mailboxes that may have letters.
    pub doorbell: tokio::sync::mpsc::Sender<marchland_shared::model::Mailbox>,
}

const SURVEY_LIMIT: Duration = Duration::from_secs(1);

impl Parts {
    /// Every node that answers in time.
    pub async fn survey(&self, teleports: bool) -> Vec<(Node, Surveyed)> {
        let nodes: Vec<_> = self.mirror.read().roster.nodes.values().cloned().collect();
        let ask = |node: Node| async move {
            let (surveyed, _) =
                self.peers.call(&node.who.address, &Survey { teleports }, SURVEY_LIMIT).await.ok()?;
            Some((node, surveyed))
        };
        futures::future::join_all(nodes.into_iter().map(ask)).await.into_iter().flatten().collect()
    }

    pub fn has_leaders(&self) -> bool {
        self.directory.status().leader.is_some() && self.embedded.status().leader.is_some()
    }

    /// Repeats a call to a raft group through an election.
    pub async fn insist<T, F>(&self, mut call: impl FnMut() -> F) -> Result<T, Refusal>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let (began, mut backoff) = (self.env.now(), self.env.backoff());
        loop {
            match call().await {
                Ok(value) => return Ok(value),
                Err(Fault::Restoring) => {
                    let why =
                        "a backup is being restored; if that was interrupted, run the same restore again";
                    return Err(Reason::Restoring.because(why));
                }
                Err(_) if self.env.now() - began < PATIENCE => backoff.pause().await,
                Err(Fault::Busy) if self.has_leaders() => {
                    return Err(Reason::Overloaded.because(format!("coordinator {} is overloaded; slow down, and repeat a write with the same request_id", self.id)));
                }
                Err(Fault::TimedOut) if self.has_leaders() => {
                    return Err(Reason::DeadlineExceeded.because(format!("coordinator {} has a quorum but is too slow, and the outcome is unknown; repeat the call with the same request_id", self.id)));
                }
                Err(_) => {
                    let why = format!(
                        "coordinator {} cannot reach a quorum; most coordinators must be up",
                        self.id
                    );
                    return Err(Reason::NoQuorum.because(why));
                }
            }
        }
    }
}

#[async_trait]
impl Proposer for Group<Replica> {
    async fn propose(&self, command: Command) {
        let _ = Group::propose(self, &command).await;
    }
}
