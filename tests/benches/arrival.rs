//! The most chunks loaded and sent in one tick after a teleport, with the ramp over without.

use anyhow::Result;
use marchland::client::{Event, Join};
use marchland_tests::{
    bench::{self, Readings, TICK, Target},
    players::{has_whole_view, until},
    process::Setup,
};
use tokio_util::sync::CancellationToken;

/// From the node's counters, read once a tick. The client checks that all of the view came, and no chunk twice.
async fn busiest_tick(restore_ticks: u32) -> Result<f64> {
    let setup = Setup::new(env!("CARGO_BIN_EXE_bazaar"))
        .sized(1, 1)
        .with("MARCHLAND_VIEW_RESTORE_TICKS", restore_ticks);
    let cluster =
        setup.with("MARCHLAND_CHUNK_LOAD_RATE", 0).with("MARCHLAND_CHUNK_SEND_RATE", 0).start().await?;
    let (api, whole) = (&cluster.api, CancellationToken::new());
    let mut player = Join::new(&cluster.play_address("a"), "ada").view_distance(12).enter().await?;
    until(api, &mut player, has_whole_view).await?;
    api.env.sleep(TICK * 10).await;

    let counts = async || {
        Readings::take(&cluster)
            .await
            .map(|it| [it.get("chunks_generated_total"), it.get("chunks_sent_total")])
    };
    let (mut last, mut due, mut most) = (counts().await?, api.env.now(), [0.0; 2]);
    let watch = async {
        while !whole.is_cancelled() {
            due += TICK;
            api.env.sleep_until(due).await;
            let now = counts().await?;
            let gains = [0, 1].map(|at| now[at] - last[at]);
            (last, most) = (now, if gains[0] + gains[1] > most[0] + most[1] { gains } else { most });
        }
        Ok(())
    };
    let travel = async {
        player.send(&serde_json::json!({ "teleport": { "world": "overworld", "x": 90_000, "z": 0 } }))?;
        while player.next().await? != Event::Arrived {}
        until(api, &mut player, has_whole_view).await.map(|_| whole.cancel())
    };
    tokio::try_join!(watch, travel)?;
    println!("{restore_ticks:>10} {:>7} {:>5}", most[0], most[1]);
    Ok(most[0] + most[1])
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    println!("RAMP TICKS  LOADED  SENT  in the busiest tick");
    bench::conclude("arrival", busiest_tick(200).await? / busiest_tick(0).await?, Target::AtMost(0.2));
    Ok(())
}
