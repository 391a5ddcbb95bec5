//! The kinds of workload that Sluice knows. Pods of any other controller are only ever evicted.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference};
use kube::core::ApiResource;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Deployment,
    StatefulSet,
    DaemonSet,
    ReplicaSet,
}

/// A workload of any of these kinds, as far as it says what its pods are.
pub type Templated = kube::core::Object<TemplatedSpec, kube::core::NotUsed>;

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default)]
pub struct TemplatedSpec {
    pub selector: LabelSelector,
    pub template: PodTemplateSpec,
}

/// The reference to an object's controller.
pub fn controller(meta: &ObjectMeta) -> Option<&OwnerReference> {
    meta.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

/// Whether Sluice keeps the set with this metadata for an adopted workload, which is then its [`controller`].
pub fn is_adopted(set: &ObjectMeta) -> bool {
    set.labels.as_ref().is_some_and(|labels| labels.contains_key(crate::names::ADOPTED))
}

impl Kind {
    /// Those that replace their pods when their template changes.
    pub const ROLLING: [Self; 3] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet];
    pub const ALL: [Self; 4] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet, Self::ReplicaSet];

    /// The kind of an owner, if it is one of these.
    pub fn of(owner: &OwnerReference) -> Option<Self> {
        Self::named(&owner.kind).filter(|_| owner.api_version == "apps/v1")
    }

    pub fn named(kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| kind == known.to_string())
    }

    /// As kubectl abbreviates it.
    pub fn short_name(self) -> &'static str {
        match self {
            Self::Deployment => "deploy",
            Self::StatefulSet => "sts",
            Self::DaemonSet => "ds",
            Self::ReplicaSet => "rs",
        }
    }

    pub fn resource(self) -> ApiResource {
        match self {
            Self::Deployment => ApiResource::erase::<Deployment>(&()),
            Self::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
            Self::DaemonSet => ApiResource::erase::<DaemonSet>(&()),
            Self::ReplicaSet => ApiResource::erase::<ReplicaSet>(&()),
        }
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}
