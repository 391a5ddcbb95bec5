//! Bakes, probation, the pace of edits, sizes, and what status says of failing pods.

use serde_json::{Value, from_value, json};
use sluice_api::command::{Commands, Promote};
use sluice_api::condition::{Kind, Reason};
use sluice_api::trial::ComparisonStage;
use sluice_rollout::analysis::Sample;
use sluice_rollout::pod::State;
use sluice_rollout::workload::Strategy;

use crate::model::{Ailment, Fault, Shape, World};

pub fn world(effect: &str, pods: u32, strategy: Value) -> World {
    let mut world = World::with(Shape::Deployment, pods, &[(json!({"type": effect}), strategy)]);
    if effect == "Replace" {
        world.controller.strategy = Strategy::Rolling { surge: 1, unavailable: 0 };
    }
    world
}

pub fn baking() -> Value {
    json!({"steps": [{"pods": 1, "bakeSeconds": 60}]})
}

/// Goes round until the set has this reason, and returns how many seconds that took.
#[track_caller]
pub fn until(world: &mut World, reason: Reason) -> usize {
    let has_it = |_: &usize| {
        world.run(1);
        world.reason() == reason
    };
    (0..1000).find(has_it).unwrap_or_else(|| panic!("never {reason}: {}", world.sets[0].message()))
}

fn health(world: &World) -> (Reason, &str) {
    (
        world.status().reason(Kind::PodsHealthy).unwrap(),
        &world.status().condition(Kind::PodsHealthy).unwrap().message,
    )
}

fn last_good(world: &World) -> &str {
    world.version(world.status().last_good_revision.unwrap())
}

fn canary(world: &World) -> usize {
    world.pods.values().position(|pod| pod.is_serving() && world.version(pod.loaded[0]) == "b").unwrap()
}

#[test]
fn one_setback_starts_the_bake_again_and_a_second_fails_the_revision() {
    let crash: fn(_) -> _ = |_| State::Crashed;
    for effect in ["HotUpdate", "ReStart", "Replace"] {
        for (setback, reason) in [(crash, Reason::CrashLooping), (State::Running, Reason::Unhealthy)] {
            for times in [1, 2] {
                let mut world = world(effect, 3, baking());
                world.edit("b");
                until(&mut world, Reason::Baking);
                let started = world.now;
                for _ in 0..times {
                    world.run(45);
                    let (now, index) = (world.now, canary(&world));
                    world.pod(index).set_health(setback(started), false, now);
                }
                world.run(55);
                assert!(world.versions().matches('b').count() <= 2, "{effect}: {}", world.versions());
                assert_eq!(world.reason(), if times == 1 { Reason::Baking } else { reason }, "{effect}");
                world.run(60);
                assert_eq!(world.versions(), if times == 1 { "b b b" } else { "a a a" }, "{effect}");
            }
        }
    }
}

#[test]
fn bake_starts_again_with_no_blame_when_its_canary_is_replaced_or_its_node_was_silent() {
    for is_replaced in [true, false] {
        let mut world = world("HotUpdate", 3, baking());
        world.edit("b");
        until(&mut world, Reason::Baking);
        world.run(30);
        for _ in 0..2 {
            let index = canary(&world);
            let name = world.pod(index).pod.name.clone();
            if is_replaced {
                world.terminate(&name)
            } else {
                world.pod(index).fault = Some(Fault::NodeSilent)
            }
            world.run(45);
            assert!(is_replaced || health(&world).1.contains("its node is silent"));
            world.pods.values_mut().for_each(|pod| (pod.fault, pod.connected) = (None, true));
            world.run(2);
        }
        assert_eq!(world.reason(), Reason::Baking);
        assert!(until(&mut world, Reason::RolledOut) > if is_replaced { 10 } else { 55 });
    }
}

#[test]
fn readiness_that_flickers_after_a_crash_is_no_second_setback() {
    let mut world = world("HotUpdate", 3, baking());
    world.edit("b");
    until(&mut world, Reason::Baking);
    for has_crashed in [true, false] {
        world.run(4);
        let (now, pod) = (world.now, world.pod(0));
        let state = if has_crashed { State::Crashed } else { pod.pod.containers[0].state.clone() };
        pod.set_health(state, false, now);
    }
    until(&mut world, Reason::RolledOut);
}

