//! What `kubectl sluice doctor` says of pods and of the installation.

use sluice_api::condition::Kind;
use sluice_tests::*;

use crate::{assert_has, version};

#[test]
fn doctor_says_why_each_pod_is_not_injected_or_not_moving() {
    let ns = Namespace::new("doctor");
    let app = App::new("web", 1);
    // These stay unscheduled, which is enough to be asked about.
    let idle = |app: App| app.spec(json!({"schedulingGates": [{"name": "idle"}]}));
    ns.apply(idle(app.clone()).pod("early"));
    let set = ns.create_set("web", json!({"updateStrategy": {"podNames": ["chosen"]}}));
    ns.apply(idle(app.clone().label("sluice.dev/inject", "false")).pod("opted-out"));
    ns.apply(idle(App::new("db", 1)).pod("stranger"));
    for name in ["chosen", "left"] {
        ns.apply(app.clone().label("runs", "yes").pod(name));
    }
    ns.ready_pods("runs=yes", 2);
    set.wait_ready(2);
    set.patch(version("v2"));
    set.wait_ready(1);

    assert_has(&ns.plugin(&["doctor", "early"]).fails(), &["older than the set"]);
    assert_has(&ns.plugin(&["doctor", "pod/opted-out"]).fails(), &["sluice.dev/inject=false"]);
    assert_has(
        &ns.plugin(&["doctor", "stranger"]).fails(),
        &["no set in its namespace selects it", "app=web"],
    );
    assert_has(&ns.plugin(&["doctor", "left"]).succeeds(), &["not in spec.updateStrategy.podNames"]);
    assert_has(&ns.plugin(&["doctor", "chosen"]).succeeds(), &["runs the newest revision"]);
    assert_has(&ns.plugin(&["doctor"]).fails(), &["must be restarted", "early"]);

    ns.kubectl(&["delete", "pod", "early"]).succeeds();
    set.wait("every pod is injected", |status| status.is(Kind::PodsInjected));
    let checks: Vec<Value> = serde_json::from_str(&ns.plugin(&["doctor", "-o", "json"]).succeeds()).unwrap();
    // A chart from the checkout does not know its image's architectures.
    let expected = |check: &Value| if check["subject"] == "agent image" { "skipped" } else { "ok" };
    assert!(
        checks.len() == 11 && checks.iter().all(|check| check["verdict"] == expected(check)),
        "{checks:#?}"
    );
}

#[test]
fn alone_doctor_names_a_webhook_that_is_down() {
    let disruption = Disruption::begin();
    let ns = Namespace::new("doctor-down");
    disruption.scale(Service::Webhook, 0);
    assert_has(&ns.plugin(&["doctor"]).fails(), &["0 of 0 replicas are ready", "failed calling webhook"]);
}
