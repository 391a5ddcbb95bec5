//! Each kind of owner, and each strategy.

use super::*;

#[test]
fn stateful_set_is_replaced_from_its_last_pod_and_a_deleted_pod_keeps_its_side_of_the_partition() {
    let ns = Namespace::new("replace-stateful");
    let set = web_set(&ns, json!({"updateStrategy": {"partition": 1}}));
    start(&set, &mounts_its_source("web", 2), "StatefulSet", json!({"podManagementPolicy": "OrderedReady"}));
    let recorder = ns.record();
    let update = change(&set, "v2");
    set.wait_reason(Reason::PartitionHeld);
    assert_eq!(loaded(&wait_running(&ns, &["v1", "v2"])[1]), "v2");
    assert_eq!(extremes(&recorder), (1, 2));

    let before = ns.pods("");
    before.iter().for_each(|pod| ns.delete::<Pod>(pod.name()));
    let again = ns.wait_pod("web-1", "it is created again", |pod| pod.uid() != before[1].uid());
    assert!(json!(again.spec).to_string().contains("-sluice-") && again.revision("web") == update);
    assert_eq!(wait_running(&ns, &["v1", "v2"])[1].uid(), again.uid());
}

#[test]
fn daemon_set_surges_only_if_its_strategy_does() {
    let ns = Namespace::new("replace-daemon");
    let set = web_set(&ns, json!({}));
    start(&set, &mounts_its_source("web", 1), "DaemonSet", json!({}));
    let recorder = ns.record();
    change(&set, "v2");
    wait_running(&ns, &["v2"]);
    assert_eq!(extremes(&recorder), (0, 1));

    let surge = json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}});
    let (original, recorder) = (start(&set, &mounts_its_source("web", 1), "DaemonSet", surge), ns.record());
    change(&set, "crash");
    set.wait_reason(Reason::CrashLooping);
    assert_eq!(uids(&wait_running(&ns, &["v2"])), uids(&original));
    change(&set, "v3");
    wait_running(&ns, &["v3"]);
    assert_eq!(extremes(&recorder), (1, 2));
}

#[test]
fn recreate_never_has_two_pods_not_even_a_terminating_one() {
    let ns = Namespace::new("replace-recreate");
    let set = web_set(&ns, json!({}));
    let app = mounts_its_source("web", 1)
        .container(json!({"lifecycle": {"preStop": {"sleep": {"seconds": 3}}}}))
        .spec(json!({"terminationGracePeriodSeconds": 5}));
    start(&set, &app, "Deployment", json!({"strategy": {"type": "Recreate"}}));
    let recorder = ns.record();
    change(&set, "v2");
    wait_running(&ns, &["v2"]);
    let has_stopped =
        |pod: &Pod| matches!(pod.status.as_ref().unwrap().phase.as_deref(), Some("Succeeded" | "Failed"));
    assert_eq!(recorder.peak(|moment| moment.pods.values().filter(|pod| !has_stopped(pod)).count()), 1);
}

#[test]
fn pods_of_another_controller_are_evicted_as_their_disruption_budget_allows() {
    let ns = Namespace::new("replace-other");
    let set = web_set(&ns, json!({}));
    let spec = json!({"replicas": 2, "template": mounts_its_source("web", 2).template()});
    ns.apply(json!({"apiVersion": "v1", "kind": "ReplicationController", "metadata": {"name": "web"}, "spec": spec}));
    let budget = |least| {
        let spec = json!({"minAvailable": least, "selector": {"matchLabels": {"app": "web"}}});
        ns.apply(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": spec}))
    };
    budget(2);
    set.wait_ready(2);
    let recorder = ns.record();
    change(&set, "v2");
    set.wait_reason(Reason::WaitingForDisruptionBudget);
    assert_eq!(extremes(&recorder), (2, 2));
    budget(1);
    wait_running(&ns, &["v2", "v2"]);
    assert_eq!(extremes(&recorder), (1, 2));
}

#[test]
fn pod_with_no_owner_is_never_removed_and_gets_the_revision_when_it_is_created_again() {
    let ns = Namespace::new("replace-bare");
    let set = web_set(&ns, json!({}));
    let manifest = mounts_its_source("web", 1).pod("web");
    ns.apply(&manifest);
    set.wait_ready(1);
    change(&set, "v2");
    assert!(message(&set.wait_reason(Reason::PodCannotMove)).contains("no owner"));
    wait_running(&ns, &["v1"]);
    ns.kubectl(&["delete", "pod", "web"]).succeeds();
    ns.apply(&manifest);
    wait_running(&ns, &["v2"]);
    set.wait_reason(Reason::RolledOut);
}

#[test]
fn set_that_cannot_serve_its_workload_says_so_and_names_the_effect_that_can() {
    let ns = Namespace::new("unsuited");
    ns.apply(config_map("web", json!({"config": "v1"})));
    let mount = json!({"volumeMounts": [{"name": "config", "mountPath": "/etc/app", "subPath": "config"}]});
    ns.apply(mounts_its_source("web", 1).container(mount).spec(json!({"nodeSelector": {"no": "node"}})));
    let from = json!({"data": null, "dataFrom": [{"configMapRef": {"name": "web"}}]});
    let warnings = ns.apply(Set::manifest("web", from)).warnings.concat();
    let status = ns.set("web").wait_reason(Reason::EffectUnsuited);
    for text in [&warnings, message(&status)] {
        assert!(["Deployment web", "subPath", "Replace"].iter().all(|it| text.contains(it)), "{text}");
    }

    ns.apply(config_map("other", json!({})));
    let warnings = ns.apply(Set::manifest("web", replacing("other", json!({})))).warnings.concat();
    assert!(warnings.contains("refers to none of the set's sources"), "{warnings}");
    ns.kubectl(&["delete", "deployment", "web"]).succeeds();
    ns.apply(mounts_its_source("web", 1));
    ns.set("web").wait("status says so too", |status| message(status).contains("no pod refers to any"));

    ns.set("web").patch(json!({"dataFrom": [{"configMapRef": {"name": "web"}}]}));
    ns.set("web").wait_ready(1);
    assert!(json!(wait_running(&ns, &["v1"])[0].spec).to_string().contains("web-sluice-"));
}
