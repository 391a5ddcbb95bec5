//! Where files come from, where they appear, and how they are checked.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::is_false;
use crate::Labels;

/// One source of files: exactly one of `configMapRef`, `secretRef` and `configMapSelector`.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// A ConfigMap by name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map_ref: Option<ConfigMapRef>,
    /// A Secret by name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    /// The one ConfigMap that has these labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map_selector: Option<ConfigMapSelector>,
    /// The same as `optional` inside the reference.
    #[serde(default, skip_serializing_if = "is_false")]
    pub optional: bool,
    /// The same as `items` inside the reference.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Item>,
}

/// The object that a [`Source`] refers to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin<'a> {
    ConfigMap(&'a ConfigMapRef),
    Secret(&'a SecretRef),
    Selector(&'a ConfigMapSelector),
}

impl Source {
    /// `None` unless exactly one reference is given.
    pub fn origin(&self) -> Option<Origin<'_>> {
        match (&self.config_map_ref, &self.secret_ref, &self.config_map_selector) {
            (Some(by_name), None, None) => Some(Origin::ConfigMap(by_name)),
            (None, Some(by_name), None) => Some(Origin::Secret(by_name)),
            (None, None, Some(selector)) => Some(Origin::Selector(selector)),
            _ => None,
        }
    }

    /// What to take, whether it was written beside the reference or inside it.
    pub fn take(&self) -> Take {
        let inner = (self.config_map_ref.as_ref().map(|by| &by.take))
            .or(self.secret_ref.as_ref().map(|by| &by.take))
            .or(self.config_map_selector.as_ref().map(|by| &by.take));
        let mut take = inner.cloned().unwrap_or_default();
        take.optional |= self.optional;
        take.items.extend(self.items.iter().cloned());
        take
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Take {
    /// Go on without the source, or without those of its `items` that are missing.
    #[serde(default, skip_serializing_if = "is_false")]
    pub optional: bool,
    /// Take only these keys. By default every key becomes a file of the same name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Item>,
}

/// A key and the file that it becomes.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Item {
    /// The key in the source.
    pub key: String,
    /// The file's relative path, which may have directories.
    pub path: String,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct ConfigMapRef {
    /// The ConfigMap's name.
    pub name: String,
    #[serde(flatten)]
    pub take: Take,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct SecretRef {
    /// The Secret's name.
    pub name: String,
    /// `Latest` treats the Secret as a credential: a new value reaches every pod, whatever revision it
    /// is on, and survives a rollback. `Revision` treats it like any other file.
    #[serde(default)]
    pub track: Track,
    #[serde(flatten)]
    pub take: Take,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Track {
    #[default]
    Latest,
    Revision,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct ConfigMapSelector {
    /// Labels that the ConfigMap has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub match_labels: Option<Labels>,
    /// Requirements on the ConfigMap's labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub match_expressions: Option<Vec<LabelSelectorRequirement>>,
    #[serde(flatten)]
    pub take: Take,
}

impl ConfigMapSelector {
    pub fn selector(&self) -> LabelSelector {
        LabelSelector {
            match_labels: self.match_labels.clone(),
            match_expressions: self.match_expressions.clone(),
        }
    }
}

/// One place in one container where the files appear.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Mount {
    /// The container's name. Give this or `nameFrom`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Reads the container's name from a label or annotation of the pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name_from: Option<NameFrom>,
    /// The absolute path of the directory or, with `subPath`, of the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mount_path: Option<String>,
    /// Mount this one file. It needs the effect `ReStart`, `Replace` or `RollingUpdate`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sub_path: Option<String>,
    /// Show only these files here. By default all are shown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// Give the files to the container as environment variables. It needs the effect `Replace` or `RollingUpdate`.
    #[serde(default, skip_serializing_if = "is_false")]
    pub env_from: bool,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct NameFrom {
    /// The field of the pod that holds the name.
    pub field_ref: FieldRef,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct FieldRef {
    /// The version that `fieldPath` is written for: `v1`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    /// `metadata.labels['KEY']` or `metadata.annotations['KEY']`.
    pub field_path: String,
}

/// What a [`FieldRef`] points at, with its key.
pub enum Field<'a> {
    Label(&'a str),
    Annotation(&'a str),
}

impl FieldRef {
    pub fn field(&self) -> Option<Field<'_>> {
        match self.field_path.strip_suffix("']")?.split_once("['")? {
            ("metadata.labels", key) => Some(Field::Label(key)),
            ("metadata.annotations", key) => Some(Field::Annotation(key)),
            _ => None,
        }
    }
}

/// A check of one file.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Validation {
    /// The file's path in the revision. Without it, `maxSizeChangePercent` holds for every file.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub file: String,
    /// The syntax that the file must have. `any` is for a rule about its size alone.
    #[serde(default)]
    pub format: Format,
    /// A JSON Schema that the parsed file must satisfy. It cannot refer to other documents.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub schema: Option<serde_json::Value>,
    /// A file that grows or shrinks by more than this against the last good revision waits for `kubectl sluice promote`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 100000))]
    pub max_size_change_percent: Option<u32>,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Yaml,
    Toml,
    #[default]
    Any,
}

fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
