//! Why one pod is not injected, or is not moving. The causes are tried in the order in which Sluice
//! meets them, and the first that applies is given.

use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;
use kube::core::Selector;
use sluice_api::condition::{Kind, Reason};
use sluice_api::spec::Activation;
use sluice_api::{ConfigMapSet, names, selector};
use sluice_rollout::pod::{self, Life, Membership, Pod};

use super::{Check, Severity};
use crate::revision::describe;
use crate::status::{PodLine, PodState, Report, State};

/// What no single set explains.
pub fn overview(raw: &core::Pod, sets: &[ConfigMapSet]) -> Vec<Check> {
    let pod = Pod::read(raw);
    let subject = format!("pod {}", pod.name);
    let gone = pod
        .sets
        .iter()
        .map(|set| &set.injected.name)
        .filter(|name| sets.iter().all(|set| set.name_any() != **name));
    let mut checks: Vec<_> = gone
        .map(|name| {
            Severity::Warning
                .on(&subject, format!("the set {name} has been deleted: the pod keeps its last files"))
        })
        .collect();
    if !sets.iter().any(|set| selector::matches(&set.spec.selector, &pod.labels)) {
        checks.push(Severity::Problem.on(subject, "no set in its namespace selects it"));
    }
    checks
}

pub fn diagnose(raw: &core::Pod, set: &ConfigMapSet, report: &Report) -> Check {
    let pod = Pod::read(raw);
    let membership = pod.membership(&report.name);
    let (verdict, message) = match (selector::matches(&set.spec.selector, &pod.labels), membership) {
        (false, _) => {
            let labels = Selector::try_from(set.spec.selector.clone())
                .map(|labels| labels.to_string())
                .unwrap_or_default();
            match membership {
                Some(_) => (
                    Severity::Warning,
                    format!("the pod no longer has the labels {labels}, so it keeps its last files"),
                ),
                None => (Severity::Skipped, format!("the pod does not have the labels {labels}")),
            }
        }
        (true, _) if report.workload.is_some() && membership.is_none_or(|it| it.injected.live) => {
            let workload = report.workload.as_deref().unwrap_or_default();
            (
                Severity::Warning,
                format!(
                    "not covered: the pod reads its sources live. If it is of {workload}, the next rollout replaces it"
                ),
            )
        }
        (true, None) => (Severity::Problem, format!("not injected: {}", not_injected(&pod, set))),
        (true, Some(membership)) => injected(&pod, membership, set, report),
    };
    verdict.on(format!("set {}", report.name), message)
}

fn not_injected(pod: &Pod, set: &ConfigMapSet) -> String {
    let is_listed = |name: &Option<String>| {
        name.as_ref().is_none_or(|name| pod.containers.iter().any(|c| c.name == *name))
    };
    if pod.labels.get(names::INJECT).is_some_and(|value| value == "false") {
        format!("the pod opts out with the label {}=false. Remove it from the pod template", names::INJECT)
    } else if set.spec.effect_policy.kind.activation() != Activation::Replacement
        && !set.spec.finds_its_mounts()
        && !set.spec.containers.iter().any(|mount| is_listed(&mount.name))
    {
        "it has none of the containers that spec.containers names. Correct the names, then replace the pod"
            .into()
    } else if set.creation_timestamp().is_some_and(|created| pod.created <= created.0) {
        format!(
            "the pod is older than the set. Replace it; the annotation {} makes pods wait for their set",
            names::REQUIRE
        )
    } else {
        "when it was created, it lacked the labels, or the webhook was not asked or had not seen the set. Replace it".into()
    }
}

