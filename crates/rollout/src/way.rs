//! The way in which a pod is replaced: the gentlest that its workload's own strategy allows.

use std::collections::HashMap;

use sluice_api::pod::Outage;

use crate::Input;
use crate::budget::Group;
use crate::member::Member;
use crate::pod::Life;
use crate::stage::Stage;
use crate::workload::{Owners, Strategy, Workload};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Way<'a> {
    /// The new pod comes first: see [`crate::surge`].
    Surge(&'a Workload),
    Evict,
    /// It is evicted, and has stopped before the new pod is created.
    Recreate,
    /// Somebody else has to delete it, for this reason.
    Manual(&'static str),
}

impl<'a> Way<'a> {
    pub fn of(member: &Member, owners: &Owners<'a>) -> Self {
        let Some(owner) = member.owner() else {
            return Self::Manual("it has no owner, so Sluice never removes it");
        };
        let Some(workload) = owners.topmost(owner) else { return Self::Evict };
        let pod = member.seen.pod;
        let first_updated = workload.ordinals.start.saturating_add(workload.ordinals.partition);
        match workload.strategy {
            Strategy::Recreate => Self::Recreate,
            // P4. It serves nobody, so there is nothing to hold it back for.
            _ if member.broken && !pod.ready => Self::Evict,
            Strategy::OnDelete => Self::Manual("its workload's strategy is OnDelete"),
            Strategy::Paused => Self::Manual("its Deployment is paused"),
            _ if pod.ordinal().is_some_and(|ordinal| ordinal < first_updated) => {
                Self::Manual("its StatefulSet's partition holds it back")
            }
            Strategy::Rolling { surge: 1.., .. } if pod.ready => Self::Surge(workload),
            Strategy::Rolling { .. } => Self::Evict,
        }
    }
}

/// How much of each workload's `maxSurge` and `maxUnavailable` is in use, by its UID.
#[derive(Default)]
pub(crate) struct Room<'a> {
    surging: HashMap<&'a str, u32>,
    down: HashMap<&'a str, u32>,
}

impl<'a> Room<'a> {
    /// With the pods that any set has detached.
    pub fn as_seen(input: &Input<'a>) -> Self {
        let mut room = Self::default();
        let detached = input.pods.iter().map(|(seen, _)| seen.pod).filter(|pod| pod.life == Life::Detached);
        for detachment in detached.filter_map(|pod| pod.detachment.as_ref()) {
            *room.surging.entry(&detachment.workload).or_default() += 1;
        }
        room
    }

    /// Also with the moves that are under way.
    pub fn as_planned(input: &Input<'a>, groups: &[Group], owners: &Owners<'a>) -> Self {
        let mut room = Self::as_seen(input);
        let moved =
            groups.iter().flat_map(|group| &group.members).filter(|it| it.outage() == Some(Outage::Move));
        for member in moved {
            let is_leaving = matches!(member.stage, Stage::Reserved | Stage::Replacing)
                || member.siblings.moving.is_some();
            match (Way::of(member, owners), member.owner().and_then(|owner| owners.topmost(owner))) {
                (Way::Surge(workload), _) if is_leaving => room.surge(workload),
                (_, Some(workload)) => room.evict(workload),
                (_, None) => {}
            }
        }
        let vacancies = groups.iter().flat_map(|group| &group.vacancies);
        vacancies.filter_map(|it| owners.topmost(&it.record.owner)).for_each(|workload| room.evict(workload));
        room
    }

    /// The workload's own rollout uses the same room.
    pub fn may_surge(&self, workload: &Workload, owners: &Owners) -> bool {
        self.surging.get(&*workload.uid).unwrap_or(&0) + owners.surplus(workload) < workload.strategy.surge()
    }

    pub fn may_evict(&self, workload: &Workload) -> bool {
        *self.down.get(&*workload.uid).unwrap_or(&0) < workload.strategy.unavailable().max(1)
    }

    pub fn surge(&mut self, workload: &'a Workload) {
        *self.surging.entry(&workload.uid).or_default() += 1;
    }

    pub fn evict(&mut self, workload: &'a Workload) {
        *self.down.entry(&workload.uid).or_default() += 1;
    }
}
