//! The store's leader forgets old requests, and upgrades the store once the directory is finalized.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use marchland_shared::{
    atlas::Roster,
    env::Env,
    mirror::Mirror,
    model::{StoreIndex, limits::REQUEST_MEMORY},
    protocol::{Fault, store::Command},
};

use crate::{
    metrics::Metrics,
    raft::Group,
    store::{Counters, Embedded},
};

const FORGET_EVERY: Duration = Duration::from_secs(10);
const REPORT_EVERY: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// Forgets the outcomes that this process saw applied over ten minutes ago. No two clocks are ever compared.
pub async fn forget_outcomes(env: Env, store: Group<Embedded>) {
    let mut marks = VecDeque::new();
    loop {
        if let Ok(index) = store.peek(|view| Ok(StoreIndex(view.index))).await {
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

async fn forget_through(store: &Group<Embedded>, through: StoreIndex) -> Result<(), Fault> {
    while store.peek(move |view| Embedded::has_outcomes(view.rows, through)).await? {
        store.decide(&Command::Forget(through)).await?;
    }
    Ok(())
}

/// Runs the store's census once the cluster has a version, and from then on copies its counts to the metrics.
pub async fn keep_counters(env: Env, store: Group<Embedded>, mirror: Arc<Mirror>, metrics: Arc<Metrics>) {
    let upgraded = |roster: &Roster| Some((roster.version?, roster.cluster?.section_size));
    let (version, size) = mirror.wait_for_roster(upgraded).await;
    loop {
        match store.peek(|view| Counters::complete(view.rows)).await {
            Ok(Some(counters)) => {
                metrics.count_letters(&counters);
                env.sleep(REPORT_EVERY).await;
            }
            _ if store.decide(&Command::Upgrade(version, size)).await.is_ok() => {}
            _ => env.sleep(RETRY_AFTER).await,
        }
    }
}
