//! A worker's state, and the pure rules by which assignments and outcomes change it.

use sluice_proto::v1::{Assignment, Payload, Phase, Report};

use crate::effect::Cause;
use crate::effect::verify::Proof;
use crate::store::Record;

pub struct State {
    pub record: Record,
    /// The assigned files, from their arrival until they are stored.
    pub payload: Option<Payload>,
    pub waiting: Option<Cause>,
    /// The stored payload that the runners see, if that is known.
    pub staged: Option<String>,
}

impl State {
    pub fn new(record: Record) -> Self {
        Self { record, payload: None, waiting: None, staged: None }
    }

    /// Returns whether there is new work: another assignment, or the files that this one lacked.
    pub fn receive(&mut self, mut assignment: Assignment) -> bool {
        let (record, payload) = (&mut self.record, assignment.payload.take());
        if assignment.number < record.assignment.number {
            return false;
        }
        let same_revision = assignment.revision == record.assignment.revision;
        let new = assignment.number > record.assignment.number || !same_revision;
        if assignment.revision == record.report.accepted_revision {
            record.assigned_files.clone_from(&record.accepted_files);
            record.accepted_secrets.clone_from(&assignment.secret_files);
        } else if !same_revision {
            record.assigned_files.clear();
        }
        if !same_revision {
            self.payload = None;
        }
        if new {
            let report = &mut record.report;
            report.assignment = assignment.number;
            report.assigned_revision.clone_from(&assignment.revision);
            report.traceparent.clone_from(&assignment.traceparent);
            report.set_phase(Phase::Applying);
            if report.refused_revision.is_empty() {
                (report.reason, report.message) = Default::default();
            }
            self.waiting = None;
        }
        record.assignment = assignment;
        let awaited = payload.is_some() && record.assigned_files.is_empty() && !record.is_refused();
        if awaited {
            self.payload = payload;
        }
        new || awaited
    }

    /// What the hub is told. A refusal's reason stays while the pod returns to the accepted revision.
    pub fn report(&self) -> Report {
        let mut report = self.record.report.clone();
        let returning =
            !report.refused_revision.is_empty() && report.assigned_revision == report.accepted_revision;
        if let Some(cause) = &self.waiting
            && !returning
            && !self.record.is_refused()
        {
            (report.reason, report.message) = (cause.reason.into(), cause.message.clone());
        }
        report
    }
}

impl Record {
    pub fn is_refused(&self) -> bool {
        self.report.phase() == Phase::Refused
    }

    /// Moves to a phase of the work, unless that work is the return from a refusal.
    pub fn enter(&mut self, phase: Phase) {
        if !self.is_refused() {
            self.report.set_phase(phase);
        }
    }

    pub fn accept(&mut self, proof: Proof) {
        let report = &mut self.report;
        let revision = report.assigned_revision.clone();
        if revision != report.accepted_revision || revision == report.refused_revision {
            report.refused_revision.clear();
            report.reason.clear();
            report.message.clear();
        }
        (report.accepted_revision, report.verified) = (revision, matches!(proof, Proof::Shown));
        if let Proof::Lacking(cause) = proof
            && report.refused_revision.is_empty()
        {
            (report.reason, report.message) = (cause.reason.into(), cause.message);
        }
        self.effect_due = false;
        report.set_phase(Phase::Accepted);
        self.accepted_files.clone_from(&self.assigned_files);
        self.accepted_secrets.clone_from(&self.assignment.secret_files);
    }

    pub fn refuse(&mut self, cause: Cause) {
        let report = &mut self.report;
        report.refused_revision.clone_from(&report.assigned_revision);
        report.verified &= report.assigned_revision != report.accepted_revision;
        (report.reason, report.message) = (cause.reason.into(), cause.message);
        report.set_phase(Phase::Refused);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assignment(number: u32, revision: &str) -> Assignment {
        Assignment { number, revision: revision.into(), ..Assignment::default() }
    }

    fn on(number: u32, revision: &str) -> State {
        let mut state = State::new(Record::default());
        state.receive(assignment(number, revision));
        state.record.assigned_files = "files".into();
        state.record.accept(Proof::Shown);
        state
    }

    #[test]
    fn only_a_higher_number_or_another_revision_is_new() {
        let cases = [(1, "B", false), (2, "A", false), (2, "B", true), (3, "A", true), (3, "B", true)];
        for (number, revision, new) in cases {
            let mut state = on(2, "A");
            assert_eq!(state.receive(assignment(number, revision)), new, "{number} {revision}");
            assert_eq!(state.report().phase() == Phase::Applying, new);
        }
    }

    #[test]
    fn late_payload_starts_the_work_and_a_repeated_one_does_not() {
        let mut state = on(1, "A");
        let with_files = Assignment { payload: Some(Payload::default()), ..assignment(2, "B") };
        state.receive(assignment(2, "B"));
        assert!(state.receive(with_files.clone()));
        state.record.assigned_files = "stored".into();
        assert!(!state.receive(with_files));
    }

    #[test]
    fn refusal_stays_until_a_revision_other_than_the_old_one_is_accepted() {
        for (next, refused) in [("A", "B"), ("B", ""), ("C", "")] {
            let mut state = on(1, "A");
            state.receive(assignment(2, "B"));
            state.record.refuse(Cause::new("HookFailed", "no"));
            state.receive(assignment(3, next));
            state.waiting = Some(Cause::new("PortClosed", "closed"));
            assert_eq!(state.report().reason, if next == "A" { "HookFailed" } else { "PortClosed" });
            state.waiting = None;
            state.record.accept(Proof::NotAsked);
            assert_eq!(state.report().refused_revision, refused);
            assert_eq!(state.report().reason.is_empty(), refused.is_empty());
        }
    }
}
