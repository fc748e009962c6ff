//! Real faults on real processes, each on a host of its own, under the simulation's workload and checks.

use std::{collections::BTreeMap, env, time::Duration};

use anyhow::{Context, Result, ensure};
use marchland_tests::{
    process::{Cluster, Hosts, Setup},
    workload::{Mix, Penpals, Workload},
};
use nix::sys::signal::Signal;

use crate::ground;

/// `FAULT_SECONDS` makes it longer, up to an hour.
#[tokio::test]
async fn kills_pauses_and_partitions_undo_no_acknowledged_call_and_conserve_entities_and_gold() -> Result<()>
{
    let long =
        Duration::from_secs(env::var("FAULT_SECONDS").map_or(Ok(90), |text| text.parse::<u64>())?.min(3600));
    let setup = Setup { hosts: Some(Hosts::create()?), ..ground() };
    let cluster = setup.with("MARCHLAND_SECTION_SIZE", 2).start().await?;
    let (api, mut faults) = (&cluster.api, BTreeMap::new());
    let trouble = async {
        let began = api.env.now();
        while api.env.now() - began < long {
            // One or two at a time, on different processes.
            let mut victims = cluster.processes();
            let victims = [(); 2].map(|()| victims.swap_remove(api.number(0..victims.len() as i32) as usize));
            let victims = &victims[..api.number(1..3) as usize];
            for fault in
                futures::future::try_join_all(victims.iter().map(|victim| inflict(&cluster, victim))).await?
            {
                *faults.entry(fault).or_insert(0) += 1;
            }
            cluster.processes().into_iter().try_for_each(|name| hosts(&cluster)?.mend(name))?;
            api.pause(4000).await;
            for name in cluster.processes() {
                ensure!(cluster.is_running(name), "{name} has exited: {:?}", cluster.ending(name));
                // A region survives a panic, and so would hide it.
                let log = cluster.log(name);
                let panic = log.find("panicked").map(|at| log[at..].lines().take(2).collect::<Vec<_>>());
                ensure!(panic.is_none(), "{name} {panic:?}");
            }
        }
        Ok(())
    };
    let workload =
        Workload::prepare(api.clone(), Mix { traders: 30, keepers: 12, rest: 100, section: 32 }).await?;
    let penpals = Penpals::begin(api, 4).await?;
    penpals.visit_the_nether(api).await?;
    workload.endure(trouble).await?;
    penpals.finish(api).await?;
    cluster.ready().await?;
    workload.clear().await?;
    println!(
        "{} calls acknowledged through {} faults: {faults:?}",
        api.acknowledged(),
        faults.values().sum::<u32>()
    );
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
