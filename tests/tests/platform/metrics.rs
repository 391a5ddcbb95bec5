//! The alert rules, the dashboard and the documented metrics, held against what the services export.

use std::{collections::BTreeSet, fs};

use sluice_tests::*;

const RULES: &str = "deploy/alerts/rules.yaml";
const DASHBOARD: &str = "deploy/dashboards/sluice.json";

/// The metrics that a text names, without the suffixes of their samples.
fn families(text: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    let stem = |name: &str| {
        let suffixes = ["_total", "_info", "_bucket", "_sum", "_count"];
        suffixes.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name).to_owned()
    };
    words.filter(|word| word.starts_with("sluice_")).map(stem).collect()
}

fn read(path: &str) -> String {
    fs::read_to_string(checkout(path)).unwrap()
}

#[test]
fn alerts_are_quiet_while_all_is_well_and_fire_when_it_is_not() {
    Program::new("promtool").args(&["check", "rules", RULES]).succeeds();
    Program::new("promtool").args(&["test", "rules", "deploy/alerts/rules.test.yaml"]).succeeds();
}

#[test]
fn every_dashboard_query_has_data_after_a_rollout() {
    let ns = Namespace::new("metrics");
    let set =
        ns.create_set("web", json!({"effectPolicy": {"type": "ReStart", "restart": {"drainSeconds": 0}}}));
    ns.deploy(&App::new("web", 1));
    set.wait_ready(1);
    set.patch(json!({"data": {"config": "v2"}}));
    set.wait_ready(1);
    ns.create_set("failing", json!({})).patch(json!({"dataFrom": [{"configMapRef": {"name": "absent"}}]}));
    ns.create_set("waiting", json!({}))
        .patch(json!({"data": {"config": "v2"}, "updateStrategy": {"paused": true, "steps": [{"pods": 1}]}}));
    ns.deploy(&App::new("waiting", 1));

    let pods = Service::ALL.into_iter().flat_map(Service::pods).filter(|pod| !pod.is_terminating());
    let targets: Vec<_> = pods.map(|pod| format!("{}:8080", pod.ip())).collect();
    let prometheus = Prometheus::start(json!({
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [{"job_name": "sluice", "static_configs": [{"targets": targets}]}],
    }));
    let dashboard: Value = serde_json::from_str(&read(DASHBOARD)).unwrap();
    let queries =
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    for query in queries.map(|target| target["expr"].as_str().unwrap().replace("$__rate_interval", "1m")) {
        until(&query, || {
            // On a busy machine the webhook may have given up on every lookup so far.
            ns.dry_run(&App::new("web", 1).pod("probe")).unwrap();
            !prometheus.query(&query).is_empty()
        });
    }

    let pages: String = targets.iter().map(|target| http::get(target, "/metrics").unwrap().body).collect();
    let mut naming = pages.lines().filter(|line| line.contains(&ns.name));
    assert!(naming.all(|line| line.starts_with("sluice_set_")), "another metric names a namespace");
    let exported = families(&pages);
    assert_eq!(families(&read("docs/telemetry.md")), exported);
    for path in [RULES, DASHBOARD] {
        assert_eq!(families(&read(path)).difference(&exported).next(), None, "{path}");
    }
}
