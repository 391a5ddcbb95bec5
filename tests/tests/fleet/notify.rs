//! Notifications, to a server of the test's own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::*;

struct Call {
    at: Instant,
    status: u16,
    body: Value,
}

/// It answers with the statuses in `script`, and with the last one from then on. Its Secret goes with it.
struct Receiver {
    secret: String,
    script: Arc<Mutex<Vec<u16>>>,
    calls: Arc<Mutex<Vec<Call>>>,
    server: Https,
}

const RETRY_AFTER: Duration = Duration::from_secs(3);

impl Receiver {
    fn start(secret: String, script: &[u16]) -> Self {
        let (script, calls) = (Arc::new(Mutex::new(script.to_vec())), Arc::<Mutex<Vec<Call>>>::default());
        let shared = (script.clone(), calls.clone());
        let server = Https::start(NODE_ADDRESS, move |call| {
            let mut script = shared.0.lock();
            let status = if script.len() > 1 { script.remove(0) } else { script[0] };
            let status = if call.uri().path() == "/hooks/s3cret" { status } else { 404 };
            shared.1.lock().push(Call {
                at: Instant::now(),
                status,
                body: serde_json::from_slice(call.body()).unwrap(),
            });
            let mut answer = ::http::Response::builder().status(status);
            if status == 429 {
                answer = answer.header("retry-after", RETRY_AFTER.as_secs());
            }
            answer.body("s3cret".into()).unwrap()
        });
        Self { secret, script, calls, server }
    }

    fn entry(&self, format: &str) -> Value {
        json!({"secretRef": {"name": self.secret}, "format": format})
    }

    fn publish(&self) {
        let keys = json!({"url": format!("https://{}/hooks/s3cret\n", self.server.address), "ca.crt": self.server.certificate});
        api::apply(None, SYSTEM, &secret(&self.secret, keys)).unwrap();
    }

    fn accepted(&self) -> Vec<Value> {
        self.calls.lock().iter().filter(|it| it.status == 200).map(|it| it.body.clone()).collect()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        let _ = api::delete(&format!("/api/v1/namespaces/{SYSTEM}/secrets/{}", self.secret));
    }
}

#[test]
fn alone_notifications_outlast_a_missing_secret_a_dead_receiver_and_the_leader_and_come_as_one() {
    let disruption = Disruption::begin();
    let ns = Namespace::new("notify");
    let slack = Receiver::start(format!("{}-slack", ns.name), &[429, 200]);
    let plain = Receiver::start(format!("{}-json", ns.name), &[503]);
    plain.publish();
    let policy = Policy::create(&[&ns], json!({"notify": [slack.entry("slack"), plain.entry("json")]}));
    let health = policy
        .wait("the Secret is missed", |it| it.conditions[0].reason == "ReceiverFailing")
        .conditions
        .remove(0);
    assert!(health.message.contains(&format!("{SYSTEM}/{}: it does not exist", slack.secret)), "{health:?}");

    assert!(ns.plugin(&["doctor"]).output().stdout.contains(&health.message));

    let cause = "<!channel> see <https://example.org|docs>";
    let sets = ["a", "b"].map(|name| running(&ns, name, 3600).0);
    for set in &sets {
        let patch = json!({"metadata": {"annotations": {"kubernetes.io/change-cause": cause}}, "spec": {"data": {"config": set.name}}});
        ns.kubectl(&[
            "patch",
            "cms",
            &set.name,
            "--type=merge",
            "--field-manager=ci",
            "-p",
            &patch.to_string(),
        ])
        .succeeds();
        set.wait_reason(Reason::Baking);
        ns.plugin(&["abort", &set.name]).succeeds();
        wait_back(set);
    }
    let is_failing =
        |it: &RolloutPolicyStatus| it.receivers[1].pending == 2 && it.receivers[1].error.is_some();
    let status = policy.wait("the dead receiver shows", is_failing);
    assert_eq!(status.receivers[1].error.as_deref(), Some("it answered 503 Service Unavailable"));

    disruption.restart(Service::Reconciler);
    policy.wait("the next leader has them", |it| it.receivers[0].pending == 2 && is_failing(it));
    let tried = plain.calls.lock().len();
    until("the next leader tries", || plain.calls.lock().len() > tried);
    *plain.script.lock() = vec![200];
    slack.publish();
    let status = policy.wait("all are delivered", |it| {
        it.receivers.iter().all(|it| it.pending == 0 && it.delivered_at.is_some())
    });
    assert_eq!(status.conditions[0].status, "True");
    sets.iter().for_each(|set| _ = set.wait("nothing is owed", |it| it.notices.is_empty()));

    let calls = slack.calls.lock();
    assert!(calls.len() == 2 && calls[1].at - calls[0].at >= RETRY_AFTER);
    let (text, shown) =
        (&calls[1].body["text"], calls[1].body["blocks"][0]["text"]["text"].as_str().unwrap());
    assert_eq!(*text, format!("Sluice: 2 Failed in {}", ns.name));
    assert!(
        shown.contains("&lt;!channel&gt;") && !shown.contains('<') && !shown.contains("https://"),
        "{shown}"
    );

    let [body] = &plain.accepted()[..] else { panic!("{:?}", plain.accepted()) };
    assert_eq!(body["notifications"].as_array().unwrap().len(), 2);
    let (first, failed) = (&body["notifications"][0], sets[0].status());
    let expected = [
        ("/event", json!("Failed")),
        ("/workloads", json!(["Deployment/a"])),
        ("/revision", json!(failed.failed_revision)),
        ("/cause", json!(failed.failure.unwrap().message)),
        ("/author/manager", json!("ci")),
        ("/author/cause", json!(cause)),
        ("/next", json!(format!("kubectl sluice status a -n {}", ns.name))),
    ];
    expected.iter().for_each(|(path, value)| assert_eq!(first.pointer(path), Some(value), "{first}"));
    assert!(!Service::Reconciler.logs().contains("s3cret"));
}

#[track_caller]
fn wait_back(set: &Set) {
    set.wait("its pod is back", |it| {
        it.failure.is_some() && it.rollout.as_ref().is_some_and(|it| it.going_back == 0)
    });
}
