//! Callers that teleport markers back and forth between two nodes.

use std::cell::Cell;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use marchland_proto::v1::{TeleportEntityRequest, TeleportEntityResponse};

use super::{CALLERS, best_rate, coordinators, race};
use crate::{
    process::Cluster,
    requests::{at, spawn, teleport},
};

pub const TRAVELLERS: usize = CALLERS[3];

/// The most teleports a second that a cluster of the game `race` acknowledges. Each has a `request_id`.
pub async fn rate(side: &str, cluster: &Cluster) -> Result<f64> {
    let (api, nodes) = (&cluster.api, ["a", "b"]);
    let place = |side: usize| at(side as i32 * race::SPACING + 16, 16);
    for side in [0, 1] {
        race::field(api, side as i32, 3, "", 0).await?;
        api.anchor(place(side), nodes[side]).await?;
    }
    let travellers = try_join_all((0..TRAVELLERS).map(|_| api.spawn(spawn("marker", place(0))))).await?;
    let trips = vec![Cell::new(0); TRAVELLERS];
    let rate = best_rate(side, &coordinators(cluster, 1).await?, async |member, n| {
        let side = (trips[n].replace(trips[n].get() + 1) + 1) % 2;
        let request =
            TeleportEntityRequest { request_id: api.id(), ..teleport(&travellers[n].id, place(side)) };
        let arrived: TeleportEntityResponse =
            member.call("/marchland.v1.WorldService/TeleportEntity", &request).await?;
        ensure!(arrived.entity.as_ref().is_some_and(|it| it.node == nodes[side]), "{arrived:?}");
        Ok(())
    })
    .await?;
    let stored = api.entities("marker").await?;
    for (traveller, trips) in travellers.iter().zip(trips) {
        ensure!(
            stored[&traveller.id].version == traveller.version + trips.get() as u64,
            "a teleport was lost"
        );
    }
    Ok(rate)
}
