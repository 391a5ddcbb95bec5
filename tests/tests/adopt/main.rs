//! Workloads that are adopted by a label, and config that changes together with its template.

mod input;
mod label;
mod outage;
mod reach;
mod release;
mod upgrades;

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use sluice_api::condition::{Kind, Reason};
use sluice_api::{ConfigMapSet, copy, names, references};
use sluice_tests::fixture::*;
use sluice_tests::*;

fn adopted(prefix: &str) -> Namespace {
    Namespace::labelled(prefix, json!({names::AUTO: "true"}))
}

/// A workload whose pods mount the ConfigMap of its name, and are created but never run.
fn idle(name: &str, replicas: usize) -> App {
    mounts_its_source(name, replicas).spec(json!({"nodeSelector": {"no": "node"}}))
}

/// The ConfigMaps and Secrets that the pod refers to, with `@` after the name of each that it has a copy of.
fn reads(pod: &Pod) -> Vec<String> {
    let names = references::all(pod.spec.as_ref().unwrap()).into_iter().map(|reference| reference.name);
    let mark = |name: &str| match name.rsplit_once("-sluice-").filter(|_| copy::is_one(name)) {
        Some((source, _)) => format!("{source}@"),
        None => name.to_owned(),
    };
    names.map(mark).collect::<BTreeSet<_>>().into_iter().collect()
}

#[track_caller]
fn wait_pods(ns: &Namespace, selector: &str, count: usize) -> Vec<Pod> {
    eventually(&format!("there are {count} pods of {selector:?}"), || {
        Some(ns.pods(selector)).filter(|pods| pods.len() == count)
    })
}

/// Waits for an Event about an object of this kind, and returns its message.
#[track_caller]
fn wait_event_on(ns: &Namespace, kind: &str, reason: Reason, phrase: &str) -> String {
    eventually(&format!("a {kind} has an Event {reason} that says {phrase:?}"), || {
        let about = |event: &k8s_openapi::api::core::v1::Event| {
            event.involved_object.kind.as_deref() == Some(kind)
                && event.reason.as_deref() == Some(reason.as_str())
        };
        ns.events().into_iter().filter(about).filter_map(|event| event.message).find(|it| it.contains(phrase))
    })
}

fn annotate(ns: &Namespace, deployment: &str, key: &str, value: Value) {
    ns.patch::<Deployment>(deployment, json!({"metadata": {"annotations": {key: value}}}));
}

fn uids(pods: &[Pod]) -> BTreeSet<&str> {
    pods.iter().map(Pod::uid).collect()
}

#[track_caller]
fn wait_sources(ns: &Namespace, set: &str, expected: &[&str]) {
    until(&format!("the set {set} has the sources {expected:?}"), || {
        let entries = ns.get::<ConfigMapSet>(set).into_iter().flat_map(|set| set.spec.data_from);
        let names =
            entries.filter_map(|it| it.config_map_ref.map(|it| it.name).or(it.secret_ref.map(|it| it.name)));
        names.collect::<Vec<_>>() == expected
    });
}
