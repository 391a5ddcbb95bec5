//! Pods that a surge has taken from their controllers. With no reconciler, nothing else would remove them.

use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use sluice_api::pod::Detachment;
use sluice_api::{ConfigMapSet, names};

use super::{Check, Severity};
use crate::cluster::{Cluster, allowed};

pub async fn check(cluster: &Cluster, everywhere: bool, sets: &[ConfigMapSet]) -> kube::Result<Vec<Check>> {
    let api = if everywhere { Api::<Pod>::all(cluster.client.clone()) } else { cluster.api() };
    let Some(pods) = allowed(api.list_metadata(&ListParams::default().labels(names::DETACHED)).await)? else {
        return Ok(vec![Severity::Skipped.on("detached pods", "you may not list pods")]);
    };
    let checks = pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).filter_map(|pod| {
        let (record, namespace, name) = (Detachment::read(&pod.metadata)?, pod.namespace()?, pod.name_any());
        let has_set = sets.iter().any(|set| set.name_any() == record.set && set.namespace() == pod.namespace());
        let message = format!(
            "the set {} detached it from its controller at {}, to serve until its replacement does. If Sluice is not \
             running, wait for that pod to be Ready, and then: kubectl delete pod {name} -n {namespace}",
            record.set,
            record.at.strftime("%FT%TZ")
        );
        Some(if has_set { Severity::Warning } else { Severity::Problem }.on(format!("pod {namespace}/{name}"), message))
    });
    Ok(checks.collect())
}
