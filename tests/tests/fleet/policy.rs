//! What a policy holds back, and what it does not.

use jiff::{SignedDuration, Timestamp};
use sluice_api::policy::State;
use sluice_api::turn::Stage;

use super::*;

#[test]
fn alone_limit_holds_across_a_change_of_leader_and_a_freeze_needs_no_webhook() {
    let disruption = Disruption::begin();
    let ns = Namespace::new("limit");
    let sets = ["a", "b", "c", "follower"].map(|name| running(&ns, name, 3600).0);
    let (policy, recorder) = (Policy::create(&[&ns], json!({"maxConcurrentRollouts": 1})), ns.record());
    for (set, reason) in [(2, Reason::Baking), (1, Reason::Queued), (0, Reason::Queued)] {
        edit(&sets[set], &sets[set].name);
        sets[set].wait_reason(reason);
    }
    edit(&sets[3], "b");
    sets[3].wait_reason(Reason::WaitingForCanary);
    policy.wait("it counts its sets", |it| (it.sets, it.rolling, it.waiting) == (4, 1, 3));

    let flag = json!([{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--set-metrics=false"}]);
    disruption.patch(Service::Reconciler, flag);
    ns.plugin(&["promote", "c"]).succeeds();
    sets[1].wait_reason(Reason::Baking);
    sets[3].wait("it still follows", |it| {
        message(it).contains("the set b has tried the same change in its first step, which")
    });
    assert!(
        message(&sets[0].status()).contains(&format!("RolloutPolicy {} allows 1 at a time", policy.name))
    );

    let page = http::get(&format!("{}:8080", Service::Reconciler.pods()[0].ip()), "/metrics").unwrap().body;
    assert!(page.contains(r#"reason="Queued""#) && !page.contains(&ns.name), "{page}");

    disruption.scale(Service::Webhook, 0);
    let everywhere = Policy { name: "freeze".into() };
    let frozen = ns.plugin(&["freeze", "-A"]).output();
    assert!(frozen.code == 0 && frozen.stderr.contains("no record of who"), "{frozen:?}");
    sets[0].wait_reason(Reason::Frozen);
    ns.plugin(&["abort", "b"]).succeeds();
    assert!(message(&sets[1].wait_reason(Reason::Aborted)).contains("an operator aborted it"));
    policy.patch(json!({"windows": [{"cron": "soon", "durationMinutes": 1}]}));
    let health =
        policy.wait("it is invalid", |it| it.conditions[0].reason == "InvalidSpec").conditions.remove(0);
    assert!(health.message.starts_with("spec.windows[0].cron"), "{health:?}");
    policy.patch(json!({"windows": null}));
    ns.plugin(&["unfreeze", "-A"]).succeeds();
    everywhere.wait("it selects nothing", |it| it.namespaces == 0);
    sets[0].wait_reason(Reason::Baking);

    let is_going = |set: &sluice_api::ConfigMapSet| {
        set.status.as_ref().and_then(|it| it.turn.as_ref()).is_some_and(|it| it.stage == Stage::Going)
    };
    assert_eq!(recorder.peak(|moment| moment.sets.values().filter(|set| is_going(set)).count()), 1);
}

#[test]
fn freeze_and_window_hold_an_edit_past_its_deadline_but_no_rollback() {
    let ns = Namespace::new("frozen");
    let (set, pod) = running(&ns, "web", 0);
    let file = || pod.read("/etc/app/config").unwrap();
    edit(&set, "v2");
    set.wait_ready(1);

    let own = Policy { name: format!("freeze-{}", ns.name) };
    let said = ns.plugin(&["freeze", "--reason", "sale"]).succeeds();
    assert!(
        said.contains(&format!("is frozen, in {}.", ns.name))
            && said.contains("still read their sources live"),
        "{said}"
    );
    own.wait("it is in force", |it| it.state == Some(State::Frozen));
    ns.plugin(&["rollback", "web"]).succeeds();
    until("the pod is back", || file() == "v1");
    set.patch(json!({"data": {"config": "v3"}, "updateStrategy": {"progressDeadlineSeconds": 1}}));
    let status = set.wait_reason(Reason::Frozen);
    let words = format!("until RolloutPolicy {} is unfrozen (", own.name);
    assert!(
        message(&status).contains(&words) && message(&status).ends_with(": sale)"),
        "{}",
        message(&status)
    );
    assert_eq!(status.rollout.unwrap().progressed_at, None);

    let opens = Timestamp::now() + SignedDuration::from_hours(3);
    let in_kathmandu = opens.in_tz("Asia/Kathmandu").unwrap().strftime("%-M %-H * * *").to_string();
    let window = json!({"cron": in_kathmandu, "durationMinutes": 30, "timeZone": "Asia/Kathmandu"});
    let policy = Policy::create(&[&ns], json!({"windows": [window]}));
    ns.plugin(&["unfreeze"]).succeeds();
    let (status, opens) = (set.wait_reason(Reason::OutsideWindow), opens.strftime("%FT%R:00Z").to_string());
    assert!(
        message(&status).ends_with(&format!("RolloutPolicy {}, until {opens}", policy.name)),
        "{}",
        message(&status)
    );
    policy.wait("it counts the set", |it| it.waiting == 1);
    let row = ns.kubectl(&["get", "rop", &policy.name, "--no-headers"]).succeeds();
    assert_eq!(
        row.split_whitespace().collect::<Vec<_>>()[1..8],
        ["OutsideWindow", "1", "0", "1", "0", &opens, "AsExpected"]
    );
    assert_eq!(file(), "v1");

    set.patch(json!({"updateStrategy": {"progressDeadlineSeconds": 600}}));
    ns.plugin(&["promote", "web"]).succeeds();
    until("the pod has the edit", || file() == "v3");
    edit(&set, "v4");
    set.wait_reason(Reason::OutsideWindow);
    policy.patch(json!({"windows": [window, {"cron": "* * * * *", "durationMinutes": 5}]}));
    until("the pod has the next edit", || file() == "v4");

    ns.plugin(&["freeze"]).succeeds();
    own.wait("it selects the namespace again", |it| it.namespaces == 1);
    let history = ns.plugin(&["history", "web"]).succeeds();
    let commands: Vec<_> = history
        .split("COMMAND")
        .nth(1)
        .unwrap()
        .lines()
        .skip(1)
        .map(|it| it.split_whitespace().nth(2).unwrap())
        .collect();
    assert_eq!(commands, ["freeze", "rollback", "unfreeze", "promote", "freeze"], "{history}");
    assert_eq!(history.matches("sale").count(), 1, "{history}");
}

#[test]
fn adopted_workload_has_its_policys_strategy_or_that_of_the_one_it_names() {
    let (ns, elsewhere) = (adopted("strategy"), Namespace::new("careful"));
    let baking = |seconds: u32| json!({"updateStrategy": {"steps": [{"pods": 1, "bakeSeconds": seconds}]}});
    let wait_bake = |name: &str, seconds| {
        let bake =
            || Some(ns.get::<sluice_api::ConfigMapSet>(name)?.spec.update_strategy.steps[0].bake_seconds);
        until(&format!("{name} bakes for {seconds}s"), || bake() == Some(seconds));
    };
    share(&ns, "v1");
    ns.apply(sharing("plain", 0));
    ns.apply(sharing("choosy", 0).annotation(names::POLICY, &elsewhere.name));
    assert!(ns.wait_event("InvalidAnnotation").contains("name a valid RolloutPolicy"));

    let usual = Policy::create(&[&ns], baking(300));
    ["plain", "choosy"].into_iter().for_each(|name| wait_bake(name, 300));
    assert!(ns.plugin(&["scan", "deploy/plain"]).succeeds().contains("to one pod for 300s first"));
    let _careful = Policy::create(&[&elsewhere], baking(900));
    wait_bake("choosy", 900);
    drop(usual);
    wait_bake("plain", 60);
}

#[test]
fn bad_policy_is_refused_with_every_field_and_fix_and_an_unquoted_on_is_understood() {
    let spec = json!({
        "namespaceSelector": {"matchExpressions": [{"key": "tier", "operator": "Is"}]},
        "windows": [{"cron": "0 9 * *", "durationMinutes": 0, "timeZone": "Berlin"}],
    });
    api::post(&format!("{POLICIES}?dryRun=All"), &Policy::manifest("bad", spec))
        .unwrap_err()
        .assert_mentions(&[
            "spec.namespaceSelector.matchExpressions[0].operator: must be one of In",
            "spec.windows[0].cron: \"0 9 * *\" is no cron expression",
            "spec.windows[0].durationMinutes: is 0, but must be at least 1",
            "spec.windows[0].timeZone: \"Berlin\" is not in the tz database: write Europe/Berlin",
        ]);
    let typed = "apiVersion: sluice.dev/v1alpha1\nkind: RolloutPolicy\nmetadata: {name: typed}\n\
        spec: {notify: [{secretRef: {name: oncall}, format: slack, on: [RolledOut]}]}";
    let stored =
        Program::new("kubectl").args(&["apply", "--dry-run=server", "-ojson", "-f-"]).stdin(typed).succeeds();
    let receiver = &serde_json::from_str::<RolloutPolicy>(&stored).unwrap().spec.notify[0];
    use sluice_api::notice::Occasion::{Failed, RolledOut};
    assert_eq!([RolledOut, Failed].map(|it| receiver.wants(it)), [true, false]);
}
