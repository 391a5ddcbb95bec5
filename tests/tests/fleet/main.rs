//! Many sets: one canary for one change, policies, notifications and authors.

mod authors;
mod canary;
mod notify;
mod policy;

use k8s_openapi::api::core::v1::Pod;
use sluice_api::condition::{Kind, Reason};
use sluice_api::policy::RolloutPolicyStatus;
use sluice_api::{RolloutPolicy, names};
use sluice_tests::fixture::*;
use sluice_tests::*;

const POLICIES: &str = "/apis/sluice.dev/v1alpha1/rolloutpolicies";

/// A policy of the same name as the first of the namespaces that it selects. It is removed when dropped.
struct Policy {
    name: String,
}

impl Policy {
    #[track_caller]
    fn create(namespaces: &[&Namespace], mut spec: Value) -> Self {
        let names: Vec<_> = namespaces.iter().map(|ns| &ns.name).collect();
        spec["namespaceSelector"] = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}]});
        let policy = Self { name: names[0].clone() };
        api::post(POLICIES, &Self::manifest(&policy.name, spec)).unwrap();
        policy.wait("the policy is in force", |status| status.namespaces as usize == names.len());
        policy
    }

    fn manifest(name: &str, spec: Value) -> Value {
        json!({"apiVersion": "sluice.dev/v1alpha1", "kind": "RolloutPolicy", "metadata": {"name": name}, "spec": spec})
    }

    fn path(&self) -> String {
        format!("{POLICIES}/{}", self.name)
    }

    #[track_caller]
    fn patch(&self, spec: Value) {
        api::patch(&self.path(), &json!({"spec": spec})).unwrap();
        self.wait("the edit is in force", |_| true);
    }

    #[track_caller]
    fn wait(&self, what: &str, condition: impl Fn(&RolloutPolicyStatus) -> bool) -> RolloutPolicyStatus {
        eventually(what, || {
            let RolloutPolicy { metadata, status, .. } = api::get(&self.path()).unwrap().decode();
            status.filter(|it| Some(it.observed_generation) == metadata.generation && condition(it))
        })
    }
}

impl Drop for Policy {
    fn drop(&mut self) {
        let _ = api::delete(&self.path());
    }
}

fn adopted(prefix: &str) -> Namespace {
    Namespace::labelled(prefix, json!({names::AUTO: "true"}))
}

/// A workload that reads the ConfigMap `shared`.
fn sharing(name: &str, replicas: usize) -> App {
    mounts_its_source(name, replicas)
        .spec(json!({"volumes": [{"name": "config", "configMap": {"name": "shared"}}]}))
}

fn share(ns: &Namespace, content: &str) {
    ns.apply(config_map("shared", json!({"config": content})));
}

/// Deploys workloads that share a source which says `v1`, and waits until their sets count their pods.
#[track_caller]
fn deploy_all(ns: &Namespace, apps: &[App]) {
    share(ns, "v1");
    apps.iter().for_each(|app| _ = ns.apply(app));
    apps.iter().for_each(|app| _ = ns.set(&app.name).wait_ready(app.replicas as u32));
}

/// A `HotUpdate` set with one pod, whose step bakes for this long.
#[track_caller]
fn running<'a>(ns: &'a Namespace, name: &str, bake_seconds: u32) -> (Set<'a>, Pod) {
    let set =
        ns.create_set(name, json!({"updateStrategy": {"steps": [{"pods": 1, "bakeSeconds": bake_seconds}]}}));
    let pod = deploy(&set, &App::new(name, 1)).remove(0);
    (set, pod)
}
