//! Helpers: threads that run the jobs of large regions' passes on the cores that runners leave idle.
//!
//! They are not the other runners, because a hook that hangs in every job would then take them all.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Activity, Inner, Runners};
use crate::actor::{Crew, Pass};

/// For how long a helper takes a pass's jobs before it looks whether its core is needed for something else.
const STINT: Duration = Duration::from_millis(1);

#[derive(Clone, Default)]
pub(super) struct Helper {
    /// As for a runner.
    generation: u32,
    activity: HelperActivity,
}

#[derive(Clone, Default)]
enum HelperActivity {
    #[default]
    Awake,
    Asleep,
    Helping(Arc<Pass>),
}

/// One runner, as the actor whose turn it runs sees it.
pub(super) struct RunnerCrew<'a> {
    pub runners: &'a Runners,
    pub runner: usize,
    pub generation: u32,
}

impl Crew for RunnerCrew<'_> {
    fn begin_pass(&self, pass: &Arc<Pass>, deadline: Option<Instant>) {
        let mut inner = self.runners.lock();
        let runner = &mut inner.runners[self.runner];
        if let (true, Activity::Running(turn)) = (runner.generation == self.generation, &mut runner.activity)
        {
            (turn.pass, turn.looks) = (Some((pass.clone(), deadline)), 0);
        }
        self.runners.wake_helpers(inner);
    }
}

impl Inner {
    /// A node has as many cores for ticks as it has runners.
    fn idle_cores(&self) -> usize {
        let idle = self.runners.iter().filter(|it| !matches!(it.activity, Activity::Running(_))).count();
        idle.saturating_sub(
            self.helpers.iter().filter(|it| matches!(it.activity, HelperActivity::Helping(_))).count(),
        )
    }

    /// The passes that want help, each with its deadline.
    fn open_passes(&self) -> impl Iterator<Item = (Instant, &Arc<Pass>)> {
        self.runners.iter().filter_map(|runner| match &runner.activity {
            Activity::Running(turn) => turn
                .pass
                .as_ref()
                .and_then(|(pass, deadline)| Some(((*deadline)?, pass)))
                .filter(|(_, pass)| pass.jobs_left() > 0),
            _ => None,
        })
    }
}

impl Runners {
    pub(super) fn spawn_helper(self: &Arc<Self>, helper: usize, generation: u32) {
        self.env.spawn_dedicated(format!("helper {helper}"), self.clone().help(helper, generation));
    }

    /// Wakes a helper for each job that waits, as far as there are idle cores.
    pub(super) fn wake_helpers(&self, mut inner: parking_lot::MutexGuard<Inner>) {
        let wanted =
            inner.open_passes().map(|(_, pass)| pass.jobs_left()).sum::<usize>().min(inner.idle_cores());
        let asleep = inner
            .helpers
            .iter_mut()
            .zip(&self.helper_wakers)
            .filter(|(it, _)| matches!(it.activity, HelperActivity::Asleep));
        let wake = |(helper, waker): (&mut Helper, _)| {
            helper.activity = HelperActivity::Awake;
            waker
        };
        let woken: Vec<_> = asleep.take(wanted).map(wake).collect();
        drop(inner);
        woken.into_iter().for_each(tokio::sync::Notify::notify_one);
    }

    async fn help(self: Arc<Self>, helper: usize, generation: u32) {
        while !self.env.has_ended() {
            match self.begin_stint(helper, generation) {
                Ok(Some(pass)) => {
                    let began = self.env.now();
                    while pass.run_next() && self.env.now() < began + STINT {}
                    self.metrics.helping.inc_by((self.env.now() - began).as_secs_f64());
                }
                Ok(None) => self.helper_wakers[helper].notified().await,
                Err(Replaced) => return,
            }
        }
    }

    /// The pass with the earliest deadline, if a core is idle.
    fn begin_stint(&self, helper: usize, generation: u32) -> Result<Option<Arc<Pass>>, Replaced> {
        let mut inner = self.inner.lock();
        if inner.helpers[helper].generation != generation {
            inner.stranded.remove(&(helper, generation));
            return Err(Replaced);
        }
        inner.helpers[helper].activity = HelperActivity::Asleep;
        let earliest =
            inner.open_passes().min_by_key(|(deadline, _)| *deadline).filter(|_| inner.idle_cores() > 0);
        let pass = earliest.map(|(_, pass)| pass.clone());
        pass.iter().for_each(|pass| inner.helpers[helper].activity = HelperActivity::Helping(pass.clone()));
        Ok(pass)
    }

    /// Starts a new thread for each helper that has stayed in a pass that is abandoned, and so may be hung. One that is
    /// not exits when it comes back.
    pub(super) fn replace_stranded_helpers(self: &Arc<Self>, inner: &mut Inner) {
        for (at, helper) in inner.helpers.iter_mut().enumerate() {
            if matches!(&helper.activity, HelperActivity::Helping(pass) if pass.is_abandoned()) {
                inner.stranded.insert((at, helper.generation), 0);
                *helper = Helper { generation: helper.generation + 1, activity: HelperActivity::Awake };
                self.spawn_helper(at, helper.generation);
            }
        }
    }
}

struct Replaced;
