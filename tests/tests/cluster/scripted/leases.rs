//! Leases and leaders, under pauses, stalls and cut links.

use anyhow::ensure;
use marchland_shared::protocol::{Method, directory::LEASE};
use marchland_tests::{
    requests::{self, int},
    sim::{CLIENT, Fate},
};

use super::*;

async fn epochs(cluster: &Cluster) -> Result<Vec<u64>> {
    Ok(cluster.api.regions().await?.iter().map(|region| region.epoch).collect())
}

#[test]
fn a_crashed_nodes_region_takes_a_write_within_a_lease_and_a_third() -> Result<()> {
    each(0..10, async |cluster, _| {
        let clock = live(cluster, "clock", 16, "a").await?;
        cluster.api.pause(500).await;
        cluster.kill("a", FOR_GOOD);
        cluster
            .env
            .timeout(LEASE * 135 / 100, cluster.api.set(&clock.id, "gold", 1))
            .await
            .context("too slow")?
            .map(drop)
    })
}

#[test]
fn a_node_that_restarts_after_a_crash_is_listed_as_answering_only_once_it_can_take_a_region() -> Result<()> {
    each(0..3, async |cluster, _| {
        let clock = live(cluster, "clock", 16, "a").await?;
        cluster.kill("b", MILLISECOND * 100);
        cluster.api.wait_for_nodes(3).await?;
        cluster.api.relocate(clock.region_id, "b").await?;
        ensure!(cluster.api.entity(&clock.id).await?.node == "b");
        Ok(())
    })
}

#[test]
fn losing_a_leader_pauses_no_region_and_delays_calls_by_under_a_second_and_a_half() -> Result<()> {
    each(0..24, async |cluster, case| {
        let clock = live(cluster, "clock", 16, "a").await?;
        let leader = cluster.leaders().await?[case as usize % 2];
        cluster.api.pause(500).await;
        cluster.kill(leader, FOR_GOOD);
        let survivor = cluster.api.at(usize::from(leader == "1"));
        let calls = async { tokio::try_join!(survivor.set(&clock.id, "gold", 1), survivor.regions()) };
        let (ticked, answered) =
            tokio::join!(ticks_in(cluster, &clock, SECOND * 5), cluster.env.timeout(SECOND * 3 / 2, calls));
        answered.context("too slow")??;
        ensure!(ticked >= 99, "{ticked} ticks in 5 s");
        Ok(())
    })
}

#[test]
fn a_node_that_wakes_with_a_frozen_clock_has_its_writes_refused_and_rejoins_empty() -> Result<()> {
    each(0..3, async |cluster, _| {
        let (api, clock) = (&cluster.api, live(cluster, "clock", 16, "a").await?);
        let machine = cluster.machine("a").context("no node")?;
        cluster.probe.lock().wrong_clocks.insert("a", 1);
        machine.set_clock(Duration::ZERO, 0);
        machine.pause(LEASE * 2);
        // So that it goes on believing in its lease.
        let deaf = cluster
            .net
            .cut(|it| it.to == "a" && matches!(it.method, Some(Method::Directory | Method::Follow)));
        api.set(&clock.id, "gold", 7).await?;
        api.set(&clock.id, "age", 1_000_000).await?;
        cluster.env.sleep(LEASE).await;
        machine.set_clock(Duration::ZERO, 100);
        for _ in 0..60 {
            let stored = api.entity(&clock.id).await?;
            assert!(int(&stored, "gold") == 7 && int(&stored, "age") >= 1_000_000, "{stored:?}");
            cluster.env.sleep(MILLISECOND * 50).await;
        }
        drop(deaf);
        api.wait_for_nodes(3).await?;
        ensure!(api.status().await?.nodes[0].region_count == 0);
        Ok(())
    })
}

#[test]
fn a_node_does_not_tick_on_a_renewal_whose_reply_comes_after_the_lease_has_run_out() -> Result<()> {
    each(0..3, async |cluster, _| {
        let clock = live(cluster, "walker", 16, "a").await?;
        ["b", "c"].into_iter().for_each(|name| cluster.kill(name, FOR_GOOD));
        let machine = cluster.machine("a").context("no node")?;
        // The node stops between sending a renewal and reading the reply, and then hears nothing more.
        let sent = Arc::new(tokio::sync::Notify::new());
        let (notify, once) = (sent.clone(), std::sync::Once::new());
        let spy = cluster.net.impose(move |it| {
            if it.to == "a" && it.method == Some(Method::Directory) {
                once.call_once(|| (machine.pause(LEASE * 2), notify.notify_one()).1);
            }
            Fate::Pass
        });
        sent.notified().await;
        let _cut = (drop(spy), cluster.net.cut(|it| it.to == "a"));
        ensure!(ticks_in(cluster, &clock, LEASE * 4).await == 0);
        Ok(())
    })
}

#[test]
fn a_dead_nodes_lease_ends_while_elections_come_faster_than_a_lease() -> Result<()> {
    each(0..3, async |cluster, _| {
        cluster.kill("a", FOR_GOOD);
        for _ in 0..20 {
            let leader = cluster.leaders().await?[0];
            cluster.env.sleep(SECOND / 2).await;
            cluster.kill(leader, Duration::ZERO);
        }
        ensure!(cluster.api.status().await?.nodes.iter().all(|node| node.name != "a"));
        Ok(())
    })
}

