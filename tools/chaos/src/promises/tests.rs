//! Short histories of a set `web`, whose three pods have been Ready on revision 1 for a minute.

use std::collections::BTreeSet;

use sluice_api::pod::{Injected, Injection};
use sluice_api::pod_status::{Phase, PodReport};
use sluice_api::revision::Id;
use sluice_api::{ConfigMapSet, names};
use sluice_tests::{Value, api, json};

use super::Promise::*;
use super::*;
use crate::world::Change;

const CURRENT: u64 = 1;
const GOOD: u64 = 2;
const BAD: u64 = 3;

fn id(number: u64) -> Id {
    number.into()
}

fn object(spec: Value, status: Value) -> ConfigMapSet {
    let mut set = sluice_tests::Set::manifest("web", json!({"effectPolicy": {"type": "ReStart"}}));
    let current = id(CURRENT);
    set["status"] = json!({"currentRevision": current, "startRevision": current, "updateRevision": id(GOOD)});
    api::merge(&mut set, json!({"spec": {"updateStrategy": spec}, "status": status}));
    serde_json::from_value(set).unwrap()
}

fn set(strategy: Value, status: Value) -> Change {
    Change::Set(Box::new(object(strategy, status)))
}

fn status(status: Value) -> Change {
    set(json!({}), status)
}

fn reserve(strategy: Value, pods: &[&str]) -> Change {
    let reservation = |pod| json!({"pod": pod, "uid": pod, "revision": id(GOOD), "number": 1});
    set(
        strategy,
        json!({"reservations": pods.iter().map(reservation).collect::<Value>(), "step": {"number": 1}}),
    )
}

fn pod_with(name: &str, start: u64, (number, revision): (u32, u64), ready: bool, restarts: u32) -> Change {
    let injected = Injected::new(&object(json!({}), json!({})), id(start), vec![], vec![]);
    let injection = json!(Injection { agent: None, sets: vec![injected] }).to_string();
    let assignment = json!({"number": number}).to_string();
    let pod = json!({
        "metadata": {
            "name": name,
            "uid": name,
            "labels": {names::revision("web"): id(revision)},
            "annotations": {names::INJECTION: injection, names::assignment("web"): assignment},
        },
        "spec": {"nodeName": name, "containers": []},
        "status": {
            "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }}],
            "containerStatuses": [{"name": "main", "restartCount": restarts}],
        },
    });
    Change::Pod(std::sync::Arc::new(serde_json::from_value(pod).unwrap()))
}

fn assign(name: &str, number: u32, revision: u64) -> Change {
    pod_with(name, CURRENT, (number, revision), true, 0)
}

fn restart(name: &str, given: (u32, u64), restarts: u32) -> Change {
    pod_with(name, CURRENT, given, true, restarts)
}

fn unready(name: &str) -> Change {
    pod_with(name, CURRENT, (0, CURRENT), false, 0)
}

fn accept(pod: &str, assignment: u32, revision: u64) -> Change {
    let accepted_revision = Some(id(revision));
    let report = PodReport { assignment, accepted_revision, phase: Phase::Accepted, ..PodReport::default() };
    Change::Report { set: "web".into(), pod_uid: pod.into(), report: Box::new(report) }
}

fn revision(number: u64, doomed: bool) -> Change {
    Change::Revision { id: id(number), stamp: if number == BAD { "bad" } else { "good" }.into(), doomed }
}

fn failed(revision: u64) -> Change {
    let failure = json!({"reason": "Refused", "message": "no", "at": "2026-01-01T00:00:00Z"});
    status(json!({"updateRevision": id(revision), "failedRevision": id(revision), "failure": failure}))
}

/// The promises that a history breaks, when its changes come `gap` seconds apart.
fn broken(gap: u64, history: Vec<Change>) -> Vec<Promise> {
    let mut world = World::default();
    let revisions = [CURRENT, GOOD, BAD].map(|number| revision(number, false));
    let pods = ["a", "b", "c"].map(|name| assign(name, 0, CURRENT));
    for change in revisions.into_iter().chain([status(json!({}))]).chain(pods) {
        world = world.after(change, Duration::ZERO);
    }
    let mut found = BTreeSet::new();
    for (index, change) in (0..).zip(history) {
        let after = world.after(change, Duration::from_secs(60 + index * gap));
        found.extend(check(&world, &after).into_iter().map(|violation| violation.promise));
        world = after;
    }
    found.into_iter().collect()
}

