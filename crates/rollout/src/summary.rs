//! Saying where a rollout stands: the one reason and message that matter most, and the progress deadline.

use std::sync::Arc;

use sluice_api::condition::{Kind, Reason};
use sluice_api::revision::Id;
use sluice_api::spec::Activation;
use sluice_api::status::Departure;
use sluice_api::{ConfigMapSetStatus, words};

use crate::budget::Absence;
use crate::decide::Input;
use crate::disruption::{Action, Order};
use crate::member::Member;
use crate::notes::{Notes, Rebuffer};
use crate::plan::{Course, Plan};
use crate::release::{self, Tie};
use crate::replacement::{self, State, Vacancy};
use crate::stage::{Restart, Stage};
use crate::steps::StepState;
use crate::surge::{self, StandIn};
use crate::template::Edit;
use crate::way::Way;
use crate::workload::{Owners, Workload};
use crate::{Clock, conditions, count, fit};

/// How long past its time a replacement is waited for without a word, if its controller reports no failure.
const UNEXPLAINED_SECONDS: u32 = 35;

/// Which of `Ready`, `Reconciling` and `Stalled` is true, and why.
pub struct Summary(pub Kind, pub Reason, pub String);

fn stalled(reason: Reason, message: String) -> Summary {
    Summary(Kind::Stalled, reason, message)
}

