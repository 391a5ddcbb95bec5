//! Failures that show only once every pod has the revision, or the rotated values.
//!
//! No pod is then left to compare with, and a failing database looks just like bad config. So one failing pod, the
//! *control*, goes back first. The change is undone only if that pod recovers while the others go on failing.

use std::collections::HashSet;

use jiff::Timestamp;
use sluice_api::ConfigMapSetStatus;
use sluice_api::condition::Reason;
use sluice_api::revision::Stored;
use sluice_api::spec::UpdateStrategy;
use sluice_api::status::Failure;
use sluice_api::trial::{Comparison, ComparisonStage as Stage, Rotation, RotationStage};

use crate::attempt::Attempt;
use crate::clock::after;
use crate::member::Member;
use crate::plan::Errand;
use crate::pod::Exit;
use crate::trouble::{self, Trouble};
use crate::{Clock, Input, analysis, count, health, replacement, rotation};

/// How long the control has to outlive another pod's crash, as its own may be reported later.
const OUTLIVING_SECONDS: u32 = 5;
/// So many times `unhealthySeconds` pass before pods that still fail are compared again.
const REST: u32 = 4;

/// A change that is on probation.
#[derive(Clone, Copy)]
struct Change<'a> {
    kind: Kind,
    /// What the pods had before it.
    earlier: &'a Stored,
    since: Timestamp,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Config,
    Rotation,
    EarlierRotation,
}

#[derive(Default)]
pub(crate) struct Comparing<'a> {
    pub record: Option<Comparison>,
    pub errand: Option<Errand<'a>>,
}

pub(crate) struct Probation<'a> {
    pub input: &'a Input<'a>,
    pub before: &'a ConfigMapSetStatus,
    pub members: &'a [Member<'a>],
    /// Pods that are wanted and are not there. They count among those that are not failing.
    pub absent: u32,
    /// New pods get what a release says, so none can be sent back.
    pub is_releasing: bool,
    pub clock: &'a Clock,
}

/// The pods that have the changes.
struct Suspects<'a> {
    all: Vec<&'a Member<'a>>,
    failing: Vec<(&'a Member<'a>, Trouble<'a>)>,
    /// More than half of all the set's pods are failing.
    mostly_fail: bool,
}

enum Outcome {
    Goes(Option<Comparison>),
    Guilty(Failure),
}

fn proof(record: &Comparison) -> String {
    format!(", and a pod recovered on revision {}", record.revision)
}

impl<'a> Probation<'a> {
    /// Ends probations that are over, and fails the current revision or the rotation if that is shown to be at fault.
    pub fn advance(&self, attempt: &mut Attempt<'a>, rotation: &mut Option<Rotation>) -> Comparing<'a> {
        let changes = self.changes(attempt, rotation.as_ref());
        let resumed =
            self.before.comparison.as_ref().and_then(|record| self.resume(record, &changes, attempt));
        let suspects = self.suspects(attempt, resumed.as_ref().map(|(record, _)| record), changes.is_empty());
        let is_open = |it: &&Change| self.is_open(it);
        let of_config = changes.iter().filter(is_open).find(|it| it.kind == Kind::Config);
        if let Some(change) = of_config
            && self.settle_at_once(change, &suspects, resumed.is_some(), attempt)
        {
            return Comparing::default();
        }
        // With no control nothing is proved, so the failure lasts only as long as the pods'.
        if !self.strategy().auto_rollback && suspects.mostly_fail && attempt.is_update(attempt.current) {
            let is_new = of_config.is_some() && health::has_lasted(self.before, self.strategy(), self.clock);
            let new = suspects.failure("", self.clock.now).filter(|_| is_new);
            attempt.standing_failure =
                attempt.failure.clone().or(new.map(|it| Failure { attempt: attempt.rollout.attempt, ..it }));
        }
        let may_compare = suspects.mostly_fail && self.strategy().auto_rollback && !self.is_releasing;
        let (outcome, change) = match (resumed, changes.iter().find(is_open)) {
            (Some((record, at)), _) => {
                let next = changes[at + 1..].iter().find(is_open);
                (self.compare(record, next, &suspects), Some(&changes[at]))
            }
            (None, Some(first)) if may_compare => (Outcome::Goes(Some(self.begin(first, &suspects))), None),
            (None, _) => (Outcome::Goes(None), None),
        };
        match (outcome, change) {
            (Outcome::Goes(Some(record)), _) => {
                Comparing { errand: self.errand(&record, &suspects), record: Some(record) }
            }
            (Outcome::Guilty(failure), Some(change)) => {
                self.convict(change, failure, attempt, rotation);
                Comparing::default()
            }
            _ => {
                let serves = self.members.is_empty() || self.members.iter().any(|it| it.seen.pod.ready);
                let stays = |kind| {
                    let own = changes.iter().find(|it| it.kind == kind);
                    own.is_some_and(|it| is_open(&it) || suspects.mostly_fail || !serves)
                };
                attempt.promotion.fallback.take_if(|_| !stays(Kind::Config));

                rotation.take_if(|it| it.stage == RotationStage::Probation && !stays(Kind::Rotation));
                if let Some(record) = rotation {
                    record.earlier.take_if(|_| !stays(Kind::EarlierRotation));
                }
                Comparing::default()
            }
        }
    }

    fn strategy(&self) -> &'a UpdateStrategy {
        &self.input.set.spec.update_strategy
    }

