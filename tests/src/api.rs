//! A client of the public API, over a real or a simulated network.

use std::{
    collections::BTreeMap,
    error::Error,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, bail};
use marchland_proto::v1::{
    self, backup_service_client::BackupServiceClient, cluster_service_client::ClusterServiceClient,
    event_service_client::EventServiceClient, letter_service_client::LetterServiceClient,
    ownership_service_client::OwnershipServiceClient, player_service_client::PlayerServiceClient,
    world_service_client::WorldServiceClient,
};
use marchland_shared::{
    env::Env,
    model::{EntityId, random_uuid},
};
use tonic::{Code, Request, Response, Status, Streaming, body::Body, codegen::http};
use tower::util::BoxCloneSyncService;

pub type Transport = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>;

/// How long anything that must happen may take. It only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);
const ATTEMPT: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Api {
    pub env: Env,
    coordinators: Vec<Transport>,
    next: Arc<AtomicUsize>,
    /// Whether a call whose outcome is unknown is repeated, as the API's contract asks.
    insists: bool,
    acknowledged: Arc<AtomicU64>,
}

macro_rules! calls {
    ($($service:ident . $method:ident ($request:ident) -> $response:ty;)*) => {
        impl Api {$(
            pub async fn $method(&self, request: v1::$request) -> Result<$response, Status> {
                self.call(request, |to, request| async move { $service::new(to).$method(request).await }).await
            }
        )*}
    };
}

calls! {
    BackupServiceClient.audit_world(AuditWorldRequest) -> Streaming<v1::AuditWorldResponse>;
    BackupServiceClient.create_backup(CreateBackupRequest) -> Streaming<v1::CreateBackupResponse>;
    BackupServiceClient.restore_backup(RestoreBackupRequest) -> v1::RestoreBackupResponse;
    BackupServiceClient.restore_entity(RestoreEntityRequest) -> v1::RestoreEntityResponse;
    ClusterServiceClient.forget_node(ForgetNodeRequest) -> v1::ForgetNodeResponse;
    ClusterServiceClient.list_recent_teleports(ListRecentTeleportsRequest) -> v1::ListRecentTeleportsResponse;
    ClusterServiceClient.cordon_node(CordonNodeRequest) -> v1::CordonNodeResponse;
    ClusterServiceClient.uncordon_node(UncordonNodeRequest) -> v1::UncordonNodeResponse;
    ClusterServiceClient.drain_node(DrainNodeRequest) -> v1::DrainNodeResponse;
    ClusterServiceClient.finalize_upgrade(FinalizeUpgradeRequest) -> v1::FinalizeUpgradeResponse;
    ClusterServiceClient.get_status(GetStatusRequest) -> v1::GetStatusResponse;
    ClusterServiceClient.list_region_loads(ListRegionLoadsRequest) -> v1::ListRegionLoadsResponse;
    ClusterServiceClient.move_region(MoveRegionRequest) -> v1::MoveRegionResponse;
    ClusterServiceClient.profile_region(ProfileRegionRequest) -> v1::ProfileRegionResponse;
    ClusterServiceClient.remove_coordinator(RemoveCoordinatorRequest) -> v1::RemoveCoordinatorResponse;
    ClusterServiceClient.retry_region(RetryRegionRequest) -> v1::RetryRegionResponse;
    EventServiceClient.watch_events(WatchEventsRequest) -> Streaming<v1::WatchEventsResponse>;
    LetterServiceClient.drop_letter(DropLetterRequest) -> v1::DropLetterResponse;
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
    WorldServiceClient.list_entities(ListEntitiesRequest) -> v1::ListEntitiesResponse;
    WorldServiceClient.list_handoffs(ListHandoffsRequest) -> v1::ListHandoffsResponse;
    WorldServiceClient.get_thing(GetThingRequest) -> v1::GetThingResponse;
    WorldServiceClient.list_characters(ListCharactersRequest) -> v1::ListCharactersResponse;
    WorldServiceClient.list_instances(ListInstancesRequest) -> v1::ListInstancesResponse;
    WorldServiceClient.list_rows(ListRowsRequest) -> v1::ListRowsResponse;
    WorldServiceClient.publish(PublishRequest) -> v1::PublishResponse;
    WorldServiceClient.list_tickets(ListTicketsRequest) -> v1::ListTicketsResponse;
    WorldServiceClient.send_message(SendMessageRequest) -> v1::SendMessageResponse;
    WorldServiceClient.spawn_entity(SpawnEntityRequest) -> v1::SpawnEntityResponse;
    WorldServiceClient.teleport_entity(TeleportEntityRequest) -> v1::TeleportEntityResponse;
    WorldServiceClient.update_entity(UpdateEntityRequest) -> v1::UpdateEntityResponse;
}

