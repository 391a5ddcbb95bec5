//! One label, and default settings.

use sluice_api::condition::Reason;
use sluice_api::names;
use sluice_tests::fixture::*;
use sluice_tests::traffic::Traffic;
use sluice_tests::*;

#[test]
fn labelled_deployment_serves_through_a_bad_edit_and_a_good_one() {
    let ns = Namespace::new("path-label");
    let app = mounts_its_source("web", 1);
    ns.apply(config_map("web", json!({"config": "v1"})));
    ns.apply(app.service(8080));
    let original = ns.deploy(&app);
    ns.kubectl(&["label", "namespace", &ns.name, "sluice.dev/auto=true"]).succeeds();
    let set = ns.set("web");
    set.wait("the pod is counted", |status| status.uninjected_replicas == 1);
    assert_eq!(identities(&ns.pods("")), identities(&original));

    let traffic = Traffic::start(ns.service_address("web", 8080), "/loaded");
    ns.apply(config_map("web", json!({"config": "crash"})));
    set.wait("the edit is undone", |status| status.failure.is_some() && status.uninjected_replicas == 0);
    wait_running(&ns, &["v1"]);
    ns.apply(config_map("web", json!({"config": "v2"})));
    set.wait_reason(Reason::RolledOut);
    wait_running(&ns, &["v2"]);
    assert_eq!(traffic.finish().failures, [""; 0]);
}

#[test]
fn stateful_set_is_given_back_its_secret() {
    let ns = Namespace::labelled("path-secret", json!({names::AUTO: "true"}));
    ns.apply(secret("web", json!({"config": "v1"})));
    let volumes = json!({"volumes": [{"name": "config", "secret": {"secretName": "web"}}]});
    ns.apply(mounts_its_source("web", 2).spec(volumes).workload("StatefulSet"));
    let set = ns.set("web");
    set.wait_ready(2);
    let untouched = ns.pod("web-0");
    ns.apply(secret("web", json!({"config": "crash"})));
    set.wait_reason(Reason::CrashLooping);
    assert_eq!(wait_running(&ns, &["v1", "v1"])[0].uid(), untouched.uid());
}

#[test]
fn helm_fails_a_broken_config_and_passes_a_release() {
    let ns = Namespace::labelled("path-helm", json!({names::AUTO: "true"}));
    let upgrade = |values: &[&str]| {
        ns.helm(&["upgrade", "--install", "web", "tests/charts/app", "--wait"]).args(values)
    };
    upgrade(&[]).succeeds();
    ns.set("web").wait_ready(1);
    upgrade(&["--set=text=crash", "--timeout=20s"]).fails();
    ns.set("web").wait("the config is blamed", |status| status.failure.is_some());
    upgrade(&["--set=format=two"]).succeeds();
    wait_running(&ns, &["two v1"]);
}

#[test]
fn profile_reloads_nginx_in_place_and_keeps_a_bad_file_from_it() {
    let ns = Namespace::new("path-profile");
    let config = |server: &str| {
        let text =
            format!("pid /tmp/nginx.pid; events {{}} http {{ access_log off; server {{ {server}; }} }}");
        config_map("web", json!({"nginx.conf": text}))
    };
    ns.apply(config("listen 8080; return 200 v1"));
    let nginx = json!({
        "image": "localhost/nginx:1",
        "command": null,
        "volumeMounts": [{"name": "config", "mountPath": "/etc/nginx"}],
    });
    let pods = ns.deploy(&mounts_its_source("web", 1).container(nginx).annotation(names::EFFECT, "nginx"));
    let set = ns.set("web");
    set.wait_ready(1);
    ns.apply(config("lisen 8080; return 200 bad"));
    set.wait_reason(Reason::Refused);
    assert_eq!(loaded(&pods[0]), "v1");
    ns.apply(config("listen 8080; return 200 v2"));
    let now = wait_running(&ns, &["v2"]);
    assert_eq!((identities(&now), now[0].restarts()), (identities(&pods), 0));
}
