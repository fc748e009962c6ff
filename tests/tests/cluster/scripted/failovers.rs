//! Ending a dead node's lease early, never a live one's on half of the evidence, and short leases.

use anyhow::ensure;
use marchland::client::Event;
use marchland_shared::protocol::{Method, directory::LEASE};
use marchland_tests::{
    players::{has_whole_view, reading, until},
    requests::int,
    sim::{CLIENT, Fate, Packet},
};

use super::*;

const SHORT: Duration = Duration::from_millis(750);

async fn lost(cluster: &Cluster) -> Result<Vec<String>> {
    Ok(cluster.api.status().await?.lost_nodes.into_iter().map(|node| node.name).collect())
}

fn expiries(cluster: &Cluster) -> usize {
    let has_none = |name: &&&str| metric(cluster, name, "lease_expiries_total") == Some(0);
    cluster.coordinators().len() - cluster.coordinators().iter().filter(has_none).count()
}

/// Refuses node a's calls of these methods, and those to it.
fn refusing(methods: &'static [Method]) -> impl Fn(Packet) -> Fate {
    move |it| match it.method {
        Some(method) if methods.contains(&method) && [it.from, it.to].contains(&"a") => Fate::Refuse,
        _ => Fate::Pass,
    }
}

fn with_lease(
    lease: Duration,
    coordinators: usize,
    script: impl AsyncFn(&Arc<Cluster>) -> Result<()>,
) -> Result<()> {
    let shape = Shape { lease, coordinators, ..Shape::default() };
    (0..6).try_for_each(|seed| {
        sim::script(seed, shape, &script).map(drop).with_context(|| format!("seed {seed}"))
    })
}

#[test]
fn a_killed_nodes_region_takes_a_write_within_a_third_of_a_second_and_the_node_is_listed_as_lost()
-> Result<()> {
    each(0..12, async |cluster, case| {
        let (api, clock) = (&cluster.api, live(cluster, "clock", 16, "a").await?);
        api.pause(500).await;
        cluster.kill("a", if case % 2 == 0 { FOR_GOOD } else { SECOND * 5 });
        cluster.env.timeout(SECOND / 3, api.set(&clock.id, "gold", 1)).await.context("too slow")??;
        ensure!(lost(cluster).await? == ["a"] && expiries(cluster) == 1);
        ensure!(
            api.status().await?.problems == ["node a is lost"]
                && metric(cluster, "1", "nodes_lost") == Some(1)
        );
        if case % 2 == 0 {
            api.forget_node(v1::ForgetNodeRequest { name: "a".into(), request_id: api.id() }).await?;
        } else {
            api.wait_for_nodes(3).await?;
        }
        ensure!(api.status().await?.problems.is_empty());
        Ok(())
    })
}

#[test]
fn a_node_that_starts_again_at_once_does_not_wait_for_its_old_lease() -> Result<()> {
    each(0..4, async |cluster, _| {
        let clock = live(cluster, "clock", 16, "a").await?;
        cluster.kill("a", Duration::ZERO);
        cluster
            .env
            .timeout(SECOND / 3, cluster.api.set(&clock.id, "gold", 1))
            .await
            .context("too slow")?
            .map(drop)
    })
}

#[test]
fn a_node_that_dies_with_the_directorys_leader_is_replaced_once_another_leads() -> Result<()> {
    each(0..6, async |cluster, _| {
        let (clock, leader) = (live(cluster, "clock", 16, "a").await?, cluster.leaders().await?[0]);
        ["a", leader].into_iter().for_each(|name| cluster.kill(name, FOR_GOOD));
        let survivor = cluster.api.at(usize::from(leader == "1"));
        cluster
            .env
            .timeout(LEASE * 2 / 3, survivor.set(&clock.id, "gold", 1))
            .await
            .context("too slow")??;
        let status = survivor.status().await?;
        ensure!(
            status.problems == [format!("coordinator {leader} does not answer"), "node a is lost".into()]
        );
        ensure!(
            status
                .coordinators
                .iter()
                .all(|it| it.reachable == (it.id.to_string() != leader) && it.lag.is_some() == it.reachable)
        );
        Ok(())
    })
}

