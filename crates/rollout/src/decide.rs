//! One decision about one set: from what the caches show to the next status, with its reservations.
//!
//! The status is written first, under the `resourceVersion` that it was decided from, and only then are
//! pods touched. A decision from a stale status is thus never acted on, and a reservation counts as a pod
//! in flight until that pod shows it.

use std::collections::HashMap;

use jiff::Timestamp;
use sluice_api::command::{self, Commands, Promote};
use sluice_api::condition::Reason;
use sluice_api::pod::Assignment;
use sluice_api::revision::{Fate, Id, Stored};
use sluice_api::spec::Effect;
use sluice_api::status::{Failure, Promotion, Reservation, Rollout};
use sluice_api::{ConfigMapSet, ConfigMapSetStatus, Labels};

use crate::analysis::{self, Query, Sample};
use crate::conditions::{self, Situation};
use crate::member::{Member, Observed};
use crate::plan::{self, Course, DisruptionBudget, Planner};
use crate::replacement::{self, Evictions};
use crate::steps::{self, Ladder, Standing};
use crate::{Clock, History, Stall, count};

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
    /// Names of its StatefulSets' pods that are broken on another revision. A StatefulSet waits for
    /// them for ever, so they have to be evicted.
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
    let paused = strategy.paused || commands.pause;

    let reserved: HashMap<_, _> = before.reservations.iter().map(|r| (r.uid.as_str(), r)).collect();
    let member = |seen: &Observed<'_>| reserved.get(seen.pod.uid.as_str()).copied();
    let members: Vec<_> =
        input.pods.iter().map(|seen| Member::new(*seen, member(seen), strategy, clock)).collect();
    let evictions =
        Evictions { strategy, serving: input.pods, due: input.evictions, terminating: input.terminating };
    let replacements = evictions.carry(&before.replacements, clock);
    let groups = plan::groups(strategy, &members, replacements.iter().filter(|r| !evictions.is_serving(r)));

    let mut status = continued(input, before, update, commands.attempt, clock.now);
    let mut rollout = status.rollout.take().expect("`continued` gives every status a rollout");
    rollout.needs_pods |= !groups.is_empty();
    let first = (update.id, Promotion { count: 0, at: clock.now });
    let (mut current, mut promotion) = history.current(before).unwrap_or(first);
    let promoted = Promotion { count: promotion.count.saturating_add(1), at: clock.now };
    let rollback = commands.rollback.and_then(|to| history.head(to)).filter(|to| to.manifest.line != line);
    if let Some(to) = rollback.filter(|to| to.manifest.line != history.line(current)) {
        (current, promotion) = (to.id, promoted);
    }

    let mut standing = Standing::Climbing;
    let mut course = Course::Back;
    if history.line(current) != line {
        status.analysis =
            analysis::record(&strategy.analysis, &status.analysis, input.samples, rollout.started_at);
        status.failure = status.failure.take().or_else(|| {
            let ordered = (rollback
                .map(|to| (Reason::RolledBack, format!("an operator rolled back to {}", to.id))))
            .or(commands.abort.then(|| (Reason::Aborted, "an operator aborted it".into())));
            let (reason, message) = ordered.or_else(|| judge(input, &members, &status, &rollout, clock))?;
            Some(Failure { reason, message, at: clock.now, attempt: rollout.attempt })
        });
        if let Some(failure) = &status.failure {
            let ordered = commands.abort
                || rollback.is_some()
                || matches!(failure.reason, Reason::Aborted | Reason::RolledBack);
            course = if strategy.auto_rollback || ordered { Course::Retreat } else { Course::Halt };
        } else {
            let measurements = &status.analysis;
            let ladder = Ladder {
                strategy,
                groups: &groups,
                update: update.id,
                measurements,
                promote: commands.promote,
                paused,
            };
            let step;
            (step, standing) = ladder.climb(status.step.as_ref(), clock);
            let limit = steps::definition(strategy, &step).map(|step| &step.pods);
            let for_every_pod = limit.is_none()
                && strategy.partition.of(100) == Some(0)
                && strategy.pod_names.is_empty()
                && !paused;
            let unneeded =
                groups.is_empty() && (!rollout.needs_pods || commands.promote == Some(Promote::Full));
            if standing == Standing::Finished || (for_every_pod && unneeded) {
                (current, promotion) = (update.id, promoted);
            } else {
                course = Course::Forward { step: limit, paused };
                let proved = members.iter().any(|member| member.available && member.is_updated_to(update.id))
                    && analysis::pending(&strategy.analysis, measurements, rollout.started_at).is_none();
                status.start_revision = (for_every_pod && proved).then_some(update.id);
                status.step = (!strategy.steps.is_empty() || !strategy.analysis.is_empty()).then_some(step);
            }
        }
    }
    if matches!(course, Course::Back) {
        (status.step, status.failure, status.analysis) = (None, None, Vec::new());
    }

    let stored = history.head(current);
    let current = stored.map_or(current, |head| head.id);
    let pull_error = members.iter().find_map(crate::restart::pull_error);
    let planner = Planner {
        strategy,
        history,
        current: stored,
        update,
        course,
        started_at: rollout.started_at,
        frozen: pull_error.is_some(),
    };
    let mut plan = planner.plan(&groups, input.disruption_budgets);
    let by_workload = set.spec.effect_policy.kind == Effect::RollingUpdate;
    if by_workload {
        (plan.moves, plan.waiting) = (Vec::new(), 0);
    }
    let assignments;
    (status.reservations, assignments) =
        reserve(&members, &plan, |id| history.line(id) == history.line(current), clock.now);

    status.current_revision = Some(current);
    status.promotion = Some(promotion);
    status.current_config_map = current.object_name(&update.set);
    status.current_custom_version =
        stored.map(|head| head.manifest.custom_version.clone()).unwrap_or_default();
    status.failed_revision = status.failure.as_ref().map(|_| update.id);
    status.start_revision = status.start_revision.or(stored.map(|head| head.id)).or(Some(update.id));
    status.expected_updated_replicas = plan.expected;
    status.replacements = replacements.clone();
    replacement::redirect(&mut status.replacements, status.failure.is_none().then_some(update.id), current);
    count_pods(&mut status, &members, update.id);
    status.rollout = Some(rollout);
    let situation = Situation { input, members: &members, plan: &plan, course, standing, pull_error };
    situation.describe(&mut status, before, clock);

    let template = match course {
        _ if !by_workload => None,
        Course::Forward { paused: false, .. } => Some(update.id),
        Course::Back | Course::Retreat => stored.map(|head| head.id),
        Course::Forward { paused: true, .. } | Course::Halt => None,
    };
    let stranded = members.iter().filter(|member| {
        let ordered = member.seen.pod.owner.as_ref().is_some_and(|owner| owner.ordinal.is_some());
        ordered
            && member.broken
            && member.seen.membership.pin.is_none()
            && template.is_some_and(|id| id != member.revision)
    });
    Decision {
        assignments,
        template,
        stranded: stranded.map(|member| member.name().into()).collect(),
        queries: if let Course::Forward { .. } = course {
            queries(input, &members, &status, clock)
        } else {
            Vec::new()
        },
        fates: fates(stored, update, &status),
        lapsed_commands: command::lapsed(annotations, |id| input.update.is_err() || history.line(id) == line),
        status,
    }
}

