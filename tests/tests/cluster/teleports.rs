//! Teleports between real processes.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use marchland::Value;
use marchland_proto::v1::{self, teleport_entity_request::Target};
use marchland_tests::{
    requests::{self, at, attribute, essence, rider, spawn},
    workload::stir,
};
use tokio_util::sync::CancellationToken;
use tonic::Code;

use crate::bazaar;

#[tokio::test]
async fn ten_thousand_at_once_leave_every_entity_once_and_unchanged_while_regions_merge_split_and_move()
-> Result<()> {
    let cluster = bazaar().start().await?;
    let (api, over) = (&cluster.api.strict(), CancellationToken::new());
    // Five sections apart, so that one ticket between two of them is a bridge.
    let spot = |n: i32| at((n % 6 - 3) * 5 * 256 + n % 251, n % 241);
    let marker = |n: i32| {
        let mut attributes = attribute("gold", i64::from(n));
        attributes.extend(attribute("inventory", BTreeMap::from([(format!("item {n}"), Value::Int(1))])));
        api.spawn(v1::SpawnEntityRequest { attributes, ..spawn("marker", spot(n)) })
    };
    let before: Vec<_> = stream::iter(0..10_000).map(marker).buffered(500).try_collect().await?;

    let (anchor, mut map) = (api.load(-240, 0).await?, marchland_tests::workload::Map::default());
    let mut events = api.watch_regions(Default::default()).await?;
    let teleports = async {
        let one = |(n, entity): (i32, &v1::Entity)| {
            let request = v1::TeleportEntityRequest {
                request_id: api.id(),
                ..requests::teleport(&entity.id, spot(n + 1 + n % 5))
            };
            api.teleport_entity(request)
        };
        // Until all three have happened under them.
        let mut rounds = 0;
        while !over.is_cancelled() {
            try_join_all((rounds..).zip(&before).map(one)).await?;
            rounds += 1;
        }
        Ok(rounds)
    };
    let watch = async {
        let mut awaited = vec![v1::ChangeCause::Merge, v1::ChangeCause::Split, v1::ChangeCause::Move];
        while !awaited.is_empty() {
            let event = events.message().await?.context("the watch ended")?;
            if let Some(v1::watch_regions_response::Event::Change(change)) = &event.event {
                awaited.retain(|cause| *cause != change.cause());
            }
            map.apply(event)?;
        }
        over.cancel();
        anyhow::Ok(())
    };
    let (rounds, ..) = tokio::try_join!(teleports, watch, stir(api, 256, &over))?;
    api.unload(&anchor).await?;

    let mut after = api.entities("").await?;
    for (n, entity) in (rounds - 1..).zip(before) {
        let expected =
            v1::Entity { location: Some(spot(n + 1 + n % 5)), version: 1 + rounds as u64, ..entity };
        assert_eq!(after.remove(&expected.id).map(essence), Some(essence(expected)));
    }
    assert_eq!((after.len(), api.audit().await?.problem_count), (0, 0));
    for node in cluster.nodes() {
        assert_eq!(cluster.log(node).matches("joined the cluster").count(), 1, "node {node} lost its lease");
    }
    Ok(())
}

#[tokio::test]
async fn a_tree_of_riders_arrives_whole_on_cold_land_in_another_world_and_once_for_each_request() -> Result<()>
{
    let cluster = bazaar().start().await?;
    let api = cluster.api.strict();
    let cart = api.spawn(spawn("cart", at(0, 0))).await?;
    let middle = api.spawn(rider("cart", &cart.id)).await?;
    let top = api.spawn(rider("marker", &middle.id)).await?;
    let refused = api.teleport_entity(requests::teleport(&middle.id, at(9, 9))).await.unwrap_err();
    assert_eq!(refused.code(), Code::FailedPrecondition);

    let nether = v1::Location { world: "nether".into(), ..at(-70_000, 0.5) };
    let request = v1::TeleportEntityRequest {
        request_id: "once".into(),
        ..requests::teleport(&cart.id, nether.clone())
    };
    let answers =
        try_join_all(api.each().map(async |one| one.teleport_entity(request.clone()).await)).await?;
    assert!(
        answers.iter().all(|it| it.trace_id.len() == 32 && it.trace_id == answers[0].trace_id),
        "{answers:?}"
    );
    for member in [&cart, &middle, &top] {
        let expected = v1::Entity { location: Some(nether.clone()), version: 2, ..member.clone() };
        assert_eq!(essence(api.entity(&member.id).await?), essence(expected));
    }

    let beacon = api.spawn(spawn("marker", at(4000, 4000))).await?;
    let target = Some(Target::ToEntityId(beacon.id));
    api.teleport_entity(v1::TeleportEntityRequest {
        id: middle.id.clone(),
        target,
        dismount: true,
        ..Default::default()
    })
    .await?;
    let (cart, middle, top) =
        (api.entity(&cart.id).await?, api.entity(&middle.id).await?, api.entity(&top.id).await?);
    assert_eq!((cart.location, &top.location), (Some(nether), &beacon.location));
    assert_eq!((middle.vehicle_id.as_str(), &top.vehicle_id), ("", &middle.id));
    api.delete(&middle.id).await?;
    assert_eq!(api.entity(&top.id).await?.vehicle_id, "");
    Ok(())
}

#[tokio::test]
async fn a_tree_larger_than_any_grpc_message_teleports_and_moves_whole() -> Result<()> {
    let cluster = bazaar().start().await?;
    let api = &cluster.api;
    let cart = api.anchor(at(0, 0), "a").await?;
    api.anchor(at(9000, 0), "b").await?;
    let heavy = |n: u8| attribute("name", char::from(b'a' + n).to_string().repeat(1_000_000));
    let riders = (0..12)
        .map(|n| api.spawn(v1::SpawnEntityRequest { attributes: heavy(n), ..rider("cart", &cart.id) }));
    let riders = try_join_all(riders).await?;
    let arrived = api.teleport(&cart.id, at(9001, 0)).await?;
    assert_eq!(arrived.node, "b");
    api.relocate(arrived.region_id, "c").await?;
    for (n, rider) in (0..).zip(riders) {
        let rider = api.set(&rider.id, "gold", 0).await?;
        assert!(rider.node == "c" && rider.version == 3 && rider.attributes["name"] == heavy(n)["name"]);
    }
    assert_eq!(api.entities("cart").await?.len(), 12);
    Ok(())
}
