//! Many sets, in single situations.

use serde_json::{Value, json};
use sluice_api::command::{Commands, OVERRIDE, Override, Promote};
use sluice_api::condition::Reason::*;

use crate::model::{Ailment, Fault, Fleet, NEW_IMAGE};

const THREE: [&str; 3] = ["shop/a", "shop/b", "shop/c"];

fn baking() -> Value {
    json!({"steps": [{"pods": 1, "bakeSeconds": 60}]})
}

fn governed(sets: &[(&str, u32)], policy: Value) -> Fleet {
    let mut fleet = Fleet::default();
    sets.iter().for_each(|(name, pods)| _ = fleet.add(name, *pods, "Replace", baking()));
    fleet.apply_policy("all", policy);
    fleet.run(2);
    fleet
}

fn three(policy: Value) -> Fleet {
    governed(&[("shop/a", 1), ("shop/b", 3), ("shop/c", 1)], policy)
}

fn message<'a>(fleet: &'a Fleet, name: &str) -> &'a str {
    fleet.worlds[name].sets[0].message()
}

fn overrule(fleet: &mut Fleet, name: &str, how: Override) {
    let set = &mut fleet.world(name).sets[0];
    let line = set.status().rollout.as_ref().unwrap().line;
    set.object.metadata.annotations = Some([(OVERRIDE.into(), how.annotation(line))].into());
}

#[test]
fn set_that_can_spare_a_pod_goes_first_and_the_others_follow_or_hold() {
    let mut fleet = three(json!({}));
    fleet.add("shop/none", 0, "Replace", baking());
    let all = fleet.names();
    fleet.edit(&all, "crash");
    fleet.run(1000);
    assert_eq!(fleet.reasons(), [CanaryFailed, CrashLooping, CanaryFailed, CanaryFailed]);
    assert_eq!(fleet.reached["crash"].len(), 1);
    assert!(message(&fleet, "shop/a").ends_with("the same change has failed in the set b"));
    assert_eq!(
        fleet.worlds["shop/none"].version(fleet.worlds["shop/none"].status().start_revision.unwrap()),
        "a"
    );

    fleet.edit(&all, "good");
    fleet.run(50);
    assert_eq!(fleet.reasons(), [WaitingForCanary, Baking, WaitingForCanary, WaitingForCanary]);
    assert!(
        message(&fleet, "shop/c")
            .contains("until the set b has tried the same change in its first step, which bakes until 1970")
    );
    fleet.run(30);
    assert_eq!(fleet.reached["good"].len(), 5, "the followers go together");
    fleet.run(100);
    assert_eq!(fleet.reasons(), [RolledOut, RolledOut, RolledOut, WaitingForPods]);
}

#[test]
fn canary_that_is_paused_stuck_or_deleted_hands_the_turn_on() {
    type Mishap = fn(&mut Fleet);
    let cases: [(&str, Mishap, u32); 4] = [
        ("paused", |it| it.world("shop/b").command(Commands { pause: true, ..Commands::default() }), 10),
        ("deleted", |it| it.delete("shop/b"), 10),
        ("refused", |it| it.world("shop/b").controller.is_refused = true, 100),
        ("without room", |it| it.world("shop/b").controller.is_crowded = true, 640),
    ];
    for (what, mishap, seconds) in cases {
        let mut fleet = three(json!({"maxConcurrentRollouts": 1}));
        fleet.edit(&THREE, "good");
        THREE.iter().for_each(|name| fleet.pass(name));
        assert_eq!(fleet.worlds["shop/b"].reason(), Progressing);
        mishap(&mut fleet);
        fleet.run(seconds);
        assert_eq!(fleet.worlds["shop/a"].versions().split(' ').next_back(), Some("good"), "{what}");
        fleet.run(1500);
        assert_eq!(["shop/a", "shop/c"].map(|it| fleet.worlds[it].reason()), [RolledOut; 2], "{what}");
    }
}

#[test]
fn same_content_counts_across_namespaces_only_under_a_common_policy() {
    let only = |name| json!({"namespaceSelector": {"matchLabels": {"name": name}}});
    let cases = [
        // the policies, whether the sets are adopted, what `other/c` had before; the pods that are hurt
        (vec![], false, "a", 3),
        (vec![], true, "a", 2),
        (vec![only("shop"), only("other")], false, "a", 2),
        (vec![json!({})], false, "a", 1),
        // The model's files are in a Secret, and this namespace never had its old values.
        (vec![json!({})], true, "guess", 2),
    ];
    for (policies, is_adopted, before, hurt) in cases {
        let (mut fleet, names) = (Fleet::default(), ["shop/a", "shop/b", "other/c"]);
        for name in names {
            fleet.add(name, 1, "Replace", baking());
            if is_adopted {
                fleet.adopt(name);
            }
        }
        policies.iter().enumerate().for_each(|(at, spec)| fleet.apply_policy(&at.to_string(), spec.clone()));
        fleet.edit(&["other/c"], before);
        fleet.run(100);
        fleet.edit(&names, "crash");
        fleet.run(100);
        assert_eq!(fleet.reached["crash"].len(), hurt, "{policies:?} {is_adopted} {before}");
    }
}

