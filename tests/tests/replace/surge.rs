//! The new pod comes first.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use sluice_tests::traffic::Traffic;

use super::*;

#[test]
fn one_replica_answers_every_request_through_a_bad_and_a_good_change() {
    let ns = Namespace::new("one-replica");
    let set = web_set(&ns, json!({}));
    // It stops answering as soon as it is deleted.
    let app = mounts_its_source("web", 1);
    let original = start(&set, &app, "Deployment", json!({}));
    ns.apply(app.service(8080));
    let (traffic, recorder) = (Traffic::start(ns.service_address("web", 8080), "/loaded"), ns.record());

    change(&set, "crash");
    set.wait_reason(Reason::CrashLooping);
    let kept = wait_running(&ns, &["v1"]);
    assert_eq!(identities(&kept), identities(&original));
    assert_eq!(kept[0].metadata.owner_references, original[0].metadata.owner_references);

    change(&set, "v2");
    set.wait_ready(1);
    wait_running(&ns, &["v2"]);
    until("the old pod has gone", || ns.get::<Pod>(original[0].name()).is_none());
    let answers = traffic.finish();
    assert_eq!((answers.failures, answers.bodies.last().unwrap().as_str()), (vec![], "v2"));
    assert_eq!(extremes(&recorder), (1, 2));
}

#[test]
fn canary_keeps_its_old_pod_through_the_bake_and_every_command_works() {
    let ns = Namespace::new("surge-steps");
    let set = web_set(&ns, long_bake());
    let original = start(&set, &mounts_its_source("web", 2), "Deployment", json!({}));
    let budget = json!({"maxUnavailable": 0, "selector": {"matchLabels": {"app": "web"}}});
    ns.apply(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": budget}));
    let (first, recorder) = (set.status().current_revision.unwrap(), ns.record());

    change(&set, "v2");
    set.wait_reason(Reason::Baking);
    let stand_in = ns.pods(names::DETACHED).remove(0);
    until("the budget counts the detached pod as one to spare", || {
        let status = ns.get::<PodDisruptionBudget>("web").unwrap().status.unwrap();
        (status.expected_pods, status.current_healthy) == (2, 3)
    });
    assert!(ns.events().iter().all(|event| event.reason.as_deref() != Some("UnmanagedPods")));
    // A drain refuses a pod that has no controller.
    let node = stand_in.spec.as_ref().unwrap().node_name.clone().unwrap();
    let selector =
        format!("--pod-selector={}={}", names::revision("web"), set.status().update_revision.unwrap());
    let drained = ns.kubectl(&["drain", &node, "--dry-run=client", &selector]).succeeds();
    assert!(drained.contains(stand_in.name()), "{drained}");
    assert!(ns.plugin(&["status", "web"]).succeeds().contains("serves until its replacement does"));
    assert!(ns.plugin(&["diff", "web"]).succeeds().contains("configmap/web/config\n@@ -1 +1 @@\n-v1"));
    assert!(
        ns.plugin(&["doctor"]).output().stdout.contains(&format!("kubectl delete pod {}", stand_in.name()))
    );

    ns.plugin(&["abort", "web"]).succeeds();
    assert_eq!(uids(&wait_running(&ns, &["v1", "v1"])), uids(&original));
    ns.plugin(&["retry", "web"]).succeeds();
    set.wait_reason(Reason::Baking);
    ns.plugin(&["promote", "web"]).succeeds();
    ns.plugin(&["status", "web", "--watch", "--timeout=2m"]).succeeds();
    wait_running(&ns, &["v2", "v2"]);
    assert!(ns.plugin(&["history", "web"]).succeeds().contains(&first.to_string()));
    ns.plugin(&["rollback", "web"]).succeeds();
    wait_running(&ns, &["v1", "v1"]);
    assert_eq!(extremes(&recorder), (2, 3));
}

#[test]
fn named_pod_alone_is_replaced_and_its_successor_comes_back_as_the_canary() {
    let ns = Namespace::new("surge-names");
    let set = web_set(&ns, json!({}));
    let original = start(&set, &mounts_its_source("web", 2), "Deployment", json!({}));
    set.patch(json!({"updateStrategy": {"podNames": [original[1].name()]}}));
    let update = change(&set, "v2");
    set.wait_reason(Reason::PartitionHeld);
    let pods = wait_running(&ns, &["v1", "v2"]);
    assert!(uids(&pods).contains(original[0].uid()));

    let canary = pods.iter().find(|pod| pod.revision("web") == update).unwrap();
    ns.try_evict(canary.name()).unwrap();
    let after = wait_running(&ns, &["v1", "v2"]);
    assert!(uids(&after).contains(original[0].uid()) && !uids(&after).contains(canary.uid()));
}
