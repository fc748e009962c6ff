//! Finding a turn that has hung, and giving it up.

use std::{sync::Arc, time::Duration};

use super::{Activity, Inner, Runner, Runners, Watched};
use crate::poison::HookRun;

const WATCH_EVERY: Duration = Duration::from_millis(500);
/// A hook that the watchdog sees this many times is hung. Counting looks, and not time, means that a process that was
/// suspended blames nobody.
const HUNG_AFTER: u32 = 10;
/// A turn that stays outside hooks for this many looks is hung too. A game's code also runs there, such as its
/// `Serialize`. The limit is far longer than the runtime's own work for the largest region.
const HUNG_OUTSIDE_HOOKS_AFTER: u32 = 60;

impl Watched {
    /// Returns whether the turn is hung, and the hook that it is in.
    fn look(&mut self) -> (bool, Option<HookRun>) {
        let job = self.pass.as_ref().and_then(|(pass, _)| pass.first_unfinished());
        let hook = job.map_or(&*self.current_hook, |(_, hook)| hook);
        let (seen, stuck) = ((job.map(|(number, _)| number), hook.steps()), hook.get());
        self.looks = if std::mem::replace(&mut self.seen, seen) == seen { self.looks + 1 } else { 1 };
        (self.looks >= if stuck.is_some() { HUNG_AFTER } else { HUNG_OUTSIDE_HOOKS_AFTER }, stuck)
    }
}

impl Runners {
    /// Returns when a hook has hung. A turn that is slow, but goes from hook to hook, is left alone.
    ///
    /// The hung hook's actor is given up, and its threads replaced. This returns once for each of those that stays hung.
    pub async fn watch(self: &Arc<Self>) {
        loop {
            self.env.sleep(WATCH_EVERY).await;
            let mut inner = self.inner.lock();
            self.replace_stranded_helpers(&mut inner);
            let Inner { runners, schedule, busy, stranded, .. } = &mut *inner;
            stranded.values_mut().for_each(|looks| *looks += 1);
            for (at, runner) in runners.iter_mut().enumerate() {
                let Activity::Running(turn) = &mut runner.activity else { continue };
                if let (true, stuck) = turn.look() {
                    turn.pass.iter().for_each(|(pass, _)| pass.abandon());
                    schedule.remove(turn.actor);
                    busy.remove(&turn.actor);
                    self.effects.send(turn.actor, self.crash(turn.region, stuck, "hung"));
                    *runner = Runner { generation: runner.generation + 1, activity: Activity::Awake };
                    return self.spawn(at, runner.generation);
                }
            }
            if stranded.extract_if(.., |_, looks| *looks >= HUNG_AFTER).next().is_some() {
                return;
            }
        }
    }
}
