//! The player protocol over a gRPC stream, and over a WebSocket.

use std::{
    future::ready,
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::{
    Extension,
    extract::{
        Request, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    http::Uri,
    response::{IntoResponse, Response},
};
use futures::{SinkExt, Stream, StreamExt, stream};
use marchland_node::{HungUp, Incoming, Outgoing};
use marchland_proto::play::{PlayRequest, play_request::Kind};
use marchland_shared::model::limits::REQUEST_BYTES;
use prost::Message as _;
use tonic::{Status, Streaming, server::Grpc};
use tonic_prost::ProstCodec;

use super::Visitor;

/// Messages that are ready together go out in one write, up to this size.
const WRITE_BYTES: usize = 16 << 10;
/// Closing with requests unread resets the connection, which could take the last message with it.
const LINGER: Duration = Duration::from_secs(1);

pub const RESUME_ONLY: &str = "/play?resume";

impl Visitor {
    /// The connection counts as having a player for as long as what this returns is kept.
    fn incoming(
        &self,
        requests: impl Stream<Item = Result<PlayRequest, String>> + Send + 'static,
    ) -> Incoming {
        let playing = self.begin_session();
        requests.inspect(move |_| _ = Arc::as_ptr(&playing)).boxed()
    }
}

pub(super) async fn grpc(Extension(visitor): Extension<Arc<Visitor>>, request: Request) -> Response {
    let play = tower::service_fn(move |call: tonic::Request<Streaming<PlayRequest>>| {
        let requests = call.into_inner().map(|request| request.map_err(|status| status.message().into()));
        let responses = visitor.port.gateway.connect(visitor.address, visitor.incoming(requests));
        let responses = responses.flat_map(|it| stream::iter(it.as_protobuf())).map(Ok);
        ready(Ok::<_, Status>(tonic::Response::new(responses)))
    });
    let mut server =
        Grpc::new(ProstCodec::<Outgoing, PlayRequest>::default()).max_decoding_message_size(REQUEST_BYTES);
    server.streaming(play, request).await.into_response()
}

pub(super) async fn web_socket(
    Extension(visitor): Extension<Arc<Visitor>>,
    uri: Uri,
    upgrade: WebSocketUpgrade,
) -> Response {
    let may_log_in = uri.path_and_query().is_none_or(|path| path != RESUME_ONLY);
    let upgrade = upgrade
        .max_message_size(REQUEST_BYTES)
        .max_frame_size(REQUEST_BYTES)
        .read_buffer_size(4096)
        .write_buffer_size(WRITE_BYTES);
    upgrade.on_upgrade(async move |socket| converse(&visitor, socket, may_log_in).await)
}

async fn converse(visitor: &Visitor, socket: WebSocket, may_log_in: bool) {
    let (env, (sink, messages), binary) = (&visitor.port.env, socket.split(), Arc::new(OnceLock::new()));
    let form = binary.clone();
    let read = move |message: Result<Message, axum::Error>| {
        let message = message.map_err(|error| error.to_string())?;
        // A ping counts as a request of no kind, so that the limit on requests covers pings too.
        let (is_binary, request) = match message {
            Message::Text(text) => (false, from_json(&text).map_err(|error| error.to_string())),
            Message::Binary(bytes) => (true, PlayRequest::decode(bytes).map_err(|error| error.to_string())),
            _ => return Ok(PlayRequest::default()),
        };
        form.get_or_init(|| is_binary);
        match request? {
            PlayRequest { kind: Some(Kind::Login(_)) } if !may_log_in => {
                Err(format!("{RESUME_ONLY} takes no Login"))
            }
            request => Ok(request),
        }
    };
    let write = move |outgoing: Outgoing| {
        let messages: Vec<_> = match binary.get() {
            None if outgoing.is_keep_alive() => Vec::new(),
            Some(true) => outgoing.as_protobuf().map(|it| Message::binary(it.encode_to_vec())).collect(),
            _ => outgoing.as_json().into_iter().map(Message::text).collect(),
        };
        stream::iter(messages).map(Ok)
    };
    let (incoming, outbound) =
        (visitor.incoming(messages.map(read)), sink.with_flat_map(write).sink_map_err(|_| HungUp));
    if let Some(mut outbound) =
        visitor.port.gateway.serve(visitor.address, incoming, Box::pin(outbound)).await
    {
        tokio::join!(env.timeout(LINGER, outbound.close()), env.sleep(LINGER));
    }
}

/// In proto3's JSON a field that is `null` is unset. The generated readers know that only of messages.
fn from_json(text: &str) -> serde_json::Result<PlayRequest> {
    fn drop_nulls(json: &mut serde_json::Value) {
        if let Some(fields) = json.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
    }
    let mut json = serde_json::from_str(text)?;
    drop_nulls(&mut json);
    serde_json::from_value(json)
}
