//! Pods that were unavailable before the rollout: a standby, one that cannot be scheduled, a broken one.

use super::*;

fn add_pending_pod(set: &Set) {
    let before = set.status().replicas;
    set.namespace.apply(App::new("web", 1).spec(json!({"nodeSelector": {"disk": "none"}})).pod("pending"));
    set.wait("the Pending pod is counted", |status| status.replicas == before + 1);
}

/// A pod that runs and is never Ready.
fn add_standby(set: &Set) -> Pod {
    let before = set.status().replicas;
    let never = json!({"readinessProbe": {"tcpSocket": {"port": 1}}});
    set.namespace.apply(App::new("web", 1).container(never).pod("standby"));
    set.wait_report("standby", "its agent is connected", |report| report.hub.is_some());
    set.wait("the standby is counted", |status| status.replicas == before + 1);
    set.namespace.wait_pod("standby", "it runs", |pod| pod.read("/etc/app/config").is_some())
}

#[test]
fn rotation_reaches_the_active_pod_past_a_standby_and_a_pending_pod() {
    let ns = Namespace::new("standby");
    ns.apply(secret("one"));
    let set = ns.create_set("web", with_secret());
    let mut pods = deploy(&set, &App::new("web", 1));
    pods.push(add_standby(&set));
    add_pending_pod(&set);

    ns.apply(secret("two"));
    until("the active pod has the new password", || holding(&pods[..1], "password", "two") == 1);
    until("the standby has it too", || holding(&pods, "password", "two") == 2);
}

#[test]
fn rollback_by_hot_update_reaches_the_active_pod_past_a_standby_and_a_pending_pod() {
    let ns = Namespace::new("standby-back");
    let set = ns.create_set("web", json!({}));
    let mut pods = deploy(&set, &App::new("web", 1));
    edit(&set, "v2");
    set.wait_ready(1);
    pods.push(add_standby(&set));
    add_pending_pod(&set);

    ns.plugin(&["rollback", "web"]).succeeds();
    until("the active pod is back", || holding(&pods[..1], "config", "v1") == 1);
    until("the standby is back too", || holding(&pods, "config", "v1") == 2);
}

#[test]
fn abort_restarts_the_canary_on_the_old_files_past_a_pending_pod() {
    let ns = Namespace::new("pending-abort");
    let set = ns.create_set("web", restarting(one_canary()));
    deploy(&set, &reads_at_start("web", 2));
    edit(&set, "v2");
    set.wait_reason(Reason::AwaitingPromotion);
    add_pending_pod(&set);
    let recorder = ns.record();

    ns.plugin(&["abort", "web"]).succeeds();
    set.wait_reason(Reason::Aborted);
    assert!(wait_undone(&set, 2).iter().all(|pod| loaded(pod) == "v1"));
    assert!(fewest_ready(&recorder) >= 1);
}

#[test]
fn pod_that_was_broken_before_is_not_the_canary_so_a_bad_revision_is_blamed() {
    let ns = Namespace::new("broken-canary");
    let strategy = json!({"updateStrategy": {"maxUnavailable": 2, "steps": [{"pods": 1}]}});
    let set = ns.create_set("web", restarting(strategy));
    ns.apply(starting_with("[ $HOSTNAME = web-0 ] && exit 1", 3).workload("StatefulSet"));
    set.wait("one pod is broken", |status| (status.ready_replicas, status.failed_replicas) == (2, 1));
    set.wait_report("web-0", "its agent is connected", |report| report.hub.is_some());
    let recorder = ns.record();

    let update = edited(&set, "crash");
    let status = set.wait_reason(Reason::CrashLooping);
    assert_eq!(status.failed_revision, update);
    assert!(wait_undone(&set, 2).iter().all(|pod| loaded(pod) == "v1"));
    let mut healthy = reached(&recorder, "web", update);
    healthy.remove("web-0");
    assert_eq!(healthy.len(), 1, "{healthy:?}");
    assert!(message(&status).contains(healthy.first().unwrap()), "{}", message(&status));
}
