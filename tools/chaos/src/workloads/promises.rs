//! The promises about replaced pods. Each check is a function of the scene before and after one write.

#[cfg(test)]
mod tests;

use std::time::Duration;

use sluice_api::condition::{Kind, Reason};
use sluice_tests::PodExt;

use super::Workload;
use super::scene::{Group, Pod, Scene};
use crate::promises::{Promise, REPAIR, Violation};

/// How long a set may keep quiet about its pods' trouble.
pub const SILENCE: Duration = Duration::from_secs(60);

pub fn check(before: &Scene, after: &Scene) -> Vec<Violation> {
    let mut found = Vec::new();
    for (workload, group) in after.workloads() {
        let was = before.groups.get(workload.name);
        if was.is_some_and(|was| group.taken > was.taken) {
            found.extend(taken_too_soon(workload, group));
        }
        let mut note =
            |promise: Promise, what: Option<String>| found.extend(what.map(|what| promise.broken(what)));
        note(Promise::P3, bad_promotion(workload, group));
        note(Promise::P6, wrongly_blamed(workload, group));
        note(Promise::P13, unreported(after, workload, group));
        for pod in group.pods.values().filter(|pod| pod.is_covered(workload)) {
            let is_stored = after.objects.contains_key(&pod.origin);
            note(
                Promise::P7,
                (!is_stored).then(|| format!("{} refers to {:?}, which is gone", pod.name(), pod.origin)),
            );
            note(Promise::P4, unrepaired(after, workload, pod));
            match was.and_then(|was| was.pods.get(pod.name())) {
                Some(was) => note(Promise::Restart, restarted(workload, was, pod)),
                None => {
                    note(Promise::P2, second_canary(workload, group, pod));
                    let is_foreign = is_stored && !pod.stamp.contains(workload.source.name);
                    note(Promise::P9, is_foreign.then(|| format!("{} was given {}", pod.name(), pod.origin)));
                }
            }
        }
    }
    found
}

/// After a change took a Ready pod.
fn taken_too_soon(workload: Workload, group: &Group) -> Option<Violation> {
    let least = workload.replicas.saturating_sub(workload.may_lose + group.mishaps.len());
    let up: Vec<_> = group.pods.values().filter(|pod| pod.is_up()).map(Pod::name).collect();
    let promise = match workload.may_lose {
        0 => Promise::P10,
        _ if group.live_pods().count() < least => Promise::P12,
        _ => Promise::P2,
    };
    (up.len() < least)
        .then(|| promise.broken(format!("a change left {} only {up:?}, and not {least} pods", workload.name)))
}

/// Every set here tries a change on one pod, and no pod gets far on a bad one.
fn second_canary(workload: Workload, group: &Group, new: &Pod) -> Option<String> {
    let alike = group.live_pods().filter(|pod| pod.stamp == new.stamp && pod.is_covered(workload));
    let alike: Vec<_> = alike.filter(|pod| !pod.is_assigned(workload)).map(Pod::name).collect();
    (new.is_bad() && alike.len() > 1).then(|| format!("{alike:?} all started on a bad revision"))
}

fn bad_promotion(workload: Workload, group: &Group) -> Option<String> {
    let current = group.status.current_revision?;
    group.is_bad(current)?.then(|| format!("{} made {current} current, which no pod can run", workload.name))
}

fn wrongly_blamed(workload: Workload, group: &Group) -> Option<String> {
    let (failed, failure) = (group.status.failed_revision?, group.status.failure.as_ref()?);
    (!group.is_bad(failed)?)
        .then(|| format!("the good {failed} of {} has failed: {}", workload.name, failure.message))
}

fn unrepaired(scene: &Scene, workload: Workload, pod: &Pod) -> Option<String> {
    let is_mended = pod.is_up() && pod.is_assigned(workload);
    (pod.is_live() && pod.is_bad() && !is_mended && scene.led - pod.created > REPAIR)
        .then(|| format!("{} has been left on a bad revision for {REPAIR:?}", pod.name()))
}

/// An agent may have swapped a bad file in, and any other pod has only what it started on.
fn restarted(workload: Workload, was: &Pod, is: &Pod) -> Option<String> {
    let may_restart = is.is_bad() || is.rebooted || is.is_assigned(workload) || !is.is_live();
    (is.object.restarts() > was.object.restarts() && !may_restart)
        .then(|| format!("no change asked for a restart of {}", is.name()))
}

/// What has been wrong with the workload's pods for longer than a set may keep quiet.
pub fn trouble(scene: &Scene, workload: Workload, group: &Group) -> Option<String> {
    let has_lasted = |since: Duration| scene.led - since > SILENCE;
    let down = group.live_pods().find(|pod| pod.is_covered(workload) && has_lasted(pod.well_at));
    match down {
        Some(pod) => Some(format!("{} is down", pod.name())),
        None => group.short_since.is_some_and(has_lasted).then(|| "a pod is missing".into()),
    }
}

fn unreported(scene: &Scene, workload: Workload, group: &Group) -> Option<String> {
    let (trouble, status) = (trouble(scene, workload, group)?, &group.status);
    let is_named = |kind, holds: bool| {
        status.condition(kind).is_some_and(|it| status.is(kind) == holds && !it.message.is_empty())
    };
    let says_so = is_named(Kind::PodsHealthy, false)
        || is_named(Kind::Stalled, true)
        || status.reason(Kind::Ready) == Some(Reason::WaitingForDisruptionBudget);
    (!says_so).then(|| format!("{trouble} for {SILENCE:?}, and {} does not say so", workload.name))
}
