//! Writing a set grants nothing that its author could not already do.

use sluice_api::ConfigMapSet;

use super::*;

fn rule(group: &str, resource: &str, verbs: &[&str], names: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs, "resourceNames": names})
}

/// Gives `user` one more rule, and waits until the authorizer has seen it.
fn grant(ns: &Namespace, user: &str, rule: Value) {
    let (version, name) = ("rbac.authorization.k8s.io/v1", format!("rule-{}", fastrand::u32(..)));
    ns.apply(json!({"apiVersion": version, "kind": "Role", "metadata": {"name": name}, "rules": [rule]}));
    ns.apply(json!({
        "apiVersion": version, "kind": "RoleBinding", "metadata": {"name": name},
        "roleRef": {"kind": "Role", "name": name}, "subjects": [{"kind": "User", "name": user}],
    }));
    let attributes = json!({
        "namespace": ns.name, "group": rule["apiGroups"][0], "resource": rule["resources"][0],
        "verb": rule["verbs"][0], "name": rule["resourceNames"][0],
    });
    let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
    until("the right is in force", || {
        let reply = api::post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).unwrap();
        reply.body["status"]["allowed"] == true
    });
}

fn author(ns: &Namespace, user: &str) {
    grant(ns, user, rule("sluice.dev", "configmapsets", &["create", "patch"], &[]));
}

#[test]
fn each_power_of_a_set_needs_the_authors_own_right() {
    let (ns, elsewhere) = (Namespace::new("rights"), Namespace::new("rights-other"));
    author(&ns, "ada");
    let sidecar =
        json!({"type": "custom", "config": {"configMapRef": {"name": "agent", "namespace": elsewhere.name}}});
    let workloads = json!({
        "apiGroups": ["apps"],
        "resources": ["deployments", "statefulsets", "daemonsets"],
        "verbs": ["patch"],
    });
    let cases = [
        (json!({}), "create pods", &ns, rule("", "pods", &["create", "patch"], &[])),
        (
            json!({"effectPolicy": {"postHook": {"exec": ["true"]}}}),
            "create pods/exec",
            &ns,
            rule("", "pods/exec", &["create"], &[]),
        ),
        (
            json!({"effectPolicy": {"verify": {"httpGet": {"port": 1, "httpHeaders": [
                {"name": "X-Key", "valueFrom": {"secretKeyRef": {"name": "header", "key": "k"}}},
            ]}}}}),
            "get secrets \"header\"",
            &ns,
            rule("", "secrets", &["get"], &["header"]),
        ),
        (
            json!({"dataFrom": [{"secretRef": {"name": "a"}}]}),
            "get secrets \"a\"",
            &ns,
            rule("", "secrets", &["get"], &["a"]),
        ),
        (
            json!({"dataFrom": [{"secretRef": {"name": "b"}}]}),
            "get secrets \"b\"",
            &ns,
            rule("", "secrets", &["get"], &["b"]),
        ),
        (
            json!({"updateStrategy": {"analysis": [{"name": "e", "max": 1, "prometheus": {"query": "e", "secretName": "c"}}]}}),
            "get secrets \"c\"",
            &ns,
            rule("", "secrets", &["get"], &["c"]),
        ),
        (
            json!({"dataFrom": [{"configMapRef": {"name": "a"}}]}),
            "get configmaps",
            &ns,
            rule("", "configmaps", &["get"], &[]),
        ),
        (
            json!({"dataFrom": [{"configMapSelector": {"matchLabels": {"a": "b"}}}]}),
            "list configmaps",
            &ns,
            rule("", "configmaps", &["list"], &[]),
        ),
        (
            json!({"reloadSidecarConfig": sidecar}),
            &elsewhere.name,
            &elsewhere,
            rule("", "configmaps", &["get"], &["agent"]),
        ),
        (
            json!({"deletionGuard": {"mode": "OnlyDuringRollout", "excludeListConfigMap": "list"}}),
            "update configmaps \"list\"",
            &ns,
            rule("", "configmaps", &["create", "update"], &[]),
        ),
        (json!({"effectPolicy": {"type": "RollingUpdate"}}), "patch deployments", &ns, workloads),
    ];
    for (spec, phrase, place, rule) in cases {
        let manifest = Set::manifest("web", spec);
        let refusal = ns.try_apply_as("ada", &manifest).expect_err(phrase);
        assert_eq!(refusal.code, 403, "{refusal}");
        refusal.assert_mentions(&["user \"ada\"", phrase]);
        grant(place, "ada", rule);
        ns.try_apply_as("ada", &manifest).expect(phrase);
    }
}

#[test]
fn operator_without_the_rights_can_annotate_a_set_but_not_redirect_its_secret() {
    let ns = Namespace::new("rights-edit");
    ns.apply(Set::manifest("web", json!({"dataFrom": [{"secretRef": {"name": "keys"}}]})));
    author(&ns, "bob");
    grant(&ns, "bob", rule("", "pods", &["create", "patch"], &[]));
    let patch = |patch: Value| {
        let path = ns.path::<ConfigMapSet>("web");
        api::send(Some("bob"), ::http::Method::PATCH, &path, "application/merge-patch+json", Some(&patch))
    };
    patch(json!({"metadata": {"annotations": {"note": "looked at"}}})).unwrap();
    let redirect = patch(json!({"spec": {"containers": [{"name": "mine", "mountPath": "/loot"}]}}));
    redirect.unwrap_err().assert_mentions(&["spec.dataFrom[0]", "get secrets"]);
}
