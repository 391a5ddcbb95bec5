//! Sources that are missing, too large or not watched.

use k8s_openapi::api::core::v1::ConfigMap;
use sluice_api::condition::Reason;

use crate::*;

#[test]
fn bad_source_stalls_the_set_while_old_and_new_pods_stay_on_the_good_revision() {
    let ns = Namespace::new("bad-source");
    let good = "level: info\n";
    let labelled = |name: &str, data: Value| {
        let mut source = config_map(name, data);
        source["metadata"]["labels"] = json!({"provider": "web"});
        source
    };
    ns.apply(config_map("settings", json!({"app.yaml": good})));
    ns.apply(labelled("extras", json!({"extra": "x"})));
    let set = ns.create_set("web", json!({
        "data": null,
        "settleSeconds": 0,
        "dataFrom": [{"configMapRef": {"name": "settings"}}, {"configMapSelector": {"matchLabels": {"provider": "web"}}}],
        "validation": [{"file": "app.yaml", "format": "yaml", "schema": {"required": ["level"]}}],
    }));
    ns.deploy(&App::new("web", 1));
    let first = set.wait_ready(1).current_revision;
    let stalls = |reason: Reason, words: &[&str]| {
        let status = set.wait(&format!("the set is {reason} over {words:?}"), |status| {
            status.reason(Kind::Stalled) == Some(reason)
                && words.iter().all(|word| message(status).contains(word))
        });
        assert!(status.is(Kind::Stalled));
        assert_eq!([status.update_revision, status.start_revision], [first; 2]);
    };

    ns.apply(config_map("settings", json!({"app.yaml": "level: info\nlist: [1, 2\n"})));
    stalls(Reason::InvalidFile, &["ConfigMap settings", "app.yaml", "line", "column"]);
    ns.apply(config_map("settings", json!({"app.yaml": "colour: red\n"})));
    stalls(Reason::InvalidFile, &["level"]);
    ns.apply(config_map("settings", json!({"app.yaml": good, "extra": "y"})));
    stalls(Reason::DuplicateFile, &["\"extra\"", "ConfigMap settings", "ConfigMap extras"]);
    ns.apply(config_map("settings", json!({"app.yaml": good, "big": "x".repeat((1 << 20) - good.len())})));
    stalls(Reason::TooLarge, &["1048577", "1048576", "ConfigMap settings"]);
    ns.delete::<ConfigMap>("settings");
    stalls(Reason::SourceMissing, &["spec.dataFrom[0]", "ConfigMap settings"]);

    ns.scale("web", 2);
    assert_eq!(holding(&ns.ready_pods("app=web", 2), "app.yaml", good), 2);

    ns.apply(config_map("settings", json!({"app.yaml": good})));
    ns.apply(labelled("rival", json!({})));
    stalls(Reason::SourceAmbiguous, &["extras, rival"]);
    ["rival", "extras"].into_iter().for_each(|name| ns.delete::<ConfigMap>(name));
    stalls(Reason::SourceMissing, &["provider=web"]);
    ns.apply(labelled("extras", json!({"extra": "x"})));
    assert_eq!(set.wait_ready(2).current_revision, first);
    assert!(set.reports().iter().all(|report| report.assignment == 0));
}

#[test]
fn toml_that_is_too_costly_to_check_or_malformed_is_refused_inline_and_stalls_as_a_source() {
    let ns = Namespace::new("bad-toml");
    let validation = json!([{"file": "config", "format": "toml"}]);
    ns.apply(config_map("settings", json!({"config": "n = 1"})));
    let from = json!([{"configMapRef": {"name": "settings"}}]);
    let set = ns.create_set(
        "web",
        json!({"data": null, "settleSeconds": 0, "dataFrom": from, "validation": validation}),
    );
    let dotted = String::from_iter((0..36_000).map(|n| format!("k{n}.a.a.a.a.a.a.a.a=1\n")));
    let cases = [
        (&*dotted, "more than 400000"),
        ("n = 0x", "digits are missing"),
        ("\u{feff}\u{feff}n = 1", "byte order mark"),
    ];
    for (content, phrase) in cases {
        let inline = Set::manifest("inline", json!({"data": {"config": content}, "validation": validation}));
        ns.refused(inline).assert_mentions(&[phrase]);
        ns.patch::<ConfigMap>("settings", json!({"data": {"config": content}}));
        set.wait(phrase, |status| status.is(Kind::Stalled) && message(status).contains(phrase));
    }
}

#[test]
fn ten_large_revisions_roll_out() {
    let ns = Namespace::new("large");
    let content = |number: u32| number.to_string().repeat(900 << 10);
    ns.apply(config_map("settings", json!({"config": "small"})));
    let set = ns.create_set(
        "web",
        json!({"data": null, "settleSeconds": 0, "dataFrom": [{"configMapRef": {"name": "settings"}}]}),
    );
    let pods = ns.deploy(&App::new("web", 1));
    let mut status = set.wait_ready(1);
    for number in 0..10 {
        ns.patch::<ConfigMap>("settings", json!({"data": {"config": content(number)}}));
        status = next_rollout(&set, &status);
        assert_eq!(holding(&pods, "config", &content(number)), 1);
    }
    assert_eq!(ns.pods("app=web")[0].restarts(), 0);
}

#[test]
fn alone_unrelated_secrets_cost_no_service_memory() {
    let _alone = Disruption::begin();
    let ns = Namespace::new("unrelated");
    let resident_mib = || {
        Service::ALL.map(|service| {
            let pod = service.pods().remove(0);
            let pid = pod.pid(&pod.spec.as_ref().unwrap().containers[0].name).unwrap();
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
            let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
            line.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
        })
    };
    let set = ns.create_set(
        "web",
        json!({"settleSeconds": 0, "dataFrom": [{"secretRef": {"name": "last", "optional": true}}]}),
    );
    let (before, status) = (resident_mib(), set.status());
    std::fs::write(cluster_state().join("megabyte"), "x".repeat(1 << 20)).unwrap();
    let file = format!("--from-file=value={}", cluster_state().join("megabyte").display());
    for index in 0..100 {
        ns.kubectl(&["create", "secret", "generic", &format!("big-{index}"), &file]).succeeds();
    }
    // The reconciler sees this one after all the others.
    ns.apply(secret("last", "password", "p"));
    next_rollout(&set, &status);
    let after = resident_mib();
    assert!(
        before.iter().zip(after).all(|(before, after)| after < before + 10),
        "{before:?}, then {after:?}"
    );
}
