//! Moves that meet refusals, absent and broken pods, other sets and reboots.

use serde_json::{Value, json};
use sluice_api::command::Commands;
use sluice_api::condition::Reason;
use sluice_api::spec::Amount;
use sluice_api::status::Replacement;
use sluice_rollout::budget::DisruptionBudget;
use sluice_rollout::pod::State;
use sluice_rollout::replacement::{Claim, Claimant, claim};
use sluice_rollout::stage::{Restart, Stage};

use crate::model::{EditPolicy, Fault, Shape, World};

const PARALLEL: Shape = Shape::StatefulSet { ordered: false };
const ORDERED: Shape = Shape::StatefulSet { ordered: true };
const OWNERS: [Shape; 4] = [Shape::Deployment, PARALLEL, ORDERED, Shape::Custom];

fn effect(name: &str) -> Value {
    match name {
        "InPlace" | "Evict" => json!({"type": "ReStart", "restart": {"method": name, "drainSeconds": 1}}),
        _ => json!({"type": name}),
    }
}

fn world(shape: Shape, pods: u32, name: &str, strategy: Value) -> World {
    World::with(shape, pods, &[(effect(name), strategy)])
}

fn abort(world: &mut World) {
    world.command(Commands { abort: true, ..Commands::default() });
}

fn budget(allowed: u32, slack: u32) -> Vec<DisruptionBudget> {
    vec![DisruptionBudget {
        name: "pdb".into(),
        selector: Default::default(),
        allowed,
        slack,
        needs_none: false,
    }]
}

fn count(world: &World, version: &str) -> usize {
    world.versions().split(' ').filter(|it| *it == version).count()
}

/// Adds a pod that no node has room for.
fn add_pending_pod(world: &mut World) {
    world.controller.wanted += 1;
    let name = world.create_next_pod().unwrap();
    world.pods.get_mut(&name).unwrap().fault = Some(Fault::Unschedulable);
}

#[test]
fn refused_replacement_costs_one_pod_is_quoted_and_comes_on_its_revision_in_the_end() {
    for shape in OWNERS {
        let mut world = world(shape, 4, "Evict", json!({"partition": 2}));
        world.controller.is_refused = true;
        world.edit("b");
        assert_eq!(
            (world.run(700), world.evictions, world.reason()),
            (3, 1, Reason::PodNotReplaced),
            "{shape:?}"
        );
        assert!(world.sets[0].message().contains("exceeded quota"));

        world.controller.is_refused = false;
        world.run(60);
        assert_eq!(
            (count(&world, "b"), world.evictions, world.reason()),
            (2, 2, Reason::PartitionHeld),
            "{shape:?}"
        );
    }
}

#[test]
fn replacement_on_the_wrong_revision_stalls_until_a_retry() {
    for shape in OWNERS {
        let mut world = world(shape, 3, "Evict", json!({"partition": 2}));
        world.hub_is_silent = true;
        world.edit("b");
        world.run(200);
        assert_eq!((world.evictions, world.reason()), (1, Reason::PodNotReplaced), "{shape:?}");

        world.hub_is_silent = false;
        world.command(Commands { attempt: 1, ..Commands::default() });
        world.run(30);
        assert_eq!((count(&world, "b"), world.reason()), (1, Reason::PartitionHeld), "{shape:?}");
    }
}

#[test]
fn replacement_on_the_wrong_revision_that_crashes_there_is_not_evicted_again_and_again() {
    for shape in [Shape::Deployment, PARALLEL, Shape::Custom] {
        let mut world = world(shape, 0, "Evict", json!({}));
        world.edit("crash");
        world.run(1);
        world.scale(2);
        world.run(30);
        world.hub_is_silent = true;
        world.edit("crash2");
        world.run(300);
        assert_eq!((world.evictions, world.reason()), (1, Reason::PodNotReplaced), "{shape:?}");
    }
}

