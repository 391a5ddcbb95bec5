//! How one serving pod of a set is doing: its stage, whether it is available, and if not, why.

use jiff::Timestamp;
use sluice_api::pod::{Assignment, Outage};
use sluice_api::revision::Id;
use sluice_api::spec::{Activation, Delivery, UpdateStrategy};
use sluice_api::status::Reservation;

use crate::clock::after;
use crate::pod::{Container, State};
use crate::release::Tie;
use crate::siblings::Siblings;
use crate::stage::{Observed, Stage};
use crate::{Clock, restart, trouble};

#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub seen: Observed<'a>,
    pub siblings: &'a Siblings,
    /// The revision and number of the assignment, or of a reservation that will replace it.
    pub revision: Id,
    pub number: u32,
    pub stage: Stage,
    /// Ready for `minReadySeconds`, with no move of this set under way.
    pub available: bool,
    /// It has refused its revision, crashes, or has been unready for too long.
    pub broken: bool,
    pub tie: Tie,
    /// Its revision is a rotation's that is not in force.
    pub has_untried_values: bool,
    /// Why it is unavailable, leaving aside a reservation and other sets' moves.
    outage: Option<Outage>,
    /// Its assigned revision has been on every pod.
    proven: bool,
}

impl<'a> Member<'a> {
    pub fn new(
        seen: Observed<'a>,
        siblings: &'a Siblings,
        reserved: Option<&Reservation>,
        proven: bool,
        strategy: &UpdateStrategy,
        clock: &Clock,
    ) -> Self {
        let Observed { pod, membership, .. } = seen;
        let (stage, number) = (seen.stage(), membership.assignment.number);
        let accepted = if number > 0 { seen.answer().and_then(|report| report.since) } else { None };
        let ready_since = accepted.unwrap_or_default().max(pod.ready_changed);
        let available = !stage.is_moving()
            && !stage.is_refused()
            && pod.ready
            && clock.elapsed(ready_since, strategy.min_ready_seconds)
            && !restart::may_restart_again(pod, clock);
        let revision = membership.revision;
        let mut member = Self {
            seen,
            siblings,
            revision,
            number,
            stage,
            available,
            broken: false,
            tie: Tie::None,
            has_untried_values: false,
            outage: None,
            proven,
        };
        member.outage = (!available).then(|| member.cause(accepted, strategy));
        if let Some(reserved) = reserved.filter(|reserved| reserved.number > number) {
            (member.revision, member.number) = (reserved.revision, reserved.number);
            (member.stage, member.available) = (Stage::Reserved, false);
        }
        member.broken = member.stage.is_refused() || (!pod.ready && member.is_failing(strategy, clock));
        member
    }

