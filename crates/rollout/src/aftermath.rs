//! What has failed, and what has been done about it, in words.

use sluice_api::condition::{Kind, Reason};
use sluice_api::revision::Id;
use sluice_api::status::Failure;
use sluice_api::trial::{ComparisonStage, Evidence, RotationStage};
use sluice_api::{ConfigMapSetStatus, words};

use crate::member::Member;
use crate::plan::Course;
use crate::release::{self, Tie};
use crate::summary::{Situation, Summary, reconciling, stalled};
use crate::{blame, count, health, probation, rotation, trouble};

impl Situation<'_> {
    /// How many pods have yet to be back where they belong, and serving.
    pub(crate) fn going_back(&self, status: &ConfigMapSetStatus) -> u32 {
        let undone = status
            .rotation
            .as_ref()
            .filter(|it| matches!(it.stage, RotationStage::Undoing | RotationStage::Undone));
        let failed_at = match self.course {
            Course::Retreat => status.failure.as_ref(),
            _ => undone.and_then(|it| it.failure.as_ref()),
        };
        let Some(failed_at) = failed_at.map(|it| it.at) else { return 0 };
        let is_retreat = matches!(self.course, Course::Retreat);
        let strategy = &self.input.set.spec.update_strategy;
        let is_away = |member: &&Member| {
            let home = member.tie.home().or(status.current_revision).map(|id| self.input.history.line(id));
            let is_elsewhere = (home != Some(self.input.history.line(member.revision))
                && member.seen.membership.pin.is_none())
                || (member.is_live() && !member.tie.is_apart());
            let is_recovering = !member.seen.pod.ready
                && member.assigned_at().as_second() >= failed_at.as_second()
                && blame::is_a_fair_test(member)
                && trouble::failing(member, strategy, self.clock).is_none();
            let has_bad_values = undone.is_some_and(|it| {
                it.stage == RotationStage::Undoing || (member.has_untried_values && strategy.auto_rollback)
            });
            (is_retreat && is_elsewhere)
                || has_bad_values
                || is_recovering
                || (member.stage.is_moving() && (is_retreat || member.assigned_at() >= failed_at))
        };
        let evicted = self.vacancies.iter().filter(|it| is_retreat && it.record.is_own() && !it.halts());
        let stand_ins = if is_retreat { count(self.stand_ins.iter()) } else { 0 };
        (count(self.members.iter().filter(is_away)) + count(evicted)).max(stand_ins)
    }

    /// A failure's sentence, with how to see the pod's logs if it is still there.
    fn account(&self, failure: &Failure, outcome: &str) -> String {
        let is_there = |it: &&Evidence| self.input.pods.iter().any(|(seen, _)| seen.pod.uid == it.uid);
        let namespace = self.input.set.metadata.namespace.as_deref().unwrap_or_default();
        let logs =
            failure.evidence.as_deref().filter(is_there).map(|it| format!("; see {}", it.logs(namespace)));
        format!("{}{}; {outcome}", failure.message, logs.unwrap_or_default())
    }

    pub(crate) fn failure(&self, status: &ConfigMapSetStatus, failure: &Failure) -> Summary {
        let [current, update] =
            [status.current_revision, status.update_revision].map(|id| id.unwrap_or(Id::UNKNOWN));
        let is_down =
            |it: &&Member| !it.seen.pod.ready && it.assigned_at().as_second() >= failure.at.as_second();
        let has_it = |it: &Member| self.input.history.line(it.revision) == self.input.history.line(update);
        let is_there = |it: &Member| {
            Some(it.revision) == status.current_revision && !it.stage.is_moving() && !it.is_live()
        };
        let all_have_it =
            self.members.iter().all(is_there) && self.vacancies.is_empty() && self.stand_ins.is_empty();
        let refusing = self.members.iter().find(|it| it.stage.is_refused() && it.revision == current);
        let refusing = refusing.and_then(|member| Some((member, member.seen.answer()?)));
        let outcome = match (self.course, self.going_back(status), self.members.iter().find(is_down)) {
            (Course::Back, ..) => {
                "autoRollback is false, so no pod goes back until you run kubectl sluice rollback".into()
            }
            (Course::Halt, ..) if self.members.iter().any(has_it) => "the rollout is halted".into(),
            (Course::Halt, ..) => "the rollout is halted, and no pod has it".into(),
            (_, 0, _) if let Some((member, report)) = refusing => {
                format!(
                    "pod {} refused {current} too: {}",
                    member.name(),
                    words::excerpt(&report.message, 512)
                )
            }
            (_, 0, None) => format!("the pods are back on {current}"),
            (_, left, Some(down)) if left == 0 || all_have_it => {
                format!("every pod has {current} again, but pod {} is not Ready", down.name())
            }
            (_, left, _) => format!("{} still to go back to {current}", words::pods(left as usize)),
        };
        let (reason, what) = match failure.rotated {
            Some(_) => (Reason::RotationFailed, " with rotated values, and is tried again with the next"),
            None => (failure.reason, ""),
        };
        stalled(reason, format!("revision {update} failed{what}: {}", self.account(failure, &outcome)))
    }

    /// Adds what is wrong beside the rollout. Each of those stalls a set that is not stalled already.
    pub(crate) fn with_late_faults(
        &self,
        mut summary: Summary,
        status: &ConfigMapSetStatus,
        before: &ConfigMapSetStatus,
    ) -> Summary {
        let is_idle = summary.0 == Kind::Ready
            || matches!(
                summary.1,
                Reason::WaitingForPods | Reason::ProgressDeadlineExceeded | Reason::Releasing
            )
            || (self.health.fault.as_ref().is_some_and(|it| it.0 == Reason::PodsRefused)
                && self.moving().next().is_none()
                && summary.1 == Reason::Progressing);
        let is_lasting = || health::has_lasted(before, &self.input.set.spec.update_strategy, self.clock);
        let comparison = status
            .comparison
            .as_ref()
            .filter(|it| it.stage != ComparisonStage::Cleared || self.health.fault.is_some());
        let is_searching = matches!(self.course, Course::Back)
            && comparison.is_some_and(|it| it.stage == ComparisonStage::Control);
        let (ailment, comparison) = (self.health.fault.clone(), comparison.map(probation::describe));
        summary = match ailment {
            Some((reason, message)) if self.health.is_grave && is_idle && is_lasting() => {
                let waiting = (summary.0 != Kind::Ready).then_some(summary.2);
                stalled(reason, message).and(comparison).and(waiting)
            }
            ailment if is_searching => {
                let message = ailment.map_or("most pods failed".into(), |it| it.1);
                stalled(Reason::PodsFailing, message)
                    .and(comparison)
                    .and((summary.0 == Kind::Stalled).then_some(summary.2))
            }
            _ => summary.and(comparison),
        };
        // Values that the current revision cannot run on may be just what the update needs.
        let ends =
            status.update_revision.and_then(|id| self.input.history.get(id)).zip(status.current_revision);
        let may_need_them = matches!(self.course, Course::Forward { .. })
            && summary.0 == Kind::Reconciling
            && ends.is_some_and(|(update, current)| rotation::came_with(self.input, update, current));
        for fault in self.rotation_faults(status) {
            summary = if (summary.0 == Kind::Stalled && !is_idle)
                || (fault.1 == Reason::RotationFailed && may_need_them)
            {
                summary.and(Some(fault.2))
            } else {
                fault.and(Some(summary.2).filter(|_| summary.0 != Kind::Ready))
            };
        }
        let demotion = status.demotion.as_ref().map(|it| {
            format!(
                "revision {} failed: {}",
                it.revision,
                self.account(&it.failure, "it is no longer current")
            )
        });
        let summary = summary.and(demotion);
        match status.queued_revision {
            Some(id) if summary.0 == Kind::Ready => {
                reconciling(Reason::Progressing, format!("{}; revision {id} is next", summary.2))
            }
            queued => summary.and(queued.map(|id| {
                format!("revision {id} waits for this one, as edits have overtaken three in a row")
            })),
        }
    }

    /// A rotation that was undone, and one that a revision in use cannot have.
    fn rotation_faults(&self, status: &ConfigMapSetStatus) -> impl Iterator<Item = Summary> {
        let undone = status
            .rotation
            .as_ref()
            .filter(|it| matches!(it.stage, RotationStage::Undoing | RotationStage::Undone));
        let undone = undone.and_then(|it| {
            let left = match self.members.iter().filter(|it| it.has_untried_values).count() {
                0 => String::new(),
                left => format!(" ({} with the new ones)", words::pods(left)),
            };
            let outcome = format!("the old values are in force{left}. Correct the Secret, run kubectl sluice retry --rotation, or force it with promote --rotation");
            let account = self.account(it.failure.as_ref()?, &outcome);
            Some(stalled(Reason::RotationFailed, format!("the rotation to revision {} failed: {account}", it.revision)))
        });
        let is_in_use = |id| {
            let has_it = |other| self.input.history.line(other) == self.input.history.line(id);
            status.current_revision.is_some_and(has_it) || self.members.iter().any(|it| has_it(it.revision))
        };
        let refused = self
            .input
            .stock
            .faults
            .iter()
            .find(|(id, stall)| is_in_use(*id) && self.input.update != Err(stall));
        let refused = refused.map(|(id, stall)| {
            stalled(
                stall.reason,
                format!("revision {id} keeps the old values of its Secrets: {}", stall.message),
            )
        });
        undone.into_iter().chain(refused)
    }

    pub(crate) fn exhibit(&self) -> Option<String> {
        let pod = self.members.iter().find(|member| member.tie == Tie::Exhibit)?.name();
        Some(format!(
            "pod {pod} stays until its Deployment's progress deadline or next template, so that the Deployment's \
             rollout fails too; kubectl sluice abort takes it back now"
        ))
    }

    /// While a later edit is being tried, only for as long as a pod is broken.
    pub(crate) fn failed_release(&self, status: &ConfigMapSetStatus) -> Option<Summary> {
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
}