#[test]
fn two_sets_do_not_take_turns_to_evict_replacements_that_come_on_the_wrong_revision() {
    for shape in OWNERS {
        let set = (effect("Evict"), json!({}));
        let mut world = World::with(shape, 2, &[set.clone(), set]);
        world.hub_is_silent = true;
        world.sets.iter_mut().for_each(|set| set.edit("b"));
        world.run(300);
        assert!(world.evictions <= 2, "{shape:?}: {}", world.evictions);
        assert!(world.sets.iter().all(|set| set.reason() == Reason::PodNotReplaced), "{shape:?}");
    }
}

#[test]
fn unknown_controllers_new_pod_does_not_stand_in_for_one_that_is_evicted_later() {
    let mut world = world(Shape::Custom, 3, "Evict", json!({}));
    world.edit("b");
    world.run(1);
    world.api_fails = true;
    world.run(10);
    assert_eq!(world.status().replacements.len(), 1);
    world.scale(4);
    world.run(5);
    (world.api_fails, world.controller.is_refused) = (false, true);
    world.run(200);
    assert_eq!((world.evictions, world.reason()), (1, Reason::PodNotReplaced));
}

#[test]
fn unknown_controllers_new_pod_stands_in_for_one_evicted_pod_only() {
    let mut world = world(Shape::Custom, 5, "Evict", json!({"maxUnavailable": 2}));
    (world.hub_is_silent, world.controller.is_refused) = (true, true);
    world.edit("b");
    world.run(30);
    abort(&mut world);
    world.controller.is_refused = false;
    world.create_next_pod().unwrap();
    world.controller.is_refused = true;
    world.run(60);
    assert_eq!((world.evictions, world.status().replacements.len()), (2, 1));
    world.controller.is_refused = false;
    world.run(10);
    assert_eq!((world.ready(), world.status().replacements.len()), (5, 0));
}

#[test]
fn ownerless_pod_whose_edit_was_undone_while_it_was_down_can_still_be_repaired() {
    for sequel in ["an edit", "a retry", "an abort"] {
        let mut world = world(Shape::Bare, 1, "InPlace", json!({}));
        world.pod(0).fault = Some(Fault::Crashes);
        world.run(5);
        world.edit(if sequel == "a retry" { "b" } else { "crash" });
        world.reconcile();
        world.pod(0).edits = EditPolicy::Undoes;
        world.run(60);
        assert_eq!(world.pod(0).observed(0).stage(), Stage::Restarting(Restart::Undone), "{sequel}");

        (world.pod(0).edits, world.pod(0).fault) = (EditPolicy::Allows, None);
        match sequel {
            "an edit" => world.edit("b"),
            "a retry" => world.command(Commands { attempt: 1, ..Commands::default() }),
            _ => abort(&mut world),
        }
        world.run(60);
        let expected = if sequel == "an abort" { "a" } else { "b" };
        let loaded = world.pod(0).loaded[0];
        assert_eq!((world.ready(), world.version(loaded)), (1, expected), "{sequel}");
    }
}

#[test]
fn unknown_controllers_numbered_pod_is_not_replaced_by_one_with_another_number() {
    let number = |world: &mut World| {
        for pod in world.pods.values_mut() {
            pod.pod.owner.as_mut().unwrap().ordinal = pod.pod.name["pod-".len()..].parse().ok();
        }
    };
    let mut world = world(Shape::Custom, 3, "Evict", json!({}));
    number(&mut world);
    (world.hub_is_silent, world.controller.is_refused) = (true, true);
    world.edit("b");
    world.run(30);
    world.controller.is_refused = false;
    world.create_next_pod().unwrap();
    number(&mut world);
    world.run(100);
    assert_eq!((world.evictions, world.reason()), (1, Reason::PodNotReplaced));
}

