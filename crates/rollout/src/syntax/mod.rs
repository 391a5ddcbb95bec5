//! Checks a file against its `validation` rule. A file is only read, never rewritten, and the work that
//! one rule can cause is bounded by counts, so that every service reaches the same verdict.

mod cost;
mod json;
mod schema;
#[cfg(test)]
mod tests;
mod toml;
mod yaml;

use std::borrow::Cow;
use std::fmt;

use serde_json::Value;
use sluice_api::spec::{Format, Validation};

/// Levels of lists and maps in a YAML file. It is also the JSON parser's own limit.
pub const DEPTH: usize = 127;
/// Values that a YAML file's aliases may add.
pub const ALIAS_VALUES: usize = 250_000;
/// Bytes of text that a YAML file's aliases may add.
pub const ALIAS_BYTES: usize = 8 << 20;
/// Subschemas in a schema.
pub const SUBSCHEMAS: usize = 5000;
/// Subschemas that may be entered, one inside the other, to check one value.
pub const SCHEMA_DEPTH: usize = 400;
/// Characters in a schema's patterns, with counted repetitions written out.
pub const PATTERN_SIZE: usize = 20_000;
/// Steps to check one file. A step is about one subschema applied to one value.
pub const STEPS: usize = 2_000_000;

/// A file that does not pass its rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Invalid {
    pub file: String,
    /// Absent when the fault is the schema's.
    pub position: Option<Position>,
    pub cause: String,
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Some(position) => write!(f, "{}, {position}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}

/// A place in a file, counted in characters from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    const START: Self = Self { line: 1, column: 1 };

    fn of(text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let line = before.rsplit('\n').next().unwrap_or_default();
        Self { line: before.matches('\n').count() + 1, column: line.chars().count() + 1 }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

/// What is wrong, and where. The detail may quote the file.
struct Fault {
    at: Position,
    detail: String,
}

impl Fault {
    fn new(at: Position, detail: impl fmt::Display) -> Self {
        Self { at, detail: detail.to_string() }
    }

    /// Text pasted from a web page has spaces that only look like spaces, and the parser stumbles soon after.
    fn with_hint(mut self, text: &str) -> Self {
        let mut near = (1..).zip(text.lines()).take(self.at.line).skip(self.at.line.saturating_sub(2));
        if let Some((line, _)) = near.find(|(_, text): &(usize, &str)| text.contains('\u{a0}')) {
            self.detail += &format!(" (line {line} has a no-break space: type a plain one)");
        }
        self
    }

    fn report(self, file: &str, verdict: &str, secret: bool) -> Invalid {
        let cause = match secret {
            true => format!("{verdict} (the cause is withheld, as the file is from a Secret)"),
            false => format!("{verdict}: {}", one_line(&self.detail)),
        };
        Invalid { file: file.into(), position: Some(self.at), cause }
    }
}

/// Checks `content`. With `secret`, the error holds nothing from the file but a position.
pub fn validate(rule: &Validation, content: &[u8], secret: bool) -> Result<(), Invalid> {
    let whole = |cause| Invalid { file: rule.file.clone(), position: None, cause };
    on_deep_stack(|| {
        let verdict = format!("not valid {}", format!("{:?}", rule.format).to_uppercase());
        let malformed = |fault: Fault| fault.report(&rule.file, &verdict, secret);
        let text = text(content, rule.format).map_err(malformed)?;
        let file = Parsed::new(&text, rule.format).map_err(|fault| malformed(fault.with_hint(&text)))?;
        let Some(schema) = &rule.schema else { return Ok(()) };
        let mut schema = schema::Schema::compile(schema)
            .map_err(|cause| whole(format!("its schema cannot be used: {}", one_line(&cause))))?;
        for (document, value) in file.values().iter().enumerate() {
            if let Some(mismatch) = schema.check(value).map_err(|limit| whole(limit.to_string()))? {
                let fault = Fault::new(file.locate(&text, document, &mismatch.path), mismatch);
                return Err(fault.report(&rule.file, "does not satisfy the schema", secret));
            }
        }
        Ok(())
    })
    .map_err(whole)?
}

/// Checks that a schema can be used, whatever the file.
pub fn validate_schema(schema: &Value) -> Result<(), String> {
    on_deep_stack(|| schema::Schema::compile(schema).map(drop).map_err(|cause| one_line(&cause)))?
}

/// The documents of a file of Kubernetes manifests as kubectl reads them, each with where it starts.
pub fn manifests(file: &str, content: &[u8]) -> Result<Vec<(Position, Value)>, Invalid> {
    let malformed = |fault: Fault| fault.report(file, "not valid YAML or JSON", false);
    let text = text(content, Format::Yaml).map_err(malformed)?;
    if let Some(objects) = json::objects(&text) {
        return Ok(objects);
    }
    let documents =
        yaml::parse(&text, yaml::Dialect::Kubectl).map_err(|fault| malformed(fault.with_hint(&text)))?;
    Ok(documents.iter().map(|root| (root.locate(&[]), root.value())).collect())
}

enum Parsed<'a> {
    Json(Value),
    Yaml(Vec<std::rc::Rc<yaml::Node>>),
    Toml(toml::Document<'a>),
}

impl<'a> Parsed<'a> {
    fn new(text: &'a str, format: Format) -> Result<Self, Fault> {
        match format {
            Format::Json => json::parse(text).map(Self::Json),
            Format::Yaml => yaml::parse(text, yaml::Dialect::Core).map(Self::Yaml),
            Format::Toml => toml::Document::parse(text).map(Self::Toml),
        }
    }

    fn values(&self) -> Cow<'_, [Value]> {
        match self {
            Self::Json(value) => std::slice::from_ref(value).into(),
            Self::Yaml(documents) if documents.is_empty() => vec![Value::Null].into(),
            Self::Yaml(documents) => documents.iter().map(|root| root.value()).collect(),
            Self::Toml(document) => vec![document.value()].into(),
        }
    }

    fn locate(&self, text: &str, document: usize, path: &[String]) -> Position {
        match self {
            // The JSON parser keeps no positions, but JSON is also YAML.
            Self::Json(_) => {
                Parsed::new(text, Format::Yaml).map_or(Position::START, |yaml| yaml.locate(text, 0, path))
            }
            Self::Yaml(documents) => {
                documents.get(document).map_or(Position::START, |root| root.locate(path))
            }
            Self::Toml(document) => Position::of(text, document.offset(path)),
        }
    }
}

/// The file's text without its byte order mark. TOML alone forbids UTF-16.
fn text(content: &[u8], format: Format) -> Result<Cow<'_, str>, Fault> {
    let fault = |read: &str| Fault::new(Position::of(read, read.len()), "save the file as UTF-8");
    let (unit, rest): (fn([u8; 2]) -> u16, _) = match content {
        [0xff, 0xfe, rest @ ..] if format != Format::Toml => (u16::from_le_bytes, rest),
        [0xfe, 0xff, rest @ ..] if format != Format::Toml => (u16::from_be_bytes, rest),
        _ => {
            let content = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content);
            let read = content.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            return if read.len() == content.len() { Ok(read.into()) } else { Err(fault(read)) };
        }
    };
    let (pairs, odd) = rest.as_chunks();
    let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
    String::from_utf16(&units).ok().filter(|_| odd.is_empty()).map(Cow::Owned).ok_or_else(|| fault(""))
}

/// Keeps a message that quotes a file short, and on one line.
fn one_line(text: &str) -> String {
    let mut chars = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let start: String = chars.by_ref().take(400).collect();
    if chars.next().is_some() { start + "..." } else { start }
}

/// The parsers and the schema compiler recurse. The limits bound how far, and this makes sure that so
/// much fits, whatever is left of the caller's stack. Only the pages that are touched take memory.
fn on_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, String> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| format!("the check could not start: {error}"))?;
        thread.join().map_err(|_| "the check broke off: please report this as a bug".to_owned())
    })
}
