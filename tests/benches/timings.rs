//! How long starting, a teleport and a failover take, and what an idle cluster uses. Linux only.

use std::{process::Command, time::Duration};

use anyhow::{Result, ensure};
use marchland_shared::system;
use marchland_tests::{
    process::{Cluster, Ports, Program, Setup, usage},
    requests::{at, int},
};
use nix::sys::signal::Signal;

const BAZAAR: &str = env!("CARGO_BIN_EXE_bazaar");
const IDLE: Duration = Duration::from_secs(15);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let wanted = |name: &str| std::env::args().skip(1).all(|arg| arg.starts_with('-') || arg == name);
    if wanted("dev") {
        dev("0").await?;
        dev("60").await?;
    }
    let cluster = Setup::new(env!("CARGO_BIN_EXE_ground")).start().await?;
    if wanted("teleports") {
        teleports(&cluster).await?;
    }
    if wanted("failures") {
        failovers(&cluster).await?;
        leader_losses(&cluster).await?;
    }
    Ok(())
}

fn report(what: &str, mut times: Vec<Duration>) {
    times.sort();
    let (count, median, longest) = (times.len(), times[times.len() / 2], times[times.len() - 1]);
    println!("{what}: median {median:.2?}, longest {longest:.2?}, of {count}");
}

async fn dev(bots: &str) -> Result<()> {
    let (env, ports, folder) = (system::env(), Ports::reserve()?, tempfile::tempdir()?);
    let (began, mut command) = (env.now(), Command::new(BAZAAR));
    command.args(["dev", "--bots", bots, "--listen", &ports.address(0)]);
    let mut dev = Program::start(command, folder.path().join("log"))?;
    let greeting = dev.says("Ctrl-C").await?;
    let ready = env.now() - began;
    let children = greeting.lines().filter_map(|line| line.split_once("pid ")?.1.parse().ok());
    let pids: Vec<u32> = children.chain([dev.pid()]).collect();
    ensure!(pids.len() == 7, "{greeting}");
    let cpu = || pids.iter().map(|pid| usage::cpu(*pid)).sum::<Result<Duration>>();
    let before = cpu()?;
    env.sleep(IDLE).await;
    let share = 100.0 * (cpu()? - before).div_duration_f64(IDLE);
    let memory = pids.iter().map(|pid| usage::resident_megabytes(*pid)).sum::<Result<f64>>()?;
    println!(
        "dev with {bots} bots: ready in {ready:.2?}; then {share:.1}% of a core and {memory:.0} MB in all"
    );
    dev.signal(Signal::SIGINT)?;
    dev.exit().await.map(drop)
}

async fn teleports(cluster: &Cluster) -> Result<()> {
    let (api, mut times) = (cluster.api.strict(), Vec::new());
    let ends = [api.anchor(at(0, 0), "a").await?, api.anchor(at(9000, 0), "b").await?];
    let traveller = api.anchor(at(0, 0), "a").await?;
    for end in ends.iter().cycle().skip(1).take(500) {
        api.pause(20).await;
        let began = api.env.now();
        let arrived = api.teleport(&traveller.id, end.location.clone().unwrap_or_default()).await?;
        times.push(api.env.now() - began);
        ensure!(arrived.node == end.node, "it did not change node");
    }
    report("a lone teleport between nodes", times);
    Ok(())
}

async fn failovers(cluster: &Cluster) -> Result<()> {
    let (api, mut times) = (cluster.api.strict(), Vec::new());
    let mut entity = api.anchor(at(0, 0), "a").await?;
    for round in 0..7 {
        api.pause(500).await;
        let (began, victim) = (api.env.now(), entity.node);
        cluster.kill(&victim);
        entity = api.set(&entity.id, "gold", round).await?;
        times.push(api.env.now() - began);
        cluster.start(&victim)?;
        cluster.ready().await?;
    }
    report("from kill -9 of a node to a write in its region", times);
    Ok(())
}

async fn leader_losses(cluster: &Cluster) -> Result<()> {
    let (api, mut times, mut most_missed) = (&cluster.api, Vec::new(), 0);
    let clock = marchland_proto::v1::SpawnEntityRequest {
        load_radius: 1,
        ..marchland_tests::requests::spawn("clock", at(0, 0))
    };
    let clock = api.spawn(clock).await?;
    for round in 0..10 {
        let (leader, before) = (cluster.leaders().await?[round % 2], api.set(&clock.id, "gold", 0).await?);
        let counted_from = api.env.now();
        api.pause(500).await;
        let began = api.env.now();
        cluster.kill(leader);
        tokio::try_join!(api.set(&clock.id, "gold", 1), api.regions())?;
        times.push(api.env.now() - began);
        let ticks = int(&api.set(&clock.id, "gold", 2).await?, "age") - int(&before, "age");
        most_missed = most_missed.max((api.env.now() - counted_from).as_millis() as i64 / 50 - ticks);
        cluster.start(leader)?;
        cluster.ready().await?;
    }
    report("from kill -9 of a leader to a write and a read", times);
    println!("the most ticks that a region missed meanwhile: {most_missed}");
    Ok(())
}
