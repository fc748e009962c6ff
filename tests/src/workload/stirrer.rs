//! Keeps regions merging, splitting and moving.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;
use tonic::Code;

use crate::{api::Api, requests};

const TICKETS: usize = 4;

/// Works within 14 sections of the origin, and leaves no ticket behind. `section` is in blocks.
pub async fn stir(api: &Api, section: i32, over: &CancellationToken) -> Result<()> {
    tokio::try_join!(bridge(api, section / 16, over), shuffle(api, over)).map(drop)
}

async fn bridge(api: &Api, chunks: i32, over: &CancellationToken) -> Result<()> {
    let mut tickets = VecDeque::new();
    while !over.is_cancelled() {
        let (x, z) = (api.number(-14..14) * chunks, api.number(-4..4) * chunks);
        tickets.push_back(api.load(x, z).await?);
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
        let (regions, nodes) = (api.regions().await?, api.status().await?.nodes);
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
