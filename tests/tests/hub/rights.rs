//! P9: a token gives a pod its own revisions, and nothing else.

use sluice_api::names::HUB_AUDIENCE;
use sluice_proto::v1::revision_hub_client::RevisionHubClient;
use sluice_proto::v1::{AdoptsRequest, LookupRequest, MarkDrainingRequest, ProbeRequest, ReadSourcesRequest};
use tonic::Code;

use super::client::{Stream, bearing, connect, token, token_for, wanting};
use super::*;

#[test]
fn pods_and_sets_of_the_same_names_get_only_their_own_namespaces_files() {
    let namespaces = [Namespace::new("hub-own"), Namespace::new("hub-own")];
    let sets = namespaces.each_ref().map(|ns| set_of(ns, "web", &ns.name));
    let pods = namespaces.each_ref().map(|ns| idle_pod(ns, "web", "web"));

    let mut first = Stream::greeting(&pods[0], "web");
    assert_eq!(first.delivery(), ("web".into(), namespaces[0].name.clone()));
    sets[0].wait_report("web", "the Hello is recorded", |report| report.hub.is_some());
    assert_eq!(sets[1].reports(), []);
    assert_eq!(Stream::greeting(&pods[1], "web").delivery(), ("web".into(), namespaces[1].name.clone()));
}

#[test]
fn asking_for_or_reporting_on_a_set_that_the_pod_lacks_ends_the_stream() {
    let (ns, elsewhere) = (Namespace::new("hub-foreign"), Namespace::new("hub-foreign"));
    let foreign = [set_of(&ns, "db", "the neighbour's"), set_of(&elsewhere, "vault", "a stranger's")];
    set_of(&ns, "web", "its own");
    idle_pod(&ns, "db", "db");
    let pod = idle_pod(&ns, "web", "web");

    for name in ["db", "vault", &format!("{}/vault", elsewhere.name), ""] {
        assert_eq!(Stream::greeting(&pod, name).ending().code(), Code::PermissionDenied, "{name}");
        let mut stream = Stream::greeting(&pod, "web");
        assert_eq!(stream.delivery().1, "its own");
        stream.report(wanting(name));
        assert_eq!(stream.ending().code(), Code::PermissionDenied, "{name}");
    }
    assert!(foreign.iter().all(|set| set.reports().is_empty()));
}

#[test]
fn report_that_names_another_revision_neither_fetches_it_nor_speaks_for_another_pod() {
    let ns = Namespace::new("hub-claim");
    let (web, db) = (set_of(&ns, "web", "its own"), set_of(&ns, "db", "the neighbour's"));
    let (pod, _sibling) = (idle_pod(&ns, "web", "web-1"), idle_pod(&ns, "web", "web-2"));
    let mut stream = Stream::greeting(&pod, "web");
    assert_eq!(stream.delivery().1, "its own");

    let foreign = db.status().current_revision.unwrap();
    stream.report(sluice_proto::v1::Report { assigned_revision: foreign.to_string(), ..wanting("web") });
    web.wait_report("web-1", "the claim is recorded", |report| report.assigned_revision == Some(foreign));
    assert_eq!(web.reports().len(), 1);
    ns.delete::<Pod>("web-1");
    assert_eq!(stream.ending().code(), Code::PermissionDenied);
}

#[test]
fn only_the_webhooks_account_may_make_the_webhooks_calls() {
    let ns = Namespace::new("hub-calls");
    let set = set_of(&ns, "web", "v1");
    let pod = idle_pod(&ns, "web", "web");
    ns.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "sluice-webhook"}}));
    let mut hub = RevisionHubClient::new(connect());
    let (namespace, pod_uid) = (ns.name.clone(), pod.uid().to_owned());
    let lookup = LookupRequest { namespace: namespace.clone(), set: "web".into(), ..Default::default() };
    let probe = ProbeRequest { namespace: namespace.clone(), pod_uid: pod_uid.clone(), set: "web".into() };
    let mark = MarkDrainingRequest { namespace, pod_uid, set: "web".into() };

    let namesake = token_for(&ns.name, "sluice-webhook", HUB_AUDIENCE, None);
    for token in [token(&pod), namesake, token_for(SYSTEM, "sluice-syncer", HUB_AUDIENCE, None)] {
        let refusals = [
            block_on(hub.lookup(bearing(&token, lookup.clone()))).unwrap_err(),
            block_on(hub.probe(bearing(&token, probe.clone()))).unwrap_err(),
            block_on(hub.mark_draining(bearing(&token, mark.clone()))).unwrap_err(),
            block_on(hub.adopts(bearing(&token, AdoptsRequest::default()))).unwrap_err(),
            block_on(hub.read_sources(bearing(&token, ReadSourcesRequest::default()))).unwrap_err(),
        ];
        assert_eq!(refusals.map(|refusal| refusal.code()), [Code::PermissionDenied; 5]);
    }
    assert_eq!(block_on(hub.lookup(lookup.clone())).unwrap_err().code(), Code::Unauthenticated);
    let webhook = token_for(SYSTEM, "sluice-webhook", HUB_AUDIENCE, None);
    let found = block_on(hub.lookup(bearing(&webhook, lookup))).unwrap().into_inner();
    assert_eq!(found.revision.parse().ok(), set.status().current_revision);
}

#[test]
fn token_for_another_audience_or_of_no_pod_is_refused() {
    let ns = Namespace::new("hub-tokens");
    set_of(&ns, "web", "v1");
    let pod = idle_pod(&ns, "web", "web");
    let bound = |audience| token_for(&ns.name, "default", audience, Some(&pod));
    for (case, token, code) in [
        ("the API server's", bound("https://kubernetes.default.svc.cluster.local"), Code::Unauthenticated),
        ("another service's", bound("vault"), Code::Unauthenticated),
        ("unbound", token_for(&ns.name, "default", HUB_AUDIENCE, None), Code::PermissionDenied),
        ("not a token", "banana".into(), Code::Unauthenticated),
        ("too long", "x".repeat(17 << 10), Code::Unauthenticated),
    ] {
        assert_eq!(Stream::open(&token).unwrap_err().code(), code, "{case}");
    }
    Stream::open(&bound(HUB_AUDIENCE)).unwrap();
}

#[test]
fn deleted_pod_loses_its_stream_and_its_token_even_if_another_takes_its_name() {
    let ns = Namespace::new("hub-deleted");
    set_of(&ns, "web", "v1");
    let pod = idle_pod(&ns, "web", "web");
    let (kept, mut stream) = (token(&pod), Stream::greeting(&pod, "web"));
    stream.delivery();

    ns.delete::<Pod>("web");
    assert_eq!(stream.ending().code(), Code::PermissionDenied);
    let successor = idle_pod(&ns, "web", "web");
    // The API server remembers a good review for some seconds.
    let refusal = eventually("the token is refused", || Stream::open(&kept).err());
    assert_eq!(refusal.code(), Code::Unauthenticated);
    assert_eq!(Stream::greeting(&successor, "web").delivery().1, "v1");
}
