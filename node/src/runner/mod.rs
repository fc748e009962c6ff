//! Tick runners: the dedicated threads on which actors run, their [`helpers`], and the [`watchdog`] over both.
//!
//! A runner takes an actor out of the schedule for its turn, so it holds no lock while game code runs.

mod effects;
mod helpers;
mod schedule;
mod watchdog;

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use marchland_shared::{
    env::Env,
    model::{Globals, RegionId},
    wire::Shared,
};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

pub use self::{effects::Effects, schedule::ActorId};
use self::{
    helpers::{Helper, RunnerCrew},
    schedule::Schedule,
};
use crate::{
    actor::{Actor, Crew, Effect, Event, Loss, NodeContext, Now, Pass, Report, TICK, TileMode, VersionRules},
    metrics::Metrics,
    poison::{CurrentHook, HookRun},
};

/// How many calls may wait for one actor. Other mail is bounded by the protocol, and is never dropped.
const MAILBOX: usize = 8192;
/// Mail stops this long before a tick is due.
const MAIL_MARGIN: Duration = Duration::from_millis(1);
/// The least time that a turn gives to mail. Without it an overloaded region would never answer.
const MAIL_AT_LEAST: Duration = Duration::from_millis(2);

type Turn = schedule::Turn<Box<Actor>, Event>;

pub struct Runners {
    env: Env,
    effects: Effects,
    pub metrics: Arc<Metrics>,
    context: Arc<NodeContext>,
    wakers: Vec<Notify>,
    helper_wakers: Vec<Notify>,
    inner: Mutex<Inner>,
}

struct Inner {
    schedule: Schedule<Box<Actor>, Event>,
    runners: Vec<Runner>,
    helpers: Vec<Helper>,
    /// The helpers' threads that have been replaced and have yet to exit, each with how often the watchdog has seen it.
    stranded: BTreeMap<(usize, u32), u32>,
    /// Nothing ticks after this.
    leased_until: Instant,
    halted: bool,
    globals: Shared<Globals>,
    versions: VersionRules,
    /// The time that each actor has taken.
    busy: BTreeMap<ActorId, (RegionId, Duration)>,
}

#[derive(Clone, Default)]
struct Runner {
    /// Grows when a hung thread is replaced, so that the old thread exits if it ever returns.
    generation: u32,
    activity: Activity,
}

#[derive(Clone, Default)]
enum Activity {
    #[default]
    Awake,
    /// The runner sleeps until this time, or until it is woken.
    Asleep(Option<Instant>),
    Running(Watched),
}

/// A turn, as the watchdog and the helpers see it.
#[derive(Clone)]
struct Watched {
    actor: ActorId,
    region: RegionId,
    current_hook: Arc<CurrentHook>,
    /// Its latest pass, with a deadline if it wants help.
    pass: Option<(Arc<Pass>, Option<Instant>)>,
    /// The job and the [step](CurrentHook::steps) that the watchdog last saw, and how many looks in a row have found that.
    seen: (Option<usize>, u64),
    looks: u32,
}

impl Runners {
    pub fn start(
        env: &Env,
        count: usize,
        leased_until: Instant,
        effects: Effects,
        metrics: Arc<Metrics>,
        context: Arc<NodeContext>,
    ) -> Arc<Self> {
        // A region's own runner takes one core.
        let helpers = if context.tiles == TileMode::Off { 0 } else { count - 1 };
        let inner = Inner {
            schedule: Schedule::new(count),
            runners: vec![Runner::default(); count],
            helpers: vec![Helper::default(); helpers],
            stranded: BTreeMap::new(),
            leased_until,
            halted: false,
            globals: Shared::default(),
            versions: VersionRules::default(),
            busy: BTreeMap::new(),
        };
        let [wakers, helper_wakers] =
            [count, helpers].map(|count| (0..count).map(|_| Notify::new()).collect());
        let runners = Arc::new(Self {
            env: env.clone(),
            effects,
            metrics,
            context,
            wakers,
            helper_wakers,
            inner: Mutex::new(inner),
        });
        (0..count).for_each(|runner| runners.spawn(runner, 0));
        (0..helpers).for_each(|helper| runners.spawn_helper(helper, 0));
        runners
    }

