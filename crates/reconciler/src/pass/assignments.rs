//! Carrying reservations out: the revision label and the assignment's record go on the pod together.

use std::collections::HashMap;

use futures::FutureExt;
use futures::stream::{self, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::Patch;
use serde_json::json;
use sluice_api::json;
use sluice_api::names;
use sluice_api::pod::Assignment;
use sluice_api::revision::Id;
use sluice_api::status::Reservation;
use sluice_index::SeenPod;
use sluice_rollout::notes::{Answer, Notes};
use sluice_runtime::trace;
use tracing::Instrument;

use super::scope::{PODS_AT_ONCE, Scope, refusal, unless_stale};
use crate::context::Deposed;

pub async fn write(
    scope: &Scope<'_>,
    reservations: &[Reservation],
    assignments: &[Assignment],
    pods: &[SeenPod],
    traceparent: Option<&str>,
    notes: &mut Notes,
) -> anyhow::Result<()> {
    if reservations.is_empty() {
        return Ok(());
    }
    let pods: HashMap<_, _> = pods.iter().map(|seen| (seen.pod.uid.as_str(), seen)).collect();
    let patches = reservations.iter().zip(assignments).filter_map(|(reservation, assignment)| {
        let span = tracing::info_span!("assign", pod = reservation.pod, revision = %reservation.revision);
        traceparent.inspect(|parent| trace::set_parent(&span, parent));
        let answer = relabel(scope, reservation, assignment, pods.get(reservation.uid.as_str())?);
        Some(answer.instrument(span).map(|answer| (&reservation.uid, answer)))
    });
    let patches = stream::iter(patches.collect::<Vec<_>>()).buffer_unordered(PODS_AT_ONCE);
    let mut result = Ok(());
    for (uid, answer) in patches.collect::<Vec<_>>().await {
        match answer.map(|answer| notes.note(uid, answer, scope.clock.now)) {
            Ok(true) => scope.again(),
            Ok(false) => {}
            Err(error) => result = Err(error),
        }
    }
    result
}

async fn relabel(
    scope: &Scope<'_>,
    reservation: &Reservation,
    assignment: &Assignment,
    seen: &SeenPod,
) -> anyhow::Result<Answer> {
    let assignment = Assignment { traceparent: trace::current(), ..assignment.clone() };
    Ok(match unless_stale(patch(scope, seen, reservation.revision, &assignment).await?) {
        Ok(Some(())) => {
            scope.term.metrics.assignments.inc();
            Answer::Done
        }
        Ok(None) => Answer::Stale,
        Err(error) => refusal(error)?,
    })
}

/// The patch holds only for the version of the pod that was seen, so a deposed leader's late one fails.
pub async fn patch(
    scope: &Scope<'_>,
    seen: &SeenPod,
    revision: Id,
    assignment: &Assignment,
) -> Result<kube::Result<()>, Deposed> {
    let set = &scope.key.name;
    let patch = Patch::Merge(json!({"metadata": {
        "resourceVersion": seen.version.to_string(),
        "labels": {names::revision(set): revision},
        "annotations": {names::assignment(set): json(assignment)},
    }}));
    // Sending the whole pod back would cost the API server another encoding of it.
    let patched = scope.writer::<Pod>()?.patch_metadata(&seen.pod.name, &Default::default(), &patch).await;
    Ok(patched.map(|pod| scope.term.index.relabelled(&scope.key.namespace, &seen.pod, &pod.metadata)))
}
