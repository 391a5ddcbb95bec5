//! The entries of the two webhook configurations, as a function of the namespaces that hold a set. Every
//! field that the API server would default is spelt out, so that what it stores equals what is built here.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{
        MatchCondition, MutatingWebhook, RuleWithOperations, ServiceReference, ValidatingWebhook,
        WebhookClientConfig,
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
};
use kube::Resource;
use sluice_api::author::COMMANDS;
use sluice_api::names::{self, hook};
use sluice_api::workload::Kind;
use sluice_api::{ConfigMapSet, RolloutPolicy, command};

use crate::namespaces::Adopted;

pub const SERVICE: &str = "sluice-webhook";
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
/// The webhook needs its pods, so they never wait for the webhook.
pub const KUBE_SYSTEM: &str = "kube-system";
/// The first pod of an adopted workload waits in the webhook for its set.
const ADOPTING: Failure = Failure::Open { seconds: 10 };
/// How much of a match condition may be names. The API server takes 100,000 characters in all.
const LISTED_BYTES: usize = 90_000;

pub struct Plan<'a> {
    /// Sluice's own namespace.
    pub namespace: &'a str,
    pub url: Option<&'a str>,
    pub bundle: &'a str,
    /// Namespaces whose pods are never sent.
    pub excluded: &'a BTreeSet<String>,
    /// Namespaces that hold a set which a user wrote, each with its adopted workloads.
    pub holding: &'a BTreeMap<String, BTreeSet<Adopted>>,
}

#[derive(Clone, Copy)]
enum Failure {
    Closed,
    Open { seconds: i32 },
}

