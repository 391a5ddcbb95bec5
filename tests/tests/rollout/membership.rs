//! Which pods count, as they come, go and are relabelled.

use k8s_openapi::api::core::v1::Pod;
use sluice_api::condition::{Kind, Reason};
use sluice_tests::*;

#[test]
fn relabelled_deleted_and_uninjected_pods_are_counted_as_they_change() {
    let ns = Namespace::new("counts");
    ns.apply(App::new("web", 1).pod("early"));
    let set = ns.create_set("web", json!({}));
    ns.apply(App::new("web", 1).pod("leaves"));
    ns.apply(App::new("web", 1).pod("stays"));
    let status = set.wait_ready(2);
    assert_eq!((status.replicas, status.uninjected_replicas), (2, 1));
    let condition = status.condition(Kind::PodsInjected).unwrap();
    assert!(condition.message.contains("restarted") && condition.message.contains("early"), "{condition:?}");

    ns.patch::<Pod>("leaves", json!({"metadata": {"labels": {"app": "debug"}}}));
    ns.delete::<Pod>("early");
    set.wait("both have left the counts", |status| status.replicas == 1 && status.is(Kind::PodsInjected));
    set.patch(json!({"data": {"config": "v2"}}));
    set.wait_ready(1);
    assert_eq!(
        [holding(&[ns.pod("leaves")], "config", "v1"), holding(&[ns.pod("stays")], "config", "v2")],
        [1, 1]
    );

    ns.patch::<Pod>("leaves", json!({"metadata": {"labels": {"app": "web"}}}));
    set.wait_ready(2);
    assert_eq!(holding(&[ns.pod("leaves")], "config", "v2"), 1);

    set.patch(json!({"containers": [{"name": "main", "mountPath": "/etc/elsewhere"}]}));
    set.wait("the pods are outdated", |status| {
        status.reason(Kind::PodsInjected) == Some(Reason::PodsOutdated)
    });
}

#[test]
fn pod_that_cannot_reach_the_hub_is_named_and_passed_over() {
    let ns = Namespace::new("cut-off");
    let set = ns.create_set("web", json!({}));
    let lost = App::new("web", 1).spec(
        json!({"hostAliases": [{"ip": "127.0.0.1", "hostnames": [format!("sluice-hub.{SYSTEM}.svc")]}]}),
    );
    ns.apply(lost.pod("a-lost"));
    ns.apply(App::new("web", 1).pod("b-connected"));
    let pods = ns.ready_pods("app=web", 2);
    set.patch(json!({"data": {"config": "v2"}}));

    let status = set
        .wait("the pod is named", |status| status.updated_replicas == 1 && !status.is(Kind::AgentsConnected));
    assert!(status.condition(Kind::AgentsConnected).unwrap().message.ends_with(": a-lost"));
    assert_eq!((status.reason(Kind::Ready), status.failed_revision), (Some(Reason::WaitingForPods), None));
    assert_eq!([holding(&pods[..1], "config", "v1"), holding(&pods[1..], "config", "v2")], [1, 1]);
}

#[test]
fn undecodable_set_does_not_stop_the_others() {
    let plane = ControlPlane::start();
    let ns = Namespace::new("undecodable");
    ns.kubectl(&["apply", "--server-side", "-f", "deploy/crds"]).succeeds();
    ns.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).succeeds();
    let hook = json!({"type": "PostHook", "postHook": {"httpGet": "nonsense"}});
    ns.apply(Set::manifest("bad", json!({"effectPolicy": hook})));
    ns.apply(Set::manifest("invalid", json!({"data": {"..data": "x"}})));
    ns.apply(Set::manifest("web", json!({})));
    let [hub, admin] = [free_port(), free_port()].map(|port| format!("127.0.0.1:{port}"));
    let flags =
        ["--namespace", &ns.name, "--pod-name", "test", "--hub-address", &hub, "--admin-address", &admin];
    let reconciler = Daemon::start("sluice-reconciler", &flags);

    ns.set("web").wait_reason(Reason::RolledOut);
    let status = ns.set("invalid").wait_reason(Reason::InvalidSpec);
    assert!(status.condition(Kind::Stalled).unwrap().message.contains("..data"));
    ns.kubectl(&["wait", "cms/bad", "--for=condition=Stalled"]).succeeds();
    drop((reconciler, ns, plane));
}
