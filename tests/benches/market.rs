//! What one change costs in a table of 1,000,000 rows, over one of 10,000: in time until it is acknowledged, and in bytes
//! committed. The ratio is the larger of the two. It also gives the CPU time of a thing's node for a publication to
//! 2,000 subscribers, over one to 20.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use marchland::client::{Event, Join};
use marchland_proto::v1::{self, send_message_request::To};
use marchland_tests::{
    bench::{self, Readings, Target, race::Msg},
    process::{Cluster, Setup, usage},
    requests::at,
};

const SIZES: [u32; 2] = [10_000, 1_000_000];
const THINGS: u32 = 10_000;
const CHANGES: u32 = 500;
const LISTENERS: [(&str, u32); 2] = [("few", 20), ("all", 2000)];
const PUBLICATIONS: u32 = 400;

fn market(name: impl ToString) -> v1::Thing {
    v1::Thing { class_name: "market".into(), name: name.to_string() }
}

/// The median time of a change in milliseconds, and its bytes.
async fn change(cluster: &Cluster, size: u32) -> Result<[f64; 2]> {
    let (api, before, mut times) = (&cluster.api, Readings::take(cluster).await?, Vec::new());
    for _ in 0..CHANGES {
        let (id, began) = (api.number(0..size.cast_signed()).cast_unsigned(), api.env.now());
        api.send(To::Thing(market(size)), Msg::List(id..id + 1)).await?;
        times.push(api.env.now() - began);
    }
    let bytes = Readings::take(cluster).await?.get("commit_bytes_total") - before.get("commit_bytes_total");
    Ok([bench::percentile(&mut times, 0.5).as_secs_f64() * 1000.0, bytes / f64::from(CHANGES)])
}

async fn tables() -> Result<f64> {
    let cluster = Setup::new(env!("CARGO_BIN_EXE_race")).sized(3, 1).start().await?;
    let api = &cluster.api;
    for size in SIZES {
        for first in (0..size).step_by(5000) {
            api.send(To::Thing(market(size)), Msg::List(first..first + 5000)).await?;
        }
    }
    println!("the node takes {:.0} MB", usage::resident_megabytes(cluster.pid("a"))?);
    let mut rounds = Vec::new();
    for _ in 0..bench::rounds(5)? {
        let [small, large] =
            *rounds.push_mut([change(&cluster, SIZES[0]).await?, change(&cluster, SIZES[1]).await?]);
        println!(
            "a change takes {:.2} and {:.2} ms, and commits {:.0} and {:.0} bytes",
            small[0], large[0], small[1], large[1]
        );
    }
    cluster.stop(&["a"]).await?;
    cluster.start("a")?;
    cluster.ready().await?;
    let began = api.env.now();
    api.send(To::Thing(market(SIZES[1])), Msg::List(0..1)).await?;
    println!("after a restart of its node, the large one answers in {:.1?}", api.env.now() - began);
    let report = api.audit().await?;
    ensure!((report.table_rows, report.problem_count) == (SIZES.iter().sum::<u32>().into(), 0), "{report:?}");
    let began = api.env.now();
    let make = |number| api.send(To::Thing(market(format!("small {number}"))), Msg::List(0..10));
    stream::iter(0..THINGS).map(make).buffer_unordered(64).try_for_each(async |_| Ok(())).await?;
    println!("making {THINGS} small ones takes {:.1?}", api.env.now() - began);
    let report = api.audit().await?;
    ensure!(
        (report.table_rows, report.problem_count) == ((SIZES[0] + SIZES[1] + 10 * THINGS).into(), 0),
        "{report:?}"
    );
    let ratio = |name, at: usize| {
        bench::median(name, rounds.iter().map(|[small, large]| large[at] / small[at]).collect())
    };
    Ok(ratio("time", 0).max(ratio("bytes", 1)))
}

/// The thing is on node a. The players' region and their gateway are b.
async fn topics() -> Result<()> {
    let cluster = Setup::new(env!("CARGO_BIN_EXE_race")).sized(1, 2).start().await?;
    let (api, heard) = (&cluster.api, Arc::new(AtomicU32::new(0)));
    api.anchor(at(128, 160), "b").await?;
    let listen = async |number: u32| {
        let group = if number < LISTENERS[0].1 { LISTENERS[0].0 } else { "rest" };
        let join = Join::new(&cluster.play_address("b"), &format!("{group} listener {number}"));
        let (mut player, heard) = (join.view_distance(2).enter().await?, heard.clone());
        api.env.spawn(async move {
            while let Ok(event) = player.next().await {
                heard.fetch_add(matches!(event, Event::Published { .. }).into(), Relaxed);
            }
        });
        anyhow::Ok(())
    };
    stream::iter(0..LISTENERS[1].1).map(listen).buffer_unordered(64).try_collect::<()>().await?;
    api.cordon_node(v1::CordonNodeRequest { name: "b".into(), request_id: api.id() }).await?;
    let cost = async |(key, listeners): (&str, u32)| {
        let before = usage::cpu(cluster.pid("a"))?;
        for _ in 0..PUBLICATIONS {
            let next = api.env.sleep(Duration::from_millis(25));
            api.send(To::Thing(market("herald")), Msg::Announce(key.into())).await?;
            next.await;
        }
        let cpu = usage::cpu(cluster.pid("a"))? - before;
        let all = || async {
            (heard.load(Relaxed) == listeners * PUBLICATIONS).then_some(()).context("some are unheard")
        };
        api.eventually(all).await.map(|()| heard.store(0, Relaxed))?;
        println!("to {listeners} subscribers: {:.0?} of the node's CPU for each", cpu / PUBLICATIONS);
        anyhow::Ok(cpu)
    };
    let mut ratios = Vec::new();
    for _ in 0..bench::rounds(3)? {
        let few = cost(LISTENERS[0]).await?;
        ratios.push(cost(LISTENERS[1]).await?.div_duration_f64(few));
    }
    bench::median("a publication to 2,000, over one to 20", ratios);
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let ratio = tables().await?;
    topics().await?;
    bench::conclude("market", ratio, Target::AtMost(2.0));
    Ok(())
}
