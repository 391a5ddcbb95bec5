//! A rollout's way through its steps. After the last step comes one more stage: every pod, and the
//! analyses once again.

use sluice_api::command::Promote;
use sluice_api::condition::Reason;
use sluice_api::revision::Id;
use sluice_api::spec::{self, UpdateStrategy};
use sluice_api::status::{Measurement, Step};

use crate::plan::Group;
use crate::{Clock, analysis};

pub struct Ladder<'a> {
    pub strategy: &'a UpdateStrategy,
    pub groups: &'a [Group<'a>],
    pub update: Id,
    pub measurements: &'a [Measurement],
    pub promote: Option<Promote>,
    pub paused: bool,
}

#[derive(Debug, PartialEq)]
pub enum Standing {
    /// The step needs more updated pods.
    Climbing,
    /// The step has its pods, and waits for something else.
    Holding(Reason, String),
    /// Every pod is updated, and nothing is left to wait for.
    Finished,
}

/// The definition of a step. `None` is the stage after the last.
pub fn definition<'a>(strategy: &'a UpdateStrategy, step: &Step) -> Option<&'a spec::Step> {
    strategy.steps.get((step.number as usize).checked_sub(1)?)
}

impl Ladder<'_> {
    fn definition(&self, step: &Step) -> Option<&spec::Step> {
        definition(self.strategy, step)
    }

    /// Goes up as far as it can from `from`.
    pub fn climb(&self, from: Option<&Step>, clock: &Clock) -> (Step, Standing) {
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
            match self.stand(&mut step, clock) {
                Standing::Finished if step.number < end => {
                    step = Step { number: step.number + 1, reached_at: None }
                }
                standing => return (step, standing),
            }
        }
    }

    /// A bake that has started runs on if a pod is lost, but the step does not end without its pods.
    fn stand(&self, step: &mut Step, clock: &Clock) -> Standing {
        let definition = self.definition(step);
        let has_its_pods = |group: &Group| {
            let updated =
                group.members.iter().filter(|member| member.available && member.is_updated_to(self.update));
            crate::count(updated) >= definition.map_or(group.size(), |step| group.share(&step.pods))
        };
        if self.groups.is_empty() || !self.groups.iter().all(has_its_pods) {
            return Standing::Climbing;
        }
        let reached_at = *step.reached_at.get_or_insert(clock.now);
        let name = self.describe(step);
        if let Some(baking) = definition.filter(|step| !clock.elapsed(reached_at, step.bake_seconds)) {
            let end = crate::clock::after(reached_at, baking.bake_seconds).strftime("%FT%TZ");
            return Standing::Holding(
                Reason::Baking,
                format!("{name} bakes for {}s, until {end}", baking.bake_seconds),
            );
        }
        let pending = analysis::pending(&self.strategy.analysis, self.measurements, reached_at);
        if let Some(why) = pending.filter(|_| self.promote != Some(Promote::Full)) {
            return Standing::Holding(Reason::AwaitingAnalysis, format!("{name} is held: {why}"));
        }
        if definition.is_some_and(|step| step.manual) {
            let message = format!("{name} is done and waits for kubectl sluice promote");
            return Standing::Holding(Reason::AwaitingPromotion, message);
        }
        if self.paused {
            return Standing::Holding(Reason::Paused, format!("{name} is done, but the rollout is paused"));
        }
        Standing::Finished
    }

    fn describe(&self, step: &Step) -> String {
        match self.definition(step) {
            Some(_) => format!("step {} of {}", step.number, self.strategy.steps.len()),
            None => "the last stage".into(),
        }
    }
}
