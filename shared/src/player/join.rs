//! Who to play as, and the way to a gateway.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use marchland_proto::play::{PlayRequest, PlayResponse, play_service_client::PlayServiceClient};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::{PlayError, Player};
use crate::{
    env::Env,
    net::{Address, Connector, http2},
    system,
};

/// Room for a frame with several of the largest chunks and entities.
const FRAME_BYTES: usize = 64 << 20;

pub type Responses = BoxStream<'static, Result<PlayResponse, String>>;

/// Connects once the stream is polled. An error is the connection's, and ends it.
pub trait Dial: Send + Sync + 'static {
    fn dial(&self, to: &Address, requests: mpsc::Receiver<PlayRequest>) -> Responses;
}

impl Dial for Connector {
    fn dial(&self, to: &Address, requests: mpsc::Receiver<PlayRequest>) -> Responses {
        let (connector, to) = (self.clone(), to.clone());
        let call = async move {
            let channel = connector.connect(&to).await.map_err(|error| http2::root_cause(&error))?;
            let mut client = PlayServiceClient::new(channel).max_decoding_message_size(FRAME_BYTES);
            let why = |status: tonic::Status| http2::root_cause(&status);
            Ok::<_, String>(
                client.play(ReceiverStream::new(requests)).await.map_err(why)?.into_inner().map_err(why),
            )
        };
        futures::stream::once(call).try_flatten().boxed()
    }
}

/// A login that has yet to be made.
#[derive(Clone)]
#[must_use]
pub struct Join {
    pub(super) gateways: String,
    pub(super) account: String,
    pub(super) secret: String,
    pub(super) character: String,
    pub(super) view_distance: u32,
    pub(super) version: u32,
    authority: Option<Vec<u8>>,
}

impl Join {
    /// `gateways` is one node's play address, or several with commas between.
    pub fn new(gateways: &str, account: &str) -> Self {
        let (secret, view_distance, authority) = Default::default();
        Self {
            gateways: gateways.into(),
            account: account.into(),
            secret,
            character: account.into(),
            view_distance,
            version: super::VERSION,
            authority,
        }
    }

    /// What the game's authentication hook is given.
    pub fn secret(self, secret: &str) -> Self {
        Self { secret: secret.into(), ..self }
    }

    /// Chooses the character, which is created if need be. By default it has the account's name.
    pub fn character(self, name: &str) -> Self {
        Self { character: name.into(), ..self }
    }

    /// Asks for a view distance of 2 to 32 chunks. By default the character keeps its setting.
    pub fn view_distance(self, chunks: u32) -> Self {
        Self { view_distance: chunks, ..self }
    }

    /// Speaks no later version of the protocol than this.
    #[doc(hidden)]
    pub fn protocol(self, version: u32) -> Self {
        Self { version, ..self }
    }

    /// Connects over TLS, and trusts the certificate authorities in this PEM text.
    pub fn tls(self, authorities: &[u8]) -> Self {
        Self { authority: Some(authorities.into()), ..self }
    }

    /// Returns once the character is in the world. Needs a tokio runtime.
    pub async fn enter(self) -> Result<Player, PlayError> {
        let connector = self.authority.as_deref().map(Connector::trusting).transpose();
        let connector = connector.map_err(|error| PlayError::Unreachable(error.to_string()))?;
        self.enter_over(system::env(), Arc::new(connector.unwrap_or_default())).await
    }

    #[doc(hidden)]
    pub async fn enter_over(self, env: Env, dial: Arc<dyn Dial>) -> Result<Player, PlayError> {
        Player::enter(self, env, dial).await
    }
}
