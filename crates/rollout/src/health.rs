//! P13: the pods that are failing, stuck or refused, and why, whatever the rollout is doing.

use jiff::Timestamp;
use sluice_api::condition::{Kind, Reason};
use sluice_api::spec::UpdateStrategy;
use sluice_api::workload::Kind as WorkloadKind;
use sluice_api::{ConfigMapSetStatus, words};

use crate::clock::after;
use crate::member::Member;
use crate::notes::Notes;
use crate::pod::{Life, Pod, State};
use crate::replacement::{Inquiry, PATIENCE_SECONDS};
use crate::trouble::{self, Symptom, Trouble};
use crate::workload::{Owners, Workload};
use crate::{Clock, Input, count};

/// An unready pod is named after this long, even if `unhealthySeconds` is longer.
const LONGEST_SILENCE_SECONDS: u32 = 40;
/// How long a fault lasts before the set is `Stalled` for it. A pipeline gives up on a set that is.
const LASTING_SECONDS: u32 = 15;
/// How long a kubelet may take to remove a pod once its grace period has ended.
const REMOVAL_SECONDS: u32 = 20;

#[derive(Default)]
pub(crate) struct Health {
    /// The reason and message of `PodsHealthy`, if it is false.
    pub fault: Option<(Reason, String)>,
    /// It is more than a fault of a few pods.
    pub is_grave: bool,
    /// Most pods are failing, or none has ever served.
    pub needs_repair: bool,
    /// Workloads that lack pods, and whose Events may say why.
    pub inquiries: Vec<Inquiry>,
}

/// Whether `PodsHealthy` has been false for more than a moment.
pub(crate) fn has_lasted(before: &ConfigMapSetStatus, strategy: &UpdateStrategy, clock: &Clock) -> bool {
    let fault = before.condition(Kind::PodsHealthy).filter(|_| !before.is(Kind::PodsHealthy));
    fault.is_some_and(|it| {
        clock.elapsed(it.last_transition_time.0, LASTING_SECONDS.min(strategy.unhealthy_seconds))
    })
}

pub(crate) fn examine(
    input: &Input,
    members: &[Member],
    owners: &Owners,
    notes: &mut Notes,
    clock: &Clock,
) -> Health {
    let (strategy, namespace) =
        (&input.set.spec.update_strategy, input.set.metadata.namespace.as_deref().unwrap_or_default());
    let is_own = |it: &&Workload| {
        it.parent.is_none()
            && it.wanted > 0
            && (it.template.is_none() || it.template_for(input.set).is_some())
    };
    let workloads: Vec<_> = input.workloads.iter().map(AsRef::as_ref).filter(is_own).collect();
    let lacking = lacking(input, &workloads, owners, notes, clock);
    let inquiries: Vec<_> = lacking.iter().filter_map(|it| it.inquiry(input, clock)).collect();
    let refusal = workloads.iter().find_map(|workload| {
        let noted = || {
            notes
                .create_failure(&workload.uid)
                .filter(|_| inquiries.iter().any(|it| it.owner == workload.uid))
        };
        let why = workload.refusal.as_deref().or_else(noted)?;
        Some(format!("{}{}", refused(workload), words::excerpt(why, 512)))
    });
    let mut ailments: Vec<_> =
        members.iter().filter_map(|it| ailment(it, namespace, strategy, clock)).collect();
    ailments.sort_by_key(|it| it.may_be_meant);
    let is_down = members.iter().all(|it| !it.seen.pod.ready);
    let in_pods = ailments.first().map(|first| {
        let (reason, what) = match first.may_be_meant && !is_down {
            true => (Reason::PodsNotReady, "never Ready"),
            false => (Reason::PodsFailing, "failing"),
        };
        let alike = ailments.iter().filter(|it| it.may_be_meant == first.may_be_meant).count();
        (reason, format!("{alike} of {} {what}: {}", words::pods(members.len()), first.cause))
    });
    let has_served = |it: &Trouble| it.exit().is_some() || trouble::was_ready(it.pod);
    let failing = members.iter().filter_map(|it| trouble::failing(it, strategy, clock)).filter(has_served);
    let most_fail = failing.count() * 2 > members.len();
    let refusal = match (refusal, &in_pods) {
        (Some(refusal), Some((_, more))) => Some(format!("{refusal}; {more}")),
        // A new leader has read no Event yet.
        (refusal, _) => refusal.or_else(|| {
            let mut new = lacking.iter().filter(|it| !clock.elapsed(it.since, PATIENCE_SECONDS));
            new.find_map(|it| it.said(input)).map(str::to_owned)
        }),
    };
    let is_grave = refusal.is_some() || most_fail;
    let shortage = lingering(input, owners, clock)
        .or_else(|| lacking.iter().find_map(|it| it.unexplained(input, clock)));
    let failure = match (in_pods, shortage) {
        (Some((reason, message)), Some(more)) => Some((reason, format!("{message}; {more}"))),
        (in_pods, shortage) => in_pods.or(shortage.map(|it| (Reason::PodsFailing, it))),
    };
    let fault = refusal.map(|it| (Reason::PodsRefused, it)).or(failure);
    Health { fault, is_grave, needs_repair: most_fail || (is_down && !ailments.is_empty()), inquiries }
}

