//! A handle on one ConfigMapSet. Waits ignore a status that describes an older spec.

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use serde_json::{Value, json};
use sluice_api::condition::{Kind, Reason};
use sluice_api::pod_status::PodReport;
use sluice_api::{ConfigMapSet, ConfigMapSetPodStatus, ConfigMapSetStatus, names};

use crate::{App, MUTATING, Namespace, PodExt, api, eventually, until};

pub struct Set<'a> {
    pub namespace: &'a Namespace,
    pub name: String,
}

impl Set<'_> {
    /// Waits until the set has a current revision, and no pod that it selects can be admitted without it.
    #[track_caller]
    pub fn wait_in_force(&self) {
        self.wait("the first revision is stored", |status| status.current_revision.is_some());
        until("the namespace's pods wait for the webhook", || {
            api::get(MUTATING)
                .is_ok_and(|reply| reply.body["webhooks"].to_string().contains(&self.namespace.name))
        });
        let mut probe = App::new(&self.name, 1).container(json!({"name": "unlisted"})).pod("probe");
        probe["metadata"]["labels"] = json!(self.get().spec.selector.match_labels);
        let (warning, label) =
            (format!("ConfigMapSet {} lists none", self.name), names::revision(&self.name));
        // `Replace` takes any pod.
        let knows_it = |reply: api::Reply| {
            reply.warnings.concat().contains(&warning)
                || reply.body["metadata"]["labels"].get(&label).is_some()
        };
        // A namespace's own policies may refuse the probe, and then nothing can be learnt from it.
        until("the webhook knows the set", || self.namespace.dry_run(&probe).ok().is_none_or(knows_it));
    }

    /// A `HotUpdate` set that gives the pods of the [`crate::App`] of the same name the file
    /// `/etc/app/config`, holding `v1`. `spec` is merged over that; `null` removes a field.
    pub fn manifest(name: &str, spec: Value) -> Value {
        let mut manifest = json!({
            "apiVersion": "sluice.dev/v1alpha1",
            "kind": "ConfigMapSet",
            "metadata": {"name": name},
            "spec": {
                "selector": {"matchLabels": {"app": name}},
                "data": {"config": "v1"},
                "containers": [{"name": "main", "mountPath": "/etc/app"}],
                "effectPolicy": {"type": "HotUpdate"},
            },
        });
        api::merge(&mut manifest["spec"], spec);
        manifest
    }

    #[track_caller]
    pub fn get(&self) -> ConfigMapSet {
        self.namespace.get(&self.name).expect("the set exists")
    }

    #[track_caller]
    pub fn status(&self) -> ConfigMapSetStatus {
        self.get().status.unwrap_or_default()
    }

    /// Merges `spec` into the spec.
    #[track_caller]
    pub fn patch(&self, spec: Value) {
        self.try_patch(spec).unwrap();
    }

    pub fn try_patch(&self, spec: Value) -> api::Result {
        api::patch(&self.namespace.path::<ConfigMapSet>(&self.name), &json!({"spec": spec}))
    }

    #[track_caller]
    pub fn wait(&self, what: &str, condition: impl Fn(&ConfigMapSetStatus) -> bool) -> ConfigMapSetStatus {
        eventually(what, || self.fresh_status().filter(&condition))
    }

    /// Waits until the `Ready` condition, true or false, has this reason.
    #[track_caller]
    pub fn wait_reason(&self, reason: Reason) -> ConfigMapSetStatus {
        self.wait(&format!("the set is {reason}"), |status| status.reason(Kind::Ready) == Some(reason))
    }

    /// Waits until the set is Ready with exactly this many updated pods.
    #[track_caller]
    pub fn wait_ready(&self, updated: u32) -> ConfigMapSetStatus {
        self.wait(&format!("the set is Ready with {updated} pods updated"), |status| {
            status.is(Kind::Ready) && status.updated_replicas == updated
        })
    }

    /// What its pods report, by pod name.
    #[track_caller]
    pub fn reports(&self) -> Vec<PodReport> {
        let statuses = self.namespace.list::<ConfigMapSetPodStatus>(&self.selector());
        statuses.into_iter().filter_map(|object| object.status).collect()
    }

    #[track_caller]
    pub fn wait_report(&self, pod: &str, what: &str, condition: impl Fn(&PodReport) -> bool) -> PodReport {
        eventually(what, || {
            self.reports().into_iter().find(|report| report.pod_name == pod && condition(report))
        })
    }

    /// The ConfigMaps that hold its revisions.
    #[track_caller]
    pub fn revisions(&self) -> Vec<ConfigMap> {
        self.namespace.list(&self.selector())
    }

    fn fresh_status(&self) -> Option<ConfigMapSetStatus> {
        let set = self.namespace.get::<ConfigMapSet>(&self.name)?;
        set.status.filter(|status| Some(status.observed_generation) == set.metadata.generation)
    }

    fn selector(&self) -> String {
        format!("{}={}", names::SET, self.name)
    }
}

/// The manifest of a ConfigMap, as a source of files.
pub fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

/// How many of the pods have this content in a file of [`Set::manifest`]'s directory.
pub fn holding(pods: &[Pod], file: &str, content: &str) -> usize {
    pods.iter().filter(|pod| pod.read(&format!("/etc/app/{file}")).as_deref() == Some(content)).count()
}

/// What the `Ready` condition says.
pub fn message(status: &ConfigMapSetStatus) -> &str {
    &status.condition(Kind::Ready).unwrap().message
}

pub fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}
