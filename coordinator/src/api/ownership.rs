//! `OwnershipService`.

use std::ops::Bound;

use futures::stream::BoxStream;
use marchland_proto::v1::{self, ownership_service_server::OwnershipService};
use marchland_shared::{
    atlas::Region,
    model::{Refusal, RegionId, Section},
};
use tonic::{Request, Status};

use super::{Api, call::Reply, parse, present};

/// The most sections in one message, which keeps it well under gRPC's usual limit of 4 MiB.
pub const PAGE_SECTIONS: usize = 100_000;

#[tonic::async_trait]
impl OwnershipService for Api {
    type WatchRegionsStream = BoxStream<'static, Result<v1::WatchRegionsResponse, Status>>;

    async fn get_owner(&self, request: Request<v1::GetOwnerRequest>) -> Reply<v1::GetOwnerResponse> {
        self.serve(request, |request| self.owner(request)).await
    }

    async fn list_regions(&self, request: Request<v1::ListRegionsRequest>) -> Reply<v1::ListRegionsResponse> {
        self.serve(request, |request| self.regions(request)).await
    }

    async fn watch_regions(
        &self,
        request: Request<v1::WatchRegionsRequest>,
    ) -> Reply<Self::WatchRegionsStream> {
        self.serve(request, |request| self.watch(request)).await
    }
}

impl Api {
    async fn owner(&self, request: v1::GetOwnerRequest) -> Result<v1::GetOwnerResponse, Refusal> {
        let chunk = parse::chunk("chunk", request.chunk)?;
        if !request.allow_stale {
            self.catch_up().await?;
        }
        let pos = self.cluster().await?.section_size.of_chunk(chunk);
        let atlas = self.services.mirror.read();
        // Before the first node there are no worlds to check against, and all land is cold.
        let world = atlas
            .roster
            .manifest
            .as_ref()
            .map(|manifest| parse::world(manifest, &request.world))
            .transpose()?;
        world.iter().try_for_each(|world| world.check_chunk(chunk))?;
        let region = world.and_then(|world| atlas.owner(Section { world: world.name, pos }));
        Ok(v1::GetOwnerResponse {
            section: Some(present::section(pos)),
            region: region.map(|region| present::region(region, false)),
            revision: atlas.revision.0,
        })
    }

    pub(super) async fn regions(
        &self,
        request: v1::ListRegionsRequest,
    ) -> Result<v1::ListRegionsResponse, Refusal> {
        let size = parse::page_size(request.page_size)?;
        let after = parse::page_token("regions", &request.page_token)?.map(RegionId);
        self.catch_up().await?;
        let atlas = self.services.mirror.read();
        let world = atlas
            .roster
            .manifest
            .as_ref()
            .map_or(Ok(None), |game| parse::world_filter(game, &request.world))?;
        let wanted = |region: &Region| {
            world.is_none_or(|world| world == region.world)
                && (request.node.is_empty()
                    || region.node.as_ref().is_some_and(|node| node.name == request.node))
        };

        let mut response = v1::ListRegionsResponse { revision: atlas.revision.0, ..Default::default() };
        let (from, mut sections) = (after.map_or(Bound::Unbounded, Bound::Excluded), 0);
        for (_, region) in
            atlas.regions().range((from, Bound::Unbounded)).filter(|(_, region)| wanted(region))
        {
            sections += if request.include_sections { region.sections.len() } else { 0 };
            if let Some(last) =
                response.regions.last().filter(|_| response.regions.len() == size || sections > PAGE_SECTIONS)
            {
                response.next_page_token = format!("regions:{}", last.id);
                break;
            }
            response.regions.push(present::region(region, request.include_sections));
        }
        Ok(response)
    }
}
