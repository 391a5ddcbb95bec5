//! P13: what the set and `doctor` say of pods that are refused, or cannot move.

use k8s_openapi::api::core::v1::ResourceQuota;

use super::*;

fn limit(ns: &Namespace, resource: &str, count: u32) {
    let spec = json!({"hard": {resource: count.to_string()}});
    ns.apply(
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "limit"}, "spec": spec}),
    );
    // The quota controller takes up to half a minute to find a new kind.
    let status = json!({"status": {"hard": spec["hard"], "used": {resource: "0"}}});
    api::patch(&format!("{}/status", ns.path::<ResourceQuota>("limit")), &status).unwrap();
}

#[test]
fn refused_pods_of_each_kind_of_workload_are_named_by_the_set_and_by_doctor() {
    let ns = Namespace::labelled("refused", json!({names::AUTO: "true"}));
    limit(&ns, "pods", 0);
    let kinds = ["Deployment", "StatefulSet", "DaemonSet"].map(|kind| (kind, kind.to_lowercase()));
    for (kind, name) in &kinds {
        ns.apply(config_map(name, json!({"config": "v1"})));
        ns.apply(mounts_its_source(name, 1).workload(kind));
    }
    for (kind, name) in &kinds {
        let status = ns.set(name).wait_reason(Reason::PodsRefused);
        let said = message(&status);
        assert!(
            said.contains(&format!("new pods of {kind} {name} are refused")) && said.contains("quota"),
            "{said}"
        );
    }
    assert_eq!(ns.plugin(&["doctor"]).fails().matches("are refused").count(), 3);
    assert!(ns.wait_event("PodsRefused").contains("quota"));
}

#[test]
fn quota_on_pod_statuses_is_named() {
    let ns = Namespace::new("status-quota");
    limit(&ns, "count/configmapsetpodstatuses.sluice.dev", 0);
    let set = ns.create_set("web", json!({}));
    let pod = ns.deploy(&App::new("web", 1)).remove(0);
    let status = set.wait("the refusal is known", |status| {
        status.reason(Kind::AgentsConnected) == Some(Reason::ReportsRefused)
    });
    assert!(status.condition(Kind::AgentsConnected).unwrap().message.contains("exceeded quota: limit"));
    assert!(ns.plugin(&["doctor", pod.name()]).fails().contains("exceeded quota: limit"));
    ns.delete::<ResourceQuota>("limit");
    assert!(set.wait_ready(1).is(Kind::AgentsConnected));
}

#[test]
fn workload_that_replaces_no_pod_is_named_with_why() {
    let ns = Namespace::new("idle-workload");
    for (kind, spec, phrase) in [
        ("Deployment", json!({"paused": true}), "Deployment deployment is paused"),
        (
            "StatefulSet",
            json!({"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}),
            "OnDelete: delete pod statefulset-0",
        ),
    ] {
        let name = kind.to_lowercase();
        let set = ns.create_set(&name, json!({"effectPolicy": {"type": "RollingUpdate"}}));
        ns.apply(App::new(&name, 1).workload(kind));
        set.wait_ready(1);
        api::patch(&format!("/apis/apps/v1/namespaces/{}/{name}s/{name}", ns.name), &json!({"spec": spec}))
            .unwrap();
        edit(&set, "v2");
        set.wait(phrase, |status| message(status).contains(phrase));
    }
}
