//! Admission on a real API server and kubelet: sets, injected pods and the deletion guard.

mod guard;
mod lint;
mod outage;
mod pods;
mod require;
mod rights;
mod sets;
mod sidecars;
mod takeover;

use k8s_openapi::api::core::v1::Pod;
use sluice_tests::*;

/// Creates a pod with no owner, and waits until it is Ready.
#[track_caller]
fn start(ns: &Namespace, pod: &Value) -> Pod {
    let created = ns.apply(pod).objects.remove(0);
    ns.wait_pod(created["metadata"]["name"].as_str().unwrap(), "the pod is Ready", Pod::is_ready)
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().filter_map(|item| item["name"].as_str()).collect()
}

#[track_caller]
fn assert_warned(warnings: &[String], phrases: &[&str]) {
    let said = warnings.iter().any(|warning| phrases.iter().all(|phrase| warning.contains(phrase)));
    assert!(said, "no warning mentions {phrases:?}: {warnings:#?}");
}
