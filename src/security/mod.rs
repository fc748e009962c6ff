//! TLS and API keys.

mod admin_log;
mod database;
mod expiry;
mod files;
mod guard;
pub mod keygen;
mod keys;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail, ensure};
use axum::{Router, middleware::from_fn_with_state};
use marchland_shared::{
    env::Env,
    net::{
        Connector,
        tls::{self, Identity},
    },
};
use rustls::ServerConfig;
use tokio::{net::TcpStream, sync::watch};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::either::Either;

use self::keys::Keys;
pub use self::{database::database, files::File, guard::Member};
use crate::cli::ServerArgs;

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);

pub type Connection = Either<TcpStream, TlsStream<TcpStream>>;

/// A port's TLS, if it has any.
#[derive(Clone, Default)]
pub struct Acceptor(Option<watch::Receiver<Arc<ServerConfig>>>);

fn identity(files: &[File]) -> Result<Identity> {
    Ok(Identity {
        chain: files[0].parse(|pem| tls::certificates(pem.as_bytes()))?,
        key: files[1].parse(|pem| tls::key(pem.as_bytes()))?,
    })
}

fn authorities(file: &File) -> Result<Arc<rustls::RootCertStore>> {
    file.parse(|pem| tls::authorities(pem.as_bytes()))
}

impl Acceptor {
    /// The files are a certificate, its key, and perhaps the authorities of clients' certificates.
    pub fn following(env: &Env, files: Vec<PathBuf>) -> Result<Self> {
        let config = files::follow(env, files, |files| {
            let (identity, roots) = (identity(files)?, files.get(2).map(authorities).transpose()?);
            let config = files[1].parse(|_| {
                tls::server(&identity, roots)
                    .map_err(|error| anyhow!("it does not go with the certificate: {error}"))
            })?;
            match files.get(2) {
                Some(authorities) => [("member", &files[0]), ("authority", authorities)]
                    .into_iter()
                    .for_each(|(name, file)| expiry::show(name, file)),
                None => expiry::show("play", &files[0]),
            }
            Ok(config)
        });
        Ok(Self(Some(config?)))
    }

    pub fn encrypts(&self) -> bool {
        self.0.is_some()
    }

    pub async fn accept(&self, env: &Env, connection: TcpStream) -> Option<(Connection, Member)> {
        let Some(config) = self.0.as_ref().map(|config| config.borrow().clone()) else {
            return Some((Either::Left(connection), Member(false)));
        };
        let accepted = env.timeout(HANDSHAKE_LIMIT, TlsAcceptor::from(config).accept(connection)).await?;
        let connection =
            accepted.inspect_err(|error| tracing::debug!("refused a connection: {error}")).ok()?;
        let member = connection.get_ref().1.peer_certificates().is_some_and(tls::is_member);
        Some((Either::Right(connection), Member(member)))
    }
}

/// The TLS settings and keys of a process and its `--listen` port. By default there are none.
#[derive(Clone, Default)]
pub struct Security {
    pub acceptor: Acceptor,
    pub connector: Connector,
    keys: Option<watch::Receiver<Keys>>,
}

impl Security {
    pub fn new(env: &Env, args: &ServerArgs, needs_keys: bool) -> Result<Self> {
        let files: Vec<_> =
            [&args.tls_cert, &args.tls_key, &args.tls_ca].into_iter().flatten().cloned().collect();
        match (files.len(), &args.api_keys) {
            (0, None) => return Ok(Self::default()),
            (3, keys) if keys.is_some() || !needs_keys => {}
            (3, _) => {
                bail!("a coordinator with TLS needs --api-keys too; `marchland keygen DIR` makes that file")
            }
            _ => bail!("pass all of --tls-cert, --tls-key and --tls-ca; `marchland keygen DIR` makes them"),
        }
        let acceptor = Acceptor::following(env, files.clone())?;
        let client = files::follow(env, files, |files| {
            let identity = identity(files)?;
            files[0].parse(|_| {
                ensure!(
                    tls::is_member(&identity.chain),
                    "a member's certificate must have the name {}",
                    tls::MEMBER
                );
                Ok(())
            })?;
            Ok(tls::client(authorities(&files[2])?, Some(&identity))?)
        })?;
        let keys = match &args.api_keys {
            Some(path) => files::follow(env, vec![path.clone()], |files| files[0].parse(Keys::parse))?,
            None => watch::channel(Keys::default()).1,
        };
        Ok(Self { acceptor, connector: Connector::member(client), keys: Some(keys) })
    }

    pub fn guard(&self, routes: Router) -> Router {
        self.keys
            .iter()
            .fold(routes, |routes, keys| routes.layer(from_fn_with_state(keys.clone(), guard::guard)))
    }
}
