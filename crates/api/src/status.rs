//! A set's status. The leader alone writes it, under `resourceVersion`; a hub only claims a
//! [`Replacement`]. Every timer and count of a rollout is here, so that a restart loses none.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::author::Edit;
use crate::condition::{Kind, Reason};
use crate::notice::Notice;
use crate::revision::{Id, SourceKind, SourceRef};
use crate::template::SeenTemplate;
use crate::trial::{Brake, Comparison, Demotion, Evidence, Rotation, Watch};
use crate::turn::{Turn, Wait};

/// Where the rollout stands.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct ConfigMapSetStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// Injected pods that are neither finished nor terminating.
    pub replicas: u32,
    /// Those that are Ready.
    pub ready_replicas: u32,
    /// Those that have confirmed the update revision and are Ready.
    pub updated_replicas: u32,
    /// Updated pods that have been Ready for `minReadySeconds`.
    pub updated_ready_replicas: u32,
    /// How many pods the partition and the present step want updated.
    pub expected_updated_replicas: u32,
    /// Pods that match the selector but were created without this set. Of an adopted workload, its pods that are not covered.
    pub uninjected_replicas: u32,
    /// Pods that have refused their revision or are broken.
    pub failed_replicas: u32,
    /// The last revision that every pod ran, or that was released with the pods' template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_revision: Option<Id>,
    /// The last revision that outlasted a probation, or else the first or a released one. It is always kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good_revision: Option<Id>,
    /// The revision that the spec and its sources describe, leaving aside a queued edit and a rotation that has not passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update_revision: Option<Id>,
    /// A newer revision that waits for the update to finish, as edits have overtaken three in a row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued_revision: Option<Id>,
    /// The revision that a new pod starts on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_revision: Option<Id>,
    /// The update revision, if it has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_revision: Option<Id>,
    /// The `customVersion` of the current revision.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub current_custom_version: String,
    /// The `customVersion` of the update revision.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub update_custom_version: String,
    /// The immutable ConfigMap that holds the current revision.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub current_config_map: String,
    /// The immutable ConfigMap that holds the update revision.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub update_config_map: String,
    /// The step that the rollout is at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    /// The latest measurement of each analysis.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub analysis: Vec<Measurement>,
    /// Why the update revision failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The versions of the sources whose content was last seen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<SeenSource>,
    /// The sources of which the current revision has only some `items`, so that no copy from it can stand for them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub partial_sources: Vec<SourceRef>,
    /// The rollout of the update revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// The edit that asked for the update revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edit: Option<Edit>,
    /// The rollout's place among those of other sets, if it is of an adopted workload or under a policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<Turn>,
    /// Notifications that have yet to be delivered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
    /// When the latest command that has had its Event was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub commanded_at: Option<Timestamp>,
    /// When the current revision became current.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promotion: Option<Promotion>,
    /// The latest change of the Secrets tracked `Latest`, until it has outlasted its probation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotation: Option<Rotation>,
    /// The search for the cause, when most pods fail during a probation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Comparison>,
    /// A revision that has failed its probation and is no longer the update, until its pods have left it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub demotion: Option<Demotion>,
    /// The revisions that have failed in a row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub brake: Option<Brake>,
    /// Moves that are decided but not yet seen on their pods.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reservations: Vec<Reservation>,
    /// Pods whose replacements are due a revision.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replacements: Vec<Replacement>,
    /// The pod templates of the workloads that the set selects, if it has `dataFrom`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub templates: Vec<SeenTemplate>,
    /// When a new Job asked for the sources to be read without waiting for them to settle. It goes once they have been.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub sources_wanted_at: Option<Timestamp>,
    /// `Ready`, `Reconciling` and `Stalled` as kstatus reads them, `PodsHealthy`, `AgentsConnected`, `PodsInjected` and `SourcesSettled`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

impl ConfigMapSetStatus {
    /// What is recorded about the workload with this UID.
    pub fn template_of(&self, workload: &str) -> Option<&SeenTemplate> {
        self.templates.iter().find(|seen| seen.workload == workload)
    }

    /// What the rollout waits for, if that is a policy or another set.
    pub fn wait(&self) -> Option<&Wait> {
        self.turn.as_ref()?.wait.as_ref()
    }

