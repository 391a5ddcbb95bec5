//! The webhook configurations and the CA bundles, as the syncer keeps them.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, ResourceQuota};
use sluice_api::ConfigMapSet;
use sluice_tests::*;

use crate::site::{Site, admit_set, published_bundle, registered_bundle};

fn create_pod(namespace: &str, metadata: Value) -> api::Result {
    let mut pod = json!({"metadata": {"generateName": "probe-"}, "spec": {
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{"name": "main", "image": "none", "securityContext": {
            "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
        }}],
    }});
    api::merge(&mut pod["metadata"], metadata);
    api::post(&format!("/api/v1/namespaces/{namespace}/pods"), &pod)
}

/// No webhook runs in this test, so a pod is refused exactly when it is sent to an entry that fails closed.
#[test]
fn webhook_that_is_down_blocks_only_pods_that_need_it_and_nothing_once_uninstalled() {
    let site = Site::with(&[]);
    let [holding, other, excluded] = ["holding", "other", "excluded"].map(Namespace::new);
    for namespace in [&holding, &excluded, &site.home] {
        namespace.apply(Set::manifest("web", json!({})));
    }
    site.install("syncer", json!({"excludedNamespaces": [excluded.name]}));
    let _syncer = site.start("syncer", &[]);
    eventually("the bundle is published", || published_bundle(&holding));
    assert!(api::get(MUTATING).is_err(), "there is no webhook to register yet");

    let is_blocked = || {
        create_pod(&holding.name, json!({}))
            .is_err_and(|refusal| refusal.message.contains("selected.pods.sluice.dev"))
    };
    site.install("webhook", json!({}));
    until("pods wait where there is a set", is_blocked);
    let requires = json!({"annotations": {"sluice.dev/require": "web"}});
    create_pod(&other.name, requires.clone()).unwrap_err().assert_mentions(&["required.pods.sluice.dev"]);
    for (namespace, metadata) in [
        (other.name.as_str(), json!({})),
        (&other.name, json!({"annotations": {"unrelated": "yes"}})),
        (&holding.name, json!({"labels": {"sluice.dev/inject": "false"}})),
        (&excluded.name, requires.clone()),
        (&site.home.name, requires.clone()),
        ("kube-system", requires),
    ] {
        create_pod(namespace, metadata).unwrap();
    }

    let injected = json!({"labels": {"sluice.dev/injected": "true", "sluice.dev/inject": null}});
    let pod = create_pod(&holding.name, json!({"labels": {"sluice.dev/inject": "false"}})).unwrap().body;
    let path =
        format!("/api/v1/namespaces/{}/pods/{}", holding.name, pod["metadata"]["name"].as_str().unwrap());
    api::patch(&path, &json!({"metadata": injected})).unwrap();
    api::delete(&path).expect("the guard fails open");
    holding.patch::<ConfigMapSet>("web", json!({"metadata": {"annotations": {"note": "metadata passes"}}}));
    holding
        .set("web")
        .try_patch(json!({"data": {"config": "v2"}}))
        .unwrap_err()
        .assert_mentions(&["sets.sluice.dev"]);
    admit_set(&excluded, json!({})).unwrap_err().assert_mentions(&["sets.sluice.dev"]);

    let is_withdrawn = || api::get(MUTATING).is_err() && api::get(VALIDATING).is_err();
    site.uninstall("webhook");
    until("the webhook is withdrawn", || is_withdrawn() && create_pod(&holding.name, json!({})).is_ok());
    site.install("webhook", json!({}));
    until("it is registered again", is_blocked);
    site.uninstall("syncer");
    until("the webhook is withdrawn", || is_withdrawn() && create_pod(&holding.name, json!({})).is_ok());
    assert!(published_bundle(&holding).is_some() && site.secret("sluice-hub-tls", "tls.key").is_some());
    holding.remove();
}

#[test]
fn webhook_behind_a_url_fails_no_admission_in_upgrades_and_is_withdrawn_with_its_chart() {
    let site = Site::with(&[("webhook", json!({}))]);
    let (_webhook, address) = site.start_webhook();
    let values = json!({"webhookUrl": format!("https://{address}")});
    site.install("syncer", values.clone());
    let _syncer = site.start("syncer", &[]);
    let app = Namespace::new("app");
    let overlapping =
        json!({"containers": [{"name": "main", "mountPath": "/a"}, {"name": "main", "mountPath": "/a"}]});
    let is_asked = || {
        admit_set(&app, overlapping.clone())
            .is_err_and(|refusal| refusal.message.contains("denied the request"))
    };
    until("the API server asks the webhook", || is_asked() && admit_set(&app, json!({})).is_ok());

    for (chart, values) in [("syncer", values), ("webhook", json!({"replicas": 3}))] {
        let upgrade = site.installing(chart, values);
        std::thread::scope(|scope| {
            let upgrade = scope.spawn(|| upgrade.succeeds());
            while !upgrade.is_finished() {
                assert!(is_asked());
                admit_set(&app, json!({})).unwrap();
            }
        });
    }

    site.uninstall("webhook");
    until("the URL is no longer called", || admit_set(&app, overlapping.clone()).is_ok());
    site.install("webhook", json!({}));
    until("it is called again", is_asked);
}

