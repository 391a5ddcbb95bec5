//! What is kept of one workload: how many pods it wants, and the little that matters of its template.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;
use sluice_adoption::Candidate;
use sluice_adoption::hold::Held;
use sluice_api::names;
use sluice_api::template::Fingerprint;
use sluice_api::workload::Kind;
use sluice_rollout::pod::Owner;
use sluice_rollout::workload::{self, Ordinals, Progress, Workload};

/// An annotation that names a container is no longer than this.
const NAME_BYTES: usize = 63;

/// What Deployments, StatefulSets, DaemonSets and ReplicaSets have in common.
pub type Object = kube::core::Object<Spec, Status>;

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    replicas: Option<u32>,
    selector: LabelSelector,
    pub template: PodTemplateSpec,
    pod_management_policy: Option<Policy>,
    ordinals: Start,
    #[serde(alias = "strategy")]
    update_strategy: Strategy,
    paused: bool,
    min_ready_seconds: u32,
}

#[derive(Deserialize, Clone, Debug, PartialEq)]
enum Policy {
    OrderedReady,
    #[serde(other)]
    Other,
}

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default)]
struct Start {
    start: u32,
}

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: Option<StrategyType>,
    rolling_update: Option<Rolling>,
}

#[derive(Deserialize, Clone, Debug, PartialEq)]
enum StrategyType {
    RollingUpdate,
    Recreate,
    OnDelete,
    #[serde(other)]
    Other,
}

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default, rename_all = "camelCase")]
struct Rolling {
    partition: u32,
    max_surge: Option<IntOrString>,
    max_unavailable: Option<IntOrString>,
}

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    observed_generation: Option<i64>,
    #[serde(alias = "currentNumberScheduled")]
    replicas: u32,
    desired_number_scheduled: u32,
    #[serde(alias = "updatedNumberScheduled")]
    updated_replicas: u32,
    current_replicas: u32,
    current_revision: String,
    update_revision: String,
    conditions: Vec<Condition>,
}

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
}

/// Only a ReplicaSet has no strategy.
fn rolls(spec: &Spec) -> bool {
    spec.update_strategy.r#type.is_some()
}

pub fn candidate(Object { metadata, spec, .. }: &Object) -> Option<Candidate> {
    (rolls(spec) && metadata.deletion_timestamp.is_none())
        .then(|| Candidate::read(metadata, &spec.selector, &spec.template))
}

/// The items of a list do not say what kind they are, so the caller has to.
pub fn read(Object { metadata, spec, status, .. }: Object) -> Option<Workload> {
    let (status, is_deleted) = (status.unwrap_or_default(), metadata.deletion_timestamp.is_some());
    let wanted = if is_deleted { 0 } else { spec.replicas.unwrap_or(status.desired_number_scheduled) };
    let observed = status.observed_generation == metadata.generation;
    Some(Workload {
        kind: Kind::Deployment,
        name: metadata.name.clone()?,
        uid: metadata.uid.clone()?,
        parent: Owner::read(&metadata).filter(|owner| owner.kind.is_some()).map(|owner| owner.uid),
        wanted,
        counted: status.replicas,
        observed,
        progress: if rolls(&spec) { progress(&status, observed) } else { Progress::Settled },
        ordinals: ordinals(&spec, &status),
        strategy: strategy(&spec, wanted),
        min_ready_seconds: spec.min_ready_seconds,
        refusal: refusal(&status).map(Into::into),
        template: rolls(&spec).then(|| Box::new(template(spec, &metadata))),
    })
}

fn progress(status: &Status, observed: bool) -> Progress {
    let is_awaited = |it: &Condition| {
        it.r#type == "Progressing" && it.status == "True" && it.reason != "NewReplicaSetAvailable"
    };
    if status.conditions.iter().any(is_awaited) {
        Progress::Awaited
    } else if !observed || status.updated_replicas < status.replicas {
        Progress::Rolling
    } else {
        Progress::Settled
    }
}

fn refusal(status: &Status) -> Option<&str> {
    let is_refusal = |it: &&Condition| it.r#type == "ReplicaFailure" && it.reason == "FailedCreate";
    Some(&status.conditions.iter().find(is_refusal)?.message)
}