/// The part of the next status that follows from the update revision alone: the attempt goes on with
/// its step, measurements and failure, or a new one starts.
fn continued(
    input: &Input,
    before: &ConfigMapSetStatus,
    update: &Stored,
    attempt: u32,
    now: Timestamp,
) -> ConfigMapSetStatus {
    let line = update.manifest.line;
    let mut status = ConfigMapSetStatus {
        observed_generation: input.set.metadata.generation.unwrap_or(0),
        update_revision: Some(update.id),
        update_custom_version: update.manifest.custom_version.clone(),
        update_config_map: update.id.object_name(&update.set),
        uninjected_replicas: count(input.uninjected.iter()),
        sources: before.sources.clone(),
        ..ConfigMapSetStatus::default()
    };
    let rollout =
        match before.rollout.as_ref().filter(|rollout| rollout.line == line && rollout.attempt >= attempt) {
            Some(rollout) => {
                (status.step, status.analysis) = (before.step.clone(), before.analysis.clone());
                status.failure = before.failure.clone();
                rollout.clone()
            }
            None => {
                // A revision older than its set comes from a backup, perhaps from the middle of a rollout.
                let created =
                    input.set.metadata.creation_timestamp.as_ref().map_or(Timestamp::MIN, |time| time.0);
                let is_restored =
                    |stored: &Stored| stored.manifest.line == line && stored.fate.targeted_at < created;
                let needs_pods =
                    attempt > 0 || (before.rollout.is_none() && input.history.iter().any(is_restored));
                Rollout { line, attempt, started_at: now, progressed_at: None, remaining: 0, needs_pods }
            }
        };
    let recorded = update.fate.failure.clone().filter(|failure| failure.attempt >= rollout.attempt);
    status.failure = status.failure.or(recorded);
    status.rollout = Some(rollout);
    status
}

/// What the pods and analyses of this attempt hold against the update revision.
fn judge(
    input: &Input,
    members: &[Member],
    status: &ConfigMapSetStatus,
    rollout: &Rollout,
    clock: &Clock,
) -> Option<(Reason, String)> {
    let strategy = &input.set.spec.update_strategy;
    // A pod's creation time has whole seconds only.
    let in_attempt = |member: &Member| match member.number {
        0 => member.assigned_at().as_second() >= rollout.started_at.as_second(),
        _ => member.assigned_at() >= rollout.started_at,
    };
    let mut witnesses =
        members.iter().filter(|m| input.history.line(m.revision) == rollout.line && in_attempt(m));
    witnesses.find_map(|member| member.accusation(strategy, clock)).or_else(|| {
        analysis::failure(&strategy.analysis, &status.analysis)
            .map(|message| (Reason::AnalysisFailed, message))
    })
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
