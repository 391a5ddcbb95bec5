//! The manifests in `deploy/examples`, as they are.

use std::collections::BTreeSet;

use sluice_api::condition::Reason;
use sluice_tests::traffic::Traffic;

use super::*;

#[track_caller]
fn start<'a>(ns: &'a Namespace, example: &str, name: &str, pods: usize) -> (Set<'a>, Vec<Pod>) {
    ns.apply_file(&format!("deploy/examples/{example}.yaml"));
    let (set, ready) = (ns.set(name), ns.ready_pods("", pods));
    set.wait_ready(pods as u32);
    (set, ready)
}

#[test]
fn nginx_reloads_in_the_same_master_and_a_syntax_error_stops_at_one_pod() {
    let ns = Namespace::new("nginx");
    let (set, pods) = start(&ns, "nginx-signal", "web", 3);
    let masters = |pods: &[Pod]| pods.iter().map(|pod| pod.pid("nginx").unwrap()).collect::<Vec<_>>();
    let serves_v2 = |pod: &Pod| pod.get(8080, "/version").unwrap().body == "version=v2;\n";
    let (before, v1) = (masters(&pods), set.get().spec.data["nginx.conf"].clone());

    set.patch(json!({"customVersion": "v2", "data": {"nginx.conf": v1.replace("v1", "v2")}}));
    set.wait_ready(3);
    until("the old workers have gone", || pods.iter().all(serves_v2));
    assert!(set.reports().iter().all(|report| report.verified));

    let recorder = ns.record();
    set.patch(json!({"customVersion": "v3", "data": {"nginx.conf": v1.replace("v1", "v3") + "}"}}));
    let status = set.wait_reason(Reason::Refused);
    assert!(message(&status).contains("version=v3;"), "{}", message(&status));
    let after = wait_undone(&set, 3);
    assert_eq!(reached(&recorder, "web", status.failed_revision).len(), 1);
    assert!(after.iter().all(serves_v2));
    assert!(after.iter().all(|pod| pod.read("/etc/web/nginx.conf") == Some(v1.replace("v1", "v2"))));
    assert_eq!(masters(&after), before);
}

#[test]
fn prometheus_reloads_by_its_hook_and_a_bad_file_is_refused_and_undone() {
    let ns = Namespace::new("prometheus");
    let (set, pods) = start(&ns, "prometheus-hook", "prometheus", 2);
    let good = set.get().spec.data["prometheus.yml"].replace("30s", "47s");
    let runs_good =
        |pod: &Pod| pod.get(9090, "/api/v1/status/config").unwrap().body.contains("scrape_interval: 47s");

    set.patch(json!({"data": {"prometheus.yml": good}}));
    set.wait_ready(2);
    assert!(pods.iter().all(runs_good));

    let recorder = ns.record();
    set.patch(json!({"data": {"prometheus.yml": good.replace("scrape_interval", "scrape_intervall")}}));
    let status = set.wait_reason(Reason::Refused);
    assert!(ns.wait_event("Refused").contains("scrape_intervall"));
    for pod in wait_undone(&set, 2) {
        assert!(runs_good(&pod) && pod.restarts() == 0);
        assert_eq!(pod.read("/etc/prometheus/prometheus.yml").as_ref(), Some(&good));
        assert!(
            pod.get(9090, "/metrics").unwrap().body.contains("prometheus_config_last_reload_successful 1")
        );
    }
    assert_eq!(reached(&recorder, "prometheus", status.failed_revision).len(), 1);
}

#[test]
fn nginx_restarts_behind_a_service_and_no_request_fails() {
    let ns = Namespace::new("site");
    let (set, pods) = start(&ns, "nginx-restart", "site", 4);
    let (traffic, recorder) = (Traffic::start(ns.service_address("site", 80), "/"), ns.record());

    let v2 = set.get().spec.data["nginx.conf"].replace("v1", "v2");
    set.patch(json!({"data": {"nginx.conf": v2}}));
    set.wait_ready(4);
    let answers = traffic.finish();
    assert_eq!(answers.failures, [""; 0]);
    let bodies = BTreeSet::from_iter(answers.bodies);
    assert_eq!(bodies, ["Hello from v1\n".to_owned(), "Hello from v2\n".to_owned()].into());

    let after = ns.pods("");
    assert_eq!(identities(&after), identities(&pods));
    assert!(
        after.iter().all(|pod| pod.restarts() == 1 && pod.get(8080, "/").unwrap().body == "Hello from v2\n")
    );
    assert_eq!(recorder.peak(|moment| moment.live_pods().filter(|pod| !pod.is_ready()).count()), 1);
}

#[test]
fn environment_rolls_out_by_replacing_pods_and_rollout_undo_does_not_take_it_back() {
    let ns = Namespace::new("env");
    let (set, before) = start(&ns, "env-rolling-update", "worker", 2);
    let all_say = |line: &str| {
        let pods = ns.pods("");
        pods.len() == 2 && pods.iter().all(|pod| pod.logs("worker").trim() == line)
    };
    until("the pods have greeted", || all_say("Hello at level info"));
    assert!(before.iter().all(|pod| pod.container("sluice-agent").is_none()));

    set.patch(json!({"data": {"LOG_LEVEL": "warn"}}));
    set.wait_ready(2);
    set.patch(json!({"data": {"LOG_LEVEL": "debug"}}));
    let status = set.wait_ready(2);
    until("the new pods have greeted", || all_say("Hello at level debug"));
    let in_use: k8s_openapi::api::core::v1::ConfigMap = ns.get(&status.current_config_map).unwrap();
    assert_eq!((in_use.immutable, &*in_use.data.unwrap()["LOG_LEVEL"]), (Some(true), "debug"));

    ns.kubectl(&["rollout", "undo", "deployment/worker"]).succeeds();
    let named = ["get", "deployment/worker", "-o=jsonpath={.spec.template.metadata.annotations}"];
    let revision = status.current_revision.unwrap().to_string();
    until("the template names the set's revision again", || {
        ns.kubectl(&named).succeeds().contains(&revision)
    });
    until("the pods still have the set's content", || all_say("Hello at level debug"));
}
