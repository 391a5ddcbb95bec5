//! Pods that the agent's effects have to take as they are.

use super::*;

fn from(sources: Value, paths: &[&str]) -> Value {
    let containers: Vec<_> = paths.iter().map(|path| json!({"name": "main", "mountPath": path})).collect();
    json!({"data": null, "dataFrom": sources, "containers": containers, "settleSeconds": 0})
}

fn from_web() -> Value {
    from(json!([{"configMapRef": {"name": "web"}}]), &["/etc/app"])
}

#[test]
fn nested_mounts_same_keys_and_a_mixed_projection_are_updated_in_place() {
    let ns = Namespace::new("in-place");
    ns.apply(config_map("web", json!({"config": "v1"})));
    ["front", "back"].into_iter().for_each(|name| drop(ns.apply(secret(name, json!({"tls.crt": name})))));
    let sources = json!([{"configMapRef": {"name": "web"}}, {"secretRef": {"name": "front"}}, {"secretRef": {"name": "back"}}]);
    let paths = ["/etc/app", "/etc/app/front", "/etc/app/tls/back"];
    let set = ns.create_set("web", from(sources, &paths));
    let projection =
        json!({"sources": [{"configMap": {"name": "web"}}, {"serviceAccountToken": {"path": "token"}}]});
    let volumes = json!([
        {"name": "v0", "projected": projection},
        {"name": "v1", "secret": {"secretName": "front"}},
        {"name": "v2", "secret": {"secretName": "back"}},
    ]);
    let mounts: Vec<_> =
        (0..).zip(paths).map(|(n, path)| json!({"name": format!("v{n}"), "mountPath": path})).collect();
    let pod = deploy(
        &set,
        &App::new("web", 1).spec(json!({"volumes": volumes})).container(json!({"volumeMounts": mounts})),
    )
    .remove(0);

    change(&set, "v2");
    after_edit(&set, secret("back", json!({"tls.crt": "renewed"})));
    set.wait_ready(1);
    let files = pod
        .exec("main", "cd /etc/app; cat config front/tls.crt tls/back/tls.crt; head -c 2 token")
        .succeeds();
    assert_eq!(files, "v2frontrenewedey");
}

#[test]
fn bad_new_variable_is_gone_after_the_rollback_and_a_file_alone_replaces_no_pod() {
    let ns = Namespace::new("variables");
    ns.apply(config_map("web", json!({"config": "v1"})));
    ns.apply(config_map("env", json!({"LEVEL": "info"})));
    let sources = json!([{"configMapRef": {"name": "web"}}, {"configMapRef": {"name": "env"}}]);
    let mut spec = from(sources, &["/etc/app"]);
    api::merge(&mut spec, restarting(json!({})));
    let set = ns.create_set("web", spec);
    let app = mounts_its_source("web", 1);
    let script = format!(
        "[ -z \"$BAD\" ] || exit 1\n{}",
        app.template()["spec"]["containers"][0]["command"][2].as_str().unwrap()
    );
    let original = deploy(
        &set,
        &app.container(
            json!({"command": ["sh", "-c", script], "envFrom": [{"configMapRef": {"name": "env"}}]}),
        ),
    );
    change(&set, "v2");
    set.wait_ready(1);
    let restarted = wait_running(&ns, &["v2"]);
    assert_eq!(uids(&restarted), uids(&original));

    after_edit(&set, config_map("env", json!({"LEVEL": "info", "BAD": "yes"})));
    set.wait_reason(Reason::CrashLooping);
    let kept = wait_undone(&set, 1);
    assert_eq!((uids(&kept), kept[0].restarts()), (uids(&original), restarted[0].restarts()));
    ns.delete::<Pod>(original[0].name());
    wait_running(&ns, &["v2"]);

    after_edit(&set, config_map("env", json!({"LEVEL": "debug"})));
    set.wait_reason(Reason::RolledOut);
    assert_eq!(wait_running(&ns, &["v2"])[0].exec("main", "echo $LEVEL$BAD").succeeds(), "debug\n");
}

