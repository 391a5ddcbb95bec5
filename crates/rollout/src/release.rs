//! Config and template together.
//!
//! The status records each workload's pod template. When one changes while a recent edit is not yet current, the two
//! belong together. If more than annotations changed, that is a *release*: pods of the new template start on the edit,
//! pods of the old one keep what they had, and the workload sets the pace. If only annotations changed, as with a
//! checksum, the first new pod is the canary.

use std::collections::HashSet;

use jiff::Timestamp;
use sluice_api::command::Commands;
use sluice_api::condition::Reason;
use sluice_api::revision::{Id, Stored};
use sluice_api::spec::Activation;
use sluice_api::template::{Earlier, Fingerprint, Release, SeenTemplate, Trial};
use sluice_api::{ConfigMapSet, ConfigMapSetStatus, limits};

use crate::attempt::Attempt;
use crate::clock::after;
use crate::history::Line;
use crate::member::Member;
use crate::pod::Pod;
use crate::workload::{Owners, Progress, Workload};
use crate::{Clock, Input};

/// How long after an edit a template may change, or a Job be created, and still belong with it.
const TOGETHER_SECONDS: u32 = 300;
/// One `kubectl apply` may write the template before the sources. An edit that is seen this much later came with it.
pub(crate) const TEMPLATE_LEAD_SECONDS: u32 = 10;
/// A Job's first pod has the sources read, so its edit may be seen this much later than the Job was created.
const JOB_LEAD_SECONDS: u32 = 30;
/// A workload that is this many templates behind has the oldest one's new pods start like any other.
const EARLIER_TEMPLATES: usize = 4;

/// What a pod's template means for its revision.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tie {
    #[default]
    None,
    /// Its workload is about to replace it. It tries nothing new, and goes to this revision if it has to go back.
    Leaving(Id),
    /// The update revision came with its template. It says nothing about other workloads' pods, and stays.
    Released(Id),
    /// This earlier revision came with its template, and is what it goes back to.
    Home(Id),
    /// It is its Deployment's canary and has not come up. Taking it back would let the Deployment succeed.
    Exhibit,
}

impl Tie {
    /// Whether the pod takes no part in the rollout.
    pub fn is_apart(self) -> bool {
        matches!(self, Self::Leaving(_) | Self::Released(_))
    }

    /// What it goes back to, if that may not be the current revision.
    pub fn home(self) -> Option<Id> {
        match self {
            Self::Leaving(id) | Self::Released(id) | Self::Home(id) => Some(id),
            Self::None | Self::Exhibit => None,
        }
    }
}

/// Whether the spec or an operator says which pods get the update.
pub fn is_held(set: &ConfigMapSet, line: Id) -> bool {
    let strategy = &set.spec.update_strategy;
    let commands = set.metadata.annotations.as_ref().map(|all| Commands::read(all, |id| id == line));
    strategy.partition.of(100) != Some(0)
        || !strategy.pod_names.is_empty()
        || strategy.paused
        || commands.is_some_and(|it| it.pause || it.abort || it.rollback.is_some())
}

/// The workloads whose templates a set's status records, each with its fingerprint.
pub fn followed<'a, W: AsRef<Workload>>(
    set: &'a ConfigMapSet,
    workloads: &'a [W],
) -> impl Iterator<Item = (&'a Workload, Fingerprint)> {
    let all =
        workloads.iter().map(AsRef::as_ref).filter_map(|it| Some((it, it.template_for(set)?.fingerprint)));
    all.take(if set.spec.data_from.is_empty() { 0 } else { limits::TEMPLATES })
}

/// Whether a new template or Job may have come with the newest edit.
pub(crate) fn asks_for_the_newest(input: &Input, before: &ConfigMapSetStatus, clock: &Clock) -> bool {
    let is_new = |(workload, template): (&Workload, Fingerprint)| {
        let record = before.template_of(&workload.uid);
        record.is_none_or(|it| it.template != template || !clock.elapsed(it.seen_at, TEMPLATE_LEAD_SECONDS))
    };
    before.sources_wanted_at.is_some() || followed(input.set, input.workloads).any(is_new)
}

