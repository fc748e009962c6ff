//! Logs to stderr, and spans over OTLP.
//!
//! Spans go through the SDK's bounded queue to a thread of its own, and are dropped when it is
//! full, so a slow collector slows nothing else.

use std::{io::IsTerminal, time::Duration};

use opentelemetry::{KeyValue, trace::TracerProvider};
use opentelemetry_sdk::{
    Resource,
    resource::{EnvResourceDetector, TelemetryResourceDetector},
    trace::{Sampler, SdkTracerProvider},
};
use tracing::{Level, level_filters::LevelFilter};
use tracing_subscriber::{
    EnvFilter, Layer,
    filter::{FilterExt, filter_fn},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use crate::{
    collector::{self, variable},
    trace::{Ids, TRACER},
};

/// The longest that an exit waits for the collector.
const FLUSH_LIMIT: Duration = Duration::from_millis(500);
pub struct Telemetry {
    provider: SdkTracerProvider,
}

impl Telemetry {
    /// Call once, inside the tokio runtime that the exporter is to use.
    pub fn start(service: &'static str, instance: String, json_logs: bool) -> Self {
        let resource = Resource::builder_empty()
            .with_service_name(service)
            .with_attribute(KeyValue::new("service.instance.id", instance))
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
            .with_detectors(&[Box::new(TelemetryResourceDetector), Box::new(EnvResourceDetector::new())])
            .with_attributes(variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)));
        let provider =
            SdkTracerProvider::builder().with_resource(resource.build()).with_id_generator(Ids::default());
        let (processor, mistake) = match collector::processor() {
            Ok(processor) => (processor, None),
            Err(why) => (None, Some(why)),
        };
        let exports = processor.is_some();
        let provider = match processor {
            Some(processor) => provider.with_span_processor(processor),
            // Spans still get ids, which callers and handoff records carry.
            None => provider.with_sampler(Sampler::AlwaysOff),
        }
        .build();
        if exports {
            TRACER.get_or_init(|| provider.tracer("marchland"));
        }

        let ours = filter_fn(|meta| meta.is_span() && meta.target().starts_with("marchland"));
        let spans = tracing_opentelemetry::layer()
            .with_tracer(provider.tracer("marchland"))
            .with_location(false)
            .with_target(false)
            .with_threads(false)
            .with_tracked_inactivity(false)
            .with_filter(ours.with_max_level_hint(Level::INFO));
        let wanted = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).parse_lossy(
            variable("RUST_LOG").unwrap_or_else(|| "info,raft_engine=warn,opentelemetry=warn".into()),
        );
        crate::log::start(json_logs);
        let logs = tracing_subscriber::fmt::layer().with_writer(|| crate::log::Writer).with_target(false);
        let logs = if json_logs {
            logs.json().flatten_event(true).boxed()
        } else {
            logs.with_ansi(std::io::stderr().is_terminal()).boxed()
        };
        // With no hint here there would be none at all, and each of h2's traces would have to ask.
        let events = filter_fn(|meta| meta.is_event()).with_max_level_hint(Level::TRACE);
        let logs = logs.with_filter(wanted.and(events));
        // A game that has installed its own subscriber keeps it.
        let _ = tracing_subscriber::registry().with(spans).with(logs).try_init();
        if let Some(why) = mistake {
            tracing::warn!("no traces are exported: {why}");
        }
        Self { provider }
    }

    /// Blocks until the spans that are left are sent, or briefly if they cannot be.
    pub fn finish(self) {
        if let Err(error) = self.provider.shutdown_with_timeout(FLUSH_LIMIT) {
            tracing::debug!("spans were dropped at exit: {error}");
        }
    }
}
