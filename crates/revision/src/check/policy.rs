//! What makes a policy invalid, shared by the webhook, the reconciler and `kubectl sluice lint`.

use jiff::Timestamp;
use serde_json::{Value, json};
use sluice_api::RolloutPolicy;
use sluice_api::policy::Opening;
use sluice_api::spec::UpdateStrategy;

use super::shape::{self, Fault};
use super::{Findings, Problem, names, quoted, selector, strategy};

#[derive(Debug, Default)]
pub struct Outcome {
    pub errors: Vec<Problem>,
    /// What is allowed, but probably not meant.
    pub warnings: Vec<Problem>,
}

/// Checks a policy as it is written, so also its types and the names of its fields.
pub fn written(object: &Value, now: Timestamp) -> Outcome {
    let mut object = object.clone();
    let mut shape = shape::faults(&shape::POLICY, &mut object);
    // Its author wrote `on`, which YAML has made `true`.
    shape.iter_mut().for_each(|(_, problem)| problem.field = problem.field.replace("].true", "].on"));
    let errors: Vec<_> = shape.iter().filter(|it| it.0 != Fault::Bound).map(|it| it.1.clone()).collect();
    match serde_path_to_error::deserialize(&object) {
        Ok(policy) => {
            let found = stored(&policy, now);
            Outcome { errors: [errors, found.errors].concat(), ..found }
        }
        Err(error) => {
            let mut errors: Vec<_> = shape.into_iter().map(|it| it.1).collect();
            if errors.is_empty() {
                errors.push(Problem::new(error.path().to_string(), error.inner().to_string()));
            }
            Outcome { errors, warnings: Vec::new() }
        }
    }
}

pub fn stored(policy: &RolloutPolicy, now: Timestamp) -> Outcome {
    let spec = &policy.spec;
    let errors = shape::only(Fault::Bound, &shape::POLICY, &mut json!({"metadata": {}, "spec": spec}));
    // Reading a schedule takes time, so lists past their limits are not gone through.
    let is_bounded = !errors.iter().any(|it| ["spec.windows", "spec.notify"].contains(&&*it.field));
    let mut found = Findings { errors, warnings: Vec::new() };
    if policy.metadata.generate_name.is_none() {
        found.require("metadata.name", names::object(policy.name()));
    }
    let is_empty = |it: &&_| {
        json!(it).as_object().is_some_and(|all| all.values().all(|it| *it == json!({}) || *it == json!([])))
    };
    if let Some(namespaces) = spec.namespace_selector.as_ref().filter(|it| !is_empty(it)) {
        selector::check(namespaces, "spec.namespaceSelector", &mut found);
    }
    if let Some(own) = &spec.update_strategy {
        strategy::check_fields(&own.over(UpdateStrategy::default()), &mut found);
    }
    if is_bounded {
        windows(policy, now, &mut found);
        receivers(policy, &mut found);
    }
    Outcome { errors: found.errors, warnings: found.warnings }
}

fn windows(policy: &RolloutPolicy, now: Timestamp, found: &mut Findings) {
    for (index, window) in policy.spec.windows.iter().enumerate() {
        let field = |name| format!("spec.windows[{index}].{name}");
        match window.schedule().map(|it| it.at(now)) {
            Ok(Opening::Never) => found.error(
                field("cron"),
                format!("{} never comes: correct the day or the month", quoted(&window.cron)),
            ),
            Ok(_) => {}
            Err(faults) => faults.into_iter().for_each(|(name, fault)| found.error(field(name), fault)),
        }
    }
}

fn receivers(policy: &RolloutPolicy, found: &mut Findings) {
    for (index, receiver) in policy.spec.notify.iter().enumerate() {
        let (field, name) = (format!("spec.notify[{index}].secretRef.name"), &receiver.secret_ref.name);
        found.require(&field, names::object(name));
        if policy.spec.notify[..index].iter().any(|other| other.secret_ref.name == *name) {
            found.error(field, format!("{} is used twice: list all its events in one entry", quoted(name)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_policy_names_the_field_and_the_fix() {
        let window = |cron: &str, zone: &str| json!({"windows": [{"cron": cron, "durationMinutes": 60, "timeZone": zone}]});
        let oncall = json!({"secretRef": {"name": "oncall"}});
        let cases = [
            (json!({}), ""),
            (
                json!({"namespaceSelector": {"matchLabels": {}}, "notify": [{"secretRef": {"name": "a"}, "true": ["Failed"]}]}),
                "",
            ),
            (window("0 9 * * 1-4", "europe/berlin"), ""),
            (window("9am", ""), "spec.windows[0].cron: \"9am\" is no cron expression"),
            (window("0 0 31 4 *", ""), "spec.windows[0].cron: \"0 0 31 4 *\" never comes"),
            (
                window("0 9 * * *", "Berlin"),
                "spec.windows[0].timeZone: \"Berlin\" is not in the tz database: write Europe/Berlin",
            ),
            (json!({"windows": [{"cron": "@daily"}]}), "spec.windows[0].durationMinutes: is required"),
            (
                json!({"windows": vec![json!({"cron": "x", "durationMinutes": 1}); 21]}),
                "spec.windows: has 21 entries",
            ),
            (json!({"maxConcurrentRollouts": 0}), "spec.maxConcurrentRollouts: is 0, but must be at least 1"),
            (
                json!({"maxConcurrentRollouts": -1}),
                "spec.maxConcurrentRollouts: is -1, but must be at least 1",
            ),
            (
                json!({"notify": [{"secretRef": {"name": "a"}, "true": ["failed"]}]}),
                "spec.notify[0].on[0]: must be one of Failed",
            ),
            (json!({"frozen": "true"}), "spec.frozen: must be true or false"),
            (json!({"window": []}), "spec.window: unknown field: did you mean windows?"),
            (
                json!({"namespaceSelector": {"matchExpressions": [{"key": "tier", "operator": "in", "values": ["a"]}]}}),
                "spec.namespaceSelector.matchExpressions[0].operator: must be one of In, NotIn",
            ),
            (json!({"namespaceSelector": {"tier": "a"}}), "spec.namespaceSelector.tier: unknown field"),
            (
                json!({"updateStrategy": {"steps": [{"pods": 2}, {"pods": 1}]}}),
                "spec.updateStrategy.steps[1].pods: 1 is less",
            ),
            (json!({"notify": [oncall, oncall]}), "spec.notify[1].secretRef.name: \"oncall\" is used twice"),
            (json!({"notify": [{"secretRef": {"name": "../x"}}]}), "spec.notify[0].secretRef.name: "),
            (
                json!({"notify": [{"secretRef": {"name": "a"}, "format": "teams"}]}),
                "spec.notify[0].format: must be one of slack, json",
            ),
        ];
        for (spec, expected) in cases {
            let errors =
                written(&json!({"metadata": {"name": "p"}, "spec": spec}), Timestamp::UNIX_EPOCH).errors;
            let errors: Vec<_> = errors.iter().map(Problem::to_string).collect();
            let is_right =
                errors.len() == usize::from(!expected.is_empty()) && errors.concat().starts_with(expected);
            assert!(is_right, "{spec}: {errors:?}");
        }
    }
}
