//! A pod, or a workload's template, as admission reads it. Decoding drops the fields that this version
//! does not know, so it is never written back: changes are patches to the original.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::{Deserialize, Deserializer};
use sluice_api::spec::{Field, Mount};
use sluice_api::{Labels, names};

/// Marks the API's copy of a static pod, which the kubelet runs whatever admission does to it.
const MIRROR: &str = "kubernetes.io/config.mirror";

#[derive(Deserialize, Clone, Debug)]
pub struct Pod {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    pub spec: Box<PodSpec>,
}

/// Skips `managedFields`, which costs more to decode than the rest of the pod.
pub fn metadata<'de, D: Deserializer<'de>>(input: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Used {
        name: Option<String>,
        labels: Option<Labels>,
        annotations: Option<Labels>,
        owner_references: Option<Vec<OwnerReference>>,
    }
    let Used { name, labels, annotations, owner_references } = Used::deserialize(input)?;
    Ok(ObjectMeta { name, labels, annotations, owner_references, ..ObjectMeta::default() })
}

impl Pod {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// Init containers first.
    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        self.spec.init_containers.iter().flatten().chain(&self.spec.containers)
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers().find(|container| container.name == name)
    }

    /// The container that an entry of `spec.containers` means.
    pub fn listed(&self, mount: &Mount) -> Option<&Container> {
        let named_by_field = || match mount.name_from.as_ref()?.field_ref.field()? {
            Field::Label(key) => self.label(key),
            Field::Annotation(key) => self.annotation(key),
        };
        self.container(mount.name.as_deref().or_else(named_by_field)?)
    }

    pub fn is_exempt(&self) -> bool {
        self.label(names::INJECT) == Some("false") || self.annotation(MIRROR).is_some()
    }

    pub fn runs_to_completion(&self) -> bool {
        self.spec.restart_policy.as_deref().is_some_and(|policy| policy != "Always")
    }

    pub fn uses_cluster_dns(&self) -> bool {
        match self.spec.dns_policy.as_deref() {
            Some("ClusterFirstWithHostNet") => true,
            Some("ClusterFirst") | None => self.spec.host_network != Some(true),
            Some(_) => false,
        }
    }

    pub fn controller_uid(&self) -> Option<&str> {
        let mut owners = self.metadata.owner_references.iter().flatten();
        owners.find(|owner| owner.controller == Some(true)).map(|owner| owner.uid.as_str())
    }

    /// The user that a container runs as, unless that is left to its image.
    pub fn user(&self, container: &Container) -> Option<i64> {
        let own = container.security_context.as_ref().and_then(|context| context.run_as_user);
        own.or_else(|| self.spec.security_context.as_ref()?.run_as_user)
    }

    pub fn may_be_root(&self, container: &Container) -> bool {
        let own = container.security_context.as_ref().and_then(|context| context.run_as_non_root);
        let non_root = own.or_else(|| self.spec.security_context.as_ref()?.run_as_non_root);
        self.user(container).map_or(non_root != Some(true), |user| user == 0)
    }
}
