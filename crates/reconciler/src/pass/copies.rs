//! A set's copies of its sources. One is kept while a stored revision lists it or a pod refers to it (P7), and put
//! back if somebody deletes it meanwhile.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::ObjectMeta;
use sluice_api::copy::{SourceCopy, Use};
use sluice_api::revision::{Id, SourceKind, SourceRef};
use sluice_index::Snapshot;
use sluice_index::contents::{self, without_body};
use sluice_revision::Revision;
use sluice_rollout::pod::Life;
use sluice_runtime::client::is_status;

use super::objects::Provenance;
use super::scope::{Scope, unless_stale};
use super::storage::{RETRY_SECONDS, Storage};
use crate::context::Deposed;

/// A copy of an absent source is as it should be when there is none.
pub fn is_stored(scope: &Scope, copy: &SourceCopy) -> bool {
    copy.absent || scope.term.catalog.version(&scope.key.namespace, copy.source.kind, &copy.object).is_some()
}

pub async fn create(
    scope: &Scope<'_>,
    revision: &Revision,
    copy: &SourceCopy,
) -> Result<kube::Result<Provenance>, Deposed> {
    if is_stored(scope, copy) {
        return Ok(Ok(Provenance::Found));
    }
    let object = revision.copy_object(&scope.key.name, copy);
    Ok(match contents::create_copy(scope.term.writer()?, &scope.key.namespace, &object).await {
        Ok(created) => {
            scope.term.catalog.wrote(copy.source.kind, created, true);
            Ok(Provenance::Created)
        }
        Err(error) if is_status(&error, 409) => Ok(Provenance::Found),
        Err(error) => Err(error),
    })
}

/// What the pods take from copies, each with the revision that its pod started on.
fn uses<'a>(snapshot: &'a Snapshot, set: &'a str) -> impl Iterator<Item = (Id, &'a Use)> {
    let pods = snapshot.pods.iter().filter(|seen| seen.pod.life != Life::Finished);
    let records = pods.filter_map(move |seen| Some(&seen.pod.membership(set)?.injected));
    records.flat_map(|injected| injected.uses.iter().map(|used| (injected.start, used)))
}

/// Puts back the copies that a hub has made for pods. The others come back with their revisions.
pub async fn put_back(scope: &Scope<'_>, snapshot: &Snapshot, storage: &Storage) -> anyhow::Result<()> {
    let set = &scope.key.name;
    let distinct: BTreeMap<_, _> =
        uses(snapshot, set).map(|(start, used)| (&used.object, (start, used))).collect();
    for (start, used) in distinct.into_values() {
        let copy = SourceCopy { source: used.source.clone(), object: used.object.clone(), absent: false };
        // A pod's author can write its record, so the name has to be the one that the content gives.
        if !is_stored(scope, &copy)
            && let Some(revision) = storage.kept(start)
            && revision.copy_of(set, &used.source) == copy
            && create(scope, revision, &copy).await?.is_err()
        {
            scope.again_in(RETRY_SECONDS);
        }
    }
    Ok(())
}

/// Removes the copies that nothing needs, after the grace period of a revision.
#[derive(Default)]
pub struct Sweeper {
    idle_since: BTreeMap<SourceRef, Timestamp>,
}

impl Sweeper {
    /// While a revision `is_pending`, some of its copies may be there without it.
    pub async fn sweep(
        &mut self,
        scope: &Scope<'_>,
        snapshot: &Snapshot,
        is_pending: bool,
    ) -> anyhow::Result<()> {
        let (namespace, set) = (&scope.key.namespace, &scope.key.name);
        let mut idle = scope.term.catalog.copies(namespace, set);
        // A later release's record may name any of them.
        let is_unknown = snapshot.pods.iter().any(|seen| seen.pod.membership(set).is_none());
        if idle.is_empty() || is_pending || is_unknown {
            self.idle_since.clear();
            return Ok(());
        }
        let listed =
            snapshot.history.iter().flat_map(|stored| &stored.manifest.copies).map(|copy| &copy.object);
        let needed: BTreeSet<_> = listed.chain(uses(snapshot, set).map(|(_, used)| &used.object)).collect();
        idle.retain(|copy| !needed.contains(&copy.name));
        self.idle_since.retain(|copy, _| idle.contains(copy));
        for copy in idle {
            let since = *self.idle_since.entry(copy.clone()).or_insert(scope.clock.now);
            if scope.clock.elapsed(since, scope.term.flags.revision_grace_seconds) {
                delete(scope, copy).await?;
            }
        }
        Ok(())
    }
}

async fn delete(scope: &Scope<'_>, SourceRef { kind, name }: SourceRef) -> anyhow::Result<()> {
    let params = Default::default();
    unless_stale(match kind {
        SourceKind::ConfigMap => scope.writer::<ConfigMap>()?.delete(&name, &params).await.map(drop),
        SourceKind::Secret => {
            scope.writer::<Secret>()?.delete(&name, &params).await.map(drop).map_err(without_body)
        }
    })?;
    let deleted = ObjectMeta {
        name: Some(name),
        namespace: Some(scope.key.namespace.clone()),
        ..ObjectMeta::default()
    };
    scope.term.catalog.wrote(kind, deleted, false);
    Ok(())
}
