//! The webhook under as many reviews as it will take, with no API server in front. It asks the hub as
//! usual, and every answer is checked.

use std::time::{Duration, Instant};

use futures::future::join_all;
use sluice_tests::block_on;

use super::review::{Connection, Exchange};
use crate::options::Options;
use crate::report::{self, Samples, Target, Unit};
use crate::stage::process::Process;
use crate::stage::site::Site;

const CONNECTIONS: usize = 16;
const ROUND: Duration = Duration::from_secs(2);

struct Load {
    rate: Samples,
    p99: Samples,
    reviews: usize,
}

pub fn measure(site: &Site, hub: &Process, fixed: &str, exchange: &Exchange, options: &Options) {
    report::progress("loading the webhook");
    let load = || Load { rate: Samples::new(Unit::PerSecond), p99: Samples::new(Unit::Seconds), reviews: 0 };
    let (mut webhook, mut baseline) = (load(), load());
    let before = [&site.webhook, hub].map(Process::processor);
    for _ in 0..options.repeats {
        webhook.round(&site.webhook_address, &site.ca, exchange);
        baseline.round(fixed, &site.ca, exchange);
    }
    report::heading(format_args!("webhook: {CONNECTIONS} connections, {} sets cached", options.sets));
    report::figure("pods injected", &webhook.rate);
    report::figure("their 99th percentile", &webhook.p99);
    for (process, before) in [&site.webhook, hub].into_iter().zip(before) {
        let each = (process.processor() - before) / webhook.reviews as f64;
        report::figure(
            format_args!("processor time for each, in {}", process.name),
            format!("{:.0} µs", each * 1e6),
        );
    }
    report::figure("the webhook's memory then", Unit::Bytes.show(site.webhook.resident()));
    report::figure("fixed replies", &baseline.rate);
    report::figure("their 99th percentile", &baseline.p99);
    report::ratio("throughput", &webhook.rate, &baseline.rate, Target::AtLeast(0.5));
}

impl Load {
    fn round(&mut self, address: &str, ca: &str, exchange: &Exchange) {
        let connections = block_on(join_all((0..CONNECTIONS).map(|_| Connection::open(address, ca))));
        let start = Instant::now();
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
        self.reviews += latencies.len();
        self.p99.push(Samples::of(Unit::Seconds, latencies).quantile(0.99));
    }
}
