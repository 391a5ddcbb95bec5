//! The workloads whose pods are replaced for a change: adopted ones, one that Helm manages, and some with written sets.
//! Each reads the stamp in its source as it starts, exits if that is bad, and otherwise serves it.

pub mod edits;
pub mod promises;
pub mod requests;
pub mod scene;

use sluice_api::names;
use sluice_api::workload::Kind;
use sluice_tests::{App, Namespace, Program, Set, Value, api, config_map, fixture, json, secret, until};

use crate::conduct::SECRET;
use crate::marks::signed;
use crate::stage::{self, BAD, LOADED};

pub const DIRECTORY: &str = "/etc/app";
const POLICIES: &str = "/apis/sluice.dev/v1alpha1/rolloutpolicies";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// Labelled, and under the policy.
    Adopted,
    /// Under the policy.
    Written,
    /// Labelled.
    Chart,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Source {
    pub name: &'static str,
    pub place: Place,
    pub is_secret: bool,
}

const fn source(name: &'static str, place: Place, is_secret: bool) -> Source {
    Source { name, place, is_secret }
}

pub const SHARED: Source = source("shared", Place::Adopted, false);
pub const SOURCES: [Source; 6] = [
    SHARED,
    source("ordered", Place::Adopted, true),
    source("evicted", Place::Written, false),
    source("rolling", Place::Written, false),
    source("rotated", Place::Written, true),
    source("release", Place::Chart, false),
];

/// A workload, and the set of the same name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Workload {
    pub name: &'static str,
    pub kind: Kind,
    pub replicas: usize,
    pub source: Source,
    /// How many Ready pods a change may take before others serve.
    pub may_lose: usize,
}

const fn deployment(name: &'static str, replicas: usize, source: Source) -> Workload {
    Workload { name, kind: Kind::Deployment, replicas, source, may_lose: 0 }
}

pub const SURGING: Workload = deployment("surging", 2, SHARED);
pub const SINGLE: Workload = deployment("single", 1, SHARED);
pub const ORDERED: Workload =
    Workload { kind: Kind::StatefulSet, may_lose: 1, ..deployment("ordered", 2, SOURCES[1]) };
pub const EVICTED: Workload = Workload { may_lose: 1, ..deployment("evicted", 3, SOURCES[2]) };
const ROLLING: Workload = deployment("rolling", 2, SOURCES[3]);
const ROTATED: Workload = deployment("rotated", 2, SOURCES[4]);
pub const RELEASE: Workload = deployment("release", 2, SOURCES[5]);
pub const WORKLOADS: [Workload; 7] = [SURGING, SINGLE, ORDERED, EVICTED, ROLLING, ROTATED, RELEASE];
/// An adopted workload that is never edited, and is scaled and restarted while Sluice is down.
pub const BYSTANDER: Workload = deployment("bystander", 1, source("bystander", Place::Chart, false));

impl Source {
    pub fn stamp(self, edit: u32, bad: bool) -> String {
        let secret = if self.is_secret { SECRET } else { "" };
        format!("{secret}{}-{}-{edit}", self.name, if bad { BAD } else { "good" })
    }

    pub fn manifest(self, stamp: &str) -> Value {
        signed(if self.is_secret { secret } else { config_map }(self.name, stage::data(stamp)))
    }

    pub fn workloads(self) -> impl Iterator<Item = Workload> {
        WORKLOADS.into_iter().filter(move |workload| workload.source == self)
    }
}

impl Workload {
    pub fn app(self) -> App {
        let script = format!(
            "# It goes on answering until every proxy has heard that it is leaving.
trap 'sleep 3; exit' TERM
{}
cp {DIRECTORY}/a {LOADED}; grep -q {BAD} {LOADED} && exit 1
httpd -f -p {} -h /tmp & wait",
            stage::note_missing(&[DIRECTORY.into()]),
            stage::PORT,
        );
        let volume = match self.source {
            Source { name, is_secret: true, .. } => json!({"name": "config", "secret": {"secretName": name}}),
            Source { name, .. } => json!({"name": "config", "configMap": {"name": name}}),
        };
        fixture::mounts_its_source(self.name, self.replicas)
            .container(json!({"command": ["sh", "-c", script]}))
            .spec(json!({"volumes": [volume], "terminationGracePeriodSeconds": 4}))
    }

