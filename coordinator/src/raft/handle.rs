//! How the rest of a coordinator uses a group.

use std::time::Duration;

use marchland_shared::{env::Env, model::CoordinatorId, net::SendRequest, protocol::Fault, wire};
use tokio::sync::{mpsc, oneshot, watch};

use super::{Cut, Halt, Machine, MemberChange, Members, View, cuts::CutPage, state::State};
use crate::disk::{self, Row};

/// How long a caller waits for the driver. There must be a limit, since raft can lose a forwarded proposal silently.
const ANSWER_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default)]
pub struct Status {
    pub leader: Option<CoordinatorId>,
    pub leads: bool,
    pub term: u64,
    /// The index of the last entry that this member has applied.
    pub applied: u64,
    /// The group's members, with the addresses at which this coordinator reaches them.
    pub members: Members,
    /// A clock that runs only while the group has a leader and this member's disk keeps up.
    /// Time in which nobody could have renewed a lease does not count against it.
    pub led_for: Duration,
}

pub(super) type Task<M> = Box<dyn FnOnce(&mut State<M>) -> disk::Result<()> + Send>;

pub(super) enum Input<M: Machine> {
    Propose {
        command: Vec<u8>,
        only_as_leader: bool,
        quiet: bool,
        reply: oneshot::Sender<M::Reply>,
    },
    Change(MemberChange),
    Run {
        linearizable: bool,
        task: Task<M>,
    },
    /// Another member is fetching this one's snapshot, which must be kept until it is done.
    Fetching,
    StepDown,
}

pub struct Group<M: Machine> {
    pub(super) env: Env,
    pub(super) inputs: mpsc::Sender<Input<M>>,
    pub(super) frames: mpsc::Sender<SendRequest>,
    pub(super) status: watch::Receiver<Status>,
    pub(super) halt: watch::Receiver<Option<Halt>>,
    pub(super) disk: std::sync::Arc<dyn disk::Disk>,
}

impl<M: Machine> Clone for Group<M> {
    fn clone(&self) -> Self {
        Self {
            env: self.env.clone(),
            inputs: self.inputs.clone(),
            frames: self.frames.clone(),
            status: self.status.clone(),
            halt: self.halt.clone(),
            disk: self.disk.clone(),
        }
    }
}

impl<M: Machine> Group<M> {
    /// Returns once the command is on a quorum's disks and applied here.
    pub async fn propose(&self, command: &M::Command) -> Result<M::Reply, Fault> {
        self.ask(|reply| Input::Propose {
            command: wire::encode(command),
            only_as_leader: false,
            quiet: M::is_quiet(command),
            reply,
        })
        .await
    }

    /// Like [`Self::propose`], but only if this member leads. A decision of a deposed leader must not be forwarded to
    /// the new one.
    pub async fn decide(&self, command: &M::Command) -> Result<M::Reply, Fault> {
        self.ask(|reply| Input::Propose {
            command: wire::encode(command),
            only_as_leader: true,
            quiet: false,
            reply,
        })
        .await
    }

    /// Reads the state once it holds everything that was acknowledged before the call.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(View<M>) -> disk::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        self.run(true, |state| read(state.view())).await
    }

    /// Reads the state as this member has applied it, which may lag.
    pub async fn peek<T: Send + 'static>(
        &self,
        read: impl FnOnce(View<M>) -> disk::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        self.run(false, |state| read(state.view())).await
    }

    /// Returns once everything that was acknowledged before the call is applied here.
    pub async fn catch_up(&self) -> Result<(), Fault> {
        self.read(|_| Ok(())).await
    }

    /// Begins a cut that holds everything acknowledged before the call.
    pub async fn cut(&self) -> Result<Cut, Fault> {
        self.run(true, State::cut).await
    }

    /// Reads the rows as they were at a cut.
    pub async fn read_at<T: Send + 'static>(
        &self,
        cut: &Cut,
        read: impl FnOnce(&dyn disk::Rows) -> disk::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        let cursor = cut.cursor.clone();
        let read =
            move |state: &mut State<M>| cursor.lock().view(&*state.rows).map(|rows| read(&rows)).transpose();
        self.run(false, read).await?.ok_or(Fault::Busy)
    }

    /// The next rows of a cut, in order of key. `None` at its end.
    pub async fn next_page(&self, cut: &Cut) -> Result<Option<Vec<Row>>, Fault> {
        let cursor = cut.cursor.clone();
        match self.run(false, move |state| cursor.lock().next_page(&*state.rows)).await? {
            CutPage::Rows(rows) => Ok(Some(rows)),
            CutPage::End => Ok(None),
            CutPage::Broken => Err(Fault::Busy),
        }
    }

    /// The members, with every acknowledged change.
    pub async fn members(&self) -> Result<Members, Fault> {
        self.run(true, |state| Ok(state.members.clone())).await
    }

    /// Proposes a change once. [`Self::members`] shows whether it has been made.
    pub fn change_members(&self, change: MemberChange) {
        let _ = self.inputs.try_send(Input::Change(change));
    }

    pub fn receive(&self, frame: SendRequest) {
        let _ = self.frames.try_send(frame);
    }

    pub fn status(&self) -> watch::Ref<'_, Status> {
        self.status.borrow()
    }

    /// Hands the lead to another member, if there is one, and never takes it again.
    pub async fn step_down(&self) {
        let _ = self.inputs.send(Input::StepDown).await;
        let handed_over = |status: &Status| {
            status.members.voters().count() == 1 || (!status.leads && status.leader.is_some())
        };
        if self.status().leads {
            let mut status = self.status.clone();
            self.env
                .timeout(Duration::from_secs(1), async { status.wait_for(handed_over).await.is_ok() })
                .await;
        }
    }

    pub async fn leaderless_for(&self, long: Duration) {
        let mut status = self.status.clone();
        while status.wait_for(|status| status.leader.is_none()).await.is_ok() {
            let led = async { status.wait_for(|status| status.leader.is_some()).await.is_ok() };
            if self.env.timeout(long, led).await.is_none() {
                return;
            }
        }
    }

    pub async fn halted(&self) -> Halt {
        let halt = self.halt.clone().wait_for(Option::is_some).await.ok().and_then(|halt| halt.clone());
        halt.unwrap_or_else(|| disk::DiskError("the raft thread has crashed".into()).into())
    }

    async fn run<T: Send + 'static>(
        &self,
        linearizable: bool,
        task: impl FnOnce(&mut State<M>) -> disk::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        self.ask(|reply| Input::Run {
            linearizable,
            task: Box::new(move |state| task(state).map(|value| drop(reply.send(value)))),
        })
        .await
    }

    async fn ask<T>(&self, input: impl FnOnce(oneshot::Sender<T>) -> Input<M>) -> Result<T, Fault> {
        let (reply, answer) = oneshot::channel();
        self.inputs.try_send(input(reply)).map_err(|_| Fault::Busy)?;
        self.env.timeout(ANSWER_LIMIT, answer).await.ok_or(Fault::TimedOut)?.map_err(|_| Fault::NoLeader)
    }
}
