//! A process's `--listen` port: gRPC and the HTTP probes.

use std::{net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use anyhow::{Result, anyhow, ensure};
use axum::{http::StatusCode, routing::get};
use marchland_shared::{
    env::Env,
    net::{Address, Endpoint, grpc},
};
use tokio::net::{TcpListener, lookup_host};
use tokio_util::sync::CancellationToken;
use tonic::{service::Routes, transport::server::TcpIncoming};

/// How long the last replies get to leave. Peers' streams never end, so a stop cannot wait for all.
const LAST_WORDS: Duration = Duration::from_millis(100);

pub struct Port {
    listener: TcpListener,
    bound: SocketAddr,
    address: Address,
}

impl Port {
    pub async fn bind(address: &Address, insecure: bool) -> Result<Self> {
        let cannot = |error| anyhow!("cannot listen on {address}: {error}; choose another --listen");
        let resolved: Vec<_> = lookup_host(address.as_str()).await.map_err(cannot)?.collect();
        ensure!(
            insecure || resolved.iter().all(|at| at.ip().is_loopback()),
            "{address} is not loopback, and nothing there would be encrypted or authenticated; \
             pass --insecure if the network is trusted"
        );
        let listener = TcpListener::bind(&*resolved).await.map_err(cannot)?;
        let bound = listener.local_addr()?;
        Ok(Self { listener, bound, address: address.with_port(bound.port()) })
    }

    pub fn advertised(&self, given: Option<Address>) -> Result<Address> {
        ensure!(
            given.is_some() || !self.bound.ip().is_unspecified(),
            "other processes cannot reach this one at {}; pass --advertise HOST:PORT",
            self.address
        );
        Ok(given.unwrap_or_else(|| self.address.clone()))
    }

    /// Serves for as long as `life` lasts.
    pub async fn serve(
        self,
        env: &Env,
        routes: Routes,
        endpoint: Arc<dyn Endpoint>,
        life: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let routes = routes.add_service(grpc::service(endpoint.clone())).into_axum_router();
        let ready = async move || match endpoint.is_ready() {
            true => (StatusCode::OK, "ready\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
        };
        // gRPC clients read an empty 404 as UNIMPLEMENTED.
        let routes = routes
            .route("/healthz", get("alive\n"))
            .route("/readyz", get(ready))
            .fallback(async || StatusCode::NOT_FOUND);
        let (incoming, over) =
            (TcpIncoming::from(self.listener).with_nodelay(Some(true)), CancellationToken::new());
        let server = grpc::server().accept_http1(true).add_routes(routes.into());
        let mut server = pin!(server.serve_with_incoming_shutdown(incoming, over.cancelled()));
        let result = tokio::select! {
            result = life => result,
            ended = &mut server => return Ok(ended?),
        };
        over.cancel();
        env.timeout(LAST_WORDS, server).await;
        result
    }
}
