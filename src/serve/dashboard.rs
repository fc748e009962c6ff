//! The dashboard's page, and the public calls that it makes, as JSON.

use axum::{
    Json, Router,
    body::Body,
    extract::{Query, State},
    http::{Extensions, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures::StreamExt;
use marchland_coordinator::Api;
use marchland_proto::v1::{
    self, cluster_service_server::ClusterService, letter_service_server::LetterService,
    ownership_service_server::OwnershipService, player_service_server::PlayerService,
    world_service_server::WorldService,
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
        "address.js" "api.js" "arcs.js" "changes.js" "cluster.js" "colours.js" "dashboard.css"
        "format.js" "grid.js" "feeds.js" "header.js" "index.html" "land.js" "letters.js" "lookup.js" "main.js" "map.js" "nodes.js" "players.js"
        "region.js" "regions.js" "selection.js" "viewport.js" "widgets.js";
};

fn failure(status: &Status) -> Response {
    let code = match status.code() {
        Code::InvalidArgument => StatusCode::BAD_REQUEST,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::FailedPrecondition => StatusCode::CONFLICT,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    (code, status.message().to_owned()).into_response()
}

fn json<T: serde::Serialize>(reply: Result<tonic::Response<T>, Status>) -> Response {
    reply.map_or_else(|status| failure(&status), |reply| Json(reply.into_inner()).into_response())
}

/// Streams region events as one JSON message a line, until the watch fails.
async fn watch(State(api): State<Api>, Query(call): Query<v1::WatchRegionsRequest>) -> Response {
    match api.watch_regions(Request::new(call)).await {
        Ok(events) => {
            let events = events.into_inner().scan((), |(), event| std::future::ready(event.ok()));
            let lines = events.map(|event| serde_json::to_string(&event).map(|line| line + "\n"));
            ([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response()
        }
        Err(status) => failure(&status),
    }
}

/// A route that takes a call's request from the query.
macro_rules! read {
    ($call:ident) => {
        get(async |State(api): State<Api>, Query(call)| json(api.$call(Request::new(call)).await))
    };
}

/// A route that takes it as JSON. The extensions say how the call is to be logged.
macro_rules! act {
    ($call:ident) => {
        post(async |State(api): State<Api>, extensions: Extensions, Json(call)| {
            json(api.$call(Request::from_parts(Default::default(), extensions, call)).await)
        })
    };
}

pub fn routes(api: Api, jaeger_url: Option<String>) -> Router {
    let status =
        async |State(api): State<Api>| json(api.get_status(Request::new(v1::GetStatusRequest {})).await);
    Router::new()
        .route("/api/status", get(status))
        .route("/api/loads", read!(list_region_loads))
        .route("/api/teleports", read!(list_recent_teleports))
        .route("/api/entity", read!(get_entity))
        .route("/api/characters", read!(list_characters))
        .route("/api/online", read!(list_online))
        .route("/api/account", read!(get_account))
        .route("/api/bans", read!(list_bans))
        .route("/api/letters", act!(list_letters))
        .route("/api/profile", act!(profile_region))
        .route("/api/kick", act!(kick_account))
        .route("/api/ban", act!(ban_account))
        .route("/api/unban", act!(unban_account))
        .route("/api/export", act!(export_account))
        .route("/api/erase", act!(erase_account))
        .route("/api/watch", get(watch))
        .route("/api/settings", get(Json(serde_json::json!({ "jaeger_url": jaeger_url }))))
        .with_state(api)
        .merge(super::page::routes(FILES, "'self'"))
}
