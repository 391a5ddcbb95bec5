//! `scan` on manifests, with no cluster.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

fn scan(input: &str, arguments: &[&str]) -> (bool, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-sluice"));
    command.args(["scan", "-f", "-"]).args(arguments).env("KUBECONFIG", "/nonexistent");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap())
}

/// As Helm renders one: with empty fields, and a quantity that is a number.
fn workload(kind: &str, annotations: &str, spec: &str) -> String {
    format!(
        "---
# Source: chart/templates/workload.yaml
apiVersion: apps/v1
kind: {kind}
metadata:
  name: web
  annotations: {annotations}
spec:
  {spec}
  template:
    metadata:
      labels: {{app: web}}
      annotations: {{checksum/config: abc}}
    spec:
      initContainers:
      containers:
      - name: main
        resources: {{limits: {{cpu: 1}}}}
        readinessProbe: {{tcpSocket: {{port: 80}}}}
        envFrom: [{{configMapRef: {{name: app}}}}, {{secretRef: {{name: login}}}}]
"
    )
}

fn verdict(input: &str, arguments: &[&str]) -> Value {
    let (succeeded, output) = scan(input, &[arguments, &["-o", "json"]].concat());
    assert!(succeeded, "{output}");
    serde_json::from_str::<Value>(&output).unwrap()["workloads"][0].take()
}

#[test]
fn workload_is_shown_with_its_sources_and_what_adopting_would_do() {
    let source = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: app, annotations: {sluice.dev/ignore: 'true'}}}\n";
    let input = workload("Deployment", "", "") + source;
    let found = verdict(&input, &["-n", "shop"]);
    assert_eq!(
        (&found["namespace"], &found["outcome"], &found["catches"]),
        (&json!("shop"), &json!("CanBeAdopted"), &json!([]))
    );
    assert_eq!(
        found["sources"],
        json!([
            {"kind": "ConfigMap", "name": "app", "protection": "Live", "exists": true},
            {"kind": "Secret", "name": "login", "protection": "Canary", "exists": null},
        ])
    );
    let (_, words) = scan(&input, &["deploy/web"]);
    assert!(
        words.contains("ConfigMap app, stays live")
            && words.ends_with("1 workload: 0 with a set, 1 to adopt, 0 with a catch\n"),
        "{words}"
    );
}

#[test]
fn pods_move_as_the_workloads_strategy_allows_and_each_catch_is_named() {
    for (kind, annotations, spec, moves, catch) in [
        ("Deployment", "", "replicas: 3", "Surge", "sluice.dev/checksums: hold"),
        ("Deployment", "", "strategy: {type: Recreate}", "Eviction", "its only pod stops"),
        ("Deployment", "", "strategy: {rollingUpdate: {maxSurge: 0}}", "Eviction", "its only pod stops"),
        (
            "Deployment",
            "{sluice.dev/checksums: hold}",
            "replicas: 2\n  strategy: {type: Recreate}",
            "Eviction",
            "side by side",
        ),
        ("StatefulSet", "", "updateStrategy: {type: OnDelete}", "ByHand", "when you delete"),
        (
            "DaemonSet",
            "{sluice.dev/checksums: hold, sluice.dev/efect: x}",
            "",
            "Eviction",
            "write sluice.dev/effect",
        ),
        ("Deployment", "{sluice.dev/effect: HotUpdate}", "", "Surge", "it mounts none"),
        ("Deployment", "{reloader.stakater.com/auto: 'true'}", "", "Surge", "remove Reloader"),
        ("Deployment", "{reloader.stakater.com/auto: 'false'}", "paused: true", "ByHand", "when you delete"),
    ] {
        let found = verdict(&workload(kind, annotations, spec), &[]);
        let catches = found["catches"].as_array().unwrap();
        assert!(
            found["moves"] == moves && catches.len() == 1 && catches[0].as_str().unwrap().contains(catch),
            "{found}"
        );
    }
}

#[test]
fn variables_are_a_catch_for_an_effect_in_place() {
    let mount = "        volumeMounts: [{name: app, mountPath: /app}]\n      volumes: [{name: app, configMap: {name: app}}]\n";
    let found = verdict(&(workload("Deployment", "{sluice.dev/effect: HotUpdate}", "") + mount), &[]);
    assert!(
        found["moves"] == "ReloadInPlace" && found["catches"][0].as_str().unwrap().contains("variables"),
        "{found}"
    );
}

#[test]
fn outcome_follows_the_annotations_and_the_sets_among_the_files() {
    let set = "---\n{apiVersion: sluice.dev/v1alpha1, kind: ConfigMapSet, metadata: {name: own}, spec: {selector: {matchLabels: {app: web}}}}\n";
    let namespace = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {sluice.dev/auto: 'true'}}}\n";
    for (annotations, more, arguments, outcome) in [
        ("", namespace, &[][..], "AsksToBeAdopted"),
        ("{sluice.dev/auto: 'false'}", namespace, &[], "LeftAlone"),
        ("", set, &[], "HasWrittenSet"),
        ("{reloader.stakater.com/auto: 'true'}", "", &["--honor-reloader-annotations"], "AsksToBeAdopted"),
    ] {
        assert_eq!(verdict(&(workload("Deployment", annotations, "") + more), arguments)["outcome"], outcome);
    }
}

#[test]
fn workload_that_the_api_server_would_refuse_is_named_and_hides_no_other() {
    let input = workload("Deployment", "{sluice.dev/auto: true}", "")
        + &workload("DaemonSet", "", "").replace("name: web", r#"name: "w\eb""#);
    let (succeeded, output) = scan(&input, &[]);
    assert!(
        !succeeded
            && output.contains("metadata.annotations.sluice.dev/auto")
            && output.contains("put it in quotes"),
        "{output}"
    );
    assert!(output.contains(r"ds/w\u{1b}b"), "{output}");
}

#[test]
fn profile_is_suggested_from_the_image_where_it_would_work() {
    let suggested = |annotations: &str, image: &str, path: &str| {
        let pod = format!(
            "        image: {image}\n        volumeMounts: [{{name: site, mountPath: {path}}}]\n      volumes: [{{name: site, configMap: {{name: site}}}}]\n"
        );
        verdict(&(workload("Deployment", annotations, "") + &pod), &[])["suggestedProfile"].take()
    };
    assert_eq!(suggested("", "nginx:1.27", "/etc/nginx/conf.d"), "nginx");
    assert_eq!(suggested("", "quay.io/prometheus/prometheus:v3", "/etc/prometheus"), "prometheus");
    assert_eq!(suggested("", "nginx:1.27", "/etc/nginx/templates"), Value::Null);
    assert_eq!(suggested("", "acme/web", "/etc/nginx/conf.d"), Value::Null);
    assert_eq!(suggested("{sluice.dev/effect: ReStart}", "nginx:1.27", "/etc/nginx/conf.d"), Value::Null);
}
