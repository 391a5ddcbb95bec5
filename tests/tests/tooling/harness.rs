//! The other suites trust these instruments, so each is shown to see what it claims to.

use sluice_tests::*;

#[test]
fn recorder_sees_a_state_that_lasted_for_one_write() {
    let ns = Namespace::new("recorder");
    let unscheduled = App::new("web", 1).spec(json!({"schedulerName": "none"}));
    ns.apply(unscheduled.pod("first"));
    let recorder = ns.record();
    ns.apply(unscheduled.pod("second"));
    ns.delete::<k8s_openapi::api::core::v1::Pod>("second");
    ns.patch::<k8s_openapi::api::core::v1::Pod>("first", json!({"metadata": {"labels": {"last": "write"}}}));

    let moments = recorder.moments();
    assert_eq!(moments.first().unwrap().pods.len(), 1);
    assert_eq!(recorder.peak(|moment| moment.live_pods().count()), 2);
    assert_eq!(moments.last().unwrap().pods.len(), 1);
}

#[test]
fn pod_pulled_from_a_test_registry_is_read_and_reached() {
    let (ns, registry) = (Namespace::new("registry"), Registry::start());
    let image = registry.push("localhost/nginx:1", "team/web:1");
    let app =
        App::new("web", 1).container(json!({"image": image, "imagePullPolicy": "Always", "command": null}));
    let pod = ns.deploy(&app).remove(0);
    ns.apply(app.service(8080));

    assert!(pod.container("main").unwrap().image_id.ends_with(&registry.digest("team/web:1")));
    assert!(pod.read("/etc/nginx/nginx.conf").unwrap().contains("listen 8080"));
    assert_eq!(pod.exec("main", "id -u").succeeds(), "101\n");
    let response =
        eventually("the Service answers", || http::get(&ns.service_address("web", 8080), "/").ok());
    assert_eq!(response.body, "nginx\n");
}

#[test]
fn prometheus_scrapes_a_pod() {
    let ns = Namespace::new("scrape");
    let app = App::new("web", 1).script("echo 'answer 42' | tee /tmp/metrics; httpd -f -p 8080 -h /tmp");
    let pod = ns.deploy(&app).remove(0);
    let target = json!({"targets": [format!("{}:8080", pod.ip())]});
    let prometheus = Prometheus::start(json!({
        "scrape_configs": [{"job_name": "web", "scrape_interval": "1s", "static_configs": [target]}],
    }));

    assert_eq!(eventually("a sample", || prometheus.query("answer").pop())["value"][1], "42");
    assert_eq!(pod.logs("main"), "answer 42\n");
}

#[test]
fn private_control_plane_shares_nothing_with_the_cluster() {
    let plane = ControlPlane::start();
    let ns = Namespace::new("private");
    let path = format!("/api/v1/namespaces/{}", ns.name);
    ns.kubectl(&["get", "serviceaccount", "default"]).succeeds();
    assert_eq!(api::get("/api/v1/nodes").unwrap().body["items"], json!([]));

    drop((ns, plane));
    assert_eq!(api::get(&path).unwrap_err().code, 404);
}

#[test]
fn alone_rollouts_work_again_after_a_disruption() {
    let disruption = Disruption::begin();
    disruption.scale(Service::Reconciler, 0);
    assert!(Service::Reconciler.pods().is_empty());
    disruption.restart_kubelet();
    disruption.restart_api_server();
    drop(disruption);

    let ns = Namespace::new("restored");
    let set = ns.create_set("web", json!({}));
    let pod = ns.deploy(&App::new("web", 1)).remove(0);
    set.patch(json!({"data": {"config": "v2"}}));
    set.wait_ready(1);
    assert_eq!(pod.read("/etc/app/config").as_deref(), Some("v2"));
}
