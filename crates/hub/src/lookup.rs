//! The revision that a new pod starts on.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::Patch;
use kube::core::{DeserializeGuard, PartialObjectMeta};
use serde_json::json;
use sluice_api::ConfigMapSet;
use sluice_api::status::Replacement;
use sluice_proto::v1::{LookupRequest, LookupResponse};
use sluice_runtime::client::is_status;
use tonic::Status;

use crate::service::Shared;

pub async fn start(hub: &Shared, request: &LookupRequest) -> tonic::Result<LookupResponse> {
    let LookupRequest { namespace, set: name, version, .. } = request;
    let set = hub.index.set(namespace, name);
    let status = set.as_ref().and_then(|set| set.status.as_ref());
    let Some((status, start)) = status.and_then(|status| Some((status, status.start_revision?))) else {
        return Err(Status::not_found("the set does not exist, or has no revision yet"));
    };
    for (position, record) in status.replacements.iter().enumerate() {
        let has_version = |version: &String| {
            let stored = hub.index.revision(namespace, name, record.revision);
            stored.is_some_and(|stored| stored.manifest.custom_version == *version)
        };
        let fits = !record.claimed
            && !request.dry_run
            && (&record.owner, &record.group) == (&request.owner_uid, &request.group)
            && (request.pod_name.is_empty() || request.pod_name == record.pod)
            && version.as_ref().is_none_or(has_version);
        let unavailable =
            |error| Status::unavailable(format!("an evicted pod's place could not be claimed: {error}"));
        if fits && claim(hub, request, position, record).await.map_err(unavailable)? {
            return Ok(LookupResponse {
                revision: record.revision.to_string(),
                replaces: record.uid.clone(),
            });
        }
    }
    let revision = match version {
        None => start,
        Some(version) => (hub.index.history(namespace, name).start_for(status, version))
            .ok_or_else(|| Status::failed_precondition("no usable revision has that customVersion"))?,
    };
    Ok(LookupResponse { revision: revision.to_string(), replaces: String::new() })
}

/// Takes an evicted pod's place, once that pod has really gone. Of several new pods, one succeeds.
async fn claim(
    hub: &Shared,
    request: &LookupRequest,
    position: usize,
    record: &Replacement,
) -> kube::Result<bool> {
    let pods = Api::<PartialObjectMeta<Pod>>::namespaced(hub.client.clone(), &request.namespace);
    let evicted = pods.get_opt(&record.pod).await?.map(|pod| pod.metadata);
    if evicted.is_some_and(|pod| pod.uid.as_ref() == Some(&record.uid) && pod.deletion_timestamp.is_none()) {
        return Ok(false);
    }
    let path = |field| format!("/status/replacements/{position}/{field}");
    let patch = json!([
        {"op": "test", "path": path("uid"), "value": record.uid},
        {"op": "test", "path": path("revision"), "value": record.revision},
        {"op": "test", "path": path("claimed"), "value": false},
        {"op": "replace", "path": path("claimed"), "value": true},
    ]);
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
