//! The revision that a new pod starts on.
//!
//! A pod that replaces an evicted one claims that pod's record. Its admission can still fail afterwards, so a
//! claim lapses. A second pod of the same controller cannot know whether it is the first one's retry, and waits
//! until the first has appeared or its claim has lapsed.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::Patch;
use kube::core::{DeserializeGuard, PartialObjectMeta};
use serde_json::json;
use sluice_api::ConfigMapSet;
use sluice_api::revision::Id;
use sluice_api::status::Replacement;
use sluice_proto::v1::{LookupRequest, LookupResponse};
use sluice_rollout::pod::Life;
use sluice_rollout::replacement::{self, CLAIM_SECONDS, Claim, Claimant};
use sluice_runtime::client::is_status;
use tokio::time::{Instant, sleep};
use tonic::Status;

use crate::service::Shared;

const RECHECK: Duration = Duration::from_millis(50);

pub async fn start(hub: &Shared, request: &LookupRequest) -> tonic::Result<LookupResponse> {
    let LookupRequest { namespace, set: name, version, .. } = request;
    let deadline = Instant::now() + Duration::from_secs(u64::from(CLAIM_SECONDS) + 1);
    loop {
        let set = hub.index.set(namespace, name);
        let status = set.as_ref().and_then(|set| set.status.as_ref());
        let Some((status, start)) = status.and_then(|status| Some((status, status.start_revision?))) else {
            return Err(Status::not_found("the set does not exist, or has no revision yet"));
        };
        let mut must_wait = false;
        if !request.dry_run && !status.replacements.is_empty() {
            let history = hub.index.history(namespace, name);
            let claimant = Claimant {
                owner: &request.owner_uid,
                group: &request.group,
                name: &request.pod_name,
                version: version.as_deref(),
            };
            let (replaced, now) = (hub.index.replaced(namespace, name), Timestamp::now());
            let is_serving = |record: &Replacement| {
                hub.index
                    .pod(namespace, &record.pod, &record.uid)
                    .is_some_and(|pod| pod.life == Life::Serving)
            };
            let mut claims: Vec<_> = (status.replacements.iter().enumerate())
                .map(|(at, it)| {
                    (at, it, replacement::claim(it, &claimant, status, &history, now), is_serving(it))
                })
                .filter(|(_, record, claim, _)| *claim != Claim::NotFor && !replaced.contains(&record.uid))
                .collect();
            claims.sort_by_key(|(.., seems_to_serve)| *seems_to_serve);
            for (position, record, claim, seems_to_serve) in claims {
                if seems_to_serve && !Box::pin(has_left(hub, namespace, record)).await.map_err(unavailable)? {
                    continue;
                }
                if let Claim::Open(revision) = claim
                    && Box::pin(take(hub, request, position, record, revision)).await.map_err(unavailable)?
                {
                    return Ok(LookupResponse {
                        revision: revision.to_string(),
                        replaces: record.uid.clone(),
                        carried_over: record.evicted_by.is_some(),
                        was_down: record.was_down,
                    });
                }
                must_wait = true;
            }
        }
        if !must_wait {
            let revision = match version {
                None => start,
                Some(version) => {
                    (hub.index.history(namespace, name).start_for(status, version)).ok_or_else(|| {
                        Status::failed_precondition("no usable revision has that customVersion")
                    })?
                }
            };
            return Ok(LookupResponse { revision: revision.to_string(), ..LookupResponse::default() });
        }
        if Instant::now() >= deadline {
            return Err(unavailable("other pods keep claiming it"));
        }
        sleep(RECHECK).await;
    }
}

fn unavailable(why: impl std::fmt::Display) -> Status {
    Status::unavailable(format!("an evicted pod's place could not be claimed: {why}"))
}

/// Whether the evicted pod has really gone. The index may learn of that after the pod's controller.
async fn has_left(hub: &Shared, namespace: &str, record: &Replacement) -> kube::Result<bool> {
    let pods = Api::<PartialObjectMeta<Pod>>::namespaced(hub.client.clone(), namespace);
    let pod = pods.get_opt(&record.pod).await?.map(|pod| pod.metadata);
    Ok(pod.is_none_or(|pod| pod.uid.as_ref() != Some(&record.uid) || pod.deletion_timestamp.is_some()))
}

/// Writes the claim, if the record is still as it was seen. Of several new pods, one succeeds.
async fn take(
    hub: &Shared,
    request: &LookupRequest,
    position: usize,
    record: &Replacement,
    revision: Id,
) -> kube::Result<bool> {
    let claimed =
        Replacement { revision, claimed: true, claimed_at: Some(Timestamp::now()), ..record.clone() };
    let path = format!("/status/replacements/{position}");
    let patch = json!([{"op": "test", "path": path, "value": record}, {"op": "replace", "path": path, "value": claimed}]);
    let patch = Patch::<()>::Json(serde_json::from_value(patch).map_err(kube::Error::SerdeError)?);
    let sets = Api::<ConfigMapSet>::namespaced(hub.client.clone(), &request.namespace);
    match sets.patch_status(&request.set, &Default::default(), &patch).await {
        Ok(set) => {
            hub.index.wrote(DeserializeGuard(Ok(set)));
            Ok(true)
        }
        Err(error) if is_status(&error, 422) => Ok(false),
        Err(error) => Err(error),
    }
}
