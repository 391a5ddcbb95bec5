//! Writing a set's status, and clearing away its lapsed commands.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::Patch;
use kube::core::DeserializeGuard;
use kube::core::error_boundary::InvalidObject;
use serde_json::json;
use sluice_api::condition::{Kind, Reason};
use sluice_api::{ConfigMapSet, ConfigMapSetStatus};
use sluice_api::{words, workload};
use sluice_rollout::conditions;
use sluice_rollout::events::{self, Event};
use sluice_runtime::trace;
use tokio::time::Instant;

use super::scope::{Scope, unless_stale};

#[derive(Default)]
pub struct StatusWriter {
    /// The trace that follows the present edit.
    pub traceparent: Option<String>,
    /// Events that are still to be sent.
    pub events: Vec<Event>,
    /// When the status was last written.
    pub written: Option<Instant>,
    /// How long that took.
    pub write_time: Option<Duration>,
    /// The generation that was reported as undecodable.
    undecodable: Option<i64>,
}

impl StatusWriter {
    /// Whether `status` stands, so that its decision may be carried out.
    pub async fn write(
        &mut self,
        scope: &Scope<'_>,
        set: &ConfigMapSet,
        status: &ConfigMapSetStatus,
    ) -> anyhow::Result<bool> {
        let (before, is_adopted) =
            (set.status.clone().unwrap_or_default(), workload::is_adopted(&set.metadata));
        // Reservations that their pods show do no harm, and leave with the write that the pods' reports bring.
        let only_fulfilled = status.reservations.is_empty()
            && status.updated_ready_replicas < status.expected_updated_replicas
            && status.reason(Kind::Ready) == Some(Reason::Progressing)
            && *status == ConfigMapSetStatus { reservations: Vec::new(), ..before.clone() };
        if *status == before || only_fulfilled {
            return Ok(true);
        }
        let began = Instant::now();
        if !replace(scope, &set.metadata, json!(status)).await? {
            return Ok(false);
        }
        (self.written, self.write_time) = (Some(Instant::now()), Some(began.elapsed()));
        self.events.extend(events::of_commands(set));
        let (namespace, set) = (&scope.key.namespace, &scope.key.name);
        if let Some(revision) = status.update_revision
            && status.update_revision != before.update_revision
        {
            self.traceparent =
                tracing::info_span!("rollout", namespace, set, %revision).in_scope(trace::current);
        }
        for (_, failure) in events::new_failures(&before, status) {
            scope.term.metrics.failures.get_or_create(&[("reason", failure.reason.as_str())]).inc();
        }
        // An adopted workload has been told that it has a set, and its first revision is no news beside that.
        if before.rollout.is_some() || !is_adopted || status.is(Kind::Stalled) {
            self.events.extend(events::between(&before, status));
        }
        Ok(true)
    }

    /// A set that does not decode gets nothing but conditions that say so. Its revisions are kept.
    pub async fn write_undecodable(
        &mut self,
        scope: &Scope<'_>,
        invalid: &InvalidObject,
    ) -> anyhow::Result<()> {
        let generation = invalid.metadata.generation;
        if self.undecodable != generation {
            let message = format!("the set cannot be read: {}", words::excerpt(&invalid.error, 300));
            tracing::warn!(namespace = scope.key.namespace, set = scope.key.name, message);
            let status = json!({"observedGeneration": generation, "conditions": conditions::undecodable(generation, &message, &scope.clock)});
            let api = scope.writer::<DeserializeGuard<ConfigMapSet>>()?;
            unless_stale(
                api.patch_status(
                    &scope.key.name,
                    &Default::default(),
                    &Patch::Merge(json!({"status": status})),
                )
                .await,
            )?;
            self.undecodable = generation;
        }
        Ok(())
    }
}

/// Sends the status alone, as the spec may hold a megabyte.
async fn replace(scope: &Scope<'_>, seen: &ObjectMeta, status: serde_json::Value) -> anyhow::Result<bool> {
    let patch = Patch::<()>::Json(serde_json::from_value(json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": seen.resource_version},
        {"op": "add", "path": "/status", "value": status},
    ]))?);
    let written = unless_stale(
        scope.writer::<ConfigMapSet>()?.patch_status(&scope.key.name, &Default::default(), &patch).await,
    )?;
    Ok(written.map(|set| scope.term.index.wrote(DeserializeGuard(Ok(set)))).is_some())
}

pub async fn remove_commands(scope: &Scope<'_>, set: &ConfigMapSet, keys: &[&str]) -> anyhow::Result<()> {
    // The status write has raised the version, and an operator may have given a new command since.
    let latest = scope.term.index.set(&scope.key.namespace, &scope.key.name);
    let Some(latest) =
        latest.filter(|latest| !keys.is_empty() && latest.metadata.annotations == set.metadata.annotations)
    else {
        return Ok(());
    };
    let removals: serde_json::Map<_, _> = keys.iter().map(|key| (key.to_string(), json!(null))).collect();
    let patch =
        json!({"metadata": {"resourceVersion": latest.metadata.resource_version, "annotations": removals}});
    unless_stale(
        scope
            .writer::<ConfigMapSet>()?
            .patch(&scope.key.name, &Default::default(), &Patch::Merge(patch))
            .await,
    )?;
    Ok(())
}
