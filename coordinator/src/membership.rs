//! Coordinators joining and being removed. A newcomer votes once it has caught up.

use std::time::Duration;

use marchland_shared::{
    env::Env,
    model::{CoordinatorId, Reason, Refusal},
    net::{Address, Peers},
    protocol::{Call, Fault, Method},
};
use minicbor::{Decode, Encode};

use crate::{
    Error,
    parts::{PATIENCE, Parts},
    raft::{Group, Machine, MemberChange, Members},
};

const JOIN_LIMIT: Duration = Duration::from_secs(15);

#[derive(Encode, Decode)]
pub struct Join(#[n(0)] CoordinatorId, #[n(1)] Address);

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
    let (began, mut backoff, call) = (env.now(), env.backoff(), Join(id, at.clone()));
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
    pub async fn admit(&self, Join(id, address): Join) -> Result<(), Refusal> {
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
        if id == self.id {
            // It would exit halfway, and leave the other group as it was.
            let why = format!("coordinator {id} cannot remove itself; send this call to another");
            return Err(Reason::Membership.because(why));
        }
        self.change_both(MemberChange::Remove(id), |members| Ok(members.removed.contains(&id))).await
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
            self.env.sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }
}
