//! A namespace restored from a backup that has no status (P6).

use sluice_api::condition::Reason;

use crate::*;

/// The objects of these kinds, in this order, as a backup holds them.
fn export(ns: &Namespace, kinds: &str) -> Vec<Value> {
    let list: Value = serde_json::from_str(&ns.kubectl(&["get", kinds, "-o", "json"]).succeeds()).unwrap();
    let objects = list["items"].as_array().unwrap().iter().cloned();
    let objects = objects.filter(|object| object["metadata"]["name"] != "kube-root-ca.crt");
    let unique = json!({"uid": null, "resourceVersion": null, "creationTimestamp": null, "generation": null});
    let stripped = objects.map(|mut object| {
        api::merge(&mut object, json!({"status": null, "metadata": unique}));
        object
    });
    stripped.collect()
}

/// With `set_first`, the reconciler gets to act on each object before the next arrives.
fn restored_namespace_keeps_its_good_revision(set_first: bool) {
    let kinds = if set_first { "cms,secrets,configmaps" } else { "configmaps,secrets,cms" };
    let ns = Namespace::new("backup");
    ns.apply(config_map("settings", json!({"config": "v1"})));
    ns.apply(secret("login", "password", "p1"));
    let set = ns.create_set(
        "web",
        json!({
            "data": null,
            "settleSeconds": 0,
            "dataFrom": [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "login"}}],
            "effectPolicy": reload_hook(),
            "updateStrategy": {"autoRollback": false},
        }),
    );
    ns.deploy(&picky(2));
    let first = set.wait_ready(2);
    ns.apply(config_map("settings", json!({"config": "v2"})));
    next_rollout(&set, &first);
    ns.apply(config_map("settings", json!({"config": "bad"})));
    let before = set.wait_reason(Reason::Refused);
    let backup = eventually("the failure is on the revision", || {
        Some(export(&ns, kinds)).filter(|backup| json!(backup).to_string().contains("refused it"))
    });

    let workloads = export(&ns, "deployments");

    ns.recreate();
    let is_failed = |object: &Value| object["metadata"]["name"] == before.update_config_map;
    let (failed, rest): (Vec<_>, Vec<_>) =
        backup.into_iter().partition(|object| set_first && is_failed(object));
    for object in rest {
        ns.apply(object.clone());
        if set_first && object["metadata"]["name"] == "settings" {
            set.wait("it has made a revision of its own", |status| status.current_revision.is_some());
        }
    }
    set.wait("the good revision is current", |status| status.start_revision == before.current_revision);
    failed.into_iter().for_each(|object| drop(ns.apply(object)));
    set.wait_reason(Reason::Refused);
    workloads.into_iter().for_each(|object| drop(ns.apply(object)));
    let pods = ns.ready_pods("app=web", 2);
    let after = set.wait("the failure is known again", |status| {
        status.reason(Kind::Ready) == Some(Reason::Refused) && status.ready_replicas == 2
    });
    assert_eq!(holding(&pods, "config", "v2"), 2);
    assert_eq!(
        [after.current_revision, after.failed_revision],
        [before.current_revision, before.failed_revision]
    );
    assert!(pods.iter().all(|pod| pod.revision("web") == before.current_revision));
}

#[test]
fn restore_in_the_middle_of_a_failed_rollout_keeps_the_good_revision_and_the_ids() {
    restored_namespace_keeps_its_good_revision(false);
}

#[test]
fn restore_that_applies_the_set_before_its_revisions_does_too() {
    restored_namespace_keeps_its_good_revision(true);
}
