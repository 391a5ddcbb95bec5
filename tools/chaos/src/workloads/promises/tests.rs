//! Short histories of a workload whose pods are Ready on the copy `good`.

use std::collections::BTreeSet;
use std::sync::Arc;

use sluice_api::names;
use sluice_api::pod::{Injected, Injection};
use sluice_api::revision::Id;
use sluice_tests::{Set, Value, api, json};

use super::Promise::*;
use super::*;
use crate::history::Write;
use crate::marks::{self, Upset};
use crate::workloads::{ORDERED, SURGING};

fn id(copy: &str) -> Id {
    (copy.len() as u64).into()
}

fn files(name: &str, stamp: String) -> Write {
    Write::Files { meta: serde_json::from_value(json!({"name": name})).unwrap(), stamp }
}

fn pod_with(workload: Workload, name: &str, copy: &str, ready: bool, more: Value) -> Write {
    let set = serde_json::from_value(Set::manifest(workload.name, json!({}))).unwrap();
    let injection = Injection { agent: None, sets: vec![Injected::new(&set, id(copy), vec![], vec![])] };
    let mut pod = json!({
        "metadata": {
            "name": name,
            "labels": {"app": workload.name},
            "annotations": {names::INJECTION: json!(injection).to_string()},
        },
        "spec": {"nodeName": name, "containers": [], "volumes": [{"name": "config", "configMap": {"name": copy}}]},
        "status": {"conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }}]},
    });
    api::merge(&mut pod, more);
    Write::Pod(Arc::new(serde_json::from_value(pod).unwrap()))
}

fn status(workload: Workload, status: Value) -> Write {
    let mut set = Set::manifest(workload.name, json!({}));
    set["status"] = status;
    Write::Set(serde_json::from_value(set).unwrap())
}

fn gone(name: &str) -> Write {
    Write::PodGone(name.into())
}

/// Each history follows the pods `a` and `b`, with 5 s between its writes.
#[track_caller]
fn expect<const N: usize>(workload: Workload, table: [(&str, Vec<Write>, &[Promise]); N]) {
    for (case, history, promises) in table {
        let source = workload.source;
        let setting = [
            files(source.name, source.stamp(1, true)),
            files("good", source.stamp(0, false)),
            files("bad", source.stamp(1, true)),
            files("foreign", "another-good-0".into()),
            pod_with(workload, "a", "good", true, json!({})),
            pod_with(workload, "b", "good", true, json!({})),
        ];
        let (mut scene, mut found) = (Scene::default(), BTreeSet::new());
        for (index, write) in (0..).zip(setting.into_iter().chain(history)) {
            let after = scene.after(&write, Duration::from_secs(index * 5));
            found.extend(check(&scene, &after).into_iter().map(|violation| violation.promise));
            scene = after;
        }
        assert_eq!(Vec::from_iter(found), promises, "{case}");
    }
}

/// The history, and then so many seconds under a leader.
fn then_led(history: impl IntoIterator<Item = Write>, seconds: usize) -> Vec<Write> {
    history.into_iter().chain((0..seconds / 5).map(|_| Write::Renewal)).collect()
}

#[test]
fn taking_a_pod_before_another_serves_breaks_p10() {
    let pod = |name, ready| pod_with(SURGING, name, "good", ready, json!({}));
    let doomed = |name| pod_with(SURGING, name, "good", true, marks::doom());
    let detached = |ready| {
        pod_with(SURGING, "a", "good", ready, json!({"metadata": {"labels": {names::DETACHED: "true"}}}))
    };
    expect(
        SURGING,
        [
            ("the new pod first", vec![pod("c", true), gone("a")], &[]),
            ("the new pod is not Ready", vec![pod("c", false), gone("a")], &[P10]),
            ("out of its Services", vec![pod("c", false), detached(false)], &[P10]),
            ("the run's own deletion", vec![doomed("a"), gone("a")], &[]),
            ("a drain", vec![Write::Node { name: "a".into(), upset: Some(Upset::Drained) }, gone("a")], &[]),
            (
                "another node's drain",
                vec![Write::Node { name: "b".into(), upset: Some(Upset::Drained) }, gone("a")],
                &[P10],
            ),
            (
                "a surge beside a pod that is down",
                vec![pod("b", false), detached(true), pod("c", true), gone("a")],
                &[],
            ),
            ("the last pod beside one that is down", vec![pod("b", false), gone("a")], &[P10]),
            ("an excuse that is over", vec![pod("b", false), pod("b", true), gone("a")], &[P10]),
        ],
    );
}

#[test]
fn taking_a_second_pod_breaks_p12_while_the_first_is_absent_and_p2_while_it_is_unready() {
    let pod = |ready| pod_with(ORDERED, "a", "good", ready, json!({}));
    expect(
        ORDERED,
        [
            ("one after the other", vec![gone("a"), pod(true), gone("b")], &[]),
            ("absent", vec![gone("a"), gone("b")], &[P12]),
            ("unready", vec![gone("a"), pod(false), gone("b")], &[P2]),
        ],
    );
}

#[test]
fn bad_revision_reaches_one_pod_is_undone_and_is_the_only_one_blamed() {
    let on = |name, copy| pod_with(SURGING, name, copy, false, json!({}));
    let failed = |copy| {
        let failure = json!({"reason": "CrashLooping", "message": "no", "at": "2026-01-01T00:00:00Z"});
        status(SURGING, json!({"failedRevision": id(copy), "failure": failure}))
    };
    expect(
        SURGING,
        [
            ("one canary", vec![on("c", "bad"), failed("bad"), gone("c")], &[]),
            ("two", vec![on("c", "bad"), on("d", "bad")], &[P2]),
            ("one that reads its source live", vec![on("c", "bad"), on("d", "shared")], &[]),
            (
                "made current",
                vec![on("c", "bad"), status(SURGING, json!({"currentRevision": id("bad")}))],
                &[P3],
            ),
            ("left", then_led([on("c", "bad")], 160), &[P4, P13]),
            ("a good one blamed", vec![failed("good")], &[P6]),
        ],
    );
}

#[test]
fn pod_keeps_running_on_its_own_copy() {
    let restarted = || {
        let status = json!({"status": {"containerStatuses": [{"name": "main", "restartCount": 1}]}});
        pod_with(SURGING, "a", "good", true, status)
    };
    expect(
        SURGING,
        [
            ("an unused copy removed", vec![Write::FilesGone("bad".into())], &[]),
            ("its copy removed", vec![Write::FilesGone("good".into())], &[P7]),
            ("another's copy", vec![pod_with(SURGING, "c", "foreign", true, json!({}))], &[P9]),
            ("restarted", vec![restarted()], &[Restart]),
            (
                "with its node",
                vec![Write::Node { name: "a".into(), upset: Some(Upset::Off) }, restarted()],
                &[],
            ),
        ],
    );
}

#[test]
fn a_minute_of_trouble_under_a_leader_that_no_status_names_breaks_p13() {
    let down = || pod_with(SURGING, "a", "good", false, json!({}));
    let says = |message: &str| {
        let condition = json!({
            "type": "PodsHealthy",
            "status": "False",
            "reason": "PodsFailing",
            "message": message,
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        status(SURGING, json!({"conditions": [condition]}))
    };
    let with_no_leader = (0..20).map(|_| Write::FilesGone("unused".into()));
    expect(
        SURGING,
        [
            ("briefly", then_led([down()], 55), &[]),
            ("unready", then_led([down()], 70), &[P13]),
            ("missing", then_led([down(), gone("a")], 70), &[P13]),
            ("named", then_led([down(), says("pod a is unready")], 70), &[]),
            ("with no cause", then_led([down(), says("")], 70), &[P13]),
            ("with no leader", then_led([down()].into_iter().chain(with_no_leader), 10), &[]),
        ],
    );
}
