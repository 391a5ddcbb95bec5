//! Carrying reservations out: the revision label and the assignment's record go on the pod together.

use std::collections::HashMap;

use futures::stream::{self, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::Patch;
use serde_json::json;
use sluice_api::names;
use sluice_api::pod::Assignment;
use sluice_api::status::Reservation;
use sluice_hub::index::SeenPod;
use sluice_rollout::{Decision, json};
use sluice_runtime::trace;
use tracing::Instrument;

use super::{Pass, unless_stale};

const PATCHES_AT_ONCE: usize = 16;

impl Pass<'_> {
    pub(super) async fn assign(
        &self,
        decision: &Decision,
        members: &[&SeenPod],
        traceparent: Option<&str>,
    ) -> anyhow::Result<()> {
        let reservations = &decision.status.reservations;
        if reservations.is_empty() {
            return Ok(());
        }
        let members: HashMap<_, _> = members.iter().map(|seen| (seen.pod.uid.as_str(), *seen)).collect();
        let patches =
            reservations.iter().zip(&decision.assignments).filter_map(|(reservation, assignment)| {
                let span =
                    tracing::info_span!("assign", pod = reservation.pod, revision = %reservation.revision);
                traceparent.inspect(|parent| trace::set_parent(&span, parent));
                Some(
                    self.relabel(reservation, assignment, members.get(reservation.uid.as_str())?)
                        .instrument(span),
                )
            });
        let patches = stream::iter(patches.collect::<Vec<_>>()).buffer_unordered(PATCHES_AT_ONCE);
        patches.collect::<Vec<_>>().await.into_iter().collect()
    }

    /// The patch holds only for the version of the pod that was seen, so a deposed leader's late one fails.
    async fn relabel(
        &self,
        reservation: &Reservation,
        assignment: &Assignment,
        seen: &SeenPod,
    ) -> anyhow::Result<()> {
        let set = &self.key.name;
        let assignment = Assignment { traceparent: trace::current(), ..assignment.clone() };
        let patch = Patch::Merge(json!({"metadata": {
            "resourceVersion": seen.version.to_string(),
            "labels": {names::revision(set): reservation.revision},
            "annotations": {names::assignment(set): json(&assignment)},
        }}));
        // Sending the whole pod back would cost the API server another encoding of it.
        let patched =
            self.writer::<Pod>()?.patch_metadata(&reservation.pod, &Default::default(), &patch).await;
        if let Some(pod) = unless_stale(patched)? {
            self.term.index.relabelled(&self.key.namespace, &seen.pod, &pod.metadata);
            self.term.metrics.assignments.inc();
        }
        Ok(())
    }
}
