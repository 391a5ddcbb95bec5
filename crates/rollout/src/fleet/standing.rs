//! What one set tells the others: what it has found out about its change, and what it asks for.

use std::sync::Arc;

use jiff::Timestamp;
use sluice_api::condition::{Kind, Reason};
use sluice_api::revision::Id;
use sluice_api::turn::{Stage, Turn, Wait};
use sluice_api::{ConfigMapSet, ConfigMapSetStatus, RolloutPolicy};

use super::Change;
use crate::clock::after;
use crate::outlook::Spare;
use crate::{Clock, Input, Outlook};

/// How long a set that gets nowhere keeps its turn. It doubles each time that the set has given one up.
const PATIENCE_SECONDS: u32 = 30;

#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub(super) namespace: String,
    /// The policies that govern it, each with its `maxConcurrentRollouts`.
    pub(super) policies: Vec<(String, Option<u32>)>,
    pub(super) change: Arc<Change>,
    pub(super) finding: Finding,
    pub(super) ask: Option<Ask>,
    /// Its stored status counts against the policies' limits.
    pub(super) has_place: bool,
    /// An edit of its sources is about to become a revision, or it waits for a policy that may open at any moment.
    pub(super) asks_soon: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Finding {
    /// This leader has yet to look at the set.
    Unread,
    Nothing,
    /// With the end of its first bake, once that has begun.
    Trying(Option<Timestamp>),
    Passed,
    Failed,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Ask {
    /// The line and the attempt.
    pub goal: (Id, u32),
    pub asked_at: Timestamp,
    pub yields: u32,
    /// It has its turn, and gives it up to any set that wants it.
    pub is_stuck: bool,
    /// It needs a place under the policies' limits.
    pub counts: bool,
    /// It waits for another set's canary.
    pub follows: bool,
    /// It would rather not go first, and has not waited long for a better set.
    pub gathers: bool,
    /// It has been told that the change has failed.
    pub known_failure: Option<Wait>,
    /// A newer edit waits behind the one that it asks about.
    pub is_overtaken: bool,
    /// With this edit, or with the one that it has overtaken.
    pub has_begun: bool,
    pub spare: Spare,
}

impl Standing {
    /// What a new leader knows of a set from its status alone.
    pub fn unread(set: &ConfigMapSet, policies: &[Arc<RolloutPolicy>]) -> Self {
        let turn = set.status.as_ref().and_then(|status| status.turn.as_ref());
        Self {
            namespace: set.metadata.namespace.clone().unwrap_or_default(),
            policies: policies.iter().map(|it| (it.name().into(), it.spec.max_concurrent_rollouts)).collect(),
            change: Arc::default(),
            finding: Finding::Unread,
            ask: None,
            has_place: turn.is_some_and(|it| it.stage == Stage::Going),
            asks_soon: false,
        }
    }

    pub(super) fn of(survey: &Survey, change: Arc<Change>) -> Self {
        let finding = if change.parts.is_empty() { Finding::Nothing } else { survey.finding() };
        let Input { set, policies, is_settling, .. } = *survey.input;
        Self { change, finding, asks_soon: is_settling, ..Self::unread(set, policies) }
    }

    /// Whether a change of either could be the other's.
    pub(super) fn is_near(&self, other: &Self) -> bool {
        self.namespace == other.namespace || self.policies.iter().any(|(name, _)| other.is_under(name))
    }

    /// The namespace outside which it bears on no set, if no policy governs it.
    pub(super) fn realm(&self) -> Option<&str> {
        self.policies.is_empty().then_some(&self.namespace)
    }

    pub(super) fn is_under(&self, policy: &str) -> bool {
        self.policies.iter().any(|(name, _)| name == policy)
    }

    /// Whether no other set has anything to learn from it.
    pub(super) fn is_idle(&self) -> bool {
        self.finding == Finding::Nothing && self.ask.is_none() && !self.has_place && !self.asks_soon
    }
}

/// A set's decision as if it were alone.
#[derive(Clone, Copy)]
pub(super) struct Survey<'a> {
    pub input: &'a Input<'a>,
    pub status: &'a ConfigMapSetStatus,
    pub outlook: Outlook,
    pub clock: &'a Clock,
}

fn goal(status: &ConfigMapSetStatus) -> Option<(Id, u32)> {
    status.rollout.as_ref().map(|it| (it.line, it.attempt))
}

