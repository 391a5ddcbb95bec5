//! One pass over one set: store the revision that it describes, ask `sluice_rollout` for a decision,
//! write the status, and only then carry the decision out.

mod collect;
mod desired;
mod events;
mod exclude_list;
mod measure;
mod pods;
mod restarts;
mod revisions;
mod status;
mod storage;
mod workloads;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::{Api, Resource};
use sluice_api::revision::Id;
use sluice_api::spec::Effect;
use sluice_api::{ConfigMapSet, ConfigMapSetStatus, selector};
use sluice_hub::index::{SeenPod, SetKey, Snapshot};
use sluice_rollout::analysis::Sample;
use sluice_rollout::member::Observed;
use sluice_rollout::pod::Life;
use sluice_rollout::{Clock, Decision, Input, Stall};
use sluice_runtime::client::is_status;
use tokio::time::Instant;

use crate::context::{Deposed, Term};
use crate::metrics::Counted;

/// The API server starts a user's patch of a set again, admission included, whenever the status is written
/// meanwhile. This much quiet after each write lets an edit or an abort through.
const EDIT_WINDOW: Duration = Duration::from_millis(40);
/// A rollout to so few pods stops writing before anyone would notice.
const FEW_PODS: u32 = 20;

/// What the leader keeps about a set between passes. Losing it costs some work, and nothing else.
#[derive(Default)]
pub struct Memory {
    /// The set that this is about. A set of the same name may come after it.
    uid: Option<String>,
    revisions: revisions::Memory,
    restarts: restarts::Memory,
    measure: measure::Memory,
    collect: collect::Memory,
    exclude_list: exclude_list::Memory,
    status: status::Memory,
    /// What the workloads were last told to name.
    template: Option<Id>,
    counted: Counted,
    pods: u32,
}

impl Memory {
    /// When the next pass may begin. The wait lets the reports of a large set's pods share one status write.
    pub fn rests_until(&self, started: Instant) -> Instant {
        let interval =
            (Duration::from_micros(40) * self.pods.saturating_sub(100)).min(Duration::from_secs(1));
        let written = self.status.written.filter(|_| self.pods > FEW_PODS);
        written.map_or(started, |written| written + EDIT_WINDOW).max(started + interval)
    }
}

/// When the next pass is due.
pub enum Next {
    OnChange,
    At(Timestamp),
    /// The set and its revisions are gone.
    Forget,
}

struct Pass<'a> {
    term: &'a Arc<Term>,
    key: &'a SetKey,
    /// When the pass began. It also collects the moments at which another is due.
    clock: Clock,
}

pub async fn run(term: &Arc<Term>, key: &SetKey, memory: &mut Memory) -> anyhow::Result<Next> {
    let pass = Pass { term, key, clock: Clock::at(Timestamp::now()) };
    let set = term.index.set(&key.namespace, &key.name);
    let uid = set.as_ref().and_then(|set| set.metadata.uid.clone());
    if memory.uid != uid {
        *memory = Memory { uid, ..Memory::default() };
    }
    match set {
        Some(set) if set.metadata.deletion_timestamp.is_none() => pass.reconcile(&set, memory).await?,
        _ => {
            let snapshot = term.index.snapshot(key);
            match &snapshot.set {
                Some(Err(invalid)) => pass.report_undecodable(invalid, &mut memory.status).await?,
                Some(Ok(_)) => {}
                None if snapshot.history.iter().next().is_none() => return Ok(Next::Forget),
                None => pass.collect(&snapshot, None, &mut memory.collect).await?,
            }
        }
    }
    Ok(pass.clock.next().map_or(Next::OnChange, Next::At))
}

