//! Rotated credentials. An adopted workload's Secrets are part of its revision; a written set's are tracked `Latest`.

use super::*;

for_both!(wrong_credential_hurts_one_pod_and_new_pods_keep_the_old_one);

fn wrong_credential_hurts_one_pod_and_new_pods_keep_the_old_one(flavor: Flavor) {
    let mut shop = Shop::open(flavor, Settings { bake: 600, ..USUAL });
    let recorder = shop.ns.record();
    shop.rotate("crash");
    let status = shop.set().wait("the set is Stalled", |status| status.is(Kind::Stalled));
    let expected = if flavor == Flavor::Agent { Reason::RotationFailed } else { Reason::CrashLooping };
    assert_eq!(
        (status.reason(Kind::Stalled), status.failure.is_some()),
        (Some(expected), flavor == Flavor::Adopted)
    );
    shop.pods += 1;
    shop.ns.scale("web", shop.pods);
    shop.wait_running("v1/p1");
    assert_eq!(crashed(&recorder).len(), 1);
    assert!(shop.ns.plugin(&["history", "web"]).succeeds().contains("exit code 3"));
    shop.rotate("p2");
    shop.set().wait_reason(if flavor == Flavor::Agent { Reason::Rotating } else { Reason::Baking });
    shop.ns.plugin(&["promote", "web"]).succeeds();
    shop.wait_running("v1/p2");
    shop.set().wait_reason(Reason::RolledOut);
}

#[test]
fn good_canary_goes_on_through_a_bad_rotation_which_promote_can_force() {
    let shop = Shop::open(Flavor::Agent, Settings { bake: 600, ..USUAL });
    let recorder = shop.ns.record();
    shop.edit("v2");
    shop.set().wait_reason(Reason::Baking);
    shop.switch("lit", true);
    shop.rotate("late");
    shop.set().wait_reason(Reason::RotationFailed);
    shop.ns.plugin(&["promote", "web"]).succeeds();
    shop.wait_running("v2/p1");
    assert!(statuses(&recorder).iter().all(|status| status.failure.is_none()));

    shop.switch("lit", false);
    shop.ns.plugin(&["promote", "web", "--rotation"]).succeeds();
    shop.ns.plugin(&["status", "web", "--watch", "--timeout=2m"]).succeeds();
    shop.wait_running("v2/late");
}

#[test]
fn rotation_that_breaks_every_pod_later_is_undone() {
    let shop = Shop::open(Flavor::Agent, USUAL);
    shop.rotate("dull");
    shop.wait_running("v1/dull");
    assert!(shop.ns.plugin(&["status", "web"]).succeeds().contains("Secrets are on probation"));
    shop.switch("lit", true);
    assert_eq!(shop.set().wait_reason(Reason::RotationFailed).failure, None);
    shop.wait_running("v1/p1");
}

fn with_password(ns: &Namespace, spec: Value) -> Set<'_> {
    ns.apply(secret("login", json!({"password": "0"})));
    let mut all = json!({"settleSeconds": 0, "dataFrom": [{"secretRef": {"name": "login"}}]});
    api::merge(&mut all, spec);
    ns.create_set("web", all)
}

#[test]
fn rotation_reaches_the_healthy_pods_of_a_halted_rollout() {
    for mut spec in [restarting(json!({})), json!({"effectPolicy": {"type": "RollingUpdate"}})] {
        let ns = Namespace::new("halted");
        spec["updateStrategy"] = json!({"autoRollback": false, "unhealthySeconds": 10});
        let set = with_password(&ns, spec);
        deploy(&set, &reads_at_start("web", 2));
        edit(&set, "crash");
        set.wait("the rollout is halted", |status| message(status).contains("halted"));
        ns.apply(secret("login", json!({"password": "1"})));
        until("the healthy pods have the new password", || {
            let ready: Vec<_> = ns.pods("").into_iter().filter(Pod::is_ready).collect();
            !ready.is_empty() && holding(&ready, "password", "1") == ready.len()
        });
        assert_eq!(set.status().reason(Kind::Stalled), Some(Reason::CrashLooping));
    }
}

#[test]
fn rotations_faster_than_a_round_of_restarts_reach_every_pod() {
    let ns = Namespace::new("restless");
    let set = with_password(&ns, restarting(json!({})));
    deploy(&set, &reads_at_start("web", 3));
    let mut passwords = 1..;
    until("no pod has the first password", || {
        ns.apply(secret("login", json!({"password": passwords.next().unwrap().to_string()})));
        ns.pods("")
            .iter()
            .all(|pod| pod.restarts() > 0 && pod.read("/etc/app/password").is_some_and(|it| it != "0"))
    });
}

#[test]
fn rotation_that_only_the_older_line_cannot_have_is_reported() {
    let ns = Namespace::new("older-line");
    let set = with_password(&ns, json!({"data": {"extra": "old"}}));
    let pods = deploy(&set, &App::new("web", 2));
    set.patch(json!({"data": {"extra": null}, "updateStrategy": {"partition": 1}}));
    set.wait_reason(Reason::PartitionHeld);
    ns.apply(secret("login", json!({"password": "1", "extra": "new"})));
    let status = set.wait_reason(Reason::DuplicateFile);
    let expected = format!("revision {} keeps the old values", status.current_revision.unwrap());
    assert!(message(&status).contains(&expected), "{}", message(&status));
    until("the newer line has it", || holding(&pods, "password", "1") == 1);
}
