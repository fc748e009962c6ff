//! A live world: `REGIONS` regions and a tenth as many, each with 100 sections and 100 entities of a class that does
//! not tick.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use marchland_tests::{
    api::Api,
    bench::{self, race},
    process::{Setup, usage},
    requests::owner,
};

/// The first four should be linear, and the rest flat.
const NAMES: [&str; 7] = [
    "to fill, s",
    "idle node, % core",
    "node, MB",
    "coordinator, MB",
    "a claim, ms",
    "a merge, ms",
    "a split, ms",
];
/// Longer than a region keeps chunks loaded for a message.
const SETTLE: Duration = Duration::from_secs(6);
/// Four checkpoints.
const RUN: Duration = Duration::from_secs(18);

/// The medians of five of each, far from the rest. A split includes the 3 s that its land lingers.
async fn reshape(api: &Api) -> Result<[Duration; 3]> {
    let round = async |n: i32| {
        api.env.sleep(Duration::from_millis(500) * n.cast_unsigned()).await;
        let (z, began) = (-1000 - 100 * n, api.env.now());
        api.load(0, z).await?;
        let claim = api.env.now() - began;
        api.load(12, z).await?;
        let began = api.env.now();
        let bridge = api.load(6, z).await?;
        let (merge, began) = (api.env.now() - began, api.env.now());
        api.unload(&bridge).await?;
        let region = async |x| anyhow::Ok(api.get_owner(owner((x, z))).await?.region.map(|it| it.id));
        let apart = || async {
            ensure!(region(0).await? != region(12).await?, "they are one region");
            Ok(())
        };
        api.eventually(apart).await.map(|()| [claim, merge, api.env.now() - began])
    };
    let rounds = futures::future::try_join_all((0..5).map(round)).await?;
    Ok([0, 1, 2]
        .map(|at| bench::percentile(&mut rounds.iter().map(|round| round[at]).collect::<Vec<_>>(), 0.5)))
}

async fn figures(regions: i32) -> Result<[f64; 7]> {
    let cluster =
        Setup::new(env!("CARGO_BIN_EXE_race")).sized(1, 1).with("MARCHLAND_SECTION_SIZE", 2).start().await?;
    let (api, began) = (&cluster.api, cluster.api.env.now());
    stream::iter(0..regions)
        .map(|field| race::field(api, field, 16, "crate", 100))
        .buffer_unordered(64)
        .try_collect::<Vec<_>>()
        .await?;
    let filled = (api.env.now() - began).as_secs_f64();
    let [node, coordinator] =
        [usage::resident_megabytes(cluster.pid("a"))?, usage::resident_megabytes(cluster.pid("1"))?];
    api.env.sleep(SETTLE).await;
    let cpu = usage::cpu(cluster.pid("a"))?;
    api.env.sleep(RUN).await;
    let idle = (usage::cpu(cluster.pid("a"))? - cpu).div_duration_f64(RUN) * 100.0;
    let [claim, merge, split] = reshape(api).await?.map(|time| time.as_secs_f64() * 1000.0);
    race::count(api, regions as u64 * 100).await?;
    Ok([filled, idle, node, coordinator, claim, merge, split])
}

/// The worst growth of the times and memories that should be linear, by the median of `ROUNDS`.
pub async fn growth() -> Result<f64> {
    let regions: i32 = std::env::var("REGIONS").map_or(Ok(10_000), |count| count.parse())?;
    let mut rounds = Vec::new();
    for _ in 0..bench::rounds(3)? {
        let (small, large) = *rounds.push_mut((figures(regions / 10).await?, figures(regions).await?));
        println!("{:<18} {:>8} {regions:>8}  regions", "", regions / 10);
        for (at, name) in NAMES.iter().enumerate() {
            println!("{name:<18} {:>8.1} {:>8.1}", small[at], large[at]);
        }
    }
    let growths = |at: usize| rounds.iter().map(|(small, large)| large[at] / small[at]).collect();
    Ok((0..4).map(|at| bench::median(NAMES[at], growths(at))).fold(0.0, f64::max))
}
