//! Looking at a pod, and into it. Files are read through `/proc`, which shows just what the container
//! sees and costs far less than `kubectl exec`.

use std::fs;
use std::path::PathBuf;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use sluice_api::names;
use sluice_api::revision::Id;

use crate::{Node, Program, api, http};

/// A `Pod` is a snapshot: fetch it again after one of its containers has restarted.
pub trait PodExt {
    fn name(&self) -> &str;
    fn uid(&self) -> &str;
    fn ip(&self) -> &str;
    fn is_ready(&self) -> bool;
    fn is_terminating(&self) -> bool;
    /// The revision that a set's label assigns to the pod.
    fn revision(&self, set: &str) -> Option<Id>;
    /// The status of a regular or an init container.
    fn container(&self, name: &str) -> Option<&ContainerStatus>;
    /// The restarts of its regular containers.
    fn restarts(&self) -> i32;
    /// The id, as tests see it, of a running container's first process.
    fn pid(&self, container: &str) -> Option<u32>;
    /// Where tests find a path of a running container.
    fn path(&self, container: &str, path: &str) -> Option<PathBuf>;
    /// A text file of the first container.
    fn read(&self, path: &str) -> Option<String>;
    fn get(&self, port: u16, path: &str) -> anyhow::Result<http::Response>;
    fn logs(&self, container: &str) -> String;
    /// A shell script in a container, by `kubectl exec`.
    fn exec(&self, container: &str, script: &str) -> Program;
}

impl PodExt for Pod {
    fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    fn ip(&self) -> &str {
        self.status.as_ref().and_then(|status| status.pod_ip.as_deref()).unwrap_or_default()
    }

    fn is_ready(&self) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    }

    fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    fn revision(&self, set: &str) -> Option<Id> {
        self.metadata.labels.as_ref()?.get(&names::revision(set))?.parse().ok()
    }

    fn container(&self, name: &str) -> Option<&ContainerStatus> {
        let status = self.status.as_ref()?;
        let mut all = status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
        all.find(|container| container.name == name)
    }

    fn restarts(&self) -> i32 {
        let containers = self.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        containers.map(|container| container.restart_count).sum()
    }

    fn pid(&self, container: &str) -> Option<u32> {
        Node::of(self)?
            .first_process(self.container(container)?.container_id.as_ref()?.strip_prefix("containerd://")?)
    }

    fn path(&self, container: &str, path: &str) -> Option<PathBuf> {
        Some(format!("/proc/{}/root{path}", self.pid(container)?).into())
    }

    fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.path(&self.spec.as_ref()?.containers.first()?.name, path)?).ok()
    }

    fn get(&self, port: u16, path: &str) -> anyhow::Result<http::Response> {
        anyhow::ensure!(!self.ip().is_empty(), "the pod has no address");
        http::get(&format!("{}:{port}", self.ip()), path)
    }

    fn logs(&self, container: &str) -> String {
        let namespace = self.metadata.namespace.as_deref().unwrap_or_default();
        let directory = format!("log/pods/{namespace}_{}_{}/{container}", self.name(), self.uid());
        let directory = Node::of(self).unwrap_or_else(Node::first).directory().join(directory);
        let mut files: Vec<_> =
            fs::read_dir(directory).into_iter().flatten().flatten().map(|file| file.path()).collect();
        files.sort();
        let text: String = files
            .iter()
            .map(|file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned())
            .collect();
        // The runtime puts a time, a stream and a flag before each line.
        text.lines().filter_map(|line| line.splitn(4, ' ').nth(3)).flat_map(|line| [line, "\n"]).collect()
    }

    fn exec(&self, container: &str, script: &str) -> Program {
        let namespace = self.metadata.namespace.as_deref().unwrap_or_default();
        Program::new("kubectl").args(&[
            "exec",
            "-n",
            namespace,
            self.name(),
            "-c",
            container,
            "--",
            "sh",
            "-c",
            script,
        ])
    }
}

/// The pods of any namespace, terminating ones included.
pub(crate) fn list(namespace: &str, selector: &str) -> api::Result<Vec<Pod>> {
    let path = format!("/api/v1/namespaces/{namespace}/pods?labelSelector={}", api::escape(selector));
    Ok(api::items(&path)?.into_iter().map(api::decode).collect())
}