    fn spawn(self: &Arc<Self>, runner: usize, generation: u32) {
        self.env.spawn_dedicated(format!("runner {runner}"), self.clone().run(runner, generation));
    }

    pub fn add(&self, id: ActorId, actor: Box<Actor>) {
        let (mut inner, due) = (self.inner.lock(), actor.due());
        inner.schedule.add(id, actor, due);
        self.wake(inner);
    }

    pub fn post(&self, id: ActorId, mail: Event) {
        let limit = if matches!(mail, Event::Rpc(_)) { MAILBOX } else { usize::MAX };
        let mut inner = self.inner.lock();
        inner.schedule.post(id, mail, limit);
        self.wake(inner);
    }

    /// Posts an event that is no call. It waits for the actor's next turn, or for [`Self::wake_for_mail`].
    pub fn post_quietly(&self, id: ActorId, mail: Event) {
        self.inner.lock().schedule.post(id, mail, usize::MAX);
    }

    pub fn wake_for_mail(&self) {
        self.wake(self.inner.lock());
    }

    pub fn extend_lease(&self, until: Instant) {
        self.inner.lock().leased_until = until;
    }

    pub fn publish(&self, globals: Shared<Globals>, versions: VersionRules) {
        let mut inner = self.inner.lock();
        (inner.globals, inner.versions) = (globals, versions);
    }

    pub fn is_leased(&self) -> bool {
        self.env.now() < self.inner.lock().leased_until
    }

    pub fn busy(&self) -> BTreeMap<RegionId, Duration> {
        self.inner.lock().busy.values().copied().collect()
    }

