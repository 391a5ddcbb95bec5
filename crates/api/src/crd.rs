//! The CustomResourceDefinitions, derived from the types.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::CustomResourceExt;

use crate::{ConfigMapSet, ConfigMapSetPodStatus, RolloutPolicy};

/// Every definition, ready to apply.
pub fn all_crds() -> Vec<CustomResourceDefinition> {
    crds().into_iter().chain([with_openapi_formats(with_default_status(RolloutPolicy::crd()))]).collect()
}

/// The two that Sluice cannot run without.
pub fn crds() -> [CustomResourceDefinition; 2] {
    [with_default_status(ConfigMapSet::crd()), ConfigMapSetPodStatus::crd()].map(with_openapi_formats)
}

fn with_openapi_formats(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let schemas = crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut());
    schemas.filter_map(|schema| schema.open_api_v3_schema.as_mut()).for_each(use_openapi_formats);
    crd
}

/// A new object then shows `observedGeneration: 0`. Helm and Flux take an object with no status for ready.
fn with_default_status(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let roots = crd.spec.versions.iter_mut().filter_map(|it| it.schema.as_mut()?.open_api_v3_schema.as_mut());
    for status in roots.filter_map(|root| root.properties.as_mut()?.get_mut("status")) {
        status.default = Some(JSON(serde_json::json!({"observedGeneration": 0})));
    }
    crd
}

/// OpenAPI has no unsigned formats, and the API server warns about those it does not know.
fn use_openapi_formats(schema: &mut JSONSchemaProps) {
    match schema.format.as_deref() {
        Some("uint16" | "uint32") => schema.format = Some("int32".into()),
        Some("uint64") => schema.format = Some("int64".into()),
        _ => {}
    }
    schema.properties.iter_mut().flat_map(|fields| fields.values_mut()).for_each(use_openapi_formats);
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        use_openapi_formats(item);
    }
}
