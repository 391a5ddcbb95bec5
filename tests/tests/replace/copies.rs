//! The copies of sources: what they hold, and how long they are kept.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::*;

fn copies(ns: &Namespace) -> BTreeSet<String> {
    let plain = ns.list::<ConfigMap>(names::COPY).into_iter().map(|it| it.metadata.name);
    plain.chain(ns.list::<Secret>(names::COPY).into_iter().map(|it| it.metadata.name)).flatten().collect()
}

fn with_keys(more: Value) -> Value {
    let mut spec = json!({"dataFrom": [{"configMapRef": {"name": "web"}}, {"secretRef": {"name": "keys"}}]});
    api::merge(&mut spec, more);
    spec
}

fn reading_keys() -> App {
    let variable =
        json!({"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "password"}}});
    mounts_its_source("web", 1).container(json!({"env": [variable]}))
}

fn password(pod: &Pod) -> String {
    pod.exec("main", "printf %s \"$PASSWORD\"").succeeds()
}

#[test]
fn rotation_replaces_the_pod_that_reads_it_outlasts_a_rollback_and_shows_nowhere() {
    let ns = Namespace::new("replace-secret");
    ns.apply(secret("keys", json!({"password": "hunter-one", "unread": "1"})));
    let set = web_set(&ns, with_keys(json!({})));
    let original = start(&set, &reading_keys(), "Deployment", json!({}));
    after_edit(&set, secret("keys", json!({"password": "hunter-one", "unread": "2"})));
    set.wait_ready(1);
    assert_eq!(uids(&ns.pods("")), uids(&original));

    change(&set, "crash");
    set.wait_reason(Reason::CrashLooping);
    after_edit(&set, secret("keys", json!({"password": "hunter-two"})));
    until("the old pod has gone", || !uids(&ns.pods("")).contains(original[0].uid()));
    assert_eq!(password(&wait_running(&ns, &["v1"])[0]), "hunter-two");

    ns.patch::<Secret>(
        "keys",
        json!({"data": {"password": null}, "stringData": {"renamed": "hunter-three"}}),
    );
    assert!(message(&set.wait_reason(Reason::FileMissing)).contains("the key \"password\" of Secret keys"));
    let mut visible =
        ns.kubectl(&["get", "configmaps,pods,events,configmapsets", "--output=json"]).succeeds();
    visible.extend(ns.list::<Secret>("sluice.dev/copy").iter().map(|it| json!(it.metadata).to_string()));
    visible.extend([Service::Reconciler, Service::Webhook].map(Service::logs));
    assert!(!visible.contains("hunter-") && !visible.contains("aHVudGVy"));
}

#[test]
fn copy_in_use_is_put_back_and_kept_until_its_last_pod_and_revision_have_gone() {
    let ns = Namespace::new("copies");
    ns.apply(secret("keys", json!({"password": "one"})));
    let set = web_set(&ns, with_keys(json!({"revisionHistoryLimit": 0})));
    start(&set, &reading_keys(), "Deployment", json!({}));
    let first = copies(&ns);
    assert_eq!(first.len(), 2);
    ns.kubectl(&["delete", "configmaps,secrets", "--selector", names::COPY]).succeeds();
    until("the copies are back", || copies(&ns) == first);

    change(&set, "v2");
    wait_running(&ns, &["v2"]);
    set.wait("the first revision is kept as the last good one", |it| {
        it.last_good_revision != it.current_revision
    });
    set.patch(json!({"updateStrategy": {"probationSeconds": 0}}));
    let second = eventually("the old copy has gone", || Some(copies(&ns)).filter(|all| all.len() == 2));
    assert_eq!(first.intersection(&second).count(), 1, "the Secret's copy is shared");
    ns.delete::<sluice_api::ConfigMapSet>("web");
    ns.delete::<Deployment>("web");
    until("no copy is left", || copies(&ns).is_empty());
}

#[test]
fn backup_without_status_keeps_the_good_revision() {
    let ns = Namespace::new("replace-restore");
    ns.apply(secret("keys", json!({"password": "one"})));
    let set = web_set(&ns, with_keys(json!({})));
    start(&set, &reading_keys(), "Deployment", json!({}));
    change(&set, "crash");
    let before = set.wait_reason(Reason::CrashLooping);
    until("the failure is recorded", || {
        set.revisions().iter().any(|it| json!(it.metadata).to_string().contains("CrashLooping"))
    });
    let listed = ns.kubectl(&["get", "secrets,configmaps,configmapsets", "--output=json"]).succeeds();
    let mut objects = api::documents(&listed).remove(0)["items"].take();

    let restored = Namespace::new("replace-restored");
    for object in objects.as_array_mut().unwrap() {
        let ObjectMeta { name, labels, annotations, .. } =
            serde_json::from_value(object["metadata"].take()).unwrap();
        if ![names::CA_BUNDLE, "kube-root-ca.crt"].contains(&name.as_deref().unwrap()) {
            api::merge(
                object,
                json!({"status": null, "metadata": {"name": name, "labels": labels, "annotations": annotations}}),
            );
            restored.apply(&object);
        }
    }
    let set = restored.set("web");
    set.wait_in_force();
    restored.apply(reading_keys());
    assert_eq!(password(&wait_running(&restored, &["v1"])[0]), "one");
    let after = set.wait_reason(Reason::CrashLooping);
    assert_eq!(
        (after.current_revision, after.failed_revision),
        (before.current_revision, before.failed_revision)
    );
}

#[test]
fn key_that_is_renamed_together_with_the_template_reaches_the_pods_which_are_then_covered() {
    let ns = Namespace::new("renamed-key");
    ns.apply(secret("keys", json!({"password": "one"})));
    let set = web_set(&ns, with_keys(json!({})));
    start(&set, &reading_keys(), "Deployment", json!({}));
    ns.patch::<Secret>("keys", json!({"data": {"password": null}, "stringData": {"renamed": "two"}}));
    set.wait_reason(Reason::FileMissing);
    ns.apply(reading_keys().to_string().replace("\"password\"", "\"renamed\""));
    set.wait("the new pod is covered", |status| status.is(Kind::Ready) && status.is(Kind::PodsInjected));
    assert_eq!(password(&wait_running(&ns, &["v1"])[0]), "two");
}

#[test]
fn source_that_is_added_to_a_stalled_set_is_not_taken_for_an_empty_one() {
    let ns = Namespace::new("added-source");
    ns.apply(config_map("env", json!({"LEVEL": "info"})));
    let set = ns.create_set("web", json!({}));
    set.patch(json!({"dataFrom": [{"configMapRef": {"name": "env"}}, {"configMapRef": {"name": "absent"}}]}));
    set.wait_reason(Reason::SourceMissing);
    let from = json!([{"configMapRef": {"name": "env"}}]);
    let pod = App::new("web", 1).container(json!({"envFrom": from})).pod("web");
    let admitted = eventually("the webhook knows the source", || {
        ns.dry_run(&pod).ok().filter(|it| !it.warnings.is_empty())
    });
    assert_eq!(admitted.body["spec"]["containers"][0]["envFrom"], from);
}

#[test]
fn revision_with_only_some_items_of_a_source_never_stands_for_it() {
    let ns = Namespace::new("partial-source");
    ns.apply(config_map("env", json!({"A": "1", "B": "2"})));
    let from = json!([{"configMapRef": {"name": "env"}}]);
    let partial = json!([{"configMapRef": {"name": "env"}, "items": [{"key": "A", "path": "A"}]}]);
    let set = ns.create_set("web", json!({"dataFrom": partial, "updateStrategy": {"paused": true}}));
    set.patch(json!({"dataFrom": from}));
    set.wait("the edit is held", |status| status.update_revision != status.current_revision);
    let pod = App::new("web", 1).container(json!({"envFrom": from})).pod("web");
    let is_about_it = |reply: &api::Reply| reply.warnings.concat().contains("reads ConfigMap env live");
    let admitted = eventually("the webhook has seen the edit", || ns.dry_run(&pod).ok().filter(is_about_it));
    assert_eq!(admitted.body["spec"]["containers"][0]["envFrom"], from);
}
