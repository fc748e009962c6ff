//! Where a region's time goes, for as long as somebody asks.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    time::{Duration, Instant},
};

use marchland_shared::protocol::{
    node::Answer,
    profile::{Profile, Tally},
};
use tokio::sync::oneshot;

use super::hook_timer::HookTimer;
use crate::state::Tiling;

/// How many of the hottest tiles a profile lists.
const HOTTEST: usize = 10;
/// How many callers one profile serves. More are dropped, and try again.
const CALLERS: usize = 16;

/// A part of the runtime's own work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum Stage {
    #[display("calls and events")]
    Mail,
    #[display("timers")]
    Timers,
    #[display("inputs")]
    Inputs,
    #[display("entities")]
    Entities,
    #[display("handing out tiles")]
    Forking,
    #[display("taking back tiles")]
    Joining,
    #[display("after the passes")]
    Errands,
    #[display("letters and jobs")]
    Letters,
    #[display("finding what has changed")]
    Changes,
    #[display("encoding terrain")]
    Terrain,
    #[display("feeds to gateways")]
    Feeds,
    #[display("claims and terrain")]
    Land,
    #[display("commits")]
    Commits,
}

pub struct Profiler {
    began: Instant,
    until: Instant,
    callers: Vec<oneshot::Sender<Answer>>,
    ticks: u32,
    /// Without the hooks that ran in each.
    stages: BTreeMap<Stage, Duration>,
    /// CPU time, as in a [`Profile`].
    work: Duration,
    span: Duration,
    jobs: u64,
}

impl Profiler {
    pub fn new(now: Instant, duration: Duration) -> Self {
        let (callers, ticks, stages, work, span, jobs) = Default::default();
        Self { began: now, until: now + duration, callers, ticks, stages, work, span, jobs }
    }

    /// Whoever asks while a profile is being taken gets that one.
    pub fn add_caller(&mut self, caller: oneshot::Sender<Answer>) {
        self.callers.extend((self.callers.len() < CALLERS).then_some(caller));
    }

    pub fn is_over(&self, now: Instant) -> bool {
        now >= self.until
    }

    pub fn count_tick(&mut self) {
        self.ticks += 1;
    }

    pub fn add(&mut self, stage: Stage, took: Duration) {
        *self.stages.entry(stage).or_default() += took;
    }

    /// Adds CPU time that no other thread could have shared.
    pub fn add_serial(&mut self, cpu_time: Duration) {
        (self.work, self.span) = (self.work + cpu_time, self.span + cpu_time);
    }

    /// Adds the CPU times of a pass's jobs.
    pub fn add_pass(&mut self, jobs: &[Duration]) {
        self.work += jobs.iter().sum::<Duration>();
        self.span += jobs.iter().max().copied().unwrap_or_default();
    }

    /// Counts jobs that have run hooks.
    pub fn count_jobs(&mut self, jobs: usize) {
        self.jobs += jobs as u64;
    }

    /// Answers the callers.
    pub fn finish(self, timer: HookTimer, tiling: Tiling, now: Instant) {
        let hooks =
            timer.by_hook.into_iter().map(|((hook, class), it)| ((hook.into(), class.to_string()), it));
        let serial =
            timer.serial.into_iter().map(|((why, class), it)| ((why.to_string(), class.to_string()), it));
        let tiles = timer.by_core.into_iter().map(|(corner, tally)| (tiling.core(corner), tally));
        let stages = self.stages.into_iter().map(|(stage, took)| (stage.to_string(), Tally::once(took)));
        let profile = Profile {
            duration: now - self.began,
            ticks: self.ticks,
            work: self.work,
            span: self.span,
            jobs: self.jobs,
            hooks: longest_first(hooks),
            phases: longest_first(stages).into_iter().map(|(stage, tally)| (stage, tally.time)).collect(),
            tiles: longest_first(tiles).into_iter().take(HOTTEST).collect(),
            serial: longest_first(serial),
        };
        self.callers
            .into_iter()
            .for_each(|caller| drop(caller.send(Answer::Profiled(profile.clone().into()))));
    }
}

fn longest_first<K>(rows: impl Iterator<Item = (K, Tally)>) -> Vec<(K, Tally)> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|(_, tally)| Reverse((tally.time, tally.count)));
    rows
}
