//! The 99th percentile of tick time with 1,000 connected, moving bots, in ticks. `BOTS` sets another number.

use std::time::Duration;

use anyhow::{Result, ensure};
use marchland_tests::{
    bench::{self, Readings, TICK, Target},
    process::Setup,
};

/// For the crowd to leave its home, and then to measure.
const SETTLE: Duration = Duration::from_secs(12);
const RUN: Duration = Duration::from_secs(15);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let count: u32 = std::env::var("BOTS").map_or(Ok(1000), |count| count.parse())?;
    let cluster = Setup::new(env!("CARGO_BIN_EXE_bazaar")).start().await?;
    let (api, seconds) = (&cluster.api, (SETTLE + RUN).as_secs() + 3);
    let connected = || async {
        api.pause(400).await;
        ensure!(
            Readings::take(&cluster).await?.get("players_connected") == f64::from(count),
            "not all are connected"
        );
        Ok(())
    };
    let measure = async {
        api.eventually(connected).await?;
        api.env.sleep(SETTLE).await;
        let gains = Readings::over(&cluster, RUN).await?.0;
        connected().await.and(Ok((gains, api.list_region_loads(Default::default()).await?.loads)))
    };
    let line = format!("bots --json --count {count} --seconds {seconds}");
    let line: Vec<_> = line.split(' ').collect();
    let (report, (gains, loads)) = tokio::try_join!(cluster.cli(&line), measure)?;
    let report = report.json()?;
    ensure!(
        report["joined"] == count
            && report["dropped"] == 0
            && report["teleports"].as_u64() >= Some(count.into()),
        "{report}"
    );

    let slowest = loads
        .iter()
        .filter_map(|load| load.last_15_seconds)
        .map(|it| it.ticks_per_second)
        .fold(20.0, f64::min);
    let mean = gains.get("tick_duration_seconds_sum") / gains.get("tick_duration_seconds_count");
    println!(
        "{count} bots in {} regions, the slowest at {slowest:.1} ticks a second: {report}",
        loads.len() - 1
    );
    println!(
        "tick time: mean {:.1} ms, and 99% within {} ms",
        mean * 1000.0,
        gains.tick_percentile(0.99) * 1000.0
    );
    bench::conclude("players", gains.tick_percentile(0.99) / TICK.as_secs_f64(), Target::AtMost(1.0));
    Ok(())
}
