//! Pieces of the sentences in status.

use unicode_general_category::{GeneralCategory, get_general_category};

/// `1 pod`, `3 pods`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn pods(count: usize) -> String {
    counted(count, "pod")
}

/// The first few names in order, and how many more there are.
pub fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 5;
    let mut names: Vec<_> = names.into_iter().collect();
    names.sort_unstable();
    match names.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// Text from outside, cut short and with no [hidden](is_hidden) characters.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    text.chars().take(max_chars).map(|c| if is_hidden(c) { ' ' } else { c }).collect()
}

/// Whether a terminal acts on the character, or shows nothing for it, so that text can read as other than it
/// is. The two joiners are not counted, as Persian, Indic scripts and emoji are spelled with them.
pub fn is_hidden(c: char) -> bool {
    use GeneralCategory::{Control, Format, LineSeparator, ParagraphSeparator};
    matches!(get_general_category(c), Control | Format | LineSeparator | ParagraphSeparator)
        && !matches!(c, '\u{200c}' | '\u{200d}')
}
