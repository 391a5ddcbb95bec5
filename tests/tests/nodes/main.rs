//! What takes several nodes. The workloads are adopted by the label, and all settings but the bake are defaults.

mod drain;
mod loss;
mod spread;

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use sluice_api::condition::{Kind, Reason};
use sluice_api::names;
use sluice_tests::fixture::*;
use sluice_tests::*;

/// A labelled namespace with the ConfigMap `web` on `v1`.
fn adopted(prefix: &str) -> Namespace {
    assert_eq!(Node::workers().len(), 2, "this suite needs `cargo xtask cluster up --nodes 3`");
    let ns = Namespace::labelled(prefix, json!({names::AUTO: "true"}));
    change(&ns, "v1");
    ns
}

fn change(ns: &Namespace, content: &str) {
    ns.apply(config_map("web", json!({"config": content})));
}

/// Applies the workload with `more` merged over it, and waits until its set counts its pods.
#[track_caller]
fn start<'a>(ns: &'a Namespace, app: &App, kind: &str, bake: u32, more: Value) -> Set<'a> {
    let mut workload = app.workload(kind);
    workload["metadata"]["annotations"] = json!({names::BAKE_SECONDS: bake.to_string()});
    api::merge(&mut workload, more);
    ns.apply(workload);
    let set = ns.set("web");
    set.wait_ready(app.replicas as u32);
    set
}

/// No two of its pods can be on one node.
fn one_on_each_node(app: App) -> App {
    let apart =
        json!({"labelSelector": {"matchLabels": {"app": app.name}}, "topologyKey": "kubernetes.io/hostname"});
    app.spec(
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}}),
    )
}

/// Its pods run on the workers, which a test may drain or switch off.
fn on_workers(app: App) -> App {
    let others = json!({"key": "kubernetes.io/hostname", "operator": "NotIn", "values": [Node::first().0]});
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [others]}]});
    app.spec(json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}))
}

/// The Ready pod that has loaded `v2`.
#[track_caller]
fn wait_canary(ns: &Namespace, other_than: &str) -> Pod {
    eventually("a canary is Ready", || {
        let update = ns.set("web").status().update_revision;
        let is_it = |pod: &Pod| pod.uid() != other_than && pod.is_ready() && pod.revision("web") == update;
        ns.pods("").into_iter().find(|pod| is_it(pod) && loaded(pod) == "v2")
    })
}

fn fewest_ready(recorder: &Recorder) -> usize {
    let ready = |moment: &Moment| moment.live_pods().filter(|pod| pod.is_ready()).count();
    recorder.moments().iter().map(ready).min().unwrap()
}

fn nodes(pods: &[Pod]) -> BTreeSet<Node> {
    pods.iter().filter_map(Node::of).collect()
}
