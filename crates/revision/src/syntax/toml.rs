//! TOML. To a schema, dates and times are strings.

use serde_json::Value;
use toml::de::{DeTable, DeValue};
use toml_parser::parser::{Event, EventKind, RecursionGuard, parse_document};

use super::{DEPTH, Fault, Position, TOML_TABLES, TOML_TOKENS, scalar};

pub struct Document<'a>(DeValue<'a>);

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Fault> {
        check_size(text)?;
        let table = DeTable::parse(text).map_err(|error| {
            Fault::new(Position::of(text, error.span().map_or(0, |span| span.start)), error.message())
        })?;
        let root = DeValue::Table(table.into_inner());
        match bad_number(&root, 0) {
            Some(offset) => {
                Err(Fault::new(Position::of(text, offset), "invalid number: digits are missing or misplaced"))
            }
            None => Ok(Self(root)),
        }
    }

    pub fn into_value(self) -> Value {
        value(self.0)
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

/// The parser keeps every token, and takes a kilobyte for each table, so both are counted first.
fn check_size(text: &str) -> Result<(), Fault> {
    let past = |offset, limit: usize, what: &str| {
        let limit = format!("the file has more than {limit} {what}: split it, or remove its validation");
        Err(Fault::past_limit(Position::of(text, offset), limit))
    };
    let tokens: Vec<_> = toml_parser::Source::new(text).lex().take(TOML_TOKENS + 1).collect();
    if let Some(token) = tokens.get(TOML_TOKENS) {
        return past(
            token.span().start(),
            TOML_TOKENS,
            "words, punctuation marks, runs of spaces and line ends",
        );
    }
    let (mut tables, mut first_too_many) = (0, None);
    let mut count = |event: Event| {
        use EventKind::{ArrayOpen, ArrayTableOpen, InlineTableOpen, KeySep, StdTableOpen};
        if matches!(event.kind(), StdTableOpen | ArrayTableOpen | InlineTableOpen | ArrayOpen | KeySep) {
            tables += 1;
            if tables > TOML_TABLES {
                first_too_many.get_or_insert(event.span().start());
            }
        }
    };
    parse_document(&tokens, &mut RecursionGuard::new(&mut count, DEPTH as u32), &mut ());
    first_too_many.map_or(Ok(()), |offset| past(offset, TOML_TABLES, "tables, arrays and dots in keys"))
}

/// Where a number starts that the parser has let through unread, as it does `0x`.
fn bad_number(node: &DeValue<'_>, offset: usize) -> Option<usize> {
    let inner = |node: &toml::Spanned<DeValue<'_>>| bad_number(node.get_ref(), node.span().start);
    let is_valid = match node {
        DeValue::Array(items) => return items.iter().find_map(inner),
        DeValue::Table(table) => return table.values().filter_map(inner).min(),
        DeValue::Integer(number) => {
            let digits = number.as_str().trim_start_matches(['-', '+']);
            !digits.is_empty() && digits.chars().all(|digit| digit.is_digit(number.radix()))
        }
        DeValue::Float(number) => number.as_str().parse::<f64>().is_ok(),
        DeValue::String(_) | DeValue::Boolean(_) | DeValue::Datetime(_) => true,
    };
    (!is_valid).then_some(offset)
}

fn value(node: DeValue<'_>) -> Value {
    match node {
        DeValue::String(text) => text.into(),
        DeValue::Integer(number) => {
            scalar::integer(number.as_str(), number.radix()).unwrap_or_else(|| number.as_str().into())
        }
        DeValue::Float(number) => scalar::float(number.as_str().parse().unwrap_or(f64::NAN)),
        DeValue::Boolean(truth) => truth.into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Array(items) => items.into_iter().map(|item| value(item.into_inner())).collect(),
        DeValue::Table(table) => {
            table.into_iter().map(|(key, item)| (key.into_inner(), value(item.into_inner()))).collect()
        }
    }
}
