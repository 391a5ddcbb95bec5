//! The leader's part in `ReStart`: once an agent has drained its pod and asked, restart the containers
//! in place, or else evict the pod.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, EvictParams, Patch, PatchParams, Preconditions};
use serde_json::json;
use sluice_api::condition::Reason;
use sluice_api::pod::Restart;
use sluice_api::spec::{Effect, RestartMethod};
use sluice_api::{ConfigMapSet, names};
use sluice_hub::index::SeenPod;
use sluice_rollout::events::Event;
use sluice_rollout::image::{self, Edit};
use sluice_rollout::restart::{self, Due};
use sluice_rollout::{Decision, json, words};
use sluice_runtime::client::is_status;

use super::{Pass, unless_stale};

/// How soon to ask again for an eviction that a PodDisruptionBudget or a guard has refused.
const EVICTION_RETRY_SECONDS: u32 = 5;

#[derive(Default)]
pub struct Memory {
    /// By UID, why a pod has to be evicted.
    evictions: HashMap<String, String>,
    /// By UID, why a pod can be neither restarted nor evicted.
    obstacles: HashMap<String, String>,
    /// By UID, when a pod was first seen to be unready.
    unready: HashMap<String, Timestamp>,
    /// The generation, revision and attempt under which the obstacles were found.
    found_under: Option<(i64, Option<sluice_api::revision::Id>, u32)>,
}

impl Memory {
    pub fn evictions(&self) -> Vec<String> {
        self.evictions.keys().cloned().collect()
    }

    pub fn obstacle(&self, uid: &str) -> Option<&str> {
        self.obstacles.get(uid).map(String::as_str)
    }

    /// Any edit or retry is a reason to try the obstacles again.
    pub fn forget_the_irrelevant(&mut self, set: &ConfigMapSet, members: &[&SeenPod]) {
        let under = set.status.as_ref().map(|status| {
            (
                status.observed_generation,
                status.update_revision,
                status.rollout.as_ref().map_or(0, |rollout| rollout.attempt),
            )
        });
        if std::mem::replace(&mut self.found_under, under) != under {
            self.obstacles.clear();
        }
        self.evictions.retain(|uid, _| members.iter().any(|seen| seen.pod.uid == *uid));
    }
}

/// How an attempt to restart in place went.
enum Attempt {
    Done,
    /// The pod has changed or gone.
    Stale,
    Impossible(String),
}

