//! Config and template together, and pods that an adopted workload created without its set.

use jiff::SignedDuration;
use serde_json::{Value, json};
use sluice_api::command::Commands;
use sluice_api::condition::Reason;
use sluice_api::names;
use sluice_api::spec::Effect;
use sluice_rollout::release;
use sluice_rollout::workload::Strategy;

use crate::model::{Fault, ModelPod, NEW_IMAGE, Shape, World};

const SHAPES: [Shape; 2] = [Shape::Deployment, Shape::StatefulSet { ordered: true }];

fn world(shape: Shape, effect: &str, strategy: Value) -> World {
    let mut world = World::with(shape, 3, &[(json!({"type": effect, "sources": true}), strategy)]);
    world.controller.strategy =
        Strategy::Rolling { surge: (shape == Shape::Deployment).into(), unavailable: 1 };
    world
}

fn baking() -> Value {
    json!({"steps": [{"pods": 1, "bakeSeconds": 60}]})
}

fn deployment() -> World {
    world(Shape::Deployment, "Replace", baking())
}

/// The version that each pod runs, in order.
fn running(world: &World) -> String {
    let mut versions: Vec<_> = world.pods.values().map(|pod| world.version(pod.loaded[0])).collect();
    versions.sort_unstable();
    versions.join(" ")
}

fn crashes(world: &World) -> u32 {
    world.pods.values().map(|pod| pod.pod.containers[0].restarts).sum()
}

#[test]
fn release_is_paced_by_the_workload_and_no_pod_gets_the_other_images_config() {
    for (shape, effect) in SHAPES
        .into_iter()
        .flat_map(|shape| ["Replace", "HotUpdate", "ReStart", "RollingUpdate"].map(|it| (shape, it)))
    {
        let mut world = world(shape, effect, if effect == "RollingUpdate" { json!({}) } else { baking() });
        world.edit("new");
        world.change_template(Some(NEW_IMAGE));
        world.run(2);
        assert_eq!(world.reason(), Reason::Releasing, "{shape:?} {effect}");
        for _ in 0..20 {
            world.run(1);
            assert_eq!(crashes(&world), 0, "{shape:?} {effect}");
        }
        assert_eq!(
            (running(&world).as_str(), world.reason()),
            ("new new new", Reason::RolledOut),
            "{shape:?} {effect}"
        );
        assert_eq!(
            (world.assignments, world.evictions, world.controller.template),
            (0, 0, None),
            "{shape:?} {effect}"
        );
        assert!(world.status().templates[0].revisions().next().is_none());
    }
}

#[test]
fn template_belongs_with_an_edit_for_five_minutes_even_if_that_has_failed() {
    for (seconds, expected) in
        [(10, Reason::RolledOut), (280, Reason::RolledOut), (320, Reason::CrashLooping)]
    {
        let mut world = deployment();
        world.edit("new");
        world.run(seconds);
        assert_eq!(world.reason(), Reason::CrashLooping);
        world.change_template(Some(NEW_IMAGE));
        world.run(30);
        assert_eq!(world.reason(), expected, "after {seconds}s");
    }
}

#[test]
fn spec_or_operator_that_holds_the_edit_makes_no_release() {
    for strategy in [json!({"partition": 3}), json!({"paused": true}), json!({"podNames": ["other"]})] {
        let mut world = world(Shape::Deployment, "Replace", strategy.clone());
        world.edit("b");
        world.change_template(Some(1));
        world.run(30);
        assert_eq!(running(&world), "a a a", "{strategy}");
    }
    let mut world = deployment();
    world.edit("b");
    world.run(5);
    world.command(Commands { abort: true, ..Commands::default() });
    world.change_template(Some(1));
    world.run(30);
    assert_eq!(running(&world), "a a a");
}

