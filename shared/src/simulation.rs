//! Simulated machines. One thread runs every task of every machine, in an order that the seed decides.
//!
//! Time passes only when no task can run, so a minute takes as long as its work does.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    pin::{Pin, pin},
    sync::{Arc, Weak},
    task::{Context, Poll, Wake, Waker},
    time::{Duration, Instant},
};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use crate::env::{Env, Host};

/// More polls than this at one instant are a task that spins.
const SPIN_LIMIT: u32 = 1_000_000;
/// The task that `run` was given.
const MAIN: u64 = 0;

thread_local! {
    /// The time and the machine of the task that is running, for logs.
    pub static RUNNING: Cell<(Duration, &'static str)> = const { Cell::new((Duration::ZERO, "")) };
}

#[derive(Debug, thiserror::Error)]
pub enum Stuck {
    #[error("nothing can run")]
    Idle,
    #[error("a task of {0} spins")]
    Spinning(&'static str),
}

pub struct Executor {
    state: Mutex<State>,
    epoch: Instant,
}

struct State {
    now: Duration,
    random: Pcg64,
    numbered: u64,
    tasks: BTreeMap<u64, Task>,
    /// A set, so that the order in which wakers are called, which tokio randomizes, cannot matter.
    ready: BTreeSet<u64>,
    timers: BTreeMap<(Duration, u64), Waker>,
    machines: Vec<MachineState>,
    /// A digest of which task ran when. Two runs with the same digest did the same.
    fingerprint: u64,
}

struct Task {
    machine: usize,
    uses_disk: bool,
    /// `None` while it is being polled.
    work: Option<(BoxFuture<'static, ()>, Waker)>,
}

#[derive(Default)]
struct MachineState {
    name: &'static str,
    dead: bool,
    paused_until: Duration,
    stalled_until: Duration,
    /// Its clock read `.1` at the true time `.0`, and runs at `.2` hundredths of the true rate.
    clock: (Duration, Duration, u32),
    /// How far the machine's clock was ahead of the true time when it started.
    lead: Duration,
}

impl MachineState {
    fn reading(&self, now: Duration) -> Duration {
        self.clock.1 + (now - self.clock.0) * self.clock.2 / 100
    }
}

struct Alarm(Weak<Executor>, u64);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.upgrade().inspect(|executor| _ = executor.state.lock().ready.insert(self.1));
    }
}

impl Executor {
    #[expect(clippy::disallowed_methods, reason = "an Instant cannot be made otherwise, and any will do")]
    pub fn new(seed: u64) -> Arc<Self> {
        let (now, tasks, ready, timers, machines) = Default::default();
        let random = Pcg64::seed_from_u64(seed);
        let state = State { now, random, numbered: MAIN, tasks, ready, timers, machines, fingerprint: 0 };
        Arc::new(Self { state: Mutex::new(state), epoch: Instant::now() })
    }

    pub fn now(&self) -> Duration {
        self.state.lock().now
    }

    pub fn fingerprint(&self) -> u64 {
        self.state.lock().fingerprint
    }

    /// A new machine, which stands for one life of one process.
    pub fn machine(self: &Arc<Self>, name: &'static str) -> Machine {
        let mut state = self.state.lock();
        let lead = Duration::from_secs(state.random.random_range(0..100_000));
        let clock = (state.now, state.now + lead, 100);
        state.machines.push(MachineState { name, clock, lead, ..MachineState::default() });
        Machine { executor: self.clone(), id: state.machines.len() - 1 }
    }

    fn waker(self: &Arc<Self>, task: u64) -> Waker {
        Arc::new(Alarm(Arc::downgrade(self), task)).into()
    }

    /// Drops every task. They hold the executor in turn, so nothing else would.
    pub fn halt(self: &Arc<Self>) {
        let count = self.state.lock().machines.len();
        (0..count).for_each(|id| Machine { executor: self.clone(), id }.crash());
    }

    /// Runs every task until `main` is done.
    pub fn run<T>(self: &Arc<Self>, main: impl Future<Output = T>) -> Result<T, Stuck> {
        let (mut main, waker, mut polls) = (pin!(main), self.waker(MAIN), 0);
        waker.wake_by_ref();
        loop {
            match self.choose() {
                Some(MAIN) => {
                    RUNNING.set((self.now(), "test"));
                    if let Poll::Ready(result) = main.as_mut().poll(&mut Context::from_waker(&waker)) {
                        return Ok(result);
                    }
                }
                Some(task) => self.poll(task),
                None => {
                    let ((at, _), waker) = self.state.lock().timers.pop_first().ok_or(Stuck::Idle)?;
                    if std::mem::replace(&mut self.state.lock().now, at) != at {
                        polls = 0;
                    }
                    waker.wake();
                }
            }
            polls += 1;
            if polls == SPIN_LIMIT {
                return Err(Stuck::Spinning(RUNNING.get().1));
            }
        }
    }

    fn choose(&self) -> Option<u64> {
        let state = &mut *self.state.lock();
        let place = state.random.random_range(0..state.ready.len().max(1));
        let task = state.ready.iter().nth(place).copied()?;
        state.ready.remove(&task);
        state.fingerprint =
            (state.fingerprint ^ task ^ state.now.as_nanos() as u64).wrapping_mul(0x0100_0000_01b3);
        Some(task)
    }

    fn poll(&self, id: u64) {
        let (mut future, waker) = {
            let state = &mut *self.state.lock();
            let Some(task) = state.tasks.get_mut(&id) else { return };
            let machine = &state.machines[task.machine];
            let held_until =
                machine.paused_until.max(if task.uses_disk { machine.stalled_until } else { Duration::ZERO });
            if held_until > state.now {
                state.timers.extend(task.work.as_ref().map(|(_, waker)| ((held_until, id), waker.clone())));
                return;
            }
            RUNNING.set((state.now, machine.name));
            task.work.take().expect("one task runs at a time")
        };
        let pending = future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending();
        // Dropping a future can wake others, so none is dropped under the lock.
        let mut state = self.state.lock();
        match state.tasks.get_mut(&id) {
            Some(task) if pending => task.work = Some((future, waker)),
            _ => drop((state.tasks.remove(&id), state)),
        }
    }
}

#[derive(Clone)]
pub struct Machine {
    executor: Arc<Executor>,
    id: usize,
}

impl Machine {
    pub fn env(&self) -> Env {
        Env::new(Arc::new(self.clone()))
    }

    pub fn is_dead(&self) -> bool {
        self.executor.state.lock().machines[self.id].dead
    }

    pub fn crash(&self) {
        let mut state = self.executor.state.lock();
        state.machines[self.id].dead = true;
        let tasks: Vec<_> = state.tasks.extract_if(.., |_, task| task.machine == self.id).collect();
        drop((state, tasks));
    }

    /// Freezes the machine as SIGSTOP does: its clock runs on.
    pub fn pause(&self, long: Duration) {
        let state = &mut *self.executor.state.lock();
        state.machines[self.id].paused_until = state.now + long;
    }

    pub fn stall_disk(&self, long: Duration) {
        let state = &mut *self.executor.state.lock();
        state.machines[self.id].stalled_until = state.now + long;
    }

    /// Has its clock leap ahead, and then run at `percent` of the true rate.
    pub fn set_clock(&self, leap: Duration, percent: u32) {
        let state = &mut *self.executor.state.lock();
        let machine = &mut state.machines[self.id];
        machine.clock = (state.now, machine.reading(state.now) + leap, percent);
        // Their sleeps end at other times now. A combinator wakes only what was woken, so go by the timers.
        let wakers: Vec<_> = state.timers.values().cloned().collect();
        let now = state.now;
        for waker in wakers {
            state.numbered += 1;
            state.timers.insert((now, state.numbered), waker);
        }
    }

    fn add(&self, future: BoxFuture<'static, ()>, uses_disk: bool) {
        let mut state = self.executor.state.lock();
        if !state.machines[self.id].dead {
            state.numbered += 1;
            let id = state.numbered;
            state.tasks.insert(
                id,
                Task { machine: self.id, uses_disk, work: Some((future, self.executor.waker(id))) },
            );
            state.ready.insert(id);
        }
    }
}

impl Host for Machine {
    /// Simulated work takes no time.
    fn cpu_time(&self) -> Duration {
        Duration::ZERO
    }

    fn now(&self) -> Instant {
        let state = self.executor.state.lock();
        self.executor.epoch + state.machines[self.id].reading(state.now)
    }

    fn wall_clock(&self) -> u64 {
        let state = self.executor.state.lock();
        let machine = &state.machines[self.id];
        (machine.reading(state.now) - machine.lead).as_millis() as u64
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        Box::pin(Sleep { machine: self.clone(), until: deadline - self.executor.epoch, timer: None })
    }

    fn random(&self) -> u128 {
        self.executor.state.lock().random.random()
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.add(task, false);
    }

    fn spawn_dedicated(&self, _: String, task: BoxFuture<'static, ()>) {
        self.add(task, true);
    }
}

struct Sleep {
    machine: Machine,
    /// When the sleep ends, by the machine's clock.
    until: Duration,
    timer: Option<(Duration, u64)>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Self { machine, until, timer } = self.get_mut();
        let state = &mut *machine.executor.state.lock();
        timer.take().map(|timer| state.timers.remove(&timer));
        let machine = &state.machines[machine.id];
        let left = until.saturating_sub(machine.reading(state.now));
        if left.is_zero() {
            return Poll::Ready(());
        }
        state.numbered += 1;
        let at = state.now + (left * 100 / machine.clock.2.max(1)).max(Duration::from_nanos(1));
        state.timers.insert(*timer.insert((at, state.numbered)), context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.timer.map(|timer| self.machine.executor.state.lock().timers.remove(&timer));
    }
}
