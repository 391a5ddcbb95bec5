//! A node that loses its power, and with it any of Sluice's own pods that are there.

use super::*;

#[test]
fn alone_canary_on_a_lost_node_is_not_blamed_and_the_rollout_ends_without_that_node() {
    let disruption = Disruption::begin();
    // The charts' default. With no webhook left, new pods are not covered and the rollout waits for `retry`.
    for service in Service::ALL {
        disruption.scale(service, 2);
        assert_eq!(nodes(&service.pods()).len(), 2, "the replicas of {service:?} share a node");
    }
    let ns = adopted("lost");
    let set = start(&ns, &on_workers(mounts_its_source("web", 2)), "Deployment", 3600, json!({}));
    change(&ns, "v2");
    let canary = wait_canary(&ns, "");
    let recorder = ns.record();

    let cut = Node::of(&canary).unwrap().cut_power();
    cut.wait_noticed();
    cut.give_up();
    Service::ALL.into_iter().for_each(Service::wait_settled);
    assert_ne!(Node::of(&wait_canary(&ns, canary.uid())), Node::of(&canary));
    ns.plugin(&["promote", "web"]).succeeds();
    wait_running(&ns, &["v2"; 2]);
    set.wait_ready(2);
    let has_failed = |at: &Moment| at.sets["web"].status.as_ref().is_some_and(|it| it.failure.is_some());
    assert!(!recorder.moments().iter().any(has_failed));
}

#[test]
fn alone_pods_of_a_rebooted_node_come_back_on_the_current_revision() {
    let _alone = Disruption::begin();
    let ns = adopted("reboot");
    let app = one_on_each_node(mounts_its_source("web", 3)).annotation(names::EFFECT, "HotUpdate");
    let set = start(&ns, &app, "Deployment", 0, json!({}));
    let pods = ns.pods("");
    change(&ns, "v2");
    until("the files are swapped", || holding(&pods, "config", "v2") == 3);
    set.wait_ready(3);

    let node = Node::workers().remove(0);
    drop(node.cut_power());
    let pod = pods.iter().find(|pod| Node::of(pod).as_ref() == Some(&node)).unwrap();
    ns.wait_pod(pod.name(), "it has started again, and has the current files", |pod| {
        pod.restarts() == 1 && pod.is_ready() && pod.read("/etc/app/config").as_deref() == Some("v2")
    });
    assert!(set.wait_ready(3).is(Kind::PodsHealthy));
}
