//! Who owns something, as callers and traces are told.

use minicbor::{Decode, Encode};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::RegionId;

/// A region, and the name of the node that runs it.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Owner {
    #[n(0)]
    pub region: RegionId,
    #[n(1)]
    pub node: String,
}

/// One end of a teleport.
#[derive(Clone, Copy)]
pub enum End {
    Source,
    Destination,
}

impl Owner {
    /// Records on a teleport's span that this is the owner of one of its ends.
    pub fn record_as(&self, end: End, span: &Span) {
        let (region, node) = match end {
            End::Source => ("marchland.source.region", "marchland.source.node"),
            End::Destination => ("marchland.destination.region", "marchland.destination.node"),
        };
        span.set_attribute(region, self.region.0.cast_signed());
        span.set_attribute(node, self.node.clone());
    }
}
