//! A number of pods, given outright or as a share.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A count such as `3`, or a percentage such as `25%`. Any integer or text decodes, so that a bad
/// value is reported beside the set's other faults. A count may be in quotes.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
#[serde(untagged, from = "Written")]
pub enum Amount {
    Count(i64),
    Percent(String),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a whole number or a percentage such as 25%")]
enum Written {
    Number(i64),
    Text(String),
}

impl From<Written> for Amount {
    fn from(written: Written) -> Self {
        match written {
            Written::Number(count) => Self::Count(count),
            Written::Text(text) => match text.parse::<i64>() {
                Ok(count) if count.to_string() == text => Self::Count(count),
                _ => Self::Percent(text),
            },
        }
    }
}

impl Amount {
    /// The largest count.
    pub const MAX: u32 = 1_000_000;

    /// How many of `total` pods this is, rounding a percentage up. `None` if the value is invalid.
    pub fn of(&self, total: u32) -> Option<u32> {
        match self {
            Self::Count(count) => u32::try_from(*count).ok().filter(|count| *count <= Self::MAX),
            Self::Percent(text) => {
                let digits = text.strip_suffix('%')?;
                let percent: u64 = digits.parse().ok()?;
                let valid = percent <= 100 && percent.to_string() == digits;
                u32::try_from((u64::from(total) * valid.then_some(percent)?).div_ceil(100)).ok()
            }
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Percent(text) => text.fmt(f),
        }
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "maxLength": 16,
            // Not `matches` in a rule: before 1.34 the API server takes the text to be as long as a
            // request, whatever `maxLength` says, and refuses the rule for its cost.
            "pattern": "^((100|[1-9]?[0-9])%|0|[1-9][0-9]{0,5}|1000000)$",
            "x-kubernetes-validations": [{
                "rule": "type(self) != int || (self >= 0 && self <= 1000000)",
                "message": "must be a number from 0 to 1000000, or a percentage from 0% to 100%"
            }]
        })
    }
}

/// Adds to an [`Amount`]'s schema the rule that it is not zero.
pub(crate) fn not_zero(schema: &mut Schema) {
    if let Some(serde_json::Value::Array(rules)) = schema.get_mut("x-kubernetes-validations") {
        rules.push(serde_json::json!({
            "rule": "type(self) == int ? self != 0 : (self != '0' && self != '0%')",
            "message": "must be at least 1 or 1%, or no pod could move"
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn count_in_quotes_is_a_count() {
        let size = |text: &str| serde_json::from_value::<Amount>(text.into()).unwrap().of(10);
        assert_eq!(["2", "0", "20%"].map(size), [Some(2), Some(0), Some(2)]);
        assert_eq!(["02", "+2", "-2", "2.0", " 2", "1000001"].map(size), [None; 6]);
    }

    #[test]
    fn percentages_round_up_and_bad_values_have_no_size() {
        let cases =
            [("33%", Some(4)), ("30%", Some(3)), ("1%", Some(1)), ("0%", Some(0)), ("100%", Some(10))];
        let bad = ["110%", "banana", "5", "-1%", "+5%", "05%", "1.5%", "%", "99999999999999999999%"];
        for (text, expected) in cases.into_iter().chain(bad.map(|text| (text, None))) {
            assert_eq!(Amount::Percent(text.into()).of(10), expected, "{text}");
        }
        assert_eq!([15, -1, 99_999_999_999].map(|n| Amount::Count(n).of(10)), [Some(15), None, None]);
    }
}
