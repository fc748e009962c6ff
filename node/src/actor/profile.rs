//! Taking a profile of the region.

use std::time::Duration;

use super::{
    Actor, Caller, Now,
    parts::{HookTimer, Profiler, Stage},
};

impl Actor {
    pub(super) fn begin_profile(&mut self, duration: Duration, caller: Caller, now: Now) {
        if self.profiler.is_none() {
            self.hooks.replace_timer(Some(HookTimer::new(self.triage.node().clock.clone()).into()));
        }
        self.profiler
            .get_or_insert_with(|| Profiler::new(now.instant, duration).into())
            .add_caller(caller.reply);
    }

    pub(super) fn end_profile_if_over(&mut self, now: Now) {
        if let Some(profiler) = self.profiler.take_if(|profiler| profiler.is_over(now.instant))
            && let Some(timer) = self.hooks.replace_timer(None)
        {
            profiler.finish(*timer, self.scene.state.entities().tiling(), now.instant);
        }
    }

    /// Does some work on the actor's own thread, and times it if a profile is being taken. Stages do not nest.
    #[inline]
    pub(super) fn profiled<T>(&mut self, stage: Stage, work: impl FnOnce(&mut Self) -> T) -> T {
        let clock = &self.triage.node().clock;
        let began = self.profiler.is_some().then(|| (clock.now(), clock.cpu_time()));
        let (result, clock) = (work(self), &self.triage.node().clock);
        if let (Some((began, cpu_before)), Some(profiler)) = (began, &mut self.profiler) {
            let in_hooks = self.hooks.timer().map(HookTimer::take_elapsed).unwrap_or_default();
            profiler.add(stage, (clock.now() - began).saturating_sub(in_hooks));
            profiler.add_serial(clock.cpu_time() - cpu_before);
        }
        result
    }
}
