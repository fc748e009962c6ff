//! Running a pass from the actor's thread, and counting its time.

use std::{panic::resume_unwind, sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::{
    pass::{Crew, Job, Pass},
    turns::Turns,
};
use crate::{
    actor::{Actor, Now, TICK},
    poison::CurrentHook,
    state::Footprint,
};

impl Actor {
    /// Runs jobs on this thread and on any helpers. Returns what each gave and how long it took, in order.
    ///
    /// Each job comes with the place where it notes its hooks, for the watchdog.
    pub(super) fn share<T: Send + 'static>(
        &mut self,
        jobs: Vec<(Arc<CurrentHook>, impl FnOnce(&Pass) -> (T, Footprint) + Send + 'static)>,
        turns: Arc<Turns>,
        now: Now,
        crew: &dyn Crew,
    ) -> Vec<(T, Duration)> {
        let (clock, is_profiled) = (self.triage.node().clock.clone(), self.profiler.is_some());
        let (began, results) = (clock.now(), jobs.iter().map(|_| Mutex::new(None)).collect::<Arc<[_]>>());
        let timed = jobs.into_iter().enumerate().map(|(number, (current_hook, job))| {
            let (clock, results) = (clock.clone(), results.clone());
            let job: Job = Box::new(move |pass| {
                let (began, cpu_before) = (clock.now(), is_profiled.then(|| clock.cpu_time()));
                let (result, footprint) = job(pass);
                let cpu_time = cpu_before.map_or(Duration::ZERO, |before| clock.cpu_time() - before);
                *results[number].lock() = Some((result, clock.now() - began, cpu_time));
                footprint
            });
            (current_hook, job)
        });
        let pass = Pass::new(timed, turns);
        crew.begin_pass(&pass, self.tiles.is_helped().then_some(now.instant + TICK));
        if let Err(culprit) = pass.finish() {
            // The runner catches this, and blames the hook as if it had panicked on this thread.
            self.hooks.current().set(culprit.map(|run| *run));
            resume_unwind(Box::new(()));
        }
        let results = results.iter().map(|result| result.lock().take().expect("every job has finished"));
        let (results, cpu_times): (Vec<_>, Vec<_>) = results.map(|(it, took, cpu)| ((it, took), cpu)).unzip();
        let took = results.iter().map(|(_, took)| *took).sum();
        self.tiles.add_work(took);
        self.meter.add_help(took.saturating_sub(clock.now() - began));
        self.profiler.iter_mut().for_each(|profiler| profiler.add_pass(&cpu_times));
        results
    }
}