#[test]
fn damage_is_repaired_and_nothing_else_is_written() {
    let site = Site::with(&[("webhook", json!({})), ("syncer", json!({}))]);
    let app = Namespace::new("app");
    let mut set = Set::manifest("web", json!({}));
    set["metadata"]["labels"] = json!({"app.kubernetes.io/instance": "argo"});
    app.apply(set);
    let syncer = site.start("syncer", &[]);
    let bundle = Some(eventually("there is a CA", || site.secret("sluice-ca", "ca.crt")));
    let state =
        || [MUTATING, VALIDATING].map(|path| api::get(path).ok().map(|reply| reply.body["webhooks"].clone()));
    let is_published = || {
        [MUTATING, VALIDATING].iter().all(|path| registered_bundle(path) == bundle)
            && published_bundle(&app) == bundle
            && site.secret("sluice-hub-tls", "ca.crt") == bundle
    };
    until("everything is published", is_published);
    let sound = state();

    let (map, secret) = (app.path::<ConfigMap>("sluice-ca-bundle"), site.secret_path("sluice-hub-tls"));
    for (path, patch) in [
        (MUTATING, json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}])),
        (VALIDATING, json!([{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Ignore"}])),
        (&map, json!({"data": {"ca.crt": "junk"}})),
        (&secret, json!({"data": {"ca.crt": null}})),
    ] {
        let labels = api::patch(path, &patch).unwrap().body["metadata"]["labels"].take();
        assert!(labels["app.kubernetes.io/instance"].is_null(), "{path} could be pruned");
        until("the edit is undone", || is_published() && state() == sound);
        api::delete(path).unwrap();
        until("the object is back", || is_published() && state() == sound);
    }

    site.install("syncer", json!({}));
    site.install("webhook", json!({"replicas": 3}));
    let writes = syncer.metric("sluice_syncer_writes_total");
    let reads = syncer.metric("sluice_api_requests_total{verb=\"get\"");
    let nudge = json!({"metadata": {"annotations": {"someone": "else"}}});
    for path in [MUTATING, VALIDATING, &map, &secret] {
        api::patch(path, &nudge).unwrap();
    }
    until("the syncer has looked", || syncer.metric("sluice_api_requests_total{verb=\"get\"") > reads + 5.0);
    wait::holds(Duration::from_secs(2), "it writes nothing", || {
        syncer.metric("sluice_syncer_writes_total") == writes
    });
    assert!(writes > 0.0 && state() == sound);
    assert_eq!(syncer.metric("sluice_syncer_failures_total"), 0.0);
}

#[test]
fn bundle_outlives_its_set_while_pods_remain_and_a_refusal_holds_up_no_other() {
    let site = Site::with(&[("syncer", json!({"certificates": {"rotationWaitSeconds": 1}}))]);
    let [full, in_use, vacant] = ["full", "in-use", "vacant"].map(Namespace::new);
    full.apply(
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {configmaps: '0'}}}",
    );
    until("the quota is in force", || {
        api::post(&full.path::<ConfigMap>(""), &json!({"metadata": {"generateName": "probe-"}})).is_err()
    });
    for namespace in [&full, &in_use, &vacant] {
        namespace.apply(Set::manifest("web", json!({})));
    }
    in_use.apply(
        "{apiVersion: sluice.dev/v1alpha1, kind: ConfigMapSetPodStatus, metadata: {name: web-0}, spec: {setName: web, podUid: u}}",
    );
    let syncer = site.start("syncer", &[]);
    let first =
        eventually("the bundles are published", || published_bundle(&in_use).and(published_bundle(&vacant)));
    until("the refusal is counted", || syncer.metric("sluice_syncer_stale_bundles") == 1.0);

    in_use.delete::<ConfigMapSet>("web");
    vacant.delete::<ConfigMapSet>("web");
    site.home.kubectl(&["annotate", "secret", "sluice-ca", "sluice.dev/rotate=staged"]).succeeds();
    until("the rotation has reached the pods", || {
        published_bundle(&in_use).is_some_and(|bundle| !bundle.contains(&first))
    });
    full.delete::<ResourceQuota>("none");
    eventually("the refused bundle is published", || published_bundle(&full));
    until("the unused bundle is gone", || published_bundle(&vacant).is_none());
    wait::holds(Duration::from_secs(1), "the used one stays", || published_bundle(&in_use).is_some());
}
