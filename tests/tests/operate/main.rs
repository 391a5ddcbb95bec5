//! Rollouts that judge themselves, and the plugin that steers them.

mod access;
mod analysis;
mod argocd;
mod commands;
mod doctor;
mod steps;
mod watch;

use k8s_openapi::api::core::v1::Pod;
use sluice_tests::*;

/// What each pod has in `/etc/app/config`, sorted.
fn configs(pods: &[Pod]) -> Vec<String> {
    let mut configs: Vec<_> =
        pods.iter().map(|pod| pod.read("/etc/app/config").unwrap_or_default()).collect();
    configs.sort();
    configs
}

/// An edit to the file and the version alike.
fn version(name: &str) -> Value {
    json!({"customVersion": name, "data": {"config": name}})
}

/// A spec whose pods, serving `/etc/app`, refuse a `config` without a `v`.
fn verifying() -> Value {
    let verify =
        json!({"httpGet": {"port": 8080, "path": "/config"}, "bodyContains": "v", "timeoutSeconds": 3});
    json!({"effectPolicy": {"verify": verify}})
}

/// Binds one of Kubernetes' own roles in the namespace, to a user of the same name.
fn grant(ns: &Namespace, role: &str) {
    ns.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user", role]).succeeds();
    until("the role is in force", || ns.plugin(&["status", "--as", role]).output().code == 0);
}

#[track_caller]
fn assert_has(output: &str, parts: &[&str]) {
    for part in parts {
        assert!(output.contains(part), "no {part:?} in:\n{output}");
    }
}
