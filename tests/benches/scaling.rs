//! Entity ticks a second on two runners, over one, with more work than either can keep up with.

use std::time::Duration;

use anyhow::{Result, ensure};
use marchland_tests::{
    bench::{self, Readings, Target, race},
    process::Setup,
};

const REGIONS: i32 = 40;
const EACH: u32 = 1000;

async fn rate(runners: u32) -> Result<f64> {
    let cluster =
        Setup::new(env!("CARGO_BIN_EXE_race")).sized(1, 1).with("MARCHLAND_RUNNERS", runners).start().await?;
    futures::future::try_join_all(
        (0..REGIONS).map(|field| race::field(&cluster.api, field, 12, "thinker", EACH)),
    )
    .await?;
    race::count(&cluster.api, REGIONS as u64 * u64::from(EACH)).await?;
    let (gains, seconds) = Readings::over(&cluster, Duration::from_secs(5)).await?;
    let ticks = gains.ticks_per_region(REGIONS) / seconds;
    ensure!(ticks < 19.0, "{runners} runners keep up, so this machine needs more regions");
    Ok(ticks * f64::from(REGIONS) * f64::from(EACH))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut ratios = Vec::new();
    println!("ONE RUNNER  TWO RUNNERS  entity ticks a second");
    for _ in 0..3 {
        let (one, two) = (rate(1).await?, rate(2).await?);
        println!("{one:>10.0} {two:>12.0}");
        ratios.push(two / one);
    }
    bench::conclude("scaling", bench::median("two runners over one", ratios), Target::AtLeast(1.75));
    Ok(())
}
