//! Which pods get which files, and where.

use super::*;

#[test]
fn pod_gets_seed_agent_and_a_read_only_directory() {
    let mut sent = pod(json!({"initContainers": [{"name": "migrate"}]}));
    let safe = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
    sent["metadata"]["annotations"] = json!({safe: "cache"});
    let pod = Fixture::with(json!({})).admit(&sent);

    let (spec, metadata) = (&pod["spec"], &pod["metadata"]);
    assert_eq!(names(&spec["initContainers"]), ["sluice-seed", "sluice-agent", "migrate"]);
    assert_eq!(names(&spec["containers"]), ["main"]);
    let mount =
        json!({"name": "sluice-files-0", "mountPath": "/etc/web", "readOnly": true, "subPath": "files"});
    assert_eq!(spec["containers"][0]["volumeMounts"], json!([mount]));
    let object = format!("web-{ID}");
    let sources = json!([
        {"configMap": {"name": object}},
        {"secret": {"name": object, "items": [{"key": "password", "path": "password"}]}},
    ]);
    assert_eq!(named(&spec["volumes"], "sluice-seed-0")["projected"]["sources"], sources);
    assert_eq!(named(&spec["volumes"], "sluice-files-0")["emptyDir"]["medium"], "Memory");
    assert_eq!(spec["imagePullSecrets"], json!([{"name": "login"}]));
    assert_eq!(
        metadata["labels"],
        json!({"app": "web", "sluice.dev/injected": "true", "revision.sluice.dev/web": ID})
    );
    assert_eq!(metadata["annotations"][safe], "cache,sluice-files-0,sluice-state");
}

#[test]
fn unselected_opted_out_and_mirror_pods_are_untouched() {
    let fixture = Fixture::with(json!({}));
    let changes = [
        json!({"metadata": {"labels": {"app": "db"}}}),
        json!({"metadata": {"labels": null}}),
        json!({
            "metadata": {
                "labels": {"sluice.dev/inject": "false"},
                "annotations": {"sluice.dev/require": "x"},
            },
        }),
        json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "hash"}}}),
        json!({"spec": {"containers": [{"name": "other"}]}}),
    ];
    for change in changes {
        let sent = merged(pod(json!({})), &change);
        assert_eq!(fixture.admit(&sent), sent);
    }
}

#[test]
fn set_with_only_match_expressions_is_found() {
    let selector = json!({"matchLabels": null, "matchExpressions": [{"key": "app", "operator": "Exists"}]});
    let pod = Fixture::with(json!({"selector": selector})).admit(&pod(json!({})));
    assert_eq!(pod["metadata"]["labels"]["revision.sluice.dev/web"], ID);
}

#[test]
fn files_and_name_from_choose_what_each_container_sees() {
    let name_from = json!({"fieldRef": {"fieldPath": "metadata.labels['app']"}});
    let fixture = Fixture::with(json!({"containers": [
        {"name": "main", "mountPath": "/a", "files": ["inline"]},
        {"nameFrom": name_from, "mountPath": "/b", "files": ["inline"]},
        {"name": "main", "mountPath": "/c", "files": ["password"]},
        {"name": "absent", "mountPath": "/d"},
    ]}));
    let sent = pod(json!({"containers": [{"name": "main"}, {"name": "web"}]}));
    assert_mentions(&fixture.warnings(&sent), &["spec.containers[3]", "absent"]);
    let spec = &fixture.admit(&sent)["spec"];
    assert_eq!(names(&spec["containers"][0]["volumeMounts"]), ["sluice-files-0", "sluice-files-1"]);
    assert_eq!(names(&spec["containers"][1]["volumeMounts"]), ["sluice-files-0"]);
    let sources = |volume| &named(&spec["volumes"], volume)["projected"]["sources"];
    let only = |kind: &str, file| {
        json!([{
            kind: {"name": format!("web-{ID}"), "items": [{"key": file, "path": file}]},
        }])
    };
    assert_eq!(*sources("sluice-seed-0"), only("configMap", "inline"));
    assert_eq!(*sources("sluice-seed-1"), only("secret", "password"));
}

