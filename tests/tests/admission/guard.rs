//! The deletion guard. The application serves a file whose content is its number of jobs.

use ::http::Method;
use k8s_openapi::api::core::v1::ConfigMap;
use sluice_api::condition::Kind;

use super::*;

fn app() -> App {
    let volume = json!({"volumes": [{"name": "work", "emptyDir": {}}]});
    let app = App::new("web", 1)
        .serving("/work")
        .script("[ -e /work/jobs ] || echo 3 > /work/jobs; httpd -f -p 8080 -h /work");
    app.container(json!({"volumeMounts": [{"name": "work", "mountPath": "/work"}]})).spec(volume)
}

fn guarded(guard: Value) -> Value {
    let mut spec = json!({"deletionGuard": {"busyProbe": {"httpGet": {"port": "http", "path": "/jobs"}}}});
    api::merge(&mut spec["deletionGuard"], guard);
    spec
}

fn set_jobs(pod: &Pod, jobs: &str) {
    std::fs::write(pod.path("main", "/work/jobs").unwrap(), jobs).unwrap();
}

/// Waits, by dry runs, until deleting the pod would be refused for this reason.
#[track_caller]
fn wait_held(ns: &Namespace, pod: &Pod, reason: &str) {
    let path = format!("{}?dryRun=All", ns.path::<Pod>(pod.name()));
    until(reason, || api::delete(&path).is_err_and(|refusal| refusal.message.contains(reason)));
}

/// A Deployment's one pod, with three jobs and a connected agent.
#[track_caller]
fn busy_pod(ns: &Namespace) -> Pod {
    let pod = ns.deploy(&app()).remove(0);
    wait_held(ns, &pod, "3 jobs are still running");
    pod
}

fn excluded(ns: &Namespace) -> Vec<String> {
    ns.get::<ConfigMap>("draining").and_then(|list| list.data).unwrap_or_default().into_keys().collect()
}

#[test]
fn busy_pod_is_held_and_listed_until_its_work_ends() {
    let ns = Namespace::new("guard");
    ns.create_set("web", guarded(json!({"excludeListConfigMap": "draining"})));
    let pod = busy_pod(&ns);
    let dry = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name()},
        "deleteOptions": {"dryRun": ["All"]},
    });
    let refusal = api::post(&format!("{}/eviction", ns.path::<Pod>(pod.name())), &dry).unwrap_err();
    assert_eq!(refusal.code, 429, "{refusal}");
    assert!(
        ns.set("web").reports().iter().all(|report| report.draining_since.is_none()),
        "dry runs mark nothing"
    );

    until("kubectl says why", || {
        ns.kubectl(&["delete", "pod", pod.name()]).fails().contains("3 jobs are still running")
    });
    until("the pod is on the exclude list", || excluded(&ns) == [pod.name()]);

    set_jobs(&pod, "many");
    wait_held(&ns, &pod, "busyProbe failed");

    ns.scale("web", 0);
    assert!(ns.wait_event("FailedDelete").contains("holds pod"));
    assert!(!ns.pod(pod.name()).is_terminating());
    set_jobs(&pod, "0");
    until("the scale-down is done", || ns.get::<Pod>(pod.name()).is_none());
    until("the exclude list is empty", || excluded(&ns).is_empty());
}

#[test]
fn pod_that_stays_busy_is_let_go_after_max_hold_seconds() {
    let ns = Namespace::new("guard-limit");
    ns.create_set("web", guarded(json!({"maxHoldSeconds": 3})));
    let pod = busy_pod(&ns);
    assert_eq!(ns.try_evict(pod.name()).unwrap_err().code, 429);
    until("the eviction passes", || ns.try_evict(pod.name()).is_ok());
}

#[test]
fn namespace_with_a_busy_pod_can_be_deleted() {
    let ns = Namespace::new("guard-namespace");
    let set = ns.create_set("web", guarded(json!({})));
    let pod = busy_pod(&ns);
    let path = format!("/api/v1/namespaces/{}", ns.name);
    let finalize = |metadata: &[&str], spec: &[&str]| {
        let body =
            json!({"metadata": {"name": ns.name, "finalizers": metadata}, "spec": {"finalizers": spec}});
        api::send(None, Method::PUT, &format!("{path}/finalize"), "application/json", Some(&body)).unwrap();
    };
    // The namespace controller would delete the set, and so the guard. It leaves alone a namespace with no
    // finalizer in its spec, which one in the metadata keeps terminating.
    finalize(&["example.com/test"], &[]);
    api::delete(&path).unwrap();
    let dry_run = format!("{}?dryRun=All", ns.path::<Pod>(pod.name()));
    until("the guard lets the pod go", || api::delete(&dry_run).is_ok_and(|reply| reply.warnings.is_empty()));
    assert!(set.get().metadata.deletion_timestamp.is_none());

    finalize(&[], &["kubernetes"]);
    until("the pod is gone", || ns.get::<Pod>(pod.name()).is_none());
}

