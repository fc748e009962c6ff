//! Rebalancing, metrics and the figures that operators see.

use std::{collections::BTreeMap, fs};

use anyhow::{Result, ensure};
use marchland_proto::v1;
use marchland_tests::{
    process::fetch,
    requests::{at, attribute, spawn},
};

use crate::{bazaar, ground};

#[tokio::test]
async fn a_fourth_node_gets_its_share_of_the_load_and_no_call_fails() -> Result<()> {
    let cluster = ground().with("MARCHLAND_NO_REBALANCE", false).start().await?;
    let (api, fuse) = (cluster.api.strict(), cluster.path("fuse"));
    fs::write(&fuse, "work")?;
    let mut bombs = Vec::new();
    for n in 0..12 {
        let attributes = attribute("name", fuse.display().to_string());
        bombs.push(
            api.spawn(v1::SpawnEntityRequest {
                attributes,
                load_radius: 1,
                ..spawn("bomb", at(n * 5000 + 100, 100))
            })
            .await?
            .id,
        );
    }
    cluster.start("d")?;
    let began = api.env.now();
    loop {
        let mut counts = BTreeMap::<_, u32>::new();
        for id in &bombs {
            *counts.entry(api.set(id, "gold", 1).await?.node).or_default() += 1;
        }
        if counts.len() == 4 && counts.values().all(|count| (2..=4).contains(count)) {
            return Ok(());
        }
        ensure!(api.env.now() - began < marchland_tests::api::PATIENCE, "it stays at {counts:?}");
        api.pause(200).await;
    }
}

#[tokio::test]
async fn a_teleport_and_a_lost_node_show_in_the_metrics_the_dashboards_calls_and_top() -> Result<()> {
    let cluster = bazaar().sized(1, 2).with("MARCHLAND_JAEGER_URL", "http://jaeger:16686/").start().await?;
    let (api, coordinator) = (&cluster.api, cluster.address("1"));
    let marker = api.anchor(at(0, 0), "a").await?;
    api.anchor(at(9000, 0), "b").await?;
    for x in [9000, 0, 9000] {
        api.teleport(&marker.id, at(x, 0)).await?;
    }
    let json = async |path: &str| {
        anyhow::Ok(serde_json::from_str::<serde_json::Value>(&fetch(&coordinator, path).await?)?)
    };
    let first = json("/api/teleports?page_size=2").await?;
    let rest =
        json(&format!("/api/teleports?page_token={}", first["next_page_token"].as_str().unwrap_or_default()))
            .await?;
    assert_eq!(
        [&first["teleports"][0], &first["teleports"][1], &rest["teleports"][0]].map(|it| &it["node"]),
        ["a", "b", "a"]
    );
    assert_eq!(json("/api/settings").await?["jaeger_url"], "http://jaeger:16686");
    let top = cluster.cli(&["top"]).await?.text()?;
    assert!(
        top.contains(rest["teleports"][0]["trace_id"].as_str().unwrap_or("none")) && top.contains("TICK ms"),
        "{top}"
    );

    cluster.kill("b");
    api.wait_for_nodes(1).await?;
    for (process, line) in [
        ("a", "marchland_teleports_total 2"),
        ("a", "marchland_node_leased 1"),
        ("1", "marchland_lease_expiries_total 1"),
        ("1", "marchland_nodes{state=\"active\"} 1"),
        ("1", "marchland_raft_is_leader{group=\"store\"} 1"),
    ] {
        let shown = || async {
            let metrics = fetch(&cluster.address(process), "/metrics").await?;
            ensure!(metrics.lines().any(|it| it == line), "no {line} in {metrics}");
            Ok(())
        };
        api.eventually(shown).await?;
    }
    Ok(())
}
