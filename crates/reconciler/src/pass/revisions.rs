//! Storing revisions: the one that the set describes, the successors that a rotated Secret calls for,
//! and any in use that somebody has deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::anyhow;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::Patch;
use kube::core::PartialObjectMeta;
use serde_json::json;
use sluice_api::condition::Reason;
use sluice_api::revision::{FATE, Fate, Id, MANIFEST, SourceKind, Stored};
use sluice_api::spec::Effect;
use sluice_api::{ConfigMapSet, ConfigMapSetStatus};
use sluice_hub::contents::{self, without_body};
use sluice_hub::index::Snapshot;
use sluice_hub::is_status;
use sluice_rollout::pod::Life;
use sluice_rollout::revision::{self, Key, Revision};
use sluice_rollout::{History, Stall, json};

use super::{Pass, collect, desired, unless_stale};

/// How soon to try again to store a revision that the API server has refused.
const RETRY_SECONDS: u32 = 10;

#[derive(Default)]
pub struct Memory {
    /// The revisions in use, checked against their ids, with their last known fates.
    held: BTreeMap<Id, (Arc<Revision>, Fate)>,
    /// The key of a set that has no revision with Secret files yet.
    new_key: Option<Key>,
    /// The lines that have the present values of their Secrets.
    rotated: BTreeSet<Id>,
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
    /// Returns the update revision, which is stored and is the head of its line.
    pub(super) async fn store_revisions(
        &self,
        set: &Arc<ConfigMapSet>,
        desired: &mut desired::Memory,
        memory: &mut Memory,
    ) -> anyhow::Result<Result<Id, Stall>> {
        memory.refused.clear();
        for (revision, fate) in
            memory.held.clone().into_values().filter(|(revision, _)| !self.is_stored(revision))
        {
            if self.create(&revision, &fate).await?.is_ok() {
                tracing::info!(namespace = self.key.namespace, set = self.key.name, revision = %revision.id, "stored a deleted revision again");
            } else {
                memory.refused.insert(revision.id);
            }
        }
        let (no_status, history) = (ConfigMapSetStatus::default(), self.history());
        let status = set.status.as_ref().unwrap_or(&no_status);
        let key = self.id_key(set, status, &history, memory).await?;
        let (revision, is_new) = self.desired(set, key, history.iter().next().is_none(), desired).await?;
        if is_new {
            memory.rotated.clear();
        }
        let revision = revision.and_then(|revision| match status.update_revision == Some(revision.id) {
            true => Ok(revision),
            false => self.check_mounts(&revision).map(|()| revision),
        });
        let line = revision.as_ref().ok().map(|revision| revision.manifest.line);
        let tracking = history
            .heads()
            .filter(|head| !head.manifest.tracked.is_empty() && Some(head.manifest.line) != line);
        for head in tracking.filter(|head| !memory.rotated.contains(&head.manifest.line)).collect::<Vec<_>>()
        {
            let successor = self
                .load(head, memory)
                .await?
                .map(|base| revision::rotate(&base, &set.spec, &desired.taken, &key));
            if let Some(Ok(successor)) =
                successor.filter(|successor| successor.as_ref().is_ok_and(|next| next.id != head.id))
            {
                // With the same id in another line, the stored one keeps its place.
                if history.get(successor.id).is_none_or(|stored| stored.manifest.line == head.manifest.line)
                    && self.store(&Arc::new(successor), false, memory).await?.is_err()
                {
                    continue;
                }
            }
            memory.rotated.insert(head.manifest.line);
        }
        let revision = match revision {
            Ok(revision) => revision,
            Err(stall) => return Ok(Err(stall)),
        };
        let anew = status.rollout.as_ref().is_some_and(|rollout| Some(rollout.line) != line);
        Ok(self.store(&revision, anew, memory).await?.map(|()| revision.id))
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

    pub(super) async fn record_fates(&self, fates: &[(Id, Fate)]) -> anyhow::Result<()> {
        for (id, fate) in fates {
            self.annotate(*id, json!({FATE: json(fate)})).await?;
        }
        Ok(())
    }

    fn history(&self) -> History {
        self.term.index.history(&self.key.namespace, &self.key.name)
    }

    /// The set's key: the current revision's, else the oldest one's, so that a restore keeps the ids.
    async fn id_key(
        &self,
        set: &ConfigMapSet,
        status: &ConfigMapSetStatus,
        history: &History,
        memory: &mut Memory,
    ) -> anyhow::Result<Key> {
        if !set.spec.has_secrets() {
            return Ok(Key::default());
        }
        let current = history.current(status).map(|(id, _)| id);
        let mut keyed: Vec<_> = history.iter().filter(|stored| stored.manifest.has_secrets()).collect();
        keyed.sort_by_key(|stored| (Some(stored.id) != current, stored.fate.targeted_at));
        for stored in keyed {
            if let Some(key) = self.load(stored, memory).await?.and_then(|revision| revision.key()) {
                return Ok(key);
            }
        }
        let mut random = Key::default();
        aws_lc_rs::rand::fill(&mut random.0)
            .map_err(|_| anyhow!("the system has no randomness for a key"))?;
        Ok(*memory.new_key.get_or_insert(random))
    }

    /// `None` if the revision is not all there, or is not what its name says.
    async fn load(&self, stored: &Stored, memory: &Memory) -> kube::Result<Option<Arc<Revision>>> {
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

    fn has_secret(&self, id: Id) -> bool {
        self.term
            .catalog
            .version(&self.key.namespace, SourceKind::Secret, &id.object_name(&self.key.name))
            .is_some()
    }

    fn is_stored(&self, revision: &Revision) -> bool {
        self.term.index.revision(&self.key.namespace, &self.key.name, revision.id).is_some()
            && (!revision.manifest.has_secrets() || self.has_secret(revision.id))
    }

    /// Refuses a revision that lacks a file which a live pod mounts by name.
    fn check_mounts(&self, revision: &Revision) -> Result<(), Stall> {
        let snapshot = self.term.index.snapshot(self.key);
        let lacking = snapshot.pods.iter().filter(|seen| seen.pod.life == Life::Serving).find_map(|seen| {
            let injected = &seen.pod.membership(&self.key.name)?.injected;
            let path = injected.views.iter().find_map(|view| view.missing(&revision.manifest));
            let path = path.filter(|_| injected.effect != Effect::RollingUpdate)?;
            Some(format!(
                "pod {} mounts {path:?}, which the revision lacks; keep that file until the pod is replaced",
                seen.pod.name
            ))
        });
        lacking.map_or(Ok(()), |message| Err(Stall::new(Reason::FileMissing, message)))
    }

    /// Stores a revision, or adopts the stored one, as the head of its line.
    async fn store(
        &self,
        revision: &Arc<Revision>,
        anew: bool,
        memory: &mut Memory,
    ) -> anyhow::Result<Result<(), Stall>> {
        let fate = self.history().fate_as_head(revision.id, revision.manifest.line, anew, self.clock.now);
        if !self.is_stored(revision) || !memory.held.contains_key(&revision.id) {
            if let Err(stall) = self.create(revision, &fate).await? {
                self.again_in(RETRY_SECONDS);
                return Ok(Err(stall));
            }
            self.term.contents.offer(&self.key.namespace, &self.key.name, revision.clone());
        }
        let stored = self.term.index.revision(&self.key.namespace, &self.key.name, revision.id);
        if stored.is_none_or(|stored| (&stored.manifest, &stored.fate) != (&revision.manifest, &fate)) {
            self.annotate(revision.id, json!({MANIFEST: json(&revision.manifest), FATE: json(&fate)}))
                .await?;
            self.term.contents.offer(&self.key.namespace, &self.key.name, revision.clone());
        }
        memory.held.insert(revision.id, (revision.clone(), fate));
        Ok(Ok(()))
    }

    /// Creates whichever of the revision's objects is missing, and checks those that are there.
    async fn create(&self, revision: &Revision, fate: &Fate) -> anyhow::Result<Result<(), Stall>> {
        let (config_map, secret) = revision.to_objects(&self.key.name, fate);
        let (namespace, set) = (&self.key.namespace, &self.key.name);
        let mut adopted = self.term.index.revision(namespace, set, revision.id).is_some();
        // The ConfigMap comes first so that no Secret is ever left that nothing lists. Pods learn of the
        // revision only from the status, later.
        let mut outcomes = Vec::new();
        if !adopted {
            let created = self.writer::<ConfigMap>()?.create(&Default::default(), &config_map).await;
            outcomes.push(created.map(|created| {
                self.term.index.wrote(PartialObjectMeta::<ConfigMap> {
                    metadata: created.metadata,
                    ..Default::default()
                })
            }));
        }
        if let Some(secret) = secret.filter(|_| outcomes.iter().all(Result::is_ok)) {
            if self.has_secret(revision.id) {
                adopted = true;
            } else {
                let created = self.writer::<Secret>()?.create(&Default::default(), &secret).await;
                outcomes.push(
                    created.map(|created| self.term.catalog.wrote_secret(created)).map_err(without_body),
                );
            }
        }
        let not_stored = |why: String| {
            Ok(Err(Stall::new(
                Reason::RevisionNotStored,
                format!("revision {} cannot be stored: {why}", revision.id),
            )))
        };
        match outcomes.into_iter().collect::<kube::Result<()>>() {
            Ok(()) if !adopted => return Ok(Ok(())),
            Ok(()) => {}
            Err(error) if is_status(&error, 409) => {}
            Err(error) if sluice_hub::is_namespace_terminating(&error) => return Err(error.into()),
            // Admission policies can quote the object that they refuse.
            Err(kube::Error::Api(status)) if (400..500).contains(&status.code) => {
                let quota = status.message.contains("exceeded quota") || !revision.manifest.has_secrets();
                return not_stored(if quota {
                    status.message
                } else {
                    format!("the API server answered {} {}", status.code, status.reason)
                });
            }
            Err(error) => return Err(error.into()),
        }
        match self.term.contents.fetch(namespace, set, revision.id).await {
            Ok(_) => Ok(Ok(())),
            Err(contents::Error::Api(error)) => Err(error.into()),
            Err(error) => not_stored(error.to_string()),
        }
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
