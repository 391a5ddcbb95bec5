//! A test's own namespace. While it exists, Sluice's services are neither upgraded nor disturbed by
//! another test. Set `SLUICE_KEEP` to leave it behind for inspection.

use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Event, Pod, Service};
use kube::Resource;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::api::{self, Refusal};
use crate::lock::{self, Hold};
use crate::{App, PodExt, Program, Recorder, Set, control_plane, eventually, report, until};

/// A namespaced kind of object.
pub trait Kind: Resource<DynamicType = (), Scope = NamespaceResourceScope> + DeserializeOwned {}

impl<K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + DeserializeOwned> Kind for K {}

pub struct Namespace {
    pub name: String,
    _hold: Option<Arc<Hold>>,
}

/// What the API server stored, and what it warned of.
#[derive(Debug, Default)]
pub struct Applied {
    pub objects: Vec<Value>,
    pub warnings: Vec<String>,
}

impl Namespace {
    /// Creates a namespace whose name begins with `prefix`.
    pub fn new(prefix: &str) -> Self {
        Self::labelled(prefix, json!({}))
    }

    pub fn labelled(prefix: &str, labels: Value) -> Self {
        let name = format!("{prefix}-{:05x}", fastrand::u32(..1 << 20));
        let namespace = Self { name, _hold: control_plane::entered().is_none().then(lock::shared) };
        namespace.create(labels);
        namespace
    }

    fn create(&self, labels: Value) {
        api::post("/api/v1/namespaces", &json!({"metadata": {"name": self.name, "labels": labels}})).unwrap();
        // Pods need it, and the controller manager may be late.
        let accounts = format!("/api/v1/namespaces/{}/serviceaccounts", self.name);
        if let Err(refusal) = api::post(&accounts, &json!({"metadata": {"name": "default"}})) {
            assert_eq!(refusal.code, 409, "{refusal}");
        }
    }

    /// Deletes the namespace and waits until it is gone.
    #[track_caller]
    pub fn remove(&self) {
        let path = format!("/api/v1/namespaces/{}", self.name);
        api::delete(&path).unwrap();
        until("the namespace is gone", || api::get(&path).is_err_and(|refusal| refusal.code == 404));
    }

    /// Replaces the namespace with an empty one of the same name.
    #[track_caller]
    pub fn recreate(&self) {
        self.remove();
        self.create(json!({}));
    }

    /// Applies YAML of one or more documents, a `json!` value or an [`App`].
    #[track_caller]
    pub fn apply(&self, manifest: impl ToString) -> Applied {
        self.try_apply(manifest).expect("the manifest is accepted")
    }

    /// Applies a file of the checkout.
    #[track_caller]
    pub fn apply_file(&self, path: &str) -> Applied {
        self.apply(std::fs::read_to_string(crate::checkout(path)).expect("the file exists"))
    }

    #[track_caller]
    pub fn try_apply(&self, manifest: impl ToString) -> Result<Applied, Refusal> {
        self.apply_documents(None, &manifest.to_string())
    }

    /// Applies with the rights of another user.
    #[track_caller]
    pub fn try_apply_as(&self, user: &str, manifest: impl ToString) -> Result<Applied, Refusal> {
        self.apply_documents(Some(user), &manifest.to_string())
    }

    #[track_caller]
    pub fn refused(&self, manifest: impl ToString) -> Refusal {
        self.try_apply(manifest).expect_err("the manifest is refused")
    }

    #[track_caller]
    fn apply_documents(&self, user: Option<&str>, manifest: &str) -> Result<Applied, Refusal> {
        let mut applied = Applied::default();
        for object in api::documents(manifest) {
            let reply = api::apply(user, &self.name, &object)?;
            applied.objects.push(reply.body);
            applied.warnings.extend(reply.warnings);
        }
        Ok(applied)
    }

    /// The API path of an object, or with an empty name of its collection.
    pub fn path<K: Kind>(&self, name: &str) -> String {
        format!("{}/{name}", K::url_path(&(), Some(&self.name))).trim_end_matches('/').to_owned()
    }

    #[track_caller]
    pub fn get<K: Kind>(&self, name: &str) -> Option<K> {
        match api::get(&self.path::<K>(name)) {
            Err(refusal) if refusal.code == 404 => None,
            reply => Some(reply.unwrap().decode()),
        }
    }

    /// The objects that match a label selector, which may be empty.
    #[track_caller]
    pub fn list<K: Kind>(&self, selector: &str) -> Vec<K> {
        let path = format!("{}?labelSelector={}", self.path::<K>(""), api::escape(selector));
        api::items(&path).unwrap().into_iter().map(api::decode).collect()
    }

