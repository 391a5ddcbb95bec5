//! Requests through the Services of the workloads that surge. P10 has none of them fail for a change, so each
//! failure needs another cause: a fault that keeps the proxies from being right, or a pod that the run has taken.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use sluice_tests::{Program, api, http, json, traffic, until};

use super::{BYSTANDER, Place, RELEASE, SINGLE, SURGING, Workload};
use crate::admissions::Count;
use crate::promises::Promise;
use crate::run::Run;
use crate::stage::{BAD, PORT};
use crate::world::RACE;

pub const ASKED: [Workload; 3] = [SURGING, SINGLE, RELEASE];
/// For how long the kernel remembers a connection that got no answer.
pub const UNANSWERED: Duration = Duration::from_secs(4);
const EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Tally {
    pub calm: Count,
    pub other: Count,
}

/// The kernel remembers for two minutes where it sent a connection that got no answer, and sends the next one
/// from that port to the same dead pod. This setting is the network namespace's own.
pub fn forget_unanswered_connections() {
    fs::write("/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_syn_sent", UNANSWERED.as_secs().to_string())
        .expect("connections are tracked");
}

/// Waits until a change of a pod and a Service has gone through the controllers to the proxy. After a restart of
/// the API server their watches may back off for a minute.
pub fn await_proxy(run: &Run) {
    let (namespace, port) = (run.places.of(Place::Chart), fastrand::u16(20_000..));
    let mut service = BYSTANDER.app().service(port);
    api::merge(
        &mut service,
        json!({"metadata": {"name": "marker"}, "spec": {"selector": {"marker": port.to_string()}}}),
    );
    until("the proxy has caught up", || {
        let label = ["label", "pods", "--overwrite", "--selector=app=bystander", &format!("marker={port}")];
        namespace.kubectl(&label).output();
        api::apply(None, &namespace.name, &service).ok();
        let rules = Program::new("iptables").args(&["--wait", "--table=nat", "--list-rules"]).succeeds();
        rules.lines().any(|rule| rule.contains("DNAT") && rule.ends_with(&format!(":{port}")))
    });
}

pub fn address(run: &Run, workload: Workload) -> String {
    let address = run.places.of(workload.source.place).service_address(workload.name, PORT);
    traffic::wait_served(&address, "/loaded");
    address
}

pub fn keep_asking(run: &Run, workload: Workload, address: &str) -> Tally {
    let mut tally = Tally::default();
    while !run.is_ending() {
        let (is_calm, is_answered) = ask(run, workload, address);
        let count = if is_calm { &mut tally.calm } else { &mut tally.other };
        count.tried += 1;
        count.failed += u32::from(!is_answered);
        sleep(EVERY);
    }
    tally
}

/// Returns whether nothing but a change could have failed the request, and whether it was answered.
pub fn ask(run: &Run, workload: Workload, address: &str) -> (bool, bool) {
    let (sent, proxies_were_right) = (run.observer.now(), run.are_proxies_right());
    let failure = match http::get(address, "/loaded") {
        Ok(answer) if answer.status == 200 && !answer.body.contains(BAD) => None,
        Ok(answer) => Some(format!("{answer:?}")),
        Err(error) => Some(error.to_string()),
    };
    if failure.is_some() {
        // The write that explains it may still be on its way to the observer.
        let failed = run.observer.now();
        until("the observer has caught up", || run.observer.scene().now > failed + RACE);
    }
    let is_lucky = run.observer.scene().group(workload).unlucky_at.is_none_or(|at| at + RACE < sent);
    let is_calm = proxies_were_right && run.are_proxies_right() && is_lucky;
    if let Some(why) = failure.as_ref().filter(|_| is_calm) {
        let failed = Promise::P10.broken(format!("a request to {} failed at {sent:.0?}", workload.name));
        run.observer.report(failed, why);
    }
    (is_calm, failure.is_none())
}
