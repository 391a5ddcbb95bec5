//! What a set says while it waits.

use sluice_api::author::{CHANGE_CAUSE, Command, Verb};
use sluice_api::condition::Reason;
use sluice_api::revision::Id;
use sluice_api::turn::Wait;
use sluice_api::{ConfigMapSetStatus, RolloutPolicy, words};

use super::Hold;
use crate::Input;

pub(super) fn hold(input: &Input, status: &ConfigMapSetStatus, wait: &Wait) -> Hold {
    let update = status.update_revision.unwrap_or(Id::UNKNOWN);
    let policy = input
        .policies
        .iter()
        .map(AsRef::as_ref)
        .find(|it: &&RolloutPolicy| Some(it.name()) == wait.policy.as_deref());
    let name = wait.policy.as_deref().unwrap_or_default();
    let until = wait.until.map(|at| at.strftime("%FT%TZ"));
    let home = format!("{}/", input.set.metadata.namespace.as_deref().unwrap_or_default());
    let canary = wait.canary.as_deref().map(|canary| match canary.strip_prefix(&home) {
        Some(neighbour) => format!("the set {neighbour}"),
        None => format!("the set {canary}, under RolloutPolicy {name},"),
    });
    let why = match (wait.reason, canary, until) {
        (Reason::Frozen, ..) => format!("waits {}", policy.map(until_unfrozen).unwrap_or_default()),
        (Reason::OutsideWindow, _, Some(until)) => {
            format!("waits for a window of RolloutPolicy {name}, until {until}")
        }
        (Reason::OutsideWindow, _, None) => {
            format!("waits for a window of RolloutPolicy {name}, until that is corrected: none ever opens")
        }
        (Reason::Queued, ..) => {
            let limit = policy.and_then(|it| it.spec.max_concurrent_rollouts).unwrap_or_default();
            format!("waits until another rollout ends, as RolloutPolicy {name} allows {limit} at a time")
        }
        (Reason::CanaryFailed, Some(canary), _) => {
            format!(
                "is held until its source is corrected, as the same change has failed in {}",
                canary.trim_end_matches(',')
            )
        }
        (_, Some(canary), until) => {
            let end = until.map(|at| format!(", which bakes until {at}")).unwrap_or_default();
            format!("waits until {canary} has tried the same change in its first step{end}")
        }
        (_, None, _) => "waits a moment, as other sets may have the same change".into(),
    };
    let live = input.serving().filter(|(seen, _)| seen.membership.injected.live).count();
    let exposed = match live {
        0 => String::new(),
        1 => "; 1 pod is not covered, and still reads its sources live".into(),
        _ => format!("; {live} pods are not covered, and still read their sources live"),
    };
    Hold {
        reason: wait.reason,
        follows: wait.reason == Reason::WaitingForCanary && !wait.is_undecided(),
        message: format!("revision {update} {why}{exposed}"),
    }
}

pub(crate) fn frozen_rotation(policy: &RolloutPolicy) -> String {
    format!("a Secret was rotated, and the new values wait {}", until_unfrozen(policy))
}

fn until_unfrozen(policy: &RolloutPolicy) -> String {
    let last = Command::all(&policy.metadata).pop().filter(|it| it.verb == Verb::Freeze);
    let cause = policy.metadata.annotations.as_ref().and_then(|all| all.get(CHANGE_CAUSE));
    let notes: Vec<_> = last
        .map(|it| Command { cause: None, ..it }.to_string())
        .into_iter()
        .chain(cause.map(|it| words::excerpt(it, 200)))
        .collect();
    let notes = if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(": ")) };
    format!("until RolloutPolicy {} is unfrozen{notes}", policy.name())
}