    /// Sends an object as a merge patch, and an array as a JSON Patch.
    #[track_caller]
    pub fn patch<K: Kind>(&self, name: &str, patch: Value) {
        api::patch(&self.path::<K>(name), &patch).unwrap();
    }

    #[track_caller]
    pub fn delete<K: Kind>(&self, name: &str) {
        self.try_delete::<K>(name).unwrap();
    }

    pub fn try_delete<K: Kind>(&self, name: &str) -> Result<(), Refusal> {
        api::delete(&self.path::<K>(name)).map(drop)
    }

    /// Sends a pod through admission without creating it.
    pub fn dry_run(&self, pod: &Value) -> api::Result {
        api::post(&format!("{}?dryRun=All", self.path::<Pod>("")), pod)
    }

    pub fn try_evict(&self, pod: &str) -> Result<(), Refusal> {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        api::post(&format!("{}/eviction", self.path::<Pod>(pod)), &eviction).map(drop)
    }

    /// A handle on a set that exists, or will.
    pub fn set(&self, name: &str) -> Set<'_> {
        Set { namespace: self, name: name.to_owned() }
    }

    /// Creates a set from [`Set::manifest`], and waits until it is in force.
    #[track_caller]
    pub fn create_set(&self, name: &str, spec: Value) -> Set<'_> {
        self.apply(Set::manifest(name, spec));
        let set = self.set(name);
        set.wait_in_force();
        set
    }

    /// Applies the Deployment, and waits until its pods are Ready.
    #[track_caller]
    pub fn deploy(&self, app: &App) -> Vec<Pod> {
        self.apply(app);
        self.ready_pods(&format!("app={}", app.name), app.replicas)
    }

    #[track_caller]
    pub fn scale(&self, deployment: &str, replicas: usize) {
        let path = format!("/apis/apps/v1/namespaces/{}/deployments/{deployment}/scale", self.name);
        api::patch(&path, &json!({"spec": {"replicas": replicas}})).unwrap();
    }

    /// The pods that match a label selector and are not terminating, by name.
    #[track_caller]
    pub fn pods(&self, selector: &str) -> Vec<Pod> {
        self.list::<Pod>(selector).into_iter().filter(|pod| !pod.is_terminating()).collect()
    }

    #[track_caller]
    pub fn pod(&self, name: &str) -> Pod {
        self.get(name).expect("the pod exists")
    }

    /// Waits until exactly `count` pods match and all are Ready.
    #[track_caller]
    pub fn ready_pods(&self, selector: &str, count: usize) -> Vec<Pod> {
        eventually(&format!("{count} pods of {selector:?} are Ready"), || {
            Some(self.pods(selector)).filter(|pods| pods.len() == count && pods.iter().all(Pod::is_ready))
        })
    }

    #[track_caller]
    pub fn wait_pod(&self, name: &str, what: &str, condition: impl Fn(&Pod) -> bool) -> Pod {
        eventually(what, || self.get::<Pod>(name).filter(&condition))
    }

    /// The `address:port` of a Service.
    #[track_caller]
    pub fn service_address(&self, name: &str, port: u16) -> String {
        let service = self.get::<Service>(name).expect("the Service exists");
        format!("{}:{port}", service.spec.and_then(|spec| spec.cluster_ip).expect("it has an address"))
    }

    #[track_caller]
    pub fn events(&self) -> Vec<Event> {
        self.list("")
    }

    /// Waits for an Event with this reason, and returns its message.
    #[track_caller]
    pub fn wait_event(&self, reason: &str) -> String {
        eventually(&format!("an Event with the reason {reason}"), || {
            self.events().into_iter().find(|event| event.reason.as_deref() == Some(reason))?.message
        })
    }

    /// Starts recording every state of the pods, sets and pod statuses.
    pub fn record(&self) -> Recorder {
        Recorder::start(&self.name)
    }

    /// Records the pods alone. A watch of Sluice's own kinds cannot be resumed across a change of their CRDs.
    pub fn record_pods(&self) -> Recorder {
        Recorder::of_pods(&self.name)
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Program {
        Program::new("kubectl").args(&["--namespace", &self.name]).args(arguments)
    }

    pub fn helm(&self, arguments: &[&str]) -> Program {
        Program::new("helm").args(&["--namespace", &self.name]).args(arguments)
    }

    /// `kubectl sluice`.
    pub fn plugin(&self, arguments: &[&str]) -> Program {
        Program::new("kubectl-sluice").args(arguments).args(&["--namespace", &self.name])
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", report::describe(&self.name));
        }
        if std::env::var_os("SLUICE_KEEP").is_none() {
            let _ = api::delete(&format!("/api/v1/namespaces/{}", self.name));
        }
    }
}
