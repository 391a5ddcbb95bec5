//! Each command runs as a user who has only Kubernetes' `edit` or `view` role in the namespace.

use sluice_api::command::Commands;
use sluice_api::condition::{Kind, Reason};
use sluice_tests::*;

use crate::{assert_has, configs, grant, version};

fn editor(ns: &Namespace, arguments: &[&str]) -> Program {
    ns.plugin(arguments).args(&["--as", "edit"])
}

fn watch(ns: &Namespace) -> Program {
    editor(ns, &["status", "web", "--watch", "--timeout=2m"])
}

#[test]
fn editor_steers_a_rollout_without_touching_the_spec() {
    let ns = Namespace::new("steer");
    grant(&ns, "edit");
    let steps = json!([{"pods": 1, "bakeSeconds": 3600}, {"pods": 2, "manual": true}]);
    let set = ns.create_set("web", json!({"customVersion": "v1", "updateStrategy": {"steps": steps}}));
    let pods = ns.deploy(&App::new("web", 2));
    assert_has(&editor(&ns, &["abort", "web"]).fails(), &["already current"]);
    set.patch(version("v2"));
    set.wait_reason(Reason::Baking);
    let generation = set.get().metadata.generation;

    editor(&ns, &["pause", "cms/web"]).succeeds();
    assert_has(&editor(&ns, &["promote", "web"]).succeeds(), &["step 1 of 2", "resume"]);
    set.wait_reason(Reason::Paused);
    assert_eq!(configs(&pods), ["v1", "v2"]);
    editor(&ns, &["resume", "web"]).succeeds();
    set.wait_reason(Reason::AwaitingPromotion);
    assert_eq!(configs(&pods), ["v2", "v2"]);

    editor(&ns, &["abort", "web"]).succeeds();
    assert_has(&watch(&ns).fails(), &["Aborted", "the pods are back"]);
    assert_eq!(configs(&pods), ["v1", "v1"]);

    editor(&ns, &["retry", "web"]).succeeds();
    set.wait_reason(Reason::Baking);
    assert_eq!(configs(&pods), ["v1", "v2"]);
    editor(&ns, &["promote", "web", "--full"]).succeeds();
    assert_has(&watch(&ns).succeeds(), &["RolledOut", "2 of 2 pods updated"]);

    editor(&ns, &["rollback", "web"]).succeeds();
    assert_has(&watch(&ns).fails(), &["RolledBack"]);
    assert_eq!(configs(&pods), ["v1", "v1"]);
    assert_eq!(set.get().metadata.generation, generation);

    set.patch(json!({"customVersion": "v3", "updateStrategy": {"paused": true}}));
    assert_has(&editor(&ns, &["resume", "web"]).fails(), &["spec.updateStrategy.paused"]);
    assert_has(&editor(&ns, &["rollback", "web", "--to", "v2"]).fails(), &["failed"]);
}

#[test]
fn rollback_to_a_version_holds_until_retried() {
    let ns = Namespace::new("rollback");
    grant(&ns, "edit");
    let set = ns.create_set("web", version("v1"));
    let pods = ns.deploy(&App::new("web", 1));
    for name in ["v2", "v3"] {
        set.patch(version(name));
        watch(&ns).succeeds();
    }
    editor(&ns, &["rollback", "web", "--to", "v1"]).succeeds();
    watch(&ns).fails();
    assert_eq!(configs(&pods), ["v1"]);
    let history: Vec<Value> =
        serde_json::from_str(&editor(&ns, &["history", "web", "-o", "json"]).succeeds()).unwrap();
    let rows: Vec<_> =
        history.iter().map(|row| json!([row["customVersion"], row["state"], row["pods"]])).collect();
    assert_eq!(json!(rows), json!([["v1", "Current", 1], ["v2", "Previous", 0], ["v3", "Failed", 0]]));

    editor(&ns, &["retry", "web"]).succeeds();
    watch(&ns).succeeds();
    assert_eq!(configs(&pods), ["v3"]);
}

