//! This coordinator's member of each raft group, and calling them through an election.

use std::{sync::Arc, time::Duration};

use marchland_shared::{
    env::Env,
    mirror::Mirror,
    model::{CoordinatorId, Reason, Refusal},
    protocol::{Description, Fault},
};

use tokio_util::sync::CancellationToken;

use super::ClaimQueue;
use crate::{directory::Replica, raft::Group, store::Embedded};

/// How long a call waits for a leader. An election takes far less, so after this the caller is told.
pub const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Groups {
    pub env: Env,
    pub id: CoordinatorId,
    pub directory: Group<Replica>,
    /// The way into the directory's log for any command that may be a claim.
    pub claims: ClaimQueue,
    /// The directory's state, as far as this member has applied it.
    pub mirror: Arc<Mirror>,
    pub store: Group<Embedded>,
    /// Cancelled once this coordinator has been told to stop.
    pub retiring: CancellationToken,
}

impl Groups {
    /// Whether the cluster is founded, and both groups have a leader.
    pub fn are_ready(&self) -> bool {
        self.have_leaders() && self.mirror.read().roster.cluster.is_some()
    }

    pub fn describe(&self) -> Description {
        let directory = self.directory.status().applied;
        Description {
            applied: Some([directory, self.store.status().applied]),
            is_retiring: self.retiring.is_cancelled(),
            ..Description::of_this_coordinator()
        }
    }

    fn have_leaders(&self) -> bool {
        self.directory.status().leader.is_some() && self.store.status().leader.is_some()
    }

    /// Repeats a call to a raft group through an election.
    pub async fn retry<T, F>(&self, mut call: impl FnMut() -> F) -> Result<T, Refusal>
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
                Err(Fault::StoreDown(why)) if self.have_leaders() => {
                    return Err(Reason::DatabaseDown
                        .because(format!("coordinator {} cannot use the database: {why}", self.id)));
                }
                Err(Fault::Busy) if self.have_leaders() => {
                    return Err(Reason::Overloaded.because(format!("coordinator {} is overloaded; slow down, and repeat a write with the same request_id", self.id)));
                }
                Err(Fault::TimedOut) if self.have_leaders() => {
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
