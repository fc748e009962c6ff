//! Time, for a state machine that has no clock.
//!
//! The directory lists what it waits for. Every coordinator notes when it first saw each item, so
//! a new leader does not start the wait over, and the leader proposes those whose time is up.

use std::{collections::BTreeMap, time::Duration};

use marchland_shared::{
    model::limits::REQUEST_MEMORY,
    protocol::directory::{LEASE, Reply, Timer},
};

use super::{Directory, Lease};

/// A move that takes longer is cancelled, never forced.
const MOVE_LIMIT: Duration = Duration::from_secs(10);
const RECALCULATE_AFTER: Duration = Duration::from_secs(2);
const PARDON_AFTER: Duration = Duration::from_secs(60);
/// A node that does not come back is listed as lost for this long.
const LOST_FOR: Duration = Duration::from_hours(1);
/// How long nodes have to find a new leader, at least. An election takes no less time for a shorter lease.
const NEW_LEADER_GRACE: Duration = Duration::from_secs(1);

impl Directory {
    pub fn timers(&self) -> Vec<Timer> {
        let leases = self.leases.iter().flat_map(|(&node, &Lease { renewal, silence, .. })| {
            [Timer::Lease { node, renewal }, Timer::Silence { node, renewal, seconds: silence }]
        });
        let regions = self.atlas.regions().values();
        let moves =
            regions.filter_map(|region| Some(Timer::Move { region: region.id, id: region.moving?.id }));
        let may_split = self.bookkeeping.may_split.iter().copied().map(Timer::Recalculate);
        let crashes =
            self.bookkeeping.crashes.iter().map(|(&region, &crashes)| Timer::Pardon { region, crashes });
        let orders = self.bookkeeping.orders.keys().copied().map(Timer::Forget);
        let lost = self.atlas.roster.lost().iter().map(|lost| Timer::Lost(lost.who.id));
        leases.chain(moves).chain(may_split).chain(crashes).chain(orders).chain(lost).collect()
    }

    pub(super) fn time_out(&mut self, timer: Timer) -> Reply {
        match timer {
            Timer::Lease { node, renewal } => {
                if self.leases.get(&node).is_some_and(|lease| lease.renewal == renewal) {
                    return self.expire(node);
                }
            }
            Timer::Silence { node, renewal, seconds } => {
                // A lease ends after this much time with a leader, however many elections and restarts there are.
                let longest = 2 * self.atlas.roster.lease.unwrap_or(LEASE).max(LEASE);
                let lease =
                    self.leases.get_mut(&node).filter(|it| (it.renewal, it.silence) == (renewal, seconds));
                if lease.map(|lease| lease.silence += 1).is_some() && seconds + 1 >= longest.as_secs() {
                    return self.expire(node);
                }
            }
            Timer::Move { region, id } => self.cancel_move(region, id),
            Timer::Recalculate(region) => self.recalculate(region),
            Timer::Pardon { region, crashes } => {
                self.bookkeeping.crashes.retain(|id, now| (*id, *now) != (region, crashes))
            }
            Timer::Forget(request) => drop(self.bookkeeping.orders.remove(&request)),
            Timer::Lost(node) => drop(self.forget_lost(|lost| lost.id == node)),
        }
        Reply::Done
    }
}

/// When one coordinator first saw each timer.
#[derive(Default)]
pub struct Timers(BTreeMap<Timer, Duration>);

impl Timers {
    /// The timers that are up at `now`, for a leader that has led for `tenure`.
    pub fn due(
        &mut self,
        running: Vec<Timer>,
        now: Duration,
        tenure: Duration,
        lease: Duration,
    ) -> Vec<Timer> {
        self.0 =
            running.into_iter().map(|timer| (timer, self.0.get(&timer).copied().unwrap_or(now))).collect();
        let limit = |timer: &Timer| match timer {
            Timer::Lease { .. } if tenure < NEW_LEADER_GRACE.max(lease / 3) => Duration::MAX,
            Timer::Lease { .. } => lease,
            Timer::Silence { .. } => Duration::from_secs(1),
            Timer::Move { .. } => MOVE_LIMIT,
            Timer::Recalculate(_) => RECALCULATE_AFTER,
            Timer::Pardon { .. } => PARDON_AFTER,
            Timer::Forget(_) => REQUEST_MEMORY,
            Timer::Lost(_) => LOST_FOR,
        };
        self.0
            .iter()
            .filter(|(timer, since)| now - **since >= limit(timer))
            .map(|(timer, _)| *timer)
            .collect()
    }
}
