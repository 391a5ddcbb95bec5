//! Effects and the deletion guard: what the agent does inside a pod.

use sluice_api::ConfigMapSetSpec;
use sluice_api::spec::{DeletionGuard, Delivery, Effect, EffectPolicy, GuardMode, PostHook};

use super::request::{address, http};
use super::{Findings, names};

pub const FIELD: &str = "spec.effectPolicy";

pub fn check(spec: &ConfigMapSetSpec, found: &mut Findings) {
    let policy = &spec.effect_policy;
    settings(policy, found);
    if let Some(hooks) = &policy.post_hook {
        post_hook(hooks, found);
    }
    if let Some(signal) = &policy.completed().signal
        && (signal.process.is_empty() || signal.process.contains(|c: char| c == '/' || c.is_control()))
    {
        found.error(
            format!("{FIELD}.signal.process"),
            "must be a program's name without a directory, such as nginx",
        );
    }
    if let Some(guard) = &spec.deletion_guard {
        deletion_guard(guard, policy.kind, found);
    }
}

/// Refuses a setting that only the agent can carry out. `task` ends with the other ways to mend it.
pub fn has_agent(effect: Effect, task: &str) -> Result<(), String> {
    match effect.delivery() {
        Delivery::Agent => Ok(()),
        Delivery::Kubelet => Err(format!(
            "{effect} has no agent to {task} use the effect ReStart, HotUpdate, PostHook or Signal"
        )),
    }
}

/// Refuses a `{{name}}` that nothing would fill in.
pub fn placeholders(text: &str, known: &[&str]) -> Result<(), String> {
    let used = text.split("{{").skip(1).filter_map(|rest| Some(rest.split_once("}}")?.0));
    let is_name = |name: &&str| name.trim().chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c));
    match used.filter(is_name).find(|name| !known.contains(name)) {
        Some(name) => Err(format!("nothing fills in {{{{{name}}}}}: use {{{{{}}}}}", known.join("}}, {{"))),
        None => Ok(()),
    }
}

/// Another effect's settings are allowed, because pods keep the effect that they were created with.
fn settings(policy: &EffectPolicy, found: &mut Findings) {
    let by_profile = policy.known_profile().map(|profile| profile.effect_policy.kind);
    let blocks = [
        (
            "postHook",
            Effect::PostHook,
            policy.post_hook.is_some(),
            Some("httpGet, httpPost, tcpSocket or exec"),
        ),
        ("signal", Effect::Signal, policy.signal.is_some(), Some("the process to signal")),
        ("restart", Effect::ReStart, policy.restart.is_some(), None),
    ];
    for (name, effect, given, needs) in blocks {
        let field = format!("{FIELD}.{name}");
        let in_use = policy.kind.activation() == effect.activation();
        if given && !in_use {
            found.warn(
                &field,
                format!(
                    "the effect is {}, so new pods ignore this: set type to {effect} to use it",
                    policy.kind
                ),
            );
        } else if in_use
            && !given
            && by_profile != Some(effect)
            && let Some(needs) = needs
        {
            found.error(field, format!("is required for the effect {effect}: give {needs}"));
        }
    }
}

fn post_hook(hooks: &PostHook, found: &mut Findings) {
    let field = format!("{FIELD}.postHook");
    if hooks.http_get.is_empty()
        && hooks.http_post.is_empty()
        && hooks.tcp_socket.is_empty()
        && hooks.exec.is_empty()
    {
        found.error(&field, "has no call: give httpGet, httpPost, tcpSocket or exec");
    }
    for (name, requests) in [("httpGet", &hooks.http_get), ("httpPost", &hooks.http_post)] {
        for (index, request) in requests.iter().enumerate() {
            http(request, &format!("{field}.{name}[{index}]"), found);
            if let Err(unfilled) = placeholders(&request.body, &["customVersion", "revision"]) {
                found.warn(&format!("{field}.{name}[{index}].body"), unfilled);
            }
        }
    }
    for (index, tcp) in hooks.tcp_socket.iter().enumerate() {
        address(tcp.host.as_deref(), &tcp.port, &format!("{field}.tcpSocket[{index}]"), found);
    }
}

fn deletion_guard(guard: &DeletionGuard, effect: Effect, found: &mut Findings) {
    let field = "spec.deletionGuard.busyProbe";
    match &guard.busy_probe {
        Some(probe) => {
            found.require(field, has_agent(effect, "run the probe:"));
            http(&probe.http_get, &format!("{field}.httpGet"), found);
            if let Some(index) = probe.http_get.http_headers.iter().position(|it| it.value_from.is_some()) {
                let field = format!("{field}.httpGet.httpHeaders[{index}].valueFrom");
                found.error(field, "only postHook and verify take a header from a Secret: give a value");
            }
        }
        None if guard.mode == GuardMode::WhileBusy => {
            found.error(field, "WhileBusy needs a probe to tell when a pod is busy: give one, or use the mode OnlyDuringRollout");
        }
        None => {}
    }
    if let Some(name) = &guard.exclude_list_config_map {
        let field = "spec.deletionGuard.excludeListConfigMap";
        found.require(field, names::object(name));
        if name == sluice_api::names::CA_BUNDLE {
            found.error(field, "Sluice keeps its CA bundle under that name: choose another");
        }
    }
}
