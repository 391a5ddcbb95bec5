//! An assignment as the protocol says it: the pod's label, the set's settings and the revision's files.

use std::borrow::Cow;

use sluice_api::revision::Manifest;
use sluice_api::spec::{self, Activation, EffectPolicy, SignalName};
use sluice_api::view::View;
use sluice_api::{ConfigMapSetSpec, selector};
use sluice_proto::v1::{self, Method, Phase, assignment};
use sluice_revision::Revision;
use sluice_rollout::pod::Pod;
use sluice_rollout::restart;
use sluice_rollout::stage::Observed;

use crate::credentials::Credentials;
use crate::steps::{self, Steps};

/// What bears on an assignment beside the set and the pod.
pub struct Circumstances<'a> {
    pub manifest: &'a Manifest,
    /// That of the revision which the pod has accepted, if it is another.
    pub accepted: Option<&'a Manifest>,
    pub credentials: &'a Credentials,
    pub sends_bodies: bool,
    /// It is the current or the last good revision.
    pub is_proven: bool,
}

/// The set's settings as they hold for one pod, which keeps the effect and the profile that it was created with.
pub fn settings<'a>(spec: &'a ConfigMapSetSpec, seen: &Observed) -> Cow<'a, EffectPolicy> {
    let (mut policy, injected) = (Cow::Borrowed(&spec.effect_policy), &seen.membership.injected);
    if injected.profile.is_some() {
        let own =
            EffectPolicy { kind: injected.effect, profile: injected.profile.clone(), ..policy.into_owned() };
        policy = Cow::Owned(own.completed().into_owned());
    }
    let can_run = |hook: &spec::PostHook| hook.exec.is_empty() || !injected.programs.is_empty();
    if seen.membership.activation() == Activation::Calls && !policy.post_hook.as_ref().is_some_and(can_run) {
        policy.to_mut().post_hook.clone_from(&injected.post_hook);
    }
    if seen.membership.activation() == Activation::Signal
        && policy.signal.as_ref().is_none_or(|it| it.process.is_empty())
    {
        policy.to_mut().signal.clone_from(&injected.signal);
    }
    policy
}

/// Everything but the payload.
pub fn describe(spec: &ConfigMapSetSpec, seen: &Observed, around: &Circumstances) -> v1::Assignment {
    let (membership, policy) = (seen.membership, settings(spec, seen));
    let (injected, steps) = (&membership.injected, Steps { seen, around });
    let effect = match membership.activation() {
        Activation::None | Activation::Replacement | Activation::WorkloadRollout => None,
        Activation::Calls => {
            policy.post_hook.as_ref().map(|hook| assignment::Effect::PostHook(steps.hook(hook)))
        }
        Activation::Signal => policy.signal.as_ref().map(|settings| {
            let is_own = spec.effect_policy.signal.as_ref().is_some_and(|own| !own.process.is_empty());
            let found = injected.programs.iter().find_map(|it| it.name()).filter(|_| !is_own);
            signal(settings.name, found.unwrap_or(&settings.process))
        }),
        // If no container's files change, there is nothing to drain the pod for.
        Activation::Restart => restart::containers(seen).next().map(|_| restart(spec, seen)),
    };
    let verify = policy.verify.as_ref().map(|it| steps.verify(it, spec.effect_policy.verify.is_none()));
    let has_commands = !injected.programs.is_empty();
    let needs_status = has_commands || verify.as_ref().is_some_and(|it| !it.metrics.is_empty());
    let secret_files = |view: &View| {
        let shown = view.project(around.manifest).into_iter().filter(|shown| shown.file.is_secret());
        v1::Paths { paths: shown.map(|shown| shown.path.into()).collect() }
    };
    v1::Assignment {
        set: injected.name.clone(),
        number: membership.assignment.number,
        revision: membership.revision.to_string(),
        payload: None,
        effect_name: effect.as_ref().map(assignment::Effect::name).unwrap_or_default().into(),
        effect,
        verify,
        confidential: spec.has_secrets()
            || around.manifest.has_secrets()
            || policy.headers().any(|it| it.value_from.is_some()),
        traceparent: membership.assignment.traceparent.clone().unwrap_or_default(),
        checks: policy.check.as_ref().map(|check| steps.checks(check)).unwrap_or_default(),
        is_proven: has_commands && around.is_proven,
        application: needs_status.then(|| application(seen)),
        secret_files: injected.views.iter().filter(|_| has_commands).map(secret_files).collect(),
    }
}

fn application(Observed { pod, membership, .. }: &Observed) -> v1::Application {
    let programs = &membership.injected.programs;
    let is_asked = |name: &String| programs.is_empty() || programs.iter().any(|it| it.container == *name);
    let outdated = pod.runners.iter().find_map(|runner| {
        Some(format!(
            "the application's image was edited, and checks would run in the old one: run kubectl set image pod/{} {}={}",
            pod.name,
            runner.name,
            runner.image_due.as_ref()?
        ))
    });
    v1::Application {
        unready: pod.listed(membership).any(|it| is_asked(&it.name) && !it.runs_once && !it.ready),
        initializing: pod.runners.iter().any(|it| !it.has_started)
            && pod.containers.iter().any(|it| it.id.is_some()),
        check_obstacle: outdated.unwrap_or_default(),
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
    Some(steps::http(Method::Get, &spec.deletion_guard.as_ref()?.busy_probe.as_ref()?.http_get, pod))
}

fn signal(name: SignalName, process: &str) -> assignment::Effect {
    let name = match name {
        SignalName::Hup => "SIGHUP",
        SignalName::Usr1 => "SIGUSR1",
        SignalName::Usr2 => "SIGUSR2",
        SignalName::Winch => "SIGWINCH",
    };
    assignment::Effect::Signal(v1::Signal { name: name.into(), process: process.into() })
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
