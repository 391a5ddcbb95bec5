//! Pods that are replaced, with the new one first where their workload allows that.

use serde_json::{Value, json};
use sluice_api::command::Commands;
use sluice_api::condition::Reason;
use sluice_rollout::budget::DisruptionBudget;
use sluice_rollout::pod::Life;
use sluice_rollout::workload::Strategy;

use crate::model::{Fault, Shape, World};

const STATEFUL: Shape = Shape::StatefulSet { ordered: true };

fn rolling(surge: u32, unavailable: u32) -> Strategy {
    Strategy::Rolling { surge, unavailable }
}

fn world(shape: Shape, pods: u32, strategy: Strategy, update_strategy: Value) -> World {
    let mut world = World::with(shape, pods, &[(json!({"type": "Replace"}), update_strategy)]);
    world.controller.strategy = strategy;
    world
}

fn deployment(pods: u32, update_strategy: Value) -> World {
    world(Shape::Deployment, pods, rolling(1, 0), update_strategy)
}

fn uids(world: &World) -> Vec<String> {
    world.pods.values().map(|pod| pod.pod.uid.clone()).collect()
}

/// The version that each pod runs, in order.
fn running(world: &World) -> String {
    let mut versions: Vec<_> = world.pods.values().map(|pod| world.version(pod.loaded[0])).collect();
    versions.sort_unstable();
    versions.join(" ")
}

/// The fewest pods that answer and the most that are detached, right after each decision.
fn watch(world: &mut World, seconds: u32) -> (usize, usize) {
    let (mut fewest, mut most) = (usize::MAX, 0);
    for _ in 0..seconds {
        world.reconcile();
        (fewest, most) = (fewest.min(world.answering()), most.max(world.detached()));
        world.run_controller();
        world.run_pods();
        world.wait(1);
    }
    assert_eq!(world.violations, [""; 0]);
    (fewest, most)
}

fn baking() -> Value {
    json!({"steps": [{"pods": 1, "bakeSeconds": 60}]})
}

#[test]
fn workloads_strategy_decides_how_many_pods_are_out_or_extra() {
    let cases = [
        // shape, its strategy, the set's maxUnavailable, the fewest pods that answer, the most that are detached
        (Shape::Deployment, rolling(1, 0), 1, 4, 1),
        (Shape::Deployment, rolling(3, 2), 1, 4, 3),
        (Shape::Deployment, rolling(0, 1), 3, 3, 0),
        (Shape::Deployment, rolling(0, 3), 1, 3, 0),
        (Shape::Deployment, Strategy::Recreate, 1, 3, 0),
        (STATEFUL, rolling(0, 1), 2, 3, 0),
        (Shape::Custom, Strategy::NONE, 1, 3, 0),
    ];
    for case @ (shape, strategy, budget, fewest, most) in cases {
        let mut world = world(shape, 4, strategy, json!({"maxUnavailable": budget}));
        world.edit("b");
        assert_eq!(watch(&mut world, 60), (fewest, most), "{case:?}");
        assert_eq!((running(&world).as_str(), world.reason()), ("b b b b", Reason::RolledOut), "{case:?}");
    }
}

#[test]
fn bad_revision_costs_no_pod_and_the_original_comes_back() {
    let mut world = deployment(1, json!({}));
    let before = uids(&world);
    world.edit("crash");
    assert_eq!(world.run(30), 1);
    assert_eq!((world.reason(), uids(&world), world.detached()), (Reason::CrashLooping, before, 0));
}

#[test]
fn old_pod_serves_through_the_bake_and_an_abort_or_a_newer_edit_brings_it_back() {
    for (edit, expected) in [(None, "a a"), (Some("c"), "a a c")] {
        let mut world = deployment(2, baking());
        let before = uids(&world);
        world.edit("b");
        world.run(20);
        assert_eq!(
            (world.reason(), running(&world).as_str(), world.detached()),
            (Reason::Baking, "a a b", 1)
        );
        match edit {
            Some(version) => world.edit(version),
            None => world.command(Commands { abort: true, ..Commands::default() }),
        }
        assert_eq!(world.run(20), 2);
        assert_eq!((running(&world).as_str(), &uids(&world)[..2]), (expected, &before[..]));
    }
}

