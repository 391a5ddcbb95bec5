//! Argo CD's health check, run by Lua on real statuses.

use sluice_api::ConfigMapSet;
use sluice_api::condition::Reason;
use sluice_tests::*;

use crate::version;

fn lua(value: &Value) -> String {
    let text =
        |text: &str| format!("\"{}\"", text.bytes().map(|byte| format!("\\{byte:03}")).collect::<String>());
    match value {
        Value::Null => "nil".into(),
        Value::String(string) => text(string),
        Value::Array(items) => {
            format!("{{{}}}", items.iter().map(|item| lua(item) + ",").collect::<String>())
        }
        Value::Object(map) => {
            format!(
                "{{{}}}",
                map.iter().map(|(key, item)| format!("[{}]={},", text(key), lua(item))).collect::<String>()
            )
        }
        other => other.to_string(),
    }
}

/// Runs the check as Argo CD does by default: in Lua 5.1, with `obj` and without the string library.
fn health(object: &Value) -> String {
    let patch =
        api::documents(&std::fs::read_to_string(checkout("deploy/argocd/argocd-cm.yaml")).unwrap()).remove(0);
    let script = lua(&patch["data"]["resource.customizations.health.sluice.dev_ConfigMapSet"]);
    let program = format!(
        "getmetatable('').__index = nil
         local health = setfenv(assert(loadstring({script})), {{obj = {}, ipairs = ipairs}})()
         io.write(health.status, ' ', health.message)",
        lua(object)
    );
    Program::new("lua5.1").args(&["-"]).stdin(program).succeeds()
}

#[test]
fn health_follows_a_rollout() {
    let ns = Namespace::new("argocd");
    let steps = json!([{"pods": 1, "bakeSeconds": 3600}, {"pods": 1, "manual": true}]);
    let created =
        ns.apply(Set::manifest("web", json!({"updateStrategy": {"steps": steps}}))).objects.remove(0);
    assert!(health(&created).starts_with("Progressing Waiting"));
    let set = ns.set("web");
    set.wait_ready(0);
    ns.deploy(&App::new("web", 1));
    set.wait_ready(1);
    let expect = |reason: Reason, expected: &str| {
        set.wait_reason(reason);
        let found = health(&api::get(&ns.path::<ConfigMapSet>("web")).unwrap().body);
        assert!(found.starts_with(&format!("{expected} {reason}: ")), "{found}");
    };
    expect(Reason::RolledOut, "Healthy");

    // The answer to an edit still has the status of the spec before.
    assert!(health(&set.try_patch(version("v2")).unwrap().body).starts_with("Progressing Waiting"));
    expect(Reason::Baking, "Progressing");
    ns.plugin(&["promote", "web"]).succeeds();
    expect(Reason::AwaitingPromotion, "Suspended");
    ns.plugin(&["abort", "web"]).succeeds();
    expect(Reason::Aborted, "Degraded");

    set.wait("the pod is back", |status| status.updated_replicas == 0 && status.reservations.is_empty());
    set.patch(json!({"customVersion": "v3", "updateStrategy": {"paused": true}}));
    expect(Reason::Paused, "Suspended");
    set.patch(json!({"updateStrategy": {"paused": false, "steps": null, "partition": 1}}));
    expect(Reason::PartitionHeld, "Healthy");
}
