//! Removing revisions that nothing uses (P7), after a grace period for pods that are being admitted.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use sluice_api::ConfigMapSetStatus;
use sluice_api::revision::Id;
use sluice_index::Snapshot;
use sluice_rollout::history;

use super::objects;
use super::scope::Scope;

/// How often to look again at a revision that is kept by something unwatched, such as a workload's old template.
const RECHECK_SECONDS: u32 = 300;

#[derive(Default)]
pub struct Collector {
    /// When each revision fell out of use, and how long it has to wait.
    idle: BTreeMap<Id, (Timestamp, u32)>,
}

/// The revisions that the status names, or that a pod runs, mounts or could fall back to.
pub fn in_use(snapshot: &Snapshot, set: &str, status: Option<&ConfigMapSetStatus>) -> BTreeSet<Id> {
    let pods = snapshot.pods.iter().flat_map(|seen| history::used_by(&seen.pod, set, seen.report()));
    pods.chain(status.into_iter().flat_map(history::named_in)).collect()
}

impl Collector {
    /// `history_limit` is absent once the set is deleted, and then no history is kept. `pending` revisions are
    /// still being stored.
    pub async fn collect(
        &mut self,
        scope: &Scope<'_>,
        snapshot: &Snapshot,
        history_limit: Option<u32>,
        mut in_use: BTreeSet<Id>,
        pending: &BTreeSet<Id>,
    ) -> anyhow::Result<()> {
        for seen in &snapshot.pods {
            in_use.extend(snapshot.history.perhaps_run_by(&seen.pod, &scope.key.name, seen.report()));
        }
        let mut surplus = match history_limit {
            Some(limit) => snapshot.history.surplus(&in_use, limit),
            None => {
                snapshot.history.iter().map(|stored| stored.id).filter(|id| !in_use.contains(id)).collect()
            }
        };
        let lone = objects::lone_secrets(scope);
        surplus.extend(lone.iter().filter(|id| !in_use.contains(id) && !pending.contains(id)));
        self.idle.retain(|id, _| surplus.contains(id));
        let mut ripe = Vec::new();
        for id in surplus {
            let (since, seconds) =
                *self.idle.entry(id).or_insert((scope.clock.now, scope.term.flags.revision_grace_seconds));
            ripe.extend(scope.clock.elapsed(since, seconds).then_some(id));
        }
        if ripe.is_empty() {
            return Ok(());
        }
        let in_templates = super::templates::revisions_named(scope).await?;
        for id in ripe {
            let is_lone = lone.contains(&id);
            if in_templates.contains(&id) || (is_lone && objects::has_config_map(scope, id).await?) {
                self.idle.insert(id, (scope.clock.now, RECHECK_SECONDS));
                scope.again_in(RECHECK_SECONDS);
                continue;
            }
            if is_lone {
                objects::delete_secret(scope, id).await?;
            } else {
                objects::delete(scope, id).await?;
            }
            // Its Secret may linger, in the cache or on a finalizer.
            self.idle.insert(id, (scope.clock.now, RECHECK_SECONDS));
            tracing::info!(namespace = scope.key.namespace, set = scope.key.name, revision = %id, "removed a revision");
        }
        scope.again();
        Ok(())
    }
}
