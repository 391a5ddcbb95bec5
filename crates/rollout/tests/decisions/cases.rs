use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;
use sluice_api::command::{Commands, Promote};
use sluice_api::condition::{Kind, Reason};
use sluice_api::revision::Stored;
use sluice_api::spec::Effect;
use sluice_rollout::analysis::Sample;
use sluice_rollout::budget::DisruptionBudget;
use sluice_rollout::pod::{Owner, State};
use sluice_rollout::restart::{Completed, completed};
use sluice_rollout::stage::{Restart, Stage};

use crate::model::{Shape, World};

/// A world whose set has just been edited to version `b`.
fn edited(pods: u32, strategy: serde_json::Value) -> World {
    let mut world = World::new(pods, strategy);
    world.edit("b");
    world
}

#[test]
fn hundred_pods_with_a_budget_of_one_never_have_two_in_flight() {
    let mut world = edited(100, json!({}));
    for _ in 0..100 {
        assert_eq!([world.reconcile(), world.reconcile()], [1, 0]);
        world.run_pods();
    }
    world.reconcile();
    assert_eq!((world.reason(), world.status().updated_replicas), (Reason::RolledOut, 100));
}

#[test]
fn partition_and_budget_round_up() {
    for (partition, updated) in [(json!("33%"), 6), (json!(15), 0), (json!("100%"), 0), (json!("1%"), 9)] {
        let mut world = edited(10, json!({"partition": partition}));
        world.settle();
        let status = world.status();
        assert_eq!(
            (status.updated_replicas, status.expected_updated_replicas),
            (updated, updated),
            "{partition}"
        );
        assert_eq!(world.reason(), Reason::PartitionHeld);
    }
    assert_eq!(edited(10, json!({"maxUnavailable": "21%"})).reconcile(), 3);
}

#[test]
fn the_first_pod_to_move() {
    type Arrange = fn(&mut World);
    let cases: [(&str, Arrange, &str); 9] = [
        ("the first by name", |_| {}, "b a a"),
        ("the oldest", |world| world.pod(1).pod.created = jiff::Timestamp::UNIX_EPOCH, "a b a"),
        (
            "the highest ordinal",
            |world| {
                (0..3).for_each(|n| {
                    world.pod(n as usize).pod.owner =
                        Some(Owner { uid: "s".into(), kind: None, ordinal: Some(n) })
                })
            },
            "a a b",
        ),
        (
            "a broken one for free, which does not hold up a move that restarts nothing",
            |world| world.pod(2).crash_twice(Default::default()),
            "b a b",
        ),
        (
            "none while one is starting that was up when the rollout began",
            |world| {
                let later = world.now + jiff::SignedDuration::from_secs(1);
                world.pod(2).set_health(State::Idle, false, later);
            },
            "a a a",
        ),
        ("not one that is cut off", |world| world.pod(0).connected = false, "a b a"),
        ("not one that is pinned", |world| world.pod(0).pod.sets[0].pin = Some("a".into()), "a b a"),
        (
            "one that is named",
            |world| world.sets[0].object.spec.update_strategy.pod_names = vec!["pod-002".into()],
            "a a b",
        ),
        (
            "not the leader",
            |world| {
                world.sets[0].object.spec.update_strategy.last =
                    serde_json::from_value(json!({"matchLabels": {"role": "leader"}})).unwrap();
                world.pod(0).pod.labels.insert("role".into(), "leader".into());
            },
            "a b a",
        ),
    ];
    for (what, arrange, expected) in cases {
        let mut world = edited(3, json!({}));
        arrange(&mut world);
        world.reconcile();
        assert_eq!(world.versions(), expected, "{what}");
    }
}

#[test]
fn pods_on_an_abandoned_revision_move_before_stable_ones() {
    let mut world = edited(3, json!({"podNames": ["pod-002"]}));
    world.settle();
    world.sets[0].object.spec.update_strategy.pod_names.clear();
    world.edit("c");
    world.reconcile();
    assert_eq!(world.versions(), "a a c");
}

#[test]
fn newer_target_takes_over_a_move_in_flight() {
    for (next, strategy, expected) in
        [("a", json!({}), "a a"), ("c", json!({}), "c a"), ("c", json!({"paused": true}), "a a")]
    {
        let mut world = edited(2, json!({}));
        world.reconcile();
        world.sets[0].object.spec.update_strategy = serde_json::from_value(strategy).unwrap();
        world.edit(next);
        world.reconcile();
        assert_eq!((world.versions().as_str(), world.pod(0).membership().assignment.number), (expected, 2));
    }
}

