//! Admission of workloads and namespaces that mention Sluice. None is ever refused: they get warnings about their
//! annotations, and a workload may have its [checksums held](sluice_adoption::hold).

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use sluice_adoption::hold::{Held, Outcome, Update};
use sluice_adoption::{Candidate, Settings, Wishes, namespace_faults};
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
fn warnings(candidate: &Candidate) -> Vec<String> {
    let settings = Settings { honors_reloader: false, watches_config_maps: true, watches_secrets: true };
    let plan = candidate.plan(Some(true), settings, &BTreeMap::new()).ok();
    let about_effect = plan.and_then(|plan| {
        let is_blind = plan.spec.effect_policy.kind == Effect::HotUpdate;
        plan.unsuited.or_else(|| is_blind.then(|| "with HotUpdate nothing shows that the application takes new files: name a profile if it has one".into()))
    });
    let about_effect = about_effect.map(|warning| format!("{}: {warning}", names::EFFECT));
    candidate.wishes.faults.iter().cloned().chain(about_effect).collect()
}

impl Webhook {
    pub(crate) fn admit_workload(&self, request: Request<Templated>) -> Allowed {
        let Some(mut new) = request.object else { return Allowed::default() };
        let candidate = Candidate::read(&new.metadata, &new.spec.selector, &new.spec.template);
        let (wishes, warnings) = (&candidate.wishes, warnings(&candidate));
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
