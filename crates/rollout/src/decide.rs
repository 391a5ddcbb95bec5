//! One decision about one set: from what the caches show to the next status, with its reservations.
//!
//! The status is written first, under the `resourceVersion` that it was decided from, and only then are
//! pods touched. A decision from a stale status is thus never acted on, and a reservation counts as a pod
//! in flight until that pod shows it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use sluice_api::command::{self, Commands};
use sluice_api::condition::Reason;
use sluice_api::pod::Assignment;
use sluice_api::revision::{Fate, Id, SourceRef, Stored};
use sluice_api::spec::Activation;
use sluice_api::status::{Replacement, Reservation, Rollout, SeenSource};
use sluice_api::trial::{Demotion, Rotation, RotationStage};
use sluice_api::{ConfigMapSet, ConfigMapSetStatus, Labels, Stall, selector};

use crate::analysis::{self, Query, Sample};
use crate::attempt::{Attempt, Scene};
use crate::budget::{self, DisruptionBudget};
use crate::disruption::{self, Action, Disruptor, Order};
use crate::history::Line;
use crate::member::Member;
use crate::mounts::{Comparer, Contents};
use crate::notes::{Goal, Notes};
use crate::plan::{Course, Plan, Planner};
use crate::pod::{Life, Uninjected};
use crate::probation::Probation;
use crate::release::{self, Templates};
use crate::replacement::{self, Inquiry, Search, State, Vacancy};
use crate::rotation::{self, Rotator, Stock};
use crate::siblings::Siblings;
use crate::stage::{Observed, Restart, Stage};
use crate::summary::Situation;
use crate::surge::{self, Doubt, Handover, StandIn};
use crate::workload::{Census, Owners, Workload};
use crate::{Clock, History, conditions, count, coverage, fates, health, pace, template};

/// The most reservations in a status. They leave it as soon as their pods show them.
const MAX_RESERVATIONS: usize = 1000;

pub struct Input<'a> {
    pub set: &'a ConfigMapSet,
    pub history: &'a History,
    /// The stored revision that the spec and its sources describe. If there is none, the last one stays.
    pub update: Result<Id, &'a Stall>,
    /// The sources that it was made of.
    pub sources: &'a [SeenSource],
    pub stock: &'a Stock,
    pub contents: &'a dyn Contents,
    /// Every pod that was injected with the set, whatever has become of it.
    pub pods: &'a [(Observed<'a>, &'a Siblings)],
    /// The pods that should have the set and were created without it.
    pub uninjected: &'a [Uninjected],
    /// The pods' owners, those owners' Deployments and their other ReplicaSets, and the workloads that the set selects.
    pub workloads: &'a [Arc<Workload>],
    pub census: &'a Census,
    pub disruption_budgets: &'a [DisruptionBudget],
    pub samples: &'a [Sample],
    /// Names the sources that keep changing.
    pub flapping: Option<&'a str>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    pub status: ConfigMapSetStatus,
    /// One for each of the status's reservations.
    pub assignments: Vec<Assignment>,
    /// Restarts, evictions and the steps of surges.
    pub orders: Vec<Order>,
    pub templates: Vec<(Arc<Workload>, template::Edit)>,
    pub inquiries: Vec<Inquiry>,
    /// The UID of a pod whose agent runs and has no status object. A dry run may say why.
    pub unreported: Option<String>,
    pub queries: Vec<Query>,
    /// Changes to the revisions' own record.
    pub fates: Vec<(Id, Fate)>,
    /// Annotations with commands about other revisions.
    pub lapsed_commands: Vec<&'static str>,
}

impl<'a> Input<'a> {
    /// The pods that count and move.
    pub(crate) fn serving(&self) -> impl Iterator<Item = &'a (Observed<'a>, &'a Siblings)> + use<'a> {
        let (set, workloads) = (self.set, self.workloads);
        self.pods.iter().filter(move |(seen, _)| {
            seen.pod.life == Life::Serving
                && selector::matches(&set.spec.selector, &seen.pod.labels)
                && !coverage::is_anothers(seen.pod, set, workloads)
        })
    }
}

