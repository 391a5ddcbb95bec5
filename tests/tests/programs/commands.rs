//! Commands that a set gives itself, on busybox.

use sluice_api::condition::{Kind, Reason};
use sluice_tests::*;

/// Fails on a file that has `bad` in it.
const CHECK: [&str; 3] = ["sh", "-c", "! grep bad /etc/app/config"];

#[test]
fn words_of_a_command_reach_status_without_any_secret() {
    let ns = Namespace::new("words");
    for name in ["file", "variable", "volume"] {
        ns.apply(secret(name, json!({name: format!("Xq7{name}Zz")})));
    }
    let script = "! grep bad /etc/app/config || { echo said $0 $(cat /etc/app/file) $(cat /other/volume) $TOKEN; exit 3; }";
    let policy = json!({"check": {"exec": ["sh", "-c", script, "$(id);`id`"]}});
    let set =
        ns.create_set("web", json!({"dataFrom": [{"secretRef": {"name": "file"}}], "effectPolicy": policy}));
    let app =
        App::new("web", 1).spec(json!({"volumes": [{"name": "other", "secret": {"secretName": "volume"}}]}));
    let pod = ns
        .deploy(&app.container(json!({
            "env": [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "variable", "key": "variable"}}}],
            "volumeMounts": [{"name": "other", "mountPath": "/other"}],
        })))
        .remove(0);

    set.patch(json!({"data": {"config": "bad"}}));
    let status = set.wait_reason(Reason::Refused);
    assert!(
        message(&status).contains("sh for container main exited with 3: bad said $(id);`id` *** *** ***;"),
        "{}",
        message(&status)
    );
    let everything =
        [json!(set.get()), json!(set.reports()), json!(ns.events()), json!(pod.logs("sluice-agent"))];
    assert!(!json!(everything).to_string().contains("Xq7"));
    assert_eq!(pod.read("/etc/app/config").as_deref(), Some("v1"));
}

#[test]
fn check_that_cannot_judge_holds_the_pod_until_it_is_mended() {
    let ns = Namespace::new("unusable");
    let set = ns.create_set("web", json!({"effectPolicy": {"check": {"exec": ["cat", "/etc/app/confgi"]}}}));
    let pod = ns.deploy(&App::new("web", 1)).remove(0);
    set.patch(json!({"data": {"config": "v2"}}));
    let says = |words: &str| set.wait(words, |status| message(status).contains(words));
    assert!(!says("it fails on the files in use too: cat for container main").is(Kind::Stalled));
    set.patch(json!({"effectPolicy": {"check": {"exec": ["cta"]}}}));
    says("cta for container main cannot be started");
    assert_eq!(pod.read("/etc/app/config").as_deref(), Some("v1"));

    set.patch(json!({"effectPolicy": {"check": {"exec": CHECK}}}));
    set.wait_ready(1);
    assert_eq!(pod.read("/etc/app/config").as_deref(), Some("v2"));
}

#[test]
fn restart_comes_only_for_a_file_that_has_passed_even_by_sub_path() {
    let ns = Namespace::new("checked-restart");
    let set = ns.create_set(
        "web",
        json!({
            "containers": [{"name": "main", "mountPath": "/etc/app/config", "subPath": "config"}],
            "effectPolicy": {"type": null, "restart": {"drainSeconds": 0}, "check": {"exec": CHECK}},
        }),
    );
    assert_eq!(
        api::get(&ns.path::<sluice_api::ConfigMapSet>("web")).unwrap().body["spec"]["effectPolicy"]["type"],
        "ReStart"
    );
    let name = ns.deploy(&App::new("web", 1))[0].name().to_owned();
    set.patch(json!({"data": {"config": "bad"}}));
    set.wait_reason(Reason::Refused);
    set.patch(json!({"data": {"config": "v2"}}));
    set.wait_ready(1);
    let pod = ns.pod(&name);
    assert_eq!((pod.read("/etc/app/config").as_deref(), pod.restarts()), (Some("v2"), 1));
    assert_eq!(pod.container("sluice-run-0").unwrap().restart_count, 0);
}

#[test]
fn pod_whose_init_container_hangs_is_mended_though_no_check_can_run() {
    let ns = Namespace::new("stuck-init");
    let containers = ["main", "first"].map(|name| json!({"name": name, "mountPath": "/etc/app"}));
    let spec = json!({"data": {"config": "bad"}, "containers": containers, "effectPolicy": {"check": {"exec": CHECK}}});
    let set = ns.create_set("web", spec);
    let first = json!({"name": "first", "image": "localhost/busybox:1", "command": ["sh", "-c", "while grep -q bad /etc/app/config; do sleep 1; done"]});
    ns.apply(App::new("web", 1).spec(json!({"initContainers": [first]})).pod("web"));
    ns.wait_pod("web", "its init container runs", |pod| {
        pod.container("first").is_some_and(|it| it.container_id.is_some())
    });
    set.patch(json!({"data": {"config": "v2"}}));
    set.wait_ready(1);
}

#[test]
fn image_that_cannot_be_pulled_is_named_though_the_runner_meets_it_first() {
    let ns = Namespace::new("no-image");
    let set = ns.create_set(
        "web",
        json!({"effectPolicy": {"check": {"exec": CHECK}}, "updateStrategy": {"unhealthySeconds": 1}}),
    );
    ns.apply(
        App::new("web", 1).container(json!({"image": "localhost/absent:1", "imagePullPolicy": "Never"})),
    );
    set.wait("status names the cause", |status| {
        status
            .condition(Kind::PodsHealthy)
            .is_some_and(|it| it.message.contains("cannot pull the image of container main"))
    });
}

#[test]
fn pod_from_before_the_check_is_replaced_and_not_moved_unchecked() {
    let ns = Namespace::new("late-check");
    let set = ns.create_set("web", json!({}));
    let old = ns.deploy(&App::new("web", 1)).remove(0);
    set.patch(json!({"effectPolicy": {"check": {"exec": CHECK}}}));
    set.wait("the pod is outdated", |status| status.reason(Kind::PodsInjected) == Some(Reason::PodsOutdated));
    set.patch(json!({"data": {"config": "v2"}}));
    set.wait_ready(1);
    let new = ns.ready_pods("app=web", 1).remove(0);
    assert!(new.uid() != old.uid() && new.container("sluice-run-0").is_some());
}