#[test]
fn bad_revision_stops_at_one_pod_and_goes_back_only_with_auto_rollback() {
    let cases = [
        ("refused", true, Reason::Refused, "a a a"),
        ("refused", false, Reason::Refused, "refused a a"),
        ("crash", true, Reason::CrashLooping, "a a a"),
        ("crash", false, Reason::CrashLooping, "crash a a"),
    ];
    for (version, auto_rollback, reason, expected) in cases {
        let mut world = World::new(3, json!({"autoRollback": auto_rollback}));
        world.edit(version);
        world.settle();
        assert_eq!((world.reason(), world.versions().as_str()), (reason, expected));
        assert!(world.status().is(Kind::Stalled) && world.status().failed_revision.is_some());
        assert_eq!(world.pod(1).membership().assignment.number, 0);

        world.edit("fixed");
        world.settle();
        assert_eq!((world.reason(), world.status().failed_revision), (Reason::RolledOut, None));
    }
}

#[test]
fn unready_pod_is_blamed_only_if_the_revision_is_the_likely_cause() {
    type Arrange = fn(&mut World);
    let cases: [(Arrange, bool); 6] = [
        (|_| {}, true),
        (|world| world.pod(0).pod.disrupted = true, false),
        (|world| world.pod(0).connected = false, false),
        (|world| world.pod(0).pod.containers[0].ready = true, false),
        (|world| world.pod(0).pod.containers[0].allowance = 60, false),
        (|world| world.pod(0).pod.sets[0].assignment.healthy = false, false),
    ];
    for (index, (arrange, blamed)) in cases.into_iter().enumerate() {
        let mut world = edited(2, json!({"partition": 1}));
        world.settle();
        let now = world.now;
        world.pod(0).set_health(State::Running(now), false, now);
        arrange(&mut world);
        world.wait(29);
        world.reconcile();
        assert_eq!(world.status().failure, None);
        world.wait(2);
        world.reconcile();
        assert_eq!(world.reason() == Reason::Unhealthy, blamed, "case {index}");
    }
}

#[test]
fn new_pods_start_on_the_update_only_once_it_is_for_all_and_proved() {
    for (strategy, expected) in
        [(json!({}), "b"), (json!({"partition": 1}), "a"), (json!({"steps": [{"pods": 2}]}), "a")]
    {
        let mut world = edited(3, strategy);
        world.reconcile();
        assert_eq!(world.version(world.status().start_revision.unwrap()), "a");
        world.run_pods();
        world.reconcile();
        assert_eq!(world.version(world.status().start_revision.unwrap()), expected);
    }
}

#[test]
fn set_without_pods_takes_a_change_at_once_unless_it_is_held() {
    for (strategy, expected) in
        [(json!({}), "b"), (json!({"partition": 1}), "a"), (json!({"steps": [{"pods": 1}]}), "a")]
    {
        let mut world = edited(0, strategy);
        world.reconcile();
        assert_eq!(world.status().current_custom_version, expected);
    }
}

#[test]
fn losing_the_stable_pods_does_not_promote_a_held_canary() {
    for strategy in [json!({"partition": "50%"}), json!({"partition": 1}), json!({"podNames": ["pod-000"]})] {
        let mut world = edited(2, strategy);
        world.settle();
        world.pods.remove("pod-001");
        world.settle();
        assert_eq!(
            (world.reason(), world.version(world.status().start_revision.unwrap())),
            (Reason::PartitionHeld, "a")
        );
    }
}

#[test]
fn steps_bake_wait_at_gates_and_stop_the_deadline() {
    let steps = json!([{"pods": 1, "bakeSeconds": 60}, {"pods": "50%", "manual": true}, {"pods": "100%", "bakeSeconds": 5}]);
    let mut world = edited(4, json!({"steps": steps, "progressDeadlineSeconds": 10}));
    let mut after = |seconds, commands: Option<Commands>| {
        commands.into_iter().for_each(|commands| world.command(commands));
        world.wait(seconds);
        world.settle();
        (world.reason(), world.versions(), world.status().current_custom_version.clone())
    };
    let state = |reason, versions: &str, current: &str| (reason, versions.to_owned(), current.to_owned());
    assert_eq!(after(0, None), state(Reason::Baking, "b a a a", "a"));
    assert_eq!(after(59, None), state(Reason::Baking, "b a a a", "a"));
    assert_eq!(after(1, None), state(Reason::AwaitingPromotion, "b b a a", "a"));
    assert_eq!(after(9999, None), state(Reason::AwaitingPromotion, "b b a a", "a"));
    let promote = Commands { promote: Some(Promote::Through(2)), ..Commands::default() };
    assert_eq!(after(0, Some(promote)), state(Reason::Baking, "b b b b", "a"));
    assert_eq!(after(5, None), state(Reason::RolledOut, "b b b b", "b"));
}

