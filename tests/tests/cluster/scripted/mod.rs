//! Failures that chance seldom reaches, each arranged in a simulated cluster.

mod accounts;
mod additions;
mod crowds;
mod databases;
mod events;
mod failovers;
mod handoffs;
mod leases;
mod mail;
mod members;
mod moves;
mod players;
mod poison;
mod raw;
mod reads;
mod restores;
mod shapes;
mod stops;
mod things;
mod topics;
mod upgrades;
mod views;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use marchland::Location;
use marchland_proto::v1::{self, send_message_request::To};
use marchland_tests::{
    ground::{Msg, Target},
    requests::{at, spawn, text},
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

fn on_both_stores(shape: Shape, script: impl AsyncFn(&Arc<Cluster>) -> Result<()>) -> Result<()> {
    [false, true].into_iter().try_for_each(|database| {
        sim::script(0, Shape { database, ..shape }, &script)
            .map(drop)
            .with_context(|| format!("database: {database}"))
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

/// Has an entity handle a message, and returns its reply.
async fn tell(cluster: &Cluster, entity: &v1::Entity, message: impl serde::Serialize) -> Result<String> {
    cluster.api.send(To::EntityId(entity.id.clone()), message).await
}

/// Has `from` send these to an entity in one hook, each after so many ticks.
async fn pass(cluster: &Cluster, from: &v1::Entity, to: &str, messages: Vec<(u32, Msg)>) -> Result<()> {
    let to = to.parse()?;
    let parcels = messages.into_iter().map(|(ticks, message)| (Target::Entity(to), ticks, message));
    tell(cluster, from, Msg::Pass(parcels.collect())).await.map(drop)
}

fn word(word: &str) -> Msg {
    Msg::Word(word.into())
}

/// The words that an entity has been sent.
async fn words(cluster: &Cluster, entity: &v1::Entity) -> Result<String> {
    Ok(text(&cluster.api.entity(&entity.id).await?, "name").into())
}

/// The sum of the letters that a pen pal has had by one way.
async fn heard(cluster: &Cluster, entity: &v1::Entity, way: &str) -> Result<i64> {
    Ok(tell(cluster, entity, Msg::Heard(way.into())).await?.parse()?)
}

/// The state, type and kind of all that waits or is set aside.
async fn letters(cluster: &Cluster) -> Result<Vec<String>> {
    let describe = |it: v1::Letter| format!("{:?} {:?} {}", it.state(), it.r#type(), it.kind);
    Ok(cluster.api.letters().await?.into_iter().map(describe).collect())
}

/// A file that says what the ground's fuses do.
fn fuse(does: &str) -> Result<(tempfile::NamedTempFile, String)> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, does)?;
    let path = file.path().display().to_string();
    Ok((file, path))
}

/// One of a process's metrics, named without `marchland_`. `None` while the process is down.
fn metric(cluster: &Cluster, process: &str, name: &str) -> Option<u64> {
    let start = format!("marchland_{name} ");
    cluster.net.metrics(process).lines().find_map(|line| line.strip_prefix(&start)?.parse().ok())
}