    pub fn name(&self) -> &'a str {
        &self.seen.pod.name
    }

    pub fn uid(&self) -> &'a str {
        &self.seen.pod.uid
    }

    /// Its controller's UID.
    pub fn owner(&self) -> Option<&'a str> {
        Some(&self.seen.pod.owner.as_ref()?.uid)
    }

    pub fn activation(&self) -> Activation {
        self.seen.membership.activation()
    }

    /// Whether it reads its sources live, and so has every edit of them whatever it is assigned.
    pub fn is_live(&self) -> bool {
        self.seen.membership.injected.live
    }

    /// Whether it is live and has gone down since an edit, which it has and may be failing on. One that has never
    /// been Ready and has not crashed may be a standby.
    pub fn may_fail_on_an_edit_of(&self, edited_at: Timestamp) -> bool {
        let pod = self.seen.pod;
        self.is_live()
            && pod.ready_changed.as_second() >= edited_at.as_second()
            && (trouble::was_ready(pod) || trouble::last_crash(&self.seen).is_some())
    }

    /// Whether an assignment would take effect: its agent is connected, or it needs none.
    pub fn is_reachable(&self) -> bool {
        self.seen.connected || self.seen.membership.delivery() == Delivery::Kubelet
    }

    /// P3: the pod has confirmed an assignment of `revision`, and is Ready.
    pub fn is_updated_to(&self, revision: Id) -> bool {
        self.revision == revision && self.stage == Stage::Confirmed && self.seen.pod.ready
    }

    /// Whether it was created on its revision, and has neither been Ready nor crashed yet. A pod that has been
    /// Ready turned unready after its containers started.
    pub fn is_in_its_first_start(&self) -> bool {
        let Observed { pod, membership, .. } = self.seen;
        let is_coming_up =
            |it: &Container| !it.runs_once && it.started().is_none_or(|at| at >= pod.ready_changed);
        membership.injected.start == self.revision
            && !pod.ready
            && pod.containers.iter().all(|it| it.restarts == 0 && it.state != State::Crashed)
            && pod.containers.iter().any(is_coming_up)
    }

    /// When the pod was given its revision.
    pub fn assigned_at(&self) -> Timestamp {
        if self.number == 0 { self.seen.pod.created } else { self.seen.membership.assignment.at }
    }

    /// Since when a Ready pod has had its revision with no crash and no spell of unreadiness.
    pub fn healthy_since(&self) -> Timestamp {
        let pod = self.seen.pod;
        let starts = pod.containers.iter().filter_map(Container::started);
        starts.fold(pod.ready_changed.max(self.assigned_at()), Timestamp::max)
    }

    /// The highest ordinal goes first, then the oldest pod.
    pub fn order_among_equals(&self) -> impl Ord + use<'a> {
        let pod = self.seen.pod;
        (std::cmp::Reverse(pod.ordinal()), pod.created, pod.name.as_str())
    }

    /// Why the pod counts as unavailable, by any set's doing.
    pub fn outage(&self) -> Option<Outage> {
        let reserved = (self.stage == Stage::Reserved).then_some(Outage::Move);
        self.outage.or(reserved).or(self.siblings.moving)
    }

    /// Whether it is marked unready though its containers last were ready, and no move is draining it.
    pub fn is_silent(&self) -> bool {
        let (pod, is_moving) = (self.seen.pod, self.stage.is_moving() || self.siblings.moving.is_some());
        !pod.ready && !is_moving && pod.containers.iter().all(|it| it.ready)
    }

    /// Whether that has lasted, or the pod is about to be removed.
    pub fn is_lost(&self) -> bool {
        self.seen.pod.disrupted || (self.broken && self.is_silent())
    }

    /// Makes a broken pod that may stay down for days count like one with a fault of its own.
    pub fn write_off(&mut self) {
        if self.broken && self.stage != Stage::Reserved {
            self.outage = Some(Outage::Unrelated);
        }
    }

    /// Whether another set is still finding out what its own change does to the pod.
    pub fn is_on_trial(&self, clock: &Clock) -> bool {
        let until = match self.seen.pod.ready {
            true => self.siblings.trial_ends,
            false => self.siblings.blame_due.filter(|_| self.proven),
        };
        until.is_some_and(|until| !clock.passed(until))
    }

    /// Whether an unready pod has had all the time that a start may take.
    pub fn stays_down(&self, strategy: &UpdateStrategy, clock: &Clock) -> bool {
        let pod = self.seen.pod;
        let allowance = pod.containers.iter().map(|container| container.allowance).max().unwrap_or(0);
        !pod.ready
            && (pod.unschedulable
                || clock.elapsed(after(pod.ready_changed, allowance), strategy.unhealthy_seconds))
    }

    /// Whether it has replaced a pod that was down for a reason of its own, as a standby is.
    pub fn inherits_an_outage(&self) -> bool {
        let membership = self.seen.membership;
        membership.may_need_replacing()
            && membership.assignment.replaces.is_some()
            && !membership.assignment.healthy
    }

    /// A pod that goes down is put down to its last move if that revision is unproven, or if it happens soon.
    fn cause(&self, accepted: Option<Timestamp>, strategy: &UpdateStrategy) -> Outage {
        let Observed { pod, membership, .. } = self.seen;
        let Assignment { number, at, healthy, unavailable, .. } = membership.assignment;
        let was_unrelated = unavailable.map_or(!healthy, |before| before == Outage::Unrelated);
        let soon = strategy.min_ready_seconds.saturating_add(strategy.unhealthy_seconds);
        let by_move = match self.stage {
            Stage::Refused(_) => true,
            stage if stage.is_moving() => !was_unrelated || pod.ready,
            _ if self.siblings.moving == Some(Outage::Move) => true,
            _ if pod.sets.iter().any(|it| it.assignment.healthy) && self.siblings.trial_ends.is_some() => {
                true
            }
            _ if self.inherits_an_outage() && !pod.ready => false,
            _ if number == 0 || self.stage == Stage::Reset => false,
            _ if was_unrelated && !pod.ready && pod.ready_changed <= at => false,
            _ => !self.proven || pod.ready_changed <= after(accepted.unwrap_or(at), soon),
        };
        if by_move { Outage::Move } else { Outage::Unrelated }
    }

    fn is_failing(&self, strategy: &UpdateStrategy, clock: &Clock) -> bool {
        let pod = self.seen.pod;
        let crashes = |it: &Container| {
            it.state == State::Crashed && it.restarts > 0 && !self.seen.is_being_replaced(it)
        };
        let fails_a_readiness_gate = || {
            matches!(self.stage, Stage::Confirmed | Stage::Unconfirmed | Stage::Replacing)
                && self.siblings.moving.is_none()
                && pod.containers.iter().all(|container| container.ready)
                && clock.elapsed(pod.ready_changed, strategy.unhealthy_seconds)
        };
        pod.containers.iter().any(crashes)
            || self.unready_container(pod.ready_changed, strategy, clock).is_some()
            || fails_a_readiness_gate()
    }

    /// A container that has been running unready for too long, counting from `since` at the earliest.
    pub fn unready_container(
        &self,
        since: Timestamp,
        strategy: &UpdateStrategy,
        clock: &Clock,
    ) -> Option<&'a Container> {
        let listed = &self.seen.membership.injected.containers;
        self.seen.pod.containers.iter().find(|container| {
            !container.ready
                && (!container.runs_once || listed.contains(&container.name))
                && !self.seen.is_being_replaced(container)
                && container.started().is_some_and(|started| {
                    clock.elapsed(after(started, container.allowance).max(since), strategy.unhealthy_seconds)
                })
        })
    }

    /// The record of a move. A pod that an earlier unproven revision has hurt still counts as having been
    /// healthy, so that a second bad revision is blamed like the first.
    pub fn assignment(&self, number: u32, unchanged: Vec<String>, now: Timestamp) -> Assignment {
        let Observed { pod, membership, .. } = self.seen;
        let (before, is_moving) = (&membership.assignment, self.seen.stage().is_moving());
        let restarted = pod.containers.iter().filter(|container| container.restarts > 0);
        let unavailable = match self.outage {
            _ if is_moving && !self.broken => before.unavailable,
            _ if pod.ready && !self.broken => None,
            outage => outage,
        };
        Assignment {
            number,
            at: now,
            began: (before.number > 0 && self.seen.stage() != Stage::Confirmed).then(|| before.start()),
            healthy: pod.ready || (before.healthy && (!self.proven || is_moving)),
            unavailable,
            unchanged,
            restarts: restarted.map(|container| (container.name.clone(), container.restarts)).collect(),
            ..Assignment::default()
        }
    }
}