#[test]
fn partition_below_a_step_does_not_let_its_gate_pass() {
    let mut world = edited(4, json!({"partition": 3, "steps": [{"pods": 2}]}));
    world.settle();
    assert_eq!((world.reason(), world.status().step.as_ref().unwrap().number), (Reason::PartitionHeld, 1));
}

#[test]
fn deadline_passes_only_without_progress() {
    let mut world = edited(3, json!({"progressDeadlineSeconds": 10}));
    world.reconcile();
    world.wait(9);
    world.run_pods();
    world.reconcile();
    world.wait(9);
    world.reconcile();
    assert_eq!(world.reason(), Reason::Progressing);
    world.wait(1);
    world.reconcile();
    assert_eq!((world.reason(), world.status().failed_revision), (Reason::ProgressDeadlineExceeded, None));
}

#[test]
fn analysis_holds_without_data_and_fails_past_its_limit() {
    let analysis = json!([{"name": "errors", "prometheus": {"query": "e"}, "max": 1, "failureLimit": 1}]);
    let mut world = edited(2, json!({"steps": [{"pods": 1}], "analysis": analysis}));
    world.settle();
    let cases = [
        (vec![], Reason::AwaitingAnalysis, "b a"),
        (vec![2.0], Reason::AwaitingAnalysis, "b a"),
        (vec![0.5], Reason::AwaitingAnalysis, "b b"),
        (vec![2.0], Reason::AnalysisFailed, "a a"),
    ];
    for (values, reason, versions) in cases {
        world.wait(15);
        world.samples = vec![Sample { name: "errors".into(), at: world.now, values: Ok(values) }];
        world.settle();
        assert_eq!((world.reason(), world.versions().as_str()), (reason, versions));
    }
}

#[test]
fn new_pod_is_analysed_once_it_has_been_ready_or_has_crashed() {
    let analysis = json!([{"name": "errors", "prometheus": {"query": "{{pods}}"}, "max": 1}]);
    let strategy = json!({"steps": [{"pods": 1}], "analysis": analysis});
    for (effect, is_new) in [
        (json!({"type": "Replace"}), true),
        (json!({"type": "ReStart", "restart": {"method": "Evict"}}), true),
        (json!({"type": "HotUpdate"}), false),
    ] {
        let mut world = World::with(Shape::Deployment, 2, &[(effect.clone(), strategy.clone())]);
        world.edit("b");
        world.run(30);
        let second = |ago| world.now - jiff::SignedDuration::from_secs(ago);
        let cases = [
            // its container, restarts, whether it is Ready and since when, whether a new pod is analysed
            (State::Idle, 0, false, second(3), false),
            (State::Running(second(2)), 0, false, second(3), false),
            (State::Running(second(3)), 0, false, second(3), false),
            (State::Running(second(2)), 0, true, second(2), true),
            (State::Running(second(2)), 0, false, second(1), true),
            (State::Crashed, 0, false, second(3), true),
            (State::Running(second(1)), 1, false, second(3), true),
        ];
        for (row, (state, restarts, ready, since, is_analysed)) in cases.into_iter().enumerate() {
            let mut pods = world.pods.clone();
            let canary = &mut pods.values_mut().find(|it| world.version(it.loaded[0]) == "b").unwrap().pod;
            (canary.ready, canary.ready_changed) = (ready, since);
            let container = &mut canary.containers[0];
            (container.state, container.restarts, container.ready) = (state, restarts, ready);
            let expected = Vec::from_iter((is_analysed || !is_new).then(|| canary.name.clone()));
            let queries = world.ask(0, &pods, world.now).0.queries;
            let asked: Vec<_> = queries.into_iter().map(|query| query.promql).collect();
            assert_eq!(asked, expected, "{effect}, row {row}");
        }
    }
}

#[test]
fn abort_retry_and_rollback_hold_for_their_revision_only() {
    let mut world = edited(2, json!({"partition": 1, "autoRollback": false}));
    world.settle();
    let first = world.status().current_revision;
    world.command(Commands { abort: true, ..Commands::default() });
    world.settle();
    assert_eq!((world.reason(), world.versions().as_str()), (Reason::Aborted, "a a"));

    world.sets[0].object.spec.update_strategy = Default::default();
    world.command(Commands { attempt: 1, ..Commands::default() });
    world.settle();
    assert_eq!((world.reason(), world.versions().as_str()), (Reason::RolledOut, "b b"));

    world.command(Commands { attempt: 1, rollback: first, ..Commands::default() });
    world.settle();
    assert_eq!((world.reason(), world.versions().as_str()), (Reason::RolledBack, "a a"));
    assert_eq!(world.status().current_revision, first);

    for version in ["c", "b"] {
        world.edit(version);
        world.settle();
        assert_eq!(world.reason(), Reason::RolledOut);
    }
}