#[track_caller]
fn expect<const N: usize>(table: [(&str, u64, Vec<Change>, &[Promise]); N]) {
    for (case, gap, history, promises) in table {
        assert_eq!(broken(gap, history), promises, "{case}");
    }
}

#[test]
fn moves_past_the_budget_break_p2() {
    let one = || json!({});
    expect([
        ("one at a time", 1, vec![assign("a", 1, GOOD), accept("a", 1, GOOD), assign("b", 1, GOOD)], &[]),
        ("two at once", 1, vec![assign("a", 1, GOOD), assign("b", 1, GOOD)], &[P2]),
        ("two reserved", 1, vec![reserve(one(), &["a", "b"])], &[P2]),
        ("two allowed", 1, vec![reserve(json!({"maxUnavailable": 2}), &["a", "b"])], &[]),
        ("an old answer", 1, vec![assign("a", 2, GOOD), accept("a", 1, GOOD), assign("b", 1, GOOD)], &[P2]),
        ("an unready pod is free", 1, vec![unready("a"), reserve(one(), &["a", "b"])], &[]),
        ("a pod has long been down", 40, vec![unready("a"), assign("b", 1, GOOD)], &[P2]),
    ]);
}

#[test]
fn unproven_revision_on_too_many_pods_breaks_p2() {
    let held = |partition: u32| json!({"maxUnavailable": 3, "partition": partition});
    let stepped = || json!({"maxUnavailable": 3, "steps": [{"pods": 1}]});
    let offered = |strategy| set(strategy, json!({"startRevision": id(GOOD)}));
    let proof = || vec![assign("a", 1, GOOD), accept("a", 1, GOOD)];
    let after_proof = |change| proof().into_iter().chain([change]).collect();
    expect([
        ("within the partition", 1, vec![reserve(held(1), &["a", "b"])], &[]),
        ("past the partition", 1, vec![reserve(held(2), &["a", "b"])], &[P2]),
        ("within the step", 1, vec![reserve(stepped(), &["a"])], &[]),
        ("past the step", 1, vec![reserve(stepped(), &["a", "b"])], &[P2]),
        ("not the update revision", 1, vec![assign("a", 1, BAD)], &[P2]),
        ("a new pod on the current one", 1, vec![assign("d", 0, CURRENT)], &[]),
        ("a new pod on the canary's", 1, vec![pod_with("d", GOOD, (0, GOOD), false, 0)], &[P2]),
        ("offered without proof", 1, vec![offered(held(0))], &[P2]),
        ("offered with proof", 1, after_proof(offered(held(0))), &[]),
        ("offered under a partition", 1, after_proof(offered(held(1))), &[P2]),
    ]);
}

#[test]
fn counting_a_pod_before_it_has_confirmed_breaks_p3() {
    let counted = || status(json!({"updatedReplicas": 1}));
    let down = || pod_with("a", CURRENT, (1, GOOD), false, 0);
    expect([
        ("confirmed", 1, vec![assign("a", 1, GOOD), accept("a", 1, GOOD), counted()], &[]),
        ("only assigned", 1, vec![assign("a", 1, GOOD), counted()], &[P3]),
        ("an old answer", 1, vec![assign("a", 3, GOOD), accept("a", 1, GOOD), counted()], &[P3]),
        ("not Ready", 40, vec![down(), accept("a", 1, GOOD), counted()], &[P3]),
        (
            "bad and current",
            1,
            vec![status(json!({"currentRevision": id(BAD), "startRevision": id(BAD)}))],
            &[P3],
        ),
    ]);
}

#[test]
fn pod_left_on_a_bad_revision_breaks_p4() {
    let history =
        |last| vec![status(json!({"updateRevision": id(BAD)})), assign("a", 1, BAD), failed(BAD), last];
    expect([
        ("repaired", 100, history(assign("a", 2, CURRENT)), &[]),
        ("left", 100, history(failed(BAD)), &[P4]),
    ]);
}