#[test]
fn added_containers_keep_the_class_and_pass_limit_ranges_and_the_pods_own_resources() {
    let ns = Namespace::new("resources");
    ns.create_set("web", json!({}));
    let class = |name, own: &Value, of_pod: &Value| {
        let pod = App::new(name, 1)
            .container(json!({"resources": own}))
            .spec(json!({"resources": of_pod}))
            .pod("p");
        ns.dry_run(&pod)
            .map(|reply| reply.body["status"]["qosClass"].clone())
            .map_err(|refusal| refusal.to_string())
    };
    let (small, large) =
        (json!({"cpu": "100m", "memory": "128Mi"}), json!({"cpu": "250m", "memory": "256Mi"}));
    let (none, guaranteed, burstable) =
        (json!(null), json!({"limits": large}), json!({"requests": small, "limits": large}));
    let cases = [
        (&none, &none),
        (&guaranteed, &none),
        (&burstable, &none),
        (&none, &guaranteed),
        (&json!({"requests": small}), &burstable),
    ];
    for (own, of_pod) in cases {
        assert_eq!(class("web", own, of_pod), Ok(class("control", own, of_pod).unwrap()), "{own} {of_pod}");
    }

    let range =
        json!({"type": "Container", "min": small, "max": large, "maxLimitRequestRatio": {"cpu": "2.5"}});
    ns.apply(json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "range"}, "spec": {"limits": [range]}}));
    until("the range is in force", || class("control", &json!({"limits": {"cpu": "1"}}), &none).is_err());
    for (own, expected) in [(&burstable, "Burstable"), (&guaranteed, "Guaranteed"), (&none, "Guaranteed")] {
        assert_eq!(eventually("the pod is admitted", || class("web", own, &none).ok()), expected);
    }
}

#[test]
fn bare_pod_can_be_applied_again_and_its_debug_copy_gets_the_present_revision() {
    for effect in ["HotUpdate", "Replace"] {
        let ns = Namespace::new("bare");
        ns.apply(config_map("web", json!({"config": "v1"})));
        let mut spec = from_web();
        spec["effectPolicy"] = json!({"type": effect});
        let set = ns.create_set("web", spec);
        let app =
            mounts_its_source("web", 1).container(json!({"envFrom": [{"configMapRef": {"name": "web"}}]}));
        let manifest = if effect == "Replace" { app } else { mounts_its_source("web", 1) }.pod("web");
        for _ in 0..2 {
            ns.kubectl(&["apply", "--filename=-"]).stdin(&manifest).succeeds();
        }
        set.wait_ready(1);
        if effect == "HotUpdate" {
            change(&set, "v2");
            set.wait_ready(1);
            ns.kubectl(&[
                "debug",
                "web",
                "--profile=general",
                "--copy-to=copy",
                "--image=localhost/busybox:1",
                "--",
                "true",
            ])
            .succeeds();
            until("the copy runs on the present revision", || loaded(&ns.pod("copy")) == "v2");
            assert_eq!(set.status().replicas, 1);
        }
    }
}

#[test]
fn warning_about_an_only_pod_names_replace() {
    let ns = Namespace::new("only-pod");
    ns.apply(App::new("web", 1).spec(json!({"nodeSelector": {"no": "node"}})));
    let warnings = ns.apply(Set::manifest("web", restarting(json!({})))).warnings.concat();
    assert!(warnings.contains("only pod") && warnings.contains("Replace"), "{warnings}");
}

#[test]
fn key_that_two_sources_come_to_share_stalls_a_set_that_has_no_pod_to_tell() {
    let ns = Namespace::new("untried-clash");
    ns.apply(config_map("web", json!({"config": "v1"})));
    ns.apply(config_map("more", json!({})));
    let set = ns.create_set(
        "web",
        from(json!([{"configMapRef": {"name": "web"}}, {"configMapRef": {"name": "more"}}]), &["/etc/app"]),
    );
    ns.apply(config_map("more", json!({"config": "other"})));
    set.wait_reason(Reason::DuplicateFile);
    ns.dry_run(&App::new("web", 1).pod("web")).unwrap();
}

#[test]
fn status_quotes_a_refusal_that_another_effect_would_mend() {
    let ns = Namespace::new("refused-mount");
    let set = ns.create_set("web", json!({}));
    ns.apply(mounts_its_source("web", 1));
    let status = set.wait_reason(Reason::EffectUnsuited);
    assert!(
        ["Deployment web", "volume config", "Replace"].iter().all(|it| message(&status).contains(it)),
        "{status:?}"
    );
}
