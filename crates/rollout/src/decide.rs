//! One decision about one set: from what the caches show to the next status, with its reservations.
//!
//! The status is written first, under the `resourceVersion` that it was decided from, and only then are
//! pods touched. A decision from a stale status is thus never acted on, and a reservation counts as a pod
//! in flight until that pod shows it.

use std::collections::HashMap;

use jiff::Timestamp;
use sluice_api::command::{self, Commands};
use sluice_api::pod::Assignment;
use sluice_api::revision::{Fate, Id, Stored};
use sluice_api::spec::Effect;
use sluice_api::status::Reservation;
use sluice_api::{ConfigMapSet, ConfigMapSetStatus, Labels};

use crate::analysis::{self, Query, Sample};
use crate::attempt::Attempt;
use crate::conditions::{self, Situation};
use crate::member::{Member, Observed};
use crate::plan::{self, Course, DisruptionBudget, Planner};
use crate::replacement::{self, Evictions};
use crate::{Clock, History, Stall, count, template};

/// The most reservations in a status. They leave it as soon as their pods show them.
const MAX_RESERVATIONS: usize = 1000;

pub struct Input<'a> {
    pub set: &'a ConfigMapSet,
    pub history: &'a History,
    /// The stored revision that the spec and its sources describe. If there is none, the last one stays.
    pub update: Result<Id, &'a Stall>,
    /// The serving pods that match the selector and were injected with the set.
    pub pods: &'a [Observed<'a>],
    /// UIDs of the set's terminating pods.
    pub terminating: &'a [&'a str],
    /// Names of matching pods that were created without the set.
    pub uninjected: &'a [&'a str],
    /// UIDs of pods that are to be evicted.
    pub evictions: &'a [String],
    pub disruption_budgets: &'a [DisruptionBudget],
    pub samples: &'a [Sample],
    /// Names the sources that keep changing.
    pub flapping: Option<&'a str>,
}

#[derive(Debug, Default)]
pub struct Decision {
    pub status: ConfigMapSetStatus,
    /// One for each of the status's reservations.
    pub assignments: Vec<Assignment>,
    /// The revision that a `RollingUpdate` set's workloads should name.
    pub template: Option<Id>,
    /// Names of its pods that have to be evicted before their workloads can go on.
    pub stranded: Vec<String>,
    pub queries: Vec<Query>,
    /// Changes to the revisions' own record.
    pub fates: Vec<(Id, Fate)>,
    /// Annotations with commands about other revisions.
    pub lapsed_commands: Vec<&'static str>,
}

pub fn decide(input: &Input, clock: &Clock) -> Decision {
    let Input { set, history, .. } = *input;
    let (no_status, no_annotations) = Default::default();
    let before: &ConfigMapSetStatus = set.status.as_ref().unwrap_or(&no_status);
    let annotations: &Labels = set.metadata.annotations.as_ref().unwrap_or(&no_annotations);
    let strategy = &set.spec.update_strategy;
    let last = before.update_revision.or_else(|| Some(history.current(before)?.0));
    let Some(update) = input.update.ok().or(last).and_then(|id| history.head(id)) else {
        return Decision {
            status: conditions::without_revision(input, before, clock),
            ..Decision::default()
        };
    };
    let line = update.manifest.line;
    let commands = Commands::read(annotations, |id| history.line(id) == line);

    let reserved: HashMap<_, _> = before.reservations.iter().map(|r| (r.uid.as_str(), r)).collect();
    let reservation = |seen: &Observed<'_>| reserved.get(seen.pod.uid.as_str()).copied();
    let members: Vec<_> =
        input.pods.iter().map(|seen| Member::new(*seen, reservation(seen), strategy, clock)).collect();
    let evictions =
        Evictions { strategy, serving: input.pods, due: input.evictions, terminating: input.terminating };
    let replacements = evictions.carry(&before.replacements, clock);
    let groups = plan::groups(strategy, &members, replacements.iter().filter(|r| !evictions.is_serving(r)));

    let mut attempt = Attempt::resume(input, before, update, commands, clock.now);
    let course = attempt.advance(&members, &groups, clock);
    let stored = history.head(attempt.current);
    let current = stored.map_or(attempt.current, |head| head.id);
    let proven = stored.or_else(|| history.last_promoted()).map_or(current, |head| head.id);

    let by_workload = set.spec.effect_policy.kind == Effect::RollingUpdate;
    let pull_error = members.iter().find_map(crate::restart::pull_error);
    let (started_at, frozen) = (attempt.rollout.started_at, pull_error.is_some());
    let planner = Planner { strategy, history, current: stored, update, course, started_at, frozen };
    let mut plan = planner.plan(&groups, input.disruption_budgets);
    if by_workload {
        (plan.moves, plan.waiting) = (Vec::new(), 0);
    }
    let (reservations, assignments) =
        reserve(&members, &plan, |id| history.line(id) == history.line(current), clock.now);

    let mut status = ConfigMapSetStatus {
        observed_generation: set.metadata.generation.unwrap_or(0),
        expected_updated_replicas: plan.expected,
        uninjected_replicas: count(input.uninjected.iter()),
        current_revision: Some(current),
        update_revision: Some(update.id),
        start_revision: Some(if attempt.open_to_new_pods { update.id } else { proven }),
        failed_revision: attempt.failure.as_ref().map(|_| update.id),
        current_custom_version: stored.map(|head| head.manifest.custom_version.clone()).unwrap_or_default(),
        update_custom_version: update.manifest.custom_version.clone(),
        current_config_map: current.object_name(&update.set),
        update_config_map: update.id.object_name(&update.set),
        replacements: replacement::redirect(
            &replacements,
            attempt.failure.is_none().then_some(update.id),
            current,
        ),
        step: attempt.step,
        analysis: attempt.measurements,
        failure: attempt.failure,
        rollout: Some(attempt.rollout),
        promotion: Some(attempt.promotion),
        reservations,
        ..ConfigMapSetStatus::default()
    };
    count_pods(&mut status, &members, update.id);
    let situation =
        Situation { input, members: &members, plan: &plan, course, standing: attempt.standing, pull_error };
    situation.describe(&mut status, before, clock);

    let template = template::target(course, stored.map(|head| head.id), update.id).filter(|_| by_workload);
    let is_forward = matches!(course, Course::Forward { .. });
    Decision {
        assignments,
        template,
        stranded: template.map(|target| template::stranded(&members, target)).unwrap_or_default(),
        queries: if is_forward { queries(input, &members, &status, clock) } else { Vec::new() },
        fates: fates(stored, update, &status),
        lapsed_commands: command::lapsed(annotations, |id| input.update.is_err() || history.line(id) == line),
        status,
    }
}