#[test]
fn a_node_that_drains_is_not_lost() -> Result<()> {
    each(0..2, async |cluster, _| {
        live(cluster, "clock", 16, "a").await?;
        cluster.terminate("a", FOR_GOOD).await;
        cluster.env.sleep(LEASE * 2).await;
        ensure!(lost(cluster).await?.is_empty() && expiries(cluster) == 0);
        Ok(())
    })
}

#[test]
fn half_of_the_evidence_rewinds_nothing() -> Result<()> {
    each(0..16, async |cluster, case| {
        live(cluster, "clock", 16, "a").await?;
        let (net, both) = (&cluster.net, refusing(&[Method::Tether, Method::Describe]));
        // No renewal comes for the first second, so only the evidence decides.
        let quiet = net.cut(|it| it.from == "a" && it.method == Some(Method::Directory));
        let fault = match case % 4 {
            // Its connections break, and its port answers.
            0 => net.impose(refusing(&[Method::Tether])),
            // A proxy before its port refuses, and its connections hold.
            1 => net.impose(refusing(&[Method::Describe])),
            // One coordinator keeps a connection.
            2 => net.impose(move |it| {
                if it.method == Some(Method::Tether) && [it.from, it.to].contains(&"3") {
                    Fate::Pass
                } else {
                    both(it)
                }
            }),
            // They come back in time.
            _ => net.impose(both),
        };
        if case % 4 != 1 {
            net.reset("a");
        }
        cluster.env.sleep(MILLISECOND * 60).await;
        let _still =
            (case % 4 != 3).then_some(fault).ok_or_else(|| net.impose(refusing(&[Method::Describe])));
        cluster.env.sleep(SECOND).await;
        drop(quiet);
        cluster.env.sleep(SECOND * 25).await;
        ensure!(expiries(cluster) == 0 && cluster.probe.lock().longest_rewind == 0);
        Ok(())
    })
}

#[test]
fn a_renewal_after_the_evidence_voids_it() -> Result<()> {
    with_lease(SHORT, 3, async |cluster| {
        live(cluster, "clock", 16, "a").await?;
        // A check then takes longer than the 125 ms from one renewal to the next.
        let _slow = cluster.net.impose(|it| match it.method {
            Some(Method::IsTethered) if it.is_reply => Fate::Delay(MILLISECOND * 80),
            _ => Fate::Pass,
        });
        let _dead = cluster.net.impose(refusing(&[Method::Tether, Method::Describe]));
        cluster.net.reset("a");
        cluster.env.sleep(LEASE).await;
        ensure!(expiries(cluster) == 0);
        Ok(())
    })
}

#[test]
fn false_evidence_of_death_costs_a_rewind_and_no_acknowledged_write() -> Result<()> {
    each(0..6, async |cluster, _| {
        let (api, clock) = (&cluster.api, live(cluster, "clock", 16, "a").await?);
        api.set(&clock.id, "gold", 7).await?;
        // It hears nothing from the directory, and so ticks on beside its region's new owner.
        let deaf = cluster.net.cut(|it| {
            [it.from, it.to].contains(&"a") && matches!(it.method, Some(Method::Directory | Method::Follow))
        });
        let dead = cluster.net.impose(refusing(&[Method::Tether, Method::Describe]));
        cluster.net.reset("a");
        cluster.env.sleep(SECOND / 3).await;
        ensure!(lost(cluster).await? == ["a"]);
        ensure!(int(&api.set(&clock.id, "age", 1_000_000).await?, "gold") == 7);
        cluster.env.sleep(SECOND * 2).await;
        drop((deaf, dead));
        api.wait_for_nodes(3).await?;
        ensure!(int(&api.entity(&clock.id).await?, "age") >= 1_000_000 && lost(cluster).await?.is_empty());
        Ok(())
    })
}

