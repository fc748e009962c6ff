//! A region that fails takes nothing else with it.

use std::fs;

use anyhow::{Result, ensure};
use futures::future::join_all;
use marchland_proto::v1;
use marchland_tests::{
    api::Api,
    process::Cluster,
    requests::{self, at, attribute, int, spawn},
};
use tonic::Code;

use crate::{bazaar, ground};

/// A clock in one region, and a bomb in another, on one node with two runners.
async fn minefield() -> Result<(Cluster, v1::Entity, v1::Entity)> {
    let cluster = ground().sized(1, 1).with("MARCHLAND_RUNNERS", 2).start().await?;
    let clock =
        cluster.api.spawn(v1::SpawnEntityRequest { load_radius: 1, ..spawn("clock", at(0, 0)) }).await?;
    let attributes = attribute("name", cluster.path("fuse").display().to_string());
    let bomb = v1::SpawnEntityRequest { load_radius: 1, attributes, ..spawn("bomb", at(9000, 0)) };
    let bomb = cluster.api.spawn(bomb).await?;
    Ok((cluster, clock, bomb))
}

async fn ticks_on(api: &Api, clock: &v1::Entity) -> Result<()> {
    let before = int(&api.entity(&clock.id).await?, "age");
    api.eventually(|| async {
        ensure!(int(&api.entity(&clock.id).await?, "age") > before + 10);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_region_that_panics_or_hangs_restarts_alone_from_its_commit() -> Result<()> {
    let (cluster, clock, bomb) = minefield().await?;
    let api = cluster.api.strict();
    let epochs =
        async || anyhow::Ok(api.regions().await?.iter().map(|region| region.epoch).collect::<Vec<_>>());
    ticks_on(&api, &clock).await?;
    for (gold, failure) in [(1, "panic once"), (2, "hang once")] {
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
        assert_eq!(epochs().await?, [before[0], before[1] + 1], "after a {failure}");
    }
    cluster.stop(&["a"]).await
}

#[tokio::test]
async fn a_region_that_keeps_failing_is_quarantined_until_it_is_retried() -> Result<()> {
    let (cluster, clock, bomb) = minefield().await?;
    let api = cluster.api.strict();
    fs::write(cluster.path("fuse"), "panic")?;
    api.eventually(|| async {
        ensure!(api.status().await?.quarantined_regions == [bomb.region_id]);
        Ok(())
    })
    .await?;
    let retry = format!("marchland retry {}", bomb.region_id);
    assert!(cluster.cli(&["status"]).await?.text()?.contains(&retry));
    let refused = api.teleport_entity(requests::teleport(&clock.id, at(9000, 0))).await.unwrap_err();
    assert!(refused.code() == Code::FailedPrecondition && refused.message().contains(&retry), "{refused}");
    ticks_on(&api, &clock).await?;

    fs::remove_file(cluster.path("fuse"))?;
    cluster.cli(&["retry", &bomb.region_id.to_string()]).await?.text()?;
    assert_eq!(api.teleport(&clock.id, at(9000, 0)).await?.region_id, bomb.region_id);
    ticks_on(&api, &clock).await
}

#[tokio::test]
async fn overload_is_refused_at_once_and_costs_no_lease() -> Result<()> {
    let cluster = bazaar().sized(1, 1).start().await?;
    let api = cluster.api.strict();
    let anchor = api.anchor(at(0, 0), "a").await?;
    let flood = (0..20_000).map(|n| api.update_entity(requests::update(&anchor.id, "gold", n)));
    let mut done = 0;
    let answers = join_all(flood).await;
    for answer in &answers {
        match answer {
            Ok(_) => done += 1,
            Err(status) => assert_eq!(status.code(), Code::ResourceExhausted, "{status}"),
        }
    }
    assert!(done < answers.len() as u64, "nothing was refused");
    assert_eq!(api.entity(&anchor.id).await?.version, 1 + done, "a call that was refused changed nothing");
    assert_eq!(cluster.log("a").matches("joined the cluster").count(), 1);
    Ok(())
}
