//! Pacing, steps and analysis.

use sluice_api::ConfigMapSetSpec;
use sluice_api::spec::{Activation, Amount, Analysis, UpdateStrategy};

use super::{Findings, effect, names, quoted, selector};

const FIELD: &str = "spec.updateStrategy";

pub fn check(spec: &ConfigMapSetSpec, found: &mut Findings) {
    let strategy = &spec.update_strategy;
    check_fields(strategy, found);
    match spec.effect_policy.kind.activation() {
        Activation::WorkloadRollout => paced_by_workload(strategy, found),
        Activation::None
        | Activation::Calls
        | Activation::Signal
        | Activation::Restart
        | Activation::Replacement => {}
    }
}

/// What holds whatever the effect.
pub fn check_fields(strategy: &UpdateStrategy, found: &mut Findings) {
    found.require(format!("{FIELD}.partition"), amount(&strategy.partition).map(drop));
    found.require(format!("{FIELD}.maxUnavailable"), positive(&strategy.max_unavailable));
    for (index, key) in strategy.match_label_keys.iter().enumerate() {
        found.require(format!("{FIELD}.matchLabelKeys[{index}]"), names::label_key(key));
    }
    for (index, name) in strategy.pod_names.iter().enumerate() {
        found.require(format!("{FIELD}.podNames[{index}]"), names::object(name));
    }
    if let Some(last) = &strategy.last {
        selector::check(last, &format!("{FIELD}.last"), found);
    }
    if strategy.min_ready_seconds >= strategy.progress_deadline_seconds.max(1) {
        let field = format!("{FIELD}.progressDeadlineSeconds");
        found.warn(&field, "is not longer than minReadySeconds, so a healthy rollout may stall: raise it");
    }
    steps(strategy, found);
    for (index, one) in strategy.analysis.iter().enumerate() {
        let field = format!("{FIELD}.analysis[{index}]");
        analysis(one, &field, found);
        if strategy.analysis.iter().take(index.min(10)).any(|other| other.name == one.name) {
            found.error(format!("{field}.name"), format!("{} is used twice: rename one", quoted(&one.name)));
        }
    }
}

fn amount(amount: &Amount) -> Result<u32, String> {
    amount.of(100).ok_or_else(|| {
        let given = quoted(&amount.to_string());
        format!("must be a number from 0 to {}, or a percentage from 0% to 100%, not {given}", Amount::MAX)
    })
}

fn positive(given: &Amount) -> Result<(), String> {
    match amount(given)? {
        0 => Err("must be at least 1 or 1%, or no pod could move".into()),
        _ => Ok(()),
    }
}

fn steps(strategy: &UpdateStrategy, found: &mut Findings) {
    // A count and a percentage compare only once the number of pods is known.
    let (mut count, mut percent) = (None, None);
    for (index, step) in strategy.steps.iter().enumerate() {
        let field = format!("{FIELD}.steps[{index}].pods");
        let highest = if matches!(step.pods, Amount::Count(_)) { &mut count } else { &mut percent };
        match (positive(&step.pods), *highest) {
            (Err(fault), _) => found.error(field, fault),
            (_, Some(earlier)) if step.pods.of(100) < Amount::of(earlier, 100) => found.error(
                field,
                format!("{} is less than an earlier step's {earlier}: a step gives the total so far, so put them in rising order", step.pods),
            ),
            _ => *highest = Some(&step.pods),
        }
    }
}

fn analysis(analysis: &Analysis, field: &str, found: &mut Findings) {
    if analysis.name.contains(char::is_control) {
        found.error(format!("{field}.name"), "must be one line, without control characters");
    }
    match (analysis.min, analysis.max) {
        (None, None) => found.error(field, "has no bound, so it could never fail: give max, min or both"),
        (Some(min), Some(max)) if min > max => {
            found.error(
                format!("{field}.min"),
                format!("{min} is above max, {max}, so no value could pass: lower it"),
            );
        }
        _ => {}
    }
    if let Some(name) = &analysis.prometheus.secret_name {
        found.require(format!("{field}.prometheus.secretName"), names::object(name));
    }
    let (query, field) = (&analysis.prometheus.query, format!("{field}.prometheus.query"));
    found.require(&field, effect::placeholders(query, &["pods", "stablePods", "namespace"]));
    let compact: String = query.split_whitespace().collect();
    for name in ["{{pods}}", "{{stablePods}}"] {
        if ["=\"", "='", "=`", "~", "="].iter().any(|before| compact.contains(&format!("{before}{name}"))) {
            found.error(&field, format!("{name} is a regular expression: write pod=~\"{name}\""));
        }
    }
}

fn paced_by_workload(strategy: &UpdateStrategy, found: &mut Findings) {
    let given = [
        ("partition", strategy.partition.of(100).is_some_and(|pods| pods > 0)),
        ("steps", !strategy.steps.is_empty()),
        ("podNames", !strategy.pod_names.is_empty()),
        ("matchLabelKeys", !strategy.match_label_keys.is_empty()),
        ("last", strategy.last.is_some()),
        ("analysis", !strategy.analysis.is_empty()),
    ];
    for (name, _) in given.into_iter().filter(|(_, given)| *given) {
        found.error(
            format!("{FIELD}.{name}"),
            "with RollingUpdate the workload's own strategy paces the change: remove this, or use the effect Replace, ReStart, HotUpdate, PostHook or Signal",
        );
    }
    if strategy.max_unavailable != UpdateStrategy::default().max_unavailable {
        found.warn(
            &format!("{FIELD}.maxUnavailable"),
            "is ignored with RollingUpdate: set it on the workload",
        );
    }
}
