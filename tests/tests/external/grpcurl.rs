//! A client that is not ours, and knows only what reflection tells it.

use std::process::Command;

use anyhow::Result;
use marchland_tests::process::{Cluster, Output, output};
use serde_json::{Value, json};

use crate::bazaar;

pub async fn call(cluster: &Cluster, headers: &[&str], method: &str, request: Value) -> Result<Output> {
    let mut command = Command::new("grpcurl");
    command.args(headers.iter().flat_map(|header| ["-H", header]));
    command.args([
        "-plaintext",
        "-d",
        &request.to_string(),
        &cluster.address("2"),
        &format!("marchland.v1.{method}"),
    ]);
    output(&mut command).await
}

#[tokio::test]
async fn grpcurl_spawns_teleports_and_asks_for_an_owner() -> Result<()> {
    let cluster = bazaar().start().await?;
    let call = async |method, request| call(&cluster, &[], method, request).await;
    let spawn = json!({ "class_name": "cart", "location": {}, "load_radius": 1, "attributes": { "gold": { "int_value": 5 } } });
    let id = call("WorldService/SpawnEntity", spawn).await?.json()?["entity"]["id"].take();
    let teleport = json!({ "id": id, "destination": { "x": -5000, "z": 5000 } });
    let entity = call("WorldService/TeleportEntity", teleport).await?.json()?["entity"].take();
    assert_eq!(entity["attributes"]["gold"]["intValue"], "5");
    let owner =
        call("OwnershipService/GetOwner", json!({ "chunk": { "x": -313, "z": 312 } })).await?.json()?;
    assert_eq!((&owner["region"]["id"], &owner["region"]["node"]), (&entity["regionId"], &entity["node"]));

    let refusal = call("WorldService/GetEntity", json!({ "id": "seven" })).await?.stderr;
    assert!(
        refusal.contains("InvalidArgument") && refusal.contains("\"reason\": \"MALFORMED\""),
        "{refusal}"
    );
    let services =
        output(Command::new("grpcurl").args(["-plaintext", &cluster.address("1"), "list"])).await?.text()?;
    assert!(
        services.contains("grpc.health.v1.Health") && services.contains("marchland.v1.ClusterService"),
        "{services}"
    );
    Ok(())
}
