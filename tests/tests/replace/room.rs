//! A new pod that cannot run beside the old one.

use k8s_openapi::api::core::v1::ResourceQuota;

use super::*;

fn may_lose_one() -> Value {
    json!({"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}}})
}

#[test]
fn host_port_stalls_the_surge_with_the_old_pod_serving_until_the_strategy_lets_that_go_first() {
    let ns = Namespace::new("host-port");
    let set = web_set(&ns, json!({"updateStrategy": {"unhealthySeconds": 2}}));
    let port = json!({"ports": [{"containerPort": 8080, "hostPort": fastrand::u16(20000..30000)}]});
    let original = start(&set, &mounts_its_source("web", 1).container(port), "Deployment", json!({}));
    change(&set, "v2");
    let status = set.wait_reason(Reason::PodNotReplaced);
    assert!(
        ["cannot be scheduled", "maxUnavailable"].iter().all(|it| message(&status).contains(it)),
        "{status:?}"
    );
    assert_eq!((status.failure, loaded(&ns.pod(original[0].name())).as_str()), (None, "v1"));

    set.patch(json!({"updateStrategy": {"unhealthySeconds": null}}));
    set.wait("the new pod has the usual time to turn Ready", |_| true);
    ns.patch::<Deployment>("web", json!({"spec": may_lose_one()}));
    wait_running(&ns, &["v2"]);
    set.wait_ready(1);
}

#[test]
fn surge_with_no_quota_loses_no_pod_and_goes_on_once_the_strategy_lets_the_old_one_go_first() {
    let ns = Namespace::new("surge-quota");
    let set = web_set(&ns, json!({}));
    let original = start(&set, &mounts_its_source("web", 1), "Deployment", json!({}));
    ns.apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "limit"}, "spec": {"hard": {"pods": "1"}}}));
    eventually("the quota is counted", || ns.get::<ResourceQuota>("limit")?.status?.used);
    change(&set, "v2");
    set.wait("the quota is quoted", |status| {
        status.is(Kind::Stalled) && message(status).contains("exceeded quota")
    });
    assert_eq!(loaded(&ns.pod(original[0].name())), "v1");

    ns.patch::<Deployment>("web", json!({"spec": may_lose_one()}));
    wait_running(&ns, &["v2"]);
}

#[test]
fn pods_share_a_persistent_volume_no_longer_than_a_rollout_would_have_them() {
    let ns = Namespace::new("surge-volume");
    let set = web_set(&ns, long_bake());
    let storage = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": ""});
    let mut volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": ns.name}, "spec": storage});
    api::merge(&mut volume["spec"], json!({"capacity": {"storage": "1Mi"}, "hostPath": {"path": "/etc"}}));
    api::post("/api/v1/persistentvolumes", &volume).unwrap();
    let mut claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": storage});
    api::merge(
        &mut claim["spec"],
        json!({"volumeName": ns.name, "resources": {"requests": {"storage": "1Mi"}}}),
    );
    ns.apply(claim);
    let volumes = json!([{"name": "config", "configMap": {"name": "web"}}, {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    start(&set, &mounts_its_source("web", 1).spec(json!({"volumes": volumes})), "Deployment", json!({}));
    change(&set, "v2");
    wait_running(&ns, &["v2"]);
    set.wait_reason(Reason::Baking);
    api::delete(&format!("/api/v1/persistentvolumes/{}", ns.name)).unwrap();
}
