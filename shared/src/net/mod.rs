//! The network between a cluster's processes: a narrow trait, typed calls over it, and gRPC under it.

mod connector;
mod coordinators;
mod exchange;
pub mod grpc;
pub mod http2;
mod parts;
mod peers;
pub mod tls;

use std::net::IpAddr;

use async_trait::async_trait;
pub use marchland_proto::peer::{CallRequest, CallResponse, SendRequest};

pub use self::{
    connector::Connector,
    coordinators::Coordinators,
    peers::{Hints, Peers, serve},
};
pub use crate::model::Address;
use crate::protocol::Fault;

/// What an address counts under in a limit. One IPv6 customer commonly has a whole /64.
pub fn customer(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
        address => address,
    }
}

/// How a process reaches others. It may drop, repeat, delay and reorder.
#[async_trait]
pub trait Network: Send + Sync + 'static {
    /// Makes one call. The caller sets the deadline.
    async fn call(&self, to: &Address, request: CallRequest) -> Result<CallResponse, Fault>;
    /// Sends a message that has no reply, and never waits.
    fn send(&self, to: &Address, message: SendRequest);
}

/// What answers the calls that reach a process.
#[async_trait]
pub trait Endpoint: Send + Sync + 'static {
    async fn answer(&self, request: CallRequest) -> CallResponse;
    fn receive(&self, _message: SendRequest) {}
    /// Whether the process can do its work now.
    fn is_ready(&self) -> bool;
    /// The process's metrics, as OpenMetrics text.
    fn metrics(&self) -> String;
}
