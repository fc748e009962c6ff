//! Naming metrics, and writing them out for Prometheus.

use std::sync::LazyLock;

use prometheus_client::{
    encoding::text,
    metrics::histogram::Histogram,
    registry::{Metric, Registry},
};

pub use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};

use crate::model::ClusterVersion;

pub type Seconds = Counter<f64>;
pub type Level = Gauge<f64, std::sync::atomic::AtomicU64>;
pub type Labelled<M> = Family<[(&'static str, &'static str); 1], M>;
/// For a label whose values are known only at run time. They are not escaped, so none may come from outside.
pub type Named<M> = Family<[(&'static str, String); 1], M>;
pub type Durations = Histogram;

/// When each of this process's certificates runs out, in seconds since 1970.
pub static CERTIFICATE_EXPIRY: LazyLock<Labelled<Gauge>> = LazyLock::new(Family::default);

/// The bounds of a histogram of durations, in seconds. One of them is the length of a tick.
const BUCKETS: [f64; 13] =
    [0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0];

pub struct Catalogue(Registry);

impl Default for Catalogue {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("marchland");
        registry.register(
            "log_lines_dropped",
            "Lines that stderr had no room for",
            crate::log::DROPPED.clone(),
        );
        let build = Family::<[(&str, String); 2], Gauge>::default();
        let (release, speaks) = (env!("CARGO_PKG_VERSION").into(), ClusterVersion::NEWEST.to_string());
        build.get_or_create(&[("version", release), ("cluster_version", speaks)]).set(1);
        registry.register("build_info", "Always 1. Its labels say what this process runs", build);
        registry.register(
            "certificate_expiry_timestamp_seconds",
            "When a certificate that this process uses runs out",
            CERTIFICATE_EXPIRY.clone(),
        );
        Self(registry)
    }
}

impl Catalogue {
    /// A counter's name gets `_total`.
    pub fn add<M: Metric + Clone + Default>(&mut self, name: &str, help: &str) -> M {
        let metric = M::default();
        self.0.register(name, help, metric.clone());
        metric
    }

    pub fn durations(&mut self, name: &str, help: &str) -> Durations {
        let histogram = Histogram::new(BUCKETS);
        self.0.register(name, help, histogram.clone());
        histogram
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        text::encode(&mut text, &self.0).expect("writing to a String cannot fail");
        text
    }
}
