//! One set is aborted, and then edited, on an idle control plane and just after one edit has reached 200 other sets of its
//! namespace. Every set has one simulated pod.

use std::fs;
use std::time::Duration;

use serde_json::json;
use sluice_api::condition::{Kind, Reason};
use sluice_api::{ConfigMapSet, ConfigMapSetStatus, command};
use sluice_tests::wait::within;
use sluice_tests::{api, client, config_map};

use crate::gauge::{poll, seconds, wait_quiet};
use crate::report::{self, Samples, Target, Unit};
use crate::stage::bulk;
use crate::stage::edit::SetName;
use crate::stage::fleet::{Fleet, Member, PATIENCE};
use crate::stage::site::{Site, create_namespace};

const CROWD: usize = 200;
const NAMESPACE: &str = "shop";
/// How many of the crowd's pods have their file when the clock starts.
const UNDER_WAY: usize = 20;

pub fn measure(repeats: usize) {
    let mut site = Site::start();
    let (reconciler, mut fleet) = (site.lead(), Fleet::new(&site.ca));
    create_namespace(NAMESPACE);
    let sets: Vec<_> = (0..=CROWD).map(|number| SetName::new(NAMESPACE, &format!("app-{number}"))).collect();
    fleet.add_sets(&sets);
    fleet.add_pods(&sets);
    fleet.connect(&reconciler.process);
    let (own, crowd) = fleet.members.split_first().unwrap();
    let path = |member: &Member| format!("{}/{}", member.set.collection(), member.set.name);
    let source = |content: &str| {
        drop(api::apply(None, NAMESPACE, &config_map("shared", json!({"shared": content}))).unwrap())
    };
    source("first");
    let (client, sharing) =
        (client(), json!({"spec": {"dataFrom": [{"configMapRef": {"name": "shared"}}], "settleSeconds": 0}}));
    bulk::each(crowd, async |member| bulk::merge(&client, &path(member), &sharing).await);
    let reached = |content: &str| {
        crowd
            .iter()
            .filter(|it| fs::read_to_string(it.file().with_file_name("shared")).is_ok_and(|it| it == content))
            .count()
    };
    let rest = |content: &str| {
        within(PATIENCE, "the crowd has its file", || (reached(content) == CROWD).then_some(()));
        wait_quiet(Duration::from_millis(500));
    };
    rest("first");

    let patch = |patch| api::patch(&path(own), &patch).unwrap();
    patch(json!({"spec": {"updateStrategy": {"steps": [{"pods": 1, "manual": true}]}}}));
    let good = fs::read_to_string(own.file()).unwrap();
    let holds = |content: &str| {
        poll(Duration::from_millis(1), || (fs::read_to_string(own.file()).ok()? == content).then_some(()))
    };
    let status =
        || -> ConfigMapSetStatus { api::get(&path(own)).unwrap().decode::<ConfigMapSet>().status.unwrap() };
    let (mut aborts, mut edits) = [(); 2].map(|()| [(); 2].map(|()| Samples::new(Unit::Seconds))).into();
    for (round, is_busy) in (0..(repeats * 2 + 1) * 2).map(|it| (it, it % 2 == 1)) {
        let timed = |name: &str, is_busy: bool, work: &dyn Fn()| {
            let content = format!("{name}-{round}");
            std::thread::sleep(Duration::from_secs(1));
            if is_busy {
                source(&content);
                poll(Duration::from_millis(20), || (reached(&content) >= UNDER_WAY).then_some(()));
            }
            let time = seconds(work);
            if is_busy {
                assert!(name == "edit" || reached(&content) < CROWD, "the crowd was done before the abort");
                rest(&content);
            }
            time
        };
        let bad = format!("bad-{round}");
        // The crowd takes long, and the edit has no target.
        let edit_is_busy = is_busy && round < repeats * 2;
        edits[usize::from(edit_is_busy)].push(timed("edit", edit_is_busy, &|| {
            patch(json!({"spec": {"data": {"config": bad}}}));
            holds(&bad)
        }));
        let gated = poll(Duration::from_millis(50), || {
            Some(status()).filter(|it| it.reason(Kind::Ready) == Some(Reason::AwaitingPromotion))
        });
        aborts[usize::from(is_busy)].push(timed("abort", is_busy, &|| {
            patch(json!({"metadata": {"annotations": {command::ABORT: gated.update_revision}}}));
            holds(&good)
        }));
    }
    report::heading(format_args!(
        "abort: from the request to the file in the pod, idle and with {CROWD} sets changing"
    ));
    for (what, [idle, busy]) in [("an edit", &edits), ("an abort", &aborts)] {
        report::figure(format_args!("{what}, idle"), idle);
        report::figure(format_args!("{what}, busy"), busy);
    }
    report::ratio("an abort's time", &aborts[1], &aborts[0], Target::AtMost(2.0));
}
