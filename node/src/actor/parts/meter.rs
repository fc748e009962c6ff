//! How hard a region has been working.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use glam::DVec3;
use marchland_shared::protocol::node::{Window, Workload};

use super::clock::TICK;
use crate::state::RegionState;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Meter {
    /// The last minute, in buckets of about a second, each with when it began.
    buckets: VecDeque<(Instant, Window)>,
    total: Duration,
    /// What helpers have done in this turn.
    help: Duration,
}

impl Meter {
    /// Adds time that other threads have spent on this turn.
    pub fn add_help(&mut self, help: Duration) {
        self.help += help;
    }

    /// How long all of the actor's turns have taken, on all threads.
    pub fn total(&self) -> Duration {
        self.total
    }

    /// Records a turn that began at `began` and took `busy`. `tick` is how long its tick took, if it had one.
    pub fn record(&mut self, began: Instant, busy: Duration, tick: Option<Duration>) {
        if self.buckets.back().is_none_or(|(since, _)| began - *since >= SECOND) {
            self.buckets.push_back((began, Window::default()));
            while self.buckets.pop_front_if(|(since, _)| began - *since > SECOND * 60).is_some() {}
        }
        let help = std::mem::take(&mut self.help);
        self.total += busy + help;
        let ticking = tick.unwrap_or_default();
        let turn = Window {
            span: Duration::ZERO,
            ticks: tick.is_some().into(),
            ticking,
            longest: ticking,
            busy,
            help,
        };
        self.buckets.back_mut().into_iter().for_each(|(_, bucket)| *bucket = sum(*bucket, turn));
    }

    /// Whether ticks have lately taken nearly all of the time that there is for them.
    pub fn is_overloaded(&self, now: Instant) -> bool {
        let lately = self.window(now, SECOND * 2);
        lately.ticking > TICK * lately.ticks * 9 / 10
    }

    fn window(&self, now: Instant, long: Duration) -> Window {
        let buckets = self.buckets.iter().map(|(since, bucket)| Window { span: now - *since, ..*bucket });
        buckets.filter(|bucket| bucket.span <= long).fold(Window::default(), sum)
    }
}

fn sum(a: Window, b: Window) -> Window {
    let (span, longest) = (a.span.max(b.span), a.longest.max(b.longest));
    Window {
        span,
        longest,
        ticks: a.ticks + b.ticks,
        ticking: a.ticking + b.ticking,
        busy: a.busy + b.busy,
        help: a.help + b.help,
    }
}

impl Meter {
    pub fn workload(&self, state: &RegionState, now: Instant) -> Workload {
        let middle = state
            .sections()
            .positions()
            .map(|pos| DVec3::new(f64::from(pos.x) + 0.5, 0.0, f64::from(pos.z) + 0.5))
            .sum::<DVec3>();
        let middle = middle * f64::from(state.size().blocks()) / state.sections().positions().len() as f64;
        let entities = || state.entities().iter().map(|(_, entity)| entity);
        Workload {
            recent: self.window(now, SECOND * 15),
            minute: self.window(now, SECOND * 60),
            center: (!state.world().name.is_placeless()).then(|| state.world().name.at(middle)),
            chunks: state.chunks().loaded_count() as u64,
            entities: entities().count() as u64,
            set_aside: entities().filter(|entity| entity.failure().is_some()).count() as u64,
            players: entities().filter(|entity| entity.stay().is_some()).count() as u64,
        }
    }
}

#[cfg(test)]
#[expect(clippy::disallowed_methods, reason = "any instant will do as a start")]
mod tests {
    use super::*;

    #[test]
    fn each_window_counts_only_its_own_ticks() {
        let (start, mut meter, ms) = (Instant::now(), Meter::default(), Duration::from_millis(1));
        // 85 s at full speed, and then 15 s of ticks that take 100 ms.
        (0..1700).for_each(|tick| meter.record(start + ms * 50 * tick, ms * 2, Some(ms)));
        (0..150)
            .for_each(|tick| meter.record(start + SECOND * 85 + ms * 100 * tick, ms * 100, Some(ms * 100)));
        let [recent, minute] = [15, 60].map(|seconds| meter.window(start + SECOND * 100, SECOND * seconds));
        assert_eq!((recent.span, recent.ticks, recent.busy), (SECOND * 15, 150, SECOND * 15));
        assert_eq!((minute.span, minute.ticks, minute.longest), (SECOND * 60, 45 * 20 + 150, ms * 100));
    }
}
