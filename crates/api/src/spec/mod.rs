//! What a user writes. Doc comments on fields become the CRD's descriptions and the field
//! reference, and serde's defaults become the schema's.

mod amount;
mod effect;
mod files;
mod guard;
mod proof;
mod sidecar;
mod strategy;

use std::collections::BTreeMap;

pub use amount::*;
pub use effect::*;
pub use files::*;
pub use guard::*;
use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
pub use proof::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use sidecar::*;
pub use strategy::*;

use crate::ConfigMapSetStatus;
use crate::revision::SourceKind;

/// The files, the pods that get them, and how a change is rolled out.
#[derive(CustomResource, JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[kube(
    group = "sluice.dev",
    version = "v1alpha1",
    kind = "ConfigMapSet",
    namespaced,
    shortname = "cms",
    category = "sluice",
    status = "ConfigMapSetStatus",
    derive = "PartialEq",
    doc = "A ConfigMapSet rolls configuration files out to running pods, a few at a time, and undoes a change that hurts.",
    printcolumn = r#"{"name":"Pods","type":"integer","jsonPath":".status.replicas"}"#,
    printcolumn = r#"{"name":"Updated","type":"integer","jsonPath":".status.updatedReplicas"}"#,
    printcolumn = r#"{"name":"Expected","type":"integer","jsonPath":".status.expectedUpdatedReplicas"}"#,
    printcolumn = r#"{"name":"Current","type":"string","jsonPath":".status.currentRevision"}"#,
    printcolumn = r#"{"name":"Update","type":"string","jsonPath":".status.updateRevision"}"#,
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.updateCustomVersion"}"#,
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Effect","type":"string","priority":1,"jsonPath":".spec.effectPolicy.type"}"#,
    printcolumn = r#"{"name":"Profile","type":"string","priority":1,"jsonPath":".spec.effectPolicy.profile"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ConfigMapSetSpec {
    /// The pods, in the set's namespace, that get the files. It cannot be empty and cannot change.
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "the selector cannot change: create a new set instead"},
        {
            "rule": "(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
            "message": "the selector cannot be empty: give matchLabels or matchExpressions"
        }
    ]))]
    pub selector: LabelSelector,
    /// Your own name for this content. It is part of the revision, so changing it alone forces a reload.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 128))]
    pub custom_version: String,
    /// Text files by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub data: BTreeMap<String, String>,
    /// Binary files by name, in base64.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub binary_data: BTreeMap<String, ByteString>,
    /// ConfigMaps and Secrets in the same namespace whose keys become files. Editing one starts a rollout.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub data_from: Vec<Source>,
    /// Edits to sources that are this close together make one revision.
    #[serde(default = "default::<2>")]
    #[schemars(range(max = 3600))]
    pub settle_seconds: u32,
    /// Where the files appear. A container, regular or init, may be listed more than once. With `Replace` it is
    /// needed only to add files that a pod does not refer to itself. With a profile it is by default the pod's own mounts of the sources.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub containers: Vec<Mount>,
    /// Checks that files must pass before any pod sees them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub validation: Vec<Validation>,
    /// What makes the application use new files.
    #[serde(default, deserialize_with = "EffectPolicy::read")]
    pub effect_policy: EffectPolicy,
    /// Shapes the agent's container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reload_sidecar_config: Option<Sidecar>,
    /// How many revisions to keep beside those in use.
    #[serde(default = "default::<5>")]
    #[schemars(range(max = 100))]
    pub revision_history_limit: u32,
    /// Which pods move, how fast, and what counts as a failure.
    #[serde(default)]
    pub update_strategy: UpdateStrategy,
    /// Refuses to delete or evict pods that hold work in flight.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_guard: Option<DeletionGuard>,
}

impl ConfigMapSetSpec {
    /// A spec with this selector, and the default of every other field.
    pub fn selecting(selector: LabelSelector) -> Self {
        serde_json::from_value(serde_json::json!({"selector": selector}))
            .expect("only the selector is required")
    }

    /// Whether any file may come from a Secret.
    pub fn has_secrets(&self) -> bool {
        self.data_from.iter().any(|source| matches!(source.origin(), Some(Origin::Secret(_))))
    }

    /// Whether every key is taken of one of the set's sources. A ConfigMap that no entry names was selected.
    pub fn takes_whole(&self, kind: SourceKind, name: &str) -> bool {
        let names_it = |source: &&Source| match (source.origin(), kind) {
            (Some(Origin::ConfigMap(by)), SourceKind::ConfigMap) => by.name == name,
            (Some(Origin::Secret(by)), SourceKind::Secret) => by.name == name,
            _ => false,
        };
        let is_selected = kind == SourceKind::ConfigMap && !self.data_from.iter().any(|it| names_it(&it));
        let mut entries = self
            .data_from
            .iter()
            .filter(|it| names_it(it) || (is_selected && it.config_map_selector.is_some()));
        entries.any(|source| source.take().items.is_empty())
    }

    /// Whether it takes over each pod's own mounts of its sources, as it has a profile and lists none.
    pub fn finds_its_mounts(&self) -> bool {
        self.containers.is_empty() && self.effect_policy.profile.is_some()
    }

    /// `reloadSidecarConfig`, unless it is empty.
    pub fn sidecar(&self) -> Option<&Sidecar> {
        self.reload_sidecar_config.as_ref().filter(|sidecar| **sidecar != Sidecar::default())
    }

    /// A digest of what a pod keeps for life: its mounts, the kind of effect and the agent's
    /// container. A pod injected with another shape has to be replaced to get this one.
    pub fn shape(&self) -> String {
        let effect = &self.effect_policy;
        let user = effect.signal.as_ref().and_then(|signal| signal.run_as_user);
        let mut shape = serde_json::json!([self.containers, effect.kind, user, self.reload_sidecar_config]);
        if effect.runs_commands() {
            shape = serde_json::json!([shape, effect.profile, effect.config_file, effect.run_in]);
        }
        crate::names::short_hash(&shape.to_string(), 8)
    }
}

const fn default<const N: u32>() -> u32 {
    N
}

fn is_false(value: &bool) -> bool {
    !value
}
