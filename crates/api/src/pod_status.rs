//! What one pod says about one set. The hub that holds the pod's stream writes it, and the pod owns it.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::revision::Id;

/// The pod and the set that this object is about.
#[derive(CustomResource, JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[kube(
    group = "sluice.dev",
    version = "v1alpha1",
    kind = "ConfigMapSetPodStatus",
    plural = "configmapsetpodstatuses",
    namespaced,
    shortname = "cmps",
    category = "sluice",
    status = "PodReport",
    derive = "PartialEq",
    doc = "A ConfigMapSetPodStatus is what one pod reports about one ConfigMapSet. Sluice writes it.",
    printcolumn = r#"{"name":"Set","type":"string","jsonPath":".spec.setName"}"#,
    printcolumn = r#"{"name":"Pod","type":"string","jsonPath":".status.podName"}"#,
    printcolumn = r#"{"name":"Assigned","type":"string","jsonPath":".status.assignedRevision"}"#,
    printcolumn = r#"{"name":"Accepted","type":"string","jsonPath":".status.acceptedRevision"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Verified","type":"boolean","priority":1,"jsonPath":".status.verified"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ConfigMapSetPodStatusSpec {
    /// The set's name.
    pub set_name: String,
    /// The pod's UID.
    pub pod_uid: String,
}

/// The pod's latest report.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct PodReport {
    /// The pod's name.
    pub pod_name: String,
    /// The number of the assignment that the report is about. The starting revision is 0.
    pub assignment: u32,
    /// That assignment's revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assigned_revision: Option<Id>,
    /// The revision whose files are in the pod now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivered_revision: Option<Id>,
    /// The last revision that took effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted_revision: Option<Id>,
    /// How far the pod is with the assignment.
    pub phase: Phase,
    /// When it got there.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    /// Whether `verify` confirmed the accepted revision.
    pub verified: bool,
    /// The revision that the pod last refused. It stays, with its reason, until the pod accepts a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused_revision: Option<Id>,
    /// In a word, what the pod is waiting for, why it refused, or why `verify` proved nothing.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The same in a sentence.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Names the restart that the agent last asked for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub restart_request: String,
    /// The reconciler pod that holds the agent's stream. It is absent while the agent is disconnected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hub: Option<String>,
    /// When the deletion guard first refused to let the pod go, or a restart began to wait for its work.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub draining_since: Option<Timestamp>,
    /// Whether `drainingSince` is owed to a refused deletion, and so outlasts a restart.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deletion_refused: bool,
    /// The assignment that the agent had when it lost its files, as in a reboot. It goes once the pod has caught up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_assignment: Option<u32>,
}

/// The reason of a pod that has accepted a revision on answers that the one before would have given too.
pub const NOT_VERIFIED: &str = "NotVerified";
/// That of a pod that has refused a revision before the swap.
pub const CHECK_FAILED: &str = "CheckFailed";

impl PodReport {
    /// Whether its reason is that of a refusal, which may be an earlier assignment's, and not what it waits for.
    pub fn tells_of_refusal(&self) -> bool {
        [CHECK_FAILED, "HookFailed", "VerifyFailed", "ProcessExited", "InvalidFiles"]
            .contains(&self.reason.as_str())
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Applying,
    Draining,
    Restarting,
    Accepted,
    Refused,
}
