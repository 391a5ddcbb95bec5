//! `PostHook`, `verify` and refusal.

use sluice_proto::v1::assignment::Effect;
use sluice_proto::v1::*;

use crate::app::{App, HANG};
use crate::hub::identity;
use crate::pod::{Pod, SOON, assignment};
use crate::until;

fn hook(calls: Vec<Call>) -> Option<Effect> {
    Some(Effect::PostHook(PostHook { calls, timeout_seconds: 600, ..Default::default() }))
}

fn reload(app: &App, number: u32, revision: &str) -> Assignment {
    assignment(number, revision, hook(vec![app.get("/reload")]))
}

pub fn verified(app: &App, timeout_seconds: u32, assignment: Assignment) -> Assignment {
    let body_contains = format!("on {}", assignment.revision);
    Assignment {
        verify: Some(Verify {
            call: Some(app.get("/v")),
            body_contains,
            timeout_seconds,
            ..Default::default()
        }),
        ..assignment
    }
}

fn ok(_: &str, content: &str) -> (u16, String) {
    (200, format!("on {content}"))
}

#[tokio::test]
async fn calls_run_in_order_on_the_new_files_and_cost_one_report() {
    let mut pod = Pod::new().await;
    let (mut plain, mut secure) = (App::closed(&pod), App::closed(&pod).on_loopback_only());
    secure.tls = Some(identity().0);
    plain.start(ok);
    secure.start(ok);
    let headers = vec![Header { name: "X-Key".into(), value: "k".into() }];
    let calls = vec![
        plain.get("/first?a=b"),
        Call { method: Method::Post.into(), headers, ..plain.get("//example.invalid/second") },
        Call { method: Method::Tcp.into(), ..plain.get("") },
        Call { tls: true, ..secure.get("/third") },
    ];
    let mut stream = pod.connect().await;
    stream.assign(&verified(&plain, 600, assignment(1, "B", hook(calls))));
    let report = stream.report().await;
    assert_eq!((report.phase(), report.verified), (Phase::Accepted, true));
    assert_eq!(plain.seen(), ["GET /first?a=b B", "POST //example.invalid/second \"k\" B", "GET /v B"]);
    assert_eq!(secure.seen(), ["GET /third B"]);
}

#[tokio::test]
async fn closed_port_is_reported_and_called_once_it_opens_even_by_the_next_agent() {
    let mut pod = Pod::new().await;
    let mut app = App::closed(&pod);
    let mut stream = pod.connect().await;
    stream.assign(&reload(&app, 1, "B"));
    let report = stream.report().await;
    assert_eq!(
        (report.phase(), &*report.reason, &*report.accepted_revision),
        (Phase::Applying, "PortClosed", "A")
    );

    let mut stream = pod.connect().await;
    app.start(ok);
    assert_eq!(stream.phase(Phase::Accepted).await.reason, "");

    let mut stream = pod.connect().await;
    stream.assign(&reload(&app, 1, "B"));
    stream.assign(&reload(&app, 2, "C"));
    assert_eq!(stream.report().await.accepted_revision, "C");
    assert_eq!(app.seen(), ["GET /reload B", "GET /reload C"]);
}

#[tokio::test]
async fn failing_hook_refuses_and_runs_on_the_restored_files() {
    for (status, confidential, quote) in
        [(500, false, "500: bad [31m line 2"), (500, true, "500"), (302, true, "302")]
    {
        let mut pod = Pod::new().await;
        let mut app = App::closed(&pod);
        app.start(move |_, content| {
            (if content == "B" { status } else { 204 }, "bad \x1b[31m\nline 2\n".into())
        });
        let mut stream = pod.connect().await;
        stream.assign(&Assignment { confidential, ..reload(&app, 1, "B") });
        let refusal = stream.report().await;
        assert_eq!((refusal.phase(), &*refusal.refused_revision), (Phase::Refused, "B"));
        assert_eq!(refusal.message, format!("GET /reload on port {} answered {quote}", app.port));
        assert_eq!((&*refusal.delivered_revision, &*pod.file()), ("A", "A"));

        stream.assign(&reload(&app, 2, "A"));
        let back = stream.report().await;
        assert_eq!((back.phase(), back.message), (Phase::Accepted, refusal.message));
        assert_eq!(app.seen(), ["GET /reload B", "GET /reload B", "GET /reload B", "GET /reload A"]);
    }
}

