//! What keeps pods from moving, in words.

use sluice_api::condition::Reason;
use sluice_api::status::Departure;
use sluice_api::words;

use crate::disruption::{Action, Order};
use crate::fit;
use crate::member::Member;
use crate::notes::Rebuffer;
use crate::replacement::{self, State, Vacancy};
use crate::stage::{Restart, Stage};
use crate::summary::{Situation, Summary, reconciling, stalled};
use crate::surge::{self, StandIn};
use crate::way::Way;
use crate::workload::Strategy;

/// How long past its time a replacement is waited for without a word, if its controller reports no failure.
const UNEXPLAINED_SECONDS: u32 = 35;

impl Situation<'_> {
    /// The one that matters most.
    pub(crate) fn hindrance(&self) -> Option<Summary> {
        let misfit = || Some(stalled(Reason::EffectUnsuited, fit::misfit(self.input, self.members)?));
        (self.pull_error().or_else(misfit).or_else(|| self.lost_pod()))
            .or_else(|| self.stuck_surge())
            .or_else(|| self.rebuff())
    }

    /// A workload that does not replace a pod whose template names another revision than the pod has.
    pub(crate) fn idle_workload(&self, target: sluice_api::revision::Id) -> Option<String> {
        self.members.iter().filter(|it| it.revision != target && !it.tie.is_apart()).find_map(|member| {
            let (workload, pod) = (self.owners.topmost(member.owner()?)?, member.name());
            let first_updated = workload.ordinals.start.saturating_add(workload.ordinals.partition);
            let is_held = workload.ordinals.is_partitioned && member.seen.pod.ordinal() < Some(first_updated);
            match workload.strategy {
                Strategy::Paused => {
                    Some(format!("{workload} is paused, so it replaces no pod: run kubectl rollout resume"))
                }
                Strategy::OnDelete => Some(format!("{workload} has the strategy OnDelete: delete pod {pod}")),
                _ => is_held.then(|| format!("the partition of {workload} holds pod {pod} back: lower it")),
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
                "pod {} serves until it is replaced, and the new pod {} {why}. If two cannot run side by side, as with anti-affinity, a host port or a ReadWriteOnce volume, give the workload a maxUnavailable of 1 or the strategy Recreate",
                stand_in.seen.pod.name,
                stand_in.successor?.name()
            );
            Some(stalled(Reason::PodNotReplaced, message))
        })
    }

    /// A pod that somebody else has to delete, and what to tell them.
    pub(crate) fn by_hand(&self) -> Option<(&Member<'_>, String)> {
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

    pub(crate) fn obstacle(&self) -> Option<String> {
        let (pod, why) = self.plan.obstacle.as_ref()?;
        Some(format!("pod {pod} cannot move: {why}. Replace it"))
    }
}
