//! The `ConfigMapSet`, `ConfigMapSetPodStatus` and `RolloutPolicy` resources, and every label and annotation that
//! Sluice's services use to talk to each other through the Kubernetes API.

pub mod author;
pub mod command;
pub mod condition;
pub mod copy;
mod crd;
pub mod limits;
pub mod names;
pub mod notice;
pub mod pod;
pub mod pod_status;
pub mod policy;
pub mod profile;
pub mod program;
pub mod quantity;
pub mod references;
pub mod revision;
pub mod selector;
pub mod spec;
mod stall;
pub mod status;
pub mod template;
pub mod trial;
pub mod turn;
pub mod view;
pub mod words;
pub mod workload;

pub use crd::{all_crds, crds};
pub use pod_status::ConfigMapSetPodStatus;
pub use policy::RolloutPolicy;
pub use spec::{ConfigMapSet, ConfigMapSetSpec};
pub use stall::Stall;
pub use status::ConfigMapSetStatus;

/// Labels or annotations.
pub type Labels = std::collections::BTreeMap<String, String>;

/// The JSON of one of the records that Sluice keeps in annotations.
pub fn json(record: &impl serde::Serialize) -> String {
    serde_json::to_string(record).expect("records have only text keys")
}
