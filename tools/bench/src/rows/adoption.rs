//! One label on a namespace full of Deployments, beside the time that it took to create them. Then what the
//! reconciler keeps of objects that it has no use for.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sluice_api::names;
use sluice_tests::wait::within;
use sluice_tests::{api, client, config_map, fixture};

use super::rest::QUIET;
use crate::gauge::Writes;
use crate::options::Options;
use crate::report::{self, Samples, Target, Unit};
use crate::stage::bulk;
use crate::stage::site::{Reconciler, Site, create_namespace};

const LIMIT: Duration = Duration::from_secs(900);
const BULKY_OBJECTS: usize = 1000;
const BULKY_BYTES: usize = 100 << 10;

pub fn measure(options: &Options) {
    let (mut created, mut started, mut adopted) = [(); 3].map(|()| Samples::new(Unit::Seconds)).into();
    for repeat in 1..=options.repeats {
        report::progress(format_args!("starting a control plane for {} workloads", options.sets));
        let mut site = Site::start();
        let leader = site.lead();
        create_namespace("shop");
        let began = Instant::now();
        create_workloads(options.sets);
        created.push(began.elapsed().as_secs_f64());
        within(LIMIT, "every workload has its pod", || {
            (count("/api/v1/namespaces/shop/pods") == options.sets).then_some(())
        });
        started.push(began.elapsed().as_secs_f64());
        wait_quiet();

        let (began, writes) = (Instant::now(), Writes::so_far());
        api::patch("/api/v1/namespaces/shop", &json!({"metadata": {"labels": {names::AUTO: "true"}}}))
            .unwrap();
        let ready = || leader.process.metric(r#"sluice_sets{condition="Ready",reason="RolledOut"}"#);
        within(LIMIT, "every set is Ready", || (ready() == options.sets as f64).then_some(()));
        adopted.push(began.elapsed().as_secs_f64());
        if repeat == options.repeats {
            report::heading(format_args!(
                "adoption: {} Deployments, each with a pod, a ConfigMap and a Secret",
                options.sets
            ));
            report::figure("creating them and their sources", &created);
            report::figure("the same until each has its pod", &started);
            report::figure("from the label until every set is Ready", &adopted);
            report::figure("writes of the last adoption", writes.until_now());
            report::judge(
                "adopting against creating",
                adopted.median() / created.median(),
                Unit::Times,
                Target::AtMost(3.0),
            );
            rest_and_memory(&site, leader);
        }
    }
}

fn create_workloads(workloads: usize) {
    let client = client();
    bulk::each(0..workloads, async |number| {
        let name = format!("app-{number}");
        let secret = json!({"metadata": {"name": name}, "stringData": {"PASSWORD": name}});
        let app = fixture::mounts_its_source(&name, 1)
            .container(json!({"envFrom": [{"secretRef": {"name": name}}]}));
        bulk::create(
            &client,
            "/api/v1/namespaces/shop/configmaps",
            &config_map(&name, json!({"config": "x".repeat(1024)})),
        )
        .await;
        bulk::create(&client, "/api/v1/namespaces/shop/secrets", &secret).await;
        bulk::create(&client, "/apis/apps/v1/namespaces/shop/deployments", &app.workload("Deployment")).await;
    });
}

/// The size of a collection, without fetching it.
fn count(path: &str) -> usize {
    let page = api::get(&format!("{path}?limit=1")).unwrap().body;
    page["items"].as_array().map_or(0, Vec::len)
        + page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0) as usize
}

/// The controllers go on writing statuses and Events for a while.
fn wait_quiet() {
    within(LIMIT, "the control plane is quiet", || {
        let writes = Writes::so_far();
        thread::sleep(Duration::from_secs(3));
        (writes.until_now().total() == 0.0).then_some(())
    });
}

fn rest_and_memory(site: &Site, leader: Reconciler) {
    wait_quiet();
    let writes = Writes::so_far();
    thread::sleep(QUIET);
    report::judge(
        format_args!("writes in {QUIET:?} at rest"),
        writes.until_now().total(),
        Unit::Count,
        Target::AtMost(0.0),
    );
    let before = leader.process.resident();
    report::figure("the reconciler's memory", Unit::Bytes.show(before));

    create_namespace("bulky");
    let (client, filler) = (client(), "x".repeat(BULKY_BYTES));
    let add = |what: &str, path: &str, object: &dyn Fn(String) -> Value| {
        let before = leader.process.resident();
        bulk::each(0..BULKY_OBJECTS, async |number| {
            bulk::create(&client, path, &object(format!("bulky-{number}"))).await.len()
        });
        wait_quiet();
        let each = (leader.process.resident() - before) / BULKY_OBJECTS as f64;
        report::judge(
            format_args!("memory for each {what} of 100 KiB"),
            each,
            Unit::Bytes,
            Target::AtMost(BULKY_BYTES as f64 / 10.0),
        );
    };
    add(
        "unrelated Secret",
        "/api/v1/namespaces/bulky/secrets",
        &|name| json!({"metadata": {"name": name}, "stringData": {"filler": filler}}),
    );
    add("unrelated template", "/apis/apps/v1/namespaces/bulky/deployments", &|name| {
        fixture::mounts_its_source(&name, 0).container(json!({"args": [filler]})).workload("Deployment")
    });
    let restarted = site.without(leader, || ());
    wait_quiet();
    report::figure("a new leader's memory with all of them", Unit::Bytes.show(restarted.process.resident()));
}
