//! The pods' controller, and their admission.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, from_value, json};
use sluice_api::pod::{Assignment, Injected};
use sluice_api::revision::Id;
use sluice_api::spec::Activation;
use sluice_api::status::{Departure, Replacement};
use sluice_api::template::Fingerprint;
use sluice_api::view::View;
use sluice_api::workload::Kind;
use sluice_api::{Labels, names};
use sluice_rollout::mounts::Mount;
use sluice_rollout::pod::{Life, Membership, Owner, Pod};
use sluice_rollout::release::{self, Start};
use sluice_rollout::replacement::{self, Claim, Claimant};
use sluice_rollout::workload::{Ordinals, Progress, Strategy, Template, Workload};

use super::{Bug, ModelPod, Pods, World};

pub const OWNER: &str = "owner";
pub const REFUSAL: &str = "exceeded quota";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// Nobody replaces the pods.
    Bare,
    Deployment,
    StatefulSet {
        ordered: bool,
    },
    /// A controller that Sluice does not know.
    Custom,
}

#[derive(Clone, Debug)]
pub struct Controller {
    pub shape: Shape,
    pub wanted: u32,
    /// A StatefulSet's own. `None` if it has no `rollingUpdate` block.
    pub partition: Option<u32>,
    /// How it replaces its own pods. A StatefulSet does not surge.
    pub strategy: Strategy,
    /// No node has room for more pods than are wanted.
    pub is_crowded: bool,
    /// The revision of the first set that the template names.
    pub template: Option<Id>,
    /// The rest of the template. Its body stands for the image.
    pub fingerprint: Fingerprint,
    /// A Deployment's rollout has passed its progress deadline.
    pub is_overdue: bool,
    /// Its rollout is not over.
    is_rolling: bool,
    /// New pods are refused after Sluice's webhook has seen them, as by a quota.
    pub is_refused: bool,
    /// It has used up the Events that it may send about its workload.
    pub sends_no_events: bool,
    /// The pods that Sluice has taken and that it still lacks, by their ordinals if they have any.
    pub lost: Vec<Option<u32>>,
}

impl Controller {
    pub fn new(shape: Shape, wanted: u32) -> Self {
        Self {
            shape,
            wanted,
            partition: Some(0),
            strategy: Strategy::NONE,
            is_crowded: false,
            template: None,
            is_refused: false,
            sends_no_events: false,
            fingerprint: Fingerprint::default(),
            is_overdue: false,
            is_rolling: false,
            lost: Vec::new(),
        }
    }

    /// Pods below this ordinal are created from the first template.
    fn first_updated(&self, pods: &Pods) -> u32 {
        let old = pods.values().filter(|pod| pod.is_serving() && pod.template.is_none());
        self.partition.unwrap_or(old.count() as u32)
    }

    pub fn workloads(&self, pods: &Pods) -> Vec<Arc<Workload>> {
        let counts_down = self.partition.is_none();
        let partition = self.first_updated(pods).saturating_sub(u32::from(counts_down));
        let annotations = self.template.map(|id| [(names::revision("web"), id.to_string())].into());
        let metadata = ObjectMeta { annotations, ..ObjectMeta::default() };
        let template = Box::new(Template {
            metadata,
            fingerprint: self.fingerprint,
            containers: vec!["main".into()],
            ..Template::default()
        });
        let progress = match pods.values().any(|pod| pod.is_serving() && pod.fingerprint != self.fingerprint)
        {
            _ if self.shape == Shape::Deployment && self.is_rolling && !self.is_overdue => Progress::Awaited,
            true => Progress::Rolling,
            false => Progress::Settled,
        };
        let serving = pods.values().filter(|pod| pod.is_serving()).count() as u32;
        let workload = |kind, uid: &str, parent: Option<&str>, template| {
            let ordered = self.shape == Shape::StatefulSet { ordered: true };
            Arc::new(Workload {
                kind,
                name: "web".into(),
                uid: uid.into(),
                parent: parent.map(Into::into),
                wanted: self.wanted,
                counted: self.wanted,
                observed: true,
                progress,
                ordinals: Ordinals { start: 0, partition, is_partitioned: self.partition > Some(0), ordered },
                strategy: if kind == Kind::ReplicaSet { Strategy::NONE } else { self.strategy },
                min_ready_seconds: 0,
                refusal: (self.shape == Shape::Deployment && self.is_refused && serving < self.wanted)
                    .then(|| REFUSAL.into()),
                template,
            })
        };
        match self.shape {
            Shape::Bare | Shape::Custom => Vec::new(),
            Shape::StatefulSet { .. } => vec![workload(Kind::StatefulSet, OWNER, None, Some(template))],
            Shape::Deployment => vec![
                workload(Kind::Deployment, "top", None, Some(template)),
                workload(Kind::ReplicaSet, OWNER, Some("top"), None),
            ],
        }
    }
}

