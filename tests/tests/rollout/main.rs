//! Rollouts on real pods: pacing, groups, history, and which pods count.

mod history;
mod membership;
mod pacing;

use k8s_openapi::api::core::v1::Pod;
use sluice_tests::PodExt;

/// How many of the pods' files hold `content`.
fn holding(pods: &[Pod], content: &str) -> usize {
    pods.iter().filter(|pod| pod.read("/etc/app/config").as_deref() == Some(content)).count()
}
