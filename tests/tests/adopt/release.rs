//! Config and template together, also for sets that a user wrote.

use k8s_openapi::api::batch::v1::Job;
use sluice_tests::traffic::Traffic;

use super::upgrades::Release;
use super::*;

/// A `HotUpdate` set of the ConfigMap `name`, whose edits never settle by themselves.
fn written<'a>(ns: &'a Namespace, name: &str) -> Set<'a> {
    let sources = json!([{"configMapRef": {"name": name}, "optional": true}]);
    ns.create_set(name, json!({"data": null, "dataFrom": sources, "settleSeconds": 3600}))
}

#[test]
fn new_key_that_the_config_and_the_volumes_items_both_name_fails_no_request() {
    let ns = Namespace::new("zones");
    let set = written(&ns, "web");
    let mut release = Release { ns: &ns, values: json!({"replicas": 2, "zones": ["old"]}) };
    release.upgrade(json!({}), &["--wait"]).succeeds();
    set.wait_ready(2);
    let (traffic, recorder) = (Traffic::start(ns.service_address("web", 8080), "/loaded"), ns.record());
    release.upgrade(json!({"zones": ["new"]}), &["--wait"]).succeeds();
    wait_running(&ns, &["one v1 new"; 2]);
    assert_eq!(set.wait_reason(Reason::RolledOut).updated_replicas, 2);
    assert_eq!(traffic.finish().failures, [""; 0]);
    let is_disturbed =
        |pod: &Pod| pod.restarts() > 0 || sluice_api::pod::Assignment::read(&pod.metadata, "web").is_some();
    assert_eq!(recorder.peak(|moment| moment.live_pods().filter(|pod| is_disturbed(pod)).count()), 0);
    assert!(ns.events().iter().all(|event| event.reason.as_deref() != Some("FailedCreate")));
    wait_event_on(&ns, "Deployment", Reason::RolledOut, "ConfigMapSet web");
}

#[test]
fn config_that_has_failed_on_the_old_image_goes_through_with_the_new_one() {
    let ns = adopted("early");
    let mut release = Release { ns: &ns, values: json!({}) };
    release.upgrade(json!({}), &["--wait"]).succeeds();
    let set = ns.set("web");
    set.wait_ready(1);
    ns.patch::<ConfigMap>("web", json!({"data": {"config": "two v1"}}));
    set.wait_reason(Reason::CrashLooping);
    release.upgrade(json!({"format": "two"}), &["--wait"]).succeeds();
    assert_eq!(wait_running(&ns, &["two v1"])[0].restarts(), 0);
    assert_eq!(set.wait_reason(Reason::RolledOut).failure, None);
}

#[test]
fn deployment_that_is_applied_before_its_config_map_is_released_with_it() {
    let ns = adopted("order");
    let apply = |format: &str, files: [&str; 2]| {
        // As an ordinary edit, it would hold the second pod back for the bake.
        let values = json!({"replicas": 2, "format": format, "annotations": {names::BAKE_SECONDS: "3600"}});
        let rendered = files.map(|file| {
            let only = format!("--show-only=templates/{file}.yaml");
            ns.helm(&["template", "web", "tests/charts/app", &only, "--values=-"]).stdin(&values).succeeds()
        });
        ns.kubectl(&["apply", "--filename=-"]).stdin(rendered.join("\n")).succeeds();
    };
    apply("one", ["configmap", "deployment"]);
    wait_running(&ns, &["one v1"; 2]);
    apply("two", ["deployment", "configmap"]);
    wait_running(&ns, &["two v1"; 2]);
    ns.set("web").wait_reason(Reason::RolledOut);
}

#[test]
fn broken_release_is_reported_and_a_pod_of_the_old_template_comes_back_on_the_old_config() {
    let ns = adopted("broken-release");
    let mut release = Release { ns: &ns, values: json!({"annotations": {names::BAKE_SECONDS: "0"}}) };
    release.upgrade(json!({}), &["--wait"]).succeeds();
    let (set, old) = (ns.set("web"), ns.pods("").remove(0));
    release.upgrade(json!({"format": "two", "text": "crash"}), &[]).succeeds();
    let status = set.wait_reason(Reason::ReleaseFailed);
    ns.delete::<Pod>(old.name());
    until("the old template has a pod again", || {
        ns.pods("").iter().any(|pod| pod.is_ready() && loaded(pod) == "one v1")
    });
    assert_eq!(ns.pods("").iter().filter(|pod| pod.revision("web") == status.update_revision).count(), 1);

    ns.apply(config_map("web", json!({"config": "two v2"})));
    wait_running(&ns, &["two v2"]);
    set.wait_reason(Reason::RolledOut);
}

#[test]
fn checksum_has_one_canary_which_a_deployment_keeps_until_its_progress_deadline() {
    let ns = adopted("deadline");
    let mut release = Release { ns: &ns, values: json!({"replicas": 2}) };
    release.upgrade(json!({}), &["--wait"]).succeeds();
    let set = ns.set("web");
    set.wait_ready(2);
    release.upgrade(json!({"text": "v2"}), &["--wait"]).succeeds();
    set.wait_reason(Reason::Baking);
    wait_running(&ns, &["one v1", "one v2"]);

    release.upgrade(json!({"text": "crash"}), &[]).succeeds();
    let status = set.wait("the canary is kept", |status| {
        status.failure.is_some() && message(status).contains("progress deadline")
    });
    let canaries = || {
        Vec::from_iter(ns.pods("").into_iter().filter(|pod| pod.revision("web") == status.failed_revision))
    };
    let [canary] = &canaries()[..] else { panic!("there is not just one canary") };
    ns.try_evict(canary.name()).unwrap();
    wait_pods(&ns, "", 3);
    assert!(matches!(&canaries()[..], [next] if next.uid() != canary.uid()));
    ns.patch::<Deployment>("web", json!({"spec": {"progressDeadlineSeconds": 1}}));
    wait_running(&ns, &["one v1", "one v1"]);
}

#[test]
fn hook_job_reads_its_own_releases_config_and_a_cron_job_the_current_one() {
    let ns = Namespace::new("hook");
    let mut release = Release { ns: &ns, values: json!({"migration": true, "replicas": 0}) };
    release.upgrade(json!({}), &[]).succeeds();
    let set = written(&ns, "migration");
    // With a step and no running pod, no edit ever becomes current.
    set.patch(json!({"updateStrategy": {"steps": [{"pods": 1}]}}));
    release.upgrade(json!({"text": "v2"}), &[]).succeeds();
    let pod = ns.pods("app=migration").remove(0);
    assert_eq!((pod.logs("main").trim(), pod.revision("migration")), ("v2", set.status().update_revision));

    let mut template = json!(ns.get::<Job>("migration").unwrap().spec.unwrap().template);
    template["metadata"] = json!({"labels": {"app": "migration", "by": "cron"}});
    let spec =
        json!({"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": {"spec": {"template": template}}});
    ns.apply(
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "yearly"}, "spec": spec}),
    );
    ns.kubectl(&["create", "job", "now", "--from=cronjob/yearly"]).succeeds();
    let status = set.status();
    assert_ne!(status.current_revision, status.update_revision);
    assert_eq!(wait_pods(&ns, "by=cron", 1)[0].revision("migration"), status.current_revision);
}
