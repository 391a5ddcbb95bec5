//! Where one pod stands in one set: what it was assigned, what it has confirmed, and how it is doing.

use jiff::Timestamp;
use sluice_api::condition::Reason;
use sluice_api::pod::Assignment;
use sluice_api::pod_status::{Phase, PodReport};
use sluice_api::revision::Id;
use sluice_api::spec::{Effect, UpdateStrategy};
use sluice_api::status::Reservation;

use crate::clock::after;
use crate::pod::{Container, Membership, Pod, State};
use crate::{Clock, restart, words};

/// A pod of a set, as the caches show it.
#[derive(Clone, Copy, Debug)]
pub struct Observed<'a> {
    pub pod: &'a Pod,
    pub membership: &'a Membership,
    pub report: Option<&'a PodReport>,
    /// A live hub holds the agent's stream.
    pub connected: bool,
    /// Another set is moving the pod.
    pub moving_elsewhere: bool,
    /// Why the pod cannot be restarted.
    pub obstacle: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The pod runs what it started on, but has not said so.
    Unconfirmed,
    InFlight,
    Confirmed,
    Refused,
}

#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub seen: Observed<'a>,
    /// The revision and number of the assignment, or of a reservation that will replace it.
    pub revision: Id,
    pub number: u32,
    pub reserved: bool,
    pub progress: Progress,
    /// Ready for `minReadySeconds`, with no move under way. Any other pod uses up the budget.
    pub available: bool,
    /// It has refused its revision, crashes, or has been unready for too long.
    pub broken: bool,
}

impl Progress {
    pub fn of(pod: &Pod, membership: &Membership, report: Option<&PodReport>) -> Self {
        let Membership { injected, revision, assignment, .. } = membership;
        if injected.effect == Effect::RollingUpdate {
            return Self::Confirmed;
        }
        let Some(report) = answer(membership, report) else {
            let never_moved = assignment.number == 0 && *revision == injected.start;
            return if never_moved { Self::Unconfirmed } else { Self::InFlight };
        };
        // The report can overtake the pod's own status, which would still show the old containers as Ready.
        let lagging = membership.restart.as_ref().is_some_and(|restart| {
            let is_old = |c: &Container| c.ready && c.id.as_ref() == restart.replaced.get(&c.name);
            restart.request == report.restart_request && pod.listed(membership).any(is_old)
        });
        match report.phase {
            Phase::Accepted if lagging => Self::InFlight,
            Phase::Accepted if report.accepted_revision == Some(*revision) => Self::Confirmed,
            Phase::Refused => Self::Refused,
            _ => Self::InFlight,
        }
    }
}

/// Whether the restart on the pod's record is the one that the report last asked for.
fn restarted_for(report: &PodReport, membership: &Membership) -> bool {
    membership.restart.as_ref().is_some_and(|restart| restart.request == report.restart_request)
}

/// The report, if it is about the pod's present assignment.
pub fn answer<'a>(membership: &Membership, report: Option<&'a PodReport>) -> Option<&'a PodReport> {
    report.filter(|report| {
        report.assignment == membership.assignment.number
            && report.assigned_revision == Some(membership.revision)
    })
}

impl<'a> Member<'a> {
    pub fn new(
        seen: Observed<'a>,
        reserved: Option<&Reservation>,
        strategy: &UpdateStrategy,
        clock: &Clock,
    ) -> Self {
        let Observed { pod, membership, report, .. } = seen;
        let reserved = reserved.filter(|reserved| reserved.number > membership.assignment.number);
        let progress =
            if reserved.is_some() { Progress::InFlight } else { Progress::of(pod, membership, report) };
        let accepted = report.and_then(|report| report.since).filter(|_| membership.assignment.number > 0);
        let ready_since = accepted.map_or(pod.ready_changed, |accepted| accepted.max(pod.ready_changed));
        let settled = matches!(progress, Progress::Confirmed | Progress::Unconfirmed);
        let mut member = Self {
            seen,
            revision: reserved.map_or(membership.revision, |reserved| reserved.revision),
            number: reserved.map_or(membership.assignment.number, |reserved| reserved.number),
            reserved: reserved.is_some(),
            progress,
            available: settled
                && pod.ready
                && clock.elapsed(ready_since, strategy.min_ready_seconds)
                && !restart::is_on_probation(pod, clock),
            broken: progress == Progress::Refused,
        };
        if !pod.ready {
            let held_by_gate = || {
                settled
                    && pod.containers.iter().all(|container| container.ready)
                    && clock.elapsed(pod.ready_changed, strategy.unhealthy_seconds)
            };
            member.broken |= pod
                .containers
                .iter()
                .any(|c| c.state == State::Crashed && c.restarts > 0 && !member.is_restarting(c))
                || member.stuck(pod.ready_changed, strategy, clock).is_some()
                || held_by_gate();
        }
        member
    }

