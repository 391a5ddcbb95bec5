//! Keeps each policy's status, and sends the Events of its commands.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::api::Patch;
use kube::{Api, Resource};
use serde_json::json;
use sluice_api::condition::{Kind, Reason};
use sluice_api::policy::{HEALTHY, Opening, ReceiverStatus, RolloutPolicyStatus, State};
use sluice_api::turn::{Stage, Wait};
use sluice_api::{ConfigMapSet, ConfigMapSetStatus, RolloutPolicy};
use sluice_rollout::Clock;

use crate::catalog::policies::Known;
use crate::context::{Deposed, Term, sleep_until};
use crate::events;

/// A burst of changes to sets shares one write.
const REST: Duration = Duration::from_millis(500);
const RETRY_SECONDS: u32 = 5;

pub async fn run(term: &Term) -> Result<(), Deposed> {
    let mut news = term.policy_news.subscribe();
    loop {
        for (policy, command) in term.catalog.policies.take_commands() {
            events::send(term, policy.object_ref(&()), &sluice_rollout::events::of_command(&command)).await?;
        }
        let (clock, policies) = (Clock::at(Timestamp::now()), term.catalog.policies.known());
        let sets = if policies.is_empty() { Vec::new() } else { term.index.all_sets() };
        for known in &policies {
            let Some(receivers) = term.outbox.statuses(&known.policy) else { continue };
            let namespaces = term.catalog.namespaces.matching(|labels| known.policy.selects(labels));
            let status = status(known, &namespaces, &sets, receivers, &clock);
            if known.policy.status.as_ref() != Some(&status) {
                write(term, &known.policy, &status, &clock).await?;
            }
        }
        tokio::time::sleep(REST).await;
        tokio::select! {
            _ = news.changed() => {}
            () = sleep_until(clock.next()) => {}
        }
    }
}

/// It names no `resourceVersion`, as nothing is decided from a policy's status.
async fn write(
    term: &Term,
    policy: &RolloutPolicy,
    status: &RolloutPolicyStatus,
    clock: &Clock,
) -> Result<(), Deposed> {
    let operations = serde_json::from_value(json!([{"op": "add", "path": "/status", "value": status}]));
    let patch = Patch::<()>::Json(operations.expect("it is a JSON Patch"));
    match Api::<RolloutPolicy>::all(term.writer()?)
        .patch_status(policy.name(), &Default::default(), &patch)
        .await
    {
        Ok(written) => term.catalog.policies.wrote(written),
        Err(error) => {
            tracing::warn!(policy = policy.name(), %error, "a policy's status was not written");
            clock.wake_in(RETRY_SECONDS);
        }
    }
    Ok(())
}

fn status(
    known @ Known { policy, .. }: &Known,
    namespaces: &BTreeSet<String>,
    sets: &[Arc<ConfigMapSet>],
    receivers: Vec<ReceiverStatus>,
    clock: &Clock,
) -> RolloutPolicyStatus {
    let size = |count: usize| count.try_into().unwrap_or(u32::MAX);
    let own =
        || sets.iter().filter(|it| it.metadata.namespace.as_ref().is_some_and(|it| namespaces.contains(it)));
    let count = |test: fn(&ConfigMapSetStatus) -> bool| {
        size(own().filter(|it| it.status.as_ref().is_some_and(test)).count())
    };
    let opening = policy.opening(clock.now);
    if let Some(Opening::Until(edge) | Opening::From(edge)) = opening {
        clock.passed(edge);
    }
    RolloutPolicyStatus {
        observed_generation: policy.metadata.generation.unwrap_or(0),
        state: Some(match opening {
            _ if policy.spec.frozen => State::Frozen,
            None | Some(Opening::Until(_)) => State::Open,
            Some(Opening::From(_) | Opening::Never) => State::OutsideWindow,
        }),
        namespaces: size(namespaces.len()),
        sets: size(own().count()),
        rolling: count(|it| it.turn.as_ref().is_some_and(|it| it.stage == Stage::Going)),
        waiting: count(|it| {
            let waits = |reason| {
                Wait::REASONS.contains(&reason)
                    || matches!(reason, Reason::AwaitingPromotion | Reason::Paused)
            };
            it.is(Kind::Reconciling) && it.reason(Kind::Ready).is_some_and(waits)
        }),
        stalled: count(|it| it.is(Kind::Stalled)),
        next_window_at: if let Some(Opening::From(start)) = opening { Some(start) } else { None },
        conditions: vec![health(known, &receivers, clock.now)],
        receivers,
    }
}

fn health(Known { policy, errors }: &Known, receivers: &[ReceiverStatus], now: Timestamp) -> Condition {
    let failing =
        receivers.iter().filter_map(|it| Some(format!("receiver {}: {}", it.secret, it.error.as_ref()?)));
    let faults: Vec<_> = errors.iter().take(5).map(ToString::to_string).chain(failing).collect();
    let (status, reason) = match (&errors[..], &faults[..]) {
        (_, []) => ("True", Reason::AsExpected),
        ([], _) => ("False", Reason::ReceiverFailing),
        _ => ("False", Reason::InvalidSpec),
    };
    let unchanged = policy.status.iter().flat_map(|it| &it.conditions).find(|it| it.status == status);
    Condition {
        type_: HEALTHY.into(),
        status: status.into(),
        reason: reason.to_string(),
        message: faults.join("; "),
        observed_generation: policy.metadata.generation,
        last_transition_time: unchanged.map_or(Time(now), |it| it.last_transition_time.clone()),
    }
}
