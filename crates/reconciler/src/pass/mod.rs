//! One pass over one set: store the revision that it describes, ask `sluice_rollout` for a decision,
//! write the status, and only then carry the decision out.

mod adopted;
mod analyses;
mod assignments;
mod collect;
mod copies;
mod cues;
mod desired;
mod events;
mod exclude_list;
mod notices;
mod objects;
mod orders;
mod reports;
mod revisions;
mod rotation;
mod scope;
mod status;
mod storage;
mod surge;
mod templates;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use sluice_api::revision::Id;
use sluice_api::{ConfigMapSet, RolloutPolicy, Stall};
use sluice_index::{SetKey, Snapshot};
use sluice_rollout::analysis::Sample;
use sluice_rollout::fleet::{self, Standing};
use sluice_rollout::notes::Notes;
use sluice_rollout::pod::Life;
use sluice_rollout::workload::Workload;
use sluice_rollout::{Clock, Decision, Input};
use tokio::time::Instant;

use self::adopted::Adopted;
use self::analyses::Analyses;
use self::collect::Collector;
use self::cues::Cues;
use self::exclude_list::ExcludeList;
use self::notices::Notices;
use self::revisions::Revisions;
use self::scope::Scope;
use self::status::StatusWriter;
use crate::context::Term;
use crate::metrics::{Counted, Series};
use crate::turns::Turn;

/// The API server starts a user's patch of a set again, admission included, whenever the status is written
/// meanwhile. This much quiet after each write lets an edit or an abort through.
const EDIT_WINDOW: Duration = Duration::from_millis(40);
/// A rollout to so few pods stops writing before anyone would notice.
const FEW_PODS: u32 = 20;

/// What the leader keeps about a set between passes. Losing it costs some work, and nothing else.
#[derive(Default)]
pub struct SetState {
    /// The set that this is about. A set of the same name may come after it.
    uid: Option<String>,
    adopted: Adopted,
    revisions: Revisions,
    notes: Notes,
    analyses: Analyses,
    status: StatusWriter,
    collector: Collector,
    sweeper: copies::Sweeper,
    exclude_list: ExcludeList,
    notices: Notices,
    counted: Counted,
    series: Series,
    pods: u32,
}

/// When the next pass is due.
pub enum Next {
    OnChange,
    At(Timestamp),
    /// The set and its revisions are gone.
    Forget,
}

pub async fn run(term: &Arc<Term>, key: &SetKey, state: &mut SetState) -> anyhow::Result<Next> {
    let scope = &Scope { term, key, clock: Clock::at(Timestamp::now()) };
    let set = term.index.set(&key.namespace, &key.name);
    let uid = set.as_ref().and_then(|set| set.metadata.uid.clone());
    if state.uid != uid {
        *state = SetState { uid, ..SetState::default() };
    }
    match set {
        Some(set) if set.metadata.deletion_timestamp.is_none() => state.reconcile(scope, &set).await?,
        _ => {
            term.fleet.record(key, None);
            term.outbox.forget(key);
            term.policy_news.send_replace(());
            let snapshot = term.index.snapshot(key);
            state.give_back(scope, &snapshot).await?;
            match &snapshot.set {
                Some(Err(invalid)) => state.status.write_undecodable(scope, invalid).await?,
                Some(Ok(_)) => {}
                None if snapshot.history.iter().next().is_none()
                    && objects::lone_secrets(scope).is_empty()
                    && term.catalog.copies(&key.namespace, &key.name).is_empty()
                    && snapshot.pods.iter().all(|seen| seen.pod.life != Life::Detached) =>
                {
                    return Ok(Next::Forget);
                }
                None => {
                    let in_use = collect::in_use(&snapshot, &key.name, None);
                    state.collector.collect(scope, &snapshot, None, in_use, &BTreeSet::new()).await?;
                    state.sweeper.sweep(scope, &snapshot, false).await?;
                }
            }
        }
    }
    Ok(scope.clock.next().map_or(Next::OnChange, Next::At))
}

impl SetState {
    /// When the next pass may begin. The wait lets the reports of a large set's pods share one status write.
    pub fn rests_until(&self, started: Instant) -> Instant {
        let interval =
            (Duration::from_micros(40) * self.pods.saturating_sub(100)).min(Duration::from_secs(1));
        match self.status.written {
            Some(written) if self.pods > FEW_PODS => (written + EDIT_WINDOW).max(started + interval),
            _ => started + interval,
        }
    }

