//! A pod that the deletion guard has marked as draining, when its set changes.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use sluice_api::pod_status::Phase;

use super::*;

fn excluded(ns: &Namespace) -> Vec<String> {
    ns.get::<ConfigMap>("draining").and_then(|list| list.data).unwrap_or_default().into_keys().collect()
}

/// A guarded set and its one pod, which has a job and whose eviction has been refused.
fn marked(ns: &Namespace) -> (Set<'_>, Pod, Option<Timestamp>) {
    let guard = json!({
        "busyProbe": {"httpGet": {"port": "http", "path": "/jobs"}},
        "excludeListConfigMap": "draining",
    });
    let set = ns.create_set("web", restarting(json!({"deletionGuard": guard})));
    let pod = deploy(&set, &starting_with("echo 1 > /tmp/jobs", 1)).remove(0);
    let dry_run = format!("{}?dryRun=All", ns.path::<Pod>(pod.name()));
    until("the guard holds the pod", || {
        api::delete(&dry_run).is_err_and(|refusal| refusal.message.contains("still running"))
    });
    assert_eq!(ns.try_evict(pod.name()).unwrap_err().code, 429);
    let report = set.wait_report(pod.name(), "it is marked", |report| report.draining_since.is_some());
    until("it is on the exclude list", || excluded(ns) == [pod.name()]);
    (set, pod, report.draining_since)
}

#[test]
fn removing_the_guard_clears_the_exclude_list() {
    let ns = Namespace::new("guard-removed");
    let (set, ..) = marked(&ns);
    set.patch(json!({"deletionGuard": null}));
    until("the exclude list names no pod", || excluded(&ns).is_empty());
}

#[test]
fn restart_keeps_the_time_of_the_first_refusal() {
    let ns = Namespace::new("guard-kept");
    let (set, pod, since) = marked(&ns);
    let recorder = ns.record();

    edit(&set, "v2");
    set.wait_report(pod.name(), "the restart waits for the job", |report| report.phase == Phase::Draining);
    std::fs::write(pod.path("main", "/tmp/jobs").unwrap(), "0").unwrap();
    set.wait_ready(1);
    assert_eq!(loaded(&ns.pod(pod.name())), "v2");
    for moment in recorder.moments() {
        let report = moment.report("web", &pod).unwrap();
        assert_eq!(report.draining_since, since, "in the phase {:?}", report.phase);
    }
    assert_eq!(excluded(&ns), [pod.name()]);
}
