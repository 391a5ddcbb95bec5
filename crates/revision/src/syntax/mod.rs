//! Checks a file against its `validation` rule. A file is only read, never rewritten, and the work and
//! the memory that one rule can take are bounded by counts, so that every service reaches the same result.

mod cost;
mod json;
mod pattern;
mod scalar;
mod schema;
mod size;
#[cfg(test)]
mod tests;
mod toml;
mod yaml;

use std::borrow::Cow;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use serde_json::Value;
use sluice_api::spec::{Format, Validation};
use sluice_api::words::excerpt;
use yaml::Dialect;

/// Levels of lists and maps in a YAML file. It is also the JSON parser's own limit.
pub const DEPTH: usize = 127;
/// Keys and values in a YAML file, or in a JSON file that has a schema. Lists and maps count for more.
pub const VALUES: usize = 250_000;
/// Words, punctuation marks, runs of spaces and line ends in a TOML file.
pub const TOML_TOKENS: usize = 400_000;
/// Tables and arrays in a TOML file. Each dot in a key counts as one.
pub const TOML_TABLES: usize = 20_000;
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
/// Different patterns in a schema.
pub const PATTERNS: usize = 500;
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
    /// The file may well be valid, and the detail holds nothing from it.
    past_limit: bool,
}

impl Fault {
    fn new(at: Position, detail: impl fmt::Display) -> Self {
        Self { at, detail: detail.to_string(), past_limit: false }
    }

    fn past_limit(at: Position, limit: impl fmt::Display) -> Self {
        Self { past_limit: true, ..Self::new(at, limit) }
    }

    /// Text pasted from a web page has spaces that only look like spaces, and the parser stumbles soon after.
    fn with_hint(mut self, text: &str) -> Self {
        let mut near = (1..).zip(text.lines()).take(self.at.line).skip(self.at.line.saturating_sub(2));
        if !self.past_limit
            && let Some((line, _)) = near.find(|(_, text): &(usize, &str)| text.contains('\u{a0}'))
        {
            self.detail += &format!(" (line {line} has a no-break space: type a plain one)");
        }
        self
    }

    fn report(self, file: &str, summary: &str, secret: bool) -> Invalid {
        let cause = match secret {
            _ if self.past_limit => format!("too large to check: {}", self.detail),
            true => format!("{summary} (the cause is withheld, as the file is from a Secret)"),
            false => format!("{summary}: {}", one_line(&self.detail)),
        };
        Invalid { file: file.into(), position: Some(self.at), cause }
    }
}

/// Checks `content`. With `secret`, the error holds nothing from the file but a position.
pub fn validate(rule: &Validation, content: &[u8], secret: bool) -> Result<(), Invalid> {
    if rule.format == Format::Any {
        return Ok(());
    }
    let whole = |cause| Invalid { file: rule.file.clone(), position: None, cause };
    on_deep_stack(|| {
        let summary = format!("not valid {}", format!("{:?}", rule.format).to_uppercase());
        let malformed = |fault: Fault| fault.report(&rule.file, &summary, secret);
        let text = text(content, rule.format).map_err(malformed)?;
        let unreadable = |fault: Fault| malformed(fault.with_hint(&text));
        let Some(schema) = &rule.schema else { return check_syntax(&text, rule.format).map_err(unreadable) };
        let documents = documents(&text, rule.format).map_err(unreadable)?;
        let mut schema = schema::Schema::compile(schema)
            .map_err(|cause| whole(format!("its schema cannot be used: {}", one_line(&cause))))?;
        let mut checks = documents.into_iter().map(|value| schema.check(&value).transpose()).enumerate();
        let Some((document, first)) = checks.find_map(|(at, found)| Some((at, found?))) else {
            return Ok(());
        };
        drop(checks);
        let mismatch = first.map_err(|limit| whole(limit.to_string()))?;
        let fault = Fault::new(locate(&text, rule.format, document, &mismatch.path), mismatch);
        Err(fault.report(&rule.file, "does not satisfy the schema", secret))
    })
    .map_err(whole)?
}