#[test]
fn commands_given_at_once_are_all_kept() {
    let ns = Namespace::new("at-once");
    let set = ns.create_set("web", json!({"updateStrategy": {"steps": [{"pods": 1}], "partition": "100%"}}));
    ns.deploy(&App::new("web", 1));
    set.patch(version("v2"));
    set.wait_reason(Reason::PartitionHeld);
    std::thread::scope(|scope| {
        for command in ["pause", "promote"].map(|verb| ns.plugin(&[verb, "web"])) {
            scope.spawn(|| command.succeeds());
        }
    });
    let commands = Commands::read(&set.get().metadata.annotations.unwrap(), |_| true);
    assert!(commands.pause && commands.promote.is_some(), "{commands:?}");
}

#[test]
fn viewer_reads_everything_but_secrets_and_cannot_steer() {
    let ns = Namespace::new("viewer");
    grant(&ns, "view");
    ns.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "web"}, "stringData": {"password": "MARKER"}}));
    let strategy = json!({"partition": "100%", "matchLabelKeys": ["zone"]});
    let set = ns
        .create_set("web", json!({"dataFrom": [{"secretRef": {"name": "web"}}], "updateStrategy": strategy}));
    ns.deploy(&App::new("web", 1).label("zone", "a"));
    set.patch(
        json!({"customVersion": "v2", "data": {"config": "v2\u{1b}[2J\n"}, "binaryData": {"logo": "AP8="}}),
    );
    assert!(set.wait_reason(Reason::PartitionHeld).is(Kind::Ready));

    let viewer = |arguments: &[&str]| ns.plugin(arguments).args(&["--as", "view"]);
    let diff = viewer(&["diff", "web"]).succeeds();
    assert_has(
        &diff,
        &["-v1\n", "+v2\\u{1b}[2J\n", "Binary files /dev/null and", "Secret file password may differ"],
    );
    assert!(!diff.contains("MARKER") && !diff.contains('\u{1b}'), "{diff}");
    assert_has(&viewer(&["diff", "web", "v2", "current", "--exit-code"]).fails(), &["+v1\n", "password"]);
    assert_has(&viewer(&["history", "web"]).succeeds(), &["current", "update"]);
    assert_has(
        &viewer(&["status", "web", "--watch", "--timeout=2m"]).succeeds(),
        &["PartitionHeld", "zone=a"],
    );
    let report = api::documents(&viewer(&["status", "web", "-o", "yaml"]).succeeds()).remove(0);
    assert_eq!(json!([report["state"], report["groups"][0]["pods"]]), json!(["Ready", 1]));
    assert_has(&viewer(&["doctor"]).succeeds(), &["skipped", "PartitionHeld"]);

    assert_has(&viewer(&["pause", "web"]).fails(), &["cannot patch"]);
    assert_has(&viewer(&["status", "-A"]).fails(), &["cannot list"]);
    assert_has(&ns.plugin(&["status", "-A"]).succeeds(), &[&ns.name]);
    assert_has(&viewer(&["status", "other"]).fails(), &["no set other"]);
}

#[test]
fn kubectl_completes_commands_flags_and_set_names() {
    let ns = Namespace::new("complete");
    ns.apply(Set::manifest("web", json!({})));
    let script = r#"ln -s "$(command -v kubectl-sluice)" "$0/kubectl_complete-sluice"; PATH="$0:$PATH" kubectl __complete sluice "$@""#;
    for (words, expected) in
        [(&["ro"][..], "rollback"), (&["promote", "--f"], "--full"), (&["status", "-n", &ns.name, ""], "web")]
    {
        let directory = tempfile::tempdir().unwrap();
        let output = Program::new("sh")
            .args(&["-c", script, directory.path().to_str().unwrap()])
            .args(words)
            .succeeds();
        assert_eq!(output, format!("{expected}\n:4\n"));
    }
}
