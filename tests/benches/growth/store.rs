//! What an operator waits for, as the store grows from 20,000 entities to `ENTITIES`. All have walked, so that their sections
//! have checkpoints, and their land is cold again. With `STORE=postgres` the world is in PostgreSQL, with no standby.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use marchland_tests::{
    bench::{self, race},
    process::{Cluster, Postgres, Setup, usage},
};

const NAMES: [&str; 4] = ["restart", "audit", "backup", "restore"];
/// The entities of a field, which has 25 sections.
const EACH: u32 = 1000;
/// How many fields are live at a time.
const WAVE: usize = 100;

/// A new cluster, and its database if it has one.
async fn start() -> Result<(Cluster, Option<Postgres>)> {
    let setup = Setup::new(env!("CARGO_BIN_EXE_race")).sized(1, 1).with("MARCHLAND_SECTION_SIZE", 2);
    if !std::env::var("STORE").is_ok_and(|store| store == "postgres") {
        return Ok((setup.start().await?, None));
    }
    let database = Postgres::start("127.0.0.1").await?;
    Ok((database.store_of(setup, "postgres").start().await?, Some(database)))
}

async fn fill(cluster: &Cluster, fields: std::ops::Range<i32>) -> Result<()> {
    let api = &cluster.api;
    let fill_one = async |field| {
        let ticket = race::field(api, field, 10, "stroller", EACH).await?;
        api.env.sleep(bench::TICK * 4).await;
        anyhow::Ok(api.unload(&ticket).await?)
    };
    stream::iter(fields).map(fill_one).buffer_unordered(WAVE).try_collect::<()>().await?;
    api.eventually(|| async { api.regions().await?.is_empty().then_some(()).context("some land is live") })
        .await
}

/// Each of [`NAMES`], until the command line has its answer.
async fn times(cluster: &Cluster, entities: u64) -> Result<[Duration; 4]> {
    let (api, file) = (&cluster.api, cluster.path("world").display().to_string());
    let timed = async |cluster: &Cluster, args: &[&str]| {
        let began = api.env.now();
        cluster.cli(args).await?.text().map(|_| api.env.now() - began)
    };
    cluster.kill("1");
    let began = api.env.now();
    cluster.start("1")?;
    api.list_handoffs(Default::default()).await?;
    let restart = api.env.now() - began;
    let (audit, backup) = (timed(cluster, &["audit"]).await?, timed(cluster, &["backup", &file]).await?);
    let (copy, _database) = start().await?;
    let restore = timed(&copy, &["restore", &file]).await?;
    race::count(&copy.api, entities).await.and(Ok([restart, audit, backup, restore]))
}

/// The worst growth of the four, from one size to the next.
pub async fn growth() -> Result<f64> {
    let most: u32 = std::env::var("ENTITIES").map_or(Ok(2_000_000), |count| count.parse())?;
    ensure!(most >= 200_000, "ENTITIES must be at least 200000");
    let (cluster, _database) = start().await?;
    let (mut filled, mut before, mut worst) = (0, None::<[f64; 4]>, 0.0f64);
    println!(
        "ENTITIES {} coordinator, MB",
        NAMES.map(|name| format!("{:<32}", format!("{name}, s"))).concat()
    );
    for entities in
        std::iter::successors(Some(20_000u32), |it| it.checked_mul(10)).take_while(|it| *it <= most)
    {
        let fields = (entities / EACH).cast_signed();
        fill(&cluster, std::mem::replace(&mut filled, fields)..fields).await?;
        let (mut rounds, mut medians) = (Vec::new(), [0.0; 4]);
        for _ in 0..bench::rounds(3)? {
            rounds.push(times(&cluster, entities.into()).await?);
        }
        print!("{entities:>8} ");
        for (at, median) in medians.iter_mut().enumerate() {
            let mut times: Vec<_> = rounds.iter().map(|round| round[at]).collect();
            let [least, middle, most] =
                [0.0, 0.5, 1.0].map(|share| bench::percentile(&mut times, share).as_secs_f64());
            let growth = before.map(|before| middle / before[at]);
            (*median, worst) = (middle, worst.max(growth.unwrap_or_default()));
            let growth = growth.map(|growth| format!("x{growth:.1}")).unwrap_or_default();
            print!("{:<32}", format!("{middle:.2} ({least:.2} to {most:.2}) {growth}"));
        }
        println!(" {:.0}", usage::resident_megabytes(cluster.pid("1"))?);
        before = Some(medians);
        cluster.ready().await?;
    }
    Ok(worst)
}