#[test]
fn outage_in_a_bake_holds_the_revision_and_neither_blames_nor_passes_it() {
    for (effect, pods) in [("HotUpdate", 3), ("ReStart", 2), ("Replace", 1)] {
        for ailment in [Ailment::CrashesAtOnce, Ailment::TurnsUnready] {
            let mut world = world(effect, pods, baking());
            world.edit("b");
            until(&mut world, Reason::Baking);
            world.outage = Some(ailment);
            world.run(200);
            assert_eq!(
                (world.reason(), &*world.status().current_custom_version),
                (Reason::OutageElsewhere, "a"),
                "{effect}"
            );
            world.outage = None;
            assert!(until(&mut world, Reason::RolledOut) >= 60);
        }
    }
}

#[test]
fn pods_that_were_failing_before_do_not_excuse_a_bad_canary() {
    for fault in [Fault::Standby, Fault::Crashes] {
        let mut world = world("HotUpdate", 3, baking());
        (1..3).for_each(|index| world.pod(index).fault = Some(fault));
        world.run(60);
        world.edit("late");
        until(&mut world, Reason::CrashLooping);
    }
}

#[test]
fn late_failure_goes_back_to_the_last_good_revision_whatever_came_since() {
    for (effect, pods) in
        [("HotUpdate", 3), ("HotUpdate", 1), ("Replace", 3), ("Replace", 1), ("RollingUpdate", 2)]
    {
        let mut world = world(effect, pods, json!({}));
        world.sets[0].object.spec.revision_history_limit = 0;
        world.edit("proven");
        world.run(599);
        assert_eq!((world.reason(), last_good(&world)), (Reason::RolledOut, "a"));
        world.run(30);
        for edit in 0..7 {
            world.edit(&format!("late{edit}"));
            until(&mut world, Reason::RolledOut);
            world.collect(0);
        }
        until(&mut world, Reason::CrashLooping);
        world.run(100);
        assert_eq!(
            (world.versions(), last_good(&world)),
            (vec!["proven"; pods as usize].join(" "), "proven"),
            "{effect}"
        );
        let evidence = world.status().failure.as_ref().unwrap().evidence.as_ref().unwrap();
        assert_eq!(
            (evidence.container.as_deref(), evidence.exit_code, evidence.reason.as_deref()),
            (Some("main"), Some(1), Some("Error"))
        );
        assert_eq!(world.sets[0].message().contains("kubectl logs"), effect == "HotUpdate");
    }
}

#[test]
fn late_failure_is_only_reported_without_a_probation_and_only_halts_without_auto_rollback() {
    for (strategy, reason) in [
        (json!({"probationSeconds": 0}), Reason::PodsFailing),
        (json!({"probationSeconds": 5}), Reason::PodsFailing),
        (json!({"autoRollback": false}), Reason::Unhealthy),
    ] {
        let mut world = world("HotUpdate", 3, strategy);
        world.edit("dull");
        world.run(1000);
        assert_eq!((world.reason(), &*world.versions()), (reason, "dull dull dull"));
        assert!(world.status().is(Kind::Stalled) && world.assignments == 3);
    }
}

#[test]
fn trouble_that_begins_just_before_the_probation_ends_is_still_judged() {
    for (version, reason) in [("late", Reason::CrashLooping), ("dull", Reason::Unhealthy)] {
        let mut world = world("HotUpdate", 3, json!({"probationSeconds": 25}));
        world.edit(version);
        world.run(200);
        assert_eq!((world.reason(), &*world.versions()), (reason, "a a a"));
    }
}

#[test]
fn two_outages_in_a_row_do_not_roll_back_the_only_pod() {
    let mut world = world("Replace", 1, json!({}));
    world.edit("b");
    until(&mut world, Reason::RolledOut);
    world.outage = Some(Ailment::TurnsUnready);
    world.run(45);
    world.outage = None;
    world.run(60);
    assert_eq!(world.status().comparison.as_ref().unwrap().stage, ComparisonStage::Retrial);
    world.outage = Some(Ailment::TurnsUnready);
    world.run(90);
    world.outage = None;
    world.run(200);
    assert_eq!((world.reason(), &*world.versions()), (Reason::RolledOut, "b"));
}

