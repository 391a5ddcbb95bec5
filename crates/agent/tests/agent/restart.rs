//! `ReStart`, with the test as the leader and the kubelet.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use sluice_proto::v1::assignment::Effect;
use sluice_proto::v1::{Assignment, Instances, Phase, Report, Restart};

use crate::app::App;
use crate::hook::verified;
use crate::hub::Mode;
use crate::pod::{NEVER, Pod, SOON, assignment};
use crate::until;

fn restart(number: u32, revision: &str, settings: &Restart) -> Assignment {
    assignment(number, revision, Some(Effect::Restart(settings.clone())))
}

fn started(asked: &Report) -> Restart {
    Restart { started_request: asked.restart_request.clone(), ..Restart::default() }
}

fn completed(asked: &Report) -> Restart {
    Restart { completed_request: asked.restart_request.clone(), ..started(asked) }
}

/// Completed by containers of which the oldest started in the second `oldest_start`.
fn completed_by(asked: &Report, oldest_start: i64, all_edited: bool) -> Restart {
    Restart { instances: Some(Instances { oldest_start, all_edited }), ..completed(asked) }
}

fn this_second() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().cast_signed()
}

fn draining(drain_seconds: u32) -> Restart {
    Restart { drain_seconds, ..Restart::default() }
}

#[tokio::test]
async fn pod_drains_then_swaps_then_asks_and_is_ready_once_restarted() {
    let mut pod = Pod::new().await.with_probe();
    let mut stream = pod.connect().await;
    assert!(pod.is_ready().await);
    stream.assign(&restart(1, "B", &draining(1)));
    assert_eq!((stream.report().await.phase(), &*pod.file()), (Phase::Draining, "A"));
    assert!(!pod.is_ready().await);

    let asked = stream.report().await;
    assert_eq!((asked.phase(), &*pod.file()), (Phase::Restarting, "B"));
    let mut stream = pod.connect().await;
    assert_eq!(stream.hello[0], asked, "a new agent must not ask again");
    assert!(!pod.is_ready().await);

    stream.assign(&restart(1, "B", &completed(&asked)));
    let report = stream.report().await;
    assert_eq!((report.phase(), report.restart_request), (Phase::Accepted, asked.restart_request));
    assert!(pod.is_ready().await);
}

#[tokio::test]
async fn container_from_before_the_swap_confirms_nothing() {
    // If its image was edited it is left to the kubelet, but not for ever.
    for (all_edited, replacement) in [(false, NEVER), (true, SOON)] {
        let mut pod = Pod::new().await.with_probe();
        pod.config.patience.replacement = replacement;
        let mut stream = pod.connect().await;
        let before_the_swap = this_second();
        stream.assign(&restart(1, "B", &draining(0)));
        let first = stream.phase(Phase::Restarting).await;
        stream.assign(&restart(1, "B", &completed_by(&first, before_the_swap, all_edited)));
        let second = stream.report().await;
        assert_eq!((second.phase(), &*pod.file()), (Phase::Restarting, "B"));
        assert_ne!(second.restart_request, first.restart_request);
        assert!(!pod.is_ready().await);

        // A node whose clock is behind the agent's does not cost a third restart.
        stream.assign(&restart(1, "B", &completed_by(&second, before_the_swap, true)));
        assert_eq!(stream.report().await.phase(), Phase::Accepted);
    }
}

#[tokio::test]
async fn container_that_the_kubelet_is_replacing_needs_no_second_request() {
    let mut pod = Pod::new().await.with_probe();
    let mut stream = pod.connect().await;
    let before_the_swap = this_second();
    stream.assign(&restart(1, "B", &draining(0)));
    let asked = stream.phase(Phase::Restarting).await;
    // The assignment's number tells the test when the agent has seen the stale container.
    stream.assign(&restart(2, "B", &completed_by(&asked, before_the_swap, true)));
    assert_eq!(stream.report().await.assignment, 2);
    let mut stream = pod.connect().await;
    assert_eq!(stream.hello[0].phase(), Phase::Restarting);

    stream.assign(&restart(2, "B", &completed_by(&asked, this_second(), true)));
    let report = stream.report().await;
    assert_eq!((report.phase(), report.restart_request), (Phase::Accepted, asked.restart_request));
}

