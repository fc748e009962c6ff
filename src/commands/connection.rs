//! Calling whichever coordinator answers.

use std::{
    error::Error,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use anyhow::{Result, anyhow};
use futures::{StreamExt, stream::FuturesUnordered};
use marchland_proto::v1::{
    self, backup_service_client::BackupServiceClient, cluster_service_client::ClusterServiceClient,
    event_service_client::EventServiceClient, letter_service_client::LetterServiceClient,
    ownership_service_client::OwnershipServiceClient, player_service_client::PlayerServiceClient,
    world_service_client::WorldServiceClient,
};
use marchland_shared::{
    env::Env,
    model::{RequestId, random_uuid},
    net::{Address, Connector, http2},
    system,
};
use tokio::sync::OnceCell;
use tonic::{Code, Request, Response, Status, Streaming, metadata::AsciiMetadataValue, transport::Channel};
use tonic_types::StatusExt;

/// A coordinator that says nothing may be frozen, so after this long the next is asked as well.
const ASK_NEXT_AFTER: Duration = Duration::from_secs(2);

const START_ONE: &str = "start one, or check --endpoint";
const CHECK_TLS: &str = "check that it has TLS, that --tls-ca is the CA of its certificate, and that the certificate names this host";

/// Why one coordinator gave no answer, where another might.
enum Miss {
    /// The cause, and what to do about it.
    Unreachable(String, &'static str),
    /// The call may have taken effect.
    Unknown(String),
}

pub struct Client {
    pub env: Env,
    coordinators: Vec<(Address, OnceCell<Channel>)>,
    /// Which endpoint answered last.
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
    BackupServiceClient.confirm_backup(ConfirmBackupRequest) -> v1::ConfirmBackupResponse;
    BackupServiceClient.create_backup(CreateBackupRequest) -> Streaming<v1::CreateBackupResponse>;
    BackupServiceClient.restore_backup(RestoreBackupRequest) -> v1::RestoreBackupResponse;
    BackupServiceClient.restore_entity(RestoreEntityRequest) -> v1::RestoreEntityResponse;
    ClusterServiceClient.cordon_node(CordonNodeRequest) -> v1::CordonNodeResponse;
    ClusterServiceClient.drain_node(DrainNodeRequest) -> v1::DrainNodeResponse;
    ClusterServiceClient.finalize_upgrade(FinalizeUpgradeRequest) -> v1::FinalizeUpgradeResponse;
    ClusterServiceClient.forget_node(ForgetNodeRequest) -> v1::ForgetNodeResponse;
    ClusterServiceClient.get_status(GetStatusRequest) -> v1::GetStatusResponse;
    ClusterServiceClient.list_recent_teleports(ListRecentTeleportsRequest) -> v1::ListRecentTeleportsResponse;
    ClusterServiceClient.list_region_loads(ListRegionLoadsRequest) -> v1::ListRegionLoadsResponse;
    ClusterServiceClient.move_region(MoveRegionRequest) -> v1::MoveRegionResponse;
    ClusterServiceClient.profile_region(ProfileRegionRequest) -> v1::ProfileRegionResponse;
    ClusterServiceClient.remove_coordinator(RemoveCoordinatorRequest) -> v1::RemoveCoordinatorResponse;
    ClusterServiceClient.retry_region(RetryRegionRequest) -> v1::RetryRegionResponse;
    ClusterServiceClient.uncordon_node(UncordonNodeRequest) -> v1::UncordonNodeResponse;
    EventServiceClient.watch_events(WatchEventsRequest) -> Streaming<v1::WatchEventsResponse>;
    LetterServiceClient.drop_letter(DropLetterRequest) -> v1::DropLetterResponse;
    LetterServiceClient.get_letter(GetLetterRequest) -> v1::GetLetterResponse;
    LetterServiceClient.list_letters(ListLettersRequest) -> v1::ListLettersResponse;
    LetterServiceClient.retry_letter(RetryLetterRequest) -> v1::RetryLetterResponse;
    OwnershipServiceClient.get_owner(GetOwnerRequest) -> v1::GetOwnerResponse;
    OwnershipServiceClient.list_regions(ListRegionsRequest) -> v1::ListRegionsResponse;
    OwnershipServiceClient.watch_regions(WatchRegionsRequest) -> Streaming<v1::WatchRegionsResponse>;
    PlayerServiceClient.ban_account(BanAccountRequest) -> v1::BanAccountResponse;
    PlayerServiceClient.erase_account(EraseAccountRequest) -> v1::EraseAccountResponse;
    PlayerServiceClient.export_account(ExportAccountRequest) -> v1::ExportAccountResponse;
    PlayerServiceClient.get_account(GetAccountRequest) -> v1::GetAccountResponse;
    PlayerServiceClient.kick_account(KickAccountRequest) -> v1::KickAccountResponse;
    PlayerServiceClient.list_bans(ListBansRequest) -> v1::ListBansResponse;
    PlayerServiceClient.list_online(ListOnlineRequest) -> v1::ListOnlineResponse;
    PlayerServiceClient.unban_account(UnbanAccountRequest) -> v1::UnbanAccountResponse;
    WorldServiceClient.create_ticket(CreateTicketRequest) -> v1::CreateTicketResponse;
    WorldServiceClient.delete_entity(DeleteEntityRequest) -> v1::DeleteEntityResponse;
    WorldServiceClient.delete_ticket(DeleteTicketRequest) -> v1::DeleteTicketResponse;
    WorldServiceClient.get_entity(GetEntityRequest) -> v1::GetEntityResponse;
    WorldServiceClient.get_schema(GetSchemaRequest) -> v1::GetSchemaResponse;
    WorldServiceClient.list_characters(ListCharactersRequest) -> v1::ListCharactersResponse;
    WorldServiceClient.list_entities(ListEntitiesRequest) -> v1::ListEntitiesResponse;
    WorldServiceClient.list_handoffs(ListHandoffsRequest) -> v1::ListHandoffsResponse;
    WorldServiceClient.list_tickets(ListTicketsRequest) -> v1::ListTicketsResponse;
    WorldServiceClient.send_message(SendMessageRequest) -> v1::SendMessageResponse;
    WorldServiceClient.spawn_entity(SpawnEntityRequest) -> v1::SpawnEntityResponse;
    WorldServiceClient.teleport_entity(TeleportEntityRequest) -> v1::TeleportEntityResponse;
    WorldServiceClient.update_entity(UpdateEntityRequest) -> v1::UpdateEntityResponse;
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

    /// Asks each coordinator at most once, and takes the first answer. That is safe because every write
    /// carries a request id.
    async fn call<In: Clone, Out>(
        &self,
        streams: bool,
        message: In,
        call: impl AsyncFn(Channel, Request<In>) -> Result<Response<Out>, Status>,
    ) -> Result<Out> {
        let (first, count) = (self.current.load(Ordering::Relaxed), self.coordinators.len());
        let (deadline, mut answered, mut cause) = (self.env.now() + self.timeout, None, (String::new(), ""));
        let attempt = async |at: usize| {
            let (address, channel) = &self.coordinators[at];
            let channel = match channel.get_or_try_init(|| self.connector.connect(address)).await {
                Ok(channel) => channel.clone(),
                Err(error) => {
                    let cure = if Connector::failed_in_handshake(&error) { CHECK_TLS } else { START_ONE };
                    return Err(Miss::Unreachable(http2::root_cause(&error), cure));
                }
            };
            let mut request = Request::new(message.clone());
            self.key.clone().map(|key| request.metadata_mut().insert("authorization", key));
            if !streams {
                request.set_timeout(deadline.saturating_duration_since(self.env.now()));
            }
            match call(channel, request).await {
                Ok(response) => {
                    self.current.store(at, Ordering::Relaxed);
                    Ok(Ok(response.into_inner()))
                }
                Err(status) if status.code() == Code::Cancelled && self.env.now() >= deadline => {
                    Ok(Err(self.silent(at)))
                }
                Err(status) => self.judge(address, &status).map(Err),
            }
        };
        let (mut untried, mut asked) = ((first..first + count).map(|at| at % count), FuturesUnordered::new());
        let (patience, mut latest) = (ASK_NEXT_AFTER.min(self.timeout / (2 * count as u32)), first);
        loop {
            asked.extend(untried.next().inspect(|at| latest = *at).map(&attempt));
            let until = if untried.len() == 0 { deadline } else { deadline.min(self.env.now() + patience) };
            match self.env.timeout_at(until, asked.next()).await {
                Some(Some(Ok(answer))) => return answer,
                // A coordinator that is running says more about the cause than one that is not.
                Some(Some(Err(Miss::Unreachable(_, START_ONE)))) if !cause.0.is_empty() => {}
                Some(Some(Err(Miss::Unreachable(why, cure)))) => cause = (why, cure),
                Some(Some(Err(Miss::Unknown(why)))) => answered = Some(why),
                Some(None) => break,
                None if until == deadline => {
                    return Err(answered.map_or_else(|| self.silent(latest), |why| Unknown(why).into()));
                }
                None => {}
            }
        }
        let tried: Vec<_> = self.coordinators.iter().map(|(address, _)| address.as_str()).collect();
        Err(answered.map(|why| Unknown(why).into()).unwrap_or_else(|| {
            Unreachable(format!(
                "cannot reach a coordinator at {}: {}; {}",
                tried.join(","),
                cause.0,
                cause.1
            ))
            .into()
        }))
    }
}

impl Client {
    fn silent(&self, at: usize) -> anyhow::Error {
        Unknown(format!("{} gave no answer within --timeout", self.coordinators[at].0)).into()
    }

    /// The error to end with, unless another coordinator may do better.
    fn judge(&self, address: &Address, status: &Status) -> Result<anyhow::Error, Miss> {
        match (status.source(), status.code()) {
            (Some(source), _) => {
                let hint = if self.connector.encrypts() { "" } else { " (if it has TLS, pass --tls-ca)" };
                Err(Miss::Unknown(format!("lost {address}: {}{hint}", http2::root_cause(source))))
            }
            (None, Code::Unavailable) => Err(Miss::Unknown(status.message().into())),
            (None, Code::DeadlineExceeded) => {
                Ok(Unknown("there was no answer within --timeout".into()).into())
            }
            (None, Code::Unimplemented) => Err(Miss::Unreachable(
                "what listens there is not a coordinator, or is too old for this command".into(),
                "check --endpoint, or upgrade it",
            )),
            (None, _) => Ok(Refused::from(status).into()),
        }
    }
}

/// The error of a call that may have taken effect.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unknown(pub String);

/// The error of a call that no coordinator has taken.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(String);

/// The error of a call that has changed nothing.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refused {
    pub reason: String,
    pub message: String,
}

impl From<&Status> for Refused {
    fn from(status: &Status) -> Self {
        let reason = status.get_details_error_info().map_or(FAILED.into(), |info| info.reason);
        Self { reason, message: status.message().into() }
    }
}

/// The reason of an error that has no other.
const FAILED: &str = "FAILED";

/// What a program can tell an error by.
pub fn reason_of(error: &anyhow::Error) -> &str {
    match error.downcast_ref() {
        Some(Refused { reason, .. }) => reason,
        None if error.is::<Unknown>() => "OUTCOME_UNKNOWN",
        None if error.is::<Unreachable>() => "UNREACHABLE",
        None => FAILED,
    }
}

/// The next message of a stream.
pub async fn next<T>(stream: &mut Streaming<T>) -> Result<Option<T>> {
    stream.message().await.map_err(|status| match status.source() {
        Some(source) => anyhow!("lost the coordinator: {}", http2::root_cause(source)),
        None => Refused::from(&status).into(),
    })
}