/// Reads `input`, and keeps in `notes` what it has seen for the first time.
pub fn decide(input: &Input, notes: &mut Notes, clock: &Clock) -> Decision {
    let Input { set, history, .. } = *input;
    let (no_status, no_annotations) = Default::default();
    let before: &ConfigMapSetStatus = set.status.as_ref().unwrap_or(&no_status);
    let annotations: &Labels = set.metadata.annotations.as_ref().unwrap_or(&no_annotations);
    let last = before.update_revision.or_else(|| Some(history.current(before)?.0));
    let in_hand = input.update.ok().and_then(|newest| pace::in_hand(input, before, newest, clock));
    let Some(update) = in_hand.or(input.update.ok()).or(last).and_then(|id| history.head(id)) else {
        let (name, pods) = (set.metadata.name.as_deref().unwrap_or_default(), input.pods.iter());
        return Decision {
            status: conditions::without_revision(input, before, notes, clock),
            orders: surge::abandon(name, pods.map(|(seen, _)| *seen), input.workloads, clock),
            ..Decision::default()
        };
    };
    let line = Line::from(update);
    let commands = Commands::read(annotations, |id| history.line(id) == line);
    let by_workload = set.spec.effect_policy.kind.activation() == Activation::WorkloadRollout;
    let mut attempt = Attempt::resume(input, before, update, commands, clock.now);

    if let Some(earlier) = release::undone(input, before, line) {
        attempt.release(earlier, clock.now);
    }

    // Who is there, and who is missing.
    let owners = Owners::new(input.workloads, input.census);
    let mut members = members(input, before, history.line(attempt.current), clock);
    let is_halted = |it: &Member| attempt.is_halted() && attempt.is_update(it.revision);
    // An unmet readiness gate looks like a silent node, unless the agent is gone too.
    let is_gone = |it: &Member| it.is_lost() && (it.has_untried_values || !it.is_reachable());
    members.iter_mut().filter(|it| is_halted(it) || is_gone(it)).for_each(Member::write_off);
    attempt.count_overtaken(before, &members, clock.now);
    let seen_templates =
        Templates { input, before, owners: &owners, attempt: &attempt, update, commands, clock }
            .follow(&mut members);
    if release::is_of_every_pod(input, &seen_templates, &members, &owners, line) {
        attempt.release(update.id, clock.now);
    }
    let goal = Goal { generation: set.metadata.generation, line, attempt: attempt.rollout.attempt };
    notes.begin(goal, members.iter().map(Member::uid));
    disruption::observe(&members, notes, clock);
    let is_canary =
        !by_workload && attempt.failure.is_none() && !commands.abort && history.line(attempt.current) != line;
    let search = Search {
        input,
        members: &members,
        owners: &owners,
        canary: is_canary.then_some(update.id),
        errands: replacement::errands(before).filter(|_| !by_workload).collect(),
        started_at: attempt.rollout.started_at,
    };
    let mut vacancies = search.vacancies(&before.replacements, clock);
    if before.rollout.as_ref().is_some_and(|it| Line(it.line) == line && it.attempt < commands.attempt) {
        vacancies.retain(|vacancy| !vacancy.halts());
    }
    let absences = budget::absences(input, &owners, &vacancies, &mut notes.absent, clock.now);
    let groups = budget::groups(&set.spec.update_strategy, &members, &vacancies, &absences);
    let followers =
        |revision| if by_workload { template::followers(input, &members, revision) } else { Vec::new() };
    let absent = followers(update).iter().map(|it| owners.absent(it.workload)).sum();

    let mut health = health::examine(input, &members, &owners, notes, clock);

    // Where they are to go.
    let (detached, templates) = (surge::detached(input), &seen_templates);
    let mut rotating = Rotator {
        input,
        before,
        attempt: &attempt,
        members: &members,
        stand_ins: &detached,
        owners: &owners,
        templates,
        clock,
    }
    .advance();
    let comparing = Probation {
        input,
        before,
        members: &members,
        absent: count(vacancies.iter()) + absences.iter().map(|it| it.pods).sum::<u32>(),
        is_releasing: templates.iter().any(|it| it.release.is_some()),
        clock,
    }
    .advance(&mut attempt, &mut rotating.record);
    let rotation = rotating.record.as_ref();
    let scene = Scene {
        before,
        groups: &groups,
        stand_ins: &detached,
        absent,
        templates,
        rotation,
        is_failing: health.is_grave,
    };
    let left = history.head(attempt.current).filter(|_| rotation::came_with(input, update, attempt.current));
    let course = attempt.advance(&members, &scene, clock);
    // Values that came with the update are in force once it is current.
    let brought = left.filter(|_| attempt.is_update(attempt.current) && attempt.promotion.fallback.is_some());
    let brought = brought.map(|left| Rotation {
        earlier: rotation.and_then(rotation::still_on_probation),
        ..rotation::on_probation(update.id, left.id, clock.now)
    });
    let current = history.head(attempt.current);
    let errand = comparing.errand.iter().chain(&rotating.errand).next().map(|it| it.to);
    let retargeting = template::target(input, &members, course, current, update, errand)
        .map(|target| {
            template::retarget(
                input,
                &followers(target),
                target,
                current.is_some_and(|it| it.id == target.id),
            )
        })
        .unwrap_or_default();

    // Who may go now, and how.
    let is_halted = vacancies.iter().any(Vacancy::halts);
    let cannot_pull = members.iter().any(|member| member.stage == Stage::Restarting(Restart::Restored));
    let (comparer, started_at) = (Comparer::new(input), attempt.rollout.started_at);
    let halted = is_halted || cannot_pull;
    let failed = attempt.failure.as_ref().map(|_| line);
    let stand_ins = StandIn::all(input, &members, &owners, failed);
    notes.keep_withdrawals(|uid| stand_ins.iter().any(|it| it.seen.pod.uid == uid));
    let planner = Planner {
        input,
        notes,
        comparer: &comparer,
        owners: &owners,
        stand_ins: &stand_ins,
        clock,
        current,
        update,
        course,
        started_at,
        halted,
        control: comparing.errand.as_ref(),
        canary: rotating.errand.as_ref(),
        demoted: attempt
            .demotion
            .as_ref()
            .filter(|_| set.spec.update_strategy.auto_rollback)
            .map(|it| history.line(it.revision)),
        is_withheld: attempt.oversize.is_some(),
        is_in_outage: matches!(attempt.hold, Some((Reason::OutageElsewhere, _))),
    };
    let mut plan = planner.plan(&groups);
    plan.obstacle = plan.obstacle.or(retargeting.obstacle);
    let (reservations, assignments) = reserve(&members, &plan, &comparer, clock.now);
    let reserved: HashSet<_> = reservations.iter().map(|reservation| reservation.uid.as_str()).collect();
    let stranded = &retargeting.stranded;
    let records = before.replacements.iter().map(|record| (record.uid.as_str(), record)).collect();
    let disruptor = Disruptor {
        input,
        notes,
        owners: &owners,
        canary: (!by_workload && matches!(course, Course::Forward { .. }) && !attempt.open_to_new_pods)
            .then_some(line),
        errands: comparing
            .errand
            .iter()
            .chain(&rotating.errand)
            .map(|it| it.to.id)
            .filter(|_| !by_workload)
            .collect(),
        before: records,
        vacancies: &vacancies,
        stranded,
        halted: is_halted,
        clock,
    };
    let mut disruptions =
        disruptor.decide(&groups, |uid| reserved.contains(uid) || plan.dropped.contains(&uid));
    disruptions.orders.extend(plan.rehearsals.iter().map(|planned| {
        let unchanged = comparer.unchanged(planned.member, planned.to);
        let listed = planned.member.seen.membership.injected.containers.iter();
        let containers = listed.filter(|name| !unchanged.contains(name)).cloned().collect();
        Order { uid: planned.member.uid().into(), action: Action::Rehearse { containers } }
    }));

    let mut status = status(input, &attempt, update, plan.expected, reservations);
    status.queued_revision = in_hand.and(input.update.ok());
    if rotating.is_open_to_new_pods {
        status.start_revision =
            status.start_revision.map(|id| rotation::candidate(input, id).map_or(id, |it| it.id));
    }
    let is_needed = |it: &Demotion| {
        members.iter().any(|member| history.line(member.revision) == history.line(it.revision))
            || history.head(it.revision).is_some_and(|head| head.fate.failure.is_none())
    };
    status.demotion = attempt.demotion.clone().filter(is_needed);
    (status.templates, status.rotation, status.comparison) =
        (seen_templates.clone(), brought.or(rotating.record.clone()), comparing.record.clone());
    status.replacements = redirected(&vacancies, disruptions.records, &status, history, clock);
    // A stand-in is not kept for a bake while other pods wait for its room.
    let is_watched = matches!(course, Course::Forward { .. }) && attempt.is_watching() && plan.waiting == 0;
    let doubt = |id| match rotation.filter(|it| it.revision == id).map(|it| it.stage) {
        Some(RotationStage::Undone) => Some(Doubt::Failed),
        Some(RotationStage::Canary) if plan.waiting == 0 => Some(Doubt::Watched),
        _ if history.line(id) != line => None,
        _ => failed.map(|_| Doubt::Failed).or(is_watched.then_some(Doubt::Watched)),
    };
    let handover = Handover {
        input,
        notes,
        owners: &owners,
        comparer: &comparer,
        members: &members,
        vacancies: &vacancies,
        records: &status.replacements,
        dropped: &plan.dropped,
        doubt: &doubt,
        clock,
    };
    disruptions.orders.extend(handover.decide(&stand_ins));
    count_pods(&mut status, &members, update.id);
    let (orders, templates) = (disruptions.orders, retargeting.edits);
    let situation = Situation {
        input,
        notes,
        owners: &owners,
        members: &members,
        vacancies: &vacancies,
        stand_ins: &stand_ins,
        absences: &absences,
        absent,
        plan: &plan,
        orders: &orders,
        templates: &templates,
        course,
        step_state: attempt.step_state,
        hold: attempt.hold,
        rotating: rotating.summary.clone(),
        health: &health,
        clock,
    };
    situation.describe(&mut status, before);

    let overdue = vacancies.iter().filter(|vacancy| vacancy.state == State::Overdue);
    let overdue = overdue.map(|it| Inquiry {
        owner: it.record.owner.clone(),
        since: it.record.decided_at.unwrap_or(Timestamp::MIN),
    });
    let mut inquiries: Vec<_> = overdue.chain(std::mem::take(&mut health.inquiries)).collect();
    inquiries.sort_by(|a, b| a.owner.cmp(&b.owner));
    inquiries.dedup_by(|a, b| a.owner == b.owner);
    let is_analysed = attempt.is_measuring && status.failure.is_none();
    let mut lapsed_commands =
        command::lapsed(annotations, |id| input.update.is_err() || history.line(id) == line);
    lapsed_commands.extend(rotation::lapsed_commands(input, status.rotation.as_ref()));
    let decision = Decision {
        assignments,
        orders,
        templates,
        inquiries,
        unreported: conditions::cut_off(input, clock)
            .find(|seen| seen.report.is_none())
            .map(|seen| seen.pod.uid.clone()),
        queries: if is_analysed { queries(input, &members, &stand_ins, &status, clock) } else { Vec::new() },
        fates: fates::changed(history, &status),
        lapsed_commands,
        status,
    };
    decision.follow_up(notes, clock);
    decision
}

