//! Claims wait their turn here and not in the directory's log, where they would hold up the leases behind them.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::BoxFuture;
use marchland_shared::{
    env::Env,
    protocol::{
        Fault,
        directory::{Command, Reply},
    },
    router::Proposer,
};
use tokio::sync::{Semaphore, oneshot};

/// How many sections this coordinator's unapplied entries may name, which is some milliseconds of work.
const ROOM: usize = 4096;
/// A larger claim becomes several entries.
const PIECE: usize = ROOM / 2;
/// The least room that an entry takes, since each also goes through the claims that wait for a merge.
const LEAST: usize = ROOM / 32;
const WAIT_LIMIT: Duration = Duration::from_secs(3);

type Propose = dyn Fn(Command) -> BoxFuture<'static, Result<Reply, Fault>> + Send + Sync;

#[derive(Clone)]
pub struct ClaimQueue {
    env: Env,
    room: Arc<Semaphore>,
    propose: Arc<Propose>,
}

impl ClaimQueue {
    /// `propose` puts a command in the log, and ends once that is applied.
    pub fn new(env: Env, propose: Arc<Propose>) -> Self {
        Self { env, room: Arc::new(Semaphore::new(ROOM)), propose }
    }

    /// A command that claims sections or gives them up waits for room. Any other goes ahead at once.
    pub async fn propose(&self, command: Command) -> Result<Reply, Fault> {
        let sections = match &command {
            Command::Activate { world, sections } => {
                for piece in sections.chunks(PIECE) {
                    self.in_turn(Command::Activate { world: *world, sections: piece.into() }, piece.len())
                        .await?;
                }
                return Ok(Reply::Done);
            }
            Command::Deactivate { sections, .. } => sections.len(),
            Command::Release(sections) => sections.len(),
            _ => return (self.propose)(command).await,
        };
        self.in_turn(command, sections).await
    }

    async fn in_turn(&self, command: Command, sections: usize) -> Result<Reply, Fault> {
        let room = self.room.clone().acquire_many_owned(sections.clamp(LEAST, ROOM) as u32);
        let room = self.env.timeout(WAIT_LIMIT, room).await.and_then(Result::ok).ok_or(Fault::Busy)?;
        let (applied, (reply, answer)) = ((self.propose)(command), oneshot::channel());
        // The entry is in the log even if its caller gives up, so it keeps its room until it is applied.
        self.env.spawn(async move {
            let _ = reply.send(applied.await);
            drop(room);
        });
        answer.await.map_err(|_| Fault::NoLeader)?
    }
}

#[async_trait]
impl Proposer for ClaimQueue {
    async fn propose(&self, command: Command) {
        let _ = ClaimQueue::propose(self, command).await;
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use marchland_shared::model::{NodeId, SectionPos, WorldName};
    use parking_lot::Mutex;

    use super::*;

    fn claim(sections: i32) -> Command {
        let sections = (0..sections).map(|x| SectionPos { x, z: 0 }).collect();
        Command::Activate { world: WorldName::new("overworld"), sections }
    }

    /// A queue, and the sections of each entry that it has put in the log.
    fn queue(applies: bool) -> (ClaimQueue, Arc<Mutex<Vec<usize>>>) {
        let log = Arc::new(Mutex::new(Vec::new()));
        let entries = log.clone();
        let propose = move |command| {
            let sections = if let Command::Activate { sections, .. } = command { sections.len() } else { 0 };
            entries.lock().push(sections);
            if applies { std::future::ready(Ok(Reply::Done)).boxed() } else { std::future::pending().boxed() }
        };
        (ClaimQueue::new(marchland_shared::system::env(), Arc::new(propose)), log)
    }

    #[tokio::test]
    async fn few_claims_are_ahead_of_a_renewal_however_many_callers_ask_and_give_up() {
        for (sections, ahead) in [(16_384, vec![2048; 2]), (1, vec![1; 32])] {
            let (queue, log) = queue(false);
            (0..100).for_each(|_| assert!(queue.propose(claim(sections)).now_or_never().is_none()));
            queue.propose(Command::Renew(NodeId(1))).now_or_never();
            assert_eq!(*log.lock(), [ahead, vec![0]].concat());
        }
    }

    #[tokio::test]
    async fn all_of_a_large_claim_is_proposed() {
        let (queue, log) = queue(true);
        assert!(queue.propose(claim(5000)).await.is_ok());
        assert_eq!(*log.lock(), [2048, 2048, 904]);
    }
}
