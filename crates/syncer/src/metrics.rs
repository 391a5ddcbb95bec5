//! The syncer's metrics. Only the leader reports on certificates and bundles.

use jiff::Timestamp;
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};

use crate::rotation::Stage;

type Label = [(&'static str, String); 1];

#[derive(Clone)]
pub struct Metrics {
    pub failures: Counter,
    pub stale_bundles: Gauge,
    writes: Family<Label, Counter>,
    expiry: Family<Label, Gauge>,
    stage: Gauge,
}

impl Metrics {
    pub fn new(registry: &sluice_runtime::metrics::Metrics) -> Self {
        Self {
            failures: registry.register(
                "syncer_failures",
                "Attempts to sync that failed",
                Counter::default(),
            ),
            stale_bundles: registry.register(
                "syncer_stale_bundles",
                "Namespaces whose CA bundle is missing or out of date",
                Gauge::default(),
            ),
            writes: registry.register(
                "syncer_writes",
                "Objects written or deleted, by kind",
                Family::default(),
            ),
            expiry: registry.register(
                "certificate_expiry_timestamp_seconds",
                "When the certificate in each Secret expires",
                Family::default(),
            ),
            stage: registry.register(
                "ca_rotation_stage",
                "0 with one CA, 1 while a new one is being trusted, 2 once it signs",
                Gauge::default(),
            ),
        }
    }

    pub fn wrote(&self, kind: &str) {
        self.writes.get_or_create(&[("kind", kind.to_owned())]).inc();
    }

    pub fn expires(&self, secret: &str, time: Timestamp) {
        self.expiry.get_or_create(&[("secret", secret.to_owned())]).set(time.as_second());
    }

    pub fn reached(&self, stage: Stage) {
        self.stage.set(stage as i64);
    }

    pub fn stand_by(&self) {
        self.expiry.clear();
        self.stage.set(0);
        self.stale_bundles.set(0);
    }
}
