//! Whether what has gone wrong in a pod is the fault of the revision that it is assigned.

use jiff::Timestamp;
use sluice_api::condition::Reason;
use sluice_api::spec::{Activation, UpdateStrategy};
use sluice_api::words;

use crate::Clock;
use crate::member::Member;
use crate::pod::{Container, State};
use crate::siblings::Suspect;
use crate::stage::{Observed, Restart, Stage};

/// The reason for which this pod fails its revision, and a sentence.
pub fn failure(member: &Member, strategy: &UpdateStrategy, clock: &Clock) -> Option<(Reason, String)> {
    let pod = member.seen.pod;
    if member.stage.is_refused() {
        let why = words::excerpt(&member.seen.answer()?.message, 512);
        return Some((Reason::Refused, format!("pod {} refused it: {why}", pod.name)));
    }
    if pod.disrupted || pod.ready || is_anothers_doing(member) {
        return None;
    }
    // Another set may have taken a bad revision back since, and the pod needs time to recover from that.
    let last_move = pod.sets.iter().map(|it| it.assignment.at).max().unwrap_or_default();
    let since = in_effect_since(member)?.max(last_move).max(pod.ready_changed);
    if let Some(container) = pod.containers.iter().find(|container| keeps_crashing(&member.seen, container)) {
        let message = format!("container {} of pod {} keeps crashing on it", container.name, pod.name);
        return Some((Reason::CrashLooping, message));
    }
    let (container, seconds) =
        (member.unready_container(since, strategy, clock)?, strategy.unhealthy_seconds);
    let message =
        format!("container {} of pod {} was unready on it for {seconds}s", container.name, pod.name);
    Some((Reason::Unhealthy, message))
}

/// Of two unproven revisions on one pod, the later is blamed first: the pod was healthy on the earlier.
fn is_anothers_doing(member: &Member) -> bool {
    member.siblings.suspect > Some(Suspect::revision(&member.seen.membership.assignment))
}

/// Since when an application that was healthy before has had the revision.
fn in_effect_since(member: &Member) -> Option<Timestamp> {
    let Observed { pod, membership, connected, .. } = member.seen;
    let assignment = &membership.assignment;
    let has_restarted = match member.activation() {
        Activation::WorkloadRollout => return Some(pod.created),
        // A pod that has the revision only because none of its files differ says nothing about it.
        Activation::Replacement => {
            let runs_it = member.stage == Stage::Confirmed && membership.injected.start == member.revision;
            return (runs_it && assignment.healthy).then_some(assignment.at);
        }
        Activation::None | Activation::Calls | Activation::Signal => true,
        Activation::Restart => {
            matches!(member.stage, Stage::Confirmed | Stage::Restarting(Restart::Edited))
                || assignment.replaces.is_some()
        }
    };
    let is_delivered = !matches!(member.stage, Stage::Reserved | Stage::Replacing)
        && member.seen.answer()?.delivered_revision == Some(member.revision);
    (assignment.healthy && connected && is_delivered && has_restarted).then_some(assignment.at)
}

/// Whether it has crashed, been restarted and crashed again since any set last moved the pod.
fn keeps_crashing(seen: &Observed, container: &Container) -> bool {
    let sets = || seen.pod.sets.iter();
    let before =
        sets().filter_map(|it| it.assignment.restarts.get(&container.name)).max().copied().unwrap_or(0);
    let by_sluice =
        sets().filter_map(|it| it.restart.as_ref()).any(|it| it.replaced.contains_key(&container.name));
    container.state == State::Crashed
        && container.restarts > before + u32::from(by_sluice)
        && !seen.is_being_replaced(container)
}