#[test]
fn ownerless_pod_that_cannot_be_restarted_off_a_revision_that_it_refused_stays_drained() {
    let mut world = world(Shape::Bare, 1, "InPlace", json!({"autoRollback": false}));
    world.edit("refused");
    let has_refused = |_| {
        world.run(1);
        world.pod(0).observed(0).stage().is_refused()
    };
    assert!((0..30).any(has_refused));
    world.pod(0).edits = EditPolicy::Refuses;
    world.run(10);
    abort(&mut world);
    world.run(60);
    let loaded = world.pod(0).loaded[0];
    assert_eq!((world.ready(), world.version(loaded)), (0, "refused"));
}

#[test]
fn evicted_pod_that_is_no_longer_wanted_is_not_waited_for() {
    for shape in [Shape::Deployment, PARALLEL] {
        let mut world = world(shape, 3, "Evict", json!({}));
        world.controller.is_refused = true;
        world.edit("b");
        world.run(30);
        (world.controller.wanted, world.controller.is_refused) = (2, false);
        world.run(60);
        assert_eq!((world.versions().as_str(), world.reason()), ("b b", Reason::RolledOut), "{shape:?}");
    }
}

#[test]
fn abort_reaches_a_replacement_that_is_not_there_yet() {
    let mut world = world(Shape::Deployment, 3, "Evict", json!({"partition": 2}));
    world.controller.is_refused = true;
    world.edit("b");
    world.run(30);
    abort(&mut world);
    world.run(1);
    assert!(world.sets[0].message().contains("exceeded quota"));
    world.controller.is_refused = false;
    world.run(30);
    assert_eq!((world.versions().as_str(), world.evictions), ("a a a", 1));
    assert_eq!(world.status().replacements, []);
}

#[test]
fn drained_pod_serves_again_while_another_is_not_replaced() {
    let mut world = world(Shape::Deployment, 3, "Evict", json!({"maxUnavailable": 2}));
    world.controller.is_refused = true;
    world.edit("b");
    world.reconcile();
    world.pod(1).connected = false;
    world.run(30);
    world.pod(0).connected = true;
    world.run(30);
    assert_eq!((world.run(300), world.evictions), (2, 1));
}

#[test]
fn pod_whose_edit_cannot_be_made_is_evicted_or_keeps_serving() {
    for policy in [EditPolicy::Refuses, EditPolicy::RefusesLate, EditPolicy::Undoes, EditPolicy::Conflicts] {
        let mut bare = world(Shape::Bare, 1, "InPlace", json!({}));
        bare.pod(0).edits = policy;
        bare.edit("b");
        assert_eq!(bare.run(20) == 1, policy != EditPolicy::RefusesLate, "{policy:?}");
        assert_eq!(bare.run(400), 1, "{policy:?}");
        let expected = if policy == EditPolicy::Conflicts { "conflict" } else { "never evicted" };
        assert!(bare.sets[0].message().contains(expected), "{}", bare.sets[0].message());

        if policy != EditPolicy::Conflicts {
            let mut owned = world(Shape::Deployment, 1, "InPlace", json!({}));
            owned.pod(0).edits = policy;
            owned.edit("b");
            owned.run(30);
            assert_eq!((owned.evictions, owned.reason()), (1, Reason::RolledOut), "{policy:?}");
        }
    }
}

#[test]
fn refused_assignment_is_quoted_and_made_again() {
    let mut world = world(Shape::Deployment, 2, "HotUpdate", json!({}));
    world.api_fails = true;
    world.edit("b");
    world.run(15);
    assert_eq!(world.reason(), Reason::PodCannotMove);
    assert_eq!(world.sets[0].message(), "the edit of pod pod-000 is refused: etcd");

    world.api_fails = false;
    world.run(10);
    assert_eq!((&*world.versions(), world.reason()), ("b b", Reason::RolledOut));
}

#[test]
fn pods_that_all_crash_are_repaired_under_a_disruption_budget() {
    for (shape, name) in
        [(Shape::Deployment, "Evict"), (ORDERED, "Evict"), (PARALLEL, "InPlace"), (PARALLEL, "RollingUpdate")]
    {
        let mut world = world(shape, 0, name, json!({}));
        world.edit("crash");
        world.reconcile();
        (world.controller.wanted, world.disruption_budgets) = (3, budget(0, 1));
        world.run(10);
        world.edit("b");
        world.run(60);
        assert_eq!((world.ready(), world.reason()), (3, Reason::RolledOut), "{shape:?} {name}");
    }
}