#[test]
fn outage_on_probation_leaves_no_trace_without_auto_rollback() {
    let mut world = world("HotUpdate", 3, json!({"autoRollback": false}));
    world.edit("b");
    world.run(20);
    world.outage = Some(Ailment::TurnsUnready);
    until(&mut world, Reason::Unhealthy);
    assert_eq!(world.version(world.status().start_revision.unwrap()), "b");
    world.outage = None;
    until(&mut world, Reason::RolledOut);
    assert!(world.sets[0].revisions.values().all(|it| it.fate.failure.is_none()));
}

#[test]
fn pod_that_was_passed_over_is_not_taken_for_the_control() {
    let mut world = world("HotUpdate", 4, json!({}));
    world.pod(0).fault = Some(Fault::NodeSilent);
    world.run(60);
    world.edit("late");
    assert!(until(&mut world, Reason::CrashLooping) < 120);
}

#[test]
fn nothing_is_asked_of_prometheus_while_its_answers_would_not_count() {
    let analysis = json!([{"name": "e", "prometheus": {"query": "e"}, "max": 1}]);
    for (steps, reason) in
        [(baking()["steps"].take(), Reason::OutageElsewhere), (json!([]), Reason::PodsFailing)]
    {
        let mut world = world("HotUpdate", 3, json!({"analysis": analysis, "steps": steps}));
        world.edit("b");
        world.run(10);
        world.samples = vec![Sample { name: "e".into(), at: world.now, values: Ok(vec![0.0]) }];
        world.run(10);
        world.outage = Some(Ailment::TurnsUnready);
        world.run(50);
        assert_eq!((world.reason(), world.ask(0, &world.pods, world.now).0.queries), (reason, vec![]));
    }
}

#[test]
fn release_that_fails_late_is_reported_and_is_what_the_next_edit_goes_back_to() {
    let mut world =
        World::with(Shape::Deployment, 2, &[(json!({"type": "Replace", "sources": true}), json!({}))]);
    for (image, version) in [(1, "late"), (2, "b")] {
        world.edit(version);
        world.change_template(Some(image));
        world.run(300);
        assert_eq!(
            (world.versions(), world.status().is(Kind::Stalled)),
            (format!("{version} {version}"), image == 1)
        );
    }
    world.edit("late2");
    world.run(300);
    assert_eq!((world.reason(), &*world.versions()), (Reason::CrashLooping, "b b"));
}

#[test]
fn half_of_the_pods_do_not_fail_a_probation_and_an_outage_costs_one_pods_round_trip() {
    let mut world = world("HotUpdate", 4, json!({}));
    world.edit("b");
    world.run(20);
    (0..2).for_each(|index| world.pod(index).fault = Some(Fault::Crashes));
    world.run(100);
    assert_eq!(
        (health(&world).0, world.assignments, world.status().is(Kind::Stalled)),
        (Reason::PodsFailing, 4, false)
    );
    world.outage = Some(Ailment::TurnsUnready);
    world.run(100);
    assert_eq!((world.reason(), &*world.versions(), world.assignments), (Reason::PodsFailing, "b b b b", 6));
    assert_eq!(world.status().comparison.as_ref().unwrap().stage, ComparisonStage::Cleared);
    world.run(1000);
    assert_eq!(last_good(&world), "a", "a revision does not earn its place while its pods are down");
}

#[test]
fn revision_that_fails_its_probation_under_the_next_rollout_is_left_and_the_next_goes_on() {
    let mut world = world("HotUpdate", 4, json!({}));
    world.edit("late");
    until(&mut world, Reason::RolledOut);
    world.sets[0].object.spec.update_strategy =
        from_value(json!({"steps": [{"pods": 1, "manual": true}]})).unwrap();
    world.edit("b");
    world.run(200);
    assert_eq!((world.reason(), &*world.versions()), (Reason::AwaitingPromotion, "b a a a"));
    let failed: Vec<_> = world.sets[0]
        .revisions
        .values()
        .filter(|it| it.fate.failure.is_some())
        .map(|it| world.version(it.id))
        .collect();
    assert_eq!(failed, ["late"]);
}

