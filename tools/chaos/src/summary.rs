//! What a run has counted.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::admissions::{self, Count};
use crate::changes;
use crate::promises::{Promise, Violation};
use crate::schedule::Fault;
use crate::workloads::requests;

pub struct Summary {
    pub inflicted: BTreeMap<Fault, usize>,
    pub time: Duration,
    pub edits: Vec<changes::Tally>,
    pub churn: u32,
    pub admitted: admissions::Tally,
    pub requests: Vec<requests::Tally>,
    pub writes: u64,
    pub sights: u64,
    pub taken: u32,
    pub troubled: usize,
    pub violations: Vec<Violation>,
    pub planted: usize,
    /// How many objects had to go at the end, and those that stayed. A run with violations does not get that far.
    pub leftovers: Option<(usize, Vec<String>)>,
}

impl Summary {
    /// What follows the faults.
    pub fn ending(&self) -> String {
        match &self.leftovers {
            Some((before, left)) => {
                format!(
                    "Planted violations caught: {}\nLeft behind: {} of {before} objects {left:?}",
                    self.planted,
                    left.len()
                )
            }
            None => "Nothing was planted, as the run has violations of its own".into(),
        }
    }

    pub fn has_passed(&self) -> bool {
        self.violations.is_empty()
            && self.admitted.protected.failed == 0
            && (self.admitted.protected.tried > 0
                || !self.inflicted.keys().any(|it| it.must_not_fail_admissions()))
            && self.requests.iter().all(|it| it.calm.tried > 0)
            && self.leftovers.as_ref().is_some_and(|(before, left)| *before > 0 && left.is_empty())
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { inflicted, admitted, violations, .. } = self;
        let edits = |count: fn(&changes::Tally) -> u32| self.edits.iter().map(count).sum::<u32>();
        let requests = |count: fn(&requests::Tally) -> Count| self.requests.iter().map(count).sum::<Count>();
        writeln!(f, "{} faults in {:.0?} {inflicted:?}", inflicted.values().sum::<usize>(), self.time)?;
        let (out, back) = (edits(|it| it.rolled_out), edits(|it| it.rolled_back));
        writeln!(f, "Edits: {}, of which {out} rolled out and {back} rolled back", edits(|it| it.edits))?;
        writeln!(f, "Pod deletions and resizes: {}", self.churn)?;
        writeln!(f, "Checked: {} writes, {} directories", self.writes, self.sights)?;
        writeln!(f, "Ready pods that a change replaced: {}", self.taken)?;
        writeln!(f, "Workloads that were in trouble for over a minute: {}", self.troubled)?;
        writeln!(f, "Failed requests that only a change could explain: {}", requests(|it| it.calm))?;
        writeln!(f, "Failed requests at other times: {}", requests(|it| it.other))?;
        writeln!(f, "Failed admissions in a rotation or an upgrade: {}", admitted.protected)?;
        writeln!(f, "Failed admissions at other times: {}", admitted.other)?;
        let restarts = violations.iter().filter(|violation| violation.promise == Promise::Restart).count();
        writeln!(f, "Application restarts that no change asked for: {restarts}")?;
        write!(f, "Violations: {}", violations.len())?;
        violations.iter().try_for_each(|violation| write!(f, "\n  {violation}"))
    }
}
