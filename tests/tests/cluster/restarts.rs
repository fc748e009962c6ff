//! Processes that stop, or are killed, under load.

use anyhow::{Result, ensure};
use marchland_proto::v1;
use marchland_tests::{
    api::Api,
    requests::{at, int, spawn},
    workload::{Mix, Workload},
};
use nix::sys::signal::Signal;

use crate::{bazaar, ground};

const BUSY: Mix = Mix { traders: 30, keepers: 16, rest: 20, section: 256 };

/// Returns when the load has made some more calls.
async fn under_load(api: &Api) -> Result<()> {
    let before = api.acknowledged();
    api.eventually(|| async {
        ensure!(api.acknowledged() > before + 400);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn restarting_each_node_in_turn_fails_no_call() -> Result<()> {
    let cluster = bazaar().start().await?;
    let rolling = async {
        for node in cluster.nodes() {
            under_load(&cluster.api).await?;
            cluster.stop(&[node]).await?;
            cluster.start(node)?;
            cluster.ready().await?;
        }
        under_load(&cluster.api).await
    };
    Workload::prepare(cluster.api.strict(), BUSY).await?.endure(rolling).await
}

#[tokio::test]
async fn stopping_or_killing_everything_with_teleports_in_flight_loses_nothing() -> Result<()> {
    let cluster = ground().start().await?;
    let outages = async {
        under_load(&cluster.api).await?;
        cluster.stop(&cluster.processes()).await?;
        cluster.start_all().await?;
        under_load(&cluster.api).await?;
        cluster.processes().into_iter().for_each(|name| cluster.kill(name));
        cluster.start_all().await?;
        under_load(&cluster.api).await
    };
    Workload::prepare(cluster.api.clone(), BUSY).await?.endure(outages).await
}

#[tokio::test]
async fn calls_go_on_when_each_leader_is_killed_or_hands_over() -> Result<()> {
    let cluster = bazaar().start().await?;
    let outages = async {
        for (group, gently) in [(0, false), (1, false), (0, true), (1, true)] {
            let leader = cluster.leaders().await?[group];
            if gently {
                cluster.stop(&[leader]).await?
            } else {
                cluster.kill(leader)
            }
            under_load(&cluster.api).await?;
            cluster.start(leader)?;
            cluster.ready().await?;
        }
        Ok(())
    };
    Workload::prepare(cluster.api.clone(), BUSY).await?.endure(outages).await
}

#[tokio::test]
async fn the_regions_of_a_node_that_is_killed_or_frozen_tick_elsewhere() -> Result<()> {
    let cluster = ground().start().await?;
    let api = cluster.api.strict();
    let clock = api.spawn(v1::SpawnEntityRequest { load_radius: 1, ..spawn("clock", at(0, 0)) }).await?;
    let mut node = clock.node;
    for (gold, signal) in [(1, Signal::SIGKILL), (2, Signal::SIGSTOP)] {
        cluster.signal(&node, signal)?;
        let written = api.set(&clock.id, "gold", gold).await?;
        assert_ne!(written.node, node);
        api.eventually(|| async {
            ensure!(int(&api.entity(&clock.id).await?, "age") > int(&written, "age"));
            Ok(())
        })
        .await?;
        if signal == Signal::SIGSTOP {
            cluster.signal(&node, Signal::SIGCONT)?;
            api.wait_for_nodes(2).await?;
            let nodes = api.status().await?.nodes;
            assert!(
                nodes.iter().any(|it| it.name == node && it.region_count == 0),
                "it rejoins empty: {nodes:?}"
            );
        }
        node = written.node;
    }
    assert_eq!(int(&api.entity(&clock.id).await?, "gold"), 2);
    Ok(())
}

#[tokio::test]
async fn a_node_that_is_drained_by_a_call_hands_its_regions_over_and_exits() -> Result<()> {
    let cluster = bazaar().sized(1, 2).start().await?;
    let anchor = cluster.api.anchor(at(0, 0), "a").await?;
    cluster.api.drain_node(v1::DrainNodeRequest { name: "a".into(), ..Default::default() }).await?;
    assert_eq!(cluster.api.entity(&anchor.id).await?.node, "b");
    assert!(cluster.exit_of("a").await?.succeeded);
    cluster.stop(&["b"]).await?;
    assert_eq!(cluster.api.regions().await?[0].state(), v1::RegionState::WaitingForNode);
    Ok(())
}
