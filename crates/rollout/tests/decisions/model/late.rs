//! The promises about late failures: P13, the last good revision, and a rotation's one canary.

use sluice_api::ConfigMapSetStatus;
use sluice_api::condition::{Kind, Reason};
use sluice_api::status::Reservation;
use sluice_rollout::pod::State;

use super::controller::REFUSAL;
use super::{Fault, ModelPod, Pods, Shape, World};

impl World {
    /// P13. A pod that has kept crashing, or has been down for a minute with nothing being done to it, is told of.
    pub(super) fn untold(&self, index: usize, view: &Pods, status: &ConfigMapSetStatus) -> Option<String> {
        let is_failing = |model: &&ModelPod| {
            let (pod, main) = (&model.pod, &model.pod.containers[0]);
            let is_edited = (0..self.sets.len()).any(|set| model.observed(set).is_being_replaced(main));
            let is_long =
                !pod.ready && !main.ready && self.now.duration_since(pod.ready_changed).as_secs() >= 60;
            model.is_serving()
                && (is_long || (main.state == State::Crashed && main.restarts > 0 && !is_edited))
        };
        let failing = view.values().find(is_failing)?;
        let told = status.condition(Kind::PodsHealthy).filter(|it| it.status == "False");
        (!told.is_some_and(|it| view.keys().any(|name| it.message.contains(name)))).then(|| {
            format!("P13: {} is failing, and {} says {told:?}", failing.pod.name, self.sets[index].name())
        })
    }

    /// P13, once nothing moves any more: refused pods are told of, and so are pods that lack the content.
    pub fn check_truth_at_rest(&mut self) {
        self.reconcile();
        let is_refused =
            self.controller.is_refused && self.absent() > 0 && self.pods.values().all(|pod| pod.pod.ready);
        let has_owner = matches!(self.controller.shape, Shape::Deployment | Shape::StatefulSet { .. });
        for (index, set) in self.sets.iter().enumerate() {
            if is_refused
                && has_owner
                && !set.status().conditions.iter().any(|it| it.message.contains(REFUSAL))
            {
                self.violations.push(format!(
                    "P13: pods are refused, and {} says {}",
                    set.name(),
                    set.message()
                ));
            }
            let stuck = self.serving().find(|pod| {
                !pod.pod.ready || set.content_of(pod.loaded[index]).password != set.content.password
            });
            if let Some(pod) = stuck.filter(|_| set.reason() == Reason::RolledOut) {
                self.violations.push(format!(
                    "P13: {} is behind, and {} says {}",
                    pod.pod.name,
                    set.name(),
                    set.message()
                ));
            }
        }
    }

    /// A revision is the last good one only after it has been current for a whole probation.
    pub(super) fn unearned(&self, index: usize, after: &ConfigMapSetStatus) -> Option<String> {
        let (set, before) = (&self.sets[index], self.sets[index].status());
        let [was, is] = [before, after].map(|it| {
            it.last_good_revision.map(|id| (&set.content_of(id).version, &set.content_of(id).remark))
        });
        // The next revision may become current in the same decision.
        let promotion = if after.last_good_revision == before.current_revision {
            before.promotion
        } else {
            after.promotion
        };
        let seconds = self.now.duration_since(promotion?.at).as_secs();
        (was != is && seconds < set.object.spec.update_strategy.probation_seconds.into())
            .then(|| format!("{is:?} is the last good revision after {seconds}s"))
    }

    /// Values that are not in force are given to no pod while another that was healthy has them.
    pub(super) fn past_one_canary(
        &self,
        index: usize,
        view: &Pods,
        status: &ConfigMapSetStatus,
        new: &Reservation,
    ) -> Option<String> {
        self.sets[index].revisions.get(&new.revision).filter(|it| it.fate.untried)?;
        let has_them = |pod: &&ModelPod| {
            let membership = &pod.pod.sets[index];
            let is_reserved = status.reservations.iter().any(|it| it.uid == pod.pod.uid);
            pod.is_serving()
                && membership.revision == new.revision
                && membership.assignment.healthy
                && !is_reserved
                && pod.fault != Some(Fault::NodeSilent)
        };
        let is_again = view[&new.pod].pod.sets[index].revision == new.revision;
        let other = view.values().find(has_them).filter(|_| !is_again)?;
        Some(format!("P2: {} gets a rotation that {} is trying", new.pod, other.pod.name))
    }
}