impl Pass<'_> {
    /// A pod with no owner cannot fall back on eviction, so its restart is rehearsed before it is
    /// drained. Returns whether the decision has to be made again.
    pub(super) async fn find_obstacles(
        &self,
        set: &ConfigMapSet,
        decision: &Decision,
        members: &[&SeenPod],
        memory: &mut Memory,
    ) -> anyhow::Result<bool> {
        let known = memory.obstacles.len();
        let reserved =
            |seen: &SeenPod| decision.status.reservations.iter().any(|reserved| reserved.uid == seen.pod.uid);
        for seen in members.iter().filter(|seen| seen.pod.owner.is_none()) {
            let restarts =
                seen.pod.membership(&self.key.name).is_some_and(|m| m.injected.effect == Effect::ReStart);
            if restarts
                && reserved(seen)
                && !memory.obstacles.contains_key(&seen.pod.uid)
                && let Attempt::Impossible(why) = self.restart_in_place(set, seen, "rehearsal", true).await?
            {
                memory.obstacles.insert(seen.pod.uid.clone(), ownerless(&why));
            }
        }
        Ok(memory.obstacles.len() > known)
    }

    pub(super) async fn restart(
        &self,
        set: &ConfigMapSet,
        decision: &Decision,
        members: &[&SeenPod],
        memory: &mut Memory,
    ) -> anyhow::Result<()> {
        let mut result = Ok(());
        let drain_seconds = set.spec.effect_policy.restart.clone().unwrap_or_default().drain_seconds;
        let unready = members.iter().filter(|seen| !seen.pod.ready).map(|seen| {
            (seen.pod.uid.clone(), memory.unready.get(&seen.pod.uid).copied().unwrap_or(self.clock.now))
        });
        memory.unready = unready.collect();
        for seen in members {
            let uid = &seen.pod.uid;
            // A pod that is being reassigned would restart on files that are no longer wanted.
            let Some(observed) = self.observe(seen, None) else { continue };
            let is_drained = || {
                restart::is_drained(&observed, drain_seconds, memory.unready.get(uid).copied(), &self.clock)
            };
            let due =
                restart::due(&observed).filter(|due| matches!(due, Due::Restore { .. }) || is_drained());
            let due =
                due.filter(|_| !decision.status.reservations.iter().any(|reserved| reserved.uid == *uid));
            let outcome = match due {
                None => {
                    memory.evictions.remove(uid);
                    continue;
                }
                Some(Due::Restore { error }) => self.restore_images(seen, error).await,
                Some(Due::Restart { request }) => {
                    self.answer_request(set, decision, seen, request, memory).await
                }
            };
            result = result.and(outcome);
        }
        result
    }

    async fn answer_request(
        &self,
        set: &ConfigMapSet,
        decision: &Decision,
        seen: &SeenPod,
        request: &str,
        memory: &mut Memory,
    ) -> anyhow::Result<()> {
        let uid = &seen.pod.uid;
        if let Some(why) = memory.evictions.get(uid) {
            // The status must hold the pod's place before the pod goes.
            let is_held = decision.status.replacements.iter().any(|record| record.uid == *uid);
            if is_held && self.evict(seen).await? {
                let message = format!("evicted pod {} to restart it: {why}", seen.pod.name);
                self.publish(set, Event { warning: false, reason: Reason::Evicted, message }).await?;
            }
        } else if !memory.obstacles.contains_key(uid)
            && let Attempt::Impossible(why) = self.restart_in_place(set, seen, request, false).await?
        {
            match seen.pod.owner {
                Some(_) => memory.evictions.insert(uid.clone(), why),
                None => memory.obstacles.insert(uid.clone(), ownerless(&why)),
            };
            self.term.index.changes.mark(&self.key.namespace, &self.key.name);
        }
        Ok(())
    }

    async fn restart_in_place(
        &self,
        set: &ConfigMapSet,
        seen: &SeenPod,
        request: &str,
        dry_run: bool,
    ) -> anyhow::Result<Attempt> {
        if set
            .spec
            .effect_policy
            .restart
            .as_ref()
            .is_some_and(|restart| restart.method == RestartMethod::Evict)
        {
            return Ok(Attempt::Impossible("restart.method is Evict".into()));
        }
        let (Some(pod), Some(membership)) = (self.fetch(seen).await?, seen.pod.membership(&self.key.name))
        else {
            return Ok(Attempt::Stale);
        };
        let on_probation = restart::is_on_probation(&seen.pod, &self.clock);
        let edit = match image::in_place(&pod, &membership.injected.containers, request, on_probation) {
            Ok(edit) => edit,
            Err(why) => return Ok(Attempt::Impossible(why)),
        };
        match self.edit_images(&pod, &edit, dry_run).await? {
            Ok(None) => Ok(Attempt::Stale),
            Ok(Some(pod)) => {
                if !dry_run {
                    self.term.index.wrote(pod);
                    self.term.metrics.restarts.get_or_create(&[("method", "InPlace")]).inc();
                }
                Ok(Attempt::Done)
            }
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => {
                Ok(Attempt::Impossible(format!(
                    "the edit of its image was refused: {}",
                    words::excerpt(&status.message, 400)
                )))
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn restore_images(&self, seen: &SeenPod, error: &str) -> anyhow::Result<()> {
        let Some(pod) = self.fetch(seen).await? else { return Ok(()) };
        if let Some(done) = Restart::read(&pod.metadata, &self.key.name)
            && let Some(pod) = self.edit_images(&pod, &image::restore(&pod, &done, error), false).await??
        {
            self.term.index.wrote(pod);
        }
        Ok(())
    }

    /// The whole pod, if it is still as it was seen.
    async fn fetch(&self, seen: &SeenPod) -> kube::Result<Option<Pod>> {
        let pod = self.reader::<Pod>().get_opt(&seen.pod.name).await?;
        Ok(pod.filter(|pod| sluice_hub::index::table::version(&pod.metadata) == seen.version))
    }

    async fn edit_images(
        &self,
        pod: &Pod,
        edit: &Edit,
        dry_run: bool,
    ) -> anyhow::Result<kube::Result<Option<Pod>>> {
        let containers: Vec<_> =
            edit.images.iter().map(|(name, image)| json!({"name": name, "image": image})).collect();
        let patch = Patch::Strategic(json!({
            "metadata": {
                "resourceVersion": pod.metadata.resource_version,
                "annotations": {names::restart(&self.key.name): json(&edit.record), names::ORIGINAL_IMAGES: json(&edit.originals)},
            },
            "spec": {"containers": containers},
        }));
        let (name, params) =
            (pod.metadata.name.as_deref().unwrap_or_default(), PatchParams { dry_run, ..Default::default() });
        Ok(unless_stale(self.writer::<Pod>()?.patch(name, &params, &patch).await))
    }

    /// Whether the pod was evicted.
    pub(super) async fn evict(&self, seen: &SeenPod) -> anyhow::Result<bool> {
        self.term.writer()?;
        let preconditions = Some(Preconditions { uid: Some(seen.pod.uid.clone()), resource_version: None });
        let params = EvictParams {
            delete_options: Some(DeleteParams { preconditions, ..Default::default() }),
            ..Default::default()
        };
        let pods = Api::<Pod>::namespaced(self.term.unretried.clone(), &self.key.namespace);
        match unless_stale(pods.evict(&seen.pod.name, &params).await) {
            Err(error) if is_status(&error, 429) => {
                self.again_in(EVICTION_RETRY_SECONDS);
                Ok(false)
            }
            result => {
                let evicted = result?.is_some();
                // Another pass may come before the watch shows the pod as terminating.
                if let Some(pod) = self.reader::<Pod>().get_opt(&seen.pod.name).await? {
                    self.term.index.wrote(pod);
                }
                self.term.metrics.restarts.get_or_create(&[("method", "Evict")]).inc_by(evicted.into());
                Ok(evicted)
            }
        }
    }
}

fn ownerless(why: &str) -> String {
    format!("{why}, and a pod with no owner is never evicted")
}
