//! What is wrong in a pod, whoever is at fault: a container has crashed, or is unready.
//!
//! A pod whose node is silent has neither. It is marked unready, and its containers keep their last status.

use jiff::Timestamp;
use sluice_api::condition::Reason;
use sluice_api::spec::UpdateStrategy;
use sluice_api::status::Failure;
use sluice_api::trial::Evidence;

use crate::Clock;
use crate::member::Member;
use crate::pod::{Container, Exit, Pod, State};
use crate::stage::Observed;

/// After a run of this length the kubelet forgets a container's earlier crashes, and so does Sluice.
const LONG_RUN_SECONDS: u32 = 600;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Trouble<'a> {
    pub pod: &'a Pod,
    pub container: &'a Container,
    pub symptom: Symptom<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Symptom<'a> {
    Crashed(&'a Exit),
    /// The kubelet may have lost the record of the exit.
    KeepsCrashing(Option<&'a Exit>),
    TurnedUnready,
    StaysUnready(u32),
}

impl<'a> Trouble<'a> {
    pub fn exit(&self) -> Option<&'a Exit> {
        match self.symptom {
            Symptom::Crashed(exit) => Some(exit),
            Symptom::KeepsCrashing(exit) => exit,
            Symptom::TurnedUnready | Symptom::StaysUnready(_) => None,
        }
    }

    /// When it last showed.
    pub fn at(&self) -> Timestamp {
        self.exit().map_or(self.pod.ready_changed, |exit| exit.at)
    }

    pub fn describe(&self) -> String {
        self.sentence("")
    }

    pub fn evidence(&self) -> Evidence {
        Evidence {
            container: Some(self.container.name.clone()),
            exit_code: self.exit().map(|exit| exit.code),
            reason: self.exit().and_then(|exit| exit.reason.clone()),
            ..evidence(self.pod)
        }
    }

    /// As the fault of the pod's revision.
    pub fn failure(&self, now: Timestamp) -> Failure {
        let reason = match self.symptom {
            Symptom::Crashed(_) | Symptom::KeepsCrashing(_) => Reason::CrashLooping,
            Symptom::TurnedUnready | Symptom::StaysUnready(_) => Reason::Unhealthy,
        };
        Failure {
            evidence: Some(self.evidence().into()),
            ..Failure::new(reason, self.sentence(" on it"), now)
        }
    }

    fn sentence(&self, on: &str) -> String {
        let what = match self.symptom {
            Symptom::Crashed(_) => format!("crashed{on}"),
            Symptom::KeepsCrashing(_) => format!("keeps crashing{on}"),
            Symptom::TurnedUnready => format!("turned unready{on}"),
            Symptom::StaysUnready(seconds) => format!("was unready{on} for {seconds}s"),
        };
        let exit = self.exit().map(|Exit { code, reason, .. }| match reason {
            Some(reason) => format!(" (exit code {code}, {reason})"),
            None => format!(" (exit code {code})"),
        });
        format!(
            "container {} of pod {} {what}{}",
            self.container.name,
            self.pod.name,
            exit.unwrap_or_default()
        )
    }
}

pub(crate) fn evidence(pod: &Pod) -> Evidence {
    Evidence { pod: pod.name.clone(), uid: pod.uid.clone(), container: None, exit_code: None, reason: None }
}

/// The pod's latest exit that Sluice did not ask for.
pub(crate) fn last_crash<'a>(seen: &Observed<'a>) -> Option<Trouble<'a>> {
    let pod = seen.pod;
    let crashes = pod.containers.iter().filter(|_| !pod.disrupted).filter_map(|container| {
        Some(Trouble { pod, container, symptom: Symptom::Crashed(own_exit(pod, container)?) })
    });
    crashes.max_by_key(Trouble::at)
}

fn own_exit<'a>(pod: &Pod, container: &'a Container) -> Option<&'a Exit> {
    let exit = container.exit.as_deref()?;
    let edits = pod.sets.iter().filter(|it| !it.edit_undone).filter_map(|it| it.restart.as_ref());
    let mut replaced = edits.filter_map(|done| done.replaced.get(&container.name));
    (!replaced.any(|id| Some(id) == exit.id.as_ref())).then_some(exit)
}