#[test]
fn healthy_pod_is_never_deleted_past_a_disruption_budget_and_serves_again() {
    let mut world = world(Shape::Deployment, 2, "Evict", json!({}));
    world.edit("b");
    world.reconcile();
    world.disruption_budgets = budget(0, 0);
    world.run(8);
    assert!(world.sets[0].message().contains("needs more healthy pods"));
    world.run(20);
    assert_eq!((world.run(300), world.evictions, world.reason()), (2, 0, Reason::WaitingForDisruptionBudget));
}

#[test]
fn two_evicting_sets_take_one_pod_at_a_time_and_keep_each_others_revisions() {
    for shape in OWNERS {
        let set = (effect("Evict"), json!({"steps": [{"pods": 2, "manual": true}]}));
        let mut world = World::with(shape, 3, &[set.clone(), set]);
        world.sets.iter_mut().for_each(|set| set.edit("b"));
        assert_eq!((world.run(200), world.evictions), (2, 4), "{shape:?}");
        assert!(world.sets.iter().all(|set| set.reason() == Reason::AwaitingPromotion), "{shape:?}");
    }
}

#[test]
fn another_sets_eviction_leaves_a_pod_on_an_abandoned_revision_unless_it_would_have_gone_back() {
    type Sequel = fn(&mut World);
    let cases: [(Sequel, &str); 3] = [(|_| {}, "b"), (|world| world.edit("a"), "a"), (abort, "a")];
    for (shape, (sequel, expected)) in OWNERS.into_iter().flat_map(|shape| cases.map(|case| (shape, case))) {
        let holding = json!({"steps": [{"pods": 1, "manual": true}]});
        let mut world =
            World::with(shape, 1, &[(effect("HotUpdate"), holding), (effect("Evict"), json!({}))]);
        world.edit("b");
        world.run(10);
        world.sets[0].object.spec.update_strategy.paused = true;
        world.edit("c");
        world.sets[1].edit("b");
        world.controller.is_refused = true;
        world.run(8);
        assert_eq!((world.evictions, world.pods.len()), (1, 0), "{shape:?}");
        sequel(&mut world);
        world.run(3);
        world.controller.is_refused = false;
        world.run(10);
        let start = world.pod(0).membership().injected.start;
        assert_eq!(world.version(start), expected, "{shape:?}");
    }
}

#[test]
fn of_two_sets_on_one_pod_only_the_bad_one_fails() {
    for (pods, bad, name) in [
        (1, 0, "HotUpdate"),
        (1, 1, "HotUpdate"),
        (3, 0, "HotUpdate"),
        (1, 1, "InPlace"),
        (1, 0, "Evict"),
        (1, 1, "Evict"),
    ] {
        let set =
            (effect(name), json!({"steps": [{"pods": 1, "bakeSeconds": 10}, {"pods": 1, "manual": true}]}));
        let mut world = World::with(Shape::Deployment, pods, &[set.clone(), set]);
        world.sets[bad].edit("crash");
        world.sets[1 - bad].edit("b");
        world.run(120);
        let reasons = [world.sets[bad].reason(), world.sets[1 - bad].reason()];
        assert_eq!(reasons, [Reason::CrashLooping, Reason::AwaitingPromotion], "{pods} {bad} {name}");
    }
}