fn is_unknown(status: &Status) -> bool {
    let codes = [Code::Unavailable, Code::DeadlineExceeded, Code::ResourceExhausted, Code::Cancelled];
    status.source().is_some() || codes.contains(&status.code())
}

impl Api {
    pub fn new(env: Env, coordinators: Vec<Transport>) -> Self {
        Self { env, coordinators, next: Arc::default(), insists: true, acknowledged: Arc::default() }
    }

    /// A client that makes each call once, so that any failure shows.
    pub fn strict(&self) -> Self {
        Self { insists: false, ..self.clone() }
    }

    /// A strict client of one coordinator, counting from 0.
    pub fn at(&self, coordinator: usize) -> Self {
        Self { coordinators: vec![self.coordinators[coordinator].clone()], ..self.strict() }
    }

    pub fn each(&self) -> impl Iterator<Item = Self> {
        (0..self.coordinators.len()).map(|at| self.at(at))
    }

    pub fn transport(&self) -> Transport {
        self.coordinators[self.next.fetch_add(1, Ordering::Relaxed) % self.coordinators.len()].clone()
    }

    pub fn acknowledged(&self) -> u64 {
        self.acknowledged.load(Ordering::Relaxed)
    }

    async fn call<In: Clone, Out, F: Future<Output = Result<Response<Out>, Status>>>(
        &self,
        message: In,
        call: impl Fn(Transport, Request<In>) -> F,
    ) -> Result<Out, Status> {
        let (began, mut backoff) = (self.env.now(), self.env.backoff());
        let limit = if self.insists { ATTEMPT } else { PATIENCE };
        loop {
            let mut request = Request::new(message.clone());
            request.set_timeout(limit);
            let answer = self.env.timeout(limit, call(self.transport(), request)).await;
            match answer.unwrap_or_else(|| Err(Status::deadline_exceeded("no answer"))) {
                Ok(response) => {
                    self.acknowledged.fetch_add(1, Ordering::Relaxed);
                    return Ok(response.into_inner());
                }
                Err(status) if self.insists && is_unknown(&status) && self.env.now() - began < PATIENCE => {}
                Err(status) => return Err(status),
            }
            backoff.pause().await;
        }
    }

    /// Waits until `check` passes, and fails with its last error if it never does.
    pub async fn eventually<T, F: Future<Output = Result<T>>>(
        &self,
        mut check: impl FnMut() -> F,
    ) -> Result<T> {
        let (began, mut backoff) = (self.env.now(), self.env.backoff());
        loop {
            match check().await {
                Err(_) if self.env.now() - began < PATIENCE => backoff.pause().await,
                result => return result.context("it never came to pass"),
            }
        }
    }

    pub fn id(&self) -> String {
        EntityId::from_bytes(random_uuid(self.env.random())).to_string()
    }

    pub fn number(&self, range: Range<i32>) -> i32 {
        range.start + (self.env.random() % range.len() as u128) as i32
    }

