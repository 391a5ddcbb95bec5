//! `kubectl sluice status --watch`, as a pipeline uses it.

use sluice_api::ConfigMapSet;
use sluice_api::condition::Reason;
use sluice_tests::*;

use crate::{assert_has, configs, verifying, version};

fn watch(ns: &Namespace) -> Program {
    ns.plugin(&["status", "web", "--watch", "--timeout=2m"])
}

#[test]
fn watch_gives_the_verdict_on_a_source_edit_made_just_before() {
    let ns = Namespace::new("watch-source");
    let edit = |config: &str| ns.apply(config_map("web", json!({"config": config})));
    edit("v1");
    let (sources, rules) =
        (json!([{"configMapRef": {"name": "web"}}]), json!([{"file": "config", "format": "yaml"}]));
    ns.create_set("web", json!({"data": null, "dataFrom": sources, "validation": rules}));
    let pods = ns.deploy(&App::new("web", 1));

    edit("v2");
    watch(&ns).succeeds();
    assert_eq!(configs(&pods), ["v2"]);
    edit("[v3");
    assert_has(&watch(&ns).fails(), &["InvalidFile", "line 1"]);
    edit("v4");
    watch(&ns).succeeds();
    assert_eq!(configs(&pods), ["v4"]);
    ns.kubectl(&["label", "configmap", "web", "team=a"]).succeeds();
    watch(&ns).succeeds();
}

/// Starts a watch, and edits the source until it ends. The reconciler takes a source that never rests after 10 s,
/// which is longer than the watch waits for an edit that it cannot compare.
fn watch_during_edits(ns: &Namespace) {
    let edit = || ns.apply(config_map("web", json!({"config": format!("v{}", fastrand::u64(..))})));
    edit();
    let mut watching = Daemon::start("kubectl-sluice", &["status", "web", "--watch", "-n", &ns.name]);
    let code = eventually("the watch ends", || {
        edit();
        watching.exit_code()
    });
    assert_eq!(code, 0, "{}", watching.output());
}

#[test]
fn watch_does_not_blame_an_edit_that_is_slow_to_settle_for_an_invalid_file_before_it() {
    let ns = Namespace::new("watch-invalid");
    ns.apply(config_map("web", json!({"config": "v1"})));
    let (sources, rules) =
        (json!([{"configMapRef": {"name": "web"}}]), json!([{"file": "config", "format": "yaml"}]));
    ns.create_set("web", json!({"data": null, "dataFrom": sources, "validation": rules}));

    ns.apply(config_map("web", json!({"config": "[v2"})));
    assert_has(&watch(&ns).fails(), &["InvalidFile"]);
    ns.kubectl(&["label", "configmap", "web", "team=a"]).succeeds();
    assert_has(&watch(&ns).fails(), &["InvalidFile"]);
    watch_during_edits(&ns);
}

#[test]
fn watch_does_not_blame_an_edit_that_is_slow_to_settle_for_a_failed_revision_before_it() {
    let ns = Namespace::new("watch-refused");
    ns.apply(config_map("web", json!({"config": "v1"})));
    let mut spec = verifying();
    (spec["data"], spec["dataFrom"]) = (Value::Null, json!([{"configMapRef": {"name": "web"}}]));
    let set = ns.create_set("web", spec);
    ns.deploy(&App::new("web", 1).serving("/etc/app"));
    set.wait_ready(1);
    ns.apply(config_map("web", json!({"config": "bad"})));
    assert_has(&watch(&ns).fails(), &["Refused"]);
    watch_during_edits(&ns);
}

#[test]
fn watch_fails_on_a_halt_a_timeout_and_a_deletion() {
    let ns = Namespace::new("watch-fail");
    let set = ns.create_set("web", verifying());
    let pods = ns.deploy(&App::new("web", 1).serving("/etc/app"));
    set.patch(json!({"data": {"config": "bad"}, "updateStrategy": {"autoRollback": false}}));
    let output = watch(&ns).fails();
    assert_has(&output, &["Refused", "halted", pods[0].name(), "kubectl sluice abort web"]);
    assert!(!output.contains('\u{1b}'), "{output:?}");

    set.patch(json!({"updateStrategy": {"steps": [{"pods": 1, "manual": true}]}}));
    set.patch(version("v2"));
    set.wait_reason(Reason::AwaitingPromotion);
    assert_has(&ns.plugin(&["status", "web", "-w", "--timeout=1s"]).fails(), &["timed out"]);

    let mut watching =
        Daemon::start("kubectl-sluice", &["status", "web", "-w", "-o", "json", "-n", &ns.name]);
    until("the watch has begun", || watching.output().contains(r#""reason": "AwaitingPromotion""#));
    ns.delete::<ConfigMapSet>("web");
    assert_eq!(eventually("the watch ends", || watching.exit_code()), 1);
    assert_has(&watching.output(), &["was deleted"]);
}
