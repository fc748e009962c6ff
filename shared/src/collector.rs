//! Sending spans to a collector, as the standard `OTEL_*` variables say.

use std::{
    env, fs,
    sync::Arc,
    time::{Duration, Instant},
};

use hyper_rustls::HttpsConnectorBuilder;
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::{
    Resource,
    error::{OTelSdkError, OTelSdkResult},
    trace::{BatchConfigBuilder, BatchSpanProcessor, SpanData, SpanExporter},
};
use parking_lot::Mutex;
use rustls::{ClientConfig, RootCertStore};
use tokio::runtime::Handle;
use tonic::transport::{Certificate, ClientTlsConfig};

use crate::{net::tls, system};

/// The SDK's default of 5 s is a long time to wait for a trace whose id was just printed.
const EXPORT_EVERY: Duration = Duration::from_millis(500);
/// The standard's default.
const EXPORT_LIMIT: Duration = Duration::from_secs(10);
const COMPLAIN_EVERY: Duration = Duration::from_secs(60);

type Error = Box<dyn std::error::Error>;

pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// An exporter's setting. The one for traces comes before the one for all signals.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn is(value: Option<String>, word: &str) -> bool {
    value.is_some_and(|value| value.eq_ignore_ascii_case(word))
}

/// `None` if no collector is named. Call inside the runtime that the exporter is to use.
pub(crate) fn processor() -> Result<Option<BatchSpanProcessor>, Error> {
    let is_off = is(variable("OTEL_SDK_DISABLED"), "true") || is(variable("OTEL_TRACES_EXPORTER"), "none");
    let Some(endpoint) = setting("ENDPOINT").filter(|_| !is_off) else { return Ok(None) };
    let endpoint = match endpoint.contains("://") {
        true => endpoint,
        false if is(setting("INSECURE"), "true") => format!("http://{endpoint}"),
        false => format!("https://{endpoint}"),
    };
    let read = |path: String| fs::read(&path).map_err(|error| format!("cannot read {path}: {error}"));
    let authorities = setting("CERTIFICATE").map(read).transpose()?;
    let inner = match setting("PROTOCOL").map(|name| name.to_ascii_lowercase()).as_deref() {
        None | Some("grpc") => over_grpc(endpoint, authorities)?,
        Some("http/protobuf") => over_http(endpoint, authorities)?,
        Some(other) => {
            return Err(format!("OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}; use grpc or http/protobuf").into());
        }
    };
    let mut batches = BatchConfigBuilder::default();
    if variable("OTEL_BSP_SCHEDULE_DELAY").is_none() {
        batches = batches.with_scheduled_delay(EXPORT_EVERY);
    }
    let exporter = Exporter { inner: inner.into(), runtime: Handle::current(), complained: Arc::default() };
    Ok(Some(BatchSpanProcessor::builder(exporter).with_batch_config(batches.build()).build()))
}

fn over_grpc(
    endpoint: String,
    authorities: Option<Vec<u8>>,
) -> Result<opentelemetry_otlp::SpanExporter, Error> {
    let builder = opentelemetry_otlp::SpanExporter::builder().with_tonic();
    let builder = match authorities {
        _ if !endpoint.starts_with("https://") => builder,
        Some(pem) => {
            builder.with_tls_config(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)))
        }
        None => builder.with_tls_config(ClientTlsConfig::new().with_native_roots()),
    };
    Ok(builder.with_endpoint(endpoint).build()?)
}

fn over_http(
    endpoint: String,
    authorities: Option<Vec<u8>>,
) -> Result<opentelemetry_otlp::SpanExporter, Error> {
    let trusting = |roots: Arc<RootCertStore>| {
        let config =
            ClientConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions();
        config.map(|config| {
            HttpsConnectorBuilder::new()
                .with_tls_config(config.with_root_certificates(roots).with_no_client_auth())
        })
    };
    let connector = match authorities {
        // A machine with no authorities at all can still export without TLS.
        _ if !endpoint.starts_with("https://") => trusting(RootCertStore::empty().into())?,
        Some(pem) => trusting(tls::authorities(&pem)?)?,
        None => HttpsConnectorBuilder::new().with_provider_and_native_roots(tls::provider())?,
    };
    let limit =
        setting("TIMEOUT").and_then(|millis| millis.parse().ok()).map_or(EXPORT_LIMIT, Duration::from_millis);
    let client = HyperClient::new(connector.https_or_http().enable_http1().build(), limit, None);
    // Only the endpoint for traces has its path already.
    let endpoint = match variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") {
        Some(_) => endpoint,
        None => format!("{}/v1/traces", endpoint.trim_end_matches('/')),
    };
    let builder = opentelemetry_otlp::SpanExporter::builder().with_http().with_protocol(Protocol::HttpBinary);
    Ok(builder.with_http_client(client).with_endpoint(endpoint).build()?)
}

/// Runs each export on tokio, which the SDK's thread is not, and logs failures.
#[derive(Debug)]
struct Exporter {
    inner: Arc<opentelemetry_otlp::SpanExporter>,
    runtime: Handle,
    complained: Arc<Mutex<Option<Instant>>>,
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let (inner, complained) = (self.inner.clone(), self.complained.clone());
        let export = async move {
            inner.export(batch).await.inspect_err(|error| {
                let (now, mut complained) = (system::env().now(), complained.lock());
                if complained.is_none_or(|then| now - then >= COMPLAIN_EVERY) {
                    *complained = Some(now);
                    tracing::warn!("spans are being dropped: {error}; check the collector, and OTEL_EXPORTER_OTLP_ENDPOINT");
                }
            })
        };
        self.runtime.spawn(export).await.unwrap_or(Err(OTelSdkError::AlreadyShutdown))
    }

    /// The SDK calls this before the first export.
    fn set_resource(&mut self, resource: &Resource) {
        Arc::get_mut(&mut self.inner).into_iter().for_each(|inner| inner.set_resource(resource));
    }
}
