//! The label and the annotations.

use k8s_openapi::api::apps::v1::{DaemonSet, StatefulSet};

use super::*;

#[test]
fn label_restarts_nothing_and_then_a_bad_edit_undoes_itself_and_a_good_one_spreads() {
    let ns = Namespace::new("label");
    ns.apply(config_map("web", json!({"config": "v1"})));
    let original = ns.deploy(&mounts_its_source("web", 2));
    let scanned = ns.plugin(&["scan"]).succeeds();
    assert!(scanned.contains("can be adopted") && scanned.contains("ConfigMap web"), "{scanned}");
    assert!(ns.plugin(&["status", "deploy/web"]).fails().contains("has no set"));

    ns.kubectl(&["label", "namespace", &ns.name, "sluice.dev/auto=true"]).succeeds();
    let set = ns.set("web");
    let status =
        set.wait("the pods are counted", |status| status.is(Kind::Ready) && status.uninjected_replicas == 2);
    let uncovered = status.condition(Kind::PodsInjected).unwrap();
    assert!(
        uncovered.reason == "PodsNotCovered" && uncovered.message.contains("older than the set"),
        "{uncovered:?}"
    );
    assert_eq!(identities(&ns.pods("")), identities(&original));
    let strategy = json!(set.get().spec.update_strategy);
    assert_eq!(
        (&strategy["steps"], &strategy["maxUnavailable"]),
        (&json!([{"pods": 1, "bakeSeconds": 60}]), &json!("25%"))
    );
    wait_event_on(&ns, "Deployment", Reason::Adopted, "ConfigMapSet web");
    let listed = ns.plugin(&["status"]).succeeds();
    assert!(listed.contains("deploy/web") && listed.contains("NOT COVERED"), "{listed}");
    assert!(ns.plugin(&["doctor", "deploy/web"]).succeeds().contains("not covered"));

    let recorder = ns.record();
    ns.apply(config_map("web", json!({"config": "crash"})));
    let failed = set
        .wait("the pods are covered", |status| status.failure.is_some() && status.uninjected_replicas == 0);
    assert!(wait_running(&ns, &["v1", "v1"]).iter().all(|pod| reads(pod) == ["web@"]));
    let started_on_it =
        recorder.moments().into_iter().flat_map(|moment| moment.pods.into_values()).filter(|pod| {
            sluice_api::pod::Injection::read(&pod.metadata)
                .is_some_and(|it| Some(it.sets[0].start) == failed.failed_revision)
        });
    assert_eq!(started_on_it.map(|pod| pod.uid().to_owned()).collect::<BTreeSet<_>>().len(), 1);
    wait_event_on(&ns, "Deployment", Reason::CrashLooping, "keeps crashing");

    ns.apply(config_map("web", json!({"config": "v2"})));
    set.wait_reason(Reason::Baking);
    assert!(ns.plugin(&["diff", "deployment/web"]).succeeds().contains("+v2"));
    assert!(
        ns.plugin(&["history", "deployments.apps/web"])
            .succeeds()
            .contains(&status.current_revision.unwrap().to_string())
    );
    ns.plugin(&["promote", "deploy/web"]).succeeds();
    ns.plugin(&["status", "deploy/web", "--watch", "--timeout=2m"]).succeeds();
    let covered = wait_running(&ns, &["v2", "v2"]);
    let ready = |moment: &Moment| moment.live_pods().filter(|pod| pod.is_ready()).count();
    assert_eq!(recorder.moments().iter().map(ready).min(), Some(2));

    annotate(&ns, "web", names::AUTO, json!("false"));
    wait_event_on(&ns, "Deployment", Reason::Unadopted, "opts out");
    until("the first revision is collected", || set.revisions().len() == 1);
    assert!(ns.get::<ConfigMapSet>("web").is_none());
    let kept = references::all(covered[0].spec.as_ref().unwrap())[0].name;
    assert!(ns.get::<ConfigMap>(kept).is_some());
    assert_eq!(uids(&ns.pods("")), uids(&covered));
    ns.scale("web", 3);
    let all: Vec<_> = wait_pods(&ns, "", 3).iter().flat_map(reads).collect();
    assert_eq!(all.iter().filter(|it| *it == "web").count(), 1, "{all:?}");
}

#[test]
fn bad_edit_of_a_secret_that_a_statefulset_takes_as_variables_is_undone() {
    let ns = Namespace::new("secret");
    ns.apply(secret("login", json!({"PASSWORD": "right"})));
    let script = "trap exit TERM; echo -n $PASSWORD >/tmp/loaded; [ $PASSWORD = right ] || exit 1; httpd -f -p 8080 -h /tmp & wait";
    let app = App::new("web", 2)
        .serving("/tmp")
        .container(json!({"command": ["sh", "-c", script], "envFrom": [{"secretRef": {"name": "login"}}]}));
    ns.apply(app.annotation(names::AUTO, "true").workload("StatefulSet"));
    let (set, original) = (ns.set("web"), wait_running(&ns, &["right", "right"]));
    set.wait_ready(2);
    ns.apply(secret("login", json!({"PASSWORD": "wrong"})));
    set.wait("the canary is back", |status| {
        status.failure.is_some() && message(status).contains("the pods are back")
    });
    assert_eq!(wait_running(&ns, &["right", "right"])[0].uid(), original[0].uid());
    assert!(ns.plugin(&["status", "sts/web"]).succeeds().contains("CrashLooping"));
}

