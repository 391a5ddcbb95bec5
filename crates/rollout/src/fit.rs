//! Whether a set's effect can serve the pods that it selects. Admission knows the whole pod, and has the last word.

use std::path::Path;

use sluice_api::condition::Reason;
use sluice_api::spec::{Activation, Delivery};
use sluice_api::words;

use crate::Input;
use crate::member::Member;
use crate::stage::Stage;
use crate::workload::Template;

/// Why it cannot, and which effect could.
pub(crate) fn misfit(input: &Input, members: &[Member]) -> Option<String> {
    let refused = input.workloads.iter().find_map(|workload| {
        let template = workload.template_for(input.set).filter(|_| workload.wanted > 0)?;
        let reported = workload
            .refusal
            .as_deref()
            .and_then(for_its_effect)
            .filter(|_| input.set.spec.effect_policy.kind.activation() != Activation::Replacement);
        let why = refusal(input, template).or_else(|| Some(words::excerpt(reported?, 600)))?;
        Some(format!("new pods of {workload} are refused, as {why}"))
    });
    let gets_nothing = |member: &Member| {
        let injected = &member.seen.membership.injected;
        member.activation() == Activation::Replacement
            && (member.stage, Ok(member.revision)) == (Stage::Confirmed, input.update)
            && injected.containers.is_empty()
            && injected.uses.is_empty()
            && !injected.shape.is_empty()
    };
    refused.or_else(|| {
        (!members.is_empty() && members.iter().all(gets_nothing)).then(|| {
            "no pod refers to any of the set's sources, so Replace changes nothing: correct the names in dataFrom, or \
             give containers to mount the files"
                .into()
        })
    })
}

/// The reason and message of `PodsInjected`, if pods have `Replace` in place of the effect that was asked for.
pub(crate) fn fallback(input: &Input, shape: &str) -> Option<(Reason, String)> {
    let records = input.serving().map(|(seen, _)| &seen.membership.injected).filter(|it| it.shape == shape);
    let why = input.unsuited.or_else(|| records.filter_map(|it| it.unsuited.as_deref()).min())?;
    Some((Reason::EffectUnsuited, words::excerpt(why, 600)))
}

/// Each of the webhook's refusals that another effect would mend names `Replace`. The others may pass by themselves.
fn for_its_effect(refusal: &str) -> Option<&str> {
    let (_, why) = refusal.split_once(".sluice.dev\" denied the request: ")?;
    why.contains("the effect Replace").then_some(why)
}

fn refusal(input: &Input, template: &Template) -> Option<String> {
    let (effect, mounts) = (input.set.spec.effect_policy.kind, &input.set.spec.containers);
    if effect.delivery() == Delivery::Kubelet || !mounts.iter().any(|mount| template.has(mount)) {
        return None;
    }
    if template.windows {
        return Some("the agent runs only on Linux: use the effect Replace".into());
    }
    if template.host_pid && effect.activation() == Activation::Signal {
        return Some(
            "Signal cannot serve a pod with hostPID: use the effect Replace, PostHook or ReStart".into(),
        );
    }
    let (container, path) = template.sub_paths.iter().find(|(container, path)| {
        let is_there = |listed: &str| Path::new(listed) == Path::new(path);
        mounts
            .iter()
            .any(|it| it.name.as_ref() == Some(container) && it.mount_path.as_deref().is_some_and(is_there))
    })?;
    (!effect.activation().restarts()).then(|| {
        format!("container {container} mounts {path:?} by subPath, which {effect} cannot change: use the effect Replace or ReStart")
    })
}
