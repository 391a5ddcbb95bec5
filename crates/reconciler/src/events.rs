//! Sending Events.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event as KubeEvent;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::Api;
use sluice_rollout::events::Event;
use sluice_rollout::workload::Workload;

use crate::context::{Deposed, Term};

/// An Event's note holds 1 KiB.
const NOTE_BYTES: usize = 1000;

pub fn reference(namespace: &str, workload: &Workload) -> ObjectReference {
    ObjectReference {
        api_version: Some(workload.kind.resource().api_version),
        kind: Some(workload.kind.to_string()),
        name: Some(workload.name.clone()),
        namespace: Some(namespace.into()),
        uid: Some(workload.uid.clone()),
        ..ObjectReference::default()
    }
}

/// One that the API server does not take is not worth another try.
pub async fn send(
    term: &Term,
    about: ObjectReference,
    Event { warning, reason, message }: &Event,
) -> Result<(), Deposed> {
    let (namespace, name) =
        // Kubernetes keeps the Events of cluster-wide objects there.
        (about.namespace.clone().unwrap_or("default".into()), about.name.clone().unwrap_or_default());
    let event = KubeEvent {
        metadata: ObjectMeta { generate_name: Some(format!("{name}-")), ..ObjectMeta::default() },
        action: Some("Reconcile".into()),
        event_time: Some(MicroTime(jiff::Timestamp::now())),
        note: Some(message[..message.floor_char_boundary(NOTE_BYTES)].into()),
        reason: Some(reason.to_string()),
        regarding: Some(about),
        reporting_controller: Some("sluice.dev/reconciler".into()),
        reporting_instance: Some(term.pod_name.clone()),
        type_: Some(if *warning { "Warning" } else { "Normal" }.into()),
        ..KubeEvent::default()
    };
    if let Err(error) = Api::namespaced(term.writer()?, &namespace).create(&Default::default(), &event).await
    {
        tracing::debug!(%error, namespace, name, "an Event was not stored");
    }
    Ok(())
}
