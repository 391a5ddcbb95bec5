//! Steps, bakes, gates and deadlines, also across a restart of the reconciler.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Pod;
use sluice_api::condition::{Kind, Reason};
use sluice_api::pod::Assignment;
use sluice_api::status::ConfigMapSetStatus;
use sluice_tests::*;

use crate::{assert_has, configs, verifying, version};

fn reached(status: &ConfigMapSetStatus) -> jiff::Timestamp {
    status.step.as_ref().and_then(|step| step.reached_at).unwrap()
}

/// When each pod was last given a revision, in order.
fn assigned(ns: &Namespace) -> Vec<jiff::Timestamp> {
    let pods = ns.pods("app=web");
    let mut times: Vec<_> =
        pods.iter().filter_map(|pod| Some(Assignment::read(&pod.metadata, "web")?.at)).collect();
    times.sort();
    times
}

#[test]
fn step_bakes_then_gate_holds_until_promoted() {
    let ns = Namespace::new("steps");
    let steps = json!([{"pods": 1, "bakeSeconds": 3}, {"pods": "50%", "manual": true}]);
    let set = ns.create_set("web", json!({"updateStrategy": {"steps": steps, "maxUnavailable": "100%"}}));
    let pods = ns.deploy(&App::new("web", 3));
    let recorder = ns.record();
    set.patch(version("v2"));

    let gate = set.wait_reason(Reason::AwaitingPromotion);
    assert_eq!(configs(&pods), ["v1", "v2", "v2"]);
    assert_eq!(
        recorder.peak(|m| m.live_pods().filter(|pod| pod.revision("web") == gate.update_revision).count()),
        2
    );
    let times = assigned(&ns);
    assert!(times[1].duration_since(times[0]) >= SignedDuration::from_secs(3), "{times:?}");
    let shown = ns.plugin(&["status", "web"]).succeeds();
    assert_has(
        &shown,
        &["2 of 3 pods updated", "✓ Step 1", "▸ Step 2", "kubectl sluice promote web", pods[0].name()],
    );

    assert_has(&ns.plugin(&["promote", "web"]).succeeds(), &["step 2 of 2"]);
    assert_eq!(set.wait_ready(3).current_revision, gate.update_revision);

    set.patch(version("v3"));
    set.wait_reason(Reason::AwaitingPromotion);
    assert_eq!(configs(&pods), ["v2", "v3", "v3"], "the old promotion opened the new gate");
}

#[test]
fn deadline_stalls_a_stuck_rollout_without_failing_the_revision() {
    let ns = Namespace::new("deadline");
    let effect = json!({"type": "PostHook", "postHook": {"tcpSocket": {"port": 8081}}});
    let strategy = json!({"progressDeadlineSeconds": 3});
    let set = ns.create_set("web", json!({"effectPolicy": effect, "updateStrategy": strategy}));
    let app = App::new("web", 1).script("until [ -e /open ]; do sleep 0.2; done; httpd -f -p 8081");
    let pods = ns.deploy(&app);
    set.wait_ready(1);
    set.patch(version("v2"));

    assert_has(
        &ns.plugin(&["status", "web", "--watch", "--timeout=2m"]).fails(),
        &["ProgressDeadlineExceeded"],
    );
    let status = set.status();
    assert!(status.is(Kind::Stalled) && status.failed_revision.is_none(), "{status:?}");

    std::fs::write(pods[0].path("main", "/open").unwrap(), "").unwrap();
    assert_eq!(set.wait_ready(1).current_custom_version, "v2");
}

#[test]
fn reapplying_the_manifest_does_not_undo_a_rollback() {
    let ns = Namespace::new("reapply");
    let manifest = |config: &str| {
        let mut spec = verifying();
        api::merge(&mut spec, version(config));
        Set::manifest("web", spec)
    };
    let apply = |config, flags: &[&str]| {
        ns.kubectl(&["apply", "-f", "-"]).args(flags).stdin(manifest(config)).succeeds()
    };
    apply("v1", &[]);
    let set = ns.set("web");
    set.wait_ready(0);
    let pods = ns.deploy(&App::new("web", 2).serving("/etc/app"));
    let recorder = ns.record();

    let is_back = || set.status().failed_revision.is_some() && configs(&pods) == ["v1", "v1"];
    until("the bad change is undone", || !apply("bad", &[]).is_empty() && is_back());
    ns.plugin(&["status", "web", "--watch", "--timeout=2m"]).fails();
    let (failed, settled) = (set.status(), assigned(&ns));
    wait::holds(std::time::Duration::from_secs(4), "it stays undone", || {
        apply("bad", &["--server-side", "--force-conflicts"]);
        is_back() && assigned(&ns) == settled
    });
    assert_eq!(set.status().failure, failed.failure);
    assert_eq!(
        recorder.peak(|m| m.live_pods().filter(|pod| pod.revision("web") == failed.failed_revision).count()),
        1
    );
}

#[test]
fn evicting_the_canary_does_not_blame_the_revision() {
    let ns = Namespace::new("drain");
    let strategy = json!({"steps": [{"pods": 1, "manual": true}], "unhealthySeconds": 2});
    let set = ns.create_set("web", json!({"updateStrategy": strategy}));
    // On its way out, a pod is unready for longer than unhealthySeconds.
    let stop =
        json!({"lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", "killall httpd; sleep 6"]}}}});
    let app = App::new("web", 2)
        .serving("/etc/app")
        .container(stop)
        .spec(json!({"terminationGracePeriodSeconds": 7}));
    ns.deploy(&app);
    set.patch(version("v2"));
    let update = set.wait_reason(Reason::AwaitingPromotion).update_revision;

    let canary = ns.pods("app=web").into_iter().find(|pod| pod.revision("web") == update).unwrap();
    ns.try_evict(canary.name()).unwrap();
    until("the canary is gone", || ns.get::<Pod>(canary.name()).is_none());
    let pods = ns.ready_pods("app=web", 2);
    assert_eq!(set.wait_reason(Reason::AwaitingPromotion).failure, None);
    assert_eq!(configs(&pods), ["v1", "v2"]);
}

#[test]
fn alone_restarting_the_reconciler_neither_restarts_nor_skips_a_bake() {
    let disruption = Disruption::begin();
    let ns = Namespace::new("bake");
    let set = ns.create_set("web", json!({"updateStrategy": {"steps": [{"pods": 1, "bakeSeconds": 3600}]}}));
    let pods = ns.deploy(&App::new("web", 2));
    set.patch(version("v2"));
    let began = reached(&set.wait_reason(Reason::Baking));

    disruption.restart(Service::Reconciler);
    // A status for a new generation can only be the new leader's.
    set.patch(json!({"revisionHistoryLimit": 6}));
    assert_eq!(reached(&set.wait_reason(Reason::Baking)), began);
    assert_eq!(configs(&pods), ["v1", "v2"]);

    let seconds = jiff::Timestamp::now().duration_since(began).as_secs() + 2;
    set.patch(json!({"updateStrategy": {"steps": [{"pods": 1, "bakeSeconds": seconds}]}}));
    set.wait_ready(2);
    assert!(assigned(&ns)[1].duration_since(began).as_secs() >= seconds);
}