/// A deleted pod that does not go, and that has no successor: a StatefulSet makes none until it has gone.
fn lingering(input: &Input, owners: &Owners, clock: &Clock) -> Option<String> {
    input.pods.iter().map(|(seen, _)| seen.pod).find_map(|pod| {
        let grace_ends = pod.grace_ends?;
        let workload = owners.topmost(&pod.owner.as_ref()?.uid)?;
        let absent = owners.absent(workload) as usize;
        (absent > 0 && clock.elapsed(grace_ends, REMOVAL_SECONDS)).then(|| {
            format!(
                "{}{}, and pod {} is still terminating after its grace period: its node is silent, or a finalizer holds it",
                lacks(workload),
                words::pods(absent),
                pod.name
            )
        })
    })
}

fn lacks(workload: &Workload) -> String {
    format!("{workload} lacks ")
}

fn refused(workload: &Workload) -> String {
    format!("new pods of {workload} are refused: ")
}

/// A StatefulSet or DaemonSet with too few pods. Unlike a Deployment, it says why only in Events.
struct Lacking<'a> {
    workload: &'a Workload,
    pods: Vec<&'a Pod>,
    absent: u32,
    since: Timestamp,
}

fn lacking<'a>(
    input: &Input<'a>,
    workloads: &[&'a Workload],
    owners: &Owners,
    notes: &mut Notes,
    clock: &Clock,
) -> Vec<Lacking<'a>> {
    let candidates = workloads.iter().filter(|it| {
        matches!(it.kind, WorkloadKind::StatefulSet | WorkloadKind::DaemonSet) && owners.absent(it) > 0
    });
    let with_pods = candidates.map(|workload| {
        let is_own = |pod: &&Pod| pod.owner.as_ref().is_some_and(|it| it.uid == workload.uid);
        let pods = input.pods.iter().map(|(seen, _)| seen.pod).filter(is_own).collect();
        Lacking { workload, pods, absent: owners.absent(workload), since: clock.now }
    });
    // One of its pods that is terminating may be what it waits for.
    let is_waiting =
        |it: &Lacking| it.pods.iter().any(|pod| pod.life == Life::Terminating) && !it.is_named(input);
    let mut lacking: Vec<_> = with_pods.filter(|it| !is_waiting(it)).collect();
    notes.lacking.update(lacking.iter().map(|it| it.workload.uid.as_str()), clock.now);
    for it in &mut lacking {
        it.since = notes.lacking.since(&it.workload.uid).unwrap_or(clock.now);
    }
    lacking
}

