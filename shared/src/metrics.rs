//! Naming metrics, and writing them out for Prometheus.

use prometheus_client::{
    encoding::text,
    metrics::histogram::Histogram,
    registry::{Metric, Registry},
};

pub use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};

pub type Seconds = Counter<f64>;
pub type Level = Gauge<f64, std::sync::atomic::AtomicU64>;
pub type Labelled<M> = Family<[(&'static str, &'static str); 1], M>;
pub type Durations = Histogram;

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
