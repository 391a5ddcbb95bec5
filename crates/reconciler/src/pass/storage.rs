//! A revision's ConfigMap and Secret: writing them, adopting those that exist, and putting back any in
//! use that somebody has deleted. Whatever is read is checked against its id.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::Patch;
use kube::core::{ObjectMeta, PartialObjectMeta};
use serde_json::json;
use sluice_api::ConfigMapSetStatus;
use sluice_api::condition::Reason;
use sluice_api::revision::{FATE, Fate, Id, MANIFEST, SourceKind, Stored};
use sluice_hub::contents::{self, without_body};
use sluice_hub::index::Snapshot;
use sluice_rollout::revision::Revision;
use sluice_rollout::{History, Stall, json};
use sluice_runtime::client::is_status;

use super::{Pass, collect, unless_stale};
use crate::context::Deposed;

/// How soon to try again to store a revision that the API server has refused.
const RETRY_SECONDS: u32 = 10;

#[derive(Default)]
pub struct Memory {
    /// The revisions in use, checked against their ids, with their last known fates.
    held: BTreeMap<Id, (Arc<Revision>, Fate)>,
    /// The held revisions that this pass could not store again.
    refused: BTreeSet<Id>,
}

impl Memory {
    /// Whether a revision in use was deleted during this pass, so that the next will store it again.
    pub fn is_ahead_of(&self, history: &History) -> bool {
        self.held.keys().any(|id| history.get(*id).is_none() && !self.refused.contains(id))
    }
}

