//! What happens to a canary.

use rustix::process::{Pid, Signal, kill_process};

use super::*;

for_both!(
    crash_at_once_hurts_one_pod_and_leaves_its_evidence,
    crash_late_in_the_bake_starts_it_again_and_a_second_fails_the_revision,
    failing_backend_holds_a_good_canary,
);

const LONG_BAKE: Settings = Settings { bake: 600, ..USUAL };

fn bake_began(status: &ConfigMapSetStatus) -> Option<jiff::Timestamp> {
    status.step.as_ref()?.reached_at.filter(|_| status.reason(Kind::Ready) == Some(Reason::Baking))
}

/// A crash counts from the second after the one in which the bake began.
fn in_the_bake(shop: &Shop) -> jiff::Timestamp {
    let began = bake_began(&shop.set().wait_reason(Reason::Baking)).unwrap();
    until("the bake's first second is over", || jiff::Timestamp::now().as_second() > began.as_second());
    began
}

fn crash_at_once_hurts_one_pod_and_leaves_its_evidence(flavor: Flavor) {
    let shop = Shop::open(flavor, LONG_BAKE);
    let recorder = shop.ns.record();
    shop.edit("crash");
    let evidence = shop.wait_undone(Reason::CrashLooping, "v1/p1").failure.unwrap().evidence.unwrap();
    assert_eq!(crashed(&recorder), [evidence.uid.clone()].into());
    assert_eq!(
        (evidence.container.as_deref(), evidence.exit_code, evidence.reason.as_deref()),
        (Some("main"), Some(3), Some("Error"))
    );

    let (event, history) =
        (shop.ns.wait_event("CrashLooping"), shop.ns.plugin(&["history", "web"]).succeeds());
    let facts = [format!("container main of pod {}", evidence.pod), "(exit code 3, Error)".into()];
    assert!(facts.iter().all(|fact| event.contains(fact) && history.contains(fact)), "{event}\n{history}");
    let command = format!("kubectl logs -n {} {} -c main --previous", shop.ns.name, evidence.pod);
    assert!(event.contains(&command), "{event}");
    if flavor == Flavor::Agent {
        assert!(history.contains(&command), "{history}");
        assert!(Program::new("sh").args(&["-c", &command]).succeeds().contains("in the log"));
    } else {
        until("the pod is gone, and so is the command", || {
            let history = shop.ns.plugin(&["history", "web"]).succeeds();
            !history.contains("kubectl logs") && !message(&shop.set().status()).contains("kubectl logs")
        });
    }
    let recorded = shop.ns.kubectl(&["get", "cms,configmaps,events", "-o", "yaml"]).succeeds();
    assert!(!format!("{recorded}{:?}", statuses(&recorder)).contains("in the log"));
}

fn crash_late_in_the_bake_starts_it_again_and_a_second_fails_the_revision(flavor: Flavor) {
    let shop = Shop::open(flavor, LONG_BAKE);
    let recorder = shop.ns.record();
    shop.edit("v2");
    let first = in_the_bake(&shop);
    shop.switch("once", true);
    let again = shop.set().wait("the bake starts again", |status| bake_began(status) > Some(first));
    assert!(message(&again).contains("crashed on it (exit code 3"), "{}", message(&again));
    in_the_bake(&shop);
    shop.switch("once", true);
    shop.wait_undone(Reason::CrashLooping, "v1/p1");
    assert_eq!(crashed(&recorder).len(), 1);
}

fn failing_backend_holds_a_good_canary(flavor: Flavor) {
    // With one replica, the pod that the canary replaces is the one to compare with.
    let shop =
        Shop::open(flavor, Settings { pods: if flavor == Flavor::Adopted { 1 } else { 2 }, ..LONG_BAKE });
    let recorder = shop.ns.record();
    shop.edit("v2");
    let first = in_the_bake(&shop);
    shop.switch("down", true);
    shop.set().wait("the outage has outlasted unhealthySeconds", |status| {
        status.reason(Kind::Ready) == Some(Reason::OutageElsewhere)
            && status.failed_replicas == status.replicas
    });
    assert!(shop.ns.plugin(&["doctor"]).fails().contains("the cause is elsewhere"));
    shop.switch("down", false);
    shop.set().wait("the bake starts again", |status| bake_began(status) > Some(first));
    shop.ns.plugin(&["promote", "web"]).succeeds();
    shop.wait_running("v2/p1");
    assert!(statuses(&recorder).iter().all(|status| status.failure.is_none()));
}

