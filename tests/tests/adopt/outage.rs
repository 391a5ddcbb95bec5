//! What needs other settings than the default, and P11: with Sluice down, adopted workloads are plain Kubernetes.

use super::*;

/// In place of any flag of that name.
fn set_flag(service: Service, flag: &str) {
    let mut deployment = api::get(&service.deployment()).unwrap().body;
    let mut flags: Vec<String> =
        serde_json::from_value(deployment["spec"]["template"]["spec"]["containers"][0]["args"].take())
            .unwrap();
    flags.retain(|other| other.split('=').next() != flag.split('=').next());
    flags.push(flag.into());
    let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/args", "value": flags}]);
    api::patch(&service.deployment(), &patch).unwrap();
}

/// Scales `web` up by one, and returns what the new pod reads.
#[track_caller]
fn one_more(ns: &Namespace) -> Vec<String> {
    let before = ns.pods("app=web");
    ns.scale("web", before.len() + 1);
    reads(
        wait_pods(ns, "app=web", before.len() + 1)
            .iter()
            .find(|pod| !uids(&before).contains(pod.uid()))
            .unwrap(),
    )
}

/// Gives `web` a new template and config, and waits until its one pod runs that.
#[track_caller]
fn rolls(ns: &Namespace, version: &str) -> Vec<String> {
    ns.apply(config_map("web", json!({"config": version})));
    ns.apply(mounts_its_source("web", 1).annotation("checksum/config", version));
    reads(&wait_running(ns, &[version])[0])
}

#[test]
fn alone_with_the_webhook_or_the_reconciler_down_adopted_workloads_start_scale_and_roll() {
    let disruption = Disruption::begin();
    let ns = adopted("outage");
    // Its namespace's other pods have to wait for the webhook.
    ns.create_set("written", json!({}));
    assert_eq!(rolls(&ns, "v1"), ["web@"]);
    until("the adopted workload is named", || {
        api::get(MUTATING).unwrap().body.to_string().contains(&format!("{}/ReplicaSet/web", ns.name))
    });

    disruption.scale(Service::Reconciler, 0);
    assert_eq!(one_more(&ns), ["web@"]);
    set_flag(Service::Webhook, "--leaderless-seconds=1");
    Service::Webhook.wait_settled();
    assert_eq!(one_more(&ns), ["web"]);
    assert_eq!(rolls(&ns, "v2"), ["web"]);

    disruption.scale(Service::Webhook, 0);
    ns.refused(App::new("written", 1).pod("written")).assert_mentions(&["pods.sluice.dev"]);
    assert_eq!(rolls(&ns, "v3"), ["web"]);
    assert_eq!(one_more(&ns), ["web"]);
    wait_running(&ns, &["v3", "v3"]);
}

