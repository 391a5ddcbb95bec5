//! Which changes of status are worth a notification.

use std::sync::Arc;

use serde_json::json;
use sluice_api::RolloutPolicy;
use sluice_api::condition::Reason;
use sluice_api::notice::{Notice, Occasion};
use sluice_rollout::Clock;
use sluice_rollout::notices::{Herald, Told};

use crate::model::World;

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
        let herald = Herald { policies, history, told, is_delivered: &|_, to| to == "p/all", clock };
        let notices = herald.notices(&before, world.status());
        told.remember(&notices, world.now);
        sent.extend(notices.iter().filter(|it| it.to[0] == "p/all").map(|it| (it.event, it.reason)));
        world.sets[0].object.status.as_mut().unwrap().notices = notices;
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
