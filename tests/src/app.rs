//! A small application to give files to: busybox in a container named `main`, in pods labelled
//! `app: <name>` that stop at once.

use std::fmt;

use serde_json::{Value, json};

use crate::api::merge;

/// It displays as a Deployment.
#[derive(Clone)]
pub struct App {
    pub name: String,
    pub replicas: usize,
    template: Value,
}

impl App {
    pub fn new(name: &str, replicas: usize) -> Self {
        let template = json!({
            "metadata": {"labels": {"app": name}},
            "spec": {
                "terminationGracePeriodSeconds": 1,
                "automountServiceAccountToken": false,
                "containers": [{"name": "main", "image": "localhost/busybox:1"}],
            },
        });
        Self { name: name.to_owned(), replicas, template }.script("true")
    }

    /// Runs a shell script in the background of a shell that stays until it is told to stop.
    pub fn script(self, script: &str) -> Self {
        let script = format!("trap exit TERM\n({script}\n) &\nsleep inf &\nwhile :; do wait; done");
        self.container(json!({"command": ["sh", "-c", script]}))
    }

    /// Serves a directory over HTTP on port 8080, which is named `http`.
    pub fn serving(self, directory: &str) -> Self {
        self.script(&format!("httpd -f -p 8080 -h {directory}")).container(json!({
            "ports": [{"name": "http", "containerPort": 8080}],
            "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
        }))
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.template["metadata"]["labels"][key] = value.into();
        self
    }

    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.template["metadata"]["annotations"][key] = value.into();
        self
    }

    /// Merges into the container `main`.
    pub fn container(mut self, patch: Value) -> Self {
        merge(&mut self.template["spec"]["containers"][0], patch);
        self
    }

    /// Merges into the pod's spec.
    pub fn spec(mut self, patch: Value) -> Self {
        merge(&mut self.template["spec"], patch);
        self
    }

    pub fn template(&self) -> Value {
        self.template.clone()
    }

    /// One pod with no owner.
    pub fn pod(&self, name: &str) -> Value {
        let mut pod = self.template();
        merge(&mut pod, json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}));
        pod
    }

    /// A `Deployment`, `StatefulSet` or `DaemonSet`.
    pub fn workload(&self, kind: &str) -> Value {
        let mut spec = json!({"selector": {"matchLabels": {"app": self.name}}, "template": self.template});
        if kind != "DaemonSet" {
            spec["replicas"] = self.replicas.into();
        }
        if kind == "StatefulSet" {
            merge(&mut spec, json!({"serviceName": self.name, "podManagementPolicy": "Parallel"}));
        }
        json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": self.name}, "spec": spec})
    }

    /// A Service of the same name.
    pub fn service(&self, port: u16) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": self.name},
            "spec": {"selector": {"app": self.name}, "ports": [{"port": port}]},
        })
    }
}

impl fmt::Display for App {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.workload("Deployment").fmt(f)
    }
}
