//! A bot's connection. One machine runs thousands, so it reads only the head of each frame, and skips the world.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{SinkExt, StreamExt, TryStreamExt, stream};
use marchland_proto::{
    play::{self, PlayRequest, PlayResponse, play_response::Kind},
    v1,
};
use marchland_shared::{
    env::Env,
    net::{Address, Connector},
    player::{Dial, Responses},
};
use parking_lot::Mutex;
use prost::Message;
use tokio::{net::TcpStream, sync::mpsc};
use tokio_tungstenite::{
    client_async_with_config,
    tungstenite::{self, protocol::WebSocketConfig},
};

/// The most that one read takes. It first fills that much with zeros, and in version 3 most frames are under a hundred
/// bytes. In earlier versions a crowd's frames are far larger, and bots that read them in small pieces would fall behind.
const READ_BYTES: usize = 2 << 10;
const READ_BYTES_BEFORE_3: usize = 64 << 10;

/// What one bot has been sent since it was last asked.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub bytes: u64,
    pub frames: u64,
    /// The longest time between two frames.
    pub longest_gap: Duration,
    last_frame: Option<Instant>,
}

impl Traffic {
    /// Returns the figures so far, and starts anew. A gap that is still open counts as it stands.
    pub fn take(&mut self, now: Instant) -> Self {
        let open = self.last_frame.map_or(Duration::ZERO, |last| now - last);
        let taken = Self { longest_gap: self.longest_gap.max(open), ..*self };
        *self = Self { last_frame: self.last_frame.map(|_| now), ..Self::default() };
        taken
    }

    fn count(&mut self, bytes: usize, response: &PlayResponse, now: Instant) {
        self.bytes += bytes as u64;
        if let Some(Kind::Frame(_) | Kind::Update(_)) = response.kind {
            self.frames += 1;
            self.longest_gap =
                self.longest_gap.max(self.last_frame.replace(now).map_or(Duration::ZERO, |last| now - last));
        }
    }
}

/// The fields of a `PlayResponse` that a bot needs from a frame. Decoding skips the others.
#[derive(Message)]
struct Heads {
    #[prost(message, optional, tag = "1")]
    frame: Option<FrameHead>,
    #[prost(message, optional, tag = "12")]
    update: Option<UpdateHead>,
}

#[derive(Message)]
struct FrameHead {
    #[prost(message, optional, tag = "3")]
    location: Option<v1::Location>,
    #[prost(uint32, tag = "4")]
    view_distance: u32,
    #[prost(uint64, tag = "5")]
    last_input: u64,
    #[prost(uint32, tag = "7")]
    arrivals: u32,
    #[prost(uint64, tag = "8")]
    beat: u64,
}

#[derive(Message)]
struct UpdateHead {
    #[prost(message, optional, tag = "3")]
    location: Option<v1::Location>,
    #[prost(uint32, tag = "4")]
    view_distance: u32,
    #[prost(uint64, tag = "5")]
    last_input: u64,
    #[prost(uint32, tag = "6")]
    arrivals: u32,
    #[prost(uint64, tag = "7")]
    beat: u64,
}

/// `parts` holds the pieces of a large message that have come so far.
fn skim(bytes: &[u8], parts: &mut Vec<u8>) -> Result<PlayResponse, prost::DecodeError> {
    let kind = match Heads::decode(bytes)? {
        Heads { frame: Some(FrameHead { location, view_distance, last_input, arrivals, beat }), .. } => {
            Kind::Frame(play::Frame {
                location,
                view_distance,
                last_input,
                arrivals,
                beat,
                ..Default::default()
            })
        }
        Heads {
            update: Some(UpdateHead { location, view_distance, last_input, arrivals, beat }), ..
        } => Kind::Update(play::Update {
            location,
            view_distance,
            last_input,
            arrivals,
            beat,
            ..Default::default()
        }),
        _ => match PlayResponse::decode(bytes)? {
            PlayResponse { kind: Some(Kind::Part(part)) } => {
                parts.extend(part.data);
                return if part.last {
                    skim(&std::mem::take(parts), parts)
                } else {
                    Ok(PlayResponse::default())
                };
            }
            other => return Ok(other),
        },
    };
    Ok(PlayResponse { kind: Some(kind) })
}

pub struct BotLink {
    pub env: Env,
    /// With TLS a bot connects by gRPC, and reads everything. Otherwise it uses a WebSocket, which costs less.
    pub tls: Option<Connector>,
    pub protocol: u32,
    pub traffic: Arc<Mutex<Traffic>>,
}

impl Dial for BotLink {
    fn dial(&self, to: &Address, mut requests: mpsc::Receiver<PlayRequest>) -> Responses {
        let (env, traffic, to) = (self.env.clone(), self.traffic.clone(), to.clone());
        if let Some(connector) = &self.tls {
            let count = move |response: &PlayResponse| {
                traffic.lock().count(response.encoded_len(), response, env.now())
            };
            return connector.dial(&to, requests).inspect_ok(count).boxed();
        }
        let read_bytes = if self.protocol < 3 { READ_BYTES_BEFORE_3 } else { READ_BYTES };
        let connect = async move {
            let socket = TcpStream::connect(to.as_str()).await?;
            socket.set_nodelay(true)?;
            let config = WebSocketConfig::default().read_buffer_size(read_bytes);
            let (socket, _) =
                client_async_with_config(format!("ws://{to}/play"), socket, Some(config)).await?;
            let ((mut sink, messages), mut parts) = (socket.split(), Vec::new());
            env.spawn(async move {
                while let Some(request) = requests.recv().await
                    && sink.send(tungstenite::Message::binary(request.encode_to_vec())).await.is_ok()
                {
                }
            });
            let read = move |message: Result<tungstenite::Message, tungstenite::Error>| {
                let tungstenite::Message::Binary(bytes) = message.map_err(|error| error.to_string())? else {
                    return Ok(PlayResponse::default());
                };
                let response = skim(&bytes, &mut parts).map_err(|error| error.to_string())?;
                traffic.lock().count(bytes.len(), &response, env.now());
                Ok(response)
            };
            Ok::<_, tungstenite::Error>(messages.map(read))
        };
        stream::once(connect).map_err(|error| error.to_string()).try_flatten().boxed()
    }
}
