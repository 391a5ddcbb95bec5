//! Whether the deletion guard holds a pod. No hold outlasts `maxHoldSeconds` from the first refusal, so a
//! guard can delay a drain or a scale-down but never stop it.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use sluice_api::condition::Kind;
use sluice_api::pod_status::{Phase, PodReport};
use sluice_api::revision::Id;
use sluice_api::spec::{DeletionGuard, GuardMode};
use sluice_api::status::Departure;
use sluice_api::{ConfigMapSetSpec, ConfigMapSetStatus};

use crate::Clock;

/// How long a mark outlives its hold. Controllers retry a deletion at least every 1,000 seconds, so by
/// then whoever wanted the pod gone has given up, and it may be given work again.
const LAPSE_SECONDS: u32 = 1200;

/// A running pod that someone wants to delete.
#[derive(Clone, Debug)]
pub struct Subject<'a> {
    pub name: &'a str,
    pub uid: &'a str,
    /// The revision that it is assigned.
    pub revision: Option<Id>,
    pub ready: bool,
    pub work: Work,
    /// When its deletion was first refused, or a restart began to wait for it.
    pub draining_since: Option<Timestamp>,
}

/// The answer to the busy probe.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    Jobs(u64),
    /// Why there is no answer.
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub cause: Cause,
    /// Until `maxHoldSeconds` lets the pod go.
    pub seconds_left: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Busy(u64),
    Unanswered(String),
    NoRollout,
    NotNamed,
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Cause::Busy(1) => write!(f, "1 job is still running"),
            Cause::Busy(jobs) => write!(f, "{jobs} jobs are still running"),
            Cause::Unanswered(why) => {
                write!(f, "it is Ready and may be busy, but its busyProbe failed: {why}")
            }
            Cause::NoRollout => write!(f, "no rollout is under way, and the mode is OnlyDuringRollout"),
            Cause::NotNamed => {
                write!(f, "it is not in updateStrategy.podNames, and the mode is OnlyDuringRollout")
            }
        }?;
        write!(f, " (maxHoldSeconds lets it go in {} s)", self.seconds_left)
    }
}

/// `None` lets the pod go.
pub fn decide(
    spec: &ConfigMapSetSpec,
    status: &ConfigMapSetStatus,
    pod: &Subject,
    now: Timestamp,
) -> Option<Hold> {
    let guard = spec.deletion_guard.as_ref()?;
    let held = pod.draining_since.map_or(SignedDuration::ZERO, |since| now.duration_since(since));
    let seconds_left =
        u64::from(guard.max_hold_seconds).saturating_sub(held.as_secs().try_into().unwrap_or(0));
    let names = &spec.update_strategy.pod_names;
    // Sluice records a replacement before it evicts, and that eviction is part of a rollout whatever status
    // says.
    let gated = guard.mode == GuardMode::OnlyDuringRollout
        && !status
            .replacements
            .iter()
            .any(|due| due.uid == pod.uid && due.departure != Some(Departure::ByOthers));
    let cause = match &pod.work {
        _ if seconds_left == 0 => return None,
        _ if gated && !is_rolling_out(status, pod) => Cause::NoRollout,
        _ if gated && !names.is_empty() && !names.iter().any(|name| name == pod.name) => Cause::NotNamed,
        _ if guard.busy_probe.is_none() => return None,
        Work::Jobs(0) => return None,
        Work::Jobs(jobs) => Cause::Busy(*jobs),
        Work::Unknown(why) if pod.ready => Cause::Unanswered(why.clone()),
        // A broken pod must not block its own replacement.
        Work::Unknown(_) => return None,
    };
    Some(Hold { cause, seconds_left })
}

/// Since when the pod is marked to get no new work, unless that mark has lapsed.
pub fn marked_since(report: &PodReport, guard: &DeletionGuard, clock: &Clock) -> Option<Timestamp> {
    report
        .draining_since
        .filter(|since| !clock.elapsed(*since, guard.max_hold_seconds.saturating_add(LAPSE_SECONDS)))
}

/// The report's `drainingSince` and `deletionRefused` once the agent is at `phase`. A restart marks the pod while
/// it lasts, and leaves the mark of a refused deletion as it is.
pub fn mark(
    before: &PodReport,
    phase: Phase,
    guard: Option<&DeletionGuard>,
    now: Timestamp,
) -> (Option<Timestamp>, bool) {
    let is_restart = |phase| matches!(phase, Phase::Draining | Phase::Restarting);
    match (is_restart(before.phase), is_restart(phase), guard) {
        (false, true, Some(guard)) => {
            let earlier = marked_since(before, guard, &Clock::at(now));
            (earlier.or(Some(now)), earlier.is_some())
        }
        (true, false, _) if !before.deletion_refused => (None, false),
        _ => (before.draining_since, before.deletion_refused),
    }
}

