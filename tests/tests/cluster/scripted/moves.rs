//! Moves, merges and splits, with something going wrong at each step.

use anyhow::ensure;

use marchland_shared::protocol::Method;
use marchland_tests::{
    ground::Input,
    requests::{attribute, int},
    sim::{Fate, SECTION},
};

use super::*;

/// Two regions with a clock and some gold each, on nodes a and b, which one ticket would merge.
async fn neighbours(cluster: &Cluster) -> Result<[v1::Entity; 2]> {
    let clocks =
        [live(cluster, "clock", 16, "a").await?, live(cluster, "clock", 16 + 7 * SECTION, "b").await?];
    for clock in &clocks {
        cluster
            .api
            .spawn(v1::SpawnEntityRequest {
                attributes: attribute("gold", 5),
                ..spawn("marker", clock.location.clone().unwrap_or_default())
            })
            .await?;
    }
    Ok(clocks)
}

async fn bridge(cluster: &Cluster) -> Result<String> {
    cluster.api.load(8, 0).await
}

async fn regions_become(cluster: &Cluster, count: usize) -> Result<()> {
    cluster
        .api
        .eventually(|| async {
            ensure!(cluster.api.regions().await?.len() == count);
            Ok(())
        })
        .await
}

/// Returns at the instant that the directory splits a region.
async fn split(cluster: &Cluster, ticket: &str) -> Result<()> {
    use v1::watch_regions_response::Event;
    let mut events = cluster.api.strict().watch_regions(Default::default()).await?;
    cluster.api.unload(ticket).await?;
    while !matches!(events.message().await?.context("no split")?.event, Some(Event::Change(it)) if it.cause() == v1::ChangeCause::Split)
    {
    }
    Ok(())
}

async fn conserved(cluster: &Cluster, regions: usize) -> Result<()> {
    regions_become(cluster, regions).await?;
    cluster.all_tick().await?;
    let report = cluster.api.audit().await?;
    ensure!((report.entities, report.totals["gold"]) == (4, 10), "{report:?}");
    Ok(())
}

#[test]
fn either_side_may_crash_at_any_step_of_a_move_or_a_merge() -> Result<()> {
    each(0..48, async |cluster, case| {
        let [clock, _] = neighbours(cluster).await?;
        let crash = async {
            cluster.env.sleep(MILLISECOND * (case / 4) as u32 * 2).await;
            cluster.kill(["a", "b"][case as usize % 2], SECOND);
        };
        if case % 4 < 2 {
            // Its target may be gone.
            let _ = tokio::join!(cluster.api.relocate(clock.region_id, "b"), crash);
            conserved(cluster, 2).await
        } else {
            tokio::join!(bridge(cluster), crash).0?;
            conserved(cluster, 1).await
        }
    })
}

#[test]
fn a_node_may_crash_at_any_step_of_a_split() -> Result<()> {
    each(0..8, async |cluster, case| {
        let [clock, _] = neighbours(cluster).await?;
        split(cluster, &bridge(cluster).await?).await?;
        let node = cluster.api.entity(&clock.id);
        cluster.env.sleep(MILLISECOND * case as u32 / 2).await;
        ["a", "b"].into_iter().for_each(|name| cluster.kill(name, SECOND));
        node.await?;
        conserved(cluster, 2).await
    })
}

#[test]
fn a_region_that_is_split_and_panics_with_a_commit_in_flight_restarts_from_one_cut() -> Result<()> {
    each(0..6, async |cluster, case| {
        let (api, clocks) = (&cluster.api, neighbours(cluster).await?);
        let ticket = bridge(cluster).await?;
        // The nodes do not hear of the split, so their one actor ticks on.
        let deaf = cluster.net.impose(|it| {
            if it.method == Some(Method::Follow) && it.is_reply {
                Fate::Delay(SECOND * 7 / 10)
            } else {
                Fate::Pass
            }
        });
        split(cluster, &ticket).await?;
        let late = cluster.net.impose(|it| {
            if it.method == Some(Method::Store) && !it.is_reply {
                Fate::Delay(SECOND * 9 / 10)
            } else {
                Fate::Pass
            }
        });
        cluster.env.sleep(MILLISECOND * (300 + 20 * case as u32)).await;
        cluster.probe.lock().panic = Some((marchland_tests::ground::Panic::BeyondUndo, None));
        drop((deaf, late));
        cluster.env.sleep(SECOND * 3).await;
        assert_eq!(cluster.probe.lock().panic, None);
        for clock in &clocks {
            let before = int(&api.entity(&clock.id).await?, "age");
            assert!(
                int(&api.set(&clock.id, "gold", 0).await?, "age") >= before,
                "a late commit got in behind the load"
            );
        }
        conserved(cluster, 2).await
    })
}

#[test]
fn a_move_that_times_out_is_cancelled_and_loses_nothing() -> Result<()> {
    each(0..1, async |cluster, _| {
        let (api, [clock, _]) = (&cluster.api, neighbours(cluster).await?);
        let deaf = cluster.net.cut(|it| it.method == Some(Method::Follow) && it.to == "a");
        let state =
            async || anyhow::Ok(api.regions().await?.remove(0)).map(|region| (region.state(), region.node));
        cluster.env.timeout(SECOND, api.relocate(clock.region_id, "c")).await;
        assert_eq!(state().await?, (v1::RegionState::Moving, "a".into()));
        cluster.env.sleep(SECOND * 12).await;
        assert_eq!(state().await?.1, "a");
        drop(deaf);
        api.relocate(clock.region_id, "c").await?;
        conserved(cluster, 2).await?;
        ensure!(cluster.probe.lock().longest_rewind == 0);
        Ok(())
    })
}

