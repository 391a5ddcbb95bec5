//! What makes a set invalid, shared by the webhook, the reconciler and `kubectl sluice lint`. Every
//! fault is reported at once, with its field and the fix, including those that the CRD's schema catches.

mod admission;
mod checked;
mod commands;
mod conflict;
mod effect;
mod files;
mod mounts;
mod names;
pub mod policy;
mod request;
mod selector;
mod shape;
mod sidecar;
mod strategy;
#[cfg(test)]
mod tests;
mod verify;

use std::fmt;
use std::sync::Arc;

pub use checked::Checked;
pub use conflict::conflicts;
pub use names::{BadPath, file_path, object as object_name};
use serde_json::Value;
use shape::Fault;
use sluice_api::{ConfigMapSet, limits};

/// One fault of a set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// A path such as `spec.containers[0].mountPath`.
    pub field: String,
    pub message: String,
}

impl Problem {
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

#[derive(Debug)]
pub struct Outcome {
    /// The set, or else its errors.
    pub checked: Result<Checked, Vec<Problem>>,
    /// What is allowed, but probably not meant.
    pub warnings: Vec<Problem>,
}

#[derive(Debug, Default, PartialEq)]
struct Findings {
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
}

impl Findings {
    fn conclude(self, set: Arc<ConfigMapSet>) -> Outcome {
        let checked = if self.errors.is_empty() { Ok(Checked(set)) } else { Err(self.errors) };
        Outcome { checked, warnings: self.warnings }
    }

    fn error(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.errors.push(Problem::new(field, message));
    }

    fn warn(&mut self, field: &str, message: impl fmt::Display) {
        self.warnings.push(Problem::new(field, message.to_string()));
    }

    fn require(&mut self, field: impl Into<String>, check: Result<(), impl fmt::Display>) {
        if let Err(fault) = check {
            self.error(field, fault.to_string());
        }
    }
}

/// Reads a set as the API server would: nulls and unknown fields are dropped. Unknown fields of a hook
/// are errors, because the API server keeps those without a word.
pub fn decode(object: &Value) -> Result<ConfigMapSet, Vec<Problem>> {
    let mut object = object.clone();
    let faults = shape::faults(&shape::SET, &mut object);
    let of = |kinds: &[Fault]| -> Vec<Problem> {
        faults.iter().filter(|(kind, _)| kinds.contains(kind)).map(|(_, problem)| problem.clone()).collect()
    };
    let mut problems = of(&[Fault::Type]);
    match serde_path_to_error::deserialize(&object) {
        Ok(decoded) if problems.is_empty() => return Ok(decoded),
        Ok(decoded) => problems.extend(examine(&decoded).errors),
        Err(error) => {
            let field = error.path().to_string().trim_start_matches('.').to_owned();
            problems = of(&[Fault::Type, Fault::Bound]);
            let dotted = |field: &str| field.replace('[', ".").replace(']', "");
            if !problems.iter().any(|problem| dotted(&problem.field).starts_with(&dotted(&field))) {
                let hint = if field.starts_with("spec.binaryData") { "must be base64: " } else { "" };
                problems.push(Problem::new(field, format!("{hint}{}", error.inner())));
            }
        }
    }
    Err(problems)
}

/// The fields that the API server would drop, or refuse under kubectl's strict validation.
pub fn unknown_fields(object: &Value) -> Vec<Problem> {
    shape::only(Fault::Unknown, &shape::SET, &mut object.clone())
}

/// Everything that can be told from a stored set alone.
pub fn set(set: Arc<ConfigMapSet>) -> Outcome {
    examine(&set).conclude(set)
}

/// The same for a set that is being written, which must also be fit to store.
pub fn admit(set: Arc<ConfigMapSet>) -> Outcome {
    let mut found = examine(&set);
    admission::check(&set, &mut found);
    found.conclude(set)
}

fn examine(set: &ConfigMapSet) -> Findings {
    let spec = &set.spec;
    let errors =
        shape::only(Fault::Bound, &shape::SET, &mut serde_json::json!({"metadata": {}, "spec": spec}));
    let mut found = Findings { errors, warnings: Vec::new() };
    name(set, &mut found);
    if spec.custom_version.contains(char::is_control) {
        found.error("spec.customVersion", "must be one line, without control characters");
    }
    selector::check_pods(&spec.selector, &mut found);
    files::check(spec, &mut found);
    mounts::check(spec, &mut found);
    effect::check(spec, &mut found);
    commands::check(spec, &mut found);
    verify::check(spec, &mut found);
    sidecar::check(spec, &mut found);
    strategy::check(spec, &mut found);
    found
}

fn name(set: &ConfigMapSet, found: &mut Findings) {
    match set.metadata.name.as_deref().unwrap_or_default() {
        "" if set.metadata.generate_name.is_some() => {}
        "" => found.error("metadata.name", "is required"),
        name if name.len() > limits::SET_NAME => found.error(
            "metadata.name",
            format!("has {} characters, and the limit is {}: shorten it", name.len(), limits::SET_NAME),
        ),
        name => found.require("metadata.name", names::object(name)),
    }
}

/// A user's text, quoted and cut short, for a message.
fn quoted(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(80)];
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

/// The path of a map's entry.
fn entry(map: &str, key: &str) -> String {
    format!("{map}[{}]", key[..key.floor_char_boundary(80)].escape_debug())
}