#[test]
fn only_during_rollout_lets_only_named_pods_go_and_only_then() {
    let ns = Namespace::new("guard-rollout");
    let spec = json!({
        "deletionGuard": {"mode": "OnlyDuringRollout"},
        "updateStrategy": {"paused": true, "podNames": ["other"]},
    });
    let set = ns.create_set("web", spec);
    let pod = start(&ns, &App::new("web", 1).pod("web"));
    set.wait_ready(1);
    wait_held(&ns, &pod, "no rollout is under way");
    set.patch(json!({"data": {"config": "v2"}}));
    wait_held(&ns, &pod, "not in updateStrategy.podNames");
    set.patch(json!({"updateStrategy": {"podNames": ["web"]}}));
    until("the pod can be deleted", || ns.try_delete::<Pod>("web").is_ok());
}

#[test]
fn restarts_in_place_and_by_eviction_wait_for_a_busy_pod() {
    let ns = Namespace::new("guard-restart");
    let mut spec = guarded(json!({"excludeListConfigMap": "draining"}));
    spec["effectPolicy"] = json!({"type": "ReStart", "restart": {"drainSeconds": 0}});
    let set = ns.create_set("web", spec);
    busy_pod(&ns);
    for (method, content) in [("InPlace", "v2"), ("Evict", "v3")] {
        let pod = ns.ready_pods("app=web", 1).remove(0);
        set_jobs(&pod, "2");
        set.patch(json!({"data": {"config": content}, "effectPolicy": {"restart": {"method": method}}}));
        set.wait_report(pod.name(), "the agent waits for the jobs", |report| {
            report.message.contains("2 jobs")
        });
        until("the pod is on the exclude list", || excluded(&ns) == [pod.name()]);
        let waiting = ns.pod(pod.name());
        assert!(
            waiting.restarts() == pod.restarts()
                && !waiting.is_terminating()
                && !set.status().is(Kind::Ready)
        );

        set_jobs(&pod, "0");
        set.wait_ready(1);
        let after = ns.ready_pods("app=web", 1).remove(0);
        assert_eq!(
            (after.uid() == pod.uid(), after.read("/etc/app/config").unwrap()),
            (method == "InPlace", content.into())
        );
        until("the exclude list is empty", || excluded(&ns).is_empty());
    }
}

#[test]
fn alone_busy_pod_is_held_whichever_hub_replica_has_its_stream() {
    let disruption = Disruption::begin();
    let ns = Namespace::new("guard-hubs");
    let set = ns.create_set("web", guarded(json!({})));
    disruption.scale(Service::Reconciler, 2);
    // The Service picks a replica at random for each agent, and the webhook keeps to one.
    let mut hubs = std::collections::BTreeSet::new();
    for number in 0..20 {
        let pod = start(&ns, &app().pod(&format!("web-{number}")));
        hubs.insert(set.wait_report(pod.name(), "the agent is connected", |report| report.hub.is_some()).hub);
        wait_held(&ns, &pod, "3 jobs are still running");
        if hubs.len() == 2 {
            return;
        }
    }
    panic!("every agent connected to {hubs:?}");
}

/// Makes the node schedulable again, however the test ends.
struct Cordoned(String);

impl Drop for Cordoned {
    fn drop(&mut self) {
        let _ = api::patch(&format!("/api/v1/nodes/{}", self.0), &json!({"spec": {"unschedulable": null}}));
    }
}

#[test]
fn alone_drain_waits_for_a_busy_pod_and_says_why() {
    let _alone = Disruption::begin();
    let ns = Namespace::new("guard-drain");
    ns.create_set("web", guarded(json!({})));
    let pod = ns.deploy(&app().label("drained-by", &ns.name)).remove(0);
    wait_held(&ns, &pod, "3 jobs are still running");
    let node = Cordoned(pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap());

    let selector = format!("--pod-selector=drained-by={}", ns.name);
    let mut drain = Daemon::start("kubectl", &["drain", &node.0, &selector, "--delete-emptydir-data"]);
    until("the drain is told why it waits", || drain.output().contains("3 jobs are still running"));
    set_jobs(&pod, "0");
    assert_eq!(eventually("the drain ends", || drain.exit_code()), 0, "{}", drain.output());
    assert_eq!(ns.get::<Pod>(pod.name()), None);
}
