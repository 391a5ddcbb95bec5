//! A pod's stage in its move. The leader, the hub and the plugin all go by [`Observed::stage`], which reads it
//! from the pod's records and its agent's report. `docs/architecture.md` has the diagram.

use sluice_api::pod_status::{Phase, PodReport};
use sluice_api::spec::{Activation, Delivery};

use crate::pod::{Container, Membership, Pod, State};

/// One set on one pod, as the caches show it.
#[derive(Clone, Copy, Debug)]
pub struct Observed<'a> {
    pub pod: &'a Pod,
    pub membership: &'a Membership,
    pub report: Option<&'a PodReport>,
    /// A live hub holds the agent's stream.
    pub connected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// No move is under way, but the pod has not said what it runs.
    Unconfirmed,
    Confirmed,
    /// The status has a move for it that the pod does not show yet.
    Reserved,
    /// It is assigned the revision, and its agent is at work or has not answered.
    Applying,
    /// It is out of its Services before a restart.
    Draining,
    Restarting(Restart),
    /// Only a new pod can have its revision, and it has yet to be detached, evicted or deleted.
    Replacing,
    /// It has put its old files back, and may need a restart on them.
    Refused(Option<Restart>),
    /// A reboot has put it back on its starting revision. It may not drain before its next assignment.
    Reset,
    /// Its restart could not be carried out. It may not drain before its next assignment.
    Suspended,
}

/// How far a restart is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    /// The agent has asked, but the kubelet has yet to act on an earlier edit. It would restart the container
    /// from that edit again, with no drain.
    Queued,
    Requested,
    /// The images are edited, and the agent has yet to confirm the new containers.
    Edited,
    /// Admission has turned the edit back.
    Undone,
    /// The edited references cannot be pulled.
    PullFailed,
    /// The original references are back, and a container is still down.
    Restored,
}

impl Stage {
    /// Whether a move is under way, which uses up the budget.
    pub fn is_moving(self) -> bool {
        match self {
            Self::Reserved | Self::Applying | Self::Draining | Self::Restarting(_) | Self::Replacing => true,
            Self::Unconfirmed | Self::Confirmed | Self::Refused(_) | Self::Reset | Self::Suspended => false,
        }
    }

    pub fn is_refused(self) -> bool {
        matches!(self, Self::Refused(_))
    }

    /// Whether the pod lacks its revision, and waits to be assigned it again.
    pub fn awaits_assignment(self) -> bool {
        matches!(self, Self::Reset | Self::Suspended)
    }

    pub fn restart(self) -> Option<Restart> {
        match self {
            Self::Restarting(restart) => Some(restart),
            Self::Refused(restart) => restart,
            _ => None,
        }
    }
}

impl<'a> Observed<'a> {
    /// Any stage but [`Stage::Reserved`], which only the set's status shows.
    pub fn stage(&self) -> Stage {
        let Membership { revision, assignment, .. } = self.membership;
        if assignment.keeps.is_some() {
            return Stage::Replacing;
        }
        if self.membership.delivery() == Delivery::Kubelet {
            return Stage::Confirmed;
        }
        let Some(report) = self.answer() else { return self.unanswered_stage() };
        match (report.phase, self.restart(report)) {
            (Phase::Refused, restart) => Stage::Refused(restart),
            (_, Some(restart)) => Stage::Restarting(restart),
            (Phase::Accepted, None) if report.accepted_revision != Some(*revision) => Stage::Applying,
            // The node may have rebooted since the report, and the agent cannot tell us.
            (Phase::Accepted, None) if !self.connected && self.pod.seeded > report.since => {
                Stage::Unconfirmed
            }
            (Phase::Accepted, None) => Stage::Confirmed,
            (Phase::Applying, None) if assignment.suspended => Stage::Suspended,
            (Phase::Applying | Phase::Restarting, None) => Stage::Applying,
            (Phase::Draining, None) => Stage::Draining,
        }
    }

    /// The report, if it is about the pod's present assignment.
    pub fn answer(&self) -> Option<&'a PodReport> {
        let Membership { revision, assignment, .. } = self.membership;
        self.report.filter(|it| it.assignment == assignment.number && it.assigned_revision == Some(*revision))
    }

    /// Why an edited reference cannot be pulled.
    pub fn pull_failure(&self) -> Option<&'a str> {
        let done = self.membership.restart.as_ref().filter(|done| done.pull_error.is_none())?;
        self.pod.containers.iter().find_map(|container| match &container.state {
            State::PullFailed(error) if done.replaced.contains_key(&container.name) => Some(error.as_str()),
            _ => None,
        })
    }

    /// Whether the latest edit is meant to replace this very instance of the container.
    pub fn is_being_replaced(&self, container: &Container) -> bool {
        let found = self.membership.restart.as_ref().and_then(|done| done.replaced.get(&container.name));
        found.is_some() && found == container.id.as_ref() && !self.membership.edit_undone
    }

    fn unanswered_stage(&self) -> Stage {
        let Membership { injected, revision, assignment, .. } = self.membership;
        let is_reset = |report: &PodReport| {
            report.lost_assignment >= Some(assignment.number) && report.accepted_revision != Some(*revision)
        };
        if self.pull_failure().is_some() {
            Stage::Restarting(Restart::PullFailed)
        } else if self.membership.activation() == Activation::Restart && self.report.is_some_and(is_reset) {
            Stage::Reset
        } else if assignment.number == 0 && *revision == injected.start {
            Stage::Unconfirmed
        } else {
            Stage::Applying
        }
    }

    fn restart(&self, report: &PodReport) -> Option<Restart> {
        let (done, containers) = (self.membership.restart.as_ref(), || self.pod.containers.iter());
        let is_answered = done.is_some_and(|done| done.request == report.restart_request);
        let is_restored = done.is_some_and(|done| done.pull_error.is_some());
        let is_asking =
            matches!(report.phase, Phase::Restarting | Phase::Refused) && !report.restart_request.is_empty();
        if is_asking && !is_answered {
            let is_coming =
                |it: &Container| self.is_being_replaced(it) && !matches!(it.state, State::PullFailed(_));
            return Some(if !is_restored && containers().any(is_coming) {
                Restart::Queued
            } else {
                Restart::Requested
            });
        }
        if self.pull_failure().is_some() {
            return Some(Restart::PullFailed);
        }
        // The report can overtake the pod's own status, which still shows the old containers as Ready.
        let is_lagging = || containers().any(|it| it.ready && self.is_being_replaced(it));
        let is_down = || self.pod.listed(self.membership).any(|it| it.started().is_none());
        match report.phase {
            _ if !is_answered => None,
            Phase::Restarting | Phase::Refused if self.membership.edit_undone => Some(Restart::Undone),
            Phase::Restarting if is_restored && is_down() => Some(Restart::Restored),
            Phase::Restarting => Some(Restart::Edited),
            Phase::Accepted if is_lagging() => Some(Restart::Edited),
            Phase::Accepted | Phase::Refused | Phase::Applying | Phase::Draining => None,
        }
    }
}

/// The report's `lostAssignment` once the agent has said that it is at `phase` of `assignment`. An agent never
/// goes back to a lower number, unless it has lost its state.
pub fn lost_assignment(before: &PodReport, assignment: u32, phase: Phase) -> Option<u32> {
    if assignment < before.assignment {
        return before.lost_assignment.max(Some(before.assignment));
    }
    before.lost_assignment.filter(|lost| assignment < *lost || phase != Phase::Accepted)
}