#[test]
fn waiting_set_names_the_policy_and_the_end_and_keeps_its_deadline() {
    let window = json!([{"cron": "0 18 * * *", "durationMinutes": 1, "timeZone": "Europe/Berlin"}]);
    let cases = [
        (json!({"frozen": true}), Frozen, "until RolloutPolicy all is unfrozen"),
        (
            json!({"windows": window}),
            OutsideWindow,
            "window of RolloutPolicy all, until 1970-01-12T17:00:00Z",
        ),
        (json!({"windows": [{"cron": "soon", "durationMinutes": 1}]}), OutsideWindow, "none ever opens"),
    ];
    for (policy, reason, words) in cases {
        let mut fleet = three(policy);
        fleet.edit(&["shop/b"], "good");
        fleet.run(1300);
        assert_eq!((fleet.worlds["shop/b"].reason(), fleet.reached.get("good")), (reason, None));
        assert!(message(&fleet, "shop/b").ends_with(words), "{}", message(&fleet, "shop/b"));
    }
}

#[test]
fn rollout_that_began_in_a_window_ends_after_it_but_a_freeze_stops_it() {
    for (is_frozen, versions) in [(false, "good good good"), (true, "a a good")] {
        let mut fleet = three(json!({"windows": [{"cron": "0 14 * * *", "durationMinutes": 1}]}));
        fleet.edit(&["shop/b"], "good");
        fleet.run(590);
        assert_eq!(fleet.worlds["shop/b"].reason(), OutsideWindow);
        fleet.run(20);
        fleet.freeze("all", is_frozen);
        fleet.run(200);
        assert_eq!(fleet.worlds["shop/b"].versions(), versions);
    }
}

#[test]
fn rollback_repair_and_release_never_wait() {
    type Event = fn(&mut Fleet);
    let cases: [(&str, Event, &str); 9] = [
        (
            "a return by two revisions",
            |it| {
                it.edit(&["shop/b"], "c");
                it.run(10);
                overrule(it, "shop/b", Override::Freeze);
                it.run(800);
                assert_eq!(it.worlds["shop/b"].versions(), "c c c");
                it.edit(&["shop/b"], "a")
            },
            "a a a",
        ),
        (
            "a return after the probation",
            |it| {
                it.run(700);
                it.edit(&["shop/b"], "a")
            },
            "a a a",
        ),
        (
            "an image that needs an edit which has waited",
            |it| {
                it.edit(&["shop/b"], "new");
                it.run(1000);
                it.world("shop/b").change_template(Some(NEW_IMAGE))
            },
            "new new new",
        ),
        (
            "the fix of a release",
            |it| {
                it.edit(&["shop/b"], "crash");
                it.world("shop/b").change_template(Some(NEW_IMAGE));
                it.run(60);
                it.edit(&["shop/b"], "new")
            },
            "new new new",
        ),
        ("an edit", |it| it.edit(&["shop/b"], "next"), "b b b"),
        ("a return to the last good content", |it| it.edit(&["shop/b"], "a"), "a a a"),
        (
            "a rollback",
            |it| {
                let good = it.worlds["shop/b"].status().last_good_revision;
                it.world("shop/b").command(Commands { rollback: good, ..Commands::default() })
            },
            "a a a",
        ),
        (
            "a repair",
            |it| {
                it.world("shop/b").sets[0].object.spec.update_strategy.probation_seconds = 0;
                it.world("shop/b").pods.values_mut().for_each(|pod| pod.fault = Some(Fault::Crashes));
                it.run(60);
                it.edit(&["shop/b"], "next")
            },
            "next next next",
        ),
        (
            "a release",
            |it| {
                it.edit(&["shop/b"], "new");
                it.world("shop/b").change_template(Some(NEW_IMAGE))
            },
            "new new new",
        ),
    ];
    let limits = [
        json!({"frozen": true}),
        json!({"windows": [{"cron": "0 0 1 1 *", "durationMinutes": 1}]}),
        json!({"maxConcurrentRollouts": 1}),
    ];
    for ((what, event, versions), limit) in
        cases.iter().flat_map(|case| limits.iter().map(move |it| (case, it)))
    {
        let mut fleet = three(json!({}));
        fleet.edit(&["shop/b"], "b");
        fleet.run(100);
        fleet.world("shop/a").sets[0].object.spec.update_strategy.steps[0].bake_seconds = 9999;
        fleet.edit(&["shop/a"], "slow");
        fleet.run(10);
        fleet.apply_policy("all", limit.clone());
        event(&mut fleet);
        fleet.run(200);
        assert_eq!(fleet.worlds["shop/b"].versions(), *versions, "{what} under {limit}");
    }
}

