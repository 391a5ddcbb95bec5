//! Seeded runs of many sets under two policies, with new leaders and lost writes. The model checks the limits at
//! every decision. Here it is checked that one change has one canary, and that every set that waits runs in the end.

use fastrand::Rng;
use serde_json::json;
use sluice_api::command::Commands;
use sluice_api::condition::Reason;
use sluice_api::turn::Wait;

use crate::model::{Bug, Fleet};

const SEEDS: u64 = 40;

fn fleet(rng: &mut Rng, bug: Option<Bug>) -> Fleet {
    let mut fleet = Fleet::default();
    fleet.bug = bug;
    for number in 0..rng.u8(3..7) {
        let effect = rng.choice(["Replace", "Replace", "HotUpdate", "ReStart"]).unwrap();
        let name = format!("{}/{number}", rng.choice(["shop", "other"]).unwrap());
        fleet.add(
            &name,
            rng.choice([0, 1, 1, 1, 2, 3]).unwrap(),
            effect,
            json!({"steps": [{"pods": 1, "bakeSeconds": 20}]}),
        );
    }
    let windows = if rng.bool() { json!([{"cron": "*/4 * * * *", "durationMinutes": 2}]) } else { json!([]) };
    fleet.apply_policy("all", json!({"maxConcurrentRollouts": rng.u8(1..4)}));
    let shop = json!({"matchLabels": {"name": "shop"}});
    fleet.apply_policy(
        "shop",
        json!({"namespaceSelector": shop, "maxConcurrentRollouts": rng.u8(1..3), "windows": windows}),
    );
    fleet.round(1);
    fleet
}

/// The leader's passes in any order, and what can go wrong with them.
fn stumble(fleet: &mut Fleet, rng: &mut Rng) {
    let name = rng.choice(fleet.names()).unwrap();
    match rng.u8(..40) {
        0 => fleet.change_leader(),
        1..4 => fleet.lose_pass(&name),
        4..12 => fleet.wait(rng.i64(1..4)),
        12..16 => fleet.round(2),
        _ => fleet.pass(&name),
    }
}

fn verdict(fleet: &Fleet) -> Result<(), String> {
    fleet.violations.first().cloned().map_or(Ok(()), Err)
}

fn one_change(seed: u64, bug: Option<Bug>) -> Result<(), String> {
    let rng = &mut Rng::with_seed(seed);
    let (mut fleet, version) = (fleet(rng, bug), rng.choice(["crash", "late"]).unwrap());
    for world in fleet.worlds.values_mut() {
        world.sets[0].object.spec.update_strategy.steps[0].bake_seconds = 60;
    }
    let all = fleet.names();
    fleet.edit(&all, version);
    (0..800).for_each(|_| stumble(&mut fleet, rng));
    let has_pods = fleet.worlds.values().any(|it| it.controller.wanted > 0);
    match fleet.reached.get(version).map_or(0, |pods| pods.len()) {
        hurt if hurt == usize::from(has_pods) => verdict(&fleet),
        hurt => Err(format!("one change hurt {hurt} pods")),
    }
}

fn many_changes(seed: u64, bug: Option<Bug>) -> Result<(), String> {
    let rng = &mut Rng::with_seed(seed);
    let mut fleet = fleet(rng, bug);
    for _ in 0..500 {
        let (name, all) = (rng.choice(fleet.names()).unwrap(), fleet.names());
        let version = rng.choice(["a", "b", "c", "d", "e", "crash", "late"]).unwrap();
        match rng.u8(..150) {
            0..2 => fleet.edit(&all, version),
            2..8 => fleet.edit(&[name], version),
            8..10 => fleet.freeze(rng.choice(["all", "shop"]).unwrap(), rng.u8(..3) == 0),
            10..13 => fleet.world(&name).command(Commands {
                pause: rng.bool(),
                abort: rng.u8(..4) == 0,
                ..Commands::default()
            }),
            13 => fleet.world(&name).controller.is_refused = rng.bool(),
            14 if all.len() > 3 => fleet.delete(&name),
            _ => stumble(&mut fleet, rng),
        }
        verdict(&fleet)?;
    }
    // Sets that are paused or stuck stay so.
    ["all", "shop"].into_iter().for_each(|name| fleet.freeze(name, false));
    let all = fleet.names();
    for (at, name) in all.iter().enumerate() {
        fleet.edit(&[name], &format!("good-{}", at % 2));
    }
    fleet.round(1);
    if rng.bool() {
        fleet.world(&all[0]).command(Commands { pause: true, ..Commands::default() });
    }
    let owing = |fleet: &Fleet| {
        let is_sound = |it: &&crate::model::World| !it.controller.is_refused && it.reason() != Reason::Paused;
        let is_owed = |it: &&crate::model::World| {
            Wait::REASONS.contains(&it.reason())
                || it.reason() != Reason::RolledOut && it.controller.wanted > 0
        };
        fleet
            .worlds
            .values()
            .filter(is_sound)
            .find(is_owed)
            .map(|it| format!("{}: {}", it.sets[0].key(), it.sets[0].message()))
    };
    for _ in 0..1000 {
        fleet.round(5);
        if owing(&fleet).is_none() {
            return verdict(&fleet);
        }
    }
    Err(format!("a set waits for ever: {}", owing(&fleet).unwrap_or_default()))
}

#[test]
fn simulation_of_a_fleet_keeps_the_limits_and_starves_no_set() {
    let runs =
        crate::seeds(SEEDS).flat_map(|seed| [one_change, many_changes].map(|play| (seed, play(seed, None))));
    let broken: Vec<_> =
        runs.filter_map(|(seed, run)| Some(format!("seed {seed}: {}", run.err()?))).collect();
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn simulation_of_a_fleet_finds_planted_bugs() {
    type Play = fn(u64, Option<Bug>) -> Result<(), String>;
    let cases: [(Bug, Play, &str); 5] = [
        (Bug::PlacesForgotten, many_changes, "is passed"),
        (Bug::PlacesForgotten, one_change, "one change hurt"),
        (Bug::AnswerUnheard, many_changes, "waits for ever"),
        (Bug::OwnLedger, many_changes, "is passed"),
        (Bug::OwnLedger, one_change, "one change hurt"),
    ];
    for (bug, play, expected) in cases {
        assert!(
            (0..SEEDS).any(|seed| play(seed, Some(bug)).is_err_and(|it| it.contains(expected))),
            "{bug:?}: {expected}"
        );
    }
}
