//! Secrets tracked `Latest`.

use serde_json::{from_value, json};
use sluice_api::command::{Commands, PROMOTE_ROTATION, RETRY_ROTATION};
use sluice_api::condition::{Kind, Reason};
use sluice_rollout::workload::Strategy;

use crate::late::{baking, until, world};
use crate::model::{Ailment, Fault, Shape, World};

fn rotate(world: &mut World, password: &str) {
    world.sets[0].content.password = password.into();
}

/// How many running pods have loaded this password.
fn having(world: &World, password: &str) -> usize {
    world
        .pods
        .values()
        .filter(|pod| pod.is_running() && world.sets[0].content_of(pod.loaded[0]).password == password)
        .count()
}

fn for_new_pods(world: &World) -> &str {
    &world.sets[0].content_of(world.status().start_revision.unwrap()).password
}

fn force(world: &mut World) {
    let revision = world.status().rotation.as_ref().unwrap().revision.to_string();
    world.sets[0].object.metadata.annotations = Some([(PROMOTE_ROTATION.into(), revision)].into());
}

#[test]
fn one_pod_tries_a_rotation_for_the_first_bake_and_at_most_half_a_minute() {
    for effect in ["HotUpdate", "ReStart", "Replace"] {
        for (bake, lasts) in [(10, 10), (3600, 30)] {
            let mut world = world(effect, 3, json!({"steps": [{"pods": 1, "bakeSeconds": bake}]}));
            rotate(&mut world, "second");
            world.run(lasts);
            assert_eq!(
                (world.reason(), having(&world, "second"), for_new_pods(&world)),
                (Reason::Rotating, 1, "first")
            );
            world.run(10);
            assert_eq!(for_new_pods(&world), "second", "{effect}");
            until(&mut world, Reason::RolledOut);
            assert_eq!(having(&world, "second"), 3);
        }
    }
}

#[test]
fn bad_rotation_hurts_one_pod_and_blames_no_config_until_it_is_forced() {
    for (effect, password) in
        [("HotUpdate", "crash"), ("ReStart", "late"), ("Replace", "dull"), ("RollingUpdate", "crash")]
    {
        let mut world = world(effect, 4, if effect == "RollingUpdate" { json!({}) } else { baking() });
        rotate(&mut world, password);
        assert!(world.run(200) >= 3, "{effect}");
        assert_eq!(
            (world.reason(), having(&world, "first"), for_new_pods(&world)),
            (Reason::RotationFailed, 4, "first")
        );
        assert_eq!(world.status().failure, None);
        force(&mut world);
        world.run(300);
        assert!(
            for_new_pods(&world) == password
                && having(&world, password) > 0
                && world.status().rotation.is_none(),
            "{effect}"
        );
        assert_eq!(world.sets[0].object.metadata.annotations, Some([].into()));
    }
}

#[test]
fn canary_of_a_good_config_goes_on_through_a_bad_rotation() {
    for (effect, pods) in [("ReStart", 3), ("Replace", 3), ("HotUpdate", 1), ("Replace", 1)] {
        let mut world = world(effect, pods, baking());
        world.edit("b");
        until(&mut world, Reason::Baking);
        rotate(&mut world, "crash");
        world.run(200);
        assert_eq!(
            (&*world.status().current_custom_version, having(&world, "first")),
            ("b", pods as usize),
            "{effect}"
        );
        rotate(&mut world, "second");
        until(&mut world, Reason::RolledOut);
    }
}

#[test]
fn config_that_came_with_a_bad_value_is_tried_again_with_the_next() {
    let mut world = world("HotUpdate", 4, baking());
    world.edit("b");
    rotate(&mut world, "crash");
    world.run(200);
    assert_eq!(
        (world.reason(), &*world.versions(), having(&world, "first")),
        (Reason::RotationFailed, "a a a a", 4)
    );
    rotate(&mut world, "second");
    until(&mut world, Reason::RolledOut);
    assert_eq!((&*world.versions(), having(&world, "second")), ("b b b b", 4));
}

