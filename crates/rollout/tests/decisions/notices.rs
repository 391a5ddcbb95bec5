//! Which changes of status are worth a notification.

use std::sync::Arc;

use serde_json::json;
use sluice_api::RolloutPolicy;
use sluice_api::condition::Reason;
use sluice_api::notice::{Notice, Occasion};
use sluice_rollout::Clock;
use sluice_rollout::notices::{Herald, Told};

use sluice_rollout::workload::Strategy;

use crate::model::{NEW_IMAGE, Shape, World};

/// Goes round for a time. The receiver `all` accepts at once, and `usual` never does.
fn run(world: &mut World, told: &mut Told, seconds: u32) -> Vec<(Occasion, Reason)> {
    let every = ["Failed", "Stalled", "AwaitingPromotion", "RolledOut"];
    let spec =
        json!({"notify": [{"secretRef": {"name": "all"}, "on": every}, {"secretRef": {"name": "usual"}}]});
    let policies = &[Arc::new(RolloutPolicy::new("p", serde_json::from_value(spec).unwrap()))];
    let mut sent = Vec::new();
    for _ in 0..seconds {
        let before = world.status().clone();
        world.round(1);
        let (history, clock) = (&world.sets[0].history(), &Clock::at(world.now));
        let unmade = world.sets[0].is_invalid.then_some(None);
        let herald = Herald { policies, history, told, unmade, is_delivered: &|_, to| to == "p/all", clock };
        let notices = herald.notices(&before, world.status());
        sent.extend(notices.iter().filter(|it| it.to[0] == "p/all").map(|it| (it.event, it.reason)));
        world.sets[0].object.status.as_mut().unwrap().notices = notices;
        told.remember(world.status(), world.now);
    }
    sent
}

#[test]
fn each_outcome_is_told_once_and_stays_owed_until_it_is_accepted() {
    let (world, told) = (&mut World::new(2, json!({})), &mut Told::default());
    assert_eq!(run(world, told, 5), []);
    world.edit("refused");
    assert_eq!(run(world, told, 60), [(Occasion::Failed, Reason::Refused)]);
    world.edit("good");
    assert_eq!(run(world, told, 60), [(Occasion::RolledOut, Reason::RolledOut)]);
    for expected in [&[(Occasion::Stalled, Reason::InvalidFile)][..], &[]] {
        world.sets[0].is_invalid = true;
        assert_eq!(run(world, told, 5), expected, "a stall that comes back soon is not told again");
        world.sets[0].is_invalid = false;
        run(world, told, 5);
    }
    world.sets[0].object.spec.update_strategy.steps =
        serde_json::from_value(json!([{"pods": 1, "manual": true}])).unwrap();
    world.edit("gated");
    assert_eq!(run(world, told, 60), [(Occasion::AwaitingPromotion, Reason::AwaitingPromotion)]);

    let owed = |it: &Notice| (it.event, it.to.concat());
    let expected = [Occasion::Failed, Occasion::Stalled, Occasion::AwaitingPromotion]
        .map(|it| (it, "p/usual".to_owned()));
    assert_eq!(world.status().notices.iter().map(owed).collect::<Vec<_>>(), expected);
    world.wait(86_400);
    run(world, told, 1);
    assert_eq!(world.status().notices, []);
}

#[test]
fn stall_that_comes_back_and_lasts_is_told_late_and_a_gate_only_once() {
    let (world, told) =
        (&mut World::new(2, json!({"steps": [{"pods": 1, "manual": true}]})), &mut Told::default());
    world.edit("gated");
    assert_eq!(run(world, told, 10), [(Occasion::AwaitingPromotion, Reason::AwaitingPromotion)]);
    let stall = [(Occasion::Stalled, Reason::InvalidFile)];
    for (is_invalid, seconds, expected) in
        [(true, 5, &stall[..]), (false, 5, &[]), (true, 1700, &[]), (true, 4000, &stall)]
    {
        world.sets[0].is_invalid = is_invalid;
        assert_eq!(run(world, told, seconds), expected);
    }
}

#[test]
fn release_is_rolled_out_when_its_pods_run_and_not_if_they_fail() {
    for (version, expected) in [
        ("new", (Occasion::RolledOut, Reason::RolledOut)),
        ("crash", (Occasion::Failed, Reason::ReleaseFailed)),
    ] {
        let world = &mut World::with(
            Shape::Deployment,
            3,
            &[(json!({"type": "Replace", "sources": true}), json!({}))],
        );
        let told = &mut Told::default();
        world.controller.strategy = Strategy::Rolling { surge: 1, unavailable: 0 };
        world.edit(version);
        world.change_template(Some(NEW_IMAGE));
        assert_eq!(run(world, told, 2), []);
        assert_eq!(run(world, told, 100), [expected]);
    }
}
