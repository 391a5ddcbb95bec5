//! A stored revision as a user names it and sees it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Serialize;
use sluice_api::ConfigMapSetStatus;
use sluice_api::revision::{File, Id, Stored};
use sluice_revision::source::Content;
use sluice_rollout::History;

use crate::cluster::Cluster;
use crate::screen::{self, BAD, BUSY, FAINT, GOOD};

#[derive(Serialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Current,
    Update,
    /// It waits for the update to finish.
    Queued,
    /// It has values of the Secrets tracked `Latest` that are not in force.
    Candidate,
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
            _ if status.queued_revision == Some(id) => Self::Queued,
            None => Self::Unknown,
            Some(stored) if stored.fate.untried && stored.fate.failure.is_some() => Self::Failed,
            Some(stored) if stored.fate.untried => Self::Candidate,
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

/// A revision's plain files. Secrets are never read.
pub struct Plain<'a> {
    stored: &'a Stored,
    /// By the copy's name, or `None` for the revision's own ConfigMap.
    objects: BTreeMap<Option<&'a str>, Content>,
}

impl<'a> Plain<'a> {
    pub async fn read(cluster: &Cluster, stored: &'a Stored) -> kube::Result<Self> {
        let plain = stored.manifest.files.iter().filter(|file| !file.is_secret());
        let (own, mut objects) = (stored.id.object_name(&stored.set), BTreeMap::new());
        for copy in plain.map(|file| stored.manifest.place(file).0).collect::<BTreeSet<_>>() {
            objects.insert(copy, cluster.api::<ConfigMap>().get(copy.unwrap_or(&own)).await?.into());
        }
        Ok(Self { stored, objects })
    }

    pub fn content(&self, file: &'a File) -> Option<&[u8]> {
        let (copy, key) = self.stored.manifest.place(file);
        self.objects.get(&copy).filter(|_| !file.is_secret())?.entries.get(&*key).map(|bytes| &bytes[..])
    }
}
