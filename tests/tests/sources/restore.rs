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

fn restored_namespace_keeps_its_good_revision(kinds: &str) {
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

    ns.recreate();
    backup.into_iter().for_each(|object| drop(ns.apply(object)));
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
    restored_namespace_keeps_its_good_revision("configmaps,secrets,cms,deployments");
}

#[test]
fn restore_that_applies_the_set_before_its_revisions_does_too() {
    restored_namespace_keeps_its_good_revision("cms,secrets,configmaps,deployments");
}
