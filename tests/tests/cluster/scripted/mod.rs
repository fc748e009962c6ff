//! Failures that chance seldom reaches, each arranged in a simulated cluster.

mod handoffs;
mod leases;
mod moves;
mod players;
mod raw;
mod views;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use marchland::Location;
use marchland_proto::v1;
use marchland_tests::{
    requests::{at, spawn},
    sim::{self, Cluster, Shape},
};

const SECOND: Duration = Duration::from_secs(1);
const MILLISECOND: Duration = Duration::from_millis(1);
const FAR: Location = Location::new("overworld", 9000.0, 64.0, 0.0);
/// Longer than any script.
const FOR_GOOD: Duration = Duration::from_secs(10_000);

/// Runs a script with each of these seeds, which it can also take as the number of a case.
fn each(seeds: std::ops::Range<u64>, script: impl AsyncFn(&Arc<Cluster>, u64) -> Result<()>) -> Result<()> {
    seeds.into_iter().try_for_each(|seed| {
        let checked = async |cluster: &Arc<Cluster>| {
            script(cluster, seed).await?;
            let report = cluster.api.audit().await?;
            anyhow::ensure!(report.problem_count == 0, "{report:?}");
            Ok(())
        };
        sim::script(seed, Shape::default(), checked).map(drop).with_context(|| format!("seed {seed}"))
    })
}

/// A live entity whose region is on `node`.
async fn live(cluster: &Cluster, class: &str, x: i32, node: &str) -> Result<v1::Entity> {
    let entity =
        cluster.api.spawn(v1::SpawnEntityRequest { load_radius: 1, ..spawn(class, at(x, 16)) }).await?;
    cluster.api.relocate(entity.region_id, node).await?;
    cluster.env.sleep(SECOND).await;
    cluster.api.entity(&entity.id).await
}

fn ticks(cluster: &Cluster, entity: &v1::Entity) -> i64 {
    entity.id.parse().ok().and_then(|id| cluster.probe.lock().counts.get(&id).copied()).unwrap_or_default()
}

/// How many times a clock ticks during `long`.
async fn ticks_in(cluster: &Cluster, clock: &v1::Entity, long: Duration) -> i64 {
    let before = ticks(cluster, clock);
    cluster.env.sleep(long).await;
    ticks(cluster, clock) - before
}