#[test]
fn job_mounts_the_revision_with_no_agent() {
    let spec = &Fixture::with(json!({})).admit(&pod(json!({"restartPolicy": "Never"})))["spec"];
    assert_eq!(spec["initContainers"], Value::Null);
    assert_eq!(names(&spec["volumes"]), ["sluice-files-0"]);
    assert_eq!(spec["volumes"][0]["projected"]["sources"][0]["configMap"]["name"], format!("web-{ID}"));
    assert_eq!(spec["containers"][0]["volumeMounts"][0]["subPath"], Value::Null);
}

#[test]
fn rolling_update_exports_the_revision_that_the_template_names() {
    const NAMED: &str = "00000000000000bb";
    let spec =
        json!({"effectPolicy": {"type": "RollingUpdate"}, "containers": [{"name": "main", "envFrom": true}]});
    let fixture = Fixture::new();
    fixture.add("web", spec.clone(), NAMED);
    fixture.add("web", spec, ID);
    let mut sent =
        pod(json!({"containers": [{"name": "main", "env": [{"name": "URL", "value": "$(password)"}]}]}));
    assert_eq!(fixture.admit(&sent)["metadata"]["labels"]["revision.sluice.dev/web"], ID);

    sent["metadata"]["annotations"] = json!({"revision.sluice.dev/web": NAMED});
    let (main, object) = (&fixture.admit(&sent)["spec"]["containers"][0], format!("web-{NAMED}"));
    assert_eq!(main["envFrom"], json!([{"configMapRef": {"name": object}}]));
    assert_eq!(names(&main["env"]), ["password", "URL"]);
    assert_eq!(main["env"][0]["valueFrom"], json!({"secretKeyRef": {"name": object, "key": "password"}}));
}

#[test]
fn same_path_refuses_the_pod_and_names_both_sides() {
    let fixture = Fixture::with(json!({}));
    let mounting = |path| {
        let main = json!({"name": "main", "volumeMounts": [{"name": "data", "mountPath": path}]});
        pod(json!({"containers": [main], "volumes": [{"name": "data", "emptyDir": {}}]}))
    };
    for path in ["/etc/web", "/etc/web/", "etc/web"] {
        assert_mentions(
            &fixture.refusal(&mounting(path)),
            &["ConfigMapSet web", "/etc/web", "volume data", path],
        );
    }
    for (path, inside) in
        [("/etc/website", json!(null)), ("/etc", json!(null)), ("/etc/web/a/b", json!(["a/b"]))]
    {
        assert_eq!(
            layout(&fixture.admit(&mounting(path)))["sets"][0]["views"][0]["mount_points"],
            inside,
            "{path}"
        );
    }

    fixture.add("other", json!({"containers": [{"name": "main", "mountPath": "/etc/web/"}]}), ID);
    assert_mentions(
        &fixture.refusal(&pod(json!({}))),
        &["ConfigMapSet web", "ConfigMapSet other", "/etc/web/"],
    );
}

#[test]
fn ninth_set_refuses_the_pod() {
    let fixture = Fixture::new();
    (1..=8).for_each(|number| fixture.add(&format!("set{number}"), json!({}), ID));
    assert_eq!(names(&fixture.admit(&pod(json!({})))["spec"]["initContainers"]).len(), 2);
    fixture.add("set9", json!({}), ID);
    assert_mentions(&fixture.refusal(&pod(json!({}))), &["limit is 8", "set1", "set9"]);
}

#[test]
fn sub_path_to_a_file_that_the_revision_lacks_refuses_the_pod() {
    let mounting = |file| {
        let containers = json!([{"name": "main", "mountPath": "/app.conf", "subPath": file}]);
        Fixture::with(json!({"effectPolicy": {"type": "ReStart"}, "containers": containers}))
            .try_admit(&pod(json!({})))
    };
    assert_eq!(
        mounting("inline").unwrap()["spec"]["containers"][0]["volumeMounts"][0]["subPath"],
        "files/inline"
    );
    assert_mentions(&mounting("absent").unwrap_err(), &["absent", ID]);
}

#[test]
fn required_name_that_is_no_name_never_reaches_the_api() {
    let mut sent = pod(json!({}));
    sent["metadata"]["annotations"] = json!({"sluice.dev/require": "web, ../secrets/x?watch=1"});
    assert_mentions(&Fixture::with(json!({})).refusal(&sent), &["../secrets/x", "does not exist"]);
}
