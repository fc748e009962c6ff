//! The threads on which the game's jobs run.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use marchland_shared::env::Env;
use tokio::sync::{Semaphore, oneshot};

use crate::game::{ErrorKind, Result, Rules};

const SLOTS: usize = 64;
/// A job that is past its limit gives up its slot, but its thread cannot be ended.
const THREADS: usize = 4 * SLOTS;
/// The limit is counted in steps, so that a process that was suspended blames no job.
const LOOKS: u32 = 10;

pub struct JobThreads {
    slots: Semaphore,
    threads: Arc<Semaphore>,
}

impl JobThreads {
    pub fn new() -> Self {
        Self { slots: Semaphore::new(SLOTS), threads: Arc::new(Semaphore::new(THREADS)) }
    }

    pub async fn run(&self, env: &Env, rules: Arc<Rules>, message: String) -> Result<String> {
        let (_slot, limit, (done, mut result)) =
            (self.slots.acquire().await, rules.job_limit, oneshot::channel());
        let thread = self.threads.clone().try_acquire_owned();
        let thread = thread.map_err(|_| {
            ErrorKind::JobFailed.because("its job cannot start, since too many on this node have hung")
        })?;
        env.spawn_dedicated("job", async move {
            let result = catch_unwind(AssertUnwindSafe(|| rules.logic.job(&message)));
            drop((
                thread,
                done.send(result.unwrap_or_else(|_| Err(ErrorKind::JobFailed.because("its job panicked")))),
            ));
        });
        for _ in 0..LOOKS {
            if let Some(Ok(result)) = env.timeout(limit / LOOKS, &mut result).await {
                return result;
            }
            if result.is_terminated() {
                break;
            }
        }
        Err(ErrorKind::JobFailed.because(format!("its job did not end within {limit:?}")))
    }
}