impl Decision {
    /// No watch tells when a refusal has passed, so requests are repeated for as long as they are needed.
    fn follow_up(&self, notes: &mut Notes, clock: &Clock) {
        let is_asked = |uid: &str| {
            self.orders.iter().any(|order| order.uid == uid)
                || self.templates.iter().any(|(it, _)| it.uid == uid)
                || self.status.reservations.iter().any(|it| it.uid == uid)
        };
        notes.end(is_asked, |owner| self.inquiries.iter().any(|it| it.owner == owner));
        notes.report_refusal.take_if(|_| self.unreported.is_none());
        if self.assignments.len() + self.orders.len() + self.templates.len() + self.inquiries.len() > 0
            || self.unreported.is_some()
        {
            clock.wake_in(disruption::RETRY_SECONDS);
        }
    }
}

fn members<'a>(
    input: &Input<'a>,
    before: &ConfigMapSetStatus,
    current: Line,
    clock: &Clock,
) -> Vec<Member<'a>> {
    let reserved: HashMap<_, _> = before.reservations.iter().map(|it| (it.uid.as_str(), it)).collect();
    let members = input.serving().map(|(seen, siblings)| {
        let reservation = reserved.get(seen.pod.uid.as_str()).copied();
        let is_untried = |id| input.history.get(id).is_some_and(|it| it.fate.untried);
        let proven =
            input.history.line(seen.membership.revision) == current && !is_untried(seen.membership.revision);
        let mut member =
            Member::new(*seen, siblings, reservation, proven, &input.set.spec.update_strategy, clock);
        member.has_untried_values = is_untried(member.revision);
        member
    });
    members.collect()
}

