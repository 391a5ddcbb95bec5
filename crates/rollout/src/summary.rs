//! Saying where a rollout stands: the one reason and message that matter most, and the progress deadline.

use std::sync::Arc;

use sluice_api::condition::{Kind, Reason};
use sluice_api::pod_status::NOT_VERIFIED;
use sluice_api::revision::Id;
use sluice_api::spec::Activation;
use sluice_api::status::{Departure, Verdict};
use sluice_api::{ConfigMapSetStatus, words};

use crate::budget::Absence;
use crate::decide::Input;
use crate::disruption::Order;
use crate::health::Health;
use crate::member::Member;
use crate::notes::Notes;
use crate::plan::{Course, Plan};
use crate::release::{self, Tie};
use crate::replacement::Vacancy;
use crate::steps::StepState;
use crate::surge::StandIn;
use crate::template::Edit;
use crate::workload::{Owners, Workload};
use crate::{Clock, blame, conditions, count};

/// Which of `Ready`, `Reconciling` and `Stalled` is true, and why.
#[derive(Clone)]
pub struct Summary(pub Kind, pub Reason, pub String);

impl Summary {
    pub(crate) fn and(self, more: Option<String>) -> Self {
        Self(self.0, self.1, more.into_iter().fold(self.2, |message, more| format!("{message}; {more}")))
    }
}

pub(crate) fn stalled(reason: Reason, message: String) -> Summary {
    Summary(Kind::Stalled, reason, message)
}

pub(crate) fn reconciling(reason: Reason, message: String) -> Summary {
    Summary(Kind::Reconciling, reason, message)
}

pub struct Situation<'a> {
    pub input: &'a Input<'a>,
    pub notes: &'a Notes,
    pub owners: &'a Owners<'a>,
    pub members: &'a [Member<'a>],
    pub vacancies: &'a [Vacancy<'a>],
    pub stand_ins: &'a [StandIn<'a>],
    pub absences: &'a [Absence<'a>],
    /// Pods that workloads have yet to create on the update revision.
    pub absent: u32,
    pub plan: &'a Plan<'a>,
    pub orders: &'a [Order],
    pub templates: &'a [(Arc<Workload>, Edit)],
    pub course: Course<'a>,
    pub step_state: StepState,
    /// Why the update goes no further for now.
    pub hold: Option<(Reason, String)>,
    /// What a rotation waits for.
    pub rotating: Option<Summary>,
    pub health: &'a Health,
    pub clock: &'a Clock,
}

