//! Detaching a pod from its controller, and then giving it back or taking it out of its Services.
//!
//! Only its owner references change, so Services, NetworkPolicies and spread constraints see it as before. Its
//! controller stays an owner, which lets the pod be collected with it. Another object is made the controller, as a
//! pod without one would be adopted again, and would stop `kubectl drain`. That is the Deployment, which leaves
//! pods alone, or for a DaemonSet's pod the set.

use k8s_openapi::api::core::v1::{Pod, PodCondition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use kube::Resource;
use kube::api::Patch;
use serde_json::{Map, Value, json};
use sluice_api::pod::{Assignment, Detachment};
use sluice_api::revision::Id;
use sluice_api::workload::Kind;
use sluice_api::{ConfigMapSet, json, names};
use sluice_index::SeenPod;
use sluice_rollout::notes::Answer;
use sluice_runtime::cache::table;
use sluice_runtime::client::is_status;

use super::scope::{Scope, refusal};

/// Of its Ready pods, a ReplicaSet deletes first the one that says that it costs least.
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

pub async fn detach(
    scope: &Scope<'_>,
    set: &ConfigMapSet,
    seen: &SeenPod,
    record: &Detachment,
) -> anyhow::Result<Answer> {
    let keeper = match scope.term.catalog.workloads.get(&scope.key.namespace, &record.workload) {
        Some(workload) if workload.kind == Kind::Deployment => {
            let (resource, name, uid) =
                (workload.kind.resource(), workload.name.clone(), workload.uid.clone());
            Some(OwnerReference {
                api_version: resource.api_version,
                kind: resource.kind,
                name,
                uid,
                ..Default::default()
            })
        }
        Some(_) => set.owner_ref(&()),
        None => None,
    };
    let Some(keeper) = keeper else { return Ok(Answer::Stale) };
    let owners = json!([{"uid": record.owner, "controller": false}, OwnerReference { controller: Some(true), ..keeper }]);
    let (labels, annotations) = (json!({names::DETACHED: "true"}), json!({names::DETACHED: json(record)}));
    patch(scope, seen, json!({"ownerReferences": owners, "labels": labels, "annotations": annotations})).await
}

pub async fn reattach(
    scope: &Scope<'_>,
    seen: &SeenPod,
    pods: &[SeenPod],
    revision: Id,
    assignment: &Assignment,
) -> anyhow::Result<Answer> {
    let set = &scope.key.name;
    let pod = scope.reader::<Pod>().get_metadata_opt(&seen.pod.name).await?.map(|pod| pod.metadata);
    let pod = pod.filter(|pod| table::version(pod) == seen.version);
    let Some((pod, record)) = pod.zip(seen.pod.detachment.as_ref()) else { return Ok(Answer::Stale) };
    for newcomer in pods {
        let annotations = disclaimer(newcomer, &seen.pod.uid);
        if !annotations.is_empty() {
            match patch(scope, newcomer, json!({"annotations": annotations})).await? {
                Answer::Done => {}
                other => return Ok(other),
            }
        }
    }
    let owners = pod.owner_references.into_iter().flatten().filter_map(|owner| match owner.controller {
        _ if owner.uid == record.owner => Some(json!({"uid": owner.uid, "controller": true})),
        Some(true) => Some(json!({"uid": owner.uid, "$patch": "delete"})),
        Some(false) | None => None,
    });
    let metadata = json!({
        "ownerReferences": owners.collect::<Vec<_>>(),
        "labels": {names::DETACHED: null, names::revision(set): revision},
        "annotations": {names::DETACHED: null, names::assignment(set): json(assignment)},
    });
    patch(scope, seen, metadata).await
}

/// Sets the pod's `Ready` condition to false, as Kubernetes does for a lost node's pods. Its containers notice nothing.
pub async fn withdraw(scope: &Scope<'_>, seen: &SeenPod) -> anyhow::Result<Answer> {
    let ready = PodCondition {
        type_: "Ready".into(),
        status: "False".into(),
        reason: Some("Replaced".into()),
        message: Some(format!("ConfigMapSet {} is about to delete it", scope.key.name)),
        last_transition_time: Some(Time(scope.clock.now)),
        ..PodCondition::default()
    };
    let patch = Patch::Strategic(json!({
        "metadata": {"resourceVersion": seen.version.to_string()},
        "status": {"conditions": [ready]},
    }));
    answer(scope, scope.writer::<Pod>()?.patch_status(&seen.pod.name, &Default::default(), &patch).await)
}

/// The annotations by which a pod gives up the place of the one with this UID, if it has it, and is the one that
/// their controller deletes. The place can then be claimed again while it is still terminating.
fn disclaimer(newcomer: &SeenPod, uid: &str) -> Map<String, Value> {
    let claims = newcomer.pod.sets.iter().filter(|it| it.assignment.replaces.as_deref() == Some(uid));
    let mut annotations: Map<_, _> = claims
        .map(|it| {
            (
                names::assignment(&it.injected.name),
                json(&Assignment { replaces: None, ..it.assignment.clone() }).into(),
            )
        })
        .collect();
    if !annotations.is_empty() {
        annotations.insert(DELETION_COST.into(), i32::MIN.to_string().into());
    }
    annotations
}

/// Holds only for the version of the pod that was seen.
async fn patch(scope: &Scope<'_>, seen: &SeenPod, mut metadata: Value) -> anyhow::Result<Answer> {
    metadata["resourceVersion"] = seen.version.to_string().into();
    let patch = Patch::Strategic(json!({"metadata": metadata}));
    answer(scope, scope.writer::<Pod>()?.patch(&seen.pod.name, &Default::default(), &patch).await)
}

fn answer(scope: &Scope<'_>, patched: kube::Result<Pod>) -> anyhow::Result<Answer> {
    Ok(match patched {
        Ok(pod) => {
            scope.term.index.wrote(pod);
            Answer::Done
        }
        Err(error) if is_status(&error, 409) => Answer::Stale,
        Err(error) => refusal(error)?,
    })
}