#[test]
fn update_is_not_blamed_for_a_pod_that_another_sets_current_revision_had_broken() {
    for (shape, name) in
        OWNERS.into_iter().flat_map(|it| ["HotUpdate", "InPlace", "Evict"].map(|name| (it, name)))
    {
        let mut world = World::with(shape, 0, &[(effect(name), json!({})), (effect("Evict"), json!({}))]);
        world.sets[1].edit("crash");
        world.run(1);
        world.scale(1);
        world.run(30);
        world.edit("b");
        world.run(100);
        assert_eq!((&*world.versions(), &world.status().failure), ("b", &None), "{shape:?} {name}");

        world.sets[1].edit("b");
        world.run(100);
        assert!(world.sets.iter().all(|set| set.reason() == Reason::RolledOut), "{shape:?} {name}");
    }
}

#[test]
fn only_set_is_blamed_if_the_replacement_of_a_broken_pod_crashes() {
    let mut world = world(Shape::Deployment, 1, "Evict", json!({}));
    world.pod(0).fault = Some(Fault::Crashes);
    world.run(30);
    world.edit("crash");
    world.run(100);
    assert_eq!((&*world.versions(), world.ready(), world.reason()), ("a", 1, Reason::CrashLooping));
}

#[test]
fn terminating_and_absent_pods_use_up_the_budget() {
    for shape in [Shape::Deployment, PARALLEL] {
        let mut world = world(shape, 3, "InPlace", json!({}));
        world.controller.is_refused = true;
        world.terminate("pod-002");
        world.edit("b");
        assert_eq!((world.run(100), world.versions().as_str()), (2, "a a"), "{shape:?}");
        assert!(world.sets[0].message().contains("terminating or absent"));
        world.controller.is_refused = false;
        assert_eq!((world.run(60), world.reason()), (2, Reason::RolledOut), "{shape:?}");
    }
}

#[test]
fn rebooted_pods_are_not_counted_and_restart_within_the_budget() {
    let mut world = world(PARALLEL, 3, "InPlace", json!({}));
    world.edit("b");
    world.run(60);
    let now = world.now;
    world.pods.values_mut().for_each(|pod| pod.reboot(now));
    world.run(5);
    assert_eq!((world.ready(), world.status().updated_replicas), (3, 0));

    world.pods.values_mut().for_each(|pod| pod.connected = true);
    assert_eq!((world.run(60), world.reason()), (2, Reason::RolledOut));
    assert!(world.pods.values().all(|pod| world.version(pod.loaded[0]) == "b"));
}

#[test]
fn pod_that_is_down_by_itself_blocks_only_a_restart_onto_an_unproven_revision() {
    for (name, fault) in [
        ("HotUpdate", Fault::Standby),
        ("HotUpdate", Fault::Unschedulable),
        ("InPlace", Fault::Standby),
        ("InPlace", Fault::Unschedulable),
    ] {
        let mut world = world(Shape::Deployment, 1, name, json!({}));
        add_pending_pod(&mut world);
        world.pod(1).fault = Some(fault);
        world.run(1);
        for password in ["second", "third"] {
            world.sets[0].content.password = password.into();
            world.run(50);
            let loaded = world.pod(0).loaded[0];
            assert_eq!(world.sets[0].content_of(loaded).password, password, "{name} {fault:?}");
        }
        world.edit("b");
        world.run(50);
        assert_eq!(
            world.status().current_custom_version,
            if name == "HotUpdate" { "b" } else { "a" },
            "{name} {fault:?}"
        );
    }
}

#[test]
fn pending_pod_does_not_block_an_abort() {
    for name in ["HotUpdate", "InPlace", "Evict"] {
        let mut world = world(Shape::Deployment, 2, name, json!({"steps": [{"pods": 1, "manual": true}]}));
        world.edit("b");
        world.run(20);
        add_pending_pod(&mut world);
        abort(&mut world);
        world.run(15);
        assert_eq!((world.versions().as_str(), world.ready()), ("a a a", 2), "{name}");
    }
}

#[test]
fn pod_that_a_move_has_hurt_blocks_the_next_bad_revision_too() {
    let mut world = world(Shape::Deployment, 3, "HotUpdate", json!({"autoRollback": false}));
    for version in ["crash1", "crash2", "crash3"] {
        world.edit(version);
        assert_eq!((world.run(100), world.reason()), (2, Reason::CrashLooping));
    }
}

