//! The gRPC client that loads both sides.
//!
//! It shares their cores, so what it costs draws each ratio towards 1. This is unary calls on bare HTTP/2.

use anyhow::{Context, Result, ensure};
use axum::{
    body::Bytes,
    http::{HeaderMap, HeaderValue, Request, Response, Uri, header},
};
use h2::{RecvStream, client::SendRequest};
use marchland_shared::system;
use prost::Message;
use tokio::net::TcpStream;

const WINDOW: u32 = 32 << 20;
/// A flag for compression, and the length.
const PREFIX_BYTES: usize = 5;

pub struct Client {
    streams: SendRequest<Bytes>,
    origin: Uri,
}

fn check(headers: &HeaderMap) -> Result<()> {
    ensure!(headers.get("grpc-status").is_none_or(|status| status == "0"), "{headers:?}");
    Ok(())
}

impl Client {
    pub async fn connect(address: &str) -> Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let (streams, connection) =
            h2::client::Builder::new().initial_connection_window_size(WINDOW).handshake(socket).await?;
        system::env().spawn(async { drop(connection.await) });
        Ok(Self { streams, origin: format!("http://{address}").parse()? })
    }

    /// Returns with the answer's body unread.
    pub async fn begin(&self, path: &'static str, message: &impl Message) -> Result<Response<RecvStream>> {
        let mut uri = self.origin.clone().into_parts();
        uri.path_and_query = Some(axum::http::uri::PathAndQuery::from_static(path));
        let head = Request::post(uri)
            .header(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"))
            .header(header::TE, HeaderValue::from_static("trailers"));
        let mut body = Vec::with_capacity(PREFIX_BYTES + message.encoded_len());
        body.push(0);
        body.extend(u32::try_from(message.encoded_len())?.to_be_bytes());
        message.encode(&mut body)?;

        let (response, mut stream) =
            self.streams.clone().ready().await?.send_request(head.body(())?, false)?;
        stream.send_data(body.into(), true)?;
        Ok(response.await?)
    }

    pub async fn call<Out: Message + Default>(
        &self,
        path: &'static str,
        message: &impl Message,
    ) -> Result<Out> {
        let ((head, mut stream), mut body) = (self.begin(path, message).await?.into_parts(), Vec::new());
        while let Some(data) = stream.data().await.transpose()? {
            stream.flow_control().release_capacity(data.len())?;
            body.extend_from_slice(&data);
        }
        check(&head.headers)?;
        check(&stream.trailers().await?.context("no trailers")?)?;
        Ok(Out::decode(body.get(PREFIX_BYTES..).context("no message")?)?)
    }
}
