//! A settled fleet, first by itself and then among pods that no set selects. Memory is read from the running
//! services, and from reconcilers that start afresh, since the first may have had room to spare.

use std::thread;
use std::time::Duration;

use k8s_openapi::api::core::v1::Event;
use sluice_tests::{Value, block_on, client, fixture, json};

use crate::gauge::{Writes, wait_quiet};
use crate::options::Options;
use crate::report::{self, Samples, Target, Unit};
use crate::stage::bulk;
use crate::stage::edit::SetName;
use crate::stage::fleet::{Fleet, application};
use crate::stage::site::{Reconciler, Site, create_namespace};

const PODS: usize = 100;
const BULKY_BYTES: usize = 100 << 10;
/// Longer than a watch lasts, so that it covers their renewal.
pub const QUIET: Duration = Duration::from_secs(35);

pub fn measure(options: &Options) {
    let mut site = Site::start();
    let leader = site.lead();
    let (mut fleet, set) = (Fleet::new(&site.ca), SetName::new("settled", "web"));
    ["settled", "unrelated"].into_iter().for_each(create_namespace);
    fleet.add_sets(std::slice::from_ref(&set));
    fleet.add_pods(std::iter::repeat_n(&set, PODS));
    fleet.connect(&leader.process);
    let fresh_before = fresh(&mut site, options.repeats);
    fleet.wait_settled();

    report::progress(format_args!("creating {} unrelated pods", options.unrelated));
    let running = |site: &Site, leader: &Reconciler| {
        [&leader.process, &site.webhook, &site.syncer].map(|p| p.resident())
    };
    let (memory_before, writes) = (running(&site, &leader), Writes::so_far());
    let (client, earlier) = (client(), events());
    bulk::each(0..options.unrelated, async |number| {
        let app = format!("unrelated-{}", number / 10);
        let pod = application(&app).pod(&format!("{app}-7d9c6b5f48-{number:05}"));
        bulk::create(&client, "/api/v1/namespaces/unrelated/pods", &pod).await;
    });
    let processor = leader.process.processor();
    thread::sleep(QUIET);
    let processor = leader.process.processor() - processor;
    let (memory_after, writes) = (running(&site, &leader), writes.until_now());
    let new_events: Vec<_> = events().into_iter().filter(|event| !earlier.contains(event)).collect();
    let fresh_after = fresh(&mut site, options.repeats);

    let each = |before: f64, after: f64| (after - before) / options.unrelated as f64;
    report::in_one_piece(|| {
        report::heading(format_args!(
            "rest: {PODS} pods connected, {} unrelated pods created, then {QUIET:?}",
            options.unrelated
        ));
        report::figure("writes, but for leases", &writes);
        for Event { reason, message, .. } in new_events {
            report::figure(
                format_args!("an Event: {}", reason.unwrap_or_default()),
                message.unwrap_or_default(),
            );
        }
        report::figure("the reconciler's processor time at rest", Unit::Seconds.show(processor));
        for (name, (before, after)) in
            ["reconciler", "webhook", "syncer"].iter().zip(memory_before.into_iter().zip(memory_after))
        {
            report::figure(
                format_args!("memory per unrelated pod, running {name}"),
                Unit::Bytes.show(each(before, after)),
            );
        }
        report::figure("a new reconciler's memory without them", &fresh_before);
        report::figure("a new reconciler's memory with them", &fresh_after);
        let ours = writes.total() - options.unrelated as f64;
        report::judge("writes other than those pods", ours, Unit::Count, Target::AtMost(0.0));
        let running = each(memory_before.iter().sum(), memory_after.iter().sum());
        let worse = running.max(each(fresh_before.median(), fresh_after.median()));
        report::judge(
            "memory per unrelated pod, the worse reading",
            worse,
            Unit::Bytes,
            Target::AtMost(1024.0),
        );
    });
    bulky(&site, leader, options.unrelated.div_ceil(10));
}

/// What the reconciler keeps of large objects that it has no use for.
fn bulky(site: &Site, leader: Reconciler, count: usize) {
    let (client, filler) = (client(), "x".repeat(BULKY_BYTES));
    let add = |path: &str, object: &dyn Fn(String) -> Value| {
        let before = leader.process.resident();
        bulk::each(0..count, async |number| {
            bulk::create(&client, path, &object(format!("bulky-{number}"))).await;
        });
        wait_quiet(Duration::from_secs(3));
        (leader.process.resident() - before) / count as f64
    };
    let secret = add(
        "/api/v1/namespaces/unrelated/secrets",
        &|name| json!({"metadata": {"name": name}, "stringData": {"filler": filler}}),
    );
    let deployment = add("/apis/apps/v1/namespaces/unrelated/deployments", &|name| {
        fixture::mounts_its_source(&name, 0).container(json!({"args": [filler]})).workload("Deployment")
    });
    let restarted = site.without(leader, || ());
    report::in_one_piece(|| {
        report::heading(format_args!("rest: {count} unrelated Secrets and Deployments of 100 KiB"));
        report::figure(
            "a new leader's memory with all of them",
            Unit::Bytes.show(restarted.process.resident()),
        );
        let tenth = Target::AtMost(BULKY_BYTES as f64 / 10.0);
        report::judge("the leader's memory for each Secret", secret, Unit::Bytes, tenth);
        report::judge("for each Deployment", deployment, Unit::Bytes, tenth);
    });
}

/// The memory of replicas that have just listed the cluster.
fn fresh(site: &mut Site, repeats: usize) -> Samples {
    let resident = |_| {
        let replica = site.stand_by();
        let resident = replica.process.resident();
        replica.kill();
        resident
    };
    Samples::of(Unit::Bytes, (0..repeats).map(resident))
}

fn events() -> Vec<Event> {
    block_on(kube::Api::all(client()).list(&Default::default())).unwrap().items
}
