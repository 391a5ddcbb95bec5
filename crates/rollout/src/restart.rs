//! A restart in place: which containers it is for, and what their agent is told.

use jiff::Timestamp;

use crate::Clock;
use crate::pod::{Container, Pod};
use crate::stage::Observed;

/// The containers that the pod's assignment restarts. After a reboot that is all of them, since the leader
/// compared the files with others than the pod now has.
pub fn containers<'a>(seen: &Observed<'a>) -> impl Iterator<Item = &'a String> + Clone + use<'a> {
    let was_reset = seen.report.is_some_and(|report| report.lost_assignment.is_some());
    let membership = seen.membership;
    let all = membership.injected.containers.iter();
    all.filter(move |name| was_reset || !membership.assignment.unchanged.contains(name))
}

/// The latest request that the kubelet has been given. The agent no longer withdraws that one.
pub fn started<'a>(seen: &Observed<'a>) -> Option<&'a str> {
    let done = seen.membership.restart.as_ref()?;
    (!seen.membership.edit_undone).then_some(&done.request)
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
pub fn completed<'a>(seen: &Observed<'a>) -> Option<Completed<'a>> {
    let (done, names) = (seen.membership.restart.as_ref()?, containers(seen));
    let restarted = || seen.pod.containers.iter().filter(|it| names.clone().any(|name| *name == it.name));
    restarted().all(|it| it.ready && it.id.as_ref() != done.replaced.get(&it.name)).then(|| Completed {
        request: &done.request,
        oldest_start: restarted().filter_map(Container::started).min(),
        all_edited: restarted().all(|it| done.replaced.contains_key(&it.name)),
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
pub(crate) fn may_restart_again(pod: &Pod, clock: &Clock) -> bool {
    pod.sets.iter().filter_map(|membership| membership.restart.as_ref()).any(|done| {
        let replaced = pod.containers.iter().filter(|container| done.replaced.contains_key(&container.name));
        let latest_start = replaced.filter_map(Container::started).max();
        latest_start
            .zip(done.probation_seconds)
            .is_some_and(|(start, seconds)| !clock.elapsed(start, seconds))
    })
}
