//! The leader's metrics. Labels come from closed lists, but for the namespace and name in those of single sets.

use std::sync::Arc;

use prometheus_client::encoding::{EncodeLabelSet, LabelSetEncoder};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use sluice_api::ConfigMapSetStatus;
use sluice_api::condition::{Kind, Reason};
use sluice_index::SetKey;

type Label = (&'static str, &'static str);

pub struct Metrics {
    pub passes: Family<[Label; 1], Counter>,
    pub pass_seconds: Histogram,
    pub assignments: Counter,
    pub restarts: Family<[Label; 1], Counter>,
    pub failures: Family<[Label; 1], Counter>,
    sets: Family<[Label; 2], Gauge>,
    /// Absent if they are switched off.
    single: Option<Single>,
}

/// A set's series share its name, as there are several for each of thousands of sets.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct SetLabels(Arc<SetKey>, Box<[Label]>);

impl EncodeLabelSet for SetLabels {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> std::fmt::Result {
        let own = [("namespace", &*self.0.namespace), ("name", &*self.0.name)];
        EncodeLabelSet::encode(&[&own[..], &self.1].concat(), encoder)
    }
}

/// The metrics that name a set.
#[derive(Clone)]
struct Single {
    conditions: Family<SetLabels, Gauge>,
    pods: Family<SetLabels, Gauge>,
}

/// One set's own series, which go when it is dropped.
#[derive(Default)]
pub struct Series(Vec<(Family<SetLabels, Gauge>, SetLabels)>);

/// One set's share of the gauges, which it takes back when dropped.
#[derive(Default)]
pub struct Counted(Vec<Gauge>);

impl Metrics {
    pub fn new(registry: &sluice_runtime::metrics::Metrics, names_sets: bool) -> Self {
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
            single: names_sets.then(|| Single {
                conditions: registry.register(
                    "set_condition",
                    "1 for a set's state, and for each unmet condition",
                    Family::default(),
                ),
                pods: registry.register(
                    "set_pods",
                    "A set's pods: all, updated, failed and uncovered",
                    Family::default(),
                ),
            }),
        };
        // A counter that is born at 1 shows no increase.
        use Reason::{Aborted, AnalysisFailed, CrashLooping, Refused, RolledBack, Unhealthy};
        for reason in [Refused, CrashLooping, Unhealthy, AnalysisFailed, Aborted, RolledBack] {
            drop(metrics.failures.get_or_create(&[("reason", reason.as_str())]));
        }
        metrics
    }

    pub fn count(&self, status: &ConfigMapSetStatus) -> Counted {
        let gauges = notable(status).map(|labels| self.sets.get_or_create_owned(&labels));
        Counted(gauges.inspect(|gauge| _ = gauge.inc()).collect())
    }

    /// Brings a set's own series in line with its status.
    pub fn describe(&self, key: &SetKey, status: &ConfigMapSetStatus, series: &mut Series) {
        let Some(Single { conditions, pods }) = &self.single else { return };
        let set = series.0.first().map_or_else(|| Arc::new(key.clone()), |(_, labels)| labels.0.clone());
        let labels = |more: &[Label]| SetLabels(set.clone(), more.into());
        let counts = [
            ("all", status.replicas),
            ("updated", status.updated_replicas),
            ("failed", status.failed_replicas),
            ("uncovered", status.uninjected_replicas),
        ];
        let counts = counts.map(|(state, count)| (pods, labels(&[("state", state)]), count));
        let now = notable(status).map(|it| (conditions, labels(&it), 1)).chain(counts).map(
            |(family, labels, value)| {
                family.get_or_create(&labels).set(value.into());
                (family.clone(), labels)
            },
        );
        let mut gone = Series(std::mem::replace(&mut series.0, now.collect()));
        gone.0.retain(|(_, old)| series.0.iter().all(|(_, new)| new != old));
    }
}

/// The labels of whichever of `Ready`, `Reconciling` and `Stalled` is true, and of each other condition that is false.
fn notable(status: &ConfigMapSetStatus) -> impl Iterator<Item = [Label; 2]> {
    let is_state = |kind| matches!(kind, Kind::Ready | Kind::Reconciling | Kind::Stalled);
    let kinds = Kind::ALL.iter().filter(move |kind| status.is(**kind) == is_state(**kind));
    kinds.filter_map(|kind| Some([("condition", kind.as_str()), ("reason", status.reason(*kind)?.as_str())]))
}

impl Drop for Series {
    fn drop(&mut self) {
        self.0.iter().for_each(|(family, labels)| _ = family.remove(labels));
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        for gauge in &self.0 {
            gauge.dec();
        }
    }
}
