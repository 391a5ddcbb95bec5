//! Evicted pods' places (P12).
//!
//! Before a pod is evicted, each of its sets records in its status the revision that the pod was due. A hub hands
//! that to a new pod of the same controller. The record holds the pod's place in the quota and the budget until
//! the new pod is seen, or is no longer wanted. It never just runs out: if the pod does not come, or comes on the
//! wrong revision, no other pod is taken out.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use sluice_api::ConfigMapSetStatus;
use sluice_api::revision::Id;
use sluice_api::status::{Departure, Replacement};
use sluice_api::template::Trial;
use sluice_api::trial::{ComparisonStage, RotationStage};
use sluice_api::workload::Kind;

use crate::clock::after;
use crate::member::Member;
use crate::pod::{Life, Pod, ordinal};
use crate::stage::Stage;
use crate::workload::{Owners, Workload};
use crate::{Clock, History, Input, count};

/// How long a controller is given to create the new pod, once it has reason to.
pub(crate) const PATIENCE_SECONDS: u32 = 10;
/// How long a person is given to create again a pod that has no controller.
const BY_HAND_SECONDS: u32 = 60;
/// How long the rest of a pod's admission may take. After that the pod is taken to have been refused.
pub const CLAIM_SECONDS: u32 = 2;

/// The record of a pod that has left.
#[derive(Clone, Debug)]
pub(crate) struct Vacancy<'a> {
    pub record: Replacement,
    pub state: State<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State<'a> {
    /// Its StatefulSet is waiting for an earlier pod.
    Queued,
    Awaited,
    Overdue,
    /// This pod has come in its place, on another revision.
    WrongRevision(&'a str),
    /// A pod has come in its place without the set.
    NotInjected,
}

impl Vacancy<'_> {
    /// Whether no other pod may be taken out.
    pub fn halts(&self) -> bool {
        match self.state {
            State::Queued | State::Awaited => false,
            State::Overdue | State::WrongRevision(_) | State::NotInjected => true,
        }
    }
}

/// When a record's claim lapses. One without a time is an earlier release's, and has lapsed.
fn claim_ends(record: &Replacement) -> Option<Timestamp> {
    Some(after(record.claimed_at?, CLAIM_SECONDS))
}

/// The revisions that only one pod is to have: a rotation's canary, or a probation's control.
pub(crate) fn errands(status: &ConfigMapSetStatus) -> impl Iterator<Item = Id> {
    let canary =
        status.rotation.iter().filter(|it| matches!(it.stage, RotationStage::Canary | RotationStage::Passed));
    let control = status.comparison.iter().filter(|it| it.stage == ComparisonStage::Control);
    canary.map(|it| it.revision).chain(control.map(|it| it.revision))
}

/// Whether a pod has left, and one that is due `revision` has yet to come in its place.
pub(crate) fn is_on_its_way(input: &Input, status: &ConfigMapSetStatus, revision: Id) -> bool {
    let is_serving = |uid: &str| input.serving().any(|(seen, _)| seen.pod.uid == uid);
    status.replacements.iter().any(|it| it.revision == revision && !is_serving(&it.uid))
}

/// A controller whose Events may say why it has not created a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Inquiry {
    /// Its UID.
    pub owner: String,
    /// Earlier Events are about something else.
    pub since: Timestamp,
}

/// The revision for a pod that claims the record now. One that has failed is never given. A superseded one is
/// given only after another set's eviction, and only where this set would have left the pod on it.
pub(crate) fn due(record: &Replacement, status: &ConfigMapSetStatus, history: &History) -> Option<Id> {
    if errands(status).any(|id| id == record.revision) {
        return Some(record.revision);
    }
    let Some(update) = status.update_revision.filter(|_| status.failure.is_none()) else {
        return status.start_revision;
    };
    if history.line(update) == history.line(record.revision) {
        return Some(update);
    }
    let would_have_stayed = record.evicted_by.is_some() && status.start_revision != Some(update);
    let kept = history.head(record.revision).filter(|head| would_have_stayed && head.fate.failure.is_none());
    kept.map(|head| head.id).or(status.start_revision)
}

/// A pod in admission.
pub struct Claimant<'a> {
    /// Its controller's UID.
    pub owner: &'a str,
    pub group: &'a [String],
    /// Empty if the API server has yet to generate it.
    pub name: &'a str,
    /// The `customVersion` that it is pinned to.
    pub version: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// The record is not for such a pod.
    NotFor,
    /// Another pod may be in admission with it.
    Taken,
    Open(Id),
}