/// Whether the pod is of an older template than its workload's, so that what it needs says nothing about an edit.
pub fn is_outgoing(pod: &Pod, set: &ConfigMapSet, workload: &Workload) -> bool {
    let membership = set.metadata.name.as_ref().and_then(|name| pod.membership(name));
    let newest = workload.template_for(set).filter(|_| !set.spec.data_from.is_empty());
    match (membership.and_then(|it| it.injected.template), newest) {
        (Some(own), Some(newest)) => own.body != newest.fingerprint.body,
        (None, Some(_)) => workload.progress != Progress::Settled,
        (_, None) => false,
    }
}

/// What a new pod's template asks of its admission.
#[derive(Clone, Debug, PartialEq)]
pub enum Start {
    AsUsual,
    /// This revision, unless the pod is due the update.
    Released(Id),
    /// This revision.
    Kept(Id),
    /// It may claim this place as the canary.
    Canary(String),
}

/// For a pod made from `template` of the workload with this UID.
pub fn start(status: &ConfigMapSetStatus, workload: &str, template: Fingerprint) -> Start {
    let Some(record) = status.template_of(workload) else { return Start::AsUsual };
    match (record.kept_by(template), record.release, &record.trial) {
        (Some(kept), ..) => Start::Kept(kept),
        // Nothing is known to work with this template, so the next edit is the better guess.
        (_, Some(Release { failed: true, revision }), _) => {
            Start::Released(status.update_revision.filter(|_| status.failure.is_none()).unwrap_or(revision))
        }
        (.., Some(trial)) if record.template == template => Start::Canary(record.canary_place(trial.line)),
        (_, Some(release), _) => Start::Released(release.revision),
        (_, None, _) => Start::AsUsual,
    }
}

/// Whether a Job is so new that an edit which came with it may not have been seen.
pub fn is_new_job(created: Timestamp, now: Timestamp) -> bool {
    now <= after(created, JOB_LEAD_SECONDS)
}

/// The revision for the pods of a Job that no CronJob has made, if the Job came with an edit.
pub fn for_job(status: &ConfigMapSetStatus, created: Timestamp) -> Option<Id> {
    let edited = status.rollout.as_ref()?.started_at;
    let is_together =
        edited <= after(created, JOB_LEAD_SECONDS) && created <= after(edited, TOGETHER_SECONDS);
    status.update_revision.filter(|_| is_together)
}

/// Whether `line` came with the template of every pod's workload, so that no pod is left to try it.
pub(crate) fn is_of_every_pod(
    input: &Input,
    records: &[SeenTemplate],
    members: &[Member],
    owners: &Owners,
    line: Line,
) -> bool {
    let released =
        records.iter().filter(|it| it.release.is_some_and(|it| input.history.line(it.revision) == line));
    let workloads: HashSet<_> = released.map(|record| &record.workload).collect();
    let is_released = |member: &Member| {
        let workload = member.owner().and_then(|uid| owners.topmost(uid));
        member.seen.membership.pin.is_none() && workload.is_some_and(|it| workloads.contains(&it.uid))
    };
    !workloads.is_empty()
        && members.iter().all(is_released)
        && input.update.is_ok()
        && !is_held(input.set, line.0)
}

/// The revision of the older template that a workload has gone back to, if the release of `line` came after it and
/// has not been taken back too. `kubectl rollout undo` does that.
fn returned_to(input: &Input, record: &SeenTemplate, template: Fingerprint, line: Line) -> Option<Id> {
    record.release.filter(|it| input.history.line(it.revision) == line).and(record.kept_by(template))
}

/// The revision that is current again, as the set's one workload has undone its release. What the sources hold is then
/// an ordinary update, with a canary.
pub(crate) fn undone(input: &Input, before: &ConfigMapSetStatus, line: Line) -> Option<Id> {
    let [record] = &before.templates[..] else { return None };
    let (_, template) = followed(input.set, input.workloads).find(|(it, _)| it.uid == record.workload)?;
    Some(input.history.head(returned_to(input, record, template, line)?)?.id)
}

