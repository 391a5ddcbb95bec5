//! The effect `Replace` on real pods, each time beside the same workload without Sluice.

use std::thread;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use sluice_api::condition::{Kind, Reason};
use sluice_tests::fixture::{mounts_its_source, replacing};
use sluice_tests::traffic::Traffic;
use sluice_tests::{App, Namespace, PodExt, Set, Value, config_map, json, until};

use super::node::{in_namespace, restart, run};
use crate::gauge::{pause, poll, seconds};
use crate::options::Options;
use crate::report::{self, Samples, Target, Unit};

const PODS: usize = 10;
/// The set's pods, and the same ones without it.
const SIDES: [&str; 2] = ["ours", "plain"];

pub fn measure(options: &Options) {
    with_set(|set| start(set, options.repeats * 5));
    with_set(|set| ten_pods(set, options.repeats));
    with_set(|set| one_replica(set, options.slow_repeats(), true));
    with_set(|set| one_replica(set, options.slow_repeats(), false));
}

fn with_set(measure: impl FnOnce(&Set)) {
    in_namespace(|namespace| {
        SIDES.into_iter().for_each(|name| write(namespace, name, "first"));
        measure(&namespace.create_set(SIDES[0], replacing(SIDES[0], json!({}))));
    });
}

fn write(namespace: &Namespace, name: &str, content: &str) {
    namespace.apply(config_map(name, json!({"config": content})));
}

fn start(set: &Set, count: usize) {
    // A probe would round every time up to its period.
    let app = |name| mounts_its_source(name, 1).container(json!({"readinessProbe": null}));
    let mut samples = SIDES.map(|_| Samples::new(Unit::Seconds));
    for round in 0..count {
        for (name, samples) in SIDES.into_iter().zip(&mut samples) {
            // The kubelet looks at its containers once a second, and a round must not fall in step with that.
            thread::sleep(Duration::from_secs(1).mul_f64(round as f64 / count as f64));
            samples.push(seconds(|| drop(run(set.namespace, &app(name), &format!("{name}-{round}")))));
        }
    }
    report::heading("replace: from a real pod's creation to Ready");
    report::figure("under Replace", &samples[0]);
    report::figure("a plain pod", &samples[1]);
    report::ratio("time", &samples[0], &samples[1], Target::AtMost(1.05));
}

fn deploy(namespace: &Namespace, app: &App, strategy: &Value) {
    let mut deployment = app.workload("Deployment");
    deployment["spec"]["strategy"] = strategy.clone();
    namespace.apply(deployment);
    namespace.ready_pods(&format!("app={}", app.name), app.replicas);
}

/// Edits the source, and waits until the set gives this reason about the new revision.
pub fn roll_out(set: &Set, content: &str, reason: Reason) {
    let before = set.status().update_revision;
    write(set.namespace, &set.name, content);
    let is_done = |status: &sluice_api::ConfigMapSetStatus| {
        status.update_revision != before && status.reason(Kind::Ready) == Some(reason)
    };
    poll(Duration::from_millis(25), || Some(set.status()).filter(is_done));
}

fn wait_for_only(namespace: &Namespace, pods: usize) {
    until("the old pods are gone", || {
        let all = namespace.list::<Pod>("");
        all.len() == pods && all.iter().all(Pod::is_ready)
    });
}

fn ten_pods(set: &Set, repeats: usize) {
    let namespace = set.namespace;
    let strategy = json!({"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 0}});
    SIDES.into_iter().for_each(|name| deploy(namespace, &mounts_its_source(name, PODS), &strategy));
    let [mut ours, mut theirs] = SIDES.map(|_| Samples::new(Unit::Seconds));
    for round in 0..repeats {
        wait_for_only(namespace, 2 * PODS);
        pause();
        ours.push(seconds(|| roll_out(set, &round.to_string(), Reason::RolledOut)));
        wait_for_only(namespace, 2 * PODS);
        pause();
        theirs.push(seconds(|| restart(namespace, SIDES[1])));
    }
    report::heading("replace: ten real pods with a surge of three, from the edit to Ready");
    report::figure("Replace", &ours);
    report::figure("a rolling restart", &theirs);
    report::ratio("time", &ours, &theirs, Target::AtMost(1.1));
}

/// An application that `drains` goes on answering for a while once it is told to stop.
fn one_replica(set: &Set, repeats: usize, drains: bool) {
    let namespace = set.namespace;
    let traffic = |name| {
        let lifecycle = drains.then(|| json!({"preStop": {"sleep": {"seconds": 3}}}));
        let app = mounts_its_source(name, 1)
            .container(json!({"lifecycle": lifecycle}))
            .spec(json!({"terminationGracePeriodSeconds": 5}));
        deploy(namespace, &app, &json!({}));
        namespace.apply(app.service(8080));
        Traffic::start(namespace.service_address(name, 8080), "/loaded")
    };
    let [ours, theirs] = SIDES.map(traffic);
    for round in 0..repeats {
        roll_out(set, &format!("crash {round}"), Reason::CrashLooping);
        wait_for_only(namespace, 2);
        roll_out(set, &round.to_string(), Reason::RolledOut);
        wait_for_only(namespace, 2);
        restart(namespace, SIDES[1]);
        wait_for_only(namespace, 2);
    }
    let [ours, theirs] = [ours, theirs].map(Traffic::finish);
    for (name, answers) in SIDES.into_iter().zip([&ours, &theirs]) {
        answers.failures.iter().take(3).for_each(|failure| report::progress(format!("{name}: {failure}")));
    }
    let kind = if drains { "with a preStop pause" } else { "that stops at once" };
    report::heading(format!(
        "replace: requests to one replica {kind}, through {repeats} changes of each kind"
    ));
    let count = |count: usize| Samples::of(Unit::Count, [count as f64]);
    report::figure("answered under Replace", count(ours.bodies.len()));
    report::judge(
        "failed, in bad and good changes",
        ours.failures.len() as f64,
        Unit::Count,
        Target::AtMost(0.0),
    );
    report::figure("failed in as many rolling restarts", count(theirs.failures.len()));
}
