//! Two versions of a game side by side, the way back, and finalizing.

use marchland_tests::{ground::Message, requests::int};
use tonic::Code;

use super::*;

async fn deploy(cluster: &Cluster, nodes: &[&str], version: u32) -> Result<()> {
    for node in nodes {
        cluster.deploy(node, version).await;
        cluster.api.wait_for_nodes(3).await?;
    }
    Ok(())
}

#[test]
fn a_message_that_only_the_new_version_reads_waits_in_order_for_it() -> Result<()> {
    each(0..2, async |cluster, _| {
        deploy(cluster, &["b"], 2).await?;
        let (payee, payer) =
            (live(cluster, "penpal", 16, "a").await?, live(cluster, "penpal", 2000, "b").await?);
        pass(cluster, &payer, &payee.id, vec![(0, word("1")), (0, Msg::Novel((), 100)), (0, word("2"))])
            .await?;
        cluster.env.sleep(SECOND * 60).await;
        assert_eq!(words(cluster, &payee).await?, "1");
        assert_eq!(letters(cluster).await?, ["Waiting Message Novel", "Waiting Message Word"]);
        assert_eq!(metric(cluster, "a", "held_back"), Some(1));

        deploy(cluster, &["a", "c"], 2).await?;
        cluster.env.sleep(SECOND * 5).await;
        assert_eq!((&*words(cluster, &payee).await?, heard(cluster, &payee, "novel").await?), ("12", 100));
        assert_eq!(letters(cluster).await?, [""; 0]);
        Ok(())
    })
}

#[test]
fn a_task_and_a_job_of_the_new_version_wait_out_a_rollback() -> Result<()> {
    each(0..2, async |cluster, _| {
        deploy(cluster, &["a"], 2).await?;
        let pal = live(cluster, "penpal", 16, "a").await?;
        pass(cluster, &pal, &pal.id, vec![(100, Msg::Novel((), 7)), (101, word("later"))]).await?;
        tell(cluster, &pal, Msg::Job(5, Msg::Novel((), 30).into())).await?;
        deploy(cluster, &["a"], 1).await?;
        cluster.env.sleep(SECOND * 60).await;
        let mut waiting = letters(cluster).await?;
        waiting.sort();
        assert_eq!(waiting, ["Waiting Job Novel", "Waiting Task Novel"]);
        assert_eq!(words(cluster, &pal).await?, "");

        deploy(cluster, &["a", "b", "c"], 2).await?;
        cluster.env.sleep(SECOND * 5).await;
        assert_eq!((&*words(cluster, &pal).await?, heard(cluster, &pal, "novel").await?), ("later", 37));
        Ok(())
    })
}

#[test]
fn the_attributes_classes_and_worlds_of_the_new_version_survive_the_way_back() -> Result<()> {
    each(0..1, async |cluster, _| {
        let api = &cluster.api;
        deploy(cluster, &["a"], 2).await?;
        let (pal, comet) = (live(cluster, "penpal", 16, "a").await?, live(cluster, "comet", 20, "a").await?);
        let lodger = api.anchor(v1::Location { world: "attic".into(), ..at(0, 0) }, "a").await?;
        api.set(&pal.id, "novel", 9).await?;

        deploy(cluster, &["a"], 1).await?;
        tell(cluster, &pal, word("old")).await?;
        for traveller in [&pal, &comet] {
            api.teleport(&traveller.id, at(5000, 0)).await?;
        }
        assert_eq!(ticks_in(cluster, &comet, SECOND * 10).await, 0);

        deploy(cluster, &["a", "b", "c"], 2).await?;
        assert_eq!((int(&api.entity(&pal.id).await?, "novel"), &*words(cluster, &pal).await?), (9, "old"));
        assert!(ticks_in(cluster, &comet, SECOND * 2).await > 0);
        assert_eq!(api.set(&lodger.id, "gold", 1).await?.location, lodger.location);
        Ok(())
    })
}

