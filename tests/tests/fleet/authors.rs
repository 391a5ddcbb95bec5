//! Who edited, and who gave a command.

use sluice_api::author::{CHANGE_CAUSE, COMMANDS};

use super::*;

#[test]
fn history_and_events_name_the_editor_the_cause_and_the_user_of_each_command() {
    let ns = Namespace::new("authors");
    ns.apply(config_map("web", json!({"config": "v1", "other": "x"})));
    ns.apply(secret("login", json!({"password": "first"})));
    let sources =
        json!([{"configMapRef": {"name": "web"}}, {"secretRef": {"name": "login", "track": "Revision"}}]);
    let gate = json!({"steps": [{"pods": 1, "manual": true}]});
    let set = ns.create_set(
        "web",
        json!({"data": null, "dataFrom": sources, "settleSeconds": 0, "updateStrategy": gate}),
    );
    deploy(&set, &App::new("web", 1));
    let write = |kind: &str, name: &str, manager: &str, patch: Value| {
        ns.kubectl(&["patch", kind, name, "--field-manager", manager, "-p", &patch.to_string()]).succeeds();
        let is_by = |edit: &sluice_api::author::Edit| edit.manager.as_deref() == Some(manager);
        set.wait(manager, |it| it.edit.as_ref().is_some_and(is_by)).edit.unwrap()
    };
    let because = |cause: &str| json!({"annotations": {CHANGE_CAUSE: cause}});

    let edit = write(
        "configmap",
        "web",
        "ci",
        json!({"metadata": because("raise \u{1b}[2J limits"), "data": {"config": "v2"}}),
    );
    assert_eq!((&*edit.of, edit.cause.as_deref()), ("ConfigMap web", Some("raise  [2J limits")));
    assert!(ns.wait_event("Progressing").contains("; ci edited ConfigMap web at 20"));
    assert_eq!(
        write("configmap", "web", "by-hand", json!({"data": {"other": "y"}})).cause,
        None,
        "that cause was another edit's"
    );
    ns.kubectl(&["annotate", "configmap", "web", "--overwrite", &format!("{CHANGE_CAUSE}=afterthought")])
        .succeeds();
    set.wait("a late cause is taken", |it| {
        it.edit.as_ref().unwrap().cause.as_deref() == Some("afterthought")
    });
    let edit = write(
        "secret",
        "login",
        "vault",
        json!({"metadata": because("set to hunter2"), "stringData": {"password": "hunter2"}}),
    );
    assert_eq!((&*edit.of, edit.cause), ("Secret login", None));
    assert_eq!(write_spec(&ns, &set).of, "the set");

    ns.kubectl(&["create", "rolebinding", "ann", "--clusterrole=sluice-edit", "--user=ann"]).succeeds();
    until("ann may", || {
        ns.kubectl(&["auth", "can-i", "patch", "configmapsets", "--as=ann"]).output().code == 0
    });
    set.wait_reason(Reason::AwaitingPromotion);
    for verb in ["pause", "resume", "abort"] {
        ns.plugin(&[verb, "web", "--as=ann"]).succeeds();
        let says = |it: &k8s_openapi::api::core::v1::Event| {
            it.message.as_ref().is_some_and(|it| it.starts_with(&format!("ann ran {verb} on revision")))
        };
        until(&format!("an Event tells of {verb}"), || ns.events().iter().any(says));
    }
    assert!(message(&set.wait_reason(Reason::Aborted)).contains("ann aborted it"));
    ns.kubectl(&["annotate", "cms", "web", "--as=ann", &format!("{COMMANDS}-")]).succeeds();

    let history = ns.plugin(&["history", "web"]).succeeds();
    let has_row = |cells: &[&str]| history.lines().any(|row| cells.iter().all(|cell| row.contains(cell)));
    for cells in [
        &["ci", "ConfigMap web at", "limits"][..],
        &["by-hand", "afterthought"],
        &["vault", "Secret login"],
        &["ann", "resume"],
    ] {
        assert!(has_row(cells), "{cells:?}:\n{history}");
    }
}

fn write_spec(ns: &Namespace, set: &Set) -> sluice_api::author::Edit {
    ns.kubectl(&["patch", "cms", "web", "--type=merge", "-p", r#"{"spec": {"customVersion": "2"}}"#])
        .succeeds();
    let edit = set.wait("the spec's edit is taken", |it| it.update_custom_version == "2").edit.unwrap();
    assert_eq!(edit.manager.as_deref(), Some("kubectl-patch"));
    edit
}
