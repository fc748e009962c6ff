//! A region that fails takes nothing else with it.

use std::fs;

use anyhow::{Result, ensure};
use marchland_proto::v1::{self, send_message_request::To};
use marchland_tests::{
    api::Api,
    ground::{Msg, Target},
    process::Cluster,
    requests::{self, at, attribute, int, spawn, text},
};
use tonic::Code;

use crate::ground;

/// A clock in one region, and a bomb in another, on one node with two runners.
async fn clock_and_bomb() -> Result<(Cluster, v1::Entity, v1::Entity)> {
    let cluster = ground().sized(1, 1).with("MARCHLAND_RUNNERS", 2).start().await?;
    let clock =
        cluster.api.spawn(v1::SpawnEntityRequest { load_radius: 1, ..spawn("clock", at(0, 0)) }).await?;
    let attributes = attribute("name", cluster.path("fuse").display().to_string());
    let bomb = v1::SpawnEntityRequest { load_radius: 1, attributes, ..spawn("bomb", at(9000, 0)) };
    let bomb = cluster.api.spawn(bomb).await?;
    Ok((cluster, clock, bomb))
}

/// Waits until the node has logged a line with all of these.
async fn logs(cluster: &Cluster, parts: &[&str]) -> Result<()> {
    let logged = || async {
        ensure!(
            cluster.log("a").lines().any(|line| parts.iter().all(|part| line.contains(part))),
            "{parts:?}"
        );
        Ok(())
    };
    cluster.api.eventually(logged).await
}

#[tokio::test]
async fn a_tick_that_is_slow_for_all_of_its_hooks_is_not_taken_for_hung() -> Result<()> {
    let (cluster, _, bomb) = clock_and_bomb().await?;
    for _ in 0..6 {
        cluster
            .api
            .spawn(v1::SpawnEntityRequest {
                attributes: bomb.attributes.clone(),
                ..spawn("bomb", at(9000, 0))
            })
            .await?;
    }
    // One tick of seven naps takes 7 s, and a hook may take 5 s.
    fs::write(cluster.path("fuse"), "nap")?;
    cluster.api.env.sleep(std::time::Duration::from_millis(7500)).await;
    fs::remove_file(cluster.path("fuse"))?;
    cluster.api.delete(&bomb.id).await?;
    ensure!(!cluster.log("a").contains("restarts from its last commit"));
    Ok(())
}

