//! New values of the Secrets tracked `Latest`: one pod tries them, and then every line has them.
//!
//! For each line the leader stores a *candidate* with the new values, which is not the line's head. A decision only
//! says which values are [wanted]. The leader's next pass gives them to the heads, and reports that it has.

use jiff::Timestamp;
use sluice_api::condition::{Kind, Reason};
use sluice_api::revision::{Id, Stored};
use sluice_api::spec::Activation;
use sluice_api::status::Failure;
use sluice_api::trial::{EarlierRotation, Rotation, RotationStage as Stage, Watch};
use sluice_api::{ConfigMapSetStatus, Stall, command};

use crate::attempt::Attempt;
use crate::clock::after;
use crate::member::Member;
use crate::pace::OVERTAKINGS;
use crate::plan::Errand;
use crate::release::{self, Tie};
use crate::stage::Observed;
use crate::summary::Summary;
use crate::watch::{self, Finding, Watcher};
use crate::workload::{Owners, Progress};
use crate::{Clock, Input, blame, fleet, sizes, trouble};

/// The old values may stop working at any moment.
const LONGEST_BAKE_SECONDS: u32 = 30;

/// What the leader has stored for the Secrets' present values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stock {
    pub candidates: Vec<Id>,
    /// The revision that was [wanted], once the heads have its values.
    pub applied: Option<Id>,
    /// Heads that cannot have the present values, and why.
    pub faults: Vec<(Id, Stall)>,
}

/// The revision whose values are to take the place of those in force.
pub fn wanted(status: &ConfigMapSetStatus) -> Option<Id> {
    let rotation = status.rotation.as_ref()?;
    match rotation.stage {
        Stage::Passed => Some(rotation.revision),
        Stage::Undoing => Some(rotation.previous),
        Stage::Canary | Stage::Probation | Stage::Undone => None,
    }
}

/// The candidate of a revision's line.
pub(crate) fn candidate<'a>(input: &Input<'a>, of: Id) -> Option<&'a Stored> {
    let mut all = input.stock.candidates.iter().filter_map(|id| input.history.get(*id));
    all.find(|it| it.manifest.line == input.history.line(of).0)
}

/// Whether the update came with values that are not in force.
pub(crate) fn came_with(input: &Input, update: &Stored, current: Id) -> bool {
    !update.manifest.tracked.is_empty()
        && candidate(input, current).is_some()
        && candidate(input, update.id).is_none()
}

fn forced(input: &Input) -> Option<Id> {
    input.set.metadata.annotations.as_ref()?.get(command::PROMOTE_ROTATION)?.parse().ok()
}

fn retried(input: &Input) -> Option<Timestamp> {
    input.set.metadata.annotations.as_ref()?.get(command::RETRY_ROTATION)?.parse().ok()
}

/// The commands about rotations that have been carried out, or overtaken.
pub(crate) fn lapsed_commands(
    input: &Input,
    record: Option<&Rotation>,
) -> impl Iterator<Item = &'static str> {
    let promote = forced(input)
        .filter(|id| !input.stock.candidates.contains(id) && record.is_none_or(|it| it.revision != *id));
    let retry = retried(input).filter(|at| record.is_none_or(|it| it.since != *at));
    promote.map(|_| command::PROMOTE_ROTATION).into_iter().chain(retry.map(|_| command::RETRY_ROTATION))
}

/// The record of values that have just been put in force in place of those of `previous`.
pub(crate) fn on_probation(revision: Id, previous: Id, since: Timestamp) -> Rotation {
    Rotation {
        revision,
        previous,
        stage: Stage::Probation,
        since,
        reached_at: None,
        overtakings: 0,
        retries: 0,
        watch: Watch::default(),
        earlier: None,
        failure: None,
    }
}

/// The oldest rotation that `record` has on probation.
pub(crate) fn still_on_probation(record: &Rotation) -> Option<EarlierRotation> {
    let own = EarlierRotation { previous: record.previous, since: record.since };
    record.earlier.or((record.stage == Stage::Probation).then_some(own))
}

#[derive(Default)]
pub(crate) struct Rotating<'a> {
    pub record: Option<Rotation>,
    pub errand: Option<Errand<'a>>,
    /// New pods start on the new values.
    pub is_open_to_new_pods: bool,
    /// What it waits for, or why it was undone.
    pub summary: Option<Summary>,
}

