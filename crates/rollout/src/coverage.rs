//! The pods that lack their set, and why. For an adopted workload that is no fault: they run as they would without Sluice.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use sluice_api::condition::Reason;
use sluice_api::workload::{controller, is_adopted};
use sluice_api::{ConfigMapSet, words};

use crate::Input;
use crate::pod::Pod;
use crate::workload::Workload;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Older,
    Admitted,
    Source,
}

fn lacking<'a>(input: &Input<'a>) -> Vec<(Cause, &'a str)> {
    let set_created = input.set.metadata.creation_timestamp.as_ref().map_or(Timestamp::MIN, |time| time.0);
    let by_age = |created: Timestamp| if created <= set_created { Cause::Older } else { Cause::Admitted };
    let mut lacking: Vec<_> =
        input.uninjected.iter().map(|pod| (by_age(pod.created), pod.name.as_str())).collect();
    if is_adopted(&input.set.metadata) {
        let incomplete = input.serving().filter(|(seen, _)| seen.membership.injected.shape.is_empty());
        lacking.extend(incomplete.map(|(seen, _)| {
            let cause = if seen.membership.injected.live { by_age(seen.pod.created) } else { Cause::Source };
            (cause, seen.pod.name.as_str())
        }));
    }
    lacking
}

pub(crate) fn count(input: &Input) -> u32 {
    crate::count(lacking(input).iter())
}

/// The reason and message of `PodsInjected`, if any pod lacks the set.
pub(crate) fn fault(input: &Input) -> Option<(Reason, String)> {
    let lacking = Some(lacking(input)).filter(|lacking| !lacking.is_empty())?;
    let pods = words::pods(lacking.len());
    if !is_adopted(&input.set.metadata) {
        let names = words::list(lacking.iter().map(|(_, name)| *name));
        return Some((
            Reason::PodsNotInjected,
            format!("{pods} must be restarted to get the set's files: {names}"),
        ));
    }
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    lacking.into_iter().for_each(|(cause, name)| by_cause.entry(cause).or_default().push(name));
    let causes = by_cause.into_iter().map(|(cause, names)| {
        let why = match cause {
            Cause::Older => "older than the set",
            Cause::Admitted => "created while the webhook or the reconciler did not answer, or the sources could not be copied",
            Cause::Source => "created while a source or key was missing",
        };
        format!("{} ({why})", words::list(names))
    });
    let causes = causes.collect::<Vec<_>>().join("; ");
    Some((
        Reason::PodsNotCovered,
        format!("{pods} not covered until the next rollout, and reading sources live: {causes}"),
    ))
}

/// Whether the set is an adopted workload's, and the pod is not that workload's. It may be a copy of one that is.
pub(crate) fn is_anothers(pod: &Pod, set: &ConfigMapSet, workloads: &[Arc<Workload>]) -> bool {
    let Some(adopter) = controller(&set.metadata).filter(|_| is_adopted(&set.metadata)) else { return false };
    let Some(owner) = pod.owner.as_ref().filter(|owner| owner.kind.is_some()) else { return true };
    // A new ReplicaSet may be seen later than its pods.
    workloads
        .iter()
        .any(|it| it.uid == owner.uid && it.uid != adopter.uid && it.parent.as_ref() != Some(&adopter.uid))
}
