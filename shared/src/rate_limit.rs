//! A limit on a rate, which depends on elapsed time alone.

use std::time::Instant;

#[derive(Debug)]
pub struct RateLimit {
    /// 0 is no limit.
    per_second: f64,
    /// The most that time alone saves up.
    burst: f64,
    saved: f64,
    since: Instant,
}

impl RateLimit {
    pub fn empty(per_second: u32, burst: u32, now: Instant) -> Self {
        Self { per_second: per_second.into(), burst: burst.into(), saved: 0.0, since: now }
    }

    pub fn grant(&mut self, amount: u32) {
        self.saved += f64::from(amount);
    }

    /// All of it or none.
    pub fn take(&mut self, amount: u32, now: Instant) -> bool {
        self.take_down_to(0.0, amount, now)
    }

    /// Takes `amount` if that runs up a debt of no more than one burst.
    pub fn borrow(&mut self, amount: u32, now: Instant) -> bool {
        self.take_down_to(-self.burst, amount, now)
    }

    fn take_down_to(&mut self, least: f64, amount: u32, now: Instant) -> bool {
        let earned = (now - std::mem::replace(&mut self.since, now)).as_secs_f64() * self.per_second;
        self.saved = self.saved.max(self.burst.min(self.saved + earned));
        let enough = self.saved - f64::from(amount) >= least;
        if enough {
            self.saved -= f64::from(amount);
        }
        enough || self.per_second == 0.0
    }
}

#[cfg(test)]
#[expect(clippy::disallowed_methods, reason = "any instant will do as a start")]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn what_is_allowed_does_not_depend_on_how_often_it_is_asked_for() {
        let start = Instant::now();
        let taken = |asks: u32| {
            let mut rate_limit = RateLimit::empty(64, 64, start);
            let at = |ask| start + Duration::from_secs(4) / asks * ask;
            (1..=asks).map(|ask| (0..1000).take_while(|_| rate_limit.take(1, at(ask))).count()).sum::<usize>()
        };
        assert_eq!([taken(4), taken(64), taken(2048)], [256; 3]);
        assert_eq!(taken(1), 64);
    }
}
