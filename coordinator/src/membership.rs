//! Coordinators joining and being removed. A newcomer votes once it has caught up.

use std::time::Duration;

use marchland_shared::{
    env::Env,
    model::{ClusterVersion, CoordinatorId, Reason, Refusal},
    net::{Address, Peers},
    protocol::{Call, Fault, Method},
};
use minicbor::{Decode, Encode};

use crate::{
    Error,
    parts::{PATIENCE, Parts},
    raft::{Group, Halt, Machine, MemberChange, Members},
};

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

pub async fn join(
    env: &Env,
    peers: &Peers,
    seeds: &[Address],
    id: CoordinatorId,
    at: &Address,
) -> Result<(), Error> {
    let (began, mut backoff, call) =
        (env.now(), env.backoff(), Join(id, at.clone(), Some(ClusterVersion::NEWEST)));
    for seed in seeds.iter().cycle() {
        let fault = match peers.call(seed, &call, PATIENCE).await {
            Ok((Err(refusal), _)) if refusal.reason == Reason::NoQuorum => Fault::NoLeader,
            Ok((verdict, _)) => return Ok(verdict?),
            Err(fault) => fault,
        };
        if env.now() - began > JOIN_LIMIT {
            return Err(Error::CannotJoin(seed.clone(), fault));
        }
        backoff.pause().await;
    }
    Err(Reason::Membership.because("--join names no coordinator").into())
}

impl Parts {
    pub async fn admit(&self, Join(id, address, speaks): Join) -> Result<(), Refusal> {
        self.insist(|| self.directory.catch_up()).await?;
        let version = self.mirror.read().roster.version();
        version.admits(speaks).map_err(|why| Reason::Membership.because(why))?;
        let admitted = |members: &Members| match members.current.get(&id) {
            Some(member) if member.disk.is_none() && !member.votes => Ok(true),
            None if !members.removed.contains(&id) => Ok(false),
            _ => Err(Reason::Membership
                .because(format!("id {id} has been used in this cluster; choose a new --id"))),
        };
        self.change_both(MemberChange::Add(id, address), admitted).await
    }

    pub async fn dismiss(&self, id: CoordinatorId) -> Result<(), Refusal> {
        let members = self.insist(|| self.directory.members()).await?;
        if !members.current.contains_key(&id) && !members.removed.contains(&id) {
            return Err(Reason::NodeNotFound
                .because(format!("there is no coordinator {id}; `marchland members` lists them")));
        }
        if members.voters().eq([id]) {
            let why = format!("coordinator {id} is the only one that votes; add another with --join first");
            return Err(Reason::Membership.because(why));
        }
        let (change, up) = (MemberChange::Remove(id), self.describe_coordinators().await);
        for members in [self.insist(|| self.embedded.members()).await?, members] {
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
        if id == self.id {
            return self.leave().await;
        }
        self.change_both(change, |members| Ok(members.removed.contains(&id))).await
    }

    /// Asks to leave the store. [`Self::halted`] then sees to the directory.
    async fn leave(&self) -> Result<(), Refusal> {
        loop {
            self.embedded.change_members(MemberChange::Remove(self.id));
            match self.env.timeout(REPEAT_EVERY, self.directory.halted()).await {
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
            let halt = self.embedded.halted().await;
            if !matches!(halt, Halt::Removed(_)) {
                return halt;
            }
            loop {
                self.directory.change_members(MemberChange::Remove(self.id));
                self.env.sleep(REPEAT_EVERY).await;
            }
        };
        // The store is always left first.
        let halt = tokio::select! {
            biased;
            halt = self.directory.halted() => halt,
            halt = store => halt,
        };
        if matches!(halt, Halt::Removed(_)) {
            self.env.sleep(FAREWELL).await;
        }
        halt
    }

    async fn change_both(
        &self,
        change: MemberChange,
        done: impl Fn(&Members) -> Result<bool, Refusal>,
    ) -> Result<(), Refusal> {
        self.change(&self.embedded, &change, &done).await?;
        self.change(&self.directory, &change, &done).await
    }

    /// The caller sets the deadline.
    async fn change<M: Machine>(
        &self,
        group: &Group<M>,
        change: &MemberChange,
        done: impl Fn(&Members) -> Result<bool, Refusal>,
    ) -> Result<(), Refusal> {
        while !done(&self.insist(|| group.members()).await?)? {
            group.change_members(change.clone());
            self.env.sleep(REPEAT_EVERY).await;
        }
        Ok(())
    }
}
