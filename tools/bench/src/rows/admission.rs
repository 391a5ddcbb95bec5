//! Pod creation through the API server, one pod at a time. The same stored pod is made in three ways: by
//! the webhook, by a server that returns the webhook's patch without working it out, and with no webhook.

use std::thread;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use sluice_api::names;
use sluice_tests::{api, block_on, client, until};

use crate::gauge::seconds;
use crate::report::{self, Samples, Target, Unit};
use crate::stage::bulk;
use crate::stage::edit::SetName;
use crate::stage::fleet::application;
use crate::stage::site::{EXCLUDED, Site, create_namespace};

const PODS_PER_REPEAT: usize = 50;
/// Lets the watchers deal with one pod before the next is timed.
const PAUSE: Duration = Duration::from_millis(25);

pub fn measure(site: &Site, fixed: &str, set: &SetName, repeats: usize) {
    report::progress("creating pods one at a time");
    let [unhooked, fixed_reply] = EXCLUDED;
    EXCLUDED.into_iter().for_each(create_namespace);
    let plain = application(&set.name).pod("probe");
    let admitted = |namespace: &str| {
        let pod = api::post(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), &plain).unwrap().body;
        (pod["metadata"]["labels"][names::INJECTED] == "true").then_some(pod)
    };
    register(fixed_reply, fixed, &site.ca);
    until("the fixed reply is in use", || admitted(fixed_reply).is_some());
    let stored = admitted(&set.namespace).expect("the webhook injects the pod");
    let mut injected = plain.clone();
    injected["spec"] = stored["spec"].clone();
    for field in ["labels", "annotations"] {
        injected["metadata"][field] = stored["metadata"][field].clone();
    }

    let client = client();
    let mut ways = [(set.namespace.as_str(), plain.clone()), (fixed_reply, plain), (unhooked, injected)].map(
        |(namespace, pod)| (format!("/api/v1/namespaces/{namespace}/pods"), pod, Samples::new(Unit::Seconds)),
    );
    for number in 0..repeats * PODS_PER_REPEAT {
        for (path, pod, samples) in &mut ways {
            pod["metadata"]["name"] = json!(format!("admitted-{number}"));
            thread::sleep(PAUSE);
            samples.push(seconds(|| drop(block_on(bulk::create(&client, path, pod)))));
        }
    }
    let [webhook, fixed, baseline] = ways.map(|(_, _, samples)| samples);
    report::heading("admission: creating a pod through the API server");
    report::figure("injected by the webhook", &webhook);
    report::figure("injected by a fixed reply", &fixed);
    report::figure("already injected, with no webhook", &baseline);
    report::figure(
        "the fixed reply's time, to no webhook",
        Unit::Times.show(fixed.median() / baseline.median()),
    );
    report::ratio("time, to no webhook", &webhook, &baseline, Target::AtMost(1.2));
}

/// The plainest possible entry: no match condition and no second call.
fn register(namespace: &str, address: &str, ca: &str) {
    let configuration: Value = json!({
        "metadata": {"name": "fixed-reply"},
        "webhooks": [{
            "name": "fixed-reply.sluice.dev",
            "clientConfig": {"url": format!("https://{address}/"), "caBundle": BASE64_STANDARD.encode(ca)},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }],
    });
    api::post("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", &configuration).unwrap();
}
