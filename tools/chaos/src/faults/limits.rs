//! Limits that an administrator sets in the middle of rollouts, and lifts again.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use k8s_openapi::api::core::v1::ResourceQuota;
use sluice_tests::{Namespace, Value, api, json, until};

use super::delete;
use crate::run::Run;
use crate::workloads::promises::SILENCE;
use crate::workloads::{EVICTED, ORDERED, Place, SURGING, edits};

/// No new pod fits, or no new revision.
pub fn fill_quota(run: &Run, rng: &mut Rng) {
    let namespace = run.places.of(if rng.bool() { Place::Adopted } else { Place::Written });
    let hard = if rng.bool() { json!({"pods": "0"}) } else { json!({"configmaps": "0", "secrets": "0"}) };
    with_quota(namespace, hard, || sleep(Duration::from_secs(rng.u64(10..25))));
}

/// A pod goes, and is refused for longer than its set may keep quiet.
pub fn refuse_pods(run: &Run, rng: &mut Rng) {
    let workload = [SURGING, ORDERED, EVICTED][rng.usize(..3)];
    let place = workload.source.place;
    with_quota(run.places.of(place), json!({"pods": "0"}), || {
        until("a pod is missing", || {
            let scene = run.observer.scene();
            let group = scene.group(workload);
            if let Some(pod) = group.live_pods().find(|pod| group.short_since.is_none() && !pod.is_detached())
            {
                edits::delete(run, place, pod.name()).ok();
            }
            group.short_since.is_some()
        });
        let end = run.observer.scene().led + SILENCE + Duration::from_secs(5);
        sluice_tests::wait::within(SILENCE * 5, "a leader has had time to say so", || {
            (run.observer.scene().led > end).then_some(())
        });
    });
}

pub fn with_quota(namespace: &Namespace, hard: Value, meanwhile: impl FnOnce()) {
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "full"}, "spec": {"hard": hard}});
    let path = namespace.path::<ResourceQuota>("full");
    apply(namespace, &quota);
    until("the quota is counted", || api::get(&path).is_ok_and(|it| it.body["status"]["used"].is_object()));
    meanwhile();
    delete(&path);
    // A controller whose pods were refused backs off for up to 17 minutes, unless its object is written to.
    let nudge = format!("nudged={}", fastrand::u64(..));
    until("the controllers are nudged", || {
        let workloads = ["annotate", "--overwrite", "--all", "replicasets,statefulsets", &nudge];
        namespace.kubectl(&workloads).output().code == 0
    });
}

pub fn forbid_evictions(run: &Run, rng: &mut Rng) {
    let workload = if rng.bool() { EVICTED } else { ORDERED };
    let namespace = run.places.of(workload.source.place);
    apply(namespace, &workload.budget(0));
    sleep(Duration::from_secs(rng.u64(5..20)));
    apply(namespace, &workload.budget(workload.may_lose));
}

pub fn freeze(run: &Run, rng: &mut Rng) {
    let plugin = |command| {
        until(command, || {
            sluice_tests::Program::new("kubectl-sluice").args(&[command, run.places.policy()]).output().code
                == 0
        });
    };
    plugin("freeze");
    sleep(Duration::from_secs(rng.u64(3..12)));
    plugin("unfreeze");
}

fn apply(namespace: &Namespace, object: &Value) {
    until("the limit is stored", || api::apply(None, &namespace.name, object).is_ok());
}
