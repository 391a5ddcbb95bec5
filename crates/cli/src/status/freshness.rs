//! Whether a status can be trusted. It lags behind an edit of the spec, a command and an edit of a source,
//! and a pipeline that has just made one of those must not take the old outcome for the new.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use sluice_api::ConfigMapSet;
use sluice_api::command::{Commands, Override, PROMOTE_ROTATION, RETRY_ROTATION};
use sluice_api::revision::SourceRef;
use sluice_api::trial::RotationStage;

use super::content;
use super::locate::{Version, locate};
use crate::cluster::Cluster;

/// How long after `settleSeconds` to wait for an edit that may have changed no content.
const GRACE: Duration = Duration::from_secs(5);

pub fn is_observed(set: &ConfigMapSet) -> bool {
    set.status.as_ref().is_some_and(|status| Some(status.observed_generation) >= set.metadata.generation)
}

/// What the status has yet to take in, as far as the set itself tells.
pub fn pending(set: &ConfigMapSet) -> Option<String> {
    let waiting = |what| Some(format!("waiting for the reconciler to see {what}"));
    if !is_observed(set) {
        return waiting("the last edit");
    }
    let status = set.status.as_ref()?;
    let rollout = status.rollout.as_ref()?;
    let commands = Commands::read(set.annotations(), |id| id == rollout.line);
    let aborts = commands.abort && status.current_revision != status.update_revision;
    let forced = set.annotations().get(PROMOTE_ROTATION).and_then(|id| id.parse().ok());
    let retried = set.annotations().get(RETRY_ROTATION).and_then(|at| at.parse().ok());
    let undone = status.rotation.as_ref().filter(|it| it.stage == RotationStage::Undone);
    let needed = status.wait().map(Override::past);
    match () {
        () if needed.is_some() && Override::read(set.annotations(), rollout.line) >= needed => {
            waiting("the promotion")
        }
        () if undone.is_some_and(|it| Some(it.revision) == forced) => waiting("the promotion"),
        () if undone.is_some_and(|it| Some(it.since) == retried) => waiting("the retry"),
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
            if !is_seen
                && (in_grace || content::has_changed(cluster, set, status, source, &reference).await?)
            {
                return Ok(Some(reference.to_string()));
            }
        }
        Ok(None)
    }
}
