//! The leader's metrics. Labels come from closed lists, and none names a set or a pod.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use sluice_api::ConfigMapSetStatus;
use sluice_api::condition::{Kind, Reason};

type Label = (&'static str, &'static str);

pub struct Metrics {
    pub passes: Family<[Label; 1], Counter>,
    pub pass_seconds: Histogram,
    pub assignments: Counter,
    pub restarts: Family<[Label; 1], Counter>,
    pub failures: Family<[Label; 1], Counter>,
    sets: Family<[Label; 2], Gauge>,
}

/// One set's share of the gauges, which it takes back when dropped.
#[derive(Default)]
pub struct Counted(Vec<Gauge>);

impl Metrics {
    pub fn new(registry: &sluice_runtime::metrics::Metrics) -> Self {
        let seconds = Histogram::new(exponential_buckets(0.001, 4.0, 8));
        let metrics = Self {
            passes: registry.register("reconciles", "Passes over a set, by result", Family::default()),
            pass_seconds: registry.register(
                "reconcile_duration_seconds",
                "The time of a pass over a set",
                seconds,
            ),
            assignments: registry.register(
                "assignments",
                "Revisions assigned to running pods",
                Counter::default(),
            ),
            restarts: registry.register("restarts", "Pods restarted by Sluice, by method", Family::default()),
            failures: registry.register(
                "revision_failures",
                "Revisions that failed, by reason",
                Family::default(),
            ),
            sets: registry.register(
                "sets",
                "Sets, by their state or unmet condition and its reason",
                Family::default(),
            ),
        };
        // A counter that is born at 1 shows no increase.
        use Reason::{Aborted, AnalysisFailed, CrashLooping, Refused, RolledBack, Unhealthy};
        for reason in [Refused, CrashLooping, Unhealthy, AnalysisFailed, Aborted, RolledBack] {
            drop(metrics.failures.get_or_create(&[("reason", reason.as_str())]));
        }
        metrics
    }

    /// Counts a set under whichever of `Ready`, `Reconciling` and `Stalled` is true, and under each
    /// other condition that is false.
    pub fn count(&self, status: &ConfigMapSetStatus) -> Counted {
        let gauges = Kind::ALL.iter().filter_map(|&kind| {
            let is_state = matches!(kind, Kind::Ready | Kind::Reconciling | Kind::Stalled);
            if status.is(kind) != is_state {
                return None;
            }
            let reason = status.reason(kind)?;
            let gauge =
                self.sets.get_or_create_owned(&[("condition", kind.as_str()), ("reason", reason.as_str())]);
            gauge.inc();
            Some(gauge)
        });
        Counted(gauges.collect())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        for gauge in &self.0 {
            gauge.dec();
        }
    }
}
