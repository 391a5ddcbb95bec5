//! `ReStart` in place.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use sluice_api::ConfigMapSet;
use sluice_api::condition::Reason;
use sluice_api::pod::Restart;

use super::*;

#[test]
fn crash_looping_canary_fails_the_revision_and_recovers_once_the_change_is_reverted() {
    let ns = Namespace::new("crash");
    let set = ns.create_set("web", restarting(json!({"updateStrategy": {"autoRollback": false}})));
    let before = deploy(&set, &reads_at_start("web", 2));
    let recorder = ns.record();

    edit(&set, "crash");
    let failed = set.wait_reason(Reason::CrashLooping).failed_revision;
    let canary = ns.pods("").into_iter().find(|pod| pod.revision("web") == failed).unwrap();
    edit(&set, "v1");
    set.wait_ready(2);

    let after = ns.pods("");
    assert_eq!(identities(&after), identities(&before));
    assert!(after.iter().all(|pod| loaded(pod) == "v1"));
    assert_ne!(image(&ns.pod(canary.name())), image(&canary), "only a new reference escapes the back-off");
    assert_eq!(after.iter().filter(|pod| pod.restarts() == 0).count(), 1);
    assert_eq!(reached(&recorder, "web", failed).len(), 1);
}

#[test]
fn crash_loop_is_undone_with_nobody_there() {
    let ns = Namespace::new("crash-auto");
    let set = ns.create_set("web", restarting(json!({})));
    deploy(&set, &reads_at_start("web", 1));
    edit(&set, "crash");
    set.wait_reason(Reason::CrashLooping);
    assert!(ns.wait_event("CrashLooping").contains("container main"));
    assert_eq!(loaded(&wait_undone(&set, 1)[0]), "v1");
}

#[test]
fn failed_verify_restarts_on_the_old_files_and_the_pod_never_serves_the_new_ones() {
    let ns = Namespace::new("restart-verify");
    let verify =
        json!({"httpGet": {"port": "http", "path": "/loaded"}, "bodyContains": "v", "timeoutSeconds": 1});
    let set = ns.create_set(
        "web",
        restarting(json!({"effectPolicy": {"verify": verify, "restart": {"drainSeconds": 1}}})),
    );
    deploy(&set, &reads_at_start("web", 1));
    let recorder = ns.record();

    edit(&set, "wrong");
    set.wait_reason(Reason::Refused);
    let pod = wait_undone(&set, 1).remove(0);
    assert_eq!((&*loaded(&pod), pod.restarts()), ("v1", 2));
    assert_eq!(
        recorder
            .peak(|moment| moment.live_pods().filter(|pod| pod.restarts() == 1 && pod.is_ready()).count()),
        0
    );
}

#[test]
fn disruption_budget_holds_the_restart_until_it_allows_one() {
    let ns = Namespace::new("budget");
    let set = ns.create_set("web", restarting(json!({})));
    ns.apply(json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "keep"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}},
    }));
    deploy(&set, &reads_at_start("web", 1));
    until("the budget is counted", || {
        ns.get::<PodDisruptionBudget>("keep")
            .unwrap()
            .status
            .is_some_and(|status| status.current_healthy == 1)
    });

    edit(&set, "v2");
    assert!(message(&set.wait_reason(Reason::WaitingForDisruptionBudget)).contains("keep"));
    wait::holds(Duration::from_secs(2), "the pod serves", || ns.pods("")[0].is_ready());
    assert_eq!(loaded(&ns.pods("")[0]), "v1");

    ns.patch::<PodDisruptionBudget>("keep", json!({"spec": {"minAvailable": 0}}));
    set.wait_ready(1);
    assert_eq!(loaded(&ns.pods("")[0]), "v2");
}

#[test]
fn revision_without_a_file_that_a_live_pod_mounts_by_sub_path_is_not_rolled_out() {
    let ns = Namespace::new("sub-path");
    ns.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "source"}, "data": {"a": "v1", "b": "b"}}));
    let mount = |file: &str| json!([{"name": "main", "mountPath": "/etc/app/config", "subPath": file}]);
    let source = json!([{"configMapRef": {"name": "source"}}]);
    let mut spec = restarting(json!({"dataFrom": source, "settleSeconds": 0, "containers": mount("a")}));
    spec["data"] = Value::Null;
    let set = ns.create_set("web", spec);
    deploy(&set, &reads_at_start("web", 1));

    set.patch(json!({"containers": mount("b")}));
    ns.patch::<ConfigMap>("source", json!({"data": {"a": null}}));
    set.wait_reason(Reason::FileMissing);
    assert_eq!(ns.pods("")[0].restarts(), 0);

    ns.patch::<ConfigMap>("source", json!({"data": {"a": "v2"}}));
    until("the pod has restarted on the file", || loaded(&ns.pods("")[0]) == "v2");
}

#[test]
fn pod_on_the_hosts_network_is_drained_by_the_exec_probe() {
    let ns = Namespace::new("host-network");
    let set = ns.create_set("web", restarting(json!({"effectPolicy": {"restart": {"drainSeconds": 3600}}})));
    let app = App::new("web", 1).script("cp /etc/app/config /tmp/loaded");
    let pod = deploy(&set, &app.spec(json!({"hostNetwork": true, "dnsPolicy": "ClusterFirstWithHostNet"})))
        .remove(0);

    edit(&set, "v2");
    let drained = ns.wait_pod(pod.name(), "it is drained", |pod| !pod.is_ready());
    assert_eq!((drained.restarts(), drained.read("/etc/app/config").as_deref()), (0, Some("v1")));
    set.patch(json!({"effectPolicy": {"restart": {"drainSeconds": 1}}}));
    set.wait_ready(1);
    until("it has started on the new file", || {
        ns.pod(pod.name()).read("/tmp/loaded").as_deref() == Some("v2")
    });
}

