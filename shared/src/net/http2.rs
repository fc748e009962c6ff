//! The HTTP/2 settings of both ends of a connection, and reading its errors.

use std::{error::Error, time::Duration};

use tonic::{Status, transport::Server};

use super::Address;
use crate::protocol::Fault;

/// Calls on one connection. A client queues the rest.
const STREAMS: u32 = 32_768;
/// h2 takes a burst of small calls for an attack, and drops the connection, unless it has 512 bytes
/// of window for each. It does the same when more than 20 are cancelled at once, unless told otherwise.
const WINDOW: u32 = STREAMS * 1024;
/// Without pings, a peer that vanishes would hang a stream forever.
const PING_EVERY: Duration = Duration::from_secs(2);
const PING_LIMIT: Duration = Duration::from_secs(5);
const CONNECT_LIMIT: Duration = Duration::from_secs(2);

/// How Marchland's clients connect.
pub fn endpoint(address: &Address) -> Result<tonic::transport::Endpoint, tonic::transport::Error> {
    Ok(tonic::transport::Endpoint::from_shared(format!("http://{address}"))?
        .connect_timeout(CONNECT_LIMIT)
        .http2_keep_alive_interval(PING_EVERY)
        .keep_alive_timeout(PING_LIMIT)
        .initial_connection_window_size(WINDOW))
}

/// The byte before TLS or HTTP/2 on a connection for raft, leases or commits. It lets the far end serve that
/// connection on a thread that callers never use.
pub const CONTROL: u8 = 0;

/// How Marchland's processes listen.
pub fn server() -> Server {
    Server::builder()
        .initial_connection_window_size(WINDOW)
        .max_concurrent_streams(STREAMS)
        .http2_max_pending_accept_reset_streams(Some(STREAMS as usize))
        .http2_keepalive_interval(Some(PING_EVERY * 5))
        .http2_keepalive_timeout(Some(PING_LIMIT * 4))
}

/// The innermost cause, which is the one that says what happened.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

pub(super) fn fault(status: Status) -> Fault {
    Fault::Unreachable(
        status.source().map_or_else(|| format!("{:?}: {}", status.code(), status.message()), root_cause),
    )
}
