//! The Events that follow from a change of status.

use sluice_api::author::Command;
use sluice_api::condition::{Kind, Reason};
use sluice_api::revision::Id;
use sluice_api::status::Failure;
use sluice_api::turn::Wait;
use sluice_api::{ConfigMapSet, ConfigMapSetStatus};

#[derive(Debug, PartialEq)]
pub struct Event {
    pub warning: bool,
    pub reason: Reason,
    pub message: String,
}

/// The Events that a change of status is worth. Pods that merely come and go are worth none.
pub fn between(before: &ConfigMapSetStatus, after: &ConfigMapSetStatus) -> Vec<Event> {
    let mut events = Vec::new();
    let mut normal = |reason, message| events.push(Event { warning: false, reason, message });
    if let Some((update, _)) = goal(after)
        && goal(after) != goal(before)
        && before.rollout.is_some()
    {
        normal(Reason::Progressing, format!("revision {update} is the target{}", origin(after)));
    }
    if let Some(current) = after.current_revision
        && after.promotion.map(|it| (it.count, it.at)) != before.promotion.map(|it| (it.count, it.at))
    {
        normal(Reason::RolledOut, format!("revision {current} is current"));
    }
    let mut warn = |reason, message| events.push(Event { warning: true, reason, message });
    if let Some(demotion) = after.demotion.as_ref().filter(|_| after.demotion != before.demotion) {
        warn(
            demotion.failure.reason,
            format!("revision {} failed: {}", demotion.revision, demotion.failure.message),
        );
    }
    // A failure has an Event of its own.
    if let Some(reason @ (Reason::PodsFailing | Reason::PodsRefused)) = after.reason(Kind::PodsHealthy)
        && before.reason(Kind::PodsHealthy) != Some(reason)
        && !after.is(Kind::Stalled)
    {
        warn(reason, after.condition(Kind::PodsHealthy).map(|it| it.message.clone()).unwrap_or_default());
    }
    let Some(reason) = after.reason(Kind::Ready) else { return events };
    let is_undecided = after.wait().is_some_and(Wait::is_undecided);
    if is_news(before, after)
        && !is_undecided
        && !matches!(reason, Reason::Progressing | Reason::WaitingForPods | Reason::RolledOut)
    {
        let mut message = after.condition(Kind::Ready).map(|ready| ready.message.clone()).unwrap_or_default();
        if after.failure.as_ref().is_some_and(|it| it.reason == reason) {
            message += &origin(after);
        }
        events.push(Event { warning: after.is(Kind::Stalled), reason, message });
    }
    events
}

/// An Event for each command that the set's status has not seen.
pub fn of_commands(set: &ConfigMapSet) -> impl Iterator<Item = Event> {
    let seen = set.status.as_ref().and_then(|status| status.commanded_at);
    Command::all(&set.metadata).into_iter().filter(move |it| Some(it.at) > seen).map(|it| of_command(&it))
}

pub fn of_command(command: &Command) -> Event {
    Event { warning: false, reason: Reason::Commanded, message: command.to_string() }
}

fn origin(status: &ConfigMapSetStatus) -> String {
    status.edit.as_ref().map(|edit| format!("; {edit}")).unwrap_or_default()
}

fn goal(status: &ConfigMapSetStatus) -> Option<(Id, u32)> {
    status.update_revision.zip(status.rollout.as_ref().map(|it| it.attempt))
}

/// Whether the set's state is another, or is the same of another revision or step.
pub(crate) fn is_news(before: &ConfigMapSetStatus, after: &ConfigMapSetStatus) -> bool {
    let state = |it: &ConfigMapSetStatus| {
        let is_waiting_for = it.wait().map(|it| it.canary.is_some());
        (
            it.reason(Kind::Ready),
            goal(it),
            it.step.as_ref().map(|step| step.number),
            is_waiting_for.filter(|_| !it.is(Kind::Stalled)),
        )
    };
    state(before) != state(after)
}

/// The failures that `after` is the first to record, each with its revision.
pub fn new_failures<'a>(
    before: &'a ConfigMapSetStatus,
    after: &'a ConfigMapSetStatus,
) -> impl Iterator<Item = (Option<Id>, &'a Failure)> {
    let all = |status: &'a ConfigMapSetStatus| {
        let rotated = status.rotation.iter().filter_map(|it| Some((Some(it.revision), it.failure.as_ref()?)));
        let demoted = status.demotion.iter().map(|it| (Some(it.revision), &it.failure));
        status.failure.iter().map(|it| (status.update_revision, it)).chain(rotated).chain(demoted)
    };
    all(after).filter(move |(_, new)| all(before).all(|(_, old)| old.at != new.at))
}
