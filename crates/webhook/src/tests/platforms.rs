//! Platforms and other webhooks that the added containers have to get along with.

use super::*;

fn contexts(pod: &Value, field: &str) -> Vec<Value> {
    pod["spec"]["initContainers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["securityContext"][field].clone())
        .collect()
}

#[test]
fn restart_policy_that_a_later_webhook_drops_is_put_back() {
    let fixture = Fixture::with(json!({}));
    let admitted = fixture.admit(&pod(json!({})));
    let mut dropped = admitted.clone();
    assert_eq!(
        dropped["spec"]["initContainers"][1].as_object_mut().unwrap().remove("restartPolicy").unwrap(),
        "Always"
    );
    assert_eq!(fixture.admit(&dropped), admitted);
}

#[test]
fn seccomp_profile_is_set_only_where_the_other_containers_have_their_own() {
    let profile = json!({"type": "RuntimeDefault"});
    let context = json!({"securityContext": {"seccompProfile": profile}});
    let own = json!({"containers": [merged(json!({"name": "main"}), &context)]});
    for (spec, expected) in [(json!({}), json!(null)), (context, json!(null)), (own, profile)] {
        let admitted = Fixture::with(json!({})).admit(&pod(spec));
        assert_eq!(contexts(&admitted, "seccompProfile"), [expected.clone(), expected]);
    }
}

#[test]
fn another_image_runs_as_the_user_that_the_platform_has_assigned() {
    let fixture = Fixture::with(json!({"reloadSidecarConfig": {"config": {"image": "own"}}}));
    let main = json!({"name": "main", "securityContext": {"runAsUser": 1_000_620_000}});
    assert_eq!(
        contexts(&fixture.admit(&pod(json!({"containers": [main]}))), "runAsUser"),
        [1_000_620_000; 2]
    );
}

#[test]
fn key_that_is_read_by_its_group_stays_roots_or_a_warning_names_replace() {
    let sent = |non_root: bool| {
        pod(json!({
            "securityContext": {"runAsUser": 999, "fsGroup": 999, "runAsNonRoot": non_root},
            "containers": [{"name": "main", "volumeMounts": [{"name": "key", "mountPath": "/etc/web"}]}],
            "volumes": [{"name": "key", "secret": {"secretName": "keys", "defaultMode": 0o640}}],
        }))
    };
    let fixture = Fixture::with(json!({}));
    assert_eq!(contexts(&fixture.admit(&sent(false)), "runAsUser"), [0; 2]);
    assert_eq!(fixture.warnings(&sent(false)), "null");
    assert_eq!(contexts(&fixture.admit(&sent(true)), "runAsNonRoot"), [true; 2]);
    assert_mentions(&fixture.warnings(&sent(true)), &["volume key", "Replace"]);
}

#[test]
fn kata_runtime_is_warned_about_only_with_an_agent() {
    let sent = pod(json!({"runtimeClassName": "kata-qemu"}));
    assert_mentions(&Fixture::with(json!({})).warnings(&sent), &["kata-qemu", "Replace"]);
    assert_eq!(Fixture::with(json!({"effectPolicy": {"type": "Replace"}})).warnings(&sent), "null");
}
