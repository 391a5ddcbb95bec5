//! JSON Schema. A schema is surveyed before it is compiled, and its cost on a value is counted before
//! it is run, because neither the compiler nor the validator can be stopped part way.

use std::collections::HashSet;
use std::fmt;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;

use super::cost::{self, Limit, Meter};
use super::{PATTERN_SIZE, PATTERNS, SUBSCHEMAS, pattern};

pub struct Schema<'a> {
    validator: Validator,
    meter: Meter<'a>,
}

/// A value that does not satisfy the schema.
pub struct Mismatch {
    pub path: Vec<String>,
    cause: String,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.is_empty() {
            true => f.write_str(&self.cause),
            false => write!(f, "at {}: {}", self.path.join("."), self.cause),
        }
    }
}

impl<'a> Schema<'a> {
    pub fn compile(root: &'a Value) -> Result<Self, String> {
        let mut meter = Meter::new(root);
        for subschema in survey(root)? {
            // A null has no parts, so this finds the references that loop or multiply on any value.
            meter.count(subschema, &Value::Null).map_err(|limit| limit.to_string())?;
        }
        let patterns = PatternOptions::regex().size_limit(8 << 20).dfa_size_limit(16 << 10);
        let options = jsonschema::options().offline().with_pattern_options(patterns);
        let validator = options.build(root).map_err(|error| {
            let hint = match error.kind() {
                ValidationErrorKind::Format { format } if format == "regex" => {
                    " (look-around and back-references are not supported)"
                }
                _ => "",
            };
            format!("{}{hint}", mismatch(&error))
        })?;
        Ok(Self { validator, meter: Meter::new(root) })
    }

    /// The first mismatch in one document. The documents of a file share one allowance.
    pub fn check(&mut self, value: &Value) -> Result<Option<Mismatch>, Limit> {
        self.meter.count(self.meter.root, value)?;
        if self.validator.is_valid(value) {
            return Ok(None);
        }
        let explained = self.meter.can_explain().then(|| self.validator.validate(value).err()).flatten();
        Ok(Some(explained.as_ref().map(mismatch).unwrap_or_else(|| Mismatch {
            path: Vec::new(),
            cause: "there are too many alternatives (anyOf, oneOf) to say where".into(),
        })))
    }
}

fn mismatch(error: &ValidationError<'_>) -> Mismatch {
    let mut path: Vec<String> = error.instance_path().segments().map(|part| part.to_string()).collect();
    if let ValidationErrorKind::AdditionalProperties { unexpected } = error.kind() {
        path.extend(unexpected.first().cloned());
    }
    let cause = match &**error.instance() {
        Value::Array(_) => error.masked_with("the list").to_string(),
        Value::Object(_) => error.masked_with("the map").to_string(),
        Value::String(text) if text.len() > 80 => error.masked_with("the text").to_string(),
        _ => error.to_string(),
    };
    Mismatch { path, cause }
}

/// Every subschema, once it is clear that [`Meter`] follows references as the validator will.
fn survey(root: &Value) -> Result<Vec<&Value>, String> {
    let (mut found, mut seen, mut queue) = (Vec::new(), HashSet::new(), vec![root]);
    let (mut patterns, mut has_reference, mut has_inner_id) = (Vec::new(), false, false);
    while let Some(schema) = queue.pop() {
        let Some(keywords) = schema.as_object() else { continue };
        if !seen.insert(std::ptr::from_ref(schema)) {
            continue;
        }
        found.push(schema);
        if found.len() > SUBSCHEMAS {
            return Err(format!("it has more than {SUBSCHEMAS} subschemas"));
        }
        for (keyword, argument) in keywords {
            match (keyword.as_str(), argument) {
                ("$ref", Value::String(reference)) => {
                    has_reference = true;
                    queue.push(cost::resolve(root, reference).ok_or_else(|| {
                        format!("$ref {reference:?} is not a place in this schema: copy what it names under $defs, and write #/$defs/NAME")
                    })?);
                }
                ("$dynamicRef" | "$recursiveRef", _) => {
                    return Err(format!("{keyword} is not supported: use $ref"));
                }
                ("$id" | "id", Value::String(id)) => {
                    has_inner_id |= !std::ptr::eq(schema, root) && !id.starts_with('#');
                }
                ("pattern", Value::String(pattern)) => patterns.push(pattern),
                ("patternProperties", Value::Object(by_pattern)) => patterns.extend(by_pattern.keys()),
                _ => {}
            }
            queue.extend(cost::subschemas(keyword, argument));
        }
    }
    check_patterns(&patterns)?;
    if has_reference && has_inner_id {
        return Err("an $id below the top changes what $ref means: remove it".into());
    }
    Ok(found)
}

fn check_patterns(patterns: &[&String]) -> Result<(), String> {
    let count = patterns.iter().collect::<HashSet<_>>().len();
    if count > PATTERNS {
        return Err(format!("it has {count} different patterns, and the limit is {PATTERNS}"));
    }
    let mut size = 0_usize;
    for pattern in patterns {
        size = size.saturating_add(pattern::size(pattern));
        if size > PATTERN_SIZE {
            return Err(format!(
                "its patterns are too long with repetitions written out, as the limit is {PATTERN_SIZE} characters: use maxLength for long repetitions"
            ));
        }
    }
    Ok(())
}
