//! Whether an edit of a source will show in the set's status. One of its labels alone never does, so waiting
//! for it would have no end. Where that cannot be told, as with Secrets, which are not read, the answer is no.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use sluice_api::condition::{Kind, Reason};
use sluice_api::revision::{Manifest, SourceKind, SourceRef, Stored};
use sluice_api::spec::Source;
use sluice_api::{ConfigMapSet, ConfigMapSetStatus, names};
use sluice_revision::source::{self, Content};
use sluice_revision::{Key, assemble, check};

use super::locate::locate;
use crate::cluster::{Cluster, allowed};
use crate::revision::Plain;

pub async fn has_changed(
    cluster: &Cluster,
    set: &ConfigMapSet,
    status: &ConfigMapSetStatus,
    source: &Source,
    reference: &SourceRef,
) -> Result<bool> {
    match status.reason(Kind::Ready) {
        // With these the update revision is an earlier one, and says nothing of the sources that were seen.
        Some(
            reason @ (Reason::SourceMissing
            | Reason::SourceAmbiguous
            | Reason::DuplicateFile
            | Reason::TooLarge
            | Reason::InvalidFile
            | Reason::FileMissing),
        ) => reason_has_passed(cluster, set, reason).await,
        Some(Reason::InvalidSpec | Reason::SourceNotWatched | Reason::RevisionNotStored) | None => Ok(false),
        Some(_) => differs_from_update(cluster, status, source, reference).await,
    }
}

/// Whether the sources, as they are now, would no longer stall the set for this reason.
async fn reason_has_passed(cluster: &Cluster, set: &ConfigMapSet, reason: Reason) -> Result<bool> {
    if set.spec.has_secrets() {
        return Ok(false);
    }
    let mut found = Vec::new();
    for (index, source) in set.spec.data_from.iter().enumerate() {
        let Some((reference, _)) = locate(cluster, source).await? else { return Ok(false) };
        let Some(object) = allowed(cluster.api::<ConfigMap>().get_opt(&reference.name).await)? else {
            return Ok(false);
        };
        found.push(
            object.map(|object| Arc::new(object.into())).ok_or_else(|| source::missing(index, &reference)),
        );
    }
    let Ok(checked) = check::set(Arc::new(set.clone())).checked else { return Ok(false) };
    match assemble(&checked, &found, &Key::default()) {
        Err(stall) => Ok(stall.reason != reason),
        Ok(revision) if matches!(reason, Reason::FileMissing | Reason::DuplicateFile) => {
            suits_every_pod(cluster, &set.name_any(), &revision.manifest).await
        }
        Ok(_) => Ok(true),
    }
}

async fn suits_every_pod(cluster: &Cluster, set: &str, manifest: &Manifest) -> Result<bool> {
    let Some(pods) = allowed(cluster.list::<Pod>(&names::revision(set)).await)? else { return Ok(false) };
    let pods: Vec<_> = pods.iter().map(sluice_rollout::pod::Pod::read).collect();
    Ok(sluice_rollout::mounts::check(set, pods.iter(), manifest).is_ok())
}

/// Whether a ConfigMap gives other files than the update revision has from it.
async fn differs_from_update(
    cluster: &Cluster,
    status: &ConfigMapSetStatus,
    source: &Source,
    reference: &SourceRef,
) -> Result<bool> {
    if reference.kind == SourceKind::Secret {
        return Ok(false);
    }
    let api = cluster.api::<ConfigMap>();
    let (live, revision) =
        futures::join!(api.get_opt(&reference.name), api.get_opt(&status.update_config_map));
    let (Some(live), Some(Some(revision))) = (allowed(live)?, allowed(revision)?) else { return Ok(false) };
    let Some(stored) = Stored::read(&revision.metadata) else { return Ok(false) };
    let Some(revision) = allowed(Plain::read(cluster, &stored).await)? else { return Ok(false) };
    let live = Content::from(live.unwrap_or_default()).entries;
    let files = stored.manifest.files_of(reference);
    let had: BTreeMap<_, _> = files.map(|file| (file.source_key(), revision.content(file))).collect();
    let items = source.take().items;
    let mut keys = live.keys().map(String::as_str).chain(had.keys().copied());
    let is_taken = |key: &str| items.is_empty() || items.iter().any(|item| item.key == key);
    Ok(keys
        .any(|key| is_taken(key) && live.get(key).map(|bytes| &bytes[..]) != had.get(key).copied().flatten()))
}
