//! Pods that have been through the webhook before: in the same admission, or in an earlier life.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const LATER: &str = "00000000000000bb";

/// Whether everything in `part` is in `whole`, lists keeping their order.
fn is_kept(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(part), Value::Object(whole)) => {
            part.iter().all(|(key, value)| whole.get(key).is_some_and(|other| is_kept(value, other)))
        }
        (Value::Array(part), Value::Array(whole)) => {
            let mut rest = whole.iter();
            part.iter().all(|value| rest.any(|other| is_kept(value, other)))
        }
        _ => part == whole,
    }
}

#[test]
fn unknown_fields_at_every_depth_are_kept() {
    let mount = json!({"name": "data", "mountPath": "/data", "novel": [1]});
    let mut sent = pod(json!({
        "novel": {"deep": {"er": true}},
        "containers": [{
            "name": "main",
            "novel": 1,
            "volumeMounts": [mount],
            "securityContext": {"novel": 2},
        }],
        "initContainers": [{"name": "first", "novel": null}],
        "volumes": [{"name": "data", "novelSource": {"a": "b"}}],
    }));
    (sent["novel"], sent["metadata"]["novel"]) = (json!(1), json!(2));
    let admitted = Fixture::with(json!({})).admit(&sent);
    assert!(is_kept(&sent, &admitted) && !is_kept(&admitted, &sent), "{admitted}");
}

#[test]
fn container_added_by_another_webhook_gets_its_mount_and_nothing_is_added_twice() {
    let listed = json!([{"name": "main", "mountPath": "/a"}, {"name": "proxy", "mountPath": "/b"}]);
    let fixture = Fixture::with(json!({"containers": listed}));
    let mut first = fixture.admit(&pod(json!({})));
    first["spec"]["containers"].as_array_mut().unwrap().push(json!({"name": "proxy"}));
    first["spec"]["initContainers"][1]["image"] = "mirror/agent:1".into();

    let second = fixture.admit(&first);
    assert_eq!(second["spec"]["containers"][1]["volumeMounts"][0]["mountPath"], "/b");
    for list in ["initContainers", "volumes", "imagePullSecrets"] {
        assert_eq!(second["spec"][list], first["spec"][list]);
    }
    assert_mentions(second["metadata"]["annotations"]["sluice.dev/injection"].as_str().unwrap(), &["proxy"]);
}

#[test]
fn listed_init_container_put_in_front_still_starts_after_the_seed() {
    let listed = json!([{"name": "main", "mountPath": "/a"}, {"name": "setup", "mountPath": "/b"}]);
    let fixture = Fixture::with(json!({"containers": listed}));
    let mut first = fixture.admit(&pod(json!({})));
    first["spec"]["initContainers"].as_array_mut().unwrap().insert(0, json!({"name": "setup"}));
    assert_eq!(
        names(&fixture.admit(&first)["spec"]["initContainers"]),
        ["sluice-seed", "sluice-agent", "setup"]
    );
}

#[test]
fn application_that_has_the_agents_variable_is_not_taken_for_the_agent() {
    let fixture = Fixture::with(json!({}));
    let first = fixture.admit(&pod(
        json!({"containers": [{"name": "main", "env": [{"name": "SLUICE_LAYOUT", "value": "x"}]}]}),
    ));
    fixture.add("web", json!({}), LATER);
    assert_eq!(fixture.admit(&first)["spec"]["containers"], first["spec"]["containers"]);
}

#[test]
fn copied_metadata_alone_is_not_believed() {
    let fixture = Fixture::with(json!({}));
    let injected = fixture.admit(&pod(json!({})));
    let mut claim = merged(pod(json!({})), &json!({"metadata": injected["metadata"]}));
    assert_eq!(fixture.admit(&claim), injected);

    claim["metadata"]["labels"]["app"] = "db".into();
    let disowned = &fixture.admit(&claim)["metadata"];
    assert_eq!(disowned["labels"], json!({"app": "db"}));
    assert_eq!(disowned["annotations"]["sluice.dev/injection"], Value::Null);
}

#[test]
fn pod_restored_before_its_set_stays_injected() {
    let injected = Fixture::with(json!({})).admit(&pod(json!({})));
    assert_eq!(Fixture::new().admit(&injected), injected);
}

#[test]
fn replacement_keeps_its_revision_within_one_admission_only() {
    let fixture = Fixture::with(json!({}));
    let mut first = fixture.admit(&pod(json!({})));
    fixture.add("web", json!({}), LATER);
    for (age, expected) in [(1, ID), (3600, LATER)] {
        let at = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(age);
        let assignment = json!({"number": 1, "at": at, "replaces": "uid"}).to_string();
        first["metadata"]["annotations"]["assignment.sluice.dev/web"] = assignment.into();
        let metadata = &fixture.admit(&first)["metadata"];
        assert_eq!(metadata["labels"]["revision.sluice.dev/web"], expected);
        assert_eq!(metadata["annotations"]["assignment.sluice.dev/web"].is_string(), expected == ID);
    }
}

fn any_spec() -> impl Strategy<Value = Value> {
    let effects = prop::sample::select(&["HotUpdate", "ReStart", "RollingUpdate"][..]);
    let mounts = vec![
        json!({"name": "main", "mountPath": "/etc/web"}),
        json!({"name": "main", "mountPath": "/secrets", "files": ["password"]}),
        json!({"name": "first", "mountPath": "/app.conf", "subPath": "inline"}),
        json!({"name": "first", "envFrom": true}),
    ];
    let spec = |(effect, containers)| json!({"effectPolicy": {"type": effect}, "containers": containers});
    (effects, prop::sample::subsequence(mounts, 1..=4)).prop_map(spec)
}

fn any_pod() -> impl Strategy<Value = Value> {
    let own = |extra| merged(json!({"name": "own", "mountPath": "/etc/web", "readOnly": true}), &extra);
    let mounts = vec![json!([]), json!([own(json!({}))]), json!([own(json!({"subPath": "app.yaml"}))])];
    (prop::sample::select(mounts), prop::sample::select(&["Always", "Never"][..])).prop_map(
        |(mounts, policy)| {
            pod(json!({
                "restartPolicy": policy,
                "initContainers": [{"name": "first", "env": [], "envFrom": [], "volumeMounts": []}],
                "containers": [{"name": "main", "volumeMounts": mounts}],
                "volumes": [{"name": "own", "configMap": {"name": "conf"}}],
                "imagePullSecrets": [{"name": "login"}],
            }))
        },
    )
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn second_admission_changes_nothing(spec in any_spec(), pod in any_pod()) {
        let fixture = Fixture::with(spec);
        if let Ok(first) = fixture.try_admit(&pod) {
            prop_assert_eq!(&fixture.respond("/mutate-pod", &review(&first))["patch"], &Value::Null);
        }
    }

    #[test]
    fn injected_copy_ends_as_a_new_pod_would(then in any_spec(), now in any_spec(), pod in any_pod()) {
        if let Ok(copy) = Fixture::with(then).try_admit(&pod) {
            let fixture = Fixture::new();
            fixture.add("web", now, LATER);
            let outcome = |pod| {
                fixture.try_admit(pod).map(|mut pod| (pod["spec"].take(), pod["metadata"]["labels"].take()))
            };
            prop_assert_eq!(outcome(&copy), outcome(&pod));
        }
    }
}
