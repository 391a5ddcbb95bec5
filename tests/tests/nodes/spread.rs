//! Workloads with one pod on each node.

use super::*;

#[test]
fn daemon_set_loses_one_node_to_a_bad_edit_and_takes_a_good_one_node_by_node() {
    let ns = adopted("daemons");
    let set = start(&ns, &mounts_its_source("web", 3), "DaemonSet", 1, json!({}));
    let (original, recorder) = (ns.pods(""), ns.record());
    change(&ns, "crash");
    set.wait_reason(Reason::CrashLooping);
    let after = wait_running(&ns, &["v1"; 3]);
    assert_eq!(after.iter().filter(|pod| original.iter().any(|old| old.uid() == pod.uid())).count(), 2);
    change(&ns, "v2");
    assert_eq!(nodes(&wait_running(&ns, &["v2"; 3])).len(), 3);
    assert_eq!(fewest_ready(&recorder), 2);
}

#[test]
fn daemon_set_with_a_surge_keeps_a_ready_pod_on_every_node() {
    let ns = adopted("daemon-surge");
    let surge = json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}});
    let set = start(&ns, &mounts_its_source("web", 3), "DaemonSet", 1, surge);
    let recorder = ns.record();
    change(&ns, "crash");
    set.wait_reason(Reason::CrashLooping);
    wait_running(&ns, &["v1"; 3]);
    change(&ns, "v2");
    wait_running(&ns, &["v2"; 3]);
    for moment in recorder.moments() {
        let ready: Vec<_> = moment.live_pods().filter(|pod| pod.is_ready()).cloned().collect();
        assert_eq!(nodes(&ready).len(), 3, "{:?}", identities(&ready));
    }
    assert_eq!(recorder.peak(|moment| moment.live_pods().count()), 4);
}

#[test]
fn anti_affinity_with_no_room_for_a_surge_loses_no_pod_until_the_strategy_lets_one_go_first() {
    let ns = adopted("no-room");
    let set = start(&ns, &one_on_each_node(mounts_its_source("web", 3)), "Deployment", 1, json!({}));
    let recorder = ns.record();
    change(&ns, "v2");
    let status = set.wait_reason(Reason::PodNotReplaced);
    for phrase in ["anti-affinity", "maxUnavailable"] {
        assert!(message(&status).contains(phrase), "{status:?}");
    }
    assert_eq!((status.failure, fewest_ready(&recorder)), (None, 3));

    ns.patch::<Deployment>("web", json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}));
    assert_eq!(nodes(&wait_running(&ns, &["v2"; 3])).len(), 3);
    assert_eq!(fewest_ready(&recorder), 2);
}