    /// How long the last pass took to write the status, if it did.
    pub fn take_write_time(&mut self) -> Option<Duration> {
        self.status.write_time.take()
    }

    /// Ends the surges of a set that is gone or cannot be read.
    async fn give_back(&mut self, scope: &Scope<'_>, snapshot: &Snapshot) -> anyhow::Result<()> {
        let pods = snapshot.pods.iter().filter_map(|seen| seen.observed(&scope.key.name));
        let workloads = workloads(scope, None, snapshot);
        let orders = sluice_rollout::surge::abandon(&scope.key.name, pods, &workloads, &scope.clock);
        orders::carry_out(scope, None, &orders, &snapshot.pods, &mut self.notes).await
    }

    /// Whatever goes wrong with the revision or with a pod is an input to a decision, so status is written in
    /// one place. The pass ends before that only if another is due at once.
    async fn reconcile(&mut self, scope: &Scope<'_>, set: &Arc<ConfigMapSet>) -> anyhow::Result<()> {
        let cues = Cues::read(scope, set);
        if self.adopted.follow(scope, set).await? {
            return Ok(());
        }
        let update = self.revisions.store(scope, set, &cues).await?;
        let Some((set, mut snapshot, turn)) = look(scope, set) else { return Ok(()) };
        adopted::keep_own(scope, &set, &mut snapshot);
        if self.adopted.enrol(scope, &set, &snapshot, update.as_ref().ok().copied()).await? {
            return Ok(());
        }
        // Taking the current revision for lost would start new pods on another.
        if self.revisions.storage.is_ahead_of(&snapshot.history) {
            return Ok(());
        }
        snapshot.history = self.revisions.storage.without_forgeries(scope, snapshot.history, &set).await?;
        let (samples, workloads) = (self.analyses.samples(), workloads(scope, Some(&set), &snapshot));
        if Cues::read(scope, &set) != cues {
            scope.again();
            return Ok(());
        }
        let unsuited = self.adopted.unsuited.as_deref();
        let policies = &scope.term.catalog.policies_of(&scope.key.namespace);
        let seen = Seen {
            set: &set,
            snapshot: &snapshot,
            workloads: &workloads,
            samples: &samples,
            unsuited,
            policies,
        };
        let (mut decision, standing) = decide(scope, seen, &update, &self.revisions, &mut self.notes);
        let unmade = update.is_err().then_some(&self.revisions.desired.taken[..]);
        self.notices.add(scope, &set, policies, &snapshot.history, unmade, &mut decision.status);
        let is_written = self.status.write(scope, &set, &decision.status).await?;
        drop(turn);
        if !is_written {
            return Ok(());
        }
        scope.term.fleet.record(scope.key, standing);
        self.notices.post(scope, &set, &decision.status);
        if !policies.is_empty() {
            scope.term.policy_news.send_replace(());
        }
        self.carry_out(scope, &set, &snapshot, decision, &samples).await
    }

    async fn carry_out(
        &mut self,
        scope: &Scope<'_>,
        set: &ConfigMapSet,
        snapshot: &Snapshot,
        decision: Decision,
        samples: &[Sample],
    ) -> anyhow::Result<()> {
        let Decision {
            status,
            assignments,
            orders,
            templates,
            inquiries,
            unreported,
            queries,
            fates,
            lapsed_commands,
            outlook: _,
        } = decision;
        (self.counted, self.pods) = (scope.term.metrics.count(&status), status.replicas);
        scope.term.metrics.describe(scope.key, &status, &mut self.series);
        self.analyses.measure(scope, queries, samples);
        let traceparent = self.status.traceparent.as_deref();
        let mut in_use = collect::in_use(snapshot, &scope.key.name, Some(&status));
        in_use.extend(&self.revisions.rotations.stock.candidates);
        let history_limit = Some(set.spec.revision_history_limit);
        // None of these depends on another, so one that fails does not keep the rest from being done.
        let results = [
            assignments::write(
                scope,
                &status.reservations,
                &assignments,
                &snapshot.pods,
                traceparent,
                &mut self.notes,
            )
            .await,
            orders::carry_out(scope, Some(set), &orders, &snapshot.pods, &mut self.notes).await,
            storage::record_fates(scope, &fates).await,
            templates::edit(scope, &templates, &mut self.notes).await,
            events::find_create_failures(scope, &inquiries, &mut self.notes).await,
            reports::find_refusal(scope, unreported.as_deref(), &snapshot.pods, &mut self.notes).await,
            self.exclude_list.publish(scope, set, &snapshot.pods).await,
            events::publish_all(scope, set, std::mem::take(&mut self.status.events)).await,
            status::remove_commands(scope, set, &lapsed_commands).await,
            self.collector
                .collect(scope, snapshot, history_limit, in_use.clone(), self.revisions.storage.pending())
                .await,
            self.revisions.storage.keep_only(scope, &in_use).await,
            copies::put_back(scope, snapshot, &self.revisions.storage).await,
            self.sweeper.sweep(scope, snapshot, !self.revisions.storage.pending().is_empty()).await,
        ];
        results.into_iter().collect()
    }
}

