//! Moves that meet refusals, broken pods, other sets and reboots, on real pods.

mod budget;
mod guard;
mod mounts;
mod replacement;
mod restart;
mod rolling_update;
mod sets;
mod storage;
mod unavailable;

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{Pod, ResourceQuota};
use sluice_api::ConfigMapSetStatus;
use sluice_api::condition::{Kind, Reason};
use sluice_api::revision::Id;
use sluice_tests::fixture::*;
use sluice_tests::*;

/// How long to watch for a move that must not come, once the leader has seen its cause.
const WATCH: Duration = Duration::from_secs(4);

fn evicting(more: Value) -> Value {
    let mut spec = restarting(json!({"effectPolicy": {"restart": {"method": "Evict"}}}));
    api::merge(&mut spec, more);
    spec
}

/// A spec whose rollouts stop at one pod until they are promoted.
fn one_canary() -> Value {
    json!({"updateStrategy": {"steps": [{"pods": 1, "manual": true}]}})
}

/// Like [`reads_at_start`], after some lines of shell.
fn starting_with(prelude: &str, replicas: usize) -> App {
    let app = reads_at_start("web", replicas);
    let script = app.template()["spec"]["containers"][0]["command"][2].take();
    app.container(json!({"command": ["sh", "-c", format!("{prelude}\n{}", script.as_str().unwrap())]}))
}

/// Edits the file, and returns the revision once the leader has decided on it.
#[track_caller]
fn edited(set: &Set, content: &str) -> Option<Id> {
    edit(set, content);
    set.wait("the edit is seen", |_| true).update_revision
}

/// The API server enforces a quota only once its controller has counted.
#[track_caller]
fn limit(ns: &Namespace, resource: &str, most: usize) {
    let spec = json!({"hard": {resource: most.to_string()}});
    ns.apply(
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "limit"}, "spec": spec}),
    );
    eventually("the quota is counted", || ns.get::<ResourceQuota>("limit")?.status?.used);
}

/// Removes the quota on pods, and spares the ReplicaSet the rest of its back-off.
#[track_caller]
fn lift_pod_limit(ns: &Namespace, wanted: usize) {
    ns.delete::<ResourceQuota>("limit");
    let name = ns.list::<ReplicaSet>("").remove(0).metadata.name.unwrap();
    until("the missing pod is created", || {
        let poke = json!({"metadata": {"annotations": {"poke": fastrand::u64(..).to_string()}}});
        ns.patch::<ReplicaSet>(&name, poke);
        ns.pods("").len() == wanted
    });
}

fn secret(password: &str) -> Value {
    let data = json!({"password": password});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": data})
}

/// A spec that also has the file `password`, from [`secret`].
fn with_secret() -> Value {
    json!({"dataFrom": [{"secretRef": {"name": "keys"}}], "settleSeconds": 0})
}

fn fewest_ready(recorder: &Recorder) -> usize {
    let ready = |moment: &Moment| moment.live_pods().filter(|pod| pod.is_ready()).count();
    recorder.moments().iter().map(ready).min().unwrap()
}

/// Each pod of the recording as it was first seen, in that order.
fn first_seen(recorder: &Recorder) -> Vec<Pod> {
    let (moments, mut uids) = (recorder.moments(), BTreeSet::new());
    moments.iter().flat_map(Moment::live_pods).filter(|pod| uids.insert(pod.uid())).cloned().collect()
}

/// Every status that a set has had in the recording.
fn statuses(recorder: &Recorder, set: &str) -> Vec<ConfigMapSetStatus> {
    recorder.moments().iter().filter_map(|moment| moment.sets[set].status.clone()).collect()
}
