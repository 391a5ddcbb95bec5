//! What reaches the terminal. Anything read from a cluster or a file goes through [`text`], so that it
//! cannot move the cursor, change colours or reorder a line.

use std::io::{self, Write};

use anyhow::Result;
use console::{Alignment, Style, measure_text_width, pad_str};
use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;
use sluice_api::words::is_hidden;

use crate::args::Format;

pub const GOOD: Style = Style::new().green();
pub const BUSY: Style = Style::new().yellow();
pub const BAD: Style = Style::new().red();
pub const FAINT: Style = Style::new().dim();
pub const STRONG: Style = Style::new().bold();

pub fn choose_colors() {
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        console::set_colors_enabled(false);
    }
}

/// One line, with every character that a terminal would act on or hide written as an escape. Tabs stay.
pub fn text(raw: &str) -> String {
    raw.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

fn is_active(c: char) -> bool {
    is_hidden(c) && c != '\t'
}

pub fn paint(style: &Style, raw: &str) -> String {
    style.apply_to(text(raw)).to_string()
}

pub fn print(output: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(output.as_bytes())?;
    stdout.flush()
}

/// Prints `value` as data if a format is asked for, and otherwise as `words` puts it.
pub fn show<T: Serialize>(format: Option<Format>, value: &T, words: impl FnOnce(&T) -> String) -> Result<()> {
    let output = match format {
        Some(format) => data(format, value)?,
        None => words(value),
    };
    Ok(print(&output)?)
}

pub fn data(format: Format, value: &impl Serialize) -> Result<String> {
    let output = match format {
        Format::Json => serde_json::to_string_pretty(value)? + "\n",
        Format::Yaml => serde_saphyr::to_string(&Escapable(&serde_json::to_value(value)?))?,
    };
    let escape = |c: char| match format {
        _ if c == '\n' || !is_active(c) => c.to_string(),
        Format::Yaml if c.len_utf16() > 1 => format!("\\U{:08x}", u32::from(c)),
        _ => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
    };
    Ok(output.chars().map(escape).collect())
}

/// Puts text that needs escapes in double quotes, the only style of YAML that has them.
struct Escapable<'a>(&'a Value);

impl Serialize for Escapable<'_> {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::String(text) if text.contains(is_active) => DoubleQuoted(text).serialize(output),
            Value::Array(items) => output.collect_seq(items.iter().map(Escapable)),
            Value::Object(map) => output.collect_map(map.iter().map(|(key, item)| (key, Escapable(item)))),
            other => other.serialize(output),
        }
    }
}

/// Aligns cells that are already safe to print. A column with no content is left out.
pub fn table<const N: usize>(
    indent: &str,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut rows: Vec<_> = rows.into_iter().collect();
    let used: Vec<_> = (0..N).filter(|at| rows.iter().any(|row| measure_text_width(&row[*at]) > 0)).collect();
    if header.iter().any(|title| !title.is_empty()) && !rows.is_empty() {
        rows.insert(0, header.map(|title| paint(&FAINT, title)));
    }
    let widths: [_; N] =
        std::array::from_fn(|at| rows.iter().map(|row| measure_text_width(&row[at])).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: Vec<_> =
            used.iter().map(|at| pad_str(&row[*at], widths[*at], Alignment::Left, None)).collect();
        format!("{indent}{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// `45s`, `5m10s`, `3h`, `2d`.
pub fn span(seconds: i64) -> String {
    let (large, small) = match seconds.max(0) {
        s @ ..60 => return format!("{s}s"),
        s @ ..3600 => ((s / 60, 'm'), (s % 60, 's')),
        s @ ..86400 => ((s / 3600, 'h'), (s % 3600 / 60, 'm')),
        s @ ..864_000 => ((s / 86400, 'd'), (s % 86400 / 3600, 'h')),
        s => return format!("{}d", s / 86400),
    };
    [large, small]
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect()
}

pub fn age(since: Timestamp, now: Timestamp) -> String {
    span(SignedDuration::as_secs(&now.duration_since(since)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_stay_text_in_every_format() {
        let raw = "a\u{1b}[2J\r\n\u{9b}é\u{202e}";
        assert_eq!(text(raw), "a\\u{1b}[2J\\r\\n\\u{9b}é\\u{202e}");
        for hidden in
            ["\u{202e}", "\u{2066}", "\u{200f}", "\u{61c}", "\u{200b}", "\u{feff}", "\u{e0041}", raw]
        {
            let value = serde_json::json!({"sets": [{"version": format!("v1 {hidden}'\\ x")}]});
            let [json, yaml] = [Format::Json, Format::Yaml].map(|format| data(format, &value).unwrap());
            assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), value);
            assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), value);
            for output in [json, yaml, text(hidden)] {
                assert!(output.chars().all(|c| matches!(c, ' '..='~' | '\n' | 'é')), "{output:?}");
            }
        }
    }

    #[test]
    fn tables_align_wide_characters_and_drop_empty_columns() {
        let rows = [["版本", "", "x"], ["a", "", ""]].map(|row| row.map(String::from));
        assert_eq!(console::strip_ansi_codes(&table("", ["A", "B", "C"], rows)), "A     C\n版本  x\na\n");
        assert_eq!([-1, 59, 60, 310, 7260, 90000].map(span), ["0s", "59s", "1m", "5m10s", "2h1m", "1d1h"]);
    }
}
