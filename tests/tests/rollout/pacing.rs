//! How many pods move at once, and which.

use sluice_api::condition::Reason;
use sluice_api::pod::Assignment;
use sluice_api::pod_status::Phase;
use sluice_tests::*;

/// Pods whose latest assignment is not confirmed.
fn in_flight(moment: &Moment) -> usize {
    let unconfirmed = moment.live_pods().filter(|pod| {
        Assignment::read(&pod.metadata, "web").is_some_and(|assignment| {
            let report = moment.report("web", pod);
            report.is_none_or(|report| {
                (report.assignment, report.phase) != (assignment.number, Phase::Accepted)
            })
        })
    });
    unconfirmed.count()
}

#[test]
fn canary_reaches_its_share_then_all_then_goes_back_with_no_pod_replaced() {
    let ns = Namespace::new("canary");
    let set = ns.create_set("web", json!({}));
    let pods = ns.deploy(&App::new("web", 10));
    let first = set.wait_ready(10).current_revision;
    let recorder = ns.record();

    // The data changes, and there is no customVersion.
    for (partition, updated) in [(json!("100%"), 0), (json!(15), 0), (json!("33%"), 6), (json!(3), 7)] {
        set.patch(json!({"data": {"config": "v2"}, "updateStrategy": {"partition": partition}}));
        let status = set.wait_ready(updated);
        assert_eq!((status.expected_updated_replicas, status.current_revision), (updated, first));
        assert_eq!(holding(&pods, "config", "v2"), updated as usize);
    }
    set.patch(json!({"updateStrategy": {"partition": 9}}));
    assert_eq!(set.wait_ready(7).expected_updated_replicas, 1, "raising the partition moves no pod back");

    set.patch(json!({"updateStrategy": {"partition": 0}}));
    ns.kubectl(&["wait", "cms/web", "--for=jsonpath={.status.updatedReplicas}=10"]).succeeds();
    ns.kubectl(&["wait", "cms/web", "--for=condition=Ready"]).succeeds();
    assert_ne!(set.wait_reason(Reason::RolledOut).current_revision, first);
    assert_eq!(holding(&pods, "config", "v2"), 10);

    set.patch(json!({"data": {"config": "v1"}}));
    assert_eq!(set.wait_ready(10).current_revision, first);
    assert_eq!(holding(&pods, "config", "v1"), 10);

    assert_eq!(recorder.peak(in_flight), 1);
    let after = ns.pods("app=web");
    assert!(
        after.iter().zip(&pods).all(|(after, before)| after.uid() == before.uid() && after.restarts() == 0)
    );
    assert!(ns.wait_event("PartitionHeld").contains("of 10 pods updated"));
}

#[test]
fn restoring_the_current_content_overrides_partition_and_pause() {
    let ns = Namespace::new("restore");
    let set = ns.create_set("web", json!({"customVersion": "same", "updateStrategy": {"partition": 1}}));
    let pods = ns.deploy(&App::new("web", 3));
    set.patch(json!({"data": {"config": "v2"}}));
    set.wait_ready(2);
    set.patch(json!({"data": {"config": "v3"}, "updateStrategy": {"paused": true}}));
    set.wait_reason(Reason::Paused);
    assert_eq!(holding(&pods, "config", "v2"), 2);

    set.patch(json!({"data": {"config": "v1"}, "updateStrategy": {"partition": 3}}));
    set.wait_ready(3);
    assert_eq!(holding(&pods, "config", "v1"), 3);
}

#[test]
fn going_back_while_a_pod_is_on_its_way_ends_on_the_first_revision() {
    let ns = Namespace::new("aba");
    let set = ns.create_set("web", json!({}));
    let pods = ns.deploy(&App::new("web", 1));
    let first = set.wait_ready(1).current_revision;
    let agent =
        rustix::process::Pid::from_raw(pods[0].pid("sluice-agent").unwrap().try_into().unwrap()).unwrap();

    rustix::process::kill_process(agent, rustix::process::Signal::STOP).unwrap();
    set.patch(json!({"data": {"config": "v2"}}));
    ns.wait_pod(pods[0].name(), "the pod is assigned B", |pod| pod.revision("web") != first);
    set.patch(json!({"data": {"config": "v1"}}));
    ns.wait_pod(pods[0].name(), "the pod is assigned A again", |pod| pod.revision("web") == first);
    assert_eq!(set.status().updated_replicas, 0, "the first confirmation of A is not revived");
    rustix::process::kill_process(agent, rustix::process::Signal::CONT).unwrap();

    set.wait_ready(1);
    assert_eq!((set.reports()[0].assignment, holding(&pods, "config", "v1")), (2, 1));
}

#[test]
fn each_group_has_its_own_partition() {
    let ns = Namespace::new("groups");
    let set = ns.create_set("web", json!({"updateStrategy": {"partition": 1, "matchLabelKeys": ["zone"]}}));
    for index in 0..5 {
        ns.apply(App::new("web", 1).label("zone", "a").pod(&format!("a-{index}")));
        ns.apply(App::new("web", 1).pod(&format!("none-{index}")));
    }
    let pods = ns.ready_pods("app=web", 10);
    set.patch(json!({"data": {"config": "v2"}}));
    assert_eq!(set.wait_ready(8).expected_updated_replicas, 8);
    assert_eq!([holding(&pods[..5], "config", "v2"), holding(&pods[5..], "config", "v2")], [4, 4]);
}

#[test]
fn alone_scaling_up_during_a_canary_keeps_its_share_at_every_moment() {
    let _disruption = Disruption::begin();
    let ns = Namespace::new("burst");
    let set = ns.create_set("web", json!({"updateStrategy": {"partition": "66%"}}));
    ns.deploy(&App::new("web", 3));
    set.patch(json!({"data": {"config": "v2"}}));
    let update = set.wait_ready(1).update_revision;
    let recorder = ns.record();

    ns.scale("web", 30);
    let pods = ns.ready_pods("app=web", 30);
    set.wait_ready(10);
    assert_eq!(holding(&pods, "config", "v2"), 10);
    for moment in recorder.moments() {
        let all = moment.live_pods().count();
        let updated = moment.live_pods().filter(|pod| pod.revision("web") == update).count();
        assert!(updated <= all - (all * 66).div_ceil(100), "{updated} of {all}");
    }
}

#[test]
fn min_ready_seconds_holds_the_next_pod_back() {
    let ns = Namespace::new("min-ready");
    let set = ns.create_set("web", json!({}));
    let pods = ns.deploy(&App::new("web", 2));
    set.wait_ready(2);
    set.patch(json!({"data": {"config": "v2"}, "updateStrategy": {"minReadySeconds": 2}}));
    assert_eq!(set.wait_reason(Reason::RolledOut).updated_ready_replicas, 2);

    let mut assigned: Vec<_> =
        pods.iter().map(|pod| Assignment::read(&ns.pod(pod.name()).metadata, "web").unwrap().at).collect();
    assigned.sort();
    let accepted = set.reports().iter().filter_map(|report| report.since).min().unwrap();
    assert!(assigned[1].duration_since(accepted).as_secs() >= 2, "{assigned:?}, {accepted}");
}
