//! Agents outlive releases, so these bytes must never change. Every field is named, so that a new one has
//! to be added here: give it its default in the pinned message, and pin it in a new one.

use std::fmt::Debug;

use prost::Message;
use sluice_proto::layout::{self, Layout, Modes, Set};
use sluice_proto::v1::*;

const WIRE: &str = include_str!("wire.txt");

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[track_caller]
fn pin<M: Message + Default + PartialEq + Debug>(name: &str, message: M) {
    let bytes = message.encode_to_vec();
    let pinned = WIRE.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    assert_eq!(pinned.map(str::trim), Some(&*hex(&bytes)), "{name}");
    assert_eq!(M::decode(&bytes[..]).unwrap(), message);
}

fn payload() -> Payload {
    let file = |path: &str, content| File { path: path.into(), content };
    let views = vec![View { files: vec![file("a", 0), file("d/b", 1)] }, View { files: Vec::new() }];
    Payload::new(vec!["one".into(), vec![0, 255].into()], views)
}

fn report() -> Report {
    Report {
        set: "web".into(),
        assignment: 7,
        assigned_revision: "as".into(),
        delivered_revision: "de".into(),
        accepted_revision: "ac".into(),
        phase: Phase::Refused.into(),
        verified: true,
        refused_revision: "re".into(),
        reason: "Why".into(),
        message: "how".into(),
        restart_request: "rq".into(),
        traceparent: "tp".into(),
    }
}

fn call() -> Call {
    Call {
        method: Method::Post.into(),
        port: 80,
        port_name: "http".into(),
        tls: true,
        path: "/p".into(),
        headers: vec![Header { name: "n".into(), value: "v".into() }],
        ..Default::default()
    }
}

#[test]
fn agents_messages_are_pinned() {
    use agent_message::Message::*;
    let hello = sluice_proto::v1::Hello {
        agent_version: "1".into(),
        reports: vec![report()],
        takes_pieces: false,
        ..Default::default()
    };
    let busy = |answer| Busy(BusyAnswer { id: 3, answer: Some(answer) });
    let messages = [
        ("hello", Hello(hello)),
        ("report", Report(report())),
        ("busy-jobs", busy(busy_answer::Answer::Jobs(0))),
        ("busy-error", busy(busy_answer::Answer::Error("e".into()))),
    ];
    for (name, message) in messages {
        pin(name, AgentMessage { message: Some(message) });
    }
}

#[test]
fn later_fields_of_a_restart_are_pinned() {
    let instances = Some(Instances { oldest_start: 300, all_edited: true });
    pin("restart-instances", Restart { instances, ..Restart::default() });
    pin("restart-abandoned", Restart { abandoned: true, ..Restart::default() });
}

#[test]
fn pieces_are_pinned() {
    pin("hello-takes-pieces", Hello { takes_pieces: true, ..Hello::default() });
    let piece = Piece { data: "da".into(), remaining: 300 };
    pin("piece", HubMessage { message: Some(hub_message::Message::Piece(piece)) });
}

#[test]
fn effect_of_a_later_hub_is_told_from_hot_update_by_its_name() {
    let named = Assignment { effect_name: "Exec".into(), ..Assignment::default() };
    pin("effect-name", named.clone());
    // An empty message in field 15, as a new case of `effect` would be.
    let later = [named.encode_to_vec(), vec![0x7a, 0]].concat();
    assert!(Assignment::decode(&later[..]).unwrap().has_unknown_effect());
    assert!(!Assignment::default().has_unknown_effect());
    let known = Some(assignment::Effect::Signal(Signal::default()));
    assert!(!Assignment { effect: known, ..named }.has_unknown_effect());
}

#[test]
fn hubs_messages_are_pinned() {
    use assignment::Effect;
    let restart = Restart {
        drain_seconds: 5,
        busy_probe: Some(call()),
        max_hold_seconds: 6,
        completed_request: "co".into(),
        started_request: "st".into(),
        instances: None,
        abandoned: false,
    };
    let effects = [
        ("hot-update", None),
        (
            "post-hook",
            Some(Effect::PostHook(PostHook {
                calls: vec![call()],
                timeout_seconds: 9,
                ..Default::default()
            })),
        ),
        ("signal", Some(Effect::Signal(Signal { name: "SIGHUP".into(), process: "nginx".into() }))),
        ("restart", Some(Effect::Restart(restart))),
    ];
    for (name, effect) in effects {
        let assignment = Assignment {
            set: "web".into(),
            number: 7,
            revision: "re".into(),
            payload: effect.is_none().then(payload),
            effect,
            verify: Some(Verify {
                call: Some(call()),
                body_contains: "ok".into(),
                timeout_seconds: 4,
                ..Default::default()
            }),
            confidential: true,
            traceparent: "tp".into(),
            effect_name: String::new(),
            ..Default::default()
        };
        pin(name, HubMessage { message: Some(hub_message::Message::Assignment(assignment)) });
    }
    let question = BusyQuestion { id: 3, probe: Some(call()), confidential: true };
    pin("busy-question", HubMessage { message: Some(hub_message::Message::Busy(question)) });
}

