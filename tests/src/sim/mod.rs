//! A whole cluster in one thread: the real coordinators and nodes, with a simulated clock, network,
//! disk, randomness and threads.
//!
//! A seed picks the cluster's shape, a workload and faults. Then the faults end, and the cluster
//! must converge. The same seed always does exactly the same.

mod cluster;
mod disk;
mod faults;
mod network;
mod operator;
mod players;
mod probe;
mod tap;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Once},
    time::Duration,
};

use anyhow::{Result, anyhow, bail, ensure};
use futures::future::{join_all, try_join_all};
use marchland_node::{Pacing, TileMode};
use marchland_proto::v1;
use marchland_shared::{protocol::directory::LEASE, simulation::Executor};
use tokio_util::sync::CancellationToken;

pub use self::{
    cluster::{Cluster, NODES, SECTION, Shape},
    faults::Fault,
    network::{CLIENT, Fate, Packet},
    tap::Tap,
};
use crate::{
    requests::{at, spawn},
    workload::{Merchants, Mix, Penpals, Workload},
};

const TROUBLE: Duration = Duration::from_secs(30);
/// The fewest that a seed's probe must have checked.
const PROBED_TICKS: u64 = 200;
/// Nothing that is simulated takes this long unless it is stuck.
const TIME_LIMIT: Duration = Duration::from_secs(3600);

#[derive(Debug, Default, PartialEq)]
pub struct Report {
    pub simulated: Duration,
    pub faults: BTreeMap<Fault, u64>,
    pub calls: u64,
    pub fingerprint: u64,
}

thread_local! {
    /// A runner survives a panic, so without this a failed assertion in an actor would go unseen.
    static PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs a script against a cluster that has just formed.
pub fn script(
    seed: u64,
    shape: Shape,
    script: impl AsyncFnOnce(&Arc<Cluster>) -> Result<()>,
) -> Result<Report> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            PANIC.set(Some(info.to_string()));
            usual(info);
        }));
    });
    let executor = Executor::new(seed);
    let cluster = Cluster::start(&executor, shape);
    let main = async {
        cluster.api.wait_for_nodes(shape.nodes).await?;
        cluster.env.timeout(TIME_LIMIT, script(&cluster)).await.ok_or_else(|| anyhow!("it never ended"))?
    };
    let result = panic::catch_unwind(AssertUnwindSafe(|| executor.run(main)?));
    executor.halt();
    cluster.net.close();
    if let Some(violation) = PANIC.take().or(cluster.probe.lock().violation.take()) {
        bail!(violation);
    }
    result
        .map_err(|_| anyhow!("a panic"))?
        .map_err(|error| error.context(format!("at {:?}", executor.now())))?;
    let (simulated, fingerprint) = (executor.now(), executor.fingerprint());
    Ok(Report { simulated, faults: BTreeMap::new(), calls: cluster.api.acknowledged(), fingerprint })
}

