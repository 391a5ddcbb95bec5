//! Fifty adopted workloads of one real pod each share a source, with default settings. The baseline is the same
//! workloads without Sluice, restarted as a checksum or Reloader would restart them.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use sluice_api::condition::Reason;
use sluice_api::{ConfigMapSet, condition::Kind, names};
use sluice_tests::fixture::{loaded, mounts_its_source};
use sluice_tests::wait::within;
use sluice_tests::{Moment, Namespace, PodExt, Recorder, config_map, json};

use crate::gauge::seconds;
use crate::report::{self, Target, Unit};

const WORKLOADS: usize = 50;
const LIMIT: Duration = Duration::from_secs(900);

pub fn measure() {
    let ns = deploy(true);
    let recorder = ns.record_pods();
    let held = seconds(|| {
        write(&ns, "crash");
        within(LIMIT, "all other sets hold", || {
            (sets(&ns, Reason::CanaryFailed) == WORKLOADS - 1).then_some(())
        });
    });
    // Any further canary would have been tried in a minute. The baseline has no time to measure, and runs meanwhile.
    let minute_ends = Instant::now() + Duration::from_secs(60);
    let hurt_by_restarts = restart_all();
    std::thread::sleep(minute_ends.saturating_duration_since(Instant::now()));
    let hurt = crashed(&recorder);
    let rolled_out = seconds(|| {
        write(&ns, "second");
        within(LIMIT, "all are rolled out", || (sets(&ns, Reason::RolledOut) == WORKLOADS).then_some(()));
    });
    assert!(ns.ready_pods("", WORKLOADS).iter().all(|pod| loaded(pod) == "second"));
    drop(recorder);
    report::in_one_piece(|| {
        report::heading(format_args!("shared: one source of {WORKLOADS} adopted workloads"));
        report::figure("pods that a bad edit crashes, when all restart", hurt_by_restarts);
        report::figure("from a bad edit until every other set holds", Unit::Seconds.show(held));
        report::figure("from a good edit until all are rolled out", Unit::Seconds.show(rolled_out));
        report::judge("pods that a bad edit crashes", hurt as f64, Unit::Count, Target::AtMost(1.0));
    });
}

/// How many pods a bad edit crashes without Sluice.
fn restart_all() -> usize {
    let plain = deploy(false);
    let recorder = plain.record_pods();
    write(&plain, "crash");
    plain.kubectl(&["rollout", "restart", "deployment"]).succeeds();
    let has_run = |pod: &&Pod| has_crashed(pod) || pod.is_ready();
    within(LIMIT, "every new pod has run", || {
        (plain.pods("").iter().filter(has_run).count() == 2 * WORKLOADS).then_some(())
    });
    let hurt = crashed(&recorder);
    drop(recorder);
    plain.remove();
    hurt
}

fn deploy(is_adopted: bool) -> Namespace {
    let ns = Namespace::labelled("shared", json!({names::AUTO: is_adopted.to_string()}));
    write(&ns, "first");
    for number in 0..WORKLOADS {
        let volumes = json!({"volumes": [{"name": "config", "configMap": {"name": "shared"}}]});
        ns.apply(mounts_its_source(&format!("app-{number}"), 1).spec(volumes));
    }
    within(LIMIT, "all are Ready", || {
        (ns.pods("").iter().filter(|it| it.is_ready()).count() == WORKLOADS).then_some(())
    });
    ns
}

fn write(ns: &Namespace, content: &str) {
    ns.apply(config_map("shared", json!({"config": content})));
}

fn sets(ns: &Namespace, reason: Reason) -> usize {
    let statuses = ns.list::<ConfigMapSet>("").into_iter().filter_map(|set| set.status);
    statuses.filter(|it| it.reason(Kind::Ready) == Some(reason)).count()
}

fn has_crashed(pod: &Pod) -> bool {
    pod.status.iter().flat_map(|it| it.container_statuses.iter().flatten()).any(|it| it.restart_count > 0)
}

fn crashed(recorder: &Recorder) -> usize {
    let moments = recorder.moments();
    moments
        .iter()
        .flat_map(Moment::live_pods)
        .filter(|it| has_crashed(it))
        .map(Pod::uid)
        .collect::<HashSet<_>>()
        .len()
}
