//! Copies on request. Most sets with an agent need none, so their revisions are stored without, and a copy is made
//! when the first pod takes variables from its source. The leader keeps it for as long as a pod refers to it.

use futures::future::try_join_all;
use sluice_api::copy::SourceCopy;
use sluice_api::revision::{SourceKind, SourceRef};
use sluice_index::contents;
use sluice_proto::v1::{CopyRequest, CopyResponse};
use sluice_revision::Revision;
use sluice_revision::source::Content;
use tonic::Status;

use crate::service::Shared;

pub async fn make(hub: &Shared, request: &CopyRequest) -> tonic::Result<CopyResponse> {
    let CopyRequest { namespace, set, revision, sources, dry_run } = request;
    let id = revision.parse().map_err(|_| Status::invalid_argument("that is no revision's id"))?;
    if hub.index.revision(namespace, set, id).is_none() {
        return Err(Status::not_found("the set has no such revision"));
    }
    let revision = hub.contents.get(namespace, set, id).await;
    let revision = revision.map_err(|error| Status::unavailable(error.to_string()))?;
    let copy = |source: &sluice_proto::v1::Source| {
        let kind = if source.secret { SourceKind::Secret } else { SourceKind::ConfigMap };
        revision.copy_of(set, &SourceRef { kind, name: source.name.clone() })
    };
    let copies: Vec<_> = sources.iter().map(copy).collect();
    let wanted = copies.iter().filter(|copy| !copy.absent && !dry_run);
    try_join_all(wanted.map(|copy| store(hub, request, &revision, copy))).await?;
    Ok(CopyResponse { names: copies.into_iter().map(|copy| copy.object).collect() })
}

async fn store(
    hub: &Shared,
    request: &CopyRequest,
    revision: &Revision,
    copy: &SourceCopy,
) -> tonic::Result<()> {
    let (namespace, kind) = (&request.namespace, copy.source.kind);
    let object = revision.copy_object(&request.set, copy);
    let failed = |error| {
        let why = match error {
            kube::Error::Api(status) => contents::why_refused(&status, kind == SourceKind::Secret),
            other => other.to_string(),
        };
        Status::unavailable(format!("{kind:?} {} cannot be stored: {why}", copy.object))
    };
    let read = || hub.contents.read(namespace, kind, &copy.object);
    let found = match read().await.map_err(failed)? {
        Some(found) => Some(found),
        None => match contents::create_copy(hub.client.clone(), namespace, &object).await {
            Err(error) if sluice_runtime::client::is_status(&error, 409) => read().await.map_err(failed)?,
            created => return created.map(drop).map_err(failed),
        },
    };
    if found.is_some_and(|found| found.entries == Content::from(object).entries) {
        return Ok(());
    }
    Err(Status::failed_precondition(format!(
        "{kind:?} {} is not the copy that its name promises",
        copy.object
    )))
}