pub fn run(seed: u64) -> Result<Report> {
    let shape = Shape {
        coordinators: [3, 3, 3, 1, 5][seed as usize % 5],
        nodes: [3, 2, 4, 3, 3, 1, 3][seed as usize % 7],
        compact_after: [16 << 10, 256 << 10, 8 << 20][seed as usize % 3],
        rebalance: seed % 4 >= 2,
        newcomer: seed % 11 < 3,
        pacing: Pacing { client_rate: [64_000, 0, 100, 1000][(seed / 2 % 4) as usize], ..Pacing::DEFAULT },
        // By the parity of the seed's bits, so that tiles meet every other choice both ways.
        tiles: if seed.count_ones().is_multiple_of(2) { TileMode::Always } else { TileMode::Off },
        // By a hash, for the same reason.
        database: seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 63 == 1,
        lease: if seed % 17 < 5 { Duration::from_millis(750) } else { LEASE },
        ..Shape::default()
    };
    let mut faults = BTreeMap::new();
    let report = script(seed, shape, async |cluster| {
        let api = &cluster.api;
        let mix = Mix {
            traders: api.number(2..10) as usize,
            keepers: api.number(1..5) as usize,
            rest: 400,
            section: SECTION,
        };
        let workload = Workload::prepare(api.clone(), mix).await?;
        for lane in [-1, 2] {
            api.spawn(v1::SpawnEntityRequest { load_radius: 1, ..spawn("walker", at(-250, lane * SECTION)) })
                .await?;
        }
        let penpals = Penpals::begin(api, api.number(1..4)).await?;
        penpals.visit_the_nether(api).await?;
        let merchants = Merchants::begin(api, api.number(1..3)).await?;
        if let Some(database) = &cluster.database {
            // The copy is stale for every coordinator once they have recorded a later write.
            database.keep_copy();
            cluster.env.sleep(Duration::from_secs(2)).await;
        }
        // One seed in eight does only what is planned, and must lose nothing at all.
        let planned = seed % 8 == 7;
        let mixes_versions = seed % 13 < 5;
        let (calm, players) = (CancellationToken::new(), if seed % 2 == 1 { 2 } else { 0 });
        let endured = async {
            let trouble = async {
                if planned {
                    return roll(cluster, &mut faults).await;
                }
                let upgrading = async {
                    if mixes_versions {
                        operator::mix_versions(cluster).await;
                    }
                    Ok(())
                };
                let replacing = async {
                    if shape.newcomer { operator::replace_coordinator(cluster).await } else { Ok(()) }
                };
                tokio::try_join!(harass(cluster, &mut faults), upgrading, replacing)?;
                if mixes_versions { operator::finish_upgrade(cluster).await } else { Ok(()) }
            };
            workload.endure(trouble).await.map(|()| calm.cancel())
        };
        tokio::try_join!(
            endured,
            try_join_all((0..players).map(|n| players::play(cluster, n, seed, planned, &calm)))
        )?;
        cluster.all_tick().await?;
        penpals.finish(api).await?;
        merchants.finish(api).await?;
        api.wait_for_nodes(shape.nodes).await?;
        let (rewind, checked) = {
            let probe = cluster.probe.lock();
            (probe.longest_rewind, probe.checked)
        };
        ensure!(checked >= PROBED_TICKS, "the probe checked only {checked} ticks");
        let letters = api.letters().await?;
        ensure!(
            letters
                .iter()
                .all(|it| it.state() != v1::LetterState::SetAside || it.r#type() == v1::LetterType::Entity),
            "set aside: {letters:?}"
        );
        ensure!(!planned || rewind == 0, "planned moves lost {rewind} ticks");
        // A node that is stopped in the midst of faults may not get to drain, or to take back its name.
        let excused = |why: &str| {
            !planned
                && (why.contains("the drain did not finish")
                    || why.contains("already named")
                    || why.contains("cannot join through"))
        };
        let failures: Vec<_> =
            cluster.failures.lock().iter().filter(|(_, why)| !excused(why)).cloned().collect();
        ensure!(failures.is_empty(), "processes failed: {failures:?}");
        workload.clear().await
    })?;
    Ok(Report { faults, ..report })
}

/// Restarts one process at a time.
async fn roll(cluster: &Cluster, count: &mut BTreeMap<Fault, u64>) -> Result<()> {
    let began = cluster.env.now();
    while cluster.env.now() - began < TROUBLE {
        let name = *cluster.api.pick(&cluster.processes()).expect("a process");
        tracing::warn!("restarting {name}");
        cluster.terminate(name, Duration::from_millis(200)).await;
        *count.entry(Fault::Restart).or_default() += 1;
        cluster.api.wait_for_nodes(cluster.shape.nodes).await?;
        cluster.api.pause(3000).await;
    }
    Ok(())
}

/// Each seed uses only some kinds of fault, since one kind often hides what another would show.
async fn harass(cluster: &Arc<Cluster>, count: &mut BTreeMap<Fault, u64>) -> Result<()> {
    let api = &cluster.api;
    let mut kinds: Vec<_> = Fault::ALL.into_iter().filter(|_| api.number(0..2) == 0).collect();
    kinds.push(Fault::Crash);
    kinds.extend(Fault::OF_DATABASES.into_iter().filter(|_| cluster.shape.database && api.number(0..3) > 0));
    let mut plan = Vec::new();
    for _ in 0..api.number(4..28) {
        let fault = *api.pick(&kinds).expect("a kind");
        let so_far = count.entry(fault).or_default();
        if *so_far < 2 || fault != Fault::CrashAll {
            *so_far += 1;
            plan.push(async move {
                api.pause(TROUBLE.as_millis() as i32).await;
                fault.inflict(cluster.clone()).await;
            });
        }
    }
    tokio::join!(join_all(plan), cluster.env.sleep(TROUBLE));
    Ok(())
}
