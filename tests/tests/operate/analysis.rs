//! Analyses, against a real Prometheus.

use k8s_openapi::api::core::v1::Pod;
use sluice_api::condition::Reason;
use sluice_api::status::Verdict;
use sluice_tests::fixture::{deploy, loaded, mounts_its_source, replacing};
use sluice_tests::*;

use crate::{assert_has, configs, version};

/// Scrapes each pod's `config` as its metrics, under the given name.
fn scraping(targets: &[(&str, &Pod)]) -> Value {
    let target = |(name, pod): &(&str, &Pod)| json!({"targets": [format!("{}:8080", pod.ip())], "labels": {"pod": name}});
    let targets: Vec<_> = targets.iter().map(target).collect();
    let job = json!({"job_name": "web", "metrics_path": "/config", "static_configs": targets});
    json!({"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]})
}

fn analysis(name: &str, query: &str, min: f64, max: f64) -> Value {
    json!({"name": name, "prometheus": {"query": query}, "min": min, "max": max, "intervalSeconds": 1, "failureLimit": 1})
}

#[test]
fn metrics_of_exactly_the_updated_pods_pass_or_fail_a_revision() {
    let ns = Namespace::new("analysis");
    let errors = |count: &str| json!({"data": {"config": format!("errors {count}\n")}});
    let set = ns.create_set("web", errors("0"));
    let names = ["web.a", "web.b"];
    for name in names {
        ns.apply(App::new("web", 1).serving("/etc/app").pod(name));
    }
    let pods = ns.ready_pods("app=web", 2);
    // An unescaped dot would match the two decoys too.
    let targets = [("web.a", &pods[0]), ("web.b", &pods[1]), ("web-a", &pods[0]), ("web-b", &pods[1])];
    let prometheus = Prometheus::start(scraping(&targets));
    until("every target is scraped", || prometheus.query("errors").len() == 4);

    let judged = analysis("errors", r#"errors{pod=~"{{pods}}"}"#, 0.0, 0.5);
    let analyses = json!([
        judged,
        analysis("updated", r#"count(up{pod=~"{{pods}}"}) + 0"#, 1.0, 1.0),
        analysis("stable", r#"count(up{pod=~"{{stablePods}}", job!="a&b=c#d"})"#, 1.0, 1.0),
    ]);
    set.patch(json!({"updateStrategy": {"steps": [{"pods": 1, "manual": true}], "analysis": analyses}}));
    set.patch(errors("0.1"));
    let passed = set.wait_reason(Reason::AwaitingPromotion);
    assert_eq!(
        passed.analysis.iter().map(|one| (one.verdict, one.failures)).collect::<Vec<_>>(),
        [(Verdict::Passed, 0); 3]
    );
    set.patch(json!({"updateStrategy": {"analysis": [judged]}}));
    ns.plugin(&["promote", "web"]).succeeds();
    set.wait_ready(2);

    set.patch(errors("7"));
    let output = ns.plugin(&["status", "web", "--watch", "--timeout=2m"]).fails();
    assert_has(&output, &["AnalysisFailed", "7 is above the maximum of 0.5", "the pods are back"]);
    assert_eq!(set.status().analysis[0].failures, 2);
    assert_eq!(configs(&pods), ["errors 0.1\n"; 2]);
}

#[test]
fn analysis_without_an_answer_holds_the_step_and_says_why() {
    let ns = Namespace::new("no-answer");
    let set = ns.create_set("web", json!({"updateStrategy": {"steps": [{"pods": 1}]}}));
    let pods = ns.deploy(&App::new("web", 2));
    let mut prometheus = Prometheus::reserve();
    let ask =
        |query| set.patch(json!({"updateStrategy": {"analysis": [analysis("errors", query, 0.0, 1.0)]}}));
    let is_held = |why: &str| {
        let status = set.wait(why, |status| status.analysis.iter().any(|one| one.message.contains(why)));
        assert_eq!((status.analysis[0].verdict, status.analysis[0].failures), (Verdict::Inconclusive, 0));
        assert_has(&ns.plugin(&["status", "web"]).succeeds(), &["AwaitingAnalysis", why]);
        assert_eq!(configs(&pods), ["v1", "v2"]);
    };
    ask("no_such_metric");
    set.patch(version("v2"));
    is_held("reach");
    prometheus.run(json!({}));
    is_held("no data");
    ask("vector(0) / 0");
    is_held("NaN");
    ask("sum(");
    is_held("parse error");

    ask("1");
    assert_eq!(set.wait_ready(2).current_custom_version, "v2");
}

#[test]
fn under_replace_the_old_pod_serves_until_the_verdict_and_is_not_judged() {
    let ns = Namespace::new("analysis-replace");
    let change = |config: &str| ns.apply(config_map("web", json!({"config": config})));
    change("v1");
    let set = ns.create_set("web", replacing("web", json!({})));
    let old = deploy(&set, &mounts_its_source("web", 1)).remove(0);
    let prometheus = Prometheus::start(scraping(&[(old.name(), &old)]));
    until("the old pod is scraped", || prometheus.query("up").len() == 1);
    let ask =
        |query| set.patch(json!({"updateStrategy": {"analysis": [analysis("errors", query, 0.0, 1.0)]}}));

    ask("no_such_metric");
    change("v2");
    set.wait("there is no answer", |status| status.analysis.iter().any(|it| it.message.contains("no data")));
    assert_eq!(configs(&ns.pods("")), ["v1", "v2"]);

    ask("7");
    set.wait_reason(Reason::AnalysisFailed);
    until("only the old pod is left", || ns.pods("").iter().map(Pod::uid).eq([old.uid()]));

    // This has no answer if the old pod, the only one scraped, is among those that are judged.
    ask(r#"absent(up{pod=~"{{pods}}"})"#);
    change("v3");
    set.wait_ready(1);
    until("the new pod has taken over", || ns.pods("").iter().map(loaded).eq(["v3"]));
}