/// Whether `pod` may claim a record, given that the evicted pod has left and none has come in its place.
pub fn claim(
    record: &Replacement,
    pod: &Claimant,
    status: &ConfigMapSetStatus,
    history: &History,
    now: Timestamp,
) -> Claim {
    let has_version = |id: &Id| {
        pod.version
            .is_none_or(|it| history.get(*id).is_some_and(|stored| stored.manifest.custom_version == it))
    };
    // Some controllers make up a new name themselves, so only numbered pods are told apart by theirs.
    let goes_by_name =
        record.owner.is_empty() || (ordinal(pod.name).is_some() && ordinal(&record.pod).is_some());
    let is_another = goes_by_name && pod.name != record.pod;
    let is_alike = record.owner == pod.owner && record.group == pod.group && !is_another;
    match due(record, status, history).filter(has_version) {
        // No two pods can have one name, so a second claim under it is a retry.
        Some(_) if is_alike && pod.name != record.pod && is_claimed(record, &Clock::at(now)) => Claim::Taken,
        Some(revision) if is_alike => Claim::Open(revision),
        _ => Claim::NotFor,
    }
}

/// The trial that offers the canary's `place`, its position among the status's templates, and whether a pod may claim it.
pub fn claim_trial<'a>(
    status: &'a ConfigMapSetStatus,
    place: &str,
    now: Timestamp,
) -> Option<(usize, &'a Trial, Claim)> {
    status.templates.iter().enumerate().find_map(|(position, record)| {
        let trial = record.trial.as_ref().filter(|trial| record.canary_place(trial.line) == place)?;
        let is_taken = trial.claimed_at.is_some_and(|at| now < after(at, CLAIM_SECONDS));
        Some((position, trial, if is_taken { Claim::Taken } else { Claim::Open(status.update_revision?) }))
    })
}

/// Whether a pod may be in admission with the record's revision.
pub(crate) fn is_claimed(record: &Replacement, clock: &Clock) -> bool {
    claim_ends(record).is_some_and(|end| !clock.passed(end))
}

/// Looks for the replacements of the pods that have left.
pub(crate) struct Search<'a> {
    pub input: &'a Input<'a>,
    pub members: &'a [Member<'a>],
    pub owners: &'a Owners<'a>,
    /// The revision on which an evicted pod has to come back, or it would be evicted again.
    pub canary: Option<Id>,
    /// The same holds for these, where a line is not enough.
    pub errands: Vec<Id>,
    /// When the attempt began.
    pub started_at: Timestamp,
}

