//! Pods do not depend on the reconciler, the hub or a network.

use super::*;

#[test]
fn alone_without_a_hub_pods_start_turn_ready_serve_and_can_be_deleted() {
    let disruption = Disruption::begin();
    let ns = Namespace::new("no-hub");
    let spec = json!({
        "customVersion": "1",
        "effectPolicy": {"type": "ReStart"},
        "deletionGuard": {"mode": "OnlyDuringRollout"},
    });
    let current = ns.create_set("web", spec).status().current_revision;
    disruption.scale(Service::Reconciler, 0);

    let app = App::new("web", 1).serving("/etc/app").annotation("sluice.dev/require", "web@1");
    let pod = start(&ns, &app.pod("web"));
    assert_eq!(pod.revision("web"), current);
    assert_eq!(pod.get(8080, "/config").unwrap().body, "v1");
    assert_warned(&api::delete(&ns.path::<Pod>("web")).unwrap().warnings, &["hub did not answer"]);
}

#[test]
fn pod_cut_off_from_dns_and_hub_gets_its_files_and_turns_ready() {
    let ns = Namespace::new("no-network");
    ns.create_set("web", json!({"effectPolicy": {"type": "ReStart"}}));
    // The pod's only resolver is itself, and so is the address that it has for the hub.
    let cut_off = json!({
        "dnsPolicy": "None",
        "dnsConfig": {"nameservers": ["127.0.0.1"]},
        "hostAliases": [{"ip": "127.0.0.1", "hostnames": [format!("sluice-hub.{SYSTEM}.svc"), "hub"]}],
    });
    let pod = start(&ns, &App::new("web", 1).spec(cut_off).pod("web"));
    assert_eq!(pod.read("/etc/app/config").unwrap(), "v1");
    let unconnected = |status: &sluice_api::ConfigMapSetStatus| {
        status.condition(sluice_api::condition::Kind::AgentsConnected).is_some_and(|it| it.status == "False")
    };
    assert_eq!(ns.set("web").wait("the pod is named as disconnected", unconnected).ready_replicas, 1);
    assert_eq!(ns.pod("web").container("sluice-agent").unwrap().restart_count, 0);
}
