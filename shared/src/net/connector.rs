//! Opening gRPC connections, with TLS or without.

use std::{io, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::{io::AsyncWriteExt, net::TcpStream, sync::watch};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::either::Either;
use tonic::transport::{Channel, Error, Uri};
use tower::{Service, service_fn};

use super::{
    Address,
    http2::{CONTROL, endpoint},
    tls::{self, TlsError},
};

type Connection = TokioIo<Either<TcpStream, TlsStream<TcpStream>>>;

/// Something listens at the address, but TLS could not be set up with it.
#[derive(Debug, thiserror::Error)]
#[error("the TLS handshake failed: {0}")]
struct HandshakeFailed(io::Error);

/// Opens connections. The default one does not encrypt.
#[derive(Clone, Default)]
pub struct Connector {
    tls: Option<watch::Receiver<Arc<ClientConfig>>>,
    to_members: bool,
    control: bool,
}

impl Connector {
    /// A connector for a caller of the API, which checks the server's host name.
    pub fn trusting(authorities: &[u8]) -> Result<Self, TlsError> {
        let (_, config) = watch::channel(tls::client(tls::authorities(authorities)?, None)?);
        Ok(Self { tls: Some(config), ..Self::default() })
    }

    /// A connector for a member of the cluster, whose TLS settings follow its files.
    pub fn member(config: watch::Receiver<Arc<ClientConfig>>) -> Self {
        Self { tls: Some(config), to_members: true, control: false }
    }

    /// Whether an error of [`Self::connect`] came from TLS, after the server had been reached.
    pub fn failed_in_handshake(error: &Error) -> bool {
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |&error| error.source());
        causes
            .filter_map(|cause| cause.downcast_ref::<io::Error>()?.get_ref())
            .any(|it| it.is::<HandshakeFailed>())
    }

    pub fn encrypts(&self) -> bool {
        self.tls.is_some()
    }

    /// A copy whose connections begin with [`CONTROL`], or do not.
    pub fn for_control(&self, control: bool) -> Self {
        Self { control, ..self.clone() }
    }

    pub async fn connect(&self, to: &Address) -> Result<Channel, Error> {
        endpoint(to)?.connect_with_connector(self.dialler()).await
    }

    pub fn lazily(&self, to: &Address) -> Result<Channel, Error> {
        Ok(endpoint(to)?.connect_with_connector_lazy(self.dialler()))
    }

    fn dialler(
        &self,
    ) -> impl Service<
        Uri,
        Response = Connection,
        Error = io::Error,
        Future = BoxFuture<'static, io::Result<Connection>>,
    > + Send
    + use<> {
        let this = self.clone();
        service_fn(move |to| this.clone().open(to).boxed())
    }

    async fn open(self, to: Uri) -> io::Result<Connection> {
        let mut connection = TcpStream::connect(to.authority().map_or("", |it| it.as_str())).await?;
        connection.set_nodelay(true)?;
        if self.control {
            connection.write_u8(CONTROL).await?;
        }
        let Some(config) = self.tls.map(|config| config.borrow().clone()) else {
            return Ok(TokioIo::new(Either::Left(connection)));
        };
        let host = to.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = if self.to_members {
            tls::member_name()
        } else {
            ServerName::try_from(host).map_err(io::Error::other)?
        };
        let secured = TlsConnector::from(config).connect(name, connection).await;
        Ok(TokioIo::new(Either::Right(secured.map_err(|cause| io::Error::other(HandshakeFailed(cause)))?)))
    }
}
