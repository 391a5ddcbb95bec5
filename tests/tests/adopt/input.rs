//! Annotations as people type them, and sources that are not as they should be.

use k8s_openapi::api::core::v1::ResourceQuota;

use super::*;

#[test]
fn mistakes_get_a_warning_and_an_event_with_the_fix_and_refuse_nothing() {
    let ns = Namespace::new("typos");
    ns.apply(config_map("web", json!({"config": "v1"})));
    let mut workload = idle("web", 1).annotation(names::EFFECT, "reload").workload("Deployment");
    workload["metadata"]["annotations"] = json!({names::AUTO: "True", "sluice.dev/bake-second": "5"});
    let warnings = ns.apply(workload).warnings.concat();
    for fix in ["write sluice.dev/bake-seconds", "write Replace, ReStart, HotUpdate or a profile"] {
        assert!(warnings.contains(fix), "{warnings}");
        wait_event_on(&ns, "Deployment", Reason::InvalidAnnotation, fix);
    }
    assert_eq!(reads(&wait_pods(&ns, "", 1)[0]), ["web@"]);

    let labelled = ns.kubectl(&["label", "namespace", &ns.name, "sluice.dev/auto=ture"]).output();
    assert!(labelled.code == 0 && labelled.stderr.contains(r#"write "true" or "false""#), "{labelled:?}");
    wait_event_on(&ns, "Namespace", Reason::InvalidAnnotation, "ture");
}

#[test]
fn pod_whose_source_is_missing_waits_for_it_as_it_would_without_sluice() {
    let ns = adopted("missing");
    ns.apply(mounts_its_source("web", 1));
    assert_eq!(reads(&wait_pods(&ns, "", 1)[0]), ["web"]);
    let status = ns.set("web").wait("the pod is counted", |status| status.uninjected_replicas == 1);
    assert!(status.condition(Kind::PodsInjected).unwrap().message.contains("a source or key was missing"));
    annotate(&ns, "web", names::BAKE_SECONDS, json!("0"));
    ns.apply(config_map("web", json!({"config": "v1"})));
    ns.set("web")
        .wait("the pod is covered", |status| status.uninjected_replicas == 0 && status.is(Kind::Ready));
    assert_eq!(reads(&wait_running(&ns, &["v1"])[0]), ["web@"]);
}

#[test]
fn source_that_is_deleted_under_a_live_pod_takes_no_pod_away() {
    let ns = Namespace::new("deleted");
    ns.apply(config_map("web", json!({"config": "v1"})));
    ns.apply(idle("web", 1).workload("StatefulSet"));
    let pod = wait_pods(&ns, "", 1).remove(0);
    ns.kubectl(&["annotate", "statefulset", "web", "sluice.dev/auto=true"]).succeeds();
    let current = ns.set("web").wait_ready(0).current_revision;
    ns.delete::<ConfigMap>("web");
    let status = ns.set("web").wait_reason(Reason::FileMissing);
    assert!(message(&status).contains("cannot start without ConfigMap web"), "{status:?}");
    assert_eq!(
        (status.update_revision, ns.pod("web-0").revision("web"), ns.pod("web-0").uid()),
        (current, None, pod.uid())
    );
}

#[test]
fn pod_whose_source_cannot_be_copied_reads_it_live() {
    let ns = adopted("quota");
    ns.apply(secret("login", json!({"PASSWORD": "p"})));
    ns.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: few}, spec: {hard: {secrets: '1'}}}");
    until("the quota is in force", || {
        ns.get::<ResourceQuota>("few").and_then(|it| it.status?.used).is_some()
    });
    ns.apply(idle("web", 1).container(json!({"envFrom": [{"secretRef": {"name": "login"}}]})));
    assert_eq!(reads(&wait_pods(&ns, "", 1)[0]), ["login", "web"]);
    let status = ns.set("web").wait("the pod is counted", |status| status.uninjected_replicas == 1);
    assert!(message(&status).contains("exceeded quota"), "{status:?}");
}

#[test]
fn new_set_is_in_progress_and_one_that_can_reach_no_pod_is_warned_about() {
    let ns = Namespace::new("unreached");
    let applied = ns.apply(Set::manifest("web", json!({})));
    assert_eq!(applied.objects[0]["status"]["observedGeneration"], 0);
    assert!(applied.warnings.concat().contains("matches no workload or pod"), "{:?}", applied.warnings);
    ns.apply(App::new("other", 0));
    let restarting = json!({"effectPolicy": {"type": "ReStart"}});
    assert_eq!(ns.apply(Set::manifest("other", restarting)).warnings, [""; 0]);
    let path = "/apis/sluice.dev/v1alpha1/namespaces/kube-system/configmapsets?dryRun=All";
    let warnings = api::post(path, &Set::manifest("web", json!({}))).unwrap().warnings;
    assert!(warnings.concat().contains("adoptKubeSystem"), "{warnings:?}");
}
