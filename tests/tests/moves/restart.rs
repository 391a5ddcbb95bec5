//! Which containers a restart in place edits, and edits that do not go through.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use sluice_api::pod_status::Phase;

use super::*;

const IMAGE: &str = "/spec/containers/0/image";

/// The image that an `AdmissionRequest` for a pod would replace, if it changes the image.
fn replaced_image(request: &Value) -> Option<&Value> {
    let (old, new) = (request["oldObject"].pointer(IMAGE)?, request["object"].pointer(IMAGE)?);
    (old != new).then_some(old)
}

/// Whether the one pod was ever unready, or said that it was being restarted.
fn was_drained(recorder: &Recorder) -> bool {
    let is_restart = |phase| matches!(phase, Phase::Draining | Phase::Restarting);
    recorder.moments().iter().any(|moment| {
        let pod = moment.live_pods().next().unwrap();
        !pod.is_ready() || moment.report("web", pod).is_some_and(|report| is_restart(report.phase))
    })
}

#[test]
fn image_edit_that_admission_turns_back_makes_it_an_eviction() {
    let ns = Namespace::new("turned-back");
    let set = ns.create_set("web", restarting(json!({})));
    let before = deploy(&set, &reads_at_start("web", 1)).remove(0);
    let _pinning = Admission::start(&ns, "UPDATE", "pods", |request| match replaced_image(request) {
        Some(old) => Answer::Patch(json!([{"op": "replace", "path": IMAGE, "value": old}])),
        None => Answer::Allow,
    });

    edit(&set, "v2");
    assert!(ns.wait_event("Evicted").contains(before.name()));
    set.wait_ready(1);
    let after = ns.ready_pods("", 1).remove(0);
    assert_ne!(after.uid(), before.uid());
    assert_eq!(loaded(&after), "v2");
}

#[test]
fn digest_in_the_pods_reference_is_kept_though_the_node_knows_the_image_by_another() {
    let (ns, registry) = (Namespace::new("pinned"), Registry::start());
    registry.push_unique("web:1", "old");
    registry.copy_with_another_digest("web:1", "web:2");
    // Once it has both, the node reports one digest for all, and which one is its own choice.
    let digests = ["web:1", "web:2", "web:1"].map(|name| registry.digest(name));
    let set = ns.create_set("web", restarting(json!({"updateStrategy": {"maxUnavailable": 3}})));
    for (name, digest) in ["first", "second", "third"].into_iter().zip(&digests) {
        let pinned = json!({"image": format!("{}/web@{digest}", registry.address)});
        ns.apply(reads_at_start("web", 1).container(pinned).pod(name));
        ns.wait_pod(name, "it is Ready", Pod::is_ready);
    }
    set.wait_ready(3);
    let is_known_by_another = |pod: &Pod| pod.container("main").unwrap().image_id != image(pod);
    assert!(ns.pods("").iter().any(is_known_by_another), "the node reports each pod's own digest");

    edit(&set, "v2");
    set.wait_ready(3);
    for (pod, digest) in ns.pods("").iter().zip(&digests) {
        assert_eq!(image(pod).split_once('@').unwrap().1, digest, "{}", pod.name());
        assert_eq!((&*loaded(pod), pod.restarts()), ("v2", 1));
    }
}