#[test]
fn failed_release_is_reported_and_stays_until_either_half_is_mended() {
    type Remedy = fn(&mut World);
    let remedies: [(Remedy, &str); 2] = [
        (|world| world.edit("b"), "b b b"),
        (
            |world| {
                world.edit("a");
                world.change_template(Some(0));
            },
            "a a a",
        ),
    ];
    for (remedy, expected) in remedies {
        let mut world = deployment();
        world.edit("crash");
        world.change_template(Some(1));
        world.run(400);
        assert_eq!(
            (running(&world).as_str(), world.reason(), world.evictions),
            ("a a crash", Reason::ReleaseFailed, 0)
        );
        remedy(&mut world);
        assert!(world.run(120) >= 2);
        assert_eq!((running(&world).as_str(), world.reason()), (expected, Reason::RolledOut));
    }
}

#[test]
fn checksum_that_overtakes_a_release_with_no_ready_pod_starts_no_pod_on_the_releases_config() {
    let mut world = deployment();
    world.edit("crash");
    world.controller.is_refused = true;
    world.change_template(Some(1));
    world.run(15);
    assert_eq!(world.reason(), Reason::Releasing);
    world.edit("b");
    world.change_template(None);
    world.run(1);
    world.controller.is_refused = false;
    for _ in 0..120 {
        world.run(1);
        assert_eq!(crashes(&world), 0, "{}", running(&world));
    }
    assert_eq!((running(&world).as_str(), world.reason()), ("b b b", Reason::RolledOut));
}

#[test]
fn undoing_only_the_template_gives_the_releases_config_a_canary_like_any_edit() {
    for shape in SHAPES {
        let mut world = world(shape, "Replace", baking());
        world.edit("crash");
        world.change_template(Some(1));
        world.run(60);
        world.change_template(Some(0));
        assert!(world.run(120) >= 2, "{shape:?}");
        assert_eq!((running(&world).as_str(), world.reason()), ("a a a", Reason::CrashLooping), "{shape:?}");
    }
}

#[test]
fn workload_that_is_stuck_on_a_new_image_gets_edits_again_after_the_progress_deadline() {
    let mut world = world(Shape::Deployment, "HotUpdate", json!({"maxUnavailable": 2}));
    world.change_template(Some(NEW_IMAGE));
    world.run(12);
    world.edit("b");
    world.run(500);
    assert_eq!(running(&world), "a a b");
    world.run(120);
    assert_eq!(running(&world), "b b b");
}

#[test]
fn broken_upgrade_that_is_rolled_back_and_tried_again_has_a_canary_again() {
    let mut world = deployment();
    for (version, expected) in [("crash", "a a crash"), ("a", "a a a"), ("crash", "a a crash")] {
        world.edit(version);
        world.change_template(None);
        world.run(60);
        assert_eq!(running(&world), expected);
    }
}

#[test]
fn edit_just_after_the_template_is_released_with_it() {
    for shape in SHAPES {
        let mut world = world(shape, "Replace", baking());
        world.change_template(Some(NEW_IMAGE));
        world.run(3);
        world.edit("new");
        // That is half of the bake.
        world.run(30);
        assert_eq!(
            (running(&world).as_str(), world.reason()),
            ("new new new", Reason::RolledOut),
            "{shape:?}"
        );
    }
}

#[test]
fn adopted_workloads_next_edit_replaces_pods_of_its_former_effect() {
    let cases = [
        ("HotUpdate", Effect::Replace, None),
        ("ReStart", Effect::Replace, None),
        ("HotUpdate", Effect::HotUpdate, Some("nginx")),
    ];
    for (from, to, profile) in cases {
        let mut world = world(Shape::Deployment, from, baking());
        let set = &mut world.sets[0].object;
        set.metadata.labels = Some([(names::ADOPTED.into(), "true".into())].into());
        let owner = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "top", "controller": true}]);
        set.metadata.owner_references = serde_json::from_value(owner).unwrap();
        (set.spec.effect_policy.kind, set.spec.effect_policy.profile) = (to, profile.map(Into::into));
        world.run(100);
        assert_eq!(world.evictions, 0);
        world.edit("b");
        assert_eq!(world.run(120), 3);
        assert_eq!(world.reason(), Reason::RolledOut, "{}", world.sets[0].message());
        assert_eq!(running(&world), "b b b");
        assert!(world.pods.values().all(|pod| pod.membership().injected.effect == to), "{from}");
        assert!(world.pods.values().all(|pod| pod.membership().injected.profile.as_deref() == profile));
    }
}

