//! The `RolloutPolicy` resource: what a platform team says about all the sets of some namespaces.

mod window;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use window::{Opening, Schedule, Window};

use crate::notice::Occasion;
use crate::spec::{Amount, Analysis, Step, UpdateStrategy, not_zero};
use crate::{Labels, selector};

/// Limits, a default strategy and notifications for the sets of some namespaces.
#[derive(CustomResource, JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[kube(
    group = "sluice.dev",
    version = "v1alpha1",
    kind = "RolloutPolicy",
    plural = "rolloutpolicies",
    shortname = "rop",
    status = "RolloutPolicyStatus",
    derive = "PartialEq",
    doc = "A RolloutPolicy says when and how the sets of some namespaces roll out, and who is told.",
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.state"}"#,
    printcolumn = r#"{"name":"Sets","type":"integer","jsonPath":".status.sets"}"#,
    printcolumn = r#"{"name":"Rolling","type":"integer","jsonPath":".status.rolling"}"#,
    printcolumn = r#"{"name":"Max","type":"integer","jsonPath":".spec.maxConcurrentRollouts"}"#,
    printcolumn = r#"{"name":"Waiting","type":"integer","jsonPath":".status.waiting"}"#,
    printcolumn = r#"{"name":"Stalled","type":"integer","jsonPath":".status.stalled"}"#,
    printcolumn = r#"{"name":"Next window","type":"string","jsonPath":".status.nextWindowAt"}"#,
    printcolumn = r#"{"name":"Health","type":"string","jsonPath":".status.conditions[?(@.type==\"Healthy\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Healthy\")].message"}"#
)]
#[serde(rename_all = "camelCase", default)]
pub struct RolloutPolicySpec {
    /// The namespaces that it governs. Absent or empty means all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// The strategy of adopted workloads. A workload's own annotations win over it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update_strategy: Option<Strategy>,
    /// How many sets may roll out at once, in all its namespaces together.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100000))]
    pub max_concurrent_rollouts: Option<u32>,
    /// When a rollout may begin. With none, it may at any time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    pub windows: Vec<Window>,
    /// No pod is moved to a new revision while this is true.
    pub frozen: bool,
    /// Who is told.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10))]
    pub notify: Vec<Receiver>,
}

impl RolloutPolicy {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// Whether it governs the namespace with these labels.
    pub fn selects(&self, labels: &Labels) -> bool {
        self.spec.namespace_selector.as_ref().is_none_or(|it| selector::matches(it, labels))
    }

    /// `None` if it has no windows. One that cannot be read never opens.
    pub fn opening(&self, now: Timestamp) -> Option<Opening> {
        let all = self.spec.windows.iter().map(|it| it.schedule().map_or(Opening::Never, |it| it.at(now)));
        all.min()
    }
}

/// The fields of a set's `updateStrategy` that suit any workload. One that is absent keeps its default for adopted workloads.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Strategy {
    /// Stages of a rollout. After the last, the remaining pods move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 20))]
    pub steps: Option<Vec<Step>>,
    /// How many of a workload's pods may be moving or unavailable: a number, or a percentage rounded up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(transform = not_zero)]
    pub max_unavailable: Option<Amount>,
    /// How long a pod must be Ready on a revision before the next may move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 86400))]
    pub min_ready_seconds: Option<u32>,
    /// A pod that was healthy and stays unready this long on a new revision fails it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 86400))]
    pub unhealthy_seconds: Option<u32>,
    /// A set is `Stalled` after this long without progress.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 604800))]
    pub progress_deadline_seconds: Option<u32>,
    /// A revision can still fail for this long after it has reached every pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 604800))]
    pub probation_seconds: Option<u32>,
    /// Move the pods of a failed revision back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auto_rollback: Option<bool>,
    /// Prometheus queries that judge a revision.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10))]
    pub analysis: Vec<Analysis>,
}

impl Strategy {
    /// `usual`, with what this one says in its place.
    pub fn over(&self, usual: UpdateStrategy) -> UpdateStrategy {
        let own = self.clone();
        UpdateStrategy {
            steps: own.steps.unwrap_or(usual.steps),
            max_unavailable: own.max_unavailable.unwrap_or(usual.max_unavailable),
            min_ready_seconds: own.min_ready_seconds.unwrap_or(usual.min_ready_seconds),
            unhealthy_seconds: own.unhealthy_seconds.unwrap_or(usual.unhealthy_seconds),
            progress_deadline_seconds: own
                .progress_deadline_seconds
                .unwrap_or(usual.progress_deadline_seconds),
            probation_seconds: own.probation_seconds.unwrap_or(usual.probation_seconds),
            auto_rollback: own.auto_rollback.unwrap_or(usual.auto_rollback),
            analysis: own.analysis,
            ..usual
        }
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Receiver {
    /// A Secret in Sluice's namespace. Its key `url` is the address. It may also have `token`, or `username` and
    /// `password`; `ca.crt`; and `header.NAME` for each further header.
    pub secret_ref: SecretName,
    /// `slack` for an incoming webhook of Slack's, or `json`.
    #[serde(default)]
    pub format: Format,
    /// What it is told of. By default `Failed`, `Stalled` and `AwaitingPromotion`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10))]
    pub on: Vec<Occasion>,
    /// The same as `on`, which kubectl and Helm turn into `true` unless it is in quotes.
    #[serde(rename = "true", default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10))]
    pub on_unquoted: Vec<Occasion>,
}

impl Receiver {
    pub fn wants(&self, occasion: Occasion) -> bool {
        match [&self.on[..], &self.on_unquoted].concat()[..] {
            [] => occasion != Occasion::RolledOut,
            ref listed => listed.contains(&occasion),
        }
    }

    /// What a [`crate::notice::Notice`] calls it.
    pub fn id(&self, policy: &str) -> String {
        format!("{policy}/{}", self.secret_ref.name)
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct SecretName {
    /// The Secret's name.
    pub name: String,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Slack,
    #[default]
    Json,
}

/// What the policy's sets are doing.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct RolloutPolicyStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Whether it lets a rollout begin now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    /// The namespaces that it selects.
    pub namespaces: u32,
    /// Their sets.
    pub sets: u32,
    /// Those that count against `maxConcurrentRollouts`.
    pub rolling: u32,
    /// Those that wait for a policy, for another set or for a person.
    pub waiting: u32,
    /// Those that are `Stalled`, with those that another's failure holds.
    pub stalled: u32,
    /// While no window is open, when the next one opens.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub next_window_at: Option<Timestamp>,
    /// One for each entry of `notify`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub receivers: Vec<ReceiverStatus>,
    /// `Healthy`, which is false with the reason `InvalidSpec` or `ReceiverFailing`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// The type of a policy's one condition.
pub const HEALTHY: &str = "Healthy";

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Open,
    OutsideWindow,
    Frozen,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct ReceiverStatus {
    /// The name of its Secret.
    pub secret: String,
    /// Notifications that it has yet to accept.
    pub pending: u32,
    /// When it last accepted any.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub delivered_at: Option<Timestamp>,
    /// What is wrong with its Secret, or how the last request failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// After a failure, when it is tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub retry_at: Option<Timestamp>,
}
