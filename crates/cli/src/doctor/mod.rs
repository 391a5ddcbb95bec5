//! `doctor`: a list of checks, each sound, doubtful, broken, or skipped for lack of a right. It changes
//! nothing: its one write is a dry run.

mod architectures;
mod certificates;
mod detached;
mod installation;
mod pod;

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde::Serialize;
use sluice_api::condition::Reason;
use sluice_api::policy::HEALTHY;
use sluice_api::{ConfigMapSet, RolloutPolicy, selector, workload};

use crate::args::{self, Target};
use crate::cluster::Cluster;
use crate::screen::{self, BAD, BUSY, FAINT, GOOD, paint, text};
use crate::status::{Details, Report, State};
use crate::{freeze, target};

#[derive(Serialize, Debug)]
struct Check {
    verdict: Severity,
    subject: String,
    message: String,
}

#[derive(Serialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Ok,
    Warning,
    Problem,
    Skipped,
}

impl Severity {
    fn on(self, subject: impl Into<String>, message: impl Into<String>) -> Check {
        Check { verdict: self, subject: subject.into(), message: message.into() }
    }
}

pub async fn run(cluster: &Cluster, args: &args::Doctor) -> Result<bool> {
    let sets = cluster.sets(args.all_namespaces).await;
    let detached = detached::check(cluster, args.all_namespaces, sets.as_deref().unwrap_or_default()).await;
    // An uninstall may have left some.
    if let (Err(_), Ok(left @ [_, ..])) = (&sets, detached.as_deref()) {
        screen::show(args.output.format, &left, |checks| words(checks))?;
    }
    let sets = sets?;
    let namespaces: BTreeSet<_> = sets.iter().filter_map(ResourceExt::namespace).collect();
    let written = sets
        .iter()
        .filter(|set| !workload::is_adopted(&set.metadata))
        .filter_map(ResourceExt::namespace)
        .collect();
    let mut checks =
        installation::check(cluster, args.sluice_namespace.as_deref(), &namespaces, &written).await?;
    checks.extend(detached?);
    let policies =
        if args.all_namespaces { cluster.policies().await? } else { cluster.policies_here().await? };
    checks.extend(policies.iter().filter(|it| it.spec.frozen || !freeze::is_ours(it)).map(policy));
    match &args.pod {
        None if sets.is_empty() => checks.push(Severity::Skipped.on("sets", "there are none here")),
        None => checks.extend(sets.iter().flat_map(set)),
        Some(Target::Workload(kind, name)) => {
            checks.extend(target::sets_of(cluster, *kind, name).await?.iter().flat_map(set))
        }
        Some(Target::Named(name)) => {
            let pod: Pod = cluster.api().get_opt(name).await?.with_context(|| {
                format!(
                    "the namespace {} has no pod {name}: without a name, doctor checks the sets",
                    cluster.namespace
                )
            })?;
            checks.extend(pod::overview(&pod, &sets));
            for set in &sets {
                let concerns = selector::matches(&set.spec.selector, pod.labels());
                let details = if concerns {
                    Details::read(cluster, &set.name_any()).await?
                } else {
                    Details::default()
                };
                checks.push(pod::diagnose(&pod, set, &Report::new(set, &details, None)));
            }
        }
    }
    screen::show(args.output.format, &checks, |checks| words(checks))?;
    Ok(checks.iter().all(|check| check.verdict != Severity::Problem))
}

fn policy(policy: &RolloutPolicy) -> Check {
    let subject = format!("policy {}", policy.name());
    let status =
        policy.status.as_ref().filter(|it| Some(it.observed_generation) == policy.metadata.generation);
    match status.and_then(|it| it.conditions.iter().find(|it| it.type_ == HEALTHY)) {
        None => Severity::Warning.on(subject, "the reconciler has not seen its last edit"),
        Some(health) if health.status != "True" => Severity::Problem.on(subject, &health.message),
        Some(_) if status.is_some_and(|it| it.namespaces == 0) => {
            Severity::Warning.on(subject, "it selects no namespace")
        }
        Some(_) if policy.spec.frozen => Severity::Warning.on(subject, "it is frozen, so edits wait"),
        Some(_) => Severity::Ok.on(subject, "it is valid, and no receiver is failing"),
    }
}

fn set(set: &ConfigMapSet) -> Vec<Check> {
    let report = Report::new(set, &Details::default(), None);
    let subject = format!("set {}/{}", report.namespace, report.name);
    let summary = format!("{}: {}", report.reason, report.message);
    let state = match report.state {
        State::Stalled => Severity::Problem.on(&subject, summary),
        State::Pending => Severity::Warning.on(&subject, summary),
        _ if report.replicas == 0 && report.warnings.is_empty() => Severity::Warning
            .on(&subject, "it has no running pod: if there should be one, give doctor that pod's name"),
        State::Reconciling if report.reason == Reason::OutageElsewhere.as_str() => {
            Severity::Problem.on(&subject, summary)
        }
        State::Ready | State::Reconciling => Severity::Ok.on(&subject, summary),
    };
    // A pod that is not covered runs as it would without Sluice, one that is never Ready may be a standby, and one
    // that its effect does not suit is still replaced.
    let is_mild = |fault: &str| {
        let conditions = set.status.iter().flat_map(|status| &status.conditions);
        let mut reasons = conditions.filter(|it| it.message == fault).map(|it| Reason::parse(&it.reason));
        reasons.any(|reason| {
            matches!(reason, Some(Reason::PodsNotCovered | Reason::PodsNotReady | Reason::EffectUnsuited))
        })
    };
    let severity = |fault: &str| if is_mild(fault) { Severity::Warning } else { Severity::Problem };
    [state]
        .into_iter()
        .chain(report.warnings.iter().map(|fault| severity(fault).on(&subject, fault)))
        .collect()
}

fn words(checks: &[Check]) -> String {
    let row = |check: &Check| {
        let style = match check.verdict {
            Severity::Ok => GOOD,
            Severity::Warning => BUSY,
            Severity::Problem => BAD,
            Severity::Skipped => FAINT,
        };
        [
            paint(&style, &format!("{:?}", check.verdict).to_lowercase()),
            text(&check.subject),
            text(&check.message),
        ]
    };
    screen::table("", [""; 3], checks.iter().map(row))
}