    pub fn name(&self) -> &'a str {
        &self.seen.pod.name
    }

    pub fn effect(&self) -> Effect {
        self.seen.membership.injected.effect
    }

    /// P3: the pod has confirmed an assignment of `revision`, and is Ready.
    pub fn is_updated_to(&self, revision: Id) -> bool {
        self.revision == revision && self.progress == Progress::Confirmed && self.seen.pod.ready
    }

    /// When the pod was given its revision.
    pub fn assigned_at(&self) -> Timestamp {
        if self.number == 0 { self.seen.pod.created } else { self.seen.membership.assignment.at }
    }

    /// Whether Sluice is replacing this very instance of the container.
    fn is_restarting(&self, container: &Container) -> bool {
        let restart = self.seen.membership.restart.as_ref();
        container.id.is_some()
            && restart.and_then(|restart| restart.replaced.get(&container.name)) == container.id.as_ref()
    }

    /// A container that has been running unready for too long, counting from `since` at the earliest.
    fn stuck(&self, since: Timestamp, strategy: &UpdateStrategy, clock: &Clock) -> Option<&'a Container> {
        let listed = &self.seen.membership.injected.containers;
        self.seen.pod.containers.iter().find(|container| {
            let judged = !container.ready && (!container.runs_once || listed.contains(&container.name));
            container.started().filter(|_| judged && !self.is_restarting(container)).is_some_and(|started| {
                clock.elapsed(after(started, container.allowance).max(since), strategy.unhealthy_seconds)
            })
        })
    }

    /// What this pod holds against the revision that it is assigned.
    pub fn accusation(&self, strategy: &UpdateStrategy, clock: &Clock) -> Option<(Reason, String)> {
        let Observed { pod, membership, report, connected, .. } = self.seen;
        let report = answer(membership, report).filter(|_| !self.reserved);
        if let Some(report) = report.filter(|_| self.progress == Progress::Refused) {
            let why = words::excerpt(&report.message, 512);
            return Some((Reason::Refused, format!("pod {} refused it: {why}", pod.name)));
        }
        let in_effect_since = match self.effect() {
            Effect::RollingUpdate => pod.created,
            effect => {
                let report = report.filter(|report| report.delivered_revision == Some(self.revision))?;
                let awaits_restart = effect == Effect::ReStart
                    && report.phase != Phase::Accepted
                    && !restarted_for(report, membership)
                    && membership.assignment.replaces.is_none();
                (membership.assignment.healthy && connected && !awaits_restart)
                    .then_some(membership.assignment.at)?
            }
        };
        if pod.disrupted || pod.ready || self.seen.moving_elsewhere {
            return None;
        }
        let crashing = pod.containers.iter().find(|container| {
            let before = membership.assignment.restarts.get(&container.name).copied().unwrap_or(0);
            let ours = membership
                .restart
                .as_ref()
                .is_some_and(|restart| restart.replaced.contains_key(&container.name));
            container.state == State::Crashed
                && container.restarts > before + u32::from(ours)
                && !self.is_restarting(container)
        });
        if let Some(container) = crashing {
            let message = format!("container {} of pod {} keeps crashing on it", container.name, pod.name);
            return Some((Reason::CrashLooping, message));
        }
        let container = self.stuck(pod.ready_changed.max(in_effect_since), strategy, clock)?;
        let seconds = strategy.unhealthy_seconds;
        let message =
            format!("container {} of pod {} was unready on it for {seconds}s", container.name, pod.name);
        Some((Reason::Unhealthy, message))
    }

    /// The record of the reserved move. A pod that an earlier unproven revision has hurt still counts
    /// as having been healthy, so that a second bad revision is blamed like the first.
    pub fn assignment(&self, number: u32, on_current: bool, now: Timestamp) -> Assignment {
        let Observed { pod, membership, report, .. } = self.seen;
        let unsettled = !on_current || Progress::of(pod, membership, report) == Progress::InFlight;
        let restarted = pod.containers.iter().filter(|container| container.restarts > 0);
        Assignment {
            number,
            at: now,
            healthy: pod.ready || (membership.assignment.healthy && unsettled),
            restarts: restarted.map(|container| (container.name.clone(), container.restarts)).collect(),
            replaces: None,
            traceparent: None,
        }
    }
}
