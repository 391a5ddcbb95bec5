//! The stream, and `HotUpdate`.

use std::fs;
use std::time::Duration;

use sluice_proto::layout::{CA_FILE, STATE_DIR, TOKEN_FILE};
use sluice_proto::pieces;
use sluice_proto::v1::*;

use crate::app::App;
use crate::hub::{Mode, identity};
use crate::pod::{Pod, assignment, payload};
use crate::until;

#[tokio::test]
async fn hot_update_costs_one_report_and_lagging_hubs_none() {
    let mut pod = Pod::new().await;
    let mut stream = pod.connect().await;
    let held = |report: &Report| (report.assignment, report.phase(), report.accepted_revision.clone());
    assert_eq!(stream.hello.iter().map(held).collect::<Vec<_>>(), vec![(0, Phase::Accepted, "A".into()); 2]);

    stream.assign(&assignment(0, "A", None));
    stream.assign(&Assignment { traceparent: "trace".into(), ..assignment(2, "B", None) });
    let report = stream.report().await;
    assert_eq!((held(&report), &*report.traceparent), ((2, Phase::Accepted, "B".into()), "trace"));
    assert_eq!((&*report.delivered_revision, report.verified, &*pod.file()), ("B", false, "B"));

    stream.assign(&assignment(1, "C", None));
    stream.assign(&assignment(2, "B", None));
    stream.assign(&Assignment { set: "unknown".into(), ..assignment(9, "C", None) });
    stream.assign(&Assignment { set: "other".into(), ..assignment(1, "D", None) });
    assert_eq!(stream.report().await.set, "other");
    assert_eq!(pod.file(), "B");
}

#[tokio::test]
async fn state_holds_only_the_files_in_use() {
    let mut pod = Pod::new().await;
    let mut stream = pod.connect().await;
    for number in 1..10 {
        stream.assign(&assignment(number, &format!("R{number}"), None));
    }
    stream.until(|report| report.accepted_revision == "R9").await;
    assert_eq!(pod.file(), "R9");
    assert_eq!(fs::read_dir(pod.config.root.join(STATE_DIR).join("sets/web")).unwrap().count(), 2);
}

#[tokio::test]
async fn agent_outlasts_a_wrong_ca_and_a_refusal_and_rereads_its_credentials() {
    let mut pod = Pod::new().await;
    pod.mount(CA_FILE, &identity().1);
    pod.start();
    until("it has dialled twice", || *pod.hub.dials.borrow() >= 2).await;
    pod.mount(TOKEN_FILE, "second");
    pod.hub.mode.send_replace(Mode::Closed);
    pod.mount(CA_FILE, &format!("{}{}", identity().1, pod.hub.ca));
    let dials = *pod.hub.dials.borrow();
    until("it has been refused", || *pod.hub.dials.borrow() >= dials + 2).await;
    pod.mount(TOKEN_FILE, "third\n");
    pod.hub.mode.send_replace(Mode::Open);
    let mut stream = pod.hub.accept().await;
    if stream.authorization == "Bearer second" {
        drop(stream);
        stream = pod.hub.accept().await;
    }
    assert_eq!(stream.authorization, "Bearer third");
}

#[tokio::test]
async fn hub_with_an_untrusted_certificate_gets_no_stream() {
    let mut pod = Pod::new().await;
    pod.mount(CA_FILE, &identity().1);
    pod.start();
    until("it has dialled twice", || *pod.hub.dials.borrow() >= 2).await;
    pod.mount(TOKEN_FILE, "trusting");
    pod.mount(CA_FILE, &pod.hub.ca);
    assert_eq!(pod.hub.accept().await.authorization, "Bearer trusting");
}

#[tokio::test]
async fn swallowed_stream_is_replaced_and_the_hello_says_what_is_held() {
    let mut pod = Pod::new().await;
    pod.config.patience.keepalive = Duration::from_secs(1);
    let mut stream = pod.connect().await;
    stream.assign(&assignment(1, "B", None));
    let report = stream.report().await;
    pod.hub.mode.send_replace(Mode::Swallowing);
    assert_eq!(pod.hub.accept().await.hello[0], report);
}

#[tokio::test]
async fn damaged_payload_is_not_written_and_is_fetched_again() {
    let mut pod = Pod::new().await;
    let stream = pod.connect().await;
    let damaged = Payload { contents: vec!["b".into()], ..payload("config", "B") };
    stream.assign(&Assignment { payload: Some(damaged), ..assignment(1, "B", None) });
    let mut stream = pod.hub.accept().await;
    assert_eq!((stream.hello[0].assignment, &*pod.file()), (0, "A"));
    stream.assign(&assignment(1, "B", None));
    assert_eq!(stream.report().await.accepted_revision, "B");
}

