//! The Events that follow from a change of status.

use sluice_api::ConfigMapSetStatus;
use sluice_api::condition::{Kind, Reason};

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
    let goal =
        |status: &ConfigMapSetStatus| status.update_revision.zip(status.rollout.as_ref().map(|r| r.attempt));
    if let Some((update, _)) = goal(after)
        && goal(after) != goal(before)
        && before.rollout.is_some()
    {
        normal(Reason::Progressing, format!("revision {update} is the target"));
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
    let step = |status: &ConfigMapSetStatus| status.step.as_ref().map(|step| step.number);
    let is_news = before.reason(Kind::Ready) != Some(reason)
        || goal(after) != goal(before)
        || step(after) != step(before);
    if is_news && !matches!(reason, Reason::Progressing | Reason::WaitingForPods | Reason::RolledOut) {
        let message = after.condition(Kind::Ready).map(|ready| ready.message.clone()).unwrap_or_default();
        events.push(Event { warning: after.is(Kind::Stalled), reason, message });
    }
    events
}
