//! Carrying a span to another process, or through the store to a later time.

use minicbor::{Decode, Encode};
use opentelemetry::{
    Context, SpanId, TraceFlags, TraceId,
    trace::{SpanContext, TraceContextExt, TraceState},
};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The identity of a span: what a W3C `traceparent` holds.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Trace {
    #[cbor(n(0), with = "minicbor::bytes")]
    trace: [u8; 16],
    #[cbor(n(1), with = "minicbor::bytes")]
    span: [u8; 8],
    #[n(2)]
    sampled: bool,
}

impl Trace {
    pub fn of(span: &Span) -> Option<Self> {
        Self::in_context(&span.context())
    }

    /// `None` if it is malformed, in which case the standard says to start a new trace.
    pub fn from_traceparent(header: &str) -> Option<Self> {
        use opentelemetry::propagation::{Extractor, TextMapPropagator};

        struct Header<'a>(&'a str);
        impl Extractor for Header<'_> {
            fn get(&self, key: &str) -> Option<&str> {
                (key == "traceparent").then_some(self.0)
            }

            fn keys(&self) -> Vec<&str> {
                vec!["traceparent"]
            }
        }
        let propagator = opentelemetry_sdk::propagation::TraceContextPropagator::new();
        Self::in_context(&propagator.extract_with_context(&Context::new(), &Header(header)))
    }

    fn in_context(context: &Context) -> Option<Self> {
        let span = context.span();
        let identity = span.span_context();
        identity.is_valid().then(|| Self {
            trace: identity.trace_id().to_bytes(),
            span: identity.span_id().to_bytes(),
            sampled: identity.is_sampled(),
        })
    }

    /// Whether spans beneath it would be thrown away, and so need not be made.
    pub fn is_unsampled(trace: Option<Self>) -> bool {
        trace.is_some_and(|trace| !trace.sampled)
    }

    /// A trace's id in hex, or nothing if there is no trace.
    pub fn id(trace: Option<Self>) -> String {
        trace.map(|trace| TraceId::from_bytes(trace.trace).to_string()).unwrap_or_default()
    }

    /// Makes a span that has not been entered yet a child of `parent`.
    pub fn adopt(parent: Option<Self>, span: Span) -> Span {
        if let Some(Self { trace, span: id, sampled }) = parent {
            let flags = TraceFlags::default().with_sampled(sampled);
            let parent = SpanContext::new(
                TraceId::from_bytes(trace),
                SpanId::from_bytes(id),
                flags,
                true,
                TraceState::NONE,
            );
            // This fails only where nothing records spans.
            let _ = span.set_parent(Context::new().with_remote_span_context(parent));
        }
        span
    }
}

pub fn mark_failed(span: &Span, why: &str) {
    span.set_status(opentelemetry::trace::Status::error(why.to_owned()));
}
