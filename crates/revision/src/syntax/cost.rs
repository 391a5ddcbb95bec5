//! An upper bound on the work of checking a value against a schema. The meter walks both as a validator
//! would if it took every branch, and stops as soon as a limit is passed.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::{SCHEMA_DEPTH, STEPS, pattern};

/// How much copying is allowed to explain a mismatch: under `anyOf` and `oneOf`, the validator keeps an
/// error, with a copy of the value, for every branch that fails.
const COPIES: usize = 200_000;
/// Bytes that can be scanned in about the time of a step.
const BYTES_PER_STEP: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum Limit {
    #[error("checking takes more than {STEPS} steps: simplify the schema's combinations and patterns")]
    Steps,
    #[error("the schema's references loop, or lead more than {SCHEMA_DEPTH} subschemas deep")]
    Depth,
}

pub struct Meter<'a> {
    pub root: &'a Value,
    steps: usize,
    copies: usize,
    pattern_sizes: HashMap<String, usize>,
}

/// How a subschema was reached.
#[derive(Clone, Copy)]
struct Route {
    depth: usize,
    /// How often the validator may come this way.
    times: usize,
    in_alternative: bool,
}

impl<'a> Meter<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self { root, steps: 0, copies: 0, pattern_sizes: HashMap::new() }
    }

    pub fn count(&mut self, schema: &Value, value: &Value) -> Result<(), Limit> {
        self.copies = 0;
        self.visit(schema, value, Route { depth: 0, times: 1, in_alternative: false })
    }

    /// Whether a mismatch in the value last counted is cheap enough to look for.
    pub fn can_explain(&self) -> bool {
        self.copies <= COPIES
    }

    fn spend(&mut self, steps: usize, route: Route) -> Result<(), Limit> {
        self.steps = self.steps.saturating_add(steps.saturating_mul(route.times));
        if self.steps > STEPS { Err(Limit::Steps) } else { Ok(()) }
    }

    /// The regular expression engine takes at most the pattern's size times the text's length.
    fn scan(&mut self, pattern: &str, text: &str, route: Route) -> Result<(), Limit> {
        let size = match self.pattern_sizes.get(pattern) {
            Some(size) => *size,
            None => *self.pattern_sizes.entry(pattern.into()).or_insert(pattern::size(pattern)),
        };
        self.spend(size.saturating_mul(text.len() + 1).saturating_add(pattern.len()) / BYTES_PER_STEP, route)
    }

    fn visit(&mut self, schema: &Value, value: &Value, mut route: Route) -> Result<(), Limit> {
        route.depth += 1;
        if route.depth > SCHEMA_DEPTH {
            return Err(Limit::Depth);
        }
        if route.in_alternative && self.can_explain() {
            self.copies += 4 + size(value);
        }
        let Some(keywords) = schema.as_object() else { return self.spend(1, route) };
        if keywords.contains_key("unevaluatedProperties") || keywords.contains_key("unevaluatedItems") {
            // These run their neighbours again to learn what was evaluated.
            route.times = route.times.saturating_mul(3);
        }
        self.spend(1 + keywords.len() / 8, route)?;
        for (keyword, argument) in keywords {
            self.spend(assertion_cost(keyword, argument, value), route)?;
            self.apply(keyword, argument, keywords, value, route)?;
        }
        Ok(())
    }

    fn apply(
        &mut self,
        keyword: &str,
        argument: &Value,
        neighbours: &Map<String, Value>,
        value: &Value,
        mut route: Route,
    ) -> Result<(), Limit> {
        match (keyword, value) {
            ("$ref", _) => match argument.as_str().and_then(|reference| resolve(self.root, reference)) {
                Some(target) => self.visit(target, value, route),
                None => Ok(()),
            },
            ("allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else", _)
            | ("dependencies" | "dependentSchemas", Value::Object(_)) => {
                route.in_alternative |= matches!(keyword, "anyOf" | "oneOf");
                subschemas(keyword, argument).try_for_each(|schema| self.visit(schema, value, route))
            }
            ("pattern", Value::String(text)) => self.scan(argument.as_str().unwrap_or_default(), text, route),
            ("properties", Value::Object(map)) => {
                self.spend(map.len() / 8, route)?;
                let mut known = map.iter().filter_map(|(key, item)| Some((argument.get(key)?, item)));
                known.try_for_each(|(schema, item)| self.visit(schema, item, route))
            }
            ("additionalProperties" | "unevaluatedProperties", Value::Object(map)) => {
                self.spend(map.len() / 8, route)?;
                let known = neighbours.get("properties").unwrap_or(&Value::Null);
                let mut others = map.iter().filter(|(key, _)| known.get(key).is_none());
                others.try_for_each(|(_, item)| self.visit(argument, item, route))
            }
            ("patternProperties", Value::Object(map)) => {
                for (pattern, schema) in argument.as_object().into_iter().flatten() {
                    self.spend(1, route)?;
                    for (key, item) in map {
                        self.scan(pattern, key, route)?;
                        self.visit(schema, item, route)?;
                    }
                }
                Ok(())
            }
            ("propertyNames", Value::Object(map)) => map.keys().try_for_each(|key| {
                self.spend(key.len() / BYTES_PER_STEP, route)?;
                self.visit(argument, &key.as_str().into(), route)
            }),
            ("items" | "prefixItems", Value::Array(items)) if argument.is_array() => {
                let mut pairs = subschemas(keyword, argument).zip(items);
                pairs.try_for_each(|(schema, item)| self.visit(schema, item, route))
            }
            ("items" | "additionalItems" | "unevaluatedItems" | "contains", Value::Array(items)) => {
                items.iter().try_for_each(|item| self.visit(argument, item, route))
            }
            _ => Ok(()),
        }
    }
}