#[test]
fn broken_pod_takes_the_first_step_only_if_no_healthy_one_can() {
    for (max_unavailable, first, reason) in
        [(2, "a a crash", Reason::CrashLooping), (1, "crash a a", Reason::Progressing)]
    {
        let mut world =
            world(PARALLEL, 3, "InPlace", json!({"maxUnavailable": max_unavailable, "steps": [{"pods": 1}]}));
        world.pod(0).fault = Some(Fault::Crashes);
        world.run(5);
        world.edit("crash");
        world.reconcile();
        assert_eq!(world.versions(), first);
        world.run(30);
        assert_eq!(world.reason(), reason);

        world.sets[0].object.spec.update_strategy.max_unavailable = Amount::Count(2);
        world.run(30);
        assert_eq!(world.reason(), Reason::CrashLooping);
    }
}

#[test]
fn nothing_moves_forward_while_the_spec_describes_no_revision() {
    let mut world = World::new(3, json!({"partition": 2}));
    world.edit("b");
    world.settle();
    (world.sets[0].is_invalid, world.sets[0].object.spec.update_strategy.partition) =
        (true, Amount::Count(0));
    world.run(10);
    assert_eq!(
        (world.versions().as_str(), world.version(world.status().start_revision.unwrap())),
        ("b a a", "a")
    );
    abort(&mut world);
    world.run(10);
    assert_eq!((world.versions().as_str(), world.reason()), ("a a a", Reason::InvalidFile));
}

#[test]
fn change_that_a_container_does_not_see_restarts_nothing() {
    for name in ["InPlace", "Evict"] {
        let mut world = world(Shape::Deployment, 2, name, json!({}));
        world.disruption_budgets = budget(0, 0);
        world.sets[0].content.remark = "new".into();
        assert_eq!((world.run(10), world.assignments, world.reason()), (2, 2, Reason::RolledOut));
        assert!(world.evictions == 0 && world.pods.values().all(|pod| pod.pod.containers[0].restarts == 0));
    }
}

#[test]
fn workloads_revision_is_not_current_while_its_last_pod_is_being_replaced() {
    let mut world = world(ORDERED, 2, "RollingUpdate", json!({}));
    world.edit("b");
    while world.versions() != "b" || world.ready() != 1 {
        world.round(1);
        assert_eq!(world.status().current_custom_version, "a");
    }
    world.controller.is_refused = true;
    world.run(10);
    assert_eq!((world.status().current_custom_version.as_str(), world.reason()), ("a", Reason::Progressing));
}

#[test]
fn broken_pod_that_its_stateful_set_holds_back_is_left_alone() {
    let mut world = world(PARALLEL, 3, "RollingUpdate", json!({}));
    world.controller.partition = Some(2);
    world.edit("b");
    world.run(10);
    world.pod(0).fault = Some(Fault::Crashes);
    world.run(100);
    assert_eq!((world.versions().as_str(), world.evictions), ("a a b", 0));
}

#[test]
fn stateful_set_without_a_partition_loses_only_pods_that_come_back_on_the_new_template() {
    for (shape, broken, versions, evictions) in [
        (PARALLEL, &[0, 1, 2][..], "b b b", 3),
        (PARALLEL, &[0], "a a a", 0),
        (ORDERED, &[2], "b b b", 1),
        (ORDERED, &[0, 1, 2], "a a a", 0),
    ] {
        let mut world = world(shape, 3, "RollingUpdate", json!({}));
        world.controller.partition = None;
        broken.iter().for_each(|pod| world.pod(*pod).fault = Some(Fault::Crashes));
        world.run(10);
        world.edit("b");
        world.run(100);
        assert_eq!(
            (world.versions().as_str(), world.evictions),
            (versions, evictions),
            "{shape:?} {broken:?}"
        );
    }
}

