//! What one client can make the hub hold, and the standard services beside it.

use prost::Message;
use sluice_proto::pieces::{Assembler, PIECE_BYTES};
use sluice_proto::v1::{Hello, Phase, Report, hub_message};
use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

use super::client::{Stream, address, connect, token, wanting};
use super::*;

const SERVICE: &str = "sluice.hub.v1.RevisionHub";

#[test]
fn long_report_is_cut_and_an_oversized_one_ends_the_stream() {
    let ns = Namespace::new("hub-size");
    let set = set_of(&ns, "web", "v1");
    let mut stream = Stream::greeting(&idle_pod(&ns, "web", "web"), "web");
    stream.delivery();

    stream.report(Report { message: "x".repeat(60 << 10), ..wanting("web") });
    let stored = set.wait_report("web", "it is recorded", |report| !report.message.is_empty());
    assert!(stored.message.len() <= 2048, "{} bytes were stored", stored.message.len());
    stream.report(Report { message: "y".repeat(65 << 10), ..wanting("web") });
    assert_eq!(stream.ending().code(), Code::OutOfRange);
    assert_eq!(set.reports()[0].message, stored.message);
}

#[test]
fn large_revision_comes_in_small_pieces_to_an_agent_that_takes_them() {
    let ns = Namespace::new("hub-pieces");
    let content = "x".repeat(200 << 10);
    set_of(&ns, "web", &content);
    let hello = Hello { reports: vec![wanting("web")], takes_pieces: true, ..Hello::default() };
    let mut stream = Stream::saying(&idle_pod(&ns, "web", "web"), hello);

    let mut assembler = Assembler::default();
    let whole = loop {
        let piece = stream.next().unwrap().unwrap();
        assert!(piece.encoded_len() < PIECE_BYTES + 16, "a message has {} bytes", piece.encoded_len());
        if let Some(whole) = assembler.push(piece).unwrap() {
            break whole;
        }
    };
    let Some(hub_message::Message::Assignment(assignment)) = whole.message else { panic!("{whole:?}") };
    assert!(assignment.payload.unwrap().contents == [content]);
}

#[test]
fn large_revision_comes_whole_to_an_earlier_agent_whose_stream_ends_once_it_has_accepted() {
    let ns = Namespace::new("hub-whole");
    let content = "x".repeat(200 << 10);
    let set = set_of(&ns, "web", &content);
    let mut stream = Stream::greeting(&idle_pod(&ns, "web", "web"), "web");
    assert!(stream.delivery().1 == content);

    let assigned_revision = set.status().current_revision.unwrap().to_string();
    stream.report(Report { assigned_revision, phase: Phase::Accepted.into(), ..wanting("web") });
    assert_eq!(stream.next().unwrap(), None);
}

#[test]
fn second_stream_of_a_pod_replaces_the_first() {
    let ns = Namespace::new("hub-twice");
    let set = set_of(&ns, "web", "v1");
    let pod = idle_pod(&ns, "web", "web");
    let mut first = Stream::greeting(&pod, "web");
    first.delivery();

    let mut second = Stream::greeting(&pod, "web");
    assert_eq!(second.delivery().1, "v1");
    assert_eq!(first.ending().code(), Code::Aborted);
    second.report(Report { reason: "Second".into(), ..wanting("web") });
    set.wait_report("web", "the second is heard", |report| report.reason == "Second" && report.hub.is_some());
}

#[test]
fn clients_that_never_read_or_never_speak_hold_up_no_other_pod_and_are_dropped() {
    let ns = Namespace::new("hub-slow");
    let content = |edit: u32| edit.to_string().repeat(200 << 10);
    let set = set_of(&ns, "web", &content(0));
    let pod = ns.deploy(&App::new("web", 1)).remove(0);
    let _no_handshake = std::net::TcpStream::connect(address()).unwrap();
    let mute = Stream::open(&token(&idle_pod(&ns, "web", "mute"))).unwrap();
    let deaf = Stream::greeting(&idle_pod(&ns, "web", "deaf"), "web");
    // A pod in flight is sent every later edit.
    let assigned_revision = set.status().current_revision.unwrap().to_string();
    deaf.report(Report { assigned_revision, ..wanting("web") });
    set.wait_report("deaf", "it is in flight", |report| report.assigned_revision.is_some());

    for edit in 1..=7 {
        set.patch(json!({"data": {"config": content(edit)}}));
        until("the real pod has the edit", || pod.read("/etc/app/config") == Some(content(edit)));
    }
    assert_eq!(mute.ending().code(), Code::DeadlineExceeded);
    set.wait_report("deaf", "it has been dropped", |report| report.hub.is_none());
}

#[test]
fn health_and_reflection_answer_without_a_token() {
    let _undisturbed = Namespace::new("hub-health");
    let mut health = HealthClient::new(connect());
    for service in ["", SERVICE] {
        let answer = block_on(health.check(HealthCheckRequest { service: service.into() })).unwrap();
        assert_eq!(answer.into_inner().status(), ServingStatus::Serving);
    }

    let message_request = Some(MessageRequest::ListServices(String::new()));
    let question = tokio_stream::once(ServerReflectionRequest { message_request, ..Default::default() });
    let mut reflection = ServerReflectionClient::new(connect());
    let mut answers = block_on(reflection.server_reflection_info(question)).unwrap().into_inner();
    match block_on(answers.message()).unwrap().and_then(|answer| answer.message_response) {
        Some(MessageResponse::ListServicesResponse(list)) => {
            assert!(list.service.iter().any(|service| service.name == SERVICE), "{list:?}");
        }
        other => panic!("{other:?} is not a list of services"),
    }
}
