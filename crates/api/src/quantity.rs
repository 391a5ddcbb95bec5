//! Kubernetes' quantities, such as `100m` and `16Mi`.

use serde_json::Value;

/// The amount, rounded to billionths as Kubernetes does, so that `0.1` and `100m` are equal.
pub fn parse(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let suffix = &text[number.len()..];
    let power =
        |suffixes: &[&str]| (0..).zip(suffixes).find(|(_, known)| **known == suffix).map(|(at, _)| at);
    let decimal = power(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]).map(|at| 1000_f64.powi(at - 3));
    let binary = power(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|at| 1024_f64.powi(at + 1));
    let amount = number.parse::<f64>().ok().filter(|number| *number >= 0.0)? * decimal.or(binary)?;
    Some((amount * 1e9).round() / 1e9)
}

/// Turns the numbers in a container's `resources` into text. People write `cpu: 1`, but a `Quantity`
/// decodes only from text.
pub fn spell_out(resources: &mut Value) {
    let lists = resources.as_object_mut().into_iter().flat_map(|lists| lists.values_mut());
    for quantity in lists.filter_map(Value::as_object_mut).flat_map(|list| list.values_mut()) {
        if quantity.is_number() {
            *quantity = quantity.to_string().into();
        }
    }
}
