//! Which sets need a look first.

use sluice_api::ConfigMapSet;
use sluice_api::condition::{Kind, Reason};
use sluice_api::turn::Wait;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    PodsFailing,
    Stalled,
    HeldByAnothersFailure,
    AwaitingSomebody,
    Waiting,
    UnderWay,
    Flawed,
    Fine,
}

pub fn of(set: &ConfigMapSet) -> Urgency {
    let Some(status) = &set.status else { return Urgency::UnderWay };
    let lesser = [Kind::PodsHealthy, Kind::AgentsConnected, Kind::PodsInjected, Kind::SourcesSettled];
    match (status.reason(Kind::PodsHealthy), status.reason(Kind::Ready)) {
        (Some(Reason::PodsFailing | Reason::PodsRefused), _) => Urgency::PodsFailing,
        (_, Some(Reason::CanaryFailed)) => Urgency::HeldByAnothersFailure,
        _ if status.is(Kind::Stalled) => Urgency::Stalled,
        (_, Some(Reason::AwaitingPromotion | Reason::Paused)) => Urgency::AwaitingSomebody,
        (_, Some(reason)) if Wait::REASONS.contains(&reason) => Urgency::Waiting,
        _ if !status.is(Kind::Ready) => Urgency::UnderWay,
        _ if lesser.into_iter().any(|kind| status.condition(kind).is_some() && !status.is(kind)) => {
            Urgency::Flawed
        }
        _ => Urgency::Fine,
    }
}
