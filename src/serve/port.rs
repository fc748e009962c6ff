//! A process's `--listen` port: gRPC and the HTTP probes.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Result, anyhow, ensure};
use axum::{http::StatusCode, routing::get};
use futures::{Stream, StreamExt, stream};
use marchland_shared::{
    env::Env,
    net::{Address, Endpoint, grpc},
};
use tokio::{
    io::AsyncReadExt,
    net::{TcpListener, TcpStream, lookup_host},
    runtime::Handle,
    sync::mpsc,
};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

/// How long the last replies get to leave. Peers' streams never end, so a stop cannot wait for all.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// How long a new connection may say nothing.
const GREETING_LIMIT: Duration = Duration::from_secs(30);
const ACCEPTED: usize = 1024;

pub struct Port {
    listener: std::net::TcpListener,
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
        let listener = TcpListener::bind(&*resolved).await.map_err(cannot)?.into_std()?;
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

    /// Serves for as long as `life` lasts: [control connections](grpc::CONTROL) on `control`, and the rest here.
    pub async fn serve(
        self,
        env: &Env,
        control: &Handle,
        routes: Routes,
        endpoint: Arc<dyn Endpoint>,
        life: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let ((to_control, controls), (to_rest, rest)) = (mpsc::channel(ACCEPTED), mpsc::channel(ACCEPTED));
        let over = CancellationToken::new();
        let listener = {
            let _inside = control.enter();
            TcpListener::from_std(self.listener)?
        };
        control.spawn(over.clone().run_until_cancelled_owned(accept(
            env.clone(),
            listener,
            to_control,
            to_rest,
        )));
        let peers = grpc::server().add_service(grpc::service(endpoint.clone()));
        control.spawn(peers.serve_with_incoming_shutdown(adopted(controls), over.clone().cancelled_owned()));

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
        let server = grpc::server().accept_http1(true).add_routes(routes.into());
        let mut server = std::pin::pin!(server.serve_with_incoming_shutdown(adopted(rest), over.cancelled()));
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

async fn accept(env: Env, listener: TcpListener, control: Door, rest: Door) {
    loop {
        let Ok((mut connection, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            env.sleep(LAST_WORDS).await;
            continue;
        };
        let (env, control, rest) = (env.clone(), control.clone(), rest.clone());
        Handle::current().spawn(async move {
            let mut first = [0];
            env.timeout(GREETING_LIMIT, connection.peek(&mut first))
                .await?
                .ok()
                .filter(|count| *count > 0)?;
            let door = if first == [grpc::CONTROL] {
                connection.read_u8().await.ok().map(|_| control)?
            } else {
                rest
            };
            door.send(connection.set_nodelay(true).and(connection.into_std()).ok()?).await.ok()
        });
    }
}

/// Connections, for the runtime that polls this.
fn adopted(
    mut connections: mpsc::Receiver<std::net::TcpStream>,
) -> impl Stream<Item = io::Result<TcpStream>> {
    stream::poll_fn(move |context| connections.poll_recv(context)).map(TcpStream::from_std)
}
