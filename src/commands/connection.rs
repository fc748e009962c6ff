//! Calling whichever coordinator answers.

use std::{
    error::Error,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use anyhow::{Result, anyhow, bail};
use marchland_proto::v1::{
    self, backup_service_client::BackupServiceClient, cluster_service_client::ClusterServiceClient,
    ownership_service_client::OwnershipServiceClient, world_service_client::WorldServiceClient,
};
use marchland_shared::{
    env::Env,
    model::{RequestId, random_uuid},
    net::{Address, Connector, grpc},
    system,
};
use tokio::sync::OnceCell;
use tonic::{Code, Request, Response, Status, Streaming, metadata::AsciiMetadataValue, transport::Channel};

pub struct Client {
    pub env: Env,
    coordinators: Vec<(Address, OnceCell<Channel>)>,
    /// The last one that answered.
    current: AtomicUsize,
    pub timeout: Duration,
    pub connector: Connector,
    /// The `authorization` header.
    pub key: Option<AsciiMetadataValue>,
}

macro_rules! calls {
    ($($service:ident . $method:ident ($request:ident) -> $response:ty;)*) => {
        impl Client {$(
            pub async fn $method(&self, request: v1::$request) -> Result<$response> {
                let streams = stringify!($response).starts_with("Streaming");
                self.call(streams, request, async |channel, request| $service::new(channel).$method(request).await).await
            }
        )*}
    };
}

calls! {
    BackupServiceClient.audit_world(AuditWorldRequest) -> Streaming<v1::AuditWorldResponse>;
    BackupServiceClient.create_backup(CreateBackupRequest) -> Streaming<v1::CreateBackupResponse>;
    BackupServiceClient.restore_backup(RestoreBackupRequest) -> v1::RestoreBackupResponse;
    ClusterServiceClient.cordon_node(CordonNodeRequest) -> v1::CordonNodeResponse;
    ClusterServiceClient.drain_node(DrainNodeRequest) -> v1::DrainNodeResponse;
    ClusterServiceClient.get_status(GetStatusRequest) -> v1::GetStatusResponse;
    ClusterServiceClient.list_recent_teleports(ListRecentTeleportsRequest) -> v1::ListRecentTeleportsResponse;
    ClusterServiceClient.list_region_loads(ListRegionLoadsRequest) -> v1::ListRegionLoadsResponse;
    ClusterServiceClient.move_region(MoveRegionRequest) -> v1::MoveRegionResponse;
    ClusterServiceClient.remove_coordinator(RemoveCoordinatorRequest) -> v1::RemoveCoordinatorResponse;
    ClusterServiceClient.retry_region(RetryRegionRequest) -> v1::RetryRegionResponse;
    ClusterServiceClient.uncordon_node(UncordonNodeRequest) -> v1::UncordonNodeResponse;
    OwnershipServiceClient.get_owner(GetOwnerRequest) -> v1::GetOwnerResponse;
    OwnershipServiceClient.list_regions(ListRegionsRequest) -> v1::ListRegionsResponse;
    OwnershipServiceClient.watch_regions(WatchRegionsRequest) -> Streaming<v1::WatchRegionsResponse>;
    WorldServiceClient.get_entity(GetEntityRequest) -> v1::GetEntityResponse;
    WorldServiceClient.get_schema(GetSchemaRequest) -> v1::GetSchemaResponse;
    WorldServiceClient.list_handoffs(ListHandoffsRequest) -> v1::ListHandoffsResponse;
    WorldServiceClient.spawn_entity(SpawnEntityRequest) -> v1::SpawnEntityResponse;
    WorldServiceClient.teleport_entity(TeleportEntityRequest) -> v1::TeleportEntityResponse;
}

impl Client {
    pub fn new(coordinators: Vec<Address>, timeout: Duration) -> Self {
        let coordinators = coordinators.into_iter().map(|address| (address, OnceCell::new())).collect();
        Self {
            env: system::env(),
            coordinators,
            current: AtomicUsize::new(0),
            timeout,
            connector: Connector::default(),
            key: None,
        }
    }

    pub fn fresh_id(&self) -> String {
        RequestId::from_bytes(random_uuid(self.env.random())).to_string()
    }

    pub async fn status(&self) -> Result<v1::GetStatusResponse> {
        self.get_status(v1::GetStatusRequest {}).await
    }

    /// Tries each coordinator once. That is safe because every write carries a request id.
    async fn call<In: Clone, Out>(
        &self,
        streams: bool,
        message: In,
        call: impl AsyncFn(Channel, Request<In>) -> Result<Response<Out>, Status>,
    ) -> Result<Out> {
        let (first, count) = (self.current.load(Ordering::Relaxed), self.coordinators.len());
        let (deadline, mut answered, mut cause) = (self.env.now() + self.timeout, None, String::new());
        for at in (first..first + count).map(|at| at % count) {
            let (address, channel) = &self.coordinators[at];
            let channel = match channel.get_or_try_init(|| self.connector.connect(address)).await {
                Ok(channel) => channel.clone(),
                Err(error) => {
                    cause = grpc::root_cause(&error);
                    continue;
                }
            };
            let (mut request, left) =
                (Request::new(message.clone()), deadline.saturating_duration_since(self.env.now()));
            self.key.clone().map(|key| request.metadata_mut().insert("authorization", key));
            if !streams {
                request.set_timeout(left);
            }
            let status = match self.env.timeout(left, call(channel, request)).await {
                Some(Ok(response)) => {
                    self.current.store(at, Ordering::Relaxed);
                    return Ok(response.into_inner());
                }
                Some(Err(status)) if status.code() != Code::Cancelled || self.env.now() < deadline => status,
                _ => bail!(Unknown(format!("{address} gave no answer within --timeout"))),
            };
            match (status.source(), status.code()) {
                (Some(source), _) => {
                    let hint = if self.connector.encrypts() { "" } else { " (if it has TLS, pass --tls-ca)" };
                    answered = Some(format!("lost {address}: {}{hint}", grpc::root_cause(source)));
                }
                (None, Code::Unavailable) => answered = Some(status.message().into()),
                (None, Code::DeadlineExceeded) => {
                    bail!(Unknown("there was no answer within --timeout".into()))
                }
                (None, Code::Unimplemented) => cause = "what listens there is not a coordinator".into(),
                (None, _) => bail!("{}", status.message()),
            }
        }
        let tried: Vec<_> = self.coordinators.iter().map(|(address, _)| address.as_str()).collect();
        Err(answered.map(|why| Unknown(why).into()).unwrap_or_else(|| {
            anyhow!(
                "cannot reach a coordinator at {}: {cause}; start one, or check --endpoint",
                tried.join(",")
            )
        }))
    }
}

/// The call may have taken effect.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unknown(String);

/// The next message of a stream.
pub async fn next<T>(stream: &mut Streaming<T>) -> Result<Option<T>> {
    stream.message().await.map_err(|status| match status.source() {
        Some(source) => anyhow!("lost the coordinator: {}", grpc::root_cause(source)),
        None => anyhow!("{}", status.message()),
    })
}
