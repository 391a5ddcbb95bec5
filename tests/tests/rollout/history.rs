//! Which revisions are kept, put back or refused.

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use sluice_api::condition::Reason;
use sluice_api::revision::{Id, Stored};
use sluice_api::{ConfigMapSet, ConfigMapSetPodStatus};
use sluice_tests::*;

fn is_stored(ns: &Namespace, id: Option<Id>) -> bool {
    ns.get::<ConfigMap>(&id.unwrap().object_name("web")).is_some()
}

#[test]
fn short_history_keeps_the_stable_revision_for_a_replaced_pod() {
    let ns = Namespace::new("history");
    let set =
        ns.create_set("web", json!({"revisionHistoryLimit": 1, "updateStrategy": {"partition": "50%"}}));
    let pods = ns.deploy(&App::new("web", 2));
    let ids = ["v2", "v3", "v4"].map(|content| {
        set.patch(json!({"data": {"config": content}}));
        set.wait_ready(1).update_revision
    });
    until("the oldest idle revision is removed", || !is_stored(&ns, ids[0]));
    assert!(is_stored(&ns, ids[1]));

    let stable = pods.iter().find(|pod| pod.read("/etc/app/config").as_deref() == Some("v1")).unwrap();
    ns.delete::<Pod>(stable.name());
    until("the pod is gone", || ns.get::<Pod>(stable.name()).is_none());
    let pods = ns.ready_pods("app=web", 2);
    assert_eq!([holding(&pods, "config", "v1"), holding(&pods, "config", "v4")], [1, 1]);
}

#[test]
fn deleted_set_leaves_pods_their_files_and_its_revisions_go_with_the_pods() {
    let ns = Namespace::new("deleted");
    let set = ns.create_set("web", json!({}));
    let pods = ns.deploy(&App::new("web", 1));
    let ids = ["v1", "v2", "v3"].map(|content| {
        set.patch(json!({"data": {"config": content}}));
        set.wait_ready(1).update_revision
    });
    ns.kubectl(&["delete", "cms", "web", "--cascade=foreground"]).succeeds();
    until("the unused revision is removed", || !is_stored(&ns, ids[1]));
    assert!(is_stored(&ns, ids[0]), "the kubelet mounts the starting revision");
    assert!(is_stored(&ns, ids[2]), "the pod runs this one");
    assert_eq!(holding(&pods, "config", "v3"), 1);

    ns.scale("web", 0);
    until("every revision is removed", || set.revisions().is_empty());
}

#[test]
fn deleted_revision_in_use_is_stored_again() {
    let ns = Namespace::new("undelete");
    let set = ns.create_set("web", json!({"updateStrategy": {"partition": 1}}));
    ns.deploy(&App::new("web", 1));
    set.patch(json!({"data": {"config": "v2"}}));
    let current = set.wait_reason(Reason::PartitionHeld).current_config_map;
    let before = ns.get::<ConfigMap>(&current).unwrap();
    ns.delete::<ConfigMap>(&current);

    let after = eventually("it is back", || ns.get::<ConfigMap>(&current));
    assert_ne!(after.metadata.uid, before.metadata.uid);
    assert_eq!(
        (after.data, after.metadata.annotations, after.immutable),
        (before.data, before.metadata.annotations, Some(true))
    );
}

#[test]
fn current_revision_deleted_in_the_middle_of_a_pass_stays_the_one_to_start_on() {
    let ns = Namespace::new("mid-pass");
    let set = ns.create_set("web", json!({"updateStrategy": {"partition": 1}}));
    let first = set.status();
    let recorder = ns.record();
    for edit in 0..25 {
        // The deletion lands while the leader stores the edit's revision.
        set.patch(json!({"data": {"config": format!("edit {edit}")}}));
        ns.delete::<ConfigMap>(&first.current_config_map);
        until("it is back", || ns.get::<ConfigMap>(&first.current_config_map).is_some());
        set.wait("the edit is seen", |_| true);
    }
    for moment in recorder.moments() {
        assert_eq!(moment.sets["web"].status.as_ref().unwrap().start_revision, first.current_revision);
    }
}

#[test]
fn object_with_a_revisions_name_and_other_content_is_not_adopted() {
    let (elsewhere, ns) = (Namespace::new("model"), Namespace::new("squatter"));
    let genuine = elsewhere.create_set("web", json!({}));
    let model = eventually("the revision records that it is current", || {
        let model = genuine.revisions().remove(0).metadata;
        Stored::read(&model)?.fate.promotion.map(|_| model)
    });
    let metadata = json!({"name": model.name, "labels": model.labels, "annotations": model.annotations});
    ns.apply(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"config": "forged"}}),
    );
    ns.apply(Set::manifest("web", json!({})));
    let status = ns.set("web").wait_reason(Reason::RevisionNotStored);
    assert_eq!(status.start_revision, None);

    ns.delete::<ConfigMap>(&model.name.unwrap());
    ns.set("web").wait_reason(Reason::RolledOut);
}

#[test]
fn generated_objects_do_not_inherit_the_tracking_label() {
    let ns = Namespace::new("tracking");
    let mut manifest = Set::manifest("web", json!({}));
    manifest["metadata"]["labels"] = json!({"app.kubernetes.io/instance": "shop"});
    manifest["metadata"]["annotations"] =
        json!({"argocd.argoproj.io/tracking-id": "shop:sluice.dev/ConfigMapSet:web"});
    ns.apply(manifest);
    let generation = ns.set("web").get().metadata.generation;
    ns.deploy(&App::new("web", 1).annotation("sluice.dev/require", "web"));
    ns.set("web").wait_ready(1);

    let mut generated: Vec<_> = ns.list::<ConfigMap>("").into_iter().map(|object| object.metadata).collect();
    generated.extend(ns.list::<ConfigMapSetPodStatus>("").into_iter().map(|object| object.metadata));
    assert!(generated.len() >= 3);
    for metadata in generated {
        assert!(!json!([metadata.labels, metadata.annotations]).to_string().contains("shop"), "{metadata:?}");
    }
    assert_eq!(
        ns.get::<ConfigMapSet>("web").unwrap().metadata.generation,
        generation,
        "the spec is never edited"
    );
}
