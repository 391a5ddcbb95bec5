use std::sync::Arc;

use serde_json::{Value, from_value};

use super::*;

const AT: &str = "2026-01-01T00:00:00Z";

fn id(number: u64) -> Id {
    Id::from(number << 48)
}

/// Revision 1 was current and was rotated into 2. 3 failed, 4 was abandoned, and 5 was current last.
fn history() -> History {
    let revisions = [
        (1, 1, Some(0), false),
        (2, 1, Some(0), false),
        (3, 3, Some(1), true),
        (4, 4, None, false),
        (5, 5, Some(2), false),
        (6, 6, None, false),
    ];
    let stored = |(number, line, count, failed): (u64, u64, Option<u32>, bool)| {
        let fate = json!({
            "targetedAt": format!("2026-01-0{number}T00:00:00Z"),
            "promotion": count.map(|count| json!({"count": count, "at": AT})),
            "failure": failed.then(failure),
        });
        let manifest = json!({"customVersion": format!("v{line}"), "line": id(line), "files": []});
        Arc::new(Stored {
            created: Default::default(),
            set: "web".into(),
            id: id(number),
            manifest: from_value(manifest).unwrap(),
            fate: from_value(fate).unwrap(),
        })
    };
    revisions.into_iter().map(stored).collect()
}

fn failure() -> Value {
    json!({"reason": "Refused", "message": "bad port", "at": AT, "attempt": 2})
}

fn set(update: u64, step: Option<u32>, failed: bool, commands: Commands) -> ConfigMapSet {
    let annotations =
        commands.annotations(id(update)).into_iter().filter_map(|(key, value)| Some((key, value?)));
    from_value(json!({
        "metadata": {"annotations": annotations.collect::<Value>()},
        "spec": {"selector": {}, "containers": [], "updateStrategy": {"steps": [{"pods": 1}, {"pods": 2}]}},
        "status": {
            "replicas": 3, "currentRevision": id(5), "updateRevision": id(update),
            "rollout": {"line": id(update), "attempt": 2, "startedAt": AT},
            "step": step.map(|number| json!({"number": number})),
            "failure": failed.then(failure),
        },
    }))
    .unwrap()
}

fn commands(set: &ConfigMapSet, order: Order) -> Result<Commands, String> {
    decide(set, &history(), &order).map(|(_, commands, _)| commands).map_err(|error| error.to_string())
}

#[test]
fn promote_passes_the_present_step_and_keeps_other_commands() {
    let paused = Commands { pause: true, attempt: 2, ..Commands::default() };
    let promoted = commands(&set(6, Some(2), false, paused), Order::Promote { full: false });
    assert_eq!(promoted, Ok(Commands { promote: Some(Promote::Through(2)), ..paused }));
}

#[test]
fn retry_raises_the_attempt_and_clears_the_rest() {
    let all = Commands {
        pause: true,
        promote: Some(Promote::Full),
        abort: true,
        attempt: 0,
        rollback: Some(id(5)),
    };
    assert_eq!(
        commands(&set(6, None, true, all), Order::Retry),
        Ok(Commands { attempt: 3, ..Commands::default() })
    );
}

#[test]
fn rollback_finds_the_newest_revision_of_the_last_good_line() {
    for (update, to, expected) in
        [(6, None, 5), (5, None, 2), (6, Some("v1"), 2), (6, Some("0001"), 2), (6, Some("current"), 5)]
    {
        let order = Order::Rollback { to: to.map(Into::into) };
        assert_eq!(
            commands(&set(update, None, false, Commands::default()), order).unwrap().rollback,
            Some(id(expected))
        );
    }
}

#[test]
fn commands_that_would_do_nothing_or_harm_are_refused_with_what_to_do() {
    let to = |name: &str| Order::Rollback { to: Some(name.into()) };
    for (update, step, failed, order, advice) in [
        (5, None, false, Order::Pause, "spec.updateStrategy.paused"),
        (5, None, false, Order::Abort, "rollback"),
        (6, Some(1), false, Order::Retry, "has not failed"),
        (6, None, true, Order::Promote { full: true }, "retry"),
        (6, None, false, Order::Promote { full: false }, "editing the spec"),
        (6, Some(3), false, Order::Promote { full: false }, "--full"),
        (6, None, false, to("v3"), "bad port"),
        (6, None, false, to("v4"), "never reached every pod"),
        (6, None, false, to("v6"), "an earlier revision"),
        (6, None, false, to("v9"), "history"),
    ] {
        let error = commands(&set(update, step, failed, Commands::default()), order).unwrap_err();
        assert!(error.contains(advice), "{error}");
    }
}

#[test]
fn plain_promote_forces_a_rotation_only_when_no_rollout_could_be_meant() {
    for (update, stage, expected) in
        [(5, "Undone", true), (5, "Canary", true), (5, "Probation", false), (6, "Undone", false)]
    {
        let mut set = set(update, None, false, Commands::default());
        let record = json!({"revision": id(7), "previous": id(5), "stage": stage, "since": AT});
        set.status.as_mut().unwrap().rotation = from_value(record).unwrap();
        assert_eq!(rotation::is_meant(&set, &Order::Promote { full: false }), expected, "{update} {stage}");
    }
}

#[test]
fn promote_of_an_oversized_file_passes_no_step() {
    let mut set = set(6, Some(1), false, Commands::default());
    set.status.iter_mut().flat_map(|status| &mut status.rollout).for_each(|rollout| rollout.oversized = true);
    assert_eq!(commands(&set, Order::Promote { full: false }).unwrap().promote, Some(Promote::Through(0)));
}
