//! Which revisions a set needs stored: the one that it describes, and the successors that a rotated Secret
//! calls for.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::anyhow;
use sluice_api::condition::Reason;
use sluice_api::revision::{Id, Stored};
use sluice_api::spec::Effect;
use sluice_api::{ConfigMapSet, ConfigMapSetStatus};
use sluice_rollout::pod::Life;
use sluice_rollout::revision::{self, Key, Revision};
use sluice_rollout::{History, Stall};

use super::{Pass, desired, storage};

#[derive(Default)]
pub struct Memory {
    pub desired: desired::Memory,
    pub storage: storage::Memory,
    /// The key of a set that has no revision with Secret files yet.
    new_key: Option<Key>,
    /// The lines that have the present values of their Secrets.
    rotated: BTreeSet<Id>,
}

impl Pass<'_> {
    /// Returns the update revision, which is stored and is the head of its line.
    pub(super) async fn store_revisions(
        &self,
        set: &Arc<ConfigMapSet>,
        memory: &mut Memory,
    ) -> anyhow::Result<Result<Id, Stall>> {
        self.put_back_deleted(&mut memory.storage).await?;
        let (no_status, history) = (ConfigMapSetStatus::default(), self.history());
        let status = set.status.as_ref().unwrap_or(&no_status);
        let key = self.id_key(set, status, &history, memory).await?;
        let is_first = history.iter().next().is_none();
        let (revision, is_new) = self.desired(set, key, is_first, &mut memory.desired).await?;
        if is_new {
            memory.rotated.clear();
        }
        let revision = revision.and_then(|revision| match status.update_revision == Some(revision.id) {
            true => Ok(revision),
            false => self.check_mounts(&revision).map(|()| revision),
        });
        let line = revision.as_ref().ok().map(|revision| revision.manifest.line);
        for head in history.heads().filter(|head| Some(head.manifest.line) != line) {
            self.rotate(set, head, &key, memory).await?;
        }
        let revision = match revision {
            Ok(revision) => revision,
            Err(stall) => return Ok(Err(stall)),
        };
        let anew = status.rollout.as_ref().is_some_and(|rollout| Some(rollout.line) != line);
        Ok(self.store(&revision, anew, &mut memory.storage).await?.map(|()| revision.id))
    }

    /// Gives a line a new head, if the Secrets that it tracks have changed.
    async fn rotate(
        &self,
        set: &ConfigMapSet,
        head: &Stored,
        key: &Key,
        memory: &mut Memory,
    ) -> anyhow::Result<()> {
        let line = head.manifest.line;
        if head.manifest.tracked.is_empty() || memory.rotated.contains(&line) {
            return Ok(());
        }
        let base = self.load(head, &memory.storage).await?;
        let successor =
            base.and_then(|base| revision::rotate(&base, &set.spec, &memory.desired.taken, key).ok());
        // With the same id in another line, the stored one keeps its place.
        let successor = successor.filter(|successor| {
            successor.id != head.id
                && self.history().get(successor.id).is_none_or(|stored| stored.manifest.line == line)
        });
        if let Some(successor) = successor
            && self.store(&Arc::new(successor), false, &mut memory.storage).await?.is_err()
        {
            return Ok(());
        }
        memory.rotated.insert(line);
        Ok(())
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
            if let Some(key) = self.load(stored, &memory.storage).await?.and_then(|revision| revision.key()) {
                return Ok(key);
            }
        }
        let mut random = Key::default();
        aws_lc_rs::rand::fill(&mut random.0)
            .map_err(|_| anyhow!("the system has no randomness for a key"))?;
        Ok(*memory.new_key.get_or_insert(random))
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
}
