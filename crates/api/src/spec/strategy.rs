//! Pacing, steps and analysis.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::amount::not_zero;
use super::{Amount, default, is_false};

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct UpdateStrategy {
    /// How many pods of each group stay on the current revision: a number, or a percentage rounded up.
    pub partition: Amount,
    /// How many pods of each group may be moving or unavailable: a number, or a percentage rounded up. A pod
    /// whose replacement comes first counts against its workload's `maxSurge` instead.
    #[schemars(transform = not_zero)]
    pub max_unavailable: Amount,
    /// Pods with the same values of these labels form a group, with its own partition, steps and budget.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub match_label_keys: Vec<String>,
    /// When set, only these pods move to a new revision.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub pod_names: Vec<String>,
    /// These pods move after all others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<LabelSelector>,
    /// No pod moves to a new revision while this is true.
    pub paused: bool,
    /// How long a pod must be Ready on a revision before the next may move.
    #[schemars(range(max = 86400))]
    pub min_ready_seconds: u32,
    /// A pod that was healthy and stays unready this long on a new revision fails it. The time that
    /// its startup probe and initial delay allow comes on top.
    #[schemars(range(min = 1, max = 86400))]
    pub unhealthy_seconds: u32,
    /// The set is `Stalled` after this long without progress. The clock stops in bakes and holds.
    #[schemars(range(min = 1, max = 604800))]
    pub progress_deadline_seconds: u32,
    /// A revision or a rotation can still fail for this long after it has reached every pod. 0 turns that off.
    #[serde(skip_serializing_if = "is_usual_probation")]
    #[schemars(range(max = 604800), extend("default" = PROBATION_SECONDS))]
    pub probation_seconds: u32,
    /// Move the pods of a failed revision back to the current one or, after a probation, to the last good one.
    pub auto_rollback: bool,
    /// Stages of a rollout. After the last, the remaining pods move.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    pub steps: Vec<Step>,
    /// Prometheus queries that judge a revision. Each must pass at every step and at the end, and can fail it on probation.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10))]
    pub analysis: Vec<Analysis>,
}

const PROBATION_SECONDS: u32 = 600;

/// A spec from before this field is written back as it was.
fn is_usual_probation(seconds: &u32) -> bool {
    *seconds == PROBATION_SECONDS
}

impl Default for UpdateStrategy {
    fn default() -> Self {
        Self {
            partition: Amount::Count(0),
            max_unavailable: Amount::Count(1),
            match_label_keys: Vec::new(),
            pod_names: Vec::new(),
            last: None,
            paused: false,
            min_ready_seconds: 0,
            unhealthy_seconds: 30,
            progress_deadline_seconds: 600,
            probation_seconds: PROBATION_SECONDS,
            auto_rollback: true,
            steps: Vec::new(),
            analysis: Vec::new(),
        }
    }
}

/// One stage of a rollout.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// How many pods of each group have the new revision at this step: a number, or a percentage rounded up.
    #[schemars(transform = not_zero)]
    pub pods: Amount,
    /// How long to watch them before going on.
    #[serde(default)]
    #[schemars(range(max = 604800))]
    pub bake_seconds: u32,
    /// After the bake, wait for `kubectl sluice promote`.
    #[serde(default, skip_serializing_if = "is_false")]
    pub manual: bool,
}

/// A query and the bounds that its value must keep.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Analysis {
    /// The name shown in status.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// What to ask the Prometheus that the reconciler is set up with.
    pub prometheus: Prometheus,
    /// The highest value that passes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// The lowest value that passes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    /// The time between measurements.
    #[serde(default = "default::<15>")]
    #[schemars(range(min = 1, max = 86400))]
    pub interval_seconds: u32,
    /// How many failed measurements are tolerated. One more fails the revision.
    #[serde(default)]
    #[schemars(range(max = 1000))]
    pub failure_limit: u32,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Prometheus {
    /// A PromQL instant query, all of whose values must be in bounds. Inside `=~"..."`, `{{pods}}` matches
    /// the updated pods' names and `{{stablePods}}` the others'. `{{namespace}}` is the set's namespace.
    #[schemars(length(min = 1, max = 8192))]
    pub query: String,
    /// A Secret in the set's namespace with what the server asks for: `token`, or `username` and `password`;
    /// `ca.crt`; and `header.NAME` for each further header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<String>,
}
