//! Sets that are refused, and sets that are warned about.

use super::*;

#[test]
fn each_kind_of_bad_input_is_refused_with_its_field() {
    let ns = Namespace::new("bad-input");
    let mount = |extra: Value| {
        let mut mount = json!({"name": "main", "mountPath": "/etc/app"});
        api::merge(&mut mount, extra);
        json!({"containers": [mount]})
    };
    let near = json!([{"key": "app", "operator": "Near"}]);
    let cases: [(Value, &[&str]); 12] = [
        (json!({"selector": {"matchExpressions": near}}), &["spec.selector", "Near"]),
        (json!({"selector": {"matchLabels": null}}), &["spec.selector", "empty"]),
        (json!({"data": {"../x": ""}}), &["spec.data", "../x"]),
        (json!({"data": {"..data": ""}}), &["spec.data", "..data"]),
        (mount(json!({"mountPath": "etc/app"})), &["spec.containers[0].mountPath", "absolute"]),
        (json!({"updateStrategy": {"partition": "110%"}}), &["spec.updateStrategy.partition", "100%"]),
        (
            json!({"updateStrategy": {"maxUnavailable": 0}}),
            &["spec.updateStrategy.maxUnavailable", "at least 1"],
        ),
        (json!({"binaryData": {"config": "AA=="}}), &["config", "binaryData"]),
        (json!({"data": {"config": "x".repeat((1 << 20) + 1)}}), &["1048577", "1048576"]),
        (mount(json!({"subPath": "config"})), &["spec.containers[0].subPath", "ReStart", "RollingUpdate"]),
        (mount(json!({"envFrom": true})), &["spec.containers[0].envFrom", "RollingUpdate"]),
        (
            json!({
                "data": {"config": "{\n  \"a\": ,\n}"},
                "validation": [{"file": "config", "format": "json"}],
            }),
            &["config", "line 2"],
        ),
    ];
    for (spec, phrases) in cases {
        let refusal = ns.refused(Set::manifest("web", spec));
        assert_eq!(refusal.code, 422, "{refusal}");
        refusal.assert_mentions(phrases);
    }
}

#[test]
fn largest_inline_data_is_rolled_out_and_more_is_refused_with_the_limit() {
    let ns = Namespace::new("large-data");
    // 25 bytes, which the API server stores as 40.
    let xml = |lines| json!({"data": {"config": "<add key=\"a\" value=\"b\"/>\n".repeat(lines)}});
    ns.refused(Set::manifest("web", xml(41_900))).assert_mentions(&["limit is 1507328", "dataFrom"]);
    ns.create_set("web", xml(37_600));
}

#[test]
fn longest_lists_of_files_reach_a_pod_and_longer_ones_are_refused_with_the_limit() {
    let ns = Namespace::new("wide-mounts");
    let names: Vec<_> = (0..450).map(|n| format!("dashboard-{n:04}.json")).collect();
    let spec = |directory: &str, length: usize| {
        let mount = |n: usize| json!({"name": "main", "mountPath": format!("/{directory}/{n}"), "files": names[n..n + length]});
        json!({
            "selector": {"matchLabels": {"app": "web"}},
            "data": Value::from_iter(names.iter().map(|name| (name, "x"))),
            "containers": Value::from_iter((0..32).map(mount)),
        })
    };
    ns.refused(Set::manifest("web", spec("a", 400))).assert_mentions(&["spec.containers", "limit is 245760"]);

    ns.create_set("web", spec("a", 349));
    let pod = App::new("web", 1).spec(json!({"nodeSelector": {"nowhere": "true"}})).pod("wide");
    let created = ns.apply(&pod).objects.remove(0);
    assert!(created["spec"]["containers"][0]["volumeMounts"].to_string().contains("/a/31"));

    ns.create_set("more", spec("b", 50));
    let another = App::new("web", 1).pod("wider");
    let refusal = eventually("the pod is refused", || ns.dry_run(&another).err());
    refusal.assert_mentions(&["containers[].files", "limit is 262144"]);
}

#[test]
fn kubectl_shows_every_error_at_once_even_those_that_the_schema_knows() {
    let ns = Namespace::new("all-errors");
    let spec = json!({
        "data": {"../x": ""},
        "containers": [{"name": "main", "mountPath": "etc"}],
        "updateStrategy": {"partition": "110%", "maxUnavailable": 0},
    });
    let output = ns.kubectl(&["apply", "-f", "-"]).stdin(Set::manifest("web", spec)).fails();
    let fields =
        ["data", "containers[0].mountPath", "updateStrategy.partition", "updateStrategy.maxUnavailable"];
    for field in fields {
        assert!(output.lines().any(|line| line.starts_with(&format!("* spec.{field}"))), "{field}: {output}");
    }
}

#[test]
fn sets_that_collide_are_refused_at_the_set_or_else_at_the_pod() {
    let ns = Namespace::new("conflicts");
    let other = |labels: Value, path: &str| {
        json!({
            "selector": {"matchLabels": labels},
            "containers": [{"name": "main", "mountPath": path}],
        })
    };
    ns.create_set("web", json!({}));
    let same_pods = json!({"other": null, "app": "web"});
    ns.refused(Set::manifest("other", other(same_pods.clone(), "/etc/app/")))
        .assert_mentions(&["web", "/etc/app"]);
    ns.create_set("beside", other(same_pods, "/etc/beside"));

    ns.create_set("tier", other(json!({"app": null, "tier": "front"}), "/etc/app"));
    let both = App::new("web", 1).label("tier", "front").pod("both");
    let refusal = eventually("the pod is refused", || ns.dry_run(&both).err());
    refusal.assert_mentions(&["ConfigMapSet web", "ConfigMapSet tier", "/etc/app"]);
}

#[test]
fn set_is_warned_about_how_it_fits_existing_workloads() {
    let ns = Namespace::new("advice");
    let from_source = json!({"envFrom": [{"configMapRef": {"name": "conf"}}]});
    let app = App::new("web", 1).annotation("checksum/config", "1").container(from_source);
    let mut deployment = app.spec(json!({"nodeSelector": {"nowhere": "true"}})).workload("Deployment");
    deployment["metadata"]["annotations"] = json!({"reloader.stakater.com/auto": "true"});
    ns.apply(deployment);
    let spec = json!({"dataFrom": [{"configMapRef": {"name": "conf"}}], "effectPolicy": {"type": "ReStart"}});

    let warnings = ns.apply(Set::manifest("web", spec)).warnings;
    for phrase in ["only pod", "checksum/config", "Reloader", "its variables", "replaces its pods"] {
        assert_warned(&warnings, &["Deployment web", phrase]);
    }
    let unrelated = ns.apply(Set::manifest("unrelated", json!({}))).warnings;
    let [unverified, unmatched] = &unrelated[..] else { panic!("{unrelated:?}") };
    assert!(unverified.contains("verify: nothing shows") && unmatched.contains("matches no workload"));
}