#[tokio::test]
async fn revision_in_pieces_is_written_whole_and_half_of_one_is_forgotten_with_its_stream() {
    let mut pod = Pod::new().await;
    let content = "B".repeat(1 << 20);
    let large = Assignment { payload: Some(payload("config", &content)), ..assignment(1, "B", None) };
    let message = HubMessage { message: Some(hub_message::Message::Assignment(large)) };
    let parts = || pieces::split(&message).filter_map(|piece| piece.message);

    let stream = pod.connect().await;
    parts().take(3).for_each(|piece| stream.send(piece));
    drop(stream);
    let mut stream = pod.hub.accept().await;
    assert_eq!(pod.file(), "A");
    parts().for_each(|piece| stream.send(piece));
    assert_eq!(stream.report().await.accepted_revision, "B");
    assert!(pod.file() == content);
}

#[tokio::test]
async fn first_piece_of_a_message_past_the_limit_ends_the_stream() {
    let mut pod = Pod::new().await;
    let stream = pod.connect().await;
    stream.send(hub_message::Message::Piece(Piece { data: "x".into(), remaining: 16 << 20 }));
    assert_eq!(pod.hub.accept().await.hello[0].assignment, 0);
}

#[tokio::test]
async fn unknown_effect_leaves_the_files_alone_and_is_reported_until_the_pod_is_taken_back() {
    let mut pod = Pod::new().await;
    let later =
        |number, revision| Assignment { effect_name: "Exec".into(), ..assignment(number, revision, None) };
    let mut stream = pod.connect().await;
    stream.assign(&later(1, "B"));
    let report = stream.report().await;
    assert_eq!((report.phase(), &*report.reason), (Phase::Applying, "EffectUnknown"));
    assert!(report.message.contains("Exec"), "{}", report.message);
    assert_eq!((&*report.delivered_revision, &*report.accepted_revision, &*pod.file()), ("A", "A", "A"));

    // The next agent has only its record to go by.
    let mut stream = pod.connect().await;
    if stream.hello[0] != report {
        assert_eq!(stream.report().await, report);
    }
    assert_eq!(pod.file(), "A");

    stream.assign(&later(2, "A"));
    let back = stream.report().await;
    assert_eq!((back.assignment, back.phase(), &*back.reason), (2, Phase::Accepted, ""));
}

#[tokio::test]
async fn path_that_leaves_the_view_is_refused() {
    let mut pod = Pod::new().await;
    let mut stream = pod.connect().await;
    stream.assign(&Assignment { payload: Some(payload("../x", "B")), ..assignment(1, "B", None) });
    let report = stream.report().await;
    assert_eq!((report.phase(), &*report.reason, &*pod.file()), (Phase::Refused, "InvalidFiles", "A"));
}

#[tokio::test]
async fn write_that_fails_is_reported_and_repeated() {
    let mut pod = Pod::new().await;
    let mut stream = pod.connect().await;
    let view = pod.path("web").parent().unwrap().to_owned();
    fs::remove_dir_all(&view).unwrap();
    fs::write(&view, "in the way").unwrap();
    stream.assign(&assignment(1, "B", None));
    assert_eq!(stream.report().await.reason, "WriteFailed");

    // Killed in the middle of a swap, it does not take the old files for granted.
    let mut stream = pod.connect().await;
    fs::remove_file(&view).unwrap();
    stream.assign(&assignment(2, "A", None));
    assert_eq!(stream.phase(Phase::Accepted).await.reason, "");
    assert_eq!(pod.file(), "A");
}

#[tokio::test]
async fn pod_that_lost_its_volumes_is_on_assignment_zero_again() {
    let mut pod = Pod::new().await;
    let mut stream = pod.connect().await;
    stream.assign(&assignment(4, "B", None));
    stream.report().await;
    for volume in [STATE_DIR, "views"] {
        fs::remove_dir_all(pod.config.root.join(volume)).unwrap();
    }
    sluice_agent::seed(&pod.config.root, &pod.config.layout).unwrap();
    let mut stream = pod.connect().await;
    assert_eq!((stream.hello[0].assignment, &*pod.file()), (0, "A"));
    stream.assign(&assignment(4, "B", None));
    assert_eq!(stream.report().await.accepted_revision, "B");
}

#[tokio::test]
async fn busy_question_gets_the_number_or_the_fault() {
    let mut pod = Pod::new().await;
    let (mut app, closed) = (App::closed(&pod), App::closed(&pod));
    app.start(|path, _| (200, if path == "/three" { " 3\n".into() } else { "hunter2".into() }));
    let mut stream = pod.connect().await;
    let fault = format!("GET /text on port {} gave no whole number; it answered 200", app.port);
    let cases = [
        (app.get("/three"), false, busy_answer::Answer::Jobs(3)),
        (closed.get("/"), false, busy_answer::Answer::Jobs(0)),
        (app.get("/text"), false, busy_answer::Answer::Error(format!("{fault}: hunter2"))),
        (app.get("/text"), true, busy_answer::Answer::Error(fault)),
    ];
    for (id, (probe, confidential, answer)) in (1..).zip(cases) {
        stream.send(hub_message::Message::Busy(BusyQuestion { id, probe: Some(probe), confidential }));
        assert_eq!(
            stream.next().await,
            agent_message::Message::Busy(BusyAnswer { id, answer: Some(answer) })
        );
    }
}
