//! A process's `--listen` port: gRPC, and the probes and metrics over HTTP.

use std::{io, sync::Arc, time::Duration};

use anyhow::Result;
use axum::{
    Router,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use futures::{FutureExt, Stream, StreamExt, future, stream};
use marchland_shared::{
    env::Env,
    net::{Endpoint, grpc, http2},
};
use tokio::{net::TcpListener, runtime::Handle, sync::mpsc};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tower::{Service, service_fn};

use super::{
    caller::Caller,
    door::{Door, Room},
    listener::Listener,
    runtimes,
    same_site::is_from_another_site,
};
use crate::security::Security;

/// How long the last replies get to leave. Peers' streams never end, so a stop cannot wait for all.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// Connections that wait for their server to take them up.
const ACCEPTED: usize = 1024;
const PAGE_REFUSED: &str = "a web page may not call this, unless it is this coordinator's dashboard, opened over TLS, at an IP address or at localhost\n";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Port {
    pub env: Env,
    pub listener: Listener,
    pub security: Security,
    /// The runtime for [control connections](http2::CONTROL).
    pub control: Handle,
}

impl Port {
    /// Serves for as long as `life` lasts.
    pub async fn serve(
        self,
        routes: Router,
        endpoint: Arc<dyn Endpoint>,
        life: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let Self { env, listener, security, control } = self;
        let ((to_control, controls), (to_rest, rest)) = (mpsc::channel(ACCEPTED), mpsc::channel(ACCEPTED));
        let over = CancellationToken::new();
        let door_thread = runtimes::thread("door")?;
        let listener = {
            let _inside = door_thread.enter();
            TcpListener::from_std(listener.socket)?
        };
        let door = Door {
            env: env.clone(),
            acceptor: security.acceptor.clone(),
            control: Room { runtime: control.clone(), callers: to_control },
            rest: Room { runtime: Handle::current(), callers: to_rest },
        };
        door_thread.spawn(over.clone().run_until_cancelled_owned(door.run(listener)));

        let with_peers = |routes: Router| {
            Routes::from(routes).add_service(grpc::service(endpoint.clone())).into_axum_router()
        };
        let peers = http2::server().add_routes(security.guard(with_peers(Router::new())).into());
        let encrypts = security.acceptor.encrypts();
        control.spawn(peers.serve_with_incoming_shutdown(incoming(controls), over.clone().cancelled_owned()));

        let (probed, measured) = (endpoint.clone(), endpoint.clone());
        let ready = async move || match probed.is_ready() {
            true => (StatusCode::OK, "ready\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
        };
        // gRPC clients read an empty 404 as UNIMPLEMENTED.
        let routes = with_peers(routes)
            .route("/healthz", get("alive\n"))
            .route("/readyz", get(ready))
            .route(
                "/metrics",
                get(async move || ([(header::CONTENT_TYPE, OPEN_METRICS)], measured.metrics())),
            )
            .fallback(async || StatusCode::NOT_FOUND);
        let mut routes = security.guard(routes).with_state(());
        let service = service_fn(move |request| match is_from_another_site(&request, encrypts) {
            true => future::ok((StatusCode::FORBIDDEN, PAGE_REFUSED).into_response()).left_future(),
            false => routes.call(request).right_future(),
        });
        let (server, callers) = (http2::server().accept_http1(true), incoming(rest));
        let mut server =
            std::pin::pin!(server.serve_with_incoming_shutdown(service, callers, over.cancelled()));
        let result = tokio::select! {
            result = life => result,
            ended = &mut server => return Ok(ended?),
        };
        over.cancel();
        env.timeout(LAST_WORDS, server).await;
        result
    }
}

fn incoming(mut callers: mpsc::Receiver<Caller>) -> impl Stream<Item = io::Result<Caller>> {
    stream::poll_fn(move |context| callers.poll_recv(context)).map(Ok)
}