#[test]
fn canary_is_judged_and_taken_back_during_a_freeze() {
    let mut fleet = three(json!({}));
    fleet.edit(&THREE, "late");
    fleet.run(6);
    fleet.freeze("all", true);
    fleet.run(300);
    assert_eq!(fleet.reasons(), [Frozen, CrashLooping, Frozen]);
    assert_eq!(fleet.worlds["shop/b"].versions(), "a a a");
}

#[test]
fn rotation_waits_only_for_a_freeze() {
    let shut = json!({"windows": [{"cron": "0 0 1 1 *", "durationMinutes": 1}], "maxConcurrentRollouts": 1});
    for is_adopted in [false, true] {
        let mut fleet = three(shut.clone());
        fleet.freeze("all", true);
        if is_adopted {
            fleet.adopt("shop/b");
            fleet.edit(&["shop/b"], "rotated");
        } else {
            fleet.world("shop/b").sets[0].content.password = "rotated".into();
        }
        fleet.run(100);
        assert_eq!((fleet.worlds["shop/b"].reason(), fleet.worlds["shop/b"].evictions), (Frozen, 0));
        fleet.freeze("all", false);
        fleet.run(150);
        let world = &fleet.worlds["shop/b"];
        assert!(
            world.pods.values().all(|pod| *world.sets[0].content_of(pod.loaded[0]) == world.sets[0].content)
        );
    }
}

#[test]
fn promote_overrides_what_the_set_waits_for_and_not_a_later_freeze() {
    let mut fleet = three(json!({"windows": [{"cron": "0 0 1 1 *", "durationMinutes": 1}]}));
    fleet.edit(&THREE, "good");
    fleet.run(10);
    overrule(&mut fleet, "shop/b", Override::Limits);
    fleet.run(10);
    assert_eq!(fleet.reasons(), [OutsideWindow, Baking, OutsideWindow]);
    fleet.freeze("all", true);
    fleet.run(100);
    assert_eq!((fleet.worlds["shop/b"].reason(), &*fleet.worlds["shop/b"].versions()), (Frozen, "a a good"));
    overrule(&mut fleet, "shop/b", Override::Freeze);
    fleet.run(100);
    assert_eq!(fleet.reasons(), [Frozen, RolledOut, Frozen]);
}

#[test]
fn set_at_a_gate_or_a_partition_takes_no_place() {
    let cases = [
        (json!({"steps": [{"pods": 1, "manual": true}]}), AwaitingPromotion),
        (json!({"partition": 2, "steps": [{"pods": 1}]}), PartitionHeld),
    ];
    for (strategy, reason) in cases {
        let mut fleet = Fleet::default();
        THREE.iter().for_each(|name| _ = fleet.add(name, 3, "HotUpdate", strategy.clone()));
        fleet.apply_policy("all", json!({"maxConcurrentRollouts": 1}));
        fleet.edit(&THREE, "good");
        fleet.run(40);
        assert_eq!(fleet.reasons(), [reason; 3]);
        for name in THREE {
            fleet.world(name).sets[0].object.spec.update_strategy.partition =
                sluice_api::spec::Amount::Count(0);
            fleet.world(name).command(Commands { promote: Some(Promote::Through(1)), ..Commands::default() });
        }
        fleet.round(1);
        assert_eq!(fleet.reasons(), [Progressing, Queued, Queued]);
        assert!(
            message(&fleet, "shop/c")
                .ends_with("until another rollout ends, as RolloutPolicy all allows 1 at a time")
        );
        fleet.run(60);
        assert_eq!(fleet.reasons(), [RolledOut; 3]);
    }
}

#[test]
fn new_checksum_has_its_own_canary_unless_a_policy_holds_it() {
    for (policy, hurt) in [(json!({}), 2), (json!({"frozen": true}), 0)] {
        let mut fleet = three(policy);
        fleet.edit(&THREE, "crash");
        fleet.run(60);
        fleet.world("shop/a").change_template(None);
        fleet.run(60);
        assert_eq!(fleet.reached.get("crash").map_or(0, |it| it.len()), hurt);
    }
}

