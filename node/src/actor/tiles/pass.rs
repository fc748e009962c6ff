//! A pass: jobs that any threads may run at once.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use parking_lot::Mutex;

use super::turns::Turns;
use crate::{
    poison::{CurrentHook, HookRun},
    state::Footprint,
};

/// The threads that can help an actor's own, and the watchdog over them.
pub trait Crew {
    /// Called before a pass's first job begins. With a `deadline`, other threads are wanted to [run](Pass::run_next) some.
    fn begin_pass(&self, pass: &Arc<Pass>, deadline: Option<Instant>);
}

pub(super) type Job = Box<dyn FnOnce(&Pass) -> Footprint + Send>;

pub struct Pass {
    /// Each is `None` once it has begun.
    jobs: Vec<(Arc<CurrentHook>, Mutex<Option<Job>>)>,
    begun: AtomicUsize,
    turns: Arc<Turns>,
    is_abandoned: AtomicBool,
    /// The hook in which a job has panicked beyond undoing.
    culprit: Mutex<Option<HookRun>>,
}

impl Pass {
    pub(super) fn new(jobs: impl Iterator<Item = (Arc<CurrentHook>, Job)>, turns: Arc<Turns>) -> Arc<Self> {
        let jobs = jobs.map(|(current_hook, job)| (current_hook, Some(job).into())).collect();
        let (begun, is_abandoned, culprit) = Default::default();
        Arc::new(Self { jobs, begun, turns, is_abandoned, culprit })
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }

    /// How many jobs no thread has begun.
    pub fn jobs_left(&self) -> usize {
        if self.is_abandoned() { 0 } else { self.jobs.len().saturating_sub(self.begun.load(Relaxed)) }
    }

    /// Runs the first of those. Returns false if there is none.
    pub fn run_next(&self) -> bool {
        let number = self.begun.fetch_add(1, Relaxed);
        let Some((current_hook, job)) = self.jobs.get(number).filter(|_| !self.is_abandoned()) else {
            return false;
        };
        let job = job.lock().take().expect("each number is taken once");
        match catch_unwind(AssertUnwindSafe(|| job(self))) {
            Ok(footprint) => self.turns.finish(number, footprint),
            Err(_) if self.is_abandoned() => {}
            Err(_) => {
                *self.culprit.lock() = current_hook.get();
                self.abandon();
            }
        }
        true
    }

    /// The number and the hook of the first job that has not finished. That job waits for no other, so the pass is hung
    /// only if it is.
    pub fn first_unfinished(&self) -> Option<(usize, &CurrentHook)> {
        let number = self.turns.current();
        Some((number, &self.jobs.get(number)?.0))
    }

    /// Frees every thread that is not hung in a hook.
    pub fn abandon(&self) {
        // First, so that no job that stops early is taken to have finished.
        self.turns.abandon();
        self.is_abandoned.store(true, Relaxed);
    }

    /// Runs jobs until none is left, and waits for those that other threads run. After the pass has been abandoned, the
    /// error is the hook to blame if it has panicked.
    pub(super) fn finish(&self) -> Result<(), Option<Box<HookRun>>> {
        while self.run_next() {}
        self.turns.wait(self.jobs.len()).map(drop).ok_or_else(|| self.culprit.lock().take().map(Box::new))
    }
}
