//! `sluice.dev/checksums: hold`. An update that changes nothing of a pod template but its checksums leaves the
//! template as it is, and the workload records what was asked for. That enters the set's revision, so the pods
//! still restart, at the set's pace.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use sluice_api::template::Fingerprint;
use sluice_api::{Labels, json, names};

use crate::{annotations, pod_annotations};

/// The value of [`names::HELD`].
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Held {
    /// The field manager that asked.
    pub by: String,
    pub checksums: Labels,
}

impl Held {
    pub fn read(workload: &ObjectMeta) -> Option<Self> {
        serde_json::from_str(annotations(workload).get(names::HELD)?).ok()
    }

    pub fn digest(&self) -> String {
        names::short_hash(&json(&self.checksums), 16)
    }
}

/// Whether an annotation of a pod template is there to replace the pods when a source changes.
pub fn is_checksum(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    !key.contains("sluice.dev/") && (key.contains("checksum") || key.ends_with("hash"))
}

pub fn checksums(template: &PodTemplateSpec) -> Labels {
    let all = pod_annotations(template).iter().filter(|(key, _)| is_checksum(key));
    all.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// An update of a workload.
pub struct Update<'a> {
    pub held: Option<Held>,
    pub before: &'a PodTemplateSpec,
    pub after: &'a PodTemplateSpec,
    pub manager: &'a str,
    /// The workload asks for it, and has a set that would restart its pods.
    pub may_hold: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    /// Annotations to put back into the template.
    pub restored: Labels,
    pub held: Option<Held>,
}

impl Update<'_> {
    pub fn outcome(self) -> Outcome {
        let (kept, asked) = (checksums(self.before), checksums(self.after));
        if asked == kept {
            // Whoever applies whole manifests, and now asks for what the template has, is rolling back.
            let is_partial =
                self.manager.starts_with("kubectl-") && self.manager != "kubectl-client-side-apply";
            return Outcome {
                held: self.held.filter(|held| is_partial || held.by != self.manager),
                ..Outcome::default()
            };
        }
        let mut restored = self.after.clone();
        restored.metadata.get_or_insert_default().annotations.get_or_insert_default().extend(kept.clone());
        if self.may_hold
            && asked.keys().eq(kept.keys())
            && Fingerprint::of(&restored) == Fingerprint::of(self.before)
        {
            Outcome { restored: kept, held: Some(Held { by: self.manager.into(), checksums: asked }) }
        } else {
            Outcome::default()
        }
    }
}