/// The status, but for its replacements, counts and conditions.
fn status(
    input: &Input,
    attempt: &Attempt,
    update: &Stored,
    expected: u32,
    reservations: Vec<Reservation>,
) -> ConfigMapSetStatus {
    let stored = input.history.head(attempt.current);
    let current = stored.map_or(attempt.current, |head| head.id);
    let failure = attempt.failure.clone().or(attempt.standing_failure.clone());
    let proven = stored.or_else(|| input.history.last_promoted()).map_or(current, |head| head.id);
    ConfigMapSetStatus {
        observed_generation: input.set.metadata.generation.unwrap_or(0),
        expected_updated_replicas: expected,
        uninjected_replicas: coverage::count(input),
        current_revision: Some(current),
        update_revision: Some(update.id),
        last_good_revision: attempt
            .promotion
            .fallback
            .and_then(|line| input.history.head(line))
            .or(stored)
            .map(|it| it.id),
        brake: attempt.brake.clone(),
        start_revision: Some(if attempt.open_to_new_pods { update.id } else { proven }),
        failed_revision: failure.as_ref().map(|_| update.id),
        current_custom_version: stored.map(|head| head.manifest.custom_version.clone()).unwrap_or_default(),
        update_custom_version: update.manifest.custom_version.clone(),
        current_config_map: current.object_name(&update.set),
        update_config_map: update.id.object_name(&update.set),
        step: attempt.step.clone(),
        analysis: attempt.measurements.clone(),
        failure,
        sources: input.sources.to_vec(),
        partial_sources: partial_sources(input, current),
        rollout: Some(Rollout {
            oversized: attempt.oversize.is_some() && attempt.hold.is_some(),
            ..attempt.rollout.clone()
        }),
        promotion: Some(attempt.promotion),
        reservations,
        ..ConfigMapSetStatus::default()
    }
}

