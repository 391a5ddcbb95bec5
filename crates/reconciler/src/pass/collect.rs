//! Removing revisions that nothing uses (P7), after a grace period for pods that are being admitted.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use sluice_api::revision::Id;
use sluice_api::{ConfigMapSet, ConfigMapSetStatus};
use sluice_hub::contents::without_body;
use sluice_hub::index::Snapshot;
use sluice_rollout::history;

use super::{Pass, unless_stale};

/// How often to look again at a revision that only a workload's old template keeps. Those are not watched.
const TEMPLATE_SECONDS: u32 = 300;

#[derive(Default)]
pub struct Memory {
    /// When each revision fell out of use, and how long it has to wait.
    idle: BTreeMap<Id, (Timestamp, u32)>,
}

/// The revisions that the status names, or that a pod runs, mounts or could fall back to.
pub fn in_use(snapshot: &Snapshot, set: &str, status: Option<&ConfigMapSetStatus>) -> BTreeSet<Id> {
    let pods = snapshot.pods.iter().flat_map(|seen| history::used_by(&seen.pod, set, seen.report()));
    pods.chain(status.into_iter().flat_map(history::named_in)).collect()
}

impl Pass<'_> {
    /// `set` is absent once the set is deleted, and then no history is kept.
    pub(super) async fn collect(
        &self,
        snapshot: &Snapshot,
        set: Option<(&ConfigMapSet, &ConfigMapSetStatus)>,
        memory: &mut Memory,
    ) -> anyhow::Result<()> {
        let mut in_use = in_use(snapshot, &self.key.name, set.map(|(_, status)| status));
        for seen in &snapshot.pods {
            in_use.extend(snapshot.history.perhaps_run_by(&seen.pod, &self.key.name, seen.report()));
        }
        let surplus = match set {
            Some((set, _)) => snapshot.history.surplus(&in_use, set.spec.revision_history_limit),
            None => {
                snapshot.history.iter().map(|stored| stored.id).filter(|id| !in_use.contains(id)).collect()
            }
        };
        memory.idle.retain(|id, _| surplus.contains(id));
        let mut ripe = Vec::new();
        for id in surplus {
            let (since, seconds) =
                *memory.idle.entry(id).or_insert((self.clock.now, self.term.flags.revision_grace_seconds));
            ripe.extend(self.clock.elapsed(since, seconds).then_some(id));
        }
        if ripe.is_empty() {
            return Ok(());
        }
        let in_templates = self.revisions_in_templates().await?;
        for id in ripe {
            if in_templates.contains(&id) {
                memory.idle.insert(id, (self.clock.now, TEMPLATE_SECONDS));
                self.again_in(TEMPLATE_SECONDS);
                continue;
            }
            let name = id.object_name(&self.key.name);
            let has_secrets = snapshot.history.get(id).is_some_and(|stored| stored.manifest.has_secrets());
            if has_secrets && self.term.catalog.is_revision_secret(&self.key.namespace, &name) {
                unless_stale(self.writer::<Secret>()?.delete(&name, &Default::default()).await)
                    .map_err(without_body)?;
            }
            unless_stale(self.writer::<ConfigMap>()?.delete(&name, &Default::default()).await)?;
            self.term.index.deleted_revision(self.key, id);
            tracing::info!(namespace = self.key.namespace, set = self.key.name, revision = %id, "removed a revision");
        }
        self.term.index.changes.mark(&self.key.namespace, &self.key.name);
        Ok(())
    }
}
