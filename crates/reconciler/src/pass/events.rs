//! Sending Events about a set, and reading those of its pods' controllers.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Event as CoreEvent;
use k8s_openapi::api::events::v1::Event as KubeEvent;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::Resource;
use kube::api::ListParams;
use sluice_api::ConfigMapSet;
use sluice_api::status::Replacement;
use sluice_rollout::events::Event;
use sluice_rollout::notes::Notes;

use super::scope::Scope;

/// An Event's note holds 1 KiB.
const NOTE_BYTES: usize = 1000;

pub async fn publish_all(scope: &Scope<'_>, set: &ConfigMapSet, events: Vec<Event>) -> anyhow::Result<()> {
    for event in events {
        publish(scope, set, event).await?;
    }
    Ok(())
}

/// Logs an Event and sends it. One that the API server does not take is not worth another pass.
pub async fn publish(scope: &Scope<'_>, about: &ConfigMapSet, event: Event) -> anyhow::Result<()> {
    let Event { warning, reason, message: note } = event;
    let (namespace, set) = (&scope.key.namespace, &scope.key.name);
    tracing::info!(namespace, set, %reason, "{note}");
    let event = KubeEvent {
        metadata: ObjectMeta { generate_name: Some(format!("{set}-")), ..ObjectMeta::default() },
        action: Some("Reconcile".into()),
        event_time: Some(MicroTime(jiff::Timestamp::now())),
        note: Some(note[..note.floor_char_boundary(NOTE_BYTES)].into()),
        reason: Some(reason.to_string()),
        regarding: Some(about.object_ref(&())),
        reporting_controller: Some("sluice.dev/reconciler".into()),
        reporting_instance: Some(scope.term.pod_name.clone()),
        type_: Some(if warning { "Warning" } else { "Normal" }.into()),
        ..KubeEvent::default()
    };
    if let Err(error) = scope.writer::<KubeEvent>()?.create(&Default::default(), &event).await {
        tracing::debug!(%error, namespace, set, "an Event was not stored");
    }
    Ok(())
}

/// Finds out why the controllers of evicted pods have not replaced them. Only a ReplicaSet says so in its
/// status, and all of them in an Event.
pub async fn find_create_failures(
    scope: &Scope<'_>,
    overdue: &[Replacement],
    notes: &mut Notes,
) -> anyhow::Result<()> {
    let owners: BTreeMap<_, _> = overdue.iter().map(|record| (&record.owner, record.decided_at)).collect();
    for (owner, evicted_at) in owners {
        // A pod's author writes its owner's UID, which must not change the meaning of the selector.
        let uid = owner.replace(['\\', ',', '='], "");
        let params = ListParams::default().fields(&format!("involvedObject.uid={uid},reason=FailedCreate"));
        let events = scope.reader::<CoreEvent>().list(&params).await?;
        let timed = events
            .into_iter()
            .filter_map(|event| Some((event.last_timestamp?.0.as_second(), event.message?)));
        if let Some((at, message)) = timed.max()
            && evicted_at.is_none_or(|evicted| at >= evicted.as_second())
            && notes.create_failed(owner, message)
        {
            scope.again();
        }
    }
    Ok(())
}
