//! What the workloads' users do meanwhile: they edit each source again and again, and delete pods.

use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use sluice_api::condition::{Kind, Reason};
use sluice_tests::{api, message, until};

use super::scene::Scene;
use super::{Place, Source, WORKLOADS};
use crate::changes::{ROLLOUT_LIMIT, Tally};
use crate::marks;
use crate::promises::Promise;
use crate::run::Run;

pub fn keep_editing(run: &Run, source: Source, mut rng: Rng) -> Tally {
    let (mut tally, mut build, mut may_be_bad) = (Tally::default(), 0, true);
    loop {
        let last = run.is_ending();
        let bad = !last && may_be_bad && rng.u8(..3) == 0;
        tally.edits += 1;
        let stamp = source.stamp(tally.edits, bad);
        if source.place == Place::Chart {
            build += u32::from(!bad && rng.bool());
            upgrade_with_helm(run, source, &stamp, build, bad);
        } else {
            let namespace = &run.places.of(source.place).name;
            until("the edit is stored", || api::apply(None, namespace, &source.manifest(&stamp)).is_ok());
        }
        let patience = match rng.u8(..4) {
            _ if last => None,
            // The canary of a checksum stays until the next upgrade.
            _ if bad && source.place == Place::Chart => Some(Duration::ZERO),
            0 => Some(Duration::from_secs(rng.u64(..15))),
            _ => None,
        };
        let has_ended = await_end(run, source, &stamp, bad, patience);
        if has_ended {
            *(if bad { &mut tally.rolled_back } else { &mut tally.rolled_out }) += 1;
        }
        if last {
            return tally;
        }
        // A row of bad edits would only test the brake. And a leader that sees one together with the new image before it
        // takes the two for a release, which is never rolled back. Only a covered pod shows that it has seen the image.
        let scene = run.observer.scene();
        let is_seen = source.workloads().all(|it| scene.group(it).live_pods().any(|pod| pod.is_covered(it)));
        may_be_bad = !bad && (source.place != Place::Chart || (has_ended && is_seen));
        if !(bad && source.place == Place::Chart) {
            sleep(Duration::from_millis(rng.u64(4000..12_000)));
        }
    }
}

/// P10: `helm upgrade --wait` does not pass a broken config.
fn upgrade_with_helm(run: &Run, source: Source, stamp: &str, build: u32, bad: bool) {
    let namespace = run.places.of(source.place);
    until("Helm has applied the release", || {
        let wait: &[&str] = if bad { &["--wait", "--timeout=20s"] } else { &[] };
        if run.places.helm_upgrade(stamp, build).args(wait).output().code == 0 {
            if bad {
                run.observer.report(Promise::P10.broken(format!("Helm passed {stamp}")), "with --wait");
            }
            return true;
        }
        // A Helm that loses the API server leaves a release that blocks the next.
        api::delete(&format!("{}?labelSelector=status%3Dpending-upgrade", namespace.path::<Secret>(""))).ok();
        bad && api::get(&namespace.path::<ConfigMap>(source.name))
            .is_ok_and(|it| it.body["data"]["a"] == stamp)
    });
}

/// Whether the rollout ended before the user's `patience` did.
fn await_end(run: &Run, source: Source, stamp: &str, bad: bool, patience: Option<Duration>) -> bool {
    let started = Instant::now();
    let (mut is_tried, mut pods, mut moved_at) = (false, Vec::new(), run.observer.scene().led);
    loop {
        let scene = run.observer.scene();
        let present = || source.workloads().flat_map(|workload| scene.group(workload).pods.values());
        is_tried |= present().any(|pod| *pod.stamp == *stamp);
        if is_tried && has_ended(&scene, source, (!bad).then_some(stamp)) {
            return true;
        }
        if patience.is_some_and(|patience| started.elapsed() > patience) {
            return false;
        }
        let now: Vec<_> = present().map(|pod| pod.name().to_owned()).collect();
        let is_waiting = |workload| scene.group(workload).status.wait().is_some_and(|it| it.policy.is_some());
        if now != pods || source.workloads().any(is_waiting) {
            (pods, moved_at) = (now, scene.led);
        }
        if scene.led - moved_at > ROLLOUT_LIMIT || started.elapsed() > ROLLOUT_LIMIT * 3 {
            let statuses = source.workloads().map(|workload| message(&scene.group(workload).status));
            let stuck = Promise::P4.broken(format!("the rollout of {stamp} is stuck"));
            run.observer.report(stuck, &statuses.collect::<Vec<_>>().join("; "));
            return false;
        }
        retry_where_told(run, &scene, source);
        sleep(Duration::from_millis(250));
    }
}

/// A set stops when a pod's replacement was created while the webhook was down, and asks its user to go on once
/// that is mended.
fn retry_where_told(run: &Run, scene: &Scene, source: Source) {
    let is_mended = !run.running.lock().iter().any(|fault| fault.may_fail_admissions());
    for workload in source.workloads().filter(|_| is_mended) {
        let group = scene.group(workload);
        if group.status.reason(Kind::Ready) == Some(Reason::PodNotReplaced)
            && message(&group.status).contains("retry")
            && group.live_pods().any(|pod| !pod.is_covered(workload))
        {
            run.observer.log(format_args!("  retrying {}: {}", workload.name, message(&group.status)));
            run.places.of(source.place).plugin(&["retry", workload.name]).output();
            sleep(Duration::from_secs(10));
        }
    }
}

/// Whether each workload has just its pods, all Ready on the good stamp or, after a bad edit, on any other.
fn has_ended(scene: &Scene, source: Source, good: Option<&str>) -> bool {
    source.workloads().all(|workload| {
        let group = scene.group(workload);
        let is_there = |pod: &super::scene::Pod| {
            pod.is_up() && !pod.is_detached() && good.map_or(!pod.is_bad(), |stamp| *pod.stamp == *stamp)
        };
        group.live_pods().count() == workload.replicas
            && group.live_pods().all(is_there)
            && (good.is_none() || group.status.is(Kind::Ready))
    })
}

/// Deletes pods, and returns how many.
pub fn keep_churning(run: &Run, mut rng: Rng) -> u32 {
    let mut deleted = 0;
    while !run.is_ending() {
        let (scene, workload) = (run.observer.scene(), WORKLOADS[rng.usize(..WORKLOADS.len())]);
        if let Some(pod) = rng.choice(scene.group(workload).live_pods().collect::<Vec<_>>()) {
            deleted += u32::from(delete(run, workload.source.place, pod.name()).is_ok());
        }
        sleep(Duration::from_millis(rng.u64(5000..11_000)));
    }
    deleted
}

/// Deletes a pod, and owns up to it.
pub fn delete(run: &Run, place: Place, pod: &str) -> api::Result {
    let path = run.places.of(place).path::<Pod>(pod);
    let uid = api::patch(&path, &marks::doom())?.body["metadata"]["uid"].take();
    // A StatefulSet's next pod has the same name.
    let options = sluice_tests::json!({"preconditions": {"uid": uid}});
    api::send(None, http::Method::DELETE, &path, "application/json", Some(&options))
}