/// The steps of a keyword that looks at the value itself.
fn assertion_cost(keyword: &str, argument: &Value, value: &Value) -> usize {
    match (keyword, value) {
        ("enum" | "const" | "required" | "dependentRequired" | "dependencies" | "$ref", _) => {
            size(argument) / 8
        }
        ("uniqueItems", Value::Array(_)) => size(value),
        ("format", Value::String(text)) if argument == "regex" => pattern::size(text),
        (
            "minLength" | "maxLength" | "format" | "contentEncoding" | "contentMediaType",
            Value::String(text),
        ) => text.len() / BYTES_PER_STEP,
        _ => 0,
    }
}

fn size(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len() / BYTES_PER_STEP,
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(map) => map.iter().map(|(key, item)| key.len() / BYTES_PER_STEP + size(item)).sum(),
        _ => 0,
    }
}

/// The subschemas in a keyword's argument.
pub fn subschemas<'v>(keyword: &str, argument: &'v Value) -> impl Iterator<Item = &'v Value> + use<'v> {
    let (list, map): (&[Value], _) = match keyword {
        "properties" | "patternProperties" | "dependencies" | "dependentSchemas" | "$defs"
        | "definitions" => (&[], argument.as_object()),
        "allOf"
        | "anyOf"
        | "oneOf"
        | "not"
        | "if"
        | "then"
        | "else"
        | "items"
        | "prefixItems"
        | "contains"
        | "additionalItems"
        | "unevaluatedItems"
        | "additionalProperties"
        | "unevaluatedProperties"
        | "propertyNames"
        | "contentSchema" => {
            (argument.as_array().map_or(std::slice::from_ref(argument), Vec::as_slice), None)
        }
        _ => (&[], None),
    };
    list.iter().chain(map.into_iter().flat_map(Map::values))
}

/// The target of a reference that is a JSON Pointer into the same schema.
pub fn resolve<'v>(root: &'v Value, reference: &str) -> Option<&'v Value> {
    let mut parts = reference.strip_prefix('#')?.split('%');
    let mut pointer = parts.next()?.as_bytes().to_vec();
    for part in parts {
        pointer.extend(hex::decode(part.get(..2)?).ok()?);
        pointer.extend(part[2..].bytes());
    }
    root.pointer(str::from_utf8(&pointer).ok()?)
}