#[test]
fn finalizing_needs_every_process_upgraded_and_then_turns_the_old_version_away() -> Result<()> {
    each(0..1, async |cluster, _| {
        let api = &cluster.api;
        let refusal = async || {
            let status = api.finalize_upgrade(Default::default()).await.err().context("it was finalized")?;
            assert_eq!(status.code(), Code::FailedPrecondition);
            anyhow::Ok(status.message().to_owned())
        };
        deploy(cluster, &["a", "b"], 2).await?;
        let games: Vec<_> =
            api.status().await?.nodes.into_iter().filter_map(|it| it.build?.game_version).collect();
        assert_eq!(games, [2, 2, 1]);
        assert!(refusal().await?.contains("node c runs version 1"));

        deploy(cluster, &["c"], 2).await?;
        cluster.kill("3", SECOND * 10);
        assert!(refusal().await?.contains("coordinator 3 does not answer"));
        cluster.env.sleep(SECOND * 12).await;
        let upgrade = api.finalize_upgrade(Default::default()).await?.upgrade.context("no upgrade")?;
        assert_eq!(upgrade.game_versions, [2]);

        cluster.deploy("a", 1).await;
        cluster.env.sleep(SECOND * 5).await;
        assert_eq!(api.status().await?.nodes.len(), 2);
        let (node, why) = cluster.failures.lock().pop().context("it was let in")?;
        assert!(node == "a" && why.contains("version 2"), "{why}");
        Ok(())
    })
}

#[test]
fn a_process_that_has_yet_to_join_does_not_speak_for_the_node_that_crashed_at_its_address() -> Result<()> {
    each(0..1, async |cluster, _| {
        let api = &cluster.api;
        let games = async || {
            let nodes = api.status().await?.nodes;
            anyhow::Ok(nodes.into_iter().map(|it| it.build?.game_version).collect::<Vec<_>>())
        };
        // As when its machine is reset, nobody hears its connections close.
        let _silent = cluster
            .net
            .cut(|it| it.from == "a" && it.method == Some(marchland_shared::protocol::Method::Tether));
        cluster.install("a", 2);
        cluster.kill("a", Duration::ZERO);
        cluster.env.sleep(SECOND).await;
        assert_eq!(games().await?, [None, Some(1), Some(1)]);
        let refusal = api.finalize_upgrade(Default::default()).await.err().context("it was finalized")?;
        assert!(refusal.message().contains("node a does not answer"), "{refusal}");

        cluster.env.sleep(SECOND * 5).await;
        assert_eq!(games().await?, [Some(2), Some(1), Some(1)]);
        Ok(())
    })
}

#[test]
fn what_no_version_can_read_any_more_is_set_aside_and_what_is_behind_it_goes_on() -> Result<()> {
    each(0..1, async |cluster, _| {
        let pal = live(cluster, "penpal", 16, "a").await?;
        let later = |ticks, message| anyhow::Ok((Target::Entity(pal.id.parse()?), ticks, message));
        let tasks = vec![later(400, Message::Novel(true, 1))?, later(401, Message::Word("on".into()))?];
        tell(cluster, &pal, Message::Pass(tasks)).await?;
        deploy(cluster, &["a", "b", "c"], 2).await?;
        cluster.env.sleep(SECOND * 60).await;
        assert_eq!(letters(cluster).await?, ["Waiting Task Novel"]);

        cluster.api.finalize_upgrade(Default::default()).await?;
        cluster.env.sleep(SECOND * 10).await;
        assert_eq!(letters(cluster).await?, ["SetAside Message Novel"]);
        assert_eq!(words(cluster, &pal).await?, "on");
        Ok(())
    })
}

#[test]
fn a_locations_task_of_the_new_version_waits_out_a_rollback() -> Result<()> {
    each(0..1, async |cluster, _| {
        let deploy = async |nodes: &[&str], version| {
            for node in nodes {
                cluster.deploy(node, version).await;
                cluster.api.wait_for_nodes(3).await?;
            }
            anyhow::Ok(())
        };
        deploy(&["a"], 2).await?;
        let pal = live(cluster, "penpal", 16, "a").await?;
        let here = Target::Place(Location::new("overworld", 16.0, 64.0, 16.0));
        tell(cluster, &pal, Msg::Pass(vec![(here, 200, Msg::Novel((), 7))])).await?;
        deploy(&["a"], 1).await?;
        cluster.env.sleep(SECOND * 60).await;
        assert_eq!(letters(cluster).await?, ["Waiting Task Novel"]);
        deploy(&["a", "b", "c"], 2).await?;
        cluster.env.sleep(SECOND * 10).await;
        assert_eq!(letters(cluster).await?, [""; 0]);
        Ok(())
    })
}