fn reconciling(reason: Reason, message: String) -> Summary {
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
                | Reason::WaitingForPods
                | Reason::WaitingForDisruptionBudget
        );
        let same_goal = status.observed_generation == before.observed_generation
            && status.update_revision == before.update_revision
            && status.step.as_ref().map(|step| step.number) == before.step.as_ref().map(|step| step.number);
        let behind = status.expected_updated_replicas.saturating_sub(status.updated_ready_replicas);
        let leaving = count(self.members.iter().filter(|it| matches!(it.tie, Tie::Leaving(_))));
        let remaining = behind.max(count(0..self.plan.waiting)) + leaving;
        let going_back = self.going_back(status);
        if let Some(rollout) = &mut status.rollout {
            rollout.going_back = going_back;
            let since =
                if same_goal && remaining >= rollout.remaining { rollout.progressed_at } else { None };
            rollout.progressed_at =
                (waits_for_pods && status.replicas > 0).then(|| since.unwrap_or(clock.now));
            rollout.remaining = remaining;
            let seconds = self.input.set.spec.update_strategy.progress_deadline_seconds;
            if rollout.progressed_at.is_some_and(|since| clock.elapsed(since, seconds)) {
                let message = format!("no progress for {seconds}s: {}", summary.2);
                summary = stalled(Reason::ProgressDeadlineExceeded, message);
            }
        }
        if let Some(lost) = status.current_revision.filter(|id| self.input.history.get(*id).is_none()) {
            summary.2 += &format!("; the current revision {lost} has been deleted");
        }
        status.conditions = conditions::conditions(self.input, summary, before, clock);
    }

    fn going_back(&self, status: &ConfigMapSetStatus) -> u32 {
        let is_away = |member: &&Member| {
            let has_it = Some(member.revision) == status.update_revision
                || (member.is_live() && !member.tie.is_apart());
            (has_it && !matches!(member.tie, Tie::Released(_))) || member.stage.is_moving()
        };
        let evicted = self.vacancies.iter().filter(|it| it.record.is_own() && !it.halts());
        if matches!(self.course, Course::Retreat) {
            (count(self.members.iter().filter(is_away)) + count(evicted)).max(count(self.stand_ins.iter()))
        } else {
            0
        }
    }

    fn summarize(&self, status: &ConfigMapSetStatus) -> Summary {
        let [current, update] =
            [status.current_revision, status.update_revision].map(|id| id.unwrap_or(Id::UNKNOWN));
        let misfit = || Some(stalled(Reason::EffectUnsuited, fit::misfit(self.input, self.members)?));
        let hindrance = (self.pull_error().or_else(misfit).or_else(|| self.lost_pod()))
            .or_else(|| self.stuck_surge())
            .or_else(|| self.rebuff());
        let first = match (self.input.update, &status.failure) {
            (Err(stall), _) => Some(stalled(stall.reason, stall.message.clone())),
            (Ok(_), Some(failure)) => {
                let outcome = match (self.course, self.going_back(status)) {
                    (Course::Halt, _) => "the rollout is halted".into(),
                    (_, 0) => format!("the pods are back on {current}"),
                    (_, left) => format!("{} still to go back to {current}", words::pods(left as usize)),
                };
                Some(stalled(
                    failure.reason,
                    format!("revision {update} failed: {}; {outcome}", failure.message),
                ))
            }
            (Ok(_), None) => None,
        };
        match (first, hindrance) {
            (Some(Summary(kind, reason, message)), hindrance) => {
                let more = hindrance
                    .map(|it| it.2)
                    .or_else(|| self.obstacle())
                    .or_else(|| Some(self.by_hand()?.1))
                    .or_else(|| self.exhibit());
                Summary(
                    kind,
                    reason,
                    more.into_iter().fold(message, |message, more| format!("{message}; {more}")),
                )
            }
            (None, Some(hindrance)) => hindrance,
            (None, None) => self.failed_release(status).unwrap_or_else(|| self.progress(status, update)),
        }
    }

    fn exhibit(&self) -> Option<String> {
        let pod = self.members.iter().find(|member| member.tie == Tie::Exhibit)?.name();
        Some(format!(
            "pod {pod} stays until its Deployment's progress deadline or next template, so that the Deployment's \
             rollout fails too; kubectl sluice abort takes it back now"
        ))
    }

    /// While a later edit is being tried, only for as long as a pod is broken.
    fn failed_release(&self, status: &ConfigMapSetStatus) -> Option<Summary> {
        status.templates.iter().find_map(|record| {
            let (release, workload) = (record.release.filter(|it| it.failed)?, self.owners.get(&record.workload)?);
            let is_own = |it: &Member| it.owner().and_then(|uid| self.owners.topmost(uid)) == Some(workload);
            let is_broken = |it: &&Member| it.broken && !it.stage.is_moving() && is_own(it) && release::is_newest(it, record.template);
            let pods = match self.members.iter().find(is_broken) {
                Some(it) if self.moving().next().is_none() => format!("pod {} is broken on revision {}", it.name(), it.revision),
                _ if status.update_revision == Some(release.revision) => format!("a pod was broken on revision {}", release.revision),
                _ => return None,
            };
            let message = format!(
                "{pods}, with the new template of {workload}. Config is not taken back from under a new template: \
                 correct either, or roll both back"
            );
            Some(stalled(Reason::ReleaseFailed, message))
        })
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

    /// A pod that is down because a restart in place could not pull its image.
    fn pull_error(&self) -> Option<Summary> {
        let member =
            self.members.iter().find(|member| member.stage == Stage::Restarting(Restart::Restored))?;
        let (pod, error) = (member.name(), member.seen.membership.restart.as_ref()?.pull_error.as_ref()?);
        let message = format!(
            "pod {pod} could not pull its image to restart, and has its original reference again: {error}"
        );
        Some(stalled(Reason::ImagePullFailed, message))
    }

    /// An evicted pod that has not come back as it should.
    fn lost_pod(&self) -> Option<Summary> {
        self.vacancies.iter().find_map(|vacancy @ Vacancy { record, state }| {
            let is_surge = record.departure == Some(Departure::Surge);
            let may_evict = self.owners.topmost(&record.owner).is_some_and(|it| it.strategy.unavailable() > 0);
            // The old pod is being evicted to free its quota.
            let is_mending = is_surge && may_evict && surge::lacks_quota(vacancy, self.notes);
            if is_mending && !self.clock.elapsed(record.expires_at?, UNEXPLAINED_SECONDS) {
                return None;
            }
            let owner = self.owners.get(&record.owner).map_or("its controller".into(), ToString::to_string);
            let what = match (state, self.notes.create_failure(&record.owner)) {
                (State::Queued | State::Awaited, _) => return None,
                (State::Overdue, Some(why)) => format!("{owner} cannot replace it: {}", words::excerpt(why, 512)),
                (State::Overdue, None) if !self.clock.elapsed(record.expires_at?, UNEXPLAINED_SECONDS) => return None,
                (State::Overdue, None) => format!("{owner} has not replaced it"),
                (State::WrongRevision(new), _) => format!(
                    "its replacement {new} did not start on {}, as the webhook got no answer from the hub",
                    record.revision
                ),
                (State::NotInjected, _) => "its replacement was created without the set".into(),
            };
            let serves = self.stand_ins.iter().any(|it| it.seen.pod.uid == record.uid);
            let left = if serves { "serves until it is replaced" } else if is_surge { "was removed" } else { "was evicted" };
            let message = format!(
                "pod {} {left}, and {what}. No other pod is taken out until that is mended, or you run kubectl sluice retry",
                record.pod
            );
            Some(stalled(Reason::PodNotReplaced, message))
        })
    }

    /// A new pod that cannot start, while the one that it replaces serves.
    fn stuck_surge(&self) -> Option<Summary> {
        let seconds = self.input.set.spec.update_strategy.unhealthy_seconds;
        let stays = |it: &&StandIn| self.orders.iter().all(|order| order.uid != it.seen.pod.uid);
        self.stand_ins.iter().filter(stays).find_map(|stand_in| {
            let why = stand_in.obstruction(seconds.max(2 * replacement::PATIENCE_SECONDS), self.clock)?;
            let message = format!(
                "pod {} serves until it is replaced, and the new pod {} {why}. If two cannot run side by side, as with a host port or a ReadWriteOnce volume, give the workload a maxUnavailable of 1 or the strategy Recreate",
                stand_in.seen.pod.name,
                stand_in.successor?.name()
            );
            Some(stalled(Reason::PodNotReplaced, message))
        })
    }

    /// A pod that somebody else has to delete, and what to tell them.
    fn by_hand(&self) -> Option<(&Member<'_>, String)> {
        self.members.iter().filter(|member| member.stage == Stage::Replacing).find_map(|member| {
            let Way::Manual(why) = Way::of(member, self.owners) else { return None };
            let remedy = if member.owner().is_some() { "delete it" } else { "delete it and create it again" };
            Some((
                member,
                format!("pod {} gets revision {} when you {remedy}: {why}", member.name(), member.revision),
            ))
        })
    }

    /// A request that the API server keeps refusing.
    fn rebuff(&self) -> Option<Summary> {
        let about_pods = self.orders.iter().filter_map(|Order { uid, action }| {
            let rebuff = self.notes.rebuff(uid)?;
            let is_eviction = matches!(action, Action::Evict { .. } | Action::Retire)
                || rebuff.by == Rebuffer::DisruptionBudget;
            let pod = &self.input.pods.iter().find(|(seen, _)| seen.pod.uid == *uid)?.0.pod.name;
            Some((is_eviction, format!("pod {pod}"), uid, rebuff))
        });
        let reserved =
            self.members.iter().filter(|member| member.stage == Stage::Reserved).map(|it| it.seen.pod);
        let about_assignments = reserved.filter_map(|pod| {
            let rebuff = self.notes.rebuff(&pod.uid).filter(|it| it.by != Rebuffer::DisruptionBudget)?;
            Some((false, format!("pod {}", pod.name), &pod.uid, rebuff))
        });
        let about_templates = (self.templates.iter())
            .filter_map(|(it, _)| Some((false, it.to_string(), &it.uid, self.notes.rebuff(&it.uid)?)));
        let (is_eviction, object, uid, rebuff) =
            about_pods.chain(about_assignments).chain(about_templates).next()?;
        let request = if is_eviction { "eviction" } else { "edit" };
        let message =
            format!("the {request} of {object} is refused: {}", words::excerpt(&rebuff.message, 400));
        Some(match rebuff.by {
            Rebuffer::Fault if self.notes.lasting_rebuff(uid, self.clock).is_some() => {
                stalled(Reason::PodCannotMove, message)
            }
            Rebuffer::DisruptionBudget | Rebuffer::Delay if is_eviction => {
                reconciling(Reason::WaitingForDisruptionBudget, message)
            }
            _ => reconciling(Reason::WaitingForPods, message),
        })
    }

    fn obstacle(&self) -> Option<String> {
        let (pod, why) = self.plan.obstacle.as_ref()?;
        Some(format!("pod {pod} cannot move: {why}. Replace it"))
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
                Course::Back if updated == all => Summary(Kind::Ready, Reason::RolledOut, tally),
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
            return reconciling(Reason::Progressing, format!("{tally}; the workload is replacing its pods"));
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
    fn moving(&self) -> impl Iterator<Item = &Member<'_>> {
        let planned = self.plan.moves.iter().chain(&self.plan.rehearsals).map(|planned| planned.member);
        let is_moving = |member: &&Member| member.stage.is_moving();
        self.members.iter().filter(is_moving).chain(planned.filter(move |member| !is_moving(member)))
    }

    fn in_flight(&self) -> String {
        let explained = self.members.iter().filter(|member| member.stage.is_moving()).find_map(|member| {
            let report = member.seen.answer()?;
            let explains = report.refused_revision.is_none() && !report.message.is_empty();
            explains.then(|| format!(" ({}: {})", member.name(), words::excerpt(&report.message, 200)))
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
