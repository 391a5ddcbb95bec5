//! How edits to sources become revisions.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use sluice_api::ConfigMapSet;
use sluice_api::condition::Reason;

use crate::*;

#[test]
fn every_kind_of_source_arrives_byte_for_byte_and_edits_roll_out() {
    let ns = Namespace::new("sources");
    let windows = "\u{feff}level: info\r\nname: caf\u{e9}";
    let mut named = config_map("named", json!({"app.yaml": windows}));
    named["binaryData"] = json!({"logo": BASE64_STANDARD.encode([0, 255, 10, 13])});
    let mut labelled = config_map("labelled", json!({"site": "one", "skipped": "x"}));
    labelled["metadata"]["labels"] = json!({"provider": "web"});
    for source in [named, labelled, secret("login", "password", "p1")] {
        ns.apply(source);
    }
    let set = ns.create_set("web", json!({
        "data": null,
        "settleSeconds": 0,
        "dataFrom": [
            {"configMapRef": {"name": "named"}},
            {"configMapSelector": {"matchLabels": {"provider": "web"}, "items": [{"key": "site", "path": "conf.d/site"}]}},
            {"secretRef": {"name": "login", "track": "Revision"}},
            {"configMapRef": {"name": "later"}, "optional": true},
        ],
        "validation": [{"file": "app.yaml", "format": "yaml", "schema": {"required": ["level"]}}],
    }));
    let pods = ns.deploy(&App::new("web", 1));
    let mut status = set.wait_ready(1);
    assert_eq!(std::fs::read(pods[0].path("main", "/etc/app/logo").unwrap()).unwrap(), [0, 255, 10, 13]);
    assert_eq!(
        pods[0].exec("main", "ls /etc/app").succeeds().split_whitespace().collect::<Vec<_>>(),
        ["app.yaml", "conf.d", "logo", "password"]
    );
    assert_eq!(holding(&pods, "app.yaml", windows), 1);
    assert!(pods[0].exec("main", "grep ' /etc/app ' /proc/mounts").succeeds().starts_with("tmpfs"));

    ns.patch::<ConfigMap>("labelled", json!({"data": {"site": "two"}}));
    status = next_rollout(&set, &status);
    assert_eq!(holding(&pods, "conf.d/site", "two"), 1);
    let seen = status.sources.iter().find(|source| source.name == "labelled").unwrap();
    assert_eq!(
        Some(&seen.resource_version),
        ns.get::<ConfigMap>("labelled").unwrap().metadata.resource_version.as_ref()
    );

    ns.apply(secret("login", "password", "p2"));
    status = next_rollout(&set, &status);
    ns.apply(config_map("later", json!({"extra": "here"})));
    status = next_rollout(&set, &status);
    set.patch(json!({"customVersion": "again"}));
    assert_eq!(next_rollout(&set, &status).current_custom_version, "again");
    assert_eq!([holding(&pods, "password", "p2"), holding(&pods, "extra", "here")], [1, 1]);
    assert_eq!(set.reports()[0].assignment, 4);
}

#[test]
fn edits_close_together_make_one_revision_and_one_restart() {
    let ns = Namespace::new("settle");
    ns.apply(config_map("settings", json!({"config": "v1"})));
    ns.apply(secret("login", "password", "p1"));
    let set = ns.create_set(
        "web",
        json!({
            "data": null,
            "settleSeconds": 6,
            "dataFrom": [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "login"}}],
            "effectPolicy": {"type": "ReStart", "restart": {"drainSeconds": 0}},
        }),
    );
    ns.deploy(&App::new("web", 1));
    let before = set.wait_ready(1);
    ns.apply(config_map("settings", json!({"config": "v2"})));
    wait::holds(std::time::Duration::from_secs(1), "nothing moves yet", || {
        set.status().update_revision == before.update_revision
    });
    ns.apply(secret("login", "password", "p2"));

    next_rollout(&set, &before);
    let pods = ns.pods("app=web");
    assert_eq!([holding(&pods, "config", "v2"), holding(&pods, "password", "p2")], [1, 1]);
    assert_eq!((set.reports()[0].assignment, pods[0].restarts()), (1, 1));
}

