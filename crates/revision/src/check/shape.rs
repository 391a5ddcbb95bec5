//! Holds a raw object against the CRD's own schema, so that types, bounds and the list of fields have
//! one source, and `lint` refuses what the API server would.

use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use serde_json::{Map, Value, json};

use super::{Problem, entry, quoted};

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// The value cannot be read as its field.
    Type,
    Bound,
    Unknown,
}

pub static POLICY: LazyLock<Value> = LazyLock::new(|| root(&sluice_api::RolloutPolicy::crd()));

fn root(crd: &CustomResourceDefinition) -> Value {
    let mut root = json!(crd.spec.versions[0].schema)["openAPIV3Schema"].take();
    root["required"] = json!(["metadata", "spec"]);
    let metadata = "name generateName namespace labels annotations uid resourceVersion generation selfLink \
        creationTimestamp deletionTimestamp deletionGracePeriodSeconds ownerReferences finalizers managedFields";
    let mut metadata: Map<_, _> = metadata.split(' ').map(|field| (field.into(), json!({}))).collect();
    for field in ["labels", "annotations"] {
        metadata[field] = json!({"type": "object", "additionalProperties": {"type": "string"}});
    }
    for field in ["name", "generateName", "namespace"] {
        metadata[field] = json!({"type": "string"});
    }
    let fields = &mut root["properties"];
    (fields["apiVersion"], fields["kind"]) = (json!({}), json!({}));
    fields["metadata"] = json!({"type": "object", "properties": metadata});
    root
}

pub static SET: LazyLock<Value> = LazyLock::new(|| {
    let [crd, _] = sluice_api::crds();
    let mut root = root(&crd);
    let fields = &mut root["properties"];
    // A structural schema cannot describe hooks, which are a list or one object.
    let effect = &mut fields["spec"]["properties"]["effectPolicy"]["properties"];
    let http = effect["verify"]["properties"]["httpGet"].clone();
    let (port, host) = (&http["properties"]["port"], &http["properties"]["host"]);
    let tcp = json!({"type": "object", "required": ["port"], "properties": {"port": port, "host": host}});
    let mut post = http.clone();
    post["properties"]["body"] = json!({"type": "string", "maxLength": 65536});
    for (name, hook) in [("httpGet", &http), ("httpPost", &post), ("tcpSocket", &tcp)] {
        effect["postHook"]["properties"][name] = json!({"hook": hook});
    }
    root
});

/// The object's faults. Its nulls are removed, as the API server removes them.
pub fn faults(schema: &Value, object: &mut Value) -> Vec<(Fault, Problem)> {
    let mut walk = Walk { faults: Vec::new(), unknown: Fault::Unknown };
    walk.value(schema, object, "");
    // The API server drops the status that comes with a spec before it applies the schema.
    walk.faults.retain(|(fault, problem)| *fault == Fault::Unknown || !problem.field.starts_with("status"));
    walk.faults
}

pub fn only(kind: Fault, schema: &Value, object: &mut Value) -> Vec<Problem> {
    faults(schema, object)
        .into_iter()
        .filter(|(fault, _)| *fault == kind)
        .map(|(_, problem)| problem)
        .collect()
}

struct Walk {
    faults: Vec<(Fault, Problem)>,
    /// What an unknown field counts as here.
    unknown: Fault,
}

impl Walk {
    fn add(&mut self, fault: Fault, field: &str, message: String) {
        self.faults.push((fault, Problem::new(field, message)));
    }