#[test]
fn a_silent_nodes_region_goes_elsewhere_after_the_lease_that_is_set_and_not_before() -> Result<()> {
    [SHORT, LEASE, SECOND * 20].into_iter().try_for_each(|lease| {
        with_lease(lease, 3, async |cluster| {
            let (api, clock) = (&cluster.api, live(cluster, "clock", 16, "a").await?);
            ensure!(api.status().await?.lease_seconds == lease.as_secs_f64());
            cluster.unplug("a", FOR_GOOD);
            let began = cluster.env.now();
            api.set(&clock.id, "gold", 1).await?;
            let took = cluster.env.now() - began;
            ensure!(took > lease * 3 / 4 && took < lease * 5 / 4 + SECOND / 4, "{took:?} for {lease:?}");
            Ok(())
        })
    })
}

#[test]
fn a_node_that_reaches_one_follower_of_five_coordinators_keeps_a_short_lease() -> Result<()> {
    with_lease(SHORT, 5, async |cluster| {
        let (clock, leaders) = (live(cluster, "clock", 16, "a").await?, cluster.leaders().await?);
        let kept =
            *cluster.coordinators().iter().rfind(|name| !leaders.contains(name)).context("no follower")?;
        let _cut = cluster.net.cut(move |it| {
            let ends = [it.from, it.to];
            ends.contains(&"a") && ![kept, CLIENT, "b", "c"].iter().any(|other| ends.contains(other))
        });
        cluster.env.sleep(SECOND * 30).await;
        ensure!(expiries(cluster) == 0 && ticks_in(cluster, &clock, SECOND * 10).await > 150);
        Ok(())
    })
}

#[test]
fn losing_a_leader_ends_no_short_lease() -> Result<()> {
    with_lease(SHORT, 3, async |cluster| {
        live(cluster, "clock", 16, "a").await?;
        for _ in 0..4 {
            cluster.unplug(cluster.leaders().await?[0], SECOND * 3);
            cluster.env.sleep(SECOND * 6).await;
        }
        ensure!(
            cluster.probe.lock().longest_rewind == 0
                && lost(cluster).await?.is_empty()
                && expiries(cluster) == 0
        );
        Ok(())
    })
}

#[test]
fn a_gateway_shows_the_new_owners_frames_within_a_third_of_a_second() -> Result<()> {
    each(0..8, async |cluster, _| {
        let (api, mut player) = (&cluster.api, cluster.join("c", "ada", 2).await?);
        until(api, &mut player, has_whole_view).await?;
        let region = api.entity(&player.id().to_string()).await?.region_id;
        reading(&mut player, api.relocate(region, "a")).await??;
        api.cordon_node(v1::CordonNodeRequest { name: "c".into(), request_id: api.id() }).await?;
        reading(&mut player, async {
            api.pause(500).await;
            cluster.env.sleep(SECOND).await
        })
        .await?;
        cluster.kill("a", FOR_GOOD);
        let back = async {
            player.send(&marchland_tests::ground::Input::Count(1))?;
            while !matches!(player.next().await?, Event::Changed | Event::Arrived) || player.pending() > 0 {}
            anyhow::Ok(())
        };
        cluster.env.timeout(SECOND / 3, back).await.context("too slow")??;
        ensure!(player.node() == "b");
        Ok(())
    })
}

#[test]
fn a_starved_node_counts_the_ticks_that_it_skips_and_an_idle_one_none() -> Result<()> {
    each(0..1, async |cluster, _| {
        live(cluster, "clock", 16, "a").await?;
        live(cluster, "marker", 9000, "b").await?;
        for _ in 0..40 {
            cluster.machine("a").context("no node")?.pause(MILLISECOND * 245);
            cluster.env.sleep(MILLISECOND * 250).await;
        }
        let skipped = |node| metric(cluster, node, "ticks_skipped_total");
        // In 10 s the clock's region has ticked 40 times of 200. The global region may be there too.
        ensure!(
            matches!(skipped("a"), Some(140..=330)) && skipped("b") == Some(0),
            "{:?}",
            ["a", "b"].map(skipped)
        );
        Ok(())
    })
}
