//! Keeps regions merging, splitting and moving.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use marchland_proto::v1;
use tokio_util::sync::CancellationToken;
use tonic::Code;

use crate::{api::Api, requests};

const TICKETS: usize = 4;

/// Works within 14 sections of the origin, and leaves no lasting ticket behind. `section` is in blocks.
pub async fn stir(api: &Api, section: i32, over: &CancellationToken) -> Result<()> {
    tokio::try_join!(bridge(api, section / 16, over), shuffle(api, over)).map(drop)
}

async fn bridge(api: &Api, chunks: i32, over: &CancellationToken) -> Result<()> {
    let mut tickets = VecDeque::new();
    while !over.is_cancelled() {
        let (x, z) = (api.number(-14..14) * chunks, api.number(-4..4) * chunks);
        // Some have a deadline that never comes, and some are left to expire.
        let ttl_ticks = [0, 1 << 40, 40][api.number(0..3) as usize];
        let (id, request_id) = (api.id(), api.id());
        let ticket = v1::CreateTicketRequest {
            id: id.clone(),
            request_id,
            ttl_ticks,
            ..requests::ticket((x, z), (x + 1, z))
        };
        api.create_ticket(ticket).await?;
        if ttl_ticks == 40 {
            continue;
        }
        tickets.push_back(id);
        let owner = api.get_owner(requests::owner((x, z))).await?;
        ensure!(owner.region.is_some(), "chunk ({x}, {z}) is cold under an acknowledged ticket");
        if tickets.len() > TICKETS {
            api.unload(&tickets.pop_front().unwrap_or_default()).await?;
        }
        api.pause(1200).await;
    }
    for id in tickets {
        api.unload(&id).await?;
    }
    Ok(())
}

async fn shuffle(api: &Api, over: &CancellationToken) -> Result<()> {
    while !over.is_cancelled() {
        let (regions, nodes) =
            (api.list_regions(Default::default()).await?.regions, api.status().await?.nodes);
        if let (Some(region), Some(node)) = (api.pick(&regions), api.pick(&nodes)) {
            match api.relocate(region.id, &node.name).await {
                // Either may have gone, or begun to drain, since it was listed.
                Err(status) if matches!(status.code(), Code::NotFound | Code::FailedPrecondition) => {}
                moved => drop(moved?),
            }
        }
        api.pause(800).await;
    }
    Ok(())
}