impl World {
    pub fn serving(&self) -> impl DoubleEndedIterator<Item = &ModelPod> {
        self.pods.values().filter(|pod| pod.is_serving())
    }

    pub fn absent(&self) -> u32 {
        self.controller.wanted.saturating_sub(self.serving().count() as u32)
    }

    pub fn scale(&mut self, wanted: u32) {
        self.controller.wanted = wanted;
        let absent = self.absent();
        self.controller.lost.retain(|ordinal| ordinal.is_none_or(|it| it < wanted));
        self.controller.lost.truncate(absent as usize);
    }

    /// What `helm upgrade` does to the template: a new image, or only a new checksum. A pod is admitted only once
    /// the leader has seen it.
    pub fn change_template(&mut self, image: Option<u32>) {
        let Fingerprint { body, annotations } = self.controller.fingerprint;
        self.controller.fingerprint =
            Fingerprint { body: image.unwrap_or(body), annotations: annotations + 1 };
        (self.controller.is_rolling, self.controller.is_overdue) = (true, false);
    }

    pub fn terminate(&mut self, name: &str) {
        self.pods.get_mut(name).into_iter().for_each(|pod| pod.terminate(self.now));
    }

    /// One step towards the pods that are wanted, on the template that is wanted.
    pub fn run_controller(&mut self) {
        let Controller { shape, wanted, partition, template, fingerprint, strategy, .. } = self.controller;
        let is_done =
            self.absent() == 0 && self.serving().all(|pod| pod.pod.ready && pod.fingerprint == fingerprint);
        self.controller.is_rolling &= !is_done;
        let rolls = !matches!(strategy, Strategy::OnDelete | Strategy::Paused);
        let is_surplus = |pod: &&ModelPod| match pod.pod.ordinal() {
            Some(ordinal) => ordinal >= wanted,
            None => self.serving().count() > wanted as usize,
        };
        let is_outdated = |pod: &&ModelPod| {
            (pod.template != template || (rolls && pod.fingerprint != fingerprint))
                && pod.pod.ordinal().is_none_or(|it| it >= partition.unwrap_or(0))
        };
        // Only a Deployment gets past an old pod that is broken.
        let is_replaceable = |pod: &&ModelPod| {
            (self.absent() == 0 && self.serving().all(|it| it.pod.ready))
                || (shape == Shape::Deployment && !pod.pod.ready)
        };
        // A ReplicaSet deletes unready pods first, and then goes by their cost.
        let is_surging = self.controller.strategy != Strategy::NONE && shape == Shape::Deployment;
        let leaving = (self.serving().filter(is_surplus))
            .max_by_key(|pod| is_surging.then_some((!pod.pod.ready, pod.is_cheapest)))
            .or_else(|| self.serving().filter(is_outdated).rfind(is_replaceable));
        match leaving.map(|pod| pod.pod.name.clone()) {
            _ if shape == Shape::Bare => {}
            Some(name) => self.terminate(&name),
            None => drop(self.create_next_pod()),
        }
    }

    /// Returns its name, if one was missing and was admitted.
    pub fn create_next_pod(&mut self) -> Option<String> {
        self.create_pod(None, Labels::new())
    }