#[tokio::test]
async fn going_back_during_the_drain_needs_no_restart() {
    let mut pod = Pod::new().await.with_probe();
    let mut stream = pod.connect().await;
    stream.assign(&restart(1, "B", &draining(3600)));
    stream.phase(Phase::Draining).await;
    stream.assign(&restart(2, "A", &draining(3600)));
    let report = stream.report().await;
    assert_eq!((report.phase(), &*report.restart_request), (Phase::Accepted, ""));
    assert!(pod.is_ready().await);
}

/// No probe comes after the first, so a drain that began again would never end.
#[tokio::test]
async fn newer_assignment_keeps_the_drain_and_asks_anew() {
    let mut pod = Pod::new().await.with_probe();
    let mut stream = pod.connect().await;
    stream.assign(&restart(1, "B", &draining(1)));
    stream.phase(Phase::Draining).await;
    assert!(!pod.is_ready().await);
    let first = stream.report().await;
    stream.assign(&restart(2, "A", &Restart { drain_seconds: 1, ..started(&first) }));
    let second = stream.report().await;
    assert_eq!((second.phase(), &*pod.file()), (Phase::Restarting, "A"));
    assert_ne!(first.restart_request, second.restart_request);
}

#[tokio::test]
async fn busy_pod_is_waited_for_until_it_is_idle_or_the_hold_is_over() {
    let mut pod = Pod::new().await;
    pod.config.patience.probe = Duration::ZERO;
    let (mut app, jobs) = (App::closed(&pod), Arc::new(AtomicU32::new(3)));
    let count = jobs.clone();
    app.start(move |_, _| (200, count.load(Ordering::Relaxed).to_string()));
    let guarded = Restart { busy_probe: Some(app.get("/active")), max_hold_seconds: 3600, ..draining(0) };
    let mut stream = pod.connect().await;
    stream.assign(&restart(1, "B", &guarded));
    let report = stream.report().await;
    assert_eq!((report.phase(), &*report.message), (Phase::Draining, "3 jobs are still running"));
    assert_eq!(pod.file(), "A");
    jobs.store(0, Ordering::Relaxed);
    let asked = stream.report().await;
    assert_eq!((asked.phase(), &*asked.message), (Phase::Restarting, ""));

    jobs.store(1, Ordering::Relaxed);
    stream.assign(&restart(2, "C", &Restart { max_hold_seconds: 1, ..guarded }));
    assert_eq!(stream.phase(Phase::Restarting).await.delivered_revision, "C");
}

#[tokio::test]
async fn failed_verify_restarts_once_on_the_restored_files_while_drained() {
    let mut pod = Pod::new().await.with_probe();
    let mut app = App::closed(&pod);
    app.start(|_, _| (200, "on A".into()));
    let mut stream = pod.connect().await;
    stream.assign(&verified(&app, 1, restart(1, "B", &draining(0))));
    let first = stream.report().await;
    stream.assign(&verified(&app, 1, restart(1, "B", &completed(&first))));
    let refusal = stream.report().await;
    assert_eq!((refusal.phase(), &*pod.file()), (Phase::Refused, "A"));
    assert!(!refusal.restart_request.is_empty() && refusal.restart_request != first.restart_request);
    assert!(!pod.is_ready().await);

    stream.assign(&verified(&app, 600, restart(2, "A", &completed(&first))));
    assert_eq!(stream.report().await.restart_request, refusal.restart_request);
    stream.assign(&verified(&app, 600, restart(2, "A", &completed(&refusal))));
    assert_eq!(stream.report().await.phase(), Phase::Accepted);
    assert!(pod.is_ready().await);
}

