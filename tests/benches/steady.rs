//! A coordinator's disk and memory through 30 minutes of up to 200 teleports a second. Linux only.
//!
//! The store grows for the first 10 minutes, since it remembers each request for that long.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use marchland_tests::{
    process::{Setup, usage},
    requests::at,
};

const TRAVELLERS: i32 = 20;
const EVERY: Duration = Duration::from_millis(100);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let cluster = Setup::new(env!("CARGO_BIN_EXE_bazaar")).start().await?;
    let api = &cluster.api;
    api.anchor(at(9000, 0), "b").await?;
    let travellers = try_join_all((0..TRAVELLERS).map(|_| api.anchor(at(0, 0), "a"))).await?;
    println!("minute  calls    disk MB  memory MB");
    let (began, mut hops) = (api.env.now(), 0);
    for minute in (2..=30).step_by(2) {
        while api.env.now() - began < Duration::from_secs(60 * minute) {
            hops += 1;
            let teleports =
                try_join_all(travellers.iter().map(|it| api.teleport(&it.id, at(hops % 2 * 9000, 0))));
            tokio::join!(teleports, api.env.sleep(EVERY)).0?;
        }
        let (disk, memory) =
            (usage::disk_megabytes(&cluster.path("1")), usage::resident_megabytes(cluster.pid("1"))?);
        println!("{minute:<7} {:<8} {disk:<8.0} {memory:.0}", api.acknowledged());
    }
    Ok(())
}