impl Pass<'_> {
    async fn reconcile(&self, set: &Arc<ConfigMapSet>, memory: &mut Memory) -> anyhow::Result<()> {
        let update = self.store_revisions(set, &mut memory.revisions).await?;
        let mut snapshot = self.term.index.snapshot(self.key);
        let mut turn = None;
        if snapshot.pods.iter().any(|seen| seen.pod.sets.len() > 1) {
            turn = Some(self.term.shared_pods.lock().await);
            snapshot = self.term.index.snapshot(self.key);
        }
        // The revision was made from this spec. If that has changed meanwhile, another pass is due.
        let same_spec = |now: &ConfigMapSet| {
            (&now.metadata.uid, now.metadata.generation) == (&set.metadata.uid, set.metadata.generation)
        };
        let Some(set) = snapshot.set.clone().and_then(Result::ok).filter(|now| same_spec(now)) else {
            return Ok(());
        };
        // Taking the current revision for lost would start new pods on another.
        if memory.revisions.storage.is_ahead_of(&snapshot.history) {
            return Ok(());
        }
        let no_status = ConfigMapSetStatus::default();
        let before = set.status.as_ref().unwrap_or(&no_status);
        snapshot.history =
            self.without_forgeries(snapshot.history, before, &memory.revisions.storage).await?;
        let is_member = |seen: &&SeenPod| {
            seen.pod.life == Life::Serving && selector::matches(&set.spec.selector, &seen.pod.labels)
        };
        let members: Vec<_> = snapshot.pods.iter().filter(is_member).collect();
        memory.pods = members.len().try_into().unwrap_or(u32::MAX);
        memory.restarts.forget_the_irrelevant(&set, &members);

        let samples = memory.measure.samples();
        let mut decision = self.decide(&set, &snapshot, &members, &update, &samples, memory);
        while self.find_obstacles(&set, &decision, &members, &mut memory.restarts).await? {
            decision = self.decide(&set, &snapshot, &members, &update, &samples, memory);
        }
        if !self.write_status(&set, &decision.status, &mut memory.status).await? {
            return Ok(());
        }
        drop(turn);
        memory.counted = self.term.metrics.count(&decision.status);
        self.measure(std::mem::take(&mut decision.queries), &samples, &memory.measure);

        // None of these depends on another, so one that fails does not keep the rest from being done.
        let results = [
            self.assign(&decision, &members, memory.status.traceparent.as_deref()).await,
            self.restart(&set, &decision, &members, &mut memory.restarts).await,
            self.record_fates(&decision.fates).await,
            self.retarget_workloads(&set, &decision, &snapshot, &members, &mut memory.template).await,
            self.publish_exclude_list(&set, &snapshot, &mut memory.exclude_list).await,
            self.announce(&set, &mut memory.status.events).await,
            self.remove_commands(&set, &decision.lapsed_commands).await,
            self.collect(&snapshot, Some((&set, &decision.status)), &mut memory.collect).await,
            self.hold_revisions(&snapshot, &decision.status, &mut memory.revisions.storage).await,
        ];
        results.into_iter().collect()
    }

    fn decide(
        &self,
        set: &ConfigMapSet,
        snapshot: &Snapshot,
        members: &[&SeenPod],
        update: &Result<Id, Stall>,
        samples: &[Sample],
        memory: &Memory,
    ) -> Decision {
        let observed =
            members.iter().filter_map(|seen| self.observe(seen, memory.restarts.obstacle(&seen.pod.uid)));
        let terminating = snapshot.pods.iter().filter(|seen| seen.pod.life == Life::Terminating);
        let restarts =
            |seen: &&SeenPod| seen.pod.sets.iter().any(|set| set.injected.effect == Effect::ReStart);
        let disruption_budgets = match members.iter().any(restarts) {
            true => self.term.catalog.disruption_budgets(&self.key.namespace),
            false => Vec::new(),
        };
        let input = Input {
            set,
            history: &snapshot.history,
            update: update.as_ref().copied(),
            pods: &observed.collect::<Vec<_>>(),
            terminating: &terminating.map(|seen| seen.pod.uid.as_str()).collect::<Vec<_>>(),
            uninjected: &snapshot.uninjected.iter().map(String::as_str).collect::<Vec<_>>(),
            evictions: &memory.restarts.evictions(),
            disruption_budgets: &disruption_budgets,
            samples,
            flapping: memory.revisions.desired.flapping.as_deref(),
        };
        let mut decision = sluice_rollout::decide(&input, &self.clock);
        decision.status.sources = memory.revisions.desired.seen_sources();
        decision
    }

    fn observe<'a>(&self, seen: &'a SeenPod, obstacle: Option<&'a str>) -> Option<Observed<'a>> {
        Some(Observed {
            pod: &seen.pod,
            membership: seen.pod.membership(&self.key.name)?,
            report: seen.report(),
            connected: seen.connected,
            moving_elsewhere: seen.moving_elsewhere,
            obstacle,
        })
    }

    fn reader<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.term.client.clone(), &self.key.namespace)
    }

    /// Call it for each write: it checks the lease.
    fn writer<K: Namespaced>(&self) -> Result<Api<K>, Deposed> {
        Ok(Api::namespaced(self.term.writer()?, &self.key.namespace))
    }

    /// Asks for another pass within `seconds`.
    fn again_in(&self, seconds: u32) {
        self.clock.elapsed(Timestamp::now(), seconds);
    }
}

trait Namespaced: Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()> {}
impl<K: Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>> Namespaced for K {}

/// `None` if the object has changed or gone since it was read. Its watch then brings another pass.
fn unless_stale<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(error) if is_status(&error, 409) || is_status(&error, 404) => Ok(None),
        result => result.map(Some),
    }
}
