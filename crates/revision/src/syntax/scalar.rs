//! What a YAML scalar without quotes means. Applications mostly follow YAML 1.2, and kubectl YAML 1.1.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// By YAML 1.2's core schema.
pub fn core(text: &str) -> Value {
    let number = || match text.strip_prefix(['-', '+']).unwrap_or(text) {
        ".inf" | ".Inf" | ".INF" => Some(float(if text.starts_with('-') { f64::MIN } else { f64::MAX })),
        digits if !starts_a_number(digits) => None,
        _ if text.starts_with("0x") => integer(&text[2..], 16),
        _ if text.starts_with("0o") => integer(&text[2..], 8),
        _ => integer(text, 10).or_else(|| text.parse().ok().map(float)),
    };
    word(text).or_else(number).unwrap_or_else(|| text.into())
}

/// As kubectl reads it, which cannot send infinity or NaN.
pub fn kubectl(text: &str) -> Result<Value, String> {
    let is_infinite = matches!(text.strip_prefix(['-', '+']).unwrap_or(text), ".inf" | ".Inf" | ".INF");
    if is_infinite || matches!(text, ".nan" | ".NaN" | ".NAN") {
        return Err(format!("kubectl cannot send {text}: put it in quotes"));
    }
    Ok(match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => false.into(),
        _ => word(text).or_else(|| go_number(text)).unwrap_or_else(|| text.into()),
    })
}

/// kubectl decodes what is tagged `!!binary`, and sends it as text.
pub fn binary(text: &str) -> Result<Value, String> {
    let bytes =
        BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| "!!binary needs base64")?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

fn word(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "true" | "True" | "TRUE" => Some(true.into()),
        "false" | "False" | "FALSE" => Some(false.into()),
        _ => None,
    }
}

/// Underscores are dropped, a leading zero means octal, and what is too large for a float is text.
fn go_number(text: &str) -> Option<Value> {
    if text.starts_with('_') {
        return None;
    }
    let text = text.replace('_', "").to_ascii_lowercase();
    let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['-', '+'])));
    if !starts_a_number(unsigned) {
        return None;
    }
    let mut prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)].into_iter();
    let (digits, radix) =
        prefixes.find_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix)))?;
    match integer(&format!("{}{digits}", if sign.is_empty() { "+" } else { sign }), radix) {
        Some(whole) => Some(whole),
        None if unsigned == "0" => Some(0.into()),
        None => text.parse().ok().and_then(serde_json::Number::from_f64).map(Value::Number),
    }
}

fn starts_a_number(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit() || c == '.')
}

pub fn integer(digits: &str, radix: u32) -> Option<Value> {
    let signed = i64::from_str_radix(digits, radix).map(Value::from);
    signed.or_else(|_| u64::from_str_radix(digits, radix).map(Value::from)).ok()
}

/// JSON has no infinity, so the largest number stands for it. NaN becomes null.
pub fn float(number: f64) -> Value {
    number.clamp(f64::MIN, f64::MAX).into()
}
