//! One decision about one set: from what the caches show to the next status, with its reservations.
//!
//! The status is written first, under the `resourceVersion` that it was decided from, and only then are
//! pods touched. A decision from a stale status is thus never acted on, and a reservation counts as a pod
//! in flight until that pod shows it.

mod heading;
mod record;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use sluice_api::command::{self, Commands};
use sluice_api::condition::Reason;
use sluice_api::pod::Assignment;
use sluice_api::revision::{Fate, Id};
use sluice_api::spec::Activation;
use sluice_api::status::SeenSource;
use sluice_api::trial::RotationStage;
use sluice_api::{ConfigMapSet, ConfigMapSetStatus, Labels, RolloutPolicy, Stall, selector};

use self::heading::Survey;
use self::record::{count_pods, redirected, reserve, status};
use crate::analysis::{self, Query, Sample};
use crate::attempt::Attempt;
use crate::budget::{self, DisruptionBudget};
use crate::disruption::{self, Action, Disruptor, Order};
use crate::fleet::Hold;
use crate::history::Line;
use crate::member::Member;
use crate::mounts::{Comparer, Contents};
use crate::notes::{Goal, Notes};
use crate::plan::{Course, Planner};
use crate::pod::{Life, Uninjected};
use crate::release::{self, Templates};
use crate::replacement::{self, Inquiry, Search, State, Vacancy};
use crate::rotation::{self, Stock};
use crate::siblings::Siblings;
use crate::stage::{Observed, Restart, Stage};
use crate::summary::Situation;
use crate::surge::{self, Doubt, Handover, StandIn};
use crate::workload::{Census, Owners, Workload};
use crate::{Clock, History, Outlook, conditions, count, coverage, fates, health, pace, template};

#[derive(Clone, Copy)]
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
    /// Why an adopted workload's set lacks the effect that the workload asks for.
    pub unsuited: Option<&'a str>,
    /// Those that select its namespace.
    pub policies: &'a [Arc<RolloutPolicy>],
    /// An edit of a source has yet to become a revision.
    pub is_settling: bool,
    /// [`crate::fleet::decide`] gives one to a set that has to wait.
    pub hold: Option<&'a Hold>,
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
    pub outlook: Outlook,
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
    let missing = count(vacancies.iter()) + absences.iter().map(|it| it.pods).sum::<u32>();
    let (templates, is_failing) = (&seen_templates[..], health.is_grave);
    let survey = Survey {
        input,
        before,
        members: &members,
        owners: &owners,
        groups: &groups,
        templates,
        missing,
        absent,
        is_failing,
        clock,
    };
    let heading = survey.heading(&mut attempt, update);
    let (course, rotation) = (heading.course, heading.rotating.record.as_ref());
    let current = history.head(attempt.current);
    let errand = heading.for_templates();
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
        awaits_a_canary: seen_templates.iter().any(|it| it.trial.is_some())
            && members.iter().all(|it| history.line(it.revision) != line),
        clock,
        current,
        update,
        course,
        started_at,
        halted,
        control: heading.comparing.errand.as_ref(),
        canary: heading.rotating.errand.as_ref(),
        demoted: attempt.demotion.as_ref().map(|it| history.line(it.revision)),
        is_withheld: attempt.oversize.is_some(),
        is_in_doubt: matches!(attempt.hold, Some((Reason::OutageElsewhere, _))) || input.hold.is_some(),
    };
    let mut plan = planner.plan(&groups);
    plan.obstacle = plan.obstacle.or(retargeting.obstacle);
    let edited_at = (!attempt.is_update(attempt.current))
        .then(|| update.fate.edit.as_ref().map_or(started_at, |edit| edit.at.min(started_at)));
    let (reservations, assignments) = reserve(&members, &plan, &comparer, edited_at, clock.now);
    let reserved: HashSet<_> = reservations.iter().map(|reservation| reservation.uid.as_str()).collect();
    let stranded = &retargeting.stranded;
    let records = before.replacements.iter().map(|record| (record.uid.as_str(), record)).collect();
    let disruptor = Disruptor {
        input,
        notes,
        owners: &owners,
        canary: (!by_workload && matches!(course, Course::Forward { .. }) && !attempt.open_to_new_pods)
            .then_some(line),
        errands: heading.errands().map(|to| to.id).filter(|_| !by_workload).collect(),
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
    (status.queued_revision, status.templates) = (in_hand.and(input.update.ok()), seen_templates.clone());
    heading.record(&mut status, input, &attempt, &members);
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
        rotating: heading.rotating.summary.clone(),
        health: &health,
        clock,
    };
    let outlook = situation.outlook(&status, &comparer);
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
        outlook,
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
