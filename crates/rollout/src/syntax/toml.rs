//! TOML. To a schema, dates and times are strings.

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Fault, Position};

pub struct Document<'a>(DeValue<'a>);

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Fault> {
        let table = DeTable::parse(text).map_err(|error| {
            Fault::new(Position::of(text, error.span().map_or(0, |span| span.start)), error.message())
        })?;
        Ok(Self(DeValue::Table(table.into_inner())))
    }

    pub fn value(&self) -> Value {
        value(&self.0)
    }

    /// Where the value at `path` starts.
    pub fn offset(&self, path: &[String]) -> usize {
        let (mut node, mut offset) = (&self.0, 0);
        for segment in path {
            let child = node.get(segment.as_str()).or_else(|| node.get(segment.parse::<usize>().ok()?));
            let Some(child) = child else { break };
            (node, offset) = (child.get_ref(), child.span().start);
        }
        offset
    }
}

fn value(node: &DeValue<'_>) -> Value {
    let inner = |node: &Spanned<DeValue<'_>>| value(node.get_ref());
    match node {
        DeValue::String(text) => text.to_string().into(),
        DeValue::Integer(number) => {
            super::yaml::integer(number.as_str(), number.radix()).unwrap_or_else(|| number.as_str().into())
        }
        DeValue::Float(number) => super::yaml::float(number.as_str().parse().unwrap_or(f64::NAN)),
        DeValue::Boolean(truth) => (*truth).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Array(items) => items.iter().map(inner).collect(),
        DeValue::Table(table) => {
            table.iter().map(|(key, item)| (key.get_ref().to_string(), inner(item))).collect()
        }
    }
}