#[test]
fn set_that_is_edited_while_anothers_revision_is_failing_does_not_hide_the_failure() {
    for (name, second) in [("HotUpdate", "b"), ("InPlace", "b"), ("HotUpdate", "crash"), ("InPlace", "crash")]
    {
        for delay in 1..7 {
            let set = (effect(name), json!({}));
            let mut world = World::with(Shape::Deployment, 1, &[set.clone(), set]);
            world.sets[0].edit("crash");
            world.run(delay);
            world.sets[1].edit(second);
            world.run(120);
            let expected = if second == "b" { Reason::RolledOut } else { Reason::CrashLooping };
            assert_eq!(
                (world.sets[0].reason(), world.sets[1].reason(), world.ready()),
                (Reason::CrashLooping, expected, 1),
                "{name} {second} {delay}"
            );
        }
    }
}

#[test]
fn rebooted_pods_that_are_not_available_yet_do_not_all_drain() {
    let mut world = world(PARALLEL, 3, "InPlace", json!({"minReadySeconds": 20}));
    world.edit("b");
    world.run(150);
    let now = world.now;
    world.pods.values_mut().for_each(|pod| pod.reboot(now));
    world.run(5);
    world.pods.values_mut().for_each(|pod| pod.connected = true);
    assert_eq!((world.run(200), world.reason()), (2, Reason::RolledOut));
}

#[test]
fn only_pod_is_replaced_if_its_disruption_budget_needs_none() {
    let mut world = world(Shape::Deployment, 1, "Evict", json!({}));
    world.disruption_budgets = budget(1, 1);
    world.edit("b");
    world.run(30);
    assert_eq!((world.versions().as_str(), world.evictions, world.reason()), ("b", 1, Reason::RolledOut));
}

#[test]
fn abort_restarts_a_suspended_pod_only_if_it_may_have_loaded_the_new_files() {
    for (has_restarted, evictions) in [(false, 0), (true, 1)] {
        let mut world = world(Shape::Deployment, 2, "Evict", json!({}));
        world.run(2);
        world.edit("b");
        world.reconcile();
        world.disruption_budgets = budget(0, 0);
        world.run(5);
        if has_restarted {
            let now = world.now;
            world.pod(0).set_health(State::Idle, false, now);
        }
        world.run(30);
        abort(&mut world);
        world.run(1);
        world.disruption_budgets.clear();
        world.run(30);
        assert_eq!((world.versions().as_str(), world.evictions), ("a a", evictions));
        assert!(world.pods.values().all(|pod| world.version(pod.loaded[0]) == "a"));
    }
}

#[test]
fn ordered_stateful_set_is_evicted_one_pod_at_a_time() {
    let mut world = world(ORDERED, 4, "Evict", json!({"maxUnavailable": 2}));
    world.edit("b");
    assert_eq!((world.run(100), world.assignments, world.reason()), (3, 4, Reason::RolledOut));
}

#[test]
fn record_goes_to_a_pod_of_any_name_unless_both_are_numbered() {
    let mut world = world(Shape::Custom, 2, "Evict", json!({}));
    world.controller.is_refused = true;
    world.edit("b");
    world.run(30);
    let (status, history) = (world.status(), world.sets[0].history());
    let open = Claim::Open(status.update_revision.unwrap());
    for (evicted, new, is_claimed, expected) in [
        ("web-x7k2p", "", false, open),
        ("web-x7k2p", "web-b9qzt", false, open),
        ("web-x7k2p", "web-b9qzt", true, Claim::Taken),
        ("web-1", "web-1", true, open),
        ("web-1", "web-2", false, Claim::NotFor),
    ] {
        let claimed_at = is_claimed.then_some(world.now);
        let record = Replacement { pod: evicted.into(), claimed_at, ..status.replacements[0].clone() };
        let pod = Claimant { owner: &record.owner, group: &[], name: new, version: None };
        assert_eq!(claim(&record, &pod, status, &history, world.now), expected, "{evicted} {new}");
    }
}
