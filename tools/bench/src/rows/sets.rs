//! Ever more sets, ten to a namespace and each with one simulated pod, all edited at once. The webhook is
//! then measured with them in its cache.

use super::growth::{self, Point};
use super::{admission, throughput};
use crate::options::{Options, Row};
use crate::plot::Chart;
use crate::report::{self, Unit};
use crate::run::Run;
use crate::stage::edit::SetName;
use crate::stage::fleet::Fleet;
use crate::stage::site::{Site, create_namespace};

const SETS_PER_NAMESPACE: usize = 10;

pub fn measure(run: &Run, options: &Options) -> Vec<Chart> {
    let mut site = Site::start();
    let reconciler = site.lead();
    let mut fleet = Fleet::new(&site.ca);
    let mut points = Vec::new();
    for size in options.sizes(options.sets) {
        report::progress(format_args!("growing to {size} sets"));
        let name = |number: usize| {
            let namespace = format!("team-{}", number / SETS_PER_NAMESPACE);
            if number.is_multiple_of(SETS_PER_NAMESPACE) {
                create_namespace(&namespace);
            }
            SetName { namespace, name: format!("app-{number}") }
        };
        let sets: Vec<_> = (fleet.sets.len()..size).map(name).collect();
        fleet.add_sets(&sets);
        if options.wants(Row::Growth) {
            fleet.add_pods(&sets);
            fleet.connect(&reconciler.process);
            points.push(Point::measure(
                &mut fleet,
                &reconciler.process,
                options.repeats_at(size, options.sets),
            ));
        }
    }
    let charts = options.wants(Row::Growth).then(|| growth::judge("sets, with one pod each", &points));
    if let Some(largest) = points.last() {
        report::figure("writes of the last rollout", &largest.writes);
    }
    report::heading(format_args!("memory: resident, after admitting {} sets", options.sets));
    report::figure("webhook", Unit::Bytes.show(site.webhook.resident()));
    report::figure("syncer", Unit::Bytes.show(site.syncer.resident()));

    let set = &fleet.sets[0];
    if options.wants(Row::Webhook) {
        run.part("  of which webhook", || throughput::measure(&site, &reconciler.process, set, options));
    }
    if options.wants(Row::Admission) {
        run.part("  of which admission", || admission::measure(&site, set, options.repeats));
    }
    charts.into_iter().flatten().collect()
}
