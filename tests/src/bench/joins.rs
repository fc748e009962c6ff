//! What it costs to let players in, as the world fills.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use marchland::client::{Join, Player};
use tokio::sync::oneshot;

use super::crowd::Crowd;
use crate::{players::has_whole_view, process::usage};

const AT_ONCE: usize = 64;
/// Spots are this many blocks apart, so that no two views overlap and every player brings as much work.
const APART: u32 = 320;
/// For how long those who are there already are measured, before each batch.
const QUIET: Duration = Duration::from_secs(6);

/// Lets in batches of `crowd.players`, who each teleport to a spot, wait for their view, and stand there. Returns the
/// servers' CPU time for each batch, less what the earlier ones take meanwhile.
pub async fn cost_of_each(crowd: Crowd, batches: u32) -> Result<Vec<Duration>> {
    let (cluster, gateways) = crowd.cluster().await?;
    let (env, side) = (&cluster.api.env, crowd.square / APART + 1);
    let servers = || cluster.nodes().iter().chain(cluster.coordinators());
    let cpu = || servers().map(|name| usage::cpu(cluster.pid(name))).sum::<Result<Duration>>();
    let join = async |number: u32| {
        let join = Join::new(&gateways[number as usize % 2], &format!("player {number}"));
        let (player, (settled, wait)) = (join.view_distance(8).enter().await?, oneshot::channel());
        let spot = [number % side, number / side].map(|it| (it + 1) * APART);
        env.spawn(async move { drop(stand_at(spot, player, settled).await) });
        anyhow::Ok(wait)
    };
    let mut costs = Vec::new();
    for batch in 0..batches {
        let earlier = cpu()?;
        env.sleep(QUIET).await;
        let (before, began) = (cpu()?, env.now());
        let numbers = stream::iter(batch * crowd.players..(batch + 1) * crowd.players);
        let waits: Vec<_> = numbers.map(join).buffer_unordered(AT_ONCE).try_collect().await?;
        let settled = env.timeout(Duration::from_secs(120), try_join_all(waits)).await;
        ensure!(matches!(settled, Some(Ok(_))), "a player was dropped, or never had its view");
        // Their land is saved, and the land that they have left is given up.
        env.sleep(QUIET).await;
        let others = (before - earlier).mul_f64((env.now() - began).div_duration_f64(QUIET));
        costs.push((cpu()? - before).saturating_sub(others));
    }
    Ok(costs)
}

async fn stand_at([x, z]: [u32; 2], mut player: Player, settled: oneshot::Sender<()>) -> Result<()> {
    player.send(&serde_json::json!({ "teleport": { "world": "overworld", "x": x, "z": z } }))?;
    let is_there = |player: &Player| {
        let view = player.surroundings();
        view.view_distance() == 8 && view.location().is_some_and(|at| (at.x, at.z) == (x.into(), z.into()))
    };
    while !(is_there(&player) && has_whole_view(&player)) {
        player.next().await?;
    }
    let _ = settled.send(());
    loop {
        player.next().await?;
    }
}
