//! Real faults on real processes, each on a host of its own, under the simulation's workload and checks.

use std::{collections::BTreeMap, env, time::Duration};

use anyhow::{Context, Result, ensure};
use marchland_tests::{
    bench::{Readings, race},
    process::{Cluster, Hosts, Postgres, Setup},
    requests::int,
    workload::{Merchants, Mix, Penpals, Workload},
};
use nix::sys::signal::Signal;
use tokio_util::sync::CancellationToken;

use crate::ground;

#[tokio::test]
async fn kills_pauses_and_partitions_undo_no_acknowledged_call_and_conserve_entities_and_gold() -> Result<()>
{
    let setup = Setup { hosts: Some(Hosts::create()?), ..ground() };
    let cluster = setup.with("MARCHLAND_SECTION_SIZE", 2).start().await?;
    endure(&cluster, trouble(&cluster)).await
}

#[tokio::test]
async fn failovers_of_postgres_amid_the_same_faults_lose_nothing_and_double_no_event() -> Result<()> {
    let setup = Setup { hosts: Some(Hosts::create()?), ..ground() };
    let mut database = Postgres::start(Hosts::HUB).await?;
    database.add_standby().await?;
    let cluster = database.store_of(setup, "postgres").with("MARCHLAND_SECTION_SIZE", 2).start().await?;
    let (api, over) = (&cluster.api, CancellationToken::new());
    let failovers = async {
        let mut count = 0;
        while !over.is_cancelled() {
            // Long enough for calls to be acknowledged in between.
            api.env.sleep(Duration::from_secs(5)).await;
            api.pause(10_000).await;
            database.kill(database.primary);
            api.pause(7000).await;
            database.promote().await?;
            database.add_standby().await?;
            count += 1;
        }
        println!("{count} failovers");
        Ok(())
    };
    let others = async { trouble(&cluster).await.map(|()| over.cancel()) };
    endure(&cluster, async { tokio::try_join!(failovers, others).map(drop) }).await
}

async fn endure(cluster: &Cluster, trouble: impl Future<Output = Result<()>>) -> Result<()> {
    let api = &cluster.api;
    let workload =
        Workload::prepare(api.clone(), Mix { traders: 30, keepers: 12, rest: 100, section: 32 }).await?;
    let penpals = Penpals::begin(api, 4).await?;
    penpals.visit_the_nether(api).await?;
    let merchants = Merchants::begin(api, 3).await?;
    workload.endure(trouble).await?;
    penpals.finish(api).await?;
    merchants.finish(api).await?;
    cluster.ready().await?;
    workload.clear().await?;
    println!("{} calls acknowledged, and {} events", api.acknowledged(), api.events(None, &[]).await?.len());
    Ok(())
}

#[tokio::test]
async fn a_crowd_that_trades_across_tiles_conserves_its_gold_at_every_cut() -> Result<()> {
    const TRADERS: u32 = 2000;
    let setup = Setup { hosts: Some(Hosts::create()?), ..Setup::new(env!("CARGO_BIN_EXE_race")) };
    let cluster = setup.with("MARCHLAND_RUNNERS", 4).start().await?;
    let api = &cluster.api;
    race::field(api, 0, 18, "trader", TRADERS).await?;
    api.eventually(|| race::count(api, TRADERS.into())).await?;
    let audit = async || {
        let report = api.audit().await?;
        let found = (report.entities, report.problem_count, report.totals["gold"]);
        ensure!(found == (TRADERS.into(), 0, 0), "{report:?}");
        Ok(())
    };
    let audit_until_it_fails = async {
        loop {
            audit().await?;
            api.pause(1000).await;
        }
    };
    tokio::select! {
        over = trouble(&cluster) => over?,
        failed = audit_until_it_fails => return failed,
    }
    cluster.ready().await?;
    api.eventually(|| async {
        let (gains, _) = Readings::over(&cluster, Duration::from_secs(1)).await?;
        ensure!(gains.get("helper_busy_seconds_total") > 0.0, "no helper has run a job");
        Ok(())
    })
    .await?;
    let traders = api.entities("trader").await?;
    let have_traded = traders.values().filter(|trader| int(trader, "gold") != 0).count();
    println!("{have_traded} of {TRADERS} traders have gained or lost");
    ensure!(have_traded > 0);
    audit().await
}

/// Inflicts faults for 90 s. `FAULT_SECONDS` makes it longer, up to an hour.
async fn trouble(cluster: &Cluster) -> Result<()> {
    let long =
        Duration::from_secs(env::var("FAULT_SECONDS").map_or(Ok(90), |text| text.parse::<u64>())?.min(3600));
    let (api, began, mut faults) = (&cluster.api, cluster.api.env.now(), BTreeMap::new());
    while api.env.now() - began < long {
        // One or two at a time, on different processes.
        let mut victims = cluster.processes();
        let victims = [(); 2].map(|()| victims.swap_remove(api.number(0..victims.len() as i32) as usize));
        let victims = &victims[..api.number(1..3) as usize];
        for fault in
            futures::future::try_join_all(victims.iter().map(|victim| inflict(cluster, victim))).await?
        {
            *faults.entry(fault).or_insert(0) += 1;
        }
        cluster.processes().into_iter().try_for_each(|name| hosts(cluster)?.mend(name))?;
        api.pause(4000).await;
        for name in cluster.processes() {
            ensure!(cluster.is_running(name), "{name} has exited: {:?}", cluster.ending(name));
            // A region survives a panic, and so would hide it.
            let log = cluster.log(name);
            let panic = log.find("panicked").map(|at| log[at..].lines().take(2).collect::<Vec<_>>());
            ensure!(panic.is_none(), "{name} {panic:?}");
        }
    }
    println!("{} faults: {faults:?}", faults.values().sum::<u32>());
    Ok(())
}

fn hosts(cluster: &Cluster) -> Result<&Hosts> {
    cluster.setup.hosts.as_ref().context("no hosts")
}

async fn inflict(cluster: &Cluster, victim: &'static str) -> Result<&'static str> {
    let (api, hosts) = (&cluster.api, hosts(cluster)?);
    let mut others = cluster.processes();
    others.retain(|name| *name != victim);
    let fault = *api.pick(&["kill -9", "SIGSTOP", "partition", "one-way cut"]).context("no fault")?;
    match fault {
        "kill -9" => cluster.kill(victim),
        "SIGSTOP" => cluster.signal(victim, Signal::SIGSTOP)?,
        "partition" => {
            others.iter().try_for_each(|other| hosts.cut(victim, other).and(hosts.cut(other, victim)))?
        }
        _ => {
            others.iter().filter(|_| api.number(0..2) == 0).try_for_each(|other| hosts.cut(victim, other))?
        }
    }
    api.pause(7000).await;
    match fault {
        "kill -9" => cluster.start(victim)?,
        "SIGSTOP" => cluster.signal(victim, Signal::SIGCONT)?,
        _ => {}
    }
    Ok(fault)
}
