//! Effects and the deletion guard: what the agent does inside a pod. None of its requests may leave the pod.

use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use sluice_api::ConfigMapSetSpec;
use sluice_api::spec::{DeletionGuard, Delivery, Effect, EffectPolicy, GuardMode, Header, Http, PostHook};

use super::{Findings, names, quoted};

const FIELD: &str = "spec.effectPolicy";

pub fn check(spec: &ConfigMapSetSpec, found: &mut Findings) {
    let policy = &spec.effect_policy;
    settings(policy, found);
    if let Some(hooks) = &policy.post_hook {
        post_hook(hooks, found);
    }
    if let Some(signal) = &policy.signal
        && (signal.process.is_empty() || signal.process.contains(|c: char| c == '/' || c.is_control()))
    {
        found.error(
            format!("{FIELD}.signal.process"),
            "must be a program's name without a directory, such as nginx",
        );
    }
    if let Some(verify) = &policy.verify {
        found.require(format!("{FIELD}.verify"), has_agent(policy.kind, "verify: use a readiness probe, or"));
        http(&verify.http_get, &format!("{FIELD}.verify.httpGet"), found);
        let text = verify.body_contains.as_deref().unwrap_or_default();
        let field = format!("{FIELD}.verify.bodyContains");
        found.require(&field, placeholders(text, &["customVersion", "revision"]));
        if text.contains("{{customVersion}}") && spec.custom_version.is_empty() {
            found.warn(&field, "{{customVersion}} matches any answer while spec.customVersion is empty");
        }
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
    let blocks = [
        ("postHook", Effect::PostHook, policy.post_hook.is_some(), Some("httpGet, httpPost or tcpSocket")),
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
            && let Some(needs) = needs
        {
            found.error(field, format!("is required for the effect {effect}: give {needs}"));
        }
    }
}

fn post_hook(hooks: &PostHook, found: &mut Findings) {
    let field = format!("{FIELD}.postHook");
    if hooks.http_get.is_empty() && hooks.http_post.is_empty() && hooks.tcp_socket.is_empty() {
        found.error(&field, "has no call: give httpGet, httpPost or tcpSocket");
    }
    for (name, requests) in [("httpGet", &hooks.http_get), ("httpPost", &hooks.http_post)] {
        for (index, request) in requests.iter().enumerate() {
            http(request, &format!("{field}.{name}[{index}]"), found);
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

fn http(request: &Http, field: &str, found: &mut Findings) {
    address(request.host.as_deref(), &request.port, field, found);
    let path = &request.path;
    if !path.starts_with('/') {
        found.error(format!("{field}.path"), format!("{} must start with /, as in /reload", quoted(path)));
    } else if let Some(c) = path.chars().find(|c| !c.is_ascii_graphic() || "#<>`\"".contains(*c)) {
        found.error(
            format!("{field}.path"),
            format!("{c:?} cannot be in a request's path: percent-encode it"),
        );
    } else if path.len() > 8192 {
        found.error(format!("{field}.path"), format!("has {} characters, and the limit is 8192", path.len()));
    }
    for (index, Header { name, value }) in request.http_headers.iter().enumerate() {
        let field = format!("{field}.httpHeaders[{index}]");
        if name.is_empty()
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
        {
            found.error(
                format!("{field}.name"),
                format!("{} is not a header's name: write it like X-Token", quoted(name)),
            );
        } else if ["content-length", "transfer-encoding"].contains(&name.to_ascii_lowercase().as_str()) {
            found.error(
                format!("{field}.name"),
                "the request has no body, and the agent sets this header: remove it",
            );
        }
        if value.contains(|c: char| c.is_control() && c != '\t') {
            found.error(format!("{field}.value"), "must be one line, without control characters");
        }
    }
}

fn address(host: Option<&str>, port: &IntOrString, field: &str, found: &mut Findings) {
    let is_own = |host: &&str| {
        matches!(*host, "" | "localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    if let Some(host) = host.filter(|host| !is_own(host)) {
        found.error(
            format!("{field}.host"),
            format!("a request can reach only its own pod, not {}: remove host, or use localhost. A virtual host goes in a Host header", quoted(host)),
        );
    }
    match port {
        IntOrString::Int(1..=65535) => {}
        IntOrString::Int(number) => {
            found.error(format!("{field}.port"), format!("is {number}, but must be from 1 to 65535"))
        }
        IntOrString::String(name) => found.require(format!("{field}.port"), names::port(name)),
    }
}