/// The API server fills in a Deployment's and a DaemonSet's amounts. A ReplicaSet has no strategy at all.
fn strategy(spec: &Spec, wanted: u32) -> workload::Strategy {
    let Strategy { r#type, rolling_update } = &spec.update_strategy;
    let Rolling { max_surge, max_unavailable, .. } = rolling_update.clone().unwrap_or_default();
    let hundredths = |amount: IntOrString| match amount {
        IntOrString::Int(pods) => u64::from(pods.unsigned_abs()) * 100,
        IntOrString::String(share) => {
            share.trim_end_matches('%').parse::<u32>().map_or(0, u64::from) * u64::from(wanted)
        }
    };
    let pods = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
    let surge = pods(max_surge.map_or(0, hundredths).div_ceil(100));
    let unavailable = max_unavailable.map_or(100, hundredths);
    // Only a DaemonSet, which has no `replicas`, rounds this one up too.
    let unavailable =
        pods(if spec.replicas.is_some() { unavailable / 100 } else { unavailable.div_ceil(100) });
    match r#type {
        _ if spec.paused => workload::Strategy::Paused,
        Some(StrategyType::RollingUpdate) => {
            workload::Strategy::Rolling { surge, unavailable: unavailable.max(u32::from(surge == 0)) }
        }
        Some(StrategyType::Recreate) => workload::Strategy::Recreate,
        Some(StrategyType::OnDelete) => workload::Strategy::OnDelete,
        Some(StrategyType::Other) | None => workload::Strategy::NONE,
    }
}

/// Without a `rollingUpdate` block, a StatefulSet makes a pod from the old template if its ordinal is below the
/// number of old pods left. So only the last of those would come back on the new one.
fn ordinals(spec: &Spec, status: &Status) -> Ordinals {
    let Strategy { r#type, rolling_update } = &spec.update_strategy;
    let counts_down = *r#type == Some(StrategyType::RollingUpdate)
        && rolling_update.is_none()
        && status.current_revision != status.update_revision;
    let stated = rolling_update.as_ref().map_or(0, |it| it.partition);
    Ordinals {
        start: spec.ordinals.start,
        partition: if counts_down { status.current_replicas.saturating_sub(1) } else { stated },
        is_partitioned: stated > 0,
        ordered: spec.pod_management_policy == Some(Policy::OrderedReady),
    }
}

fn template(Spec { selector, template, .. }: Spec, workload: &ObjectMeta) -> workload::Template {
    let fingerprint = Fingerprint::of(&template);
    let (ObjectMeta { labels, mut annotations, .. }, spec) =
        (template.metadata.unwrap_or_default(), template.spec.unwrap_or_default());
    annotations
        .iter_mut()
        .for_each(|all| all.retain(|key, value| key == names::REQUIRE || value.len() <= NAME_BYTES));
    let containers = || spec.init_containers.iter().flatten().chain(&spec.containers);
    let sub_paths = containers().flat_map(|container| {
        let partial = container
            .volume_mounts
            .iter()
            .flatten()
            .filter(|it| it.sub_path.is_some() || it.sub_path_expr.is_some());
        partial.map(|mount| (container.name.clone(), mount.mount_path.clone()))
    });
    workload::Template {
        sub_paths: sub_paths.collect(),
        fingerprint,
        held_checksum: Held::read(workload).map(|held| held.digest()),
        host_pid: spec.host_pid == Some(true),
        windows: spec.os.as_ref().is_some_and(|os| os.name == "windows"),
        selector,
        metadata: ObjectMeta { labels, annotations, ..ObjectMeta::default() },
        containers: containers().map(|it| it.name.clone()).collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use workload::Strategy::{self, Rolling};

    use super::*;

    #[test]
    fn amounts_are_rounded_as_each_controller_rounds_them() {
        let rolling = |surge, unavailable| json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        let cases = [
            (
                json!({"replicas": 1, "strategy": rolling("25%", "25%")}),
                1,
                Rolling { surge: 1, unavailable: 0 },
            ),
            (
                json!({"replicas": 10, "strategy": rolling("25%", "25%")}),
                10,
                Rolling { surge: 3, unavailable: 2 },
            ),
            (
                json!({"replicas": 3, "strategy": rolling("0%", "25%")}),
                3,
                Rolling { surge: 0, unavailable: 1 },
            ),
            (json!({"updateStrategy": rolling("0%", "25%")}), 10, Rolling { surge: 0, unavailable: 3 }),
            (
                json!({"replicas": 3, "updateStrategy": {"type": "RollingUpdate"}}),
                3,
                Rolling { surge: 0, unavailable: 1 },
            ),
            (json!({"replicas": 3, "strategy": {"type": "Recreate"}}), 3, Strategy::Recreate),
            (json!({"replicas": 3, "paused": true, "strategy": rolling("25%", "25%")}), 3, Strategy::Paused),
            (json!({"updateStrategy": {"type": "OnDelete"}}), 3, Strategy::OnDelete),
            (json!({"replicas": 3}), 3, Strategy::NONE),
        ];
        for (spec, wanted, expected) in cases {
            assert_eq!(strategy(&Spec::deserialize(&spec).unwrap(), wanted), expected, "{spec}");
        }
    }
}