#[tokio::test]
async fn refusing_pod_is_ready_again_after_its_restart_without_a_rollback() {
    let mut pod = Pod::new().await.with_probe();
    let mut app = App::closed(&pod);
    app.start(|_, _| (500, String::new()));
    let mut stream = pod.connect().await;
    stream.assign(&verified(&app, 1, restart(1, "B", &draining(0))));
    let first = stream.report().await;
    stream.assign(&verified(&app, 1, restart(1, "B", &completed(&first))));
    let refusal = stream.phase(Phase::Refused).await;
    stream.assign(&verified(&app, 1, restart(1, "B", &completed(&refusal))));
    pod.wait_ready().await;
    assert_eq!(pod.connect().await.hello[0], refusal);
}

#[tokio::test]
async fn hub_that_goes_away_ends_the_drain_and_the_files_go_back() {
    let mut pod = Pod::new().await.with_probe();
    pod.config.patience.hub = Duration::from_secs(1);
    let mut stream = pod.connect().await;
    stream.assign(&restart(1, "B", &draining(0)));
    let first = stream.phase(Phase::Restarting).await;
    pod.hub.mode.send_replace(Mode::Closed);
    drop(stream);
    pod.wait_ready().await;
    until("the files are back", || pod.file() == "A").await;

    pod.hub.mode.send_replace(Mode::Open);
    let mut stream = pod.hub.accept().await;
    assert_eq!((&*stream.hello[0].reason, &*stream.hello[0].restart_request), ("DrainExpired", ""));
    stream.assign(&restart(1, "B", &completed(&first)));
    assert_ne!(stream.phase(Phase::Restarting).await.restart_request, first.restart_request);
    assert!(!pod.is_ready().await);
}

#[tokio::test]
async fn restart_that_has_begun_is_not_withdrawn_when_the_hub_goes_away() {
    let mut pod = Pod::new().await.with_probe();
    pod.config.patience.hub = Duration::from_secs(1);
    let mut stream = pod.connect().await;
    stream.assign(&restart(1, "B", &draining(0)));
    let asked = stream.phase(Phase::Restarting).await;
    stream.assign(&restart(1, "B", &started(&asked)));
    pod.hub.mode.send_replace(Mode::Closed);
    drop(stream);
    pod.wait_ready().await;

    pod.hub.mode.send_replace(Mode::Open);
    let mut stream = pod.hub.accept().await;
    stream.assign(&restart(1, "B", &completed(&asked)));
    let report = stream.report().await;
    assert_eq!((report.phase(), report.restart_request), (Phase::Accepted, asked.restart_request));
}

#[tokio::test]
async fn unanswered_request_is_withdrawn_and_the_pod_serves_again() {
    let mut pod = Pod::new().await.with_probe();
    pod.config.patience.request = SOON;
    let mut stream = pod.connect().await;
    stream.assign(&restart(1, "B", &draining(0)));
    let report = stream.phase(Phase::Applying).await;
    assert_eq!((&*report.reason, &*report.restart_request, &*pod.file()), ("RestartOverdue", "", "A"));
    assert!(pod.is_ready().await);
}

#[tokio::test]
async fn abandoned_restart_ends_the_drain_and_goes_on_if_the_set_returns() {
    for (drain_seconds, phase) in [(3600, Phase::Draining), (0, Phase::Restarting)] {
        let mut pod = Pod::new().await.with_probe();
        let mut stream = pod.connect().await;
        stream.assign(&restart(1, "B", &draining(drain_seconds)));
        stream.phase(phase).await;
        stream.assign(&restart(1, "B", &Restart { abandoned: true, ..Restart::default() }));
        let report = stream.phase(Phase::Applying).await;
        assert_eq!((&*report.reason, &*report.restart_request, &*pod.file()), ("RestartAbandoned", "", "A"));
        assert!(pod.is_ready().await);

        stream.assign(&restart(1, "B", &draining(0)));
        assert_eq!(stream.phase(Phase::Restarting).await.delivered_revision, "B");
    }
}