/// A held partition is a rollout under way. A failed one is over once its pods are back.
fn is_rolling_out(status: &ConfigMapSetStatus, pod: &Subject) -> bool {
    let unfinished = match status.failed_revision {
        Some(failed) => {
            pod.revision == Some(failed) || status.updated_replicas > 0 || status.failed_replicas > 0
        }
        None => {
            status.update_revision != status.current_revision
                || status.updated_replicas < status.expected_updated_replicas && status.is(Kind::Stalled)
        }
    };
    unfinished || status.is(Kind::Reconciling)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    const A: &str = "000000000000000a";
    const B: &str = "000000000000000b";

    fn spec(mode: &str, names: &[&str]) -> ConfigMapSetSpec {
        let guard = json!({"mode": mode, "maxHoldSeconds": 60, "busyProbe": {"httpGet": {"port": 80}}});
        from_value(json!({
            "selector": {},
            "containers": [],
            "deletionGuard": guard,
            "updateStrategy": {"podNames": names},
        }))
        .unwrap()
    }

    fn pod(work: Work, ready: bool, held: Option<i64>) -> Subject<'static> {
        let draining_since = held.map(|seconds| Timestamp::UNIX_EPOCH - SignedDuration::from_secs(seconds));
        Subject { name: "web-0", uid: "uid", revision: A.parse().ok(), ready, work, draining_since }
    }

    #[test]
    fn busy_or_silent_ready_pod_is_held_until_the_limit() {
        let silent = || Work::Unknown("timed out".into());
        let cases = [
            (pod(Work::Jobs(0), true, None), None),
            (
                pod(Work::Jobs(3), true, None),
                Some("3 jobs are still running (maxHoldSeconds lets it go in 60 s)"),
            ),
            (
                pod(Work::Jobs(1), false, Some(59)),
                Some("1 job is still running (maxHoldSeconds lets it go in 1 s)"),
            ),
            (pod(Work::Jobs(1), true, Some(-5)), Some("in 60 s")),
            (pod(Work::Jobs(3), true, Some(60)), None),
            (pod(silent(), true, None), Some("busyProbe failed: timed out")),
            (pod(silent(), false, None), None),
        ];
        for (pod, expected) in cases {
            let hold =
                decide(&spec("WhileBusy", &["other"]), &Default::default(), &pod, Timestamp::UNIX_EPOCH);
            let said = hold.map(|hold| hold.to_string());
            assert_eq!(said.is_some(), expected.is_some(), "{pod:?}");
            assert!(said.zip(expected).is_none_or(|(said, expected)| said.contains(expected)), "{pod:?}");
        }
    }

    #[test]
    fn restart_marks_a_pod_while_it_lasts_and_keeps_an_earlier_mark() {
        let (guard, at) =
            (spec("WhileBusy", &[]).deletion_guard, |second| Timestamp::from_second(second).ok());
        // The mark before the restart, in it, and after it.
        for (before, during, after) in [(None, 5000, None), (at(4990), 4990, at(4990)), (at(1), 5000, None)] {
            let mut report =
                PodReport { draining_since: before, phase: Phase::Accepted, ..Default::default() };
            let marks = [Phase::Draining, Phase::Restarting, Phase::Accepted].map(|phase| {
                (report.draining_since, report.deletion_refused) =
                    mark(&report, phase, guard.as_ref(), at(5000).unwrap());
                report.phase = phase;
                report.draining_since
            });
            assert_eq!(marks, [at(during), at(during), after]);
        }
    }

    #[test]
    fn only_during_rollout_needs_a_rollout_and_a_named_pod() {
        let due = json!([{"pod": "web-0", "uid": "uid", "owner": "", "revision": A, "claimed": false}]);
        let cases: [(Value, &[&str], u64, Option<Cause>); 8] = [
            (json!({"updateRevision": A}), &[], 0, Some(Cause::NoRollout)),
            (json!({"updateRevision": B}), &[], 0, None),
            (json!({"updateRevision": B}), &[], 2, Some(Cause::Busy(2))),
            (json!({"updateRevision": B}), &["web-0"], 0, None),
            (json!({"updateRevision": B}), &["web-1"], 0, Some(Cause::NotNamed)),
            (json!({"updateRevision": B, "failedRevision": B, "updatedReplicas": 1}), &[], 0, None),
            (json!({"updateRevision": B, "failedRevision": B}), &[], 0, Some(Cause::NoRollout)),
            (json!({"updateRevision": A, "replacements": due}), &["web-1"], 0, None),
        ];
        for (mut status, names, jobs, expected) in cases {
            status["currentRevision"] = A.into();
            let (spec, pod) = (spec("OnlyDuringRollout", names), pod(Work::Jobs(jobs), true, None));
            let hold = decide(&spec, &from_value(status.clone()).unwrap(), &pod, Timestamp::UNIX_EPOCH);
            assert_eq!(hold.map(|hold| hold.cause), expected, "{status} {names:?}");
        }
    }
}