pub async fn ticks_on(api: &Api, clock: &v1::Entity) -> Result<()> {
    let before = int(&api.entity(&clock.id).await?, "age");
    api.eventually(|| async {
        ensure!(int(&api.entity(&clock.id).await?, "age") > before + 10);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_tick_that_panics_is_undone_and_one_that_hangs_restarts_its_region_alone() -> Result<()> {
    let (cluster, clock, bomb) = clock_and_bomb().await?;
    let api = cluster.api.strict();
    let epochs =
        async || anyhow::Ok(api.regions().await?.iter().map(|region| region.epoch).collect::<Vec<_>>());
    ticks_on(&api, &clock).await?;
    for (gold, failure, did) in [(1, "panic once", "panicked"), (2, "hang once", "hung")] {
        api.set(&bomb.id, "gold", gold).await?;
        let before = epochs().await?;
        fs::write(cluster.path("fuse"), failure)?;
        api.eventually(|| async {
            ensure!(!cluster.path("fuse").exists());
            Ok(())
        })
        .await?;
        ticks_on(&api, &clock).await?;
        assert_eq!(
            int(&api.set(&bomb.id, "inventory", std::collections::BTreeMap::new()).await?, "gold"),
            gold
        );
        assert_eq!(epochs().await?, [before[0], before[1] + u64::from(did == "hung")], "after a {failure}");
        logs(&cluster, &[&format!("`tick` {did}"), &bomb.id]).await?;
    }
    cluster.stop(&["a"]).await
}

#[tokio::test]
async fn an_operator_finds_shows_retries_and_drops_the_letters_that_panicked_or_hung() -> Result<()> {
    let cluster = ground().sized(1, 1).start().await?;
    let (api, cli) =
        (&cluster.api, async |line: &str| cluster.cli(&line.split(' ').collect::<Vec<_>>()).await);
    let pal = api.spawn(v1::SpawnEntityRequest { load_radius: 1, ..spawn("penpal", at(0, 0)) }).await?;
    let sender = api.spawn(spawn("marker", at(9000, 0))).await?;
    let mut parcels = Vec::new();
    for does in ["panic", "hang"] {
        fs::write(cluster.path(does), does)?;
        parcels.push((
            Target::Entity(pal.id.parse()?),
            0,
            Msg::Fuse(cluster.path(does).display().to_string()),
        ));
    }
    parcels.push((Target::Entity(pal.id.parse()?), 0, Msg::Word("behind them".into())));
    api.send(To::EntityId(sender.id), Msg::Pass(parcels)).await?;
    api.eventually(|| async {
        ensure!(text(&api.entity(&pal.id).await?, "name") == "behind them");
        Ok(())
    })
    .await?;
    for did in ["`message` panicked", "`message` hung"] {
        logs(&cluster, &[did, &pal.id, "Fuse"]).await?;
    }

    let table = cli("letters").await?.text()?;
    let id = |did| table.lines().find(|line| line.contains(did))?.split(' ').next();
    let (panicked, hung) =
        id("panicked: the bomb went off").zip(id("hung")).ok_or_else(|| anyhow::anyhow!("{table}"))?;
    let shown = cli(&format!("letters show {hung}")).await?.text()?;
    assert!(["set aside", &pal.id, "/hang\"}"].iter().all(|part| shown.contains(part)), "{shown}");
    cli(&format!("letters drop {hung}")).await?.text()?;
    cli(&format!("letters retry {hung}")).await?.complains_of(&["no such letter"])?;
    cli("letters show seven").await?.complains_of(&["not the id of a letter"])?;
    fs::remove_file(cluster.path("panic"))?;
    cli(&format!("letters retry {panicked}")).await?.text()?;
    api.eventually(|| async {
        ensure!(cli("letters").await?.text()?.starts_with("Nothing waits"));
        Ok(())
    })
    .await?;
    assert_eq!(api.send(To::EntityId(pal.id), Msg::Heard("fuse".into())).await?, "1");
    Ok(())
}

#[tokio::test]
async fn a_job_that_hangs_is_reported_and_a_generator_that_hangs_is_replaced() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [job, terrain] = ["job", "terrain"].map(|name| folder.path().join(name).display().to_string());
    fs::write(&job, "hang").and(fs::write(&terrain, "hang once"))?;
    let cluster =
        ground().sized(1, 1).with("GROUND_FUSE", &terrain).with("MARCHLAND_RUNNERS", 1).start().await?;
    let api = &cluster.api;
    api.spawn(v1::SpawnEntityRequest { load_radius: 1, ..spawn("marker", requests::minefield()) }).await?;
    let pal = api.spawn(spawn("penpal", at(0, 0))).await?;
    api.send(To::EntityId(pal.id.clone()), Msg::Job(0, Msg::Fuse(job).into())).await?;
    api.eventually(|| async {
        ensure!(text(&api.entity(&pal.id).await?, "name") == "its job did not end within 4s");
        ensure!(api.entities("rock").await?.len() >= 9);
        Ok(())
    })
    .await?;
    logs(&cluster, &["generating chunk", "hung"]).await
}

#[tokio::test]
async fn a_region_that_cannot_run_is_quarantined_until_it_is_retried_and_its_entities_can_be_mended()
-> Result<()> {
    let fuse = tempfile::NamedTempFile::new()?;
    let cluster = ground().sized(1, 1).with("GROUND_FUSE", fuse.path().display()).start().await?;
    let (api, mine) = (cluster.api.strict(), requests::minefield);
    let clock = api.spawn(v1::SpawnEntityRequest { load_radius: 1, ..spawn("clock", at(0, 0)) }).await?;
    let (miner, doomed) = (api.anchor(mine(), "a").await?, api.spawn(spawn("marker", mine())).await?);
    cluster.stop(&["a"]).await?;
    fs::write(&fuse, "panic")?;
    cluster.start("a")?;
    api.eventually(|| async {
        ensure!(api.status().await?.quarantined_regions == [miner.region_id]);
        Ok(())
    })
    .await?;
    let retry = format!("marchland retry {}", miner.region_id);
    assert!(cluster.cli(&["status"]).await?.text()?.contains(&retry));
    let refused = api.teleport_entity(requests::teleport(&clock.id, mine())).await.unwrap_err();
    assert!(refused.code() == Code::FailedPrecondition && refused.message().contains(&retry), "{refused}");
    ticks_on(&api, &clock).await?;
    api.set(&miner.id, "gold", 3).await?;
    api.delete(&doomed.id).await?;

    fs::write(&fuse, "")?;
    assert!(cluster.cli(&["cordon", "a"]).await?.text()?.starts_with("Cordoned node a."));
    assert!(cluster.cli(&["uncordon", "a"]).await?.text()?.starts_with("Uncordoned node a."));
    for said in ["Restarted region", "Nothing to do"] {
        assert!(cluster.cli(&["retry", &miner.region_id.to_string()]).await?.text()?.starts_with(said));
    }
    assert_eq!(api.teleport(&clock.id, mine()).await?.region_id, miner.region_id);
    assert_eq!(api.entities("marker").await?.values().map(|it| int(it, "gold")).collect::<Vec<_>>(), [3]);
    ticks_on(&api, &clock).await
}
