//! What reaches the terminal. Anything read from a cluster or a file goes through [`text`], so that it
//! cannot move the cursor, change colours or reorder a line.

use std::io::{self, Write};

use anyhow::Result;
use console::{Alignment, Style, measure_text_width, pad_str};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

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

/// One line, with every character that a terminal would act on written as an escape. Tabs stay.
pub fn text(raw: &str) -> String {
    raw.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

fn is_active(c: char) -> bool {
    c.is_control() && c != '\t' || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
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
    Ok(match format {
        Format::Json => {
            let escape =
                |c| if is_active(c) && c != '\n' { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
            serde_json::to_string_pretty(value)?.chars().map(escape).collect::<String>() + "\n"
        }
        Format::Yaml => serde_saphyr::to_string(value)?,
    })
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
        let json = data(Format::Json, &raw).unwrap();
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), raw);
        assert!(!json.trim_end().contains(is_active));
        assert!(!data(Format::Yaml, &raw).unwrap().trim_end().contains(char::is_control));
    }

    #[test]
    fn tables_align_wide_characters_and_drop_empty_columns() {
        let rows = [["版本", "", "x"], ["a", "", ""]].map(|row| row.map(String::from));
        assert_eq!(console::strip_ansi_codes(&table("", ["A", "B", "C"], rows)), "A     C\n版本  x\na\n");
        assert_eq!([-1, 59, 60, 310, 7260, 90000].map(span), ["0s", "59s", "1m", "5m10s", "2h1m", "1d1h"]);
    }
}
