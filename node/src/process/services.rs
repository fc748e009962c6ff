//! What a node's process keeps from one lease to the next.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use marchland_shared::{
    env::Env,
    mirror::Mirror,
    net::{Coordinators, Peers},
    protocol::directory::Command,
    router::{Proposer, Router},
};

use crate::{
    actor::NodeContext,
    game::Rules,
    line::LineRouter,
    metrics::Metrics,
    topics::{Backlog, Broadcaster},
    views::Views,
    workers::JobThreads,
};

const PROPOSE_LIMIT: Duration = Duration::from_secs(1);

pub struct Process {
    pub env: Env,
    pub rules: Arc<Rules>,
    pub peers: Peers,
    pub coordinators: Arc<Coordinators>,
    pub mirror: Arc<Mirror>,
    pub runners: usize,
    pub context: Arc<NodeContext>,
    pub jobs: JobThreads,
    pub lines: Arc<LineRouter>,
    pub views: Views,
    pub backlog: Arc<Backlog>,
    pub broadcaster: Arc<Broadcaster>,
    pub metrics: Arc<Metrics>,
}

impl Process {
    pub fn router(&self, env: Env) -> Router {
        Router::new(
            env,
            self.peers.clone(),
            self.mirror.clone(),
            Arc::new(Directory(self.coordinators.clone())),
        )
    }
}

/// The directory, reached over the network.
pub struct Directory(pub Arc<Coordinators>);

#[async_trait]
impl Proposer for Directory {
    async fn propose(&self, command: Command) {
        let _ = self.0.call(&command, PROPOSE_LIMIT).await;
    }
}
