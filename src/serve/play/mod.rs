//! A node's `--play-listen` port: the player protocol, the game's page, and nothing else.

mod origins;
mod proxy;
mod transports;

use std::{net::IpAddr, sync::Arc, time::Duration};

use anyhow::Result;
use axum::{
    Router,
    extract::Request,
    middleware::from_fn,
    routing::{get, post},
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use ipnet::IpNet;
use marchland_node::Gateway;
use marchland_shared::{env::Env, platform};
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tower::ServiceExt;

pub use self::origins::Origins;
use super::{
    admission::{Admission, Admitted},
    listener::{Listener, accept},
};
use crate::security::Acceptor;

/// How many connections are allowed beyond one for each player, for pages and for telling a client that the node is
/// full.
const SPARE_CONNECTIONS: usize = 256;
/// A connection that has no player for this long, or up to twice that, is closed.
const IDLE: Duration = Duration::from_secs(10);
/// How much is buffered for a connection in each direction.
const BUFFER_BYTES: usize = 64 << 10;
/// A client that has vanished is dropped once what it was sent has gone unacknowledged for this long.
const UNHEARD: Duration = Duration::from_secs(30);
const STREAMS: u32 = 64;
/// How many connections one address may have that have yet to ask to play.
const FOR_AN_ADDRESS: usize = 256;
const PROXY_HEADER_LIMIT: Duration = Duration::from_secs(5);
/// The TypeScript client. It is bundled ahead of time, so that building a game needs no Node.
const CLIENT: (&str, &str) = ("marchland.js", include_str!("marchland.js"));

pub struct PlayPort {
    pub env: Env,
    pub acceptor: Acceptor,
    pub gateway: Arc<Gateway>,
    pub origins: Origins,
    /// The load balancers whose connections begin with the PROXY protocol.
    pub proxies: Vec<IpNet>,
}

/// One connection to the play port.
struct Visitor {
    port: Arc<PlayPort>,
    address: IpAddr,
    /// Each of the connection's sessions holds a clone, so the count shows whether it has a player.
    playing: Arc<()>,
    /// Until its first session begins. From then on the gateway has its own limits.
    admitted: Mutex<Option<Admitted>>,
    _slot: OwnedSemaphorePermit,
}

impl PlayPort {
    pub fn start(
        self,
        listener: Listener,
        page: &'static [(&'static str, &'static str)],
        max_players: u32,
    ) -> Result<()> {
        // A game's own file of that name wins.
        let client = page.iter().all(|(name, _)| *name != CLIENT.0).then_some(CLIENT);
        let routes = super::page::routes(&[page, client.as_slice()].concat(), "ws: wss:")
            .route("/play", get(transports::web_socket))
            .route("/marchland.play.v1.PlayService/Play", post(transports::grpc))
            .route_layer(from_fn(origins::check));
        let (port, listener) = (Arc::new(self), TcpListener::from_std(listener.socket)?);
        let slots = Arc::new(Semaphore::new(max_players as usize + SPARE_CONNECTIONS));
        let admission = Admission::new(FOR_AN_ADDRESS);
        port.env.clone().spawn(async move {
            loop {
                let (mut connection, from) = accept(&port.env, &listener).await;
                let Ok(_slot) = slots.clone().try_acquire_owned() else { continue };
                let (env, port, admission, routes) =
                    (&port.env, port.clone(), admission.clone(), routes.clone());
                env.spawn(async move {
                    let Some(address) = port.client_of(&mut connection, from.ip().to_canonical()).await
                    else {
                        return;
                    };
                    let admitted @ Some(_) = admission.admit(address) else { return };
                    let visitor =
                        Visitor { port, address, playing: Arc::new(()), admitted: admitted.into(), _slot };
                    serve(visitor.into(), connection, routes).await;
                });
            }
        });
        Ok(())
    }

    /// Nobody else is believed, since an address is what failed logins are counted by.
    async fn client_of(&self, connection: &mut TcpStream, peer: IpAddr) -> Option<IpAddr> {
        if !self.proxies.iter().any(|proxies| proxies.contains(&peer)) {
            return Some(peer);
        }
        let client =
            self.env.timeout(PROXY_HEADER_LIMIT, proxy::read_client(connection, peer)).await.flatten();
        if client.is_none() {
            tracing::debug!(%peer, "a connection from one of --play-proxies has no PROXY header");
        }
        client
    }
}

impl Visitor {
    /// What a session keeps for as long as it lasts.
    fn begin_session(&self) -> Arc<()> {
        self.admitted.lock().take();
        self.playing.clone()
    }
}

/// Serves one connection. If it becomes a WebSocket, that outlives this function, and has its own deadlines.
async fn serve(visitor: Arc<Visitor>, connection: TcpStream, routes: Router) {
    let PlayPort { env, acceptor, .. } = &*visitor.port;
    platform::limit_unacknowledged(&connection, UNHEARD);
    let Some((connection, _)) = acceptor.accept(env, connection).await else { return };
    let marked = visitor.clone();
    let routes = routes.map_request(move |mut request: Request<_>| {
        request.extensions_mut().insert(marked.clone());
        request
    });
    let mut server = auto::Builder::new(TokioExecutor::new());
    server.http1().max_buf_size(BUFFER_BYTES);
    server
        .http2()
        .max_concurrent_streams(STREAMS)
        .initial_stream_window_size(BUFFER_BYTES as u32)
        .max_send_buf_size(BUFFER_BYTES);
    let idle = async {
        let mut looks = 0;
        while looks < 2 {
            env.sleep(IDLE).await;
            looks = if Arc::strong_count(&visitor.playing) > 1 { 0 } else { looks + 1 };
        }
    };
    tokio::select! {
        _ = server.serve_connection_with_upgrades(TokioIo::new(connection), TowerToHyperService::new(routes)) => {}
        () = idle => {}
    }
}
