//! Checking that a coordinator's flags name the store that its cluster has, and keeping a database's marks in raft.

use std::{sync::Arc, time::Duration};

use marchland_shared::{
    env::Env,
    mirror::Mirror,
    model::{ClusterId, ClusterVersion},
    protocol::store::{Command, Marks, Reply},
};
use tokio::sync::watch;

use super::{embedded::Embedded, external::External, handle::Store};
use crate::raft::Group;

/// A database that loses writes from within this time goes unnoticed if their coordinator crashes too.
const MARK_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, thiserror::Error)]
pub enum WrongStore {
    #[error("this cluster keeps its world in a database; pass the same --store to every coordinator")]
    IsExternal,
    #[error(
        "this cluster keeps its world in the embedded store, so leave out --store; to move the world, back it up \
         and restore it into a new cluster"
    )]
    IsEmbedded,
    #[error("cannot use the database: {0}")]
    Refused(String),
}

pub struct Choice {
    pub env: Env,
    pub mirror: Arc<Mirror>,
    pub group: Group<Embedded>,
    /// As the group has them.
    pub marks: watch::Receiver<Option<Marks>>,
}

impl Choice {
    /// Ends only if the coordinator cannot use this store.
    pub async fn uphold(mut self, store: Store) -> WrongStore {
        let Store::External(external) = store else {
            let has_marks = self.marks.wait_for(Option::is_some).await.is_ok();
            return if has_marks { WrongStore::IsExternal } else { std::future::pending().await };
        };
        let founded = self.mirror.wait_for_roster(|roster| Some((roster.cluster?.id, roster.version())));
        let (cluster, version) = founded.await;
        // A coordinator of the first release could not read the command.
        if version == ClusterVersion::FIRST || !self.choose_the_database().await {
            return WrongStore::IsEmbedded;
        }
        tokio::select! {
            biased;
            never = self.follow_marks(&external, cluster) => match never {},
            never = self.record_marks(&external) => match never {},
            why = external.refused_at_the_start() => WrongStore::Refused(why),
        }
    }

    /// Once this succeeds, the group's latest marks have been applied here.
    async fn choose_the_database(&self) -> bool {
        let mut backoff = self.env.backoff();
        loop {
            match self.group.propose(&Command::Mark(Marks::default())).await {
                Ok(reply) => return reply == Reply::Done,
                Err(_) => backoff.pause().await,
            }
        }
    }

    async fn follow_marks(&self, external: &External, cluster: ClusterId) -> std::convert::Infallible {
        let mut marks = self.marks.clone();
        loop {
            external.learn(cluster, marks.borrow_and_update().clone().unwrap_or_default());
            if marks.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    /// Does so at once when the database fails, so that the others know what it must hold by the time that it is back.
    async fn record_marks(&self, external: &External) -> std::convert::Infallible {
        loop {
            let known = external.marks().await;
            if !self.marks.borrow().as_ref().is_some_and(|recorded| recorded.covers(&known)) {
                let _ = self.group.propose(&Command::Mark(known)).await;
            }
            self.env.timeout(MARK_EVERY, external.next_change()).await;
        }
    }
}