    /// Does as status says, where a pod is not Sluice's to remove.
    pub fn delete_by_hand(&mut self) {
        let is_asked_for = |pod: &&ModelPod| {
            let is_outdated = pod.fingerprint != self.controller.fingerprint;
            self.sets.iter().map(|set| set.message()).any(|message| {
                message.contains(&format!("pod {} gets revision", pod.pod.name))
                    || (is_outdated && message.contains("gives them its new template"))
            })
        };
        let Some(name) = self.serving().find(is_asked_for).map(|pod| pod.pod.name.clone()) else { return };
        // Nothing comes of it while the hub is silent, and a person would give up.
        match self.controller.shape {
            _ if self.hub_is_silent || self.webhook_is_down => return,
            Shape::Bare => self.recreate(&name),
            _ => self.terminate(&name),
        }
        self.evictions += 1;
    }

    /// What a person does for a pod with no owner.
    pub fn recreate(&mut self, name: &str) {
        let labels = self.pods.remove(name).unwrap().pod.labels;
        self.create_pod(Some(name), labels);
    }

    fn create_pod(&mut self, chosen: Option<&str>, labels: Labels) -> Option<String> {
        let Controller { shape, wanted, .. } = self.controller;
        let partition = self.controller.first_updated(&self.pods);
        let name = |number| format!("pod-{number:03}");
        let (ordinal, kind) = match shape {
            Shape::StatefulSet { ordered } => {
                let is_up = |pod: &ModelPod| !ordered || (pod.is_serving() && pod.pod.ready);
                let next = (0..wanted).find(|number| !self.pods.get(&name(*number)).is_some_and(is_up))?;
                (!self.pods.contains_key(&name(next))).then_some((Some(next), Some(Kind::StatefulSet)))?
            }
            Shape::Deployment | Shape::Custom if self.absent() == 0 => return None,
            Shape::Deployment => (None, Some(Kind::ReplicaSet)),
            Shape::Bare | Shape::Custom => (None, None),
        };
        let template = if ordinal.is_some_and(|it| it < partition) { None } else { self.controller.template };
        let given_name = chosen.map(Into::into).or(ordinal.map(name)).unwrap_or_default();
        let admitted: Vec<_> =
            (0..self.sets.len()).map(|set| self.admit(set, &given_name, &labels, template)).collect();
        let sets = admitted.into_iter().collect::<Option<_>>()?;
        if self.controller.is_refused && shape != Shape::Bare {
            return None;
        }
        let pod = Pod {
            name: chosen.map_or_else(|| name(ordinal.unwrap_or(self.created)), Into::into),
            uid: format!("uid-{:03}", self.created),
            owner: (shape != Shape::Bare).then(|| Owner { uid: OWNER.into(), kind, ordinal }),
            created: jiff::Timestamp::from_second(self.now.as_second()).unwrap(),
            ready_changed: self.now,
            sets,
            labels,
            ..Pod::default()
        };
        self.created += 1;
        if let Some(place) = self.controller.lost.iter().position(|lost| *lost == ordinal) {
            self.controller.lost.remove(place);
        }
        self.check_admission(&pod);
        let name = pod.name.clone();
        self.pods.insert(name.clone(), ModelPod::new(pod, template, self.controller.fingerprint));
        Some(name)
    }

