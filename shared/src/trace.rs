//! Carrying a span to another process, or through the store to a later time.

use std::{
    cell::Cell,
    sync::OnceLock,
    time::{Duration, SystemTime},
};

use itertools::Itertools;
use minicbor::{Decode, Encode};
use opentelemetry::{
    Context, KeyValue, SpanId, TraceFlags, TraceId,
    propagation::TextMapPropagator,
    trace::{Span as _, SpanContext, TraceContextExt, TraceState, Tracer},
};
use opentelemetry_sdk::{
    propagation::TraceContextPropagator,
    trace::{IdGenerator, RandomIdGenerator, SdkTracer},
};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// Makes the spans that are known only afterwards, which `tracing` cannot. Unset in a process that exports none.
pub(crate) static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// How much of a `tracestate` is kept. It is stored with each teleport, and this is the least that the standard asks for.
const STATE_BYTES: usize = 512;

thread_local! {
    /// The identity that this thread's next span is to have.
    static REPLACED: Cell<Option<(TraceId, SpanId)>> = const { Cell::new(None) };
}

/// Random ids, except for [`Trace::replace_root`].
#[derive(Debug, Default)]
pub(crate) struct Ids(RandomIdGenerator);

impl IdGenerator for Ids {
    fn new_trace_id(&self) -> TraceId {
        REPLACED.get().map_or_else(|| self.0.new_trace_id(), |(trace, _)| trace)
    }

    fn new_span_id(&self) -> SpanId {
        REPLACED.get().map_or_else(|| self.0.new_span_id(), |(_, span)| span)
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

/// The identity of a span: what a W3C `traceparent` and `tracestate` hold.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Trace {
    #[cbor(n(0), with = "minicbor::bytes")]
    trace: [u8; 16],
    #[cbor(n(1), with = "minicbor::bytes")]
    span: [u8; 8],
    #[n(2)]
    sampled: bool,
    #[n(3)]
    state: Option<Box<str>>,
}

impl Trace {
    pub fn of(span: &Span) -> Option<Self> {
        Self::in_context(&span.context())
    }

    /// `None` if `parent` is malformed, in which case the standard says to start a new trace. `state` may have come in
    /// several headers, and its last entries are dropped if it is too long.
    pub fn from_headers<'a>(parent: &str, state: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut bytes = 0;
        let entries = state.flat_map(|header| header.split(',')).map(str::trim).filter(|it| !it.is_empty());
        let state = entries
            .take_while(|entry| {
                bytes += entry.len() + 1;
                bytes <= STATE_BYTES + 1
            })
            .join(",");
        #[expect(clippy::disallowed_types, reason = "it is only looked up in")]
        let headers = std::collections::HashMap::from([
            ("traceparent".into(), parent.into()),
            ("tracestate".into(), state),
        ]);
        Self::in_context(&TraceContextPropagator::new().extract_with_context(&Context::new(), &headers))
    }

    fn in_context(context: &Context) -> Option<Self> {
        let span = context.span();
        let identity = span.span_context();
        identity.is_valid().then(|| Self {
            trace: identity.trace_id().to_bytes(),
            span: identity.span_id().to_bytes(),
            sampled: identity.is_sampled(),
            state: Some(identity.trace_state().header()).filter(|state| !state.is_empty()).map(Into::into),
        })
    }

    /// Whether spans beneath it would be thrown away, and so need not be made.
    pub fn is_unsampled(trace: Option<&Self>) -> bool {
        trace.is_some_and(|trace| !trace.sampled)
    }

    /// A trace's id in hex, or nothing if there is no trace.
    pub fn id(trace: Option<&Self>) -> String {
        trace.map(|trace| TraceId::from_bytes(trace.trace).to_string()).unwrap_or_default()
    }

    /// Makes a span that has not been entered yet a child of `parent`.
    pub fn adopt(parent: Option<&Self>, span: Span) -> Span {
        if let Some(parent) = parent {
            // This fails only where nothing records spans.
            let _ = span.set_parent(parent.as_context());
        }
        span
    }

    pub fn record_child(&self, child: PastSpan) {
        child.record(&self.as_context());
    }

    /// Records a span under this identity. A span is exported when it ends, so one whose process was killed never is.
    pub fn replace_root(&self, root: PastSpan) {
        if self.sampled {
            REPLACED.set(Some(self.ids()));
            root.record(&Context::new());
            REPLACED.set(None);
        }
    }

    fn ids(&self) -> (TraceId, SpanId) {
        (TraceId::from_bytes(self.trace), SpanId::from_bytes(self.span))
    }

    fn as_context(&self) -> Context {
        let (trace, span) = self.ids();
        let state = self.state.as_ref().and_then(|state| state.parse().ok()).unwrap_or(TraceState::NONE);
        let flags = TraceFlags::default().with_sampled(self.sampled);
        Context::new().with_remote_span_context(SpanContext::new(trace, span, flags, true, state))
    }
}

pub fn mark_failed(span: &Span, why: &str) {
    span.set_status(opentelemetry::trace::Status::error(why.to_owned()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_is_joined_from_its_headers_and_cut_to_whole_entries_and_a_bad_one_costs_only_itself() {
        let state = |headers: &[&str]| {
            let parent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
            Trace::from_headers(parent, headers.iter().copied()).unwrap().state.unwrap_or_default()
        };
        assert_eq!(&*state(&["a=1, b=2,", "c=3"]), "a=1,b=2,c=3");
        let full = format!("a={},b={}", "x".repeat(254), "y".repeat(253));
        assert_eq!(*state(&[&full, "c=3"]), *full);
        assert_eq!(&*state(&["no value"]), "");
    }
}
