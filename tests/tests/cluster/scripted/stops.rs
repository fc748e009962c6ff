//! Stopping everything, and spreading the regions again afterwards.

use anyhow::ensure;
use futures::future::join_all;
use marchland_tests::players::{has_whole_view, reading, until};

use super::*;

async fn stop(cluster: &Cluster, names: &[&'static str], apart: Duration, downtime: Duration) {
    let stop = async |(place, name): (u32, &&str)| {
        cluster.env.sleep(apart * place).await;
        cluster.terminate(name, downtime).await;
    };
    join_all((0..).zip(names).map(stop)).await;
}

#[test]
fn stopping_everything_in_any_order_rewinds_nothing_and_fails_no_process() -> Result<()> {
    each(0..18, async |cluster, case| {
        for (x, node) in [(16, "a"), (9000, "b")] {
            live(cluster, "walker", x, node).await?;
            live(cluster, "clock", x + 18_000, node).await?;
        }
        let (apart, began) =
            ([Duration::ZERO, MILLISECOND * 230, SECOND][case as usize % 3], cluster.env.now());
        let groups: &[&[_]] = match case / 3 % 3 {
            0 => &[&["1", "2", "3"], &["a", "b", "c"]],
            1 => &[&["a", "b", "c"], &["3", "2", "1"]],
            _ => &[&["2", "a", "1", "b", "3", "c"]],
        };
        for group in groups {
            stop(cluster, group, apart, SECOND * 20).await;
        }
        let took = cluster.env.now() - began;
        ensure!(took < SECOND * 4 + apart * 5, "it took {took:?}");
        cluster.all_tick().await?;
        cluster.env.sleep(SECOND * 30).await;
        let (rewind, failures) = (cluster.probe.lock().longest_rewind, cluster.failures.lock().clone());
        ensure!(
            rewind == 0 && failures.is_empty(),
            "{rewind} ticks were lost, and these failed: {failures:?}"
        );
        ensure!(
            cluster
                .coordinators()
                .iter()
                .all(|name| metric(cluster, name, "lease_expiries_total") == Some(0))
        );
        Ok(())
    })
}

#[test]
fn nodes_and_their_players_outlast_a_restart_of_every_coordinator() -> Result<()> {
    each(0..4, async |cluster, _| {
        let mut player = cluster.join("a,b,c", "ada", 2).await?;
        until(&cluster.api, &mut player, has_whole_view).await?;
        let restart = async {
            live(cluster, "walker", 9000, "a").await?;
            stop(cluster, cluster.coordinators(), Duration::ZERO, SECOND * 3).await;
            cluster.all_tick().await?;
            cluster.api.wait_for_nodes(3).await
        };
        reading(&mut player, restart).await??;
        player.send(&marchland_tests::ground::Input::Count(1))?;
        until(&cluster.api, &mut player, |player| player.pending() == 0).await?;
        ensure!(player.rewinds() == 0 && cluster.probe.lock().longest_rewind == 0);
        Ok(())
    })
}

#[test]
fn regions_are_spread_within_seconds_however_often_the_nodes_restart() -> Result<()> {
    let shape = Shape { rebalance: true, ..Shape::default() };
    sim::script(0, shape, async |cluster| {
        for region in 0..29 {
            cluster.api.load(region * 100, 0).await?;
        }
        for round in 0..6 {
            if round % 2 == 0 {
                // All stop, and they join a second apart.
                join_all(
                    (1..).zip(cluster.nodes()).map(|(place, name)| cluster.terminate(name, SECOND * place)),
                )
                .await;
            } else {
                for name in cluster.nodes() {
                    cluster.terminate(name, SECOND).await;
                    cluster.api.wait_for_nodes(3).await?;
                }
            }
            cluster.api.wait_for_nodes(3).await?;
            cluster.env.sleep(SECOND * 8).await;
            let counts: Vec<_> =
                cluster.api.status().await?.nodes.iter().map(|node| node.region_count).collect();
            ensure!(counts.iter().all(|count| (8..=12).contains(count)), "round {round}: {counts:?}");
        }
        Ok(())
    })
    .map(drop)
}