#[test]
fn labels_and_annotations_of_a_source_change_nothing_and_it_outlives_the_set() {
    let ns = Namespace::new("metadata");
    ns.apply(config_map("settings", json!({"config": "v1"})));
    ns.apply(secret("login", "password", "p1"));
    let sources = json!([{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "login"}}]);
    let set = ns.create_set("web", json!({"data": null, "settleSeconds": 0, "dataFrom": sources}));
    let before = set.get().metadata.resource_version;
    let touch = json!({"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}});
    ns.patch::<ConfigMap>("settings", touch.clone());
    ns.patch::<Secret>("login", touch);
    wait::holds(std::time::Duration::from_secs(2), "the set is not written", || {
        set.get().metadata.resource_version == before
    });

    let sources = || (ns.get::<ConfigMap>("settings"), ns.get::<Secret>("login"));
    let untouched = sources();
    ns.kubectl(&["delete", "cms", "web", "--cascade=foreground"]).succeeds();
    until("its revisions are removed", || {
        set.revisions().is_empty() && ns.list::<Secret>("sluice.dev/set").is_empty()
    });
    assert!(untouched.0.is_some() && untouched == sources());
}

#[test]
fn alone_flapping_source_of_a_hundred_sets_is_named_and_costs_bounded_work() {
    let _disruption = Disruption::begin();
    let ns = Namespace::new("flapping");
    ns.apply(config_map("restless", json!({"config": "0"})));
    for index in 0..100 {
        let spec =
            json!({"data": null, "settleSeconds": 3, "dataFrom": [{"configMapRef": {"name": "restless"}}]});
        ns.apply(Set::manifest(&format!("set-{index}"), spec));
    }
    let count = |kind| {
        ns.list::<ConfigMapSet>("")
            .iter()
            .filter_map(|set| set.status.as_ref())
            .filter(|status| status.is(kind))
            .count()
    };
    until("every set is Ready", || count(Kind::Ready) == 100);
    let recorder = ns.record();

    let started = std::time::Instant::now();
    let flips = std::thread::scope(|scope| {
        let (flipping, stopped) = std::sync::mpsc::channel::<()>();
        let ns = &ns;
        let flipper = scope.spawn(move || {
            let pause = std::time::Duration::from_millis(100);
            let mut flips = 0;
            while stopped.recv_timeout(pause) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
                flips += 1;
                ns.patch::<ConfigMap>("restless", json!({"data": {"config": flips.to_string()}}));
            }
            flips
        });
        until("every set names the flapping", || count(Kind::SourcesSettled) == 0);
        let status = ns.set("set-0").status();
        assert_eq!(status.reason(Kind::SourcesSettled), Some(Reason::SourceFlapping));
        assert!(status.condition(Kind::SourcesSettled).unwrap().message.starts_with("ConfigMap restless"));
        drop(flipping);
        flipper.join().unwrap()
    });
    until("the source has settled", || count(Kind::SourcesSettled) == 100);

    // One revision in every 15 s of flapping, and one for the end of it.
    let revisions = 100 * (started.elapsed().as_secs() as usize / 15 + 1);
    assert!(ns.list::<ConfigMap>("sluice.dev/set").len() <= 100 + revisions);
    assert!(
        recorder.moments().len() <= 2 * revisions + 1,
        "{} writes for {flips} flips",
        recorder.moments().len()
    );
    let last = ns.get::<ConfigMap>(&ns.set("set-99").status().current_config_map).unwrap();
    assert_eq!(last.data.unwrap()["config"], flips.to_string());
}

#[test]
fn alone_edit_while_the_reconciler_is_down_makes_exactly_one_rollout() {
    let disruption = Disruption::begin();
    let ns = Namespace::new("offline");
    let sources: Vec<_> = (0..10)
        .map(|index| {
            ns.apply(config_map(&format!("part-{index}"), json!({format!("file-{index}"): "v1"})));
            json!({"configMapRef": {"name": format!("part-{index}")}})
        })
        .collect();
    ns.apply(secret("login", "password", "p1"));
    let sources = [sources, vec![json!({"secretRef": {"name": "login", "track": "Revision"}})]].concat();
    let set = ns.create_set("web", json!({"dataFrom": sources}));
    let pods = ns.deploy(&App::new("web", 1));
    let before = set.wait_ready(1);

    disruption.scale(Service::Reconciler, 0);
    ns.apply(config_map("part-7", json!({"file-7": "v2"})));
    disruption.scale(Service::Reconciler, 1);
    next_rollout(&set, &before);
    assert_eq!(
        (holding(&pods, "file-7", "v2"), set.reports()[0].assignment, set.revisions().len()),
        (1, 1, 2)
    );
}