#[test]
fn lost_state_breaks_p6() {
    let promoted = |count: u32| status(json!({"promotion": {"count": count, "at": "2026-01-01T00:00:00Z"}}));
    let at_step = |number: u32| status(json!({"step": {"number": number}}));
    expect([
        ("promotions rise", 1, vec![promoted(1), promoted(2)], &[]),
        ("promotions fall", 1, vec![promoted(2), promoted(1)], &[P6]),
        ("a step is repeated", 1, vec![at_step(2), at_step(1)], &[P6]),
        ("a failure lapses with an edit", 1, vec![failed(BAD), status(json!({}))], &[]),
        ("a failure is lost", 1, vec![failed(BAD), status(json!({"updateRevision": id(BAD)}))], &[P6]),
        ("a good revision fails", 1, vec![failed(GOOD)], &[P6]),
        ("reports out of order", 1, vec![accept("a", 2, GOOD), accept("a", 1, GOOD)], &[P6]),
    ]);
}

#[test]
fn restart_that_no_change_asked_for_is_counted() {
    let good = (1, GOOD);
    let bad =
        || vec![status(json!({"updateRevision": id(BAD)})), assign("a", 1, BAD), restart("a", (1, BAD), 3)];
    let repaired = |later: &[u32]| {
        let mut history = bad();
        history.extend([restart("a", (2, CURRENT), 4), accept("a", 2, CURRENT)]);
        history.extend(later.iter().map(|restarts| restart("a", (2, CURRENT), *restarts)));
        history
    };
    expect([
        ("unasked", 1, vec![restart("a", (0, CURRENT), 1)], &[Restart]),
        ("once for a change", 1, vec![assign("a", 1, GOOD), restart("a", good, 1)], &[]),
        ("twice", 1, vec![assign("a", 1, GOOD), restart("a", good, 1), restart("a", good, 2)], &[Restart]),
        ("late", 1, vec![assign("a", 1, GOOD), accept("a", 1, GOOD), restart("a", good, 1)], &[Restart]),
        ("crashing on a bad revision", 1, bad(), &[]),
        ("the repair's own, after the kubelet's retry", 1, repaired(&[5]), &[]),
        ("twice after the repair", 1, repaired(&[5, 6]), &[Restart]),
        ("long after the repair", 9, repaired(&[5]), &[Restart]),
    ]);
}

#[test]
fn node_that_is_off_explains_one_restart_a_lost_report_and_a_pod_that_is_down() {
    let off = |node: &str| Change::Node { name: node.into(), upset: Some(Upset::Off) };
    let kubelet = |node: &str| Change::Node { name: node.into(), upset: Some(Upset::Unready) };
    let again = |restarts| restart("a", (0, CURRENT), restarts);
    let reset = |node| vec![assign("a", 1, GOOD), accept("a", 1, GOOD), off(node), accept("a", 0, CURRENT)];
    expect([
        ("one restart", 1, vec![off("a"), again(1)], &[]),
        (
            "long after it is back",
            40,
            vec![off("a"), Change::Node { name: "a".into(), upset: None }, again(0), again(1)],
            &[Restart],
        ),
        ("two", 1, vec![off("a"), again(1), again(2)], &[Restart]),
        ("a new kubelet, and a running pod", 1, vec![kubelet("a"), again(1)], &[Restart]),
        ("a new kubelet, and a starting pod", 1, vec![unready("a"), kubelet("a"), again(1)], &[]),
        ("on another node", 1, vec![off("b"), again(1)], &[Restart]),
        ("a report from the start", 1, reset("a"), &[]),
        ("the same on another node", 1, reset("b"), &[P6]),
        ("a move beside its pod", 40, vec![off("a"), unready("a"), assign("b", 1, GOOD)], &[]),
    ]);
}

#[test]
fn removing_a_revision_in_use_breaks_p7() {
    let gone = |number| Change::RevisionGone(id(number));
    let moved_on = || status(json!({"currentRevision": id(GOOD), "startRevision": id(GOOD)}));
    expect([
        ("unused", 1, vec![gone(BAD)], &[]),
        ("current", 1, vec![gone(CURRENT)], &[P7]),
        ("targeted", 1, vec![gone(GOOD)], &[P7]),
        ("only mounted", 1, vec![moved_on(), gone(CURRENT)], &[P7]),
        ("by a fault", 1, vec![revision(CURRENT, true), gone(CURRENT)], &[]),
    ]);
}
