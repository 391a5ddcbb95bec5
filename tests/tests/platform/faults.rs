//! The shared runtime under faults, with the syncer standing for all three services.

use rustix::process::Signal;
use sluice_tests::*;

use crate::{
    proxy::Proxy,
    site::{Site, published_bundle},
};

#[test]
fn swallowed_watch_is_noticed_and_resumed() {
    let site = Site::with(&[("syncer", json!({}))]);
    let proxy = Proxy::start();
    proxy.add_backend(&site.api_address());
    let _syncer = site.start_through(&proxy.address, "syncer", &[]);
    let [before, after] = ["before", "after"].map(Namespace::new);
    eventually("the syncer has started", || published_bundle(&site.home));
    before.apply(Set::manifest("web", json!({})));
    eventually("the watch works", || published_bundle(&before));

    proxy.swallow();
    // The syncer learns of sets from its watch alone.
    after.apply(Set::manifest("web", json!({})));
    eventually("the watch works again", || published_bundle(&after));
}

#[test]
fn frozen_leader_is_succeeded_and_a_stopped_one_releases_the_lease() {
    let site = Site::with(&[("syncer", json!({}))]);
    let path = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/sluice-syncer", site.home.name);
    let holder = || api::get(&path).unwrap().body["spec"]["holderIdentity"].take();
    let mut first = site.start("syncer", &["--pod-name=first"]);
    eventually("the first leads", || published_bundle(&site.home));
    let mut second = site.start("syncer", &["--pod-name=second"]);
    second.wait_ready();
    assert!(first.leads() && !second.leads());

    let writes = first.metric("sluice_syncer_writes_total");
    first.daemon.signal(Signal::STOP);
    // The frozen leader wakes to this event, and to a repair that is not its own to make.
    api::delete(&site.secret_path("sluice-hub-tls")).unwrap();
    eventually("the second has taken over", || site.secret("sluice-hub-tls", "tls.crt"));
    second.daemon.signal(Signal::STOP);
    api::delete(&site.secret_path("sluice-hub-tls")).unwrap();
    first.daemon.signal(Signal::CONT);
    until("the first has stepped down", || !first.leads());
    wait::holds(std::time::Duration::from_secs(2), "the first writes nothing", || {
        first.metric("sluice_syncer_writes_total") == writes
    });
    second.daemon.signal(Signal::CONT);
    assert_eq!(holder(), "second");

    first.daemon.signal(Signal::TERM);
    assert_eq!(eventually("the first has left", || first.daemon.exit_code()), 0);
    assert_eq!(holder(), "second");
    second.daemon.signal(Signal::TERM);
    assert_eq!(eventually("the second has left", || second.daemon.exit_code()), 0);
    assert_eq!(holder(), Value::Null);
}

#[test]
fn signal_turns_a_replica_unready_while_it_serves_and_a_second_one_aborts() {
    let site =
        Site::with(&[("webhook", json!({})), ("syncer", json!({"webhookUrl": "https://127.0.0.1:1"}))]);
    let _syncer = site.start("syncer", &[]);
    let address = format!("127.0.0.1:{}", free_port());
    let mut webhook =
        site.start("webhook", &[&format!("--address={address}"), "--shutdown-delay-seconds=600"]);
    webhook.wait_ready();

    webhook.daemon.signal(Signal::TERM);
    until("it is unready", || {
        webhook.get("/readyz").is_some_and(|response| response.body == "shutting down\n")
    });
    crate::site::handshake(&address, &site.secret("sluice-ca", "ca.crt").unwrap()).unwrap();
    webhook.daemon.signal(Signal::TERM);
    assert_eq!(eventually("it has left", || webhook.daemon.exit_code()), 1);
}
