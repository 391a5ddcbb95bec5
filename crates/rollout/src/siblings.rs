//! What a pod's other sets are doing to it. Each set decides alone, so this is all that keeps them apart.

use jiff::Timestamp;
use sluice_api::pod::{Assignment, Outage};
use sluice_api::status::Departure;
use sluice_api::{ConfigMapSet, selector};

use crate::clock::after;
use crate::stage::{Observed, Restart, Stage};
use crate::steps;

/// The longest that another set's bake keeps a pod to itself. It is half the default progress deadline.
const LONGEST_TRIAL_SECONDS: u32 = 300;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Siblings {
    /// Another set is moving the pod, and why the pod is unavailable meanwhile.
    pub moving: Option<Outage>,
    /// The set that is evicting the pod.
    pub evicting: Option<String>,
    /// A set has yet to record what the pod's replacement is due.
    pub unprepared: bool,
    /// The pod has another set's unproven revision. Until then no other change is tried on it, so that a failure
    /// has one cause.
    pub trial_ends: Option<Timestamp>,
    /// Until then a pod that is down is left to the set that found it healthy, to blame its revision and roll back.
    pub blame_due: Option<Timestamp>,
    /// What would be blamed for a failure if this set were not there.
    pub suspect: Option<Suspect>,
}

/// In rising order of suspicion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suspect {
    /// An unproven revision that the pod was given, while it was healthy, at this time.
    Revision(Timestamp),
    /// A move that has yet to reach the application.
    Move,
}

impl Siblings {
    /// `others` are the pod's other sets that exist, each with the pod as that set sees it.
    pub fn of<'a>(others: impl Iterator<Item = (&'a ConfigMapSet, Observed<'a>)>) -> Self {
        let mut siblings = Self::default();
        for (set, seen) in others {
            if set.metadata.deletion_timestamp.is_none()
                && selector::matches(&set.spec.selector, &seen.pod.labels)
            {
                siblings.add(set, &seen);
            }
        }
        siblings
    }

    fn add(&mut self, set: &ConfigMapSet, seen: &Observed) {
        let Some(status) = set.status.as_ref().filter(|status| status.rollout.is_some()) else { return };
        let (uid, assignment) = (&seen.pod.uid, &seen.membership.assignment);
        let mut reservations = status.reservations.iter();
        let reserved = reservations.find(|it| it.uid == *uid && it.number > assignment.number);
        let stage = if reserved.is_some() { Stage::Reserved } else { seen.stage() };
        if stage == Stage::Reserved {
            self.moving = Some(Outage::Move);
        } else if stage.is_moving() && self.moving != Some(Outage::Move) {
            self.moving = assignment.unavailable.or(Some(Outage::Move));
        }
        if stage.is_moving() && stage != Stage::Restarting(Restart::Edited) {
            self.suspect = Some(Suspect::Move);
        }
        let mut records =
            status.replacements.iter().filter(|record| record.departure != Some(Departure::ByOthers));
        match records.find(|record| record.uid == *uid) {
            Some(record) if record.evicted_by.is_none() => self.evicting.clone_from(&set.metadata.name),
            Some(_) => {}
            None => self.unprepared = true,
        }
        let strategy = &set.spec.update_strategy;
        let is_unproven = status.current_revision != Some(seen.membership.revision);
        if assignment.healthy && !assignment.carried_over {
            let due = match (is_unproven, &status.failure) {
                (true, None) => after(assignment.at.max(seen.pod.ready_changed), LONGEST_TRIAL_SECONDS),
                (true, Some(failure)) => after(failure.at, strategy.unhealthy_seconds),
                (false, _) => after(assignment.at, strategy.unhealthy_seconds),
            };
            self.blame_due = self.blame_due.max(Some(due));
        }
        if is_unproven {
            let step = status.step.as_ref().and_then(|step| steps::definition(strategy, step));
            let seconds = strategy.min_ready_seconds.saturating_add(step.map_or(0, |step| step.bake_seconds));
            let confirmed = seen.answer().and_then(|report| report.since).unwrap_or(assignment.at);
            let until = after(confirmed, seconds.min(LONGEST_TRIAL_SECONDS));
            let until = if status.failure.is_some() || seconds == 0 { Timestamp::MIN } else { until };
            self.trial_ends = self.trial_ends.max(Some(until));
            self.suspect = self.suspect.max(assignment.healthy.then(|| Suspect::revision(assignment)));
        }
    }
}

impl Suspect {
    /// A revision that was carried over from an evicted pod came before any other.
    pub(crate) fn revision(assignment: &Assignment) -> Self {
        Self::Revision(if assignment.carried_over { Timestamp::MIN } else { assignment.at })
    }
}