impl Plan<'_> {
    /// A new pod matches at most one of the pod entries. That of the namespaces with only written sets has no match
    /// condition, for which the API server would have to convert each pod.
    pub fn mutating(&self) -> Vec<MutatingWebhook> {
        let requires = format!(
            "has(object.metadata.annotations) && '{}' in object.metadata.annotations",
            names::REQUIRE
        );
        let pods = |name, failure, namespaces, match_conditions| {
            let entry = ValidatingWebhook {
                namespace_selector: Some(namespaces),
                object_selector: Some(selector([not_opted_out()])),
                match_conditions,
                ..self.entry(name, hook::MUTATE_POD, failure, rule("", "v1", "pods", &["CREATE"]))
            };
            mutating(entry, "IfNeeded")
        };
        let closed = self.closed();
        let unlisted = |more: &[&str]| {
            let names = self
                .excluded
                .iter()
                .map(String::as_str)
                .chain(closed.keys().copied())
                .chain(more.iter().copied());
            selector([requirement(NAMESPACE_NAME, "NotIn", names.collect::<BTreeSet<_>>())])
        };
        let unrequired = format!("request.namespace == '{KUBE_SYSTEM}' || !({requires})");
        let mut entries = vec![
            mutating(self.sets("default.sets", hook::MUTATE_SET), "Never"),
            pods(
                "required.pods",
                Failure::Closed,
                unlisted(&[KUBE_SYSTEM]),
                condition("requires-a-set", &requires),
            ),
            // This also covers a set and its pods applied together, before the set's namespace is listed.
            pods("other.pods", ADOPTING, unlisted(&[]), condition("requires-no-set", &unrequired)),
        ];
        let (plain, mixed): (BTreeMap<_, _>, BTreeMap<_, _>) =
            self.closed().into_iter().partition(|(_, adopted)| adopted.is_empty());
        if let Some(selected) = among(plain.keys().copied()) {
            entries.push(pods("selected.pods", Failure::Closed, selected, None));
        }
        if let Some(selected) = among(mixed.keys().copied()) {
            let is_adopted = is_of_any(mixed);
            entries.push(pods(
                "mixed.pods",
                Failure::Closed,
                selected.clone(),
                condition("not-adopted", &format!("!({is_adopted})")),
            ));
            entries.push(pods("adopted.pods", ADOPTING, selected, condition("adopted", &is_adopted)));
        }
        if let Some(selected) = self.selected() {
            // Applying a pod's manifest again would turn its references back.
            let rule = rule("", "v1", "pods", &["UPDATE"]);
            let reapplied = ValidatingWebhook {
                namespace_selector: Some(selected),
                object_selector: Some(selector([requirement(names::REPOINTED, "In", ["true"])])),
                side_effects: "None".into(),
                ..self.entry("reapplied.pods", hook::MUTATE_POD, Failure::Open { seconds: 2 }, rule)
            };
            entries.push(mutating(reapplied, "Never"));
        }
        let images = |pod| format!("({pod}.spec.containers + {pod}.spec.initContainers).map(c, c.image)");
        let reimaged = ValidatingWebhook {
            namespace_selector: Some(selector([requirement(NAMESPACE_NAME, "NotIn", [self.namespace])])),
            object_selector: Some(selector([requirement(names::RUNNERS, "In", ["true"])])),
            match_conditions: condition(
                "image-is-edited",
                &format!("{} != {}", images("object"), images("oldObject")),
            ),
            side_effects: "None".into(),
            ..self.entry(
                "reimaged.pods",
                hook::MUTATE_POD,
                Failure::Open { seconds: 2 },
                rule("", "v1", "pods", &["UPDATE"]),
            )
        };
        entries.push(mutating(reimaged, "Never"));
        let mut workloads = rule("apps", "v1", "", &["CREATE", "UPDATE"]);
        workloads.resources = Some(Kind::ROLLING.map(|kind| kind.resource().plural).into());
        let template = format!(
            "has(object.spec.template.metadata) && ({})",
            mentions_sluice("object.spec.template.metadata")
        );
        let annotated = ValidatingWebhook {
            namespace_selector: Some(selector([requirement(NAMESPACE_NAME, "NotIn", [self.namespace])])),
            match_conditions: condition(
                "mentions-sluice",
                &format!("{} || ({template})", mentions_sluice("object.metadata")),
            ),
            side_effects: "None".into(),
            ..self.entry(
                "annotated.workloads",
                hook::MUTATE_WORKLOAD,
                Failure::Open { seconds: 2 },
                workloads,
            )
        };
        entries.push(mutating(annotated, "Never"));
        entries.extend(self.commands().map(|entry| mutating(entry, "Never")));
        entries
    }

    /// Both fail open, so that an abort or a freeze works while the webhook is down.
    fn commands(&self) -> [ValidatingWebhook; 2] {
        let entry = |name, path, rule| ValidatingWebhook {
            side_effects: "None".into(),
            ..self.entry(name, path, Failure::Open { seconds: 2 }, rule)
        };
        let (group, version) = (ConfigMapSet::group(&()), ConfigMapSet::version(&()));
        let rule = |plural: &str| rule(&group, &version, plural, &["CREATE", "UPDATE"]);
        let keys: Vec<_> =
            command::VERBS.iter().map(|it| it.0).chain([COMMANDS]).map(|it| format!("'{it}'")).collect();
        let value = |of| {
            format!(
                "({of} != null && has({of}.metadata.annotations) && key in {of}.metadata.annotations ? {of}.metadata.annotations[key] : '')"
            )
        };
        let is_given = format!(
            "request.userInfo.username != '{}' && [{}].exists(key, {} != {})",
            self.reconciler(),
            keys.join(", "),
            value("object"),
            value("oldObject")
        );
        let policies =
            RuleWithOperations { scope: Some("Cluster".into()), ..rule(&RolloutPolicy::plural(&())) };
        [
            ValidatingWebhook {
                match_conditions: condition("gives-a-command", &is_given),
                ..entry("commanded.sets", hook::MUTATE_COMMAND, rule(&ConfigMapSet::plural(&())))
            },
            entry("validate.policies", hook::MUTATE_POLICY, policies),
        ]
    }

    fn reconciler(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, names::RECONCILER)
    }

    pub fn validating(&self) -> Vec<ValidatingWebhook> {
        let namespaces = RuleWithOperations {
            scope: Some("Cluster".into()),
            ..rule("", "v1", "namespaces", &["CREATE", "UPDATE"])
        };
        let labelled = ValidatingWebhook {
            match_conditions: condition("mentions-sluice", &mentions_sluice("object.metadata")),
            side_effects: "None".into(),
            ..self.entry(
                "labelled.namespaces",
                hook::VALIDATE_NAMESPACE,
                Failure::Open { seconds: 2 },
                namespaces,
            )
        };
        let mut entries = vec![self.sets("validate.sets", hook::VALIDATE_SET), labelled];
        if let Some(selected) = self.selected() {
            let guard = |name, path, rule| ValidatingWebhook {
                namespace_selector: Some(selected.clone()),
                ..self.entry(name, path, Failure::Open { seconds: 5 }, rule)
            };
            entries.push(ValidatingWebhook {
                object_selector: Some(selector([
                    requirement(names::INJECTED, "In", ["true"]),
                    not_opted_out(),
                ])),
                match_conditions: condition("not-terminating", "!has(oldObject.metadata.deletionTimestamp)"),
                ..guard("delete.guard", hook::GUARD_DELETE, rule("", "v1", "pods", &["DELETE"]))
            });
            // An object selector here would test the Eviction, not the pod.
            entries.push(guard(
                "evict.guard",
                hook::GUARD_EVICT,
                rule("", "v1", "pods/eviction", &["CREATE"]),
            ));
        }
        entries
    }

    fn selected(&self) -> Option<LabelSelector> {
        among(self.holding.keys().filter(|name| !self.excluded.contains(*name)).map(String::as_str))
    }

    /// The namespaces whose pods wait for the webhook, each with the workloads whose pods do not.
    fn closed(&self) -> BTreeMap<&str, &BTreeSet<Adopted>> {
        let all =
            self.holding.iter().filter(|(name, _)| !self.excluded.contains(*name) && *name != KUBE_SYSTEM);
        all.map(|(name, adopted)| (name.as_str(), adopted)).collect()
    }

    /// Sets are sent from every namespace, since the webhook checks their author's rights. Edits of metadata
    /// alone are not, so that an abort or the removal of a finalizer works while the webhook is down.
    /// Nor are the sets that the reconciler keeps, which it checks itself.
    fn sets(&self, name: &str, path: &str) -> ValidatingWebhook {
        let (group, version) = (ConfigMapSet::group(&()), ConfigMapSet::version(&()));
        let rule = rule(&group, &version, &ConfigMapSet::plural(&()), &["CREATE", "UPDATE"]);
        let changed =
            "oldObject == null || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec";
        let is_kept = format!(
            "request.userInfo.username == '{}' && has(object.metadata.labels) && '{}' in object.metadata.labels",
            self.reconciler(),
            names::ADOPTED
        );
        ValidatingWebhook {
            match_conditions: condition("spec-changes", &format!("!({is_kept}) && ({changed})")),
            side_effects: "None".into(),
            ..self.entry(name, path, Failure::Closed, rule)
        }
    }

    fn entry(&self, name: &str, path: &str, failure: Failure, rule: RuleWithOperations) -> ValidatingWebhook {
        let (policy, seconds) = match failure {
            Failure::Closed => ("Fail", 10),
            Failure::Open { seconds } => ("Ignore", seconds),
        };
        let service = ServiceReference {
            namespace: self.namespace.into(),
            name: SERVICE.into(),
            port: Some(443),
            path: Some(path.into()),
        };
        ValidatingWebhook {
            name: format!("{name}.sluice.dev"),
            client_config: WebhookClientConfig {
                ca_bundle: Some(ByteString(self.bundle.into())),
                service: self.url.is_none().then_some(service),
                url: self.url.map(|url| format!("{url}{path}")),
            },
            rules: Some(vec![rule]),
            failure_policy: Some(policy.into()),
            timeout_seconds: Some(seconds),
            admission_review_versions: vec!["v1".into()],
            side_effects: "NoneOnDryRun".into(),
            match_policy: Some("Equivalent".into()),
            namespace_selector: Some(LabelSelector::default()),
            object_selector: Some(LabelSelector::default()),
            match_conditions: None,
        }
    }
}