    /// A trouble that most pods have begun to show in time is followed to its second crash, or until it has lasted.
    fn is_open(&self, change: &Change) -> bool {
        let (strategy, clock) = (self.strategy(), self.clock);
        let end = after(change.since, strategy.probation_seconds);
        let has_begun = |it: &&Member| match trouble::recent_crash(&it.seen, strategy, clock)
            .and_then(|crash| crash.exit())
        {
            Some(exit) => exit.started < end && exit.at > change.since,
            None => {
                trouble::unready(&it.seen).is_some_and(|it| it.at() < end)
                    && !clock.elapsed(end, strategy.unhealthy_seconds.saturating_mul(2))
            }
        };
        strategy.probation_seconds > 0
            && (!clock.passed(end) || self.members.iter().filter(has_begun).count() * 2 > self.members.len())
    }

    /// The latest first.
    fn changes(&self, attempt: &Attempt, rotation: Option<&Rotation>) -> Vec<Change<'a>> {
        let history = self.input.history;
        let good = attempt.promotion.fallback.and_then(|line| history.head(line));
        let of_config =
            good.map(|earlier| Change { kind: Kind::Config, earlier, since: attempt.promotion.at });
        let latest = rotation
            .filter(|it| it.stage == RotationStage::Probation)
            .map(|it| (Kind::Rotation, it.previous, it.since));
        let earlier =
            rotation.and_then(|it| it.earlier).map(|it| (Kind::EarlierRotation, it.previous, it.since));
        let of_rotations = latest.into_iter().chain(earlier).filter_map(|(kind, previous, since)| {
            history.head(previous).filter(|head| head.id != previous && head.fate.failure.is_none())?;
            Some(Change { kind, earlier: history.get(previous)?, since })
        });
        let mut all: Vec<_> = of_config.into_iter().chain(of_rotations).collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.since));
        all
    }

    /// The comparison and the place of its change, unless the pods have been given something else since.
    fn resume(
        &self,
        record: &Comparison,
        changes: &[Change],
        attempt: &Attempt,
    ) -> Option<(Comparison, usize)> {
        let line = self.input.history.line(record.revision);
        let exact = changes.iter().position(|it| it.earlier.id == record.revision);
        let at = exact
            .or_else(|| changes.iter().position(|it| it.kind == Kind::Config && line == it.earlier.into()))?;
        let holds =
            record.since >= attempt.promotion.at && self.strategy().auto_rollback && !self.is_releasing;
        holds.then(|| (Comparison { revision: changes[at].earlier.id, ..record.clone() }, at))
    }

    fn suspects(&self, attempt: &Attempt, comparison: Option<&Comparison>, is_idle: bool) -> Suspects<'a> {
        let history = self.input.history;
        // An update whose canary fails like the other pods may have inherited the fault.
        let shares_it = attempt.rollout.watch.outage_since.is_some();
        let is_standby = |it: &Member| {
            let pod = it.seen.pod;
            it.number > 0
                && !it.seen.membership.assignment.healthy
                && !pod.ready
                && trouble::last_crash(&it.seen).is_none()
                && (pod.ready_changed <= it.assigned_at() || !trouble::was_ready(pod))
                && comparison.is_none()
        };
        let counted: Vec<_> = self.members.iter().filter(|it| !is_idle && !is_standby(it)).collect();
        let has_them = |it: &&Member| {
            (shares_it || history.line(it.revision) == history.line(attempt.current))
                && comparison.is_none_or(|record| record.revision != it.revision)
                && it.seen.membership.pin.is_none()
                && !it.tie.is_apart()
                // It reads what the sources hold now.
                && (!it.is_live() || attempt.is_update(attempt.current))
                && !(it.has_untried_values && crate::blame::is_a_fair_test(it))
        };
        let all: Vec<_> = counted.iter().copied().filter(has_them).collect();
        let unexplained = all.iter().filter(|it| !it.stage.is_moving() && it.siblings.suspect.is_none());
        let failing: Vec<_> = unexplained
            .filter_map(|it| Some((*it, trouble::failing(it, self.strategy(), self.clock)?)))
            .collect();
        Suspects {
            mostly_fail: count(failing.iter()) * 2 > count(counted.iter()) + self.absent,
            all,
            failing,
        }
    }

    /// The verdicts on the current revision that need no control. Returns whether it is no longer current.
    fn settle_at_once(
        &self,
        change: &Change,
        suspects: &Suspects,
        is_comparing: bool,
        attempt: &mut Attempt,
    ) -> bool {
        let (good, strategy) = (change.earlier, self.strategy());
        if suspects.mostly_fail || is_comparing {
            if attempt.is_update(good.id) && self.input.update.is_ok() && attempt.failure.is_none() {
                attempt.release(good.id, self.clock.now);
                return true;
            }
            return false;
        }
        if !attempt.is_update(attempt.current) {
            return false;
        }
        attempt.measure(change.since);
        let message = analysis::failure(&strategy.analysis, &attempt.measurements);
        let failure = message
            .map(|it| Failure::new(Reason::AnalysisFailed, format!("on probation, {it}"), self.clock.now));
        failure.map(|failure| attempt.demote(good.id, failure)).is_some()
    }

    fn begin(&self, change: &Change, suspects: &Suspects) -> Comparison {
        let runs = suspects.failing.iter().filter_map(|(_, trouble)| trouble.exit()).map(Exit::seconds);
        Comparison {
            revision: change.earlier.id,
            stage: Stage::Control,
            since: self.clock.now,
            run_seconds: runs.max().unwrap_or(0),
            relapse: None,
        }
    }

    fn controls(&self, record: &Comparison) -> impl Iterator<Item = &'a Member<'a>> + use<'a> {
        let (revision, since) = (record.revision, record.since.as_second());
        // A pod that never got the current revision was passed over, as it is down or cut off.
        let was_sent = move |it: &&Member| {
            it.revision == revision
                && (it.stage == crate::stage::Stage::Reserved || it.assigned_at().as_second() >= since)
        };
        self.members
            .iter()
            .filter(was_sent)
            .filter(|it| it.seen.membership.pin.is_none() && !it.tie.is_apart() && !it.is_lost())
    }

    /// `next` is the change to suspect if this one is cleared.
    fn compare(&self, record: Comparison, next: Option<&Change>, suspects: &Suspects) -> Outcome {
        let (strategy, clock) = (self.strategy(), self.clock);
        let lasts = |seconds| Outcome::Goes((!clock.elapsed(record.since, seconds)).then(|| record.clone()));
        let enter = |stage, revision| {
            Outcome::Goes(Some(Comparison { stage, revision, since: clock.now, relapse: None, ..record }))
        };
        match record.stage {
            Stage::Cleared => return lasts(strategy.unhealthy_seconds.saturating_mul(REST)),
            Stage::Retrial if suspects.mostly_fail => {
                let relapse = suspects.failure(&proof(&record), clock.now);
                return Outcome::Goes(Some(Comparison {
                    stage: Stage::Control,
                    since: clock.now,
                    relapse,
                    ..record
                }));
            }
            Stage::Retrial => return lasts(strategy.probation_seconds),
            Stage::Control => {}
        }
        let failing: HashSet<_> = suspects.failing.iter().map(|(member, _)| member.uid()).collect();
        let recovered = suspects
            .all
            .iter()
            .filter(|it| it.seen.pod.ready && !it.stage.is_moving() && !failing.contains(it.uid()));
        if recovered.count() * 2 > suspects.all.len() {
            return Outcome::Goes(None);
        }
        let fails_too =
            |it: &Member| it.stage.is_refused() || trouble::failing(it, strategy, clock).is_some();
        if self.controls(&record).any(fails_too)
            || clock.elapsed(record.since, strategy.progress_deadline_seconds)
        {
            return next.map_or_else(
                || enter(Stage::Cleared, record.revision),
                |it| enter(Stage::Control, it.earlier.id),
            );
        }
        let healthy = self.controls(&record).filter(|it| it.available && it.is_updated_to(record.revision));
        let Some(since) = healthy.map(Member::healthy_since).min() else {
            return Outcome::Goes(Some(record));
        };
        // A pod that is waiting to be restarted may only have yet to notice that an outage is over.
        let fails_afresh = |(member, trouble): &&(&Member, Trouble)| match trouble.exit() {
            Some(exit) => {
                exit.started > since
                    && clock.elapsed(exit.at, OUTLIVING_SECONDS.min(strategy.unhealthy_seconds))
            }
            None => trouble::stays_unready(member, since, strategy, clock).is_some(),
        };
        if suspects.all.is_empty() {
            if clock.elapsed(since, record.run_seconds.saturating_add(strategy.unhealthy_seconds)) {
                let guilty = |relapse| Outcome::Guilty(Failure { at: clock.now, ..relapse });
                return record.relapse.clone().map_or_else(|| enter(Stage::Retrial, record.revision), guilty);
            }
        } else if suspects.failing.iter().filter(fails_afresh).count() * 2 >= suspects.failing.len()
            && let Some(failure) = suspects.failure(&proof(&record), clock.now)
        {
            return Outcome::Guilty(failure);
        }
        Outcome::Goes(Some(record))
    }

    fn errand(&self, record: &Comparison, suspects: &Suspects<'a>) -> Option<Errand<'a>> {
        let to = self.input.history.get(record.revision).filter(|_| record.stage == Stage::Control)?;
        let holders: Vec<_> = self.controls(record).collect();
        let is_placed = !holders.is_empty() || replacement::is_on_its_way(self.input, self.before, to.id);
        // Two sets' controls on one pod would both be credited with its recovery.
        let is_free =
            |it: &&Member| !is_placed && it.siblings.trial_ends.is_none() && it.siblings.moving.is_none();
        let mut volunteers: Vec<_> =
            suspects.failing.iter().map(|(member, _)| *member).filter(is_free).collect();
        // A StatefulSet may bring no pod back while one before it is down.
        volunteers.sort_by_key(|it| (it.seen.pod.ordinal(), it.seen.pod.ready, it.name()));
        Some(Errand { to, holders, volunteers, yields: false })
    }

    fn convict(
        &self,
        change: &Change,
        failure: Failure,
        attempt: &mut Attempt,
        rotation: &mut Option<Rotation>,
    ) {
        let (history, now, earlier) = (self.input.history, self.clock.now, change.earlier.id);

        let Some(record) = rotation.as_mut().filter(|_| change.kind != Kind::Config) else {
            return attempt.demote(earlier, failure);
        };
        if history.line(earlier) != history.line(attempt.current) {
            attempt.demote(earlier, failure.clone());
        }
        attempt.put_down_to_values(change.since);
        record.revision = history.head(earlier).map_or(record.revision, |head| head.id);
        (record.previous, record.earlier) = (earlier, None);
        rotation::undo(record, RotationStage::Undoing, failure, now);
    }
}

impl Suspects<'_> {
    fn failure(&self, proof: &str, now: Timestamp) -> Option<Failure> {
        let failure = self.failing.first()?.1.failure(now);
        Some(Failure {
            message: format!("on probation, most pods failed{proof}: {}", failure.message),
            ..failure
        })
    }
}

/// What a comparison is doing, for the status.
pub(crate) fn describe(Comparison { revision, stage, .. }: &Comparison) -> String {
    match stage {
        Stage::Control => {
            format!("one pod goes back to revision {revision}, to see whether the change is at fault")
        }
        Stage::Retrial => format!(
            "the pods recovered on revision {revision}, and have the change once more to see whether it was at fault"
        ),
        Stage::Cleared => format!(
            "no pod recovered on revision {revision}, so the cause is elsewhere and nothing is rolled back"
        ),
    }
}
