//! Coordinators joining and being removed. A newcomer votes once it has caught up.

use std::time::Duration;

use marchland_shared::{
    env::Env,
    model::{ClusterVersion, CoordinatorId, Reason, Refusal},
    net::{Address, Peers},
    protocol::{Call, Fault, Method},
};
use minicbor::{Decode, Encode};

use super::{Groups, PATIENCE, Processes};
use crate::raft::{Group, Halt, Machine, MemberChange, Members};

const JOIN_LIMIT: Duration = Duration::from_secs(15);
/// How often a change of members is proposed until it shows.
const REPEAT_EVERY: Duration = Duration::from_millis(50);
/// A coordinator that is removed stays this long, to answer the caller that removed it.
const FAREWELL: Duration = Duration::from_millis(300);

#[derive(Encode, Decode)]
pub struct Join(#[n(0)] CoordinatorId, #[n(1)] Address, #[n(2)] Option<ClusterVersion>);

impl Call for Join {
    const METHOD: Method = Method::Join;
    type Reply = Result<(), Refusal>;
}

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error("cannot join through {0}: {1}; check --join")]
    Unreachable(Address, Fault),
    #[error("cannot join: {0}")]
    Refused(#[from] Refusal),
}

/// Asks each of `seeds` in turn to add this coordinator to their cluster.
pub async fn join(
    env: &Env,
    peers: &Peers,
    seeds: &[Address],
    id: CoordinatorId,
    at: &Address,
) -> Result<(), JoinError> {
    let (began, mut backoff, call) =
        (env.now(), env.backoff(), Join(id, at.clone(), Some(ClusterVersion::NEWEST)));
    for seed in seeds.iter().cycle() {
        let fault = match peers.call(seed, &call, PATIENCE).await {
            Ok((Err(refusal), _)) if refusal.reason == Reason::NoQuorum => Fault::NoLeader,
            Ok((verdict, _)) => return Ok(verdict?),
            Err(fault) => fault,
        };
        if env.now() - began > JOIN_LIMIT {
            return Err(JoinError::Unreachable(seed.clone(), fault));
        }
        backoff.pause().await;
    }
    Err(Reason::Membership.because("--join names no coordinator").into())
}

#[derive(Clone)]
pub struct Membership {
    groups: Groups,
    processes: Processes,
}

impl Membership {
    pub fn new(groups: Groups, processes: Processes) -> Self {
        Self { groups, processes }
    }

    pub async fn admit(&self, Join(id, address, speaks): Join) -> Result<(), Refusal> {
        self.groups.retry(|| self.groups.directory.catch_up()).await?;
        let version = self.groups.mirror.read().roster.version();
        version.admits(speaks).map_err(|why| Reason::Membership.because(why))?;
        let admitted = |members: &Members| match members.current.get(&id) {
            Some(member) if member.disk.is_none() && !member.votes => Ok(true),
            None if !members.removed.contains(&id) => Ok(false),
            _ => Err(Reason::Membership
                .because(format!("id {id} has been used in this cluster; choose a new --id"))),
        };
        self.change_both(MemberChange::Add(id, address), admitted).await
    }

    pub async fn remove(&self, id: CoordinatorId) -> Result<(), Refusal> {
        let members = self.groups.retry(|| self.groups.directory.members()).await?;
        if !members.current.contains_key(&id) && !members.removed.contains(&id) {
            return Err(Reason::NodeNotFound
                .because(format!("there is no coordinator {id}; `marchland members` lists them")));
        }
        if members.voters().eq([id]) {
            let why = format!("coordinator {id} is the only one that votes; add another with --join first");
            return Err(Reason::Membership.because(why));
        }
        let (change, up) = (MemberChange::Remove(id), self.processes.describe_coordinators().await);
        for members in [self.groups.retry(|| self.groups.store.members()).await?, members] {
            if !members.has_quorum_after(&change, |id| up.contains_key(&id)) {
                let down: Vec<_> =
                    members.voters().filter(|id| !up.contains_key(id)).map(|id| id.0).collect();
                let why = format!(
                    "without coordinator {id} there would be no quorum, since coordinators {down:?} do not answer; \
                     start or remove those first"
                );
                return Err(Reason::Membership.because(why));
            }
        }
        if id == self.groups.id {
            return self.leave().await;
        }
        self.change_both(change, |members| Ok(members.removed.contains(&id))).await
    }

    /// Asks to leave the store's group. [`Self::halted`] then leaves the directory's.
    async fn leave(&self) -> Result<(), Refusal> {
        loop {
            self.groups.store.change_members(MemberChange::Remove(self.groups.id));
            match self.groups.env.timeout(REPEAT_EVERY, self.groups.directory.halted()).await {
                Some(Halt::Removed(_)) => return Ok(()),
                Some(halt) => return Err(Reason::Stopping.because(halt.to_string())),
                None => {}
            }
        }
    }

    /// Why this coordinator must exit. One that is removed stays until it is out of both groups, since the
    /// second may need its vote to remove it.
    pub async fn halted(&self) -> Halt {
        let store = async {
            let halt = self.groups.store.halted().await;
            if !matches!(halt, Halt::Removed(_)) {
                return halt;
            }
            loop {
                self.groups.directory.change_members(MemberChange::Remove(self.groups.id));
                self.groups.env.sleep(REPEAT_EVERY).await;
            }
        };
        // The store is always left first.
        let halt = tokio::select! {
            biased;
            halt = self.groups.directory.halted() => halt,
            halt = store => halt,
        };
        if matches!(halt, Halt::Removed(_)) {
            self.groups.env.sleep(FAREWELL).await;
        }
        halt
    }

    async fn change_both(
        &self,
        change: MemberChange,
        done: impl Fn(&Members) -> Result<bool, Refusal>,
    ) -> Result<(), Refusal> {
        self.change(&self.groups.store, &change, &done).await?;
        self.change(&self.groups.directory, &change, &done).await
    }

    /// Proposes a change of members until it shows. The caller sets the deadline.
    async fn change<M: Machine>(
        &self,
        group: &Group<M>,
        change: &MemberChange,
        done: impl Fn(&Members) -> Result<bool, Refusal>,
    ) -> Result<(), Refusal> {
        while !done(&self.groups.retry(|| group.members()).await?)? {
            group.change_members(change.clone());
            self.groups.env.sleep(REPEAT_EVERY).await;
        }
        Ok(())
    }
}