fn mutating(entry: ValidatingWebhook, reinvocation: &str) -> MutatingWebhook {
    MutatingWebhook {
        name: entry.name,
        client_config: entry.client_config,
        rules: entry.rules,
        failure_policy: entry.failure_policy,
        timeout_seconds: entry.timeout_seconds,
        admission_review_versions: entry.admission_review_versions,
        side_effects: entry.side_effects,
        match_policy: entry.match_policy,
        namespace_selector: entry.namespace_selector,
        object_selector: entry.object_selector,
        match_conditions: entry.match_conditions,
        reinvocation_policy: Some(reinvocation.into()),
    }
}

fn rule(group: &str, version: &str, resource: &str, operations: &[&str]) -> RuleWithOperations {
    RuleWithOperations {
        api_groups: Some(vec![group.into()]),
        api_versions: Some(vec![version.into()]),
        resources: Some(vec![resource.into()]),
        operations: Some(operations.iter().map(ToString::to_string).collect()),
        scope: Some("Namespaced".into()),
    }
}

fn condition(name: &str, expression: &str) -> Option<Vec<MatchCondition>> {
    Some(vec![MatchCondition { name: name.into(), expression: expression.into() }])
}

fn selector<const N: usize>(requirements: [LabelSelectorRequirement; N]) -> LabelSelector {
    LabelSelector { match_expressions: Some(requirements.into()), match_labels: None }
}

fn requirement(
    key: &str,
    operator: &str,
    values: impl IntoIterator<Item: Into<String>>,
) -> LabelSelectorRequirement {
    let values = Some(values.into_iter().map(Into::into).collect());
    LabelSelectorRequirement { key: key.into(), operator: operator.into(), values }
}

fn among<'a>(namespaces: impl Iterator<Item = &'a str>) -> Option<LabelSelector> {
    let names: Vec<_> = namespaces.collect();
    (!names.is_empty()).then(|| selector([requirement(NAMESPACE_NAME, "In", names)]))
}

/// Whether a label or an annotation of this metadata may be meant for Sluice, however it is spelt.
fn mentions_sluice(metadata: &str) -> String {
    let keys = |map| {
        format!(
            "(has({metadata}.{map}) && {metadata}.{map}.exists(key, key.matches('(?i)^s[luice]{{4,6}}[./]')))"
        )
    };
    format!("{} || {}", keys("annotations"), keys("labels"))
}

