//! How far a player sees, and how fast that comes.

use anyhow::ensure;
use marchland::{
    DVec3,
    client::{Event, Player},
};
use marchland_node::Pacing;
use marchland_tests::{
    ground::Input,
    players::{has_whole_view, reading, until},
};

use super::*;

async fn teleport(player: &mut Player, to: Location) -> Result<()> {
    player.send(&Input::Teleport(to))?;
    while player.next().await? != Event::Arrived {}
    Ok(())
}

async fn time_to_whole_view(cluster: &Cluster, player: &mut Player) -> Result<Duration> {
    let began = cluster.env.now();
    until(&cluster.api, player, has_whole_view).await.map(|_| cluster.env.now() - began)
}

fn limited(chunk_load_rate: u32, chunk_send_rate: u32) -> Shape {
    Shape { pacing: Pacing { chunk_load_rate, chunk_send_rate, ..Pacing::DEFAULT }, ..Shape::default() }
}

#[test]
fn after_a_teleport_chunks_come_at_a_flat_rate_and_the_view_distance_stays() -> Result<()> {
    each(0..1, async |cluster, _| {
        let mut player = cluster.join("a", "ada", 8).await?;
        until(&cluster.api, &mut player, has_whole_view).await?;
        teleport(&mut player, FAR).await?;
        let (began, mut had) = (cluster.env.now(), 25);
        while !has_whole_view(&player) {
            player.next().await?;
            let has = player.surroundings().chunks().len();
            ensure!(
                has <= had + 3 && player.surroundings().view_distance() == 8,
                "from {had} to {has} at once"
            );
            had = had.max(has);
        }
        let took = cluster.env.now() - began;
        ensure!((SECOND * 10..SECOND * 12).contains(&took), "it took {took:?}");

        Ok(())
    })
}

#[test]
fn the_ramp_ends_on_a_logout_a_disconnect_and_a_drain_and_the_setting_is_kept() -> Result<()> {
    each(0..3, async |cluster, case| {
        cluster.api.anchor(at(FAR.x as i32, 0), "c").await?;
        let mut player = cluster.join("a,b", "ada", 8).await?;
        teleport(&mut player, FAR).await?;
        match case {
            0 => {
                player.log_out().await?;
                player = cluster.join("b", "ada", 0).await?;
            }
            1 => cluster.kill("a", FOR_GOOD),
            _ => reading(&mut player, cluster.terminate("a", FOR_GOOD)).await?,
        }
        // The ramp would take 10 s.
        let took = time_to_whole_view(cluster, &mut player).await?;
        ensure!(took < SECOND * 4, "it took {took:?}");
        assert_eq!(player.surroundings().view_distance(), 8);
        Ok(())
    })
}

#[test]
fn the_ramp_goes_on_to_its_end_when_its_region_leaves_a_draining_node() -> Result<()> {
    each(0..1, async |cluster, _| {
        cluster.api.anchor(at(FAR.x as i32, 0), "c").await?;
        let mut player = cluster.join("a", "ada", 8).await?;
        teleport(&mut player, FAR).await?;
        reading(&mut player, cluster.terminate("c", FOR_GOOD)).await?;
        let took = time_to_whole_view(cluster, &mut player).await?;
        ensure!((SECOND * 8..SECOND * 12).contains(&took), "it took {took:?}");
        Ok(())
    })
}

#[test]
fn chunks_come_at_the_load_rate_or_the_send_rate_whichever_is_limited() -> Result<()> {
    // The 25 nearest are always loaded.
    for (shape, free) in [(limited(100, 0), 25.0), (limited(0, 100), 0.0)] {
        sim::script(0, shape, async |cluster| {
            let mut player = cluster.join("a", "ada", 12).await?;
            let began = cluster.env.now();
            while !has_whole_view(&player) {
                player.next().await?;
                let (has, took) = (player.surroundings().chunks().len(), cluster.env.now() - began);
                ensure!(has as f64 <= free + 100.0 * took.as_secs_f64(), "{has} came in {took:?}");
                ensure!(took < SECOND * 7, "only {has} came in {took:?}");
            }
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_player_who_outruns_the_load_rate_sees_less_far_until_it_slows_down() -> Result<()> {
    let script = async |cluster: &Arc<Cluster>| {
        let mut player = cluster.join("a", "ada", 6).await?;
        until(&cluster.api, &mut player, has_whole_view).await?;
        // Each chunk of the way brings 13 into view, so the rate allows a chunk and a half a second.
        for (chunks_a_second, sees) in [(1.0, 156..=169), (4.0, 15..=49), (0.0, 169..=169)] {
            player.send(&Input::Walk(DVec3::X * 16.0 * chunks_a_second))?;
            reading(&mut player, cluster.env.sleep(SECOND * 25)).await?;
            let has = player.surroundings().chunks().len();
            ensure!(sees.contains(&has), "it has {has} at {chunks_a_second} chunks a second");
        }
        Ok(())
    };
    sim::script(0, limited(20, 0), script).map(drop)
}

#[test]
fn a_new_view_distance_withdraws_or_brings_chunks_and_outlasts_the_gateway() -> Result<()> {
    each(0..1, async |cluster, _| {
        let mut player = cluster.join("a,b", "ada", 4).await?;
        assert!(player.set_view_distance(33).is_err());
        for (view, chunks) in [(4, 81), (2, 25), (3, 49)] {
            (view == 3).then(|| cluster.kill("a", FOR_GOOD));
            player.set_view_distance(view)?;
            let seen = |it: &Player| (it.surroundings().view_distance(), it.surroundings().chunks().len());
            until(&cluster.api, &mut player, |it| seen(it) == (view, chunks)).await?;
        }
        Ok(())
    })
}