#[tokio::test]
async fn long_answer_is_cut_short() {
    let mut pod = Pod::new().await;
    let mut app = App::closed(&pod);
    app.start(|_, _| (500, "é".repeat(4 << 20)));
    let mut stream = pod.connect().await;
    stream.assign(&reload(&app, 1, "B"));
    let message = stream.phase(Phase::Refused).await.message;
    assert!(message.ends_with("éé...") && message.chars().count() < 320, "{message}");
}

#[tokio::test]
async fn hook_that_hangs_refuses_even_if_it_hangs_on_the_restored_files_too() {
    let mut pod = Pod::new().await;
    pod.config.patience.quiet = SOON;
    let mut app = App::closed(&pod);
    app.start(|_, _| (HANG, String::new()));
    let mut stream = pod.connect().await;
    let effect =
        Effect::PostHook(PostHook { calls: vec![app.get("/")], timeout_seconds: 1, ..Default::default() });
    stream.assign(&assignment(1, "B", Some(effect)));
    assert_eq!(stream.report().await.phase(), Phase::Applying);
    assert!(stream.phase(Phase::Refused).await.message.ends_with("got no answer within 1 s"));
    assert_eq!(pod.file(), "A");
}

#[tokio::test]
async fn newer_assignment_cancels_a_hook_and_runs_its_own() {
    for next in ["A", "C"] {
        let mut pod = Pod::new().await;
        let mut app = App::closed(&pod);
        app.start(|_, content| (if content == "B" { HANG } else { 200 }, String::new()));
        let mut stream = pod.connect().await;
        stream.assign(&reload(&app, 1, "B"));
        until("the hook is called", || !app.seen().is_empty()).await;

        stream.assign(&Assignment { set: "other".into(), ..assignment(1, "D", None) });
        assert_eq!(stream.report().await.set, "other");

        stream.assign(&reload(&app, 2, next));
        let report = stream.report().await;
        assert_eq!((report.phase(), &*report.accepted_revision), (Phase::Accepted, next));
        assert_eq!(app.seen(), ["GET /reload B".into(), format!("GET /reload {next}")]);
    }
}

#[tokio::test]
async fn corrected_settings_take_effect_within_the_assignment() {
    let mut pod = Pod::new().await;
    let mut app = App::closed(&pod);
    app.start(ok);
    let mut stream = pod.connect().await;
    let unknown = Call { port: 0, port_name: "admin".into(), ..app.get("/") };
    for (call, reason) in [(unknown, "PortUnknown"), (app.get("/a b\r\n"), "InvalidCall"), (app.get("/"), "")]
    {
        stream.assign(&assignment(1, "B", hook(vec![call])));
        assert_eq!(stream.report().await.reason, reason);
    }
    assert_eq!(app.seen(), ["GET / B"]);
}

#[tokio::test]
async fn wrong_answers_refuse_and_the_restored_files_are_not_verified() {
    let mut pod = Pod::new().await;
    let mut app = App::closed(&pod);
    app.start(|path, _| ok(path, "A"));
    let mut stream = pod.connect().await;
    stream.assign(&verified(&app, 1, reload(&app, 1, "B")));
    let report = stream.report().await;
    assert_eq!((report.phase(), &*report.reason), (Phase::Refused, "VerifyFailed"));
    assert!(report.message.ends_with("lacks \"on B\"; it answered 200: on A"), "{}", report.message);
    assert_eq!(app.seen().last().unwrap(), "GET /reload A");
}

#[tokio::test]
async fn accepted_revision_is_only_verified_and_a_closed_port_is_waited_for() {
    let mut pod = Pod::new().await;
    let mut app = App::closed(&pod);
    let mut stream = pod.connect().await;
    stream.assign(&verified(&app, 600, reload(&app, 0, "A")));
    stream.assign(&verified(&app, 600, reload(&app, 1, "A")));
    assert_eq!(stream.report().await.reason, "PortClosed");
    app.start(ok);
    assert!(stream.report().await.verified);
    assert_eq!(app.seen(), ["GET /v A"]);
}
