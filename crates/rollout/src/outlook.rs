//! What a decision shows of its set that other sets go by.

use jiff::Timestamp;
use sluice_api::ConfigMapSetStatus;
use sluice_api::condition::Reason;
use sluice_api::revision::Id;

use crate::member::Member;
use crate::mounts::Comparer;
use crate::plan::Course;
use crate::steps::StepState;
use crate::summary::Situation;
use crate::way::Way;
use crate::{blame, count, release};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outlook {
    /// Nothing of the set's own keeps it from going on with the update.
    pub(crate) is_eager: bool,
    /// Its step is done but for a `promote`.
    pub(crate) is_at_a_gate: bool,
    /// Most pods are failing without the update.
    pub(crate) is_repair: bool,
    /// Most pods are Ready without it.
    pub(crate) is_sound: bool,
    /// A pod has the update, or is on its way there.
    pub(crate) has_begun: bool,
    /// A pod is broken on the update, and the verdict is near.
    pub(crate) is_hurt: bool,
    /// Since when a pod has been healthy on the update.
    pub(crate) healthy_since: Option<Timestamp>,
    pub(crate) spare: Spare,
}

/// How well a set can afford a failed canary. The greatest is the best.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Spare {
    pub runs: bool,
    pub can_move: bool,
    pub has_others: bool,
    pub surges: bool,
    pub pods: u32,
}

impl<'a> Situation<'a> {
    pub(crate) fn outlook(&self, status: &ConfigMapSetStatus, comparer: &Comparer<'a>) -> Outlook {
        let Some((rollout, update)) = status.rollout.as_ref().zip(status.update_revision) else {
            return Outlook::default();
        };
        let is_update = |id: Id| self.input.history.line(id).0 == rollout.line;
        let way = |it: &Member<'a>| {
            comparer.needs_new_pod(it.seen.membership, update).then(|| Way::of(it, self.owners))
        };
        let moves_itself = |it: &Member<'a>| !matches!(way(it), Some(Way::Manual(_)));
        let updated = || self.members.iter().filter(|it| is_update(it.revision));
        let healthy_since = updated()
            .filter(|it| it.available && it.is_updated_to(it.revision))
            .map(Member::healthy_since)
            .min();
        let Course::Forward { paused, .. } = self.course else {
            return Outlook { healthy_since, ..Outlook::default() };
        };
        let hold = self.hold.as_ref().map(|it| it.0);
        let is_watching = matches!(hold, Some(Reason::Baking | Reason::OutageElsewhere))
            && !release::is_held(self.input.set, rollout.line);
        let is_at_a_gate = matches!(self.step_state, StepState::Waiting(Reason::AwaitingPromotion, _));
        // A pod that reads its sources live may be failing on the very edit.
        let is_exposed = |it: &Member| it.is_live() && it.seen.pod.ready_changed > rollout.started_at;
        let needs_it = |it: &Member| !(is_update(it.revision) || it.seen.pod.ready || is_exposed(it));
        let has_begun = updated().any(moves_itself)
            || self.vacancies.iter().any(|it| it.record.is_own() && is_update(it.record.revision));
        let mut planned = self.plan.moves.iter().chain(&self.plan.rehearsals);
        let available = || self.members.iter().filter(|it| it.available);
        let pods = count(available());
        Outlook {
            is_eager: (!paused || is_watching) && !is_at_a_gate,
            is_at_a_gate,
            is_repair: self.health.needs_repair && self.members.iter().any(needs_it),
            is_sound: self.members.iter().filter(|it| it.seen.pod.ready && !is_update(it.revision)).count()
                * 2
                > self.members.len(),
            has_begun,
            is_hurt: hold != Some(Reason::OutageElsewhere)
                && updated().any(|it| it.broken && blame::is_a_fair_test(it)),
            healthy_since,
            spare: Spare {
                runs: pods > 0 || has_begun,
                can_move: has_begun
                    || !self.templates.is_empty()
                    || status.templates.iter().any(|it| it.trial.is_some())
                    || planned.any(|it| is_update(it.to) && moves_itself(it.member)),
                has_others: pods > 1,
                surges: available().any(|it| matches!(way(it), Some(Way::Surge(_)))),
                pods,
            },
        }
    }
}
