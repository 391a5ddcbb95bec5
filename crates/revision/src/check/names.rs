//! The syntax of names and paths, by Kubernetes' rules.

use super::quoted;

/// Why a path cannot name a file of a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadPath {
    #[error("a file's path cannot be empty")]
    Empty,
    #[error("a file's path is relative: remove the leading /")]
    Absolute,
    #[error("a file's path cannot have an empty, . or .. part: write it like conf.d/app.yaml")]
    Dots,
    #[error("a file's path cannot start with .., which is kept for swapping revisions: rename it")]
    Reserved,
    #[error("a file's path cannot have control characters")]
    Control,
    #[error("a file's path has at most 1024 bytes, and 255 between slashes: shorten it")]
    Long,
}

/// Checks the relative path of a file in a revision.
pub fn file_path(path: &str) -> Result<(), BadPath> {
    let mut parts = path.split('/');
    match path {
        "" => Err(BadPath::Empty),
        _ if path.starts_with('/') => Err(BadPath::Absolute),
        _ if parts.clone().any(|part| matches!(part, "" | "." | "..")) => Err(BadPath::Dots),
        _ if path.starts_with("..") => Err(BadPath::Reserved),
        _ if path.contains(char::is_control) => Err(BadPath::Control),
        _ if path.len() > 1024 || parts.any(|part| part.len() > 255) => Err(BadPath::Long),
        _ => Ok(()),
    }
}

/// A key of a ConfigMap or Secret.
pub fn key(key: &str) -> Result<(), String> {
    let valid = (1..=253).contains(&key.len())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && key != "."
        && !key.starts_with("..");
    rule(valid, key, "a file name: use up to 253 letters, digits, '-', '_' and '.', not starting with '..'")
}

/// The name of a ConfigMap, a Secret, a pod or a set.
pub fn object(name: &str) -> Result<(), String> {
    let hint =
        "a name: use up to 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end";
    rule(name.len() <= 253 && name.split('.').all(is_dns_part), name, hint)
}

/// The name of a container or namespace.
pub fn dns_label(name: &str) -> Result<(), String> {
    let hint = "a name: use up to 63 lower-case letters, digits and '-', with a letter or digit at each end";
    rule(name.len() <= 63 && is_dns_part(name), name, hint)
}

pub fn label_key(key: &str) -> Result<(), String> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    let valid = prefix.is_none_or(|prefix| object(prefix).is_ok()) && is_label_word(name);
    rule(
        valid,
        key,
        "a label key: write it like app or example.com/tier, with up to 63 characters after the /",
    )
}

pub fn label_value(value: &str) -> Result<(), String> {
    let hint =
        "a label value: use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
    rule(value.is_empty() || is_label_word(value), value, hint)
}

pub fn port(name: &str) -> Result<(), String> {
    let valid =
        name.len() <= 15 && is_dns_part(name) && !name.contains("--") && name.contains(char::is_alphabetic);
    rule(valid, name, "a port's name: give the name of a container's port, or a number without quotes")
}

fn rule(valid: bool, text: &str, hint: &str) -> Result<(), String> {
    if valid { Ok(()) } else { Err(format!("{} is not {hint}", quoted(text))) }
}

fn is_dns_part(part: &str) -> bool {
    has_plain_ends(part) && part.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

fn is_label_word(word: &str) -> bool {
    word.len() <= 63
        && has_plain_ends(word)
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn has_plain_ends(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(plain) && text.ends_with(plain)
}
