//! A rollout's way through its steps. After the last step comes one more stage: every pod, and the
//! analyses once again.

use sluice_api::command::Promote;
use sluice_api::condition::Reason;
use sluice_api::pod::Outage;
use sluice_api::revision::Stored;
use sluice_api::spec::{self, Activation, UpdateStrategy};
use sluice_api::status::{Measurement, Step};

use crate::budget::Group;
use crate::member::Member;
use crate::release::Tie;
use crate::{Clock, History, analysis};

pub struct Steps<'a> {
    pub strategy: &'a UpdateStrategy,
    pub groups: &'a [Group<'a>],
    pub update: &'a Stored,
    pub history: &'a History,
    pub measurements: &'a [Measurement],
    pub promote: Option<Promote>,
    pub paused: bool,
    /// Pods that workloads have yet to create on the update revision.
    pub absent: u32,
}

#[derive(Debug, PartialEq)]
pub enum StepState {
    /// The step needs more updated pods.
    NeedsPods,
    /// The step has its pods, and waits for something else.
    Waiting(Reason, String),
    /// Every pod is updated, and nothing is left to wait for.
    Done,
}

/// The definition of a step. `None` is the stage after the last.
pub fn definition<'a>(strategy: &'a UpdateStrategy, step: &Step) -> Option<&'a spec::Step> {
    strategy.steps.get((step.number as usize).checked_sub(1)?)
}

impl Steps<'_> {
    fn definition(&self, step: &Step) -> Option<&spec::Step> {
        definition(self.strategy, step)
    }

    /// Goes on as far as it can from `from`.
    pub fn advance(&self, from: Option<&Step>, clock: &Clock) -> (Step, StepState) {
        let end = crate::count(self.strategy.steps.iter()) + 1;
        let mut step = from.cloned().unwrap_or(Step { number: 1, reached_at: None });
        let promoted = match self.promote {
            Some(Promote::Full) => end,
            Some(Promote::Through(number)) => number.saturating_add(1),
            None => 1,
        };
        let number = step.number.max(promoted).min(end);
        if number != step.number {
            step = Step { number, reached_at: None };
        }
        loop {
            match self.state(&mut step, clock) {
                StepState::Done if step.number < end => {
                    step = Step { number: step.number + 1, reached_at: None }
                }
                state => return (step, state),
            }
        }
    }

    /// A bake runs on if some of its pods are lost, as long as one stays healthy through all of it. The step does not
    /// end without its pods.
    fn state(&self, step: &mut Step, clock: &Clock) -> StepState {
        let definition = self.definition(step);
        if self.absent > 0 || !self.has_its_pods(definition, clock) {
            // A kubelet that has been silent puts its old time back on the condition, so the pod will not tell later.
            step.reached_at.take_if(|_| self.has_lost_every_canary());
            return StepState::NeedsPods;
        }
        let mut reached_at = step.reached_at.unwrap_or(clock.now);
        // Rotations may move every pod more often than the bake is long.
        if definition.is_some_and(|it| it.bake_seconds > 0) && self.update.fate.targeted_at <= reached_at {
            let updated =
                self.groups.iter().flat_map(|group| &group.members).filter(|it| self.is_updated(it));
            reached_at = reached_at.max(updated.map(|it| it.healthy_since()).min().unwrap_or(reached_at));
        }
        step.reached_at = Some(reached_at);
        let name = self.describe(step);
        if let Some(baking) = definition.filter(|step| !clock.elapsed(reached_at, step.bake_seconds)) {
            let end = crate::clock::after(reached_at, baking.bake_seconds).strftime("%FT%TZ");
            return StepState::Waiting(
                Reason::Baking,
                format!("{name} bakes for {}s, until {end}", baking.bake_seconds),
            );
        }
        let pending = analysis::pending(&self.strategy.analysis, self.measurements, reached_at);
        if self.promote != Some(Promote::Full)
            && let Some(why) = pending
        {
            return StepState::Waiting(Reason::AwaitingAnalysis, format!("{name} is held: {why}"));
        }
        if definition.is_some_and(|step| step.manual) {
            let message = format!("{name} is done and waits for kubectl sluice promote");
            return StepState::Waiting(Reason::AwaitingPromotion, message);
        }
        if self.paused {
            return StepState::Waiting(Reason::Paused, format!("{name} is done, but the rollout is paused"));
        }
        StepState::Done
    }

    /// A pod that stays down for reasons of its own is not waited for, but cannot be the only one.
    fn has_its_pods(&self, definition: Option<&spec::Step>, clock: &Clock) -> bool {
        let is_excused = |member: &Member| {
            let membership = member.seen.membership;
            member.outage() == Some(Outage::Unrelated)
                && membership.activation() != Activation::WorkloadRollout
                && (membership.injected.start != self.update.id || member.inherits_an_outage())
                && member.stays_down(self.strategy, clock)
        };
        let is_complete = |group: &Group| {
            let members = || group.members.iter();
            let share = definition.map_or(group.size(), |step| group.share(&step.pods));
            // A revision is not current while pods of an older template have yet to be replaced by ones that run it.
            let is_beside = |it: &Member| {
                matches!(it.tie, Tie::Released(_)) || (it.tie.is_apart() && definition.is_some())
            };
            let passed_over = crate::count(
                members().filter(|it| is_beside(it) || (it.revision != self.update.id && is_excused(it))),
            );
            let placed = members().filter(|it| {
                self.is_updated(it)
                    || self.has_other_values(it)
                    || (it.revision == self.update.id && is_excused(it) && !it.tie.is_apart())
            });
            crate::count(placed) >= share.min(group.size() - passed_over)
        };
        self.groups.iter().flat_map(|group| &group.members).any(|it| self.is_updated(it))
            && self.groups.iter().all(is_complete)
    }

    fn has_lost_every_canary(&self) -> bool {
        let members = self.groups.iter().flat_map(|group| &group.members);
        let mut canaries =
            members.filter(|it| self.history.line(it.revision) == self.update.into()).peekable();
        canaries.peek().is_some() && canaries.all(|it| it.is_silent())
    }

    fn is_updated(&self, member: &Member) -> bool {
        member.available && member.is_updated_to(self.update.id) && !member.tie.is_apart()
    }

    /// A pod that runs the update's config is not waited for to catch up with rotations, which may never rest.
    fn has_other_values(&self, member: &Member) -> bool {
        self.history.line(member.revision) == self.update.into()
            && member.activation() != Activation::WorkloadRollout
            && member.available
            && member.is_updated_to(member.revision)
            && !member.tie.is_apart()
    }

    fn describe(&self, step: &Step) -> String {
        match self.definition(step) {
            Some(_) => format!("step {} of {}", step.number, self.strategy.steps.len()),
            None => "the last stage".into(),
        }
    }
}