#[test]
fn edits_that_keep_coming_starve_no_follower() {
    let mut fleet = three(json!({}));
    for edit in 0..50 {
        fleet.edit(&THREE, &format!("v{edit}"));
        fleet.run(30);
        for world in fleet.worlds.values() {
            let version: u32 =
                world.version(world.status().current_revision.unwrap())[1..].parse().unwrap_or(0);
            assert!(edit - version < 15, "at edit {edit}: {}", world.sets[0].message());
        }
    }
}

#[test]
fn best_canary_goes_first_after_a_freeze_too() {
    let mut fleet = three(json!({"frozen": true}));
    fleet.edit(&THREE, "good");
    fleet.run(100);
    fleet.freeze("all", false);
    fleet.run(20);
    assert_eq!(fleet.reasons(), [WaitingForCanary, Baking, WaitingForCanary]);
}

#[test]
fn change_stays_failed_when_its_canary_is_mended_or_deleted_first_until_a_retry_passes() {
    type Event = fn(&mut Fleet);
    let cases: [(Event, bool); 3] = [
        (|it| it.edit(&["shop/b"], "mended"), true),
        (|it| it.delete("shop/b"), true),
        (|it| it.world("shop/b").command(Commands { attempt: 1, ..Commands::default() }), false),
    ];
    for (event, holds) in cases {
        let mut fleet = three(json!({}));
        fleet.edit(&THREE, "doubted");
        fleet.run(10);
        fleet.world("shop/b").command(Commands { abort: true, ..Commands::default() });
        fleet.run(10);
        event(&mut fleet);
        for frozen in [true, false] {
            fleet.freeze("all", frozen);
            fleet.change_leader();
            fleet.run(200);
        }
        assert_eq!(fleet.worlds["shop/a"].reason(), if holds { CanaryFailed } else { RolledOut });
    }
}

#[test]
fn outage_lets_no_failed_change_go_and_a_frozen_one_no_further_than_its_canary() {
    for (version, frozen, reason, pods) in [("crash", false, CanaryFailed, 1), ("good", true, Frozen, 1)] {
        let mut fleet = governed(&[("shop/a", 2), ("shop/b", 4)], json!({"frozen": frozen}));
        fleet.edit(&["shop/a", "shop/b"], version);
        fleet.run(100);
        fleet.world("shop/b").outage = Some(Ailment::TurnsUnready);
        fleet.run(100);
        fleet.world("shop/b").outage = None;
        fleet.run(300);
        assert_eq!(fleet.worlds["shop/b"].reason(), reason);
        assert!(fleet.reached[version].len() <= pods, "{:?}", fleet.reached[version]);
    }
}

#[test]
fn rollout_goes_on_from_its_gate_after_the_window_has_closed() {
    let mut fleet = Fleet::default();
    fleet.add("shop/a", 2, "HotUpdate", json!({"steps": [{"pods": 1, "manual": true}]}));
    fleet.edit(&["shop/a"], "good");
    fleet.run(10);
    fleet.apply_policy("all", json!({"windows": [{"cron": "0 0 1 1 *", "durationMinutes": 1}]}));
    fleet.world("shop/a").command(Commands { promote: Some(Promote::Through(1)), ..Commands::default() });
    fleet.run(10);
    assert_eq!(fleet.reasons(), [RolledOut]);
}

#[test]
fn failure_in_another_namespace_holds_only_while_the_policy_is_common() {
    let mut fleet = governed(&[("other/a", 3), ("shop/b", 1)], json!({}));
    fleet.edit(&["other/a", "shop/b"], "doubted");
    fleet.run(10);
    fleet.world("other/a").command(Commands { abort: true, ..Commands::default() });
    fleet.run(10);
    assert_eq!(fleet.reasons(), [Aborted, CanaryFailed]);
    fleet.apply_policy("own", json!({"namespaceSelector": {"matchLabels": {"name": "shop"}}}));
    fleet.apply_policy("all", json!({"namespaceSelector": {"matchLabels": {"name": "other"}}}));
    fleet.run(100);
    assert_eq!(fleet.reasons(), [Aborted, RolledOut]);
}

#[test]
fn followers_do_not_try_an_overtaken_edit_that_their_canary_has_left() {
    let mut fleet = governed(&[("shop/a", 1), ("shop/b", 3)], json!({}));
    for version in ["v1", "v2", "v3", "crash", "mended"] {
        fleet.edit(&["shop/a", "shop/b"], version);
        fleet.run(if version == "crash" { 6 } else { 20 });
    }
    fleet.run(300);
    assert_eq!((fleet.reasons(), fleet.reached["crash"].len()), (vec![RolledOut; 2], 1));
}
