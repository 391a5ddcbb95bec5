//! Ways to shape the agent's container.

use k8s_openapi::api::core::v1::ResourceRequirements;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(default)]
pub struct Sidecar {
    /// `k8s` takes the container from `config`, `custom` from a ConfigMap, and `sidecarset` completes
    /// one that an OpenKruise SidecarSet has injected.
    #[serde(rename = "type")]
    pub kind: SidecarKind,
    /// The settings of the chosen type.
    pub config: SidecarConfig,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum SidecarKind {
    #[default]
    K8s,
    Custom,
    SidecarSet,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct SidecarConfig {
    /// For `k8s`: the container's name, in place of `sluice-agent`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// For `k8s`: another image of the Sluice agent.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub image: String,
    /// For `k8s`: the command that starts the agent in that image.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// For `k8s`: only `Always`, as the agent runs for the pod's whole life.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub restart_policy: String,
    /// For `k8s`: the container's requests and limits.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "resources")]
    #[schemars(schema_with = "resources_schema")]
    pub resources: Option<ResourceRequirements>,
    /// For `custom`: the ConfigMap whose key `reload-sidecar` holds one container, as YAML or JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_ref: Option<SidecarConfigMap>,
    /// For `sidecarset`: the SidecarSet, and its container that runs the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sidecar_set_ref: Option<SidecarSetRef>,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct SidecarConfigMap {
    /// The ConfigMap's name.
    pub name: String,
    /// Its namespace, by default the set's. The set's author must be allowed to read it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct SidecarSetRef {
    /// The SidecarSet's name.
    pub name: String,
    /// The container's name.
    pub container_name: String,
}

fn resources_schema(_: &mut SchemaGenerator) -> Schema {
    let quantities = |description| {
        let quantity = json_schema!({"x-kubernetes-int-or-string": true});
        json_schema!({"type": "object", "description": description, "additionalProperties": quantity})
    };
    json_schema!({
        "type": "object",
        "properties": {
            "requests": quantities("What the container is sure to get."),
            "limits": quantities("The most that the container may use.")
        }
    })
}

fn resources<'de, D: Deserializer<'de>>(input: D) -> Result<Option<ResourceRequirements>, D::Error> {
    let mut value = serde_json::Value::deserialize(input)?;
    crate::quantity::spell_out(&mut value);
    serde_json::from_value(value).map_err(D::Error::custom)
}
