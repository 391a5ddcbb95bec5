//! `kubectl drain` in the middle of a rollout.

use sluice_api::pod::Injection;

use super::*;

#[test]
fn alone_drain_during_a_surge_keeps_the_disruption_budget_and_the_one_canary() {
    let _alone = Disruption::begin();
    let ns = adopted("drain-surge");
    let budget = json!({"minAvailable": 2, "selector": {"matchLabels": {"app": "web"}}});
    ns.apply(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": budget}));
    let set = start(&ns, &on_workers(mounts_its_source("web", 3)), "Deployment", 3600, json!({}));
    let recorder = ns.record();
    change(&ns, "v2");
    let canary = wait_canary(&ns, "");
    let update = canary.revision("web");

    // Whichever nodes the canary and the pod that it stands in for are on, each is drained.
    for node in Node::workers() {
        node.cordon().drain(&["--timeout=2m", "--pod-selector=app=web"]).succeeds();
    }
    wait_canary(&ns, canary.uid());
    let started_on_it = |pod: &&Pod| Injection::read(&pod.metadata).map(|it| it.sets[0].start) == update;
    assert_eq!(recorder.peak(|moment| moment.live_pods().filter(started_on_it).count()), 1);
    assert_eq!(set.status().failure, None);
    ns.plugin(&["promote", "web"]).succeeds();
    wait_running(&ns, &["v2"; 3]);
    assert!(fewest_ready(&recorder) >= 2);
}

#[test]
fn alone_pod_with_an_agent_is_drained_only_with_its_empty_dirs_and_its_move_is_not_blamed() {
    let _alone = Disruption::begin();
    let ns = adopted("drain-agent");
    // The restart waits for an hour, so the drain meets the pod in the middle of its move.
    let spec = json!({"effectPolicy": {"type": "ReStart", "restart": {"drainSeconds": 3600}}});
    ns.kubectl(&["label", "namespace", &ns.name, "sluice.dev/auto-"]).succeeds();
    let set = ns.create_set("web", spec);
    deploy(&set, &on_workers(reads_at_start("web", 2)));
    edit(&set, "v2");
    let moving =
        eventually("a pod is out of its Services", || ns.pods("").into_iter().find(|pod| !pod.is_ready()));

    let cordon = Node::of(&moving).unwrap().cordon();
    assert!(cordon.drain(&["--pod-selector=app=web"]).fails().contains("--delete-emptydir-data"));
    cordon.drain(&["--timeout=2m", "--pod-selector=app=web", "--delete-emptydir-data"]).succeeds();
    set.patch(restarting(json!({})));
    wait_running(&ns, &["v2"; 2]);
    assert_eq!(set.wait_ready(2).failure, None);
}
