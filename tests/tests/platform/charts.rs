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

/// The FlowSchema and the priority level in which the API server puts a user's request.
fn flow(user: &str, method: &str, path: &str) -> [String; 2] {
    let request = ::http::Request::builder().method(method).uri(path).header("impersonate-user", user);
    let (client, request) = (client(), request.body(Vec::new().into()).unwrap());
    let response = block_on(client.send(request)).unwrap();
    [("flowschema", "flowschemas"), ("prioritylevel", "prioritylevelconfigurations")].map(|(header, kind)| {
        let uid = response.headers()[format!("x-kubernetes-pf-{header}-uid")].to_str().unwrap();
        let all = api::get(&format!("/apis/flowcontrol.apiserver.k8s.io/v1/{kind}")).unwrap().body;
        let found = all["items"].as_array().unwrap().iter().find(|it| it["metadata"]["uid"] == uid);
        found.and_then(|it| it["metadata"]["name"].as_str()).unwrap_or_default().to_owned()
    })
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
        ("sluice-webhook", "agent.architectures={x86_64}", "architectures"),
        ("sluice-webhook", "port=65536", "port"),
        ("sluice-webhook", "port=8080", "port must not be 8080"),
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
fn webhooks_port_reaches_its_flag_container_and_network_policy_and_not_the_hubs() {
    for (port, sysctls) in [
        (10250, Value::Null),
        (443, json!([{"name": "net.ipv4.ip_unprivileged_port_start", "value": "443"}])),
    ] {
        let values =
            format!("port={port},networkPolicy.enabled=true,networkPolicy.egress[0].ports[0].port=1");
        let objects = api::documents(&template("sluice-webhook", &values).succeeds());
        let spec = |kind: &str| &objects.iter().find(|object| object["kind"] == kind).unwrap()["spec"];
        let pod = &spec("Deployment")["template"]["spec"];
        let container = &pod["containers"][0];
        assert!(container["args"].as_array().unwrap().contains(&json!(format!("--address=0.0.0.0:{port}"))));
        assert_eq!(container["ports"][1], json!({"name": "https", "containerPort": port}));
        assert_eq!(pod["securityContext"]["sysctls"], sysctls);
        assert_eq!(spec("Service")["ports"], json!([{"name": "https", "port": 443, "targetPort": "https"}]));
        assert_eq!(spec("NetworkPolicy")["ingress"][1]["ports"], json!([{"port": port}]));
        assert_eq!(spec("NetworkPolicy")["egress"][1]["ports"], json!([{"port": 8443}]));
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
                     poddisruptionbudgets,horizontalpodautoscalers,networkpolicies,servicemonitors,flowschemas";
        let names =
            Program::new("kubectl").args(&["get", "--all-namespaces", kinds, "--output=name"]).succeeds();
        names.lines().filter(|name| name.contains("sluice")).map(str::to_owned).collect::<Vec<_>>()
    };
    for (chart, own) in [
        (
            "webhook",
            json!({"port": 443, "autoscaling": {"enabled": true}, "networkPolicy": {"apiServerFrom": peers}}),
        ),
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
        assert_eq!(installed.contains("flowschema"), chart != "webhook");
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

#[test]
fn only_requests_for_the_lease_get_the_priority_of_leader_election() {
    let _plane = ControlPlane::api_server("kube-apiserver");
    let home = Namespace::new("flow");
    let install = |chart: &str, values: &str| {
        home.helm(&["upgrade", "--install", chart, &format!("charts/{chart}"), "--set", values]).succeeds()
    };
    let account = |service: &str| format!("system:serviceaccount:{}:{service}", home.name);
    let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", home.name);
    let ordinary = ["service-accounts", "workload-low"];
    for service in ["sluice-reconciler", "sluice-syncer"] {
        let (user, lease) = (account(service), format!("{leases}/{service}"));
        install(service, "");
        for (method, path) in [("GET", &lease), ("PUT", &lease), ("POST", &leases)] {
            until("the schema takes it", || flow(&user, method, path) == [service, "leader-election"]);
        }
        assert_eq!(flow(&user, "GET", &format!("/api/v1/namespaces/{}/secrets/any", home.name)), ordinary);
        assert_eq!(flow(&account("default"), "GET", &lease), ordinary);
    }
    install("sluice-syncer", "flowSchema.enabled=false");
    until("none of Kubernetes' own schemas takes its place", || {
        flow(&account("sluice-syncer"), "PUT", &format!("{leases}/sluice-syncer")) == ordinary
    });
}