#[test]
fn a_moves_target_generates_the_terrain_while_the_source_ticks_and_afterwards_only_what_was_edited()
-> Result<()> {
    each(0..2, async |cluster, edits| {
        let (api, clock) = (&cluster.api, live(cluster, "clock", 16, "a").await?);
        let generated = || metric(cluster, "c", "chunks_generated_total");
        // The clock ticks 3 chunks square, and its reach loads one more on each side.
        let chunks = generated().context("c is down")? + 5 * 5;
        let _slow = cluster.net.impose(|it| match it.method {
            Some(Method::PrepareMove) if it.is_reply => Fate::Delay(SECOND * 2),
            _ => Fate::Pass,
        });
        let meanwhile = async {
            assert!(ticks_in(cluster, &clock, SECOND).await >= 19);
            assert_eq!((&*api.entity(&clock.id).await?.node, generated()), ("a", Some(chunks)));
            if edits > 0 {
                tell(cluster, &clock, Msg::Do(Input::Paint(7))).await?;
            }
            anyhow::Ok(())
        };
        tokio::try_join!(async { Ok(api.relocate(clock.region_id, "c").await?) }, meanwhile)?;
        assert!(ticks_in(cluster, &clock, SECOND).await >= 19);
        assert_eq!(generated(), Some(chunks + edits));
        let chunk = api.send(To::Location(at(16, 16)), Msg::Peek).await?;
        assert_eq!(chunk, ["1", "7"][edits as usize]);
        Ok(())
    })
}

#[test]
fn a_planned_move_loses_no_motion_and_no_more_than_a_tick_of_time() -> Result<()> {
    each(0..3, async |cluster, _| {
        let walker = live(cluster, "walker", 16, "a").await?;
        let moves = async {
            for node in ["b", "c", "a", "b"] {
                cluster.api.relocate(walker.region_id, node).await?;
                cluster.env.sleep(MILLISECOND * 730).await;
            }
            anyhow::Ok(())
        };
        let (walked, moved) = tokio::join!(ticks_in(cluster, &walker, SECOND * 3), moves);
        assert!((56..=64).contains(&walked), "{walked}");
        assert_eq!(cluster.probe.lock().longest_rewind, 0);
        moved
    })
}

#[test]
fn a_teleport_arrives_in_a_buffer_a_dead_section_or_a_region_that_is_merging_or_moving() -> Result<()> {
    each(0..12, async |cluster, case| {
        let (api, [clock, _]) = (&cluster.api, neighbours(cluster).await?);
        let traveller = live(cluster, "marker", 5000, "c").await?;
        let to = if case % 4 == 0 { at(16 - 2 * SECTION, 16) } else { at(16, 16) };
        let meanwhile = async {
            cluster.env.sleep(MILLISECOND * (case / 4) as u32 * 2).await;
            match case % 4 {
                1 => api.relocate(clock.region_id, "c").await.map(drop)?,
                2 => bridge(cluster).await.map(drop)?,
                _ => {}
            }
            Ok(())
        };
        if case % 4 == 3 {
            api.delete(&clock.id).await?;
            let inactive = || async {
                ensure!(
                    api.regions()
                        .await?
                        .iter()
                        .all(|it| it.id != clock.region_id || it.active_sections.is_empty())
                );
                Ok(())
            };
            api.eventually(inactive).await?;
        }
        let (arrived, ()) = tokio::try_join!(api.teleport(&traveller.id, to.clone()), meanwhile)?;
        assert_eq!((arrived.location, arrived.version), (Some(to), 2));
        Ok(())
    })
}

#[test]
fn an_idle_node_that_is_told_to_stop_exits_at_once() -> Result<()> {
    each(0..1, async |cluster, _| {
        let stopped = cluster.env.timeout(MILLISECOND * 50, cluster.terminate("a", FOR_GOOD)).await;
        ensure!(stopped.is_some() && cluster.failures.lock().is_empty());
        Ok(())
    })
}

#[test]
fn a_late_copy_of_a_message_that_left_its_receiver_unchanged_does_not_run_after_a_reload() -> Result<()> {
    each(0..6, async |cluster, _| {
        let api = &cluster.api;
        let (relay, hearer) =
            (live(cluster, "marker", 16, "a").await?, live(cluster, "penpal", 2000, "c").await?);
        let doubled = cluster.net.impose(|packet| match packet.method {
            Some(Method::Write) if !packet.is_reply => Fate::Double(SECOND * 5),
            _ => Fate::Pass,
        });
        api.send(To::EntityId(relay.id), Msg::Forward(hearer.id.parse()?, "late".into(), 1)).await?;
        drop(doubled);
        for node in ["b", "a"] {
            api.relocate(relay.region_id, node).await?;
        }
        cluster.env.sleep(SECOND * 8).await;
        let heard = api.send(To::EntityId(hearer.id), Msg::Heard("late".into())).await?;
        ensure!(heard == "1", "it was heard {heard} times");
        Ok(())
    })
}