#[test]
fn drain_outlives_the_agent_but_not_the_hub_and_the_restart_follows_once_it_is_back() {
    let ns = Namespace::new("drain-expiry");
    let set = ns.create_set("web", restarting(json!({"effectPolicy": {"restart": {"drainSeconds": 3600}}})));
    let pod = deploy(&set, &reads_at_start("web", 1)).remove(0);
    let network = format!("--net=/proc/{}/ns/net", pod.pid("main").unwrap());
    let hub_rule = |verb| {
        let rule = ["OUTPUT", "-p", "tcp", "--dport", "8443", "-j", "DROP"];
        Program::new("nsenter").args(&[&network, "iptables", "--wait", verb]).args(&rule).succeeds()
    };
    edit(&set, "v2");
    let pod = ns.wait_pod(pod.name(), "it is drained", |pod| !pod.is_ready());

    hub_rule("--append");
    kill(&pod, "sluice-agent");
    let pod = ns.wait_pod(pod.name(), "it serves again, with a new agent", |pod| {
        pod.is_ready() && pod.container("sluice-agent").unwrap().restart_count == 1
    });
    assert!(pod.logs("sluice-agent").contains("DrainExpired"));
    assert_eq!((pod.restarts(), pod.read("/etc/app/config").as_deref()), (0, Some("v1")));

    set.patch(json!({"effectPolicy": {"restart": {"drainSeconds": 0}}}));
    hub_rule("--delete");
    set.wait_ready(1);
    let pod = ns.pod(pod.name());
    assert_eq!((pod.restarts(), &*loaded(&pod)), (1, "v2"));
}

#[test]
fn alone_container_that_the_status_shows_late_does_not_pass_for_a_restarted_one() {
    let disruption = Disruption::begin();
    let ns = Namespace::new("late-status");
    let set = ns.create_set("web", restarting(json!({})));
    let pod = deploy(&set, &reads_at_start("web", 1)).remove(0);
    let answered = || Restart::read(&ns.pod(pod.name()).metadata, "web").map(|done| done.request);

    disruption.freezing_kubelet(|| {
        let (status, path) =
            (ns.path::<Pod>(pod.name()) + "/status", "/status/containerStatuses/0/containerID");
        api::patch(&status, &json!([{"op": "remove", "path": path}])).unwrap();
        edit(&set, "v2");
        let first = eventually("the leader has answered the agent", answered);
        api::patch(&status, &json!([{"op": "add", "path": path, "value": json!(pod).pointer(path)}]))
            .unwrap();
        until("the agent has asked again", || answered().is_some_and(|request| request != first));
        assert_eq!((set.reports()[0].phase, &*loaded(&pod)), (Phase::Restarting, "v1"));
    });

    set.wait_ready(1);
    assert_eq!(loaded(&ns.pod(pod.name())), "v2");
}

#[test]
fn pod_that_its_set_abandons_in_the_drain_serves_again_on_the_old_files() {
    let ns = Namespace::new("abandoned");
    let slow =
        json!({"effectPolicy": {"restart": {"drainSeconds": 300}}, "updateStrategy": {"maxUnavailable": 2}});
    let set = ns.create_set("web", restarting(slow));
    let pods = deploy(&set, &reads_at_start("web", 2));
    edit(&set, "v2");
    for pod in &pods {
        ns.wait_pod(pod.name(), "it is drained", |pod| !pod.is_ready());
    }

    ns.patch::<Pod>(pods[0].name(), json!({"metadata": {"labels": {"app": "quarantined"}}}));
    ns.wait_pod(pods[0].name(), "the relabelled pod serves", PodExt::is_ready);
    ns.delete::<ConfigMapSet>("web");
    for pod in &pods {
        let pod = ns.wait_pod(pod.name(), "it serves", PodExt::is_ready);
        assert_eq!((pod.restarts(), pod.read("/etc/app/config").as_deref()), (0, Some("v1")));
    }
}

#[test]
fn restart_that_has_begun_ends_though_the_set_is_deleted() {
    let ns = Namespace::new("deleted-restart");
    let set = ns.create_set("web", restarting(json!({})));
    let gate = json!({"exec": {"command": ["sh", "-c", "grep -q v1 /tmp/loaded || test -e /tmp/go"]}, "tcpSocket": null});
    let pod = deploy(&set, &reads_at_start("web", 1).container(json!({"readinessProbe": gate}))).remove(0);
    edit(&set, "v2");
    let pod = ns.wait_pod(pod.name(), "it has restarted", |pod| pod.restarts() == 1 && loaded(pod) == "v2");

    ns.delete::<ConfigMapSet>("web");
    std::fs::write(format!("/proc/{}/root/tmp/go", pod.pid("main").unwrap()), "").unwrap();
    set.wait_report(pod.name(), "the restart is over", |report| report.phase == Phase::Accepted);
    assert_eq!(loaded(&ns.wait_pod(pod.name(), "it serves", PodExt::is_ready)), "v2");
}
