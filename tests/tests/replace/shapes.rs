//! Each way in which a pod can refer to a ConfigMap or Secret, beside the same pod without Sluice.

use super::*;

/// Every file's path, mode, owner and content, and the variables.
const REPORT: &str = "find -L /m -name '..*' -prune -o -type f -print 2>/dev/null | sort | while read -r f; do \
    stat -L -c '%n %a %u:%g' \"$f\"; cat \"$f\"; echo; done; env | grep -i '^x_' | sort; echo END";

/// One kind of shape each: a volume, and where it is mounted.
fn volumes() -> Vec<(Value, Value)> {
    let (main, extra) = (json!({"configMap": {"name": "main"}}), json!({"configMap": {"name": "extra"}}));
    let at = |path: &str| json!({"mountPath": path});
    let part = |path: &str, sub_path: &str| json!({"mountPath": path, "subPath": sub_path});
    let item = json!([{"key": "app.conf", "path": "deep/renamed", "mode": 0o555}]);
    let labels = json!({"downwardAPI": {"items": [{"path": "pod/namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}});
    let projected = |sources: Value| json!({"projected": {"sources": sources}});
    let (front, back) = (json!({"secret": {"name": "front"}}), json!({"secret": {"name": "back"}}));
    vec![
        (main.clone(), at("/m/whole")),
        (extra.clone(), at("/m/whole/nested")),
        (json!({"configMap": {"name": "foreign"}}), at("/m/whole/foreign/deeper")),
        (json!({"configMap": {"name": "main", "items": item}}), at("/m/items")),
        (json!({"configMap": {"name": "empty"}}), at("/m/empty")),
        (json!({"secret": {"secretName": "absent", "optional": true}}), at("/m/absent")),
        (json!({"secret": {"secretName": "front", "defaultMode": 0o400}}), at("/m/front")),
        (json!({"secret": {"secretName": "back"}}), at("/m/back")),
        (json!({"emptyDir": {}}), at("/m/work")),
        (main.clone(), part("/m/work/file", "app.conf")),
        (extra.clone(), at("/m/work/directory")),
        (main.clone(), part("/m/lacking", "no-such-key")),
        (projected(json!([front, back, extra])), at("/m/later-wins")),
        (projected(json!([main, labels])), at("/m/mixed")),
        (projected(json!([main, {"configMap": {"name": "foreign"}}])), at("/m/with-foreign")),
    ]
}

fn app(name: &str) -> App {
    let (mut volumes, mut mounts): (Vec<_>, Vec<_>) = volumes().into_iter().unzip();
    for (number, (volume, mount)) in volumes.iter_mut().zip(&mut mounts).enumerate() {
        (volume["name"], mount["name"]) = (format!("v{number}").into(), format!("v{number}").into());
    }
    let key = |name, key| json!({"configMapKeyRef": {"name": name, "key": key, "optional": true}});
    let reader = json!({
        "volumeMounts": mounts,
        "envFrom": [
            {"configMapRef": {"name": "extra"}},
            {"configMapRef": {"name": "foreign"}},
            {"secretRef": {"name": "front"}, "prefix": "X_"},
            {"secretRef": {"name": "absent", "optional": true}},
        ],
        "env": [
            {"name": "X_KEY", "valueFrom": key("main", "app.conf")},
            {"name": "X_EXPANDED", "value": "$(X_KEY)/$(X_ONLY)"},
            {"name": "X_LACKING", "valueFrom": key("main", "no-such-key")},
        ],
    });
    let mut init = json!({"name": "init", "image": "localhost/busybox:1", "command": ["sh", "-c", REPORT]});
    api::merge(&mut init, reader.clone());
    let spec = json!({"volumes": volumes, "initContainers": [init], "securityContext": {"runAsUser": 1001, "fsGroup": 1001}});
    App::new(name, 1).script(REPORT).container(reader).spec(spec)
}

fn seen(ns: &Namespace, name: &str) -> String {
    let pod = ns.ready_pods(&format!("app={name}"), 1).remove(0);
    let log = |container| {
        eventually("it has reported", || Some(pod.logs(container)).filter(|log| log.ends_with("END\n")))
    };
    log("init") + &log("main")
}

fn is_seen_alike(ns: &Namespace, mut spec: Value) {
    let mut extra = config_map("extra", json!({"X_BOTH": "extra", "X_ONLY": "only"}));
    extra["binaryData"] = json!({"X_BINARY": "dGV4dA=="});
    let sources = [
        config_map("main", json!({"app.conf": "main"})),
        extra,
        config_map("empty", json!({})),
        secret("front", json!({"tls.crt": "front"})),
        secret("back", json!({"tls.crt": "back"})),
    ];
    let reference = |it: &Value| json!({if it["kind"] == "Secret" { "secretRef" } else { "configMapRef" }: {"name": it["metadata"]["name"]}});
    let absent = json!({"secretRef": {"name": "absent", "optional": true}});
    spec["dataFrom"] = sources.iter().map(reference).chain([absent]).collect();
    for source in sources.into_iter().chain([config_map("foreign", json!({"X_BOTH": "foreign"}))]) {
        ns.apply(source);
    }
    let set = ns.create_set("web", spec);
    ns.apply(app("control"));
    ns.apply(app("web"));
    let expected = seen(ns, "control");
    assert!(
        expected.contains("X_EXPANDED=main/only") && expected.contains("/m/whole/nested/X_ONLY"),
        "{expected}"
    );
    assert_eq!(seen(ns, "web"), expected);
    set.wait_ready(1);
    assert!(set.status().is(Kind::PodsInjected));

    // A source that appears is a change like any other.
    ns.apply(secret("absent", json!({"X_NEW": "new"})));
    after_edit(&set, config_map("main", json!({"app.conf": "edited"})));
    ns.kubectl(&["delete", "pod", "--selector=app=control"]).succeeds();
    let expected = seen(ns, "control");
    assert!(expected.contains("X_NEW=new") && expected.contains("X_KEY=edited"), "{expected}");
    set.wait("both edits are out", |status| {
        status.reason(Kind::Ready) == Some(Reason::RolledOut) && status.sources.len() == 6
    });
    assert_eq!(seen(ns, "web"), expected);
}

#[test]
fn every_shape_is_seen_alike_under_replace_which_adds_nothing() {
    let ns = Namespace::new("shapes-replace");
    is_seen_alike(&ns, replacing("main", json!({"settleSeconds": 1})));
    let [ours, theirs] =
        ["web", "control"].map(|name| json!(ns.pods(&format!("app={name}"))[0].spec).to_string());
    let mut parts = ours.split("-sluice-");
    let without_suffixes: String = parts.next().into_iter().chain(parts.map(|part| &part[16..])).collect();
    assert_eq!(without_suffixes, theirs);
    assert_eq!(ours.matches("-sluice-").count(), 25);
}

#[test]
fn every_shape_is_seen_alike_under_an_agent() {
    let ns = Namespace::new("shapes-agent");
    let is_listed =
        |volume: &Value| volume.get("emptyDir").is_none() && volume["configMap"]["name"] != "foreign";
    let paths = volumes()
        .into_iter()
        .filter(|(volume, _)| is_listed(volume))
        .map(|(_, mount)| mount["mountPath"].clone());
    let containers: Vec<_> = paths
        .flat_map(|path| ["init", "main"].map(|name| json!({"name": name, "mountPath": path})))
        .collect();
    is_seen_alike(
        &ns,
        json!({"data": null, "effectPolicy": {"type": "ReStart"}, "containers": containers, "settleSeconds": 1}),
    );
}
