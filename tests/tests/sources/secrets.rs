//! Secrets: their rotation, their ids, and that their values appear nowhere (P9).

use sluice_api::condition::Reason;

use crate::*;

fn with_password(track: &str) -> Value {
    json!({"settleSeconds": 0, "dataFrom": [{"secretRef": {"name": "login", "track": track}}]})
}

#[test]
fn rotated_password_reaches_every_pod_of_a_held_canary_and_survives_its_abort() {
    let ns = Namespace::new("rotation");
    ns.apply(secret("login", "password", "p1"));
    let set = ns.create_set("web", with_password("Latest"));
    let pods = ns.deploy(&App::new("web", 3));
    set.patch(json!({"data": {"config": "v2"}, "updateStrategy": {"partition": 2}}));
    let held = set.wait_ready(1);

    ns.apply(secret("login", "password", "p2"));
    until("every pod has the new password", || holding(&pods, "password", "p2") == 3);
    let rotated = set.wait_ready(1);
    assert_eq!([holding(&pods, "config", "v1"), holding(&pods, "config", "v2")], [2, 1]);
    assert_eq!(rotated.rollout.unwrap().line, held.rollout.unwrap().line);

    let recorder = ns.record();
    ns.plugin(&["abort", "web"]).succeeds();
    until("the canary is back", || holding(&pods, "config", "v1") == 3);
    let with_new_password = [rotated.current_revision, rotated.update_revision];
    assert_eq!(
        recorder.peak(|moment| moment
            .live_pods()
            .filter(|pod| !with_new_password.contains(&pod.revision("web")))
            .count()),
        0
    );
    assert_eq!(holding(&pods, "password", "p2"), 3);

    ns.apply(secret("login", "password", "p3"));
    until("every pod has the third password", || holding(&pods, "password", "p3") == 3);
    assert_eq!(
        set.status().reason(Kind::Stalled),
        Some(Reason::Aborted),
        "rotation does not revive a failed config"
    );
    assert_eq!(holding(&pods, "config", "v1"), 3);
}

#[test]
fn secret_tracked_by_revision_obeys_the_partition_and_gives_each_set_its_own_ids() {
    let (ns, other) = (Namespace::new("by-revision"), Namespace::new("same-secret"));
    let [set, twin] = [&ns, &other].map(|ns| {
        ns.apply(secret("login", "password", "p1"));
        ns.create_set("web", with_password("Revision"))
    });
    assert_ne!(set.status().current_revision, twin.status().current_revision);

    let pods = ns.deploy(&App::new("web", 2));
    set.patch(json!({"updateStrategy": {"partition": 1}}));
    ns.apply(secret("login", "password", "p2"));
    set.wait_reason(Reason::PartitionHeld);
    assert_eq!([holding(&pods, "password", "p1"), holding(&pods, "password", "p2")], [1, 1]);
}

#[test]
fn secret_value_appears_nowhere_through_good_and_failed_rollouts() {
    const MARKER: &str = "planted-marker-4f9a1c";
    let ns = Namespace::new("marker");
    let value = |text: &str| secret("login", "login.json", text);
    ns.apply(value(&format!(r#"{{"{MARKER}": 1}}"#)));
    let mut spec = with_password("Revision");
    spec["effectPolicy"] = reload_hook();
    let schema = json!({"additionalProperties": {"type": "number"}});
    spec["validation"] = json!([{"file": "login.json", "format": "json", "schema": schema}]);
    let set = ns.create_set("web", spec);
    let pods = ns.deploy(&picky(1));
    let recorder = ns.record();
    let mut seen = String::new();

    let first = set.wait_ready(1);
    ns.apply(value(&format!(r#"{{"{MARKER}": 2}}"#)));
    next_rollout(&set, &first);
    set.patch(json!({"data": {"config": "bad"}}));
    set.wait_reason(Reason::Refused);
    assert!(
        pods[0].get(8080, "/cgi-bin/reload").unwrap().body.contains(MARKER),
        "the hook's answer holds the value"
    );
    for command in [&["diff", "web"][..], &["status", "web", "-o", "json"], &["history", "web"]] {
        let output = ns.plugin(command).output();
        seen.extend([output.stdout, output.stderr]);
    }
    let mut last = String::new();
    for broken in [format!("{{\n{MARKER}"), format!(r#"{{"{MARKER}": "{MARKER}"}}"#)] {
        ns.apply(value(&broken));
        let status = set.wait("the file is refused", |status| {
            status.reason(Kind::Ready) == Some(Reason::InvalidFile) && message(status) != last
        });
        last = message(&status).into();
        assert!(last.contains("login.json"), "{last}");
    }

    seen.extend(recorder.moments().iter().map(|moment| format!("{moment:?}")));
    seen.push_str(&ns.kubectl(&["get", "configmaps,events,pods,cms,cmps", "-o", "yaml"]).succeeds());
    seen.extend(Service::ALL.map(Service::logs));
    seen.extend(["sluice-seed", "sluice-agent"].map(|container| pods[0].logs(container)));
    assert!(seen.contains("refused it"), "the search covers the failure's messages");
    // In base64 the marker reads differently at each of three alignments.
    let encoded = (0..3).map(|skip| BASE64_STANDARD.encode(&MARKER[skip..skip + 18]));
    for needle in encoded.chain([MARKER.into()]) {
        assert!(!seen.contains(&needle), "found {needle}");
    }
}
