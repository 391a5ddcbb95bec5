//! Names of labels, annotations, containers and objects.

/// Label on revisions and pod statuses: the set that they belong to.
pub const SET: &str = "sluice.dev/set";
/// Label, `"true"`, on pods that the webhook has injected.
pub const INJECTED: &str = "sluice.dev/injected";
/// Label that opts a pod out when it is `"false"`.
pub const INJECT: &str = "sluice.dev/inject";
/// Label on an exclude list: the set that keeps it.
pub const EXCLUDE_LIST: &str = "sluice.dev/exclude-list";
/// Label on a copy of a source: the set that keeps it.
pub const COPY: &str = "sluice.dev/copy";
/// Label, `"true"`, on a pod that serves while its replacement starts, and the annotation with its
/// [`crate::pod::Detachment`].
pub const DETACHED: &str = "sluice.dev/detached";
/// Label, `"true"`, on a pod with no owner whose own references were changed, so that applying its manifest again
/// has to keep them.
pub const REPOINTED: &str = "sluice.dev/repointed";
/// Label on a pod that has runners, whose images follow the application's.
pub const RUNNERS: &str = "sluice.dev/runners";
/// Label, `"true"`, on a set that Sluice keeps for the workload that owns it.
pub const ADOPTED: &str = "sluice.dev/adopted";

/// Label on a namespace, or annotation on a workload or its pod template: `"true"` adopts, and `"false"` opts out.
pub const AUTO: &str = "sluice.dev/auto";
/// Annotation on a workload or its template: the sources that stay live. On a source it is `"true"`.
pub const IGNORE: &str = "sluice.dev/ignore";
/// Annotation on a workload or its template: the effect of its set.
pub const EFFECT: &str = "sluice.dev/effect";
/// Annotation on a workload or its template: the bake of its set's first step.
pub const BAKE_SECONDS: &str = "sluice.dev/bake-seconds";
/// Annotation: an adopted workload's `probationSeconds`.
pub const PROBATION_SECONDS: &str = "sluice.dev/probation-seconds";
/// Annotation: an adopted workload's `unhealthySeconds`.
pub const UNHEALTHY_SECONDS: &str = "sluice.dev/unhealthy-seconds";
/// Annotation: the `maxSizeChangePercent` of all an adopted workload's files.
pub const MAX_SIZE_CHANGE_PERCENT: &str = "sluice.dev/max-size-change-percent";
/// Annotation on a workload or its template: the policy whose strategy its set has.
pub const POLICY: &str = "sluice.dev/policy";
/// Label, `"true"`, on a policy that `kubectl sluice freeze` has made.
pub const FREEZE: &str = "sluice.dev/freeze";
/// Annotation on a workload or its template: `hold` keeps a changed checksum out of the template.
pub const CHECKSUMS: &str = "sluice.dev/checksums";
/// Annotation that the webhook writes on a workload: the checksums that were asked for and kept out.
pub const HELD: &str = "sluice.dev/held-checksums";
/// Annotation on the webhook configurations: the namespaces whose pods are never sent, separated by commas.
pub const EXCLUDED: &str = "sluice.dev/excluded-namespaces";
/// Annotation on the webhook's Deployment: an agent image and the architectures that it has, as JSON.
pub const AGENT_IMAGE: &str = "sluice.dev/agent-image";
/// Annotation by which a pod insists on sets: `web`, `web@2.0`, or several separated by commas.
pub const REQUIRE: &str = "sluice.dev/require";
/// Pod annotation holding a [`crate::pod::Injection`].
pub const INJECTION: &str = "sluice.dev/injection";
/// Pod annotation: each container's image as it was before the first restart in place.
pub const ORIGINAL_IMAGES: &str = "sluice.dev/original-images";

/// What the keys made by [`revision`] start with.
pub const REVISION_PREFIX: &str = "revision.sluice.dev/";

