//! Whether a workload is adopted. Its first pod is admitted within milliseconds of its creation, so no cache will do.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::{Api, ResourceExt};
use sluice_adoption::{Candidate, Marks, namespace_wish};
use sluice_api::revision::{SourceKind, SourceRef};
use sluice_api::workload::{Kind, Templated};
use sluice_proto::v1::{AdoptsRequest, AdoptsResponse};
use sluice_revision::check::object_name;
use tonic::Status;

use crate::service::Shared;

pub async fn adopts(hub: &Shared, request: &AdoptsRequest) -> tonic::Result<AdoptsResponse> {
    let AdoptsRequest { namespace, kind, name } = request;
    // The name comes from a pod's author, and goes into a URL's path.
    let Some(kind) = Kind::named(kind).filter(|_| object_name(name).is_ok()) else {
        return Ok(AdoptsResponse { adopted: false });
    };
    let adopted = is_adopted(hub, namespace, kind, name).await;
    Ok(AdoptsResponse { adopted: adopted.map_err(|error| Status::unavailable(error.to_string()))? })
}

async fn is_adopted(hub: &Shared, namespace: &str, kind: Kind, name: &str) -> kube::Result<bool> {
    let workloads = Api::<Templated>::namespaced_with(hub.client.clone(), namespace, &kind.resource());
    let namespaces = Api::<Namespace>::all(hub.client.clone());
    let (workload, home) = futures::try_join!(workloads.get_opt(name), namespaces.get_metadata(namespace))?;
    let Some(Templated { metadata, spec, .. }) = workload else { return Ok(false) };
    let (candidate, wish) =
        (Candidate::read(&metadata, &spec.selector, &spec.template), namespace_wish(home.labels()));
    if candidate.is_asked_for(wish, hub.adoption).is_err() {
        return Ok(false);
    }
    let sources = candidate.usage.sources.iter().filter(|source| hub.adoption.watches(source.kind));
    let marked = try_join_all(sources.map(|source| marks(hub, namespace, source))).await?;
    Ok(candidate.plan(wish, hub.adoption, &BTreeMap::from_iter(marked)).is_ok())
}

async fn marks(hub: &Shared, namespace: &str, source: &SourceRef) -> kube::Result<(SourceRef, Marks)> {
    let (client, name) = (hub.client.clone(), &source.name);
    let found = match source.kind {
        SourceKind::ConfigMap => Api::<ConfigMap>::namespaced(client, namespace)
            .get_metadata_opt(name)
            .await?
            .map(|it| it.metadata),
        SourceKind::Secret => {
            Api::<Secret>::namespaced(client, namespace).get_metadata_opt(name).await?.map(|it| it.metadata)
        }
    };
    Ok((source.clone(), found.as_ref().map(Marks::read).unwrap_or_default()))
}
