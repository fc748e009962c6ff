//! The clock, randomness and tasks of one process, passed in so that they can be simulated.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::future::BoxFuture;
use tokio_util::sync::{CancellationToken, DropGuard};

/// The machine that a process runs on.
pub trait Host: Send + Sync + 'static {
    /// A monotonic clock, which may drift from other hosts'.
    fn now(&self) -> Instant;
    /// Milliseconds since 1970. No guarantee may depend on it.
    fn wall_clock(&self) -> u64;
    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()>;
    fn random(&self) -> u128;
    /// Runs a task that never blocks.
    fn spawn(&self, task: BoxFuture<'static, ()>);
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
    pub async fn timeout<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let deadline = self.now() + limit;
        tokio::select! {
            biased;
            value = work => Some(value),
            () = self.sleep_until(deadline) => None,
        }
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.host.spawn(self.scoped(task));
    }

    pub fn spawn_dedicated(&self, name: impl Into<String>, task: impl Future<Output = ()> + Send + 'static) {
        self.host.spawn_dedicated(name.into(), self.scoped(task));
    }

    fn scoped(&self, task: impl Future<Output = ()> + Send + 'static) -> BoxFuture<'static, ()> {
        let ended = self.scope.clone().cancelled_owned();
        Box::pin(async move {
            tokio::select! {
                biased;
                () = ended => {}
                () = task => {}
            }
        })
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

pub struct Backoff {
    host: Arc<dyn Host>,
    delays: backon::ExponentialBackoff,
}

impl Backoff {
    pub fn pause(&mut self) -> BoxFuture<'static, ()> {
        self.host.sleep_until(self.host.now() + self.delays.next().unwrap_or_default())
    }
}