#[test]
fn rotation_reaches_the_healthy_pods_of_a_halted_rollout() {
    for effect in ["HotUpdate", "ReStart", "Replace", "RollingUpdate"] {
        let mut world = world(effect, 3, json!({"autoRollback": false}));
        world.controller.strategy = Strategy::NONE;
        world.edit("crash");
        until(&mut world, Reason::CrashLooping);
        rotate(&mut world, "second");
        world.run(100);
        let is_behind = world
            .serving()
            .any(|pod| pod.pod.ready && world.sets[0].content_of(pod.loaded[0]).password == "first");
        assert!(
            !is_behind && world.ready() >= 2 && world.reason() == Reason::CrashLooping,
            "{effect}: {}",
            world.sets[0].message()
        );
    }
}

#[test]
fn constant_rotations_starve_no_pod_and_no_rollout() {
    for (effect, pods, strategy) in [
        ("ReStart", 6, json!({})),
        ("ReStart", 4, baking()),
        ("Replace", 4, baking()),
        ("Replace", 1, baking()),
    ] {
        let mut world = world(effect, pods, strategy);
        for round in 0..60 {
            if round == 20 {
                assert_eq!(having(&world, "first"), 0, "{effect}");
                world.edit("b");
            }
            rotate(&mut world, &round.to_string());
            world.run(15);
        }
        assert_eq!(world.status().current_custom_version, "b", "{effect} {pods}");
        let oldest = world
            .serving()
            .map(|pod| world.sets[0].content_of(pod.loaded[0]).password.parse::<u32>().unwrap())
            .min();
        assert!(oldest > Some(45), "{effect}: {oldest:?}");
    }
}

#[test]
fn undone_rotation_is_tried_again_on_retry_and_when_the_old_value_stops_working() {
    for by_command in [true, false] {
        let mut world = world("HotUpdate", 3, baking());
        rotate(&mut world, "crash");
        until(&mut world, Reason::RotationFailed);
        world.run(100);
        let before = world.assignments;
        if by_command {
            let since = world.status().rotation.as_ref().unwrap().since.to_string();
            world.sets[0].object.metadata.annotations = Some([(RETRY_ROTATION.into(), since)].into());
        } else {
            world.outage = Some(Ailment::CrashesAtOnce);
        }
        world.run(20);
        world.outage = None;
        world.run(200);
        assert_eq!(
            (world.assignments - before, world.reason(), having(&world, "first")),
            (2, Reason::RotationFailed, 3)
        );
    }
}

#[test]
fn undone_rotation_stays_undone_in_a_set_that_has_lost_its_status_and_its_pods() {
    let mut world = world("HotUpdate", 2, json!({}));
    rotate(&mut world, "crash");
    until(&mut world, Reason::RotationFailed);
    world.sets[0].object.status = None;
    world.pods.clear();
    world.settle();
    assert_eq!((world.reason(), for_new_pods(&world)), (Reason::RotationFailed, "first"));
}

#[test]
fn set_without_pods_takes_a_rotation_at_once() {
    let mut world = world("HotUpdate", 0, baking());
    rotate(&mut world, "second");
    world.reconcile();
    assert_eq!(for_new_pods(&world), "second");
}

#[test]
fn new_template_that_came_with_a_bad_value_starts_on_it_and_does_not_finish() {
    for image in [Some(1), None] {
        let mut world =
            World::with(Shape::Deployment, 3, &[(json!({"type": "Replace", "sources": true}), baking())]);
        rotate(&mut world, "crash");
        world.change_template(image);
        world.run(200);
        assert_eq!((world.reason(), having(&world, "crash")), (Reason::RotationFailed, 1));
        world.controller.is_overdue = true;
        world.run(100);
        assert_eq!((having(&world, "first"), world.ready()), (3, 3));
    }
}

