//! Whether what has gone wrong in a pod is the fault of the revision that it is assigned.

use jiff::Timestamp;
use sluice_api::condition::Reason;
use sluice_api::pod_status::CHECK_FAILED;
use sluice_api::spec::{Activation, UpdateStrategy};
use sluice_api::status::Failure;
use sluice_api::words;

use crate::Clock;
use crate::member::Member;
use crate::pod::{Container, State};
use crate::siblings::Suspect;
use crate::stage::{Observed, Restart, Stage};
use crate::trouble::{self, Symptom, Trouble};

/// The failure of a revision that this pod has refused.
pub fn refusal(member: &Member, now: Timestamp) -> Option<Failure> {
    let (pod, report) = (member.seen.pod, member.seen.answer().filter(|_| member.stage.is_refused())?);
    let message = format!("pod {} refused it: {}", pod.name, words::excerpt(&report.message, 512));
    Some(Failure {
        // The application has not seen a file that failed its check, so its log says nothing.
        evidence: (report.reason != CHECK_FAILED).then(|| trouble::evidence(pod).into()),
        ..Failure::new(Reason::Refused, message, now)
    })
}

/// How this pod fails its revision. Nothing before `excused` counts.
pub fn failure<'a>(
    member: &Member<'a>,
    excused: Timestamp,
    strategy: &UpdateStrategy,
    clock: &Clock,
) -> Option<Trouble<'a>> {
    let pod = member.seen.pod;
    if pod.disrupted || pod.ready {
        return None;
    }
    let since = answerable_since(member)?.max(excused);
    let keeps_crashing = |it: &&Container| {
        it.state == State::Crashed
            && trouble::has_crashed_twice(&member.seen, it)
            && it.exit.as_ref().is_none_or(|exit| exit.started >= excused)
    };
    let crashing = pod.containers.iter().find(keeps_crashing);
    crashing
        .map(|container| Trouble {
            pod,
            container,
            symptom: Symptom::KeepsCrashing(container.exit.as_deref()),
        })
        .or_else(|| trouble::stays_unready(member, since, strategy, clock))
}

/// Since when the revision answers for the pod, if it does.
pub fn answerable_since(member: &Member) -> Option<Timestamp> {
    // Another set may have taken a bad revision back since, and the pod needs time to recover from that.
    let last_move = member.seen.pod.sets.iter().map(|it| it.assignment.at).max().unwrap_or_default();
    Some(in_effect_since(member).filter(|_| !is_anothers_doing(member))?.max(last_move))
}

/// Whether the pod was healthy before, or was created to try a rotation.
pub fn is_a_fair_test(member: &Member) -> bool {
    member.seen.membership.assignment.healthy
        || member.activation() == Activation::WorkloadRollout
        || (member.number == 0 && member.has_untried_values)
}

/// Of two unproven revisions on one pod, the later is blamed first: the pod was healthy on the earlier.
fn is_anothers_doing(member: &Member) -> bool {
    member.siblings.suspect > Some(Suspect::revision(&member.seen.membership.assignment))
}

/// Since when an application that was healthy before has had the revision.
fn in_effect_since(member: &Member) -> Option<Timestamp> {
    let Observed { pod, membership, connected, .. } = member.seen;
    let assignment = Some(&membership.assignment).filter(|_| is_a_fair_test(member))?;
    let has_restarted = match member.activation() {
        Activation::WorkloadRollout => return Some(pod.created),
        // A pod that has the revision only because none of its files differ says nothing about it.
        Activation::Replacement => {
            let runs_it = member.stage == Stage::Confirmed && membership.injected.start == member.revision;
            return runs_it.then_some(assignment.at);
        }
        Activation::None | Activation::Calls | Activation::Signal => true,
        Activation::Restart => {
            matches!(member.stage, Stage::Confirmed | Stage::Restarting(Restart::Edited))
                || assignment.replaces.is_some()
        }
    };
    let is_delivered = !matches!(member.stage, Stage::Reserved | Stage::Replacing)
        && member.seen.answer()?.delivered_revision == Some(member.revision);
    (connected && is_delivered && has_restarted).then_some(assignment.at)
}