#[test]
fn status_lost_in_a_failed_rollout_is_rebuilt_from_the_revisions() {
    let mut world = edited(2, json!({}));
    world.settle();
    world.edit("refused");
    world.settle();
    let before = world.sets[0].object.status.take().unwrap();
    world.pods.clear();
    world.reconcile();
    let after = world.status();
    assert_eq!((after.start_revision, &after.failure), (before.current_revision, &before.failure));
}

/// The revisions of a set that has had `a`, then `b`, and has failed on `refused`, with the set itself
/// restored a minute later and nothing else.
fn backup() -> (World, Vec<Stored>) {
    let mut world = edited(1, json!({}));
    world.settle();
    world.edit("refused");
    world.settle();
    world.wait(60);
    world.pods.clear();
    world.sets[0].object.status = None;
    world.sets[0].object.metadata.creation_timestamp = Some(Time(world.now));
    let copies = std::mem::take(&mut world.sets[0].revisions).into_values();
    let copies = copies.map(|stored| Stored { created: world.now, ..(*stored).clone() }).collect();
    (world, copies)
}

#[test]
fn restore_ends_on_the_good_revision_in_whatever_order_the_revisions_follow_their_set() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let (mut world, copies) = backup();
        world.settle();
        for index in order {
            world.sets[0].revisions.insert(copies[index].id, copies[index].clone().into());
            world.settle();
        }
        let start = world.version(world.status().start_revision.unwrap());
        assert_eq!((start, world.reason()), ("b", Reason::Refused), "{order:?}");
    }
}

#[test]
fn restored_set_without_pods_takes_a_change_at_once_only_after_the_restore() {
    for (seconds, expected) in [(1, "b"), (601, "c")] {
        let (mut world, copies) = backup();
        world.sets[0].revisions = copies.into_iter().map(|copy| (copy.id, copy.into())).collect();
        world.settle();
        world.wait(seconds);
        world.edit("c");
        world.settle();
        assert_eq!(world.status().current_custom_version, expected);
    }
}

#[test]
fn new_pods_never_get_the_canary_because_the_current_revision_is_lost() {
    let mut world = edited(2, json!({}));
    world.settle();
    world.sets[0].object.spec.update_strategy.partition = serde_json::from_value(json!(1)).unwrap();
    world.edit("c");
    world.settle();
    let lost = world.status().current_revision.unwrap();
    world.sets[0].revisions.remove(&lost);
    world.reconcile();
    let earlier = world.status().start_revision.unwrap();
    assert_eq!(world.version(earlier), "a");
    assert!(world.status().condition(Kind::Ready).unwrap().message.ends_with("has been deleted"));

    world.sets[0].revisions.remove(&earlier);
    world.reconcile();
    assert_eq!(world.status().start_revision, Some(lost));
}

#[test]
fn repaired_pod_uses_up_the_budget_until_the_kubelet_cannot_be_about_to_restart_it() {
    let mut world = edited(2, json!({}));
    world.reconcile();
    world.run_pods();
    let (now, replaced) = (world.now, [("main".into(), "crashed".into())].into());
    world.pod(0).pod.containers[0].state = State::Running(now);
    world.pod(0).pod.sets[0].restart =
        Some(sluice_api::pod::Restart { replaced, probation_seconds: Some(35), ..Default::default() });
    world.wait(34);
    assert_eq!(world.reconcile(), 0);
    world.wait(1);
    assert_eq!(world.reconcile(), 1);
}

#[test]
fn pod_whose_reports_were_lost_keeps_what_it_may_have_been_given() {
    let kept = |world: &World| {
        let pod = &world.pods["pod-000"];
        let ids = world.sets[0].history().perhaps_run_by(&pod.pod, "web", pod.reports[0].as_ref());
        ids.into_iter().map(|id| world.version(id).to_owned()).collect::<std::collections::BTreeSet<_>>()
    };
    let mut world = edited(1, json!({}));
    world.reconcile();
    assert_eq!(kept(&world), [].into());
    world.edit("a");
    world.reconcile();
    world.pod(0).connected = false;
    world.wait(1);
    world.edit("later");
    world.reconcile();
    assert_eq!(kept(&world), ["a".into(), "b".into()].into());
}