/// The spec tells them only while it describes the `current` revision.
fn partial_sources(input: &Input, current: Id) -> Vec<SourceRef> {
    if input.update != Ok(current) {
        return input.set.status.iter().flat_map(|status| status.partial_sources.clone()).collect();
    }
    let partial = input.sources.iter().filter(|seen| !input.set.spec.takes_whole(seen.kind, &seen.name));
    partial.map(|seen| SourceRef { kind: seen.kind, name: seen.name.clone() }).collect()
}

/// Every record of a replacement, each with the revision that it is due now.
fn redirected(
    vacancies: &[Vacancy],
    pending: Vec<Replacement>,
    status: &ConfigMapSetStatus,
    history: &History,
    clock: &Clock,
) -> Vec<Replacement> {
    let mut records: Vec<_> = vacancies.iter().map(|vacancy| vacancy.record.clone()).chain(pending).collect();
    for record in records.iter_mut().filter(|record| !replacement::is_claimed(record, clock)) {
        record.revision = replacement::due(record, status, history).unwrap_or(record.revision);
    }
    records.sort_by(|a, b| a.uid.cmp(&b.uid));
    records
}

/// The reservations that no pod shows yet, and the new ones, which take their place on the same pod.
fn reserve<'a>(
    members: &'a [Member<'a>],
    plan: &Plan<'a>,
    comparer: &Comparer<'a>,
    now: Timestamp,
) -> (Vec<Reservation>, Vec<Assignment>) {
    let reserved = members.iter().filter(|member| member.stage == Stage::Reserved);
    let mut moves: BTreeMap<_, _> = reserved.map(|it| (it.name(), (it, it.revision, it.number))).collect();
    for planned in &plan.moves {
        let member = planned.member;
        if moves.len() < MAX_RESERVATIONS || member.stage == Stage::Reserved {
            moves.insert(member.name(), (member, planned.to, member.number.saturating_add(1)));
        }
    }
    let both = moves.into_values().map(|(member, revision, number)| {
        let reservation =
            Reservation { pod: member.name().into(), uid: member.uid().into(), revision, number };
        let membership = member.seen.membership;
        let keeps = comparer.needs_new_pod(membership, revision).then(|| membership.held());
        (
            reservation,
            Assignment { keeps, ..member.assignment(number, comparer.unchanged(member, revision), now) },
        )
    });
    both.unzip()
}