impl Survey<'_> {
    pub fn goal(&self) -> (Id, u32) {
        goal(self.status).unwrap_or((Id::UNKNOWN, 0))
    }

    pub fn is_same_attempt(&self) -> bool {
        self.input.set.status.as_ref().and_then(goal) == goal(self.status)
    }

    fn is_update(&self, id: Id) -> bool {
        self.input.history.line(id).0 == self.goal().0
    }

    fn is_current(&self) -> bool {
        self.status.current_revision.is_some_and(|id| self.is_update(id))
    }

    /// Whether the decision takes the update further, or makes it current though no pod has tried it.
    pub fn is_advancing(&self) -> bool {
        let was = self.input.set.status.as_ref().and_then(|it| it.current_revision);
        let is_untried =
            self.is_current() && self.status.replicas == 0 && was.is_some_and(|id| !self.is_update(id));
        is_untried
            || (self.outlook.is_eager && self.status.reason(Kind::Ready) != Some(Reason::PartitionHeld))
    }

    /// A release or its fix, or a return to the last good revision or to an older one that has been current.
    pub fn is_exempt(&self) -> bool {
        let (history, before) = (self.input.history, self.input.set.status.as_ref());
        let ends = history.head(self.goal().0).zip(before.and_then(|it| history.head(it.current_revision?)));
        let is_older = ends.is_some_and(|(update, current)| {
            update.created < current.created && update.fate.promotion.is_some()
        });
        let mut releases = self.status.templates.iter().filter_map(|it| it.release);
        is_older
            || before.and_then(|it| it.last_good_revision).is_some_and(|id| self.is_update(id))
            || releases.any(|it| it.failed || self.is_update(it.revision))
    }

    /// Whether a rollout that was exempt has turned out to be no repair, as the pods have recovered without it.
    pub fn was_not_needed(&self) -> bool {
        self.outlook.is_sound
            && self.input.history.head(self.goal().0).is_none_or(|it| it.fate.promotion.is_none())
    }

    fn first_bake(&self) -> u32 {
        self.input.set.spec.update_strategy.steps.first().map_or(0, |step| step.bake_seconds)
    }

    pub fn bake_ends(&self) -> Option<Timestamp> {
        let reached = self.status.step.as_ref()?.reached_at?;
        Some(after(reached, self.first_bake())).filter(|end| !self.clock.passed(*end))
    }

    fn finding(&self) -> Finding {
        let (status, outlook) = (self.status, self.outlook);
        let is_promoted = || {
            let annotations = self.input.set.metadata.annotations.as_ref();
            annotations.is_some_and(|all| {
                sluice_api::command::Commands::read(all, |id| self.is_update(id)).promote.is_some()
            })
        };
        let is_past_the_first_step = self.is_current()
            || outlook.is_at_a_gate
            || status.step.as_ref().is_some_and(|step| step.number > 1)
            || status.reason(Kind::Ready) == Some(Reason::PartitionHeld);
        let has_lasted = |since| is_promoted() || self.clock.elapsed(since, self.first_bake());
        match &status.failure {
            Some(failure) if failure.rotated.is_none() => Finding::Failed,
            Some(_) => Finding::Nothing,
            None if outlook.is_hurt => Finding::Trying(None),
            None if is_past_the_first_step && outlook.healthy_since.is_some_and(has_lasted) => {
                Finding::Passed
            }
            None => Finding::Nothing,
        }
    }

    /// Whether the set has had its turn for a while, and is getting nowhere.
    pub fn is_stuck(&self, turn: &Turn) -> bool {
        let strategy = &self.input.set.spec.update_strategy;
        let is_unanswered = || {
            let step = self.status.step.as_ref();
            let bake =
                step.and_then(|it| crate::steps::definition(strategy, it)).map_or(0, |it| it.bake_seconds);
            let reached = step.and_then(|it| it.reached_at);
            reached.is_some_and(|at| {
                self.clock.elapsed(at, bake.saturating_add(strategy.progress_deadline_seconds))
            })
        };
        let is_getting_nowhere = match self.status.reason(Kind::Ready) {
            Some(Reason::ProgressDeadlineExceeded) => true,
            Some(Reason::AwaitingAnalysis) => is_unanswered(),
            _ => !self.outlook.spare.can_move || (self.status.is(Kind::Stalled) && !self.outlook.is_hurt),
        };
        let patience = PATIENCE_SECONDS << turn.yields.min(7);
        is_getting_nowhere && turn.taken_at.is_some_and(|at| self.clock.elapsed(at, patience))
    }
}