impl Lacking<'_> {
    fn newest_pod(&self) -> Timestamp {
        self.pods.iter().map(|pod| pod.created).max().unwrap_or(Timestamp::MIN)
    }

    /// The refusal that the set's status quotes, unless the workload has had a pod created since.
    fn said<'a>(&self, input: &Input<'a>) -> Option<&'a str> {
        let before = input.set.status.as_ref()?.condition(Kind::PodsHealthy)?;
        let stands = self.newest_pod() < before.last_transition_time.0;
        (stands && before.message.starts_with(&refused(self.workload))).then_some(&before.message)
    }

    fn inquiry(&self, input: &Input, clock: &Clock) -> Option<Inquiry> {
        (self.said(input).is_some() || clock.elapsed(self.since, PATIENCE_SECONDS))
            .then(|| Inquiry { owner: self.workload.uid.clone(), since: self.newest_pod() })
    }

    /// Once the status names the workload, it does until no pod is missing, whatever the cause and whoever leads.
    fn is_named(&self, input: &Input) -> bool {
        let before = input.set.status.as_ref().and_then(|it| it.condition(Kind::PodsHealthy));
        before.is_some_and(|it| {
            it.message.contains(&lacks(self.workload)) || it.message.starts_with(&refused(self.workload))
        })
    }

    /// A controller sends only so many Events about one object, so the one about a refusal may never come.
    fn unexplained(&self, input: &Input, clock: &Clock) -> Option<String> {
        let Self { workload, pods, absent, since } = self;
        let has_long_been_ready = |pod: &&&Pod| {
            pod.ready
                && clock
                    .elapsed(after(pod.ready_changed, workload.min_ready_seconds), LONGEST_SILENCE_SECONDS)
        };
        let may_wait_for_a_pod = workload.ordinals.ordered
            && count(pods.iter().filter(has_long_been_ready)) + absent < workload.wanted;
        let why = match may_wait_for_a_pod {
            true => "creates each only once those before it are Ready",
            false => {
                "no Event says why: look for a pod that is still terminating, a full quota, or a webhook that refuses pods"
            }
        };
        (self.is_named(input) || (!may_wait_for_a_pod && clock.elapsed(*since, LONGEST_SILENCE_SECONDS)))
            .then(|| format!("{}{}, and {why}", lacks(workload), words::pods(*absent as usize)))
    }
}

struct Ailment {
    cause: String,
    /// The pod has never been Ready and shows no fault, as with a standby or a slow start.
    may_be_meant: bool,
}

fn ailment(member: &Member, namespace: &str, strategy: &UpdateStrategy, clock: &Clock) -> Option<Ailment> {
    let (pod, fault) = (member.seen.pod, |cause| Some(Ailment { cause, may_be_meant: false }));
    let with_logs = |it: Trouble| format!("{}; see {}", it.describe(), it.evidence().logs(namespace));
    if member.stage.is_refused() {
        return fault(format!("pod {} refused revision {}", pod.name, member.revision));
    }
    let crashed = pod
        .containers
        .iter()
        .find(|it| member.broken && it.state == State::Crashed && !member.seen.is_being_replaced(it));
    let crashed = crashed.map(|container| {
        let once = container.exit.as_deref().filter(|_| !trouble::has_crashed_twice(&member.seen, container));
        Trouble {
            pod,
            container,
            symptom: once.map_or(Symptom::KeepsCrashing(container.exit.as_deref()), Symptom::Crashed),
        }
    });
    if let Some(crash) = trouble::crash_loop(&member.seen, strategy, clock).or(crashed) {
        return fault(with_logs(crash));
    }
    let was_ready = trouble::was_ready(pod);
    let blocked = pod.containers.iter().find_map(|it| match (&it.state, &it.obstacle) {
        (State::PullFailed(_), _) => Some(format!("cannot pull the image of container {}", it.name)),
        (_, Some(why)) => Some(format!("cannot create container {} ({})", it.name, words::excerpt(why, 64))),
        _ => None,
    });
    let blocked = blocked.or_else(|| pod.unschedulable.then(|| "cannot be scheduled".into()));
    let allowance =
        pod.containers.iter().map(|it| it.allowance).max().filter(|_| !was_ready && blocked.is_none());
    let patience = strategy.unhealthy_seconds.min(LONGEST_SILENCE_SECONDS);
    let is_drained = pod.containers.iter().all(|it| it.ready)
        && (member.stage.is_moving() || member.siblings.moving.is_some());
    if pod.ready || is_drained || !clock.elapsed(after(pod.ready_changed, allowance.unwrap_or(0)), patience) {
        return None;
    }
    match (blocked, pod.containers.iter().find(|it| !it.ready)) {
        (Some(why), _) => fault(format!("pod {} {why}", pod.name)),
        (None, None) => fault(format!(
            "pod {} is not Ready, though its containers were: its node is silent, or a readiness gate is unmet",
            pod.name
        )),
        (None, Some(container)) if container.started().is_none() => Some(Ailment {
            cause: format!("container {} of pod {} has not started", container.name, pod.name),
            may_be_meant: true,
        }),
        (None, Some(container)) => {
            let cause = with_logs(Trouble { pod, container, symptom: Symptom::StaysUnready(patience) });
            Some(Ailment { cause, may_be_meant: !was_ready && trouble::last_crash(&member.seen).is_none() })
        }
    }
}
