//! Slowing down those who guess at secrets.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    time::{Duration, Instant},
};

use marchland_shared::{
    net::customer,
    tally::{Counted, Tally},
};

const WINDOW: Duration = Duration::from_secs(60);
const FOR_AN_ACCOUNT: usize = 5;
const FOR_AN_ADDRESS: usize = 20;
/// Connections of one address that have yet to join. It also bounds the guesses that it makes at once.
const IN_THE_LOBBY: usize = 128;
/// How many failing accounts, and how many addresses, are remembered. Past that, every other login waits too.
const REMEMBERED: usize = 1 << 16;

/// When each one's logins failed.
struct Failures<K>(BTreeMap<K, Vec<Instant>>, Option<Instant>);

impl<K: Ord> Failures<K> {
    fn allow(&mut self, who: &K, limit: usize, now: Instant) -> bool {
        if self.1.is_none_or(|swept| now - swept >= WINDOW / 60) {
            self.0.values_mut().for_each(|times| times.retain(|at| now - *at < WINDOW));
            self.0.retain(|_, times| !times.is_empty());
            self.1 = Some(now);
        }
        self.0.get(who).map_or(self.0.len() < REMEMBERED, |times| times.len() < limit)
    }
}

pub struct Throttle {
    accounts: Failures<String>,
    addresses: Failures<IpAddr>,
    /// Each address's connections that have yet to join.
    lobby: Tally<IpAddr>,
}

impl Throttle {
    pub fn new() -> Self {
        Self {
            accounts: Failures(BTreeMap::new(), None),
            addresses: Failures(BTreeMap::new(), None),
            lobby: Default::default(),
        }
    }

    /// The place is held until this is dropped.
    pub fn enter_lobby(&self, from: IpAddr) -> Option<Counted<IpAddr>> {
        self.lobby.add_within(customer(from), IN_THE_LOBBY)
    }

    /// It counts against the account until it has succeeded, so that guesses made at once count too.
    pub fn begin(&mut self, account: &String, from: IpAddr, now: Instant) -> bool {
        let allowed = self.addresses.allow(&customer(from), FOR_AN_ADDRESS, now)
            && self.accounts.allow(account, FOR_AN_ACCOUNT, now);
        allowed.then(|| self.accounts.0.entry(account.clone()).or_default().push(now)).is_some()
    }

    pub fn end(&mut self, account: &str, from: IpAddr, succeeded: bool, now: Instant) {
        if succeeded {
            self.accounts.0.remove(account);
        } else {
            self.addresses.0.entry(customer(from)).or_default().push(now);
        }
    }
}

#[cfg(test)]
#[expect(clippy::disallowed_methods, reason = "any instant will do as a start")]
mod tests {
    use super::*;

    #[test]
    fn one_address_cannot_fill_the_lobby() {
        let throttle = Throttle::new();
        let enter = |host| throttle.enter_lobby(IpAddr::from([10, 0, 0, host]));
        let mut places: Vec<_> = (0..999).filter_map(|_| enter(1)).collect();
        assert_eq!((places.len(), enter(2).is_some()), (128, true));
        places.pop();
        assert!(enter(1).is_some());
    }

    #[test]
    fn failures_hold_up_their_account_and_their_address_for_a_minute() {
        let (mut throttle, start) = (Throttle::new(), Instant::now());
        let mut fail = |account: &str, host: u8, seconds| {
            let (from, now) = (IpAddr::from([10, 0, 0, host]), start + Duration::from_secs(seconds));
            throttle
                .begin(&account.into(), from, now)
                .then(|| throttle.end(account, from, false, now))
                .is_some()
        };
        assert_eq!((0..9).filter(|host| fail("ada", *host, 0)).count(), 5);
        assert_eq!((0..99).filter(|n| fail(&n.to_string(), 100, 0)).count(), 20);
        assert_eq!([fail("bob", 1, 59), fail("ada", 1, 59), fail("ada", 100, 60)], [true, false, true]);
    }
}
