//! Changes of coordinators, and lost disks.

use anyhow::ensure;
use marchland_tests::requests::int;

use super::*;

/// Through the coordinator at this place, counting from 0.
async fn remove(cluster: &Cluster, id: u64, through: usize) -> Result<()> {
    cluster.dismiss(&id.to_string());
    let request = v1::RemoveCoordinatorRequest { id, ..Default::default() };
    Ok(cluster.api.at(through).remove_coordinator(request).await.map(drop)?)
}

/// Both groups take a write, with just these members.
async fn works_with(cluster: &Cluster, entity: &v1::Entity, members: &[u64]) -> Result<()> {
    let api = &cluster.api;
    api.wait_for_nodes(cluster.shape.nodes).await?;
    api.relocate(entity.region_id, "b").await?;
    assert_eq!(int(&api.set(&entity.id, "gold", 7).await?, "gold"), 7);
    assert_eq!(api.status().await?.coordinators.iter().map(|it| it.id).collect::<Vec<_>>(), members);
    assert_eq!(*cluster.failures.lock(), []);
    Ok(())
}

#[test]
fn three_coordinators_become_two_and_then_one_in_any_order_and_the_last_restarts_alone() -> Result<()> {
    each(0..24, async |cluster, case| {
        let marker = live(cluster, "marker", 16, "a").await?;
        let [first, second, last] = [0, 1 + case / 3 % 2, 2 - case / 3 % 2].map(|n| (case + n) % 3);
        for leaver in [first, second] {
            remove(cluster, leaver + 1, if case / 6 % 2 == 0 { last } else { leaver } as usize).await?;
        }
        if case >= 12 {
            cluster.kill(&(last + 1).to_string(), SECOND);
        }
        cluster.env.sleep(SECOND * 2).await;
        works_with(cluster, &marker, &[last + 1]).await?;
        let refusal = remove(cluster, last + 1, last as usize).await.err().context("the last was removed")?;
        ensure!(refusal.to_string().contains("the only one"), "{refusal}");
        Ok(())
    })
}

#[test]
fn a_second_coordinator_joins_and_the_first_is_removed() -> Result<()> {
    (0..6).try_for_each(|seed| {
        let shape = Shape { coordinators: 1, newcomer: true, ..Shape::default() };
        let script = async |cluster: &Arc<Cluster>| {
            let (api, marker) = (&cluster.api, live(cluster, "marker", 16, "a").await?);
            cluster.add("2");
            api.eventually(|| async {
                ensure!(api.status().await?.coordinators.iter().filter(|it| !it.joining).count() == 2);
                Ok(())
            })
            .await?;
            remove(cluster, 1, seed as usize % 2).await?;
            cluster.env.sleep(SECOND * 2).await;
            works_with(cluster, &marker, &[2]).await
        };
        sim::script(seed, shape, script).map(drop).with_context(|| format!("seed {seed}"))
    })
}

#[test]
fn a_removal_that_would_leave_no_quorum_is_refused_and_names_who_is_down() -> Result<()> {
    each(0..3, async |cluster, _| {
        let marker = live(cluster, "marker", 16, "a").await?;
        cluster.kill("3", FOR_GOOD);
        let refusal = remove(cluster, 2, 0).await.err().context("it was removed")?;
        ensure!(refusal.to_string().contains("[3] do not answer"), "{refusal}");
        works_with(cluster, &marker, &[1, 2, 3]).await?;
        remove(cluster, 3, 0).await?;
        remove(cluster, 2, 0).await?;
        cluster.env.sleep(SECOND * 2).await;
        works_with(cluster, &marker, &[1]).await
    })
}

#[test]
fn two_wiped_disks_found_no_empty_world_and_do_not_turn_the_whole_one_away() -> Result<()> {
    (0..4).try_for_each(|seed| {
        let script = async |cluster: &Arc<Cluster>| {
            let founded = cluster.api.status().await?.cluster_id;
            cluster.kill("3", SECOND * 30);
            ["1", "2"].into_iter().for_each(|name| cluster.wipe(name));
            cluster.env.sleep(SECOND * 20).await;
            for blank in [0, 1] {
                assert_eq!(cluster.api.at(blank).status().await?.cluster_id, "");
            }
            cluster.env.sleep(SECOND * 20).await;
            assert_eq!(cluster.api.at(2).status().await?.cluster_id, founded);
            let failures = cluster.failures.lock();
            let failed = |name| failures.iter().any(|it| it.0 == name && it.1.contains("--from-data"));
            ensure!(failed("1") && failed("2") && failures.iter().all(|it| it.0 != "3"), "{failures:?}");
            Ok(())
        };
        sim::script(seed, Shape::default(), script).map(drop).with_context(|| format!("seed {seed}"))
    })
}

#[test]
fn a_leader_holds_back_a_removal_while_raft_cannot_reach_a_voter_that_answers_calls() -> Result<()> {
    each(0..3, async |cluster, _| {
        let marker = live(cluster, "marker", 16, "a").await?;
        let _cut = cluster
            .net
            .cut(|it| it.method.is_none() && matches!((it.from, it.to), ("3", "1" | "2") | ("1" | "2", "3")));
        cluster.env.sleep(SECOND * 5).await;
        let _ = cluster.env.timeout(SECOND * 5, remove(cluster, 2, 0)).await;
        assert_eq!(int(&cluster.api.at(0).set(&marker.id, "gold", 7).await?, "gold"), 7);
        Ok(())
    })
}