#[test]
fn webhooks_calls_are_pinned() {
    use probe_response::Answer;
    let lookup = LookupRequest {
        canary_place: String::new(),
        namespace: "ns".into(),
        set: "web".into(),
        version: Some(String::new()),
        owner_uid: "ow".into(),
        group: vec!["g".into()],
        dry_run: true,
        pod_name: "po".into(),
    };
    pin("lookup", lookup);
    pin("lookup-canary", LookupRequest { canary_place: "pl".into(), ..LookupRequest::default() });
    pin("adopts", AdoptsRequest { namespace: "ns".into(), kind: "ki".into(), name: "na".into() });
    pin("adopts-response", AdoptsResponse { adopted: true });
    pin("read-sources", ReadSourcesRequest { namespace: "ns".into(), set: "web".into() });
    pin("read-sources-response", ReadSourcesResponse { resource_version: 7 });
    pin(
        "lookup-response",
        LookupResponse { revision: "re".into(), replaces: "ui".into(), carried_over: false, was_down: false },
    );
    pin("lookup-carried-over", LookupResponse { carried_over: true, ..LookupResponse::default() });
    pin("lookup-was-down", LookupResponse { was_down: true, ..LookupResponse::default() });
    pin("probe", ProbeRequest { namespace: "ns".into(), pod_uid: "ui".into(), set: "web".into() });
    let answers = [
        ("probe-jobs", Answer::Jobs(0)),
        ("probe-error", Answer::Error("e".into())),
        ("probe-redirect", Answer::Redirect("ip".into())),
    ];
    for (name, answer) in answers {
        pin(name, ProbeResponse { answer: Some(answer), draining_since_ms: 1000 });
    }
    pin(
        "mark-draining",
        MarkDrainingRequest { namespace: "ns".into(), pod_uid: "ui".into(), set: "web".into() },
    );
    pin("mark-draining-response", MarkDrainingResponse {});
}

#[test]
fn enumerations_and_the_services_name_are_pinned() {
    let phases = [Phase::Applying, Phase::Draining, Phase::Restarting, Phase::Accepted, Phase::Refused];
    assert_eq!(phases.map(i32::from), [1, 2, 3, 4, 5]);
    assert_eq!([Method::Get, Method::Post, Method::Tcp].map(i32::from), [1, 2, 3]);
    assert_eq!(revision_hub_server::SERVICE_NAME, "sluice.hub.v1.RevisionHub");
}

#[test]
fn digest_is_pinned_and_covers_contents_paths_and_views() {
    assert_eq!(hex(&payload().digest), "04cbbfc7143d79db713ce01d568703d3ae4a88504d162a8a4be1adbc15efab12");
    assert!(payload().is_intact());
    let changes: [fn(&mut Payload); 4] = [
        |payload| payload.contents[0] = "One".into(),
        |payload| payload.views[0].files[0].path = "b".into(),
        |payload| payload.views[0].files[0].content = 1,
        |payload| payload.views.swap(0, 1),
    ];
    for change in changes {
        let mut changed = payload();
        change(&mut changed);
        assert!(!changed.is_intact(), "{changed:?}");
    }
    assert!(!Payload::new(Vec::new(), payload().views).is_intact());
}

#[test]
fn layout_is_pinned() {
    let views = vec![
        Modes::default(),
        Modes { mode: 0o440, files: [("$(a)".into(), 0o400)].into(), ..Modes::default() },
    ];
    let sets = vec![Set { name: "web".into(), revision: "re".into(), views }];
    let layout = Layout { hub: "hub:8443".into(), ready_port: Some(9), sets, runners: Vec::new() };
    let text = r#"{"hub":"hub:8443","readyPort":9,"sets":[{"name":"web","revision":"re","views":[{"mode":420},{"mode":288,"files":{"\u0024(a)":256}}]}]}"#;
    assert_eq!(layout.to_env().unwrap(), text);
    let from_a_later_webhook = text.replace(r#""hub":"#, r#""new":1,"hub":"#);
    assert_eq!(serde_json::from_str::<Layout>(&from_a_later_webhook).unwrap(), layout);

    let root = layout::ROOT.as_ref();
    let dirs = [layout::seed_dir(root, "web", 1), layout::view_dir(root, "web", 1)];
    assert_eq!(
        dirs.map(|dir| dir.display().to_string()),
        ["/sluice/seed/web/1", "/sluice/views/web/1/files"]
    );
    assert_eq!([layout::ENV, layout::POD_IP_ENV], ["SLUICE_LAYOUT", "SLUICE_POD_IP"]);
}
