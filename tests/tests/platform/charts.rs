//! What the charts render, and what an API server makes of it.

use k8s_openapi::api::core::v1::Pod;
use sluice_tests::*;

use crate::site::{Site, registered_bundle};

fn template(chart: &str, values: &str) -> Program {
    Program::new("helm").args(&[
        "template",
        "--kube-version=1.30.0",
        &format!("charts/{chart}"),
        "--set",
        values,
    ])
}

fn can(user: &str, verb: &str, resource: &str, namespace: &str, name: &str) -> bool {
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let review = json!({"spec": {"user": user, "resourceAttributes": {
        "verb": verb, "group": group, "resource": resource, "subresource": subresource,
        "namespace": namespace, "name": name,
    }}});
    api::post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).unwrap().body["status"]["allowed"]
        == true
}

#[test]
fn unknown_key_or_bad_value_is_refused_by_name() {
    for (chart, value, named) in [
        ("sluice", "webhook.replicas=1", "webhook"),
        ("sluice", "sluice-webhook.replica=1", "replica"),
        ("sluice-crds", "userRoles.agregate=false", "agregate"),
        ("sluice-reconciler", "watchSecret=false", "watchSecret"),
        ("sluice-reconciler", "image.digest=abc", "digest"),
        ("sluice-reconciler", "prometheusUrl=prometheus:9090", "prometheusUrl"),
        ("sluice-reconciler", "prometheusSecret=metrics", "needs prometheusUrl"),
        ("sluice-webhook", "agent.image.name=x", "name"),
        ("sluice-webhook", "replicas=-1", "replicas"),
        ("sluice-webhook", "log.level=loud", "level"),
        ("sluice-webhook", "autoscaling.enabled=true,autoscaling.minReplicas=9", "minReplicas"),
        ("sluice-syncer", "certificates.source=vault", "source"),
        ("sluice-syncer", "certificates.caValiditySeconds=600", "rotationWaitSeconds"),
        ("sluice-syncer", "webhookUrl=http://hook", "webhookUrl"),
    ] {
        let error = template(chart, value).fails();
        let error = &error[error.find("Error").unwrap()..];
        assert!(error.contains(named), "{chart} {value}: {error}");
    }
}

#[test]
fn global_registry_and_tag_reach_every_image() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let values = format!(
        "global.imageRegistry=example.com/s,global.imageTag=v9,sluice-syncer.image.digest={digest},\
         sluice-webhook.agent.imagePullSecrets[0].name=login"
    );
    let rendered = template("sluice", &values).succeeds();
    for expected in [
        "\"example.com/s/sluice-reconciler:v9\"",
        "\"example.com/s/sluice-webhook:v9\"",
        &format!("\"example.com/s/sluice-syncer:v9@{digest}\""),
        "\"--agent-image=example.com/s/sluice-agent:v9\"",
        "\"--agent-pull-secret=login\"",
    ] {
        assert!(rendered.contains(expected), "{expected}");
    }
}

#[test]
fn on_openshift_no_user_is_forced_and_its_dns_port_is_allowed() {
    let render = |more: &[&str]| {
        template("sluice-webhook", "networkPolicy.enabled=true,networkPolicy.egress[0].ports[0].port=443")
            .args(more)
            .succeeds()
    };
    let (plain, openshift) = (render(&[]), render(&["--api-versions=security.openshift.io/v1"]));
    assert!(plain.contains("runAsUser: 65532") && plain.contains("port: 5353"), "{plain}");
    assert!(!openshift.contains("65532") && openshift.contains("runAsNonRoot: true"), "{openshift}");
}

#[test]
fn values_in_the_manual_are_ones_that_the_charts_take() {
    for page in ["docs/install.md", "docs/telemetry.md"] {
        let text = std::fs::read_to_string(checkout(page)).unwrap();
        let values = text.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
        let chart = if values.contains("sluice-") { "sluice" } else { "sluice-reconciler" };
        template(chart, "").args(&["--values=-"]).stdin(values).succeeds();
    }
}

#[test]
fn plain_manifests_give_a_syncer_that_registers_the_webhook() {
    let _plane = ControlPlane::start();
    for directory in ["deploy/crds", "deploy/manifests"] {
        Program::new("kubectl").args(&["apply", "--server-side", "--filename", directory]).succeeds();
    }
    let _syncer = Launch::of(SYSTEM, "sluice-syncer").start(&[""; 0]);
    eventually("the webhook is registered", || registered_bundle(MUTATING));
}

