//! JSON, by RFC 8259: no comments and no trailing commas.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::size::{self, Size};
use super::{DEPTH, Fault, Position};

/// Reads the text without keeping any of it, and returns its [`size`].
pub fn check(text: &str) -> Result<usize, Fault> {
    serde_json::from_str(text).map(|Counted(size)| size).map_err(|error| fault(text, &error))
}

pub fn parse(text: &str) -> Result<Value, Fault> {
    Size::default().add(check(text)?).map_err(|limit| Fault::past_limit(Position::START, limit))?;
    serde_json::from_str(text).map_err(|error| fault(text, &error))
}

fn fault(text: &str, error: &serde_json::Error) -> Fault {
    // The parser counts columns in bytes, and puts the position in its message.
    let lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    let offset = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
    let message = error.to_string();
    let detail = match message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause) {
        "recursion limit exceeded" => format!("nested more than {DEPTH} levels deep"),
        _ if text.trim().is_empty() => "the file is empty: write {} for no settings".into(),
        cause if text.as_bytes().get(offset) == Some(&b'/') => format!("{cause} (JSON has no comments)"),
        cause => cause.into(),
    };
    Fault::new(Position::of(text, offset), detail)
}

/// The objects of a text that is nothing but JSON objects, one after the other.
pub fn objects(text: &str) -> Option<Vec<(Position, Value)>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let mut objects = Vec::new();
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        let Some(next) = stream.next() else { return Some(objects) };
        objects.push((Position::of(text, start), next.ok().filter(Value::is_object)?));
    }
}

/// A value's size. Unlike serde's `IgnoredAny`, it has the parser check numbers, escapes and nesting.
struct Counted(usize);

impl<'de> Deserialize<'de> for Counted {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self(size::SCALAR))
    }
}

impl<'de> Visitor<'de> for Counted {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        let mut total = size::LIST;
        while let Some(Self(item)) = items.next_element()? {
            total += item;
        }
        Ok(Self(total))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let mut total = size::MAP;
        while let Some((Self(key), Self(value))) = entries.next_entry()? {
            total += key + value;
        }
        Ok(Self(total))
    }
}