/// Checks that a schema can be used, whatever the file.
pub fn validate_schema(schema: &Value) -> Result<(), String> {
    on_deep_stack(|| schema::Schema::compile(schema).map(drop).map_err(|cause| one_line(&cause)))?
}

/// A file of Kubernetes manifests.
pub struct Manifests {
    /// Each with where it starts.
    pub documents: Vec<(Position, Value)>,
    /// What kubectl passes over without a word.
    pub warnings: Vec<Invalid>,
}

/// Reads a file as kubectl does.
pub fn manifests(file: &str, content: &[u8]) -> Result<Manifests, Invalid> {
    let malformed = |fault: Fault| fault.report(file, "not valid YAML or JSON", false);
    let text = text(content, Format::Yaml).map_err(malformed)?;
    if let Some(documents) = json::objects(&text) {
        return Ok(Manifests { documents, warnings: Vec::new() });
    }
    let yaml::File { documents, repeated } =
        yaml::parse(&text, Dialect::Kubectl).map_err(|fault| malformed(fault.with_hint(&text)))?;
    Ok(Manifests {
        documents: documents.iter().map(|root| (root.locate(&[]), root.value(Dialect::Kubectl))).collect(),
        warnings: repeated
            .into_iter()
            .map(|fault| fault.report(file, "only the last value counts", false))
            .collect(),
    })
}

fn check_syntax(text: &str, format: Format) -> Result<(), Fault> {
    match format {
        Format::Json => json::check(text).map(drop),
        Format::Yaml => yaml::parse(text, Dialect::Core).map(drop),
        Format::Toml => toml::Document::parse(text).map(drop),
        Format::Any => Ok(()),
    }
}

/// The file's documents, as a schema sees them.
fn documents(text: &str, format: Format) -> Result<Vec<Value>, Fault> {
    Ok(match format {
        Format::Json => vec![json::parse(text)?],
        Format::Yaml => match &yaml::parse(text, Dialect::Core)?.documents[..] {
            [] => vec![Value::Null],
            documents => documents.iter().map(|root| root.value(Dialect::Core)).collect(),
        },
        Format::Toml => vec![toml::Document::parse(text)?.into_value()],
        Format::Any => Vec::new(),
    })
}

/// Where a value starts. The file is parsed again, so that positions take no memory while a schema runs.
fn locate(text: &str, format: Format, document: usize, path: &[String]) -> Position {
    let found = match format {
        // The JSON parser keeps no positions, but JSON is also YAML.
        Format::Json | Format::Yaml => yaml::parse(text, Dialect::Core)
            .ok()
            .and_then(|file| Some(file.documents.get(document)?.locate(path))),
        Format::Toml => toml::Document::parse(text).ok().map(|file| Position::of(text, file.offset(path))),
        Format::Any => None,
    };
    found.unwrap_or(Position::START)
}

/// The file's text without its byte order mark, which may also announce UTF-16. TOML alone forbids that.
fn text(content: &[u8], format: Format) -> Result<Cow<'_, str>, Fault> {
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(content);
    if malformed || (format == Format::Toml && encoding != encoding_rs::UTF_8) {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        return Err(Fault::new(Position::of(&text, offset), "save the file as UTF-8"));
    }
    if text.starts_with('\u{feff}') {
        return Err(Fault::new(Position::START, "the file starts with two byte order marks: remove one"));
    }
    Ok(text)
}

/// Keeps a message that quotes a file short, and on one line.
fn one_line(text: &str) -> String {
    const SHOWN: usize = 400;
    excerpt(text, SHOWN) + if text.chars().nth(SHOWN).is_some() { "..." } else { "" }
}

/// The parsers and the schema compiler recurse. The limits bound how far, and this makes sure that so
/// much fits, whatever is left of the caller's stack. Only the pages that are touched take memory.
///
/// One check runs at a time, so that the limits bound the memory of the process however many sets share a file.
fn on_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, String> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| format!("the check could not start: {error}"))?;
        thread.join().map_err(|_| "the check broke off: please report this as a bug".to_owned())
    })
}
