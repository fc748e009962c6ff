//! The pause while a region of 10,000 moving entities changes node, in ticks.

use std::time::Duration;

use anyhow::{Result, ensure};
use marchland_tests::{
    bench::{self, TICK, Target, race},
    process::Setup,
    requests::{at, int, spawn, ticket},
};

const MOVES: usize = 9;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let cluster = Setup::new(env!("CARGO_BIN_EXE_race")).start().await?;
    let api = &cluster.api;
    // Ten fields that tickets join into one region.

    for field in 0..10 {
        race::field(api, field, 12, "mover", 1000).await?;
        let x = field * race::SPACING / 16;
        api.create_ticket(ticket((x, 0), (x + race::SPACING / 16, 0))).await?;
    }
    let (mut pacer, mut gaps) = (api.spawn(spawn("pacer", at(8, 8))).await?, Vec::new());
    ensure!(api.regions().await?.len() == 1, "it is not one region");
    println!("TO  LONGEST GAP");
    for _ in 0..MOVES {
        api.env.sleep(Duration::from_secs(1)).await;
        let node = if api.set(&pacer.id, "gap", 0).await?.node == "a" { "b" } else { "a" };
        api.relocate(pacer.region_id, node).await?;
        api.env.sleep(Duration::from_millis(500)).await;
        pacer = api.entity(&pacer.id).await?;
        ensure!(pacer.node == node, "it did not move");
        println!("{node}   {:.1?}", gaps.push_mut(Duration::from_micros(int(&pacer, "gap").cast_unsigned())));
    }
    race::count(api, 10_001).await?;
    let [median, longest] = [0.5, 1.0]
        .map(|share| bench::percentile(&mut gaps, share).saturating_sub(TICK).div_duration_f64(TICK));
    println!("less one tick, in ticks: median {median:.2}, longest {longest:.2}");
    bench::conclude("move", median, Target::AtMost(2.0));
    Ok(())
}