/// The init container that copies the starting revision.
pub const SEED_CONTAINER: &str = "sluice-seed";
/// The agent's container, unless `reloadSidecarConfig` names it otherwise.
pub const AGENT_CONTAINER: &str = "sluice-agent";
/// With a number, the name of a container that runs commands for one of the application's, and of its volume.
pub const RUNNER_PREFIX: &str = "sluice-run-";
/// In the tag of an image that was rewritten for a restart in place. It is the same image as before.
pub const RESTART_MARK: &str = "-sluice-";
/// What the names of the volumes that hold a pod's views start with. The view's number follows, counting
/// through the pod's sets in order.
pub const FILES_VOLUME: &str = "sluice-files-";
/// The ConfigMap, in each namespace that has a set, with the CAs that sign the hub's certificate.
pub const CA_BUNDLE: &str = "sluice-ca-bundle";
/// The key of the bundle in [`CA_BUNDLE`].
pub const CA_BUNDLE_KEY: &str = "ca.crt";
/// Both webhook configurations. It sorts before service meshes' injectors, so that they see the agent.
pub const WEBHOOK_CONFIGURATION: &str = "00-sluice";
/// The Secret with the webhook's serving certificate.
pub const WEBHOOK_TLS: &str = "sluice-webhook-tls";
/// The Secret with the hub's serving certificate.
pub const HUB_TLS: &str = "sluice-hub-tls";
/// The reconciler's lease, and its pods' `app.kubernetes.io/name`.
pub const RECONCILER: &str = "sluice-reconciler";
/// The audience of tokens shown to the hub.
pub const HUB_AUDIENCE: &str = "sluice.dev/hub";

/// The paths at which the webhook answers.
pub mod hook {
    pub const MUTATE_POD: &str = "/mutate-pod";
    pub const MUTATE_SET: &str = "/mutate-set";
    pub const MUTATE_COMMAND: &str = "/mutate-command";
    pub const MUTATE_POLICY: &str = "/mutate-policy";
    pub const MUTATE_WORKLOAD: &str = "/mutate-workload";
    pub const VALIDATE_NAMESPACE: &str = "/validate-namespace";
    pub const VALIDATE_SET: &str = "/validate-set";
    pub const GUARD_DELETE: &str = "/guard-delete";
    pub const GUARD_EVICT: &str = "/guard-evict";
}

/// The key of the pod label that holds the revision assigned by `set`. With `RollingUpdate` it is
/// also the key of the annotation on the workload's pod template.
pub fn revision(set: &str) -> String {
    format!("{REVISION_PREFIX}{set}")
}

/// The key of the pod annotation that holds a [`crate::pod::Assignment`].
pub fn assignment(set: &str) -> String {
    format!("assignment.sluice.dev/{set}")
}

/// The key of the pod annotation that holds a [`crate::pod::Restart`].
pub fn restart(set: &str) -> String {
    format!("restart.sluice.dev/{set}")
}

/// The first `digits` (at most 64) hex digits of the SHA-256 of `text`, for names that must be short.
pub fn short_hash(text: &str, digits: usize) -> String {
    use sha2::Digest;
    let mut hash = hex::encode(sha2::Sha256::digest(text));
    hash.truncate(digits);
    hash
}

/// The name of the status object of one pod and set. The UID keeps a StatefulSet's new pod from
/// inheriting its predecessor's object.
pub fn pod_status(set: &str, pod: &str, pod_uid: &str) -> String {
    let stem: String = format!("{pod}-{set}").chars().take(240).collect();
    format!("{}-{}", stem.trim_end_matches(['-', '.']), short_hash(&format!("{pod_uid}/{set}"), 8))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pod_status_name_is_pinned() {
        assert_eq!(pod_status("web", "web-0", "uid"), "web-0-web-8ec4771f");
    }

    #[test]
    fn longest_names_give_distinct_valid_status_names() {
        let pod = format!("{}.{}", "p".repeat(239), "q".repeat(13));
        let [a, b] = ["a", "b"].map(|set| pod_status(&set.repeat(63), &pod, "uid"));
        assert_ne!(a, b);
        assert!(a.len() <= 253 && !a.contains(".-"), "{a}");
    }
}