/// The latest view of the set, with its turn if it shares pods. `None` if it has to wait for that, or if its
/// spec is no longer the one that the revision was made from.
fn look<'a>(
    scope: &Scope<'a>,
    stored_from: &ConfigMapSet,
) -> Option<(Arc<ConfigMapSet>, Snapshot, Option<Turn<'a>>)> {
    let mut snapshot = scope.term.index.snapshot(scope.key);
    let shared = snapshot.pods.iter().filter(|seen| seen.pod.sets.len() > 1);
    let sets: BTreeSet<_> =
        shared.flat_map(|seen| &seen.pod.sets).map(|it| it.injected.name.as_str()).collect();
    let mut turn = None;
    if !sets.is_empty() {
        turn = Some(scope.term.turns.take(scope.key, |name| sets.contains(name))?);
        snapshot = scope.term.index.snapshot(scope.key);
    }
    let set = snapshot.set.clone()?.ok()?;
    let edition = |set: &ConfigMapSet| (set.metadata.uid.clone(), set.metadata.generation);
    (edition(&set) == edition(stored_from)).then_some((set, snapshot, turn))
}

struct Seen<'a> {
    set: &'a ConfigMapSet,
    snapshot: &'a Snapshot,
    workloads: &'a [Arc<Workload>],
    samples: &'a [Sample],
    unsuited: Option<&'a str>,
    policies: &'a [Arc<RolloutPolicy>],
}

fn decide(
    scope: &Scope,
    Seen { set, snapshot, workloads, samples, unsuited, policies }: Seen,
    update: &Result<Id, Stall>,
    revisions: &Revisions,
    notes: &mut Notes,
) -> (Decision, Option<Standing>) {
    let (catalog, SetKey { namespace, name }) = (&scope.term.catalog, scope.key);
    let pods: Vec<_> =
        snapshot.pods.iter().filter_map(|seen| Some((seen.observed(name)?, &seen.siblings))).collect();
    let restarts = pods.iter().any(|(seen, _)| {
        seen.membership.activation().restarts() || !seen.membership.injected.uses.is_empty()
    });
    let input = Input {
        set,
        history: &snapshot.history,
        update: update.as_ref().copied(),
        sources: &revisions.desired.seen_sources(),
        stock: &revisions.rotations.stock,
        contents: &revisions.storage,
        pods: &pods,
        uninjected: &snapshot.uninjected,
        workloads,
        census: &snapshot.census,
        disruption_budgets: &if restarts { catalog.disruption_budgets(namespace) } else { Vec::new() },
        samples,
        flapping: revisions.desired.edits.flapping(),
        unsuited,
        policies,
        is_settling: revisions.desired.edits.are_pending(),
        hold: None,
    };
    fleet::decide(&input, notes, &scope.clock, |standing| scope.term.fleet.ask(scope.key, standing))
}

/// The workloads that bear on the set: its pods' owners, past and present, and those that it selects.
fn workloads(scope: &Scope, set: Option<&ConfigMapSet>, snapshot: &Snapshot) -> Vec<Arc<Workload>> {
    let pods = || snapshot.pods.iter().map(|seen| &seen.pod);
    let owners = pods().filter_map(|pod| Some(&pod.owner.as_ref()?.uid));
    let keepers = pods().filter_map(|pod| Some(&pod.detachment.as_ref()?.workload));
    let evicted = set.iter().flat_map(|set| &set.status).flat_map(|status| &status.replacements);
    let uids = owners.chain(keepers).chain(evicted.map(|record| &record.owner));
    scope.term.catalog.workloads.of(&scope.key.namespace, set, uids.map(String::as_str).collect())
}
