//! Sending Events about a set.

use k8s_openapi::api::events::v1::Event as KubeEvent;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::Resource;
use sluice_api::ConfigMapSet;
use sluice_rollout::events::Event;

use super::Pass;

/// An Event's note holds 1 KiB.
const NOTE_BYTES: usize = 1000;

impl Pass<'_> {
    pub(super) async fn announce(&self, set: &ConfigMapSet, events: &mut Vec<Event>) -> anyhow::Result<()> {
        for event in std::mem::take(events) {
            self.publish(set, event).await?;
        }
        Ok(())
    }

    /// Logs an Event and sends it. One that the API server does not take is not worth another pass.
    pub(super) async fn publish(&self, about: &ConfigMapSet, event: Event) -> anyhow::Result<()> {
        let Event { warning, reason, message: note } = event;
        let (namespace, set) = (&self.key.namespace, &self.key.name);
        tracing::info!(namespace, set, %reason, "{note}");
        let event = KubeEvent {
            metadata: ObjectMeta { generate_name: Some(format!("{set}-")), ..ObjectMeta::default() },
            action: Some("Reconcile".into()),
            event_time: Some(MicroTime(jiff::Timestamp::now())),
            note: Some(note[..note.floor_char_boundary(NOTE_BYTES)].into()),
            reason: Some(reason.to_string()),
            regarding: Some(about.object_ref(&())),
            reporting_controller: Some("sluice.dev/reconciler".into()),
            reporting_instance: Some(self.term.pod_name.clone()),
            type_: Some(if warning { "Warning" } else { "Normal" }.into()),
            ..KubeEvent::default()
        };
        if let Err(error) = self.writer::<KubeEvent>()?.create(&Default::default(), &event).await {
            tracing::debug!(%error, namespace, set, "an Event was not stored");
        }
        Ok(())
    }
}
