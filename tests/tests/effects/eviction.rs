//! `ReStart` by eviction, as a method and as the fallback.

use sluice_api::condition::Reason;

use super::*;

/// The message of the Event that says why a pod was evicted.
#[track_caller]
pub fn why_evicted(ns: &Namespace) -> String {
    ns.wait_event("Evicted")
}

#[test]
fn evicted_canarys_replacement_gets_its_revision_and_no_other_pod_does() {
    let ns = Namespace::new("evict");
    let spec = json!({"effectPolicy": {"restart": {"method": "Evict"}}, "updateStrategy": {"partition": 1}});
    let set = ns.create_set("web", restarting(spec));
    let before = deploy(&set, &reads_at_start("web", 2));
    let recorder = ns.record();

    edit(&set, "v2");
    let update = set.wait_ready(1).update_revision;
    let is_old = |pod: &Pod| before.iter().any(|old| old.uid() == pod.uid());
    let mut after: Vec<_> =
        ns.ready_pods("", 2).iter().map(|pod| (loaded(pod), is_old(pod), pod.restarts())).collect();
    after.sort();
    assert_eq!(after, [("v1".into(), true, 0), ("v2".into(), false, 0)]);
    assert_eq!(
        recorder.peak(|moment| moment.live_pods().filter(|pod| pod.revision("web") == update).count()),
        1
    );
}

#[test]
fn listed_init_container_makes_it_an_eviction_and_runs_on_the_new_files() {
    let ns = Namespace::new("evict-init");
    let set = ns
        .create_set("web", restarting(json!({"containers": [{"name": "render", "mountPath": "/etc/app"}]})));
    let mounts = json!([{"name": "rendered", "mountPath": "/rendered"}]);
    let render = json!({
        "name": "render", "image": "localhost/busybox:1", "volumeMounts": mounts,
        "command": ["cp", "/etc/app/config", "/rendered/loaded"],
    });
    let app = App::new("web", 1).serving("/rendered").container(json!({"volumeMounts": mounts}));
    ns.apply(
        app.spec(json!({"initContainers": [render], "volumes": [{"name": "rendered", "emptyDir": {}}]}))
            .workload("StatefulSet"),
    );
    set.wait_ready(1);

    edit(&set, "v2");
    set.wait_ready(1);
    assert_eq!(loaded(&ns.pod("web-0")), "v2");
    assert!(why_evicted(&ns).contains("init container render"));
}

#[test]
fn pod_with_no_owner_is_never_evicted_and_keeps_serving() {
    let ns = Namespace::new("evict-bare");
    let set = ns.create_set("web", restarting(json!({"effectPolicy": {"restart": {"method": "Evict"}}})));
    ns.apply(reads_at_start("web", 1).pod("bare"));
    set.wait_ready(1);

    edit(&set, "v2");
    let status = set.wait_reason(Reason::PodCannotMove);
    assert!(message(&status).contains("bare") && status.failed_revision.is_none(), "{}", message(&status));
    let pod = ns.pod("bare");
    assert!(pod.is_ready() && !pod.is_terminating());
    assert_eq!(pod.read("/etc/app/config").unwrap(), "v1");
}
