//! What a pass does only for an adopted workload's set: it keeps the spec in step with the workload, and before a
//! rollout it enrols the pods that were created without the set, so that they can be replaced.

use std::collections::HashSet;

use futures::stream::{self, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::Patch;
use kube::core::DeserializeGuard;
use serde_json::json;
use sluice_api::condition::Reason;
use sluice_api::pod::{Injected, Injection};
use sluice_api::revision::{Id, Manifest};
use sluice_api::workload::{controller, is_adopted};
use sluice_api::{ConfigMapSet, ConfigMapSetSpec, Stall, json, names};
use sluice_index::Snapshot;
use sluice_rollout::pod::Life;
use sluice_rollout::workload::OwnerKey;

use super::scope::{PODS_AT_ONCE, Scope, unless_stale};
use crate::adopter;
use crate::catalog::workloads::Entry;

#[derive(Default)]
pub struct Adopted {
    /// The spec that was last asked for, and the generation that came of it. Admission may have changed it.
    asked: Option<Box<(ConfigMapSetSpec, Option<i64>)>>,
    /// The names of pods that cannot be enrolled.
    refused: HashSet<String>,
    /// Why the set lacks the effect that the workload asks for.
    pub unsuited: Option<String>,
}

impl Adopted {
    /// Returns whether the spec was changed, in which case another pass is due. After a refusal this one goes on,
    /// as a rollback may be waiting.
    pub async fn follow(&mut self, scope: &Scope<'_>, set: &ConfigMapSet) -> anyhow::Result<bool> {
        let (namespace, entry) = (&scope.key.namespace, owner(scope, set));
        let Some(Ok(plan)) = entry.map(|entry| adopter::plan(scope.term, namespace, &entry, &[])) else {
            return Ok(false);
        };
        self.unsuited = plan.unsuited;
        if plan.spec == set.spec
            || self.asked.as_ref().is_some_and(|it| (&it.0, it.1) == (&plan.spec, set.metadata.generation))
        {
            return Ok(false);
        }
        let patch = Patch::<()>::Json(serde_json::from_value(json!([
            {"op": "test", "path": "/metadata/uid", "value": set.metadata.uid},
            {"op": "replace", "path": "/spec", "value": plan.spec},
        ]))?);
        match scope.writer::<ConfigMapSet>()?.patch(&scope.key.name, &Default::default(), &patch).await {
            Ok(patched) => {
                self.asked = Some((plan.spec, patched.metadata.generation).into());
                scope.term.index.wrote(DeserializeGuard(Ok(patched)));
                scope.again();
                Ok(true)
            }
            Err(error) => {
                tracing::warn!(namespace, set = scope.key.name, %error, "the set cannot follow its workload");
                scope.again_in(super::storage::RETRY_SECONDS);
                Ok(false)
            }
        }
    }

    /// Returns whether any pod was to be enrolled, in which case another pass is due.
    pub async fn enrol(
        &mut self,
        scope: &Scope<'_>,
        set: &ConfigMapSet,
        snapshot: &Snapshot,
        update: Option<Id>,
    ) -> anyhow::Result<bool> {
        let current = set.status.as_ref().and_then(|status| snapshot.history.current(status));
        // A pod also surges to the current revision, and must not go before its successor is seen to be Ready.
        let is_surging = || snapshot.pods.iter().any(|seen| seen.pod.life == Life::Detached);
        let Some((current, _)) = current.filter(|(id, _)| {
            is_adopted(&set.metadata) && (update.is_some_and(|it| it != *id) || is_surging())
        }) else {
            return Ok(false);
        };
        self.refused.retain(|name| snapshot.uninjected.iter().any(|pod| pod.name == *name));
        let names =
            snapshot.uninjected.iter().map(|pod| &pod.name).filter(|name| !self.refused.contains(*name));
        let requests: Vec<_> =
            names.map(|name| async move { (name, record(scope, set, name, current).await) }).collect();
        let answers: Vec<_> = stream::iter(requests).buffer_unordered(PODS_AT_ONCE).collect().await;
        let is_due = !answers.is_empty();
        for (name, answer) in answers {
            if !answer? {
                self.refused.insert(name.clone());
            }
            scope.again();
        }
        Ok(is_due)
    }
}

/// Refuses an edit that takes away what the workload's pods cannot start without. Those that read their sources live
/// do not say what they need, and would be replaced by pods that never start.
pub fn check_needs(
    scope: &Scope,
    set: &ConfigMapSet,
    current: &Manifest,
    edited: &Manifest,
) -> Result<(), Stall> {
    let Some(Entry { workload, candidate: Some(candidate) }) = owner(scope, set) else { return Ok(()) };
    match (candidate.usage.missing(current), candidate.usage.missing(edited)) {
        (None, Some(what)) => Err(Stall::new(
            Reason::FileMissing,
            format!(
                "the pods of {workload} cannot start without {what}: put it back, or take it out of their template"
            ),
        )),
        _ => Ok(()),
    }
}

fn owner(scope: &Scope, set: &ConfigMapSet) -> Option<Entry> {
    let owner = controller(&set.metadata).filter(|_| is_adopted(&set.metadata))?;
    scope.term.catalog.workloads.entry(&scope.key.namespace, &owner.uid)
}

/// Leaves out the pods that only have the labels of an adopted workload's.
pub fn keep_own(scope: &Scope, set: &ConfigMapSet, snapshot: &mut Snapshot) {
    if is_adopted(&set.metadata) && !snapshot.uninjected.is_empty() {
        let workloads = scope.term.catalog.workloads.of(&scope.key.namespace, Some(set), Default::default());
        snapshot.uninjected.retain(|pod| workloads.iter().any(|it| pod.owner == Some(OwnerKey::of(&it.uid))));
    }
}

/// Returns false if trying again would not help.
async fn record(scope: &Scope<'_>, set: &ConfigMapSet, name: &str, start: Id) -> anyhow::Result<bool> {
    let Some(pod) = scope.reader::<Pod>().get_opt(name).await? else { return Ok(false) };
    let (mut injection, unknown) = Injection::read_in_part(&pod.metadata);
    if injection.set(&scope.key.name).is_some() {
        scope.term.index.wrote(pod);
        return Ok(true);
    }
    if !unknown.is_empty() {
        return Ok(false);
    }
    injection.sets.push(Injected::live(set, start));
    let patch = Patch::Merge(json!({"metadata": {
        "resourceVersion": pod.metadata.resource_version,
        "labels": {names::revision(&scope.key.name): start},
        "annotations": {names::INJECTION: json(&injection)},
    }}));
    match unless_stale(scope.writer::<Pod>()?.patch(name, &Default::default(), &patch).await) {
        Ok(patched) => patched.into_iter().for_each(|pod| scope.term.index.wrote(pod)),
        Err(kube::Error::Api(status)) if (400..500).contains(&status.code) => {
            tracing::warn!(
                namespace = scope.key.namespace,
                pod = name,
                error = status.message,
                "the pod cannot be enrolled"
            );
            return Ok(false);
        }
        Err(error) => return Err(error.into()),
    }
    Ok(true)
}
