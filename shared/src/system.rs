//! The real machine.
#![expect(clippy::disallowed_methods, reason = "this is where the real clock and randomness come in")]

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use futures::future::BoxFuture;
use tokio::runtime::{Builder, Handle};

use crate::{
    env::{Env, Host},
    platform,
};

/// An [`Env`] on the current tokio runtime.
pub fn env() -> Env {
    env_with_control(Handle::current())
}

/// The same, with its urgent tasks on `control`.
pub fn env_with_control(control: Handle) -> Env {
    Env::new(Arc::new(System { runtime: Handle::current(), control }))
}

/// Milliseconds since 1970.
pub(crate) fn wall_clock() -> u64 {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

struct System {
    runtime: Handle,
    control: Handle,
}

impl Host for System {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn wall_clock(&self) -> u64 {
        wall_clock()
    }

    fn cpu_time(&self) -> Duration {
        platform::thread_cpu_time()
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep_until(deadline.into()))
    }

    fn random(&self) -> u128 {
        rand::random()
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.runtime.spawn(task);
    }

    fn spawn_urgent(&self, task: BoxFuture<'static, ()>) {
        self.control.spawn(task);
    }

    fn spawn_dedicated(&self, name: String, task: BoxFuture<'static, ()>) {
        // With a timer of its own, the thread keeps time however busy the I/O workers are.
        let run =
            move || Builder::new_current_thread().enable_time().build().expect("a timer").block_on(task);
        std::thread::Builder::new().name(name).spawn(run).expect("the system has room for a thread");
    }
}
