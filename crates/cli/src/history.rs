//! `history`, and finding the revision that a user names.

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use kube::core::PartialObjectMeta;
use serde::Serialize;
use sluice_api::revision::{Id, Stored};
use sluice_api::status::Failure;
use sluice_api::{ConfigMapSetStatus, names};
use sluice_rollout::History;

use crate::args::Format;
use crate::cluster::{Cluster, allowed};
use crate::screen::{self, BAD, BUSY, FAINT, GOOD};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    revision: Id,
    custom_version: &'a str,
    state: State,
    targeted_at: Timestamp,
    files: usize,
    /// Absent if the user may not list pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pods: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<&'a Failure>,
}

#[derive(Serialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Current,
    Update,
    Failed,
    /// It has a successor with newer values of the Secrets tracked `Latest`.
    Rotated,
    /// It was current once.
    Previous,
    /// The content changed again before it became current.
    Abandoned,
    /// It is not in the history.
    Unknown,
}

impl State {
    pub fn of(id: Id, status: &ConfigMapSetStatus, history: &History) -> Self {
        match history.get(id) {
            _ if status.current_revision == Some(id) => Self::Current,
            _ if status.failed_revision == Some(id) => Self::Failed,
            _ if status.update_revision == Some(id) => Self::Update,
            None => Self::Unknown,
            Some(_) if history.head(id).is_some_and(|head| head.id != id) => Self::Rotated,
            Some(stored) if stored.fate.failure.is_some() => Self::Failed,
            Some(stored) if stored.fate.promotion.is_some() => Self::Previous,
            Some(_) => Self::Abandoned,
        }
    }

    pub fn painted(self) -> String {
        let style = match self {
            Self::Current => GOOD,
            Self::Update => BUSY,
            Self::Failed => BAD,
            _ => FAINT,
        };
        screen::paint(&style, &format!("{self:?}").to_lowercase())
    }
}

pub async fn run(cluster: &Cluster, name: &str, format: Option<Format>) -> Result<bool> {
    let status = cluster.set(name).await?.status.unwrap_or_default();
    let history = cluster.history(name).await?;
    let label = names::revision(name);
    let pods = allowed(cluster.list::<PartialObjectMeta<Pod>>(&label).await)?;
    let entry = |stored| {
        let Stored { id, manifest, fate, .. }: &Stored = stored;
        let assigned = Some(id.to_string());
        let runs_it = |pod: &&PartialObjectMeta<Pod>| {
            pod.labels().get(&label) == assigned.as_ref() && pod.metadata.deletion_timestamp.is_none()
        };
        Entry {
            revision: *id,
            custom_version: &manifest.custom_version,
            state: State::of(*id, &status, &history),
            targeted_at: fate.targeted_at,
            files: manifest.files.len(),
            pods: pods.as_ref().map(|pods| pods.iter().filter(runs_it).count()),
            failure: status
                .failure
                .as_ref()
                .filter(|_| status.failed_revision == Some(*id))
                .or(fate.failure.as_ref()),
        }
    };
    let mut entries: Vec<_> = history.iter().map(entry).collect();
    entries.sort_by_key(|entry| entry.targeted_at);
    screen::show(format, &entries, |entries| table(entries))?;
    Ok(true)
}

fn table(entries: &[Entry]) -> String {
    let row = |entry: &Entry| {
        [
            entry.revision.to_string(),
            screen::text(entry.custom_version),
            entry.state.painted(),
            entry.pods.map(|pods| pods.to_string()).unwrap_or_default(),
            entry.files.to_string(),
            screen::age(entry.targeted_at, Timestamp::now()),
            entry
                .failure
                .map(|why| screen::text(&format!("{}: {}", why.reason, why.message)))
                .unwrap_or_default(),
        ]
    };
    match entries {
        [] => "The set has no revision yet.\n".into(),
        _ => screen::table(
            "",
            ["REVISION", "VERSION", "STATE", "PODS", "FILES", "AGE", "FAILURE"],
            entries.iter().map(row),
        ),
    }
}

/// The revision that `wanted` names: `current`, `update`, an id, a `customVersion` or the start of an id.
pub fn find<'a>(wanted: &str, status: &ConfigMapSetStatus, history: &'a History) -> Result<&'a Stored> {
    let id = match wanted {
        "current" => status.current_revision,
        "update" => status.update_revision,
        _ => wanted.parse().ok(),
    };
    if let Some(stored) = id.and_then(|id| history.get(id)) {
        return Ok(stored);
    }
    let mut found: Vec<_> = history
        .heads()
        .filter(|stored| !wanted.is_empty() && stored.manifest.custom_version == wanted)
        .collect();
    if found.is_empty() && wanted.len() >= 4 {
        found.extend(history.iter().filter(|stored| stored.id.to_string().starts_with(wanted)));
    }
    if found.len() > 1 {
        let ids: Vec<_> = found.iter().map(|stored| stored.id.to_string()).collect();
        bail!("{wanted:?} could be any of the revisions {}: give the id", ids.join(", "));
    }
    found
        .pop()
        .with_context(|| format!("no stored revision is {wanted:?}: kubectl sluice history lists them"))
}

/// `3f2a… (v1.1)`.
pub fn describe(id: Id, version: &str) -> String {
    if version.is_empty() { id.to_string() } else { format!("{id} ({version})") }
}

/// The ConfigMap that holds a revision's plain files.
pub async fn content(cluster: &Cluster, stored: &Stored) -> kube::Result<sluice_rollout::source::Content> {
    Ok(cluster.api::<ConfigMap>().get(&stored.id.object_name(&stored.set)).await?.into())
}
