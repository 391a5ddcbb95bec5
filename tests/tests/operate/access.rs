//! Analyses against servers that ask for credentials, or have only part of the data.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use sluice_api::condition::Reason;
use sluice_api::status::Verdict;
use sluice_tests::*;

use crate::version;

fn asking(prometheus: Value) -> Value {
    json!({"updateStrategy": {"analysis": [{"name": "errors", "prometheus": prometheus, "max": 1, "intervalSeconds": 1}]}})
}

#[track_caller]
fn wait_held(set: &Set, why: &str) {
    let status = set.wait(why, |status| status.analysis.iter().any(|it| it.message.contains(why)));
    assert_eq!(status.analysis[0].verdict, Verdict::Inconclusive);
    assert_ne!(status.current_revision, status.update_revision);
}

/// Answers as Mimir does about tenants, and as Thanos does with a store down. Returns false for the request to stop.
fn answer(mut stream: TcpStream) -> bool {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let Some(length) = header("content-length") else { return false };
    let mut form = String::new();
    reader.take(length.parse().unwrap()).read_to_string(&mut form).unwrap();
    let zero = json!({"resultType": "vector", "result": [{"metric": {}, "value": [1, "0"]}]});
    let (code, body) = match (header("authorization"), header("x-scope-orgid")) {
        (Some("Bearer right-token"), Some("shop")) if form.contains("partial&") => {
            (200, json!({"status": "success", "data": zero, "warnings": ["store-1: connection refused"]}))
        }
        (Some("Bearer right-token"), Some("shop")) => (200, json!({"status": "success", "data": zero})),
        (Some(given), Some(_)) => (400, json!({"status": "error", "error": format!("{given} is not known")})),
        _ => (401, json!("no org id")),
    };
    let body = body.to_string();
    write!(stream, "HTTP/1.1 {code} \r\ncontent-length: {}\r\n\r\n{body}", body.len()).is_ok()
}

#[test]
fn sets_secret_gives_a_token_and_a_tenant_and_a_partial_answer_holds_the_step() {
    let ns = Namespace::new("access");
    let set = ns.create_set("web", json!({}));
    ns.deploy(&App::new("web", 1));
    let _turn = Prometheus::reserve();
    let listener = TcpListener::bind(Prometheus::address()).unwrap();
    let server = thread::spawn(move || listener.incoming().all(|stream| answer(stream.unwrap())));
    let recorder = ns.record();

    set.patch(asking(json!({"query": "partial"})));
    set.patch(version("v2"));
    wait_held(&set, "401 Unauthorized");
    set.patch(asking(json!({"query": "partial", "secretName": "metrics"})));
    wait_held(&set, "metrics: it does not exist");
    ns.apply(secret("metrics", json!({"token": "wrong-token", "header.X-Scope-OrgID": "shop"})));
    wait_held(&set, "Bearer *** is not known");
    ns.apply(secret("metrics", json!({"token": "right-token\n", "header.X-Scope-OrgID": "shop\n"})));
    wait_held(&set, "the answer is partial: store-1");
    set.patch(asking(json!({"query": "whole", "secretName": "metrics"})));
    set.wait_reason(Reason::RolledOut);

    let seen = format!("{:?}{:?}{}", recorder.moments(), ns.events(), Service::Reconciler.logs());
    assert!(!seen.contains("wrong-token") && !seen.contains("right-token"));
    drop(TcpStream::connect(Prometheus::address()));
    assert!(!server.join().unwrap());
}

#[test]
fn alone_reconcilers_secret_gives_a_password_and_a_ca_and_is_not_mixed_with_a_sets() {
    const HASH_OF_OPEN_SESAME: &str = "$2b$04$8S0h7Hf5alpxyiDMFDi.Ge1rAkJrynu.S.DZW1g7tCWjs90nYDWHK";
    let disruption = Disruption::begin();
    let (directory, address) = (tempfile::tempdir().unwrap(), format!("{NODE_ADDRESS}:{}", free_port()));
    let issued = rcgen::generate_simple_self_signed([NODE_ADDRESS.to_owned()]).unwrap();
    let web = json!({"tls_server_config": {"cert_file": "crt", "key_file": "key"}, "basic_auth_users": {"sluice": HASH_OF_OPEN_SESAME}});
    let files = [
        ("crt", issued.cert.pem()),
        ("key", issued.signing_key.serialize_pem()),
        ("web", web.to_string()),
        ("config", "{}".into()),
    ];
    files.iter().for_each(|(name, text)| std::fs::write(directory.path().join(name), text).unwrap());
    let paths = [("config.file", "config"), ("web.config.file", "web"), ("storage.tsdb.path", "data")];
    let [config, web, data] =
        paths.map(|(flag, name)| format!("--{flag}={}/{name}", directory.path().display()));
    let _prometheus =
        Daemon::start("prometheus", &[&config, &web, &data, &format!("--web.listen-address={address}")]);

    let ns = Namespace::new("password");
    let values =
        [format!("--set=prometheusUrl=https://{address}"), format!("--set=prometheusSecret={}", ns.name)];
    let chart = [
        "template",
        "charts/sluice-reconciler",
        "--show-only=templates/deployment.yaml",
        &values[0],
        &values[1],
    ];
    let pointer = "/spec/template/spec/containers/0/args";
    let args = api::documents(&Program::new("helm").args(&chart).succeeds())[0].pointer(pointer).cloned();
    disruption.patch(Service::Reconciler, json!([{"op": "replace", "path": pointer, "value": args}]));
    let share = |data| api::apply(None, SYSTEM, &secret(&ns.name, data)).unwrap();

    let set = ns.create_set("web", asking(json!({"query": "0"})));
    ns.deploy(&App::new("web", 1));
    share(json!({"username": "sluice", "password": "open sesame"}));
    set.patch(version("v2"));
    wait_held(&set, "no CA to trust");
    share(json!({"ca.crt": files[0].1, "username": "sluice", "password": "wrong"}));
    wait_held(&set, "401 Unauthorized");
    ns.apply(secret("own", json!({"header.X-Scope-OrgID": "another"})));
    set.patch(asking(json!({"query": "0", "secretName": "own"})));
    wait_held(&set, "remove prometheus.secretName");
    share(json!({"ca.crt": files[0].1, "username": "sluice", "password": "open sesame\n"}));
    set.patch(asking(json!({"query": "0"})));
    set.wait_reason(Reason::RolledOut);
    api::delete(&format!("/api/v1/namespaces/{SYSTEM}/secrets/{}", ns.name)).unwrap();
}