    pub fn condition(&self, kind: Kind) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind.as_str())
    }

    /// Whether the condition is present and true.
    pub fn is(&self, kind: Kind) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == "True")
    }

    /// The condition's reason, if this version knows it.
    pub fn reason(&self, kind: Kind) -> Option<Reason> {
        Reason::parse(&self.condition(kind)?.reason)
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// The step's position, from 1. One past the last means that the remaining pods are moving.
    pub number: u32,
    /// When the step's pods were all updated, which starts its bake.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub reached_at: Option<Timestamp>,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Measurement {
    /// The analysis.
    pub name: String,
    /// When it was last measured.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// How that went.
    pub verdict: Verdict,
    /// The value, or why there is none.
    pub message: String,
    /// Failed measurements in this rollout.
    pub failures: u32,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Failed,
    Inconclusive,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// The kind of failure.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// What happened, and to which pod.
    pub message: String,
    /// When it happened.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The attempt that failed. `kubectl sluice retry` starts the next.
    #[serde(default)]
    pub attempt: u32,
    /// The pod that showed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Box<Evidence>>,
    /// Set if rotated Secrets are at fault and not the config: the revision with their values. It lapses with those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rotated: Option<Id>,
}

impl Failure {
    /// One of the first attempt, with no evidence.
    pub fn new(reason: Reason, message: String, at: Timestamp) -> Self {
        Self { reason, message, at, attempt: 0, evidence: None, rotated: None }
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct SeenSource {
    /// The source's kind.
    pub kind: SourceKind,
    /// The source's name.
    pub name: String,
    /// The version that was read.
    pub resource_version: String,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// What commands and failures refer to: the update revision's id, leaving out Secrets tracked `Latest`.
    pub line: Id,
    /// How many times the rollout has been retried.
    #[serde(default)]
    pub attempt: u32,
    /// When this attempt began.
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    /// What `progressDeadlineSeconds` counts from. It is absent while the clock is stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub progressed_at: Option<Timestamp>,
    /// How many pods were left to move. Progress is a fall in this number.
    #[serde(default)]
    pub remaining: u32,
    /// How many pods have yet to go back from a failed revision.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub going_back: u32,
    /// Whether the revision needs a pod's confirmation to become current. It does not if the set had
    /// no pods when its content changed.
    #[serde(default)]
    pub needs_pods: bool,
    /// Whether it waits for `promote`, as a file is past its `maxSizeChangePercent`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub oversized: bool,
    /// How many rollouts in a row were overtaken by a newer edit before this one.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub overtakings: u32,
    /// What has been seen of its canaries.
    #[serde(default, skip_serializing_if = "Watch::is_empty")]
    pub watch: Watch,
}

pub(crate) fn is_zero(count: &u32) -> bool {
    *count == 0
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Promotion {
    /// How many revisions were current before.
    pub count: u32,
    /// When it happened.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// While it is on probation, the line of the last good revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Id>,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Reservation {
    /// The pod's name.
    pub pod: String,
    /// The pod's UID.
    pub uid: String,
    /// The revision that it is to get.
    pub revision: Id,
    /// The number of that assignment.
    pub number: u32,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Replacement {
    /// The evicted pod's name.
    pub pod: String,
    /// The evicted pod's UID.
    pub uid: String,
    /// The UID of its controller, which will create the replacement. Empty if it has none.
    pub owner: String,
    /// The controller's kind, if Sluice can tell how many pods it wants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub owner_kind: Option<crate::workload::Kind>,
    /// For any other controller that does not number its pods, how many it had, which it is taken to want.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner_pods: Option<u32>,
    /// Its values of `matchLabelKeys`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub group: Vec<String>,
    /// The revision that it was due.
    pub revision: Id,
    /// The set that evicts the pod, if that is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evicted_by: Option<String>,
    /// How the pod leaves. Absent means by eviction.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub departure: Option<Departure>,
    /// The pod was down before its move, for a reason that may bring the new pod down too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_down: bool,
    /// When the eviction was decided.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub decided_at: Option<Timestamp>,
    /// Whether a new pod has been given that revision.
    pub claimed: bool,
    /// When it was. The claim lapses soon, as the pod may have been refused afterwards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub claimed_at: Option<Timestamp>,
    /// When the new pod is overdue. It is absent until the controller has reason to create it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
}

impl Replacement {
    /// Whether the set with this record takes the pod out itself.
    pub fn is_own(&self) -> bool {
        self.evicted_by.is_none() && self.departure != Some(Departure::ByOthers)
    }
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// It is detached, and serves until the new pod does.
    Surge,
    /// It is evicted, and the new pod is not admitted until it has stopped.
    Recreate,
    /// Sluice leaves it alone. The record is for whoever else removes it.
    ByOthers,
}
