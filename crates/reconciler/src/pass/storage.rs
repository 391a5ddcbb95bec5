//! The revisions that a set has in use: storing them, and putting back any that somebody has deleted. Whatever
//! is read is checked against its id.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;
use sluice_api::author::Edit;
use sluice_api::revision::{FATE, Fate, File, Id, MANIFEST, Stored};
use sluice_api::{ConfigMapSet, ConfigMapSetStatus, Stall, json};
use sluice_index::contents;
use sluice_revision::Revision;
use sluice_rollout::History;
use sluice_rollout::history::Line;
use sluice_rollout::mounts::Contents;

use super::objects;
use super::scope::Scope;

/// How soon to try again to store a revision that the API server has refused.
pub const RETRY_SECONDS: u32 = 10;

#[derive(Default)]
pub struct Storage {
    /// The revisions in use, checked against their ids, with their last known fates. Boxed, as a map has room for eleven.
    kept: BTreeMap<Id, (Arc<Revision>, Box<Fate>)>,
    /// The revisions that this pass has failed to store.
    failed: BTreeSet<Id>,
}

impl Contents for Storage {
    fn file(&self, revision: Id, file: &File) -> Option<&[u8]> {
        Some(self.kept(revision)?.content(file)?)
    }
}

impl Storage {
    pub fn kept(&self, id: Id) -> Option<&Revision> {
        Some(&self.kept.get(&id)?.0)
    }

    /// Whether a revision in use was deleted during this pass, so that the next will store it again.
    pub fn is_ahead_of(&self, history: &History) -> bool {
        self.kept.keys().any(|id| history.get(*id).is_none() && !self.failed.contains(id))
    }

    /// Begins a pass.
    pub async fn put_back_deleted(&mut self, scope: &Scope<'_>) -> anyhow::Result<()> {
        let deleted = self.kept.values().filter(|(revision, _)| !objects::exist(scope, revision));
        let deleted: Vec<_> = deleted.cloned().collect();
        self.failed = deleted.iter().map(|(revision, _)| revision.id).collect();
        for (revision, fate) in deleted {
            if self.create(scope, &revision, &fate).await?.is_ok() {
                let (namespace, set) = (&scope.key.namespace, &scope.key.name);
                tracing::info!(namespace, set, revision = %revision.id, "stored a deleted revision again");
            }
        }
        Ok(())
    }

    /// Stores a revision, or adopts the stored one, as the head of its line. Without an `edit` it keeps the one it has.
    pub async fn store(
        &mut self,
        scope: &Scope<'_>,
        revision: &Arc<Revision>,
        anew: bool,
        edit: Option<Edit>,
    ) -> anyhow::Result<Result<(), Stall>> {
        let (id, line) = (revision.id, Line(revision.manifest.line));
        let due = || {
            let fate = scope.history().fate_as_head(id, line, anew, scope.clock.now);
            Fate { edit: edit.clone().or(fate.edit), ..fate }
        };
        self.store_as(scope, revision, due).await
    }

    /// The same, beside the head of its line.
    pub async fn store_candidate(
        &mut self,
        scope: &Scope<'_>,
        revision: &Arc<Revision>,
        edit: Edit,
    ) -> anyhow::Result<Result<(), Stall>> {
        let due = || {
            let fate = scope.history().fate_as_candidate(revision.id, scope.clock.now);
            Fate { edit: fate.edit.or(Some(edit.clone())), ..fate }
        };
        self.store_as(scope, revision, due).await
    }

    async fn store_as(
        &mut self,
        scope: &Scope<'_>,
        revision: &Arc<Revision>,
        due: impl Fn() -> Fate,
    ) -> anyhow::Result<Result<(), Stall>> {
        let id = revision.id;
        let offer = || scope.term.contents.offer(&scope.key.namespace, &scope.key.name, revision.clone());
        let mut fate = due();
        if !objects::exist(scope, revision) || !self.kept.contains_key(&id) {
            if let Err(stall) = self.create(scope, revision, &fate).await? {
                return Ok(Err(stall));
            }
            offer();
            // An object that was there first has a fate of its own, such as a failure from a backup.
            if objects::stored(scope, id).is_some_and(|stored| stored.fate != fate) {
                fate = due();
            }
        }
        if objects::stored(scope, id).is_none_or(|it| (&it.manifest, &it.fate) != (&revision.manifest, &fate))
        {
            objects::annotate(scope, id, json!({MANIFEST: json(&revision.manifest), FATE: json(&fate)}))
                .await?;
            offer();
        }
        self.kept.insert(id, (revision.clone(), fate.into()));
        Ok(Ok(()))
    }

    async fn create(
        &mut self,
        scope: &Scope<'_>,
        revision: &Revision,
        fate: &Fate,
    ) -> anyhow::Result<Result<(), Stall>> {
        self.failed.insert(revision.id);
        let created = objects::create(scope, revision, fate).await?;
        if created.is_ok() {
            self.failed.remove(&revision.id);
        } else {
            scope.again_in(RETRY_SECONDS);
        }
        Ok(created)
    }

    /// The revisions that this pass has failed to store, and that a later one will try again.
    pub fn pending(&self) -> &BTreeSet<Id> {
        &self.failed
    }

    /// Keeps the content of these revisions, so that they can be compared and stored again.
    pub async fn keep(&mut self, scope: &Scope<'_>, ids: &BTreeSet<Id>) -> anyhow::Result<()> {
        for stored in ids.iter().filter_map(|id| objects::stored(scope, *id)) {
            if let Some(revision) = self.load(scope, &stored).await? {
                self.kept.insert(stored.id, (revision, stored.fate.clone().into()));
            }
        }
        Ok(())
    }

    pub async fn keep_only(&mut self, scope: &Scope<'_>, in_use: &BTreeSet<Id>) -> anyhow::Result<()> {
        self.kept.retain(|id, _| in_use.contains(id));
        self.keep(scope, in_use).await
    }

    /// Leaves out any object that claims to be the current revision and only has a revision's name.
    pub async fn without_forgeries(
        &self,
        scope: &Scope<'_>,
        mut history: History,
        set: &ConfigMapSet,
    ) -> kube::Result<History> {
        let no_status = ConfigMapSetStatus::default();
        let status = set.status.as_ref().unwrap_or(&no_status);
        while let Some((id, _)) = history.current(status)
            && status.current_revision != Some(id)
            && !self.kept.contains_key(&id)
        {
            match scope.term.contents.get(&scope.key.namespace, &scope.key.name, id).await {
                Err(contents::Error::Api(error)) => return Err(error),
                Err(contents::Error::Forged(_)) => history = history.without(id),
                Ok(_) | Err(contents::Error::Missing(_)) => break,
            }
        }
        Ok(history)
    }

    /// `None` if the revision is not all there, or is not what its name says.
    pub async fn load(&self, scope: &Scope<'_>, stored: &Stored) -> kube::Result<Option<Arc<Revision>>> {
        if let Some((revision, _)) = self.kept.get(&stored.id) {
            return Ok(Some(revision.clone()));
        }
        if stored.manifest.has_secrets() && !objects::has_secret(scope, stored.id) {
            return Ok(None);
        }
        match scope.term.contents.get(&scope.key.namespace, &scope.key.name, stored.id).await {
            Err(contents::Error::Api(error)) => Err(error),
            result => Ok(result.ok()),
        }
    }
}

pub async fn record_fates(scope: &Scope<'_>, fates: &[(Id, Fate)]) -> anyhow::Result<()> {
    for (id, fate) in fates {
        objects::annotate(scope, *id, json!({FATE: json(fate)})).await?;
    }
    Ok(())
}
