//! Which faults come, and which may overlap. The seed fixes their order. A fault holds the lanes that it
//! needs until Sluice has recovered from it, and later ones in other lanes may overtake it meanwhile.

use fastrand::Rng;

use self::{Fault::*, Lane::*};

/// How far a fault may overtake.
const LOOKAHEAD: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillLeader,
    KillWebhook,
    KillSyncer,
    KillAgent,
    FreezeLeader,
    RestartKubelet,
    CutOffAgent,
    DeleteRevision,
    RotateCa,
    RestartApiServer,
    Upgrade,
    StopHubs,
    StopWebhooks,
    RebootNode,
    LoseNode,
    DrainNode,
    FillQuota,
    RefusePods,
    ForbidEvictions,
    Freeze,
}

/// How many of each there are in 200. The slow ones are few.
const DECK: [(Fault, usize); 20] = [
    (RefusePods, 2),
    (ForbidEvictions, 6),
    (Freeze, 4),
    (KillLeader, 6),
    (KillWebhook, 8),
    (KillSyncer, 15),
    (KillAgent, 60),
    (FreezeLeader, 3),
    (RestartKubelet, 4),
    (CutOffAgent, 45),
    (DeleteRevision, 20),
    (RotateCa, 4),
    (RestartApiServer, 3),
    (Upgrade, 3),
    (StopHubs, 2),
    (StopWebhooks, 2),
    (FillQuota, 5),
    (DrainNode, 3),
    (RebootNode, 3),
    (LoseNode, 2),
];

#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Leadership,
    /// Held by what may fail an admission, and by what must not, so that a failure has one cause.
    Admission,
    Certificates,
    Revisions,
    Network,
    Quota,
    Budgets,
    Policy,
}

impl Fault {
    fn lanes(self) -> &'static [Lane] {
        match self {
            KillLeader | FreezeLeader | StopHubs => &[Leadership],
            // Only the leader's memory can bring a deleted revision back, and until then pods may be refused.
            DeleteRevision => &[Leadership, Revisions],
            RotateCa => &[Admission, Revisions],
            KillWebhook | StopWebhooks | RestartKubelet => &[Admission],
            RestartApiServer => &[Leadership, Admission],
            Upgrade => &[Leadership, Admission, Certificates],
            KillSyncer => &[Certificates],
            CutOffAgent => &[Network],
            KillAgent => &[],
            // Any replica of any service may be on the node.
            RebootNode | LoseNode | DrainNode => &[Leadership, Admission, Certificates],
            FillQuota | RefusePods => &[Quota],
            ForbidEvictions => &[Budgets],
            Freeze => &[Policy],
        }
    }

    fn excludes(self, other: Self) -> bool {
        self.lanes().iter().any(|lane| other.lanes().contains(lane))
    }

    pub fn may_change_the_leader(self) -> bool {
        self != DeleteRevision && self.lanes().contains(&Leadership)
    }

    /// Whether a Service may lead to a dead pod, or not yet to a live one.
    pub fn misleads_proxies(self) -> bool {
        matches!(self, RestartApiServer | RestartKubelet | RebootNode | LoseNode)
    }

    pub fn is_slow(self) -> bool {
        matches!(self, LoseNode | RefusePods)
    }

    pub fn needs_nodes(self) -> bool {
        matches!(self, RebootNode | LoseNode | DrainNode)
    }

    pub fn may_fail_admissions(self) -> bool {
        self.lanes().contains(&Admission) && !self.must_not_fail_admissions()
    }

    pub fn must_not_fail_admissions(self) -> bool {
        matches!(self, RotateCa | Upgrade)
    }
}

/// One of each kind and then the rest of the deck, shuffled; after that the same again.
pub fn deal(rng: &mut Rng, count: usize, is_wanted: impl Fn(Fault) -> bool) -> Vec<Fault> {
    let mut faults = Vec::new();
    while faults.len() < count {
        let mut rest: Vec<_> = DECK.iter().flat_map(|(fault, copies)| vec![*fault; copies - 1]).collect();
        rng.shuffle(&mut rest);
        faults.extend(DECK.map(|(fault, _)| fault).into_iter().chain(rest).filter(|fault| is_wanted(*fault)));
    }
    faults.truncate(count);
    faults
}

/// The position of the first waiting fault that can start. It takes no lane that an earlier one waits for.
pub fn next(waiting: &[Fault], running: &[Fault]) -> Option<usize> {
    (0..waiting.len().min(LOOKAHEAD))
        .find(|&index| !running.iter().chain(&waiting[..index]).any(|other| other.excludes(waiting[index])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seed_fixes_the_order_and_two_hundred_faults_are_the_whole_deck() {
        let dealt = |seed| deal(&mut Rng::with_seed(seed), 200, |_| true);
        assert_eq!(dealt(1), dealt(1));
        assert_ne!(dealt(1), dealt(2));
        for (fault, copies) in DECK {
            assert_eq!(dealt(1).iter().filter(|dealt| **dealt == fault).count(), copies, "{fault:?}");
        }
    }

    #[test]
    fn fault_overtakes_only_in_lanes_that_nobody_holds_or_waits_for() {
        for (waiting, running, position) in [
            (&[KillLeader, KillAgent][..], &[][..], Some(0)),
            (&[KillLeader, KillAgent], &[FreezeLeader], Some(1)),
            (&[KillWebhook], &[RotateCa], None),
            (&[DeleteRevision], &[RotateCa], None),
            (&[KillSyncer], &[RotateCa], Some(0)),
            (&[Upgrade, KillSyncer, CutOffAgent], &[KillLeader], Some(2)),
        ] {
            assert_eq!(next(waiting, running), position, "{waiting:?} beside {running:?}");
        }
    }
}
