//! How far an adopted workload's set reaches (P9).

use super::*;

fn grant(ns: &Namespace, user: &str, group: &str, resource: &str) {
    let rbac = "rbac.authorization.k8s.io";
    let object = |kind: &str, more: Value| {
        let mut object =
            json!({"apiVersion": format!("{rbac}/v1"), "kind": kind, "metadata": {"name": user}});
        api::merge(&mut object, more);
        ns.apply(object);
    };
    object("Role", json!({"rules": [{"apiGroups": [group], "resources": [resource], "verbs": ["patch"]}]}));
    object(
        "RoleBinding",
        json!({"roleRef": {"apiGroup": rbac, "kind": "Role", "name": user}, "subjects": [{"kind": "User", "name": user}]}),
    );
}

#[test]
fn user_who_can_only_label_or_annotate_reads_nothing_and_reaches_only_the_workloads_own_pods() {
    let ns = Namespace::new("reach");
    ns.apply(config_map("web", json!({"config": "v1"})));
    ns.apply(secret("login", json!({"PASSWORD": "hunter2"})));
    ns.apply(secret("unrelated", json!({"PASSWORD": "hunter3"})));
    let app = idle("web", 1).container(json!({"envFrom": [{"secretRef": {"name": "login"}}]}));
    ns.apply(&app);
    let own = wait_pods(&ns, "", 1).remove(0);
    // It has the Deployment's labels and another controller.
    let stranger = |name: &str| {
        let mut pod = app.pod(name);
        let owner = ns.get::<ConfigMap>("web").unwrap().metadata.uid;
        pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "web", "uid": owner, "controller": true}]);
        ns.apply(pod);
        ns.pod(name)
    };
    let early = stranger("early");

    grant(&ns, "labeller", "", "namespaces");
    grant(&ns, "annotator", "apps", "deployments");
    let patch_as = |user, path: &str, metadata: Value| {
        let patch = json!({"metadata": metadata});
        eventually("the right is in force", || {
            api::send(Some(user), ::http::Method::PATCH, path, "application/merge-patch+json", Some(&patch))
                .ok()
        });
    };
    patch_as(
        "labeller",
        &format!("/api/v1/namespaces/{}", ns.name),
        json!({"labels": {names::AUTO: "true"}}),
    );
    patch_as(
        "annotator",
        &ns.path::<Deployment>("web"),
        json!({"annotations": {names::BAKE_SECONDS: "0", names::IGNORE: "unrelated"}}),
    );
    let set = ns.set("web");
    assert_eq!(set.wait_ready(0).uninjected_replicas, 1);
    let late = stranger("late");
    assert_eq!(reads(&late), ["login", "web"]);

    ns.apply(config_map("web", json!({"config": "v2"})));
    until("the Deployment's own pod is enrolled", || {
        ns.get::<Pod>(own.name()).is_none_or(|pod| pod.revision("web").is_some())
    });
    assert_eq!(set.wait("it is the only one", |status| status.replicas > 0).replicas, 1);
    for pod in [early, late] {
        assert_eq!(ns.pod(pod.name()).metadata.annotations, pod.metadata.annotations);
    }
    let copies = ns.list::<Secret>(names::COPY);
    assert!(copies.len() == 1 && copy::is_of(copies[0].metadata.name.as_ref().unwrap(), "login"));
    let visible =
        ns.kubectl(&["get", "configmaps,configmapsets,events,pods,deployments", "-o", "json"]).succeeds();
    assert!(!visible.contains("hunter") && !visible.contains("aHVudGVy"));
    for (user, path) in [
        ("labeller", ns.path::<Secret>(copies[0].metadata.name.as_ref().unwrap())),
        ("annotator", ns.path::<ConfigMapSet>("web")),
    ] {
        assert_eq!(
            api::send(Some(user), ::http::Method::GET, &path, "application/json", None).unwrap_err().code,
            403
        );
    }
}

#[test]
fn written_set_takes_the_place_of_the_adopted_one_which_cannot_be_edited() {
    let ns = adopted("written");
    ns.apply(config_map("web", json!({"config": "v1"})));
    ns.apply(idle("web", 1));
    wait_pods(&ns, "", 1);
    ns.refused(Set::manifest("web", json!({}))).assert_mentions(&["Deployment", "another name"]);

    ns.create_set("mine", replacing("web", json!({"selector": {"matchLabels": {"app": "web"}}})));
    wait_event_on(&ns, "Deployment", Reason::Unadopted, "mine");
    ns.scale("web", 2);
    let sets_of = |pod: &Pod| ["web", "mine"].map(|set| pod.revision(set).is_some());
    assert_eq!(
        wait_pods(&ns, "", 2).iter().map(sets_of).collect::<BTreeSet<_>>(),
        [[true, false], [false, true]].into()
    );
    assert!(ns.plugin(&["status", "deploy/web"]).succeeds().starts_with("mine"));

    ns.delete::<ConfigMapSet>("mine");
    wait_sources(&ns, "web", &["web"]);
}