/// The reservations that no pod shows yet, and the new ones, which take their place on the same pod.
fn reserve(
    members: &[Member],
    plan: &plan::Plan,
    is_current: impl Fn(Id) -> bool,
    now: Timestamp,
) -> (Vec<Reservation>, Vec<Assignment>) {
    let mut moves: std::collections::BTreeMap<_, _> = members
        .iter()
        .filter(|member| member.reserved)
        .map(|m| (m.name(), (m, m.revision, m.number)))
        .collect();
    for planned in &plan.moves {
        if moves.len() < MAX_RESERVATIONS || planned.member.reserved {
            moves.insert(
                planned.member.name(),
                (planned.member, planned.to, planned.member.number.saturating_add(1)),
            );
        }
    }
    let both = moves.into_values().map(|(member, revision, number)| {
        let reservation =
            Reservation { pod: member.name().into(), uid: member.seen.pod.uid.clone(), revision, number };
        (reservation, member.assignment(number, is_current(member.seen.membership.revision), now))
    });
    both.unzip()
}

fn count_pods(status: &mut ConfigMapSetStatus, members: &[Member], update: Id) {
    let moving: std::collections::HashSet<_> = status.reservations.iter().map(|r| r.uid.as_str()).collect();
    let updated =
        || members.iter().filter(|m| m.is_updated_to(update) && !moving.contains(m.seen.pod.uid.as_str()));
    status.replicas = count(members.iter());
    status.ready_replicas = count(members.iter().filter(|member| member.seen.pod.ready));
    status.updated_replicas = count(updated());
    status.updated_ready_replicas = count(updated().filter(|member| member.available));
    status.failed_replicas = count(members.iter().filter(|member| member.broken));
}

fn queries(input: &Input, members: &[Member], status: &ConfigMapSetStatus, clock: &Clock) -> Vec<Query> {
    let analyses = &input.set.spec.update_strategy.analysis;
    let Some(line) = status.rollout.as_ref().map(|rollout| rollout.line).filter(|_| !analyses.is_empty())
    else {
        return Vec::new();
    };
    let confirmed = members.iter().filter(|member| member.progress == crate::member::Progress::Confirmed);
    let names = |updated: bool| -> Vec<_> {
        confirmed
            .clone()
            .filter(|m| (input.history.line(m.revision) == line) == updated)
            .map(Member::name)
            .collect()
    };
    let (updated, stable) = (names(true), names(false));
    let reached = status.step.as_ref().and_then(|step| step.reached_at);
    let namespace = input.set.metadata.namespace.as_deref().unwrap_or_default();
    (analyses.iter())
        .filter(|analysis| {
            !updated.is_empty() && analysis::is_due(analysis, &status.analysis, reached, clock)
        })
        .map(|analysis| analysis::query(analysis, namespace, &updated, &stable))
        .collect()
}

/// Copies the promotion and the failure to the revisions, where a backup keeps them.
fn fates(current: Option<&Stored>, update: &Stored, status: &ConfigMapSetStatus) -> Vec<(Id, Fate)> {
    let attempt = status.rollout.as_ref().map_or(0, |rollout| rollout.attempt);
    let changed =
        current.filter(|current| current.id != update.id).into_iter().chain([update]).filter_map(|stored| {
            let mut fate = stored.fate.clone();
            if status.current_revision == Some(stored.id) {
                fate.promotion = status.promotion;
            }
            if stored.id == update.id {
                fate.failure =
                    status.failure.clone().or(fate.failure.filter(|failure| failure.attempt >= attempt));
            }
            (fate != stored.fate).then_some((stored.id, fate))
        });
    changed.collect()
}
