//! What a workload asks of Sluice by its annotations, and the set that follows from that. These are pure
//! functions, so that the reconciler, the webhook and `kubectl sluice scan` all come to the same answer.

pub mod hold;
mod plan;
mod reloader;
mod strategy;
mod takeover;
mod usage;
mod wishes;

pub use plan::{Candidate, Marks, NotAdopted, Plan, Settings, Sources};
pub use takeover::{by_profile, suggested_profile};
pub use usage::Usage;
pub use wishes::{Wishes, namespace_faults, namespace_wish};

use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use sluice_api::Labels;

static NONE: Labels = Labels::new();

fn annotations(meta: &ObjectMeta) -> &Labels {
    meta.annotations.as_ref().unwrap_or(&NONE)
}

fn labels(meta: &ObjectMeta) -> &Labels {
    meta.labels.as_ref().unwrap_or(&NONE)
}

fn pod_annotations(template: &PodTemplateSpec) -> &Labels {
    template.metadata.as_ref().map_or(&NONE, annotations)
}

fn pod_labels(template: &PodTemplateSpec) -> &Labels {
    template.metadata.as_ref().map_or(&NONE, labels)
}

/// A user's text, quoted and cut short, for a message.
fn quoted(text: &str) -> String {
    format!("{:?}", sluice_api::words::excerpt(text, 80))
}