fn count_pods(status: &mut ConfigMapSetStatus, members: &[Member], update: Id) {
    let moving: HashSet<_> = status.reservations.iter().map(|r| r.uid.as_str()).collect();
    let updated =
        || members.iter().filter(|m| m.is_updated_to(update) && !moving.contains(m.seen.pod.uid.as_str()));
    status.replicas = count(members.iter());
    status.ready_replicas = count(members.iter().filter(|member| member.seen.pod.ready));
    status.updated_replicas = count(updated());
    status.updated_ready_replicas = count(updated().filter(|member| member.available));
    status.failed_replicas = count(members.iter().filter(|member| member.broken));
}

fn queries(
    input: &Input,
    members: &[Member],
    stand_ins: &[StandIn],
    status: &ConfigMapSetStatus,
    clock: &Clock,
) -> Vec<Query> {
    let analyses = &input.set.spec.update_strategy.analysis;
    let (Some(rollout), [_, ..]) = (&status.rollout, &analyses[..]) else { return Vec::new() };
    let line = Line(rollout.line);
    let confirmed = members.iter().filter(|it| it.stage == Stage::Confirmed && !it.is_in_its_first_start());
    let names = |updated: bool| -> Vec<_> {
        confirmed
            .clone()
            .filter(|m| (input.history.line(m.revision) == line) == updated)
            .map(Member::name)
            .collect()
    };
    let (updated, mut stable) = (names(true), names(false));
    let behind = stand_ins.iter().filter(|it| input.history.line(it.seen.membership.held()) != line);
    stable.extend(behind.map(|it| it.seen.pod.name.as_str()));
    let reached = status.step.as_ref().and_then(|step| step.reached_at);
    let namespace = input.set.metadata.namespace.as_deref().unwrap_or_default();
    (analyses.iter())
        .filter(|analysis| {
            !updated.is_empty() && analysis::is_due(analysis, &status.analysis, reached, clock)
        })
        .map(|analysis| analysis::query(analysis, namespace, &updated, &stable))
        .collect()
}
