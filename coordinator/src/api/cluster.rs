//! `ClusterService`.

use std::time::Duration;

use marchland_proto::v1::{self, cluster_service_server::ClusterService};
use marchland_shared::{
    model::{CoordinatorId, Refusal, RegionId},
    protocol::{
        directory::{Command, Order, Reply as Verdict},
        node::{Answer, Observe},
    },
};
use tonic::Request;

use super::{Api, call::Reply, parse, present};

/// An order that is pending is asked about again when the atlas changes, but no more often than this.
const POLL: Duration = Duration::from_millis(5);

#[tonic::async_trait]
impl ClusterService for Api {
    async fn get_status(&self, request: Request<v1::GetStatusRequest>) -> Reply<v1::GetStatusResponse> {
        self.serve(request, |_| async { Ok(self.status().await) }).await
    }

    async fn list_region_loads(
        &self,
        request: Request<v1::ListRegionLoadsRequest>,
    ) -> Reply<v1::ListRegionLoadsResponse> {
        self.serve(request, |request| self.loads(request)).await
    }

    async fn list_recent_teleports(
        &self,
        request: Request<v1::ListRecentTeleportsRequest>,
    ) -> Reply<v1::ListRecentTeleportsResponse> {
        self.serve(request, |request| self.recent_teleports(request)).await
    }

    async fn drain_node(&self, request: Request<v1::DrainNodeRequest>) -> Reply<v1::DrainNodeResponse> {
        self.serve(request, |it| self.order(it.request_id, Order::Drain(it.name))).await
    }

    async fn cordon_node(&self, request: Request<v1::CordonNodeRequest>) -> Reply<v1::CordonNodeResponse> {
        self.serve(request, |it| self.order(it.request_id, Order::Cordon(it.name))).await
    }

    async fn uncordon_node(
        &self,
        request: Request<v1::UncordonNodeRequest>,
    ) -> Reply<v1::UncordonNodeResponse> {
        self.serve(request, |it| self.order(it.request_id, Order::Uncordon(it.name))).await
    }

    async fn forget_node(&self, request: Request<v1::ForgetNodeRequest>) -> Reply<v1::ForgetNodeResponse> {
        self.serve(request, async |it| {
            self.require_second_version("lost nodes are listed").await?;
            self.order(it.request_id, Order::Forget(it.name)).await
        })
        .await
    }

    async fn profile_region(
        &self,
        request: Request<v1::ProfileRegionRequest>,
    ) -> Reply<v1::ProfileRegionResponse> {
        self.serve(request, |request| self.profile(request)).await
    }

    async fn move_region(&self, request: Request<v1::MoveRegionRequest>) -> Reply<v1::MoveRegionResponse> {
        self.serve(request, |request| self.relocate(request)).await
    }

    async fn retry_region(&self, request: Request<v1::RetryRegionRequest>) -> Reply<v1::RetryRegionResponse> {
        self.serve(request, |it| self.order(it.request_id, Order::Retry(RegionId(it.region_id)))).await
    }

    async fn finalize_upgrade(
        &self,
        request: Request<v1::FinalizeUpgradeRequest>,
    ) -> Reply<v1::FinalizeUpgradeResponse> {
        self.serve(request, |_| async {
            self.services.upgrader.finalize().await?;
            Ok(v1::FinalizeUpgradeResponse {
                upgrade: Some(present::upgrade(&self.services.mirror.read().roster)),
            })
        })
        .await
    }

    async fn remove_coordinator(
        &self,
        request: Request<v1::RemoveCoordinatorRequest>,
    ) -> Reply<v1::RemoveCoordinatorResponse> {
        // A removed id is never used again, so a repeat is harmless with or without a request id.
        self.serve(request, |it| async move {
            self.services.membership.remove(CoordinatorId(it.id)).await.map(|()| Default::default())
        })
        .await
    }
}

impl Api {
    /// Returns once the order has been carried out.
    async fn order<T: Default>(&self, request_id: String, order: Order) -> Result<T, Refusal> {
        let (env, directory) = (&self.services.env, &self.services.groups.directory);
        let request = parse::request(env, &request_id, "Order", &marchland_shared::wire::encode(&order))?;
        let (command, mut changes) = (Command::Order(request, order), self.services.mirror.subscribe());
        loop {
            match self.services.groups.retry(|| directory.propose(&command)).await? {
                Verdict::Refused(refusal) => return Err(refusal),
                Verdict::Pending => {
                    tokio::join!(env.timeout(POLL * 100, changes.changed()), env.sleep(POLL));
                }
                _ => return Ok(T::default()),
            }
        }
    }

    async fn relocate(&self, request: v1::MoveRegionRequest) -> Result<v1::MoveRegionResponse, Refusal> {
        let id = RegionId(request.region_id);
        // The region may merge into another as soon as it arrives, and is then found by its land.
        let land = || self.services.mirror.read().regions().get(&id)?.any_section();
        let before = land();
        self.order::<()>(request.request_id, Order::Move(id, request.node)).await?;
        let mut backoff = self.services.env.backoff();
        loop {
            let section = land().or(before);
            let region = section.and_then(|section| self.services.mirror.read().owner(section).cloned());
            let (Some(section), Some(region)) = (section, region) else {
                return Ok(v1::MoveRegionResponse::default());
            };
            if region.quarantined
                || matches!(
                    self.services.router.send_if_owned(section, None, Observe(Vec::new())).await,
                    Answer::Seen(_)
                )
            {
                return Ok(v1::MoveRegionResponse { region: Some(present::region(&region, true)) });
            }
            backoff.pause().await;
        }
    }
}