impl Pass<'_> {
    pub(super) fn history(&self) -> History {
        self.term.index.history(&self.key.namespace, &self.key.name)
    }

    /// Stores a revision, or adopts the stored one, as the head of its line.
    pub(super) async fn store(
        &self,
        revision: &Arc<Revision>,
        anew: bool,
        memory: &mut Memory,
    ) -> anyhow::Result<Result<(), Stall>> {
        let as_head =
            || self.history().fate_as_head(revision.id, revision.manifest.line, anew, self.clock.now);
        let offer = || self.term.contents.offer(&self.key.namespace, &self.key.name, revision.clone());
        let mut fate = as_head();
        if !self.is_stored(revision) || !memory.held.contains_key(&revision.id) {
            if let Err(stall) = self.create(revision, &fate).await? {
                self.again_in(RETRY_SECONDS);
                return Ok(Err(stall));
            }
            offer();
            // An object that was there first has a fate of its own, such as a failure from a backup.
            if self.stored(revision.id).is_some_and(|stored| stored.fate != fate) {
                fate = as_head();
            }
        }
        let stored = self.stored(revision.id);
        if stored.is_none_or(|stored| (&stored.manifest, &stored.fate) != (&revision.manifest, &fate)) {
            self.annotate(revision.id, json!({MANIFEST: json(&revision.manifest), FATE: json(&fate)}))
                .await?;
            offer();
        }
        memory.held.insert(revision.id, (revision.clone(), fate));
        Ok(Ok(()))
    }

    /// Keeps the content of the revisions in use, so that they can be stored again.
    pub(super) async fn hold_revisions(
        &self,
        snapshot: &Snapshot,
        status: &ConfigMapSetStatus,
        memory: &mut Memory,
    ) -> anyhow::Result<()> {
        let in_use = collect::in_use(snapshot, &self.key.name, Some(status));
        memory.held.retain(|id, _| in_use.contains(id));
        for stored in self.history().iter().filter(|stored| in_use.contains(&stored.id)) {
            if let Some(revision) = self.load(stored, memory).await? {
                memory.held.insert(stored.id, (revision, stored.fate.clone()));
            }
        }
        Ok(())
    }

    pub(super) async fn put_back_deleted(&self, memory: &mut Memory) -> anyhow::Result<()> {
        let (namespace, set) = (&self.key.namespace, &self.key.name);
        memory.refused.clear();
        for (revision, fate) in memory.held.values().filter(|(revision, _)| !self.is_stored(revision)) {
            if self.create(revision, fate).await?.is_ok() {
                tracing::info!(namespace, set, revision = %revision.id, "stored a deleted revision again");
            } else {
                memory.refused.insert(revision.id);
            }
        }
        Ok(())
    }

    /// Leaves out any object that claims to be the current revision and only has a revision's name.
    pub(super) async fn without_forgeries(
        &self,
        mut history: History,
        status: &ConfigMapSetStatus,
        memory: &Memory,
    ) -> kube::Result<History> {
        while let Some((id, _)) = history.current(status)
            && status.current_revision != Some(id)
            && !memory.held.contains_key(&id)
        {
            match self.term.contents.get(&self.key.namespace, &self.key.name, id).await {
                Err(contents::Error::Api(error)) => return Err(error),
                Err(contents::Error::Forged(_)) => history = history.without(id),
                Ok(_) | Err(contents::Error::Missing(_)) => break,
            }
        }
        Ok(history)
    }

    pub(super) async fn record_fates(&self, fates: &[(Id, Fate)]) -> anyhow::Result<()> {
        for (id, fate) in fates {
            self.annotate(*id, json!({FATE: json(fate)})).await?;
        }
        Ok(())
    }

    /// `None` if the revision is not all there, or is not what its name says.
    pub(super) async fn load(&self, stored: &Stored, memory: &Memory) -> kube::Result<Option<Arc<Revision>>> {
        if let Some((revision, _)) = memory.held.get(&stored.id) {
            return Ok(Some(revision.clone()));
        }
        if stored.manifest.has_secrets() && !self.has_secret(stored.id) {
            return Ok(None);
        }
        match self.term.contents.get(&self.key.namespace, &self.key.name, stored.id).await {
            Err(contents::Error::Api(error)) => Err(error),
            result => Ok(result.ok()),
        }
    }

    fn stored(&self, id: Id) -> Option<Arc<Stored>> {
        self.term.index.revision(&self.key.namespace, &self.key.name, id)
    }

    fn has_secret(&self, id: Id) -> bool {
        let name = id.object_name(&self.key.name);
        self.term.catalog.version(&self.key.namespace, SourceKind::Secret, &name).is_some()
    }

    fn is_stored(&self, revision: &Revision) -> bool {
        self.stored(revision.id).is_some()
            && (!revision.manifest.has_secrets() || self.has_secret(revision.id))
    }

    /// Creates whichever of the revision's objects is missing, and checks those that were there.
    async fn create(&self, revision: &Revision, fate: &Fate) -> anyhow::Result<Result<(), Stall>> {
        let (config_map, secret) = revision.to_objects(&self.key.name, fate);
        // The ConfigMap comes first so that no Secret is ever left that nothing lists. Pods learn of the
        // revision only from the status, later.
        let mut origin = self.create_config_map(revision.id, &config_map).await?;
        if let (Ok(first), Some(secret)) = (&origin, secret) {
            origin = self.create_secret(revision.id, &secret).await?.map(|second| second.max(*first));
        }
        let why = match origin {
            Ok(Origin::Created) => return Ok(Ok(())),
            Ok(Origin::Found) => {
                match self.term.contents.fetch(&self.key.namespace, &self.key.name, revision.id).await {
                    Ok(_) => return Ok(Ok(())),
                    Err(contents::Error::Api(error)) => return Err(error.into()),
                    Err(error) => error.to_string(),
                }
            }
            Err(error) if sluice_hub::is_namespace_terminating(&error) => return Err(error.into()),
            Err(kube::Error::Api(status)) if (400..500).contains(&status.code) => {
                // Admission policies can quote the object that they refuse.
                match status.message.contains("exceeded quota") || !revision.manifest.has_secrets() {
                    true => status.message,
                    false => format!("the API server answered {} {}", status.code, status.reason),
                }
            }
            Err(error) => return Err(error.into()),
        };
        let message = format!("revision {} cannot be stored: {why}", revision.id);
        Ok(Err(Stall::new(Reason::RevisionNotStored, message)))
    }

    async fn create_config_map(&self, id: Id, object: &ConfigMap) -> Result<kube::Result<Origin>, Deposed> {
        if self.stored(id).is_some() {
            return Ok(Ok(Origin::Found));
        }
        let api = self.writer::<ConfigMap>()?;
        let seen = |metadata: ObjectMeta, origin| {
            self.term.index.wrote(PartialObjectMeta::<ConfigMap> { metadata, ..Default::default() });
            origin
        };
        Ok(match api.create(&Default::default(), object).await {
            Err(error) if is_status(&error, 409) => {
                let found = api.get_metadata_opt(&id.object_name(&self.key.name)).await;
                found.map(|found| found.map_or(Origin::Found, |found| seen(found.metadata, Origin::Found)))
            }
            created => created.map(|created| seen(created.metadata, Origin::Created)),
        })
    }

    async fn create_secret(&self, id: Id, object: &Secret) -> Result<kube::Result<Origin>, Deposed> {
        if self.has_secret(id) {
            return Ok(Ok(Origin::Found));
        }
        Ok(match self.writer::<Secret>()?.create(&Default::default(), object).await {
            Ok(created) => {
                self.term.catalog.wrote_secret(created);
                Ok(Origin::Created)
            }
            Err(error) if is_status(&error, 409) => Ok(Origin::Found),
            Err(error) => Err(without_body(error)),
        })
    }

    async fn annotate(&self, id: Id, annotations: serde_json::Value) -> anyhow::Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        let api = self.writer::<PartialObjectMeta<ConfigMap>>()?;
        if let Some(patched) =
            unless_stale(api.patch(&id.object_name(&self.key.name), &Default::default(), &patch).await)?
        {
            self.term.index.wrote(patched);
        }
        Ok(())
    }
}

/// Where an object came from. One that was found has to be checked.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Created,
    Found,
}
