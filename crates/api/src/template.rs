//! Telling a workload's pod templates apart, and what a set's status records about them.

use std::borrow::Cow;
use std::fmt;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::revision::Id;
use crate::{Labels, json};

/// The label by which a Deployment tells its ReplicaSets apart.
pub const REPLICA_SET_HASH: &str = "pod-template-hash";
/// The label that names the ControllerRevision of a StatefulSet's or DaemonSet's pod.
pub const CONTROLLER_REVISION_HASH: &str = "controller-revision-hash";

/// A digest of a pod template. It is the same in the workload, its ReplicaSet and its ControllerRevision.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[serde(try_from = "String", into = "String")]
pub struct Fingerprint {
    /// Of all but the annotations.
    pub body: u32,
    pub annotations: u32,
}

impl Fingerprint {
    pub fn of(template: &PodTemplateSpec) -> Self {
        fn entries(map: Option<&Labels>) -> Vec<(&String, &String)> {
            map.into_iter().flatten().filter(|(key, _)| *key != REPLICA_SET_HASH).collect()
        }
        let digest = |text: String| {
            Sha256::digest(text).iter().take(4).fold(0, |all, byte| all << 8 | u32::from(*byte))
        };
        let metadata = template.metadata.as_ref();
        Self {
            body: digest(json(&(entries(metadata.and_then(|it| it.labels.as_ref())), &template.spec))),
            annotations: digest(json(&entries(metadata.and_then(|it| it.annotations.as_ref())))),
        }
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}-{:08x}", self.body, self.annotations)
    }
}

impl From<Fingerprint> for String {
    fn from(fingerprint: Fingerprint) -> Self {
        fingerprint.to_string()
    }
}

impl TryFrom<String> for Fingerprint {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (body, annotations) = text.split_once('-').unwrap_or_default();
        Ok(Self { body: u32::from_str_radix(body, 16)?, annotations: u32::from_str_radix(annotations, 16)? })
    }
}

impl JsonSchema for Fingerprint {
    fn schema_name() -> Cow<'static, str> {
        "Fingerprint".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": "^[0-9a-f]{8}-[0-9a-f]{8}$"})
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct SeenTemplate {
    /// The workload's UID.
    pub workload: String,
    /// A digest of its pod template. The sources were read after this template was seen.
    pub template: Fingerprint,
    /// When that was.
    #[serde(default)]
    #[schemars(with = "String")]
    pub seen_at: jiff::Timestamp,
    /// The revision that came together with this template, until it is current and the workload has rolled it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
    /// Its older templates, newest first, while they may have pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Earlier>,
    /// Present if this template's first pod is to be the canary, until that exists or, in a Deployment, has come up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub struct Release {
    /// What the template's pods start on.
    pub revision: Id,
    /// Whether one of them has been broken on it, or none was Ready when the next edit came with a checksum.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub struct Earlier {
    /// A digest of the template.
    pub template: Fingerprint,
    /// What its pods keep.
    pub revision: Id,
    /// Whether the next template came with an edit. If not, they keep it only until the progress deadline.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub superseded: bool,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Trial {
    /// The rollout that it belongs to.
    pub line: Id,
    /// When a new pod was given the update revision. The claim lapses soon, as the pod may have been refused afterwards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub claimed_at: Option<jiff::Timestamp>,
}

impl SeenTemplate {
    /// What the assignment of the template's canary for `line` has in place of an evicted pod's UID.
    pub fn canary_place(&self, line: Id) -> String {
        format!("{}/{}/{line}", self.workload, self.template)
    }

    /// The revision that pods of an older template keep.
    pub fn kept_by(&self, template: Fingerprint) -> Option<Id> {
        Some(self.earlier.iter().find(|earlier| earlier.template.body == template.body)?.revision)
    }

    /// Every revision that it names.
    pub fn revisions(&self) -> impl Iterator<Item = Id> {
        self.release.iter().map(|release| release.revision).chain(self.earlier.iter().map(|it| it.revision))
    }
}