impl Situation<'_> {
    /// Completes `status` with its conditions and the deadline's clock.
    pub fn describe(self, status: &mut ConfigMapSetStatus, before: &ConfigMapSetStatus) {
        let (mut summary, clock) = (self.summarize(status), self.clock);
        let waits_for_pods = matches!(
            summary.1,
            Reason::Progressing
                | Reason::Releasing
                | Reason::Rotating
                | Reason::OutageElsewhere
                | Reason::WaitingForPods
                | Reason::WaitingForDisruptionBudget
        );
        let goal = |it: &ConfigMapSetStatus| {
            let rotation = it.rotation.as_ref().map(|it| (it.revision, it.reached_at));
            (it.observed_generation, it.update_revision, it.step.as_ref().map(|step| step.number), rotation)
        };
        let same_goal = goal(status) == goal(before);
        let behind = status.expected_updated_replicas.saturating_sub(status.updated_ready_replicas);
        let leaving = count(self.members.iter().filter(|it| matches!(it.tie, Tie::Leaving(_))));
        let remaining = behind.max(count(0..self.plan.waiting)) + leaving;
        let is_baking = status.rotation.as_ref().is_some_and(|it| it.reached_at.is_some())
            && summary.1 == Reason::Rotating;
        let going_back = self.going_back(status);
        let is_measured = status.analysis.iter().all(|it| it.verdict == Verdict::Passed);
        let is_hurt = |it: &Member| {
            it.broken && Some(it.revision) == status.update_revision && blame::is_a_fair_test(it)
        };
        let is_hurt = self.members.iter().any(is_hurt);
        if let Some(rollout) = &mut status.rollout {
            rollout.going_back = going_back;
            let since =
                if same_goal && remaining >= rollout.remaining { rollout.progressed_at } else { None };
            rollout.progressed_at =
                (waits_for_pods && !is_baking && status.replicas > 0).then(|| since.unwrap_or(clock.now));
            rollout.remaining = remaining;
            let seconds = self.input.set.spec.update_strategy.progress_deadline_seconds;
            if rollout.progressed_at.is_some_and(|since| clock.elapsed(since, seconds)) {
                let message = format!("no progress for {seconds}s: {}", summary.2);
                summary = stalled(Reason::ProgressDeadlineExceeded, message);
            }
            // P4: a newer edit waits only for a rollout that is getting somewhere.
            let is_finishing = match (summary.0, summary.1) {
                (_, Reason::AwaitingAnalysis) => is_measured,
                // It keeps to the edit that the canary keeps to.
                (_, Reason::WaitingForCanary) => self.input.hold.is_some_and(|it| it.follows),
                (Kind::Reconciling, Reason::Baking) => rollout.watch.setbacks.is_empty(),
                (Kind::Reconciling, _) => rollout.progressed_at.is_some() && self.hold.is_none(),
                _ => false,
            };
            let is_blocked = summary.1 == Reason::WaitingForPods && self.members.iter().any(|it| it.broken);
            if !is_finishing || is_hurt || is_blocked {
                rollout.overtakings = 0;
            }
        }
        let mut summary = self.with_late_faults(summary, status, before);
        if let Some(lost) = status.current_revision.filter(|id| self.input.history.get(*id).is_none()) {
            summary.2 += &format!("; the current revision {lost} has been deleted");
        }
        status.conditions =
            conditions::conditions(self.input, summary, self.health.fault.clone(), before, self.notes, clock);
    }

    fn summarize(&self, status: &ConfigMapSetStatus) -> Summary {
        let first = match (self.input.update, &status.failure) {
            (Err(stall), _) => Some(stalled(stall.reason, stall.message.clone())),
            (Ok(_), failure) => failure.as_ref().map(|failure| self.failure(status, failure)),
        };
        match (first, self.hindrance()) {
            (Some(first), hindrance) => {
                let more = hindrance
                    .map(|it| it.2)
                    .or_else(|| self.obstacle())
                    .or_else(|| Some(self.by_hand()?.1))
                    .or_else(|| self.exhibit());
                first.and(more).and(self.rotating.clone().map(|it| it.2))
            }
            (None, Some(hindrance)) => hindrance,
            (None, None) => self.failed_release(status).unwrap_or_else(|| self.under_way(status)),
        }
    }

    /// The rollout's progress, and the rotation's.
    fn under_way(&self, status: &ConfigMapSetStatus) -> Summary {
        let rollout = match self.hold.clone() {
            Some((Reason::CanaryFailed, message)) => stalled(Reason::CanaryFailed, message),
            Some((reason, message)) => reconciling(reason, message).and(self.by_hand().map(|it| it.1)),
            None => self.progress(status, status.update_revision.unwrap_or(Id::UNKNOWN)),
        };
        let setback =
            status.rollout.iter().flat_map(|it| &it.watch.setbacks).next().filter(|_| self.hold.is_none());
        let rollout = rollout.and(setback.map(|it| format!("the bake starts again, as {}", it.message)));
        match self.rotating.clone() {
            Some(rotating) if rollout.0 == Kind::Ready => rotating,
            Some(rotating)
                if rollout.0 == Kind::Reconciling && !matches!(self.course, Course::Forward { .. }) =>
            {
                rotating.and(Some(rollout.2))
            }
            rotating => rollout.and(rotating.map(|it| it.2)),
        }
    }

    /// A workload that has yet to roll out its newest template, when that is all there is to wait for.
    fn release(&self, status: &ConfigMapSetStatus, tally: &str) -> Option<Summary> {
        let leaving = self.members.iter().filter(|it| matches!(it.tie, Tie::Leaving(_)));
        let released =
            status.templates.iter().filter(|it| it.release.is_some()).map(|it| it.workload.as_str());
        let workloads: Vec<_> = leaving
            .filter_map(Member::owner)
            .chain(released)
            .filter_map(|it| self.owners.topmost(it))
            .collect();
        let is_idle = self.plan.waiting == 0 && self.moving().next().is_none() && self.vacancies.is_empty();
        let can_try =
            self.members.iter().any(|it| !it.tie.is_apart() && Some(it.revision) != status.update_revision);
        if !is_idle || (can_try && !matches!(self.course, Course::Back)) {
            return None;
        }
        Some(match workloads.iter().find(|it| it.rolls_by_itself()) {
            Some(workload) => {
                reconciling(Reason::Releasing, format!("{tally}; {workload} is rolling out its new template"))
            }
            None => {
                let workload = workloads.first()?;
                let message = format!(
                    "{tally}; the others keep their revision until {workload} gives them its new template"
                );
                Summary(Kind::Ready, Reason::PartitionHeld, message)
            }
        })
    }

    fn progress(&self, status: &ConfigMapSetStatus, update: Id) -> Summary {
        let moving = self.moving().count();
        if moving == 0
            && let Some(member) = self.members.iter().find(|member| member.stage.is_refused())
        {
            let why = words::excerpt(member.seen.report.map_or("", |report| &report.message), 512);
            return stalled(
                Reason::PodsFailing,
                format!("pod {} refused {}: {why}", member.name(), member.revision),
            );
        }
        if let StepState::Waiting(reason, message) = &self.step_state {
            return reconciling(*reason, message.clone());
        }
        let (updated, all) = (status.updated_ready_replicas, status.replicas);
        let tally = format!("{updated} of {} updated to {update}", words::pods(all as usize));
        if let Some(summary) = self.release(status, &tally) {
            return summary;
        }
        let is_forward = matches!(self.course, Course::Forward { .. });
        let is_behind = |it: &Member| it.revision == update && !(it.available && it.is_updated_to(update));
        let leaving =
            status.replacements.iter().filter(|it| it.departure != Some(Departure::ByOthers)).count();
        let is_busy = moving + self.plan.waiting + leaving + self.vacancies.len() + self.stand_ins.len() > 0
            || (is_forward && all > 0 && self.absent > 0)
            || self.members.iter().any(is_behind);
        if updated >= status.expected_updated_replicas && !is_busy {
            let held = |why| Summary(Kind::Ready, Reason::PartitionHeld, format!("{tally}{why}"));
            return match self.course {
                Course::Back if all == 0 && status.uninjected_replicas > 0 => {
                    let pods = words::pods(status.uninjected_replicas as usize);
                    let message = format!("revision {update} is current; {pods} started without it");
                    Summary(Kind::Ready, Reason::RolledOut, message)
                }
                Course::Back if updated == all => {
                    Summary(Kind::Ready, Reason::RolledOut, tally + &self.doubt().unwrap_or_default())
                }
                Course::Forward { .. } if all == 0 => reconciling(
                    Reason::WaitingForPods,
                    format!("revision {update} waits for a pod to try it"),
                ),
                _ if updated == all => {
                    held("; it becomes current once partition and podNames hold no pod back")
                }
                _ => held(", which is all that partition, podNames and pinned versions allow"),
            };
        }
        if matches!(self.course, Course::Forward { paused: true, .. }) {
            let by_spec = self.input.set.spec.update_strategy.paused;
            let remedy =
                if by_spec { "set spec.updateStrategy.paused to false" } else { "run kubectl sluice resume" };
            return reconciling(Reason::Paused, format!("{tally}; paused: {remedy} to go on"));
        }
        if self.input.set.spec.effect_policy.kind.activation() == Activation::WorkloadRollout
            && self.plan.obstacle.is_none()
        {
            return match self.idle_workload(update) {
                Some(why) => reconciling(Reason::WaitingForPods, format!("{tally}; {why}")),
                None => {
                    reconciling(Reason::Progressing, format!("{tally}; the workload is replacing its pods"))
                }
            };
        }
        match self.by_hand() {
            Some((member, why)) if member.owner().is_none() => {
                return stalled(Reason::PodCannotMove, format!("{tally}; {why}"));
            }
            Some((_, why)) => return reconciling(Reason::WaitingForPods, format!("{tally}; {why}")),
            None => {}
        }
        if moving > 0 {
            return reconciling(Reason::Progressing, format!("{tally}; {}", self.in_flight()));
        }
        if !self.stand_ins.is_empty() {
            let names = words::list(self.stand_ins.iter().map(|it| it.seen.pod.name.as_str()));
            return reconciling(Reason::Progressing, format!("{tally}; serving until replaced: {names}"));
        }
        if let Some(budget) = self.plan.blocking_budget {
            let message = format!("{tally}; PodDisruptionBudget {budget} allows no restart now");
            return reconciling(Reason::WaitingForDisruptionBudget, message);
        }
        match self.obstacle() {
            Some(why) if self.vacancies.is_empty() => {
                stalled(Reason::PodCannotMove, format!("{tally}; {why}"))
            }
            _ => reconciling(Reason::WaitingForPods, format!("{tally}; {}", self.laggards())),
        }
    }

    /// The pods that are moving, or are about to.
    pub(crate) fn moving(&self) -> impl Iterator<Item = &Member<'_>> {
        let planned = self.plan.moves.iter().chain(&self.plan.rehearsals).map(|planned| planned.member);
        let is_moving = |member: &&Member| member.stage.is_moving();
        self.members.iter().filter(is_moving).chain(planned.filter(move |member| !is_moving(member)))
    }

    /// Why `verify` has proved nothing, if a pod says so.
    fn doubt(&self) -> Option<String> {
        let reports = self.members.iter().filter_map(|member| member.seen.answer());
        let message = reports.filter(|report| report.reason == NOT_VERIFIED).map(|it| &it.message).min()?;
        Some(format!("; it is not verified, as {}", words::excerpt(message, 200)))
    }

    fn in_flight(&self) -> String {
        let explained = self.members.iter().filter(|member| member.stage.is_moving()).find_map(|member| {
            let report = member.seen.answer()?;
            let explains = !report.tells_of_refusal() && !report.message.is_empty();
            explains.then(|| format!(" ({}: {})", member.name(), words::excerpt(&report.message, 600)))
        });
        format!("moving {}{}", words::list(self.moving().map(Member::name)), explained.unwrap_or_default())
    }

    fn laggards(&self) -> String {
        if !self.vacancies.is_empty() {
            let names = self.vacancies.iter().map(|vacancy| vacancy.record.pod.as_str());
            return format!("waiting for the replacement of {}", words::list(names));
        }
        if let Some(Absence { who, pods, .. }) = self.absences.first() {
            return format!("waiting for {} terminating or absent: {who}", words::pods(*pods as usize));
        }
        if let Some((member, workload)) = self
            .members
            .iter()
            .filter(|it| it.broken)
            .find_map(|it| Some((it, release::left_behind_by(it, self.owners)?)))
        {
            return format!(
                "pods such as {} are down on an older template, until {workload} gives them its new template",
                member.name()
            );
        }
        type Test = fn(&Member) -> bool;
        let causes: [(&str, Test); 5] = [
            ("to be Ready", |member| !member.seen.pod.ready),
            ("to connect", |member| !member.is_reachable()),
            ("to finish another set's move", |member| member.siblings.moving.is_some()),
            ("to stay Ready for long enough", |member| !member.available),
            ("to finish another set's bake", |member| member.siblings.trial_ends.is_some()),
        ];
        let cause = causes.into_iter().find(|(_, applies)| self.members.iter().any(applies));
        cause.map_or("waiting for evicted or new pods to report".into(), |(what, applies)| {
            let names = self.members.iter().filter(|member| applies(member)).map(Member::name);
            format!("waiting for {} {what}", words::list(names))
        })
    }
}