#[test]
fn healthy_nodes_keep_their_regions_when_the_leaders_disk_stalls() -> Result<()> {
    each(0..6, async |cluster, case| {
        live(cluster, "clock", 16, "a").await?;
        let (before, leader) = (epochs(cluster).await?, cluster.leaders().await?[0]);
        let stalled = cluster.coordinators().iter().filter(|name| case % 2 == 0 || **name == leader);
        stalled.filter_map(|name| cluster.machine(name)).for_each(|machine| machine.stall_disk(LEASE * 3));
        cluster.env.sleep(LEASE * 5).await;
        assert_eq!(epochs(cluster).await?, before);
        cluster.all_tick().await
    })
}

#[test]
fn a_leader_that_was_paused_or_cut_off_gives_no_stale_owner() -> Result<()> {
    each(0..6, async |cluster, _| {
        let (clock, leader) = (live(cluster, "clock", 16, "a").await?, cluster.leaders().await?[0]);
        let (machine, place) = (cluster.machine(leader).context("no leader")?, leader.parse::<usize>()? - 1);
        // With its clock frozen it never finds out by itself.
        machine.set_clock(Duration::ZERO, 0);
        let _cut = cluster
            .net
            .cut(move |it| [it.from, it.to].contains(&leader) && ![it.from, it.to].contains(&CLIENT));
        let other = cluster.api.at((place + 1) % 3);
        cluster.api.eventually(|| async { Ok(other.relocate(clock.region_id, "b").await?) }).await?;
        let answer =
            cluster.env.timeout(LEASE, cluster.api.at(place).get_owner(requests::owner((1, 1)))).await;
        ensure!(!matches!(answer, Some(Ok(_))), "{answer:?}");
        machine.set_clock(Duration::ZERO, 100);
        Ok(())
    })
}

#[test]
fn a_node_that_renews_but_cannot_commit_gives_its_regions_up() -> Result<()> {
    each(0..3, async |cluster, _| {
        let clock = live(cluster, "clock", 16, "a").await?;
        let _cut = cluster.net.cut(|it| it.from == "a" && it.method == Some(Method::Store));
        let written = cluster.env.timeout(LEASE * 5, cluster.api.set(&clock.id, "gold", 1)).await;
        ensure!(written.context("it is stuck")??.node != "a");
        Ok(())
    })
}

#[test]
fn a_link_that_is_cut_one_way_leaves_a_stable_leader() -> Result<()> {
    each(0..9, async |cluster, case| {
        let clock = live(cluster, "clock", 16, "a").await?;
        let leader = cluster.leaders().await?[0];
        let other = if leader == "1" { "2" } else { "1" };
        let _cut = cluster.net.cut(move |it| match case % 3 {
            0 => (it.from, it.to) == (leader, other),
            1 => (it.from, it.to) == (other, leader),
            _ => it.to == leader && it.from != CLIENT,
        });
        cluster.env.sleep(SECOND * 5).await;
        let settled = cluster.leaders().await?;
        assert!(ticks_in(cluster, &clock, SECOND * 20).await >= 399);
        ensure!(cluster.leaders().await? == settled);
        Ok(())
    })
}

#[test]
fn without_a_quorum_the_world_pauses_and_then_resumes_where_it_was() -> Result<()> {
    each(0..4, async |cluster, case| {
        let entity = live(cluster, ["clock", "walker"][case as usize % 2], 16, "a").await?;
        let down = if case < 2 { &cluster.coordinators()[1..] } else { cluster.coordinators() };
        down.iter().for_each(|name| cluster.kill(name, SECOND * 60));
        cluster.env.sleep(LEASE).await;
        assert_eq!(ticks_in(cluster, &entity, SECOND * 50).await, 0);
        cluster.all_tick().await?;
        cluster.env.sleep(LEASE * 3).await;
        assert_eq!(cluster.api.entity(&entity.id).await?.node, "a");
        ensure!(cluster.probe.lock().longest_rewind == 0);
        Ok(())
    })
}

#[test]
fn a_leader_that_is_told_to_stop_hands_over_without_an_election_timeout() -> Result<()> {
    each(0..6, async |cluster, case| {
        let (marker, leader) =
            (live(cluster, "marker", 16, "a").await?, cluster.leaders().await?[case as usize % 2]);
        cluster.terminate(leader, FOR_GOOD).await;
        let survivor = cluster.api.at(usize::from(leader == "1"));
        let calls = async { tokio::try_join!(survivor.set(&marker.id, "gold", 1), survivor.regions()) };
        cluster.env.timeout(MILLISECOND * 200, calls).await.context("too slow")?.map(drop)
    })
}

#[test]
fn every_coordinator_can_be_replaced_while_the_world_runs() -> Result<()> {
    let shape = Shape { coordinators: 2, ..Shape::default() };
    (0..4).try_for_each(|seed| {
        sim::script(seed, shape, async |cluster| {
            let clock = live(cluster, "clock", 16, "a").await?;
            ["3", "4", "5"].into_iter().for_each(|name| cluster.add(name));
            let api = marchland_tests::api::Api::new(cluster.env.clone(), vec![cluster.net.transport("3")]);
            api.eventually(|| async {
                ensure!(api.status().await?.coordinators.iter().filter(|it| !it.joining).count() == 5);
                Ok(())
            })
            .await?;
            for id in [1, 2] {
                api.remove_coordinator(v1::RemoveCoordinatorRequest { id, ..Default::default() }).await?;
                cluster.kill(&id.to_string(), FOR_GOOD);
            }
            // The nodes were told only of the two that are gone.
            cluster.kill("5", FOR_GOOD);
            cluster.env.sleep(LEASE * 3).await;
            ensure!(
                api.set(&clock.id, "gold", 1).await?.node == "a" && cluster.probe.lock().longest_rewind == 0
            );
            Ok(())
        })
        .map(drop)
    })
}
