//! Putting a decision into the status.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use sluice_api::ConfigMapSetStatus;
use sluice_api::pod::Assignment;
use sluice_api::revision::{Id, SourceRef, Stored};
use sluice_api::status::{Replacement, Reservation, Rollout};

use crate::attempt::Attempt;
use crate::member::Member;
use crate::mounts::Comparer;
use crate::plan::Plan;
use crate::replacement::{self, Vacancy};
use crate::stage::Stage;
use crate::{Clock, History, Input, conditions, count, coverage};

/// The most reservations in a status. They leave it as soon as their pods show them.
const MAX_RESERVATIONS: usize = 1000;

/// The status, but for its replacements, counts and conditions.
pub(super) fn status(
    input: &Input,
    attempt: &Attempt,
    update: &Stored,
    expected: u32,
    reservations: Vec<Reservation>,
) -> ConfigMapSetStatus {
    let stored = input.history.head(attempt.current);
    let current = stored.map_or(attempt.current, |head| head.id);
    let failure = attempt.failure.clone().or(attempt.standing_failure.clone());
    let proven = stored.or_else(|| input.history.last_promoted()).map_or(current, |head| head.id);
    ConfigMapSetStatus {
        observed_generation: input.set.metadata.generation.unwrap_or(0),
        expected_updated_replicas: expected,
        uninjected_replicas: coverage::count(input),
        current_revision: Some(current),
        update_revision: Some(update.id),
        last_good_revision: attempt
            .promotion
            .fallback
            .and_then(|line| input.history.head(line))
            .or(stored)
            .map(|it| it.id),
        brake: attempt.brake.clone(),
        start_revision: Some(if attempt.open_to_new_pods { update.id } else { proven }),
        failed_revision: failure.as_ref().map(|_| update.id),
        current_custom_version: stored.map(|head| head.manifest.custom_version.clone()).unwrap_or_default(),
        update_custom_version: update.manifest.custom_version.clone(),
        current_config_map: current.object_name(&update.set),
        update_config_map: update.id.object_name(&update.set),
        step: attempt.step.clone(),
        analysis: attempt.measurements.clone(),
        failure,
        sources: input.sources.to_vec(),
        partial_sources: partial_sources(input, current),
        rollout: Some(Rollout {
            oversized: attempt.oversize.is_some() && attempt.hold.is_some(),
            ..attempt.rollout.clone()
        }),
        edit: update.fate.edit.clone(),
        commanded_at: conditions::commanded_at(input),
        promotion: Some(attempt.promotion),
        reservations,
        ..ConfigMapSetStatus::default()
    }
}

/// The spec tells them only while it describes the `current` revision.
fn partial_sources(input: &Input, current: Id) -> Vec<SourceRef> {
    if input.update != Ok(current) {
        return input.set.status.iter().flat_map(|status| status.partial_sources.clone()).collect();
    }
    let partial = input.sources.iter().filter(|seen| !input.set.spec.takes_whole(seen.kind, &seen.name));
    partial.map(|seen| SourceRef { kind: seen.kind, name: seen.name.clone() }).collect()
}

/// Every record of a replacement, each with the revision that it is due now.
pub(super) fn redirected(
    vacancies: &[Vacancy],
    pending: Vec<Replacement>,
    status: &ConfigMapSetStatus,
    history: &History,
    clock: &Clock,
) -> Vec<Replacement> {
    let mut records: Vec<_> = vacancies.iter().map(|vacancy| vacancy.record.clone()).chain(pending).collect();
    for record in records.iter_mut().filter(|record| !replacement::is_claimed(record, clock)) {
        record.revision = replacement::due(record, status, history).unwrap_or(record.revision);
    }
    records.sort_by(|a, b| a.uid.cmp(&b.uid));
    records
}

/// The reservations that no pod shows yet, and the new ones, which take their place on the same pod.
pub(super) fn reserve<'a>(
    members: &'a [Member<'a>],
    plan: &Plan<'a>,
    comparer: &Comparer<'a>,
    edited_at: Option<Timestamp>,
    now: Timestamp,
) -> (Vec<Reservation>, Vec<Assignment>) {
    let reserved = members.iter().filter(|member| member.stage == Stage::Reserved);
    let mut moves: BTreeMap<_, _> = reserved.map(|it| (it.name(), (it, it.revision, it.number))).collect();
    for planned in &plan.moves {
        let member = planned.member;
        if moves.len() < MAX_RESERVATIONS || member.stage == Stage::Reserved {
            moves.insert(member.name(), (member, planned.to, member.number.saturating_add(1)));
        }
    }
    let both = moves.into_values().map(|(member, revision, number)| {
        let reservation =
            Reservation { pod: member.name().into(), uid: member.uid().into(), revision, number };
        let membership = member.seen.membership;
        let keeps = comparer.needs_new_pod(membership, revision).then(|| membership.held());
        let assignment = member.assignment(number, comparer.unchanged(member, revision), now);
        // The successor of such a pod is a fair test of the edit.
        let healthy = assignment.healthy || edited_at.is_some_and(|at| member.may_fail_on_an_edit_of(at));
        (reservation, Assignment { keeps, healthy, ..assignment })
    });
    both.unzip()
}

pub(super) fn count_pods(status: &mut ConfigMapSetStatus, members: &[Member], update: Id) {
    let moving: HashSet<_> = status.reservations.iter().map(|r| r.uid.as_str()).collect();
    let updated =
        || members.iter().filter(|m| m.is_updated_to(update) && !moving.contains(m.seen.pod.uid.as_str()));
    status.replicas = count(members.iter());
    status.ready_replicas = count(members.iter().filter(|member| member.seen.pod.ready));
    status.updated_replicas = count(updated());
    status.updated_ready_replicas = count(updated().filter(|member| member.available));
    status.failed_replicas = count(members.iter().filter(|member| member.broken));
}