    /// Takes the lock for a runner, and counts the time that it waits.
    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.try_lock().unwrap_or_else(|| {
            let (began, inner) = (self.env.now(), self.inner.lock());
            self.metrics.lock_wait.inc_by((self.env.now() - began).as_secs_f64());
            inner
        })
    }

    /// Stops all ticking for good. Mail is still served.
    pub fn halt(&self) {
        self.inner.lock().halted = true;
    }

    /// Wakes one sleeper for mail, and each that would otherwise sleep through a tick.
    ///
    /// A thread that is woken often takes the waker's core, so nobody is woken while the lock is held.
    fn wake(&self, mut inner: MutexGuard<Inner>) {
        let Inner { schedule, runners, .. } = &mut *inner;
        let mut unserved =
            schedule.has_mail() && !runners.iter().any(|it| matches!(it.activity, Activity::Awake));
        let mut woken = Vec::new();
        for (at, runner) in runners.iter_mut().enumerate() {
            let Activity::Asleep(until) = runner.activity else { continue };
            let late = schedule.next_tick(at).is_some_and(|tick| until.is_none_or(|until| tick < until));
            if std::mem::take(&mut unserved) || late {
                runner.activity = Activity::Awake;
                woken.push(at);
            }
        }
        drop(inner);
        woken.into_iter().for_each(|at| self.wakers[at].notify_one());
    }

    async fn run(self: Arc<Self>, runner: usize, generation: u32) {
        while !self.env.has_ended() {
            match self.begin_turn(runner) {
                Ok((mut turn, leased)) => {
                    let crew = RunnerCrew { runners: &self, runner, generation };
                    let effects = catch_unwind(AssertUnwindSafe(|| self.run_turn(&mut turn, leased, &crew)));
                    if !self.end_turn(runner, generation, turn, effects.ok()) {
                        return;
                    }
                }
                Err(None) => self.wakers[runner].notified().await,
                Err(Some(until)) => tokio::select! {
                    biased;
                    () = self.wakers[runner].notified() => {}
                    () = self.env.sleep_until(until) => {}
                },
            }
        }
    }

    /// A turn and whether it may tick, or else how long to sleep.
    fn begin_turn(&self, runner: usize) -> Result<(Turn, bool), Option<Instant>> {
        let (mut inner, now) = (self.lock(), self.env.now());
        let Some(mut turn) = inner.schedule.take(runner, now) else {
            let until = inner.schedule.next_tick(runner);
            inner.runners[runner].activity = Activity::Asleep(until);
            self.wake_helpers(inner);
            return Err(until);
        };
        let (region, current_hook) = (turn.actor.region(), turn.actor.current_hook().clone());
        inner.runners[runner].activity = Activity::Running(Watched {
            actor: turn.id,
            region,
            current_hook,
            pass: None,
            seen: (None, 0),
            looks: 0,
        });
        turn.actor.observe(inner.globals.clone(), inner.versions);
        let leased = now < inner.leased_until && !inner.halted;
        self.wake(inner);
        Ok((turn, leased))
    }

    fn run_turn(&self, turn: &mut Turn, leased: bool, crew: &dyn Crew) -> Vec<Effect> {
        let (began, wall_clock) = (self.env.now(), self.env.wall_clock());
        let now = || Now { instant: self.env.now(), wall_clock };
        let stop = turn.until.max(self.env.now() + MAIL_AT_LEAST + MAIL_MARGIN) - MAIL_MARGIN;
        while self.env.now() < stop
            && let Some(mail) = turn.mail.pop_front()
        {
            turn.actor.handle(mail, now());
        }
        let before = now();
        let ticked = before.instant >= turn.actor.due() && turn.actor.tick(before, leased, crew);
        let (after, effects) = (self.env.now(), turn.actor.poll(now()));
        if ticked {
            turn.actor.sleep_if_idle();
        }
        let (busy, tick) = (self.env.now() - began, ticked.then(|| after - before.instant));
        turn.actor.record_turn(began, busy, tick);
        self.metrics.busy.inc_by(busy.as_secs_f64());
        self.metrics.hook_panics.inc_by(turn.actor.take_panics());
        self.metrics.skipped.inc_by(turn.actor.take_skipped_ticks());
        if let Some(tick) = tick {
            self.metrics.ticks.observe(tick.as_secs_f64());
            self.metrics.overruns.inc_by((tick > TICK).into());
        }
        effects
    }

    /// `effects` is `None` after a panic. Returns false if this thread has been replaced.
    fn end_turn(&self, runner: usize, generation: u32, turn: Turn, effects: Option<Vec<Effect>>) -> bool {
        let (mut inner, id, due) = (self.lock(), turn.id, turn.actor.due());
        if inner.runners[runner].generation != generation {
            return false;
        }
        inner.runners[runner].activity = Activity::Awake;
        let over = effects.is_none() || turn.actor.has_ended();
        let effects = effects.unwrap_or_else(|| {
            vec![self.crash(turn.actor.region(), turn.actor.current_hook().get(), "panicked")]
        });
        // Before the actor is given back, so that they are in line before its next turn can give more.
        if !effects.is_empty() {
            drop(inner);
            effects.into_iter().for_each(|effect| self.effects.send(id, effect));
            inner = self.lock();
        }
        if over {
            inner.schedule.remove(id);
            inner.busy.remove(&id);
        } else {
            inner.busy.insert(id, (turn.actor.region(), turn.actor.busy()));
            inner.schedule.give_back(turn, due);
        }
        true
    }

    fn crash(&self, region: RegionId, run: Option<HookRun>, did: &str) -> Effect {
        self.context.suspects.note_crash(region, self.env.now());
        let explained = run.is_some_and(|run| self.context.suspects.blame(region, run, did, self.env.now()));
        Effect::Report(Report::Lost(if explained { Loss::Blamed } else { Loss::Crashed }))
    }
}