fn injected(pod: &Pod, membership: &Membership, set: &ConfigMapSet, report: &Report) -> (Severity, String) {
    match pod.life {
        Life::Serving | Life::Detached => {}
        Life::RunsToCompletion => {
            return (
                Severity::Ok,
                "the pod runs to completion, so it keeps the revision that it started on".into(),
            );
        }
        Life::Terminating | Life::Finished => {
            return (Severity::Ok, "the pod is terminating or finished, so it does not move".into());
        }
    }
    let Some(PodLine { revision, state, message, .. }) =
        report.pods.iter().find(|line| line.name == pod.name)
    else {
        return (
            Severity::Skipped,
            "the pod is injected, but you may not list pods and their ConfigMapSetPodStatuses".into(),
        );
    };
    let runs = describe(revision.id, &revision.custom_version);
    let detail = if message.is_empty() { String::new() } else { format!(": {message}") };
    let is_updated = report.update.as_ref().is_some_and(|update| update.id == revision.id);
    let condition =
        |kind, reason| set.status.as_ref().filter(|it| it.reason(kind) == Some(reason))?.condition(kind);
    let failing = condition(Kind::PodsHealthy, Reason::PodsFailing);
    let crashing = pod.containers.iter().find(|it| it.restarts > 0 && it.state == pod::State::Crashed);
    if let (Some(container), Some(_)) = (crashing, failing) {
        let exit =
            container.exit.as_ref().map(|exit| format!(" with exit code {}", exit.code)).unwrap_or_default();
        return (
            Severity::Problem,
            format!("the pod has {runs}, and its container {} keeps crashing{exit}", container.name),
        );
    }
    if let (PodState::Disconnected, Some(refused)) =
        (state, condition(Kind::AgentsConnected, Reason::ReportsRefused))
    {
        return (Severity::Problem, refused.message.clone());
    }
    match state {
PodState::Refused => (Severity::Problem, format!("the pod refused {runs}{detail}")),
        PodState::Disconnected => (
            Severity::Problem,
            "its agent is not connected to the hub, so it is passed over: look at the agent's log, and at NetworkPolicies".into(),
        ),
        PodState::Replacing if report.state == State::Stalled => {
            (Severity::Problem, format!("the pod runs {runs} and {message}. {}: {}", report.reason, report.message))
        }
        PodState::Replacing => (Severity::Ok, format!("the pod runs {runs} and {message}")),
        PodState::Draining | PodState::Restarting | PodState::Applying => {
            (Severity::Ok, format!("the pod is moving to {runs}, and is {}{detail}", format!("{state:?}").to_lowercase()))
        }
        PodState::Starting | PodState::Unready => {
            let unready: Vec<_> = pod.containers.iter().filter(|c| !c.ready).map(|c| c.name.as_str()).collect();
            let cause = if unready.is_empty() { String::new() } else { format!(" (container {})", unready.join(", ")) };
            let verdict = if failing.is_some() && *state == PodState::Unready { Severity::Problem } else { Severity::Warning };
(verdict, format!("the pod has {runs} but is not Ready{cause}, so it does not count as updated"))
        }
        PodState::Running if report.workload.is_some() && membership.injected.shape.is_empty() => {
            (Severity::Warning, format!("the pod runs {runs}, and reads a source live that was missing when it was created"))
        }
        PodState::Running if membership.injected.shape != set.spec.shape() => {
            (Severity::Warning, format!("the pod runs {runs} with the mounts and effect of an earlier spec: replace it"))
        }
        PodState::Running if is_updated && report.state != State::Stalled => {
            (Severity::Ok, format!("the pod runs the newest revision, {runs}"))
        }
        PodState::Running => {
            let verdict = if report.state == State::Stalled { Severity::Problem } else { Severity::Ok };
            (verdict, format!("the pod stays on {runs}: {}", held(pod, membership, set, report)))
        }
    }
}

fn held(pod: &Pod, membership: &Membership, set: &ConfigMapSet, report: &Report) -> String {
    let strategy = &set.spec.update_strategy;
    let version = report.update.as_ref().map(|update| &update.custom_version);
    let summary = format!("{}: {}", report.reason, report.message);
    match &membership.pin {
        _ if matches!(report.state, State::Stalled | State::Pending) => summary,
        Some(pin) if Some(pin) != version => {
            format!("its annotation {} pins it to version {pin}", names::REQUIRE)
        }
        _ if !strategy.pod_names.is_empty() && !strategy.pod_names.contains(&pod.name) => {
            "it is not in spec.updateStrategy.podNames".into()
        }
        _ if report.reason == Reason::PartitionHeld.as_str() => {
            format!("spec.updateStrategy.partition is {}: lower it to move more pods", strategy.partition)
        }
        _ if strategy.last.as_ref().is_some_and(|last| selector::matches(last, &pod.labels)) => {
            format!("spec.updateStrategy.last makes it move after all others. {summary}")
        }
        _ => format!("its turn has not come. {summary}"),
    }
}
