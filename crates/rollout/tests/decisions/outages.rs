//! Seeded runs with one cause of trouble each, so that the verdict can be held against the truth: bad config that shows
//! late is always undone, and a failing backend, a silent node or a drain never rolls good config back.

use fastrand::Rng;
use serde_json::json;
use sluice_api::condition::{Kind, Reason};
use sluice_rollout::notes::Notes;
use sluice_rollout::workload::Strategy;

use crate::model::{Ailment, Bug, Fault, Shape, World};

const SEEDS: u64 = 300;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    Config(&'static str),
    Password(&'static str),
    Backend(Ailment),
    SilentNode,
    Drain,
}

fn world(rng: &mut Rng) -> World {
    let effects = [
        json!({"type": "Replace"}),
        json!({"type": "Replace"}),
        json!({"type": "HotUpdate"}),
        json!({"type": "ReStart", "restart": {"drainSeconds": 2}}),
        json!({"type": "ReStart", "restart": {"method": "Evict", "drainSeconds": 2}}),
        json!({"type": "RollingUpdate"}),
    ];
    let effect = rng.choice(effects).unwrap();
    let is_paced = effect["type"] != "RollingUpdate";
    let steps = if is_paced && rng.bool() { json!([{"pods": 1, "bakeSeconds": 60}]) } else { json!([]) };
    let shapes =
        [Shape::Deployment, Shape::StatefulSet { ordered: false }, Shape::StatefulSet { ordered: true }];
    let shape = rng.choice(shapes).unwrap();
    let mut world = World::with(shape, rng.u32(1..6), &[(effect.clone(), json!({"steps": steps}))]);
    if shape == Shape::Deployment && effect["type"] == "Replace" {
        world.controller.strategy = Strategy::Rolling { surge: 1, unavailable: 0 };
    }
    world.backoff_seconds = rng.choice([0, 10, 40]).unwrap();
    world
}

/// Goes round, with a new leader now and then. It stops early once `is_done`.
fn run(world: &mut World, rng: &mut Rng, seconds: u32, is_done: impl Fn(&World) -> bool) {
    for _ in 0..seconds / 2 {
        if rng.u8(..20) == 0 {
            world.sets[0].notes = Notes::default();
        }
        world.round(2);
        world.trace();
        if is_done(world) {
            return;
        }
    }
}

fn all_run(world: &World, version: &str, password: &str) -> bool {
    let has_it = |id| {
        (&*world.sets[0].content_of(id).version, &*world.sets[0].content_of(id).password)
            == (version, password)
    };
    world.absent() == 0
        && world.pods.values().all(|pod| pod.is_serving() && pod.pod.ready && has_it(pod.loaded[0]))
}

fn play(seed: u64, bug: Option<Bug>) -> Result<(), String> {
    let rng = &mut Rng::with_seed(seed);
    let world = &mut world(rng);
    world.bug = bug;
    let causes = [
        Cause::Config("late"),
        Cause::Config("dull"),
        Cause::Password("late"),
        Cause::Password("dull"),
        Cause::Password("crash"),
        Cause::Backend(Ailment::CrashesAtOnce),
        Cause::Backend(Ailment::CrashesLater),
        Cause::Backend(Ailment::TurnsUnready),
        Cause::SilentNode,
        Cause::Drain,
    ];
    let cause = causes[seed as usize % causes.len()];
    let (version, password) = match cause {
        Cause::Config(version) => {
            world.edit(version);
            ("a", "first")
        }
        Cause::Password(password) => {
            world.sets[0].content.password = password.into();
            ("a", "first")
        }
        _ => disturb_a_good_change(world, rng, cause),
    };
    run(world, rng, 1200, |world| {
        let is_told = world.sets[0].content.version == version && world.sets[0].content.password == password;
        all_run(world, version, password)
            && world.status().is(if is_told { Kind::Ready } else { Kind::Stalled })
            && world.status().comparison.is_none()
    });
    run(world, rng, 100, |_| false);
    let expected: &[_] = match cause {
        Cause::Config(_) => &[Reason::CrashLooping, Reason::Unhealthy],
        Cause::Password(_) => &[Reason::RotationFailed],
        _ => &[Reason::RolledOut],
    };
    let is_blamed = world.status().failure.is_some();
    if !all_run(world, version, password)
        || !expected.contains(&world.reason())
        || is_blamed != matches!(cause, Cause::Config(_))
    {
        let effect = world.sets[0].object.spec.effect_policy.kind;
        return Err(format!(
            "{cause:?} with {effect} ends on {}: {}",
            world.versions(),
            world.sets[0].message()
        ));
    }
    world.violations.first().cloned().map_or(Ok(()), Err)
}

/// Returns what the pods should run in the end. The trouble comes on probation or, if a pod is left to compare with, in a bake.
fn disturb_a_good_change(world: &mut World, rng: &mut Rng, cause: Cause) -> (&'static str, &'static str) {
    let content = if rng.u8(..3) == 0 { ("a", "second") } else { ("b", "first") };
    world.edit(content.0);
    world.sets[0].content.password = content.1.into();
    let has_others = world.pods.len() > 1 || world.controller.strategy != Strategy::NONE;
    let has_bake = !world.sets[0].object.spec.update_strategy.steps.is_empty();
    if has_bake && (has_others || !matches!(cause, Cause::Backend(_))) && rng.bool() {
        let is_baking =
            |world: &World| world.reason() == Reason::Baking || world.sets[0].message().contains("until 19");
        run(world, rng, 100, is_baking);
    } else {
        run(world, rng, 600, |world| {
            all_run(world, content.0, content.1) && world.reason() == Reason::RolledOut
        });
    }
    let seconds = rng.u32(2..8);
    run(world, rng, seconds, |_| false);
    let hit: Vec<_> = world.pods.keys().filter(|_| rng.u8(..4) > 0).cloned().collect();
    match cause {
        Cause::Backend(ailment) => world.outage = Some(ailment),
        Cause::Drain => hit.iter().for_each(|name| world.terminate(name)),
        _ => hit.iter().for_each(|name| world.pods.get_mut(name).unwrap().fault = Some(Fault::NodeSilent)),
    }
    let seconds = rng.u32(2..300);
    run(world, rng, seconds, |_| false);
    world.outage = None;
    world.pods.values_mut().for_each(|pod| (pod.fault, pod.connected) = (None, true));
    content
}

#[test]
fn simulation_blames_config_for_its_own_faults_and_for_no_others() {
    let broken: Vec<_> = crate::seeds(SEEDS)
        .filter_map(|seed| Some(format!("seed {seed}: {}", play(seed, None).err()?)))
        .collect();
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn simulation_finds_planted_misjudgements() {
    for (bug, expected) in [(Bug::CrashUnseen, "Config(\"late\")"), (Bug::SilenceIsUnreadiness, "SilentNode")]
    {
        assert!(
            (0..SEEDS).any(|seed| play(seed, Some(bug)).is_err_and(|it| it.starts_with(expected))),
            "{bug:?} is not found"
        );
    }
}