/// Both flavors share a test that has the cluster to itself.
fn both(settings: Settings, config: &str) -> [(Shop, Recorder, jiff::Timestamp); 2] {
    let shops = [Flavor::Adopted, Flavor::Agent].map(|flavor| Shop::open(flavor, settings));
    let recorded = shops.map(|shop| (shop.ns.record(), shop));
    recorded.iter().for_each(|(_, shop)| shop.edit(config));
    recorded.map(|(recorder, shop)| {
        let began = in_the_bake(&shop);
        (shop, recorder, began)
    })
}

/// Does to the pods that run `v2` what the node controller does to those of a node that has gone silent.
fn silence(disruption: &Disruption, shops: [&Shop; 2]) {
    disruption.freezing_kubelet(|| {
        for (shop, pod) in
            shops.iter().flat_map(|shop| shop.ns.pods("").into_iter().map(move |pod| (shop, pod)))
        {
            let conditions = pod.status.as_ref().and_then(|status| status.conditions.as_ref()).unwrap();
            let ready = conditions.iter().position(|it| it.type_ == "Ready").unwrap();
            let unready =
                json!({"type": "Ready", "status": "False", "lastTransitionTime": jiff::Timestamp::now()});
            let patch =
                json!([{"op": "replace", "path": format!("/status/conditions/{ready}"), "value": unready}]);
            if loaded(&pod) == "v2/p1" {
                api::patch(&format!("{}/status", shop.ns.path::<Pod>(pod.name())), &patch).unwrap();
            }
        }
        for shop in shops {
            shop.set().wait("the silence has outlasted unhealthySeconds", |status| {
                status
                    .condition(Kind::PodsHealthy)
                    .is_some_and(|it| it.message.contains("its node is silent"))
            });
        }
    });
}

#[test]
fn alone_silent_node_neither_fails_a_canary_nor_a_revision_on_probation() {
    let disruption = Disruption::begin();
    let all = both(Settings { unhealthy: 5, pods: 1, ..LONG_BAKE }, "v2");
    let shops = all.each_ref().map(|(shop, ..)| shop);
    silence(&disruption, shops);
    for (shop, _, first) in &all {
        shop.set().wait("the bake starts again", |status| bake_began(status) > Some(*first));
        shop.ns.plugin(&["promote", "web"]).succeeds();
        shop.set().wait_reason(Reason::RolledOut);
        shop.wait_running("v2/p1");
    }
    silence(&disruption, shops);
    let mut seen = all.iter().flat_map(|(_, recorder, _)| statuses(recorder));
    assert!(seen.all(|status| status.failure.is_none() && status.comparison.is_none()));
}

#[test]
fn alone_next_leader_undoes_a_canary_that_failed_as_the_last_one_died() {
    let _disruption = Disruption::begin();
    let all = both(Settings { unhealthy: 5, ..LONG_BAKE }, "late");
    let [leader] = &Service::Reconciler.pods()[..] else { panic!("the test cluster has one reconciler") };
    let process = leader.pid(&leader.spec.as_ref().unwrap().containers[0].name).unwrap();
    all.iter().for_each(|(shop, ..)| shop.switch("lit", true));
    kill_process(Pid::from_raw(process.cast_signed()).unwrap(), Signal::KILL).unwrap();
    api::delete(&format!("/api/v1/namespaces/{SYSTEM}/pods/{}", leader.name())).unwrap();
    for (shop, recorder, _) in &all {
        shop.wait_undone(Reason::CrashLooping, "v1/p1");
        assert_eq!(crashed(recorder).len(), 1);
    }
}
