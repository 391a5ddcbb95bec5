//! What uses up `maxUnavailable`, and what a PodDisruptionBudget may hold up.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;

use super::*;

fn allow_one_disruption(ns: &Namespace, pods: i32) {
    ns.apply(json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "keep"},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}},
    }));
    eventually("the budget is counted", || {
        ns.get::<PodDisruptionBudget>("keep")?.status.filter(|status| status.expected_pods == pods)
    });
}

/// Every pod crashes on the first revision, so that the budget allows no eviction. Then the file is fixed.
fn repair_under_a_disruption_budget(ns: &Namespace, mut spec: Value, kind: &str) {
    spec["data"] = json!({"config": "crash"});
    let set = ns.create_set("web", spec);
    let mut workload = reads_at_start("web", 2).workload(kind);
    api::merge(&mut workload["spec"], json!({"podManagementPolicy": null}));
    ns.apply(workload);
    allow_one_disruption(ns, 2);
    set.wait("every pod is broken", |status| {
        status.replicas > 0 && status.failed_replicas == status.replicas
    });
    let broken = ns.pods("");

    edit(&set, "v2");
    set.wait_ready(2);
    for pod in ns.ready_pods("", 2) {
        assert_eq!(loaded(&pod), "v2");
        assert!(broken.iter().all(|old| old.uid() != pod.uid()), "{} was not replaced", pod.name());
    }
}

#[test]
fn crashing_pods_are_replaced_though_their_disruption_budget_refuses_evictions() {
    repair_under_a_disruption_budget(&Namespace::new("pdb-repair"), evicting(json!({})), "Deployment");
}

#[test]
fn crashing_stateful_set_is_repaired_by_rolling_update_though_its_disruption_budget_refuses_evictions() {
    let spec = json!({"effectPolicy": {"type": "RollingUpdate"}});
    repair_under_a_disruption_budget(&Namespace::new("pdb-rolling"), spec, "StatefulSet");
}

#[test]
fn only_pod_is_replaced_if_its_disruption_budget_needs_none() {
    let ns = Namespace::new("pdb-none");
    let set = ns.create_set("web", evicting(json!({"effectPolicy": {"restart": {"drainSeconds": 3}}})));
    deploy(&set, &reads_at_start("web", 1));
    allow_one_disruption(&ns, 1);

    edit(&set, "v2");
    set.wait_ready(1);
    assert_eq!(loaded(&ns.ready_pods("", 1)[0]), "v2");
}

#[test]
fn refused_eviction_of_a_healthy_pod_is_quoted_and_not_forced() {
    let ns = Namespace::new("evict-refused");
    let set = ns.create_set("web", evicting(json!({})));
    let before = deploy(&set, &reads_at_start("web", 1));
    let frozen = Admission::start(&ns, "CREATE", "pods/eviction", |_| Answer::Refuse(429, "not on Fridays"));

    edit(&set, "v2");
    set.wait("the refusal is quoted", |status| {
        status.reason(Kind::Ready) == Some(Reason::WaitingForDisruptionBudget)
            && message(status).contains("not on Fridays")
    });
    wait::holds(WATCH, "the pod stays", || identities(&ns.pods("")) == identities(&before));

    drop(frozen);
    set.wait_ready(1);
    assert_eq!(loaded(&ns.ready_pods("", 1)[0]), "v2");
}

#[test]
fn terminating_pod_uses_up_the_budget_until_its_successor_is_ready() {
    let ns = Namespace::new("terminating");
    let set = ns.create_set("web", restarting(json!({"effectPolicy": {"restart": {"drainSeconds": 1}}})));
    let linger = ["sh", "-c", "while [ -e /tmp/stay ]; do sleep 0.2; done"];
    let app =
        reads_at_start("web", 3).container(json!({"lifecycle": {"preStop": {"exec": {"command": linger}}}}));
    ns.apply(app.spec(json!({"terminationGracePeriodSeconds": 120})).workload("StatefulSet"));
    set.wait_ready(3);
    let stay = ns.pod("web-2").path("main", "/tmp/stay").unwrap();
    std::fs::write(&stay, "").unwrap();
    let recorder = ns.record();
    ns.delete::<Pod>("web-2");
    set.wait("the deletion is seen", |status| status.replicas == 2);

    let update = edited(&set, "v2");
    wait::holds(WATCH, "no pod moves", || reached(&recorder, "web", update).is_empty());
    std::fs::remove_file(stay).unwrap();
    set.wait_ready(3);
    assert_eq!(fewest_ready(&recorder), 2);
    assert!(ns.pods("").iter().all(|pod| loaded(pod) == "v2"));
}

#[test]
fn pod_that_its_owner_cannot_create_uses_up_the_budget() {
    let ns = Namespace::new("absent");
    let set = ns.create_set("web", restarting(json!({})));
    deploy(&set, &reads_at_start("web", 1));
    limit(&ns, "pods", 1);
    ns.scale("web", 2);
    ns.wait_event("FailedCreate");
    let recorder = ns.record();

    let update = edited(&set, "v2");
    wait::holds(WATCH, "no pod moves", || reached(&recorder, "web", update).is_empty());
    lift_pod_limit(&ns, 2);
    set.wait_ready(2);
    assert_eq!(fewest_ready(&recorder), 1);
}

#[test]
fn alone_pods_that_rebooted_while_the_hub_was_down_catch_up_within_the_budget() {
    let disruption = Disruption::begin();
    let ns = Namespace::new("reboot");
    let set = ns.create_set("web", restarting(json!({"updateStrategy": {"maxUnavailable": 3}})));
    ns.apply(reads_at_start("web", 3).workload("StatefulSet"));
    set.wait_ready(3);
    edit(&set, "v2");
    set.wait_ready(3);
    set.patch(
        json!({"updateStrategy": {"maxUnavailable": 1}, "effectPolicy": {"restart": {"drainSeconds": 1}}}),
    );
    set.wait_ready(3);
    let all_serve = |content: &str| {
        let pods = ns.pods("");
        pods.iter().all(|pod| pod.is_ready() && loaded(pod) == content).then_some(pods)
    };

    disruption.scale(Service::Reconciler, 0);
    disruption.reboot(&ns);
    let rebooted = eventually("the pods serve what they were created with", || {
        // A status from before the reboot is Ready too.
        all_serve("v1").filter(|pods| pods.iter().all(|pod| pod.restarts() > 1))
    });
    let (recorder, stale) = (ns.record(), set.get().metadata.resource_version);
    disruption.scale(Service::Reconciler, 1);
    eventually("the pods have caught up", || all_serve("v2"));
    set.wait_ready(3);

    assert_eq!(fewest_ready(&recorder), 2, "pods drain one at a time");
    let mut counted = BTreeSet::new();
    for moment in recorder.moments() {
        let set = &moment.sets["web"];
        let status = set.status.as_ref().unwrap();
        if set.metadata.resource_version != stale && status.is(Kind::AgentsConnected) {
            let restarted = rebooted.iter().filter(|pod| moment.pods[pod.name()].restarts() > pod.restarts());
            assert!(status.updated_replicas as usize <= restarted.count(), "{status:?}");
            counted.insert(status.updated_replicas);
        }
    }
    assert!(counted.len() > 1, "the count never fell: {counted:?}");
}
