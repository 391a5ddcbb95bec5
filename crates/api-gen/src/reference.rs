//! The field reference: for each kind, one table per object of its schema, parents before children.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps as Schema, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use serde_json::Value;

const INTRODUCTION: &str = "\
<!-- Generated from crates/api by `cargo xtask generate`. Do not edit. -->

# Field reference

Every field of Sluice's resources, in `sluice.dev/v1alpha1`. `kubectl explain cms.spec` shows the same text.
Required fields are in bold.
";

pub fn page(crds: &[CustomResourceDefinition]) -> String {
    let mut lines = vec![INTRODUCTION.to_owned()];
    for crd in crds {
        let names = &crd.spec.names;
        let schemas = crd
            .spec
            .versions
            .iter()
            .filter_map(|version| version.schema.as_ref()?.open_api_v3_schema.as_ref());
        for schema in schemas {
            let short_names = names.short_names.clone().unwrap_or_default().join("`, `");
            lines.push(format!(
                "## {}\n\n{} Short name: `{short_names}`.\n",
                names.kind,
                description(schema)
            ));
            let mut page = Sections { lines: &mut lines, seen: Vec::new(), prefix: &short_names };
            for (name, part) in schema.properties.iter().flatten().filter(|(_, part)| has_section(part)) {
                page.section(name, part);
            }
        }
    }
    lines.join("\n")
}

struct Sections<'a> {
    lines: &'a mut Vec<String>,
    /// Objects that have a section, so that a type used in several places is described once.
    seen: Vec<(String, &'a Schema)>,
    prefix: &'a str,
}

impl<'a> Sections<'a> {
    fn section(&mut self, path: &str, object: &'a Schema) {
        self.lines.push(format!("### {}.{path}\n", self.prefix));
        self.lines.push("| Field | Type | Default | Description |\n| --- | --- | --- | --- |".into());
        let mut children = Vec::new();
        for (name, field) in object.properties.iter().flatten() {
            let mut kind = type_name(field);
            let inner = element(field).unwrap_or(field);
            if has_section(inner) {
                let same = self.seen.iter().find(|(_, other)| other.properties == inner.properties);
                let target = same.map(|(path, _)| path.clone()).unwrap_or_else(|| {
                    children.push((format!("{path}.{name}"), inner));
                    self.seen.push((format!("{path}.{name}"), inner));
                    format!("{path}.{name}")
                });
                kind = format!("[{kind}](#{}{})", self.prefix, target.replace('.', "").to_lowercase());
            }
            let required = object.required.iter().flatten().any(|required| required == name);
            let name = if required { format!("**`{name}`**") } else { format!("`{name}`") };
            let text = [description(field), bounds(field)].join(" ").trim().replace('|', "\\|");
            self.lines.push(format!("| {name} | {kind} | {} | {text} |", default(field)));
        }
        self.lines.push(String::new());
        for (path, child) in children {
            self.section(&path, child);
        }
    }
}

fn element(schema: &Schema) -> Option<&Schema> {
    match (&schema.items, &schema.additional_properties) {
        (Some(JSONSchemaPropsOrArray::Schema(item)), _) | (_, Some(JSONSchemaPropsOrBool::Schema(item))) => {
            Some(item)
        }
        _ => None,
    }
}

/// The name of a type that Kubernetes documents itself.
fn well_known(schema: &Schema) -> Option<&'static str> {
    let has = |field| schema.properties.as_ref().is_some_and(|fields| fields.contains_key(field));
    [
        ("matchExpressions", "LabelSelector"),
        ("lastTransitionTime", "Condition"),
        ("claims", "ResourceRequirements"),
    ]
    .into_iter()
    .find_map(|(field, name)| has(field).then_some(name))
}

fn has_section(schema: &Schema) -> bool {
    schema.properties.as_ref().is_some_and(|fields| !fields.is_empty()) && well_known(schema).is_none()
}

fn type_name(schema: &Schema) -> String {
    if let Some(values) = &schema.enum_ {
        let values = values.iter().filter_map(|value| value.0.as_str()).map(|value| format!("`{value}`"));
        return values.collect::<Vec<_>>().join(", ");
    }
    match (schema.type_.as_deref(), element(schema)) {
        _ if schema.x_kubernetes_int_or_string == Some(true) => "integer or string".into(),
        (Some("array"), Some(item)) => format!("list of {}", type_name(item)),
        (_, Some(item)) => format!("map of {}", type_name(item)),
        (name, None) => well_known(schema).or(name).unwrap_or("any").into(),
    }
}

fn default(schema: &Schema) -> String {
    match schema.default.as_ref().map(|default| &default.0) {
        Some(Value::String(text)) if !text.is_empty() => format!("`{text}`"),
        Some(value @ (Value::Number(_) | Value::Bool(_))) => format!("`{value}`"),
        _ => String::new(),
    }
}

fn description(schema: &Schema) -> String {
    schema.description.as_deref().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn bounds(schema: &Schema) -> String {
    let range = schema.maximum.map(|most| format!("From {} to {most}.", schema.minimum.unwrap_or(0.0)));
    let items = schema.max_items.or(schema.max_properties).map(|most| format!("At most {most}."));
    let length = schema.max_length.map(|most| format!("At most {most} characters."));
    range.or(items).or(length).unwrap_or_default()
}
