//! When a pod's restart is due, and when it is over. [`crate::image`] makes the edit.

use jiff::Timestamp;
use sluice_api::pod_status::Phase;
use sluice_api::spec::Effect;

use crate::Clock;
use crate::member::{Member, Observed, answer};
use crate::pod::{Container, Membership, Pod, State};

/// What the leader has to do for a pod's restart.
#[derive(Debug, PartialEq)]
pub enum Due<'a> {
    /// The agent has drained the pod and swapped the files.
    Restart { request: &'a str },
    /// The new references cannot be pulled.
    Restore { error: &'a str },
}

pub fn due<'a>(seen: &Observed<'a>) -> Option<Due<'a>> {
    let Observed { pod, membership, report, .. } = *seen;
    if membership.injected.effect != Effect::ReStart {
        return None;
    }
    let done = membership.restart.as_ref();
    let asking = answer(membership, report).filter(|report| {
        matches!(report.phase, Phase::Restarting | Phase::Refused)
            && !report.restart_request.is_empty()
            && done.is_none_or(|done| done.request != report.restart_request)
    });
    // The kubelet would restart the instance that an earlier edit is about to bring, with no drain.
    let under_way = done.filter(|done| done.pull_error.is_none()).is_some_and(|done| {
        let mut startable = pod.containers.iter().filter(|it| !matches!(it.state, State::PullFailed(_)));
        startable.any(|old| old.id.is_some() && old.id.as_ref() == done.replaced.get(&old.name))
    });
    if let Some(report) = asking.filter(|_| seen.connected && !under_way) {
        return Some(Due::Restart { request: &report.restart_request });
    }
    let done = done.filter(|done| done.pull_error.is_none())?;
    pod.containers.iter().filter(|container| done.replaced.contains_key(&container.name)).find_map(
        |container| {
            if let State::PullFailed(error) = &container.state { Some(Due::Restore { error }) } else { None }
        },
    )
}

/// A restart whose containers are ready and are not those that the edit found. Only the agent knows when it
/// swapped the files, so it is for the agent to say whether they started after that.
#[derive(Debug, PartialEq)]
pub struct Completed<'a> {
    pub request: &'a str,
    pub oldest_start: Option<Timestamp>,
    /// A container that the status did not show yet was not edited.
    pub all_edited: bool,
}

/// The pod's own readiness says nothing here: it stays true through the grace period.
pub fn completed<'a>(pod: &Pod, membership: &'a Membership) -> Option<Completed<'a>> {
    let done = membership.restart.as_ref()?;
    let listed = || pod.listed(membership);
    listed().all(|it| it.ready && it.id.as_ref() != done.replaced.get(&it.name)).then(|| Completed {
        request: &done.request,
        oldest_start: listed().filter_map(Container::started).min(),
        all_edited: listed().all(|it| done.replaced.contains_key(&it.name)),
    })
}

/// Whether Services have had `drain_seconds` to drop a pod that the API server has shown as unready since
/// `unready_since`. The agent counts from its probe, and cannot tell how long the kubelet took to pass that
/// on. A pod that stays Ready, because something has replaced the probe, is not waited for without end.
pub fn is_drained(
    seen: &Observed,
    drain_seconds: u32,
    unready_since: Option<Timestamp>,
    clock: &Clock,
) -> bool {
    const PATIENCE_SECONDS: u32 = 30;
    let asked = seen.report.and_then(|report| report.since).unwrap_or_default();
    drain_seconds == 0
        || seen.pod.containers.iter().any(|container| !container.ready)
        || unready_since.is_some_and(|since| clock.elapsed(since, drain_seconds))
        || clock.elapsed(asked, drain_seconds.saturating_add(PATIENCE_SECONDS))
}

/// Whether the kubelet may still be about to replace a container. No status says which edit an instance was
/// started from, but one from before the edit does not outlive the pod's grace period.
pub fn is_on_probation(pod: &Pod, clock: &Clock) -> bool {
    pod.sets.iter().filter_map(|membership| membership.restart.as_ref()).any(|done| {
        let replaced = pod.containers.iter().filter(|container| done.replaced.contains_key(&container.name));
        let latest_start = replaced.filter_map(Container::started).max();
        latest_start
            .zip(done.probation_seconds)
            .is_some_and(|(start, seconds)| !clock.elapsed(start, seconds))
    })
}

/// Why the rollout is halted, while a pod is down because of a pull error.
pub(crate) fn pull_error(member: &Member) -> Option<String> {
    let Observed { pod, membership, .. } = member.seen;
    let error = membership.restart.as_ref()?.pull_error.as_ref()?;
    let is_down = pod.listed(membership).any(|container| container.started().is_none());
    (is_down && member.progress == crate::member::Progress::InFlight).then(|| {
        format!(
            "pod {} could not pull its image to restart, and has its original reference again: {error}",
            pod.name
        )
    })
}
