//! From a node's fault to the next acknowledged write in its region of 10,000 entities, over the first release's.
//! It needs root and `ip`. `CASES` chooses among `kill`, `cut` and `overload`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use marchland_tests::{
    bench::{self, Readings, Target, race},
    process::{Cluster, Hosts, Setup, fetch, first_release},
    requests::{at, spawn, ticket},
};

const CHECKOUT: &str = env!("CARGO_BIN_EXE_race");
const SHORT_LEASE: &str = "750ms";
const OVERLOAD: Duration = Duration::from_secs(600);
const CALLERS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Kill,
    Cut,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let cases = std::env::var("CASES").unwrap_or("kill,cut,overload".into());
    let runs = |case| cases.split(',').any(|it| it == case);
    if runs("overload") {
        // Side by side, so that each cluster has half of the machine.
        let lost = try_join_all(["3s", SHORT_LEASE].map(overload)).await?;
        println!("  leases lost in {OVERLOAD:?} of overload: {lost:?}");
        ensure!(lost == [0, 0], "a lease was lost without a fault");
    }
    if runs("cut") {
        let ratio = compare(Fault::Cut, "cut off, with --lease 750ms").await?;
        bench::conclude("failover-cut", ratio, Target::AtMost(0.4));
    }
    if runs("kill") {
        bench::conclude("failover", compare(Fault::Kill, "kill -9").await?, Target::AtMost(0.15));
    }
    Ok(())
}

async fn compare(fault: Fault, name: &str) -> Result<f64> {
    let (release, mut ratios) = (first_release("race", "release")?, Vec::new());
    for _ in 0..bench::rounds(5)? {
        let (before, now) = (recovery(release, fault).await?, recovery(CHECKOUT, fault).await?);
        println!("{name}: 0.1.0 {before:.0?}, the checkout {now:.0?}");
        ratios.push(now.div_duration_f64(before));
    }
    Ok(bench::median(name, ratios))
}

async fn recovery(binary: &'static str, fault: Fault) -> Result<Duration> {
    let setup = Setup { hosts: Some(Hosts::create()?), ..Setup::new(binary) };
    let cluster =
        if fault == Fault::Cut { setup.with("MARCHLAND_LEASE", SHORT_LEASE) } else { setup }.start().await?;
    let api = &cluster.api;
    // Ten fields that tickets join into one region.
    for field in 0..10 {
        race::field(api, field, 12, "mover", 1000).await?;
        let x = field * race::SPACING / 16;
        api.create_ticket(ticket((x, 0), (x + race::SPACING / 16, 0))).await?;
    }
    let marker = api.spawn(spawn("marker", at(8, 8))).await?;
    ensure!(api.regions().await?.len() == 1, "it is not one region");
    // At any moment between two renewals.
    api.env.sleep(Duration::from_secs(2)).await;
    api.pause(500).await;

    let victim = api.set(&marker.id, "gold", 1).await?.node;
    let hosts = cluster.setup.hosts.as_ref().context("no hosts")?;
    let began = api.env.now();
    match fault {
        Fault::Kill => cluster.signal(&victim, nix::sys::signal::SIGKILL)?,
        Fault::Cut => hosts.unplug(&victim)?,
    }
    let heir = api.set(&marker.id, "gold", 2).await?.node;
    let took = api.env.now() - began;
    ensure!(heir != victim, "the write was made before the fault");
    race::count(api, 10_001).await.map(|()| took)
}

/// Runs more entities than the nodes can tick, and callers that write without a pause. Returns the leases lost.
async fn overload(lease: &str) -> Result<u64> {
    let cluster = Setup::new(CHECKOUT).with("MARCHLAND_LEASE", lease).start().await?;
    let api = &cluster.api;
    for field in 0..12 {
        race::field(api, field * 3, 12, "thinker", 10_000).await?;
    }
    let end = api.env.now() + OVERLOAD;
    let caller = async |number: i32| {
        let (marker, mut writes) =
            (api.spawn(spawn("marker", at(number % 12 * 3 * race::SPACING + 8, 8))).await?, 0);
        while api.env.now() < end {
            writes += 1;
            api.set(&marker.id, "gold", writes).await?;
        }
        anyhow::Ok(writes)
    };
    let writes: i64 = try_join_all((0..CALLERS as i32).map(caller)).await?.into_iter().sum();
    let readings = Readings::take(&cluster).await?;
    let (skipped, ticked) =
        (readings.get("ticks_skipped_total"), readings.get("tick_duration_seconds_count"));
    println!(
        "--lease {lease}: {writes} writes, and {:.0}% of ticks skipped",
        100.0 * skipped / (skipped + ticked)
    );
    ensure!(skipped > ticked / 10.0, "this machine was not overloaded");
    expiries(&cluster).await
}

async fn expiries(cluster: &Cluster) -> Result<u64> {
    let mut sum = 0;
    for name in cluster.coordinators() {
        let metrics = fetch(&cluster.address(name), "/metrics").await?;
        let count = metrics.lines().find_map(|line| line.strip_prefix("marchland_lease_expiries_total "));
        sum += count.context("no metric")?.parse::<u64>()?;
    }
    Ok(sum)
}
