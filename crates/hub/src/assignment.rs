//! An assignment as the protocol says it: the pod's label, the set's settings and the revision's files.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use sluice_api::revision::Manifest;
use sluice_api::spec::{self, Activation, Scheme, SignalName};
use sluice_api::view::View;
use sluice_api::{ConfigMapSetSpec, selector};
use sluice_proto::v1::{self, Method, Phase, assignment};
use sluice_revision::Revision;
use sluice_rollout::pod::Pod;
use sluice_rollout::restart;
use sluice_rollout::stage::Observed;

/// Everything but the payload.
pub fn describe(spec: &ConfigMapSetSpec, seen: &Observed, manifest: &Manifest) -> v1::Assignment {
    let Observed { pod, membership, .. } = *seen;
    let (policy, injected) = (&spec.effect_policy, &membership.injected);
    let effect = match membership.activation() {
        Activation::None | Activation::Replacement | Activation::WorkloadRollout => None,
        Activation::Calls => {
            policy.post_hook.as_ref().or(injected.post_hook.as_ref()).map(|hook| post_hook(hook, pod))
        }
        Activation::Signal => policy.signal.as_ref().or(injected.signal.as_ref()).map(signal),
        // If no container's files change, there is nothing to drain the pod for.
        Activation::Restart => restart::containers(seen).next().map(|_| restart(spec, seen)),
    };
    let verify = policy.verify.as_ref().map(|verify| v1::Verify {
        call: Some(http(Method::Get, &verify.http_get, pod)),
        body_contains: (verify.body_contains.as_deref().unwrap_or_default())
            .replace("{{revision}}", &membership.revision.to_string())
            .replace("{{customVersion}}", &manifest.custom_version),
        timeout_seconds: verify.timeout_seconds,
    });
    v1::Assignment {
        set: injected.name.clone(),
        number: membership.assignment.number,
        revision: membership.revision.to_string(),
        payload: None,
        effect_name: effect.as_ref().map(assignment::Effect::name).unwrap_or_default().into(),
        effect,
        verify,
        confidential: spec.has_secrets() || manifest.has_secrets(),
        traceparent: membership.assignment.traceparent.clone().unwrap_or_default(),
    }
}

/// What an agent is told if its set goes while it may be drained. It is about the assignment that it has.
pub fn of_deleted_set(seen: &Observed, said: &v1::Report) -> Option<v1::Assignment> {
    let unfinished = matches!(said.phase(), Phase::Draining | Phase::Restarting | Phase::Refused);
    (unfinished && seen.membership.activation() == Activation::Restart).then(|| v1::Assignment {
        set: said.set.clone(),
        number: said.assignment,
        revision: said.assigned_revision.clone(),
        effect: Some(assignment::Effect::Restart(v1::Restart { abandoned: true, ..progress(seen) })),
        confidential: true,
        ..v1::Assignment::default()
    })
}

/// The files that the views show, and no others.
pub fn payload(revision: &Revision, views: &[View]) -> v1::Payload {
    let mut contents = Vec::new();
    let mut places = std::collections::HashMap::new();
    let mut project = |view: &View| {
        let files = view.project(&revision.manifest).into_iter().filter_map(|shown| {
            let content = revision.content(shown.file)?;
            let place =
                *places.entry((shown.file.path.clone(), shown.file.source.clone())).or_insert_with(|| {
                    contents.push(content.clone());
                    contents.len() - 1
                });
            Some(v1::File { path: shown.path.into(), content: place.try_into().ok()? })
        });
        v1::View { files: files.collect() }
    };
    let views = views.iter().map(&mut project).collect();
    v1::Payload::new(contents, views)
}

pub fn busy_probe(spec: &ConfigMapSetSpec, pod: &Pod) -> Option<v1::Call> {
    Some(http(Method::Get, &spec.deletion_guard.as_ref()?.busy_probe.as_ref()?.http_get, pod))
}

fn post_hook(hook: &spec::PostHook, pod: &Pod) -> assignment::Effect {
    let calls = (hook.http_get.iter().map(|request| http(Method::Get, request, pod)))
        .chain(hook.http_post.iter().map(|request| http(Method::Post, request, pod)))
        .chain(hook.tcp_socket.iter().map(|socket| call(Method::Tcp, &socket.port, pod)));
    assignment::Effect::PostHook(v1::PostHook {
        calls: calls.collect(),
        timeout_seconds: hook.timeout_seconds,
    })
}

fn signal(signal: &spec::Signal) -> assignment::Effect {
    let name = match signal.name {
        SignalName::Hup => "SIGHUP",
        SignalName::Usr1 => "SIGUSR1",
        SignalName::Usr2 => "SIGUSR2",
        SignalName::Winch => "SIGWINCH",
    };
    assignment::Effect::Signal(v1::Signal { name: name.into(), process: signal.process.clone() })
}

fn restart(spec: &ConfigMapSetSpec, seen: &Observed) -> assignment::Effect {
    let pod = seen.pod;
    let in_service = pod.containers.iter().all(|container| container.ready);
    let settings = spec.effect_policy.restart.clone().unwrap_or_default();
    assignment::Effect::Restart(v1::Restart {
        drain_seconds: if in_service { settings.drain_seconds } else { 0 },
        busy_probe: busy_probe(spec, pod),
        max_hold_seconds: spec.deletion_guard.as_ref().map_or(0, |guard| guard.max_hold_seconds),
        abandoned: seen.membership.assignment.suspended || !selector::matches(&spec.selector, &pod.labels),
        ..progress(seen)
    })
}

/// How far the leader and the kubelet are with the latest request.
fn progress(seen: &Observed) -> v1::Restart {
    let completed = restart::completed(seen);
    v1::Restart {
        started_request: restart::started(seen).unwrap_or_default().into(),
        completed_request: completed.as_ref().map(|completed| completed.request.into()).unwrap_or_default(),
        instances: completed.and_then(|completed| {
            let oldest_start = completed.oldest_start?.as_second();
            Some(v1::Instances { oldest_start, all_edited: completed.all_edited })
        }),
        ..v1::Restart::default()
    }
}

fn http(method: Method, request: &spec::Http, pod: &Pod) -> v1::Call {
    let header =
        |header: &spec::Header| v1::Header { name: header.name.clone(), value: header.value.clone() };
    v1::Call {
        tls: request.scheme == Scheme::Https,
        path: request.path.clone(),
        headers: request.http_headers.iter().map(header).collect(),
        ..call(method, &request.port, pod)
    }
}

fn call(method: Method, port: &IntOrString, pod: &Pod) -> v1::Call {
    let (port, port_name) = match port {
        IntOrString::Int(number) => (u16::try_from(*number).ok(), String::new()),
        IntOrString::String(name) => {
            (pod.named_ports.iter().find(|(known, _)| known == name).map(|(_, port)| *port), name.clone())
        }
    };
    v1::Call { method: method.into(), port: port.map_or(0, u32::from), port_name, ..v1::Call::default() }
}
