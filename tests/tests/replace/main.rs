//! Pods as they are: the effect `Replace`, and the same pods under an agent.

mod copies;
mod interruptions;
mod room;
mod shapes;
mod surge;
mod tolerance;
mod workloads;

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use sluice_api::condition::{Kind, Reason};
use sluice_api::names;
use sluice_api::revision::Id;
use sluice_tests::fixture::*;
use sluice_tests::*;

/// The ConfigMap `web` on `v1`, and its set.
#[track_caller]
fn web_set(ns: &Namespace, more: Value) -> Set<'_> {
    ns.apply(config_map("web", json!({"config": "v1"})));
    ns.create_set("web", replacing("web", more))
}

/// Applies a workload with `more` merged over its spec, and waits until the set counts its pods.
#[track_caller]
fn start(set: &Set, app: &App, kind: &str, more: Value) -> Vec<Pod> {
    let mut workload = app.workload(kind);
    api::merge(&mut workload["spec"], more);
    set.namespace.apply(workload);
    set.wait_ready(app.replicas as u32);
    set.namespace.ready_pods("", app.replicas)
}

/// Edits the ConfigMap `web`, and returns the revision once the leader has decided on it.
#[track_caller]
fn change(set: &Set, content: &str) -> Option<Id> {
    after_edit(set, config_map("web", json!({"config": content})))
}

#[track_caller]
fn after_edit(set: &Set, source: Value) -> Option<Id> {
    let before = set.status().update_revision;
    set.namespace.apply(source);
    set.wait("the edit is seen", |status| status.update_revision != before).update_revision
}

/// A step that lasts until it is promoted, and keeps the old pod meanwhile.
fn long_bake() -> Value {
    json!({"updateStrategy": {"steps": [{"pods": 1, "bakeSeconds": 3600}]}})
}

fn is_detached(pod: &Pod) -> bool {
    pod.metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(names::DETACHED))
}

/// The fewest pods that were Ready at any moment, and the most that were there.
fn extremes(recorder: &Recorder) -> (usize, usize) {
    let ready = |moment: &Moment| moment.live_pods().filter(|pod| pod.is_ready()).count();
    (recorder.moments().iter().map(ready).min().unwrap(), recorder.peak(|moment| moment.live_pods().count()))
}

fn uids(pods: &[Pod]) -> BTreeSet<&str> {
    pods.iter().map(Pod::uid).collect()
}
