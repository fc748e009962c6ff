//! A node's way to the coordinators. Any of them answers, and a leader does so soonest.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use futures::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Address, Hints, Peers};
use crate::{
    env::Env,
    protocol::{Call, Fault, Group, group_of},
};

/// How long a coordinator is avoided after a call to it has failed. That holds for the leader too, since only the
/// link to it may be down.
const SHUN: Duration = Duration::from_secs(5);
/// Short enough that a commit gets past a coordinator that has vanished before its region must pause.
const FIRST_LIMIT: Duration = Duration::from_millis(500);

pub struct Coordinators {
    env: Env,
    peers: Peers,
    seeds: Vec<Address>,
    choice: Mutex<Choice>,
    /// A coordinator has just been shunned.
    shunning: Notify,
}

#[derive(Default)]
struct Choice {
    preferred: BTreeMap<Option<Group>, Address>,
    shunned_until: BTreeMap<Address, Instant>,
    /// The coordinators as last heard of, so that a node outlasts all of those that it was started with.
    members: Vec<Address>,
}

impl Coordinators {
    /// `seeds` must not be empty.
    pub fn new(env: Env, peers: Peers, seeds: Vec<Address>) -> Self {
        assert!(!seeds.is_empty(), "a node needs a coordinator");
        Self { env, peers, seeds, choice: Mutex::default(), shunning: Notify::new() }
    }

    /// Makes a call once, and does not retry it.
    pub async fn call<C: Call>(&self, call: &C, limit: Duration) -> Result<C::Reply, Fault> {
        let group = group_of(C::METHOD);
        let to = self.choose(group);
        let result = tokio::select! {
            biased;
            result = self.peers.call(&to, call, limit) => result,
            // Renewals have the shortest limit, so they find a frozen coordinator for everyone.
            () = self.abandoned(group, &to) => return Err(Fault::TimedOut),
        };
        self.learn(group, to, result)
    }

    /// [`Self::call`], which also asks every other coordinator if the first has not answered after `patience`.
    pub async fn call_any<C: Call>(
        &self,
        call: &C,
        patience: Duration,
        limit: Duration,
    ) -> Result<C::Reply, Fault> {
        let group = group_of(C::METHOD);
        let first = self.choose(group);
        let others = async {
            self.env.sleep(patience).await;
            let ask = async |to: Address| {
                let answer = self.peers.call(&to, call, limit).await.ok()?;
                Some((to, answer))
            };
            let asked: FuturesUnordered<_> =
                self.known().into_iter().filter(|to| *to != first).map(ask).collect();
            asked.filter_map(std::future::ready).next().await
        };
        tokio::select! {
            biased;
            result = self.call(call, limit) => result,
            Some((to, answer)) = others => {
                let _ = self.learn::<()>(group, first.clone(), Err(Fault::TimedOut));
                self.learn(group, to, Ok(answer))
            }
        }
    }

    /// Every address at which a coordinator may be.
    pub fn known(&self) -> BTreeSet<Address> {
        self.seeds.iter().chain(&self.choice.lock().members).cloned().collect()
    }

    /// Chooses whom to ask next, from how a call to `to` has ended.
    fn learn<T>(
        &self,
        group: Option<Group>,
        to: Address,
        result: Result<(T, Hints), Fault>,
    ) -> Result<T, Fault> {
        let (now, mut choice) = (self.env.now(), self.choice.lock());
        match result {
            Ok((reply, Hints { leader, coordinators })) => {
                if !coordinators.is_empty() {
                    choice.members = coordinators;
                }
                let usable =
                    |leader: &Address| choice.shunned_until.get(leader).is_none_or(|until| *until < now);
                let next = leader.filter(usable).unwrap_or(to);
                choice.preferred.insert(group, next);
                Ok(reply)
            }
            Err(fault) => {
                if matches!(fault, Fault::Unreachable(_) | Fault::TimedOut) {
                    choice.preferred.retain(|_, preferred| *preferred != to);
                    self.shunning.notify_waiters();
                } else {
                    choice.preferred.remove(&group);
                }
                choice.shunned_until.insert(to, now + SHUN);
                Err(fault)
            }
        }
    }

    /// Repeats a call, unchanged, until it gets a reply, and tells `failed` of each attempt that
    /// does not. The caller's scope sets the deadline.
    pub async fn call_until_answered<C: Call>(&self, call: &C, failed: impl Fn(&Fault)) -> C::Reply {
        let (mut backoff, mut limit) = (self.env.backoff(), FIRST_LIMIT);
        loop {
            let fault = match self.call(call, limit).await {
                Ok(reply) => return reply,
                Err(fault) => fault,
            };
            // It may be the call that is slow, and not the coordinator.
            if fault == Fault::TimedOut {
                limit = (limit * 2).min(FIRST_LIMIT * 16);
            }
            failed(&fault);
            backoff.pause().await;
        }
    }

    /// The coordinator to ask: the preferred one, or else the one that failed longest ago.
    fn choose(&self, group: Option<Group>) -> Address {
        let mut choice = self.choice.lock();
        let Choice { preferred, shunned_until, members } = &mut *choice;
        let next = || {
            self.seeds
                .iter()
                .chain(&*members)
                .min_by_key(|seed| shunned_until.get(seed))
                .expect("not empty")
                .clone()
        };
        preferred.entry(group).or_insert_with(next).clone()
    }

    /// Ends when another call has given up on `coordinator`, and there is a better one to ask.
    async fn abandoned(&self, group: Option<Group>, coordinator: &Address) {
        let shunned_until = || self.choice.lock().shunned_until.get(coordinator).copied();
        let before = shunned_until();
        loop {
            self.shunning.notified().await;
            let now = self.env.now();
            if shunned_until() != before {
                let other = self.choose(group);
                if self.choice.lock().shunned_until.get(&other).is_none_or(|until| *until < now) {
                    return;
                }
            }
        }
    }
}

impl std::fmt::Display for Coordinators {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.seeds.iter().map(Address::as_str).collect::<Vec<_>>().join(","))
    }
}
