//! `HotUpdate`, alone and beside other effects in one pod.

use std::mem::MaybeUninit;

use rustix::fs::inotify;
use sluice_api::condition::Reason;

use super::*;

#[test]
fn watcher_of_the_directory_sees_the_last_of_three_quick_changes() {
    let ns = Namespace::new("inotify");
    let set = ns.create_set("web", json!({}));
    let pod = deploy(&set, &App::new("web", 1)).remove(0);
    let watcher = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
    inotify::add_watch(&watcher, pod.path("main", "/etc/app").unwrap(), inotify::WatchFlags::MOVED_TO)
        .unwrap();

    for content in ["v2", "v3", "v4"] {
        edit(&set, content);
    }
    let mut buffer = [MaybeUninit::uninit(); 1024];
    let mut events = inotify::Reader::new(&watcher, &mut buffer);
    until("an event leads to the last content", || {
        let swapped = events.next().is_ok_and(|event| event.file_name() == Some(c"..data"));
        swapped && pod.read("/etc/app/config").as_deref() == Some("v4")
    });
    set.wait_ready(1);
}

#[test]
fn pod_that_stays_unready_fails_the_revision_and_goes_back() {
    let ns = Namespace::new("unhealthy");
    let patient = json!({"unhealthySeconds": 3600, "steps": [{"pods": 1, "bakeSeconds": 3600}]});
    let set = ns.create_set("web", json!({"updateStrategy": patient}));
    let probe =
        json!({"tcpSocket": null, "httpGet": {"port": 8080, "path": "/config"}, "failureThreshold": 1});
    deploy(&set, &App::new("web", 2).serving("/etc/app").container(json!({"readinessProbe": probe})));
    let recorder = ns.record();

    set.patch(json!({"data": {"config": null, "renamed": "v2"}}));
    set.wait("the canary is unready", |status| status.ready_replicas == 1);

    // From here on only the budget keeps the revision from the other pod.
    set.patch(json!({"updateStrategy": {"steps": null}}));
    let status = set.wait("the revision is due on both pods", |status| status.expected_updated_replicas == 2);
    assert_eq!(status.failure, None);

    set.patch(json!({"updateStrategy": {"unhealthySeconds": 2}}));
    let status = set.wait_reason(Reason::Unhealthy);
    assert!(wait_undone(&set, 2).iter().all(|pod| pod.restarts() == 0));
    assert_eq!(reached(&recorder, "web", status.failed_revision).len(), 1);
}

#[test]
fn each_set_of_a_pod_has_its_own_effect() {
    let ns = Namespace::new("several");
    let spec = |container: &str, path: &str, effect: Value| {
        let mounts = json!([{"name": container, "mountPath": path}]);
        json!({"selector": {"matchLabels": {"app": "web"}}, "containers": mounts, "effectPolicy": effect})
    };
    let signal = json!({"type": "Signal", "signal": {"name": "SIGUSR1", "process": "ash"}});
    let sets = [
        ns.create_set("web", restarting(json!({}))),
        ns.create_set("hot", spec("side", "/etc/hot", json!({"type": "HotUpdate"}))),
        ns.create_set("signalled", spec("side", "/etc/signalled", signal)),
    ];
    let script = "trap 'cat /etc/signalled/config >>/tmp/signalled' USR1; trap exit TERM; sleep inf & while :; do wait; done";
    let side = json!({"name": "side", "image": "localhost/busybox:1", "command": ["ash", "-c", script]});
    let app = reads_at_start("web", 1);
    let containers = json!([app.template()["spec"]["containers"][0], side]);
    deploy(&sets[0], &app.spec(json!({"containers": containers})));

    for set in &sets {
        edit(set, &format!("{} v2", set.name));
    }
    for set in &sets {
        set.wait_ready(1);
    }
    let pod = ns.pods("").remove(0);
    let side = |path| std::fs::read_to_string(pod.path("side", path).unwrap()).unwrap();
    assert_eq!(
        [loaded(&pod), side("/etc/hot/config"), side("/tmp/signalled")],
        ["web v2", "hot v2", "signalled v2"]
    );
    assert_eq!(["main", "side"].map(|name| pod.container(name).unwrap().restart_count), [1, 0]);
}