#[test]
fn only_containers_whose_files_changed_are_restarted_unless_the_version_did() {
    let ns = Namespace::new("untouched");
    ns.apply(config_map("db", json!({"config": "v1"})));
    ns.apply(config_map("exporter", json!({"exporter": "v1"})));
    let names = ["db", "exporter"];
    let spec = json!({
        "data": null,
        "settleSeconds": 0,
        "dataFrom": [{"configMapRef": {"name": "db"}}, {"configMapRef": {"name": "exporter"}}],
        "containers": names.map(|name| json!({"name": name, "mountPath": "/etc/app"})),
        "effectPolicy": {"type": "ReStart", "restart": {"drainSeconds": 1}},
    });
    let set = ns.create_set("web", spec);
    let containers = names.map(|name| {
        let own = json!({"name": name, "volumeMounts": [{"name": name, "mountPath": "/etc/app"}]});
        App::new("web", 1).container(own).template()["spec"]["containers"][0].take()
    });
    let volumes = json!([
        {"name": "db", "configMap": {"name": "db", "items": [{"key": "config", "path": "config"}]}},
        {"name": "exporter", "configMap": {"name": "exporter"}},
    ]);
    ns.apply(App::new("web", 1).spec(json!({"containers": containers, "volumes": volumes})).pod("web"));
    set.wait_ready(1);
    let restarts_after = |change: &dyn Fn()| {
        let before = set.status().current_revision;
        change();
        set.wait("the change is current", |status| {
            status.is(Kind::Ready) && status.current_revision != before
        });
        let pod = ns.pod("web");
        names.map(|name| pod.container(name).unwrap().restart_count)
    };

    let restarts = restarts_after(&|| drop(ns.apply(config_map("exporter", json!({"exporter": "v2"})))));
    assert_eq!(restarts, [0, 1], "only the exporter's file changed");
    let file = ns.pod("web").path("exporter", "/etc/app/exporter").unwrap();
    assert_eq!(std::fs::read_to_string(file).unwrap(), "v2");

    let recorder = ns.record();
    let restarts =
        restarts_after(&|| drop(ns.apply(config_map("db", json!({"config": "v1", "notes": "x"})))));
    assert_eq!((restarts, was_drained(&recorder)), ([0, 1], false), "no container mounts the new file");

    assert_eq!(restarts_after(&|| set.patch(json!({"customVersion": "2"}))), [1, 2]);
}

#[test]
fn ownerless_pod_keeps_serving_while_the_dry_run_of_its_edit_meets_conflicts() {
    let ns = Namespace::new("dry-run");
    let set = ns.create_set("web", restarting(json!({"effectPolicy": {"restart": {"drainSeconds": 1}}})));
    ns.apply(reads_at_start("web", 1).pod("bare"));
    set.wait_ready(1);
    let tried = Arc::new(AtomicBool::new(false));
    let noted = tried.clone();
    let conflicting = Admission::start(&ns, "UPDATE", "pods", move |request| {
        if replaced_image(request).is_none() {
            return Answer::Allow;
        }
        noted.store(true, Ordering::Relaxed);
        Answer::Refuse(409, "the object has been modified")
    });
    let recorder = ns.record();

    edit(&set, "v2");
    until("the edit has been tried", || tried.load(Ordering::Relaxed));
    wait::holds(WATCH, "the pod is not drained", || !was_drained(&recorder));
    assert_eq!(ns.pod("bare").read("/etc/app/config").unwrap(), "v1");

    // A real conflict comes with a change to the pod.
    drop(conflicting);
    ns.patch::<Pod>("bare", json!({"metadata": {"labels": {"changed": "true"}}}));
    set.wait_ready(1);
    assert_eq!(loaded(&ns.pod("bare")), "v2");
}

#[test]
fn refused_assignment_is_quoted_and_made_once_the_refusal_ends() {
    let ns = Namespace::new("assignment-refused");
    let set = ns.create_set("web", json!({}));
    let pods = deploy(&set, &App::new("web", 1));
    let requests = Arc::new(AtomicU32::new(0));
    let counted = requests.clone();
    let policy = Admission::start(&ns, "UPDATE", "pods", move |_| {
        let wordings = ["pods are frozen", "pods are frozen still"];
        Answer::Refuse(403, wordings[counted.fetch_add(1, Ordering::Relaxed) as usize % 2])
    });

    edit(&set, "v2");
    let status = set.wait_reason(Reason::PodCannotMove);
    assert!(status.is(Kind::Stalled) && message(&status).contains("pods are frozen"), "{}", message(&status));
    assert_eq!(holding(&pods, "config", "v1"), 1);
    assert!(requests.load(Ordering::Relaxed) < 30, "each new wording brings another request");

    drop(policy);
    set.wait_ready(1);
    assert_eq!(holding(&pods, "config", "v2"), 1);
}
