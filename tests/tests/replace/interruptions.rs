//! What happens to a workload, or to Sluice, while a pod is detached.

use sluice_api::ConfigMapSet;

use super::*;

/// One pod on `v1` is detached, and a new one bakes on `v2`. Returns the detached one.
#[track_caller]
fn in_the_middle(set: &Set) -> Pod {
    start(set, &mounts_its_source("web", 1), "Deployment", json!({}));
    change(set, "v2");
    set.wait_reason(Reason::Baking);
    set.namespace.pods(names::DETACHED).remove(0)
}

#[test]
fn pods_of_a_scale_up_start_on_the_current_revision_and_a_scale_to_zero_leaves_none() {
    let ns = Namespace::new("surge-scale");
    let set = web_set(&ns, long_bake());
    in_the_middle(&set);
    // With no metrics, an autoscaler still keeps to its minimum.
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 2});
    ns.apply(json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}, "spec": spec}));
    let mut running: Vec<_> = ns.ready_pods("", 3).iter().map(loaded).collect();
    running.sort();
    assert_eq!(running, ["v1", "v1", "v2"]);
    ns.scale("web", 0);
    until("no pod is left", || ns.pods("").is_empty());
}

#[test]
fn workloads_own_rollout_and_its_undo_lose_no_pod_and_leave_none_behind() {
    let ns = Namespace::new("surge-rollout");
    let set = web_set(&ns, long_bake());
    let stand_in = in_the_middle(&set);
    let recorder = ns.record();
    for (verb, generation) in [("restart", 2), ("undo", 3)] {
        ns.kubectl(&["rollout", verb, "deployment/web"]).succeeds();
        eventually("the new template has a canary beside an old pod", || {
            let pods = ns.pods("");
            let is_restarted =
                |pod: &Pod| json!(pod.metadata.annotations).to_string().contains("restartedAt");
            let is_done = pods.len() == 2
                && pods.iter().all(|pod| pod.is_ready() && is_restarted(pod) == (generation == 2))
                && pods.iter().all(|pod| loaded(pod) == if is_detached(pod) { "v1" } else { "v2" });
            is_done.then_some(())
        });
    }
    assert!(ns.get::<Pod>(stand_in.name()).is_none_or(|pod| pod.is_terminating()));
    ns.plugin(&["promote", "web"]).succeeds();
    wait_running(&ns, &["v2"]);
    assert_eq!(extremes(&recorder).0, 1);
}

#[test]
fn drained_canary_comes_back_as_one_and_a_drained_old_pod_is_not_missed() {
    let ns = Namespace::new("surge-drain");
    let set = web_set(&ns, long_bake());
    let stand_in = in_the_middle(&set);
    let recorder = ns.record();
    let canary = ns.pods(&format!("!{}", names::DETACHED)).remove(0);
    ns.try_evict(canary.name()).unwrap();
    assert!(uids(&ns.ready_pods("", 2)).contains(stand_in.uid()));
    ns.try_evict(stand_in.name()).unwrap();
    wait_running(&ns, &["v2"]);
    ns.plugin(&["abort", "web"]).succeeds();
    wait_running(&ns, &["v1"]);
    assert_eq!(extremes(&recorder).0, 1);
}

#[test]
fn deleted_set_gives_its_pod_back_and_a_deleted_deployment_takes_it_along() {
    let ns = Namespace::new("surge-deleted");
    let set = web_set(&ns, long_bake());
    let stand_in = in_the_middle(&set);
    ns.delete::<ConfigMapSet>("web");
    assert_eq!(wait_running(&ns, &["v1"])[0].uid(), stand_in.uid());

    let set = ns.create_set("web", replacing("web", long_bake()));
    set.wait_reason(Reason::Baking);
    ns.delete::<Deployment>("web");
    until("no pod is left", || ns.pods("").is_empty());
}

#[test]
fn alone_next_leader_finds_the_detached_pod() {
    let disruption = Disruption::begin();
    let ns = Namespace::new("surge-leader");
    let set = web_set(&ns, long_bake());
    let stand_in = in_the_middle(&set);
    disruption.scale(Service::Reconciler, 0);
    ns.apply(config_map("web", json!({"config": "v1"})));
    assert!(ns.plugin(&["doctor"]).fails().contains(stand_in.name()));
    disruption.scale(Service::Reconciler, 1);
    assert_eq!(wait_running(&ns, &["v1"])[0].uid(), stand_in.uid());
    set.wait_ready(1);
}
