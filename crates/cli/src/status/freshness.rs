//! Whether a status can be trusted. It lags behind an edit of the spec, a command and an edit of a source,
//! and a pipeline that has just made one of those must not take the old verdict for the new.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::core::{PartialObjectMeta, Selector};
use sluice_api::command::Commands;
use sluice_api::condition::Kind;
use sluice_api::revision::{SourceKind, SourceRef, Stored};
use sluice_api::spec::Source;
use sluice_api::{ConfigMapSet, ConfigMapSetStatus};
use sluice_rollout::source::Content;

use crate::cluster::{Cluster, allowed};

/// How long after `settleSeconds` to wait for an edit that may have changed no content.
const GRACE: Duration = Duration::from_secs(5);

pub fn is_observed(set: &ConfigMapSet) -> bool {
    set.status.as_ref().is_some_and(|status| Some(status.observed_generation) >= set.metadata.generation)
}

/// What the status has yet to take in, as far as the set itself tells.
pub fn pending(set: &ConfigMapSet) -> Option<String> {
    let waiting = |what| Some(format!("waiting for the reconciler to see {what}"));
    let Some(status) = set.status.as_ref().filter(|_| is_observed(set)) else {
        return waiting("the last edit");
    };
    let rollout = status.rollout.as_ref()?;
    let commands = Commands::read(set.annotations(), |id| id == rollout.line);
    let aborts = commands.abort && status.current_revision != status.update_revision;
    match () {
        () if commands.attempt > rollout.attempt => waiting("the retry"),
        () if status.failure.is_none() && commands.rollback.is_some() => waiting("the rollback"),
        () if status.failure.is_none() && aborts => waiting("the abort"),
        () => None,
    }
}

/// Compares a set's sources with the versions in its status.
pub struct Sources {
    since: Instant,
    /// Each source's version at the first look. Later edits are not waited for, or a busy source would starve the wait.
    first_seen: HashMap<SourceRef, Option<u64>>,
}

impl Sources {
    pub fn new() -> Self {
        Self { since: Instant::now(), first_seen: HashMap::new() }
    }

    /// A source with an edit that the status does not show. Where the content cannot be compared, as with
    /// Secrets, the edit may be of labels alone and never show, so it counts for a limited time.
    pub async fn unseen(&mut self, cluster: &Cluster, set: &ConfigMapSet) -> anyhow::Result<Option<String>> {
        let Some(status) = &set.status else { return Ok(None) };
        let in_grace = self.since.elapsed() < Duration::from_secs(set.spec.settle_seconds.into()) + GRACE;
        for source in &set.spec.data_from {
            let Some((reference, version)) = locate(cluster, source).await? else {
                if in_grace && !source.take().optional {
                    return Ok(Some("the sources".into()));
                }
                continue;
            };
            let seen =
                status.sources.iter().find(|seen| seen.kind == reference.kind && seen.name == reference.name);
            let is_seen = match (seen, version) {
                (None, Version::Absent) => true,
                (Some(seen), Version::Is(version)) => {
                    let wanted = *self.first_seen.entry(reference.clone()).or_insert(version.parse().ok());
                    seen.resource_version == version
                        || wanted.is_some() && seen.resource_version.parse().ok() >= wanted
                }
                _ => false,
            };
            if !is_seen && (in_grace || differs(cluster, source, &reference, status).await? == Some(true)) {
                return Ok(Some(reference.to_string()));
            }
        }
        Ok(None)
    }
}

enum Version {
    Is(String),
    Absent,
    /// The user may not read the source.
    Hidden,
}

/// The object that a source means now, by its metadata alone. `None` if a selector does not find just one.
async fn locate(cluster: &Cluster, source: &Source) -> anyhow::Result<Option<(SourceRef, Version)>> {
    let (kind, name, meta) = match (&source.secret_ref, &source.config_map_ref) {
        (Some(by), _) => {
            let found = cluster.api::<Secret>().get_metadata_opt(&by.name).await;
            (
                SourceKind::Secret,
                by.name.clone(),
                allowed(found)?.map(|found| found.map(|object| object.metadata)),
            )
        }
        (_, Some(by)) => {
            let found = cluster.api::<ConfigMap>().get_metadata_opt(&by.name).await;
            (
                SourceKind::ConfigMap,
                by.name.clone(),
                allowed(found)?.map(|found| found.map(|object| object.metadata)),
            )
        }
        _ => {
            let labels =
                Selector::try_from(source.config_map_selector.clone().unwrap_or_default().selector());
            let Ok(labels) = labels else { return Ok(None) };
            let found = allowed(cluster.list::<PartialObjectMeta<ConfigMap>>(&labels.to_string()).await)?;
            let Ok([only]) = <[_; 1]>::try_from(found.unwrap_or_default()) else { return Ok(None) };
            (SourceKind::ConfigMap, only.name_any(), Some(Some(only.metadata)))
        }
    };
    let version = match meta {
        Some(Some(meta)) => Version::Is(meta.resource_version.unwrap_or_default()),
        Some(None) => Version::Absent,
        None => Version::Hidden,
    };
    Ok(Some((SourceRef { kind, name }, version)))
}

/// Whether a ConfigMap gives other files than a Ready set's update revision has from it, if that can be told.
async fn differs(
    cluster: &Cluster,
    source: &Source,
    reference: &SourceRef,
    status: &ConfigMapSetStatus,
) -> kube::Result<Option<bool>> {
    if reference.kind == SourceKind::Secret || !status.is(Kind::Ready) {
        return Ok(None);
    }
    let api = cluster.api::<ConfigMap>();
    let (live, revision) =
        futures::join!(api.get_opt(&reference.name), api.get_opt(&status.update_config_map));
    let (Some(live), Some(Some(revision))) = (allowed(live)?, allowed(revision)?) else { return Ok(None) };
    let Some(stored) = Stored::read(&revision.metadata) else { return Ok(None) };
    let (live, revision) = (Content::from(live.unwrap_or_default()).entries, Content::from(revision).entries);
    let files = stored.manifest.files.iter().filter(|file| file.source.as_ref() == Some(reference));
    let had: BTreeMap<_, _> =
        files.map(|file| (file.source_key(), revision.get(&*file.stored_key()))).collect();
    let items = source.take().items;
    let mut keys = live.keys().map(String::as_str).chain(had.keys().copied());
    let is_taken = |key: &str| items.is_empty() || items.iter().any(|item| item.key == key);
    Ok(Some(keys.any(|key| is_taken(key) && live.get(key) != had.get(key).copied().flatten())))
}
