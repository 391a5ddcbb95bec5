//! Evicted pods whose replacements are refused.

use super::*;

#[test]
fn refused_replacement_costs_one_pod_and_stalls_the_set_until_the_refusal_ends() {
    let ns = Namespace::new("not-replaced");
    let set = ns.create_set("web", evicting(json!({})));
    deploy(&set, &reads_at_start("web", 2));
    limit(&ns, "pods", 0);
    let recorder = ns.record();

    let update = edited(&set, "v2");
    let status = set.wait("the set says that the pod was not replaced", |status| {
        assert!(!ns.pods("").is_empty(), "a second pod was evicted");
        status.condition(Kind::Ready).unwrap().reason == "PodNotReplaced"
            && message(status).contains("exceeded quota")
    });
    assert!(status.is(Kind::Stalled) && status.failed_revision.is_none(), "{status:?}");
    wait::holds(
        WATCH,
        "the other pod is left alone",
        || matches!(&ns.pods("")[..], [pod] if pod.is_ready() && pod.revision("web") != update),
    );

    lift_pod_limit(&ns, 2);
    set.wait_ready(2);
    let started_on: Vec<_> = first_seen(&recorder)[2..].iter().map(|pod| pod.revision("web")).collect();
    assert_eq!(started_on, [update, update]);
    assert_eq!(fewest_ready(&recorder), 1);
    assert!(ns.pods("").iter().all(|pod| loaded(pod) == "v2"));
}

#[test]
fn replacement_that_is_refused_while_the_old_pod_terminates_gets_the_due_revision_at_its_retry() {
    let ns = Namespace::new("replaced-late");
    let set = ns.create_set("web", evicting(json!({"updateStrategy": {"partition": 1}})));
    // A terminating pod counts against the quota.
    let slow = json!({"lifecycle": {"preStop": {"exec": {"command": ["sleep", "2"]}}}});
    deploy(&set, &reads_at_start("web", 2).container(slow).spec(json!({"terminationGracePeriodSeconds": 4})));
    limit(&ns, "pods", 2);
    let recorder = ns.record();

    let update = edited(&set, "v2");
    assert!(ns.wait_event("FailedCreate").contains("exceeded quota"));
    let replacement = eventually("the retry is admitted", || first_seen(&recorder).into_iter().nth(2));
    assert_eq!(replacement.revision("web"), update, "the replacement starts on the due revision");

    set.wait_ready(1);
    assert_eq!(loaded(&ns.pod(replacement.name())), "v2");
    assert_eq!((first_seen(&recorder).len(), fewest_ready(&recorder)), (3, 1));
}