/// Whether the pod's controller is one of these workloads, or a ReplicaSet that is named after one.
fn is_of_any(workloads: BTreeMap<&str, &BTreeSet<Adopted>>) -> String {
    let mut list = String::new();
    for (namespace, (kind, name)) in
        workloads.into_iter().flat_map(|(namespace, all)| all.iter().map(move |it| (namespace, it)))
    {
        // Whoever may write a set can write its owner's name.
        let is_plain =
            name.len() <= 253 && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-.".contains(&it));
        if is_plain && list.len() < LISTED_BYTES {
            let kind = if *kind == Kind::Deployment { Kind::ReplicaSet } else { *kind };
            list += &format!("'{namespace}/{kind}/{name}',");
        }
    }
    let name = "it.kind == 'ReplicaSet' && it.name.contains('-') ? it.name.substring(0, it.name.lastIndexOf('-')) : it.name";
    format!(
        "has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(it, \
         request.namespace + '/' + it.kind + '/' + ({name}) in [{}])",
        list.trim_end_matches(',')
    )
}

fn not_opted_out() -> LabelSelectorRequirement {
    requirement(names::INJECT, "NotIn", ["false"])
}

#[cfg(test)]
mod tests {
    use kube::core::{Selector, SelectorExt};

    use super::*;

    #[derive(Clone, Copy, Debug)]
    enum Pod {
        Plain,
        Requiring,
        Adopted,
        OptedOut,
    }

    /// The failure policies of the entries that a new pod is sent to. Namespace `mixed` also has an adopted workload.
    fn policies(holding: &[&str], excluded: &[&str], namespace: &str, pod: Pod) -> Vec<String> {
        let adopted =
            |name| (name == "mixed").then(|| (Kind::Deployment, "web".into())).into_iter().collect();
        let holding = holding.iter().map(|&name| (name.into(), adopted(name))).collect();
        let excluded = excluded.iter().map(ToString::to_string).collect();
        let plan =
            Plan { namespace: "sluice", url: None, bundle: "", excluded: &excluded, holding: &holding };
        let selects = |selector: &Option<LabelSelector>, key: &str, value: &str| {
            Selector::try_from(selector.clone().unwrap())
                .unwrap()
                .matches(&[(key.into(), value.into())].into())
        };
        let holds = |condition: &MatchCondition| match condition.name.as_str() {
            "requires-a-set" => matches!(pod, Pod::Requiring),
            "requires-no-set" => !matches!(pod, Pod::Requiring) || namespace == KUBE_SYSTEM,
            "adopted" => matches!(pod, Pod::Adopted),
            "not-adopted" => !matches!(pod, Pod::Adopted),
            _ => false,
        };
        let inject = if matches!(pod, Pod::OptedOut) { "false" } else { "" };
        let entries = plan.mutating().into_iter().filter(|entry| {
            entry.name.ends_with(".pods.sluice.dev")
                && entry.match_conditions.iter().flatten().all(holds)
                && selects(&entry.namespace_selector, NAMESPACE_NAME, namespace)
                && selects(&entry.object_selector, names::INJECT, inject)
        });
        entries.filter_map(|entry| entry.failure_policy).collect()
    }

    #[test]
    fn pod_is_sent_at_most_once_and_fails_closed_only_where_it_needs_a_written_set() {
        let (holding, excluded) = (&["web", "mixed", KUBE_SYSTEM][..], &[KUBE_SYSTEM][..]);
        for (holding, excluded, namespace, pod, expected) in [
            (holding, excluded, "web", Pod::Plain, &["Fail"][..]),
            (holding, excluded, "web", Pod::Requiring, &["Fail"]),
            (holding, excluded, "web", Pod::OptedOut, &[]),
            (holding, excluded, "mixed", Pod::Plain, &["Fail"]),
            (holding, excluded, "mixed", Pod::Adopted, &["Ignore"]),
            (holding, excluded, "other", Pod::Plain, &["Ignore"]),
            (holding, excluded, "other", Pod::Adopted, &["Ignore"]),
            (holding, excluded, "other", Pod::Requiring, &["Fail"]),
            (holding, excluded, "other", Pod::OptedOut, &[]),
            (&[], excluded, "web", Pod::Plain, &["Ignore"]),
            (holding, excluded, KUBE_SYSTEM, Pod::Plain, &[]),
            (holding, excluded, KUBE_SYSTEM, Pod::Requiring, &[]),
            (holding, &[], KUBE_SYSTEM, Pod::Plain, &["Ignore"]),
            (holding, &[], KUBE_SYSTEM, Pod::Requiring, &["Ignore"]),
        ] {
            assert_eq!(policies(holding, excluded, namespace, pod), expected, "{namespace} {pod:?}");
        }
    }
}
