//! `probe`: asking a server on this machine whether it is ready, for an image that has no other tool.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use axum::http::Request;
use marchland_shared::{
    net::{Connector, http2::root_cause, tls},
    system,
};
use tokio::sync::watch;
use tonic::body::Body;
use tower::ServiceExt;

use crate::{cli::ProbeArgs, security::File};

const LIMIT: Duration = Duration::from_secs(5);

pub async fn probe(ProbeArgs { listen, tls_ca }: ProbeArgs) -> Result<()> {
    // It checks for the members' name, since a server's certificate need not name loopback.
    let trusting = |path: std::path::PathBuf| {
        File::read(&path)?.parse(|pem| tls::client(tls::authorities(pem.as_bytes())?, None))
    };
    let connector = tls_ca
        .map(trusting)
        .transpose()?
        .map_or_else(Connector::default, |config| Connector::member(watch::channel(config).1));
    let address = listen.on_loopback();
    let ask = async {
        let unreachable =
            |error: tonic::transport::Error| anyhow!("cannot reach {address}: {}", root_cause(&error));
        let channel = connector.connect(&address).await.map_err(unreachable)?;
        channel.oneshot(Request::get("/readyz").body(Body::empty())?).await.map_err(unreachable)
    };
    let response = system::env()
        .timeout(LIMIT, ask)
        .await
        .with_context(|| format!("{address} gave no answer in {LIMIT:?}"))??;
    ensure!(
        response.status().is_success(),
        "{address} is not ready: a coordinator needs a quorum, and a node its lease"
    );
    Ok(())
}
