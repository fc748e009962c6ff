//! A client's connection, and the limits on it.

use std::time::Duration;

use futures::{
    StreamExt,
    stream::{BoxStream, SelectAll},
};
use marchland_proto::play::{CloseReason, Closed, PlayRequest, play_request, play_response};
use marchland_shared::{env::Env, rate_limit::RateLimit};

use super::writer::Writer;
use crate::topics::Listener;

const REQUESTS_A_SECOND: u32 = 100;
const BURST: u32 = 200;
/// How long a client may read nothing.
pub const READ_LIMIT: Duration = Duration::from_secs(10);

/// An error says why a message could not be read.
pub type Incoming = BoxStream<'static, Result<PlayRequest, String>>;

pub fn closed(reason: CloseReason, message: impl Into<String>) -> Closed {
    Closed { reason: reason.into(), message: message.into(), bookmark: Vec::new() }
}

/// The connection has ended, so nobody hears this.
pub fn hung_up() -> Closed {
    Closed::default()
}

pub fn too_slow() -> Closed {
    closed(CloseReason::TooSlow, "the client has read nothing for 10 s")
}

pub struct Requests {
    env: Env,
    incoming: SelectAll<Incoming>,
    pub rate_limit: RateLimit,
    /// For how many of the relay's pulses the client has sent nothing, if it sends keep-alives.
    pub silent_pulses: Option<u32>,
}

impl Requests {
    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<play_request::Kind, Closed> {
        loop {
            let request = self
                .incoming
                .next()
                .await
                .ok_or_else(hung_up)?
                .map_err(|why| closed(CloseReason::Malformed, why))?;
            if !self.rate_limit.take(1, self.env.now()) {
                return Err(closed(
                    CloseReason::Flooding,
                    format!("more than {REQUESTS_A_SECOND} requests a second"),
                ));
            }
            self.silent_pulses = self.silent_pulses.map(|_| 0);
            match request.kind {
                Some(play_request::Kind::KeepAlive(_)) => self.silent_pulses = Some(0),
                Some(kind) => return Ok(kind),
                // A request of a later protocol version has no kind here, and is ignored.
                None => {}
            }
        }
    }
}

pub struct Client<'a> {
    pub requests: Requests,
    pub out: &'a Writer,
    /// The version of the protocol that the client speaks.
    pub version: u32,
    /// Set once the character is known.
    pub listener: Option<Listener>,
}

impl<'a> Client<'a> {
    pub fn new(env: Env, incoming: Incoming, out: &'a Writer) -> Self {
        let mut rate_limit = RateLimit::empty(REQUESTS_A_SECOND, BURST, env.now());
        rate_limit.grant(BURST);
        // This polls the connection only once it has woken its task, and not for every frame that goes out.
        let incoming = futures::stream::select_all([incoming]);
        Self {
            requests: Requests { env, incoming, rate_limit, silent_pulses: None },
            out,
            version: 0,
            listener: None,
        }
    }

    pub async fn send(&mut self, kind: play_response::Kind) -> Result<(), Closed> {
        let sent = self.requests.env.timeout(READ_LIMIT, self.out.write(kind)).await;
        sent.ok_or_else(too_slow)?.map_err(|_| hung_up())
    }
}
