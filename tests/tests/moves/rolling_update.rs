//! `RollingUpdate` of workloads that replace some pods late, or not at all.

use k8s_openapi::api::apps::v1::StatefulSet;

use super::*;

fn rolling(ns: &Namespace) -> Set<'_> {
    ns.create_set("web", json!({"effectPolicy": {"type": "RollingUpdate"}}))
}

fn breakable_stateful_set() -> Value {
    starting_with("[ -e /work/fault ] && exit 1", 2)
        .container(json!({"volumeMounts": [{"name": "work", "mountPath": "/work"}]}))
        .spec(json!({"volumes": [{"name": "work", "emptyDir": {}}]}))
        .workload("StatefulSet")
}

/// From now on it crashes, whatever its files say.
fn break_pod(pod: &Pod) {
    std::fs::write(pod.path("main", "/work/fault").unwrap(), "").unwrap();
    kill(pod, "main");
}

#[test]
fn revision_on_which_only_the_last_pod_crashes_fails_and_is_undone() {
    let ns = Namespace::new("last-pod");
    let set = rolling(&ns);
    let app = starting_with("[ $HOSTNAME = web-0 ] && grep -q v2 /etc/app/config && exit 1", 2);
    let mut workload = app.workload("StatefulSet");
    workload["spec"]["podManagementPolicy"] = "OrderedReady".into();
    ns.apply(workload);
    let good = set.wait_ready(2).current_revision;
    let recorder = ns.record();

    let update = edited(&set, "v2");
    let said = ns.plugin(&["status", "web", "--watch", "--timeout=2m"]).fails();
    assert!(said.contains("CrashLooping"), "{said}");
    until("both pods are back", || {
        ns.pods("").iter().filter(|pod| pod.is_ready() && loaded(pod) == "v1").count() == 2
    });
    assert_eq!(set.status().failed_revision, update);
    assert!(statuses(&recorder, "web").iter().all(|status| status.current_revision == good));
}

#[test]
fn matching_workload_with_none_of_the_listed_containers_is_left_alone() {
    let ns = Namespace::new("bystander");
    let set = rolling(&ns);
    let mut front = reads_at_start("web", 1).label("part", "front").workload("Deployment");
    front["spec"]["selector"]["matchLabels"]["part"] = "front".into();
    let mut db =
        App::new("web", 1).label("part", "db").container(json!({"name": "db"})).workload("StatefulSet");
    db["spec"]["selector"]["matchLabels"]["part"] = "db".into();
    ns.apply(front);
    ns.apply(db);
    let before = ns.ready_pods("part=db", 1);
    set.wait_ready(1);

    edit(&set, "v2");
    set.wait_ready(1);
    assert_eq!(loaded(&ns.ready_pods("part=front", 1)[0]), "v2");
    let generation = ns.get::<StatefulSet>("web").unwrap().metadata.generation;
    assert_eq!(generation, Some(1), "its template is not patched");
    assert_eq!(identities(&ns.pods("part=db")), identities(&before));
}

#[test]
fn crashing_pod_that_its_stateful_set_holds_back_is_not_evicted() {
    let ns = Namespace::new("held-back");
    let set = rolling(&ns);
    let mut workload = breakable_stateful_set();
    workload["spec"]["updateStrategy"] = json!({"rollingUpdate": {"partition": 1}});
    ns.apply(workload);
    set.wait_ready(2);
    edit(&set, "v2");
    set.wait("web-1 is updated", |status| status.updated_replicas == 1);

    let held_back = ns.pod("web-0");
    let stays = || ns.pods("").iter().any(|pod| pod.uid() == held_back.uid());
    break_pod(&held_back);
    set.wait("the crash is seen", |status| {
        assert!(stays(), "web-0 was evicted");
        status.failed_replicas == 1
    });
    wait::holds(WATCH, "web-0 stays", stays);
    assert_eq!(set.status().failed_revision, None);
}

#[test]
fn stateful_set_without_a_rolling_update_block_is_mended_with_one_eviction_for_each_pod() {
    let ns = Namespace::new("counts-down");
    let set = rolling(&ns);
    let mut workload = breakable_stateful_set();
    workload["spec"]["updateStrategy"] = json!({"type": "RollingUpdate"});
    workload["spec"]["podManagementPolicy"] = "Parallel".into();
    ns.apply(workload);
    set.wait_ready(2);
    ns.pods("").iter().for_each(break_pod);
    set.wait("both crash", |status| status.failed_replicas == 2);
    let recorder = ns.record();

    edit(&set, "v2");
    set.wait_ready(2);
    assert!(ns.ready_pods("", 2).iter().all(|pod| loaded(pod) == "v2"));
    let moments = recorder.moments();
    let pods: BTreeSet<_> = moments.iter().flat_map(|it| it.pods.values().map(|pod| pod.uid())).collect();
    assert_eq!(pods.len(), 4);
}