#[test]
fn each_chart_installs_alone_with_every_option_and_uninstalls_cleanly() {
    let site = Site::empty();
    site.home.apply(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "servicemonitors.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com", "scope": "Namespaced",
            "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {
                "type": "object", "x-kubernetes-preserve-unknown-fields": true,
            }}}],
        },
    }));
    until("ServiceMonitors are served", || {
        api::get("/apis/monitoring.coreos.com/v1/servicemonitors").is_ok()
    });
    let peers = json!([{"ipBlock": {"cidr": "10.0.0.0/8"}}]);
    let everything = || {
        let kinds = "deployments,services,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,\
                     poddisruptionbudgets,horizontalpodautoscalers,networkpolicies,servicemonitors";
        let names =
            Program::new("kubectl").args(&["get", "--all-namespaces", kinds, "--output=name"]).succeeds();
        names.lines().filter(|name| name.contains("sluice")).map(str::to_owned).collect::<Vec<_>>()
    };
    for (chart, own) in [
        ("webhook", json!({"autoscaling": {"enabled": true}, "networkPolicy": {"apiServerFrom": peers}})),
        ("reconciler", json!({"networkPolicy": {"hubFrom": peers, "applicationNamespaces": ["default"]}})),
        ("syncer", json!({"excludedNamespaces": ["123"]})),
    ] {
        let mut values = json!({
            "imagePullSecrets": [{"name": "login"}],
            "tracing": {"endpoint": "http://collector:4317", "protocol": "grpc"},
            "extraEnv": [{"name": "OTEL_TRACES_SAMPLER", "value": "always_on"}],
            "extraVolumes": [{"name": "cas", "configMap": {"name": "cas"}}],
            "extraVolumeMounts": [{"name": "cas", "mountPath": "/cas"}],
            "serviceMonitor": {"enabled": true, "labels": {"release": "prometheus"}},
            "podDisruptionBudget": {"maxUnavailable": "50%"},
            "networkPolicy": {"enabled": true, "metricsFrom": peers, "egress": [{"to": peers}]},
            "podLabels": {"team": "ops"}, "podAnnotations": {"note": "a: b"},
            "tolerations": [{"operator": "Exists"}],
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
                {"topologyKey": "rack", "labelSelector": {"matchLabels": {"team": "ops"}}},
            ]}},
        });
        api::merge(&mut values, own);
        site.install(chart, values);
        let selector = format!("app.kubernetes.io/name=sluice-{chart},team=ops");
        until("its pods pass Pod Security", || !site.home.list::<Pod>(&selector).is_empty());
        let installed = everything().join(" ");
        for kind in ["poddisruptionbudget", "networkpolicy", "servicemonitor"] {
            assert!(installed.contains(kind), "{chart} has no {kind}: {installed}");
        }
        assert_eq!(installed.contains("horizontalpodautoscaler"), chart == "webhook");
        site.uninstall(chart);
        until("the release has left nothing", || everything().is_empty());
    }

    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/configmapsets.sluice.dev";
    site.install("crds", json!({}));
    site.uninstall("crds");
    assert!(api::get(crd).unwrap().body["metadata"]["deletionTimestamp"].is_null());
    site.install("crds", json!({"keep": false}));
    site.uninstall("crds");
    until("the CRD is gone", || api::get(crd).is_err());
}

#[test]
fn services_and_users_get_the_rights_they_need_and_no_others() {
    let site = Site::empty();
    let home = site.home.name.as_str();
    site.home
        .helm(&["install", "all", "charts/sluice", "--set=sluice-reconciler.watchSecrets=false"])
        .succeeds();
    for role in ["view", "edit", "admin"] {
        let (role_flag, user) = (format!("--clusterrole={role}"), format!("--user={role}"));
        Program::new("kubectl").args(&["create", "rolebinding", role, &role_flag, &user]).succeeds();
    }
    let account = |service| format!("system:serviceaccount:{home}:sluice-{service}");
    let [reconciler, webhook, syncer] = ["reconciler", "webhook", "syncer"].map(account);
    let (sets, hooks) =
        ("configmapsets.sluice.dev", "mutatingwebhookconfigurations.admissionregistration.k8s.io");
    for (user, verb, resource, namespace, name) in [
        ("view", "watch", sets, "default", ""),
        ("view", "list", "configmapsetpodstatuses.sluice.dev", "default", ""),
        ("edit", "patch", sets, "default", "web"),
        ("admin", "delete", sets, "default", "web"),
        (&reconciler, "watch", "secrets", home, "sluice-hub-tls"),
        (&webhook, "watch", "secrets", home, "sluice-webhook-tls"),
        (&syncer, "update", hooks, "", "00-sluice"),
    ] {
        until(&format!("{user} may {verb} {resource}"), || can(user, verb, resource, namespace, name));
    }
    for (user, verb, resource, namespace, name) in [
        ("view", "patch", sets, "default", "web"),
        ("admin", "patch", "configmapsets/status.sluice.dev", "default", "web"),
        ("admin", "create", "configmapsetpodstatuses.sluice.dev", "default", ""),
        (&reconciler, "get", "secrets", home, "sluice-ca"),
        (&webhook, "get", "secrets", home, "sluice-hub-tls"),
        (&webhook, "patch", "pods", "default", "web"),
        (&syncer, "create", hooks, "", ""),
        (&syncer, "update", hooks, "", "another"),
        (&syncer, "create", "configmaps", "default", "another"),
        (&syncer, "list", "pods", "default", ""),
    ] {
        assert!(!can(user, verb, resource, namespace, name), "{user} may {verb} {resource} {name}");
    }
    for user in [&reconciler, &webhook, &syncer] {
        for verb in ["get", "list", "watch", "create", "update", "patch", "delete"] {
            for (namespace, name) in [("default", ""), ("default", "sluice-hub-tls"), (home, "another")] {
                assert!(
                    !can(user, verb, "secrets", namespace, name),
                    "{user} may {verb} Secrets in {namespace}"
                );
            }
        }
    }
}