#[test]
fn alone_kube_system_and_reloaders_workloads_are_adopted_once_their_values_are_set() {
    let _disruption = Disruption::begin();
    let name = format!("dns-{:05x}", fastrand::u32(..1 << 20));
    let in_system = |kind: &str, more: &str| {
        format!(
            "/{}/namespaces/kube-system/{kind}{more}",
            if kind == "deployments" { "apis/apps/v1" } else { "api/v1" }
        )
    };
    let system_reads = || -> Vec<_> {
        let pods =
            api::get(&in_system("pods", &format!("?labelSelector=app%3D{name}"))).unwrap().body["items"]
                .take();
        serde_json::from_value::<Vec<Pod>>(pods).unwrap().iter().flat_map(reads).collect()
    };
    api::apply(None, "kube-system", &config_map(&name, json!({"config": "v1"}))).unwrap();
    api::apply(None, "kube-system", &idle(&name, 1).annotation(names::AUTO, "true").workload("Deployment"))
        .unwrap();
    until("the workload is told why it has no set", || {
        api::get(&in_system("events", "")).unwrap().body.to_string().contains("adoptKubeSystem")
    });
    assert_eq!(eventually("it has a pod", || system_reads().pop()), name);

    let ns = Namespace::new("reloader");
    for source in ["web", "flags-a", "other"] {
        ns.apply(config_map(source, json!({"config": "v1"})));
    }
    let mut workload =
        mounts_its_source("web", 1).annotation(names::BAKE_SECONDS, "0").workload("Deployment");
    workload["metadata"]["annotations"] = json!({"configmap.reloader.stakater.com/reload": "web, flags-.*"});
    ns.apply(workload);
    assert_eq!(reads(&wait_running(&ns, &["v1"])[0]), ["web"]);

    set_flag(Service::Syncer, "--adopt-kube-system");
    set_flag(Service::Reconciler, "--honor-reloader-annotations");
    [Service::Syncer, Service::Reconciler].into_iter().for_each(Service::wait_settled);
    let system_set = format!("/apis/sluice.dev/v1alpha1/namespaces/kube-system/configmapsets/{name}");
    until("the set has a revision", || {
        api::get(&system_set).is_ok_and(|set| set.body["status"]["currentRevision"].is_string())
    });
    api::patch(&in_system("deployments", &format!("/{name}/scale")), &json!({"spec": {"replicas": 2}}))
        .unwrap();
    until("the new pod is covered", || system_reads().contains(&format!("{name}@")));
    api::delete(&in_system("deployments", &format!("/{name}"))).unwrap();
    api::delete(&in_system("configmaps", &format!("/{name}"))).unwrap();

    wait_sources(&ns, "web", &["web", "flags-a"]);
    let set = ns.set("web");
    // The second time, the pod is a covered one that does not refer to the source.
    for version in ["v2", "v3"] {
        let before =
            (set.wait("the set is Ready", |status| status.is(Kind::Ready)).current_revision, ns.pods(""));
        ns.apply(config_map("flags-a", json!({"config": version})));
        set.wait("the edit is current", |status| {
            status.current_revision != before.0 && status.is(Kind::Ready)
        });
        assert_ne!(uids(&wait_running(&ns, &["v1"])), uids(&before.1));
    }
}

#[test]
fn alone_pod_that_surges_back_to_the_current_revision_outlasts_a_successor_that_is_not_covered() {
    let disruption = Disruption::begin();
    let ns = adopted("surge-back");
    ns.apply(config_map("web", json!({"config": "v1"})));
    ns.deploy(&mounts_its_source("web", 1).annotation(names::BAKE_SECONDS, "3600"));
    let set = ns.set("web");
    set.wait_ready(1);
    ns.apply(config_map("web", json!({"config": "v2"})));
    set.wait_reason(Reason::Baking);
    ns.delete::<Pod>(ns.pods(names::DETACHED)[0].name());
    let canary = wait_running(&ns, &["v2"]).remove(0);

    disruption.scale(Service::Webhook, 0);
    let _no_pod_starts = Node::first().cordon();
    ns.apply(config_map("web", json!({"config": "v1"})));
    let is_leaving = || ns.get::<Pod>(canary.name()).is_none_or(|pod| pod.is_terminating());
    set.wait("the successor is judged", |status| {
        status.reason(Kind::Ready) == Some(Reason::PodNotReplaced) || is_leaving()
    });
    assert!(!is_leaving());
}

#[test]
fn alone_pod_that_no_hub_can_make_a_checksums_canary_reads_the_edit_live() {
    let disruption = Disruption::begin();
    let ns = adopted("no-canary");
    assert_eq!(rolls(&ns, "v1"), ["web@"]);
    let set = ns.set("web");
    set.wait_ready(1);
    ns.apply(config_map("web", json!({"config": "crash"})));
    ns.apply(mounts_its_source("web", 1).annotation("checksum/config", "crash"));
    let status = set.wait("the canary has failed", |status| status.failure.is_some());
    let before = wait_pods(&ns, "app=web", 2);
    let canary = before.iter().find(|pod| pod.revision("web") == status.failed_revision).unwrap();

    disruption.scale(Service::Reconciler, 0);
    until("the canary's claim has lapsed, which takes 2 s", || {
        let claimed = status.templates[0].trial.as_ref().and_then(|trial| trial.claimed_at).unwrap();
        jiff::Timestamp::now().duration_since(claimed).as_secs() > 2
    });
    ns.delete::<Pod>(canary.name());
    let next = eventually("it has a successor", || {
        ns.pods("app=web").into_iter().find(|pod| !uids(&before).contains(pod.uid()))
    });
    assert_eq!(reads(&next), ["web"]);
}
