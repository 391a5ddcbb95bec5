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
}

/// How many of each there are in 200. The slow ones are few.
const DECK: [(Fault, usize); 13] = [
    (KillLeader, 6),
    (KillWebhook, 8),
    (KillSyncer, 21),
    (KillAgent, 72),
    (FreezeLeader, 3),
    (RestartKubelet, 4),
    (CutOffAgent, 52),
    (DeleteRevision, 20),
    (RotateCa, 4),
    (RestartApiServer, 3),
    (Upgrade, 3),
    (StopHubs, 2),
    (StopWebhooks, 2),
];

#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Leadership,
    /// Held by what may fail an admission, and by what must not, so that a failure has one cause.
    Admission,
    Certificates,
    Revisions,
    Network,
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
        }
    }

    fn excludes(self, other: Self) -> bool {
        self.lanes().iter().any(|lane| other.lanes().contains(lane))
    }

    pub fn may_change_the_leader(self) -> bool {
        self != DeleteRevision && self.lanes().contains(&Leadership)
    }

    pub fn must_not_fail_admissions(self) -> bool {
        matches!(self, RotateCa | Upgrade)
    }
}

/// One of each kind and then the rest of the deck, shuffled; after that the same again.
pub fn deal(rng: &mut Rng, count: usize) -> Vec<Fault> {
    let mut faults = Vec::new();
    while faults.len() < count {
        let mut rest: Vec<_> = DECK.iter().flat_map(|(fault, copies)| vec![*fault; copies - 1]).collect();
        rng.shuffle(&mut rest);
        faults.extend(DECK.map(|(fault, _)| fault).into_iter().chain(rest));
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
        let dealt = |seed| deal(&mut Rng::with_seed(seed), 200);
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
