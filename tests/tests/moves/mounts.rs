//! Edits of what is mounted, which running pods cannot follow.

use sluice_api::names;

use super::*;

#[test]
fn renamed_source_leaves_running_pods_their_files_until_they_are_replaced() {
    rename_source("HotUpdate");
}

#[test]
fn renamed_source_does_not_roll_a_workload_whose_new_pods_would_be_refused() {
    rename_source("RollingUpdate");
}

fn rename_source(effect: &str) {
    let ns = Namespace::new("renamed");
    ns.apply(config_map("old", json!({"config": "v1"})));
    ns.apply(config_map("new", json!({"config": "v2"})));
    let from = |name: &str| json!({"data": null, "effectPolicy": {"type": effect}, "dataFrom": [{"configMapRef": {"name": name}}]});
    let mounting = |name: &str| {
        App::new("web", 2)
            .container(json!({"volumeMounts": [{"name": "conf", "mountPath": "/etc/app"}]}))
            .spec(json!({"volumes": [{"name": "conf", "configMap": {"name": name}}]}))
    };
    let set = ns.create_set("web", from("old"));
    let pods = deploy(&set, &mounting("old"));
    let keep_their_files = || holding(&pods, "config", "v1") == 2;

    set.patch(from("new"));
    let status = set.wait("the set says to replace the pods", |status| {
        assert!(keep_their_files(), "a running pod has lost its file");
        message(status).contains("eplace")
    });
    assert!(!status.is(Kind::Ready), "{}", message(&status));
    wait::holds(WATCH, "the pods keep their files", keep_their_files);

    ns.apply(mounting("new"));
    until("both pods are replaced", || {
        let pods = ns.pods("");
        pods.len() == 2 && holding(&pods, "config", "v2") == 2
    });
    assert_eq!(set.wait_ready(2).reason(Kind::Ready), Some(Reason::RolledOut));
}

/// The revision that such a pod would start on.
fn admitted(ns: &Namespace, pod: &Value) -> api::Result<Option<Id>> {
    Ok(ns.dry_run(pod)?.decode::<Pod>().revision("web"))
}

#[test]
fn only_a_pod_that_has_the_new_name_at_the_sets_path_starts_on_a_renamed_source() {
    for effect in ["HotUpdate", "RollingUpdate"] {
        let ns = Namespace::new("renamed-start");
        ns.apply(config_map("old", json!({"config": "v1"})));
        ns.apply(config_map("new", json!({"config": "v2"})));
        let from = |name: &str| json!([{"configMapRef": {"name": name}}]);
        let spec = json!({"data": null, "effectPolicy": {"type": effect}, "dataFrom": from("old")});
        let set = ns.create_set("web", spec);
        set.patch(json!({"dataFrom": from("new"), "updateStrategy": {"paused": true}}));
        let status =
            set.wait("the update is held", |status| status.update_revision != status.current_revision);
        let mounting = |path: &str| {
            let mut pod = App::new("web", 1)
                .container(json!({"volumeMounts": [{"name": "conf", "mountPath": path}]}))
                .spec(json!({"volumes": [{"name": "conf", "configMap": {"name": "new"}}]}))
                .pod("new");
            // As a template does after its first rollout.
            pod["metadata"]["annotations"] = json!({names::revision("web"): status.current_revision});
            admitted(&ns, &pod).ok().flatten()
        };
        until("a pod with the new name gets the update", || mounting("/etc/app") == status.update_revision);
        assert_eq!(mounting("/elsewhere"), status.current_revision, "{effect}");
    }
}

#[test]
fn mistyped_sub_path_starts_no_pod_without_its_file() {
    let ns = Namespace::new("sub-path-typo");
    ns.apply(config_map("settings", json!({"config": "v1"})));
    let from = json!([{"configMapRef": {"name": "settings"}}]);
    let spec = json!({"data": null, "dataFrom": from, "effectPolicy": {"type": "ReStart"}, "containers": [sub_path("config")]});
    let set = ns.create_set("web", spec);
    set.patch(json!({"containers": [{"name": "main", "mountPath": "/etc/app/config", "subPath": "confg"}]}));
    set.wait_reason(Reason::FileMissing);

    let pod = App::new("web", 1).pod("new");
    eventually("the pod is refused", || admitted(&ns, &pod).err()).assert_mentions(&["confg"]);
    wait::holds(WATCH, "also once the webhook has seen the stall", || admitted(&ns, &pod).is_err());
}

fn sub_path(file: &str) -> Value {
    json!({"name": "main", "mountPath": format!("/etc/app/{file}"), "subPath": file})
}

/// A set with one pod, after an edit that adds a file and its mount.
fn with_added_file<'a>(ns: &'a Namespace, config: &str) -> Set<'a> {
    let set = ns.create_set("web", restarting(json!({"containers": [sub_path("config")]})));
    deploy(&set, &reads_at_start("web", 1));
    let mounts = [sub_path("config"), sub_path("extra")];
    set.patch(json!({"data": {"config": config, "extra": "x"}, "containers": mounts}));
    set
}

#[track_caller]
fn assert_new_pod_starts_on_the_old_file(set: &Set) {
    let ns = set.namespace;
    wait_undone(set, 1);
    ns.scale("web", 2);
    until("the new pod is admitted", || {
        let refusal = ns.events().into_iter().find(|event| event.reason.as_deref() == Some("FailedCreate"));
        assert_eq!(refusal.and_then(|event| event.message), None);
        ns.pods("").len() == 2
    });
    assert!(ns.ready_pods("", 2).iter().all(|pod| loaded(pod) == "v1"));
}

#[test]
fn new_pods_start_after_an_edit_that_added_a_sub_path_has_failed() {
    let ns = Namespace::new("sub-path-failed");
    let set = with_added_file(&ns, "crash");
    set.wait_reason(Reason::CrashLooping);
    assert_new_pod_starts_on_the_old_file(&set);
}

#[test]
fn new_pods_start_after_an_edit_that_added_a_sub_path_is_rolled_back() {
    let ns = Namespace::new("sub-path-back");
    let set = with_added_file(&ns, "v2");
    set.wait_ready(1);
    ns.plugin(&["rollback", "web"]).succeeds();
    set.wait_reason(Reason::RolledBack);
    assert_new_pod_starts_on_the_old_file(&set);
}
