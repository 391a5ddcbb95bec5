//! Finds the object that an entry of `dataFrom` means, and its version.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::core::{PartialObjectMeta, Selector};
use sluice_api::revision::{SourceKind, SourceRef};
use sluice_api::spec::{Origin, Source};

use crate::cluster::{Cluster, allowed};

pub enum Version {
    Is(String),
    Absent,
    /// The user may not read the source.
    Hidden,
}

/// The object that a source means now, by its metadata alone. `None` if a selector does not find just one.
pub async fn locate(cluster: &Cluster, source: &Source) -> anyhow::Result<Option<(SourceRef, Version)>> {
    let (kind, name, meta) = match source.origin() {
        Some(Origin::Secret(by)) => {
            let found = allowed(cluster.api::<Secret>().get_metadata_opt(&by.name).await)?;
            (SourceKind::Secret, by.name.clone(), found.map(|found| found.map(|object| object.metadata)))
        }
        Some(Origin::ConfigMap(by)) => {
            let found = allowed(cluster.api::<ConfigMap>().get_metadata_opt(&by.name).await)?;
            (SourceKind::ConfigMap, by.name.clone(), found.map(|found| found.map(|object| object.metadata)))
        }
        Some(Origin::Selector(by)) => {
            let Ok(labels) = Selector::try_from(by.selector()) else { return Ok(None) };
            let found = allowed(cluster.list::<PartialObjectMeta<ConfigMap>>(&labels.to_string()).await)?;
            let Ok([only]) = <[_; 1]>::try_from(found.unwrap_or_default()) else { return Ok(None) };
            (SourceKind::ConfigMap, only.name_any(), Some(Some(only.metadata)))
        }
        None => return Ok(None),
    };
    let version = match meta {
        Some(Some(meta)) => Version::Is(meta.resource_version.unwrap_or_default()),
        Some(None) => Version::Absent,
        None => Version::Hidden,
    };
    Ok(Some((SourceRef { kind, name }, version)))
}