#[test]
fn return_to_the_last_good_content_skips_the_steps_while_the_pods_are_failing() {
    let mut world = world("HotUpdate", 3, json!({}));
    world.edit("dull");
    until(&mut world, Reason::PodsFailing);
    world.sets[0].object.spec.update_strategy = from_value(baking()).unwrap();
    world.edit("a");
    assert!(until(&mut world, Reason::RolledOut) < 5);
}

#[test]
fn analysis_can_fail_a_revision_until_its_probation_ends() {
    for (seconds, reason, versions) in [(500, Reason::AnalysisFailed, "a a"), (700, Reason::RolledOut, "b b")]
    {
        let mut world = world(
            "HotUpdate",
            2,
            json!({"analysis": [{"name": "e", "prometheus": {"query": "e"}, "max": 1}]}),
        );
        world.edit("b");
        for (wait, value) in [(10, 0.0), (seconds, 2.0)] {
            world.run(wait);
            assert_eq!(world.ask(0, &world.pods, world.now).0.queries.len(), usize::from(wait < 600));
            world.samples = vec![Sample { name: "e".into(), at: world.now, values: Ok(vec![value]) }];
        }
        world.run(10);
        assert_eq!((world.reason(), &*world.versions()), (reason, versions));
    }
}

#[test]
fn edits_faster_than_the_bake_reach_every_pod() {
    for (effect, pods) in [("HotUpdate", 4), ("Replace", 4), ("Replace", 1)] {
        let mut world = world(effect, pods, baking());
        for edit in 0..12 {
            world.edit(&format!("b{edit}"));
            world.run(15);
        }
        assert!(!world.versions().contains('a'), "{effect}: {}", world.versions());
        world.run(300);
        assert_eq!((world.reason(), &*world.status().current_custom_version), (Reason::RolledOut, "b11"));
    }
}

#[test]
fn revision_in_hand_gives_way_if_it_fails_is_held_or_good_content_returns() {
    type Arrange = fn(&mut World);
    let cases: [(Arrange, &str); 5] = [
        (|_| {}, "b3"),
        (|world| world.edit("a"), "a"),
        (|world| world.pod(0).fault = Some(Fault::Crashes), "b4"),
        (|world| world.command(Commands { pause: true, ..Commands::default() }), "b4"),
        (|world| world.sets[0].object.spec.update_strategy.partition = from_value(json!(1)).unwrap(), "b4"),
    ];
    for (row, (arrange, expected)) in cases.into_iter().enumerate() {
        let mut world = world("HotUpdate", 3, baking());
        for edit in 0..5 {
            world.edit(&format!("b{edit}"));
            world.run(5);
        }
        arrange(&mut world);
        world.run(5);
        assert_eq!(world.status().update_custom_version, expected, "row {row}");
    }
}

#[test]
fn fourth_bad_revision_waits_but_good_content_and_a_retry_do_not() {
    let mut world = world("HotUpdate", 3, json!({}));
    for edit in 0..3 {
        world.edit(&format!("crash{edit}"));
        assert!(until(&mut world, Reason::CrashLooping) < 5);
        world.edit("a");
        assert!(until(&mut world, Reason::RolledOut) < 5);
    }
    for (edit, wait) in [(3, 50..62), (4, 110..122)] {
        world.edit(&format!("crash{edit}"));
        assert_eq!((world.run(10), world.reason(), &*world.versions()), (3, Reason::BackingOff, "a a a"));
        assert!(wait.contains(&(10 + until(&mut world, Reason::CrashLooping))));
        world.run(3);
    }
    world.edit("b");
    until(&mut world, Reason::BackingOff);
    world.command(Commands { attempt: 1, ..Commands::default() });
    assert!(until(&mut world, Reason::RolledOut) < 10);
    world.edit("c");
    assert!(until(&mut world, Reason::RolledOut) < 10);
}

#[test]
fn bad_revisions_that_are_overtaken_before_their_verdict_count_for_the_brake() {
    let mut world = world("HotUpdate", 3, baking());
    for edit in 0..4 {
        world.edit(&format!("late{edit}"));
        world.run(26);
    }
    assert_eq!(world.reason(), Reason::BackingOff);
}

