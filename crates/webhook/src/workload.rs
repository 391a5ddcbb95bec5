//! Admission of workloads and namespaces that mention Sluice. None is ever refused: they get warnings about their
//! annotations, and a workload may have its [checksums held](sluice_adoption::hold).

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use sluice_adoption::hold::{Held, Outcome, Update};
use sluice_adoption::{Candidate, Plan, Settings, Wishes, namespace_faults};
use sluice_api::spec::Effect;
use sluice_api::workload::Templated;
use sluice_api::{json, names};

use crate::Webhook;
use crate::inject::patch::Patch;
use crate::review::{Allowed, Request};

const ANNOTATIONS: &str = "/metadata/annotations";

pub fn admit_namespace(request: Request<Namespace>) -> Allowed {
    Allowed::warning(
        request.object.iter().flat_map(|namespace| namespace_faults(&namespace.metadata)).collect(),
    )
}

/// The webhook sees neither the sources nor the reconciler's values, so it takes every source for covered.
fn plan(candidate: &Candidate) -> Option<Plan> {
    let settings = Settings { honors_reloader: false, watches_config_maps: true, watches_secrets: true };
    candidate.plan(Some(true), settings, &BTreeMap::new()).ok()
}

/// `before` is the effect of the set that the workload has.
fn about_effect(plan: Plan, before: Option<Effect>) -> impl Iterator<Item = String> {
    let effect = plan.spec.effect_policy.kind;
    let cases = [
        (
            effect == Effect::HotUpdate,
            "with HotUpdate nothing shows that the application takes new files: name a profile if it has one",
        ),
        (
            before.is_some_and(|it| it.delivery() != effect.delivery()),
            "its pods are now replaced, one first, to add or remove the agent",
        ),
    ];
    let warnings = cases.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.into());
    plan.unsuited.into_iter().chain(warnings).map(|warning| format!("{}: {warning}", names::EFFECT))
}

impl Webhook {
    pub(crate) fn admit_workload(&self, request: Request<Templated>) -> Allowed {
        let Some(mut new) = request.object else { return Allowed::default() };
        let candidate = Candidate::read(&new.metadata, &new.spec.selector, &new.spec.template);
        let labels = new.spec.template.metadata.as_ref().and_then(|it| it.labels.as_ref());
        let sets = self.sets.selecting(&request.namespace, labels);
        let own = sets.iter().find(|set| set.adopter.as_ref() == Some(&candidate.uid));
        let (wishes, mut warnings) = (&candidate.wishes, candidate.wishes.faults.clone());
        warnings.extend(
            plan(&candidate)
                .into_iter()
                .flat_map(|it| about_effect(it, own.map(|set| set.spec.effect_policy.kind))),
        );
        let Some(old) = request.old_object else { return Allowed::warning(warnings) };
        let manager = request
            .options
            .and_then(|it| it.field_manager)
            .or(request.user_info.username)
            .unwrap_or_default();
        let update = Update {
            held: Held::read(&old.metadata),
            before: &old.spec.template,
            after: &new.spec.template,
            manager: &manager,
            may_hold: wishes.holds_checksums && self.would_restart(&request.namespace, &old, wishes),
        };
        let (Outcome { restored, held }, mut patch) = (update.outcome(), Patch::default());
        let in_template = &mut new.spec.template.metadata.get_or_insert_default().annotations;
        for (key, value) in restored {
            patch.put("/spec/template/metadata/annotations", in_template, key, value);
        }
        match held {
            Some(held) => {
                patch.put(ANNOTATIONS, &mut new.metadata.annotations, names::HELD.into(), json(&held))
            }
            None => patch.remove_keys(ANNOTATIONS, &mut new.metadata.annotations, |key| key == names::HELD),
        }
        Allowed { patch: patch.finish(), warnings }
    }

    /// Whether a set would restart all the workload's pods for a held checksum.
    fn would_restart(&self, namespace: &str, workload: &Templated, wishes: &Wishes) -> bool {
        let labels = workload.spec.template.metadata.as_ref().and_then(|it| it.labels.as_ref());
        let uid = workload.metadata.uid.as_deref().unwrap_or_default();
        self.leadership.is_led()
            && self.sets.selecting(namespace, labels).iter().any(|set| {
                let has_every_pod = match set.adopter {
                    Some(_) => wishes.auto != Some(false),
                    None => set.status.uninjected_replicas == 0,
                };
                has_every_pod && set.status.template_of(uid).is_some() && !set.has_no_revision()
            })
    }
}