pub(crate) struct Rotator<'a, 'b> {
    pub input: &'a Input<'a>,
    pub before: &'a ConfigMapSetStatus,
    pub attempt: &'b Attempt<'a>,
    pub members: &'a [Member<'a>],
    pub stand_ins: &'b [Observed<'a>],
    pub owners: &'a Owners<'a>,
    pub templates: &'b [sluice_api::template::SeenTemplate],
    pub clock: &'a Clock,
}

impl<'a> Rotator<'a, '_> {
    pub fn advance(&self) -> Rotating<'a> {
        // If the Secrets are back on the values in force, the rotation that brought those is the latest again.
        let resumed = || {
            let EarlierRotation { previous, since } =
                self.before.rotation.as_ref()?.earlier.filter(|_| wanted(self.before).is_none())?;
            Some(on_probation(self.input.history.head(previous)?.id, previous, since))
        };
        let Some(mut record) = self.take_in().or_else(resumed) else { return Rotating::default() };
        let mut all = Rotating::default();
        if record.stage == Stage::Canary {
            self.try_out(&mut record, &mut all);
        }
        match record.stage {
            Stage::Passed => {
                all.is_open_to_new_pods = self.input.stock.candidates.contains(&record.revision);
                all.errand = self.errand(&record, self.having(record.revision).collect(), Vec::new());
                all.summary = Some(rotating("the new values are about to go to every pod"));
            }
            Stage::Undone => {
                let staying = self.having(record.revision).filter(|it| self.stays_on_it(it));
                all.errand =
                    self.errand(&record, staying.collect(), Vec::new()).filter(|it| !it.holders.is_empty());
            }
            Stage::Canary | Stage::Probation | Stage::Undoing => {}
        }
        Rotating { record: Some(record), ..all }
    }

    /// The record, after what the leader has stored since and what operators have asked for.
    fn take_in(&self) -> Option<Rotation> {
        let (stock, strategy) = (&self.input.stock, &self.input.set.spec.update_strategy);
        let Some(mut record) = self.before.rotation.clone() else {
            return self.begin(0).map(|it| self.restore(it));
        };
        if let Some(wanted) = wanted(self.before) {
            if stock.applied != Some(wanted) {
                return Some(record);
            }
            let is_watched = strategy.probation_seconds > 0 && forced(self.input) != Some(wanted);
            match record.stage {
                Stage::Passed if is_watched => self.enter(&mut record, Stage::Probation),
                Stage::Passed => return self.begin(record.overtakings),
                _ => self.enter(&mut record, Stage::Undone),
            }
            // Only a value that is waiting already continues the row.
            record.overtakings *= u32::from(!stock.candidates.is_empty());
        }
        if let Some(id) = forced(self.input).filter(|id| stock.candidates.contains(id)) {
            record.revision = id;
            self.pass(&mut record);
            return Some(record);
        }
        let is_present = stock.candidates.contains(&record.revision);
        match record.stage {
            Stage::Probation => {
                let next = self
                    .begin(record.overtakings)
                    .map(|it| Rotation { earlier: still_on_probation(&record), ..it });
                next.or(Some(record))
            }
            Stage::Undone if !is_present || retried(self.input) == Some(record.since) => self.begin(0),
            Stage::Undone if self.old_values_fail(&record) => {
                let watch = Watch { outage_since: Some(record.since), ..Watch::default() };
                Some(Rotation {
                    watch,
                    retries: record.retries + 1,
                    failure: record.failure,
                    ..self.begin(0)?
                })
            }
            Stage::Canary if !self.has_canary(record.revision) => {
                let Rotation { revision, previous, .. } = self.begin(0)?;
                Some(Rotation { revision, previous, reached_at: None, ..record })
            }
            Stage::Canary if !is_present => {
                let is_sound =
                    !self.having(record.revision).any(|it| it.broken) && record.watch.setbacks.is_empty();
                let next = self.begin(record.overtakings.saturating_add(1))?;
                Some(if is_sound && record.overtakings >= OVERTAKINGS { record } else { next })
            }
            _ => Some(record),
        }
    }

    /// A rotation to the present values, on the line of the pod that suits it best.
    fn begin(&self, overtakings: u32) -> Option<Rotation> {
        self.input.stock.candidates.first()?;
        let heading = self.attempt.failure.is_none().then_some(self.attempt.rollout.line);
        let lines =
            self.volunteers().into_iter().map(|it| it.revision).chain(heading).chain([self.attempt.current]);
        let new = lines
            .chain(self.members.iter().map(|it| it.revision))
            .find_map(|id| candidate(self.input, id))?;
        let record = on_probation(new.id, self.input.history.head(new.id)?.id, self.clock.now);
        let earlier = self.before.rotation.as_ref().and_then(still_on_probation);
        Some(Rotation { stage: Stage::Canary, overtakings, earlier, ..record })
    }

    /// A backup has no status, but the candidate says if it was undone.
    fn restore(&self, record: Rotation) -> Rotation {
        let candidates = self.input.stock.candidates.iter().filter_map(|id| self.input.history.get(*id));
        let mut failed = candidates.filter_map(|it| Some((it.id, it.fate.failure.clone()?)));
        match failed.find(|(id, failure)| failure.rotated == Some(*id)) {
            Some((revision, failure)) if self.before.rollout.is_none() || self.attempt.is_restoring => {
                Rotation { revision, stage: Stage::Undone, failure: Some(failure), ..record }
            }
            _ => record,
        }
    }

    fn try_out(&self, record: &mut Rotation, all: &mut Rotating<'a>) {
        let (history, strategy) = (self.input.history, &self.input.set.spec.update_strategy);
        let ends = history.get(record.previous).zip(history.get(record.revision));
        if let Some(why) = ends.and_then(|(old, new)| sizes::excess(self.input, old, new, |file| file.latest))
        {
            let message = format!(
                "a rotation waits, as {why}; if that is meant, run kubectl sluice promote --rotation"
            );
            return all.summary = Some(Summary(Kind::Reconciling, Reason::AwaitingPromotion, message));
        }
        let seconds = strategy.steps.first().map_or(0, |step| step.bake_seconds.min(LONGEST_BAKE_SECONDS));
        let frozen = self.frozen();
        if frozen.is_some() && !self.has_canary(record.revision) {
            return all.summary = frozen;
        }
        if !self.has_canary(record.revision) && self.is_tried_by_the_rollout(seconds) {
            return all.summary = Some(rotating("the update tries the new values first"));
        }
        if self.has_nothing_to_lose(record) {
            return self.pass(record);
        }
        let mut volunteers = self.volunteers();
        // A pod that is lost, or was down before and has not recovered, proves nothing. It gives way to a healthy one.
        let is_relieved = volunteers.iter().any(|it| it.available && it.revision != record.revision);
        let is_hopeless =
            |it: &Member| !blame::is_a_fair_test(it) && trouble::failing(it, strategy, self.clock).is_some();
        let canaries: Vec<_> = self
            .having(record.revision)
            .filter(|it| !(is_relieved && (is_hopeless(it) || it.is_lost())))
            .collect();
        let is_tried = |id| history.get(id).is_some_and(|it| !it.fate.untried);
        let others = watch::others(self.members, self.stand_ins.iter().copied(), is_tried);
        let is_repair = !others.is_empty()
            && others.iter().all(|it| !it.pod.ready)
            && self.members.iter().any(|it| it.broken);
        let watcher = Watcher {
            strategy,
            canaries: canaries.clone(),
            others,
            started_at: record.since,
            bake: record.reached_at.map(|at| (at, seconds)),
            clock: self.clock,
        };
        let hold = match watcher.judge(&mut record.watch) {
            Finding::Failed(failure) => {
                return undo(record, Stage::Undone, failure, self.clock.now);
            }
            _ if record.failure.is_some() && canaries.iter().any(|it| is_hopeless(it)) => {
                return self.enter(record, Stage::Undone);
            }
            Finding::Hold(reason, why) => {
                Some(Summary(Kind::Reconciling, reason, format!("a rotation is held: {why}")))
            }
            Finding::Setback => {
                record.reached_at = None;
                None
            }
            Finding::Nothing => None,
        }
        .or(frozen.clone());
        volunteers.retain(|_| frozen.is_none());
        let healthy = canaries.iter().filter(|it| it.available && it.is_updated_to(record.revision));
        let healthy_since = healthy.map(|it| it.healthy_since()).min().filter(|_| hold.is_none());
        let mut waiting = "one pod is to try the new values".to_owned();
        record.reached_at = healthy_since.map(|since| record.reached_at.unwrap_or(self.clock.now).max(since));
        if let Some(began) = record.reached_at {
            if is_repair || self.clock.elapsed(began, seconds) {
                return self.pass(record);
            }
            waiting =
                format!("one pod tries the new values until {}", after(began, seconds).strftime("%FT%TZ"));
        }
        let line = history.line(record.revision);
        let is_placed = !canaries.is_empty() || self.is_in_transit(record.revision);
        volunteers
            .retain(|it| !is_placed && history.line(it.revision) == line && it.revision != record.revision);
        all.is_open_to_new_pods = frozen.is_none() && self.comes_with_a_template(record);
        all.errand = self.errand(record, canaries, volunteers);
        all.summary = hold.or(Some(rotating(&waiting)));
    }

    /// What a freeze has the rotation say. One that may repair the pods, or came with a release, does not wait.
    fn frozen(&self) -> Option<Summary> {
        let (policy, strategy) = (fleet::freezer(self.input.policies)?, &self.input.set.spec.update_strategy);
        let is_releasing = self.templates.iter().any(|it| it.release.is_some());
        let has_failed =
            |it: &&Member| !it.has_untried_values && trouble::failing(it, strategy, self.clock).is_some();
        let with_old_values = self.members.iter().filter(|it| !it.has_untried_values).count();
        let is_repair = self.members.iter().filter(has_failed).count() * 2 > with_old_values
            || (with_old_values == 0 && !self.members.is_empty());
        (!is_releasing && !is_repair)
            .then(|| Summary(Kind::Reconciling, Reason::Frozen, fleet::frozen_rotation(policy)))
    }

    /// Whether the update came with the values, and its canary has yet to fail or to last `seconds`. A pod then gets both
    /// in one move, and a bad value does not hurt two pods at once.
    fn is_tried_by_the_rollout(&self, seconds: u32) -> bool {
        let (attempt, strategy) = (self.attempt, &self.input.set.spec.update_strategy);
        let has_lasted = |it: &Member| {
            attempt.is_update(it.revision) && it.available && self.clock.elapsed(it.healthy_since(), seconds)
        };
        let patience = seconds.saturating_add(strategy.unhealthy_seconds.saturating_mul(2));
        self.input
            .history
            .head(attempt.rollout.line)
            .is_some_and(|update| came_with(self.input, update, attempt.current))
            && attempt.failure.is_none()
            && self.input.hold.is_none()
            && !release::is_held(self.input.set, attempt.rollout.line)
            && !self.members.is_empty()
            && !self.members.iter().any(has_lasted)
            && !self.clock.elapsed(attempt.rollout.started_at, patience)
    }

    /// Whether no pod could try it, or a release is putting whatever the sources hold on every pod.
    fn has_nothing_to_lose(&self, record: &Rotation) -> bool {
        let could_try =
            |it: &&Member| !it.seen.pod.unschedulable && release::left_behind_by(it, self.owners).is_none();
        let is_beside = |it: &Member| it.available && candidate(self.input, it.revision).is_none();
        let has_no_pod = self.members.iter().filter(could_try).all(is_beside)
            && self.before.replacements.iter().all(|it| !it.is_own());
        record.failure.is_none() && (has_no_pod || self.templates.iter().any(|it| it.release.is_some()))
    }

    /// Whether a workload is rolling out a template that came with the values, so that its new pods are the canaries.
    fn comes_with_a_template(&self, record: &Rotation) -> bool {
        self.input.stock.candidates.contains(&record.revision)
            && record.failure.is_none()
            && self.templates.iter().any(|seen| {
                record.since <= after(seen.seen_at, release::TEMPLATE_LEAD_SECONDS)
                    && self
                        .owners
                        .get(&seen.workload)
                        .is_some_and(|it| it.progress != Progress::Settled && it.rolls_by_itself())
            })
    }

    /// Whether a pod keeps values that were undone: for want of `autoRollback`, or so that Helm sees its Deployment fail.
    fn stays_on_it(&self, member: &Member) -> bool {
        let workload = member.owner().and_then(|uid| self.owners.topmost(uid));
        let is_exhibit = member.number == 0
            && !member.seen.membership.templated
            && (member.broken || !member.seen.pod.ready)
            && member.tie == Tie::None
            && workload.is_some_and(|it| it.progress == Progress::Awaited);
        is_exhibit || !self.input.set.spec.update_strategy.auto_rollback
    }

    /// Whether most pods have begun to fail on the old values, which may have been revoked. Each try waits twice as long.
    fn old_values_fail(&self, record: &Rotation) -> bool {
        let strategy = &self.input.set.spec.update_strategy;
        let fails =
            |it: &&Member| !it.has_untried_values && trouble::failing(it, strategy, self.clock).is_some();
        self.members.iter().filter(fails).count() * 2 > self.members.len()
            && self
                .clock
                .elapsed(record.since, strategy.unhealthy_seconds.saturating_mul(1 << record.retries.min(10)))
    }

    /// The pods that could be the canary, best first: the last canary, then healthy pods by the age of their values.
    fn volunteers(&self) -> Vec<&'a Member<'a>> {
        let (history, strategy) = (self.input.history, &self.input.set.spec.update_strategy);
        let control = self.before.comparison.as_ref().map(|it| it.revision);
        let is_leaving = |it: &Member| {
            self.attempt.is_update(it.revision)
                && self.attempt.failure.is_some()
                && (!self.attempt.is_halted() || it.activation() == Activation::WorkloadRollout)
        };
        let could = |it: &&Member| {
            candidate(self.input, it.revision).is_some()
                && it.tie == Tie::None
                && it.is_reachable()
                && !(is_leaving(it) || it.seen.pod.disrupted || it.seen.pod.unschedulable)
                && Some(it.revision) != control
        };
        let mut all: Vec<_> = self.members.iter().filter(could).collect();
        let is_down =
            |it: &Member| !it.stage.is_moving() && (it.broken || it.stays_down(strategy, self.clock));
        let was_canary = |it: &Member| it.has_untried_values && blame::is_a_fair_test(it);
        let are_all_down = all.iter().all(|it| is_down(it) || it.has_untried_values);
        all.retain(|it| it.available || was_canary(it) || are_all_down);
        all.sort_by_key(|it| {
            let is_current = history.line(it.revision) == history.line(self.attempt.current);
            let age = history.get(it.revision).map(|stored| stored.fate.targeted_at);
            let is_last = strategy
                .last
                .as_ref()
                .is_some_and(|last| sluice_api::selector::matches(last, &it.seen.pod.labels));
            (!was_canary(it), !it.available, is_last, !is_current, age, it.order_among_equals())
        });
        all
    }

    fn having(&self, revision: Id) -> impl Iterator<Item = &'a Member<'a>> + use<'a> {
        self.members.iter().filter(move |it| it.revision == revision)
    }

    fn is_in_transit(&self, revision: Id) -> bool {
        crate::replacement::is_on_its_way(self.input, self.before, revision)
    }

    fn has_canary(&self, revision: Id) -> bool {
        self.having(revision).next().is_some() || self.is_in_transit(revision)
    }

    fn errand(
        &self,
        record: &Rotation,
        holders: Vec<&'a Member<'a>>,
        volunteers: Vec<&'a Member<'a>>,
    ) -> Option<Errand<'a>> {
        let is_moot = record.stage == Stage::Undone || record.watch.outage_since.is_some();
        let yields = is_moot || !holders.iter().any(|it| blame::is_a_fair_test(it));
        Some(Errand { to: self.input.history.get(record.revision)?, holders, volunteers, yields })
    }

    fn pass(&self, record: &mut Rotation) {
        record.previous =
            self.input.history.head(self.attempt.current).map_or(record.previous, |head| head.id);
        record.failure = None;
        self.enter(record, Stage::Passed);
    }

    fn enter(&self, record: &mut Rotation, stage: Stage) {
        enter(record, stage, self.clock.now);
    }
}

fn enter(record: &mut Rotation, stage: Stage, now: Timestamp) {
    (record.stage, record.since, record.reached_at, record.watch) = (stage, now, None, Watch::default());
}

/// Ends a rotation in failure.
pub(crate) fn undo(record: &mut Rotation, stage: Stage, failure: Failure, now: Timestamp) {
    record.failure = Some(Failure { rotated: Some(record.revision), ..failure });
    enter(record, stage, now);
}

fn rotating(what: &str) -> Summary {
    Summary(Kind::Reconciling, Reason::Rotating, format!("a Secret was rotated, and {what}"))
}