#[test]
fn file_that_changes_size_by_more_than_its_limit_waits_for_promote() {
    let cases = [
        // the rules, and the file after "1234"
        (json!([]), "12345678", false),
        (json!([{"maxSizeChangePercent": 50}]), "123456", false),
        (json!([{"maxSizeChangePercent": 50}]), "1234567", true),
        (json!([{"maxSizeChangePercent": 50}]), "12", false),
        (json!([{"maxSizeChangePercent": 99}]), "", true),
        (json!([{"maxSizeChangePercent": 0, "file": "remark"}]), "12345678", false),
        (
            json!([{"maxSizeChangePercent": 0}, {"maxSizeChangePercent": 100, "file": "config"}]),
            "12345678",
            false,
        ),
    ];
    for (rules, content, waits) in cases {
        let mut world = world("HotUpdate", 2, json!({"probationSeconds": 0}));
        world.edit("1234");
        world.run(10);
        world.sets[0].object.spec.validation = from_value(rules.clone()).unwrap();
        world.edit(content);
        world.run(10);
        assert_eq!(
            (world.reason() == Reason::AwaitingPromotion, world.versions() == "1234 1234"),
            (waits, waits),
            "{rules} {content}"
        );
        assert!(!world.sets[0].message().contains("bytes"), "the model's files are a Secret's");
        world.command(Commands { promote: Some(Promote::Through(0)), ..Commands::default() });
        until(&mut world, Reason::RolledOut);
    }
}

#[test]
fn sizes_cannot_creep_past_the_limit_in_edits_that_are_still_on_probation() {
    let mut world = world("HotUpdate", 2, json!({}));
    world.sets[0].object.spec.validation = from_value(json!([{"maxSizeChangePercent": 100}])).unwrap();
    for (content, reason) in [("12", Reason::RolledOut), ("123", Reason::AwaitingPromotion)] {
        world.edit(content);
        world.run(10);
        assert_eq!(world.reason(), reason);
    }
}

#[test]
fn condition_names_each_kind_of_ailing_pod_and_only_grave_ones_stall_the_set() {
    let cases = [
        (Fault::Crashes, 1, "pod-000 keeps crashing (exit code 1, Error); see kubectl logs", false),
        (Fault::Crashes, 2, "2 of 3 pods failing", true),
        (Fault::Standby, 3, "was unready for 30s", true),
        (Fault::NodeSilent, 3, "its node is silent", false),
    ];
    for (fault, pods, phrase, is_stalled) in cases {
        let mut world = world("HotUpdate", 3, json!({}));
        (0..pods).for_each(|index| world.pod(index).fault = Some(fault));
        world.run(59);
        let (reason, message) = health(&world);
        assert!(reason == Reason::PodsFailing && message.contains(phrase), "{message}");
        assert_eq!(world.status().is(Kind::Stalled), is_stalled, "{fault:?} {pods}");
    }
    for (fault, reason, phrase) in [
        (Fault::Standby, Reason::PodsNotReady, "never Ready"),
        (Fault::Unschedulable, Reason::PodsFailing, "cannot be scheduled"),
    ] {
        let mut world = world("HotUpdate", 1, json!({}));
        world.scale(3);
        for _ in 0..2 {
            let name = world.create_next_pod().unwrap();
            world.pods.get_mut(&name).unwrap().fault = Some(fault);
        }
        world.run(59);
        assert!(
            health(&world).0 == reason
                && health(&world).1.contains(phrase)
                && !world.status().is(Kind::Stalled)
        );
    }
}

#[test]
fn refused_pods_are_named_within_a_minute_with_no_rollout_and_no_pod() {
    for shape in [Shape::Deployment, Shape::StatefulSet { ordered: true }] {
        let mut world = World::with(shape, 0, &[(json!({"type": "HotUpdate"}), json!({}))]);
        world.controller.is_refused = true;
        world.scale(2);
        assert!(
            until(&mut world, Reason::PodsRefused) < 60 && world.sets[0].message().contains("exceeded quota")
        );
        world.controller.is_refused = false;
        until(&mut world, Reason::RolledOut);
    }
}

