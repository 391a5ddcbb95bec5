//! The seed container and the agent.

use super::*;
use crate::inject::{self, Choice, Inputs, Template};

fn signal(user: Option<u32>) -> Value {
    json!({"effectPolicy": {"type": "Signal", "signal": {"process": "nginx", "runAsUser": user}}})
}

#[test]
fn restart_probe_avoids_declared_ports_and_the_hosts_network() {
    let fixture = Fixture::with(json!({"effectPolicy": {"type": "ReStart"}}));
    let probe = |spec| fixture.admit(&pod(spec))["spec"]["initContainers"][1]["readinessProbe"].take();
    let taken = json!({"containers": [{"name": "main", "ports": [{"containerPort": 18790}]}]});
    assert_eq!(probe(taken)["httpGet"], json!({"path": "/ready", "port": 18791}));
    assert_eq!(probe(json!({"hostNetwork": true}))["exec"]["command"], json!(["/sluice-agent", "ready"]));
    assert_mentions(&fixture.warnings(&pod(json!({"hostNetwork": true}))), &["DNS", "sluice-hub.sluice.svc"]);
}

#[test]
fn seed_and_agent_share_the_user_that_the_effect_needs() {
    let cases = [
        (json!({}), json!({}), Value::Null),
        (json!({}), json!({"runAsUser": 1000}), Value::Null),
        (json!({}), json!({"runAsUser": 0}), json!(65532)),
        (signal(Some(101)), json!({"runAsUser": 1000}), json!(101)),
        (signal(None), json!({"runAsUser": 1000}), json!(1000)),
        (signal(Some(0)), json!({}), json!(0)),
        (signal(None), json!({}), json!(0)),
    ];
    for (spec, context, user) in cases {
        let pod = Fixture::with(spec.clone()).admit(&pod(json!({"securityContext": context})));
        for container in pod["spec"]["initContainers"].as_array().unwrap() {
            assert_eq!(container["securityContext"]["runAsUser"], user, "{spec} {context}");
            assert_eq!(container["securityContext"]["runAsNonRoot"], user != 0);
        }
        assert_eq!(pod["spec"]["shareProcessNamespace"] == true, spec != json!({}));
    }
}

#[test]
fn signal_is_refused_where_it_cannot_arrive() {
    let fixture = Fixture::with(signal(None));
    assert_mentions(&fixture.refusal(&pod(json!({"hostPID": true}))), &["hostPID", "PostHook"]);
    assert_mentions(
        &fixture.refusal(&pod(json!({"securityContext": {"runAsNonRoot": true}}))),
        &["signal.runAsUser"],
    );
    fixture.add("other", signal(Some(7)), ID);
    assert_mentions(
        &fixture.refusal(&pod(json!({"securityContext": {"runAsUser": 8}}))),
        &["other and web", "users"],
    );
}

#[test]
fn k8s_config_shapes_the_agent_but_never_replaces_a_container() {
    let shaped = |config| json!({"reloadSidecarConfig": {"type": "k8s", "config": config}});
    let fixture = Fixture::with(shaped(
        json!({"name": "reload", "image": "own:1", "resources": {"limits": {"cpu": 1}}}),
    ));
    let added = &fixture.admit(&pod(json!({})))["spec"]["initContainers"];
    assert_eq!(names(added), ["sluice-seed", "reload"]);
    assert_eq!([&added[0]["image"], &added[1]["image"]], ["own:1", "own:1"]);
    assert_eq!(added[1]["resources"], json!({"limits": {"cpu": "1"}}));

    for name in ["reload", "sluice-seed"] {
        let sent = pod(json!({"containers": [{"name": "main"}, {"name": name}]}));
        assert_mentions(&fixture.refusal(&sent), &[name, "never replaces"]);
    }
    fixture.add("other", shaped(json!({"name": "different"})), ID);
    assert_mentions(&fixture.refusal(&pod(json!({}))), &["other and web", "reloadSidecarConfig"]);
}

#[test]
fn sidecar_set_that_runs_after_the_webhook_takes_the_stand_ins_place() {
    let Fixture { runtime, webhook } = Fixture::with(json!({}));
    let (set, id) = (webhook.sets.get("shop", "web").unwrap(), ID.parse().unwrap());
    let manifest =
        runtime.block_on(webhook.revisions.get(&webhook.client, "shop", &set, id)).unwrap().unwrap();
    let (choices, template) = (
        [Choice { set, id, manifest, assignment: None, template: None, made: Ok(Vec::new()) }],
        Template::Injected("kruise".into()),
    );
    let admit = |pod: &Value| {
        let inputs = Inputs {
            choices: &choices,
            template: &template,
            settings: &webhook.settings,
            limit_ranges: &[],
            hub_alias: None,
        };
        let allowed = inject::inject(from_value(pod.clone()).unwrap(), &inputs).unwrap();
        let review: Value = serde_json::from_slice(&crate::review::encode("1", Ok(allowed))).unwrap();
        patched(pod, &review["response"]).unwrap()
    };

    let mut first = admit(&pod(json!({})));
    assert_eq!(names(&first["spec"]["initContainers"]), ["sluice-seed", "sluice-agent-stand-in"]);
    first["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "kruise", "image": "own", "novel": 1}));
    let second = admit(&first);
    assert_eq!(names(&second["spec"]["initContainers"]), ["sluice-seed"]);
    let agent = &second["spec"]["containers"][1];
    assert_eq!(names(&agent["volumeMounts"]), ["sluice-files-0", "sluice-state", "sluice-hub"]);
    assert_eq!(
        (&agent["image"], &agent["novel"], &agent["restartPolicy"]),
        (&json!("own"), &json!(1), &Value::Null)
    );
    assert_eq!(admit(&second), second);
}
