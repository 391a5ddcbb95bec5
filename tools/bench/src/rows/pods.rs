//! One set with ever more simulated pods, beside a client that makes only the two writes which each pod's
//! move needs.

use std::collections::HashMap;

use serde_json::{Value, json};
use sluice_api::names;
use sluice_tests::{api, client};

use super::growth::{self, Point};
use super::{MIB, failover, floor};
use crate::gauge::seconds;
use crate::options::{Options, Row};
use crate::plot::Chart;
use crate::report::{self, Samples, Target, Unit};
use crate::stage::bulk;
use crate::stage::edit::SetName;
use crate::stage::fleet::Fleet;
use crate::stage::site::{Site, create_namespace};

const NAMESPACE: &str = "fleet";

pub fn measure(options: &Options) -> Vec<Chart> {
    report::progress("starting a control plane for one large set");
    let mut site = Site::start();
    let mut reconciler = site.lead();
    let (mut fleet, set) = (Fleet::new(&site.ca), SetName::new(NAMESPACE, "web"));
    create_namespace(NAMESPACE);
    fleet.add_sets(std::slice::from_ref(&set));
    let mut points = Vec::new();
    for size in options.sizes(options.pods) {
        report::progress(format_args!("growing the fleet to {size} pods"));
        fleet.add_pods(std::iter::repeat_n(&set, size - fleet.members.len()));
        fleet.connect(&reconciler.process);
        if !options.wants_any(&[Row::Fleet, Row::Growth, Row::Memory]) {
            break;
        }
        let mut point = Point::measure(&mut fleet, &reconciler.process, options.repeats);
        if options.wants_any(&[Row::Fleet, Row::Growth]) {
            // The reconciler would react to the baseline's writes, and so slow them down.
            reconciler = site.without(reconciler, || {
                fleet.disconnect();
                point.baseline = Some(bare_client(&fleet, options.repeats));
            });
        }
        points.push(point);
    }
    if let Some(largest) = points.last() {
        judge(options, largest);
    }
    if options.wants(Row::Memory) {
        reconciler = site.without(reconciler, || fleet.disconnect());
        report::figure(
            "reconciler, with the pods cached and none connected",
            Unit::Bytes.show(reconciler.process.resident()),
        );
        floor::measure(&site, options.pods);
    }
    let charts = options.wants(Row::Growth).then(|| growth::judge("pods in one set", &points));
    if options.wants(Row::Failover) {
        fleet.connect(&reconciler.process);
        failover::measure(&mut site, reconciler, &fleet, options.repeats);
    }
    charts.into_iter().flatten().collect()
}

fn judge(options: &Options, point: &Point) {
    if let Some(baseline) = &point.baseline
        && options.wants(Row::Fleet)
    {
        report::heading(format_args!("fleet: {} pods in one set, maxUnavailable 10%", point.pods));
        report::figure("from the edit to Ready", &point.time);
        report::figure("a bare client making two writes per pod", baseline);
        report::figure("the reconciler's processor time", &point.processor);
        report::figure("writes of the last rollout", &point.writes);
        report::ratio("time", &point.time, baseline, Target::AtMost(1.25));
        report::judge("writes per pod", point.writes_per_pod.median(), Unit::Count, Target::AtMost(2.1));
    }
    if options.wants(Row::Memory) {
        report::heading(format_args!("memory: resident, with {} pods connected", point.pods));
        report::figure("reconciler, after each rollout", &point.memory);
        report::judge("reconciler", point.memory.median(), Unit::Bytes, Target::AtMost(200.0 * MIB));
    }
}

/// Patches a label and an annotation onto each pod and replaces its status object's status, as Sluice
/// does. It watches nothing, decides nothing and waits for no pod.
fn bare_client(fleet: &Fleet, repeats: usize) -> Samples {
    let client = client();
    let statuses = format!("/apis/sluice.dev/v1alpha1/namespaces/{NAMESPACE}/configmapsetpodstatuses");
    let round = |_| {
        let listed: Vec<Value> =
            serde_json::from_value(api::get(&statuses).unwrap().body["items"].take()).unwrap();
        let mut objects: HashMap<_, _> = listed
            .into_iter()
            .map(|object| (object["metadata"]["name"].as_str().unwrap().to_owned(), object))
            .collect();
        let (now, mark) = (jiff::Timestamp::now(), format!("{:016x}", fastrand::u64(..)));
        let patch = json!({"metadata": {"labels": {"bare/revision": mark}, "annotations": {"bare/at": now}}});
        let work = fleet.members.iter().map(|member| {
            let name = names::pod_status(&member.set.name, &member.pod, &member.uid);
            let mut object = objects.remove(&name).expect("every pod has reported");
            object["metadata"]["managedFields"].take();
            object["status"]["since"] = json!(now);
            (&member.pod, name, object)
        });
        let work: Vec<_> = work.collect();
        let seconds = seconds(|| {
            bulk::each(&work, async |(pod, name, object)| {
                bulk::merge(&client, &format!("/api/v1/namespaces/{NAMESPACE}/pods/{pod}"), &patch).await;
                bulk::replace(&client, &format!("{statuses}/{name}/status"), object).await;
            });
        });
        report::progress(format_args!("a bare client wrote {} pods in {seconds:.1} s", work.len()));
        seconds
    };
    Samples::of(Unit::Seconds, (0..repeats).map(round))
}
