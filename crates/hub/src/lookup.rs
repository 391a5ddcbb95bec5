//! The revision that a new pod starts on.
//!
//! A pod that replaces an evicted one claims that pod's record. Its admission can still fail afterwards, so a
//! claim lapses. A second pod of the same controller cannot know whether it is the first one's retry, and waits
//! until the first has appeared or its claim has lapsed.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{ListParams, Patch};
use kube::core::DeserializeGuard;
use serde::Serialize;
use serde_json::json;
use sluice_api::revision::Id;
use sluice_api::spec::Activation;
use sluice_api::status::{Departure, Replacement};
use sluice_api::{ConfigMapSet, ConfigMapSetStatus, names};
use sluice_proto::v1::{LookupRequest, LookupResponse};
use sluice_rollout::pod::Life;
use sluice_rollout::replacement::{self, CLAIM_SECONDS, Claim, Claimant};
use sluice_runtime::client::is_status;
use tokio::time::{Instant, sleep};
use tonic::Status;

use crate::release;
use crate::service::Shared;

pub(crate) const RECHECK: Duration = Duration::from_millis(50);
/// How long past the end of its grace period a pod may take to stop.
const STUCK: Duration = Duration::from_secs(30);

pub async fn start(hub: &Shared, request: &LookupRequest) -> tonic::Result<LookupResponse> {
    let LookupRequest { namespace, set: name, version, .. } = request;
    let deadline = Instant::now() + Duration::from_secs(u64::from(CLAIM_SECONDS) + 1);
    let is_replaced =
        |set: &ConfigMapSet| set.spec.effect_policy.kind.activation() == Activation::Replacement;
    if !request.dry_run
        && hub
            .index
            .set(namespace, name)
            .is_some_and(|set| is_replaced(&set) || !request.canary_place.is_empty())
    {
        Box::pin(catch_up(hub, request)).await.map_err(unavailable)?;
    }
    loop {
        let set = hub.index.set(namespace, name);
        let status = set.as_ref().and_then(|set| set.status.as_ref());
        let Some((status, start)) = status.and_then(|status| Some((status, status.start_revision?))) else {
            return Err(Status::not_found("the set does not exist, or has no revision yet"));
        };
        let trial = if request.dry_run {
            Claim::NotFor
        } else {
            Box::pin(release::claim(hub, request, status)).await.map_err(unavailable)?
        };
        if let Claim::Open(revision) = trial {
            let replaces = request.canary_place.clone();
            return Ok(LookupResponse {
                revision: revision.to_string(),
                replaces,
                ..LookupResponse::default()
            });
        }
        let mut must_wait = trial == Claim::Taken;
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
            let (mut serving, mut stopping) = (None, None);
            for (position, record, claim, seems_to_serve) in claims {
                // There may be many of these, and most are still there.
                if seems_to_serve && record.departure == Some(Departure::ByOthers) {
                    if serving.is_none() {
                        serving =
                            Some(Box::pin(serving_update(hub, request, status)).await.map_err(unavailable)?);
                    }
                    if serving.as_ref().is_some_and(|serving| serving.contains(&record.uid)) {
                        continue;
                    }
                }
                let is_exclusive = record.departure == Some(Departure::Recreate);
                if seems_to_serve || is_exclusive {
                    match Box::pin(life(hub, namespace, record)).await.map_err(unavailable)? {
                        Life::Serving => continue,
                        Life::Terminating if is_exclusive => {
                            stopping = Some(&record.pod);
                            continue;
                        }
                        _ => {}
                    }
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
            if let Some(pod) = stopping.filter(|_| !must_wait) {
                return Err(Status::aborted(format!(
                    "the strategy is Recreate, and pod {pod} has yet to stop"
                )));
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

/// With `Replace` the leader acts on a record as soon as it is written, which may be before the watch has shown it.
async fn catch_up(hub: &Shared, request: &LookupRequest) -> kube::Result<()> {
    let sets = Api::<DeserializeGuard<ConfigMapSet>>::namespaced(hub.client.clone(), &request.namespace);
    sets.get_opt(&request.set).await?.into_iter().for_each(|set| hub.index.wrote(set));
    Ok(())
}

/// What has really become of a record's pod. The index may learn of that after the pod's controller. One that is
/// stuck terminating, as on a lost node, counts as finished.
async fn life(hub: &Shared, namespace: &str, record: &Replacement) -> kube::Result<Life> {
    let pod = Api::<Pod>::namespaced(hub.client.clone(), namespace).get_opt(&record.pod).await?;
    let is_stuck = |pod: &Pod| {
        pod.metadata.deletion_timestamp.as_ref().is_some_and(|due| Timestamp::now() > due.0 + STUCK)
    };
    let pod = pod.filter(|pod| pod.metadata.uid.as_ref() == Some(&record.uid) && !is_stuck(pod));
    Ok(pod.as_ref().map_or(Life::Finished, Life::of))
}

/// The UIDs of the pods that really have the update revision and are serving.
pub(crate) async fn serving_update(
    hub: &Shared,
    request: &LookupRequest,
    status: &ConfigMapSetStatus,
) -> kube::Result<HashSet<String>> {
    let label =
        format!("{}={}", names::revision(&request.set), status.update_revision.unwrap_or(Id::UNKNOWN));
    let params = ListParams::default()
        .labels(&format!("{label},!{}", names::DETACHED))
        .fields("status.phase!=Failed,status.phase!=Succeeded");
    let pods = Api::<Pod>::namespaced(hub.client.clone(), &request.namespace).list_metadata(&params).await?;
    let serving = pods.into_iter().map(|pod| pod.metadata).filter(|pod| pod.deletion_timestamp.is_none());
    Ok(serving.filter_map(|pod| pod.uid).collect())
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
    swap(hub, request, &format!("/status/replacements/{position}"), record, &claimed).await
}

/// Replaces a part of the set's status, and returns whether that was still as it was `seen`.
pub(crate) async fn swap<T: Serialize>(
    hub: &Shared,
    request: &LookupRequest,
    path: &str,
    seen: &T,
    new: &T,
) -> kube::Result<bool> {
    let patch =
        json!([{"op": "test", "path": path, "value": seen}, {"op": "replace", "path": path, "value": new}]);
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
