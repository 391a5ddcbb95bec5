//! The webhook under as many reviews as it will take, with no API server in front. Every answer is checked.

use std::time::{Duration, Instant};

use futures::future::join_all;
use sluice_tests::block_on;

use super::review::{Connection, Exchange};
use crate::options::Options;
use crate::report::{self, Samples, Unit};
use crate::stage::edit::SetName;
use crate::stage::process::Process;
use crate::stage::site::Site;

const CONNECTIONS: usize = 16;
const ROUND: Duration = Duration::from_secs(2);

struct Load<'a> {
    label: &'static str,
    address: &'a str,
    servers: Vec<&'a Process>,
    rate: Samples,
    p99: Samples,
    processor: Samples,
}

pub fn measure(site: &Site, hub: &Process, set: &SetName, options: &Options) {
    let exchange = &Exchange::record(site, set);
    let (alone, fixed) = (site.webhook_alone(), site.fixed_reply(&exchange.reply));
    let mut loads = [
        ("the webhook alone", &alone.1, vec![&alone.0]),
        ("a fixed reply", &fixed.1, vec![&fixed.0]),
        ("the webhook, asking the hub", &site.webhook_address, vec![&site.webhook, hub]),
    ]
    .map(|(label, address, servers)| Load {
        label,
        address,
        servers,
        rate: Samples::new(Unit::PerSecond),
        p99: Samples::new(Unit::Seconds),
        processor: Samples::new(Unit::Seconds),
    });
    for _ in 0..options.repeats {
        loads.iter_mut().for_each(|load| load.round(&site.ca, exchange));
    }
    report::heading(format_args!("webhook: {CONNECTIONS} connections, {} sets cached", options.sets));
    for load in &loads {
        report::figure(load.label, &load.rate);
        report::figure("  99th percentile", &load.p99);
        report::figure("  the servers' processor time for each", &load.processor);
    }
    let [alone, fixed, asking] = &loads;
    report::figure("the webhook's memory then", Unit::Bytes.show(site.webhook.resident()));
    for (label, load) in [("throughput, alone", alone), ("throughput, asking the hub", asking)] {
        report::figure(label, Unit::Times.show(load.rate.median() / fixed.rate.median()));
    }
}

impl Load<'_> {
    fn round(&mut self, ca: &str, exchange: &Exchange) {
        let connections = block_on(join_all((0..CONNECTIONS).map(|_| Connection::open(self.address, ca))));
        let used = || self.servers.iter().map(|server| server.processor()).sum::<f64>();
        let (before, start) = (used(), Instant::now());
        let tasks = connections.into_iter().map(|mut connection| {
            let (request, expected) = (exchange.request.clone(), exchange.reply.clone());
            sluice_tests::api::RUNTIME.spawn(async move {
                let mut latencies = Vec::new();
                while start.elapsed() < ROUND {
                    let sent = Instant::now();
                    let reply = connection.ask(&request).await;
                    latencies.push(sent.elapsed().as_secs_f64());
                    assert!(reply == expected, "another answer: {}", String::from_utf8_lossy(&reply));
                }
                latencies
            })
        });
        let latencies: Vec<_> = block_on(join_all(tasks)).into_iter().flat_map(Result::unwrap).collect();
        self.rate.push(latencies.len() as f64 / start.elapsed().as_secs_f64());
        self.processor.push((used() - before) / latencies.len() as f64);
        self.p99.push(Samples::of(Unit::Seconds, latencies).quantile(0.99));
    }
}
