//! Mounts of a set's sources that the pod already has.

use sluice_proto::layout::Layout;

use super::*;

fn mounting(volume: Value, mount: Value) -> Value {
    let mount = merged(json!({"name": "own", "mountPath": "/etc/web"}), &mount);
    pod(json!({
        "containers": [{"name": "main", "volumeMounts": [mount]}],
        "volumes": [merged(json!({"name": "own"}), &volume)],
    }))
}

fn modes(pod: &Value) -> (u32, Vec<u32>) {
    let layout = pod["spec"]["initContainers"][0]["env"][0]["value"].as_str().unwrap();
    let modes = serde_json::from_str::<Layout>(layout).unwrap().sets.remove(0).views.remove(0);
    (modes.mode, modes.files.into_values().collect())
}

#[test]
fn items_and_modes_are_kept() {
    let items = json!([{"key": "app.yaml", "path": "conf/app", "mode": 0o500}]);
    let sent =
        mounting(json!({"configMap": {"name": "conf", "defaultMode": 0o400, "items": items}}), json!({}));
    let fixture = Fixture::with(json!({}));
    let admit = |spec| fixture.admit(&merged(sent.clone(), &json!({"spec": spec})));

    let pod = admit(json!({}));
    assert_eq!(pod["spec"]["containers"][0]["volumeMounts"].as_array().unwrap().len(), 1);
    let seed = &named(&pod["spec"]["volumes"], "sluice-seed-0")["projected"];
    assert_eq!(seed["sources"][0]["configMap"]["items"], json!([{"key": "app.yaml", "path": "conf/app"}]));
    assert_eq!(seed["defaultMode"], 0o644);
    assert_eq!(modes(&pod), (0o400, vec![0o500]));
    assert_eq!(modes(&admit(json!({"securityContext": {"fsGroup": 2000}}))), (0o440, vec![0o540]));

    let job = &admit(json!({"restartPolicy": "Never"}))["spec"]["volumes"][1]["projected"];
    assert_eq!((&job["defaultMode"], &job["sources"][0]["configMap"]["items"]), (&json!(0o400), &items));
}

#[test]
fn root_without_capabilities_can_still_read_owner_only_files() {
    let mut sent = mounting(json!({"secret": {"secretName": "keys", "defaultMode": 0o400}}), json!({}));
    sent["spec"]["containers"][0]["securityContext"] = json!({"capabilities": {"drop": ["ALL"]}});
    assert_eq!(modes(&Fixture::with(json!({})).admit(&sent)).0, 0o444);
}

#[test]
fn only_volumes_with_one_of_the_sets_sources_are_taken_over() {
    let (conf, keys) = (json!({"configMap": {"name": "conf"}}), json!({"secret": {"name": "keys"}}));
    let cases = [
        (json!({"projected": {"sources": [conf, keys]}}), true),
        (json!({"projected": {"sources": [conf, {"configMap": {"name": "foreign"}}]}}), true),
        (json!({"projected": {"sources": [conf, {"downwardAPI": {}}]}}), true),
        (json!({"projected": {"sources": []}}), false),
        (json!({"secret": {"secretName": "conf"}}), false),
    ];
    let fixture = Fixture::with(json!({}));
    for (volume, taken) in cases {
        assert_eq!(fixture.try_admit(&mounting(volume.clone(), json!({}))).is_ok(), taken, "{volume}");
    }
}

#[test]
fn rest_of_a_projection_stays_with_the_kubelet_and_is_linked_to() {
    let token = json!({"serviceAccountToken": {"path": "auth/token"}});
    let sent =
        mounting(json!({"projected": {"sources": [{"configMap": {"name": "conf"}}, token]}}), json!({}));
    let fixture = Fixture::with(json!({}));
    let pod = fixture.admit(&sent);
    assert_eq!(named(&pod["spec"]["volumes"], "sluice-rest-0")["projected"]["sources"], json!([token]));
    assert_eq!(
        named(&pod["spec"]["containers"][0]["volumeMounts"], "sluice-rest-0")["mountPath"],
        "/.sluice/0"
    );
    assert_eq!(layout(&pod)["sets"][0]["views"][0]["links"], json!({"auth/token": "/.sluice/0/auth/token"}));
    assert_eq!(fixture.admit(&pod), pod);
}

#[test]
fn sub_path_is_taken_over_only_by_an_effect_that_restarts() {
    for (field, path) in [("subPath", "app.yaml"), ("subPathExpr", "$(FILE)")] {
        let sent = mounting(json!({"configMap": {"name": "conf"}}), json!({field: path}));
        assert_mentions(
            &Fixture::with(json!({})).refusal(&sent),
            &["subPath", "ReStart", "Replace", "HotUpdate"],
        );
        for (effect, expected) in [("ReStart", format!("files/{path}")), ("RollingUpdate", path.into())] {
            let pod = Fixture::with(json!({"effectPolicy": {"type": effect}})).admit(&sent);
            assert_eq!(pod["spec"]["containers"][0]["volumeMounts"][0][field], expected);
        }
    }
}

#[test]
fn missing_item_refuses_the_pod_unless_the_volume_is_optional() {
    let volume = |optional| {
        json!({
            "configMap": {"name": "conf", "optional": optional, "items": [{"key": "x", "path": "y"}]},
        })
    };
    let fixture = Fixture::with(json!({}));
    assert_mentions(&fixture.refusal(&mounting(volume(false), json!({}))), &["\"y\""]);
    let pod = fixture.admit(&mounting(volume(true), json!({})));
    assert_eq!(named(&pod["spec"]["volumes"], "sluice-seed-0")["projected"]["sources"], json!([]));
}

#[test]
fn source_that_the_starting_revision_lacks_keeps_its_own_mount() {
    let fixture = Fixture::with(json!({"dataFrom": [{"configMapRef": {"name": "new"}}]}));
    let sent = mounting(json!({"configMap": {"name": "new"}}), json!({}));
    assert_eq!(fixture.admit(&sent), sent);
    assert_mentions(&fixture.warnings(&sent), &["not taken over", "ConfigMap new"]);
}

#[test]
fn ways_around_the_pacing_are_warned_about() {
    let mut sent = mounting(json!({"configMap": {"name": "conf"}}), json!({"mountPath": "/elsewhere"}));
    sent["metadata"]["annotations"] = json!({"checksum/config": "1", "reloader.stakater.com/auto": "false"});
    sent["spec"]["containers"][0]["envFrom"] =
        json!([{"secretRef": {"name": "keys"}}, {"secretRef": {"name": "x"}}]);
    let warnings = Fixture::with(json!({})).warnings(&sent);
    assert_mentions(
        &warnings,
        &["checksum/config", "reads Secret keys live", "ConfigMap conf at /elsewhere"],
    );
    assert!(!warnings.contains("Reloader") && !warnings.contains("Secret x"), "{warnings}");
}
