//! The dashboard's page, and the public calls that it makes, as JSON.

use axum::{
    Json, Router,
    body::Body,
    extract::{Query, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use futures::StreamExt;
use marchland_coordinator::Api;
use marchland_proto::v1::{
    self, cluster_service_server::ClusterService, ownership_service_server::OwnershipService,
};
use tonic::{Code, Request, Status};

macro_rules! files {
    ($($folder:literal: $($name:literal)*;)*) => {
        &[$($(($name, include_str!(concat!("../pages/", $folder, "/", $name))),)*)*]
    };
}

const FILES: &[(&str, &str)] = files! {
    "common":
        "base.css" "canvas.js" "dom.js" "icon.svg";
    "dashboard":
        "api.js" "arcs.js" "changes.js" "cluster.js" "colours.js" "dashboard.css"
        "format.js" "grid.js" "index.html" "land.js" "main.js" "map.js"
        "panels.js" "region.js" "viewport.js";
};

fn failure(status: &Status) -> Response {
    let code = if status.code() == Code::InvalidArgument {
        StatusCode::BAD_REQUEST
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    };
    (code, status.message().to_owned()).into_response()
}

fn json<T: serde::Serialize>(reply: Result<tonic::Response<T>, Status>) -> Response {
    reply.map_or_else(|status| failure(&status), |reply| Json(reply.into_inner()).into_response())
}

/// Streams region events as one JSON message a line, until the watch fails.
async fn watch(State(api): State<Api>) -> Response {
    match api.watch_regions(Request::new(v1::WatchRegionsRequest::default())).await {
        Ok(events) => {
            let events = events.into_inner().scan((), |(), event| std::future::ready(event.ok()));
            let lines = events.map(|event| serde_json::to_string(&event).map(|line| line + "\n"));
            ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response()
        }
        Err(status) => failure(&status),
    }
}

pub fn routes(api: Api, jaeger_url: Option<String>) -> Router {
    Router::new()
        .route(
            "/api/status",
            get(async |State(api): State<Api>| {
                json(api.get_status(Request::new(v1::GetStatusRequest {})).await)
            }),
        )
        .route(
            "/api/loads",
            get(async |State(api): State<Api>, Query(call)| {
                json(api.list_region_loads(Request::new(call)).await)
            }),
        )
        .route(
            "/api/teleports",
            get(async |State(api): State<Api>, Query(call)| {
                json(api.list_recent_teleports(Request::new(call)).await)
            }),
        )
        .route("/api/watch", get(watch))
        .route("/api/settings", get(Json(serde_json::json!({ "jaeger_url": jaeger_url }))))
        .with_state(api)
        .merge(super::page::routes(FILES, "'self'"))
}