    fn value(&mut self, schema: &Value, value: &mut Value, field: &str) {
        if let Some(hook) = schema.get("hook") {
            let list = json!({"type": "array", "items": hook, "maxItems": 16});
            self.unknown = Fault::Type;
            self.value(if value.is_array() { &list } else { hook }, value, field);
            self.unknown = Fault::Unknown;
            return;
        }
        // kubectl sends `2.0` as `2`.
        let is_count = schema["type"] == "integer" || schema["x-kubernetes-int-or-string"] == true;
        if let Some(whole) = value.as_f64().filter(|n| is_count && n.fract() == 0.0 && n.abs() < 1e15) {
            *value = (whole as i64).into();
        }
        if let Some(message) = wrong_type(schema, value) {
            return self.add(Fault::Type, field, message);
        }
        match value {
            Value::Object(map) => self.map(schema, map, field),
            Value::Array(items) => {
                self.length(items.len(), &schema["minItems"], &schema["maxItems"], "entries", field);
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(&schema["items"], item, &format!("{field}[{index}]"));
                }
            }
            Value::String(text) => {
                self.length(
                    text.chars().count(),
                    &schema["minLength"],
                    &schema["maxLength"],
                    "characters",
                    field,
                );
            }
            Value::Number(number) => {
                let bound = |name: &str| schema[name].as_f64();
                let (least, most) = (bound("minimum"), bound("maximum"));
                if let Some(least) = least.filter(|least| number.as_f64() < Some(*least)) {
                    self.add(Fault::Bound, field, format!("is {number}, but must be at least {least}"));
                } else if let Some(most) = most.filter(|most| number.as_f64() > Some(*most)) {
                    self.add(Fault::Bound, field, format!("is {number}, but must be at most {most}"));
                }
            }
            _ => {}
        }
    }

    fn length(&mut self, length: usize, least: &Value, most: &Value, unit: &str, field: &str) {
        if least.as_u64().is_some_and(|least| (length as u64) < least) {
            self.add(Fault::Bound, field, "cannot be empty".into());
        } else if most.as_u64().is_some_and(|most| length as u64 > most) {
            self.add(Fault::Bound, field, format!("has {length} {unit}, and the limit is {most}"));
        }
    }

    fn map(&mut self, schema: &Value, map: &mut Map<String, Value>, field: &str) {
        if let Some(each) = schema.get("additionalProperties") {
            map.retain(|_, item| !item.is_null());
            return map.iter_mut().for_each(|(key, item)| self.value(each, item, &entry(field, key)));
        }
        let Some(known) = schema["properties"].as_object() else { return };
        let child =
            |name: &str| format!("{field}{}{}", if field.is_empty() { "" } else { "." }, name.escape_debug());
        for (name, item) in map.iter_mut() {
            match known.get(name) {
                Some(_) if item.is_null() => {}
                Some(schema) => self.value(schema, item, &child(name)),
                None => {
                    self.add(self.unknown, &child(name), format!("unknown field: {}", suggest(name, known)))
                }
            }
        }
        map.retain(|_, item| !item.is_null());
        for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if !map.contains_key(name) {
                self.add(Fault::Type, &child(name), "is required".into());
            }
        }
    }
}

fn wrong_type(schema: &Value, value: &Value) -> Option<String> {
    let is_whole = value.is_i64() || value.is_u64();
    let given = || match value {
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "a map".into(),
        Value::String(text) => format!("the text {}", quoted(text)),
        other => other.to_string(),
    };
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value)) {
        let choices: Vec<_> = choices.iter().filter_map(Value::as_str).collect();
        return Some(format!("must be one of {}, not {}", choices.join(", "), given()));
    }
    let wanted = match schema["type"].as_str() {
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (!is_whole && !value.is_string()).then_some("a whole number or text")?
        }
        Some("string") if value.is_number() || value.is_boolean() => {
            return Some(format!("must be text, not {value}: put it in quotes"));
        }
        Some("string") if !value.is_string() => "text",
        Some("integer") if !is_whole => "a whole number",
        Some("number") if !value.is_number() => "a number",
        Some("boolean") if !value.is_boolean() => "true or false",
        Some("array") if !value.is_array() => "a list",
        Some("object") if !value.is_object() => "a map",
        _ => return None,
    };
    Some(format!("must be {wanted}, not {}", given()))
}

fn suggest(name: &str, known: &Map<String, Value>) -> String {
    let plain = |name: &str| name.to_lowercase().replace(['_', '-'], "").trim_end_matches('s').to_owned();
    match known.keys().find(|field| plain(field) == plain(name)) {
        Some(field) => format!("did you mean {field}?"),
        None => format!("the fields here are {}", known.keys().cloned().collect::<Vec<_>>().join(", ")),
    }
}
