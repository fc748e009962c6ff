//! The store's leader forgets old requests and events, and upgrades the store once the directory is finalized.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use marchland_shared::{
    atlas::Roster,
    env::Env,
    mirror::Mirror,
    model::{StoreIndex, limits::REQUEST_MEMORY},
    protocol::{
        Fault,
        store::{Command, EventRetention, Reply},
    },
};

use crate::{metrics::Metrics, store::Store};

const FORGET_EVERY: Duration = Duration::from_secs(10);
const REPORT_EVERY: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// Events are forgotten, oldest first, once they are older than `age` or take more than `bytes`.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub age: Duration,
    pub bytes: u64,
}

impl Retention {
    pub const DEFAULT: Self = Self { age: Duration::from_hours(24), bytes: 256 << 20 };
}

/// Forgets the outcomes that this process saw applied over ten minutes ago. No two clocks are ever compared.
pub async fn forget_outcomes(env: Env, store: Store) {
    let mut marks = VecDeque::new();
    loop {
        if let Ok(index) = store.index().await {
            marks.push_back((env.now(), index));
        }
        env.sleep(FORGET_EVERY).await;
        let now = env.now();
        let old = std::iter::from_fn(|| marks.pop_front_if(|(at, _)| now - *at > REQUEST_MEMORY)).last();
        if let Some((_, through)) = old {
            // A failure leaves the rest to the next round.
            let _ = forget_through(&store, through).await;
        }
    }
}

async fn forget_through(store: &Store, through: StoreIndex) -> Result<(), Fault> {
    while store.has_outcomes(through).await? {
        store.tend(&Command::Forget(through)).await?;
    }
    Ok(())
}

/// A store with no events is sent no command, which a coordinator of the first release could not read.
pub async fn forget_events(env: Env, store: Store, Retention { age, bytes }: Retention) {
    loop {
        env.sleep(FORGET_EVERY).await;
        let age = u64::try_from(age.as_millis()).unwrap_or(u64::MAX);
        let retention = EventRetention { since: env.wall_clock().saturating_sub(age), bytes };
        while store.is_swept_here()
            && store.has_expired_events(retention).await == Ok(true)
            && store.tend(&Command::ForgetEvents(retention)).await.is_ok()
        {}
    }
}

/// Runs the store's census once the cluster has a version, and from then on copies its counts to the metrics.
pub async fn keep_counters(env: Env, store: Store, mirror: Arc<Mirror>, metrics: Arc<Metrics>) {
    let upgraded = |roster: &Roster| Some((roster.version?, roster.cluster?.section_size));
    let (version, size) = mirror.wait_for_roster(upgraded).await;
    loop {
        match store.counters().await {
            Ok(Some(counters)) => {
                metrics.count_letters(&counters);
                env.sleep(REPORT_EVERY).await;
            }
            Ok(None) if store.tend(&Command::Upgrade(version, size)).await == Ok(Reply::Done) => {}
            _ => env.sleep(RETRY_AFTER).await,
        }
    }
}