#[test]
fn old_pod_is_not_kept_at_a_gate_and_a_deleted_canary_comes_back_as_one() {
    let mut world = deployment(3, json!({"steps": [{"pods": 1, "manual": true}]}));
    world.edit("b");
    world.run(20);
    assert_eq!((world.reason(), running(&world).as_str()), (Reason::AwaitingPromotion, "a a b"));
    let (canary, moves) = (world.pods.keys().last().unwrap().clone(), world.assignments);
    world.terminate(&canary);
    world.run(20);
    assert_eq!((running(&world).as_str(), world.assignments), ("a a b", moves));
}

#[test]
fn scaling_in_the_middle_leaves_no_pod_detached() {
    for wanted in [0, 1, 5] {
        let mut world = deployment(2, baking());
        world.edit("b");
        world.run(10);
        world.scale(wanted);
        world.run(150);
        assert_eq!((world.pods.len(), world.ready()), (wanted as usize, wanted as usize));
    }
}

#[test]
fn surge_with_no_room_makes_some_only_if_the_workload_may_have_a_pod_unavailable() {
    for (unavailable, fewest, reason) in [(0, 2, Reason::PodNotReplaced), (1, 1, Reason::RolledOut)] {
        let mut world = world(Shape::Deployment, 2, rolling(1, unavailable), json!({}));
        world.controller.is_crowded = true;
        world.edit("b");
        assert_eq!((watch(&mut world, 90).0, world.reason()), (fewest, reason));
    }
}

#[test]
fn refused_surge_keeps_the_old_pod_serving_and_an_abort_gives_it_back() {
    let mut world = deployment(2, json!({}));
    world.controller.is_refused = true;
    world.edit("b");
    assert_eq!((world.run(60), world.reason(), world.detached()), (2, Reason::PodNotReplaced, 1));
    world.command(Commands { abort: true, ..Commands::default() });
    assert_eq!((world.run(10), world.detached(), running(&world).as_str()), (2, 0, "a a"));
}

#[test]
fn disruption_budget_holds_back_an_eviction_and_no_surge() {
    for (strategy, reason) in
        [(rolling(1, 0), Reason::RolledOut), (rolling(0, 1), Reason::WaitingForDisruptionBudget)]
    {
        let mut world = world(Shape::Deployment, 2, strategy, json!({}));
        let selector = Default::default();
        world.disruption_budgets =
            vec![DisruptionBudget { name: "pdb".into(), selector, allowed: 0, slack: 0, needs_none: false }];
        world.edit("b");
        assert_eq!((world.run(30), world.reason()), (2, reason));
    }
}

#[test]
fn pod_that_is_not_sluices_to_remove_gets_its_revision_when_somebody_else_does() {
    let cases = [
        (Shape::Bare, Strategy::NONE, Reason::PodCannotMove, "no owner"),
        (STATEFUL, Strategy::OnDelete, Reason::WaitingForPods, "OnDelete"),
        (Shape::Deployment, Strategy::Paused, Reason::WaitingForPods, "paused"),
    ];
    for (shape, strategy, reason, why) in cases {
        let mut world = world(shape, 1, strategy, json!({}));
        world.edit("b");
        assert_eq!((world.run(30), world.reason(), world.evictions), (1, reason, 0));
        assert!(world.sets[0].message().contains(why), "{}", world.sets[0].message());
        world.delete_by_hand();
        world.run(10);
        assert_eq!((world.reason(), running(&world).as_str()), (Reason::RolledOut, "b"), "{why}");
    }
}

