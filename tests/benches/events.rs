//! Events from four regions to one consumer: how many arrive a second, and how long after `emit`. With `STORE=postgres` the
//! world is in PostgreSQL, with a synchronous standby.
//!
//! The ratio is the highest rate at which 99% take at most 300 ms, over 20,000 a second.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use marchland_proto::v1::{WatchEventsRequest, watch_events_request::Start};
use marchland_tests::{
    bench::{self, Target, race},
    process::{Postgres, Setup},
};

const REGIONS: i32 = 4;
/// Each emits once a tick, so these give 20 times as many events a second.
const CRIERS: [u32; 4] = [1100, 2500, 5000, 10_000];
/// Longer than the store takes to forget events and to write a snapshot.
const RUN: Duration = Duration::from_secs(15);
const LONGEST: Duration = Duration::from_millis(300);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (mut setup, mut database) = (Setup::new(env!("CARGO_BIN_EXE_race")), None);
    if std::env::var("STORE").is_ok_and(|store| store == "postgres") {
        let database = database.insert(Postgres::start("127.0.0.1").await?);
        database.add_standby().await?;
        setup = database.store_of(setup, "postgres");
    }
    let (cluster, mut spawned, mut best) = (setup.start().await?, 0, 0.0f64);
    let api = &cluster.api;
    println!("  A SECOND     MEDIAN        99%");
    for criers in CRIERS {
        for field in 0..REGIONS {
            race::field(api, field, 12, "crier", (criers - spawned) / REGIONS as u32).await?;
        }
        spawned = criers;
        let request = WatchEventsRequest { start: Some(Start::FromNow(true)), kinds: vec!["cry".into()] };
        let (mut stream, began) = (api.watch_events(request).await?, api.env.now());
        let (mut waits, mut last) = (Vec::new(), None);
        while api.env.now() - began < RUN {
            let response = stream.message().await?.context("the stream has ended")?;
            let now = race::micros();
            for event in response.events {
                ensure!(last.replace(event.offset).is_none_or(|last| last + 1 == event.offset), "a gap");
                let cry: race::Cry = serde_json::from_str(&event.json)?;
                waits.push(Duration::from_micros(now.saturating_sub(cry.micros)));
            }
        }
        let rate = waits.len() as f64 / (api.env.now() - began).as_secs_f64();
        let [median, tail] = [0.5, 0.99].map(|share| bench::percentile(&mut waits, share));
        println!("{rate:>10.0} {median:>10.2?} {tail:>10.2?}");
        if tail > LONGEST {
            break;
        }
        best = best.max(rate);
    }
    bench::conclude("events", best / 20_000.0, Target::AtLeast(1.0));
    Ok(())
}