/// Its latest crash, until the container has run for `unhealthySeconds` longer than it did then.
pub(crate) fn recent_crash<'a>(
    seen: &Observed<'a>,
    strategy: &UpdateStrategy,
    clock: &Clock,
) -> Option<Trouble<'a>> {
    last_crash(seen).filter(|crash| {
        let run = crash.exit().map(Exit::seconds).filter(|run| *run < LONG_RUN_SECONDS).unwrap_or(0);
        match crash.container.started() {
            Some(started) => !clock.elapsed(started, run.saturating_add(strategy.unhealthy_seconds)),
            None => !crash.container.ready,
        }
    })
}

/// A container that is out of order while the pod is unready.
pub(crate) fn unready<'a>(seen: &Observed<'a>) -> Option<Trouble<'a>> {
    let pod = seen.pod;
    let is_unready = |it: &&Container| !it.ready && !it.runs_once && !seen.is_being_replaced(it);
    let container = pod.containers.iter().find(is_unready).filter(|_| !pod.ready && !pod.disrupted)?;
    Some(Trouble { pod, container, symptom: Symptom::TurnedUnready })
}

/// Whether it has crashed, been restarted and crashed again since any set last moved the pod.
pub(crate) fn has_crashed_twice(seen: &Observed, container: &Container) -> bool {
    let sets = || seen.pod.sets.iter();
    let before =
        sets().filter_map(|it| it.assignment.restarts.get(&container.name)).max().copied().unwrap_or(0);
    let by_sluice =
        sets().filter_map(|it| it.restart.as_ref()).any(|it| it.replaced.contains_key(&container.name));
    let crashes = container.restarts + u32::from(container.state == State::Crashed);
    crashes > before + u32::from(by_sluice) + 1 && !seen.is_being_replaced(container)
}

/// A container that keeps crashing, though the pod may be Ready in between.
pub(crate) fn crash_loop<'a>(
    seen: &Observed<'a>,
    strategy: &UpdateStrategy,
    clock: &Clock,
) -> Option<Trouble<'a>> {
    let crash = recent_crash(seen, strategy, clock)?;
    let is_short = crash.exit().is_some_and(|exit| exit.seconds() < LONG_RUN_SECONDS);
    (is_short && has_crashed_twice(seen, crash.container))
        .then_some(Trouble { symptom: Symptom::KeepsCrashing(crash.exit()), ..crash })
}

/// A container that has been unready for `unhealthySeconds`, counting from `since` at the earliest.
pub(crate) fn stays_unready<'a>(
    member: &Member<'a>,
    since: Timestamp,
    strategy: &UpdateStrategy,
    clock: &Clock,
) -> Option<Trouble<'a>> {
    let pod = Some(member.seen.pod).filter(|pod| !pod.ready && !pod.disrupted)?;
    let container = member.unready_container(since.max(pod.ready_changed), strategy, clock)?;
    Some(Trouble { pod, container, symptom: Symptom::StaysUnready(strategy.unhealthy_seconds) })
}

/// How the pod keeps crashing or stays unready, going only by what it has done since it was given its revision.
pub(crate) fn failing<'a>(
    member: &Member<'a>,
    strategy: &UpdateStrategy,
    clock: &Clock,
) -> Option<Trouble<'a>> {
    let since = member.assigned_at();
    let crash = crash_loop(&member.seen, strategy, clock);
    crash
        .filter(|it| it.exit().is_some_and(|exit| exit.started > since))
        .or_else(|| stays_unready(member, since, strategy, clock))
}

/// Whether an unready pod has been Ready since its containers started.
pub(crate) fn was_ready(pod: &Pod) -> bool {
    let mut lasting = pod.containers.iter().filter(|it| !it.runs_once);
    lasting.all(|it| it.started().is_some_and(|at| at < pod.ready_changed))
}
