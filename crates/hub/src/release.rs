//! What the first pods of a new template or Job need of the leader: a claim on the canary's place, and sources that were
//! read after they were written. Both go through the set's status.

use std::time::Duration;

use jiff::Timestamp;
use kube::Api;
use kube::api::Patch;
use kube::core::DeserializeGuard;
use serde_json::json;
use sluice_api::template::Trial;
use sluice_api::{ConfigMapSet, ConfigMapSetStatus};
use sluice_proto::v1::{LookupRequest, ReadSourcesRequest, ReadSourcesResponse};
use sluice_rollout::replacement::{self, Claim};
use sluice_runtime::cache::table;
use tokio::time::{sleep, timeout};
use tonic::Status;

use crate::lookup::{RECHECK, serving_update, swap};
use crate::service::Shared;

const READ_TIMEOUT: Duration = Duration::from_secs(5);

/// Takes the canary's place for the pod if it is open, and says what the claim came to.
pub async fn claim(
    hub: &Shared,
    request: &LookupRequest,
    status: &ConfigMapSetStatus,
) -> kube::Result<Claim> {
    let place = &request.canary_place;
    let now = Timestamp::now();
    match replacement::claim_trial(status, place, now) {
        // The index may not show an earlier claim's pod yet, or still show it after it was deleted.
        Some((_, trial, _))
            if trial.claimed_at.is_some() && !serving_update(hub, request, status).await?.is_empty() =>
        {
            Ok(Claim::NotFor)
        }
        Some((position, trial, Claim::Open(revision))) => {
            let claimed = Trial { claimed_at: Some(now), ..trial.clone() };
            let is_won =
                swap(hub, request, &format!("/status/templates/{position}/trial"), trial, &claimed).await?;
            Ok(if is_won { Claim::Open(revision) } else { Claim::Taken })
        }
        other => Ok(other.map_or(Claim::NotFor, |(.., claim)| claim)),
    }
}

pub async fn read_sources(hub: &Shared, request: &ReadSourcesRequest) -> tonic::Result<ReadSourcesResponse> {
    let ReadSourcesRequest { namespace, set: name } = request;
    hub.index.set(namespace, name).ok_or_else(|| Status::not_found("the set does not exist"))?;
    let patch = Patch::Merge(json!({"status": {"sourcesWantedAt": Timestamp::now()}}));
    let sets = Api::<ConfigMapSet>::namespaced(hub.client.clone(), namespace);
    let asked = sets.patch_status(name, &Default::default(), &patch).await;
    hub.index.wrote(DeserializeGuard(Ok(asked.map_err(|error| Status::unavailable(error.to_string()))?)));
    let answered = async {
        loop {
            match hub.index.set(namespace, name) {
                Some(set) if set.status.as_ref().is_some_and(|it| it.sources_wanted_at.is_some()) => {
                    sleep(RECHECK).await
                }
                set => return set.map_or(0, |set| table::version(&set.metadata)),
            }
        }
    };
    let version = timeout(READ_TIMEOUT, answered).await;
    Ok(ReadSourcesResponse {
        resource_version: version.map_err(|_| Status::unavailable("no leader has read them"))?,
    })
}