impl<'a> Search<'a> {
    /// The records that are still needed, of pods that are no longer serving.
    pub fn vacancies(&self, before: &[Replacement], clock: &Clock) -> Vec<Vacancy<'a>> {
        if before.is_empty() {
            return Vec::new();
        }
        let lives: HashMap<_, _> = self.pods().map(|pod| (&pod.uid, pod.life)).collect();
        let replaced: HashSet<_> =
            self.input.pods.iter().filter_map(|(it, _)| it.membership.assignment.replaces.as_ref()).collect();
        let is_present = |record: &Replacement| {
            lives.get(&record.uid) == Some(&Life::Serving) || replaced.contains(&record.uid)
        };
        let mut open: Vec<_> = before.iter().filter(|record| !is_present(record)).collect();
        // Where an owner wants fewer pods than it has lost, those that are being admitted keep their records.
        // This set's own come next, so that another set's eviction of a wrong replacement does not end the halt.
        open.sort_by_key(|record| (!is_claimed(record, clock), !record.is_own()));
        let (mut counted, mut matched) = (HashMap::new(), HashSet::new());
        let vacancies = open.into_iter().filter_map(|record| {
            let earlier = counted.entry(record.owner.as_str()).or_default();
            let state = self.state(record, *earlier, &mut matched, clock)?;
            let is_terminating = lives.get(&record.uid) == Some(&Life::Terminating);
            let patience = if record.owner.is_empty() { BY_HAND_SECONDS } else { PATIENCE_SECONDS };
            let expires_at = (state == State::Awaited && !is_terminating)
                .then(|| record.expires_at.unwrap_or(after(clock.now, patience)));
            let state = if expires_at.is_some_and(|at| clock.passed(at)) { State::Overdue } else { state };
            // Whoever has removed the pod may not want another.
            if state == State::Overdue && record.departure == Some(Departure::ByOthers) {
                return None;
            }
            *earlier += 1;
            Some(Vacancy { record: Replacement { expires_at, ..record.clone() }, state })
        });
        vacancies.collect()
    }

    fn pods(&self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.input.pods.iter().map(|(seen, _)| seen.pod)
    }

    /// `None` if the record has served its purpose. `earlier` records of the same owner are still open.
    fn state(
        &self,
        record: &Replacement,
        earlier: u32,
        matched: &mut HashSet<&'a str>,
        clock: &Clock,
    ) -> Option<State<'a>> {
        if record.owner.is_empty() {
            let is_back = self.pods().any(|pod| pod.name == record.pod && pod.uid != record.uid);
            return (!is_back).then_some(State::Awaited);
        }
        let owner = self.owners.get(&record.owner);
        if owner.is_none() && record.owner_kind.is_some() {
            return None;
        }
        let ordinal = owner.filter(|owner| owner.kind == Kind::StatefulSet).and(ordinal(&record.pod));
        let is_wanted = match (owner, ordinal) {
            (Some(owner), Some(ordinal)) => {
                (owner.ordinals.start..owner.ordinals.start + owner.wanted).contains(&ordinal)
                    && self.owners.absent(owner) > 0
                    && !self.pods().any(|pod| pod.name == record.pod && pod.uid != record.uid)
            }
            (Some(owner), None) => self.owners.absent(owner) > earlier,
            (None, _) => record.owner_pods > Some(self.input.census.pods_of(&record.owner) + earlier),
        };
        if is_wanted || is_claimed(record, clock) {
            let must_wait =
                owner.zip(ordinal).is_some_and(|(owner, ordinal)| is_queued(self.input, owner, ordinal));
            return Some(if must_wait { State::Queued } else { State::Awaited });
        }
        let (is_own, is_errand) = (record.is_own(), self.errands.contains(&record.revision));
        match self.newcomer(record, matched) {
            // Replacing it again would go on for as long as the webhook is down.
            Some(new) if new.is_live() => {
                (is_own && record.decided_at >= Some(self.started_at)).then_some(State::NotInjected)
            }
            Some(new) => {
                let line = |id| self.input.history.line(id);
                let is_lost = (is_errand || self.canary.is_some_and(|it| line(it) == line(record.revision)))
                    && !self.runs(new, record);
                (is_own && is_lost).then(|| State::WrongRevision(new.name()))
            }
            // A numbered pod has to come back by name, and an earlier release counted no pods.
            None if owner.is_none() && record.owner_pods.is_none() => Some(State::Awaited),
            None => {
                (is_own && (is_errand || self.canary.is_some()) && strangers(self.input, &record.owner) > 0)
                    .then_some(State::NotInjected)
            }
        }
    }

    /// Whether a new pod has what the record is due. To be assigned it is not enough, as that takes another eviction.
    fn runs(&self, new: &Member, record: &Replacement) -> bool {
        let is_due = |id| match self.errands.contains(&record.revision) {
            true => id == record.revision,
            false => self.input.history.line(id) == self.input.history.line(record.revision),
        };
        is_due(new.seen.membership.injected.start) || (is_due(new.revision) && new.stage == Stage::Confirmed)
    }

    /// A pod that the controller has made since the eviction, and that no hub gave a record to.
    fn newcomer(&self, record: &Replacement, matched: &mut HashSet<&'a str>) -> Option<&'a Member<'a>> {
        // A pod's creation time has whole seconds only.
        let decided = record.decided_at.map_or(i64::MIN, Timestamp::as_second);
        let candidates = self.members.iter().filter(|member| {
            let pod = member.seen.pod;
            is_owned_by(pod, &record.owner)
                && !matched.contains(member.uid())
                && member.seen.membership.assignment.replaces.is_none()
                && if pod.ordinal().is_some() {
                    pod.name == record.pod
                } else {
                    pod.created.as_second() >= decided
                }
        });
        let new = candidates.max_by_key(|member| (self.runs(member, record), member.seen.pod.created))?;
        matched.insert(new.uid());
        Some(new)
    }
}

/// Whether the controller of `pod` would not replace it now, because it waits for an earlier pod.
pub(crate) fn would_be_queued(input: &Input, pod: &Pod) -> bool {
    let Some((owner, ordinal)) = pod.owner.as_ref().zip(pod.ordinal()) else { return false };
    input.workloads.iter().any(|workload| workload.uid == owner.uid && is_queued(input, workload, ordinal))
}

fn is_queued(input: &Input, owner: &Workload, ordinal: u32) -> bool {
    let is_up = |pod: &&Pod| pod.ready && pod.ordinal() < Some(ordinal);
    let earlier = ordinal.saturating_sub(owner.ordinals.start);
    owner.ordinals.ordered
        && count(injected(input, &owner.uid).filter(is_up)) + strangers(input, &owner.uid) < earlier
}

/// The owner's serving pods that have the set.
fn injected<'a>(input: &Input<'a>, owner: &'a str) -> impl Iterator<Item = &'a Pod> + use<'a> {
    let pods = input.pods.iter().map(|(seen, _)| seen.pod);
    pods.filter(|pod| pod.life == Life::Serving && is_owned_by(pod, owner))
}

/// How many do not.
fn strangers(input: &Input, owner: &str) -> u32 {
    input.census.pods_of(owner).saturating_sub(count(injected(input, owner)))
}

fn is_owned_by(pod: &Pod, uid: &str) -> bool {
    pod.owner.as_ref().is_some_and(|owner| owner.uid == uid)
}
