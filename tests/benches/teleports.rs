//! Acknowledged teleports between nodes, over the same remove and place as two transactions of etcd.

use std::{cell::Cell, time::Duration};

use anyhow::Result;
use marchland_tests::{
    bench::{
        self, Readings, Target, etcd, race,
        teleports::{self, TRAVELLERS},
    },
    process::Setup,
};

/// About a marker's record.
const RECORD: [u8; 100] = [7; 100];
const HOPPERS: u32 = 2000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    bench::print_rate_header();
    let (theirs, (ours, by_logic)) = (peer().await?, marchland().await?);
    println!("teleports a second that game logic begins: {by_logic:.0}");
    bench::conclude("teleports", ours / theirs, Target::AtLeast(2.5));
    Ok(())
}

async fn peer() -> Result<f64> {
    let (peer, sides) = (etcd::Etcd::start().await?, vec![Cell::new(0); TRAVELLERS]);
    let key = |place: usize, traveller: usize| format!("{}/{traveller:036}", ["a", "b", "handoff"][place]);
    etcd::put_all(&peer.members[0], (0..TRAVELLERS).map(|n| key(0, n)).collect(), &RECORD).await?;
    bench::best_rate(&format!("etcd {}", peer.version), &peer.members, async |member, n| {
        let from = sides[n].replace(1 - sides[n].get());
        etcd::shift(member, key(from, n), key(2, n), &RECORD).await?;
        etcd::shift(member, key(2, n), key(1 - from, n), &RECORD).await
    })
    .await
}

async fn marchland() -> Result<(f64, f64)> {
    let cluster = Setup::new(env!("CARGO_BIN_EXE_race")).start().await?;
    let (api, rate) = (&cluster.api, teleports::rate("Marchland", &cluster).await?);

    race::field(api, 0, 3, "hopper", HOPPERS).await?;
    let (gains, seconds) = Readings::over(&cluster, Duration::from_secs(5)).await?;
    race::count(api, TRAVELLERS as u64 + 2 + u64::from(HOPPERS)).await?;
    Ok((rate, gains.get("teleports_total") / seconds))
}
