//! The clock, randomness and tasks of one process, passed in so that they can be simulated.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::future::BoxFuture;
use pin_project_lite::pin_project;
use tokio_util::sync::{CancellationToken, DropGuard, WaitForCancellationFutureOwned};

/// The machine that a process runs on.
pub trait Host: Send + Sync + 'static {
    /// A monotonic clock, which may drift from other hosts'.
    fn now(&self) -> Instant;
    /// Milliseconds since 1970. No guarantee may depend on it.
    fn wall_clock(&self) -> u64;
    /// The CPU time that the calling thread has taken.
    fn cpu_time(&self) -> Duration;
    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()>;
    fn random(&self) -> u128;
    /// Runs a task that never blocks.
    fn spawn(&self, task: BoxFuture<'static, ()>);
    /// Runs a short task beside the connections that carry commits, where no flood of callers delays it.
    fn spawn_urgent(&self, task: BoxFuture<'static, ()>) {
        self.spawn(task);
    }
    /// Runs a task that may block, on a disk or in a game's tick, without holding up any other.
    fn spawn_dedicated(&self, name: String, task: BoxFuture<'static, ()>);
}

/// A [`Host`], and a scope that ends the tasks spawned in it.
#[derive(Clone)]
pub struct Env {
    host: Arc<dyn Host>,
    scope: CancellationToken,
}

impl Env {
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self { host, scope: CancellationToken::new() }
    }

    /// An inner scope, whose tasks end when the guard is dropped.
    pub fn scope(&self) -> (Self, DropGuard) {
        let scope = self.scope.child_token();
        (Self { host: self.host.clone(), scope: scope.clone() }, scope.drop_guard())
    }

    pub fn has_ended(&self) -> bool {
        self.scope.is_cancelled()
    }

    /// `None` if the scope ends first.
    pub async fn until_ended<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.scope.run_until_cancelled(work).await
    }

    pub fn now(&self) -> Instant {
        self.host.now()
    }

    pub fn wall_clock(&self) -> u64 {
        self.host.wall_clock()
    }

    pub fn cpu_time(&self) -> Duration {
        self.host.cpu_time()
    }

    pub fn random(&self) -> u128 {
        self.host.random()
    }

    pub fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        self.host.sleep_until(deadline)
    }

    pub fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        self.sleep_until(self.now() + duration)
    }

    /// `None` if `work` is not done in time.
    pub fn timeout<F: Future>(&self, limit: Duration, work: F) -> Timeout<'_, F> {
        self.timeout_at(self.now() + limit, work)
    }

    pub fn timeout_at<F: Future>(&self, deadline: Instant, work: F) -> Timeout<'_, F> {
        Timeout { work, env: self, deadline, sleep: None }
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.host.spawn(self.scoped(task));
    }

    pub fn spawn_urgent(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.host.spawn_urgent(self.scoped(task));
    }

    pub fn spawn_dedicated(&self, name: impl Into<String>, task: impl Future<Output = ()> + Send + 'static) {
        self.host.spawn_dedicated(name.into(), self.scoped(task));
    }

    fn scoped(&self, task: impl Future<Output = ()> + Send + 'static) -> BoxFuture<'static, ()> {
        let ended = self.scope.clone().cancelled_owned();
        Box::pin(Scoped { task, ended })
    }

    /// Pauses between attempts: short at first, since most obstacles last a millisecond or two.
    pub fn backoff(&self) -> Backoff {
        let delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(1))
            .with_max_delay(Duration::from_millis(60))
            .with_jitter()
            .with_jitter_seed(self.random() as u64)
            .without_max_times();
        Backoff { host: self.host.clone(), delays: delays.build() }
    }
}

// An `async` block would hold its argument twice. These wrap most calls, one inside another, and copying
// such futures took a tenth of a cluster's time.
pin_project! {
    pub struct Timeout<'a, F> {
        #[pin]
        work: F,
        env: &'a Env,
        deadline: Instant,
        sleep: Option<BoxFuture<'static, ()>>,
    }
}

pin_project! {
    struct Scoped<F> {
        #[pin]
        task: F,
        #[pin]
        ended: WaitForCancellationFutureOwned,
    }
}

impl<F: Future> Future for Timeout<'_, F> {
    type Output = Option<F::Output>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let this = self.project();
        if let Poll::Ready(value) = this.work.poll(context) {
            return Poll::Ready(Some(value));
        }
        this.sleep
            .get_or_insert_with(|| this.env.sleep_until(*this.deadline))
            .as_mut()
            .poll(context)
            .map(|()| None)
    }
}

impl<F: Future<Output = ()>> Future for Scoped<F> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        let this = self.project();
        if this.ended.poll(context).is_ready() { Poll::Ready(()) } else { this.task.poll(context) }
    }
}

pub struct Backoff {
    host: Arc<dyn Host>,
    delays: backon::ExponentialBackoff,
}

impl Backoff {
    pub fn pause(&mut self) -> BoxFuture<'static, ()> {
        self.host.sleep_until(self.host.now() + self.delays.next().unwrap_or_default())
    }
}