#[test]
fn status_counts_the_pods_that_have_yet_to_go_back() {
    let going_back = |world: &World| world.status().rollout.as_ref().unwrap().going_back;
    let mut world = edited(3, json!({"partition": 1}));
    world.settle();
    assert_eq!(going_back(&world), 0);
    world.command(Commands { abort: true, ..Commands::default() });
    world.reconcile();
    assert_eq!(going_back(&world), 2);
    world.settle();
    assert_eq!(going_back(&world), 0);
}

#[test]
fn disruption_budget_limits_restarts_even_before_its_status_follows() {
    let mut world =
        World::with(Shape::Deployment, 4, &[(json!({"type": "ReStart"}), json!({"maxUnavailable": 4}))]);
    world.edit("b");
    world.disruption_budgets = vec![DisruptionBudget {
        name: "pdb".into(),
        selector: Default::default(),
        allowed: 0,
        slack: 2,
        needs_none: false,
    }];
    assert_eq!((world.reconcile(), world.reason()), (0, Reason::WaitingForDisruptionBudget));
    world.disruption_budgets[0].allowed = 2;
    assert_eq!([world.reconcile(), world.reconcile()], [2, 0]);
    let now = world.now;
    world.pod(0).set_health(State::Running(now), false, now);
    assert_eq!(world.reconcile(), 0);
}

#[test]
fn restart_waits_until_the_pod_has_been_seen_unready_for_the_drain() {
    let cases = [
        // drainSeconds, seconds since the request, since the pod was seen unready, containers ready
        (5, 6, None, true, false),
        (5, 6, Some(4), true, false),
        (5, 6, Some(5), true, true),
        (5, 35, None, true, true),
        (5, 0, None, false, true),
        (0, 0, None, true, true),
    ];
    for (drain, asked, unready, serving, drained) in cases {
        let mut world = World::new(1, json!({}));
        let (now, pod) = (world.now, world.pod(0));
        let ago = |seconds| now - jiff::SignedDuration::from_secs(seconds);
        pod.reports[0].as_mut().unwrap().since = Some(ago(asked));
        pod.pod.containers[0].ready = serving;
        let got = sluice_rollout::restart::is_drained(
            &pod.observed(0),
            drain,
            unready.map(ago),
            &sluice_rollout::Clock::at(now),
        );
        assert_eq!(got, drained, "{drain} {asked} {unready:?} {serving}");
    }
}

#[test]
fn second_restart_waits_until_the_first_has_replaced_its_container() {
    let mut world = World::new(1, json!({}));
    let running = State::Running(world.now);
    let model = world.pod(0);
    model.pod.sets[0].injected.effect = Effect::ReStart;
    let report = model.reports[0].as_mut().unwrap();
    (report.phase, report.restart_request) = (sluice_api::pod_status::Phase::Restarting, "second".into());
    for (id, state, pull_error, is_due) in [
        ("old", running.clone(), None, false),
        ("new", running.clone(), None, true),
        ("old", State::Crashed, None, false),
        ("new", State::Crashed, None, true),
        ("old", State::PullFailed("no such image".into()), None, true),
        ("old", running, Some("the registry is down".to_owned()), true),
    ] {
        let replaced = [("main".into(), "old".into())].into();
        let first =
            sluice_api::pod::Restart { request: "first".into(), replaced, pull_error, ..Default::default() };
        model.pod.sets[0].restart = Some(first);
        (model.pod.containers[0].id, model.pod.containers[0].state) = (Some(id.into()), state);
        let expected = Stage::Restarting(if is_due { Restart::Requested } else { Restart::Queued });
        assert_eq!(model.observed(0).stage(), expected, "{:?}", model.pod);
    }
}

#[test]
fn restart_is_completed_by_ready_containers_that_the_edit_did_not_find() {
    let mut world = World::new(1, json!({}));
    let (now, model) = (world.now, world.pod(0));
    for (found, ready, all_edited) in [
        (Some("before"), true, Some(true)),
        (Some("before"), false, None),
        (Some("present"), true, None),
        (None, true, Some(false)),
    ] {
        let replaced = found.map(|id| ("main".into(), id.into())).into_iter().collect();
        model.pod.sets[0].restart =
            Some(sluice_api::pod::Restart { request: "r".into(), replaced, ..Default::default() });
        let main = &mut model.pod.containers[0];
        (main.id, main.ready, main.state) = (Some("present".into()), ready, State::Running(now));
        let expected =
            all_edited.map(|all_edited| Completed { request: "r", oldest_start: Some(now), all_edited });
        assert_eq!(completed(&model.observed(0)), expected, "{found:?} {ready}");
    }
}
