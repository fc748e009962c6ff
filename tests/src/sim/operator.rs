//! What an operator does in a seed, in the midst of its faults.

use anyhow::{Result, ensure};
use marchland_proto::v1;

use super::{Cluster, cluster::COORDINATORS};

/// Moves nodes between the game's two versions.
pub async fn mix_versions(cluster: &Cluster) {
    for step in 0..6 {
        cluster.api.pause(6000).await;
        let node = *cluster.api.pick(cluster.nodes()).expect("a node");
        let version = if step == 0 { 2 } else { cluster.api.number(1..3).cast_unsigned() };
        tracing::warn!("deploying version {version} on {node}");
        cluster.deploy(node, version).await;
    }
}

/// Brings every node to the second version, and finalizes that.
pub async fn finish_upgrade(cluster: &Cluster) -> Result<()> {
    for node in cluster.nodes() {
        cluster.deploy(node, 2).await;
        cluster.api.wait_for_nodes(cluster.shape.nodes).await?;
    }
    let upgraded = || async {
        let nodes = cluster.api.status().await?.nodes;
        let is_new = |node: &v1::Node| node.build.as_ref().and_then(|it| it.game_version) == Some(2);
        ensure!(nodes.len() == cluster.shape.nodes && nodes.iter().all(is_new), "{nodes:?}");
        Ok(())
    };
    cluster.api.eventually(upgraded).await?;
    let finalized = || async { Ok(cluster.api.finalize_upgrade(Default::default()).await?.upgrade) };
    let versions = cluster.api.eventually(finalized).await?.unwrap_or_default().game_versions;
    ensure!(versions == [2], "versions {versions:?} may still run");
    Ok(())
}

/// Adds a coordinator, and removes a founder. With one founder that is a move from one voter to another.
pub async fn replace_coordinator(cluster: &std::sync::Arc<Cluster>) -> Result<()> {
    let (api, newcomer) = (&cluster.api, COORDINATORS[cluster.shape.coordinators]);
    api.pause(10_000).await;
    cluster.add(newcomer);
    api.eventually(|| async {
        let members = api.status().await?.coordinators;
        ensure!(members.iter().any(|it| it.id.to_string() == newcomer && !it.joining), "{members:?}");
        Ok(())
    })
    .await?;
    let leaver = *api.pick(cluster.coordinators()).expect("a founder");
    tracing::warn!("removing {leaver}");
    cluster.dismiss(leaver);
    let request = v1::RemoveCoordinatorRequest { id: leaver.parse()?, ..Default::default() };
    api.eventually(|| async { Ok(api.remove_coordinator(request.clone()).await.map(drop)?) }).await
}
