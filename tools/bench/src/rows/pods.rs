//! One set with ever more simulated pods, beside a bare client and a server that only holds streams.

use super::growth::{self, Point};
use super::{bare, failover, floor};
use crate::options::{Options, Row};
use crate::plot::Chart;
use crate::report::{self, Samples, Target, Unit};
use crate::run::Run;
use crate::stage::edit::SetName;
use crate::stage::fleet::Fleet;
use crate::stage::site::{Site, create_namespace};

const NAMESPACE: &str = "fleet";

pub fn measure(run: &Run, options: &Options) -> Vec<Chart> {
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
        let repeats = options.repeats_at(size, options.pods);
        let mut point = Point::measure(&mut fleet, &reconciler.process, repeats);
        // The reconciler would react to the baseline's writes, and so slow them down.
        reconciler = site.without(reconciler, || {
            fleet.disconnect();
            if options.wants_any(&[Row::Fleet, Row::Growth]) {
                point.baseline =
                    Some(Samples::of(Unit::Seconds, (0..repeats).map(|_| bare::roll_out(&fleet))));
            }
        });
        points.push(point);
    }
    if let Some(largest) = points.last() {
        if options.wants(Row::Fleet) {
            judge_time(largest);
        }
        if options.wants(Row::Memory) {
            run.part("  of which the streams' baseline", || {
                judge_memory(&site, largest, reconciler.process.resident());
            });
        }
    }
    let charts = options.wants(Row::Growth).then(|| growth::judge("pods in one set", &points));
    if options.wants(Row::Failover) {
        run.part("  of which failover", || {
            fleet.connect(&reconciler.process);
            failover::measure(&mut site, reconciler, &fleet, options.slow_repeats());
        });
    }
    charts.into_iter().flatten().collect()
}

fn judge_time(point: &Point) {
    let baseline = point.baseline.as_ref().expect("the bare client has run");
    report::heading(format_args!("fleet: {} pods in one set, maxUnavailable 10%", point.pods));
    report::figure("from the edit to Ready", &point.time);
    report::figure("a bare client making two writes per pod", baseline);
    report::figure("the reconciler's processor time", &point.processor);
    report::figure("the simulated agents'", &point.agents_processor);
    report::figure("writes of the last rollout", &point.writes);
    report::ratio("time", &point.time, baseline, Target::AtMost(1.25));
    report::judge("writes per pod", point.writes_per_pod.median(), Unit::Count, Target::AtMost(2.1));
}

fn judge_memory(site: &Site, point: &Point, unconnected: f64) {
    let floor = floor::measure(site, point.pods);
    report::heading(format_args!("memory: resident, with {} pods connected", point.pods));
    report::figure("the reconciler, after each rollout", &point.memory);
    report::figure("  with the pods cached and none connected", Unit::Bytes.show(unconnected));
    report::figure("a server that only holds the streams", Unit::Bytes.show(floor.resident));
    report::figure("  for each stream", Unit::Bytes.show(floor.per_stream));
    let ratio = point.memory.median() / floor.resident;
    report::judge("the reconciler, to that server", ratio, Unit::Times, Target::AtMost(1.35));
}