#[test]
fn refusal_that_only_an_event_tells_outlasts_a_change_of_leader() {
    let mut world =
        World::with(Shape::StatefulSet { ordered: false }, 0, &[(json!({"type": "HotUpdate"}), json!({}))]);
    world.controller.is_refused = true;
    world.scale(2);
    until(&mut world, Reason::PodsRefused);
    let before = world.status().condition(Kind::PodsHealthy).cloned();
    world.sets[0].notes = Default::default();
    world.run(30);
    assert_eq!(world.status().condition(Kind::PodsHealthy).cloned(), before);
}

#[test]
fn missing_pod_is_named_within_a_minute_though_no_event_says_why() {
    for ordered in [false, true] {
        let mut world =
            World::with(Shape::StatefulSet { ordered }, 1, &[(json!({"type": "HotUpdate"}), json!({}))]);
        (world.controller.is_refused, world.controller.sends_no_events) = (true, true);
        world.scale(2);
        world.run(59);
        assert!(health(&world).1.contains("StatefulSet web lacks 1 pod"), "{:?}", health(&world));
        world.sets[0].notes = Default::default();
        world.run(1);
        assert!(health(&world).1.contains("lacks 1 pod"), "with a new leader: {:?}", health(&world));
        world.controller.is_refused = false;
        world.run(30);
        assert!(world.status().is(Kind::PodsHealthy));
    }
}

#[test]
fn pod_that_stays_terminating_is_named_within_a_minute_if_it_has_no_successor() {
    let (ordered, parallel) = (Shape::StatefulSet { ordered: true }, Shape::StatefulSet { ordered: false });
    for (shape, is_named) in [(ordered, true), (parallel, true), (Shape::Deployment, false)] {
        let mut world = World::with(shape, 2, &[(json!({"type": "Replace"}), json!({}))]);
        world.pod(1).fault = Some(Fault::NodeSilent);
        world.terminate("pod-001");
        world.run(45);
        assert!(world.status().is(Kind::PodsHealthy), "{shape:?} is given its grace period");
        world.run(14);
        let message = health(&world).1;
        assert_eq!(message.contains("pod pod-001 is still terminating"), is_named, "{shape:?}: {message}");
        world.pod(1).fault = None;
        world.run(10);
        assert!(world.status().is(Kind::PodsHealthy), "{shape:?}");
    }
}

#[test]
fn stateful_set_on_a_lost_node_is_named_until_it_has_every_pod_again() {
    for (ordered, deleted) in [(true, 1), (true, 2), (false, 1), (false, 2)] {
        let mut world =
            World::with(Shape::StatefulSet { ordered }, 2, &[(json!({"type": "Replace"}), json!({}))]);
        (0..2).for_each(|pod| world.pod(pod).fault = Some(Fault::NodeSilent));
        ["pod-001", "pod-000"][..deleted].iter().for_each(|pod| world.terminate(pod));
        world.run(59);
        world.pods.clear();
        while world.absent() > 0 {
            world.reconcile();
            let message = health(&world).1;
            assert!(message.contains("StatefulSet web lacks"), "{ordered}, {deleted}: {message}");
            world.run(1);
        }
        world.run(5);
        assert!(world.status().is(Kind::PodsHealthy), "{ordered}, {deleted}");
    }
}

#[test]
fn workload_that_replaces_no_pod_is_named_with_why() {
    for (strategy, phrase) in
        [(Strategy::Paused, "Deployment web is paused"), (Strategy::OnDelete, "OnDelete: delete pod pod-000")]
    {
        let mut world = world("RollingUpdate", 1, json!({}));
        world.controller.strategy = strategy;
        world.edit("b");
        world.reconcile();
        assert!(
            world.reason() == Reason::WaitingForPods && world.sets[0].message().contains(phrase),
            "{}",
            world.sets[0].message()
        );
    }
}

#[test]
fn pods_are_said_to_be_back_only_when_all_serve_the_current_revision() {
    for effect in ["HotUpdate", "ReStart", "Replace", "RollingUpdate"] {
        let mut world = world(effect, 5, json!({}));
        world.edit("b");
        while world.versions().matches('b').count() < 3 {
            world.run(1);
        }
        world.edit("crash");
        let is_back = |_| {
            world.run(1);
            world.sets[0].message().contains("the pods are back")
        };
        assert!((0..200).any(is_back), "{effect}");
        assert_eq!((&*world.versions(), world.ready()), ("a a a a a", 5), "{effect}");
    }
}
