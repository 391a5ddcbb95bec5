//! A set's conditions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use sluice_api::author::Command;
use sluice_api::condition::{Kind, Reason};
use sluice_api::spec::Delivery;
use sluice_api::{ConfigMapSetStatus, words};

use crate::decide::Input;
use crate::notes::Notes;
use crate::stage::Observed;
use crate::summary::Summary;
use crate::{Clock, coverage, fit};

/// How long a new agent may take to connect before it is named.
const CONNECT_SECONDS: u32 = 5;

/// The status of a set that has no revision at all.
pub(crate) fn without_revision(
    input: &Input,
    before: &ConfigMapSetStatus,
    notes: &Notes,
    clock: &Clock,
) -> ConfigMapSetStatus {
    let summary = match input.update {
        Err(stall) => Summary(Kind::Stalled, stall.reason, stall.message.clone()),
        Ok(id) => {
            Summary(Kind::Stalled, Reason::RevisionNotStored, format!("revision {id} has been deleted"))
        }
    };
    ConfigMapSetStatus {
        observed_generation: input.set.metadata.generation.unwrap_or(0),
        uninjected_replicas: coverage::count(input),
        sources_wanted_at: None,
        commanded_at: commanded_at(input),
        conditions: conditions(input, summary, None, before, notes, clock),
        sources: input.sources.to_vec(),
        ..before.clone()
    }
}

pub(crate) fn commanded_at(input: &Input) -> Option<Timestamp> {
    Command::all(&input.set.metadata).last().map(|it| it.at)
}

/// The pods whose agents run, and are not connected.
pub(crate) fn cut_off<'a>(input: &Input<'a>, clock: &'a Clock) -> impl Iterator<Item = &'a Observed<'a>> {
    input.serving().map(|(seen, _)| seen).filter(|seen| {
        seen.membership.delivery() == Delivery::Agent
            && !seen.connected
            && seen.pod.agent_started.is_some_and(|started| clock.elapsed(started, CONNECT_SECONDS))
    })
}

/// `ailment` is why `PodsHealthy` is false.
pub(crate) fn conditions(
    input: &Input,
    summary: Summary,
    ailment: Option<(Reason, String)>,
    before: &ConfigMapSetStatus,
    notes: &Notes,
    clock: &Clock,
) -> Vec<Condition> {
    let condition = |kind: Kind, holds: bool, reason: Reason, message: String| {
        let status = if holds { "True" } else { "False" };
        let unchanged = before.condition(kind).filter(|before| before.status == status);
        let now = Time(Timestamp::from_second(clock.now.as_second()).unwrap_or(clock.now));
        Condition {
            type_: kind.to_string(),
            status: status.into(),
            reason: reason.to_string(),
            message,
            observed_generation: input.set.metadata.generation,
            last_transition_time: unchanged.map_or(now, |before| before.last_transition_time.clone()),
        }
    };
    let unless = |kind, fault: Option<(Reason, String)>| match fault {
        Some((reason, message)) => condition(kind, false, reason, message),
        None => condition(kind, true, Reason::AsExpected, String::new()),
    };
    let naming = |reason, names: Vec<&str>, what: &str| {
        (!names.is_empty())
            .then(|| (reason, format!("{} {what}: {}", words::pods(names.len()), words::list(names))))
    };
    let names = |keep: fn(&Observed) -> bool| {
        cut_off(input, clock).filter(|it| keep(it)).map(|it| it.pod.name.as_str()).collect()
    };
    let refused = notes.report_refusal.as_ref().and_then(|why| {
        let (reason, message) = naming(
            Reason::ReportsRefused,
            names(|it| it.report.is_none()),
            "cannot report, and so cannot move",
        )?;
        Some((
            reason,
            format!(
                "{message}. The API server refuses a ConfigMapSetPodStatus: {}",
                words::excerpt(why, 512)
            ),
        ))
    });
    let cut_off =
        refused.or_else(|| naming(Reason::AgentsDisconnected, names(|_| true), "cannot reach the hub"));
    let shape = input.set.spec.shape();
    let outdated = input.serving().filter(|(seen, _)| seen.membership.injected.shape != shape);
    let outdated = outdated.map(|(seen, _)| seen.pod.name.as_str()).collect();
    let injected = fit::fallback(input, &shape).or_else(|| coverage::fault(input)).or_else(|| {
        naming(Reason::PodsOutdated, outdated, "must be restarted to get the new mounts, effect or agent")
    });
    let flapping = input.flapping.map(|sources| {
        (
            Reason::SourceFlapping,
            format!("{sources} keeps changing, so revisions are made of it at a bounded rate"),
        )
    });
    let Summary(holding, reason, message) = summary;
    let summaries = [Kind::Ready, Kind::Reconciling, Kind::Stalled];
    (summaries.map(|kind| condition(kind, kind == holding, reason, message.clone())).into_iter())
        .chain([
            unless(Kind::AgentsConnected, cut_off),
            unless(Kind::PodsInjected, injected),
            unless(Kind::SourcesSettled, flapping),
            unless(Kind::PodsHealthy, ailment),
        ])
        .collect()
}

/// The conditions of a set whose spec cannot even be decoded.
pub fn undecodable(generation: Option<i64>, message: &str, clock: &Clock) -> [Condition; 3] {
    [Kind::Ready, Kind::Reconciling, Kind::Stalled].map(|kind| Condition {
        type_: kind.to_string(),
        status: if kind == Kind::Stalled { "True" } else { "False" }.into(),
        reason: Reason::InvalidSpec.to_string(),
        message: message.into(),
        observed_generation: generation,
        last_transition_time: Time(clock.now),
    })
}