#[test]
fn set_of_each_kind_covers_the_first_pod_follows_its_references_and_leaves_with_its_workload() {
    let ns = Namespace::new("kinds");
    ns.apply(config_map("web", json!({"config": "v1"})));
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        // A DaemonSet makes pods only for nodes that would take them.
        let app = if kind == "DaemonSet" { mounts_its_source("web", 1) } else { idle("web", 1) };
        let mut workload = app.label("kind", kind).workload(kind);
        workload["spec"]["selector"]["matchLabels"]["kind"] = kind.into();
        workload["metadata"]["annotations"] = json!({names::AUTO: "true"});
        ns.apply(workload);
        assert_eq!(reads(&wait_pods(&ns, &format!("kind={kind}"), 1)[0]), ["web@"], "{kind}");
    }
    let sets: Vec<_> = ns.list::<ConfigMapSet>("").into_iter().filter_map(|set| set.metadata.name).collect();
    assert!(
        sets[0] == "web" && sets[1].starts_with("web-ds-") && sets[2].starts_with("web-sts-"),
        "{sets:?}"
    );
    assert!(ns.plugin(&["status", "ds/web"]).succeeds().starts_with(&sets[1]));

    ns.apply(secret("login", json!({"PASSWORD": "p"})));
    let variables = "/spec/template/spec/containers/0/envFrom";
    ns.patch::<Deployment>(
        "web",
        json!([{"op": "add", "path": variables, "value": [{"secretRef": {"name": "login"}}]}]),
    );
    until("the new template's pod has both", || {
        ns.pods("kind=Deployment").iter().any(|pod| reads(pod) == ["login@", "web@"])
    });
    assert!(ns.pods("kind=Deployment").iter().flat_map(reads).all(|source| source.ends_with('@')));
    ns.patch::<Secret>("login", json!({"metadata": {"annotations": {names::IGNORE: "true"}}}));
    wait_sources(&ns, "web", &["web"]);
    ns.patch::<Secret>("login", json!({"metadata": {"annotations": null}}));
    wait_sources(&ns, "web", &["web", "login"]);
    annotate(&ns, "web", names::IGNORE, json!(" web , "));
    wait_sources(&ns, "web", &["login"]);
    ns.patch::<Deployment>("web", json!([{"op": "remove", "path": variables}]));
    wait_event_on(&ns, "Deployment", Reason::Unadopted, "all its sources stay live");

    ns.delete::<StatefulSet>("web");
    ns.delete::<DaemonSet>("web");
    until("the sets have gone", || ns.list::<ConfigMapSet>("").is_empty());
}

#[test]
fn effect_and_bake_are_the_annotations() {
    let ns = adopted("effect");
    ns.apply(config_map("web", json!({"config": "v1"})));
    let app = mounts_its_source("web", 1)
        .annotation(names::EFFECT, "HotUpdate")
        .annotation(names::BAKE_SECONDS, "0");
    let (pod, set) = (ns.deploy(&app).remove(0), ns.set("web"));
    let before = set.wait_ready(1).current_revision;
    ns.apply(config_map("web", json!({"config": "v2"})));
    set.wait("the edit is current", |status| status.current_revision != before);
    assert_eq!((pod.read("/etc/app/config").as_deref(), ns.pod(pod.name()).restarts()), (Some("v2"), 0));

    // On the workload itself, the annotation makes no new pod. Nor does an edit need one under the old effect.
    let ns = adopted("effect-removed");
    ns.apply(config_map("web", json!({"config": "v1"})));
    let mut workload =
        mounts_its_source("web", 1).annotation(names::BAKE_SECONDS, "0").workload("Deployment");
    workload["metadata"]["annotations"] = json!({names::EFFECT: "HotUpdate"});
    ns.apply(workload);
    let (pod, set) = (wait_running(&ns, &["v1"]).remove(0), ns.set("web"));
    annotate(&ns, "web", names::EFFECT, Value::Null);
    set.wait("the pod has another effect", |status| !status.is(Kind::PodsInjected));
    ns.apply(config_map("web", json!({"config": "v2"})));
    assert_ne!(wait_running(&ns, &["v2"])[0].uid(), pod.uid());
    set.wait("every pod has the effect", |status| status.is(Kind::PodsInjected));
}

#[test]
fn alone_hundred_workloads_created_at_once_are_covered_from_their_first_pods() {
    let _disruption = Disruption::begin();
    let ns = Namespace::new("hundred");
    let names: Vec<_> = (0..100).map(|number| format!("web-{number}")).collect();
    names.iter().for_each(|name| drop(ns.apply(config_map(name, json!({"config": name})))));
    std::thread::scope(|scope| {
        for chunk in names.chunks(10) {
            let ns = &ns;
            scope.spawn(move || {
                chunk.iter().for_each(|name| drop(ns.apply(idle(name, 1).annotation(names::AUTO, "true"))))
            });
        }
    });
    let live: Vec<_> =
        wait_pods(&ns, "", 100).iter().flat_map(reads).filter(|source| !source.ends_with('@')).collect();
    assert_eq!(live, [""; 0]);
}
