//! Two sets on the same pods.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::RwLock;

use super::*;

/// The sets `a` and `b`, which mount their file in `/etc/a` and `/etc/b` of the pods of `web`.
fn two_sets<'a>(ns: &'a Namespace, spec: &Value) -> [Set<'a>; 2] {
    ["a", "b"].map(|name| {
        let mut spec = spec.clone();
        spec["selector"] = json!({"matchLabels": {"app": "web"}});
        spec["containers"] = json!([{"name": "main", "mountPath": format!("/etc/{name}")}]);
        ns.create_set(name, spec)
    })
}

fn having(ns: &Namespace, path: &str, content: &str) -> usize {
    ns.pods("").iter().filter(|pod| pod.read(path).as_deref() == Some(content)).count()
}

#[test]
fn two_evicting_sets_evict_one_pod_at_a_time_and_do_not_undo_each_other() {
    let ns = Namespace::new("two-evict");
    let sets = two_sets(&ns, &evicting(json!({"updateStrategy": {"steps": [{"pods": 2, "manual": true}]}})));
    ns.apply(App::new("web", 3).serving("/tmp").workload("StatefulSet"));
    sets.iter().for_each(|set| drop(set.wait_ready(3)));
    let recorder = ns.record();

    sets.iter().for_each(|set| edit(set, "v2"));
    let evictions = || first_seen(&recorder).len() - 3;
    let at_the_step = |set: &Set| {
        let status = set.status();
        status.reason(Kind::Ready) == Some(Reason::AwaitingPromotion)
            && (status.updated_replicas, status.ready_replicas) == (2, 3)
    };
    until("both sets are at their step", || {
        assert!(evictions() <= 4, "more than four evictions");
        sets.iter().all(at_the_step)
    });
    wait::holds(WATCH, "they stay there", || sets.iter().all(at_the_step));
    assert_eq!([having(&ns, "/etc/a/config", "v2"), having(&ns, "/etc/b/config", "v2")], [2, 2]);
    assert!(evictions() <= 4, "more than four evictions");
    assert_eq!(fewest_ready(&recorder), 2);
}

#[test]
fn good_set_is_not_failed_by_a_bad_one_that_is_edited_with_it() {
    let ns = Namespace::new("two-blame");
    let mut spec = one_canary();
    spec["updateStrategy"]["minReadySeconds"] = 3.into();
    let [bad, good] = two_sets(&ns, &spec);
    let script =
        "trap exit TERM; httpd -p 8080 -h /tmp; until grep -q crash /etc/a/config; do sleep 1; done; exit 1";
    ns.deploy(&App::new("web", 2).serving("/tmp").container(json!({"command": ["sh", "-c", script]})));
    for set in [&bad, &good] {
        set.wait("the pods are available", |status| status.updated_ready_replicas == 2);
    }
    let recorder = ns.record();

    edit(&good, "v2");
    edit(&bad, "crash");
    bad.wait_reason(Reason::CrashLooping);
    until("the bad set's pod has recovered, and the good set is at its step", || {
        let status = good.status();
        assert_eq!(status.failure, None, "the good set is not blamed");
        status.ready_replicas == 2
            && having(&ns, "/etc/a/config", "v1") == 2
            && status.reason(Kind::Ready) == Some(Reason::AwaitingPromotion)
    });
    ns.plugin(&["promote", "b"]).succeeds();
    good.wait_ready(2);
    assert_eq!(having(&ns, "/etc/b/config", "v2"), 2);
    assert!(statuses(&recorder, "b").iter().all(|status| status.failure.is_none()));
}

#[test]
fn evicting_set_is_not_failed_by_a_pod_that_another_sets_current_revision_had_broken() {
    let ns = Namespace::new("two-inherited");
    let [bad, good] = two_sets(&ns, &evicting(json!({})));
    // Its probation would take the bad revision back.
    bad.patch(json!({"data": {"config": "crash"}, "updateStrategy": {"probationSeconds": 0}}));
    bad.wait_ready(0);
    let script = "trap exit TERM; grep -q crash /etc/a/config && exit 1; httpd -f -p 8080 -h /tmp & wait";
    ns.apply(App::new("web", 1).serving("/tmp").container(json!({"command": ["sh", "-c", script]})));
    good.wait("the pod is broken", |status| status.failed_replicas == 1);
    let recorder = ns.record();

    let update = edited(&good, "v2");
    let replacement = eventually("the pod is replaced", || first_seen(&recorder).into_iter().nth(1));
    assert_eq!(replacement.revision("b"), update);
    ns.wait_pod(replacement.name(), "the new pod crashes too", |pod| pod.restarts() > 0);
    good.wait("the set has seen that", |status| status.failed_replicas == 1 || status.failure.is_some());

    edit(&bad, "v2");
    until("both sets have rolled out", || {
        assert_eq!(good.status().failure, None, "the good set is not blamed");
        [&bad, &good].iter().all(|set| set.status().reason(Kind::Ready) == Some(Reason::RolledOut))
            && [having(&ns, "/etc/a/config", "v2"), having(&ns, "/etc/b/config", "v2")] == [1, 1]
    });
}

#[test]
fn status_write_that_hangs_in_one_namespace_does_not_hold_up_an_abort_in_another() {
    let (slow, other) = (Namespace::new("slow"), Namespace::new("not-slow"));
    let [[stuck, _], [aborted, _]] = [&slow, &other].map(|ns| two_sets(ns, &one_canary()));
    for set in [&stuck, &aborted] {
        set.namespace.apply(App::new("web", 1));
    }
    stuck.wait_ready(1);
    aborted.wait_ready(1);
    edit(&aborted, "v2");
    aborted.wait_reason(Reason::AwaitingPromotion);

    let (gate, writes) = (Arc::new(RwLock::new(())), Arc::new(AtomicU32::new(0)));
    let (waiting, counted) = (gate.clone(), writes.clone());
    let _slow = Admission::start(&slow, "UPDATE", "configmapsets/status", move |request| {
        if request["name"] == "a" {
            counted.fetch_add(1, Ordering::Relaxed);
            drop(waiting.read());
        }
        Answer::Allow
    });
    let shut = gate.write();
    writes.store(0, Ordering::Relaxed);
    let before = stuck.status();
    edit(&stuck, "v2");
    until("the status write hangs", || writes.load(Ordering::Relaxed) > 0);

    other.plugin(&["abort", "a"]).succeeds();
    until("the canary is back", || having(&other, "/etc/a/config", "v1") == 1);
    let still_hangs = writes.load(Ordering::Relaxed) == 1 && stuck.status() == before;
    assert!(still_hangs, "the abort took effect only after the other namespace's write had ended");
    drop(shut);
    stuck.wait_reason(Reason::AwaitingPromotion);
}
