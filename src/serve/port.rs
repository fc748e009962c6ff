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
use tokio::{
    io::AsyncReadExt,
    net::{TcpListener, TcpStream},
    runtime::Handle,
    sync::mpsc,
};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tower::{Service, service_fn};

use super::{
    caller::Caller,
    listener::{Listener, accept},
    same_site::is_from_another_site,
};
use crate::security::{Member, Security};

/// How long the last replies get to leave. Peers' streams never end, so a stop cannot wait for all.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// How long a new connection may say nothing.
const GREETING_LIMIT: Duration = Duration::from_secs(30);
/// Connections that wait for their handshake, and that are in it.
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
        let listener = {
            let _inside = control.enter();
            TcpListener::from_std(listener.socket)?
        };
        control.spawn(over.clone().run_until_cancelled_owned(sort(
            env.clone(),
            listener,
            to_control,
            to_rest,
        )));
        let with_peers = |routes: Router| {
            Routes::from(routes).add_service(grpc::service(endpoint.clone())).into_axum_router()
        };
        let peers = http2::server().add_routes(security.guard(with_peers(Router::new())).into());
        let encrypts = security.acceptor.encrypts();
        let members = adopted(&env, &security, controls).filter(move |caller| {
            std::future::ready(!encrypts || matches!(caller, Ok(Caller { member: Member(true), .. })))
        });
        control.spawn(peers.serve_with_incoming_shutdown(members, over.clone().cancelled_owned()));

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
        let (server, callers) = (http2::server().accept_http1(true), adopted(&env, &security, rest));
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

type Door = mpsc::Sender<std::net::TcpStream>;

async fn sort(env: Env, listener: TcpListener, control: Door, rest: Door) {
    loop {
        let (mut connection, _) = accept(&env, &listener).await;
        let (env, control, rest) = (env.clone(), control.clone(), rest.clone());
        Handle::current().spawn(async move {
            let mut first = [0];
            env.timeout(GREETING_LIMIT, connection.peek(&mut first))
                .await?
                .ok()
                .filter(|count| *count > 0)?;
            let door = if first == [http2::CONTROL] {
                connection.read_u8().await.ok().map(|_| control)?
            } else {
                rest
            };
            door.try_send(connection.into_std().ok()?).ok()
        });
    }
}

/// Connections, for the runtime that polls this.
fn adopted(
    env: &Env,
    security: &Security,
    mut connections: mpsc::Receiver<std::net::TcpStream>,
) -> impl Stream<Item = io::Result<Caller>> + use<> {
    let (env, acceptor) = (env.clone(), security.acceptor.clone());
    let shake_hands = move |connection| {
        let (env, acceptor) = (env.clone(), acceptor.clone());
        async move { acceptor.accept(&env, TcpStream::from_std(connection).ok()?).await }
    };
    let accepted = stream::poll_fn(move |context| connections.poll_recv(context))
        .map(shake_hands)
        .buffer_unordered(ACCEPTED);
    accepted.filter_map(std::future::ready).map(|(connection, member)| Ok(Caller::new(connection, member)))
}
