//! Where the pods are to go: the rotation, the probation and the rollout, in the order in which each bears on the next.

use sluice_api::ConfigMapSetStatus;
use sluice_api::revision::Stored;
use sluice_api::template::SeenTemplate;
use sluice_api::trial::{Demotion, Rotation, RotationStage};

use crate::attempt::{Attempt, Scene};
use crate::budget::Group;
use crate::member::Member;
use crate::plan::{Course, Errand};
use crate::probation::{Comparing, Probation};
use crate::rotation::{self, Rotating, Rotator};
use crate::workload::Owners;
use crate::{Clock, Input, surge};

pub(super) struct Survey<'a> {
    pub input: &'a Input<'a>,
    pub before: &'a ConfigMapSetStatus,
    pub members: &'a [Member<'a>],
    pub owners: &'a Owners<'a>,
    pub groups: &'a [Group<'a>],
    pub templates: &'a [SeenTemplate],
    /// Pods that are wanted and are not there.
    pub missing: u32,
    /// Those that workloads have yet to create on the update revision.
    pub absent: u32,
    /// Most pods are failing.
    pub is_failing: bool,
    pub clock: &'a Clock,
}

pub(super) struct Heading<'a> {
    pub course: Course<'a>,
    pub rotating: Rotating<'a>,
    pub comparing: Comparing<'a>,
}

impl<'a> Survey<'a> {
    pub fn heading(self, attempt: &mut Attempt<'a>, update: &Stored) -> Heading<'a> {
        let Self { input, before, members, owners, groups, templates, missing, absent, is_failing, clock } =
            self;
        let stand_ins = &surge::detached(input);
        let mut rotating =
            Rotator { input, before, attempt, members, stand_ins, owners, templates, clock }.advance();
        let is_releasing = templates.iter().any(|it| it.release.is_some());
        let probation = Probation { input, before, members, absent: missing, is_releasing, clock };
        let comparing = probation.advance(attempt, &mut rotating.record);
        // The heads have the bad values until the next pass, so the control stays where it has recovered.
        let undoing = rotating.record.as_ref().filter(|it| it.stage == RotationStage::Undoing);
        if let Some(to) = undoing.and_then(|it| input.history.get(it.previous)) {
            let holders = members.iter().filter(|it| it.revision == to.id).collect();
            rotating.errand = Some(Errand { to, holders, volunteers: Vec::new(), yields: false });
        }
        let rotation = rotating.record.as_ref();
        let left = input
            .history
            .head(attempt.current)
            .filter(|_| rotation::came_with(input, update, attempt.current));
        let scene = Scene { before, groups, stand_ins, absent, templates, rotation, is_failing };
        let course = attempt.advance(members, &scene, clock);
        // Values that came with the update are in force once it is current.
        if let Some(left) =
            left.filter(|_| attempt.is_update(attempt.current) && attempt.promotion.fallback.is_some())
        {
            let earlier = rotation.and_then(rotation::still_on_probation);
            let record = Rotation { earlier, ..rotation::on_probation(update.id, left.id, clock.now) };
            rotating = Rotating { record: Some(record), ..Rotating::default() };
        }
        Heading { course, rotating, comparing }
    }
}

impl<'a> Heading<'a> {
    /// The control's revision, and then that of a rotation's canary.
    pub fn errands(&self) -> impl Iterator<Item = &'a Stored> {
        self.comparing.errand.iter().chain(&self.rotating.errand).map(|it| it.to)
    }

    /// What a template has to name for an errand. One whose pods prove nothing does not keep the update from them.
    pub fn for_templates(&self) -> Option<&'a Stored> {
        let is_forward = matches!(self.course, Course::Forward { paused: false, .. } | Course::Retreat);
        let mut errands = self.comparing.errand.iter().chain(&self.rotating.errand);
        Some(errands.find(|it| !(is_forward && it.yields && !it.holders.is_empty()))?.to)
    }

    pub fn record(
        &self,
        status: &mut ConfigMapSetStatus,
        input: &Input,
        attempt: &Attempt,
        members: &[Member],
    ) {
        let history = input.history;
        if self.rotating.is_open_to_new_pods {
            status.start_revision =
                status.start_revision.map(|id| rotation::candidate(input, id).map_or(id, |it| it.id));
        }
        let is_needed = |it: &Demotion| {
            members.iter().any(|member| history.line(member.revision) == history.line(it.revision))
                || history.head(it.revision).is_some_and(|head| head.fate.failure.is_none())
        };
        status.demotion = attempt.demotion.clone().filter(is_needed);
        (status.rotation, status.comparison) = (self.rotating.record.clone(), self.comparing.record.clone());
    }
}
