//! `verify`: whether it can be carried out, and whether anything will show that a reload has worked.

use sluice_api::ConfigMapSetSpec;
use sluice_api::spec::{Activation, Expectation, Observation, Verify};

use super::effect::{FIELD, has_agent, placeholders};
use super::request::http;
use super::{Findings, quoted};

pub fn check(spec: &ConfigMapSetSpec, found: &mut Findings) {
    let (policy, field) = (&spec.effect_policy, format!("{FIELD}.verify"));
    let activation = policy.kind.activation();
    let Some(verify) = &policy.verify else {
        if !activation.restarts() && policy.completed().verify.is_none() {
            found.warn(&field, "nothing shows that the application takes new files, and most survive a bad one: give it, or a profile");
        }
        return;
    };
    found.require(&field, has_agent(policy.kind, "verify: use a readiness probe, or"));
    if verify.request().is_none()
        && verify.exec.is_empty()
        && verify.metric.is_none()
        && verify.observe.is_none()
    {
        found
            .error(&field, "asks nothing: give httpGet with a port from 1 to 65535, exec, metric or observe");
    }
    if let Some(request) = verify.request() {
        http(request, &format!("{field}.httpGet"), found);
    }
    text(spec, verify, &format!("{field}.bodyContains"), found);
    if let Some(metric) = &verify.metric {
        http(&metric.request(), &format!("{field}.metric"), found);
        let name = &metric.name;
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c)) {
            let message = format!(
                "{} is not a metric's name: write it like reloads_total, with any labels in labels",
                quoted(name)
            );
            found.error(format!("{field}.metric.name"), message);
        }
        if activation == Activation::Restart && metric.must != Expectation::BeOne {
            found
                .error(format!("{field}.metric.must"), "a restart leaves nothing to compare with: use BeOne");
        }
    }
    match (verify.observe, activation) {
        (None, _) | (_, Activation::Signal) | (Some(Observation::FileRead), Activation::Calls) => {}
        (Some(Observation::NewWorkers), _) => {
            found.error(format!("{field}.observe"), "NewWorkers needs the effect Signal")
        }
        (Some(Observation::FileRead), _) => {
            found.error(format!("{field}.observe"), "FileRead needs the effect Signal or PostHook")
        }
    }
}

fn text(spec: &ConfigMapSetSpec, verify: &Verify, field: &str, found: &mut Findings) {
    let Some(text) = &verify.body_contains else { return };
    found.require(field, placeholders(text, &["customVersion", "revision"]));
    if verify.request().is_none() && verify.exec.is_empty() {
        found.error(field, "needs httpGet or exec, whose answer it is sought in");
    } else if text.contains("{{customVersion}}") && spec.custom_version.is_empty() {
        found.warn(field, "{{customVersion}} matches any answer while spec.customVersion is empty");
    } else if verify.goes_by_version() && !spec.data_from.is_empty() {
        found.warn(field, "an edit of a source keeps customVersion, and is then not verified: change both together, or use a profile");
    }
}
