//! `ReStart` of images that were pulled from a registry.

use std::fs;

use sluice_api::condition::Reason;

use super::*;
use crate::eviction::why_evicted;

fn pulling(image: &str, policy: &str) -> App {
    reads_at_start("web", 1).container(json!({"image": image, "imagePullPolicy": policy}))
}

fn code(pod: &Pod) -> String {
    let environment = fs::read_to_string(format!("/proc/{}/environ", pod.pid("main").unwrap())).unwrap();
    environment.split('\0').find_map(|variable| variable.strip_prefix("CODE=")).unwrap().to_owned()
}

#[test]
fn same_code_runs_whatever_the_pull_policy_or_reference_and_though_the_tag_has_moved() {
    let (ns, registry) = (Namespace::new("registry"), Registry::start());
    let tagged = registry.push_unique("web:1", "old");
    let pinned = format!("{}/web@{}", registry.address, registry.digest("web:1"));
    let set = ns.create_set("web", restarting(json!({"updateStrategy": {"maxUnavailable": 3}})));
    ns.apply(pulling(&tagged, "Always").pod("always"));
    ns.apply(pulling(&tagged, "IfNotPresent").pod("if-not-present"));
    ns.apply(pulling(&pinned, "IfNotPresent").pod("digest"));
    set.wait_ready(3);
    let before = ns.pods("");
    registry.push_unique("web:1", "new");

    for (restarts, content) in [(1, "v2"), (2, "v3")] {
        edit(&set, content);
        set.wait_ready(3);
        let after = ns.pods("");
        assert_eq!(identities(&after), identities(&before));
        for pod in after {
            assert_eq!(
                (&*code(&pod), &*loaded(&pod), pod.restarts()),
                ("old", content, restarts),
                "{}",
                pod.name()
            );
        }
    }
}

#[test]
fn registry_that_is_down_halts_without_blame_and_the_rollout_goes_on_once_it_is_back() {
    let (ns, mut registry) = (Namespace::new("registry-down"), Registry::start());
    let reference = registry.push_unique("web:1", "old");
    let set = ns.create_set("web", restarting(json!({})));
    for (name, policy) in [("first", "IfNotPresent"), ("second", "Always"), ("third", "Always")] {
        ns.apply(pulling(&reference, policy).pod(name));
    }
    set.wait_ready(3);
    registry.stop();

    edit(&set, "v2");
    let status = set.wait_reason(Reason::ImagePullFailed);
    assert_eq!((status.failed_revision, status.updated_replicas), (None, 1));
    assert_eq!(loaded(&ns.pod("first")), "v2");
    assert_eq!(image(&ns.pod("second")), reference);
    assert_eq!(loaded(&ns.pod("third")), "v1");

    registry.resume();
    set.wait_ready(3);
    assert!(ns.pods("").iter().all(|pod| loaded(pod) == "v2"));
}

/// A policy that forbids a change of image in one namespace, for as long as this value lives.
struct FixedImages(String);

impl FixedImages {
    const KINDS: [&str; 2] = ["validatingadmissionpolicies", "validatingadmissionpolicybindings"];

    fn enforce(ns: &Namespace) -> Self {
        let policy = json!({
            "matchConstraints": {
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
                "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]}],
            },
            "validations": [{
                "expression": "object.spec.containers[0].image == oldObject.spec.containers[0].image",
                "message": "images are fixed here",
            }],
        });
        let binding = json!({"policyName": ns.name, "validationActions": ["Deny"]});
        for (kind, spec) in Self::KINDS.into_iter().zip([policy, binding]) {
            let object = json!({"metadata": {"name": ns.name}, "spec": spec});
            api::post(&format!("/apis/admissionregistration.k8s.io/v1/{kind}"), &object).unwrap();
        }
        Self(ns.name.clone())
    }
}

impl Drop for FixedImages {
    fn drop(&mut self) {
        for kind in Self::KINDS {
            let _ = api::delete(&format!("/apis/admissionregistration.k8s.io/v1/{kind}/{}", self.0));
        }
    }
}

#[test]
fn policy_that_forbids_the_edit_makes_it_an_eviction_and_is_quoted() {
    let (ns, registry) = (Namespace::new("policy"), Registry::start());
    let (reference, _policy) = (registry.push_unique("web:1", "old"), FixedImages::enforce(&ns));
    let set = ns.create_set("web", restarting(json!({})));
    let before = deploy(&set, &pulling(&reference, "IfNotPresent")).remove(0);
    let change = json!([{"op": "replace", "path": "/spec/containers/0/image", "value": "other"}]);
    let dry_run = format!("{}?dryRun=All", ns.path::<Pod>(before.name()));
    until("the policy is in force", || api::patch(&dry_run, &change).is_err());

    edit(&set, "v2");
    set.wait_ready(1);
    let after = ns.pods("").remove(0);
    assert_ne!(after.uid(), before.uid());
    assert_eq!((&*loaded(&after), image(&after)), ("v2", &*reference));
    assert!(why_evicted(&ns).contains("images are fixed here"));
}
