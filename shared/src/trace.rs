//! Carrying a span to another process, or through the store to a later time.

use std::{
    cell::Cell,
    sync::OnceLock,
    time::{Duration, SystemTime},
};

use minicbor::{Decode, Encode};
use opentelemetry::{
    Context, KeyValue, SpanId, TraceFlags, TraceId,
    trace::{Span as _, SpanContext, TraceContextExt, TraceState, Tracer},
};
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator, SdkTracer};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// Makes the spans that are known only afterwards, which `tracing` cannot. Unset in a process that exports none.
pub(crate) static TRACER: OnceLock<SdkTracer> = OnceLock::new();

thread_local! {
    /// The identity that this thread's next span is to have.
    static REPLACED: Cell<Option<Trace>> = const { Cell::new(None) };
}

/// Random ids, except for [`Trace::replace_root`].
#[derive(Debug, Default)]
pub(crate) struct Ids(RandomIdGenerator);

impl IdGenerator for Ids {
    fn new_trace_id(&self) -> TraceId {
        REPLACED.get().map_or_else(|| self.0.new_trace_id(), |it| TraceId::from_bytes(it.trace))
    }

    fn new_span_id(&self) -> SpanId {
        REPLACED.get().map_or_else(|| self.0.new_span_id(), |it| SpanId::from_bytes(it.span))
    }
}

/// A span that ends now, and was not known to be one when it began.
pub struct PastSpan {
    pub name: &'static str,
    /// Milliseconds since 1970.
    pub began_at: u64,
    pub attributes: Vec<(&'static str, String)>,
}

impl PastSpan {
    fn record(self, parent: &Context) {
        let Some(tracer) = TRACER.get() else { return };
        tracer
            .span_builder(self.name)
            .with_start_time(SystemTime::UNIX_EPOCH + Duration::from_millis(self.began_at))
            .with_attributes(self.attributes.into_iter().map(|(key, value)| KeyValue::new(key, value)))
            .start_with_context(tracer, parent)
            .end();
    }
}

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
        if let Some(parent) = parent {
            // This fails only where nothing records spans.
            let _ = span.set_parent(parent.as_context());
        }
        span
    }

    pub fn record_child(self, child: PastSpan) {
        child.record(&self.as_context());
    }

    /// Records a span under this identity. A span is exported when it ends, so one whose process was killed never is.
    pub fn replace_root(self, root: PastSpan) {
        if self.sampled {
            REPLACED.set(Some(self));
            root.record(&Context::new());
            REPLACED.set(None);
        }
    }

    fn as_context(self) -> Context {
        let (trace, span) = (TraceId::from_bytes(self.trace), SpanId::from_bytes(self.span));
        let flags = TraceFlags::default().with_sampled(self.sampled);
        Context::new().with_remote_span_context(SpanContext::new(trace, span, flags, true, TraceState::NONE))
    }
}

pub fn mark_failed(span: &Span, why: &str) {
    span.set_status(opentelemetry::trace::Status::error(why.to_owned()));
}
