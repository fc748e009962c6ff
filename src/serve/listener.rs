//! A bound port.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Result, anyhow, ensure};
use marchland_shared::{env::Env, net::Address, platform};
use tokio::net::{TcpListener, TcpStream, lookup_host};

/// What a port is for: its flag, and what it needs beyond loopback.
#[derive(Clone, Copy)]
pub struct Purpose(&'static str, &'static str);

pub struct Listener {
    pub socket: std::net::TcpListener,
    pub bound: SocketAddr,
    address: Address,
}

impl Listener {
    pub const CLUSTER: Purpose = Purpose("--listen", "--tls-cert and the other files of `marchland keygen`");
    pub const PLAY: Purpose = Purpose("--play-listen", "--play-tls-cert and --play-tls-key");
    pub const DEV: Purpose = Purpose("--listen", "a loopback address");

    /// `exposable` is whether it has TLS, or the operator's word that it needs none.
    pub async fn bind(address: &Address, Purpose(flag, cure): Purpose, exposable: bool) -> Result<Self> {
        let cannot = |error| anyhow!("cannot listen on {address}: {error}; choose another {flag}");
        let resolved: Vec<_> = lookup_host(address.as_str()).await.map_err(cannot)?.collect();
        ensure!(
            exposable || resolved.iter().all(|at| at.ip().is_loopback()),
            "{address} is not loopback, and nothing there would be encrypted or authenticated; \
             pass {cure}, or --insecure if the network is trusted"
        );
        let socket = TcpListener::bind(&*resolved).await.map_err(cannot)?.into_std()?;
        let bound = socket.local_addr()?;
        Ok(Self { socket, bound, address: address.with_port(bound.port()) })
    }

    /// The address that others are told. A process that listens everywhere is reached by its host's name.
    pub fn advertised(&self, given: Option<Address>) -> Result<Address> {
        match given {
            Some(given) => Ok(given),
            None if self.bound.ip().is_unspecified() => {
                format!("{}:{}", platform::host_name()?, self.bound.port())
                    .parse()
                    .map_err(anyhow::Error::msg)
            }
            None => Ok(self.address.clone()),
        }
    }
}

pub async fn accept(env: &Env, listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) if accepted.0.set_nodelay(true).is_ok() => return accepted,
            Ok(_gone) => {}
            // Out of file descriptors, most likely.
            Err(_) => env.sleep(Duration::from_millis(100)).await,
        }
    }
}
