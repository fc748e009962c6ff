//! Whether an overloaded region slows the others, and how generation scales from one thread to two.

use std::{fs, time::Duration};

use anyhow::{Context, Result, ensure};
use marchland_proto::v1;
use marchland_tests::{
    bench,
    process::{Cluster, Setup},
    requests::{at, attribute, spawn, ticket},
};

const SIDE: i32 = 32;

async fn node(runners: u32) -> Result<Cluster> {
    Setup::new(env!("CARGO_BIN_EXE_ground")).sized(1, 1).with("MARCHLAND_RUNNERS", runners).start().await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    overload().await?;
    let mut ratios = Vec::new();
    for _ in 0..3 {
        ratios.push(generation(1).await?.div_duration_f64(generation(2).await?));
    }
    bench::median("generation on two threads over one", ratios);
    Ok(())
}

async fn overload() -> Result<()> {
    let cluster = node(2).await?;
    let (api, fuse) = (&cluster.api, cluster.path("fuse"));
    fs::write(&fuse, "toil")?;
    let bomb = v1::SpawnEntityRequest {
        load_radius: 1,
        attributes: attribute("name", fuse.display().to_string()),
        ..spawn("bomb", at(0, 0))
    };
    let overloaded = api.spawn(bomb).await?.region_id;
    for n in 1..=8 {
        api.spawn(v1::SpawnEntityRequest { load_radius: 1, ..spawn("clock", at(n * 5000, 0)) }).await?;
    }
    api.env.sleep(Duration::from_secs(16)).await;
    let (mut slow, mut others) = (0.0, f64::INFINITY);
    for load in api.list_region_loads(Default::default()).await?.loads {
        let rate = load.last_15_seconds.context("no figures")?.ticks_per_second;
        if load.region.is_some_and(|it| it.id == overloaded) {
            slow = rate
        } else {
            others = others.min(rate)
        }
    }
    println!(
        "ticks a second on two runners: {slow:.1} in the overloaded region, and {others:.1} in the slowest of 9 others"
    );
    Ok(())
}

/// Until every chunk under a ticket has spawned its rock.
async fn generation(threads: u32) -> Result<Duration> {
    let cluster = node(threads).await?;
    let (api, began) = (&cluster.api, cluster.api.env.now());
    let level = v1::TicketLevel::Loaded.into();
    api.create_ticket(v1::CreateTicketRequest {
        world: "quarry".into(),
        level,
        ..ticket((0, 0), (SIDE - 1, SIDE - 1))
    })
    .await?;
    api.eventually(|| async {
        let rocks: u64 =
            api.list_region_loads(Default::default()).await?.loads.iter().map(|load| load.entities).sum();
        ensure!(rocks == (SIDE * SIDE) as u64, "{rocks} rocks");
        Ok(api.env.now() - began)
    })
    .await
}