pub(crate) struct Templates<'a> {
    pub input: &'a Input<'a>,
    pub before: &'a ConfigMapSetStatus,
    pub owners: &'a Owners<'a>,
    pub attempt: &'a Attempt<'a>,
    pub update: &'a Stored,
    pub commands: Commands,
    pub clock: &'a Clock,
}

impl Templates<'_> {
    /// The next status's records. Each member is given its tie.
    pub fn follow(&self, members: &mut [Member]) -> Vec<SeenTemplate> {
        let has_canary = members.iter().any(|it| self.is_update(it.revision))
            || self.before.replacements.iter().any(|it| self.is_update(it.revision));
        let mut may_try =
            !has_canary && self.before.templates.iter().all(|it| !self.is_open(it.trial.as_ref()));
        let mut records = Vec::new();
        for (workload, template) in followed(self.input.set, self.input.workloads) {
            let is_own = |it: &&mut Member| {
                it.owner().and_then(|uid| self.owners.topmost(uid)).is_some_and(|top| top.uid == workload.uid)
            };
            let mut own: Vec<_> = members.iter_mut().filter(is_own).collect();
            let mut record = self.take_in(workload, template, has_canary, may_try);
            may_try &= record.trial.is_none();
            self.take_in_late_edit(&mut record);
            let claimed =
                record.trial.clone().filter(|it| it.claimed_at.is_some() && self.is_update(it.line));
            self.prune(&mut record, workload, &own);
            own.iter_mut().for_each(|member| member.tie = self.tie(member, &record, workload));
            // A trial would keep new pods from starting on a release that is not current.
            if record.release.is_none_or(|it| self.line(it.revision) == self.line(self.attempt.current)) {
                record.trial = record.trial.take().or_else(|| self.kept_trial(claimed, workload, &own));
            }
            if let Some(release) = &mut record.release {
                let has_it = |it: &Member| self.line(it.revision) == self.line(release.revision);
                release.failed |=
                    own.iter().any(|it| it.broken && has_it(it) && is_newest(it, record.template));
                // A checksum's other pods start on the current revision, so that has to have worked.
                let is_overtaken = record.trial.is_some() && record.seen_at == self.clock.now;
                release.failed |= is_overtaken && !own.iter().any(|it| has_it(it) && it.seen.pod.ready);
            }
            records.push(record);
        }
        records
    }

    /// A Deployment's canary that has not come up may be deleted, as by a drain. If the next pod started on the current
    /// revision, the Deployment would succeed and Helm would pass a broken config. So the canary's place stays on offer.
    fn kept_trial(&self, claimed: Option<Trial>, workload: &Workload, own: &[&mut Member]) -> Option<Trial> {
        match own.iter().find(|it| it.tie == Tie::Exhibit) {
            Some(canary) => claimed.or(Some(Trial {
                line: self.update.manifest.line,
                claimed_at: Some(canary.seen.pod.created),
            })),
            None if workload.progress != Progress::Awaited || self.is_held() => None,
            None if own.iter().any(|it| self.is_update(it.revision)) => None,
            None => claimed,
        }
    }

    fn line(&self, id: Id) -> Line {
        self.input.history.line(id)
    }

    fn is_update(&self, id: Id) -> bool {
        self.line(id) == self.update.into()
    }

    fn is_open(&self, trial: Option<&Trial>) -> bool {
        trial.is_some_and(|it| self.is_update(it.line))
            && self.attempt.failure.is_none()
            && !self.is_held()
            && self.input.hold.is_none()
    }

    fn is_held(&self) -> bool {
        is_held(self.input.set, self.update.manifest.line) || self.attempt.oversize.is_some()
    }

    /// Whether a workload that is still rolling out a template from then has had its time, so that its older pods
    /// should get edits again.
    fn is_stuck(&self, since: Timestamp) -> bool {
        self.clock.elapsed(since, self.input.set.spec.update_strategy.progress_deadline_seconds)
    }

    /// Whether a template that changes now belongs with the update.
    fn is_together(&self) -> bool {
        self.input.update.is_ok()
            && !self.is_update(self.attempt.current)
            && !self.is_held()
            && self.clock.now <= after(self.edited_at(), TOGETHER_SECONDS)
    }

    /// The time that an edit has waited for its turn does not count, unless it is known to fail.
    fn edited_at(&self) -> Timestamp {
        let started_at = self.attempt.rollout.started_at;
        let is_same = self.before.rollout.as_ref().is_some_and(|it| it.started_at == started_at);
        let let_go = self.before.turn.as_ref().filter(|_| is_same).and_then(|turn| match &turn.wait {
            Some(wait) => (wait.reason != Reason::CanaryFailed).then_some(self.clock.now),
            None => turn.taken_at,
        });
        let_go.unwrap_or(started_at)
    }

    /// The workload's record, with any change of its template.
    fn take_in(
        &self,
        workload: &Workload,
        template: Fingerprint,
        has_canary: bool,
        may_try: bool,
    ) -> SeenTemplate {
        let release = self.is_together().then_some(Release { revision: self.update.id, failed: false });
        let Some(mut record) = self.before.template_of(&workload.uid).cloned() else {
            // An adopted workload may have been installed again under the name of one whose revisions are still there.
            let is_untried =
                self.attempt.failure.is_none() || sluice_api::workload::is_adopted(&self.input.set.metadata);
            let is_new = workload.wanted > 0 && self.owners.absent(workload) == workload.wanted;
            let release = release.filter(|_| is_new && is_untried && !self.attempt.is_restoring);
            return SeenTemplate {
                workload: workload.uid.clone(),
                template,
                seen_at: self.clock.now,
                release,
                earlier: Vec::new(),
                trial: None,
            };
        };
        let old = std::mem::replace(&mut record.template, template);
        if old != template {
            record.seen_at = self.clock.now;
            record.trial.take_if(|it| has_canary || !self.is_open(Some(it)));
        }
        if old.body != template.body {
            let is_undone = returned_to(self.input, &record, template, self.update.into()).is_some();
            let release = release.filter(|_| !is_undone);
            record.earlier.retain(|it| it.template.body != template.body);
            if release.is_some() || is_undone || (workload.rolls_by_itself() && !self.is_held()) {
                let revision = record.release.map_or(self.attempt.current, |it| it.revision);
                record.earlier.insert(
                    0,
                    Earlier { template: old, revision, superseded: release.is_some() || is_undone },
                );
                record.earlier.truncate(EARLIER_TEMPLATES);
            }
            record.release =
                release.or(record.release.filter(|_| !is_undone).map(|it| Release { failed: false, ..it }));
            record.trial = None;
        } else if old != template && record.trial.is_none() {
            let is_paced = self.input.set.spec.effect_policy.kind.activation() != Activation::WorkloadRollout;
            if may_try && is_paced && self.is_together() && workload.rolls_by_itself() {
                record.trial = Some(Trial { line: self.update.manifest.line, claimed_at: None });
            }
        }
        record
    }

    /// Makes a release of a new template that is still rolling out, and an edit that came just after it.
    fn take_in_late_edit(&self, record: &mut SeenTemplate) {
        let edited = self.attempt.rollout.started_at;
        let is_just_after = record.seen_at < edited && edited <= after(record.seen_at, TEMPLATE_LEAD_SECONDS);
        let is_new = record.release.is_none_or(|it| !self.is_update(it.revision));
        if let Some(earlier) = record.earlier.first_mut()
            && is_just_after
            && is_new
            && self.is_together()
        {
            earlier.superseded = true;
            record.release = Some(Release { revision: self.update.id, failed: false });
        }
    }

    /// Drops what has served its purpose, and points the rest at the heads of their lines.
    fn prune(&self, record: &mut SeenTemplate, workload: &Workload, own: &[&mut Member]) {
        let template_of = |member: &Member| member.seen.membership.injected.template;
        let is_rolled_out = workload.progress == Progress::Settled && self.owners.absent(workload) == 0;
        if is_rolled_out
            || !self.is_open(record.trial.as_ref())
            || own.iter().any(|it| template_of(it) == Some(record.template))
        {
            record.trial = None;
        }
        let is_taken_back = |id| {
            (self.commands.abort || self.commands.rollback.is_some())
                && self.is_update(id)
                && !self.is_update(self.attempt.current)
        };
        let seen_at = record.seen_at;
        record.earlier.retain(|it| !is_taken_back(it.revision) && (it.superseded || !self.is_stuck(seen_at)));
        let head = |id: Id| Some(self.input.history.head(id)?.id);
        record
            .earlier
            .retain_mut(|it| !is_rolled_out && head(it.revision).map(|head| it.revision = head).is_some());
        record.release = record.release.and_then(|release| {
            let is_current = self.line(release.revision) == self.line(self.attempt.current);
            let is_over = match is_current {
                true => is_rolled_out && own.iter().all(|it| it.seen.pod.ready),
                false => self.is_update(self.attempt.current),
            };
            let is_overruled = self.commands.rollback.is_some() || is_taken_back(release.revision);
            (!is_over && !is_overruled).then_some(Release { revision: head(release.revision)?, ..release })
        });
    }

    fn tie(&self, member: &Member, record: &SeenTemplate, workload: &Workload) -> Tie {
        let membership = member.seen.membership;
        let home = record.release.map_or(self.attempt.current, |it| it.revision);
        let is_replaced_soon = workload.progress != Progress::Settled
            && workload.rolls_by_itself()
            && !self.is_held()
            && !self.is_stuck(record.seen_at);
        let leaves_for = match membership.injected.template {
            _ if membership.pin.is_some() => return Tie::None,
            Some(template) if template == record.template => None,
            Some(template) => record.kept_by(template).or(is_replaced_soon.then_some(home)),
            None => record.earlier.last().map(|it| it.revision).or(is_replaced_soon.then_some(home)),
        };
        let is_exhibit = workload.progress == Progress::Awaited
            && (member.broken || !member.seen.pod.ready)
            && !self.is_held()
            && membership.assignment.replaces == Some(record.canary_place(self.update.manifest.line));
        // A StatefulSet waits for a broken pod for ever, even with a template that would mend it.
        let first_updated = workload.ordinals.start.saturating_add(workload.ordinals.partition);
        let is_being_mended = member.number > 0
            && member.assigned_at() > record.seen_at
            && leaves_for.is_some_and(|kept| self.line(kept) != self.line(member.revision));
        let is_stranded = (member.broken || is_being_mended)
            && workload.rolls_by_itself()
            && member.seen.pod.ordinal() >= Some(first_updated);
        let is_replaced_by_going_back =
            member.activation() == Activation::Replacement && self.is_update(membership.injected.start);
        let leaves_for = match leaves_for {
            Some(_) if is_stranded => is_replaced_by_going_back.then_some(home),
            other => other,
        };
        let home = leaves_for.unwrap_or(home);
        match leaves_for {
            Some(_) if !self.is_update(home) => Tie::Leaving(home),
            _ if is_exhibit => Tie::Exhibit,
            _ if self.line(home) == self.line(self.attempt.current) => Tie::None,
            _ if self.is_update(home) => Tie::Released(home),
            _ => Tie::Home(home),
        }
    }
}

/// Whether a pod may be of the template with this fingerprint, annotations aside.
pub(crate) fn is_newest(member: &Member, template: Fingerprint) -> bool {
    match member.seen.membership.injected.template {
        Some(own) => own.body == template.body,
        None => !matches!(member.tie, Tie::Leaving(_)),
    }
}

/// The workload of a pod with an older template, if it will not replace the pod by itself.
pub(crate) fn left_behind_by<'a>(member: &Member, owners: &Owners<'a>) -> Option<&'a Workload> {
    owners
        .topmost(member.owner()?)
        .filter(|it| matches!(member.tie, Tie::Leaving(_)) && !it.rolls_by_itself())
}