    pub fn manifest(self, app: &App) -> Value {
        let mut manifest = app.workload(&format!("{:?}", self.kind));
        manifest["metadata"]["annotations"] = json!({names::BAKE_SECONDS: "3"});
        manifest
    }

    fn written_set(self) -> Value {
        let reference = if self.source.is_secret { "secretRef" } else { "configMapRef" };
        let mut spec = json!({"data": null, "dataFrom": [{reference: {"name": self.source.name}}]});
        let canary = json!({"steps": [{"pods": 1, "bakeSeconds": 3}]});
        let particular = match self {
            EVICTED => json!({
                "effectPolicy": {"type": "ReStart", "restart": {"method": "Evict", "drainSeconds": 0}},
                "updateStrategy": canary,
            }),
            ROLLING => json!({"effectPolicy": {"type": "RollingUpdate"}}),
            _ => json!({"effectPolicy": {"type": "Replace"}, "updateStrategy": canary}),
        };
        api::merge(&mut spec, particular);
        let mut manifest = Set::manifest(self.name, spec);
        if self == ROTATED {
            api::merge(&mut manifest, json!({"spec": {"containers": null}}));
        }
        signed(manifest)
    }

    /// A PodDisruptionBudget of its name.
    pub fn budget(self, max_unavailable: usize) -> Value {
        json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": self.name},
            "spec": {"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": self.name}}},
        })
    }
}

pub struct Places {
    adopted: Namespace,
    written: Namespace,
    chart: Namespace,
}

impl Places {
    /// The namespaces, as yet empty and with no label.
    pub fn new() -> Self {
        let [adopted, written, chart] = ["chaos-adopted", "chaos-written", "chaos-chart"].map(Namespace::new);
        Self { adopted, written, chart }
    }

    pub fn all(&self) -> [&Namespace; 3] {
        [&self.adopted, &self.written, &self.chart]
    }

    pub fn of(&self, place: Place) -> &Namespace {
        match place {
            Place::Adopted => &self.adopted,
            Place::Written => &self.written,
            Place::Chart => &self.chart,
        }
    }

    pub fn policy(&self) -> &str {
        &self.adopted.name
    }

    /// Creates everything, and waits until each set counts its pods.
    pub fn build(&self) {
        for namespace in [&self.adopted, &self.chart] {
            namespace.kubectl(&["label", "namespace", &namespace.name, "sluice.dev/auto=true"]).succeeds();
        }
        let selected = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": [self.adopted.name, self.written.name]});
        let policy = json!({
            "apiVersion": "sluice.dev/v1alpha1",
            "kind": "RolloutPolicy",
            "metadata": {"name": self.policy()},
            "spec": {"namespaceSelector": {"matchExpressions": [selected]}, "maxConcurrentRollouts": 3},
        });
        until("the policy is stored", || api::apply(None, "", &policy).is_ok());
        for workload in WORKLOADS.into_iter().chain([BYSTANDER]) {
            let (source, app) = (workload.source, workload.app());
            let namespace = self.of(source.place);
            namespace.apply(app.service(stage::PORT));
            if workload == RELEASE {
                self.helm_upgrade(&source.stamp(0, false), 0).succeeds();
                continue;
            }
            namespace.apply(source.manifest(&source.stamp(0, false)));
            if source.place == Place::Written {
                namespace.apply(workload.written_set());
                namespace.set(workload.name).wait_in_force();
            }
            if workload.may_lose > 0 {
                namespace.apply(workload.budget(workload.may_lose));
            }
            namespace.apply(workload.manifest(&app));
        }
        for workload in WORKLOADS {
            self.of(workload.source.place).set(workload.name).wait_ready(workload.replicas as u32);
        }
    }

    /// The stamp changes a checksum, as in most charts. The build stands for the image.
    pub fn helm_upgrade(&self, stamp: &str, build: u32) -> Program {
        let app = RELEASE.app().annotation("checksum/config", &names::short_hash(stamp, 16));
        let app = app.container(json!({"env": [{"name": "BUILD", "value": build.to_string()}]}));
        let values = json!({"objects": [RELEASE.source.manifest(stamp), RELEASE.manifest(&app)]});
        self.chart
            .helm(&["upgrade", "--install", RELEASE.name, "tools/chaos/chart", "--values=-"])
            .stdin(values)
    }
}

impl Drop for Places {
    fn drop(&mut self) {
        api::delete(&format!("{POLICIES}/{}", self.policy())).ok();
    }
}
