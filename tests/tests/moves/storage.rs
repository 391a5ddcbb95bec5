//! Edits that give no revision, and revisions that must stay.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use sluice_api::{ConfigMapSet, names};

use super::*;

#[test]
fn edit_that_lifts_the_partition_and_brings_an_invalid_file_moves_nothing_forward() {
    let ns = Namespace::new("invalid-lift");
    for (name, content) in [("first", "1"), ("canary", "2"), ("invalid", "{")] {
        ns.apply(config_map(name, json!({"config": content})));
    }
    let from = |name: &str| json!([{"configMapRef": {"name": name}}]);
    let spec = json!({
        "data": null, "dataFrom": from("first"), "updateStrategy": {"partition": 1},
        "validation": [{"file": "config", "format": "json"}],
    });
    let set = ns.create_set("web", spec);
    let pods = deploy(&set, &App::new("web", 2));
    set.patch(json!({"dataFrom": from("canary")}));
    let held = set.wait_ready(1);
    let recorder = ns.record();

    set.patch(json!({"dataFrom": from("invalid"), "updateStrategy": {"partition": 0}}));
    set.wait_reason(Reason::InvalidFile);
    wait::holds(WATCH, "one pod has the canary", || {
        reached(&recorder, "web", held.update_revision).len() == 1
    });
    assert_eq!([holding(&pods, "config", "1"), holding(&pods, "config", "2")], [1, 1]);
    for status in statuses(&recorder, "web") {
        assert_eq!([status.current_revision, status.start_revision], [held.current_revision; 2]);
    }
}

/// Edits the file while the API server answers 500 to every new ConfigMap.
#[track_caller]
fn edit_that_cannot_be_stored(set: &Set) -> Admission {
    let down = Admission::start(set.namespace, "CREATE", "configmaps", |_| Answer::Refuse(500, "disk full"));
    edit(set, "v3");
    let status = set.wait_reason(Reason::RevisionNotStored);
    assert!(status.is(Kind::Stalled) && message(&status).contains("disk full"), "{}", message(&status));
    down
}

#[test]
fn status_and_abort_work_while_storing_a_revision_answers_500() {
    let ns = Namespace::new("store-abort");
    let set = ns.create_set("web", one_canary());
    deploy(&set, &App::new("web", 2));
    edit(&set, "v2");
    set.wait_reason(Reason::AwaitingPromotion);
    let _down = edit_that_cannot_be_stored(&set);

    ns.scale("web", 3);
    set.wait("the new pod is counted", |status| status.ready_replicas == 3);
    let pods = ns.ready_pods("", 3);
    assert_eq!([holding(&pods, "config", "v1"), holding(&pods, "config", "v2")], [2, 1]);
    ns.plugin(&["abort", "web"]).succeeds();
    until("the canary is back", || holding(&pods, "config", "v1") == 3);
}

#[test]
fn rollback_works_while_storing_a_revision_answers_500() {
    let ns = Namespace::new("store-rollback");
    let set = ns.create_set("web", json!({}));
    let pods = deploy(&set, &App::new("web", 1));
    edit(&set, "v2");
    set.wait_ready(1);
    let down = edit_that_cannot_be_stored(&set);

    ns.plugin(&["rollback", "web"]).succeeds();
    until("the pod is back", || holding(&pods, "config", "v1") == 1);
    drop(down);
    edit(&set, "v4");
    set.wait_ready(1);
    assert_eq!(holding(&pods, "config", "v4"), 1);
}

#[test]
fn rotation_at_a_full_secret_quota_leaves_new_pods_on_the_last_good_revision() {
    let ns = Namespace::new("secret-quota");
    ns.apply(secret("one"));
    let set = ns.create_set("web", with_secret());
    deploy(&set, &App::new("web", 1));
    let good = set.status().current_revision;
    limit(&ns, "count/secrets", ns.list::<Secret>("").len());
    let recorder = ns.record();

    ns.apply(secret("two"));
    let status = set.wait_reason(Reason::RevisionNotStored);
    assert!(status.is(Kind::Stalled) && message(&status).contains("exceeded quota"), "{}", message(&status));
    ns.scale("web", 2);
    let pods = eventually("a new pod starts", || {
        for status in statuses(&recorder, "web") {
            assert_eq!(
                [status.current_revision, status.start_revision],
                [good; 2],
                "the good revision stays"
            );
        }
        Some(ns.pods("")).filter(|pods| pods.len() == 2 && pods.iter().all(Pod::is_ready))
    });
    assert_eq!(holding(&pods, "password", "one"), 2);

    ns.delete::<ResourceQuota>("limit");
    until("the rotation arrives", || holding(&pods, "password", "two") == 2);
    set.wait_reason(Reason::RolledOut);
}

#[test]
fn secret_of_a_revision_whose_config_map_was_refused_is_removed_once_it_is_not_wanted() {
    let ns = Namespace::new("lone-secret");
    ns.apply(secret("one"));
    let set = ns.create_set("web", with_secret());
    let stored =
        || Vec::from_iter(ns.list::<Secret>(names::SET).into_iter().filter_map(|it| it.metadata.name));
    let good = stored();
    let _full = Admission::start(&ns, "CREATE", "configmaps", |_| Answer::Refuse(403, "no room"));
    edit(&set, "v2");
    set.wait_reason(Reason::RevisionNotStored);
    assert_eq!(stored().len(), 2);
    edit(&set, "v1");
    // What an earlier leader has left, of this set and of one that is gone.
    for set in ["web", "gone"] {
        let mut left = secret("one");
        left["metadata"] = json!({"name": Id::from(1).object_name(set), "labels": {names::SET: set}});
        ns.apply(left);
    }
    until("only the stored revision has a Secret", || stored() == good);
}

#[test]
fn pod_whose_record_has_an_unknown_effect_keeps_its_revisions() {
    let ns = Namespace::new("later-record");
    let (set, unused) = (ns.create_set("web", json!({})), ns.create_set("unused", json!({})));
    let pod = deploy(&set, &App::new("web", 1)).remove(0);
    let mounted = set.status().current_config_map;
    edit(&set, "v2");
    let running = set.wait_ready(1).update_config_map;
    let record = &pod.metadata.annotations.as_ref().unwrap()[names::INJECTION];
    let mut record: Value = serde_json::from_str(record).unwrap();
    record["sets"][0]["effect"] = "Teleport".into();
    ns.patch::<Pod>(pod.name(), json!({"metadata": {"annotations": {names::INJECTION: record.to_string()}}}));

    // A deleted set keeps only the revisions that pods use. The other set shows when the grace period is over.
    ns.delete::<ConfigMapSet>("web");
    ns.delete::<ConfigMapSet>("unused");
    until("the unused revision is removed", || unused.revisions().is_empty());
    wait::holds(WATCH, "the pod's revisions are kept", || {
        [&mounted, &running].iter().all(|name| ns.get::<ConfigMap>(name).is_some())
    });
    ns.scale("web", 0);
    until("they go with the pod", || set.revisions().is_empty());
}