#[test]
fn next_edit_replaces_only_the_pods_that_cannot_run_the_sets_new_check() {
    for (has_runners, replaced) in [(false, 3), (true, 0)] {
        let mut world = world(Shape::Deployment, "HotUpdate", baking());
        world.sets[0].object.spec.effect_policy.check =
            serde_json::from_value(json!({"exec": ["x"]})).unwrap();
        for pod in world.pods.values_mut().filter(|_| has_runners) {
            pod.pod.sets[0].injected.programs = vec![Default::default()];
        }
        let before: Vec<_> = world.pods.keys().cloned().collect();
        world.edit("b");
        world.run(120);
        assert_eq!((running(&world).as_str(), world.reason()), ("b b b", Reason::RolledOut));
        assert_eq!(before.iter().filter(|it| !world.pods.contains_key(*it)).count(), replaced);
    }
}

#[test]
fn edit_after_the_template_is_tried_on_the_new_templates_pods_alone() {
    let mut world = deployment();
    world.change_template(Some(NEW_IMAGE));
    world.run(12);
    world.edit("new");
    for _ in 0..200 {
        world.run(1);
        assert!(world.pods.values().all(|pod| pod.fingerprint.body == NEW_IMAGE || pod.pod.ready));
    }
    assert_eq!((running(&world).as_str(), world.reason()), ("new new new", Reason::RolledOut));
}

#[test]
fn checksums_first_new_pod_is_the_canary_and_the_others_wait_for_its_bake() {
    for shape in SHAPES {
        let mut world = world(shape, "Replace", baking());
        world.edit("b");
        world.change_template(None);
        world.run(30);
        assert_eq!((running(&world).as_str(), world.reason(), world.evictions), ("a a b", Reason::Baking, 0));
        world.run(90);
        assert_eq!((running(&world).as_str(), world.reason()), ("b b b", Reason::RolledOut));
    }
}

#[test]
fn deployment_keeps_its_failed_canary_until_its_deadline_its_next_template_or_an_abort() {
    type Ending = fn(&mut World);
    let endings: [Ending; 3] = [
        |world| world.controller.is_overdue = true,
        |world| world.change_template(None),
        |world| world.command(Commands { abort: true, ..Commands::default() }),
    ];
    for end in endings {
        let mut world = deployment();
        world.edit("crash");
        world.change_template(None);
        world.run(400);
        assert_eq!((running(&world).as_str(), world.reason()), ("a a crash", Reason::CrashLooping));
        assert!(world.sets[0].message().contains("progress deadline"), "{}", world.sets[0].message());
        end(&mut world);
        world.run(30);
        assert_eq!((running(&world).as_str(), world.ready()), ("a a a", 3));
    }
    let mut world = world(SHAPES[1], "Replace", baking());
    world.edit("crash");
    world.change_template(None);
    world.run(40);
    assert_eq!((running(&world).as_str(), world.ready()), ("a a a", 3));
}

#[test]
fn deployments_canary_that_is_deleted_before_or_after_it_has_failed_comes_back_as_one() {
    let is_canary = |pod: &&ModelPod| pod.membership().assignment.replaces.is_some();
    for has_failed in [false, true] {
        let mut world = deployment();
        world.edit("crash");
        world.change_template(None);
        world.reconcile();
        for _ in 0..2 {
            world.run_controller();
            world.reconcile();
        }
        if has_failed {
            world.run(60);
        }
        assert_eq!(world.status().failure.is_some(), has_failed);
        let canary = world.serving().find(is_canary).unwrap().pod.name.clone();
        world.terminate(&canary);
        world.run(120);
        assert_eq!(
            (running(&world).as_str(), world.reason()),
            ("a a crash", Reason::CrashLooping),
            "{has_failed}"
        );
        world.edit("b");
        world.change_template(None);
        world.run(30);
        assert_eq!((running(&world).as_str(), world.reason()), ("a a b", Reason::Baking), "{has_failed}");
    }
}

