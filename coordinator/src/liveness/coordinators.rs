//! Watching the other coordinators, for the log and the metrics.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use marchland_shared::env::Env;

use crate::{
    cluster::{Processes, lags},
    metrics::Metrics,
};

const EVERY: Duration = Duration::from_secs(1);
/// A coordinator is reported once it has missed this many calls in a row.
const MISSES: u32 = 2;

pub async fn watch(env: Env, processes: Processes, metrics: Arc<Metrics>) {
    let mut misses = BTreeMap::<_, u32>::new();
    loop {
        env.sleep(EVERY).await;
        let (members, described) = (processes.coordinators(), processes.describe_coordinators().await);
        misses.retain(|id, _| members.contains_key(id));
        for (id, address) in &members {
            if described.contains_key(id) {
                if misses.remove(id) >= Some(MISSES) {
                    tracing::info!(coordinator = %id, %address, "coordinator {id} answers again");
                }
                continue;
            }
            let missed = misses.entry(*id).or_default();
            *missed = missed.saturating_add(1);
            if *missed == MISSES {
                let (up, all) = (described.len(), members.len());
                tracing::warn!(coordinator = %id, %address, "coordinator {id} does not answer; {up} of {all} do");
            }
        }
        let lags = lags(&described);
        metrics.show_coordinators(
            members.keys().map(|id| (*id, described.contains_key(id), lags.get(id).copied())),
        );
    }
}
