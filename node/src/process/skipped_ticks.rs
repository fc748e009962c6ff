//! Saying in the log that regions do not keep up.

use std::{sync::Arc, time::Duration};

use marchland_shared::env::Env;

use crate::metrics::Metrics;

const EVERY: Duration = Duration::from_secs(10);
/// A tenth of one region's ticks in that time.
const NOTABLE: u64 = 20;

pub async fn report(env: Env, metrics: Arc<Metrics>) {
    let mut before = metrics.skipped.get();
    loop {
        env.sleep(EVERY).await;
        let now = metrics.skipped.get();
        let skipped = now - std::mem::replace(&mut before, now);
        if skipped >= NOTABLE {
            tracing::warn!(
                skipped,
                "regions here have skipped {skipped} ticks in {EVERY:?}: the node is short of CPU, or their ticks are \
                 slow; `marchland tps` shows which"
            );
        }
    }
}