#[test]
fn place_of_a_deleted_canary_is_not_also_given_to_a_ready_pod_of_its_template() {
    let mut world = deployment();
    world.controller.strategy = Strategy::Rolling { surge: 2, unavailable: 0 };
    world.edit("crash");
    world.change_template(None);
    world.reconcile();
    let is_canary = |pod: &&ModelPod| pod.membership().assignment.replaces.is_some();
    for _ in 0..3 {
        world.run_controller();
        world.reconcile();
    }
    let canary = world.serving().find(is_canary).unwrap().pod.name.clone();
    for name in Vec::from_iter(world.pods.keys().filter(|name| **name != canary).cloned()) {
        world.run_pod(&name);
    }
    world.reconcile();
    world.terminate(&canary);
    assert_eq!(world.reconcile(), 0);
    world.run(120);
    assert_eq!((running(&world).matches("crash").count(), world.reason()), (1, Reason::CrashLooping));
}

fn with_live_pods() -> World {
    let mut world = deployment();
    world.webhook_is_down = true;
    world.pods.clear();
    world.run(10);
    world.webhook_is_down = false;
    world
}

fn live(world: &World) -> usize {
    world.pods.values().filter(|pod| pod.membership().injected.live).count()
}

#[test]
fn live_pods_stay_until_the_first_rollout_and_are_replaced_by_it_forward_or_back() {
    for (edit, expected) in [("b", "b b b"), ("crash", "a a a")] {
        let mut world = with_live_pods();
        world.run(100);
        assert_eq!((live(&world), world.evictions), (3, 0));
        world.edit(edit);
        assert_eq!(world.run(120), 3);
        assert_eq!((running(&world).as_str(), live(&world)), (expected, 0));
    }
}

#[test]
fn live_pods_that_crash_count_against_a_revision_on_probation_only_while_the_sources_hold_it() {
    for (edit, is_suspected) in [("b", true), ("crash", false)] {
        let mut world = deployment();
        world.edit("b");
        world.run(120);
        world.webhook_is_down = true;
        world.pods.clear();
        world.run(10);
        world.sets[0].object.spec.update_strategy.paused = true;
        world.edit(edit);
        world.run(2);
        let now = world.now;
        world.pods.values_mut().for_each(|pod| pod.crash_twice(now));
        world.reconcile();
        assert_eq!(world.status().comparison.is_some(), is_suspected, "{edit}");
    }
}

#[test]
fn edit_that_has_broken_live_pods_before_their_move_is_still_blamed_and_undone() {
    for (shape, broken) in SHAPES.into_iter().flat_map(|shape| [(shape, 1), (shape, 3)]) {
        let mut world = world(shape, "Replace", baking());
        world.webhook_is_down = true;
        world.pods.clear();
        world.run(20);
        world.webhook_is_down = false;
        world.sets[0].object.spec.update_strategy.paused = true;
        world.edit("crash");
        world.run(5);
        world.pods.values_mut().rev().take(broken).for_each(|pod| pod.fault = Some(Fault::Crashes));
        world.run(20);
        world.sets[0].object.spec.update_strategy.paused = false;
        world.run(300);
        let outcome = (running(&world), world.ready(), world.reason());
        assert_eq!(
            outcome,
            ("a a a".into(), 3, Reason::CrashLooping),
            "{shape:?}, {broken}: {}",
            world.sets[0].message()
        );
    }
}

#[test]
fn replacement_that_comes_back_live_stops_the_rollout() {
    let mut world = with_live_pods();
    world.webhook_is_down = true;
    world.edit("b");
    world.run(30);
    let taken = world.evictions;
    assert_eq!((world.run(900), world.evictions, world.reason()), (3, taken, Reason::PodNotReplaced));
    world.webhook_is_down = false;
    world.command(Commands { attempt: 1, ..Commands::default() });
    world.run(120);
    assert_eq!(running(&world), "b b b");
}

#[test]
fn job_belongs_with_an_edit_from_just_before_it_to_five_minutes_after() {
    let mut world = deployment();
    world.edit("b");
    world.reconcile();
    for (seconds, is_release) in [(-60, false), (-5, true), (0, true), (290, true), (310, false)] {
        let revision = release::for_job(world.status(), world.now + SignedDuration::from_secs(seconds));
        assert_eq!(revision, world.status().update_revision.filter(|_| is_release), "{seconds}");
    }
}
