//! `WorldService`.

use marchland_proto::v1::{self, world_service_server::WorldService};
use marchland_shared::trace::Trace;
use tonic::Request;
use tracing::{field, info_span};

use super::{
    Api,
    budget::charged,
    call::{Reply, caller_trace},
    present,
};

#[tonic::async_trait]
impl WorldService for Api {
    async fn spawn_entity(&self, request: Request<v1::SpawnEntityRequest>) -> Reply<v1::SpawnEntityResponse> {
        self.serve(request, |request| self.spawn(request)).await
    }

    async fn get_entity(&self, request: Request<v1::GetEntityRequest>) -> Reply<v1::GetEntityResponse> {
        self.serve(request, |request| self.entity(request)).await.map(charged)
    }

    async fn list_entities(
        &self,
        request: Request<v1::ListEntitiesRequest>,
    ) -> Reply<v1::ListEntitiesResponse> {
        self.serve(request, |request| self.entities(request)).await.map(charged)
    }

    async fn update_entity(
        &self,
        request: Request<v1::UpdateEntityRequest>,
    ) -> Reply<v1::UpdateEntityResponse> {
        self.serve(request, |request| self.update(request)).await
    }

    async fn delete_entity(
        &self,
        request: Request<v1::DeleteEntityRequest>,
    ) -> Reply<v1::DeleteEntityResponse> {
        self.serve(request, |request| self.delete(request)).await
    }

    async fn teleport_entity(
        &self,
        request: Request<v1::TeleportEntityRequest>,
    ) -> Reply<v1::TeleportEntityResponse> {
        let span =
            info_span!(parent: None, "teleport", otel.kind = "server", marchland.entity = field::Empty);
        let span = Trace::adopt(caller_trace(request.metadata()).as_ref(), span);
        self.serve_in(&span, request, |request| self.teleport(request, &span)).await
    }

    async fn send_message(&self, request: Request<v1::SendMessageRequest>) -> Reply<v1::SendMessageResponse> {
        self.serve(request, |request| self.message(request)).await
    }

    async fn get_thing(&self, request: Request<v1::GetThingRequest>) -> Reply<v1::GetThingResponse> {
        self.serve(request, |request| self.thing(request)).await.map(charged)
    }

    async fn list_rows(&self, request: Request<v1::ListRowsRequest>) -> Reply<v1::ListRowsResponse> {
        self.serve(request, |request| self.rows(request)).await.map(charged)
    }

    async fn publish(&self, request: Request<v1::PublishRequest>) -> Reply<v1::PublishResponse> {
        self.serve(request, |request| self.announce(request)).await
    }

    async fn list_characters(
        &self,
        request: Request<v1::ListCharactersRequest>,
    ) -> Reply<v1::ListCharactersResponse> {
        self.serve(request, |request| self.characters(request)).await
    }

    async fn list_instances(
        &self,
        request: Request<v1::ListInstancesRequest>,
    ) -> Reply<v1::ListInstancesResponse> {
        self.serve(request, |request| self.instances(request)).await
    }

    async fn list_handoffs(
        &self,
        request: Request<v1::ListHandoffsRequest>,
    ) -> Reply<v1::ListHandoffsResponse> {
        self.serve(request, |request| self.handoffs(request)).await
    }

    async fn create_ticket(
        &self,
        request: Request<v1::CreateTicketRequest>,
    ) -> Reply<v1::CreateTicketResponse> {
        self.serve(request, |request| self.add_ticket(request)).await
    }

    async fn delete_ticket(
        &self,
        request: Request<v1::DeleteTicketRequest>,
    ) -> Reply<v1::DeleteTicketResponse> {
        self.serve(request, |request| self.remove_ticket(request)).await
    }

    async fn list_tickets(&self, request: Request<v1::ListTicketsRequest>) -> Reply<v1::ListTicketsResponse> {
        self.serve(request, |request| self.tickets(request)).await
    }

    async fn get_schema(&self, request: Request<v1::GetSchemaRequest>) -> Reply<v1::GetSchemaResponse> {
        self.serve(request, |_| async {
            self.catch_up().await?;
            Ok(v1::GetSchemaResponse { manifest: Some(present::manifest(&*self.manifest().await?)) })
        })
        .await
    }
}
