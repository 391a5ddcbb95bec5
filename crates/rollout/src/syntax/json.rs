//! JSON, by RFC 8259: no comments and no trailing commas.

use serde_json::Value;

use super::{DEPTH, Fault, Position};

pub fn parse(text: &str) -> Result<Value, Fault> {
    serde_json::from_str(text).map_err(|error| {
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
    })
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
