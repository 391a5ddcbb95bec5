//! Sluice's own services, and disturbing them or the cluster. A [`Disruption`] has the cluster to
//! itself, and puts the services' Deployments back as they were when it is dropped.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::lock::{self, Hold};
use crate::{Namespace, Node, PodExt, Program, SYSTEM, Set, api, pod, until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Syncer,
    Reconciler,
    Webhook,
}

impl Service {
    pub const ALL: [Self; 3] = [Self::Syncer, Self::Reconciler, Self::Webhook];

    /// The name of its chart, its Helm release, its Deployment and its ServiceAccount.
    pub fn name(self) -> &'static str {
        match self {
            Self::Syncer => "sluice-syncer",
            Self::Reconciler => "sluice-reconciler",
            Self::Webhook => "sluice-webhook",
        }
    }

    /// Its pods, terminating ones included.
    pub fn pods(self) -> Vec<Pod> {
        pod::list(SYSTEM, &format!("app.kubernetes.io/name={}", self.name())).unwrap_or_default()
    }

    /// The logs of all its pods.
    pub fn logs(self) -> String {
        let logs = |pod: &Pod| -> String {
            pod.spec
                .iter()
                .flat_map(|spec| &spec.containers)
                .map(|container| pod.logs(&container.name))
                .collect()
        };
        self.pods().iter().map(logs).collect()
    }

    /// The API path of its Deployment.
    pub fn deployment(self) -> String {
        format!("/apis/apps/v1/namespaces/{SYSTEM}/deployments/{}", self.name())
    }

    /// Waits until it has just the pods that its Deployment wants, all Ready, and the webhook answers.
    #[track_caller]
    pub fn wait_settled(self) {
        let mut pods = Vec::new();
        until(&format!("{} has settled", self.name()), || {
            let Ok(deployment) = api::get(&self.deployment()).map(|reply| reply.body) else { return false };
            let (wanted, status) = (&deployment["spec"]["replicas"], &deployment["status"]);
            pods = self.pods();
            status["observedGeneration"] == deployment["metadata"]["generation"]
                && *wanted == status["updatedReplicas"].as_u64().unwrap_or(0)
                && *wanted == pods.len()
                && pods.iter().all(|pod| pod.is_ready() && !pod.is_terminating())
        });
        if self == Self::Webhook && !pods.is_empty() {
            let path = "/apis/sluice.dev/v1alpha1/namespaces/default/configmapsets?dryRun=All";
            until("the webhook answers", || api::post(path, &Set::manifest("probe", json!({}))).is_ok());
        }
    }
}

pub struct Disruption {
    specs: Mutex<[Value; 3]>,
    _hold: Arc<Hold>,
}

impl Disruption {
    /// Waits for running tests to finish. Call it before creating a `Namespace`.
    pub fn begin() -> Self {
        let hold = lock::exclusive();
        Self { specs: specs().into(), _hold: hold }
    }

    /// The Deployments are to be put back as they are now.
    pub fn keep_deployments(&self) {
        *self.specs.lock() = specs();
    }

    #[track_caller]
    pub fn scale(&self, service: Service, replicas: u32) {
        self.patch(service, json!({"spec": {"replicas": replicas}}));
    }

    /// Patches the Deployment, as [`api::patch`] does, and waits until it has settled.
    #[track_caller]
    pub fn patch(&self, service: Service, patch: Value) {
        api::patch(&service.deployment(), &patch).unwrap();
        service.wait_settled();
    }

    /// Deletes its pods, and waits for their replacements.
    #[track_caller]
    pub fn restart(&self, service: Service) {
        for pod in service.pods() {
            api::delete(&format!("/api/v1/namespaces/{SYSTEM}/pods/{}", pod.name())).unwrap();
        }
        service.wait_settled();
    }

    #[track_caller]
    pub fn restart_api_server(&self) {
        restart_component("kube-apiserver");
        until("the API server is ready", || api::get("/readyz").is_ok());
    }

    #[track_caller]
    pub fn restart_kubelet(&self) {
        restart_component("kubelet");
        until("the kubelet is healthy", || {
            crate::http::get("127.0.0.1:10248", "/healthz").is_ok_and(|response| response.status == 200)
        });
    }

    /// Keeps the kubelet stopped while `work` runs, so that pods' statuses are the test's to write.
    pub fn freezing_kubelet(&self, work: impl FnOnce()) {
        let kubelet = component("kubelet").expect("the kubelet is running");
        kill_process(kubelet, Signal::STOP).unwrap();
        let outcome = catch_unwind(AssertUnwindSafe(work));
        kill_process(kubelet, Signal::CONT).unwrap();
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    }

    /// Does to a namespace's pods what a reboot of the node does: their processes and sandboxes die, and
    /// Sluice's memory-backed volumes are emptied.
    pub fn reboot(&self, ns: &Namespace) {
        let (pods, mounts) = (ns.pods(""), fs::read_to_string("/proc/mounts").unwrap());
        let filter = format!(r#"labels."io.kubernetes.pod.namespace"=={}"#, ns.name);
        let containers = Program::new("ctr").args(&["containers", "list", "--quiet", &filter]).succeeds();
        self.freezing_kubelet(|| {
            for pid in containers.lines().filter_map(|id| Node::first().first_process(id)) {
                kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), Signal::KILL).unwrap();
            }
            let volumes = mounts.lines().filter_map(|mount| mount.split(' ').nth(1)).filter(|path| {
                path.contains("kubernetes.io~empty-dir/sluice-")
                    && pods.iter().any(|pod| path.contains(pod.uid()))
            });
            for volume in volumes {
                Program::new("find").args(&[volume, "-mindepth", "1", "-delete"]).succeeds();
            }
        });
    }

    fn restore(&self) {
        for (service, spec) in Service::ALL.into_iter().zip(&*self.specs.lock()) {
            let patch = json!([{"op": "replace", "path": "/spec", "value": spec}]);
            until("the Deployment is restored", || api::patch(&service.deployment(), &patch).is_ok());
        }
        Service::ALL.into_iter().for_each(Service::wait_settled);
    }
}

impl Drop for Disruption {
    fn drop(&mut self) {
        // A second panic that escaped would abort every other test of the program.
        let failed_before = std::thread::panicking();
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.restore()))
            && !failed_before
        {
            resume_unwind(panic);
        }
    }
}

fn specs() -> [Value; 3] {
    Service::ALL.map(|service| api::get(&service.deployment()).unwrap().body["spec"].take())
}

fn component(name: &str) -> Option<Pid> {
    Pid::from_raw(fs::read_to_string(format!("/run/sluice/{name}.pid")).ok()?.parse().ok()?)
}

/// Kills a component, and waits until the cluster's first process has started it again.
#[track_caller]
pub(crate) fn restart_component(name: &str) {
    let old = component(name).expect("the component is running");
    kill_process(old, Signal::KILL).unwrap();
    until(&format!("{name} is started again"), || component(name).is_some_and(|new| new != old));
}
