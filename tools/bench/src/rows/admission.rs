//! Pod creation through the API server, one pod at a time. The same stored pod is made by the webhook, by a server that
//! returns the webhook's answer without working it out, and with no webhook: once for a pod that a set selects, and
//! once for a pod that none does.

use std::thread;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use sluice_api::names;
use sluice_tests::{api, block_on, client, until};

use super::review::Exchange;
use crate::gauge::seconds;
use crate::report::{self, Samples, Target, Unit};
use crate::servers::STREAMS;
use crate::stage::bulk;
use crate::stage::edit::SetName;
use crate::stage::fleet::application;
use crate::stage::process::Process;
use crate::stage::site::{EXCLUDED, Site, create_namespace};

const PODS_PER_REPEAT: usize = 40;
/// Lets the watchers deal with one pod before the next is timed.
const PAUSE: Duration = Duration::from_millis(40);
const SETLESS: &str = "setless";

pub fn measure(site: &Site, set: &SetName, repeats: usize) {
    report::progress("creating pods one at a time");
    let [unhooked, fixed_patch, no_patch] = EXCLUDED;
    EXCLUDED.into_iter().chain([SETLESS]).for_each(create_namespace);
    let (selected, other) = (application(&set.name).pod("probe"), application("other").pod("probe"));
    let opted_out = application("other").label(names::INJECT, "false").pod("probe");
    let _servers = [
        stand_in(site, fixed_patch, &Exchange::record(site, set).reply),
        stand_in(site, no_patch, &Exchange::allowing()),
    ];
    let stored = dry_run(&set.namespace, &selected);
    assert!(stored["metadata"]["labels"][names::INJECTED] == "true", "the webhook did not inject the pod");
    assert_eq!(dry_run(fixed_patch, &selected)["spec"], stored["spec"]);
    let mut injected = selected.clone();
    injected["spec"] = stored["spec"].clone();
    for field in ["labels", "annotations"] {
        injected["metadata"][field] = stored["metadata"][field].clone();
    }

    let rounds = repeats * PODS_PER_REPEAT;
    let ways = [(&*set.namespace, &selected), (fixed_patch, &selected), (unhooked, &injected)];
    let [webhook, fixed, baseline] = create("covered", ways, rounds);
    report::heading("admission: creating a pod that a set selects");
    report::figure("injected by the webhook", &webhook);
    report::figure("by a webhook that only returns the same patch", &fixed);
    report::figure("already injected, with no webhook", &baseline);
    report::ratio("time, to the webhook that does nothing", &webhook, &fixed, Target::AtMost(1.1));

    let ways = [
        (SETLESS, &other),
        (&*set.namespace, &other),
        (SETLESS, &opted_out),
        (no_patch, &other),
        (unhooked, &other),
    ];
    let [setless, beside, opted_out, fixed, baseline] = create("uncovered", ways, rounds);
    let ours = [("in a namespace with no set", setless), ("beside sets", beside), ("opted out", opted_out)];
    report::heading("admission: creating a pod that Sluice does not cover");
    ours.iter().for_each(|(label, samples)| report::figure(label, samples));
    report::figure("through a webhook that only allows it", &fixed);
    report::figure("with no webhook", &baseline);
    report::figure("that webhook, to none", Unit::Times.show(fixed.median() / baseline.median()));
    for (label, samples) in &ours {
        report::ratio(format_args!("{label}, to no webhook"), samples, &baseline, Target::AtMost(1.05));
    }
}

/// The times to create each pod in its namespace. The order is shuffled, so that none always follows the same other.
fn create<const N: usize>(prefix: &str, ways: [(&str, &Value); N], rounds: usize) -> [Samples; N] {
    let (client, mut samples) = (client(), ways.map(|_| Samples::new(Unit::Seconds)));
    let mut order: Vec<_> = (0..N).collect();
    for round in 0..rounds {
        fastrand::shuffle(&mut order);
        for &way in &order {
            let (path, mut pod) = (format!("/api/v1/namespaces/{}/pods", ways[way].0), ways[way].1.clone());
            pod["metadata"]["name"] = json!(format!("{prefix}-{way}-{round}"));
            thread::sleep(PAUSE);
            samples[way].push(seconds(|| drop(block_on(bulk::create(&client, &path, &pod)))));
        }
    }
    samples
}

fn dry_run(namespace: &str, pod: &Value) -> Value {
    api::post(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), pod).unwrap().body
}

/// Has a fixed reply admit a namespace's pods, by the plainest possible entry: no match condition and no second call.
fn stand_in(site: &Site, namespace: &str, reply: &str) -> Process {
    let (server, address) = site.fixed_reply(reply);
    let configuration = json!({
        "metadata": {"name": namespace},
        "webhooks": [{
            "name": "fixed-reply.sluice.dev",
            "clientConfig": {"url": format!("https://{address}/"), "caBundle": BASE64_STANDARD.encode(&site.ca)},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }],
    });
    api::post("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", &configuration).unwrap();
    until("the fixed reply is in use", || {
        dry_run(namespace, &application("probe").pod("probe"));
        server.metric(STREAMS) > 0.0
    });
    server
}
