//! Writing a set must grant nothing that its author could not already do. Each thing that Sluice would do
//! on the author's behalf is a [`Right`], and the API server is asked whether the author has it.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};
use sluice_api::spec::{Activation, Origin, SidecarKind};
use sluice_api::workload;
use sluice_revision::check::{Checked, Problem};

struct Right<'a> {
    /// The field that calls for it.
    field: String,
    verb: &'static str,
    group: String,
    resource: String,
    name: Option<&'a str>,
    namespace: &'a str,
}

fn needed<'a>(namespace: &'a str, set: &'a Checked) -> Vec<Right<'a>> {
    let spec = set.spec();
    let right = |field: &str, verb, resource: &str, name| Right {
        field: field.to_owned(),
        verb,
        group: String::new(),
        resource: resource.to_owned(),
        name,
        namespace,
    };
    let mut rights = Vec::new();
    for (index, (origin, _)) in set.sources().enumerate() {
        let field = format!("spec.dataFrom[{index}]");
        rights.push(match origin {
            Origin::ConfigMap(by) => right(&field, "get", "configmaps", Some(&*by.name)),
            Origin::Secret(by) => right(&field, "get", "secrets", Some(&*by.name)),
            Origin::Selector(_) => right(&field, "list", "configmaps", None),
        });
    }
    for (index, analysis) in spec.update_strategy.analysis.iter().enumerate() {
        let field = format!("spec.updateStrategy.analysis[{index}].prometheus.secretName");
        rights.extend(
            analysis
                .prometheus
                .secret_name
                .as_deref()
                .map(|name| right(&field, "get", "secrets", Some(name))),
        );
    }
    let policy = &spec.effect_policy;
    // Whatever the type is now, since pods keep the one that they were created with.
    if let Some(field) = policy.commanding_field() {
        rights.push(right(&format!("spec.effectPolicy.{field}"), "create", "pods/exec", None));
    }
    let secrets: BTreeSet<_> = policy.headers().filter_map(|header| Some(&*header.secret()?.name)).collect();
    rights.extend(secrets.into_iter().map(|name| right("spec.effectPolicy", "get", "secrets", Some(name))));
    match set.activation() {
        Activation::WorkloadRollout => rights.extend(workload::Kind::ROLLING.map(|kind| {
            let kind = kind.resource();
            Right { group: kind.group, ..right("spec.effectPolicy.type", "patch", &kind.plural, None) }
        })),
        Activation::Replacement => {
            rights
                .extend(["create", "patch", "delete"].map(|verb| right("spec.selector", verb, "pods", None)));
        }
        // Whoever may create pods may already run any container beside the application, as any user.
        Activation::None | Activation::Calls | Activation::Signal | Activation::Restart => {
            rights.extend(["create", "patch"].map(|verb| right("spec.selector", verb, "pods", None)));
        }
    }
    let custom = spec.reload_sidecar_config.as_ref().filter(|sidecar| sidecar.kind == SidecarKind::Custom);
    if let Some(from) = custom.and_then(|sidecar| sidecar.config.config_map_ref.as_ref()) {
        let get =
            right("spec.reloadSidecarConfig.config.configMapRef", "get", "configmaps", Some(&from.name));
        rights.push(Right {
            namespace: if from.namespace.is_empty() { namespace } else { &from.namespace },
            ..get
        });
    }
    if let Some(list) =
        spec.deletion_guard.as_ref().and_then(|guard| guard.exclude_list_config_map.as_deref())
    {
        let field = "spec.deletionGuard.excludeListConfigMap";
        rights.extend([
            right(field, "create", "configmaps", None),
            right(field, "update", "configmaps", Some(list)),
        ]);
    }
    rights
}

/// The rights that the set needs and `user` does not have.
pub async fn lacking(
    client: &Client,
    user: &UserInfo,
    namespace: &str,
    set: &Checked,
) -> kube::Result<Vec<Problem>> {
    let api = Api::<SubjectAccessReview>::all(client.clone());
    let rights = needed(namespace, set);
    let answers = try_join_all(rights.iter().map(|right| is_allowed(&api, user, right))).await?;
    let denied = rights.into_iter().zip(answers).filter(|(_, allowed)| !allowed);
    let problem = |Right { field, verb, resource, name, namespace, .. }| {
        let who = user.username.as_deref().unwrap_or_default();
        let name = name.map(|name| format!(" {name:?}")).unwrap_or_default();
        let message =
            format!("user {who:?} needs the right to {verb} {resource}{name} in namespace {namespace}");
        Problem { field, message }
    };
    Ok(denied.map(|(right, _)| problem(right)).collect())
}

async fn is_allowed(
    api: &Api<SubjectAccessReview>,
    user: &UserInfo,
    right: &Right<'_>,
) -> kube::Result<bool> {
    let mut parts = right.resource.split('/').map(str::to_owned);
    let attributes = ResourceAttributes {
        verb: Some(right.verb.into()),
        group: Some(right.group.clone()),
        resource: parts.next(),
        subresource: parts.next(),
        name: right.name.map(str::to_owned),
        namespace: Some(right.namespace.into()),
        ..ResourceAttributes::default()
    };
    let spec = SubjectAccessReviewSpec {
        user: user.username.clone(),
        uid: user.uid.clone(),
        groups: user.groups.clone(),
        extra: user.extra.clone(),
        resource_attributes: Some(attributes),
        non_resource_attributes: None,
    };
    let review =
        api.create(&PostParams::default(), &SubjectAccessReview { spec, ..Default::default() }).await?;
    Ok(review.status.is_some_and(|status| status.allowed))
}
