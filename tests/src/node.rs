//! The cluster's nodes: finding their containers' processes, and cutting a node's power.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use k8s_openapi::api::core::v1 as core;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::disruption::restart_component;
use crate::{Program, api, until};

const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node(pub String);

impl Node {
    /// The node that shares its namespaces with the control plane and the tests.
    pub fn first() -> Self {
        Self("node".into())
    }

    /// The others, each of which can lose its power.
    pub fn workers() -> Vec<Self> {
        let nodes = (2..).map(|number| Self(format!("node{number}")));
        nodes.take_while(|node| node.directory().exists()).collect()
    }

    pub fn of(pod: &core::Pod) -> Option<Self> {
        pod.spec.as_ref()?.node_name.clone().map(Self)
    }

    pub fn path(&self) -> String {
        format!("/api/v1/nodes/{}", self.0)
    }

    /// Its disk, with the logs of its components and pods in `log`.
    pub fn directory(&self) -> PathBuf {
        PathBuf::from("/run/sluice").join(&self.0)
    }

    /// `None` while the API server does not answer.
    pub fn is_ready(&self) -> Option<bool> {
        let conditions = api::get(&self.path()).ok()?.decode::<core::Node>().status?.conditions?;
        Some(conditions.iter().any(|condition| condition.type_ == "Ready" && condition.status == "True"))
    }

    /// Kills everything on the node at once. It stays off until the result is dropped.
    #[track_caller]
    pub fn cut_power(&self) -> PowerCut {
        assert_ne!(*self, Self::first(), "the control plane runs there");
        fs::write(self.directory().join("off"), "").unwrap();
        restart_component(&self.0);
        PowerCut(self.clone())
    }

    /// Keeps new pods off the node, until the result is dropped.
    #[track_caller]
    pub fn cordon(&self) -> Cordon {
        self.patch(&json!({"spec": {"unschedulable": true}}));
        Cordon(self.clone())
    }

    #[track_caller]
    pub fn patch(&self, patch: &Value) {
        until("the node is patched", || api::patch(&self.path(), patch).is_ok());
    }

    /// The first process of the running container or sandbox that containerd knows by this id.
    pub(crate) fn first_process(&self, id: &str) -> Option<u32> {
        static KNOWN: LazyLock<Mutex<HashMap<String, u32>>> = LazyLock::new(Mutex::default);
        let file = format!("containerd/io.containerd.runtime.v2.task/k8s.io/{id}/init.pid");
        let on_node = fs::read_to_string(self.directory().join(file)).ok()?;
        if *self == Self::first() {
            return on_node.trim().parse().ok();
        }
        // A worker numbers its processes by itself. `NSpid` has our number, and then that one.
        let is_it = |pid: &u32| {
            let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
            read("cgroup").contains(id)
                && read("status").contains(&format!("NSpid:\t{pid}\t{}\t", on_node.trim()))
        };
        let known = KNOWN.lock().get(id).copied();
        if let Some(pid) = known {
            return Some(pid).filter(is_it);
        }
        let mut all =
            fs::read_dir("/proc").ok()?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let pid = all.find(is_it)?;
        KNOWN.lock().insert(id.to_owned(), pid);
        Some(pid)
    }
}

pub struct PowerCut(Node);

impl PowerCut {
    /// Waits until Kubernetes has missed the node.
    #[track_caller]
    pub fn wait_noticed(&self) {
        until("the node is not Ready", || self.0.is_ready() == Some(false));
    }

    /// Tells Kubernetes, as an administrator would, that the node's pods are dead and may be replaced.
    #[track_caller]
    pub fn give_up(&self) {
        self.taint(&format!("{OUT_OF_SERVICE}=:NoExecute"));
    }

    fn taint(&self, taint: &str) {
        until("the node's taint is changed", || self.try_taint(taint));
    }

    fn try_taint(&self, taint: &str) -> bool {
        let output =
            Program::new("kubectl").args(&["taint", "--overwrite", "node", &self.0.0, taint]).output();
        output.code == 0 || output.stderr.contains("not found")
    }
}

impl Drop for PowerCut {
    fn drop(&mut self) {
        fs::remove_file(self.0.directory().join("off")).ok();
        let lifted = format!("{OUT_OF_SERVICE}-");
        if std::thread::panicking() {
            // A taint that stayed would fail every later test.
            self.try_taint(&lifted);
        } else {
            self.taint(&lifted);
            until("the node is Ready", || self.0.is_ready() == Some(true));
        }
    }
}

pub struct Cordon(Node);

impl Cordon {
    /// `kubectl drain`.
    pub fn drain(&self, arguments: &[&str]) -> Program {
        Program::new("kubectl").args(&["drain", &self.0.0, "--ignore-daemonsets"]).args(arguments)
    }
}

impl Drop for Cordon {
    fn drop(&mut self) {
        self.0.patch(&json!({"spec": {"unschedulable": null}}));
    }
}