    /// The webhook's and the hub's part. `None` while the pod waits for another's claim to lapse.
    fn admit(
        &mut self,
        index: usize,
        name: &str,
        labels: &Labels,
        template: Option<Id>,
    ) -> Option<Membership> {
        let (history, now) = (self.sets[index].history(), self.now);
        let set = &mut self.sets[index].object;
        let (activation, status) = (set.spec.effect_policy.kind.activation(), set.status.as_mut().unwrap());
        let (mut start, mut assignment) = (status.start_revision?, Assignment::default());
        if self.webhook_is_down {
            let current = status.current_revision?;
            return Some(Membership::new(Injected::live(set, current)));
        }
        let fingerprint = (!set.spec.data_from.is_empty()).then_some(self.controller.fingerprint);
        let cue = match (fingerprint, status.templates.first()) {
            (Some(own), Some(seen)) if seen.template == own => release::start(status, &seen.workload, own),
            (Some(_), _) => return None,
            (None, _) => Start::AsUsual,
        };
        let trial = match &cue {
            Start::Canary(place)
                if !self.hub_is_silent
                    && self
                        .pods
                        .values()
                        .filter(|pod| pod.is_serving())
                        .all(|pod| pod.pod.sets[index].assignment.replaces.as_ref() != Some(place)) =>
            {
                replacement::claim_trial(status, place, now).map(|(.., claim)| (place.clone(), claim))
            }
            _ => None,
        };
        let group = Vec::from_iter(
            set.spec
                .update_strategy
                .match_label_keys
                .iter()
                .map(|key| labels.get(key).cloned().unwrap_or_default()),
        );
        let owner = if self.controller.shape == Shape::Bare { "" } else { OWNER };
        let claimant = Claimant { owner, group: &group, name, version: None };
        let is_open = |uid: &String| {
            let replaces = |pod: &ModelPod| pod.pod.sets[index].assignment.replaces.as_ref() == Some(uid);
            !self.pods.values().any(|pod| (pod.pod.uid == *uid && pod.is_serving()) || replaces(pod))
        };
        let is_stopping = |record: &Replacement| {
            record.departure == Some(Departure::Recreate)
                && self
                    .pods
                    .values()
                    .any(|pod| pod.pod.uid == record.uid && pod.pod.life == Life::Terminating)
        };
        if activation == Activation::WorkloadRollout {
            start = template.or(status.current_revision)?;
        } else if let Some((place, claim)) = trial {
            let Claim::Open(revision) = claim else { return None };
            status.templates[0].trial.as_mut()?.claimed_at = Some(now);
            (start, assignment) = (revision, Assignment::replacing(place, now));
        } else if !self.hub_is_silent {
            let open = status.replacements.iter().enumerate().filter(|(_, record)| is_open(&record.uid));
            let open = open.filter(|(_, record)| !record.claimed || self.bug != Some(Bug::SpentClaim));
            let claims: Vec<_> =
                open.map(|(at, it)| (at, replacement::claim(it, &claimant, status, &history, now))).collect();
            if let Some(&(position, Claim::Open(revision))) = claims
                .iter()
                .find(|(at, it)| matches!(it, Claim::Open(_)) && !is_stopping(&status.replacements[*at]))
            {
                let record = &mut status.replacements[position];
                (record.revision, record.claimed, record.claimed_at, start) =
                    (revision, true, Some(now), revision);
                assignment = Assignment::replacing(record.uid.clone(), now);
                assignment.carried_over = record.evicted_by.is_some();
                assignment.healthy = !record.was_down;
            } else if claims.iter().any(|(_, claim)| *claim != Claim::NotFor) {
                return None;
            }
        }
        match cue {
            Start::Kept(revision) => start = revision,
            Start::Released(revision) if status.update_revision != Some(start) => start = revision,
            Start::Released(_) | Start::Canary(_) | Start::AsUsual => {}
        }
        let view = View { files: vec!["config".into(), "password".into()], ..View::default() };
        let mut injected = Injected::new(set, start, vec!["main".into()], vec![view]);
        injected.template = fingerprint;
        let mut mounts = vec![Mount { container: "main".into(), view: 0, sub_path: String::new() }];
        let uses = |keys: Value| {
            vec![
                from_value(json!({"kind": "Secret", "name": "source", "object": "copy", "keys": keys}))
                    .unwrap(),
            ]
        };
        if activation == Activation::Replacement {
            (injected.views, mounts, injected.uses) =
                (Vec::new(), Vec::new(), uses(json!(["config", "password"])));
        } else if self.sets[index].has_variable {
            injected.uses = uses(json!(["password"]));
        }
        Some(Membership { assignment, mounts, templated: template.is_some(), ..Membership::new(injected) })
    }
}