#[test]
fn emptied_secret_waits_for_promote() {
    let mut world = world("HotUpdate", 2, json!({}));
    world.sets[0].object.spec.validation = from_value(json!([{"maxSizeChangePercent": 50}])).unwrap();
    rotate(&mut world, "");
    world.run(100);
    assert_eq!((world.reason(), having(&world, "first")), (Reason::AwaitingPromotion, 2));
    world.edit("b");
    world.run(200);
    assert_eq!(
        (world.reason(), having(&world, "first")),
        (Reason::AwaitingPromotion, 2),
        "an edit does not carry it past"
    );
    force(&mut world);
    world.run(10);
    assert!(world.status().is(Kind::Ready) && having(&world, "") == 2);
}

#[test]
fn value_that_fails_late_is_undone_whatever_has_come_after_it() {
    type Then = fn(&mut World);
    let cases: [(Then, &str); 3] = [
        (|world| rotate(world, "late2"), "a"),
        (|world| world.edit("b"), "b"),
        (
            |world| {
                until(world, Reason::RotationFailed);
                world.run(30);
                world.edit("b")
            },
            "b",
        ),
    ];
    for (row, (then, version)) in cases.into_iter().enumerate() {
        let mut world = world("HotUpdate", 3, json!({}));
        world.sets[0].object.spec.revision_history_limit = 0;
        rotate(&mut world, "late");
        world.run(12);
        then(&mut world);
        for _ in 0..60 {
            world.run(10);
            world.collect(0);
        }
        let current = &*world.status().current_custom_version;
        assert_eq!(
            (world.reason(), current, having(&world, "first")),
            (Reason::RotationFailed, version, 3),
            "row {row}"
        );
    }
}

#[test]
fn config_and_value_that_need_each_other_roll_out_together_or_on_retry() {
    for is_config_first in [false, true] {
        let mut world = world("ReStart", 3, baking());
        world.edit("paired");
        if is_config_first {
            until(&mut world, Reason::CrashLooping);
        }
        rotate(&mut world, "paired");
        if is_config_first {
            world.run(100);
            world.command(Commands { attempt: 1, ..Commands::default() });
        }
        for _ in 0..300 {
            world.run(1);
            assert!(!world.status().is(Kind::Stalled), "{}", world.sets[0].message());
        }
        assert_eq!(
            (world.reason(), &*world.versions(), having(&world, "paired")),
            (Reason::RolledOut, "paired paired paired", 3)
        );
    }
}

#[test]
fn canary_whose_node_goes_silent_gives_way_to_another() {
    let mut world = world("HotUpdate", 3, baking());
    rotate(&mut world, "second");
    world.run(10);
    world.pod(0).fault = Some(Fault::NodeSilent);
    world.run(100);
    assert_eq!((having(&world, "second"), for_new_pods(&world)), (3, "second"));
}

#[test]
fn pod_that_has_recovered_on_the_old_value_is_not_given_the_bad_one_again() {
    let mut world = world("HotUpdate", 3, json!({}));
    rotate(&mut world, "dull");
    until(&mut world, Reason::RotationFailed);
    assert!(world.run(60) >= 1);
    assert_eq!((having(&world, "first"), world.assignments), (3, 3 + 3));
}

#[test]
fn halted_workload_rollout_never_tries_a_rotation_on_its_failed_revision() {
    let strategy = json!({"autoRollback": false});
    let mut world = World::with(Shape::Deployment, 3, &[(json!({"type": "RollingUpdate"}), strategy)]);
    world.edit("crash");
    until(&mut world, Reason::CrashLooping);
    world.pods.values_mut().for_each(|pod| pod.pod.disrupted = pod.pod.ready);
    rotate(&mut world, "second");
    world.reconcile();
    assert_eq!(world.version(world.status().rotation.as_ref().unwrap().revision), "a");
}
