//! The API as gRPC routes, with health and reflection.

use std::time::Duration;

use axum::response::Response;
use marchland_proto::v1::{
    self, backup_service_server::BackupServiceServer, cluster_service_server::ClusterServiceServer,
    event_service_server::EventServiceServer, letter_service_server::LetterServiceServer,
    ownership_service_server::OwnershipServiceServer, player_service_server::PlayerServiceServer,
    world_service_server::WorldServiceServer,
};
use marchland_shared::model::Reason;
use tonic::{Code, Status, service::Routes};
use tonic_health::ServingStatus;
use tower::util::MapResponseLayer;

use super::{Api, budget::charge_until_sent};

const HEALTH_EVERY: Duration = Duration::from_millis(500);
/// The empty name is the server as a whole.
const SERVICES: [&str; 8] = [
    "",
    v1::event_service_server::SERVICE_NAME,
    v1::letter_service_server::SERVICE_NAME,
    v1::backup_service_server::SERVICE_NAME,
    v1::cluster_service_server::SERVICE_NAME,
    v1::ownership_service_server::SERVICE_NAME,
    v1::player_service_server::SERVICE_NAME,
    v1::world_service_server::SERVICE_NAME,
];

impl Api {
    pub fn routes(&self) -> Routes {
        let reflection = || {
            [
                v1::FILE_DESCRIPTOR_SET,
                tonic_health::pb::FILE_DESCRIPTOR_SET,
                tonic_types::pb::FILE_DESCRIPTOR_SET,
            ]
            .into_iter()
            .fold(tonic_reflection::server::Builder::configure(), |all, set| {
                all.register_encoded_file_descriptor_set(set)
            })
        };
        let (reporter, health) = tonic_health::server::health_reporter();
        let services = self.services.clone();
        self.services.env.spawn(async move {
            let mut reported = None;
            loop {
                let ready = services.groups.are_ready() && !services.stopping.is_cancelled();
                if reported.replace(ready) != Some(ready) {
                    let status = if ready { ServingStatus::Serving } else { ServingStatus::NotServing };
                    futures::future::join_all(SERVICES.map(|name| reporter.set_service_status(name, status)))
                        .await;
                }
                services.env.sleep(HEALTH_EVERY).await;
            }
        });
        let routes = Routes::new(OwnershipServiceServer::new(self.clone()))
            .add_service(WorldServiceServer::new(self.clone()))
            .add_service(ClusterServiceServer::new(self.clone()))
            .add_service(BackupServiceServer::new(self.clone()))
            .add_service(LetterServiceServer::new(self.clone()))
            .add_service(EventServiceServer::new(self.clone()))
            .add_service(PlayerServiceServer::new(self.clone()))
            .add_service(health)
            .add_service(reflection().build_v1().expect("the descriptors are built in"))
            .add_service(reflection().build_v1alpha().expect("the descriptors are built in"));
        routes
            .into_axum_router()
            .route_layer(MapResponseLayer::new(|response| charge_until_sent(blame_the_request(response))))
            .into()
    }
}

/// tonic reports a request that it cannot read as the server's fault. It is bad input like any other.
fn blame_the_request(response: Response) -> Response {
    let refusal = match Status::from_header_map(response.headers()) {
        Some(status) if status.code() == Code::OutOfRange && status.details().is_empty() => {
            Reason::OverLimit.because("the request is over 4 MiB; the limit for an entity is 1 MiB")
        }
        Some(status) if status.code() == Code::Internal && status.message().contains("recursion limit") => {
            Reason::OverLimit.because("a value is nested more than 16 deep")
        }
        Some(status) if status.code() == Code::Internal && status.message().contains("failed to decode") => {
            Reason::Malformed.because(status.message())
        }
        _ => return response,
    };
    Api::refuse(refusal).into_http()
}
