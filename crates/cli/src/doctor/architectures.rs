//! Whether the agent's image runs on every node. The API server knows nothing of an image's architectures, so the
//! webhook's chart records them. The record names its image, and counts only while that is the one injected.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde::Deserialize;
use sluice_api::names;

use super::{Check, Severity};
use crate::cluster::{Cluster, allowed};

const SUBJECT: &str = "agent image";
const ARCHITECTURE: &str = "kubernetes.io/arch";

#[derive(Deserialize)]
struct Record {
    image: String,
    architectures: Vec<String>,
}

pub async fn check(system: &Cluster) -> kube::Result<Check> {
    let skipped = |why: String| Ok(Severity::Skipped.on(SUBJECT, why));
    let webhook = match allowed(system.api::<Deployment>().get_opt("sluice-webhook").await)? {
        None => return skipped(format!("you may not read Deployments in {}", system.namespace)),
        Some(None) => return skipped("no webhook is there to inject it".into()),
        Some(Some(webhook)) => webhook,
    };
    let Some(image) = agent_image(&webhook) else {
        return skipped("the webhook's Deployment has no --agent-image".into());
    };
    let record =
        webhook.annotations().get(names::AGENT_IMAGE).and_then(|text| serde_json::from_str(text).ok());
    let Some(record) = record.filter(|record: &Record| record.image == image) else {
        return skipped(format!(
            "the architectures of {image} are not known: list them in the webhook chart's agent.architectures"
        ));
    };
    // No pod of another system gets an agent.
    let linux = ListParams::default().labels(&format!("kubernetes.io/os=linux,{ARCHITECTURE}"));
    let Some(nodes) = allowed(Api::<Node>::all(system.client.clone()).list_metadata(&linux).await)? else {
        return skipped("you may not list nodes".into());
    };
    let mut lacking = BTreeMap::<_, Vec<_>>::new();
    for node in &nodes {
        if let Some(architecture) = node.labels().get(ARCHITECTURE)
            && !record.architectures.contains(architecture)
        {
            lacking.entry(architecture.as_str()).or_default().push(node.name_any());
        }
    }
    Ok(judge(&record, &lacking))
}

fn agent_image(webhook: &Deployment) -> Option<&str> {
    let containers = &webhook.spec.as_ref()?.template.spec.as_ref()?.containers;
    let mut arguments = containers.iter().flat_map(|container| container.args.iter().flatten());
    arguments.find_map(|argument| argument.strip_prefix("--agent-image="))
}

/// `lacking` has the names of the nodes, by their architecture, that the image is not for.
fn judge(record: &Record, lacking: &BTreeMap<&str, Vec<String>>) -> Check {
    let has = format!("{} is for {}", record.image, record.architectures.join(" and "));
    if lacking.is_empty() {
        return Severity::Ok.on(SUBJECT, format!("{has}, which covers every Linux node"));
    }
    let describe = |(architecture, nodes): (&&str, &Vec<String>)| match nodes.len() {
        1 => format!("{architecture} (node {})", nodes[0]),
        count => format!("{architecture} (node {} and {} more)", nodes[0], count - 1),
    };
    let others = lacking.iter().map(describe).collect::<Vec<_>>().join(" or ");
    Severity::Warning.on(
        SUBJECT,
        format!(
            "{has}, not {others}, where a pod with an agent cannot start: use an image that has them all, or keep \
             such pods away with a nodeSelector on {ARCHITECTURE}"
        ),
    )
}
