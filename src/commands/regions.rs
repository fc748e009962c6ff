//! Who owns what.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use marchland_proto::v1::{self, watch_regions_response::Event};
use marchland_shared::model::ChunkPos;

use super::{
    connection::{Unknown, next},
    session::{Session, table, words},
};
use crate::cli::{MoveArgs, OwnerArgs};

impl Session {
    pub async fn owner(&self, OwnerArgs { x, z }: OwnerArgs) -> Result<()> {
        let chunk = ChunkPos::of([x, 0.0, z].into());
        let request = v1::GetOwnerRequest {
            world: self.world.clone(),
            chunk: Some(marchland_shared::public::chunk(chunk)),
            allow_stale: false,
        };
        self.print(&self.client.get_owner(request).await?, |owner| {
            let v1::SectionPos { x, z } = owner.section.unwrap_or_default();
            let owner = owner
                .region
                .as_ref()
                .map_or("cold: no region owns it".into(), |it| format!("in {}", placed(it)));
            format!("Chunk {chunk}, of section ({x}, {z}), is {owner}.")
        })
    }

    pub async fn regions(&self) -> Result<()> {
        let mut request = v1::ListRegionsRequest {
            world: self.world.clone(),
            include_sections: true,
            ..Default::default()
        };
        let mut all = self.client.list_regions(request.clone()).await?;
        while !all.next_page_token.is_empty() {
            request.page_token = all.next_page_token;
            let page = self.client.list_regions(request.clone()).await?;
            all.regions.extend(page.regions);
            all.next_page_token = page.next_page_token;
        }
        let size = self.client.status().await?.section_size;
        self.print(&all, |all| listing(&all.regions, size))
    }

    /// Prints each change of regions. If its coordinator is lost, it goes on at another from the same revision.
    pub async fn watch(&self) -> Result<()> {
        // The stream has no filter, so a list checks the world's name.
        let probe = v1::ListRegionsRequest { world: self.world.clone(), page_size: 1, ..Default::default() };
        self.client.list_regions(probe).await?;
        let (size, mut after_revision) = (self.client.status().await?.section_size, 0);
        let mut known = BTreeMap::new();
        loop {
            let mut events = match self
                .client
                .watch_regions(v1::WatchRegionsRequest { after_revision, ..Default::default() })
                .await
            {
                Err(error) if error.is::<Unknown>() => {
                    eprintln!("waiting: {error}");
                    self.client.env.sleep(Duration::from_secs(1)).await;
                    continue;
                }
                events => events?,
            };
            while let Ok(Some(mut response)) = next(&mut events).await {
                if !matches!(response.event, Some(Event::Snapshot(_))) {
                    after_revision = response.revision;
                }
                let text = response.event.as_mut().and_then(|event| self.follow(event, &mut known, size));
                if text.is_some() || (self.json && !matches!(response.event, Some(Event::Change(_)))) {
                    self.print(&response, |_| text.unwrap_or_default())?;
                }
            }
        }
    }

    /// Narrows an event to our world and applies it. Returns what there is to say.
    fn follow(&self, event: &mut Event, known: &mut BTreeMap<u64, v1::Region>, size: u32) -> Option<String> {
        let ours = |region: &v1::Region| self.world.is_empty() || region.world == self.world;
        match event {
            Event::Snapshot(page) => {
                known.retain(|_, _| !page.first);
                page.regions.retain(ours);
                known.extend(page.regions.iter().map(|region| (region.id, region.clone())));
                None
            }
            Event::Synced(_) => Some(listing(&known.values().cloned().collect::<Vec<_>>(), size) + "\n"),
            Event::Change(change) => {
                change.upserted.retain(ours);
                change.removed.retain(|id| known.remove(id).is_some());
                known.extend(change.upserted.iter().map(|region| (region.id, region.clone())));
                let now = change
                    .upserted
                    .iter()
                    .map(|it| format!("{}, {} active", placed(it), it.active_sections.len()));
                let parts: Vec<_> =
                    now.chain(change.removed.iter().map(|id| format!("region {id} is gone"))).collect();
                (!parts.is_empty())
                    .then(|| format!("{:<11} {}", words(change.cause().as_str_name()), parts.join("; ")))
            }
        }
    }

    pub async fn relocate(&self, MoveArgs { region: region_id, node }: MoveArgs) -> Result<()> {
        let moved = self.write(async |client, request_id| {
            client.move_region(v1::MoveRegionRequest { region_id, node, request_id }).await
        });
        self.print(&moved.await?, |moved| match &moved.region {
            Some(region) => format!("Moved region {} to node {}.", region.id, region.node),
            None => format!(
                "Region {region_id} no longer exists: it has merged into another, or nothing keeps it loaded."
            ),
        })
    }

    pub async fn retry(&self, region_id: u64) -> Result<()> {
        let done = match self.client.status().await?.quarantined_regions.contains(&region_id) {
            true => format!("Restarted region {region_id}, which was in quarantine."),
            false => format!("Nothing to do: region {region_id} was already out of quarantine."),
        };
        let retried = self.write(async |client, request_id| {
            client.retry_region(v1::RetryRegionRequest { region_id, request_id }).await
        });
        self.print(&retried.await?, |_| done)
    }
}

fn placed(region: &v1::Region) -> String {
    let v1::Region { id, node, .. } = region;
    match region.state() {
        v1::RegionState::Running => format!("region {id} on node {node}"),
        v1::RegionState::Moving => format!("region {id} (leaving node {node})"),
        state => format!("region {id} ({})", words(state.as_str_name())),
    }
}

fn listing(regions: &[v1::Region], section_size: u32) -> String {
    let row = |region: &v1::Region| {
        let spatial = |text: String| if region.kind() == v1::RegionKind::Spatial { text } else { "-".into() };
        let (active, other) = (&region.active_sections, &region.other_sections);
        let sections = if active.is_empty() { other } else { active };
        let middle = |axis: fn(&v1::SectionPos) -> i32| {
            let mean =
                sections.iter().map(|pos| f64::from(axis(pos)) + 0.5).sum::<f64>() / sections.len() as f64;
            mean * f64::from(section_size * 16)
        };
        [
            region.id.to_string(),
            if region.world.is_empty() { "(global)".into() } else { region.world.clone() },
            if region.node.is_empty() { "-".into() } else { region.node.clone() },
            words(region.state().as_str_name()),
            spatial(active.len().to_string()),
            spatial((active.len() + other.len()).to_string()),
            spatial(format!("{:.0}, {:.0}", middle(|pos| pos.x), middle(|pos| pos.z))),
        ]
    };
    match regions {
        [] => "There are no regions, because nothing keeps any chunk loaded.".into(),
        _ => table(
            ["REGION", "WORLD", "NODE", "STATE", "ACTIVE", "SECTIONS", "AROUND"],
            regions.iter().map(row),
        ),
    }
}
