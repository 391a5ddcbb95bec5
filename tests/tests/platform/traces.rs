//! Traces, as an OTLP receiver gets them.

use std::sync::Arc;

use rustix::process::Signal;
use sluice_tests::*;

use crate::{collector::Collector, site::Site};

#[test]
fn alone_edit_and_admission_each_make_one_trace_across_services() {
    let disruption = Disruption::begin();
    let collector = Collector::start(None);
    for (service, protocol) in [(Service::Reconciler, "grpc"), (Service::Webhook, "http/protobuf")] {
        let variables = [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.endpoint.as_str()),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_BSP_SCHEDULE_DELAY", "200"),
        ];
        let additions = variables.map(|(name, value)| {
            json!({"op": "add", "path": "/spec/template/spec/containers/0/env/-", "value": {"name": name, "value": value}})
        });
        disruption.patch(service, json!(additions));
    }
    let ns = Namespace::new("traces");
    let set = ns.create_set("web", json!({}));
    let pods = ns.deploy(&App::new("web", 1));
    set.wait_ready(1);
    set.patch(json!({"data": {"config": "v2"}}));
    let revision = set.wait_ready(1).update_revision.unwrap().to_string();

    let [delivery, edit] = ["hub.deliver", "agent.report"]
        .map(|last| eventually(last, || collector.chain(&ns.name, &["rollout", "assign", last])));
    assert_eq!(delivery[2].data.trace_id, edit[2].data.trace_id);
    assert_eq!(edit[0].attribute("revision"), Some(revision.as_str()));
    assert_eq!(edit[2].attribute("pod"), Some(pods[0].name()));

    // A lookup that is slow is abandoned, so one admission may not be enough.
    let admission = eventually("an admission's trace has arrived", || {
        ns.dry_run(&App::new("web", 1).pod("probe")).unwrap();
        collector.chain(&ns.name, &["admission", "hub.lookup"])
    });
    let sources: Vec<_> = admission.iter().map(|span| (span.service.as_str(), span.by_grpc)).collect();
    assert_eq!(sources, [("sluice-webhook", false), ("sluice-reconciler", true)]);
}

#[test]
fn spans_reach_an_https_collector_by_either_protocol_and_are_flushed_at_exit() {
    let mut site = Site::with(&[("syncer", json!({}))]);
    let issued = rcgen::generate_simple_self_signed([NODE_ADDRESS.to_owned()]).unwrap();
    let ca = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&ca, issued.cert.pem()).unwrap();
    let config =
        rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![issued.cert.der().clone()],
                issued.signing_key.serialize_der().try_into().unwrap(),
            );
    let collector = Collector::start(Some(Arc::new(config.unwrap()).into()));

    for protocol in ["grpc", "http/protobuf"] {
        site.environment = vec![
            format!("OTEL_EXPORTER_OTLP_ENDPOINT={}", collector.endpoint),
            format!("OTEL_EXPORTER_OTLP_PROTOCOL={protocol}"),
            format!("OTEL_EXPORTER_OTLP_CERTIFICATE={}", ca.path().display()),
            "OTEL_SERVICE_NAME=renamed".into(),
            "OTEL_BSP_SCHEDULE_DELAY=3600000".into(),
        ];
        let ns = Namespace::new("traced");
        ns.apply(Set::manifest("web", json!({})));
        let mut syncer = site.start("syncer", &[]);
        until("the syncer has written the bundle", || syncer.daemon.output().contains(&ns.name));
        syncer.daemon.signal(Signal::TERM);
        assert_eq!(eventually("it has left", || syncer.daemon.exit_code()), 0);
        let span = collector.chain(&ns.name, &["bundle"]).expect("the span has arrived").remove(0);
        assert_eq!((span.service.as_str(), span.by_grpc), ("renamed", protocol == "grpc"));
    }
}
