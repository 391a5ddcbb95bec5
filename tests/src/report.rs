//! What a failed test prints. It runs during a panic, so it must not panic itself.

use serde_json::Value;
use sluice_api::names;

use crate::{PodExt, Service, api, pod};

const LOG_LINES: usize = 15;
const EVENTS: usize = 25;

pub fn describe(namespace: &str) -> String {
    let items = |group: &str, plural: &str| {
        api::items(&format!("/{group}/namespaces/{namespace}/{plural}")).unwrap_or_default()
    };
    let mut lines = vec![format!("\n---- namespace {namespace} ----")];
    for plural in ["configmapsets", "configmapsetpodstatuses"] {
        for object in items("apis/sluice.dev/v1alpha1", plural) {
            let meta = &object["metadata"];
            lines.push(format!(
                "{plural} {} generation {}: {}",
                meta["name"], meta["generation"], object["status"]
            ));
        }
    }
    let pods = pod::list(namespace, "").unwrap_or_default();
    for pod in &pods {
        let labels = pod.metadata.labels.clone().unwrap_or_default();
        lines.push(format!(
            "pod {} ready={} terminating={} {labels:?}",
            pod.name(),
            pod.is_ready(),
            pod.is_terminating()
        ));
    }
    let mut events = items("api/v1", "events");
    events.retain(|event| event["type"] == "Warning" || event["involvedObject"]["kind"] == "ConfigMapSet");
    events.sort_by_key(|event| event["metadata"]["creationTimestamp"].to_string());
    for event in events.iter().rev().take(EVENTS).rev() {
        lines.push(format!(
            "event {} {} {}",
            event["involvedObject"]["name"], event["reason"], event["message"]
        ));
    }
    // Unready pods are the likeliest to explain the failure.
    let (ready, unready): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| pod.is_ready());
    for pod in unready.into_iter().chain(ready).take(3) {
        let status = pod.status.clone().unwrap_or_default();
        for container in status.init_container_statuses.into_iter().chain(status.container_statuses).flatten()
        {
            let state = serde_json::to_value(&container.state).unwrap_or(Value::Null);
            if container.name != names::SEED_CONTAINER || !container.ready {
                lines.push(format!(
                    "-- {}/{} restarts={} {state}",
                    pod.name(),
                    container.name,
                    container.restart_count
                ));
                lines.extend(tail(pod.logs(&container.name).lines()));
            }
        }
    }
    for service in Service::ALL {
        lines.push(format!("-- {}, about this namespace", service.name()));
        lines.extend(tail(service.logs().lines().filter(|line| line.contains(namespace))));
    }
    lines.join("\n")
}

fn tail<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let lines: Vec<_> = lines.collect();
    lines[lines.len().saturating_sub(LOG_LINES)..]
        .iter()
        .map(|line| line.chars().take(600).collect())
        .collect()
}
