//! Ever more sets, ten to a namespace and each with one simulated pod, all edited at once. The webhook is
//! then measured with them in its cache.

use super::growth::{self, Point};
use super::review::Exchange;
use super::{admission, throughput};
use crate::options::{Options, Row};
use crate::plot::Chart;
use crate::report::{self, Unit};
use crate::stage::edit::SetName;
use crate::stage::fleet::Fleet;
use crate::stage::site::{Site, create_namespace};

const SETS_PER_NAMESPACE: usize = 10;

pub fn measure(options: &Options) -> Vec<Chart> {
    report::progress("starting a control plane for many sets");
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
            points.push(Point::measure(&mut fleet, &reconciler.process, options.repeats));
        }
    }
    let charts = options.wants(Row::Growth).then(|| growth::judge("sets, with one pod each", &points));
    if let Some(largest) = points.last() {
        report::figure("writes of the last rollout", &largest.writes);
    }
    report::figure(
        format_args!("webhook's memory with {} sets", options.sets),
        Unit::Bytes.show(site.webhook.resident()),
    );
    report::figure("syncer's memory", Unit::Bytes.show(site.syncer.resident()));

    let exchange = Exchange::record(&site, &fleet.sets[0]);
    let fixed = site.fixed_reply(&exchange.reply);
    if options.wants(Row::Webhook) {
        throughput::measure(&site, &reconciler.process, &fixed, &exchange, options);
    }
    if options.wants(Row::Admission) {
        admission::measure(&site, &fixed.1, &fleet.sets[0], options.repeats);
    }
    charts.into_iter().flatten().collect()
}
