//! Sending Events about a set, and reading those of its pods' controllers.

use k8s_openapi::api::core::v1::Event as CoreEvent;
use kube::Resource;
use kube::api::ListParams;
use sluice_api::ConfigMapSet;
use sluice_rollout::events::Event;
use sluice_rollout::notes::Notes;
use sluice_rollout::replacement::Inquiry;

use super::scope::Scope;
use crate::events;

/// How many of a set's workloads get its Events too.
const WORKLOADS: usize = 5;

pub async fn publish_all(scope: &Scope<'_>, set: &ConfigMapSet, events: Vec<Event>) -> anyhow::Result<()> {
    for event in events {
        publish(scope, set, event).await?;
    }
    Ok(())
}

/// Logs an Event, and sends it about the set and about its workloads.
pub async fn publish(scope: &Scope<'_>, about: &ConfigMapSet, event: Event) -> anyhow::Result<()> {
    let (namespace, set) = (&scope.key.namespace, &scope.key.name);
    tracing::info!(namespace, set, reason = %event.reason, "{}", event.message);
    events::send(scope.term, about.object_ref(&()), &event).await?;
    let event = Event { message: format!("ConfigMapSet {set}: {}", event.message), ..event };
    for workload in scope.term.catalog.workloads.selected(namespace, about).iter().take(WORKLOADS) {
        events::send(scope.term, events::reference(namespace, workload), &event).await?;
    }
    Ok(())
}

/// Finds out why controllers have not created pods. Only a ReplicaSet says so in its status, and all of them in an Event.
pub async fn find_create_failures(
    scope: &Scope<'_>,
    inquiries: &[Inquiry],
    notes: &mut Notes,
) -> anyhow::Result<()> {
    for Inquiry { owner, since } in inquiries {
        // A pod's author writes its owner's UID, which must not change the meaning of the selector.
        let uid = owner.replace(['\\', ',', '='], "");
        let params = ListParams::default().fields(&format!("involvedObject.uid={uid},reason=FailedCreate"));
        let events = scope.reader::<CoreEvent>().list(&params).await?;
        let timed = events
            .into_iter()
            .filter_map(|event| Some((event.last_timestamp?.0.as_second(), event.message?)));
        let latest = timed.max().filter(|(at, _)| *at >= since.as_second());
        if notes.create_failed(owner, latest.map(|(_, message)| message)) {
            scope.again();
        }
    }
    Ok(())
}
