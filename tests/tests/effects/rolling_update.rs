//! `RollingUpdate`, in which the workload replaces its own pods.

use sluice_api::condition::Reason;

use super::*;

fn rolling() -> Value {
    json!({"effectPolicy": {"type": "RollingUpdate"}})
}

#[test]
fn stateful_sets_and_daemon_sets_replace_their_pods() {
    let ns = Namespace::new("rolling");
    let mut spec = rolling();
    spec["selector"] = json!({"matchLabels": {"app": null, "tier": "web"}});
    let set = ns.create_set("web", spec);
    for kind in ["StatefulSet", "DaemonSet"] {
        ns.apply(reads_at_start(&kind.to_lowercase(), 1).label("tier", "web").workload(kind));
    }
    set.wait_ready(2);

    edit(&set, "v2");
    set.wait_ready(2);
    assert!(ns.ready_pods("", 2).iter().all(|pod| loaded(pod) == "v2" && pod.restarts() == 0));
}

#[test]
fn crash_loop_is_undone_and_the_old_pod_never_stops() {
    let ns = Namespace::new("rolling-crash");
    let set = ns.create_set("web", rolling());
    let before = deploy(&set, &reads_at_start("web", 1));
    edit(&set, "crash");
    set.wait_reason(Reason::CrashLooping);
    assert_eq!(identities(&ns.ready_pods("", 1)), identities(&before));
}