#[test]
fn pod_is_replaced_only_for_what_it_keeps_for_life() {
    type Edit = fn(&mut World);
    let (remark, version, password): (Edit, Edit, Edit) = (
        |world| world.sets[0].content.remark = "unread".into(),
        |world| world.edit("b"),
        |world| world.sets[0].content.password = "second".into(),
    );
    let (replace, variable) = (json!({"type": "Replace"}), json!({"type": "HotUpdate", "variable": true}));
    let cases = [
        (&replace, remark, false),
        (&replace, password, true),
        (&variable, version, false),
        (&variable, password, true),
    ];
    for (number, (effect, edit, is_replaced)) in cases.into_iter().enumerate() {
        let mut world = World::with(Shape::Deployment, 2, &[(effect.clone(), json!({}))]);
        world.controller.strategy = rolling(1, 0);
        let before = uids(&world);
        edit(&mut world);
        assert_eq!((world.run(30), world.reason()), (2, Reason::RolledOut), "case {number}");
        assert_eq!(uids(&world) != before, is_replaced, "case {number}");
    }
}

#[test]
fn standby_is_replaced_without_failing_or_holding_up_the_revision() {
    let mut world = world(Shape::StatefulSet { ordered: false }, 2, rolling(0, 1), json!({}));
    let run = |world: &mut World, seconds| {
        for _ in 0..seconds {
            world.run_controller();
            world.pods.get_mut("pod-001").into_iter().for_each(|pod| pod.fault = Some(Fault::Standby));
            world.run_pods();
            world.reconcile();
            world.wait(1);
        }
    };
    run(&mut world, 60);
    world.sets[0].content.password = "second".into();
    run(&mut world, 120);
    assert!(world.pods.values().all(|pod| world.sets[0].content_of(pod.loaded[0]).password == "second"));
    assert_eq!(world.status().failure, None);
}

#[test]
fn pod_that_reads_the_change_is_the_canary_before_one_that_does_not() {
    let mut world = deployment(3, json!({"steps": [{"pods": 1, "manual": true}]}));
    world.pod(2).pod.sets[0].injected.uses[0].keys.clear();
    let reader = world.pod(2).pod.uid.clone();
    world.sets[0].content.remark = "read by one".into();
    world.run(20);
    assert_eq!(world.reason(), Reason::AwaitingPromotion);
    assert!(!uids(&world).contains(&reader));
}

#[test]
fn old_pod_stays_for_one_that_was_drained_on_the_strength_of_it() {
    let mut world = deployment(3, json!({"steps": [{"pods": 1, "bakeSeconds": 20, "manual": true}]}));
    world.edit("b");
    world.run(10);
    world.controller.is_refused = true;
    world.terminate("pod-002");
    assert_eq!((world.run(60), world.detached()), (3, 1));
    world.controller.is_refused = false;
    assert_eq!((world.run(20), world.detached()), (3, 0));
}

#[test]
fn only_pod_leaves_its_services_before_it_is_deleted() {
    let cases = [
        // pods, whether the kubelet undoes it at once, the old pod's readiness in each second beside a Ready successor
        (1, false, "ready ready unready unready unready"),
        (1, true, "ready ready ready ready"),
        (2, false, ""),
    ];
    for case @ (pods, is_undone, expected) in cases {
        let mut world = deployment(pods, json!({}));
        world.edit("b");
        while world.answering() <= pods as usize {
            world.wait(1);
            world.round(0);
        }
        let mut seen = Vec::new();
        for _ in 0..10 {
            world.reconcile();
            if is_undone {
                world.run_pods();
            }
            let old =
                world.pods.values().find(|it| it.pod.life == Life::Detached && it.pod.name == "pod-000");
            seen.extend(old.map(|it| if it.pod.ready { "ready" } else { "unready" }));
            world.wait(1);
        }
        assert_eq!((seen.join(" ").as_str(), world.violations), (expected, vec![]), "{case:?}");
    }
}
