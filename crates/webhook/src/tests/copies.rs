//! References that are pointed at copies.

use super::*;

fn replacing() -> Value {
    json!({"effectPolicy": {"type": "Replace"}, "data": null, "containers": null})
}

/// A pod that refers to `conf` and `keys` in every way, and to another ConfigMap.
fn referring() -> Value {
    let variables = json!({
        "envFrom": [{"configMapRef": {"name": "other"}}, {"configMapRef": {"name": "conf"}, "prefix": "C_"}, {"secretRef": {"name": "keys"}}],
        "env": [
            {"name": "A", "valueFrom": {"configMapKeyRef": {"name": "conf", "key": "app.yaml"}}},
            {"name": "B", "value": "$(A)"},
            {"name": "C", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "absent", "optional": true}}},
        ],
    });
    let mounts = ["c", "s", "p"].map(|name| json!({"name": name, "mountPath": format!("/{name}")}));
    pod(json!({
        "initContainers": [merged(json!({"name": "init"}), &variables)],
        "containers": [merged(json!({"name": "main", "volumeMounts": mounts, "unknown": 1}), &variables)],
        "imagePullSecrets": [{"name": "keys"}],
        "volumes": [
            {"name": "c", "configMap": {"name": "conf", "defaultMode": 0o400}},
            {"name": "s", "secret": {"secretName": "keys"}},
            {"name": "p", "projected": {"sources": [{"downwardAPI": {}}, {"configMap": {"name": "conf"}}, {"secret": {"name": "keys"}}]}},
        ],
    }))
}

fn record(pod: &Value) -> Value {
    serde_json::from_str(pod["metadata"]["annotations"]["sluice.dev/injection"].as_str().unwrap()).unwrap()
}

#[test]
fn replace_changes_the_names_in_references_and_nothing_else() {
    let fixture = Fixture::with(replacing());
    let admitted = fixture.admit(&referring());
    let (spec, suffix) = (admitted["spec"].to_string(), format!("-sluice-{ID}"));
    assert_eq!(spec.matches(&suffix).count(), 12);
    assert_eq!(spec.replace(&suffix, ""), referring()["spec"].to_string());
    assert_eq!(admitted["spec"]["imagePullSecrets"], json!([{"name": "keys"}]));
    assert_eq!(fixture.warnings(&referring()), "null");
    assert_eq!(fixture.admit(&admitted), admitted);
}

#[test]
fn record_says_which_keys_the_pod_reads_and_needs() {
    let main = json!({
        "name": "main",
        "volumeMounts": [{"name": "c", "mountPath": "/app.yaml", "subPath": "app.yaml"}],
        "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "password"}}}],
    });
    let volumes = json!([{"name": "c", "configMap": {"name": "conf", "optional": true}}, {"name": "unmounted", "secret": {"secretName": "keys"}}]);
    let admitted = Fixture::with(replacing()).admit(&pod(json!({"containers": [main], "volumes": volumes})));
    let uses = record(&admitted)["sets"][0]["uses"].take();
    assert_eq!([&uses[0]["keys"], &uses[0]["needs"]], [&json!(["app.yaml"]), &json!({})]);
    assert_eq!(
        [&uses[1]["keys"], &uses[1]["needs"]],
        [&json!(["password"]), &json!({"source": true, "keys": ["password"]})]
    );
}

#[test]
fn pod_that_is_copied_gets_the_present_copies_with_or_without_its_labels() {
    let (earlier, later) = (Fixture::with(replacing()), Fixture::new());
    later.add("web", replacing(), "00000000000000bb");
    let mut copy = earlier.admit(&referring());
    for metadata in [copy["metadata"].clone(), json!({"name": "debug"})] {
        copy["metadata"] = metadata;
        assert_eq!(later.admit(&copy)["spec"], later.admit(&referring())["spec"]);
    }
}

#[test]
fn manifest_that_is_applied_again_keeps_the_copies() {
    let fixture = Fixture::with(replacing());
    let old = fixture.admit(&referring());
    let mut new = merged(old.clone(), &json!({"spec": referring()["spec"]}));
    let update = |new: &Value| {
        let review = merged(review(new), &json!({"request": {"operation": "UPDATE", "oldObject": old}}));
        patched(new, &fixture.respond("/mutate-pod", &review)).unwrap()
    };
    assert_eq!(update(&new), old);
    new["spec"]["volumes"][0]["configMap"]["name"] = "renamed".into();
    assert_eq!(update(&new)["spec"]["volumes"][0]["configMap"]["name"], "renamed");
}

#[test]
fn listed_path_that_the_pod_has_not_mounted_gets_the_files_from_their_copies() {
    let fixture = Fixture::with(json!({"effectPolicy": {"type": "Replace"}}));
    let volume = named(&fixture.admit(&pod(json!({})))["spec"]["volumes"], "sluice-files-0").clone();
    let name = |source: &Value| source.as_object().unwrap().values().next().unwrap()["name"].clone();
    let names: Vec<_> = volume["projected"]["sources"].as_array().unwrap().iter().map(name).collect();
    assert_eq!(names, [format!("web-{ID}"), format!("conf-sluice-{ID}"), format!("keys-sluice-{ID}")]);
}

#[test]
fn source_is_left_live_for_a_pod_that_needs_a_key_which_its_copy_lacks() {
    let variable =
        json!({"name": "A", "valueFrom": {"configMapKeyRef": {"name": "conf", "key": "just-added"}}});
    let (fixture, sent) =
        (Fixture::with(replacing()), pod(json!({"containers": [{"name": "main", "env": [variable]}]})));
    let admitted = fixture.admit(&sent);
    assert_eq!((&admitted["spec"], &record(&admitted)["sets"][0]["shape"]), (&sent["spec"], &json!("")));
    assert_mentions(&fixture.warnings(&sent), &["reads ConfigMap conf live"]);
}
