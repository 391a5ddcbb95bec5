//! One change, one canary.

use super::*;

#[test]
fn bad_edit_of_a_shared_source_hurts_one_pod_of_the_set_that_can_spare_it() {
    let ns = adopted("shared");
    deploy_all(&ns, &[sharing("a", 1), sharing("b", 1), sharing("pair", 2)]);
    let (recorder, before) = (ns.record(), ns.pods(""));

    share(&ns, "crash");
    ns.set("pair").wait_reason(Reason::CrashLooping);
    for name in ["a", "b"] {
        let status = ns.set(name).wait_reason(Reason::CanaryFailed);
        assert!(status.is(Kind::Stalled) && message(&status).contains("has failed in the set pair"));
    }
    assert_eq!(identities(&ns.ready_pods("", 4)), identities(&before));
    let moments = recorder.moments();
    let mut uids: Vec<_> = moments.iter().flat_map(Moment::live_pods).map(Pod::uid).collect();
    uids.sort_unstable();
    uids.dedup();
    assert_eq!(uids.len(), before.len() + 1);

    let listing = ns.plugin(&["status", "-A"]).succeeds();
    let own: Vec<_> =
        listing.lines().filter_map(|it| it.strip_prefix(&ns.name)?.split_whitespace().next()).collect();
    assert_eq!(own, ["pair", "a", "b"], "{listing}");
    let metric = format!(
        r#"sluice_set_condition{{namespace="{}",name="a",condition="Stalled",reason="CanaryFailed"}} 1"#,
        ns.name
    );
    let page =
        || http::get(&format!("{}:8080", Service::Reconciler.pods()[0].ip()), "/metrics").unwrap().body;
    until("a metric names the set", || page().contains(&metric));

    share(&ns, "v2");
    ns.set("pair").wait_reason(Reason::Baking);
    for name in ["a", "b"] {
        let status =
            ns.set(name).wait("it waits for the bake", |it| message(it).contains("which bakes until"));
        assert_eq!(status.reason(Kind::Ready), Some(Reason::WaitingForCanary));
    }
    until("the metric has gone with the state", || !page().contains(&metric));
    ns.plugin(&["promote", "pair"]).succeeds();
    ["a", "b"].into_iter().for_each(|name| _ = ns.set(name).wait_reason(Reason::Baking));
}

#[test]
fn same_content_has_one_canary_across_namespaces_only_under_a_common_policy() {
    let both = [adopted("apart"), adopted("apart")];
    let patient = sharing("web", 1).annotation(names::BAKE_SECONDS, "3600");
    both.iter().for_each(|ns| deploy_all(ns, std::slice::from_ref(&patient)));
    both.iter().for_each(|ns| share(ns, "v2"));
    both.iter().for_each(|ns| _ = ns.set("web").wait_reason(Reason::Baking));

    let [first, second] = &both;
    let policy = Policy::create(&[first, second], json!({}));
    let baking = first.set("web").status().update_revision;
    share(first, "v3");
    first.set("web").wait("it bakes the next", |it| {
        it.update_revision != baking && it.reason(Kind::Ready) == Some(Reason::Baking)
    });
    share(second, "v3");
    let status = second.set("web").wait_reason(Reason::WaitingForCanary);
    assert!(
        message(&status)
            .contains(&format!("the set {}/web, under RolloutPolicy {}", first.name, policy.name))
    );

    first.plugin(&["pause", "web"]).succeeds();
    second.set("web").wait_reason(Reason::Baking);
    first.plugin(&["resume", "web"]).succeeds();
    first.set("web").wait_reason(Reason::WaitingForCanary);
    second.kubectl(&["delete", "deployment", "web"]).succeeds();
    first.set("web").wait_reason(Reason::Baking);
}
