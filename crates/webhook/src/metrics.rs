//! The webhook's metrics. Every label takes its values from a short, fixed list.

use std::time::Duration;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Admission {
    hook: &'static str,
    outcome: &'static str,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Hook {
    hook: &'static str,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct Call {
    call: &'static str,
}

pub struct Metrics {
    admissions: Family<Admission, Counter>,
    durations: Family<Hook, Histogram, fn() -> Histogram>,
    fallbacks: Family<Call, Counter>,
}

impl Metrics {
    pub fn new(registry: &sluice_runtime::metrics::Metrics) -> Self {
        let buckets: fn() -> Histogram = || Histogram::new(exponential_buckets(0.000_25, 3.0, 10));
        let metrics = Self {
            admissions: registry.register(
                "admissions",
                "Admission requests, by hook and outcome (allowed, patched, refused, malformed)",
                Family::default(),
            ),
            durations: registry.register(
                "admission_duration_seconds",
                "Time to answer an admission request",
                Family::new_with_constructor(buckets),
            ),
            fallbacks: registry.register(
                "admission_hub_fallbacks",
                "Calls to the hub that got no answer, so that the webhook went on without it",
                Family::default(),
            ),
        };
        // A series that appears with its first increment shows no rate.
        for call in ["lookup", "probe", "mark", "adopts", "read_sources"] {
            metrics.fallbacks.get_or_create(&Call { call }).inc_by(0);
        }
        metrics
    }

    pub fn answered(&self, hook: &'static str, outcome: &'static str, took: Duration) {
        self.admissions.get_or_create(&Admission { hook, outcome }).inc();
        self.durations.get_or_create(&Hook { hook }).observe(took.as_secs_f64());
    }

    pub fn hub_was_silent(&self, call: &'static str) {
        self.fallbacks.get_or_create(&Call { call }).inc();
    }
}
