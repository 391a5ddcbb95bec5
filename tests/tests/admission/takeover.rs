//! A chart's own mounts of a set's sources.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use sluice_api::condition::Reason;

use super::*;

fn adopt<'a>(ns: &'a Namespace, effect: Value, paths: &[&str]) -> Set<'a> {
    ns.apply(config_map("conf", json!({"app.yaml": "v1", "other": "x"})));
    ns.apply(secret("keys", json!({"password": "one"})));
    let containers: Vec<_> = paths.iter().map(|path| json!({"name": "main", "mountPath": path})).collect();
    let sources = json!([{"configMapRef": {"name": "conf"}}, {"secretRef": {"name": "keys"}}]);
    let spec = json!({
        "data": null,
        "dataFrom": sources,
        "settleSeconds": 0,
        "containers": containers,
        "effectPolicy": effect,
    });
    ns.create_set("web", spec)
}

/// Every file below `/mnt`, with its mode, group and content.
fn listing(pod: &Pod) -> String {
    let script = "for f in $(find -L /mnt -type f ! -path '*/..*' | sort); do
        echo $f $(stat -Lc '%a %g' $f) $(cat $f)
    done";
    pod.exec("main", script).succeeds()
}

#[test]
fn mounts_that_are_taken_over_look_as_the_kubelets_do_and_outlive_their_sources() {
    let ns = Namespace::new("takeover");
    let set = adopt(&ns, json!({}), &["/mnt/conf", "/mnt/keys", "/mnt/both"]);
    let items = json!([{"key": "app.yaml", "path": "dir/app.conf", "mode": 0o500}]);
    let both = json!([{"configMap": {"name": "conf"}}, {"secret": {"name": "keys"}}]);
    let mounts =
        ["conf", "keys", "both"].map(|name| json!({"name": name, "mountPath": format!("/mnt/{name}")}));
    let app = App::new("web", 1)
        .container(json!({"volumeMounts": mounts, "securityContext": {"runAsUser": 1000}}))
        .spec(json!({
            "securityContext": {"fsGroup": 2000},
            "volumes": [
                {"name": "conf", "configMap": {"name": "conf", "items": items}},
                {"name": "keys", "secret": {"secretName": "keys", "defaultMode": 0o400}},
                {"name": "both", "projected": {"sources": both}},
            ],
        }));
    ns.apply(app.pod("web"));
    let by_kubelet = listing(&start(&ns, &app.clone().label("sluice.dev/inject", "false").pod("plain")));
    assert!(by_kubelet.contains("/mnt/conf/dir/app.conf 540 2000 v1"), "{by_kubelet}");
    let pod = ns.wait_pod("web", "the pod is Ready", Pod::is_ready);
    assert_eq!(listing(&pod), by_kubelet);

    let first = set.status().current_revision;
    ns.apply(config_map("conf", json!({"app.yaml": "v2", "other": "x"})));
    set.wait("the edit is current", |status| status.current_revision != first);
    let edited = by_kubelet.replace(" v1", " v2");
    assert_eq!(listing(&pod), edited);

    ns.delete::<ConfigMap>("conf");
    ns.delete::<Secret>("keys");
    set.wait_reason(Reason::SourceMissing);
    assert_eq!(listing(&start(&ns, &app.pod("later"))), edited);
}

#[test]
fn sub_path_mount_is_refused_under_hot_update_and_follows_edits_under_restart() {
    let ns = Namespace::new("takeover-file");
    let set = adopt(&ns, json!({}), &["/mnt/app.conf"]);
    let mount = json!({"name": "conf", "mountPath": "/mnt/app.conf", "subPath": "app.yaml"});
    let app = App::new("web", 1).container(json!({"volumeMounts": [mount]}));
    let pod = app.spec(json!({"volumes": [{"name": "conf", "configMap": {"name": "conf"}}]})).pod("web");
    ns.dry_run(&pod).unwrap_err().assert_mentions(&["subPath", "Replace or ReStart"]);

    set.patch(json!({"effectPolicy": {"type": "ReStart", "restart": {"drainSeconds": 0}}}));
    until("the pod is admitted", || ns.dry_run(&pod).is_ok());
    assert_eq!(start(&ns, &pod).read("/mnt/app.conf").unwrap(), "v1");
    ns.apply(config_map("conf", json!({"app.yaml": "v2"})));
    ns.wait_pod("web", "the edit arrives", |pod| pod.read("/mnt/app.conf").as_deref() == Some("v2"));
}