    pub fn pick<'a, T>(&self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.env.random() as usize % items.len().max(1))
    }

    /// For a random time of up to this many milliseconds.
    pub async fn pause(&self, millis: i32) {
        self.env.sleep(Duration::from_millis(self.number(0..millis) as u64)).await;
    }

    pub async fn status(&self) -> Result<v1::GetStatusResponse> {
        Ok(self.get_status(v1::GetStatusRequest {}).await?)
    }

    /// Waits until this many nodes hold a lease, and each of them answers. A lease outlasts a crash, and until it
    /// has ended, the process that takes the name has not joined.
    pub async fn wait_for_nodes(&self, count: usize) -> Result<()> {
        self.eventually(|| async {
            let status = self.status().await?;
            // A coordinator of the first release does not say who has answered.
            let answers = |node: &v1::Node| node.build.is_some() || status.upgrade.is_none();
            let is_up = |node: &&v1::Node| node.state() == v1::NodeState::Active && answers(node);
            let active = status.nodes.iter().filter(is_up).count();
            let formed = !status.stale && !status.cluster_id.is_empty();
            anyhow::ensure!(formed && active == count && status.nodes.len() == count, "{status:?}");
            Ok(())
        })
        .await
    }

    /// The ids of the coordinators that lead the directory and the store.
    pub async fn leaders(&self) -> Result<[usize; 2]> {
        self.eventually(|| async {
            let status = self.status().await?;
            let leader = |leads: fn(&&v1::Coordinator) -> bool| {
                status.coordinators.iter().find(leads).map(|it| it.id as usize)
            };
            let both = leader(|it| it.directory_leader).zip(leader(|it| it.store_leader));
            both.filter(|_| !status.stale).map(Into::into).context("no leader")
        })
        .await
    }

    /// Every region but the global one.
    pub async fn regions(&self) -> Result<Vec<v1::Region>> {
        let all = self
            .list_regions(v1::ListRegionsRequest { include_sections: true, ..Default::default() })
            .await?;
        Ok(all.regions.into_iter().filter(|region| region.kind() == v1::RegionKind::Spatial).collect())
    }

    /// Sends a message, and returns the reply.
    pub async fn send(
        &self,
        to: v1::send_message_request::To,
        message: impl serde::Serialize,
    ) -> Result<String> {
        let request = v1::SendMessageRequest {
            to: Some(to),
            json: serde_json::to_string(&message)?,
            request_id: self.id(),
        };
        Ok(self.send_message(request).await?.reply_json)
    }

    pub async fn entity(&self, id: &str) -> Result<v1::Entity> {
        self.get_entity(v1::GetEntityRequest { id: id.into() }).await?.entity.context("no entity")
    }

    /// Every entity of a class, or of all classes. One that is listed twice is an error.
    pub async fn entities(&self, class: &str) -> Result<BTreeMap<String, v1::Entity>> {
        let mut request = v1::ListEntitiesRequest { class_name: class.into(), ..Default::default() };
        let mut all = BTreeMap::new();
        loop {
            let page = self.list_entities(request.clone()).await?;
            for entity in page.entities {
                if let Some(twin) = all.insert(entity.id.clone(), entity) {
                    bail!("entity {} is listed twice", twin.id);
                }
            }
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return Ok(all);
            }
        }
    }

    pub async fn letters(&self) -> Result<Vec<v1::Letter>> {
        let (mut request, mut all) = (v1::ListLettersRequest::default(), Vec::new());
        loop {
            let page = self.list_letters(request.clone()).await?;
            all.extend(page.letters);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return Ok(all);
            }
        }
    }

    /// The events that are stored now, of these kinds or of all. If the stream breaks, it begins again.
    pub async fn events(&self, after: Option<u64>, kinds: &[&str]) -> Result<Vec<v1::Event>> {
        let (start, kinds) =
            (after.map(v1::watch_events_request::Start::AfterOffset), kinds.iter().map(|it| it.to_string()));
        let request = v1::WatchEventsRequest { start, kinds: kinds.collect() };
        self.eventually(|| async {
            let (mut stream, mut all) = (self.watch_events(request.clone()).await?, Vec::new());
            loop {
                let response =
                    self.env.timeout(ATTEMPT, stream.message()).await.context("the events stalled")??;
                let response = response.context("the events ended")?;
                all.extend(response.events);
                if response.caught_up {
                    return Ok(all);
                }
            }
        })
        .await
    }

    /// Has every entity that is set aside for a panic tick again.
    pub async fn retry_entities(&self) -> Result<()> {
        let held = self.list_letters(v1::ListLettersRequest::default()).await?.letters;
        for letter in held.into_iter().filter(|it| it.r#type() == v1::LetterType::Entity) {
            self.retry_letter(v1::RetryLetterRequest { id: letter.id, request_id: self.id() }).await?;
        }
        Ok(())
    }

    /// Runs an audit that totals the gold. If its stream breaks, it begins again.
    pub async fn audit(&self) -> Result<v1::AuditReport> {
        self.eventually(|| async {
            let mut stream =
                self.audit_world(v1::AuditWorldRequest { total_attributes: vec!["gold".into()] }).await?;
            loop {
                let response =
                    self.env.timeout(ATTEMPT, stream.message()).await.context("the audit stalled")??;
                if let Some(report) = response.context("the audit gave no report")?.report {
                    return Ok(report);
                }
            }
        })
        .await
    }

    pub async fn spawn(&self, request: v1::SpawnEntityRequest) -> Result<v1::Entity> {
        let request = v1::SpawnEntityRequest { request_id: self.id(), ..request };
        self.spawn_entity(request).await?.entity.context("no entity")
    }

    pub async fn teleport(&self, id: &str, to: v1::Location) -> Result<v1::Entity> {
        let request =
            v1::TeleportEntityRequest { request_id: self.id(), ..crate::requests::teleport(id, to) };
        self.teleport_entity(request).await?.entity.context("no entity")
    }

    pub async fn set(
        &self,
        id: &str,
        attribute: &str,
        value: impl Into<marchland::Value>,
    ) -> Result<v1::Entity> {
        let request = v1::UpdateEntityRequest {
            request_id: self.id(),
            ..crate::requests::update(id, attribute, value)
        };
        self.update_entity(request).await?.entity.context("no entity")
    }

    pub async fn delete(&self, id: &str) -> Result<(), Status> {
        self.delete_entity(v1::DeleteEntityRequest { id: id.into(), request_id: self.id() }).await.map(drop)
    }

    /// Loads one chunk of the default world, and returns the ticket's id.
    pub async fn load(&self, x: i32, z: i32) -> Result<String> {
        let request =
            v1::CreateTicketRequest { request_id: self.id(), ..crate::requests::ticket((x, z), (x, z)) };
        Ok(self.create_ticket(request).await?.ticket.context("no ticket")?.id)
    }

    pub async fn unload(&self, id: &str) -> Result<(), Status> {
        self.delete_ticket(v1::DeleteTicketRequest { id: id.into(), request_id: self.id() }).await.map(drop)
    }

    pub async fn relocate(&self, region_id: u64, node: &str) -> Result<Option<v1::Region>, Status> {
        Ok(self
            .move_region(v1::MoveRegionRequest { region_id, node: node.into(), request_id: self.id() })
            .await?
            .region)
    }

    /// Spawns a marker that keeps its chunk loaded, and moves its region to a node.
    pub async fn anchor(&self, at: v1::Location, node: &str) -> Result<v1::Entity> {
        let anchor = self
            .spawn(v1::SpawnEntityRequest { load_radius: 1, ..crate::requests::spawn("marker", at) })
            .await?;
        self.relocate(anchor.region_id, node).await?;
        self.entity(&anchor.id).await
    }
}
