//! An application that shows which files it started on, and the steps that tests of restarts share.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use sluice_api::names;
use sluice_api::pod_status::Phase;
use sluice_api::revision::Id;

use crate::{App, Moment, Namespace, PodExt, Recorder, Set, api, eventually};

/// An application that reads its file only as it starts, serves that copy at `/loaded` on port 8080, and
/// exits at once if the file says `crash`.
pub fn reads_at_start(name: &str, replicas: usize) -> App {
    let script = "trap exit TERM; cp /etc/app/config /tmp/loaded; grep -q crash /tmp/loaded && exit 1
        httpd -f -p 8080 -h /tmp & wait";
    App::new(name, replicas).serving("/tmp").container(json!({"command": ["sh", "-c", script]}))
}

/// [`reads_at_start`] as a chart would have it: its file is the key `config` of the ConfigMap of its own name.
pub fn mounts_its_source(name: &str, replicas: usize) -> App {
    reads_at_start(name, replicas)
        .spec(json!({"volumes": [{"name": "config", "configMap": {"name": name}}]}))
        .container(json!({"volumeMounts": [{"name": "config", "mountPath": "/etc/app"}]}))
}

/// A spec for `Replace` of the ConfigMap `source`, with `more` merged over it.
pub fn replacing(source: &str, more: Value) -> Value {
    let mut spec = json!({
        "effectPolicy": {"type": "Replace"},
        "dataFrom": [{"configMapRef": {"name": source}}],
        "settleSeconds": 0,
    });
    api::merge(&mut spec, more);
    for unused in ["data", "containers"] {
        spec.as_object_mut().unwrap().entry(unused).or_insert(Value::Null);
    }
    spec
}

pub fn loaded(pod: &Pod) -> String {
    pod.get(8080, "/loaded").map_or_else(|error| error.to_string(), |answer| answer.body)
}

/// A spec for `ReStart` with no drain, with `more` merged over it.
pub fn restarting(more: Value) -> Value {
    let mut spec = json!({"effectPolicy": {"type": "ReStart", "restart": {"drainSeconds": 0}}});
    api::merge(&mut spec, more);
    spec
}

pub fn edit(set: &Set, content: &str) {
    set.patch(json!({"data": {"config": content}}));
}

/// Deploys the application, and waits until the set counts its pods.
#[track_caller]
pub fn deploy(set: &Set, app: &App) -> Vec<Pod> {
    let pods = set.namespace.deploy(app);
    set.wait_ready(app.replicas as u32);
    pods
}

/// What changes if a pod is replaced.
pub fn identities(pods: &[Pod]) -> Vec<[&str; 3]> {
    pods.iter().map(|pod| [pod.name(), pod.uid(), pod.ip()]).collect()
}

pub fn kill(pod: &Pod, container: &str) {
    kill_process(Pid::from_raw(pod.pid(container).unwrap() as i32).unwrap(), Signal::KILL).unwrap();
}

pub fn image(pod: &Pod) -> &str {
    pod.spec.as_ref().unwrap().containers[0].image.as_deref().unwrap()
}

/// The pods that were ever assigned a revision.
pub fn reached(recorder: &Recorder, set: &str, revision: Option<Id>) -> BTreeSet<String> {
    assert!(revision.is_some());
    let moments = recorder.moments();
    let pods = moments.iter().flat_map(Moment::live_pods);
    pods.filter(|pod| pod.revision(set) == revision).map(|pod| pod.name().to_owned()).collect()
}

/// Waits until every pod is assigned the current revision, has accepted it and is Ready.
#[track_caller]
pub fn wait_undone(set: &Set, count: usize) -> Vec<Pod> {
    let current = set.status().current_revision;
    eventually("every pod is back on the current revision", || {
        let mut reports = set.reports();
        reports.retain(|report| report.phase == Phase::Accepted && report.accepted_revision == current);
        let mut pods = set.namespace.pods("");
        let is_back = |pod: &Pod| {
            let number =
                sluice_api::pod::Assignment::read(&pod.metadata, &set.name).unwrap_or_default().number;
            reports.iter().any(|report| report.pod_name == pod.name() && report.assignment == number)
        };
        pods.retain(|pod| pod.is_ready() && pod.revision(&set.name) == current && is_back(pod));
        (pods.len() == count).then_some(pods)
    })
}

/// Waits until exactly these pods of `web` are Ready, by what they have loaded, and none is detached.
#[track_caller]
pub fn wait_running(ns: &Namespace, expected: &[&str]) -> Vec<Pod> {
    eventually(&format!("the pods run {expected:?}"), || {
        let pods = Some(ns.pods("app=web"))
            .filter(|pods| pods.iter().all(Pod::is_ready) && ns.pods(names::DETACHED).is_empty())?;
        let mut running: Vec<_> = pods.iter().map(loaded).collect();
        running.sort();
        (running == expected).then_some(pods)
    })
}
